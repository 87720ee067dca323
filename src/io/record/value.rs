//! What a record's field holds.

use std::borrow::Cow;

use jiter::{Jiter, JiterError, Peek};

use crate::error::{Error, Result, error, quoted};
use crate::io::cell::number::{self, Decimal, MissingValues, Number};
use crate::io::cell::{Cell, NESTED, OwnedCell};

/// Up to here, a float holds every whole number, and so stands for a category too.
const EXACT_INTEGERS: i64 = 1 << 53;
/// A list of covariates, each with a value for every step, is as deep as a record goes.
const DEEPEST_ARRAY: usize = 2;
/// No table has more columns. Tiny arrays take forty times their text, so later ones aren't kept.
const MOST_INNER_ARRAYS: usize = 100_000;

#[derive(Clone, Debug)]
pub(crate) enum Value {
    One(OwnedCell),
    /// An array of nothing but numbers, in 8 bytes each. NaN is blank.
    Numbers(Vec<f64>),
    Array(Vec<Value>),
    /// An object or a deeper array. These are never used, so they aren't kept, whatever their size.
    Nested,
}

impl Value {
    pub(crate) const BLANK: Self = Self::One(Cell::Blank);

    pub(super) fn from_json(
        json: &mut Jiter,
        next: Peek,
        depth: usize,
    ) -> Result<Self, JiterError> {
        let cell = match next {
            Peek::Null => json.known_null().map(|()| Cell::Blank)?,
            Peek::True | Peek::False => Cell::Text(json.known_bool(next)?.to_string().into()),
            Peek::String => Cell::from_text(json.known_str()?).owned(),
            Peek::Array if depth < DEEPEST_ARRAY => {
                let (mut array, mut item) = (Self::Numbers(Vec::new()), json.known_array()?);
                while let Some(next) = item {
                    let has_room = array.len() < Some(MOST_INNER_ARRAYS);
                    let inner = if has_room { depth + 1 } else { DEEPEST_ARRAY };
                    array.push(Self::from_json(json, next, inner)?);
                    item = json.array_step()?;
                }
                return Ok(array);
            }
            Peek::Array | Peek::Object => return json.known_skip(next).map(|()| Self::Nested),
            _ => number_cell(&String::from_utf8_lossy(json.known_number_bytes(next)?)),
        };
        Ok(Self::One(cell))
    }

    pub(crate) fn array_of(items: Vec<Self>) -> Self {
        let mut array = Self::Numbers(Vec::with_capacity(items.len()));
        items.into_iter().for_each(|item| array.push(item));
        array
    }

    /// Adds an item to an array.
    fn push(&mut self, item: Self) {
        match (&mut *self, item) {
            (Self::Numbers(all), Self::One(Cell::Blank)) => all.push(f64::NAN),
            (Self::Numbers(all), Self::One(Cell::Number(number))) => all.push(number),
            (Self::Numbers(all), Self::One(Cell::Integer(number)))
                if (-EXACT_INTEGERS..EXACT_INTEGERS).contains(&number) =>
            {
                all.push(number as f64)
            }
            (Self::Array(all), item) => all.push(item),
            (_, item) => {
                *self = Self::Array(self.items().into_owned());
                self.push(item);
            }
        }
    }

    /// `None` unless it is an array.
    pub(super) fn len(&self) -> Option<usize> {
        match self {
            Self::One(_) | Self::Nested => None,
            Self::Numbers(all) => Some(all.len()),
            Self::Array(all) => Some(all.len()),
        }
    }

    pub(super) fn is_blank(&self) -> bool {
        matches!(self, Self::One(Cell::Blank))
    }

    /// An array's items, or a lone value as the only one.
    pub(super) fn items(&self) -> Cow<'_, [Self]> {
        match self {
            Self::One(_) | Self::Nested => std::slice::from_ref(self).into(),
            Self::Numbers(all) => {
                all.iter().map(|&one| Self::One(Cell::from_number(one))).collect()
            }
            Self::Array(all) => all.into(),
        }
    }

    pub(crate) fn cell(&self) -> Cell<&str> {
        match self {
            Self::One(cell) => cell.borrowed(),
            Self::Numbers(_) | Self::Array(_) | Self::Nested => Cell::Text(NESTED),
        }
    }

    /// Each item's cell, or a lone value's own.
    pub(super) fn cells(&self) -> impl Iterator<Item = Cell<&str>> {
        (0..self.len().unwrap_or(1)).map(|index| match self {
            Self::One(_) | Self::Nested => self.cell(),
            Self::Numbers(all) => Cell::from_number(all[index]),
            Self::Array(all) => all[index].cell(),
        })
    }

    /// Each of [`cells`](Self::cells) as a number. `field` names the value in a message.
    pub(super) fn numbers(&self, field: &str, missing: &MissingValues) -> Result<Vec<f64>> {
        let read = |(index, cell): (usize, Cell<&str>)| {
            // With no column to compare it to, "1,234" could be either of two numbers.
            let is_ambiguous = matches!(cell, Cell::Text(text) if text.contains(','));
            match number::read_real(cell, Decimal::Point, missing) {
                Number::Value(value) if !is_ambiguous => Ok(value),
                Number::Missing => Ok(f64::NAN),
                _ => {
                    let place = self.len().map_or(String::new(), |_| format!("[{index}]"));
                    let field = format!("{field}{place}");
                    Err(Self::One(cell.owned()).is_not(&field, "a finite number or null"))
                }
            }
        };
        self.cells().enumerate().map(read).collect()
    }

    /// The error for a `field` that holds this, and not what is `expected`.
    pub(super) fn is_not(&self, field: &str, expected: &str) -> Error {
        let found = match (self.len(), self.cell()) {
            (Some(len), _) => format!("an array of {len}"),
            (_, Cell::Blank) => "missing".to_owned(),
            (_, Cell::Text(NESTED)) => "nested".to_owned(),
            (_, Cell::Text(text)) => quoted(text),
            (_, other) => other.to_string(),
        };
        error!(Data, "{} is {found}; it must be {expected}", field.escape_debug())
    }
}

/// A whole number that is too large for an integer may be an id, so it keeps its digits.
fn number_cell(text: &str) -> OwnedCell {
    match (text.parse(), text.parse()) {
        (Ok(integer), _) => Cell::Integer(integer),
        (_, Ok(number)) if !text.bytes().all(|byte| byte.is_ascii_digit()) => {
            Cell::from_number(number)
        }
        _ => Cell::Text(text.into()),
    }
}
