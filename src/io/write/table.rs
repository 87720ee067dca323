//! Writes rows as CSV, JSON Lines or Parquet, as they come.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use polars::prelude::DataFrame;

use super::columns::Columns;
use super::parquet::ParquetRows;
use crate::error::{Error, Result, error, quoted};
use crate::staged::{StagedFile, check_writable};
use crate::time::Time;

#[derive(Clone, Copy)]
pub(crate) enum Value<'a> {
    /// Empty text is blank.
    Text(&'a str),
    Time(Time),
    Count(Option<usize>),
    /// NaN is blank.
    Number(f64),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Csv,
    JsonLines,
    Parquet,
}

impl Format {
    /// Also makes sure that `path` can be written.
    pub(super) fn of(path: &Path) -> Result<Self> {
        if is_stream(path) {
            return Ok(Self::Csv);
        }
        let format =
            match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
                "csv" => Self::Csv,
                "jsonl" => Self::JsonLines,
                "parquet" => Self::Parquet,
                _ => {
                    return Err(error!(
                        Config,
                        "cannot tell what to write to {}; end its name in .csv, .parquet or .jsonl",
                        path.display()
                    ));
                }
            };
        check_writable(path).map(|()| format)
    }
}

/// A pipe or a device can't be replaced, only written to.
fn is_stream(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
        || cfg!(unix) && path == Path::new("/dev/stdout")
}

pub(super) enum Sink {
    Staged(StagedFile),
    Stream(Box<dyn Write + Send>),
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Staged(file) => file.write(bytes),
            Self::Stream(stream) => stream.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Staged(file) => file.flush(),
            Self::Stream(stream) => stream.flush(),
        }
    }
}

enum Encoder {
    Csv(Box<csv::Writer<Sink>>),
    JsonLines(BufWriter<Sink>),
    Parquet(Box<ParquetRows>),
    Memory(Columns),
}

pub(crate) struct TableWriter {
    /// For messages.
    path: PathBuf,
    names: Vec<String>,
    encoder: Encoder,
    escape_formulas: bool,
    /// The first text that was escaped.
    escaped: Option<String>,
    scratch: String,
}

/// Whether a spreadsheet would run `text`. It shows `-5` as the number that it is.
fn is_formula(text: &str) -> bool {
    let is_number = || text.parse::<f64>().is_ok_and(f64::is_finite);
    text.starts_with(['\t', '\r'])
        || text.trim_start().starts_with(['=', '+', '-', '@']) && !is_number()
}

fn csv_failure(failure: csv::Error) -> io::Error {
    match failure.into_kind() {
        csv::ErrorKind::Io(cause) => cause,
        other => io::Error::other(format!("{other:?}")),
    }
}

impl TableWriter {
    pub(crate) fn create(path: &Path, names: Vec<String>, escape_formulas: bool) -> Result<Self> {
        let format = Format::of(path)?;
        let sink = if is_stream(path) {
            Sink::Stream(Box::new(
                File::options()
                    .append(true)
                    .open(path)
                    .map_err(|cause| Error::io("write", path, cause))?,
            ))
        } else {
            Sink::Staged(StagedFile::create(path)?)
        };
        Self::new(sink, path, format, names, escape_formulas)
    }

    pub(super) fn new(
        sink: Sink,
        path: &Path,
        format: Format,
        names: Vec<String>,
        escape_formulas: bool,
    ) -> Result<Self> {
        let encoder = match format {
            Format::Csv => Encoder::Csv(Box::new(
                csv::WriterBuilder::new().buffer_capacity(1 << 16).from_writer(sink),
            )),
            Format::JsonLines => Encoder::JsonLines(BufWriter::with_capacity(1 << 16, sink)),
            Format::Parquet => Encoder::Parquet(Box::new(ParquetRows::new(sink, names.clone()))),
        };
        let mut writer = Self {
            path: path.to_owned(),
            encoder,
            escape_formulas,
            ..Self::in_memory(names.clone())
        };
        if format == Format::Csv {
            writer.write(&names.iter().map(|name| Value::Text(name)).collect::<Vec<_>>())?;
        }
        Ok(writer)
    }

