//! Decides what each column is for.

mod covariates;
mod date_style;
mod decimal;
mod ids;
mod probe;
mod sample;
mod time_column;
mod time_part;

use std::collections::HashSet;

pub(super) use covariates::{OWN_ID, checked_fill};
pub(super) use date_style::DateStyle;
use sample::Sample;
pub(super) use time_column::TimeReader;

use super::cells::number::Decimal;
use super::cells::numeric_time::NumericTime;
use super::cells::{Cell, Classifier, Kind, names};
use super::covariates::CovariateColumn;
use super::formats::Dataset;
use super::grid::Intervals;
use crate::error::{Error, Result, ensure, error, list_some, quoted};
use crate::panel::{DataConfig, Duplicates, Reading, Role};
use crate::time::Time;

/// Where a value's time comes from.
pub(super) enum Times {
    Columns(Vec<usize>, TimeReader),
    /// One for each value column, from its name. A row is then a whole series.
    Headers(Vec<Time>),
    RowNumbers,
}

pub(super) struct Roles {
    pub(super) ids: Vec<usize>,
    /// Whether a warning has named columns that may be ids.
    pub(super) ids_are_doubted: bool,
    pub(super) times: Times,
    /// Empty in a file of future covariates.
    pub(super) values: Vec<usize>,
    /// The name of each series that a row's ids stand for.
    pub(super) targets: Vec<String>,
    pub(super) covariates: Vec<CovariateColumn>,
    pub(super) decimal: Decimal,
}

impl Roles {
    pub(super) fn time_columns(&self) -> &[usize] {
        match &self.times {
            Times::Columns(columns, _) => columns,
            _ => &[],
        }
    }

    /// Checks the covariates against the other roles, and settles what follows from all of them.
    fn complete(
        &mut self,
        dataset: &Dataset,
        config: &DataConfig,
        reading: &mut Reading,
    ) -> Result<()> {
        let are_headers = matches!(self.times, Times::Headers(_));
        let mut numeric = self.values.clone();
        for CovariateColumn { name, role, column } in &self.covariates {
            let (name, key) = (quoted(name), role.key());
            ensure!(
                !self.values.contains(column),
                Config,
                "data.{key} lists {name}, which is to be forecast, and so can't be known ahead; leave it out"
            );
            ensure!(
                !(are_headers && role.is_dynamic()),
                Config,
                "data.{key} lists {name}, but here a row is a whole series; list it as static"
            );
            numeric.extend((!role.is_categorical()).then_some(column));
        }
        if !numeric.is_empty() {
            self.decimal = decimal::detect(dataset, &numeric, config, reading)?;
        }
        let named = self.values.iter().map(|&column| dataset.names[column].clone());
        self.targets = match &config.target {
            Some(targets) if config.is_future => targets.clone(),
            None if config.is_future || are_headers => vec![String::new()],
            _ => named.collect(),
        };
        Ok(())
    }
}

fn listed(dataset: &Dataset, columns: impl IntoIterator<Item = usize>) -> String {
    list_some(columns.into_iter().map(|column| quoted(&dataset.names[column])))
}

fn fault(dataset: &Dataset, message: &str) -> Error {
    error!(
        Data,
        "{}: {message}; the columns are {}",
        dataset.label,
        listed(dataset, 0..dataset.names.len())
    )
}

fn no_column(dataset: &Dataset, config: &DataConfig, key: &str, name: &str) -> Error {
    let (asker, cure) = match config.training_rows {
        Some(_) if key.contains("static") || key.contains("dynamic") => ("the model's ", "add it"),
        Some(_) => ("the model's ", "rename it, or set that key"),
        None => ("", "rename it, or change that key"),
    };
    fault(
        dataset,
        &format!("there is no column {}, which {asker}data.{key} names; {cure}", quoted(name)),
    )
}

/// The columns that the setting `key` names.
fn given(
    dataset: &Dataset,
    config: &DataConfig,
    key: &str,
    names: Option<&Vec<String>>,
) -> Result<Option<Vec<usize>>> {
    let Some(names) = names else { return Ok(None) };
    ensure!(
        key == "item_id" || !names.is_empty(),
        Config,
        "data.{key} is an empty list; name a column, or leave the key out"
    );
    let find = |name: &String| {
        names::position(&dataset.names, name).ok_or_else(|| no_column(dataset, config, key, name))
    };
    names.iter().map(find).collect::<Result<_>>().map(Some)
}

/// The columns that are named after times, if there are enough to make that the layout.
fn time_headers(
    dataset: &Dataset,
    free: &[usize],
    classifier: &Classifier,
    has_dates: bool,
) -> Vec<usize> {
    let cell = |column: usize| Cell::from_text(&dataset.names[column]);
    let matching = |fits: &dyn Fn(usize) -> bool| {
        free.iter().copied().filter(|&column| fits(column)).collect::<Vec<_>>()
    };
    let dates = matching(&|column| classifier.kind(cell(column)) == Kind::Date);
    let numbered = matching(&|column| header_cell(&dataset.names[column]).plain_number().is_some());
    let numbers: Vec<f64> = numbered
        .iter()
        .filter_map(|&column| header_cell(&dataset.names[column]).plain_number())
        .collect();
    let has_time_name =
        free.iter().any(|&column| names::TIMES.contains(&&*names::plain(&dataset.names[column])));
    let counts =
        NumericTime::detect("", &numbers) != NumericTime::Step || numbered.len() < free.len();
    match () {
        () if dates.len() >= 2 => dates,
        () if numbered.len() >= 3 && counts && !has_dates && !has_time_name => numbered,
        () => Vec::new(),
    }
}

