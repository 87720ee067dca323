//! Cuts a text file into blocks of whole rows, so that each can be parsed by itself.

use std::fs::File;
use std::io::Read;

use super::quotes::{Requoter, Rows};
use super::stored::{Stored, unreadable};
use crate::error::{Result, ensure};
use crate::io::cell::{Cell, OwnedCell};

const BLOCK_BYTES: usize = 1 << 20;
const MAX_ROW_BYTES: usize = 16 << 20;

pub(super) struct Blocks {
    file: File,
    requoter: Requoter,
    /// What has been read, of which the part from `taken` on hasn't been handed out.
    buffer: Vec<u8>,
    taken: usize,
    at_end: bool,
    pub(super) next_row: u64,
}

impl Blocks {
    pub(super) fn new(stored: &Stored, separator: u8) -> Result<Self> {
        let (file, requoter) = (stored.open()?, Requoter::new(separator));
        let mut blocks =
            Self { file, requoter, buffer: Vec::new(), taken: 0, at_end: false, next_row: 1 };
        blocks.fill()?;
        if blocks.buffer.starts_with("\u{feff}".as_bytes()) {
            blocks.taken = '\u{feff}'.len_utf8();
        }
        Ok(blocks)
    }

    /// Up to `most` rows; `None` at the end of the file.
    pub(super) fn next(&mut self, most: usize) -> Result<Option<Rows>> {
        while !self.at_end || self.taken < self.buffer.len() {
            let mut rest = &self.buffer[self.taken..];
            let rows = self.requoter.take_rows(&mut rest, most);
            self.taken = self.buffer.len() - rest.len();
            if !rows.ends.is_empty() {
                self.next_row += rows.ends.len() as u64;
                return Ok(Some(rows));
            }
            self.fill()?;
        }
        Ok(None)
    }

    fn fill(&mut self) -> Result<()> {
        let (row, limit, buffer) = (self.next_row, MAX_ROW_BYTES >> 20, &mut self.buffer);
        buffer.drain(..std::mem::take(&mut self.taken));
        ensure!(
            !self.at_end,
            Data,
            "row {row} has a quote that is never closed; close or remove it"
        );
        ensure!(
            buffer.len() <= MAX_ROW_BYTES,
            Data,
            "row {row} is longer than the limit of {limit} MB; look for a quote that is never closed"
        );
        let old_len = buffer.len();
        let added =
            (&self.file).take(BLOCK_BYTES as u64).read_to_end(buffer).map_err(unreadable)?;
        self.at_end = added < BLOCK_BYTES;
        if self.at_end {
            // DOS ends a file with Ctrl-Z.
            buffer.pop_if(|last| *last == 0x1a);
            // In a file of one column, each empty line at the end would be a step.
            while buffer.pop_if(|last| matches!(last, b'\r' | b'\n')).is_some() {}
            buffer.extend((!buffer.is_empty()).then_some(b'\n'));
        }
        // Old Macs end a line with a carriage return alone.
        let mut at = old_len.min(buffer.len()).saturating_sub(1);
        while let Some(found) = memchr::memchr(b'\r', &buffer[at..]) {
            at += found + 1;
            if buffer.get(at).is_some_and(|&next| next != b'\n') {
                buffer[at - 1] = b'\n';
            }
        }
        Ok(())
    }
}

/// How a text file's cells are separated.
#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub(super) separator: u8,
    /// Whether any number of spaces separate two cells, so that the columns line up.
    pub(super) is_aligned: bool,
}

impl Dialect {
    /// Every cell of the rows at `indices`, however many. It is slower than polars.
    pub(super) fn split(
        self,
        rows: &Rows,
        indices: impl Iterator<Item = usize>,
    ) -> Vec<Vec<OwnedCell>> {
        // The `csv` crate passes over empty lines, so a space stands in for those.
        let filled = |index| if rows.row(index) == b"\n" { b" \n" } else { rows.row(index) };
        let text = indices.map(filled).collect::<Vec<_>>().concat();
        let mut reader = csv::ReaderBuilder::new();
        reader.delimiter(self.separator).terminator(csv::Terminator::Any(b'\n'));
        let cells = |record: csv::StringRecord| {
            let all = record.iter().map(|text| Cell::from_text(text).owned());
            all.filter(|cell| !(self.is_aligned && cell.is_blank())).collect()
        };
        // The text is UTF-8 and in memory, so nothing can fail.
        let records = reader.has_headers(false).flexible(true).from_reader(&*text).into_records();
        records.map(|record| cells(record.unwrap_or_default())).collect()
    }
}
