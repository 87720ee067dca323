//! Decides what each column is for.

mod decimal;
mod headers;
mod ids;
mod named;
mod plan;
mod probe;
mod sample;
mod targets;
mod time_column;
mod time_reader;

use std::collections::HashSet;

pub(super) use named::checked_fill;
pub(super) use plan::{ReadPlan, Times};
use sample::Sample;
pub(super) use time_reader::TimeReader;

use super::covariates::CovariateColumn;
use super::formats::Dataset;
use crate::error::{Result, ensure, quoted};
use crate::io::cell::hints;
use crate::io::cell::kind::{Classifier, Kind};
use crate::panel::{Duplicates, Reading, Role};

/// The columns, and which of them have a role so far.
struct Detector<'a> {
    dataset: &'a Dataset,
    sample: Sample,
    covariates: Vec<CovariateColumn>,
    taken: HashSet<usize>,
}

/// Also fills in `reading.config` with what was found.
pub(super) fn detect(dataset: &Dataset, reading: &mut Reading) -> Result<ReadPlan> {
    let config = &reading.config;
    let is_counted = config.duplicates == Duplicates::Count;
    let ids = match &config.item_id {
        // One plan may hold for all series, or for all of a store.
        Some(names) if config.is_future => {
            Some(names.iter().filter_map(|name| dataset.names.position(name)).collect())
        }
        names => named::columns(dataset, config, "item_id", names)?,
    };
    let times = named::columns(dataset, config, "timestamp", &config.timestamp)?;
    let values = if config.is_future || is_counted {
        Some(Vec::new())
    } else {
        named::columns(dataset, config, "target", &config.target)?
    };
    let (covariates, mut taken) = (named::covariates(dataset, config)?, HashSet::new());
    for &column in [&ids, &times, &values].into_iter().flatten().flatten() {
        ensure!(
            taken.insert(column),
            Config,
            "the column {} is named twice among data.item_id, data.timestamp and data.target; give it one role",
            quoted(&dataset.names[column])
        );
    }
    let sampled = match &times {
        Some(times) if ids.is_some() && values.is_some() => times.clone(),
        _ => (0..dataset.names.len()).collect(),
    };
    let sample = Sample::take(dataset, &sampled, &Classifier::new(config))?;
    let mut detector = Detector { dataset, sample, covariates, taken };

    let (times, values) = detector.times(times, values, reading)?;
    let (ids, ids_are_doubted) = match ids {
        Some(ids) => (ids, false),
        None => detector.ids(&times, values.is_some(), reading)?,
    };
    detector.taken.extend(ids.iter().chain(detector.covariates.iter().map(|own| &own.column)));
    let values = match values {
        Some(values) => values,
        None => {
            targets::detect(dataset, &detector.sample, &detector.free(), !ids.is_empty(), reading)?
        }
    };
    detector.taken.extend(&values);
    reading.unused_columns = detector.unused(sampled.len() == dataset.names.len());

    let covariates = detector.covariates;
    let reals = covariates.iter().filter(|own| !own.role.is_categorical()).map(|own| own.column);
    let numeric = [values.clone(), reals.collect()].concat();
    let targets = target_names(dataset, &times, &values, reading);
    check_covariates(&covariates, &times, &values)?;
    let decimal = decimal::detect(dataset, &numeric, reading)?;
    let plan = ReadPlan { ids, ids_are_doubted, times, values, targets, covariates, decimal };
    record(&plan, dataset, reading);
    Ok(plan)
}

