//! One series in GluonTS's and SageMaker's layout, and which of its fields mean what.

use serde_json::Value;

use crate::error::{Result, ensure, error, quoted};
use crate::io::cells::number::{self, Decimal, MissingValues, Number};
use crate::io::cells::{Cell, OwnedCell, names};
use crate::panel::{Covariate, DataConfig, Role};

/// The fields that hold a list of covariates, and what each of those is called.
const LISTS: [(Role, &[&str], &str); 4] = [
    (Role::StaticCat, &["cat", "feat_static_cat"], "cat"),
    (Role::StaticReal, &["feat_static_real"], "static_real"),
    (Role::DynamicCat, &["feat_dynamic_cat"], "dynamic_cat"),
    (Role::DynamicReal, &["dynamic_feat", "feat_dynamic_real"], "dynamic_feat"),
];

pub(in crate::io) struct Record {
    pub(in crate::io) row: u64,
    pub(in crate::io) id: OwnedCell,
    pub(in crate::io) start: OwnedCell,
    pub(in crate::io) target: Vec<f64>,
    pub(in crate::io) covariates: Vec<Covariate>,
    pub(in crate::io) unused_fields: Vec<String>,
}

/// Where the target, the start and the id are among a record's fields.
pub(super) fn main_fields(fields: &[String], config: &DataConfig) -> [Option<usize>; 3] {
    let find = |given: &Option<Vec<String>>, usual: &[&str]| {
        let given = given.iter().flatten().find_map(|name| names::position(fields, name));
        given.or_else(|| {
            usual
                .iter()
                .find_map(|&usual| fields.iter().position(|field| names::plain(field) == usual))
        })
    };
    [
        find(&config.target, &["target"]),
        find(&None, &["start"]),
        find(&config.item_id, &["itemid", "uniqueid", "id"]),
    ]
}

pub(super) fn cell(value: &Value) -> OwnedCell {
    match value {
        Value::Null => Cell::Blank,
        Value::String(text) => Cell::from_text(text).owned(),
        Value::Number(number) if number.is_f64() => {
            number.as_f64().map_or(Cell::Blank, Cell::Number)
        }
        other => other.as_i64().map_or_else(|| Cell::Text(other.to_string().into()), Cell::Integer),
    }
}

pub(super) fn numbers(field: &str, items: &[Value], missing: &MissingValues) -> Result<Vec<f64>> {
    let read = |(index, item): (usize, &Value)| {
        let number = match item {
            // "1,234" could be either of two numbers.
            Value::String(text) if text.contains(',') => Number::Bad,
            Value::Bool(flag) => Number::Value(u8::from(*flag).into()),
            _ => number::read(cell(item).borrowed(), Decimal::Point, missing),
        };
        let fault = match number {
            Number::Value(value) => return Ok(value),
            Number::Missing => return Ok(f64::NAN),
            Number::Infinite => "infinite",
            Number::Bad => "not a number",
        };
        let (field, text) = (quoted(field), quoted(&cell(item).to_string()));
        Err(error!(
            Data,
            "value {} of {field} is {text}, which is {fault}; write a number or null",
            index + 1
        ))
    };
    items.iter().enumerate().map(read).collect()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn covariate(name: &str, role: Role, value: &Value, missing: &MissingValues) -> Result<Covariate> {
    let wanted =
        if role.is_dynamic() { "an array with a value for each step" } else { "one value" };
    ensure!(value.is_array() == role.is_dynamic(), Data, "{} must be {wanted}", quoted(name));
    Ok(if role.is_categorical() {
        Covariate::of_labels(name, role, items(value).iter().map(|item| cell(item).to_string()))
    } else {
        Covariate::of_reals(name, role, numbers(name, items(value), missing)?)
    })
}

/// GluonTS stores a matrix flat, with its shape in a field of its own: this gives that field, and
/// the rows and columns.
fn stored_shape(
    field: usize,
    (fields, values): (&[String], &[Value]),
) -> Option<(usize, Option<[u64; 2]>)> {
    let place = names::position(fields, &format!("{}._np_shape", fields[field]))?;
    Some((place, serde_json::from_value(values[place].clone()).ok()))
}

impl Record {
    /// Takes the covariates that `config` lists: each from the field of its name, or else from its
    /// place in the usual list. Where `config` is silent, it takes all of that list.
    pub(super) fn add_fields(
        &mut self,
        (fields, values): (&[String], &[Value]),
        config: &DataConfig,
    ) -> Result<()> {
        let missing = MissingValues::new(&config.missing_values);
        let mut used: Vec<usize> = main_fields(fields, config).into_iter().flatten().collect();
        if let Some((_, Some([rows @ (2..), _]))) =
            used.first().and_then(|&target| stored_shape(target, (fields, values)))
        {
            return Err(error!(Data, "the target has {rows} dimensions; write a record for each"));
        }
        for (role, usual, prefix) in LISTS {
            let list = usual.iter().find_map(|name| names::position(fields, name));
            let list = list.filter(|&list| !values[list].is_null());
            let mut listed = list.map_or(&[][..], |list| items(&values[list]));
            let shape = list.and_then(|list| stored_shape(list, (fields, values)));
            used.extend(shape.map(|(place, _)| place));
            let reshaped: Vec<Value>;
            if let Some((_, Some([_, columns @ (1..)]))) = shape {
                reshaped = listed.chunks(columns as usize).map(Value::from).collect();
                listed = &reshaped;
            }
            // A lone dynamic feature may come without the array around it.
            if let Some(list) = list.filter(|_| {
                role.is_dynamic() && listed.first().is_some_and(|first| !first.is_array())
            }) {
                listed = std::slice::from_ref(&values[list]);
            }
            let wanted = match config.listed(role) {
                Some(names) if !names.iter().any(|name| usual.contains(&&**name)) => names.clone(),
                _ => (0..listed.len()).map(|place| format!("{prefix}_{place}")).collect(),
            };
            for (place, name) in wanted.iter().enumerate() {
                let (field, value) = match (names::position(fields, name), list) {
                    (Some(own), _) => (own, &values[own]),
                    (None, Some(list)) if listed.len() == wanted.len() => (list, &listed[place]),
                    (None, _) if name == "item_id" || config.fill.contains_key(name) => continue,
                    (None, _) => {
                        return Err(error!(
                            Data,
                            "data.{} lists {} covariate(s), but there is no field {}, and {} has {}; give each a value",
                            role.key(),
                            wanted.len(),
                            quoted(name),
                            quoted(list.map_or(usual[0], |list| &fields[list])),
                            listed.len()
                        ));
                    }
                };
                used.push(field);
                self.covariates.push(covariate(name, role, value, &missing)?);
            }
        }
        // These have no usual list, so each is a field of its own.
        let by_name =
            config.covariates().filter(|(role, _)| LISTS.iter().all(|list| list.0 != *role));
        for (role, name) in by_name {
            let Some(field) = names::position(fields, name) else {
                return Err(error!(
                    Data,
                    "data.{} names {}, but there is no such field; add it",
                    role.key(),
                    quoted(name)
                ));
            };
            used.push(field);
            self.covariates.push(covariate(name, role, &values[field], &missing)?);
        }
        let unused = fields.iter().enumerate().filter(|(place, _)| !used.contains(place));
        self.unused_fields = unused.map(|(_, field)| field.clone()).collect();
        Ok(())
    }
}
