//! From Arrow's types to cells, including those that polars, as built here, has no type for.

use half::f16;
use polars::io::parquet::read::FileMetadata;
use polars::prelude::*;
use polars_arrow::array::{Array, BinaryArray, FixedSizeBinaryArray, Int64Array};
use polars_arrow::datatypes::ExtensionType;
use polars_arrow::types::{NativeType, i256};
use polars_parquet::parquet::metadata::SchemaDescriptor;
use polars_parquet::parquet::schema::types::{ParquetType, PhysicalType, PrimitiveLogicalType};

use super::table::{Column, Slice};
use crate::io::cell::{Cell, NESTED};
use crate::io::record::Value;
use crate::time::civil::{self, Date};
use crate::time::{DAY, Freq, Notation, Unit};

const UUID: &str = "arrow.uuid";

/// How a column's values become a series.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Storage {
    Plain,
    /// A struct, a map or the like. It is never read, and its cells say that they are nested.
    Unreadable,
    /// 16-bit floats, which Parquet gives as pairs of bytes.
    Halves,
    Uuids,
    /// Decimals of over 128 bits, as bytes, with `scale` digits after the point.
    WideDecimals {
        scale: usize,
        is_big_endian: bool,
    },
    /// A pandas `Period`: a count of this frequency's periods since 1970.
    Periods(Freq),
}

fn is_readable(kind: &ArrowDataType) -> bool {
    use ArrowDataType::*;
    match kind {
        List(inner) | LargeList(inner) => is_readable(&inner.dtype),
        Struct(_) | Map(..) | FixedSizeList(..) | Union(_) | Extension(_) | Interval(_)
        | Float16 => false,
        _ => true,
    }
}

/// Multiples are counted in their unit.
fn period_unit(metadata: &str) -> Option<Freq> {
    let metadata: serde_json::Value = serde_json::from_str(metadata).ok()?;
    let name = metadata["freq"].as_str()?.trim_start_matches(|c: char| c.is_ascii_digit());
    name.parse().ok()
}

impl Storage {
    pub(super) fn of(kind: &ArrowDataType, is_parquet: bool) -> Self {
        match kind {
            ArrowDataType::Extension(extension) if extension.name == "pandas.period" => extension
                .metadata
                .as_deref()
                .and_then(period_unit)
                .map_or(Self::Unreadable, Self::Periods),
            ArrowDataType::Extension(extension) if extension.name == UUID => Self::Uuids,
            ArrowDataType::Decimal256(_, scale) => {
                Self::WideDecimals { scale: *scale, is_big_endian: is_parquet }
            }
            ArrowDataType::Float16 => Self::Halves,
            kind if is_readable(kind) => Self::Plain,
            _ => Self::Unreadable,
        }
    }

    /// `stored` is absent for an unreadable column.
    pub(super) fn finish(self, stored: Option<&Series>, rows: usize) -> PolarsResult<Series> {
        match (self, stored) {
            (Self::Halves, Some(stored)) if let Ok(pairs) = stored.binary() => {
                let half =
                    |pair: Option<&[u8]>| Some(f16::from_le_bytes(pair?.try_into().ok()?).to_f64());
                Ok(pairs.iter().map(half).collect::<Float64Chunked>().into_series())
            }
            (Self::Uuids, Some(stored)) => {
                let texts = stored.binary()?.iter().map(|bytes| uuid(bytes?));
                Ok(texts.collect::<StringChunked>().into_series())
            }
            (Self::WideDecimals { scale, is_big_endian }, Some(stored)) => {
                let digits =
                    stored.binary()?.iter().map(|bytes| wide_integer(bytes?, is_big_endian));
                // Whole ones may be ids with more digits than a float holds.
                if scale == 0 {
                    return Ok(digits.collect::<StringChunked>().into_series());
                }
                let numbers = digits.map(|digits| format!("{}e-{scale}", digits?).parse().ok());
                Ok(numbers.collect::<Float64Chunked>().into_series())
            }
            (Self::Plain | Self::Halves, Some(stored)) => Ok(stored.clone()),
            (Self::Periods(freq), Some(stored)) => {
                let start = |count: Option<i64>| {
                    Some(1000 * period_start(freq, count.filter(|&count| fits(freq, count))?))
                };
                let starts: Int64Chunked = stored.i64()?.iter().map(start).collect();
                Ok(starts.into_datetime(TimeUnit::Milliseconds, None).into_series())
            }
            _ => Ok(Series::new("".into(), vec![NESTED; rows])),
        }
    }
}

