//! Gathers rows into polars' columns. The first row fixes their types.

use std::io;

use polars::prelude::*;

use crate::time::{DAY, Notation, Time};

#[derive(Clone, Copy)]
pub(crate) enum Value<'a> {
    /// Empty text is blank.
    Text(&'a str),
    Time(Time),
    Count(Option<usize>),
    /// NaN is blank.
    Number(f64),
    Flag(bool),
}

enum Gathered {
    Text(Vec<Option<PlSmallStr>>),
    /// Days, milliseconds or step numbers, as the notation has it.
    Times(Vec<i64>, Notation),
    Counts(Vec<Option<i64>>),
    Numbers(Vec<Option<f64>>),
    Flags(Vec<bool>),
}

impl Gathered {
    fn push(&mut self, value: Value) -> io::Result<()> {
        match (self, value) {
            (Self::Text(all), Value::Text(text)) => {
                all.push((!text.is_empty()).then(|| text.into()))
            }
            (Self::Text(all), Value::Time(time)) => all.push(Some(time.to_string().into())),
            (Self::Times(all, Notation::Step), Value::Time(time)) => all.push(time.local),
            (Self::Times(all, Notation::Date), Value::Time(time))
                if time.notation == Notation::Date =>
            {
                all.push(time.local.div_euclid(DAY))
            }
            (Self::Times(all, Notation::Clock | Notation::Offset(_)), Value::Time(time)) => {
                all.push(1000 * time.instant())
            }
            (Self::Counts(all), Value::Count(count)) => all.push(count.map(|count| count as i64)),
            (Self::Numbers(all), Value::Number(number)) => {
                all.push(number.is_finite().then_some(number))
            }
            (Self::Flags(all), Value::Flag(flag)) => all.push(flag),
            _ => {
                return Err(io::Error::other(
                    "some series have dates and others times of day, which one column can't hold; write CSV",
                ));
            }
        }
        Ok(())
    }

    fn take(&mut self, zone: Option<&str>) -> PolarsResult<Series> {
        Ok(match self {
            Self::Text(all) => all.drain(..).collect::<StringChunked>().into_series(),
            Self::Counts(all) => all.drain(..).collect::<Int64Chunked>().into_series(),
            Self::Numbers(all) => all.drain(..).collect::<Float64Chunked>().into_series(),
            Self::Flags(all) => all.drain(..).collect::<BooleanChunked>().into_series(),
            Self::Times(all, notation) => {
                let counts = Int64Chunked::from_vec(PlSmallStr::EMPTY, std::mem::take(all));
                let zone = matches!(notation, Notation::Offset(_)).then(|| zone.unwrap_or("UTC"));
                match notation {
                    Notation::Step => counts.into_series(),
                    Notation::Date => counts.cast(&DataType::Int32)?.into_date(),
                    _ => counts
                        .into_datetime(TimeUnit::Milliseconds, TimeZone::opt_try_new(zone)?)
                        .into_series(),
                }
            }
        })
    }
}

#[derive(Default)]
pub(super) struct Columns {
    /// The IANA zone of times that have an offset; without one they are stored in UTC.
    pub(super) zone: Option<String>,
    /// As text, each time keeps its own notation and offset.
    has_times_as_text: bool,
    names: Vec<String>,
    columns: Vec<Gathered>,
    pub(super) rows: usize,
}

impl Columns {
    pub(super) fn new(names: Vec<String>, has_times_as_text: bool) -> Self {
        Self { names, has_times_as_text, ..Self::default() }
    }

    pub(super) fn push(&mut self, row: &[Value]) -> io::Result<()> {
        let empty = |value: &Value| match value {
            Value::Time(time) if time.notation == Notation::Step || !self.has_times_as_text => {
                Gathered::Times(Vec::new(), time.notation)
            }
            Value::Text(_) | Value::Time(_) => Gathered::Text(Vec::new()),
            Value::Count(_) => Gathered::Counts(Vec::new()),
            Value::Number(_) => Gathered::Numbers(Vec::new()),
            Value::Flag(_) => Gathered::Flags(Vec::new()),
        };
        if self.columns.is_empty() {
            self.columns = row.iter().map(empty).collect();
        }
        self.rows += 1;
        self.columns.iter_mut().zip(row).try_for_each(|(column, &value)| column.push(value))
    }

    /// The rows since the last call.
    pub(super) fn take(&mut self) -> PolarsResult<DataFrame> {
        self.columns.resize_with(self.names.len(), || Gathered::Text(Vec::new()));
        let named = self.columns.iter_mut().zip(&self.names);
        let columns = named.map(|(column, name)| {
            Ok(column.take(self.zone.as_deref())?.with_name(name.into()).into_column())
        });
        DataFrame::new(std::mem::take(&mut self.rows), columns.collect::<PolarsResult<_>>()?)
    }
}
