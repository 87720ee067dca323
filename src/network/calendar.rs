//! A step's position in the minute, hour, day, week, month and year, in local time.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::time::civil::{self, Date};
use crate::time::{DAY, Freq, HOUR, MINUTE, Timeline, Unit};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Cycle {
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Year,
}

impl Cycle {
    /// The cycles that `freq` resolves and that `span` steps go round at least once. Of a longer
    /// cycle, the position would only let the network learn dates by heart.
    pub(crate) fn resolved_by(freq: Freq, span: usize) -> Vec<Self> {
        let Some(step) = freq.seconds() else { return Vec::new() };
        let lengths = [
            (Self::Minute, MINUTE),
            (Self::Hour, HOUR),
            (Self::Day, DAY),
            (Self::Week, 7 * DAY),
            (Self::Month, 28 * DAY),
            (Self::Year, 365 * DAY),
        ];
        let is_resolved = |&(_, length): &(Self, i64)| {
            step < length as f64 && length as f64 <= step * span as f64
        };
        lengths.into_iter().filter(is_resolved).map(|(cycle, _)| cycle).collect()
    }
}

/// One step's place in every cycle, counted from 0. Each has its own bits, so that reading one takes
/// no branch.
#[derive(Clone, Copy)]
pub(super) struct Stamp(u64);

/// For each `Cycle`: its first bit, its number of bits, and the place that is its end.
const FIELDS: [(u32, u32, i64); 6] =
    [(0, 6, MINUTE), (6, 12, HOUR), (18, 17, DAY), (35, 3, 6), (38, 5, 30), (43, 9, 365)];

impl Stamp {
    /// Of a local time in seconds.
    pub(super) fn at(local: i64) -> Self {
        let (days, clock) = (local.div_euclid(DAY), local.rem_euclid(DAY));
        let date = Date::from_days(days);
        let day_of_year = days - Date { month: 1, day: 1, ..date }.days();
        let places =
            [clock % MINUTE, clock % HOUR, clock, civil::weekday(days), date.day - 1, day_of_year];
        Self(places.iter().zip(FIELDS).map(|(&place, (first, ..))| (place as u64) << first).sum())
    }

    #[inline]
    fn place(self, cycle: Cycle) -> i32 {
        let (first, bits, _) = FIELDS[cycle as usize];
        (self.0 >> first) as i32 & ((1 << bits) - 1)
    }

    /// From -0.5 to 0.5.
    #[inline]
    pub(super) fn position(self, cycle: Cycle) -> f32 {
        self.place(cycle) as f32 * (FIELDS[cycle as usize].2 as f32).recip() - 0.5
    }

    /// A triangle from 1, at the share `peak` of the cycle, to -1 half a cycle later.
    #[inline]
    pub(super) fn wave(self, cycle: Cycle, peak: f32) -> f32 {
        let distance = (self.position(cycle) + 0.5 - peak).abs();
        4.0 * (distance - 0.5).abs() - 1.0
    }

    pub(super) fn is_weekend(self) -> bool {
        self.place(Cycle::Week) >= 5
    }
}

/// The stamps of each timeline's positions, as a table and the place of the first in it. Timelines
/// that overlap on one grid share a table, so a panel's calendar is worked out once.
pub(super) fn tables(all: &[(&Timeline, Range<i64>)]) -> Vec<(Arc<[Stamp]>, usize)> {
    let grid = |timeline: &Timeline| {
        let Timeline { freq, first, time_of_day, day_of_month, zone } = timeline;
        let clock = if freq.unit == Unit::Second { 0 } else { *time_of_day };
        let day = if freq.unit == Unit::Month { *day_of_month } else { 0 };
        (first.rem_euclid(freq.count), clock, day, zone.offset_at(0))
    };
    let units =
        |index: usize| [all[index].1.start, all[index].1.end].map(|t| all[index].0.units_at(t));
    let mut order: Vec<usize> = (0..all.len()).collect();
    order.par_sort_by_cached_key(|&index| (grid(all[index].0), units(index)));
    // Each table's first user, and the time at which it ends.
    let (mut spans, mut places) = (Vec::<(usize, i64)>::new(), vec![(0, 0); all.len()]);
    for index in order {
        let (timeline, [start, end]) = (all[index].0, units(index));
        let is_alike =
            |other: &Timeline| grid(other) == grid(timeline) && other.zone == timeline.zone;
        match spans.last_mut() {
            Some((user, last)) if start <= *last && is_alike(all[*user].0) => {
                *last = end.max(*last)
            }
            _ => spans.push((index, end)),
        }
        let table = spans.len() - 1;
        places[index] =
            (table, ((start - units(spans[table].0)[0]) / timeline.freq.count) as usize);
    }
    let table = |&(user, end): &(usize, i64)| -> Arc<[Stamp]> {
        let (timeline, first) = (all[user].0, all[user].1.start);
        let steps = (0..((end - units(user)[0]) / timeline.freq.count) as usize).into_par_iter();
        let stamp = |step| Stamp::at(timeline.at(first + step as i64).local);
        steps.with_min_len(4096).map(stamp).collect::<Vec<_>>().into()
    };
    let tables: Vec<_> = spans.par_iter().map(table).collect();
    places.into_iter().map(|(table, first)| (tables[table].clone(), first)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::assert_close;
    use crate::time::Time;

    #[test]
    fn cycles_follow_the_frequency_and_the_span() {
        let cycles = |freq: &str, span| Cycle::resolved_by(freq.parse().unwrap(), span);
        assert_eq!(cycles("h", 9000), [Cycle::Day, Cycle::Week, Cycle::Month, Cycle::Year]);
        assert_eq!(cycles("15min", 100), [Cycle::Hour, Cycle::Day]);
        assert_eq!(cycles("M", 50), [Cycle::Year]);
        assert!(cycles("Y", 50).is_empty() && cycles("step", 50).is_empty());
    }

    #[test]
    fn positions_are_in_local_time() {
        let sunday: Time = "2023-12-31T18:00+09:00".parse().unwrap();
        let step = Stamp::at(sunday.local);
        let positions = [Cycle::Day, Cycle::Week, Cycle::Month].map(|cycle| step.position(cycle));
        assert_close("positions", &positions, &[0.25, 0.5, 0.5], 1e-6);
        assert_close(
            "waves",
            &[0.0, 0.25].map(|peak| step.wave(Cycle::Day, peak)),
            &[0.0, -1.0],
            1e-6,
        );
        assert!(step.is_weekend());
    }

    #[test]
    fn series_share_a_table_only_on_one_grid_and_one_clock() {
        let starts = ["05T07:00", "05T00:00", "05T00:30", "05T00:00+02:00", "09T00:00"];
        let start = |start| format!("2024-01-{start}").parse().unwrap();
        let timelines =
            starts.map(|text| Timeline::new("h".parse().unwrap(), start(text)).unwrap());
        let found = tables(&timelines.each_ref().map(|timeline| (timeline, -3..20)));
        for (timeline, (table, first)) in timelines.iter().zip(&found) {
            let clock = |t: i64| Stamp::at(timeline.at(t).local).0;
            assert!(table[*first..][..23].iter().map(|stamp| stamp.0).eq((-3..20).map(clock)));
        }
        assert_eq!(
            Vec::from_iter(found.iter().map(|(table, _)| table.len())),
            [30, 30, 23, 23, 23]
        );
    }
}
