//! Writes rows as they come: to a file that appears when it is whole, to a stream, or to memory.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use polars::prelude::{DataFrame, PolarsError};

use super::columns::{Columns, Value};
use super::encoder::{Encoder, Format, Sink};
use crate::error::{Error, Result, error, quoted};
use crate::files::{StagedFile, check_writable};
use crate::warning::{Warning, WarningKind};

/// The rows that are encoded at once. In Parquet they are a row group, which should be large.
const TEXT_BATCH: usize = 1 << 12;
const PARQUET_BATCH: usize = 1 << 17;

/// Also makes sure that `path` can be written.
pub(super) fn format_of(path: &Path) -> Result<Format> {
    let format = match &*path.extension().unwrap_or_default().to_string_lossy().to_lowercase() {
        _ if is_stream(path) => return Ok(Format::Csv),
        "csv" => Format::Csv,
        "jsonl" => Format::JsonLines,
        "parquet" => Format::Parquet,
        _ => {
            let path = path.display();
            return Err(error!(
                Config,
                "cannot tell what to write to {path}; end its name in .csv, .parquet or .jsonl"
            ));
        }
    };
    check_writable(path).map(|()| format)
}

/// A pipe or a device can't be replaced, only written to.
fn is_stream(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
        || cfg!(unix) && path == Path::new("/dev/stdout")
}

/// Whether a spreadsheet would run `text`. It shows `-5` as the number that it is.
fn is_formula(text: &str) -> bool {
    let is_number = || text.parse::<f64>().is_ok_and(f64::is_finite);
    text.starts_with(['\t', '\r'])
        || text.trim_start().starts_with(['=', '+', '-', '@']) && !is_number()
}

#[derive(Default)]
pub(crate) struct TableWriter {
    /// For messages.
    path: PathBuf,
    pub(super) columns: Columns,
    /// With the rows of a batch; `None` for a table that stays in memory.
    encoder: Option<(Encoder, usize)>,
    staged: Option<StagedFile>,
    escapes_formulas: bool,
    /// The first text that was escaped.
    escaped: Option<String>,
}

impl TableWriter {
    pub(crate) fn create(path: &Path, names: Vec<String>, escape_formulas: bool) -> Result<Self> {
        let format = format_of(path)?;
        let staged = (!is_stream(path)).then(|| StagedFile::create(path)).transpose()?;
        let file = staged
            .as_ref()
            .map_or_else(|| File::options().append(true).open(path), StagedFile::handle);
        let sink = Box::new(file.map_err(|cause| Error::io("write", path, cause))?);
        Ok(Self { staged, ..Self::to_stream(sink, (path, format), names, escape_formulas) })
    }

    pub(super) fn to_stream(
        sink: Sink,
        (path, format): (&Path, Format),
        names: Vec<String>,
        escape_formulas: bool,
    ) -> Self {
        let batch = if format == Format::Parquet { PARQUET_BATCH } else { TEXT_BATCH };
        let mut writer = Self {
            path: path.to_owned(),
            encoder: Some((Encoder::Waiting(format, sink), batch)),
            escapes_formulas: escape_formulas && format == Format::Csv,
            ..Self::default()
        };
        let names = names.into_iter().map(|name| writer.escape(&name).unwrap_or(name)).collect();
        Self { columns: Columns::new(names, format != Format::Parquet), ..writer }
    }

    pub(super) fn in_memory(names: Vec<String>) -> Self {
        Self {
            path: "the DataFrame".into(),
            columns: Columns::new(names, false),
            ..Self::default()
        }
    }

    /// `None` for text that may stay as it is.
    fn escape(&mut self, text: &str) -> Option<String> {
        if !self.escapes_formulas || !is_formula(text) {
            return None;
        }
        self.escaped.get_or_insert_with(|| text.to_owned());
        Some(format!("'{text}"))
    }

    /// A row is its `ids`, and then its `values`.
    pub(crate) fn write(&mut self, ids: &[String], values: &[Value]) -> Result<()> {
        let mut row: Vec<Value> =
            ids.iter().map(|id| Value::Text(id)).chain(values.iter().copied()).collect();
        let escape =
            |value: &Value| if let Value::Text(text) = value { self.escape(text) } else { None };
        let escaped: Vec<Option<String>> = row.iter().map(escape).collect();
        for (value, text) in row.iter_mut().zip(&escaped) {
            *value = text.as_deref().map_or(*value, Value::Text);
        }
        self.columns.push(&row).map_err(|cause| Error::io("write", &self.path, cause))?;
        match &mut self.encoder {
            Some((encoder, batch)) if self.columns.rows == *batch => {
                let written = self.columns.take().and_then(|frame| encoder.write(&frame));
                written.map_err(|cause| failed(&self.path, cause))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn into_frame(mut self) -> Result<DataFrame> {
        self.columns.take().map_err(|cause| failed(&self.path, cause))
    }

    /// Puts the file in place, and gives the warnings that a person should see.
    pub(crate) fn finish(mut self) -> Result<Vec<Warning>> {
        if let Some((mut encoder, _)) = self.encoder {
            let written = self.columns.take().and_then(|frame| encoder.write(&frame));
            written.and_then(|()| encoder.finish()).map_err(|cause| failed(&self.path, cause))?;
        }
        self.staged.map(StagedFile::commit).transpose()?;
        let warn = |text: &String| {
            format!(
                "text such as {} was written with a ' before it, so that no spreadsheet runs it as a formula; \
                 output.escape_formulas = false turns that off",
                quoted(text)
            )
        };
        Ok(WarningKind::Output.all(self.escaped.iter().map(warn)))
    }
}

/// Keeps the kind of an I/O error, which tells a closed pipe from a full disk.
fn failed(path: &Path, cause: PolarsError) -> Error {
    let cause = match cause {
        PolarsError::IO { error, .. } => io::Error::new(error.kind(), error.to_string()),
        other => io::Error::other(other.to_string()),
    };
    Error::io("write", path, cause)
}