impl Detector<'_> {
    fn free(&self) -> Vec<usize> {
        (0..self.dataset.names.len()).filter(|column| !self.taken.contains(column)).collect()
    }

    /// The times, and the columns of values if they are known by then.
    fn times(
        &mut self,
        given: Option<Vec<usize>>,
        values: Option<Vec<usize>>,
        reading: &mut Reading,
    ) -> Result<(Times, Option<Vec<usize>>)> {
        let (dataset, sample) = (self.dataset, &self.sample);
        if given.is_none()
            && values.is_none()
            && let Some((times, values)) = headers::detect(dataset, sample, &self.free(), reading)?
        {
            self.taken.extend(times.columns().iter().chain(&values));
            return Ok((times, Some(values)));
        }
        let values = values.or_else(|| self.conventional_target().map(|column| vec![column]));
        self.taken.extend(values.iter().flatten());
        let columns =
            given.unwrap_or_else(|| time_column::detect(dataset, sample, &self.free(), reading));
        self.taken.extend(&columns);
        if !columns.is_empty() {
            let reader = TimeReader::of_columns(dataset, sample, &columns, reading)?;
            return Ok((Times::Columns(columns, reader), values));
        }
        // Any text might be times that we can't read.
        let is_text =
            |column: usize| sample.kinds[column] == Kind::Text && !dataset.is_file_name(column);
        if (0..dataset.names.len()).any(is_text) || reading.config.duplicates == Duplicates::Count {
            let message = "no column seems to hold times; name one in data.timestamp, and if it is written unusually, set data.date_format";
            return Err(named::among_columns(dataset, message));
        }
        reading.warn("no column holds times, so the rows were taken for steps 1, 2, 3; data.timestamp can name one".to_owned());
        Ok((Times::RowNumbers, values))
    }

    fn conventional_target(&self) -> Option<usize> {
        let covariates: HashSet<usize> = self.covariates.iter().map(|own| own.column).collect();
        let rank = |column: usize| {
            let name = hints::plain(&self.dataset.names[column]);
            Some((hints::TARGETS.iter().position(|&target| target == name)?, column))
        };
        let free = self.free().into_iter().filter(|column| !covariates.contains(column));
        free.filter_map(rank).min().map(|(_, column)| column)
    }

    /// The ids, and whether a warning has named other columns that may be ids.
    fn ids(
        &self,
        times: &Times,
        has_values: bool,
        reading: &mut Reading,
    ) -> Result<(Vec<usize>, bool)> {
        if matches!(times, Times::RowNumbers) || reading.config.is_future {
            return Ok((Vec::new(), false));
        }
        let varying = self
            .covariates
            .iter()
            .filter(|own| !matches!(own.role, Role::StaticCat | Role::Holidays | Role::Group));
        let (varying, mut candidates) =
            (HashSet::<usize>::from_iter(varying.map(|own| own.column)), self.free());
        candidates.retain(|column| !varying.contains(column));
        // The only numbers are the values, whatever their column is called.
        let is_numeric = |&column: &usize| self.sample.kinds[column] == Kind::Number;
        if !has_values && candidates.iter().filter(|column| is_numeric(column)).count() == 1 {
            candidates.retain(|column| !is_numeric(column));
        }
        ids::detect(self.dataset, &self.sample, times, &candidates, reading)
    }

    /// Empty columns with no name only space the others out, if the sample `shows_all`.
    fn unused(&self, shows_all: bool) -> Vec<String> {
        let (names, mut seen) = (&self.dataset.names, HashSet::new());
        let is_spacer = |column: usize| {
            shows_all
                && self.sample.kinds[column] == Kind::Missing
                && names[column] == format!("column_{}", column + 1)
        };
        let unused = self
            .free()
            .into_iter()
            .filter(|&column| !self.dataset.is_file_name(column) && !is_spacer(column));
        let all = unused.map(|column| &names[column]).chain(self.dataset.later_names());
        all.filter(|&name| seen.insert(name)).cloned().collect()
    }
}

fn target_names(
    dataset: &Dataset,
    times: &Times,
    values: &[usize],
    reading: &Reading,
) -> Vec<String> {
    let config = &reading.config;
    match (&config.target, times) {
        _ if config.duplicates == Duplicates::Count => vec!["count".to_owned()],
        (Some(targets), _) if config.is_future => targets.clone(),
        (_, Times::Grid(..)) => vec!["value".to_owned()],
        _ if config.is_future || times.run_along_rows() => vec![String::new()],
        _ => values.iter().map(|&column| dataset.names[column].clone()).collect(),
    }
}

fn check_covariates(covariates: &[CovariateColumn], times: &Times, values: &[usize]) -> Result<()> {
    let values: HashSet<&usize> = values.iter().collect();
    for CovariateColumn { name, role, column } in covariates {
        let (name, key) = (quoted(name), role.key());
        ensure!(
            !values.contains(column),
            Config,
            "data.{key} lists {name}, which is to be forecast, and so can't be known ahead; leave it out"
        );
        ensure!(
            !(times.run_along_rows() && role.is_dynamic()),
            Config,
            "data.{key} lists {name}, but here a row holds many steps; list it as static"
        );
    }
    Ok(())
}

/// Writes the plan's columns into the settings. Those that are named after times differ from file
/// to file, so they are found anew in each.
fn record(plan: &ReadPlan, dataset: &Dataset, reading: &mut Reading) {
    let named = |columns: &[usize]| {
        (!columns.is_empty())
            .then(|| columns.iter().map(|&column| dataset.names[column].clone()).collect())
    };
    let config = &mut reading.config;
    config.item_id = named(&plan.ids).or(config.item_id.as_ref().map(|_| Vec::new()));
    (config.timestamp, config.target) = if plan.times.run_along_rows() {
        (None, None)
    } else {
        (named(plan.times.columns()), named(&plan.values))
    };
}
