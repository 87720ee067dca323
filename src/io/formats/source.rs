//! From a path to its files, unpacked, and each opened by what it holds rather than by its name.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

use super::dataset::{Dataset, Part};
use super::text::TextTable;
use super::{Record, Table, columnar, decode, json, workbook};
use crate::error::{Error, ErrorKind, Result, ensure, error, list_some};
use crate::panel::{DataConfig, Reading};

const EXTENSIONS: [&str; 14] = [
    "csv", "tsv", "tab", "txt", "parquet", "pq", "arrow", "ipc", "feather", "xlsx", "json",
    "jsonl", "ndjson", "gz",
];
const HEAD_BYTES: u64 = 4096;
const MAX_FOLDER_DEPTH: usize = 8;
/// Real tables pack 3 to 50 times; a file made to fill the disk packs 1,000 times.
const MAX_EXPANSION: u64 = 200;
const ALWAYS_UNPACKED: u64 = 256 << 20;

pub(super) fn unpacked_limit(packed: u64) -> u64 {
    packed.saturating_mul(MAX_EXPANSION).max(ALWAYS_UNPACKED)
}

/// Bytes on disk that can be read again: the user's file, or a temporary one made from it.
pub(super) enum Stored {
    Original(PathBuf),
    Temporary(TempPath),
}

pub(super) fn unreadable(cause: io::Error) -> Error {
    error!(Data, "cannot be read: {cause}")
}

impl Stored {
    pub(super) fn open(&self) -> Result<File> {
        match self {
            Self::Original(path) => File::open(path),
            Self::Temporary(path) => File::open(path),
        }
        .map_err(unreadable)
    }

    pub(super) fn len(&self) -> Result<u64> {
        Ok(self.open()?.metadata().map_err(unreadable)?.len())
    }

    pub(super) fn head(&self, bytes: u64) -> Result<Vec<u8>> {
        let mut head = Vec::new();
        self.open()?.take(bytes).read_to_end(&mut head).map_err(unreadable)?;
        Ok(head)
    }

    fn copy_of(mut reader: impl Read) -> Result<Self> {
        let mut file = NamedTempFile::new()
            .map_err(|cause| Error::io("write to", &std::env::temp_dir(), cause))?;
        io::copy(&mut reader, &mut file).map_err(|cause| match cause.kind() {
            io::ErrorKind::StorageFull => Error::io("write to", &std::env::temp_dir(), cause),
            _ => unreadable(cause),
        })?;
        Ok(Self::Temporary(file.into_temp_path()))
    }

    fn unpacked(self) -> Result<Self> {
        if !self.head(2)?.starts_with(&[0x1f, 0x8b]) {
            return Ok(self);
        }
        let limit = unpacked_limit(self.len()?);
        let unpacked =
            Self::copy_of(flate2::read::MultiGzDecoder::new(self.open()?).take(limit + 1))?;
        ensure!(
            unpacked.len()? <= limit,
            Data,
            "it unpacks to over {} MB, the limit for its size; unpack it yourself if that is right",
            limit >> 20
        );
        Ok(unpacked)
    }
}

pub(super) enum Opened {
    Table(Box<dyn Table>),
    Records(Vec<Record>),
}

pub(in crate::io) enum Contents {
    Tables(Dataset),
    /// With each file's name.
    Records(Vec<(String, Vec<Record>)>),
}

/// JSON below a comment counts, so that the error is about the comment.
fn is_json(mut text: &[u8]) -> bool {
    while [&b"#"[..], b"//", b"```"].iter().any(|mark| text.starts_with(mark)) {
        text = memchr::memchr(b'\n', text).map_or(&[], |end| text[end..].trim_ascii_start());
    }
    text.strip_prefix(b"[").unwrap_or(text).trim_ascii_start().starts_with(b"{")
}

fn open_file(
    path: &Path,
    config: &DataConfig,
    notes: &mut Vec<String>,
    warnings: &mut Vec<String>,
) -> Result<Opened> {
    let stored = if path == Path::new("-") {
        Stored::copy_of(io::stdin().lock())?
    } else if path.is_file() {
        Stored::Original(path.to_owned())
    } else {
        // A pipe can be read only once.
        Stored::copy_of(File::open(path).map_err(unreadable)?)?
    };
    let stored = stored.unpacked()?;
    let head = stored.head(HEAD_BYTES)?;
    match head[..] {
        [b'P', b'A', b'R', b'1', ..] if !head[4..].first().is_some_and(u8::is_ascii_graphic) => {
            return columnar::open(stored, columnar::Format::Parquet, config);
        }
        [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] => {
            return columnar::open(stored, columnar::Format::ArrowFile, config);
        }
        [0xff, 0xff, 0xff, 0xff, ..] => {
            return columnar::open(stored, columnar::Format::ArrowStream, config);
        }
        [b'P', b'K', 3, 4, ..] => {
            return Ok(Opened::Table(Box::new(workbook::open(&stored, config, notes, warnings)?)));
        }
        [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            return Err(error!(
                Data,
                "this is an old or encrypted Excel file; save it as xlsx or CSV"
            ));
        }
        _ => {}
    }
    let stored = match decode::foreign_encoding(&head, config)? {
        None => stored,
        Some(encoding) => {
            notes.push(format!("the text is {}", encoding.name()));
            let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
            Stored::copy_of(
                decoder.encoding(Some(encoding)).bom_override(true).build(stored.open()?),
            )?
        }
    };
    let head = stored.head(HEAD_BYTES)?;
    let text = head.strip_prefix(decode::UTF8_BOM).unwrap_or(&head).trim_ascii_start();
    ensure!(!text.is_empty() || head.len() as u64 == HEAD_BYTES, Data, "the file is empty");
    ensure!(
        50 * text.iter().filter(|&&byte| byte < b'\t').count() <= text.len(),
        Data,
        "this is not CSV, Parquet, Arrow, xlsx or JSON Lines, plain or in gzip; convert it to one of them"
    );
    if is_json(text) {
        json::open(&stored, config)
    } else {
        Ok(Opened::Table(Box::new(TextTable::open(stored, config, notes)?)))
    }
}

