//! Parquet and Arrow, read by polars a slice at a time.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufReader, Seek};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use polars::io::parquet::read::FileMetadata;
use polars::prelude::*;
use polars_arrow::io::ipc::read as ipc;
use serde_json::Value;

use super::arrow_types::{self, Storage};
use super::source::{Opened, Stored};
use super::{Column, Record, Slice, Slices, Table, record};
use crate::error::{Result, error};
use crate::io::cells::{Cell, names};
use crate::panel::DataConfig;
use crate::time::{DAY, Notation, Time};

/// Cells in a slice of Parquet.
const SLICE_CELLS: usize = 1 << 19;
const START_ROWS: usize = 2048;
const RECORD_ROWS: usize = 1024;
/// What a cell says that holds no single value.
pub(in crate::io) const NESTED: &str = "(a value of a type that can't be read)";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Parquet,
    ArrowFile,
    ArrowStream,
}

/// Runs another crate's reader, which may panic on a damaged file.
pub(super) fn guarded<T, E: Display>(
    format: &str,
    read: impl FnOnce() -> Result<T, E>,
) -> Result<T> {
    let cause = match catch_unwind(AssertUnwindSafe(read)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(cause)) => cause.to_string(),
        Err(_) => "its contents contradict each other".to_owned(),
    };
    Err(error!(
        Data,
        "this is not valid {format} ({}); export it again",
        cause.lines().next().unwrap_or("")
    ))
}

/// A polars column in one of the types that cells have.
pub(in crate::io) enum TypedColumn {
    Text(StringChunked),
    Integers(Int64Chunked),
    Numbers(Float64Chunked),
    /// Each is multiplied by the first factor and divided by the second to give seconds.
    Times(Int64Chunked, (i64, i64), Notation),
    Nested(usize),
}

impl TypedColumn {
    pub(super) fn new(series: &Series) -> PolarsResult<Self> {
        let integers =
            || PolarsResult::Ok(series.to_physical_repr().cast(&DataType::Int64)?.i64()?.clone());
        Ok(match series.dtype() {
            DataType::Date => Self::Times(integers()?, (DAY, 1), Notation::Date),
            DataType::Datetime(unit, zone) => {
                let per_second = match unit {
                    TimeUnit::Milliseconds => 1_000,
                    TimeUnit::Microseconds => 1_000_000,
                    TimeUnit::Nanoseconds => 1_000_000_000,
                };
                Self::Times(
                    integers()?,
                    (1, per_second),
                    if zone.is_some() { Notation::Offset(0) } else { Notation::Clock },
                )
            }
            kind if kind.is_integer() && *kind != DataType::UInt64 => Self::Integers(integers()?),
            DataType::Binary => {
                let text = |bytes: &[u8]| match str::from_utf8(bytes) {
                    Ok(text) if !text.contains(char::is_control) => text.to_owned(),
                    _ => bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
                };
                Self::Text(series.binary()?.iter().map(|bytes| bytes.map(text)).collect())
            }
            // Whole decimals may be ids with more digits than a float holds, so they become text.
            kind if kind.is_float() || matches!(kind, DataType::Decimal(_, 1..)) => {
                Self::Numbers(series.cast(&DataType::Float64)?.f64()?.clone())
            }
            kind if kind.is_nested() => Self::Nested(series.len()),
            _ => series
                .cast(&DataType::String)
                .and_then(|text| Ok(Self::Text(text.str()?.clone())))
                .unwrap_or(Self::Nested(series.len())),
        })
    }

    pub(super) fn cells(&self) -> Vec<Cell<&str>> {
        fn collect<'a, T>(
            len: usize,
            values: impl Iterator<Item = Option<T>>,
            cell: impl Fn(T) -> Cell<&'a str>,
        ) -> Vec<Cell<&'a str>> {
            let mut cells = Vec::with_capacity(len);
            values.for_each(|value| cells.push(value.map_or(Cell::Blank, &cell)));
            cells
        }
        match self {
            Self::Text(values) => collect(values.len(), values.iter(), Cell::from_text),
            Self::Integers(values) => collect(values.len(), values.iter(), Cell::Integer),
            Self::Numbers(values) => collect(values.len(), values.iter(), |value| {
                if value.is_nan() { Cell::Blank } else { Cell::Number(value) }
            }),
            Self::Times(values, (times, over), notation) => {
                collect(values.len(), values.iter(), |value| {
                    Cell::Time(Time {
                        local: (value * times).div_euclid(*over),
                        notation: *notation,
                    })
                })
            }
            Self::Nested(len) => vec![Cell::Text(NESTED); *len],
        }
    }
}

