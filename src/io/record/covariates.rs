//! A record's covariates: each from a field of its own, or from its place in a list.

use std::borrow::Cow;

use super::fields::{FEATURES, Field, Fields, Origin};
use super::value::Value;
use crate::error::{Result, error, list_some, quoted};
use crate::io::cell::number::MissingValues;
use crate::io::cell::{Cell, NESTED};
use crate::panel::{Covariate, DataConfig, OWN_ID, Role};

/// For each role, the fields that may hold its list, and what the covariates in that are called
/// where the settings don't say. Past-only lists are read only where the settings ask.
const LISTS: [(Role, &[&str], Option<&str>); 6] = [
    (Role::StaticCat, &["cat", "feat_static_cat"], Some("cat")),
    (Role::StaticReal, &["feat_static_real"], Some("static_real")),
    (Role::DynamicCat, &["feat_dynamic_cat"], Some("dynamic_cat")),
    (Role::DynamicReal, &["dynamic_feat", "feat_dynamic_real"], Some("dynamic_feat")),
    (Role::PastCat, &["past_feat_dynamic_cat"], None),
    (Role::PastReal, &["past_feat_dynamic_real"], None),
];

pub(super) struct Covariates<'a> {
    pub(super) data: &'a DataConfig,
    pub(super) origin: Origin,
    pub(super) missing: MissingValues,
    pub(super) id: &'a str,
    /// The target's length.
    pub(super) steps: usize,
}

/// One value for each covariate in a list.
fn entries<'a>((name, list): Field<'a>, role: Role, fields: &mut Fields) -> Cow<'a, [Value]> {
    match (list, fields.take_shape(name)) {
        _ if list.is_blank() || list.len() == Some(0) => Cow::default(),
        (Value::Numbers(flat), Some([_, columns @ (1..)])) => {
            flat.chunks(columns).map(|row| Value::Numbers(row.to_vec())).collect()
        }
        (Value::Array(items), _) if items[0].len().is_some() => items.into(),
        // A lone dynamic covariate may come without the array around it.
        _ if role.is_dynamic() => std::slice::from_ref(list).into(),
        _ => list.items(),
    }
}

impl Covariates<'_> {
    pub(super) fn take_all(&self, fields: &mut Fields) -> Result<Vec<Covariate>> {
        self.check_features(fields)?;
        let mut all = Vec::new();
        for (role, list_names, prefix) in LISTS {
            all.extend(self.take_role(role, (list_names, prefix), fields)?);
        }
        for (role, name) in self.data.covariates().filter(|(role, _)| !Role::INPUTS.contains(role))
        {
            match fields.take_covariate(name) {
                Some(field) => all.push(self.read(name, role, field)?),
                None if self.is_id(name) => all.push(self.of_id(name, role)),
                None if self.is_request() => {}
                None => {
                    let wanted = format!("given, since data.{} names it", role.key());
                    return Err(Value::BLANK.is_not(name, &wanted));
                }
            }
        }
        Ok(all)
    }

    /// In a request, a name in `features` that the model lacks is a slip of the pen.
    fn check_features(&self, fields: &Fields) -> Result<()> {
        let unused = if self.is_request() { fields.unused() } else { Vec::new() };
        let known = || self.data.covariates().map(|(_, name)| name);
        let mut given = unused.iter().filter_map(|name| name.strip_prefix(FEATURES));
        let Some(name) = given.find(|given| known().all(|name| name != *given)) else {
            return Ok(());
        };
        let known = list_some(known().map(quoted));
        Err(error!(Data, "features has {}, but the covariates are [{known}]", quoted(name)))
    }

    fn take_role(
        &self,
        role: Role,
        (list_names, prefix): (&[&str], Option<&str>),
        fields: &mut Fields,
    ) -> Result<Vec<Covariate>> {
        let given = list_names.iter().filter_map(|name| fields.get(name));
        let (list_name, list) = given
            .into_iter()
            .find(|(_, list)| !list.is_blank())
            .unwrap_or((list_names[0], &Value::BLANK));
        let entries = entries((list_name, list), role, fields);
        let names: Vec<String> = match (self.data.listed(role), prefix) {
            (Some(names), _) if !names.iter().any(|name| list_names.contains(&&**name)) => {
                names.clone()
            }
            (None, None) => Vec::new(),
            _ => {
                let prefix = prefix.unwrap_or(role.key());
                (0..entries.len()).map(|place| format!("{prefix}_{place}")).collect()
            }
        };
        let misfit = || {
            let (count, listed) = (names.len(), list_some(names.iter().map(|name| quoted(name))));
            list.is_not(
                list_name,
                &format!("an array of {count}, for data.{} = [{listed}]", role.key()),
            )
        };
        let is_complete = entries.len() == names.len();
        if self.is_request() && !is_complete && !entries.is_empty() {
            return Err(misfit());
        }
        let mut covariates = Vec::new();
        for (place, name) in names.iter().enumerate() {
            // A request may name its series in one way, and give its category in another.
            let is_listed_id = self.is_request() && is_complete && name == OWN_ID;
            covariates.push(match fields.take_covariate(name) {
                Some(field) if !is_listed_id => self.read(name, role, field)?,
                _ if is_complete => {
                    fields.take(list_name);
                    self.read(name, role, (&format!("{list_name}[{place}]"), &entries[place]))?
                }
                _ if self.is_id(name) => self.of_id(name, role),
                _ if self.data.fill.contains_key(name) => continue,
                _ => return Err(misfit()),
            });
        }
        Ok(covariates)
    }

    fn is_request(&self) -> bool {
        matches!(self.origin, Origin::Request { .. })
    }

    fn is_id(&self, name: &str) -> bool {
        name == OWN_ID || matches!(self.data.item_id.as_deref(), Some([only]) if only == name)
    }

    fn of_id(&self, name: &str, role: Role) -> Covariate {
        Covariate::of_labels(name, role, [self.id].into_iter())
    }

    fn read(&self, name: &str, role: Role, (field, value): Field) -> Result<Covariate> {
        let steps = self.steps;
        match (value.len(), self.origin) {
            (Some(_), _) if !role.is_dynamic() => return Err(value.is_not(field, "one value")),
            (None, _) if role.is_dynamic() => {
                return Err(value.is_not(field, "an array with a value for each step"));
            }
            (Some(len), Origin::Request { horizon }) => {
                let ahead = if role.is_needed_ahead() { horizon } else { 0 };
                if len < steps + ahead {
                    let all = steps + ahead;
                    let wanted =
                        format!("an array of {all}: the target's {steps} steps and {ahead} more");
                    return Err(value.is_not(field, &wanted));
                }
            }
            _ => {}
        }
        if role.is_categorical() {
            if value.cells().any(|cell| cell == Cell::Text(NESTED)) {
                return Err(value.is_not(field, "made of strings or numbers"));
            }
            return Ok(Covariate::of_labels(
                name,
                role,
                value.cells().map(|cell| cell.to_string()),
            ));
        }
        let numbers = value.numbers(field, &self.missing)?;
        let is_flag = |flag: &f64| flag.is_nan() || [0.0, 1.0].contains(flag);
        if role == Role::Available && !numbers.iter().all(is_flag) {
            return Err(value.is_not(field, "an array of only 0 and 1, or true and false"));
        }
        Ok(Covariate::of_reals(name, role, numbers))
    }
}
