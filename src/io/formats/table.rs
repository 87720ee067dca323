//! What every format gives: slices of cells under named columns.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use polars::prelude::{Float64Chunked, Int64Chunked, StringChunked};

use crate::error::{Result, ensure, error};
use crate::io::cell::names::Names;
use crate::io::cell::{Cell, OwnedCell};
use crate::time::{Notation, Time};

const MAX_COLUMNS: usize = 100_000;
/// A few slices are parsed at once, and should stay small beside the panel.
const SLICE_CELLS: usize = 1 << 18;

/// One column of a slice.
pub(in crate::io) enum Column {
    Text(StringChunked),
    Integers(Int64Chunked),
    Numbers(Float64Chunked),
    /// Each is multiplied by the first factor and divided by the second to give seconds.
    Times(Int64Chunked, (i64, i64), Notation),
    Cells(Vec<OwnedCell>),
    /// One cell for every row.
    Constant(OwnedCell),
}

/// What is odd about the way a row is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::io) enum Flaw {
    MoreCells,
    /// Where only spaces separate the cells, nothing tells which one is absent.
    FewerCells,
    /// A quoted cell runs over lines that look like rows.
    SwallowsRows,
}

/// Consecutive rows of some columns.
pub(in crate::io) struct Slice {
    /// As a spreadsheet would number it.
    pub(in crate::io) first_row: u64,
    pub(in crate::io) len: usize,
    pub(super) columns: Vec<Column>,
    /// Each with its row, counted within the slice.
    pub(in crate::io) flaws: Vec<(usize, Flaw)>,
}

/// Reads a slice, on any thread.
pub(super) type Job<'a> = Box<dyn FnOnce() -> Result<Slice> + Send + 'a>;
pub(super) type Jobs<'a> = Box<dyn Iterator<Item = Job<'a>> + Send + 'a>;

/// A file with named columns, which can be read any number of times, but only once at a time.
pub(super) trait Table: Send + Sync {
    fn names(&self) -> &Names;

    /// Reads distinct `columns` in their order, in slices of at most so many `rows`.
    fn slices(&self, columns: Vec<usize>, rows: usize) -> Result<Jobs<'_>>;

    /// Whether its names were taken from one of its rows.
    fn has_header_row(&self) -> bool {
        false
    }

    /// What separates a text file's cells.
    fn separator(&self) -> Option<u8> {
        None
    }

    /// Whether a column's own type says that it holds numbers.
    fn holds_numbers(&self, _column: usize) -> bool {
        false
    }

    /// The time zone that a typed column carries.
    fn zone(&self, _column: usize) -> Option<String> {
        None
    }
}

impl Slice {
    /// `[columns][rows]`.
    pub(in crate::io) fn cells(&self) -> Vec<Vec<Cell<&str>>> {
        self.columns.iter().map(|column| column.cells(self.len)).collect()
    }
}

impl Column {
    pub(super) fn cells(&self, rows: usize) -> Vec<Cell<&str>> {
        let mut cells = Vec::with_capacity(rows);
        let mut push = |cell: Option<_>| cells.push(cell.unwrap_or_default());
        // `for_each` walks polars' chunks faster than `collect` would.
        match self {
            Self::Text(all) => all.iter().for_each(|text| push(text.map(Cell::from_text))),
            Self::Integers(all) => all.iter().for_each(|integer| push(integer.map(Cell::Integer))),
            Self::Numbers(all) => all.iter().for_each(|number| push(number.map(Cell::from_number))),
            Self::Times(all, (times, over), notation) => all.iter().for_each(|count| {
                let local = count.map(|count| count.saturating_mul(*times).div_euclid(*over));
                push(local.map(|local| Cell::Time(Time { local, notation: *notation })))
            }),
            Self::Cells(all) => cells.extend(all.iter().map(OwnedCell::borrowed)),
            Self::Constant(cell) => cells.resize(rows, cell.borrowed()),
        }
        cells
    }
}

/// The rows of a slice that has so many columns. Each column of a slice has a cost of its own, so
/// a wide table's slices have more cells.
pub(super) fn slice_rows(columns: usize) -> usize {
    const FEWEST_ROWS: usize = 32;
    (SLICE_CELLS / columns.max(1)).max(FEWEST_ROWS)
}

pub(super) fn check_width(columns: usize) -> Result<()> {
    ensure!(
        columns <= MAX_COLUMNS,
        Data,
        "there are {columns} columns, and the limit is {MAX_COLUMNS}; write one row per series and time"
    );
    Ok(())
}

/// Runs another crate's reader, which may panic on a damaged file.
pub(super) fn guarded<T, E: Display>(
    format: &str,
    read: impl FnOnce() -> Result<T, E>,
) -> Result<T> {
    let cause = match catch_unwind(AssertUnwindSafe(read)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(cause)) => cause.to_string(),
        Err(_) => "its contents contradict each other".to_owned(),
    };
    let cause = cause.lines().next().unwrap_or("");
    // One guard may stand within another.
    ensure!(!cause.starts_with("this is not valid"), Data, "{cause}");
    Err(error!(Data, "this is not valid {format} ({cause}); export it again"))
}
