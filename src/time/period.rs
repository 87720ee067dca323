//! The calendar's periods, into which steps are gathered.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{DAY, Freq, HOUR, Time, Timeline, Unit, Zone};
use crate::error::{Error, Result, ensure};

/// 1970-01-05, in days.
const A_MONDAY: i64 = 4;

/// The stretch of time that one row of a forecast describes. It is written as a frequency, such as
/// `D`, `W` or `MS`, or as `horizon`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub enum Period {
    /// By the local clock. `W-FRI`, `ME` and `QE` name a period by its last day, and the rest by its
    /// start. `W` begins on Monday.
    Calendar(Freq),
    /// All of the horizon, named by its first step.
    Horizon,
}

impl FromStr for Period {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.trim().eq_ignore_ascii_case("horizon") {
            return Ok(Self::Horizon);
        }
        let or_horizon =
            |error: Error| Error::new(error.kind(), format!("{error}; or use horizon"));
        text.parse().map(Self::Calendar).map_err(or_horizon)
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Calendar(freq) => freq.fmt(f),
            Self::Horizon => f.write_str("horizon"),
        }
    }
}

impl TryFrom<String> for Period {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Period> for String {
    fn from(period: Period) -> Self {
        period.to_string()
    }
}

impl Freq {
    /// The time that names one of its periods, in its unit, and how many units before that still belong
    /// to the period.
    pub(crate) fn calendar_phase(self) -> (i64, i64) {
        match (self.unit, self.anchor) {
            (Unit::Day, Some(weekday)) => (A_MONDAY + weekday, self.count - 1),
            (Unit::Day, None) if self.is_weekly() => (A_MONDAY, 0),
            (Unit::Month, Some(31)) => (self.fiscal_shift + self.count - 1, self.count - 1),
            (Unit::Month, _) => (self.fiscal_shift, 0),
            _ => (0, 0),
        }
    }

    /// Whether each of its periods is made of whole `steps`.
    pub(crate) fn check_holds(self, steps: Self) -> Result<()> {
        let holds = match (steps.unit, self.unit) {
            (ours, theirs) if ours == theirs => self.count % steps.count == 0,
            (Unit::Second, Unit::Day | Unit::Month) => DAY % steps.count == 0,
            (Unit::Day, Unit::Month) => steps.count == 1,
            (Unit::BusinessDay, Unit::Day | Unit::Month) => steps.count == 1,
            _ => false,
        };
        ensure!(
            holds,
            Config,
            "per is {self}, but such a period isn't made of whole steps of {steps}; use a multiple of {steps}, or horizon"
        );
        Ok(())
    }

    /// The number of the period that holds `time`.
    pub(crate) fn period_of(self, time: Time) -> i64 {
        let units = match self.unit {
            // The hour that the clocks repeat is two hours, but longer periods go by the local clock.
            Unit::Second if self.count <= HOUR => {
                time.local - (time.local - time.instant()) / HOUR * HOUR
            }
            Unit::Second => time.local,
            unit => Timeline::units(unit, time),
        };
        let (named, reach_back) = self.calendar_phase();
        (units - named + reach_back).div_euclid(self.count)
    }

    /// The time that names the period of `step`.
    pub(crate) fn name_of_period(self, step: Time) -> Time {
        if self.unit == Unit::Second {
            let offset = step.local - step.instant();
            let whole_hours = if self.count <= HOUR { offset / HOUR * HOUR } else { 0 };
            return Time { local: self.period_of(step) * self.count + whole_hours, ..step };
        }
        let names = Timeline {
            freq: self,
            first: self.calendar_phase().0,
            time_of_day: 0,
            day_of_month: self.anchor.unwrap_or(1),
            zone: Zone::Naive,
        };
        names.at(self.period_of(step))
    }

    /// The first of `positions` on `timeline` that lies in the period `number` or later, or else their end.
    pub(crate) fn start_of_period(
        self,
        number: i64,
        timeline: &Timeline,
        positions: Range<usize>,
    ) -> usize {
        let Range { start: mut low, end: mut high } = positions;
        while low < high {
            let middle = low.midpoint(high);
            if self.period_of(timeline.at(middle as i64)) < number {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_belongs_to_the_period_of_its_local_clock() {
        let cases = [
            ("D", "2024-03-31T00:30+01:00", "2024-03-31"),
            ("W", "2024-01-07", "2024-01-01"),
            ("W-FRI", "2024-01-06", "2024-01-12"),
            ("MS", "2024-02-29T23:00-05:00", "2024-02-01"),
            ("ME", "2024-02-01", "2024-02-29"),
            ("YE-JUN", "2024-07-01", "2025-06-30"),
            ("h", "2024-10-27T02:45+01:00", "2024-10-27T02:00:00+01:00"),
            ("h", "2024-10-27T02:45+05:30", "2024-10-27T02:00:00+05:30"),
            ("6h", "2024-10-27T11:00+01:00", "2024-10-27T06:00:00+01:00"),
        ];
        for (freq, time, name) in cases {
            let found = freq.parse::<Freq>().unwrap().name_of_period(time.parse().unwrap());
            assert_eq!(found.to_string(), name, "{freq}");
        }
        let [summer, winter] = ["2024-10-27T02:15+02:00", "2024-10-27T02:15+01:00"]
            .map(|time| "h".parse::<Freq>().unwrap().period_of(time.parse().unwrap()));
        assert_eq!(winter - summer, 1);
    }

    #[test]
    fn a_period_must_be_made_of_whole_steps() {
        let holds = |per: &str, steps: &str| {
            per.parse::<Freq>().unwrap().check_holds(steps.parse().unwrap()).is_ok()
        };
        assert!(holds("MS", "h") && holds("W", "B") && holds("4W", "W") && holds("7step", "step"));
        assert!(!(holds("MS", "W") || holds("h", "D") || holds("D", "5h") || holds("D", "step")));
    }
}
