//! CSV and its relatives. polars reads every column as text, so that ids keep their zeros and each
//! bad cell can be named.

use polars::io::csv::read::_csv_read_internal::read_chunk;
use polars::prelude::{CsvParseOptions, DataType, PlSmallStr, PolarsResult, Schema};

use super::blocks::{Blocks, Dialect};
use super::header::{self, Header};
use super::quotes::Rows;
use super::stored::Stored;
use super::table::{Column, Flaw, Job, Jobs, Slice, Table, guarded};
use crate::error::{Result, error};
use crate::io::cell::kind::{Classifier, Kind};
use crate::io::cell::names::Names;
use crate::io::cell::{Cell, OwnedCell};
use crate::panel::DataConfig;
use crate::time::written;

/// Spaces also stand within dates and names, so they are the last resort.
const SEPARATORS: [u8; 5] = [b',', b'|', b';', b'\t', b' '];

pub(super) struct TextTable {
    stored: Stored,
    dialect: Dialect,
    header: Header,
    /// Every column as text.
    schema: Schema,
}

/// The first rows, from which the header is found.
fn head(
    stored: &Stored,
    separator: u8,
    config: &DataConfig,
) -> Result<(Dialect, Vec<Vec<OwnedCell>>)> {
    let (mut blocks, mut rows) = (Blocks::new(stored, separator)?, Vec::new());
    let mut dialect = Dialect { separator, is_aligned: false };
    while rows.len() < config.header_row.unwrap_or(0).saturating_add(header::FEWEST_ROWS)
        && let Some(block) = blocks.next(header::ROWS)?
    {
        rows.extend(dialect.split(&block, 0..block.ends.len()));
    }
    // Two spaces in a row may also be a blank cell, but then all rows have as many cells.
    let is_padded = |row: &&Vec<OwnedCell>| row.iter().any(OwnedCell::is_blank);
    let filled = || rows.iter().filter(|row| !row.iter().all(OwnedCell::is_blank));
    dialect.is_aligned = separator == b' '
        && filled().any(|row| is_padded(&row))
        && filled().map(Vec::len).min() != filled().map(Vec::len).max();
    if dialect.is_aligned {
        rows.iter_mut().for_each(|row| row.retain(|cell| !cell.is_blank()));
    }
    Ok((dialect, rows))
}