/// `d_12` counts days in the M5 competition's files and those modelled on them, and the World Bank
/// writes `2010 [YR2010]`.
fn header_cell(name: &str) -> Cell<&str> {
    let name = name.split_once(" [YR").map_or(name, |(year, _)| year);
    Cell::from_text(name.strip_prefix("d_").unwrap_or(name))
}

fn read_headers(
    dataset: &Dataset,
    columns: &[usize],
    config: &DataConfig,
    reading: &mut Reading,
) -> Result<Vec<Time>> {
    let cells = columns.iter().map(|&column| header_cell(&dataset.names[column]));
    let name = if dataset.names[columns[0]].starts_with("d_") { "step" } else { "the header" };
    let style = DateStyle::detect(name, cells.clone(), config, &mut reading.notes, |_| Ok(()))
        .map_err(|error| error.at(&dataset.label))?;
    reading
        .notes
        .push(format!("each row is a series, and {} columns are its times", columns.len()));
    let unreadable = |cell: Cell<&str>| {
        error!(
            Data,
            "{}: the header {} is not {}",
            dataset.label,
            quoted(&cell.to_string()),
            style.expectation()
        )
    };
    cells.map(|cell| style.read(cell).ok_or_else(|| unreadable(cell))).collect()
}

fn detect_targets(
    dataset: &Dataset,
    sample: &Sample,
    free: &[usize],
    has_ids: bool,
    reading: &mut Reading,
) -> Result<Vec<usize>> {
    let numbers_rows = |column: usize| {
        // Sorting or filtering leaves pandas' index in any order.
        let is_index = ["indexlevel0", "unnamed0", "column1"]
            .contains(&&*names::plain(&dataset.names[column]))
            && !dataset.names.iter().any(|name| name == "column_2")
            && sample.has_whole_numbers(column)
            && free.len() > 1;
        is_index || names::may_number_rows(&dataset.names[column]) && sample.counts_rows(column)
    };
    let numeric: Vec<usize> = free
        .iter()
        .copied()
        .filter(|&column| sample.kinds[column] == Kind::Number && !numbers_rows(column))
        .collect();
    let is_likely =
        |column: &usize| names::LIKELY_TARGETS.contains(&&*names::plain(&dataset.names[*column]));
    let (likely, all): (Vec<usize>, _) =
        (numeric.iter().copied().filter(is_likely).collect(), listed(dataset, numeric.clone()));
    match (numeric.len(), has_ids, &likely[..]) {
        (0, ..) => {
            Err(fault(dataset, "no column holds numbers to forecast; name one in data.target"))
        }
        (1, ..) => Ok(numeric),
        (count, false, _) => {
            reading.warnings.push(format!("each of {count} numeric columns was taken for a series: {all}; data.target can choose among them"));
            Ok(numeric)
        }
        (_, true, &[only]) => {
            reading.warnings.push(format!("of the numeric columns {all}, {} was taken for the target; data.target can name another", listed(dataset, [only])));
            Ok(likely)
        }
        _ => Err(error!(
            Data,
            "{}: any of the columns {all} could be the target; name one or several in data.target",
            dataset.label
        )),
    }
}

