//! JSON Lines or a JSON array: a record for each series, or a flat object for each row.

use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jiter::{Jiter, JiterError, Peek};

use super::stored::{Stored, unreadable};
use super::table::{Column, Job, Jobs, Slice, Table};
use crate::error::{Result, ensure};
use crate::io::cell::names::Names;
use crate::io::cell::{Cell, OwnedCell};
use crate::io::record::{MAX_FIELDS, Record, Value, invalid_json};

/// For a line, or for a file that is one JSON value.
const MAX_BYTES: u64 = 256 << 20;
/// Rows that each have few of many fields may make this many cells, or so many for each value.
const ALWAYS_ALLOWED_CELLS: usize = 10_000_000;
const CELLS_PER_VALUE: usize = 20;

/// JSON below a comment counts, so that the error is about the comment.
pub(super) fn is_json(mut text: &[u8]) -> bool {
    while [&b"#"[..], b"//", b"```"].iter().any(|mark| text.starts_with(mark)) {
        text = memchr::memchr(b'\n', text).map_or(&[], |end| text[end..].trim_ascii_start());
    }
    text.strip_prefix(b"[").unwrap_or(text).trim_ascii_start().starts_with(b"{")
}

pub(super) fn without_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii_start()
}

/// Shows `take` each object, with its line, or else its place in a file that is one JSON value.
pub(super) fn read(stored: &Stored, mut take: impl FnMut(u64, Record) -> Result<()>) -> Result<()> {
    let (head, limit, mut row) = (stored.head(1 << 16)?, MAX_BYTES >> 20, 0);
    let mut lines = without_mark(&head).split(|&byte| byte == b'\n');
    let first_line = lines.next().unwrap_or_default().trim_ascii_end();
    if !first_line.starts_with(b"{") || lines.next().is_some() && !first_line.ends_with(b"}") {
        ensure!(
            stored.len()? <= MAX_BYTES,
            Data,
            "JSON over {limit} MB must have one record on each line"
        );
        return objects(&stored.head(MAX_BYTES)?, |record| {
            row += 1;
            take(row, record).map_err(|error| error.at(format!("record {row}")))
        });
    }
    let (mut reader, mut line) = (BufReader::new(stored.open()?), Vec::new());
    while reader.by_ref().take(MAX_BYTES + 1).read_until(b'\n', &mut line).map_err(unreadable)? > 0
    {
        row += 1;
        ensure!(
            line.len() as u64 <= MAX_BYTES,
            Data,
            "row {row} is longer than the limit of {limit} MB; use Parquet"
        );
        // Lines that end in a carriage return alone come as one.
        let mut rows = row..;
        let outcome = objects(&line, |record| {
            row = rows.next().unwrap_or(row);
            take(row, record)
        });
        outcome.map_err(|error| error.at(format!("row {row}")))?;
        line.clear();
    }
    Ok(())
}

/// Shows `take` the objects of an array, or objects that follow each other.
fn objects(text: &[u8], mut take: impl FnMut(Record) -> Result<()>) -> Result<()> {
    let mut json = Jiter::new(without_mark(text)).with_allow_inf_nan();
    let (is_array, mut is_first) = (json.peek().is_ok_and(|next| next == Peek::Array), true);
    let mut next = |json: &mut Jiter| -> Result<Option<Record>, JiterError> {
        let has_more = match (is_array, std::mem::take(&mut is_first)) {
            (true, true) => json.next_array()?.is_some(),
            (true, false) => json.array_step()?.is_some(),
            (false, _) => json.peek().is_ok(),
        };
        if has_more { Record::next_in(json).map(Some) } else { json.finish().map(|()| None) }
    };
    while let Some(record) = next(&mut json).map_err(|cause| invalid_json(&json, &cause))? {
        take(record)?;
    }
    Ok(())
}

/// Flat objects, as the rows of a table.
#[derive(Default)]
pub(super) struct FlatRows {
    names: Names,
    /// Only the cells that are there, each with its column, since rows may have different fields.
    pub(super) rows: Vec<Vec<(usize, OwnedCell)>>,
    values: usize,
}

impl Table for FlatRows {
    fn names(&self) -> &Names {
        &self.names
    }

    fn slices(&self, columns: Vec<usize>, rows: usize) -> Result<Jobs<'_>> {
        let (width, places) =
            (columns.len(), Arc::new(HashMap::from_iter(columns.into_iter().zip(0..))));
        Ok(Box::new(self.rows.chunks(rows).zip((1..).step_by(rows)).map(
            move |(rows, first_row)| {
                let places = places.clone();
                Box::new(move || {
                    let mut columns = vec![vec![Cell::Blank; rows.len()]; width];
                    for (row, cells) in rows.iter().enumerate() {
                        let wanted = cells
                            .iter()
                            .filter_map(|(column, cell)| Some((*places.get(column)?, cell)));
                        wanted.for_each(|(place, cell): (usize, _)| {
                            columns[place][row] = cell.clone()
                        });
                    }
                    let columns = columns.into_iter().map(Column::Cells).collect();
                    Ok(Slice { first_row, len: rows.len(), columns, flaws: Vec::new() })
                }) as Job
            },
        )))
    }
}

impl FlatRows {
    pub(super) fn add(&mut self, row: u64, record: Record) -> Result<()> {
        let (names, mut cells) = (&mut self.names, HashMap::<usize, OwnedCell>::default());
        self.values += record.fields.len();
        // A name that differs only in case is the same column, unless one row has both.
        let is_usual =
            |(place, (name, _)): (usize, &(String, Value))| names.get(place) == Some(name);
        let spelled: HashSet<&str> = if record.fields.iter().enumerate().all(is_usual) {
            HashSet::default()
        } else {
            record.fields.iter().map(|(name, _)| &**name).collect()
        };
        for (name, value) in &record.fields {
            let known = names.position(name);
            let known = known.filter(|&own| names[own] == *name || !spelled.contains(&*names[own]));
            let is_taken = |&own: &usize| {
                names[own] != *name && cells.get(&own).is_some_and(|cell| !cell.is_blank())
            };
            let column =
                known.filter(|own| !is_taken(own)).unwrap_or_else(|| names.push(name.clone()));
            cells.insert(column, value.cell().owned());
        }
        let (fields, limit) =
            (names.len(), ALWAYS_ALLOWED_CELLS.max(CELLS_PER_VALUE * self.values));
        ensure!(
            fields <= MAX_FIELDS,
            Data,
            "the rows have over {MAX_FIELDS} different fields, which is the limit"
        );
        ensure!(
            row as usize * fields <= limit,
            Data,
            "{row} rows of {fields} different fields would make over {limit} cells, which is the limit; \
             give each row the same fields, such as item_id, timestamp and target"
        );
        self.rows.resize_with(row as usize - 1, Vec::new);
        self.rows.push(cells.into_iter().collect());
        Ok(())
    }
}
