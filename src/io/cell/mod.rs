//! The cells of tables and records, and the numbers and names that people write in them.

pub(crate) mod date_order;
pub(crate) mod date_style;
pub(crate) mod hints;
pub(crate) mod kind;
pub(crate) mod names;
pub(crate) mod number;
pub(crate) mod numeric_time;
pub(crate) mod time_part;

use std::fmt;

use crate::time::Time;

/// What a cell says that holds no single value.
pub(crate) const NESTED: &str = "(a value of a type that can't be read)";

/// A cell of any format. Text is trimmed and never empty.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Cell<S> {
    #[default]
    Blank,
    Text(S),
    Integer(i64),
    Number(f64),
    Time(Time),
}

pub(crate) type OwnedCell = Cell<Box<str>>;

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

    pub(crate) fn from_number(number: f64) -> Self {
        if number.is_nan() { Self::Blank } else { Self::Number(number) }
    }

    pub(crate) fn is_blank(&self) -> bool {
        matches!(self, Self::Blank)
    }
}

impl<'a> Cell<&'a str> {
    #[inline(always)]
    pub(crate) fn from_text(text: &'a str) -> Self {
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

    pub(crate) fn owned(self) -> OwnedCell {
        self.map(|&text| text.into())
    }

    pub(crate) fn has_digits(self) -> bool {
        match self {
            Self::Blank => false,
            Self::Text(text) => text.contains(|c: char| c.is_ascii_digit()),
            Self::Integer(_) | Self::Number(_) | Self::Time(_) => true,
        }
    }

    /// The value of a number written with no grouping and a decimal point.
    pub(crate) fn plain_number(self) -> Option<f64> {
        match self {
            Self::Text(text) => text.parse().ok(),
            Self::Integer(value) => Some(value as f64),
            Self::Number(value) => Some(value),
            Self::Blank | Self::Time(_) => None,
        }
        .filter(|value: &f64| value.is_finite())
    }
}

impl OwnedCell {
    pub(crate) fn borrowed(&self) -> Cell<&str> {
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
