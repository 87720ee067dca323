//! The columns that the settings name, and the messages for those that aren't there.

use std::collections::{BTreeMap, HashSet};

use crate::error::{Error, Result, ensure, error, list_some, quoted};
use crate::io::cell::names::Names;
use crate::io::covariates::CovariateColumn;
use crate::io::formats::Dataset;
use crate::panel::{DataConfig, OWN_ID, Role};
use crate::time::holidays;

pub(super) fn listed(dataset: &Dataset, columns: impl IntoIterator<Item = usize>) -> String {
    list_some(columns.into_iter().map(|column| quoted(&dataset.names[column])))
}

/// Adds what the columns are to a `message` about one that isn't there.
pub(super) fn among_columns(dataset: &Dataset, message: &str) -> Error {
    let (label, all) = (&dataset.label, listed(dataset, 0..dataset.names.len()));
    let cure = if dataset.has_header_row() {
        " (if those aren't their names, set data.header_row)"
    } else {
        ""
    };
    error!(Data, "{label}: {message}; the columns are {all}{cure}")
}

fn no_column(dataset: &Dataset, config: &DataConfig, key: &str, name: &str) -> Error {
    let (asker, cure) = match config.training_rows {
        Some(_) if key.contains("static") || key.contains("dynamic") => ("the model's ", "add it"),
        Some(_) => ("the model's ", "rename it, or set that key"),
        None => ("", "rename it, or change that key"),
    };
    among_columns(
        dataset,
        &format!("there is no column {}, which {asker}data.{key} names; {cure}", quoted(name)),
    )
}

/// The columns that the setting `key` lists.
pub(super) fn columns(
    dataset: &Dataset,
    config: &DataConfig,
    key: &str,
    names: &Option<Vec<String>>,
) -> Result<Option<Vec<usize>>> {
    let Some(names) = names else { return Ok(None) };
    ensure!(
        key == "item_id" || !names.is_empty(),
        Config,
        "data.{key} is an empty list; name a column, or leave the key out"
    );
    let find = |name: &String| {
        dataset.names.position(name).ok_or_else(|| no_column(dataset, config, key, name))
    };
    names.iter().map(find).collect::<Result<_>>().map(Some)
}

pub(super) fn covariates(dataset: &Dataset, config: &DataConfig) -> Result<Vec<CovariateColumn>> {
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    let has = |name: &str| dataset.names.position(name).is_some();
    let is_calendar = config.item_id.iter().flatten().any(|id| !has(id))
        && config.covariates().any(|(role, name)| role.is_known_ahead() && has(name));
    for (role, name) in config.covariates() {
        let column = match dataset.names.position(name) {
            Some(column) => column,
            None if (role, name) == (Role::StaticCat, OWN_ID) => continue,
            // The history has the others, and `fill` stands in for a whole column too.
            None if config.is_future
                && (!role.is_needed_ahead() || config.fill.contains_key(name)) =>
            {
                continue;
            }
            // A calendar for all series has only some of them.
            None if config.is_future && is_calendar => continue,
            None if role == Role::Group => {
                return Err(among_columns(
                    dataset,
                    &format!("there is no column {} to group by", quoted(name)),
                ));
            }
            None if role == Role::Holidays => {
                let (label, unknown) = (&dataset.label, holidays::unknown(name));
                return Err(error!(
                    Config,
                    "data.holidays names no column of {label}, and {unknown}"
                ));
            }
            None => return Err(no_column(dataset, config, role.key(), name)),
        };
        ensure!(
            seen.insert(column),
            Config,
            "{} is listed as a covariate twice; list it once",
            quoted(name)
        );
        found.push(CovariateColumn { name: name.into(), role, column });
    }
    Ok(found)
}

/// `fill`, by the covariates' own spelling.
pub(in crate::io) fn checked_fill(config: &DataConfig) -> Result<BTreeMap<String, String>> {
    let roles: Vec<Role> = config.covariates().map(|(role, _)| role).collect();
    let listed: Names = config.covariates().map(|(_, name)| name.to_owned()).collect();
    let check = |(name, value): (&String, &String)| {
        let (place, name) = (listed.position(name), quoted(name));
        let place = place.ok_or_else(|| {
            error!(
                Config,
                "data.fill has {name}, which is no covariate; list it as one, or leave it out"
            )
        })?;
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