    pub(super) fn in_memory(names: Vec<String>) -> Self {
        Self {
            path: "the DataFrame".into(),
            encoder: Encoder::Memory(Columns::new(names.clone())),
            names,
            escape_formulas: false,
            escaped: None,
            scratch: String::new(),
        }
    }

    fn columns(&mut self) -> Option<&mut Columns> {
        match &mut self.encoder {
            Encoder::Parquet(rows) => Some(&mut rows.columns),
            Encoder::Memory(columns) => Some(columns),
            Encoder::Csv(_) | Encoder::JsonLines(_) => None,
        }
    }

    /// Names the zone of times with an offset, for the formats that store one.
    pub(super) fn set_zone(&mut self, zone: Option<&str>) {
        if let Some(columns) = self.columns() {
            columns.zone = zone.map(str::to_owned);
        }
    }

    pub(super) fn into_frame(mut self) -> Result<DataFrame> {
        let frame = self.columns().map(Columns::take).transpose();
        Ok(frame
            .map_err(|cause| error!(Data, "cannot build the DataFrame: {cause}"))?
            .unwrap_or_default())
    }

    pub(crate) fn write(&mut self, row: &[Value]) -> Result<()> {
        self.encode(row).map_err(|cause| Error::io("write", &self.path, cause))
    }

    fn encode(&mut self, row: &[Value]) -> io::Result<()> {
        match &mut self.encoder {
            Encoder::Parquet(rows) => rows.push(row),
            Encoder::Memory(columns) => columns.push(row),
            Encoder::Csv(out) => {
                for value in row {
                    self.scratch.clear();
                    match *value {
                        Value::Text(text) if self.escape_formulas && is_formula(text) => {
                            self.escaped.get_or_insert_with(|| text.to_owned());
                            write!(self.scratch, "'{text}")
                        }
                        Value::Text(text) => self.scratch.write_str(text),
                        Value::Time(time) => write!(self.scratch, "{time}"),
                        Value::Count(count) => {
                            count.map_or(Ok(()), |count| write!(self.scratch, "{count}"))
                        }
                        Value::Number(number) => serde_json::Number::from_f64(number)
                            .map_or(Ok(()), |number| write!(self.scratch, "{number}")),
                    }
                    .map_err(io::Error::other)?;
                    out.write_field(&self.scratch).map_err(csv_failure)?;
                }
                out.write_record(None::<&[u8]>).map_err(csv_failure)
            }
            Encoder::JsonLines(out) => {
                for (index, (name, value)) in self.names.iter().zip(row).enumerate() {
                    let value: serde_json::Value = match *value {
                        Value::Text(text) => Some(text).filter(|text| !text.is_empty()).into(),
                        Value::Time(time) if time.notation == crate::time::Notation::Step => {
                            time.local.into()
                        }
                        Value::Time(time) => time.to_string().into(),
                        Value::Count(count) => count.into(),
                        Value::Number(number) => number.into(),
                    };
                    write!(
                        out,
                        "{}{}:{value}",
                        if index == 0 { '{' } else { ',' },
                        serde_json::Value::from(&**name)
                    )?;
                }
                out.write_all(b"}\n")
            }
        }
    }

    /// Puts the file in place, and gives the warnings that a person should see.
    pub(crate) fn finish(self) -> Result<Vec<String>> {
        let sink = match self.encoder {
            Encoder::Csv(out) => out.into_inner().map_err(csv::IntoInnerError::into_error),
            Encoder::JsonLines(out) => out.into_inner().map_err(io::IntoInnerError::into_error),
            Encoder::Parquet(rows) => rows.finish(),
            Encoder::Memory(_) => return Ok(Vec::new()),
        };
        if let Sink::Staged(file) = sink
            .and_then(|mut sink| sink.flush().map(|()| sink))
            .map_err(|cause| Error::io("write", &self.path, cause))?
        {
            file.commit()?;
        }
        let warn = |text: &String| {
            format!(
                "text such as {} was written with a ' before it, so that no spreadsheet runs it as a formula; \
                 output.escape_formulas = false turns that off",
                quoted(text)
            )
        };
        Ok(self.escaped.iter().map(warn).collect())
    }
}
