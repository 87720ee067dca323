//! Infers the frequency from the distances between each series' times.

use std::collections::BTreeMap;

use super::civil::{self, Date};
use super::{DAY, Freq, Notation, Time, Unit};

/// How often each distance occurs.
#[derive(Default)]
struct Histogram(BTreeMap<i64, u64>);

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl Histogram {
    fn add(&mut self, distance: i64, count: u64) {
        *self.0.entry(distance).or_default() += count;
    }

    fn total(&self) -> u64 {
        self.0.values().sum()
    }

    fn multiples_of(&self, step: i64) -> u64 {
        self.0.iter().filter(|&(distance, _)| distance % step == 0).map(|(_, count)| count).sum()
    }

    /// The step that nearly all distances are multiples of, unless most of its grid would be empty.
    fn step(&self) -> Option<i64> {
        let total = self.total();
        let commonest = *self.0.iter().rev().max_by_key(|(_, count)| **count)?.0;
        let is_common_enough = total >= 10 && is_most(self.multiples_of(commonest), total);
        let step = if is_common_enough { commonest } else { self.0.keys().copied().fold(0, gcd) };
        let near: u64 = self.0.range(..=3 * step).map(|(_, count)| count).sum();
        (2 * near >= total).then_some(step)
    }
}

fn is_most(part: u64, whole: u64) -> bool {
    10 * part >= 9 * whole
}

#[derive(Debug, PartialEq)]
pub(crate) enum NoFrequency {
    /// No series has two times.
    TooFew,
    Irregular,
}

#[derive(Default)]
pub(crate) struct Intervals {
    /// Between instants, or step numbers.
    seconds: Histogram,
    /// Those that are whole days on the local clock.
    days: Histogram,
    /// Those that are about whole months.
    months: Histogram,
    same_day_of_month: u64,
    weekend_times: u64,
    weekends_skipped: u64,
    are_steps: bool,
}

impl Intervals {
    /// `times` ascend.
    pub(crate) fn add_series(&mut self, times: impl Iterator<Item = Time>) {
        self.add_weighted(times, 1);
    }

    /// Adds so many `series` of `len` times each, which are `stride` seconds apart.
    pub(crate) fn add_even(&mut self, first: Time, stride: i64, len: usize, series: usize) {
        // Four weeks of days show all that the rest would.
        let shown = len.min(29);
        let times =
            (0..shown as i64).map(|index| Time { local: first.local + index * stride, ..first });
        self.add_weighted(times, (len / shown * series) as u64);
    }

    pub(crate) fn merged(mut self, other: Self) -> Self {
        let theirs = [other.seconds, other.days, other.months];
        for (ours, theirs) in
            [&mut self.seconds, &mut self.days, &mut self.months].into_iter().zip(theirs)
        {
            theirs.0.into_iter().for_each(|(distance, count)| ours.add(distance, count));
        }
        self.same_day_of_month += other.same_day_of_month;
        self.weekend_times += other.weekend_times;
        self.weekends_skipped += other.weekends_skipped;
        self.are_steps |= other.are_steps;
        self
    }

    fn add_weighted(&mut self, times: impl Iterator<Item = Time>, weight: u64) {
        let mut last: Option<Time> = None;
        for time in times {
            self.are_steps = time.notation == Notation::Step;
            let day = time.local.div_euclid(DAY);
            self.weekend_times += u64::from(civil::weekday(day) >= 5);
            let Some(before) =
                last.replace(time).filter(|before| before.instant() < time.instant())
            else {
                continue;
            };
            self.seconds.add(time.instant() - before.instant(), weight);
            let days = (time.local - before.local) / DAY;
            if days <= 0 || (time.local - before.local) % DAY != 0 {
                continue;
            }
            self.days.add(days, weight);
            self.weekends_skipped += u64::from(civil::weekday(day - days) + days >= 7);
            if days >= 25 {
                let (then, now) = (Date::from_days(day - days), Date::from_days(day));
                let months = now.months() - then.months();
                if months > 0 && (days as f64 - 30.44 * months as f64).abs() < 5.0 {
                    self.months.add(months, weight);
                    let is_clipped =
                        |short: Date, long: Date| short.is_month_end() && long.day >= short.day;
                    self.same_day_of_month += weight
                        * u64::from(
                            then.day == now.day || is_clipped(then, now) || is_clipped(now, then),
                        );
                }
            }
        }
    }

