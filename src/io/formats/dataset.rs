//! The tables of one or more files, read as one.

use std::ops::ControlFlow;

use super::table::{Column, Job, Jobs, Slice, Table, slice_rows};
use crate::error::{Result, error, list_some, quoted};
use crate::io::cell::Cell;
use crate::io::cell::names::Names;
use crate::io::parallel;

/// A file's index in the high bits and a row's number in the low, so consecutive rows differ by one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::io) struct Row(pub(in crate::io) u64);

const ROW_BITS: u32 = 40;

impl Row {
    pub(in crate::io) fn after(self, rows: usize) -> Self {
        Self(self.0 + rows as u64)
    }

    pub(in crate::io) fn file(self) -> usize {
        (self.0 >> ROW_BITS) as usize
    }

    pub(in crate::io) fn number(self) -> u64 {
        self.0 & ((1 << ROW_BITS) - 1)
    }
}

pub(super) struct Part {
    pub(super) label: String,
    pub(super) table: Box<dyn Table>,
    /// Columns that aren't in the file, with their value.
    pub(super) constants: Vec<(String, String)>,
}

pub(in crate::io) struct Dataset {
    pub(in crate::io) label: String,
    /// The first file's columns, then its constants.
    pub(in crate::io) names: Names,
    parts: Vec<Part>,
}

impl Part {
    fn slices<'a>(&'a self, wanted: &[&str], rows: usize) -> Result<Jobs<'a>> {
        let (own, mut columns, mut constants) = (self.table.names(), Vec::new(), Vec::new());
        for (place, &name) in wanted.iter().enumerate() {
            match (own.position(name), self.constants.iter().find(|constant| constant.0 == name)) {
                (Some(column), _) => columns.push(column),
                (None, Some((_, value))) => constants.push((place, Cell::from_text(value))),
                (None, None) => {
                    let (name, own) =
                        (quoted(name), list_some(own.iter().map(|name| quoted(name))));
                    return Err(error!(
                        Data,
                        "there is no column {name}, as the first file has; this one has {own}"
                    ));
                }
            }
        }
        // Some column must be read to count the rows.
        let kept = columns.len();
        columns.resize(kept.max(1), 0);
        Ok(Box::new(self.table.slices(columns, rows)?.map(move |job| {
            let constants = constants.clone();
            Box::new(move || {
                let mut slice = job()?;
                slice.columns.truncate(kept);
                for (place, cell) in constants {
                    slice.columns.insert(place, Column::Constant(cell.owned()));
                }
                Ok(slice)
            }) as Job
        })))
    }
}

impl Dataset {
    /// In a folder, the column that holds each file's name.
    pub(in crate::io) const FILE_COLUMN: &str = "file";

    pub(super) fn new(label: String, parts: Vec<Part>) -> Self {
        let mut names = parts[0].table.names().clone();
        for (name, _) in &parts[0].constants {
            if names.position(name).is_none() {
                names.push(name.clone());
            }
        }
        Self { label, names, parts }
    }

    /// Whether the column is the made-up one with each file's name.
    pub(in crate::io) fn is_file_name(&self, column: usize) -> bool {
        column >= self.parts[0].table.names().len() && self.names[column] == Self::FILE_COLUMN
    }

    /// The columns of later files that the first doesn't have.
    pub(in crate::io) fn later_names(&self) -> impl Iterator<Item = &String> {
        let later = self.parts[1..].iter().flat_map(|part| part.table.names().iter());
        later.filter(|name| self.names.position(name).is_none())
    }

    pub(in crate::io) fn has_header_row(&self) -> bool {
        self.parts[0].table.has_header_row()
    }

    /// Each file's.
    pub(in crate::io) fn separators(&self) -> Vec<Option<u8>> {
        self.parts.iter().map(|part| part.table.separator()).collect()
    }

    /// Whether every file's own type for a column says that it holds numbers.
    pub(in crate::io) fn holds_numbers(&self, column: usize) -> bool {
        self.parts.iter().all(|Part { table, .. }| {
            table.names().position(&self.names[column]).is_some_and(|own| table.holds_numbers(own))
        })
    }

    pub(in crate::io) fn zone(&self, column: usize) -> Option<String> {
        self.parts[0].table.zone(column)
    }

    /// Names a row in a message.
    pub(in crate::io) fn place(&self, row: Row) -> String {
        format!("{}: row {}", self.parts[row.file()].label, row.number())
    }

    /// The first slice of distinct `columns`, with up to so many `rows`.
    pub(in crate::io) fn start(&self, columns: &[usize], rows: usize) -> Result<Option<Slice>> {
        self.jobs(columns, rows).next().map(|job| job()).transpose()
    }

    /// Shows `visit` slices of distinct `columns` in turn, until it breaks. It gets what `prepare`
    /// has made of each on another thread.
    pub(in crate::io) fn scan<T: Send>(
        &self,
        columns: &[usize],
        prepare: impl Fn(Slice) -> T + Sync,
        mut visit: impl FnMut(T) -> Result<ControlFlow<()>> + Send,
    ) -> Result<()> {
        let jobs = self.jobs(columns, slice_rows(columns.len()));
        parallel::in_order(jobs, |job| job().map(&prepare), |prepared| visit(prepared?))
    }

    /// The slices' row numbers are [`Row`]s.
    fn jobs(&self, columns: &[usize], rows: usize) -> impl Iterator<Item = Job<'_>> + Send {
        let wanted: Vec<&str> = columns.iter().map(|&column| &*self.names[column]).collect();
        (0u64..).zip(&self.parts).flat_map(move |(file, part)| {
            let failing = |error| Box::new(std::iter::once(Box::new(|| Err(error)) as Job)) as Jobs;
            part.slices(&wanted, rows).unwrap_or_else(failing).map(move |job| {
                let locate = move |slice: Slice| Slice {
                    first_row: file << ROW_BITS | slice.first_row,
                    ..slice
                };
                Box::new(move || job().map(locate).map_err(|error| error.at(&part.label))) as Job
            })
        })
    }
}
