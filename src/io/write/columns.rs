//! Gathers rows into polars' columns. The first row fixes their types.

use std::io;

use polars::prelude::*;

use super::table::Value;
use crate::time::{DAY, Notation, Time};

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
                    "some series have dates and others times of day, which one column can't hold; write CSV",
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

pub(super) struct Columns {
    /// The IANA zone of times that have an offset; without one they are stored in UTC.
    pub(super) zone: Option<String>,
    names: Vec<String>,
    columns: Vec<Gathered>,
    pub(super) rows: usize,
}

impl Columns {
    pub(super) fn new(names: Vec<String>) -> Self {
        Self { zone: None, names, columns: Vec::new(), rows: 0 }
    }

    pub(super) fn push(&mut self, row: &[Value]) -> io::Result<()> {
        if self.columns.is_empty() {
            self.columns = row.iter().map(Gathered::like).collect();
        }
        self.rows += 1;
        self.columns.iter_mut().zip(row).try_for_each(|(column, &value)| column.push(value))
    }

    /// The rows since the last call.
    pub(super) fn take(&mut self) -> PolarsResult<DataFrame> {
        self.columns.resize_with(self.names.len(), || Gathered::Text(Vec::new()));
        let named = self.columns.iter_mut().zip(&self.names);
        let columns = named.map(|(column, name)| column.take(name, self.zone.as_deref()));
        DataFrame::new(std::mem::take(&mut self.rows), columns.collect::<PolarsResult<_>>()?)
    }
}