fn uuid(bytes: &[u8]) -> Option<String> {
    let hex = format!("{:032x}", u128::from_be_bytes(bytes.try_into().ok()?));
    Some([0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &hex[group]).join("-"))
}

/// The digits of an integer in two's complement.
fn wide_integer(bytes: &[u8], is_big_endian: bool) -> Option<String> {
    if !is_big_endian {
        return Some(i256::from_le_bytes(bytes.try_into().ok()?).to_string());
    }
    let mut whole = [if *bytes.first()? < 0x80 { 0 } else { 0xFF }; 32];
    whole[32usize.checked_sub(bytes.len())?..].copy_from_slice(bytes);
    Some(i256::from_be_bytes(whole).to_string())
}

/// Has polars read an Arrow file's widest decimals as the bytes that they are laid out as.
pub(super) fn with_wide_decimals_as_bytes(schema: &mut ArrowSchema) {
    let wide = schema
        .iter_values_mut()
        .filter(|field| matches!(field.dtype, ArrowDataType::Decimal256(..)));
    wide.for_each(|field| field.dtype = ArrowDataType::FixedSizeBinary(32));
}

/// Writes into `schema` the types that polars takes for bytes, or would fail on. It gives `metadata` as
/// polars is to read it: with those as bytes, and without Arrow's own schema, so that every column has a
/// type that Parquet knows.
pub(super) fn mark_byte_types(schema: &mut ArrowSchema, metadata: &FileMetadata) -> FileMetadata {
    let mut fields = metadata.schema().fields().to_vec();
    for field in &mut fields {
        let ParquetType::PrimitiveType(stored) = field else { continue };
        let Some(field) = schema.get_mut(&stored.field_info.name) else { continue };
        field.dtype = match (stored.logical_type, stored.physical_type) {
            (Some(PrimitiveLogicalType::Float16), _) => ArrowDataType::Float16,
            (Some(PrimitiveLogicalType::Uuid), _) => {
                let inner = ArrowDataType::FixedSizeBinary(16);
                ArrowDataType::Extension(Box::new(ExtensionType {
                    name: UUID.into(),
                    inner,
                    metadata: None,
                }))
            }
            (
                Some(PrimitiveLogicalType::Decimal(digits, scale)),
                PhysicalType::FixedLenByteArray(17..),
            ) => {
                (stored.logical_type, stored.converted_type) = (None, None);
                ArrowDataType::Decimal256(digits, scale)
            }
            // Stored narrowly, it reads as any other decimal.
            (_, _) if let ArrowDataType::Decimal256(digits, scale) = field.dtype => {
                ArrowDataType::Decimal(digits, scale)
            }
            _ => continue,
        };
    }
    let schema_descr = SchemaDescriptor::new(metadata.schema().name().into(), fields);
    FileMetadata { key_value_metadata: None, schema_descr, ..metadata.clone() }
}

/// Whether the period lies within some thousands of years.
fn fits(freq: Freq, count: i64) -> bool {
    freq.seconds().is_some_and(|seconds| (seconds * count as f64).abs() < 3e11)
}

