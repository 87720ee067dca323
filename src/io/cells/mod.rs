//! What single cells mean.

pub(super) mod names;
pub(super) mod number;
pub(super) mod numeric_time;
pub(super) mod written_time;

use std::fmt::{self, Write};
use std::hash::{Hash, Hasher};

use number::{Decimal, MissingValues, Number};

use crate::panel::DataConfig;
use crate::time::Time;

/// A cell of any format. Text is trimmed and never empty. A NaN is unlike any other cell.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Cell<S> {
    #[default]
    Blank,
    Text(S),
    Integer(i64),
    Number(f64),
    Time(Time),
}

pub(super) type OwnedCell = Cell<Box<str>>;

impl<S> Cell<S> {
    fn map<'a, T>(&'a self, text: impl FnOnce(&'a S) -> T) -> Cell<T> {
        match self {
            Self::Blank => Cell::Blank,
            Self::Text(own) => Cell::Text(text(own)),
            Self::Integer(value) => Cell::Integer(*value),
            Self::Number(value) => Cell::Number(*value),
            Self::Time(time) => Cell::Time(*time),
        }
    }

    pub(super) fn is_blank(&self) -> bool {
        matches!(self, Self::Blank)
    }
}

impl<'a> Cell<&'a str> {
    #[inline(always)]
    pub(super) fn from_text(text: &'a str) -> Self {
        let is_plain = |byte: &u8| byte.is_ascii_graphic() && *byte != b'"';
        if text.as_bytes().first().is_some_and(is_plain)
            && text.as_bytes().last().is_some_and(is_plain)
        {
            Self::Text(text)
        } else {
            Self::from_untrimmed(text)
        }
    }

    fn from_untrimmed(text: &'a str) -> Self {
        // Exports write ="007" to keep a spreadsheet from dropping the zeros.
        let text =
            text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'));
        let text = text
            .strip_prefix("=\"")
            .and_then(|rest| rest.strip_suffix('"'))
            .filter(|inner| !inner.contains('"'))
            .unwrap_or(text);
        if text.is_empty() { Self::Blank } else { Self::Text(text) }
    }

    pub(super) fn owned(self) -> OwnedCell {
        self.map(|&text| text.into())
    }

    #[inline]
    pub(super) fn append_to(self, out: &mut String) {
        match self {
            Self::Text(text) => out.push_str(text),
            // Writing to a string can't fail.
            other => write!(out, "{other}").unwrap_or(()),
        }
    }

    /// The value of a number written with no grouping and a decimal point.
    pub(super) fn plain_number(self) -> Option<f64> {
        match self {
            Self::Text(text) => text.parse().ok(),
            Self::Integer(value) => Some(value as f64),
            Self::Number(value) => Some(value),
            Self::Blank | Self::Time(_) => None,
        }
        .filter(|value: &f64| value.is_finite())
    }
}

impl Eq for Cell<&str> {}

impl Hash for Cell<&str> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match *self {
            Self::Blank => {}
            Self::Text(text) => state.write(text.as_bytes()),
            Self::Integer(value) | Self::Time(Time { local: value, .. }) => value.hash(state),
            // Adding zero gives both zeros one sign.
            Self::Number(value) => (value + 0.0).to_bits().hash(state),
        }
    }
}

impl OwnedCell {
    pub(super) fn borrowed(&self) -> Cell<&str> {
        self.map(|text| &**text)
    }
}

impl<S: fmt::Display> fmt::Display for Cell<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Blank => Ok(()),
            Self::Text(text) => text.fmt(f),
            Self::Integer(value) => value.fmt(f),
            Self::Number(value) => value.fmt(f),
            Self::Time(time) => time.fmt(f),
        }
    }
}

/// What a cell looks like, before its column's conventions are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Missing,
    Date,
    Number,
    Text,
}

pub(super) struct Classifier<'a> {
    missing: MissingValues,
    date_format: Option<&'a str>,
}

impl<'a> Classifier<'a> {
    pub(super) fn new(config: &'a DataConfig) -> Self {
        Self {
            missing: MissingValues::new(&config.missing_values),
            date_format: config.date_format.as_deref(),
        }
    }

    pub(super) fn kind(&self, cell: Cell<&str>) -> Kind {
        let fits_format = |text| {
            self.date_format.is_some_and(|format| written_time::with_format(format, text).is_some())
        };
        let readings = || {
            [Decimal::Point, Decimal::Comma]
                .map(|decimal| number::read(cell, decimal, &self.missing))
        };
        match cell {
            Cell::Time(_) => Kind::Date,
            _ if readings().contains(&Number::Missing) => Kind::Missing,
            _ if readings() != [Number::Bad; 2] => Kind::Number,
            Cell::Text(text)
                if fits_format(text)
                    || written_time::parse(text).is_some_and(|written| written.is_possible()) =>
            {
                Kind::Date
            }
            _ => Kind::Text,
        }
    }

    /// The kind of at least half of the cells that aren't missing.
    pub(super) fn usual_kind<'c>(&self, cells: impl Iterator<Item = Cell<&'c str>>) -> Kind {
        let kinds: Vec<Kind> =
            cells.map(|cell| self.kind(cell)).filter(|&kind| kind != Kind::Missing).collect();
        let is_usual =
            |kind: &Kind| 2 * kinds.iter().filter(|&other| other == kind).count() >= kinds.len();
        if kinds.is_empty() {
            Kind::Missing
        } else {
            [Kind::Date, Kind::Number].into_iter().find(is_usual).unwrap_or(Kind::Text)
        }
    }
}
