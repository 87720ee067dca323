//! The distance between a series' steps.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{DAY, HOUR, MINUTE};
use crate::error::{Error, error, quoted};

const WEEKDAYS: [&str; 7] = ["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"];
const MONTHS: [&str; 12] =
    ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"];

/// What a frequency counts. Seconds are counted in UTC, the calendar units in local time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Second,
    Day,
    BusinessDay,
    Month,
    /// Plain numbers with no calendar.
    Step,
}

/// The distance between a series' steps, written as in pandas: `15min`, `h`, `D`, `B`, `W-FRI`,
/// `MS`, `QE`, `Y`, and `YE-JUN` for fiscal years. `step` stands for plain step numbers.
///
/// Two frequencies are equal when their steps are: each series keeps its own weekday or day of
/// the month.
///
/// ```
/// # use deepar::Freq;
/// assert_eq!("60T".parse::<Freq>()?.to_string(), "h");
/// assert_eq!("3MS".parse::<Freq>()?, "QE".parse()?);
/// # Ok::<(), deepar::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Freq {
    pub(crate) unit: Unit,
    pub(crate) count: i64,
    /// The weekday (Monday is 0) or the day of the month (1, or 31 for its end) that labels a period.
    pub(crate) anchor: Option<i64>,
    /// The months from the calendar's year or quarter to the fiscal one of the same name. Under
    /// `Q-MAR`, 2021 ends in March 2021, so this is -9.
    pub(crate) fiscal_shift: i64,
    /// Whether it was written as in `3m`, which is months to pandas and minutes to polars.
    #[cfg_attr(not(feature = "polars"), expect(dead_code, reason = "only the reader asks"))]
    pub(crate) may_mean_minutes: bool,
}

impl Freq {
    pub(crate) fn new(unit: Unit, count: i64) -> Self {
        match unit {
            Unit::Second if count % DAY == 0 => Self::new(Unit::Day, count / DAY),
            _ => Self { unit, count, anchor: None, fiscal_shift: 0, may_mean_minutes: false },
        }
    }

    /// The mean length of a step; `None` for plain step numbers.
    pub(crate) fn seconds(self) -> Option<f64> {
        let unit = match self.unit {
            Unit::Second => 1.0,
            Unit::Day => DAY as f64,
            Unit::BusinessDay => 1.4 * DAY as f64,
            Unit::Month => 30.436_875 * DAY as f64,
            Unit::Step => return None,
        };
        Some(unit * self.count as f64)
    }

    pub(crate) fn is_weekly(self) -> bool {
        self.unit == Unit::Day && self.count % 7 == 0
    }

    /// The steps in a day or a week of this many `seconds`, if they are several and a whole number.
    pub(crate) fn steps_in(self, seconds: i64) -> Option<usize> {
        let (length, step) = match self.unit {
            Unit::Second => (seconds, self.count),
            Unit::Day => (seconds / DAY, self.count),
            Unit::BusinessDay => (seconds / DAY * 5 / 7, self.count),
            Unit::Month | Unit::Step => return None,
        };
        (length > step && length % step == 0).then_some((length / step) as usize)
    }

    /// The steps in the main season: a day below daily, then a week, then a year.
    pub(crate) fn seasonality(self) -> usize {
        let (season, step) = match self.unit {
            Unit::Second => (DAY, self.count),
            Unit::Day if self.is_weekly() => (52, self.count / 7),
            Unit::Day => (7, self.count),
            Unit::BusinessDay => (5, self.count),
            Unit::Month => (12, self.count),
            Unit::Step => (1, 1),
        };
        if season % step == 0 { (season / step) as usize } else { 1 }
    }

    /// Where a period begins that was named by its year, or by its year and quarter. `calendar`
    /// is the start of the calendar's period of that name, which has so many `months`.
    #[cfg(feature = "polars")]
    pub(crate) fn fiscal_start(self, calendar: super::Time, months: i64) -> super::Time {
        // The calendar's quarters may be what is gathered into fiscal years.
        let is_named_as_counted = (self.count % 12 == 0) == (months == 12);
        if is_named_as_counted { calendar.plus_months(self.fiscal_shift) } else { calendar }
    }

