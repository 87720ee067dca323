//! One series' rows, before its grid is known.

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

    /// The rows of all `tracks`.
    pub(super) fn rows_in(tracks: &[Self]) -> usize {
        tracks.iter().map(|track| track.values.len()).sum()
    }

    #[inline]
    pub(in crate::io) fn push(&mut self, Point { mut time, value, row }: Point) {
        if time.notation == Notation::Date {
            time.notation = Notation::Clock;
        }
        self.runs.push(time, row);
        self.values.push(value);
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
            let mut points = self.points();
            points.sort_by_key(|point| point.time.instant());
            self.replace(
                (0..).zip(&points).map(|(place, &point)| Point { row: Row(place), ..point }),
            );
            self.moved_rows = points.iter().map(|point| point.row).collect();
        }
        self.is_sorted = true;
    }

    pub(super) fn replace(&mut self, points: impl IntoIterator<Item = Point>) {
        let mut values = std::mem::take(&mut self.values);
        values.clear();
        *self = Self { values, ..Self::new(self.id.clone(), self.key) };
        points.into_iter().for_each(|point| self.push(point));
    }

    /// Takes out the rows whose times are `unwanted`.
    pub(super) fn remove(&mut self, unwanted: impl Fn(Time) -> bool) -> Vec<Point> {
        let (removed, kept): (Vec<_>, Vec<_>) =
            self.points().into_iter().partition(|point| unwanted(point.time));
        self.replace(kept);
        removed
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

    /// Of sorted rows.
    pub(super) fn last_observed(&self) -> Option<Time> {
        let mut latest = self.times().rev().zip(self.values.iter().rev());
        latest.find(|(_, value)| !value.is_nan()).map(|((time, _), _)| time)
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
}
