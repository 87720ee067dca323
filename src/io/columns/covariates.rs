//! Finds the columns that the settings list as covariates.

use std::collections::BTreeMap;

use super::fault;
use crate::error::{Result, ensure, error, quoted};
use crate::io::cells::names;
use crate::io::covariates::CovariateColumn;
use crate::io::formats::Dataset;
use crate::panel::{DataConfig, Role};
use crate::time::holidays;

/// Where no column has this name, it means each series' own id.
pub(in crate::io) const OWN_ID: &str = "item_id";

pub(super) fn find(dataset: &Dataset, config: &DataConfig) -> Result<Vec<CovariateColumn>> {
    let mut found: Vec<CovariateColumn> = Vec::new();
    for (role, name) in config.covariates() {
        let is_needed_ahead = matches!(role, Role::DynamicCat | Role::DynamicReal);
        let column = match names::position(&dataset.names, name) {
            Some(column) => column,
            None if (role, name) == (Role::StaticCat, OWN_ID) => continue,
            // The history has the others, and `fill` stands in for a whole column too.
            None if config.is_future && (!is_needed_ahead || config.fill.contains_key(name)) => {
                continue;
            }
            None if role == Role::Holidays => {
                let unknown = holidays::unknown(name);
                return Err(error!(
                    Config,
                    "data.holidays names no column of {}, and {unknown}", dataset.label
                ));
            }
            None => return Err(super::no_column(dataset, config, role.key(), name)),
        };
        if found.iter().any(|other| other.column == column) {
            let message = format!("{} is listed as a covariate twice; list it once", quoted(name));
            return Err(fault(dataset, &message));
        }
        found.push(CovariateColumn { name: name.into(), role, column });
    }
    Ok(found)
}

/// `fill`, by the covariates' own spelling.
pub(in crate::io) fn checked_fill(config: &DataConfig) -> Result<BTreeMap<String, String>> {
    let (roles, listed): (Vec<Role>, Vec<String>) =
        config.covariates().map(|(role, name)| (role, name.to_owned())).unzip();
    let check = |(name, value): (&String, &String)| {
        let (place, name) = (names::position(&listed, name), quoted(name));
        ensure!(
            place.is_some(),
            Config,
            "data.fill has {name}, which is no covariate; list it as one, or leave it out"
        );
        let place = place.unwrap_or_default();
        ensure!(
            roles[place].is_categorical() || value.parse().is_ok_and(f64::is_finite),
            Config,
            "data.fill has {} for {name}, which holds numbers; give a number",
            quoted(value)
        );
        Ok((listed[place].clone(), value.clone()))
    };
    config.fill.iter().map(check).collect()
}
