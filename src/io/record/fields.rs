//! Finds a record's fields by name, and remembers which were used.

use super::value::Value;
use crate::error::Result;
use crate::io::cell::names::{Names, plain};
use crate::panel::{DataConfig, ItemId};

/// Begins the names of the fields that came in the object `features`.
pub(super) const FEATURES: &str = "features.";

/// Where a record comes from, which decides how much may be left over or left out.
#[derive(Clone, Copy)]
pub(crate) enum Origin {
    /// The fields that go unused are reported, and the future may come from another file.
    File,
    /// A covariate that the model doesn't know is a mistake, and the horizon must be covered.
    Request { horizon: usize },
}

/// The place of the field that `data.target` names, or else of `target`.
pub(crate) fn target_position<'a>(
    names: impl Iterator<Item = &'a String> + Clone,
    data: &DataConfig,
) -> Option<usize> {
    let position = |wanted: &str| names.clone().position(|name| plain(name) == wanted);
    let named = data.target.iter().flatten().next().and_then(|name| position(&plain(name)));
    named.or_else(|| position("target"))
}

/// A field's name, as the record spells it, and its value.
pub(super) type Field<'a> = (&'a str, &'a Value);

pub(super) struct Fields<'a> {
    all: &'a [(String, Value)],
    names: Names,
    is_used: Vec<bool>,
}

impl<'a> Fields<'a> {
    pub(super) fn new(all: &'a [(String, Value)]) -> Self {
        let names = all.iter().map(|(name, _)| name.clone()).collect();
        Self { all, names, is_used: vec![false; all.len()] }
    }

    fn take_at(&mut self, place: usize) -> Field<'a> {
        self.is_used[place] = true;
        (&self.all[place].0, &self.all[place].1)
    }

    /// Does not count as a use.
    pub(super) fn get(&self, name: &str) -> Option<Field<'a>> {
        self.names.position(name).map(|place| (&*self.all[place].0, &self.all[place].1))
    }

    pub(super) fn take(&mut self, name: &str) -> Option<Field<'a>> {
        self.names.position(name).map(|place| self.take_at(place))
    }

    /// The field whose letters and digits are `name`.
    pub(super) fn take_plain(&mut self, name: &str) -> Option<Field<'a>> {
        self.names.iter().position(|own| plain(own) == name).map(|place| self.take_at(place))
    }

    /// A covariate's own field, in `features` or beside it.
    pub(super) fn take_covariate(&mut self, name: &str) -> Option<Field<'a>> {
        self.take(&[FEATURES, name].concat()).or_else(|| self.take(name))
    }

    pub(super) fn take_target(&mut self, data: &DataConfig) -> Field<'a> {
        let place = target_position(self.names.iter(), data);
        place.map_or(("target", &Value::BLANK), |place| self.take_at(place))
    }

    /// GluonTS stores a matrix flat, with its rows and columns in a field of their own.
    pub(super) fn take_shape(&mut self, name: &str) -> Option<[usize; 2]> {
        match self.take(&format!("{name}._np_shape"))?.1 {
            Value::Numbers(shape) if shape.len() == 2 => {
                Some([shape[0], shape[1]].map(|n| n as usize))
            }
            _ => None,
        }
    }

    /// Empty where there is none, or where `data.item_id` is an empty list.
    pub(super) fn take_id(&mut self, data: &DataConfig) -> Result<String> {
        let parts: Vec<Field> = match &data.item_id {
            Some(names) if names.iter().all(|name| self.get(name).is_some()) => {
                names.iter().filter_map(|name| self.take(name)).collect()
            }
            _ => Vec::from_iter(
                ["itemid", "uniqueid", "id"].iter().find_map(|id| self.take_plain(id)),
            ),
        };
        let text = |(name, value): Field| match value {
            Value::One(cell) => Ok(cell.to_string()),
            _ => Err(value.is_not(name, "a string or a number")),
        };
        Ok(parts.into_iter().map(text).collect::<Result<Vec<_>>>()?.join(ItemId::SEPARATOR))
    }

    pub(super) fn unused(&self) -> Vec<String> {
        let unused = self.names.iter().zip(&self.is_used).filter(|(_, is_used)| !**is_used);
        unused.map(|(name, _)| name.clone()).collect()
    }
}
