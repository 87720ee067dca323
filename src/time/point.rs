//! One point in time, as users write it.

use std::fmt;
use std::str::FromStr;

use jiff::fmt::temporal::Pieces;

use super::civil::Date;
use super::{DAY, HOUR, MINUTE};
use crate::error::{Error, error, quoted};

/// How much a [`Time`] says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Notation {
    Step,
    Date,
    Clock,
    /// Seconds ahead of UTC.
    Offset(i32),
}

/// A date, a time with or without a UTC offset, or a plain step number. It is read from and
/// written as ISO 8601, also by serde, where a step is a number. It converts to and from jiff's
/// types. Times are ordered by their instant, and one with no offset counts as UTC.
///
/// ```
/// # use deepar::Time;
/// let time: Time = "2024-03-31 01:00+01:00".parse()?;
/// assert_eq!(time.to_string(), "2024-03-31T01:00:00+01:00");
/// # Ok::<(), deepar::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Time {
    /// Seconds since 1970 on the local clock, or the step number.
    pub(crate) local: i64,
    pub(crate) notation: Notation,
}

impl Time {
    /// A position in a series that has no calendar.
    pub fn step(number: i32) -> Self {
        Self { local: number.into(), notation: Notation::Step }
    }

    #[inline]
    pub(super) fn of_pieces(pieces: &Pieces) -> Self {
        let (date, clock) = (pieces.date(), pieces.time().unwrap_or_default());
        let date =
            Date { year: date.year().into(), month: date.month().into(), day: date.day().into() };
        let seconds = i64::from(clock.hour()) * HOUR
            + i64::from(clock.minute()) * MINUTE
            + i64::from(clock.second());
        let notation = match (pieces.time(), pieces.to_numeric_offset()) {
            (_, Some(offset)) => Notation::Offset(offset.seconds()),
            (Some(_), None) => Notation::Clock,
            (None, None) => Notation::Date,
        };
        Self { local: date.days() * DAY + seconds, notation }
    }

    /// The same day and time of day, `months` later.
    #[cfg(feature = "polars")]
    pub(crate) fn plus_months(self, months: i64) -> Self {
        let date = Date::from_days(self.local.div_euclid(DAY));
        let days = Date::in_month(date.months() + months, date.day).days();
        Self { local: days * DAY + self.local.rem_euclid(DAY), ..self }
    }

    /// For a message: midnight is just its date.
    #[cfg(feature = "polars")]
    pub(crate) fn brief(self) -> Self {
        let is_date = self.notation == Notation::Clock && self.local % DAY == 0;
        Self { notation: if is_date { Notation::Date } else { self.notation }, ..self }
    }

    /// Seconds since 1970 in UTC; a time with no offset counts as UTC.
    pub(crate) fn instant(self) -> i64 {
        match self.notation {
            Notation::Offset(offset) => self.local - i64::from(offset),
            _ => self.local,
        }
    }
}

impl FromStr for Time {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let pieces = Pieces::parse(text.trim()).map_err(|_| {
            error!(
                Data,
                "{} is not a time; write it as 2024-01-31 or 2024-01-31T13:00:00",
                quoted(text)
            )
        })?;
        Ok(Self::of_pieces(&pieces))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.notation == Notation::Step {
            return write!(f, "{}", self.local);
        }
        let Date { year, month, day } = Date::from_days(self.local.div_euclid(DAY));
        write!(f, "{year:04}-{month:02}-{day:02}")?;
        if self.notation != Notation::Date {
            let clock = self.local.rem_euclid(DAY);
            write!(f, "T{:02}:{:02}:{:02}", clock / HOUR, clock % HOUR / MINUTE, clock % MINUTE)?;
        }
        if let Notation::Offset(offset) = self.notation {
            let (sign, minutes) = (if offset < 0 { '-' } else { '+' }, offset.abs() / 60);
            write!(f, "{sign}{:02}:{:02}", minutes / 60, minutes % 60)?;
        }
        Ok(())
    }
}
