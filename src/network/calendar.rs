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

/// For each `Cycle`, the place that is its end. A day's are pairs of seconds, so that they fit 16 bits.
const ENDS: [i64; 6] = [MINUTE, HOUR, DAY / 2, 6, 30, 365];

impl Cycle {
    /// Counted from 0, of a local time in seconds.
    fn place(self, local: i64) -> u16 {
        let (days, clock) = (local.div_euclid(DAY), local.rem_euclid(DAY));
        (match self {
            Self::Minute => clock % MINUTE,
            Self::Hour => clock % HOUR,
            Self::Day => clock / 2,
            Self::Week => civil::weekday(days),
            Self::Month => Date::from_days(days).day - 1,
            Self::Year => days - Date { month: 1, day: 1, ..Date::from_days(days) }.days(),
        }) as u16
    }

    /// From -0.5 to 0.5.
    #[inline]
    pub(super) fn position(self, place: u16) -> f32 {
        f32::from(place) / ENDS[self as usize] as f32 - 0.5
    }

    /// A triangle from 1, at the share `peak` of the cycle, to -1 half a cycle later.
    #[inline]
    pub(super) fn wave(self, place: u16, peak: f32) -> f32 {
        let distance = (self.position(place) + 0.5 - peak).abs();
        4.0 * (distance - 0.5).abs() - 1.0
    }
}

/// The place in the week of the weekend's first day.
pub(super) const SATURDAY: u16 = 5;

/// For each `Cycle`, each step's place in it; empty unless it was asked for.
pub(super) type Table = [Vec<u16>; 6];

/// The places of each timeline's positions in `cycles`, as a table and the row of the first in it.
/// Timelines that overlap on one grid share a table, so a panel's calendar is worked out once.
pub(super) fn tables(
    all: &[(&Timeline, Range<i64>)],
    cycles: &[Cycle],
) -> Vec<(Arc<Table>, usize)> {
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
    let table = |&(user, end): &(usize, i64)| {
        let (timeline, first, mut table) = (all[user].0, all[user].1.start, Table::default());
        let steps = (0..((end - units(user)[0]) / timeline.freq.count) as usize).into_par_iter();
        for &cycle in cycles {
            let place = |step| cycle.place(timeline.at(first + step as i64).local);
            table[cycle as usize] = steps.clone().with_min_len(4096).map(place).collect();
        }
        Arc::new(table)
    };
    let tables: Vec<_> = spans.par_iter().map(table).collect();
    places.into_iter().map(|(table, first)| (tables[table].clone(), first)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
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
        let place = |cycle: Cycle| cycle.place(sunday.local);
        let positions =
            [Cycle::Day, Cycle::Week, Cycle::Month].map(|cycle| cycle.position(place(cycle)));
        assert_eq!(positions, [0.25, 0.5, 0.5]);
        assert_eq!([0.0, 0.25].map(|peak| Cycle::Day.wave(place(Cycle::Day), peak)), [0.0, -1.0]);
        assert_eq!((place(Cycle::Week), place(Cycle::Year)), (SATURDAY + 1, 364));
    }

    #[test]
    fn series_share_a_table_only_on_one_grid_and_one_clock() {
        let starts = ["05T07:00", "05T00:00", "05T00:30", "05T00:00+02:00", "09T00:00"];
        let start = |start| format!("2024-01-{start}").parse().unwrap();
        let timelines =
            starts.map(|text| Timeline::new("h".parse().unwrap(), start(text)).unwrap());
        let cycles =
            [Cycle::Minute, Cycle::Hour, Cycle::Day, Cycle::Week, Cycle::Month, Cycle::Year];
        let found = tables(&timelines.each_ref().map(|timeline| (timeline, -3..20)), &cycles);
        for (timeline, (table, first)) in timelines.iter().zip(&found) {
            for cycle in cycles {
                let places = (-3..20).map(|t| cycle.place(timeline.at(t).local));
                assert!(table[cycle as usize][*first..][..23].iter().copied().eq(places));
            }
        }
        assert_eq!(
            Vec::from_iter(found.iter().map(|(table, _)| table[Cycle::Day as usize].len())),
            [30, 30, 23, 23, 23]
        );
    }
}