struct ColumnarTable {
    stored: Stored,
    format: Format,
    names: Vec<String>,
    schema: Arc<ArrowSchema>,
    parquet: Option<Arc<FileMetadata>>,
}

/// Each has a number of rows, and the columns that were asked for.
type Frames<'a> = Box<dyn Iterator<Item = PolarsResult<(usize, Vec<Series>)>> + Send + 'a>;

impl Format {
    fn name(self) -> &'static str {
        if self == Self::Parquet { "Parquet" } else { "Arrow" }
    }
}

fn read_schema(
    file: File,
    format: Format,
) -> PolarsResult<(Arc<ArrowSchema>, Option<Arc<FileMetadata>>)> {
    Ok(match format {
        Format::Parquet => {
            let mut reader = ParquetReader::new(file);
            // Without Arrow's own schema, every column has a type that Parquet knows.
            let plain = FileMetadata {
                key_value_metadata: None,
                ..FileMetadata::clone(reader.get_metadata()?)
            };
            let mut schema = reader.schema()?;
            arrow_types::mark_halves(Arc::make_mut(&mut schema), &plain);
            (schema, Some(Arc::new(plain)))
        }
        Format::ArrowFile => (ipc::read_file_metadata(&mut BufReader::new(file))?.schema, None),
        Format::ArrowStream => {
            (Arc::new(ipc::read_stream_metadata(&mut BufReader::new(file))?.schema), None)
        }
    })
}

impl ColumnarTable {
    fn kind(&self, column: usize) -> Option<&ArrowDataType> {
        self.schema.get_at_index(column).map(|(_, field)| &field.dtype)
    }

    fn storage(&self, column: usize) -> Storage {
        self.kind(column).map_or(Storage::Unreadable, Storage::of)
    }

    /// `projection` ascends.
    fn frames(&self, file: File, projection: Vec<usize>, rows: usize) -> PolarsResult<Frames<'_>> {
        if let Some(metadata) = &self.parquet {
            let read = move |first| {
                let height = rows.min(metadata.num_rows - first);
                if projection.is_empty() {
                    return Ok((height, Vec::new()));
                }
                let mut reader = ParquetReader::new(file.try_clone()?);
                reader.set_metadata(metadata.clone());
                let reader = reader
                    .with_projection(Some(projection.clone()))
                    .with_slice(Some((first, rows)));
                let frame = reader.read_parallel(ParallelStrategy::None).finish()?;
                Ok((frame.height(), frame.materialized_column_iter().cloned().collect()))
            };
            return Ok(Box::new((0..metadata.num_rows).step_by(rows).map(read)));
        }
        let mut file = BufReader::new(file);
        let batches: Box<dyn Iterator<Item = _> + Send> = if self.format == Format::ArrowFile {
            let metadata = ipc::read_file_metadata(&mut file)?;
            file.rewind()?;
            Box::new(ipc::FileReader::new(file, metadata, Some(projection), None))
        } else {
            let metadata = ipc::read_stream_metadata(&mut file)?;
            Box::new(ipc::StreamReader::new(file, metadata, Some(projection)).map_while(|state| {
                match state {
                    Ok(ipc::StreamState::Some(batch)) => Some(Ok(batch)),
                    Ok(ipc::StreamState::Waiting) => None,
                    Err(cause) => Some(Err(cause)),
                }
            }))
        };
        Ok(Box::new(batches.flat_map(move |batch| match batch {
            Ok(batch) => {
                let slice = |first: usize| {
                    let height = rows.min(batch.len() - first);
                    let columns = batch
                        .arrays()
                        .iter()
                        .map(|array| arrow_types::to_series(&*array.sliced(first, height)));
                    Ok((height, columns.collect::<PolarsResult<_>>()?))
                };
                (0..batch.len()).step_by(rows).map(slice).collect()
            }
            Err(cause) => vec![Err(cause)],
        })))
    }

    /// Gives `convert` each slice's `columns`, and the number of its first row.
    fn read<'a, T: 'a>(
        &'a self,
        columns: Vec<usize>,
        rows: usize,
        convert: impl Fn(u64, Vec<Series>) -> PolarsResult<T> + Send + 'a,
    ) -> Result<impl Iterator<Item = Result<T>> + Send + 'a> {
        let file = self.stored.open()?;
        let mut projection = columns.clone();
        projection.retain(|&column| self.storage(column) != Storage::Unreadable);
        projection.sort_unstable();
        let mut frames =
            guarded(self.format.name(), || self.frames(file, projection.clone(), rows))?;
        let mut next_row = 1;
        let mut next = move || {
            let Some((height, stored)) = frames.next().transpose()? else { return Ok(None) };
            let column = |index: &usize| {
                self.storage(*index).finish(
                    projection.binary_search(index).ok().and_then(|place| stored.get(place)),
                    height,
                )
            };
            next_row += height as u64;
            convert(
                next_row - height as u64,
                columns.iter().map(column).collect::<PolarsResult<_>>()?,
            )
            .map(Some)
        };
        Ok(std::iter::from_fn(move || guarded(self.format.name(), &mut next).transpose()))
    }

    fn records(
        &self,
        [target, start]: [usize; 2],
        id: Option<usize>,
        config: &DataConfig,
    ) -> Result<Vec<Record>> {
        let convert = |first_row: u64, columns: Vec<Series>| {
            let targets =
                columns[target].strict_cast(&DataType::List(Box::new(DataType::Float64)))?;
            let (starts, ids) = (
                TypedColumn::new(&columns[start])?,
                id.map(|id| TypedColumn::new(&columns[id])).transpose()?,
            );
            let (starts, ids) = (starts.cells(), ids.as_ref().map(TypedColumn::cells));
            let record = |index: usize| {
                let values = targets.list()?.get_as_series(index);
                let values = values.as_ref().map(Series::f64).transpose()?;
                let record = Record {
                    row: first_row + index as u64,
                    id: ids.as_ref().map_or(Cell::Blank, |ids| ids[index].owned()),
                    start: starts[index].owned(),
                    target: values
                        .iter()
                        .flat_map(|values| values.iter())
                        .map(|value| value.unwrap_or(f64::NAN))
                        .collect(),
                    covariates: Vec::new(),
                    unused_fields: Vec::new(),
                };
                let field = |(place, column): (usize, &Series)| match place == target {
                    true => Ok(Value::Null),
                    false => column.get(index).map(to_json),
                };
                Ok((
                    record,
                    columns.iter().enumerate().map(field).collect::<PolarsResult<Vec<_>>>()?,
                ))
            };
            (0..starts.len()).map(record).collect::<PolarsResult<Vec<_>>>()
        };
        let mut records = Vec::new();
        for slice in self.read((0..self.names.len()).collect(), RECORD_ROWS, convert)? {
            for (mut record, values) in slice? {
                let row = record.row;
                record
                    .add_fields((&self.names, &values), config)
                    .map_err(|error| error.at(format!("row {row}")))?;
                records.push(record);
            }
        }
        Ok(records)
    }
}