/// Collects data files in name order. Names that begin with `.` or `_` are other tools' own.
fn list(
    folder: &Path,
    depth: usize,
    files: &mut Vec<PathBuf>,
    passed_over: &mut Vec<String>,
) -> Result<()> {
    let entries =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> =
        entries.map_err(|cause| Error::io("list", folder, cause).with_kind(ErrorKind::Data))?;
    paths.sort();
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let is_data = path
            .extension()
            .is_some_and(|own| EXTENSIONS.iter().any(|known| own.eq_ignore_ascii_case(known)));
        let is_about_the_data =
            ["meta.json", "metadata.json", "readme.txt"].contains(&&*name.to_lowercase());
        if name.starts_with(['.', '_']) || name.starts_with("~$") {
            continue;
        } else if path.is_dir() && depth < MAX_FOLDER_DEPTH {
            list(&path, depth + 1, files, passed_over)?;
        } else if is_data && !is_about_the_data && path.is_file() {
            files.push(path);
        } else {
            passed_over.push(name);
        }
    }
    Ok(())
}

/// What a file's place in a folder says about all its rows: `key=value` folders, and its name.
fn constants(root: &Path, file: &Path) -> Vec<(String, String)> {
    let Some(relative) = file.strip_prefix(root).ok().filter(|_| root.is_dir()) else {
        return Vec::new();
    };
    let folders =
        relative.parent().into_iter().flat_map(Path::iter).map(|folder| folder.to_string_lossy());
    let mut constants: Vec<_> = folders
        .filter_map(|folder| folder.split_once('=').map(|(key, value)| (key.into(), value.into())))
        .collect();
    let unpacked = if relative.extension().is_some_and(|own| own == "gz") {
        relative.with_extension("")
    } else {
        relative.into()
    };
    constants.push((
        Dataset::FILE_COLUMN.to_owned(),
        unpacked.with_extension("").to_string_lossy().into_owned(),
    ));
    constants
}

/// Opens a file, a folder of files, or standard input for `-`.
pub(in crate::io) fn open(
    path: &Path,
    config: &DataConfig,
    reading: &mut Reading,
) -> Result<Contents> {
    let label = |path: &Path| {
        if path == Path::new("-") {
            "standard input".to_owned()
        } else {
            path.display().to_string()
        }
    };
    let mut files = Vec::new();
    if path.is_dir() {
        let mut passed_over = Vec::new();
        list(path, 0, &mut files, &mut passed_over)?;
        ensure!(
            !files.is_empty(),
            Data,
            "{} holds no file ending in {}",
            label(path),
            EXTENSIONS.join(", ")
        );
        // Spark leaves a file for a partition that has no rows.
        let is_empty = |file: &PathBuf| file.metadata().is_ok_and(|found| found.len() == 0);
        if !files.iter().all(is_empty) {
            passed_over.extend(
                files
                    .extract_if(.., |file| is_empty(file))
                    .map(|file| format!("{} (empty)", file.display())),
            );
        }
        if !passed_over.is_empty() {
            reading.warnings.push(format!("these files were not read: {}", list_some(passed_over)));
        }
    } else {
        files.push(path.to_owned());
    }

    let (mut parts, mut records) = (Vec::new(), Vec::new());
    for file in files {
        let (mut notes, mut warnings) = (Vec::new(), Vec::new());
        match open_file(&file, config, &mut notes, &mut warnings)
            .map_err(|error| error.at(label(&file)))?
        {
            Opened::Table(table) => {
                parts.push(Part { label: label(&file), table, constants: constants(path, &file) })
            }
            Opened::Records(found) => records.push((label(&file), found)),
        }
        notes.retain(|note| !reading.notes.contains(note));
        reading.notes.extend(notes);
        reading
            .warnings
            .extend(warnings.iter().map(|warning| format!("{}: {warning}", label(&file))));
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
