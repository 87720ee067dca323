//! Rows that are already in memory.

use super::{Column, Slice, Slices, Table};
use crate::io::cells::OwnedCell;

const SLICE_ROWS: usize = 4096;

pub(super) struct MemoryTable {
    pub(super) names: Vec<String>,
    pub(super) first_row: u64,
    pub(super) rows: Vec<Vec<OwnedCell>>,
}

impl Slice {
    /// Short rows end in blanks. `width` is the header's.
    pub(super) fn of_rows(
        first_row: u64,
        rows: &[Vec<OwnedCell>],
        width: usize,
        columns: &[usize],
    ) -> Self {
        let column = |&index: &usize| {
            Column::Cells(
                rows.iter().map(|row| row.get(index).cloned().unwrap_or_default()).collect(),
            )
        };
        let overlong = (0..rows.len())
            .filter(|&row| !rows[row].iter().skip(width).all(OwnedCell::is_blank))
            .collect();
        Self { first_row, len: rows.len(), columns: columns.iter().map(column).collect(), overlong }
    }
}

impl Table for MemoryTable {
    fn names(&self) -> &[String] {
        &self.names
    }

    fn slices(&self, columns: Vec<usize>, _only_start: bool) -> Slices<'_> {
        let first_rows = (self.first_row..).step_by(SLICE_ROWS);
        let slice = move |(rows, first_row)| {
            Ok(Slice::of_rows(first_row, rows, self.names.len(), &columns))
        };
        Box::new(self.rows.chunks(SLICE_ROWS).zip(first_rows).map(slice))
    }
}
