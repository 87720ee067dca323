//! Each file format, as slices of cells under named columns.

mod arrow_types;
mod columnar;
mod dataset;
mod decode;
mod frame;
mod header;
mod json;
mod memory;
mod record;
mod sheet;
mod source;
mod split;
mod text;
mod tidy;
mod workbook;

use std::sync::Arc;

pub(super) use columnar::NESTED;
pub(super) use dataset::{Dataset, Row};
pub(super) use record::Record;
pub(super) use source::{Contents, open};

use super::cells::{Cell, OwnedCell};
use crate::error::{Result, ensure};

const MAX_COLUMNS: usize = 100_000;

/// One column of a slice.
pub(super) enum Column {
    Polars(columnar::TypedColumn),
    /// A text file's rows, and the column's place in them.
    Text(Arc<tidy::TidyRows>, usize),
    Cells(Vec<OwnedCell>),
}

impl Column {
    /// Shows `visit` each cell, with its row in the slice.
    #[inline]
    pub(super) fn for_each<'a>(&'a self, mut visit: impl FnMut(usize, Cell<&'a str>)) {
        match self {
            Self::Text(rows, column) => {
                for row in 0..rows.len() {
                    visit(row, rows.at(row, *column));
                }
            }
            _ => self.cells().into_iter().enumerate().for_each(|(row, cell)| visit(row, cell)),
        }
    }

    pub(super) fn cells_at(&self, rows: &[usize]) -> Vec<Cell<&str>> {
        match self {
            _ if rows.is_empty() => Vec::new(),
            Self::Text(text, column) => rows.iter().map(|&row| text.at(row, *column)).collect(),
            _ => {
                let cells = self.cells();
                rows.iter().map(|&row| cells[row]).collect()
            }
        }
    }

    pub(super) fn cells(&self) -> Vec<Cell<&str>> {
        match self {
            Self::Polars(column) => column.cells(),
            Self::Text(rows, column) => (0..rows.len()).map(|row| rows.at(row, *column)).collect(),
            Self::Cells(cells) => cells.iter().map(OwnedCell::borrowed).collect(),
        }
    }
}

/// Consecutive rows of some columns.
pub(super) struct Slice {
    /// As a spreadsheet would number it.
    pub(super) first_row: u64,
    pub(super) len: usize,
    pub(super) columns: Vec<Column>,
    /// The rows, counted within the slice, that have more cells than the header.
    pub(super) overlong: Vec<usize>,
}

pub(super) type Slices<'a> = Box<dyn Iterator<Item = Result<Slice>> + Send + 'a>;

/// A file with named columns, which can be read any number of times.
pub(super) trait Table: Sync {
    fn names(&self) -> &[String];

    /// Reads distinct `columns` in order. `only_start` asks for small slices.
    fn slices(&self, columns: Vec<usize>, only_start: bool) -> Slices<'_>;

    /// What separates a text file's cells.
    fn separator(&self) -> Option<u8> {
        None
    }

    /// The time zone that a typed column carries.
    fn zone(&self, _column: usize) -> Option<String> {
        None
    }
}

fn check_width(columns: usize) -> Result<()> {
    ensure!(
        columns <= MAX_COLUMNS,
        Data,
        "there are {columns} columns, and the limit is {MAX_COLUMNS}; write one row per series and time"
    );
    Ok(())
}
