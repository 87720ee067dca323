//! JSON Lines or a JSON array: a record for each series, or a flat object for each row.

use std::borrow::Cow;
use std::fmt;
use std::io::{BufRead, BufReader, Read};

use serde::Deserialize;
use serde::de::{MapAccess, Visitor};
use serde_json::Value;

use super::decode;
use super::memory::MemoryTable;
use super::record::{self, Record, cell};
use super::source::{Opened, Stored, unreadable};
use crate::error::{Result, ensure, error, list_some, quoted};
use crate::io::cells::number::MissingValues;
use crate::io::cells::{Cell, names};
use crate::panel::DataConfig;

/// For a line, or for a file that is one JSON value. serde_json limits nesting to 128 levels.
const MAX_BYTES: u64 = 256 << 20;

/// An object's fields, in the file's order.
struct Object(Vec<String>, Vec<Value>);

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Fields;
        impl<'de> Visitor<'de> for Fields {
            type Value = Object;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Object, A::Error> {
                let fields = std::iter::from_fn(|| map.next_entry::<String, Value>().transpose());
                fields.collect::<Result<_, _>>().map(|(names, values)| Object(names, values))
            }
        }
        deserializer.deserialize_map(Fields)
    }
}

/// Python writes `NaN` and `Infinity` bare, which JSON doesn't allow.
fn quote_bare_words(text: &str) -> Cow<'_, str> {
    if !text.contains("NaN") && !text.contains("Infinity") {
        return text.into();
    }
    let (mut out, mut rest, mut in_string) = (String::with_capacity(text.len()), text, false);
    while let Some(first) = rest.chars().next() {
        let bare = ["NaN", "Infinity", "-Infinity"]
            .into_iter()
            .find(|word| !in_string && rest.starts_with(word));
        let escaped =
            if first == '\\' { rest[1..].chars().next().map_or(0, char::len_utf8) } else { 0 };
        let (taken, after) = rest.split_at(bare.map_or(first.len_utf8() + escaped, str::len));
        out.extend(if bare.is_some() { ["\"", taken, "\""] } else { ["", taken, ""] });
        in_string ^= first == '"';
        rest = after;
    }
    out.into()
}

struct Collector<'a> {
    config: &'a DataConfig,
    missing: MissingValues,
    records: Vec<Record>,
    table: MemoryTable,
}

impl Collector<'_> {
    fn add(&mut self, row: u64, Object(fields, values): Object) -> Result<()> {
        let [target, start, id] = record::main_fields(&fields, self.config);
        let Some((target, Value::Array(items))) = target.map(|target| (target, &values[target]))
        else {
            let found = list_some(fields.iter().map(|field| quoted(field)));
            ensure!(
                self.records.is_empty(),
                Data,
                "there is no \"target\" array, as earlier records have; the fields are {found}"
            );
            return self.add_flat(row, &fields, &values);
        };
        ensure!(
            self.table.rows.is_empty(),
            Data,
            "\"target\" is an array here, but not in earlier rows; write all in one way"
        );
        let start = start.ok_or_else(|| {
            error!(Data, "there is no \"start\"; add the time of the first value")
        })?;
        let mut record = Record {
            row,
            id: id.map_or(Cell::Blank, |id| cell(&values[id])),
            start: cell(&values[start]),
            target: record::numbers(&fields[target], items, &self.missing)?,
            covariates: Vec::new(),
            unused_fields: Vec::new(),
        };
        record.add_fields((&fields, &values), self.config)?;
        self.records.push(record);
        Ok(())
    }

    fn add_flat(&mut self, row: u64, fields: &[String], values: &[Value]) -> Result<()> {
        let (names, mut cells) = (&mut self.table.names, Vec::new());
        for (place, (field, value)) in fields.iter().zip(values).enumerate() {
            let known = if names.get(place) == Some(field) {
                Some(place)
            } else {
                names::position(names, field.trim())
            };
            let column = known.unwrap_or_else(|| {
                names.push(field.trim().to_owned());
                names.len() - 1
            });
            cells.resize(cells.len().max(column + 1), Cell::Blank);
            cells[column] = cell(value);
        }
        ensure!(
            names.len() <= 10_000,
            Data,
            "the rows have over 10000 different fields, which is the limit"
        );
        self.table.rows.resize_with(row as usize - 1, Vec::new);
        self.table.rows.push(cells);
        Ok(())
    }

    fn add_lines(&mut self, stored: &Stored) -> Result<()> {
        let (mut reader, mut line) = (BufReader::new(stored.open()?), Vec::new());
        for row in 1.. {
            line.clear();
            if reader
                .by_ref()
                .take(MAX_BYTES + 1)
                .read_until(b'\n', &mut line)
                .map_err(unreadable)?
                == 0
            {
                break;
            }
            ensure!(
                line.len() as u64 <= MAX_BYTES,
                Data,
                "row {row} is longer than the limit of {} MB; use Parquet",
                MAX_BYTES >> 20
            );
            let text = decode::text(line.strip_prefix(decode::UTF8_BOM).unwrap_or(&line), row)?;
            // Lines that end in a carriage return alone come as one.
            for (index, object) in
                serde_json::Deserializer::from_str(&quote_bare_words(&text)).into_iter().enumerate()
            {
                let row = (row + index as u64).max(self.table.rows.len() as u64 + 1);
                let invalid = |cause: serde_json::Error| {
                    error!(
                        Data,
                        "this is not valid JSON: {}",
                        cause.to_string().replace("at line 1 column", "at character")
                    )
                };
                object
                    .map_err(invalid)
                    .and_then(|object| self.add(row, object))
                    .map_err(|error| error.at(format!("row {row}")))?;
            }
        }
        Ok(())
    }

    /// An array of objects, or objects that each span several lines.
    fn add_document(&mut self, stored: &Stored) -> Result<()> {
        ensure!(
            stored.len()? <= MAX_BYTES,
            Data,
            "JSON over {} MB must have one record on each line",
            MAX_BYTES >> 20
        );
        let bytes = stored.head(MAX_BYTES)?;
        let text = decode::text(bytes.strip_prefix(decode::UTF8_BOM).unwrap_or(&bytes), 1)?;
        let text = quote_bare_words(&text);
        let objects: serde_json::Result<Vec<Object>> = if text.trim_start().starts_with('[') {
            serde_json::from_str(&text)
        } else {
            serde_json::Deserializer::from_str(&text).into_iter().collect()
        };
        for (row, object) in
            (1..).zip(objects.map_err(|cause| error!(Data, "this is not valid JSON: {cause}"))?)
        {
            self.add(row, object).map_err(|error| error.at(format!("record {row}")))?;
        }
        Ok(())
    }
}

pub(super) fn open(stored: &Stored, config: &DataConfig) -> Result<Opened> {
    let table = MemoryTable { names: Vec::new(), first_row: 1, rows: Vec::new() };
    let mut collector = Collector {
        config,
        missing: MissingValues::new(&config.missing_values),
        records: Vec::new(),
        table,
    };
    let head = stored.head(1 << 16)?;
    let head = head.strip_prefix(decode::UTF8_BOM).unwrap_or(&head).trim_ascii_start();
    let first_line =
        head.iter().position(|&byte| byte == b'\n').map(|end| head[..end].trim_ascii_end());
    if head.starts_with(b"{") && first_line.is_none_or(|line| line.ends_with(b"}")) {
        collector.add_lines(stored)?;
    } else {
        collector.add_document(stored)?;
    }
    Ok(if collector.records.is_empty() {
        Opened::Table(Box::new(collector.table))
    } else {
        Opened::Records(collector.records)
    })
}