    fn parse(text: &str) -> Option<Self> {
        let (digits, alias) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
        let multiple = if digits.is_empty() { 1 } else { digits.parse::<i64>().ok()? };
        // In pandas, lower-case "ms" is milliseconds, and nobody plans in steps of 15 months.
        let may_mean_minutes = alias.trim() == "m" && !digits.is_empty();
        if !(1..=100_000).contains(&multiple)
            || alias == "ms"
            || may_mean_minutes && 12 % multiple != 0
        {
            return None;
        }
        let alias = alias.trim().to_ascii_uppercase();
        let (name, suffix) = alias.split_once('-').map_or((&*alias, None), |(a, b)| (a, Some(b)));
        let (unit, count, mut anchor) = match name {
            "S" => (Unit::Second, 1, None),
            "T" | "MIN" => (Unit::Second, MINUTE, None),
            "H" => (Unit::Second, HOUR, None),
            "D" => (Unit::Day, 1, None),
            "B" => (Unit::BusinessDay, 1, None),
            "W" => (Unit::Day, 7, None),
            "STEP" => (Unit::Step, 1, None),
            _ => {
                let (period, edge) = name.split_at_checked(1)?;
                let months = [("M", 1), ("Q", 3), ("Y", 12), ("A", 12)];
                let edges = [("", None), ("S", Some(1)), ("E", Some(31))];
                let months = months.iter().find(|known| known.0 == period)?.1;
                (Unit::Month, months, edges.iter().find(|known| known.0 == edge)?.1)
            }
        };
        let mut fiscal_shift = 0;
        match suffix {
            None => {}
            Some(day) if name == "W" => {
                anchor = Some(WEEKDAYS.iter().position(|&d| d == day)? as i64)
            }
            Some(month) if unit == Unit::Month && count > 1 => {
                // The month is the first of a period that is named by its start, and else the year's last.
                let month = MONTHS.iter().position(|&name| name == month)? as i64;
                fiscal_shift = if anchor == Some(1) { month % count } else { month - 11 };
            }
            Some(_) => return None,
        }
        Some(Self { anchor, fiscal_shift, may_mean_minutes, ..Self::new(unit, count * multiple) })
    }
}

impl PartialEq for Freq {
    fn eq(&self, other: &Self) -> bool {
        (self.unit, self.count) == (other.unit, other.count)
    }
}

impl FromStr for Freq {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text.trim()).ok_or_else(|| {
            error!(
                Config,
                "{} is not a frequency; use s, min, h, D, B, W, W-FRI, MS, ME, QS, QE, YS, YE or \
                 step, with a multiple if needed: 15min for minutes, 15MS for months",
                quoted(text)
            )
        })
    }
}

impl fmt::Display for Freq {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: &[(i64, &str)] = match self.unit {
            Unit::Second => &[(HOUR, "h"), (MINUTE, "min"), (1, "s")],
            Unit::Day => &[(7, "W"), (1, "D")],
            Unit::BusinessDay => &[(1, "B")],
            Unit::Month => &[(12, "Y"), (3, "Q"), (1, "M")],
            Unit::Step => &[(1, "step")],
        };
        let (size, name) =
            names.iter().find(|(size, _)| self.count % size == 0).ok_or(fmt::Error)?;
        if self.count > *size {
            write!(f, "{}", self.count / size)?;
        }
        f.write_str(name)?;
        let month = |index: i64| MONTHS[index as usize];
        match (self.unit, self.anchor) {
            _ if self.fiscal_shift > 0 => write!(f, "S-{}", month(self.fiscal_shift)),
            (_, Some(31)) if self.fiscal_shift < 0 => {
                write!(f, "E-{}", month(self.fiscal_shift + 11))
            }
            _ if self.fiscal_shift < 0 => write!(f, "-{}", month(self.fiscal_shift + 11)),
            (Unit::Month, Some(1)) => f.write_str("S"),
            (Unit::Month, Some(31)) => f.write_str("E"),
            (Unit::Day, Some(day)) => write!(f, "-{}", WEEKDAYS[day as usize]),
            _ => Ok(()),
        }
    }
}

impl TryFrom<String> for Freq {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<Freq> for String {
    fn from(freq: Freq) -> Self {
        freq.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_and_new_aliases_are_understood() {
        let cases = [
            ("S", "s", 86_400),
            ("15T", "15min", 96),
            ("H", "h", 24),
            ("24h", "D", 7),
            ("B", "B", 5),
            ("7D", "W", 52),
            ("2W-fri", "2W-FRI", 26),
            ("M", "M", 12),
            ("ME", "ME", 12),
            ("3MS", "QS", 4),
            ("Q-DEC", "Q", 4),
            ("QS-OCT", "QS", 4),
            ("QS-NOV", "QS-FEB", 4),
            ("Q-MAR", "Q-MAR", 4),
            ("YE-JUN", "YE-JUN", 1),
            ("AS-APR", "YS-APR", 1),
            ("A", "Y", 1),
            ("YE", "YE", 1),
            ("5step", "5step", 1),
        ];
        for (alias, name, seasonality) in cases {
            let freq: Freq = alias.parse().unwrap();
            assert_eq!((&*freq.to_string(), freq.seasonality()), (name, seasonality), "{alias}");
        }
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "0D", "5", "ms", "15m", "W-XYZ", "D-MON", "é", "99999999999999999999h"] {
            assert!(text.parse::<Freq>().is_err(), "{text}");
        }
    }
}
