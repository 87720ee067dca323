//! From a path to its files, unpacked, and each opened by what it holds rather than by its name.

use std::path::Path;

use super::columnar::{ColumnarTable, Format};
use super::dataset::{Dataset, Part};
use super::json::{self, FlatRows};
use super::stored::Stored;
use super::table::Table;
use super::text::TextTable;
use super::{decode, folder, workbook};
use crate::error::{Result, ensure, error, list_some, quoted};
use crate::io::record::{Origin, Record, SeriesParts, Value, target_position};
use crate::panel::{DataConfig, Reading};

const HEAD_BYTES: u64 = 4096;
/// A process may often have no more than 256 files open.
const MOST_OPEN_FILES: usize = 128;

/// Each with its row.
type Records = Vec<(u64, SeriesParts)>;

enum Opened {
    Table(Box<dyn Table>),
    Records(Records),
}

pub(in crate::io) enum Contents {
    Tables(Dataset),
    /// With each file's name.
    Records(Vec<(String, Records)>),
}

/// Opens a file, a folder of files, or standard input for `-`.
pub(in crate::io) fn open(path: &Path, reading: &mut Reading) -> Result<Contents> {
    let label = |path: &Path| {
        if path == Path::new("-") {
            "standard input".to_owned()
        } else {
            path.display().to_string()
        }
    };
    let files =
        if path.is_dir() { folder::data_files(path, reading)? } else { vec![path.to_owned()] };
    let (mut parts, mut records) = (Vec::new(), Vec::new());
    for file in &files {
        let (label, notes, warnings) = (label(file), reading.notes.len(), reading.warnings.len());
        let stored = Stored::new(file, files.len() > MOST_OPEN_FILES);
        let opened = stored
            .and_then(|stored| open_file(stored, reading))
            .map_err(|error| error.at(&label))?;
        // Most files of a folder give the same notes.
        for note in reading.notes.split_off(notes) {
            if !reading.notes.contains(&note) {
                reading.notes.push(note);
            }
        }
        reading.warnings[warnings..]
            .iter_mut()
            .for_each(|warning| warning.message = format!("{label}: {warning}"));
        match opened {
            Opened::Table(table) => {
                parts.push(Part { label, table, constants: folder::constants(path, file) })
            }
            Opened::Records(found) => records.push((label, found)),
        }
    }
    match (parts.first(), records.first()) {
        (Some(part), Some((other, _))) => Err(error!(
            Data,
            "{} has a row per time, but {other} has a record per series; put them in separate folders",
            part.label
        )),
        (Some(_), None) => Ok(Contents::Tables(Dataset::new(label(path), parts))),
        (None, _) => Ok(Contents::Records(records)),
    }
}

fn open_file(mut stored: Stored, reading: &mut Reading) -> Result<Opened> {
    if stored.head(2)? == [0x1f, 0x8b] {
        stored = stored.unpacked(None)?;
    }
    if stored.head(4)? == b"PK\x03\x04"
        && let Some(member) = data_in_zip(&stored, reading)?
    {
        stored = stored.unpacked(Some(&member))?;
    }
    let (head, config) = (stored.head(HEAD_BYTES)?, &reading.config);
    match head[..] {
        [b'P', b'A', b'R', b'1', ..] if !head[4..].first().is_some_and(u8::is_ascii_graphic) => {
            open_columnar(stored, Format::Parquet, config)
        }
        [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] => {
            open_columnar(stored, Format::ArrowFile, config)
        }
        [0xff, 0xff, 0xff, 0xff, ..] => open_columnar(stored, Format::ArrowStream, config),
        [b'P', b'K', 3, 4, ..] => Ok(Opened::Table(Box::new(workbook::open(&stored, reading)?))),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            Err(error!(Data, "this is an old or encrypted Excel file; save it as xlsx or CSV"))
        }
        _ => open_text(stored, &head, reading),
    }
}

/// The name of the one data file in a zip file; `None` if that is a workbook.
fn data_in_zip(stored: &Stored, reading: &mut Reading) -> Result<Option<String>> {
    let archive = stored.archive()?;
    let mut names: Vec<String> =
        archive.file_names().filter_map(|name| Some(name.ok()?.into_owned())).collect();
    if names.iter().any(|name| name.starts_with("xl/")) {
        return Ok(None);
    }
    names.retain(|name| !name.ends_with('/') && !name.split('/').any(folder::is_hidden));
    let all = list_some(names.iter().map(|name| quoted(name)));
    if names.len() > 1 {
        names.retain(|name| folder::is_data(Path::new(name)));
    }
    ensure!(
        names.len() == 1,
        Data,
        "the zip file holds [{all}]; unpack it, and name one file or their folder"
    );
    reading.notes.push(format!("{} was read from the zip file", quoted(&names[0])));
    Ok(names.pop())
}

fn open_columnar(stored: Stored, format: Format, config: &DataConfig) -> Result<Opened> {
    let (table, mut records) = (ColumnarTable::open(stored, format)?, Vec::new());
    if !table.holds_records(config) {
        return Ok(Opened::Table(Box::new(table)));
    }
    table.read_records(|row, record| {
        let parts = record
            .to_parts(config, Origin::File)
            .map_err(|error| error.at(format!("row {row}")))?;
        records.push((row, parts));
        Ok(())
    })?;
    Ok(Opened::Records(records))
}

fn open_text(stored: Stored, head: &[u8], reading: &mut Reading) -> Result<Opened> {
    let encoding = decode::known(head, &reading.config)?;
    let control_bytes = head.iter().filter(|&&byte| byte < b'\t').count();
    ensure!(
        50 * control_bytes <= head.len() || encoding.is_some_and(|own| !own.is_ascii_compatible()),
        Data,
        "this is not CSV, Parquet, Arrow, xlsx or JSON Lines, plain, zipped or in gzip; convert it to one of them, or if it is UTF-16, set data.encoding = \"utf-16le\""
    );
    let stored = decode::to_utf8(stored, encoding, reading)?;
    if json::is_json(json::without_mark(&stored.head(HEAD_BYTES)?)) {
        return open_json(&stored, &reading.config);
    }
    Ok(Opened::Table(Box::new(TextTable::open(stored, &reading.config, &mut reading.notes)?)))
}

fn open_json(stored: &Stored, config: &DataConfig) -> Result<Opened> {
    let (mut records, mut flat) = (Vec::new(), FlatRows::default());
    let has_array = |record: &Record| {
        let target = target_position(record.fields.iter().map(|(name, _)| name), config);
        target.is_some_and(|place| !matches!(record.fields[place].1, Value::One(_) | Value::Nested))
    };
    json::read(stored, |row, record| {
        // Only an object with an array is searched for its target, which saves most of the time.
        let is_flat =
            record.fields.iter().all(|(_, value)| matches!(value, Value::One(_) | Value::Nested));
        if records.is_empty() && (is_flat || !has_array(&record)) {
            return flat.add(row, record);
        }
        ensure!(
            flat.rows.is_empty(),
            Data,
            "\"target\" is an array here, but not in earlier rows; write all in one way"
        );
        records.push((row, record.to_parts(config, Origin::File)?));
        Ok(())
    })?;
    Ok(if records.is_empty() { Opened::Table(Box::new(flat)) } else { Opened::Records(records) })
}
