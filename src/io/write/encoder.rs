//! Writes one frame after another, as one file.

use std::io::{BufWriter, Write};

use polars::io::{csv, parquet};
use polars::prelude::*;
use serde_json::Value;

pub(super) type Sink = Box<dyn Write + Send>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Csv,
    JsonLines,
    Parquet,
}

pub(super) enum Encoder {
    /// polars needs the first frame's types to begin.
    Waiting(Format, Sink),
    Csv(Box<csv::write::BatchedWriter<Unbuffered>>),
    JsonLines(BufWriter<Sink>),
    Parquet(Box<parquet::write::BatchedWriter<Unbuffered>>),
}

/// polars keeps the writer that it is given, and never flushes it.
pub(super) struct Unbuffered(Sink);

impl Write for Unbuffered {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.write_all(bytes).and_then(|()| self.0.flush()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Encoder {
    pub(super) fn write(&mut self, frame: &DataFrame) -> PolarsResult<()> {
        match self {
            Self::Waiting(format, sink) => {
                let sink = std::mem::replace(sink, Box::new(std::io::sink()));
                *self = match format {
                    Format::Csv => Self::Csv(Box::new(
                        CsvWriter::new(Unbuffered(sink)).n_threads(1).batched(frame.schema())?,
                    )),
                    Format::JsonLines => Self::JsonLines(BufWriter::new(sink)),
                    Format::Parquet => {
                        let writer = ParquetWriter::new(Unbuffered(sink)).set_parallel(false);
                        Self::Parquet(Box::new(writer.batched(frame.schema())?))
                    }
                };
                self.write(frame)
            }
            Self::Csv(writer) => writer.write_batch(frame),
            Self::JsonLines(sink) => write_json_lines(frame, sink),
            Self::Parquet(writer) => writer.write_batch(frame),
        }
    }

    pub(super) fn finish(self) -> PolarsResult<()> {
        match self {
            Self::Parquet(writer) => writer.finish().map(drop),
            Self::JsonLines(mut sink) => Ok(sink.flush()?),
            Self::Csv(_) | Self::Waiting(..) => Ok(()),
        }
    }
}

/// polars' own JSON is a feature that would lengthen every build.
fn write_json_lines(frame: &DataFrame, sink: &mut impl Write) -> PolarsResult<()> {
    let values = |column: &Column| -> PolarsResult<Vec<Value>> {
        Ok(match column.dtype() {
            DataType::String => column.str()?.iter().map(Value::from).collect(),
            DataType::Int64 => column.i64()?.iter().map(Value::from).collect(),
            DataType::Boolean => column.bool()?.iter().map(Value::from).collect(),
            _ => column.f64()?.iter().map(Value::from).collect(),
        })
    };
    let columns = frame.columns().iter().map(values).collect::<PolarsResult<Vec<_>>>()?;
    let names: Vec<String> =
        frame.columns().iter().map(|own| Value::from(own.name().as_str()).to_string()).collect();
    for row in 0..frame.height() {
        for (place, (name, values)) in names.iter().zip(&columns).enumerate() {
            write!(sink, "{}{name}:{}", if place == 0 { '{' } else { ',' }, values[row])?;
        }
        sink.write_all(b"}\n")?;
    }
    Ok(())
}
