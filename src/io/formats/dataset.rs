//! The tables of one or more files, read as one.

use std::ops::ControlFlow;

use super::{Column, Slice, Slices, Table};
use crate::error::{Result, error, list_some, quoted};
use crate::io::cells::{Cell, names};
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
    pub(in crate::io) names: Vec<String>,
    /// How many may work on it at once.
    pub(in crate::io) threads: usize,
    parts: Vec<Part>,
}

impl Part {
    /// `wanted` has each column's place in the first file, and its name.
    fn slices<'a>(&'a self, wanted: &[(usize, &str)], only_start: bool) -> Result<Slices<'a>> {
        let own = self.table.names();
        let (mut columns, mut constants) = (Vec::new(), Vec::new());
        for (place, &(usual, name)) in wanted.iter().enumerate() {
            let column = if own.get(usual).is_some_and(|own| own == name) {
                Some(usual)
            } else {
                names::position(own, name)
            };
            match (column, self.constants.iter().find(|constant| constant.0 == name)) {
                (Some(column), _) => columns.push(column),
                (None, Some((_, value))) => constants.push((place, Cell::from_text(value).owned())),
                (None, None) => {
                    let own = list_some(own.iter().map(|name| quoted(name)));
                    return Err(error!(
                        Data,
                        "there is no column {}, as the first file has; this one has {own}",
                        quoted(name)
                    ));
                }
            }
        }
        // Some column must be read to count the rows.
        let only_constants = columns.is_empty();
        columns.extend(only_constants.then_some(0));
        Ok(Box::new(self.table.slices(columns, only_start).map(move |slice| {
            let mut slice = slice?;
            slice.columns.truncate(if only_constants { 0 } else { usize::MAX });
            for (place, value) in &constants {
                slice.columns.insert(*place, Column::Cells(vec![value.clone(); slice.len]));
            }
            Ok(slice)
        })))
    }
}

impl Dataset {
    /// In a folder, the column that holds each file's name.
    pub(in crate::io) const FILE_COLUMN: &str = "file";

    pub(super) fn new(label: String, parts: Vec<Part>) -> Self {
        let mut names = parts[0].table.names().to_vec();
        for (name, _) in &parts[0].constants {
            if names::position(&names, name).is_none() {
                names.push(name.clone());
            }
        }
        Self { label, names, threads: 1, parts }
    }

    /// Whether the column is the made-up one with each file's name.
    pub(in crate::io) fn is_file_name(&self, column: usize) -> bool {
        column >= self.parts[0].table.names().len() && self.names[column] == Self::FILE_COLUMN
    }

    /// The columns of later files that the first doesn't have.
    pub(in crate::io) fn later_names(&self) -> impl Iterator<Item = &String> {
        let differing = self
            .parts
            .iter()
            .map(|part| part.table.names())
            .filter(|&own| own != self.parts[0].table.names());
        differing.flatten().filter(|name| names::position(&self.names, name).is_none())
    }

    /// Each file's.
    pub(in crate::io) fn separators(&self) -> Vec<Option<u8>> {
        self.parts.iter().map(|part| part.table.separator()).collect()
    }

    pub(in crate::io) fn zone(&self, column: usize) -> Option<String> {
        self.parts[0].table.zone(column)
    }

    /// Names a row in a message.
    pub(in crate::io) fn place(&self, row: Row) -> String {
        format!("{}: row {}", self.parts[row.file()].label, row.number())
    }

    /// Shows `visit` slices of distinct `columns`, with [`Row`]s for row numbers, until it breaks.
    /// The next slice is read meanwhile. With `only_start`, slices are small and come from the
    /// first file alone.
    pub(in crate::io) fn scan(
        &self,
        columns: &[usize],
        only_start: bool,
        mut visit: impl FnMut(&Slice) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let slices = self.slices(columns, only_start);
        parallel::in_order(1, slices, |slice| slice, |slice| visit(&slice?))
    }

    /// As [`scan`](Self::scan), but `visit` gets what `prepare` makes of each slice on other threads.
    pub(in crate::io) fn scan_in_parallel<T: Send>(
        &self,
        columns: &[usize],
        prepare: impl Fn(Slice) -> T + Sync,
        mut visit: impl FnMut(T) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let slices = self.slices(columns, false);
        parallel::in_order(self.threads, slices, |slice| slice.map(&prepare), |made| visit(made?))
    }

    /// An error is the last.
    fn slices(
        &self,
        columns: &[usize],
        only_start: bool,
    ) -> impl Iterator<Item = Result<Slice>> + Send {
        let wanted: Vec<(usize, &str)> =
            columns.iter().map(|&column| (column, &*self.names[column])).collect();
        let parts = if only_start { &self.parts[..1] } else { &self.parts[..] };
        let mut slices = parts.iter().enumerate().flat_map(move |(file, part)| {
            let slices = part
                .slices(&wanted, only_start)
                .unwrap_or_else(|error| Box::new(std::iter::once(Err(error))));
            let locate = move |slice: Slice| Slice {
                first_row: (file as u64) << ROW_BITS | slice.first_row,
                ..slice
            };
            slices.map(move |slice| slice.map(locate).map_err(|error| error.at(&part.label)))
        });
        let mut has_failed = false;
        std::iter::from_fn(move || {
            let slice = if has_failed { None } else { slices.next() }?;
            has_failed = slice.is_err();
            Some(slice)
        })
    }
}
