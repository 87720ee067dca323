//! CSV and its relatives, read a slice at a time. Every column is read as text, so ids keep their
//! zeros and each bad cell can be named.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::RangeInclusive;

use super::header::{self, Header};
use super::source::{Stored, unreadable};
use super::tidy::{Bounds, TidyRows};
use super::{Slice, Slices, Table, decode, split};
use crate::error::{Result, ensure, error};
use crate::io::cells::{Classifier, Kind, OwnedCell};
use crate::panel::DataConfig;

/// Slices grow with what has been read, since a longer one has more rows of each series, but the
/// few that are being parsed should stay small beside the panel.
const SLICE_BYTES: RangeInclusive<usize> = 1 << 20..=4 << 20;
const SLICE_GROWTH: usize = 16;
/// Short rows are filled up with blanks, so a slice can have more cells than bytes.
const MAX_SLICE_CELLS: usize = 1 << 22;
const MAX_ROW_BYTES: usize = 16 << 20;
const SEPARATORS: [u8; 4] = [b',', b'|', b';', b'\t'];

pub(super) struct TextTable {
    stored: Stored,
    separator: u8,
    header: Header,
    /// Where the text begins, after any byte order mark.
    start: u64,
}

/// Hands out whole rows of a file.
struct Reader {
    file: File,
    separator: u8,
    /// UTF-8 that hasn't been handed out, then bytes of a line that isn't whole yet.
    text: String,
    unfinished: Vec<u8>,
    next_row: u64,
    slice_bytes: usize,
    at_end: bool,
    is_windows_1252: bool,
}

impl Reader {
    fn new(stored: &Stored, start: u64, separator: u8) -> Result<Self> {
        let mut file = stored.open()?;
        file.seek(SeekFrom::Start(start)).map_err(unreadable)?;
        Ok(Self {
            file,
            separator,
            text: String::new(),
            unfinished: Vec::new(),
            next_row: 1,
            slice_bytes: *SLICE_BYTES.start(),
            at_end: false,
            is_windows_1252: false,
        })
    }