/// Prefers the separator that gives dates, and then the most values: `2024-01-31;a;1,5` has two.
fn detect_separator(stored: &Stored, config: &DataConfig) -> Result<u8> {
    let first_bytes = stored.head(9)?.to_ascii_lowercase();
    let first_bytes = first_bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&first_bytes);
    if let [b's', b'e', b'p', b'=', separator @ ..128, b'\r' | b'\n', ..] = *first_bytes {
        return Ok(separator);
    }
    let (classifier, mut best) = (Classifier::new(config), (None, b','));
    for separator in SEPARATORS {
        let mut rows = head(stored, separator, config).map(|(_, rows)| rows).unwrap_or_default();
        rows.retain(|row| !row.iter().all(OwnedCell::is_blank));
        let cells = rows.iter().flat_map(|row| row.iter().take(50));
        let kinds: Vec<Kind> = cells.map(|cell| classifier.kind(cell.borrowed())).collect();
        let [dates, numbers, texts] = [Kind::Date, Kind::Number, Kind::Text]
            .map(|kind| kinds.iter().filter(|&&own| own == kind).count());
        let share = (dates + numbers) as f64 / (dates + numbers + texts).max(1) as f64;
        let splits = 2 * rows.iter().filter(|row| row.len() > 1).count() > rows.len();
        let merit = Some((2 * dates > rows.len(), dates + numbers, share));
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
        let separator = match config.separator {
            None => detect_separator(&stored, config)?,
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
        let (dialect, rows) = head(&stored, separator, config)?;
        let header = header::find(&rows, config, notes)?;
        if separator != b',' {
            notes.push(format!("cells are separated by {:?}", char::from(separator)));
        }
        let as_text = |name: &String| (PlSmallStr::from(name), DataType::String);
        let schema = header.names.iter().map(as_text).collect();
        Ok(Self { stored, dialect, header, schema })
    }

    fn parse(&self, first_row: u64, rows: &Rows, columns: &[usize]) -> PolarsResult<Slice> {
        let (len, bytes) = (rows.ends.len(), rows.text.len());
        if self.dialect.is_aligned {
            return Ok(self.parse_aligned(first_row, rows, columns));
        }
        let mut projection = columns.to_vec();
        projection.sort_unstable();
        let options = CsvParseOptions::default().with_separator(self.dialect.separator);
        let options = options.with_truncate_ragged_lines(true);
        // polars' whole reader would bring a pool of threads, and its own rules on first lines.
        let frame = read_chunk(
            &rows.text,
            &options,
            &self.schema,
            false,
            &projection,
            0,
            len,
            None,
            len,
            bytes,
            Some(0),
        )?;
        polars::prelude::polars_ensure!(frame.height() == len, ComputeError: "rows were merged");
        let column = |index: &usize| {
            let place = projection.partition_point(|other| other < index);
            Ok(Column::Text(frame[place].str()?.clone()))
        };
        let columns = columns.iter().map(column).collect::<PolarsResult<_>>()?;
        Ok(Slice { first_row, len, columns, flaws: self.flaws(rows) })
    }

    fn parse_aligned(&self, first_row: u64, rows: &Rows, columns: &[usize]) -> Slice {
        let (width, mut cells) = (self.schema.len(), self.dialect.split(rows, 0..rows.ends.len()));
        for row in &mut cells {
            // A remark such as "Provisional" may follow the last column.
            while row.len() > width && row.pop_if(|last| !last.borrowed().has_digits()).is_some() {}
        }
        let mut slice = Slice::of_rows(first_row, &cells, width, columns);
        let short = (0..cells.len()).filter(|&row| (1..width).contains(&cells[row].len()));
        slice.flaws.extend(short.map(|row| (row, Flaw::FewerCells)));
        slice
    }

    /// polars would drop the cells past the header's, so the rows that may have some are split again.
    fn flaws(&self, rows: &Rows) -> Vec<(usize, Flaw)> {
        let (width, separator) = (self.schema.len(), self.dialect.separator);
        let cells_in = |line: &[u8]| 1 + line.iter().filter(|&&byte| byte == separator).count();
        let long: Vec<usize> =
            (0..rows.ends.len()).filter(|&row| cells_in(rows.row(row)) > width).collect();
        let is_value = |text: &[u8]| {
            let text = String::from_utf8_lossy(text.trim_ascii());
            Cell::Text(&*text).plain_number().is_some() || written::parse(&text).is_some()
        };
        let looks_like_a_row = |line: &[u8]| {
            cells_in(line) >= width && line.split(|&byte| byte == separator).any(is_value)
        };
        let flaw = |(&row, cells): (&usize, Vec<OwnedCell>)| {
            let lines = rows.row(row).split(|&byte| byte == b'\n');
            if !cells.iter().skip(width).all(OwnedCell::is_blank) {
                Some((row, Flaw::MoreCells))
            } else if lines.clone().count() > 2 && lines.take(2).all(looks_like_a_row) {
                Some((row, Flaw::SwallowsRows))
            } else {
                None
            }
        };
        long.iter().zip(self.dialect.split(rows, long.iter().copied())).filter_map(flaw).collect()
    }
}

impl Table for TextTable {
    fn names(&self) -> &Names {
        &self.header.names
    }

    fn slices(&self, columns: Vec<usize>, rows: usize) -> Result<Jobs<'_>> {
        let mut blocks = Blocks::new(&self.stored, self.dialect.separator)?;
        while let left @ 1.. = self.header.rows + 1 - blocks.next_row as usize
            && blocks.next(left)?.is_some()
        {}
        let mut has_failed = false;
        Ok(Box::new(std::iter::from_fn(move || {
            let (first_row, columns) = (blocks.next_row, columns.clone());
            let block = if has_failed { None } else { blocks.next(rows).transpose() }?;
            has_failed = block.is_err();
            let parse =
                move |block: Rows| guarded("CSV", || self.parse(first_row, &block, &columns));
            Some(Box::new(move || block.and_then(parse)) as Job)
        })))
    }

    fn has_header_row(&self) -> bool {
        true
    }

    fn separator(&self) -> Option<u8> {
        Some(self.dialect.separator)
    }
}
