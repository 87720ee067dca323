//! Gathers rows into Parquet row groups. The first row fixes the columns' types.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, PoisonError};

use polars::io::parquet::write::BatchedWriter;
use polars::prelude::*;

use super::table::{Sink, Value};
use crate::time::{DAY, Notation, Time};

const GROUP_ROWS: usize = 1 << 17;

/// polars keeps the writer that it is given, and the sink is needed back.
#[derive(Clone)]
struct Shared(Arc<Mutex<Sink>>);

impl Write for Shared {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).flush()
    }
}

enum Gathered {
    Text(Vec<Option<String>>),
    Times(Vec<Time>, Notation),
    Counts(Vec<Option<i64>>),
    Numbers(Vec<Option<f64>>),
}

impl Gathered {
    fn like(value: &Value) -> Self {
        match value {
            Value::Text(_) => Self::Text(Vec::new()),
            Value::Time(time) => Self::Times(Vec::new(), time.notation),
            Value::Count(_) => Self::Counts(Vec::new()),
            Value::Number(_) => Self::Numbers(Vec::new()),
        }
    }

    fn push(&mut self, value: Value) -> io::Result<()> {
        match (self, value) {
            (Self::Text(texts), Value::Text(text)) => {
                texts.push((!text.is_empty()).then(|| text.to_owned()))
            }
            (Self::Times(times, notation), Value::Time(time))
                if *notation != Notation::Date || time.notation == Notation::Date =>
            {
                times.push(time)
            }
            (Self::Counts(counts), Value::Count(count)) => {
                counts.push(count.map(|count| count as i64))
            }
            (Self::Numbers(numbers), Value::Number(number)) => {
                numbers.push((!number.is_nan()).then_some(number))
            }
            _ => {
                return Err(io::Error::other(
                    "some series have dates and others times of day, which one Parquet column can't hold; write CSV",
                ));
            }
        }
        Ok(())
    }

    fn take(&mut self, name: &str, zone: Option<&str>) -> PolarsResult<Column> {
        let name = PlSmallStr::from(name);
        let series = match self {
            Self::Text(texts) => Series::new(name, std::mem::take(texts)),
            Self::Counts(counts) => Series::new(name, std::mem::take(counts)),
            Self::Numbers(numbers) => Series::new(name, std::mem::take(numbers)),
            Self::Times(times, Notation::Step) => {
                Int64Chunked::from_iter_values(name, times.drain(..).map(|time| time.local))
                    .into_series()
            }
            Self::Times(times, Notation::Date) => Int32Chunked::from_iter_values(
                name,
                times.drain(..).map(|time| time.local.div_euclid(DAY) as i32),
            )
            .into_date()
            .into_series(),
            Self::Times(times, notation) => {
                let zone = TimeZone::opt_try_new(
                    matches!(notation, Notation::Offset(_)).then(|| zone.unwrap_or("UTC")),
                )?;
                let milliseconds = Int64Chunked::from_iter_values(
                    name,
                    times.drain(..).map(|time| 1000 * time.instant()),
                );
                milliseconds.into_datetime(TimeUnit::Milliseconds, zone).into_series()
            }
        };
        Ok(series.into_column())
    }
}

pub(super) struct ParquetRows {
    /// The IANA zone of times that have an offset; without one they are stored in UTC.
    pub(super) zone: Option<String>,
    sink: Shared,
    names: Vec<String>,
    columns: Vec<Gathered>,
    rows: usize,
    writer: Option<BatchedWriter<Shared>>,
}

impl ParquetRows {
    pub(super) fn new(sink: Sink, names: Vec<String>) -> Self {
        Self {
            zone: None,
            sink: Shared(Arc::new(Mutex::new(sink))),
            names,
            columns: Vec::new(),
            rows: 0,
            writer: None,
        }
    }

    pub(super) fn push(&mut self, row: &[Value]) -> io::Result<()> {
        if self.columns.is_empty() {
            self.columns = row.iter().map(Gathered::like).collect();
        }
        self.columns.iter_mut().zip(row).try_for_each(|(column, &value)| column.push(value))?;
        self.rows += 1;
        if self.rows == GROUP_ROWS { self.write_group().map_err(io::Error::other) } else { Ok(()) }
    }

    fn write_group(&mut self) -> PolarsResult<()> {
        self.columns.resize_with(self.names.len(), || Gathered::Text(Vec::new()));
        let columns = self
            .columns
            .iter_mut()
            .zip(&self.names)
            .map(|(column, name)| column.take(name, self.zone.as_deref()));
        let frame =
            DataFrame::new(std::mem::take(&mut self.rows), columns.collect::<PolarsResult<_>>()?)?;
        let writer = match &mut self.writer {
            Some(writer) => writer,
            None => self.writer.insert(
                ParquetWriter::new(self.sink.clone())
                    .set_parallel(false)
                    .batched(frame.schema())?,
            ),
        };
        writer.write_batch(&frame)
    }

    pub(super) fn finish(mut self) -> io::Result<Sink> {
        self.write_group().map_err(io::Error::other)?;
        self.writer.take().map(|writer| writer.finish()).transpose().map_err(io::Error::other)?;
        let sink = Arc::into_inner(self.sink.0)
            .ok_or_else(|| io::Error::other("the file is still in use"))?;
        Ok(sink.into_inner().unwrap_or_else(PoisonError::into_inner))
    }
}