    pub(crate) fn count(&self) -> u64 {
        self.seconds.total()
    }

    pub(crate) fn infer(&self) -> Result<Freq, NoFrequency> {
        let total = self.count();
        let with_step = |unit, histogram: &Histogram| {
            histogram
                .step()
                .map(|step| Freq::new(unit, step))
                .filter(|freq| freq.count <= 100_000)
                .ok_or(NoFrequency::Irregular)
        };
        if total == 0 {
            return if self.are_steps {
                Ok(Freq::new(Unit::Step, 1))
            } else {
                Err(NoFrequency::TooFew)
            };
        } else if self.are_steps {
            return with_step(Unit::Step, &self.seconds);
        } else if !is_most(self.days.total(), total) {
            return with_step(Unit::Second, &self.seconds);
        }
        // Every 28 days is not monthly, though last working days are.
        let by_days = with_step(Unit::Day, &self.days);
        let is_even_in_days = total > 1 && by_days.as_ref().is_ok_and(|freq| freq.count >= 25);
        if is_most(self.months.total(), total)
            && (is_most(self.same_day_of_month, total) || !is_even_in_days)
        {
            return with_step(Unit::Month, &self.months);
        }
        match by_days? {
            Freq { count: 1, .. }
                if self.weekend_times == 0 && self.weekends_skipped > 0 && total >= 6 =>
            {
                Ok(Freq::new(Unit::BusinessDay, 1))
            }
            freq => Ok(freq),
        }
    }

    /// Whether every series' times lie on a grid of `freq`.
    pub(crate) fn fit(&self, freq: Freq) -> bool {
        let fitting = match freq.unit {
            Unit::Second | Unit::Step => self.seconds.multiples_of(freq.count),
            Unit::Day => self.days.multiples_of(freq.count),
            Unit::BusinessDay if self.weekend_times > 0 => return false,
            Unit::BusinessDay => self.days.total(),
            Unit::Month => self.months.multiples_of(freq.count).min(self.same_day_of_month),
        };
        fitting == self.count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::Timeline;

    fn infer(times: impl Iterator<Item = Time>) -> Result<String, NoFrequency> {
        let mut intervals = Intervals::default();
        intervals.add_series(times);
        intervals.infer().map(|freq| freq.to_string())
    }

    #[test]
    fn every_frequency_is_found_through_gaps() {
        for freq in [
            "s", "10s", "min", "15min", "h", "6h", "D", "2D", "B", "W", "4W", "30D", "M", "2M",
            "Q", "Y",
        ] {
            for start in ["2021-01-01", "2020-03-31", "2019-01-30"] {
                let timeline =
                    Timeline::new(freq.parse().unwrap(), start.parse().unwrap()).unwrap();
                let times = (0..40)
                    .filter(|position| position % 9 != 4)
                    .map(|position| timeline.at(position));
                assert_eq!(infer(times).unwrap(), freq, "from {start}");
            }
        }
    }

    #[test]
    fn last_working_days_are_monthly_and_events_are_irregular() {
        let parsed = |texts: &'static [&str]| texts.iter().map(|text| text.parse().unwrap());
        assert_eq!(
            infer(parsed(&["2024-02-29", "2024-03-29", "2024-04-30", "2024-05-31", "2024-06-28"]))
                .unwrap(),
            "M"
        );
        assert_eq!(
            infer(parsed(&["2024-01-01T09:13:07", "2024-01-01T11:40:02", "2024-01-02T08:00:51"])),
            Err(NoFrequency::Irregular)
        );
        assert_eq!(infer(parsed(&["2024-01-01"])), Err(NoFrequency::TooFew));
    }
}