fn to_json(value: AnyValue) -> Value {
    match value {
        AnyValue::Null => Value::Null,
        AnyValue::Boolean(flag) => flag.into(),
        AnyValue::List(items) => items.rechunk().iter().map(to_json).collect(),
        _ if value.dtype().is_integer() => value.extract::<i64>().into(),
        _ if value.dtype().is_float() => {
            let number = value.extract::<f64>().unwrap_or(f64::NAN);
            if number.is_infinite() { number.to_string().into() } else { number.into() }
        }
        _ => value.str_value().into(),
    }
}

impl Table for ColumnarTable {
    fn names(&self) -> &[String] {
        &self.names
    }

    fn slices(&self, columns: Vec<usize>, only_start: bool) -> Slices<'_> {
        let rows = if only_start {
            START_ROWS
        } else {
            (SLICE_CELLS / columns.len().max(1)).max(START_ROWS)
        };
        let convert = |first_row, columns: Vec<Series>| {
            let typed = columns.iter().map(|series| TypedColumn::new(series).map(Column::Polars));
            let len = columns.first().map_or(0, |series| series.len());
            Ok(Slice {
                first_row,
                len,
                columns: typed.collect::<PolarsResult<_>>()?,
                overlong: Vec::new(),
            })
        };
        match self.read(columns, rows, convert) {
            Ok(slices) => Box::new(slices),
            Err(error) => Box::new(std::iter::once(Err(error))),
        }
    }

    fn zone(&self, column: usize) -> Option<String> {
        match self.kind(column)? {
            ArrowDataType::Timestamp(_, zone) => zone.as_ref().map(ToString::to_string),
            _ => None,
        }
    }
}

pub(super) fn open(stored: Stored, format: Format, config: &DataConfig) -> Result<Opened> {
    let file = stored.open()?;
    let (schema, parquet) = guarded(format.name(), || read_schema(file, format))?;
    super::check_width(schema.len())?;
    let names = names::distinct(schema.iter_names().map(ToString::to_string));
    let table = ColumnarTable { stored, format, names, schema, parquet };
    let is_list = |column: usize| {
        matches!(table.kind(column), Some(ArrowDataType::List(_) | ArrowDataType::LargeList(_)))
    };
    match record::main_fields(&table.names, config) {
        [Some(target), Some(start), id] if is_list(target) => {
            table.records([target, start], id, config).map(Opened::Records)
        }
        _ => Ok(Opened::Table(Box::new(table))),
    }
}
