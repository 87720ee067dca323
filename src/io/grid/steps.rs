//! Where one series' steps fall, and which step a time belongs to.

use super::track::Point;
use crate::time::civil::{self, Date};
use crate::time::{DAY, Freq, Notation, Time, Timeline, Unit, Zone};

/// How times that lie between steps are treated.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fit {
    /// The frequency was inferred, so they are bad rows.
    Exact,
    /// The frequency was given, and each goes to the nearest step.
    Nearest,
    /// They are gathered into the calendar's periods.
    Resample,
}

pub(super) struct Steps {
    freq: Freq,
    /// Some step, in the frequency's unit.
    origin: i64,
    /// How many units before a step still belong to it.
    reach_back: i64,
    time_of_day: i64,
    day_of_month: i64,
}

/// The value that at least half of `values` have.
fn majority(values: impl Iterator<Item = i64> + Clone) -> Option<i64> {
    let vote = |(leader, lead): (i64, usize), value: i64| match lead {
        0 => (value, 1),
        _ if value == leader => (leader, lead + 1),
        _ => (leader, lead - 1),
    };
    let (leader, _) = values.clone().fold((0, 0), vote);
    let (same, all) =
        values.fold((0, 0), |(same, all), value| (same + usize::from(value == leader), all + 1));
    (2 * same >= all).then_some(leader)
}

/// The day that months' dates keep, where 31 is the end. First or last working days count as 1 or 31.
fn day_of_month(points: &[Point]) -> i64 {
    let dates = points.iter().map(|point| Date::from_days(point.time.local.div_euclid(DAY)));
    let days = dates.clone().map(|date| date.day);
    let (least, greatest) = (days.clone().min().unwrap_or(1), days.clone().max().unwrap_or(1));
    match () {
        () if dates.clone().all(Date::is_month_end) => 31,
        () if dates.clone().all(|date| date == Date::in_month(date.months(), greatest)) => greatest,
        () if least >= 25 => 31,
        () if greatest <= 4 => 1,
        () => majority(days).unwrap_or(1),
    }
}

impl Steps {
    /// Periods as the calendar or the fiscal year has them. `W-FRI` and `QE` name a period by its end, the rest by its start.
    pub(super) fn of_calendar(freq: Freq, offset: i64) -> Self {
        let (origin, reach_back) =
            if freq.unit == Unit::Second { (-offset, 0) } else { freq.calendar_phase() };
        Self { freq, origin, reach_back, time_of_day: 0, day_of_month: freq.anchor.unwrap_or(1) }
    }

    /// `points` is not empty.
    pub(super) fn of(points: &[Point], freq: Freq, fit: Fit) -> Self {
        let calendar = Self::of_calendar(freq, points[0].time.local - points[0].time.instant());
        if fit == Fit::Resample {
            return calendar;
        }
        let times = points.iter().map(|point| point.time);
        let phases =
            times.clone().map(|time| Timeline::units(freq.unit, time).rem_euclid(freq.count));
        let origin = if freq.count == 1 { Some(0) } else { majority(phases) };
        let is_calendar_unit = !matches!(freq.unit, Unit::Second | Unit::Step);
        Self {
            freq,
            origin: origin.unwrap_or(calendar.origin),
            reach_back: freq.count / 2,
            time_of_day: is_calendar_unit
                .then(|| majority(times.map(|time| time.local.rem_euclid(DAY))))
                .flatten()
                .unwrap_or(0),
            day_of_month: if freq.unit == Unit::Month { day_of_month(points) } else { 1 },
        }
    }

    /// The step that `time` belongs to, and whether it lies right on it.
    #[inline]
    pub(super) fn locate(&self, time: Time) -> (i64, bool) {
        let units = Timeline::units(self.freq.unit, time) - self.origin;
        let step = if self.freq.count == 1 {
            units
        } else {
            (units + self.reach_back).div_euclid(self.freq.count)
        };
        let is_on = step * self.freq.count == units
            && match self.freq.unit {
                Unit::Second | Unit::Step => true,
                Unit::BusinessDay if civil::weekday(time.local.div_euclid(DAY)) >= 5 => false,
                _ => time.local.rem_euclid(DAY) == self.time_of_day,
            };
        (step, is_on)
    }

    /// The last step that doesn't begin after `time`.
    pub(super) fn last_by(&self, time: Time, fit: Fit) -> i64 {
        let reach_back = if fit == Fit::Resample { self.reach_back } else { 0 };
        (Timeline::units(self.freq.unit, time) - self.origin + reach_back)
            .div_euclid(self.freq.count)
    }

    /// The share of its period that has passed by `time`. A date stands for its whole day.
    pub(super) fn share_passed(&self, time: Time) -> f64 {
        let starts = Timeline {
            first: self.origin - self.reach_back,
            day_of_month: 1,
            ..self.timeline(0, Zone::Naive)
        };
        let step = self.locate(time).0;
        let (now, start) = match self.freq.unit {
            Unit::Second | Unit::Step => (time.instant(), starts.units_at(step)),
            _ => (time.local + if time.local % DAY == 0 { DAY } else { 0 }, starts.at(step).local),
        };
        let length = if self.freq.unit == Unit::BusinessDay {
            DAY * self.freq.count
        } else {
            starts.at(step + 1).local - starts.at(step).local
        };
        (now - start) as f64 / length as f64
    }

    pub(super) fn timeline(&self, first_step: i64, zone: Zone) -> Timeline {
        let first = self.origin + first_step * self.freq.count;
        Timeline {
            freq: self.freq,
            first,
            time_of_day: self.time_of_day,
            day_of_month: self.day_of_month,
            zone,
        }
    }
}

/// The offsets that sorted `points` show.
pub(super) fn observed_zone(points: &[Point]) -> Zone {
    let offset = |point: &Point| match point.time.notation {
        Notation::Offset(offset) => Some((point.time.instant(), offset)),
        _ => None,
    };
    let mut changes: Vec<(i64, i32)> = points.iter().map_while(offset).collect();
    changes.dedup_by_key(|change| change.1);
    if changes.is_empty() { Zone::Naive } else { Zone::Observed(changes.into()) }
}
