//! The times of a series' rows and their places in the file, in little memory: nearly none where
//! both advance evenly, and 8 bytes a row where they are scattered.

use crate::io::formats::Row;
use crate::time::Time;

/// After this many runs that are too short to save memory, rows are kept one by one.
const SHORT_RUNS: usize = 8;

/// Rows whose times and places in the file both advance evenly.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub(super) first: Time,
    pub(super) stride: i64,
    first_row: u64,
    row_stride: u32,
    pub(super) len: u32,
}

impl Run {
    fn of_one(time: Time, row: Row) -> Self {
        Self { first: time, stride: 0, first_row: row.0, row_stride: 0, len: 1 }
    }

    pub(super) fn ends(self) -> [Time; 2] {
        [self.first, self.time(self.len - 1)]
    }

    pub(super) fn time(&self, index: u32) -> Time {
        Time { local: self.first.local + self.stride * i64::from(index), ..self.first }
    }

    pub(super) fn row(&self, index: u32) -> Row {
        Row(self.first_row + u64::from(self.row_stride) * u64::from(index))
    }

    /// Adds the row, if it is the one that comes next.
    #[inline]
    fn take(&mut self, time: Time, row: Row) -> bool {
        if time.notation != self.first.notation {
            return false;
        } else if let (1, Ok(row_stride)) =
            (self.len, u32::try_from(row.0.wrapping_sub(self.first_row)))
        {
            (self.stride, self.row_stride) = (time.local - self.first.local, row_stride);
        }
        let is_next =
            self.time(self.len) == time && self.row(self.len) == row && self.len < u32::MAX;
        self.len += u32::from(is_next);
        is_next
    }

    pub(super) fn instants(&self) -> (i64, i64) {
        let [first, last] = self.ends().map(Time::instant);
        (first.min(last), first.max(last))
    }
}

#[derive(Default)]
pub(super) struct Runs {
    earlier: Vec<Run>,
    /// Apart from the others, since most series have only this, and adding a row needs only this.
    last: Option<Run>,
    /// Rows after the last run, as the seconds and the rows from its first.
    scattered: Vec<(i32, u32)>,
    /// The rows in `earlier`.
    earlier_rows: usize,
}

impl Runs {
    #[inline]
    pub(super) fn push(&mut self, time: Time, row: Row) {
        let Some(last) = &mut self.last else {
            return self.begin_run(time, row);
        };
        if self.scattered.is_empty() && last.take(time, row) {
            return;
        }
        let (runs, rows) = (self.earlier.len(), self.earlier_rows);
        if runs >= SHORT_RUNS
            && runs * size_of::<Run>() > rows * size_of::<(i32, u32)>()
            && time.notation == last.first.notation
            && let Ok(seconds) = i32::try_from(time.local - last.first.local)
            && let Ok(rows) = u32::try_from(row.0.wrapping_sub(last.first_row))
        {
            self.scattered.push((seconds, rows));
        } else {
            self.begin_run(time, row);
        }
    }

    fn begin_run(&mut self, time: Time, row: Row) {
        for ended in Self::latest(self.last.replace(Run::of_one(time, row)), &self.scattered) {
            self.earlier_rows += ended.len as usize;
            self.earlier.push(ended);
        }
        self.scattered.clear();
    }

    /// The last run, and then each scattered row as a run.
    fn latest(last: Option<Run>, scattered: &[(i32, u32)]) -> impl DoubleEndedIterator<Item = Run> {
        let Run { first, first_row, .. } = last.unwrap_or(Run::of_one(Time::step(0), Row(0)));
        last.into_iter().chain(scattered.iter().map(move |&(seconds, rows)| {
            let time = Time { local: first.local + i64::from(seconds), ..first };
            Run::of_one(time, Row(first_row + u64::from(rows)))
        }))
    }

    pub(super) fn iter(&self) -> impl DoubleEndedIterator<Item = Run> {
        self.earlier.iter().copied().chain(Self::latest(self.last, &self.scattered))
    }

    /// The run, if there is just one.
    pub(super) fn only(&self) -> Option<Run> {
        self.last.filter(|_| self.earlier.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::Notation;

    #[test]
    fn rows_come_back_as_they_went_in() {
        // Even, then scattered, with a far time, another offset and a later file among those.
        let rows = (0..400u64).map(|index| {
            let step = if index < 20 { index } else { index * index % 101 } as i64;
            let local = 3600 * step + if index == 150 { 1 << 33 } else { 0 };
            let notation = Notation::Offset(if index % 170 == 169 { 3600 } else { 0 });
            (Time { local, notation }, Row(3 * index + ((index / 300) << 40)))
        });
        let mut runs = Runs::default();
        rows.clone().for_each(|(time, row)| runs.push(time, row));
        assert!(runs.earlier[0].len == 20 && !runs.scattered.is_empty());
        let each = |run: Run| (0..run.len).map(move |index| (run.time(index), run.row(index)));
        assert!(runs.iter().flat_map(each).eq(rows));
    }
}
