//! The grid of times that one series lies on.

use std::sync::Arc;

use jiff::tz::{AmbiguousOffset, TimeZone};

use super::civil::{self, Date};
use super::{DAY, Freq, Notation, Time, Unit};
use crate::error::{Result, ensure, error, quoted};

/// How a series' local clock relates to UTC.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Zone {
    /// The times name no zone.
    Naive,
    /// The offsets that the data showed, each with the instant from which it held.
    Observed(Arc<[(i64, i32)]>),

    Named(TimeZone),
}

/// An IANA name, or a fixed offset such as `+01:00`.
pub(crate) fn time_zone(name: &str) -> Result<TimeZone> {
    jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name.trim()).map_err(|_| {
        error!(
            Config,
            "data.timezone is {}; use an IANA name such as \"Europe/Berlin\"",
            quoted(name)
        )
    })
}

impl Zone {
    /// Seconds ahead of UTC.
    pub(crate) fn offset_at(&self, instant: i64) -> Option<i32> {
        match self {
            Self::Naive => None,
            Self::Observed(changes) => {
                let later = changes.partition_point(|&(since, _)| since <= instant);
                changes.get(later.saturating_sub(1)).map(|&(_, offset)| offset)
            }
            Self::Named(zone) => {
                let instant = jiff::Timestamp::from_second(instant).unwrap_or(jiff::Timestamp::MAX);
                Some(zone.to_offset(instant).seconds())
            }
        }
    }
}

/// Maps a series' positions, which may be negative, to times.
#[derive(Clone, Debug)]
pub(crate) struct Timeline {
    pub(crate) freq: Freq,
    /// Position 0, in the frequency's unit.
    pub(crate) first: i64,
    /// Seconds after midnight, for daily and coarser steps.
    pub(crate) time_of_day: i64,
    /// For monthly and coarser steps; 31 is the month's end.
    pub(crate) day_of_month: i64,
    pub(crate) zone: Zone,
}

impl Timeline {
    pub(crate) fn new(freq: Freq, start: Time) -> Result<Self> {
        ensure!(
            (freq.unit == Unit::Step) == (start.notation == Notation::Step),
            Data,
            "the start {start} doesn't fit the frequency {freq}; step numbers go with the frequency \
             \"step\", and dates with any other"
        );
        let days = start.local.div_euclid(DAY);
        ensure!(
            freq.unit != Unit::BusinessDay || civil::weekday(days) < 5,
            Data,
            "the start {start} is on a weekend, but the frequency is {freq}; start on a weekday"
        );
        let date = Date::from_days(days);
        Ok(Self {
            freq,
            first: Self::units(freq.unit, start),
            time_of_day: start.local.rem_euclid(DAY),
            day_of_month: if date.is_month_end() { 31 } else { date.day },
            zone: match start.notation {
                Notation::Offset(offset) => Zone::Observed([(i64::MIN, offset)].into()),
                _ => Zone::Naive,
            },
        })
    }

    /// The grid that begins with `times`, which must follow each other on it.
    pub(crate) fn through(freq: Freq, times: &[Time]) -> Result<Self> {
        let offset = |time: &Time| match time.notation {
            Notation::Offset(offset) => Some((time.instant(), offset)),
            _ => None,
        };
        let offsets: Arc<[_]> = times.iter().filter_map(offset).collect();
        let days = times.iter().map(|time| Date::from_days(time.local.div_euclid(DAY)));
        let mut timeline = Self::new(freq, times[0])?;
        timeline.day_of_month = days.map(|date| date.day).max().unwrap_or(1);
        timeline.zone = if offsets.is_empty() { Zone::Naive } else { Zone::Observed(offsets) };
        let is_on_grid = (0..).zip(times).all(|(step, time)| timeline.at(step).local == time.local);
        ensure!(is_on_grid, Data, "the times from {} on aren't steps of {freq}", times[0]);
        Ok(timeline)
    }