    /// Adds about a slice of whole lines to `text`.
    fn fill(&mut self) -> Result<()> {
        let (row, limit) = (self.next_row, MAX_ROW_BYTES >> 20);
        ensure!(
            !self.at_end,
            Data,
            "row {row} has a quote that is never closed; close or remove it"
        );
        ensure!(
            self.text.len() + self.unfinished.len() <= MAX_ROW_BYTES,
            Data,
            "row {row} is longer than the limit of {limit} MB; look for a quote that is never closed"
        );
        let bytes = self.slice_bytes;
        self.slice_bytes = (bytes + bytes / SLICE_GROWTH).min(*SLICE_BYTES.end());
        self.unfinished.reserve(bytes + 1);
        self.at_end = (&self.file)
            .take(bytes as u64)
            .read_to_end(&mut self.unfinished)
            .map_err(unreadable)?
            < bytes;
        if self.at_end {
            // DOS ends a file with Ctrl-Z.
            self.unfinished.pop_if(|last| *last == 0x1a);
            // In a file of one column, each empty line at the end would be a step.
            while self.unfinished.pop_if(|last| matches!(last, b'\r' | b'\n')).is_some() {}
            self.unfinished.extend((!self.unfinished.is_empty()).then_some(b'\n'));
        }
        split::unify_line_ends(&mut self.unfinished);
        let whole = memchr::memrchr(b'\n', &self.unfinished).map_or(0, |at| at + 1);
        let rest = self.unfinished.split_off(whole);
        let text = match String::from_utf8(std::mem::replace(&mut self.unfinished, rest)) {
            Ok(text) => text,
            Err(refusal) => {
                self.is_windows_1252 = true;
                decode::text(refusal.as_bytes(), row)?.into_owned()
            }
        };
        if self.text.is_empty() {
            self.text = text;
        } else {
            self.text.push_str(&text);
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.at_end && self.text.is_empty()
    }

    /// Up to `most` rows; none only at the end of the file.
    fn split_rows(&mut self, most: usize) -> Result<Vec<Vec<OwnedCell>>> {
        while !self.is_done() {
            let mut splitter = split::Rows::new(&self.text, self.separator);
            let rows: Vec<_> = splitter.by_ref().take(most).collect();
            self.text.drain(..self.text.len() - splitter.rest.len());
            self.next_row += rows.len() as u64;
            if !rows.is_empty() {
                return Ok(rows);
            }
            self.fill()?;
        }
        Ok(Vec::new())
    }

    fn head(&mut self) -> Result<Vec<Vec<OwnedCell>>> {
        let mut rows = Vec::new();
        while rows.len() < header::FEWEST_ROWS && !self.is_done() {
            rows.extend(self.split_rows(header::ROWS)?);
        }
        Ok(rows)
    }
}

/// Prefers the separator that gives dates, and then the most values: `2024-01-31;a;1,5` has two.
fn detect_separator(stored: &Stored, start: u64, classifier: &Classifier) -> Result<u8> {
    if let [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator, b'\r' | b'\n', ..] =
        stored.head(start + 6)?[start as usize..]
        && separator.is_ascii()
    {
        return Ok(separator);
    }
    let mut best = (None, b',');
    for separator in SEPARATORS.into_iter().chain([b' ']) {
        let rows = Reader::new(stored, start, separator)?.head().unwrap_or_default();
        let cells = || rows.iter().flat_map(|row| row.iter().take(50));
        let kinds: Vec<Kind> = cells()
            .map(|cell| classifier.kind(cell.borrowed()))
            .filter(|&kind| kind != Kind::Missing)
            .collect();
        let values = kinds.iter().filter(|&&kind| kind != Kind::Text).count();
        let share = values as f64 / kinds.len().max(1) as f64;
        let filled = rows.iter().filter(|row| !row.iter().all(OwnedCell::is_blank));
        let filled_rows = filled.clone().count();
        let splits = 2 * filled.filter(|row| row.len() > 1).count() > filled_rows;
        let dates = kinds.iter().filter(|&&kind| kind == Kind::Date).count();
        let merit = Some((2 * dates > filled_rows, values, share));
        // Spaces also stand within dates and names, so they are the last resort.
        if splits && merit >= best.0 && (separator != b' ' || best.0.is_none() && share > 0.25) {
            best = (merit, separator);
        }
    }
    Ok(best.1)
}

impl TextTable {
    pub(super) fn open(
        stored: Stored,
        config: &DataConfig,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let classifier = Classifier::new(config);
        let start = if stored.head(3)? == decode::UTF8_BOM { 3 } else { 0 };
        let separator = match config.separator {
            None => detect_separator(&stored, start, &classifier)?,
            Some(separator) if separator.is_ascii() && !matches!(separator, '"' | '\n' | '\r') => {
                separator as u8
            }
            Some(other) => {
                return Err(error!(
                    Config,
                    "data.separator is {other:?}; use an ASCII character such as \";\" or \"\\t\""
                ));
            }
        };
        let mut reader = Reader::new(&stored, start, separator)?;
        let header = header::find(&reader.head()?, &classifier, notes)?;
        if separator != b',' {
            notes.push(format!("cells are separated by {:?}", char::from(separator)));
        }
        if reader.is_windows_1252 {
            notes.push(
                "the text isn't UTF-8, and was read as Windows-1252; data.encoding names another"
                    .to_owned(),
            );
        }
        Ok(Self { stored, separator, header, start })
    }

    fn reader_at_data(&self) -> Result<Reader> {
        let mut reader = Reader::new(&self.stored, self.start, self.separator)?;
        while reader.next_row <= self.header.rows as u64 && !reader.is_done() {
            reader.split_rows(self.header.rows + 1 - reader.next_row as usize)?;
        }
        Ok(reader)
    }

    fn next_slice(&self, reader: &mut Reader, columns: &[usize]) -> Result<Option<Slice>> {
        while reader.text.is_empty() && !reader.at_end {
            reader.fill()?;
        }
        if reader.is_done() {
            return Ok(None);
        }
        let (first_row, width) = (reader.next_row, self.header.names.len());
        let most_rows = MAX_SLICE_CELLS / columns.len().max(1);
        let bounds = Bounds::find(&reader.text, self.separator);
        Ok(Some(match bounds.filter(|bounds| bounds.rows() <= most_rows) {
            Some(bounds) => {
                reader.next_row += bounds.rows() as u64;
                let rows = TidyRows::new(std::mem::take(&mut reader.text), bounds);
                rows.into_slice(first_row, width, columns)
            }
            None => Slice::of_rows(first_row, &reader.split_rows(most_rows)?, width, columns),
        }))
    }
}

impl Table for TextTable {
    fn names(&self) -> &[String] {
        &self.header.names
    }

    fn slices(&self, columns: Vec<usize>, _only_start: bool) -> Slices<'_> {
        match self.reader_at_data() {
            Ok(mut reader) => Box::new(std::iter::from_fn(move || {
                self.next_slice(&mut reader, &columns).transpose()
            })),
            Err(error) => Box::new(std::iter::once(Err(error))),
        }
    }

    fn separator(&self) -> Option<u8> {
        Some(self.separator)
    }
}