pub(super) fn detect(
    dataset: &Dataset,
    config: &DataConfig,
    reading: &mut Reading,
) -> Result<Roles> {
    let ids = given(dataset, config, "item_id", config.item_id.as_ref())?;
    let times = given(dataset, config, "timestamp", config.timestamp.as_ref())?;
    let targets = match config.is_future {
        true => Some(Vec::new()),
        false => given(dataset, config, "target", config.target.as_ref())?,
    };
    let covariates = covariates::find(dataset, config)?;
    let mut taken = HashSet::new();
    if let Some(&twice) = [&ids, &times, &targets]
        .into_iter()
        .flatten()
        .flatten()
        .find(|&&column| !taken.insert(column))
    {
        return Err(error!(
            Config,
            "the column {} is named twice among data.item_id, data.timestamp and data.target; give it one role",
            listed(dataset, [twice])
        ));
    }
    let all = 0..dataset.names.len();
    let free = |taken: &HashSet<usize>| {
        all.clone().filter(|column| !taken.contains(column)).collect::<Vec<_>>()
    };
    let classifier = Classifier::new(config);
    let sampled = match &times {
        Some(times) if ids.is_some() && targets.is_some() => times.clone(),
        _ => all.clone().collect(),
    };
    let sample = Sample::take(dataset, &sampled, &classifier)?;

    let has_dates = free(&taken).iter().any(|&column| sample.kinds[column] == Kind::Date);
    let headers = if times.is_none() && targets.is_none() {
        time_headers(dataset, &free(&taken), &classifier, has_dates)
    } else {
        Vec::new()
    };
    let (times, values) = if headers.is_empty() {
        let conventional = |target: &&str| {
            let is_covariate = |column: usize| covariates.iter().any(|own| own.column == column);
            free(&taken).into_iter().find(|&column| {
                names::plain(&dataset.names[column]) == *target && !is_covariate(column)
            })
        };
        let targets = targets
            .or_else(|| names::TARGETS.iter().find_map(conventional).map(|column| vec![column]));
        taken.extend(targets.iter().flatten());
        let columns =
            times.unwrap_or_else(|| time_column::detect(dataset, &sample, &free(&taken), reading));
        (read_times(dataset, &sample, columns, config, reading)?, targets)
    } else {
        taken.extend(&headers);
        (Times::Headers(read_headers(dataset, &headers, config, reading)?), Some(headers))
    };
    let mut roles = Roles {
        ids: Vec::new(),
        ids_are_doubted: false,
        times,
        values: Vec::new(),
        targets: Vec::new(),
        covariates,
        decimal: Decimal::Point,
    };
    taken.extend(roles.time_columns());
    roles.ids = match ids {
        Some(ids) => ids,
        None if matches!(roles.times, Times::RowNumbers) || config.is_future => Vec::new(),
        None => {
            let mut candidates = free(&taken);
            candidates.retain(|&column| {
                roles.covariates.iter().all(|own| {
                    own.column != column || matches!(own.role, Role::StaticCat | Role::Holidays)
                })
            });
            // The only numbers are the values, whatever their column is called.
            if let (None, [only]) = (
                &values,
                &candidates
                    .iter()
                    .copied()
                    .filter(|&column| sample.kinds[column] == Kind::Number)
                    .collect::<Vec<_>>()[..],
            ) {
                candidates.retain(|column| column != only);
            }
            let may_be_events =
                config.duplicates == Duplicates::Sum || !is_one_grid(&sample, &roles.times);
            ids::detect(dataset, &sample, &mut roles, &candidates, may_be_events, reading)?
        }
    };
    taken.extend(&roles.ids);
    taken.extend(roles.covariates.iter().map(|own| own.column));
    roles.values = values.map_or_else(
        || detect_targets(dataset, &sample, &free(&taken), !roles.ids.is_empty(), reading),
        Ok,
    )?;
    taken.extend(&roles.values);
    roles.complete(dataset, config, reading)?;

    let is_spacer = |column: usize| {
        sampled.len() == all.len()
            && sample.kinds[column] == Kind::Missing
            && dataset.names[column] == format!("column_{}", column + 1)
    };
    let unused = free(&taken)
        .into_iter()
        .filter(|&column| !dataset.is_file_name(column) && !is_spacer(column));
    let mut seen = HashSet::new();
    reading.unused_columns = unused
        .map(|column| &dataset.names[column])
        .chain(dataset.later_names())
        .filter(|&name| seen.insert(name))
        .cloned()
        .collect();
    let named = |columns: &[usize]| {
        (!columns.is_empty())
            .then(|| columns.iter().map(|&column| dataset.names[column].clone()).collect())
    };
    reading.config.item_id = named(&roles.ids).or(config.item_id.clone());
    reading.config.timestamp = named(roles.time_columns());
    reading.config.target =
        named(&roles.values).filter(|_| !matches!(roles.times, Times::Headers(_)));
    Ok(roles)
}

/// Whether the first rows' times, taken together, have a frequency.
fn is_one_grid(sample: &Sample, times: &Times) -> bool {
    let Times::Columns(columns, reader) = times else { return false };
    let read = |row| reader.read(|place| sample.cell(columns[place], row)).ok();
    let mut times: Vec<Time> = (0..sample.cells(columns[0]).count()).filter_map(read).collect();
    times.sort_by_key(|time| time.instant());
    let mut intervals = Intervals::default();
    intervals.add_series(times.into_iter());
    intervals.infer().is_ok()
}

fn read_times(
    dataset: &Dataset,
    sample: &Sample,
    columns: Vec<usize>,
    config: &DataConfig,
    reading: &mut Reading,
) -> Result<Times> {
    if !columns.is_empty() {
        let reader = TimeReader::new(dataset, sample, &columns, config, &mut reading.notes)?;
        return Ok(Times::Columns(columns, reader));
    }
    // Any text might be times that we can't read.
    if (0..dataset.names.len())
        .any(|column| sample.kinds[column] == Kind::Text && !dataset.is_file_name(column))
    {
        return Err(fault(
            dataset,
            "no column seems to hold times; name one in data.timestamp, and if it is written unusually, set data.date_format",
        ));
    }
    reading.warnings.push("no column holds times, so the rows were taken for steps 1, 2, 3; data.timestamp can name one".to_owned());
    Ok(Times::RowNumbers)
}