/// In seconds since 1970.
fn period_start(freq: Freq, count: i64) -> i64 {
    DAY * match freq.unit {
        Unit::Second | Unit::Step => return count * freq.count,
        // Week 1 begins on Monday 1969-12-29 if weeks end on Sundays, and later for a later end.
        Unit::Day if freq.is_weekly() => 7 * (count - 1) - 3 + (freq.anchor.unwrap_or(6) + 1) % 7,
        Unit::Day => count,
        Unit::BusinessDay => civil::from_business_days(count + 3),
        Unit::Month => Date::in_month(12 * 1970 + count * freq.count + freq.fiscal_shift, 1).days(),
    }
}

/// An array of an Arrow file, with periods as plain integers, and any zone as UTC.
pub(super) fn to_series(array: &dyn Array) -> PolarsResult<Series> {
    if let Some(fixed) = array.as_any().downcast_ref::<FixedSizeBinaryArray>() {
        return Series::from_arrow("".into(), fixed.iter().collect::<BinaryArray<i64>>().boxed());
    }
    let simpler = match array.dtype() {
        ArrowDataType::Timestamp(unit, Some(_)) => {
            Some(ArrowDataType::Timestamp(*unit, Some("UTC".into())))
        }
        ArrowDataType::Extension(_) => Some(ArrowDataType::Int64),
        _ => None,
    };
    let retyped = simpler
        .zip(array.as_any().downcast_ref::<Int64Array>())
        .map(|(kind, array)| array.clone().to(kind).boxed());
    Series::from_arrow("".into(), retyped.unwrap_or_else(|| array.to_boxed()))
}

fn to_column(series: &Series) -> PolarsResult<Column> {
    let integers =
        || PolarsResult::Ok(series.to_physical_repr().cast(&DataType::Int64)?.i64()?.clone());
    let nested = Column::Constant(Cell::Text(NESTED.into()));
    Ok(match series.dtype() {
        DataType::Date => Column::Times(integers()?, (DAY, 1), Notation::Date),
        DataType::Datetime(unit, zone) => {
            let per_second = match unit {
                TimeUnit::Milliseconds => 1_000,
                TimeUnit::Microseconds => 1_000_000,
                TimeUnit::Nanoseconds => 1_000_000_000,
            };
            let notation = if zone.is_some() { Notation::Offset(0) } else { Notation::Clock };
            Column::Times(integers()?, (1, per_second), notation)
        }
        kind if kind.is_integer() && *kind != DataType::UInt64 => Column::Integers(integers()?),
        DataType::Binary => {
            let text = |bytes: &[u8]| match str::from_utf8(bytes) {
                Ok(text) if !text.contains(char::is_control) => text.to_owned(),
                _ => bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
            };
            Column::Text(series.binary()?.iter().map(|bytes| bytes.map(text)).collect())
        }
        // Whole decimals may be ids with more digits than a float holds, so they become text.
        kind if kind.is_float() || matches!(kind, DataType::Decimal(_, 1..)) => {
            Column::Numbers(series.cast(&DataType::Float64)?.f64()?.clone())
        }
        kind if kind.is_nested() => nested,
        _ => {
            let text = series.cast(&DataType::String);
            text.and_then(|text| Ok(Column::Text(text.str()?.clone()))).unwrap_or(nested)
        }
    })
}

/// `before` counts the file's rows before these.
pub(super) fn to_slice(before: usize, columns: &[Series]) -> PolarsResult<Slice> {
    Ok(Slice {
        first_row: before as u64 + 1,
        len: columns.first().map_or(0, |series| series.len()),
        columns: columns.iter().map(to_column).collect::<PolarsResult<_>>()?,
        flaws: Vec::new(),
    })
}

/// Each row's value, as a record's field.
pub(super) fn to_values(series: &Series) -> PolarsResult<Vec<Value>> {
    let Ok(lists) = series.list() else {
        let column = to_column(series)?;
        return Ok(column
            .cells(series.len())
            .into_iter()
            .map(|cell| Value::One(cell.owned()))
            .collect());
    };
    let array = |row: usize| match lists.get_as_series(row) {
        Some(items) => Ok(Value::array_of(to_values(&items)?)),
        None => Ok(Value::BLANK),
    };
    (0..lists.len()).map(array).collect()
}
