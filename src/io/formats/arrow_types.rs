//! The Arrow types that other tools write and that polars, as built here, has no type for.

use half::f16;
use polars::io::parquet::read::FileMetadata;
use polars::prelude::*;
use polars_arrow::array::{Array, Int64Array};
use polars_parquet::parquet::schema::types::{ParquetType, PrimitiveLogicalType};

use crate::time::civil::{self, Date};
use crate::time::{DAY, Freq, Unit};

/// How a column's values become a series.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Storage {
    Plain,
    /// A struct, a map or the like. It is never read, and its cells say that they are nested.
    Unreadable,
    /// 16-bit floats, which Parquet gives as pairs of bytes.
    Halves,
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

/// Multiples are counted in their unit. Fiscal years are left out, since they start at no fixed offset.
fn period_unit(metadata: &str) -> Option<Freq> {
    let metadata: serde_json::Value = serde_json::from_str(metadata).ok()?;
    let name = metadata["freq"].as_str()?.trim_start_matches(|c: char| c.is_ascii_digit());
    let freq: Freq = name.parse().ok()?;
    (freq.unit != Unit::Month || !name.contains('-') || name.ends_with("-DEC")).then_some(freq)
}

impl Storage {
    pub(super) fn of(kind: &ArrowDataType) -> Self {
        match kind {
            ArrowDataType::Extension(extension) if extension.name == "pandas.period" => extension
                .metadata
                .as_deref()
                .and_then(period_unit)
                .map_or(Self::Unreadable, Self::Periods),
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
            (Self::Plain | Self::Halves, Some(stored)) => Ok(stored.clone()),
            (Self::Periods(freq), Some(stored)) => {
                let start = |count: Option<i64>| {
                    Some(1000 * period_start(freq, count.filter(|&count| fits(freq, count))?))
                };
                let starts: Int64Chunked = stored.i64()?.iter().map(start).collect();
                Ok(starts.into_datetime(TimeUnit::Milliseconds, None).into_series())
            }
            _ => Ok(Series::new("".into(), vec![super::columnar::NESTED; rows])),
        }
    }
}

/// Where a Parquet file carries no Arrow schema, polars takes its 16-bit floats for bytes.
pub(super) fn mark_halves(schema: &mut ArrowSchema, metadata: &FileMetadata) {
    for stored in metadata.schema().fields() {
        if let ParquetType::PrimitiveType(stored) = stored
            && stored.logical_type == Some(PrimitiveLogicalType::Float16)
            && let Some(field) = schema.get_mut(&stored.field_info.name)
        {
            field.dtype = ArrowDataType::Float16;
        }
    }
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
        Unit::Month => Date::in_month(12 * 1970 + count * freq.count, 1).days(),
    }
}

/// An array of an Arrow file, with periods as plain integers, and any zone as UTC.
pub(super) fn to_series(array: &dyn Array) -> PolarsResult<Series> {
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
