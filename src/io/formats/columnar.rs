//! Parquet and Arrow, read by polars a slice at a time.

use std::fs::File;
use std::io::{BufReader, Seek};
use std::sync::Arc;

use polars::io::parquet::read::FileMetadata;
use polars::prelude::*;
use polars_arrow::io::ipc::read as ipc;

use super::arrow_types::{self, Storage};
use super::empty_buffers::without_empty_buffers;
use super::stored::Stored;
use super::table::{Job, Jobs, Table, check_width, guarded};
use crate::error::Result;
use crate::io::cell::names::{Names, plain};
use crate::io::record::{Record, target_position};
use crate::panel::DataConfig;

/// Records are read so many at a time.
const RECORD_ROWS: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Parquet,
    ArrowFile,
    ArrowStream,
}

pub(super) struct ColumnarTable {
    stored: Stored,
    format: Format,
    names: Names,
    schema: Arc<ArrowSchema>,
    parquet: Option<Arc<FileMetadata>>,
}

/// Reads some rows, and gives how many came before them, their number, and their columns.
type Batch = Box<dyn FnOnce() -> PolarsResult<(usize, usize, Vec<Series>)> + Send>;
type Batches = Box<dyn Iterator<Item = Batch> + Send>;

impl Format {
    fn name(self) -> &'static str {
        if self == Self::Parquet { "Parquet" } else { "Arrow" }
    }

    fn read_schema(
        self,
        file: File,
    ) -> PolarsResult<(Arc<ArrowSchema>, Option<Arc<FileMetadata>>)> {
        Ok(match self {
            Self::Parquet => {
                let mut reader = ParquetReader::new(file);
                let mut schema = reader.schema()?;
                let metadata = arrow_types::mark_byte_types(
                    Arc::make_mut(&mut schema),
                    reader.get_metadata()?,
                );
                (schema, Some(Arc::new(metadata)))
            }
            Self::ArrowFile => (ipc::read_file_metadata(&mut BufReader::new(file))?.schema, None),
            Self::ArrowStream => {
                (Arc::new(ipc::read_stream_metadata(&mut BufReader::new(file))?.schema), None)
            }
        })
    }
}

/// `projection` ascends.
fn parquet_batches(
    file: File,
    metadata: Arc<FileMetadata>,
    projection: Vec<usize>,
    rows: usize,
) -> Batches {
    Box::new((0..metadata.num_rows).step_by(rows).map(move |first| {
        let (file, projection, metadata) = (file.try_clone(), projection.clone(), metadata.clone());
        Box::new(move || {
            if projection.is_empty() {
                return Ok((first, rows.min(metadata.num_rows - first), Vec::new()));
            }
            let mut reader = ParquetReader::new(file?);
            reader.set_metadata(metadata);
            let reader = reader.with_projection(Some(projection)).with_slice(Some((first, rows)));
            let frame = reader.read_parallel(ParallelStrategy::None).finish()?;
            Ok((first, frame.height(), frame.materialized_column_iter().cloned().collect()))
        }) as Batch
    }))
}

/// `projection` ascends.
fn arrow_batches(
    file: File,
    format: Format,
    projection: Vec<usize>,
    rows: usize,
) -> PolarsResult<Batches> {
    let mut file = BufReader::new(file);
    let mut stored: Box<dyn Iterator<Item = _> + Send> = if format == Format::ArrowFile {
        let mut metadata = ipc::read_file_metadata(&mut file)?;
        arrow_types::with_wide_decimals_as_bytes(Arc::make_mut(&mut metadata.schema));
        file.rewind()?;
        Box::new(ipc::FileReader::new(file, metadata, Some(projection), None))
    } else {
        let mut metadata = ipc::read_stream_metadata(&mut file)?;
        arrow_types::with_wide_decimals_as_bytes(&mut metadata.schema);
        let states = ipc::StreamReader::new(file, metadata, Some(projection));
        Box::new(states.map_while(|state| match state {
            Ok(ipc::StreamState::Some(batch)) => Some(Ok(batch)),
            Ok(ipc::StreamState::Waiting) => None,
            Err(cause) => Some(Err(cause)),
        }))
    };
    let (mut passed, mut has_failed) = (0, false);
    let next = move || -> Option<Vec<Batch>> {
        let batch = match guarded("Arrow", || stored.next().filter(|_| !has_failed).transpose()) {
            Ok(batch) => Arc::new(batch?),
            Err(cause) => {
                has_failed = true;
                return Some(vec![Box::new(move || polars_bail!(ComputeError: "{cause}"))]);
            }
        };
        let before = passed;
        passed += batch.len();
        let part = |first: usize| {
            let (batch, height) = (batch.clone(), rows.min(batch.len() - first));
            Box::new(move || {
                let arrays = batch.arrays().iter().map(|array| array.sliced(first, height));
                let columns = arrays.map(|array| arrow_types::to_series(&*array));
                Ok((before + first, height, columns.collect::<PolarsResult<Vec<_>>>()?))
            }) as Batch
        };
        Some((0..batch.len()).step_by(rows).map(part).collect())
    };
    Ok(Box::new(std::iter::from_fn(next).flatten()))
}

