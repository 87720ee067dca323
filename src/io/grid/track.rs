//! One series' rows, before its grid is known.

use std::collections::HashSet;

use jiff::tz::{AmbiguousOffset, TimeZone};

use super::runs::{Run, Runs};
use crate::io::formats::Row;
use crate::panel::ItemId;
use crate::time::{Notation, Time};

#[derive(Clone, Copy)]
pub(in crate::io) struct Point {
    pub(in crate::io) time: Time,
    pub(in crate::io) value: f64,
    pub(in crate::io) row: Row,
}

/// The indices of `points` by time, and at one time as they are.
fn order_of(points: &[Point]) -> Vec<usize> {
    let instants = || points.iter().map(|point| point.time.instant());
    let (first, last) = (instants().min().unwrap_or(0), instants().max().unwrap_or(0));
    let index_bits = points.len().next_power_of_two().ilog2();
    if last.abs_diff(first).leading_zeros() < index_bits {
        let mut order: Vec<usize> = (0..points.len()).collect();
        order.sort_by_key(|&index| points[index].time.instant());
        return order;
    }
    // One number that holds both the time and the index sorts several times as fast.
    let key = |(index, instant): (u64, i64)| instant.abs_diff(first) << index_bits | index;
    let mut keys: Vec<u64> = (0..).zip(instants()).map(key).collect();
    keys.sort_unstable();
    keys.into_iter().map(|key| (key % (1 << index_bits)) as usize).collect()
}

pub(in crate::io) struct Track {
    pub(super) id: ItemId,
    /// The number of its rows' ids, under which their covariates are kept.
    pub(super) key: usize,
    pub(super) values: Vec<f64>,
    runs: Runs,
    /// Where sorting has moved the rows, the runs count places in this list of them.
    moved_rows: Box<[Row]>,
    /// Whether the rows are known to be in order of time.
    is_sorted: bool,
}

impl Track {
    pub(in crate::io) fn new(id: ItemId, key: usize) -> Self {
        let (values, runs, moved_rows) = Default::default();
        Self { id, key, values, runs, moved_rows, is_sorted: false }
    }

    #[inline]
    pub(in crate::io) fn extend(&mut self, points: impl Iterator<Item = Point>) {
        self.values.extend(points.map(|Point { mut time, value, row }| {
            if time.notation == Notation::Date {
                time.notation = Notation::Clock;
            }
            self.runs.push(time, row);
            value
        }));
    }

    fn row(&self, run: Run, index: u32) -> Row {
        let row = run.row(index);
        if self.moved_rows.is_empty() { row } else { self.moved_rows[row.0 as usize] }
    }

    /// In the file's order, until they are sorted.
    pub(super) fn points(&self) -> Vec<Point> {
        let mut points = Vec::with_capacity(self.values.len());
        // `for_each` walks the runs faster than `zip` would.
        self.times().for_each(|(time, row)| {
            points.push(Point { time, value: self.values[points.len()], row })
        });
        points
    }

    pub(super) fn first_point(&self) -> Option<Point> {
        let (time, row) = self.times().next()?;
        Some(Point { time, value: self.values[0], row })
    }

    /// Orders the rows by time, and at one time as they were.
    pub(super) fn sort(&mut self) {
        if !self.is_sorted && !self.runs.iter().flat_map(Run::ends).is_sorted_by_key(Time::instant)
        {
            let points = self.points();
            let order = order_of(&points);
            let sorted = || order.iter().map(|&index| points[index]);
            self.replace(
                (0..).zip(sorted()).map(|(place, point)| Point { row: Row(place), ..point }),
            );
            self.moved_rows = sorted().map(|point| point.row).collect();
        }
        self.is_sorted = true;
    }

    pub(super) fn replace(&mut self, points: impl IntoIterator<Item = Point>) {
        let mut values = std::mem::take(&mut self.values);
        values.clear();
        *self = Self { values, ..Self::new(self.id.clone(), self.key) };
        self.extend(points.into_iter());
    }

    /// The first time and the stride, if all rows ascend evenly.
    pub(super) fn as_even(&self) -> Option<(Time, i64)> {
        let run = self.runs.only().filter(|run| run.stride > 0)?;
        Some((run.first, run.stride))
    }