    /// Puts steps below a day in `zone`. A start with no offset is on its clock, and in the repeated
    /// autumn hour it is the earlier.
    pub(crate) fn in_zone(mut self, zone: &TimeZone) -> Result<Self> {
        if self.freq.unit != Unit::Second {
            return Ok(self);
        }
        if let Zone::Naive = self.zone {
            let clock = jiff::Timestamp::from_second(self.first).unwrap_or(jiff::Timestamp::MAX);
            match zone.to_ambiguous_timestamp(TimeZone::UTC.to_datetime(clock)).offset() {
                AmbiguousOffset::Unambiguous { offset }
                | AmbiguousOffset::Fold { before: offset, .. } => {
                    self.first -= i64::from(offset.seconds())
                }
                AmbiguousOffset::Gap { .. } => {
                    return Err(error!(
                        Data,
                        "the start {} doesn't exist in data.timezone, where the clocks skipped it",
                        self.at(0)
                    ));
                }
            }
        }
        Ok(Self { zone: Zone::Named(zone.clone()), ..self })
    }

    /// The whole units from the epoch to `time`.
    #[inline]
    pub(crate) fn units(unit: Unit, time: Time) -> i64 {
        let days = || time.local.div_euclid(DAY);
        match unit {
            Unit::Second | Unit::Step => time.instant(),
            Unit::Day => days(),
            Unit::BusinessDay => civil::to_business_days(days()),
            Unit::Month => Date::from_days(days()).months(),
        }
    }

    /// A position in the frequency's unit: the same for any series that passes through that time.
    pub(crate) fn units_at(&self, position: i64) -> i64 {
        self.first + position * self.freq.count
    }

    /// The local day of a position since 1970-01-01, or its step number.
    pub(crate) fn day(&self, position: i64) -> i64 {
        let local = self.at(position).local;
        if self.freq.unit == Unit::Step { local } else { local.div_euclid(DAY) }
    }

    pub(crate) fn at(&self, position: i64) -> Time {
        let units = self.units_at(position);
        let days = match self.freq.unit {
            Unit::Step => return Time { local: units, notation: Notation::Step },
            Unit::Second => {
                let offset = self.zone.offset_at(units);
                let notation = offset.map_or(Notation::Clock, Notation::Offset);
                return Time { local: units + i64::from(offset.unwrap_or(0)), notation };
            }
            Unit::Day => units,
            Unit::BusinessDay => civil::from_business_days(units),
            Unit::Month => Date::in_month(units, self.day_of_month).days(),
        };
        let local = days * DAY + self.time_of_day;
        let guess = self.zone.offset_at(local);
        let notation = match guess.and_then(|offset| self.zone.offset_at(local - i64::from(offset)))
        {
            Some(offset) => Notation::Offset(offset),
            None if self.time_of_day == 0 => Notation::Date,
            None => Notation::Clock,
        };
        Time { local, notation }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn times(freq: &str, start: &str) -> Vec<String> {
        let timeline = Timeline::new(freq.parse().unwrap(), start.parse().unwrap()).unwrap();
        (-1..3).map(|position| timeline.at(position).to_string()).collect()
    }

    #[test]
    fn steps_keep_their_anchor() {
        assert_eq!(
            times("M", "2024-01-31"),
            ["2023-12-31", "2024-01-31", "2024-02-29", "2024-03-31"]
        );
        assert_eq!(
            times("Q", "1677-02-15"),
            ["1676-11-15", "1677-02-15", "1677-05-15", "1677-08-15"]
        );
        assert_eq!(
            times("B", "2024-03-01"),
            ["2024-02-29", "2024-03-01", "2024-03-04", "2024-03-05"]
        );
        assert_eq!(times("12h", "2024-01-01T18:00-05:00")[2], "2024-01-02T06:00:00-05:00");
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn stepping_forward_and_back_is_the_identity(
            freq in prop::sample::select(vec!["s", "15min", "h", "D", "B", "2W", "M", "Q", "Y"]),
            weekdays in -100_000i64..100_000,
            position in -1000i64..1000,
        ) {
            let freq: Freq = freq.parse().unwrap();
            let start = Time { local: civil::from_business_days(weekdays) * DAY, notation: Notation::Date };
            let timeline = Timeline::new(freq, start).unwrap();
            let moved = Timeline { first: Timeline::units(freq.unit, timeline.at(position)), ..timeline };
            prop_assert_eq!(moved.at(-position).local, start.local);
        }
    }
}