impl ColumnarTable {
    pub(super) fn open(stored: Stored, format: Format) -> Result<Self> {
        let stored = match format {
            Format::Parquet => stored,
            // A file is a stream after eight bytes that name the format.
            Format::ArrowFile => without_empty_buffers(stored, 8)?,
            Format::ArrowStream => without_empty_buffers(stored, 0)?,
        };
        let file = stored.open()?;
        let (schema, parquet) = guarded(format.name(), || format.read_schema(file))?;
        check_width(schema.len())?;
        let names = Names::distinct(schema.iter_names().map(ToString::to_string));
        Ok(Self { stored, format, names, schema, parquet })
    }

    fn kind(&self, column: usize) -> Option<&ArrowDataType> {
        self.schema.get_at_index(column).map(|(_, field)| &field.dtype)
    }

    /// Batches of distinct `columns`, in their order.
    fn batches(
        &self,
        columns: Vec<usize>,
        rows: usize,
    ) -> Result<impl Iterator<Item = Batch> + Send> {
        let storage = |column: usize| {
            self.kind(column)
                .map_or(Storage::Unreadable, |kind| Storage::of(kind, self.parquet.is_some()))
        };
        let mut projection = columns.clone();
        projection.retain(|&column| storage(column) != Storage::Unreadable);
        projection.sort_unstable();
        let source = |&column: &usize| (storage(column), projection.binary_search(&column).ok());
        let sources: Arc<[_]> = columns.iter().map(source).collect();
        let file = self.stored.open()?;
        let stored = match &self.parquet {
            Some(metadata) => parquet_batches(file, metadata.clone(), projection, rows),
            None => guarded("Arrow", || arrow_batches(file, self.format, projection, rows))?,
        };
        Ok(stored.map(move |batch| {
            let sources = sources.clone();
            Box::new(move || {
                let (first, height, stored) = batch()?;
                let finish = |&(storage, place): &(Storage, Option<usize>)| {
                    storage.finish(place.and_then(|place| stored.get(place)), height)
                };
                Ok((first, height, sources.iter().map(finish).collect::<PolarsResult<Vec<_>>>()?))
            }) as Batch
        }))
    }

    /// Whether each row is a series, with a start and a list of values.
    pub(super) fn holds_records(&self, config: &DataConfig) -> bool {
        let target =
            target_position(self.names.iter(), config).and_then(|column| self.kind(column));
        matches!(target, Some(ArrowDataType::List(_) | ArrowDataType::LargeList(_)))
            && self.names.iter().any(|name| plain(name) == "start")
    }

    /// Shows `take` each record, with its row.
    pub(super) fn read_records(
        &self,
        mut take: impl FnMut(u64, Record) -> Result<()>,
    ) -> Result<()> {
        for batch in self.batches((0..self.names.len()).collect(), RECORD_ROWS)? {
            let (first, height, mut columns) = guarded(self.format.name(), || {
                let (first, height, columns) = batch()?;
                let values =
                    columns.iter().map(|own| arrow_types::to_values(own).map(Vec::into_iter));
                PolarsResult::Ok((first, height, values.collect::<PolarsResult<Vec<_>>>()?))
            })?;
            for row in first + 1..=first + height {
                let values = columns.iter_mut().filter_map(Iterator::next);
                take(
                    row as u64,
                    Record { fields: self.names.iter().cloned().zip(values).collect() },
                )?;
            }
        }
        Ok(())
    }
}

impl Table for ColumnarTable {
    fn names(&self) -> &Names {
        &self.names
    }

    fn slices(&self, columns: Vec<usize>, rows: usize) -> Result<Jobs<'_>> {
        Ok(Box::new(self.batches(columns, rows)?.map(move |batch| {
            let read = || batch().and_then(|(first, _, own)| arrow_types::to_slice(first, &own));
            Box::new(move || guarded(self.format.name(), read)) as Job
        })))
    }

    fn holds_numbers(&self, column: usize) -> bool {
        use ArrowDataType::{Float32, Float64, Int16, Int32, Int64};
        matches!(self.kind(column), Some(Float32 | Float64 | Int16 | Int32 | Int64))
    }

    fn zone(&self, column: usize) -> Option<String> {
        match self.kind(column)? {
            ArrowDataType::Timestamp(_, zone) => zone.as_ref().map(ToString::to_string),
            _ => None,
        }
    }
}