    /// Each row's time and place, at no cost for those that aren't asked for.
    pub(super) fn times(&self) -> impl DoubleEndedIterator<Item = (Time, Row)> {
        let of_run =
            move |run: Run| (0..run.len).map(move |index| (run.time(index), self.row(run, index)));
        self.runs.iter().flat_map(of_run)
    }

    /// Each run's first time and row.
    pub(super) fn starts(&self) -> impl Iterator<Item = (Time, Row)> {
        self.runs.iter().map(|run| (run.first, self.row(run, 0)))
    }

    /// The earliest and the latest time.
    pub(super) fn extent(&self) -> Option<(Time, Time)> {
        let ends = || self.runs.iter().flat_map(Run::ends);
        if self.is_sorted {
            return ends().next().zip(ends().next_back());
        }
        ends().min_by_key(|time| time.instant()).zip(ends().max_by_key(|time| time.instant()))
    }

    pub(super) fn last_observed(&self) -> Option<Time> {
        let observed = self.points().into_iter().filter(|point| !point.value.is_nan());
        observed.map(|point| point.time).max_by_key(|time| time.instant())
    }

    /// Shows `visit` stretches of rows that lie on one side of `split`: their least and greatest
    /// instant, and their number.
    pub(super) fn stretches(&self, split: i64, mut visit: impl FnMut(i64, i64, usize)) {
        for run in self.runs.iter() {
            match run.instants() {
                (least, greatest) if greatest <= split || least > split => {
                    visit(least, greatest, run.len as usize)
                }
                _ => (0..run.len)
                    .map(|index| run.time(index).instant())
                    .for_each(|instant| visit(instant, instant, 1)),
            }
        }
    }

    pub(super) fn has_time_of_day(&self) -> bool {
        self.runs.iter().any(|run| {
            run.first.local % crate::time::DAY != 0 || run.stride % crate::time::DAY != 0
        })
    }

    /// Gives every time the offset that `zone` has then. The repeated autumn hour is first summer
    /// time and then winter time, or the reverse in a file that runs backwards. Times that don't
    /// exist there are taken out and returned.
    pub(super) fn localise(&mut self, zone: &TimeZone) -> Vec<Point> {
        let mut points = self.points();
        let backwards =
            2 * points.windows(2).filter(|pair| pair[1].time.local < pair[0].time.local).count()
                > points.len();
        let (mut seen, mut nonexistent) = (HashSet::new(), Vec::new());
        let timestamp =
            |seconds| jiff::Timestamp::from_second(seconds).unwrap_or(jiff::Timestamp::MAX);
        let mut localise = |point: &mut Point| {
            let offset = if let Notation::Offset(_) = point.time.notation {
                let offset = zone.to_offset(timestamp(point.time.instant()));
                point.time.local = point.time.instant() + i64::from(offset.seconds());
                offset
            } else {
                match zone
                    .to_ambiguous_timestamp(TimeZone::UTC.to_datetime(timestamp(point.time.local)))
                    .offset()
                {
                    AmbiguousOffset::Unambiguous { offset } => offset,
                    AmbiguousOffset::Fold { before, .. } if seen.insert(point.time.local) => before,
                    AmbiguousOffset::Fold { after, .. } => after,
                    AmbiguousOffset::Gap { .. } => return nonexistent.push(*point),
                }
            };
            point.time.notation = Notation::Offset(offset.seconds());
        };
        if backwards {
            points.iter_mut().rev().for_each(&mut localise)
        } else {
            points.iter_mut().for_each(&mut localise)
        }
        self.replace(points.into_iter().filter(|point| point.time.notation != Notation::Clock));
        nonexistent
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sorting_keeps_each_row_with_its_value_and_ties_in_order() {
        // The larger scale leaves no room for an index beside the time.
        for scale in [1, 1 << 56] {
            let point = |row: u64| Point {
                time: Time { local: (row * 7 % 30) as i64 * scale - 9, notation: Notation::Step },
                value: row as f64,
                row: Row(row),
            };
            let mut expected: Vec<Point> = (0..100).map(point).collect();
            let mut track = Track::new(ItemId::new("a"), 0);
            track.extend(expected.iter().copied());
            let extent = track.extent();
            track.sort();
            expected.sort_by_key(|point| point.time.instant());
            let parts = |point: Point| (point.time, point.value, point.row);
            assert!(track.points().into_iter().map(parts).eq(expected.into_iter().map(parts)));
            assert_eq!(track.extent(), extent);
        }
    }
}
