//! Rows that are already in memory.

use super::table::{Column, Flaw, Job, Jobs, Slice, Table};
use crate::error::Result;
use crate::io::cell::OwnedCell;
use crate::io::cell::names::Names;

pub(super) struct MemoryTable {
    pub(super) names: Names,
    /// The rows above the data.
    pub(super) header_rows: usize,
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
        let is_long = |&row: &usize| !rows[row].iter().skip(width).all(OwnedCell::is_blank);
        let flaws = (0..rows.len()).filter(is_long).map(|row| (row, Flaw::MoreCells)).collect();
        Self { first_row, len: rows.len(), columns: columns.iter().map(column).collect(), flaws }
    }
}

impl Table for MemoryTable {
    fn names(&self) -> &Names {
        &self.names
    }

    fn slices(&self, columns: Vec<usize>, rows: usize) -> Result<Jobs<'_>> {
        let first_rows = (self.header_rows as u64 + 1..).step_by(rows);
        Ok(Box::new(self.rows.chunks(rows).zip(first_rows).map(move |(rows, first_row)| {
            let columns = columns.clone();
            Box::new(move || Ok(Slice::of_rows(first_row, rows, self.names.len(), &columns))) as Job
        })))
    }

    fn has_header_row(&self) -> bool {
        true
    }
}
