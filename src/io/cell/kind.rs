//! Tells dates, numbers and text apart.

use crate::io::cell::Cell;
use crate::io::cell::number::{self, Decimal, MissingValues, Number};
use crate::panel::DataConfig;
use crate::time::written;

/// What a cell looks like, before its column's conventions are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Missing,
    Date,
    Number,
    Text,
}

impl Kind {
    /// The kind of at least half of those that aren't missing.
    pub(crate) fn usual(kinds: impl Iterator<Item = Self>) -> Self {
        let kinds: Vec<Self> = kinds.filter(|&kind| kind != Self::Missing).collect();
        let is_usual =
            |kind: &Self| 2 * kinds.iter().filter(|&other| other == kind).count() >= kinds.len();
        if kinds.is_empty() {
            Self::Missing
        } else {
            [Self::Date, Self::Number].into_iter().find(is_usual).unwrap_or(Self::Text)
        }
    }
}

pub(crate) struct Classifier<'a> {
    missing: MissingValues,
    date_format: Option<&'a str>,
}

impl<'a> Classifier<'a> {
    pub(crate) fn new(config: &'a DataConfig) -> Self {
        Self { missing: MissingValues::of(config), date_format: config.date_format.as_deref() }
    }

    pub(crate) fn kind(&self, cell: Cell<&str>) -> Kind {
        let fits_format = |text| {
            self.date_format.is_some_and(|format| written::with_format(format, text).is_some())
        };
        let readings = [Decimal::Point, Decimal::Comma]
            .map(|decimal| number::read(cell, decimal, &self.missing));
        match cell {
            Cell::Time(_) => Kind::Date,
            _ if readings.contains(&Number::Missing) => Kind::Missing,
            _ if readings != [Number::Bad; 2] => Kind::Number,
            Cell::Text(text)
                if fits_format(text)
                    || written::parse(text).is_some_and(|written| written.is_possible()) =>
            {
                Kind::Date
            }
            _ => Kind::Text,
        }
    }
}
