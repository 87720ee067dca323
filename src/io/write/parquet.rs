//! Writes rows as Parquet, a row group at a time.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, PoisonError};

use polars::io::parquet::write::BatchedWriter;
use polars::prelude::*;

use super::columns::Columns;
use super::table::{Sink, Value};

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

pub(super) struct ParquetRows {
    sink: Shared,
    pub(super) columns: Columns,
    writer: Option<BatchedWriter<Shared>>,
}

impl ParquetRows {
    pub(super) fn new(sink: Sink, names: Vec<String>) -> Self {
        Self {
            sink: Shared(Arc::new(Mutex::new(sink))),
            columns: Columns::new(names),
            writer: None,
        }
    }

    pub(super) fn push(&mut self, row: &[Value]) -> io::Result<()> {
        self.columns.push(row)?;
        if self.columns.rows == GROUP_ROWS {
            self.write_group().map_err(io::Error::other)
        } else {
            Ok(())
        }
    }

    fn write_group(&mut self) -> PolarsResult<()> {
        let frame = self.columns.take()?;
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
