//! One series' rows, before its grid is known. Evenly spaced rows cost little more than their values.

use std::collections::HashSet;

use jiff::tz::{AmbiguousOffset, TimeZone};

use crate::io::formats::Row;
use crate::panel::ItemId;
use crate::time::{Notation, Time};

/// Rows whose times and places in the file both advance evenly.
#[derive(Clone, Copy)]
struct Run {
    first: Time,
    stride: i64,
    first_row: u64,
    row_stride: u32,
    len: u32,
}

impl Run {
    fn time(&self, index: u32) -> Time {
        Time { local: self.first.local + self.stride * i64::from(index), ..self.first }
    }

    fn row(&self, index: u32) -> Row {
        Row(self.first_row + u64::from(self.row_stride) * u64::from(index))
    }

    fn instants(&self) -> (i64, i64) {
        let (first, last) = (self.first.instant(), self.time(self.len - 1).instant());
        (first.min(last), first.max(last))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Point {
    pub(super) time: Time,
    pub(super) value: f64,
    pub(super) row: Row,
}

pub(in crate::io) struct Track {
    pub(super) id: ItemId,
    /// The number of its rows' ids, under which their covariates are kept.
    pub(super) key: usize,
    pub(super) values: Vec<f64>,
    runs: Vec<Run>,
}

impl Track {
    pub(in crate::io) fn new(id: ItemId, key: usize) -> Self {
        Self { id, key, values: Vec::new(), runs: Vec::with_capacity(1) }
    }

    /// Rows come in the file's order.
    #[inline]
    pub(in crate::io) fn push(&mut self, mut time: Time, value: f64, row: Row) {
        if time.notation == Notation::Date {
            time.notation = Notation::Clock;
        }
        self.values.push(value);
        if let Some(run) = self.runs.last_mut().filter(|run| run.first.notation == time.notation) {
            if let (1, Ok(row_stride)) = (run.len, u32::try_from(row.0 - run.first_row)) {
                (run.stride, run.row_stride) = (time.local - run.first.local, row_stride);
            }
            if run.time(run.len) == time && run.row(run.len) == row && run.len < u32::MAX {
                run.len += 1;
                return;
            }
        }
        self.runs.push(Run { first: time, stride: 0, first_row: row.0, row_stride: 0, len: 1 });
    }

    /// In the file's order.
    pub(super) fn points(&self) -> Vec<Point> {
        let mut points = Vec::with_capacity(self.values.len());
        for run in &self.runs {
            let values = &self.values[points.len()..][..run.len as usize];
            points.extend((0..).zip(values).map(|(index, &value)| Point {
                time: run.time(index),
                value,
                row: run.row(index),
            }));
        }
        points
    }

    pub(super) fn first_point(&self) -> Option<Point> {
        Some(Point {
            time: self.runs.first()?.first,
            value: *self.values.first()?,
            row: self.runs.first()?.row(0),
        })
    }

    /// By time, and at one time in the file's order.
    pub(super) fn sorted_points(&self) -> Vec<Point> {
        let mut points = self.points();
        points.sort_by_key(|point| point.time.instant());
        points
    }

    pub(super) fn replace(&mut self, points: impl IntoIterator<Item = Point>) {
        *self = Self::new(self.id.clone(), self.key);
        points.into_iter().for_each(|point| self.push(point.time, point.value, point.row));
    }

    /// The first time and the stride, if all rows ascend evenly.
    pub(super) fn as_even(&self) -> Option<(Time, i64)> {
        match self.runs[..] {
            [run] if run.stride > 0 => Some((run.first, run.stride)),
            _ => None,
        }
    }

    /// Each run's first time and row.
    pub(super) fn starts(&self) -> impl Iterator<Item = (Time, Row)> {
        self.runs.iter().map(|run| (run.first, run.row(0)))
    }

    /// The earliest and the latest time.
    pub(super) fn extent(&self) -> Option<(Time, Time)> {
        let ends = || self.runs.iter().flat_map(|run| [run.first, run.time(run.len - 1)]);
        ends().min_by_key(|time| time.instant()).zip(ends().max_by_key(|time| time.instant()))
    }

    pub(super) fn last_observed(&self) -> Option<Time> {
        let observed = self.points().into_iter().filter(|point| !point.value.is_nan());
        observed.map(|point| point.time).max_by_key(|time| time.instant())
    }

    /// Shows `visit` stretches of rows that lie on one side of `split`: their least and greatest
    /// instant, and their number.
    pub(super) fn stretches(&self, split: i64, mut visit: impl FnMut(i64, i64, usize)) {
        for run in &self.runs {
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
