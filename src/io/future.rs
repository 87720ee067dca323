//! Adds a file of future covariates to a panel.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use polars::prelude::DataFrame;

use crate::error::{Result, ensure, error, list_some, quoted};
use crate::io::cell::names::Names;
use crate::panel::{
    Covariate, DataConfig, End, Gaps, ItemId, OWN_ID, Panel, Reading, Role, Series, TrainingRows,
};

/// No horizon is longer, so rows further ahead are of no use.
const FURTHEST_AHEAD: usize = 20_000;

/// For each covariate, its categories in the history and then in the future.
type JoinedLabels = HashMap<Arc<str>, Arc<[Box<str>]>>;

impl Panel {
    /// Adds the covariates of the steps after each series' end, from a table with the id and time
    /// columns of the panel's own file. An id that only this table has becomes a cold start, a series
    /// with no history. Without some id columns, or any, a row holds for all series that agree in
    /// the rest. Its warnings are added to [`reading`](Self::reading).
    pub fn with_future(self, path: impl AsRef<Path>) -> Result<Self> {
        let (path, threads) = (path.as_ref(), self.reading.threads);
        self.add_future(&path.display().to_string(), |config| {
            Self::read_with_threads(path, config, threads)
        })
    }

    /// As [`with_future`](Self::with_future), from a table in memory.
    pub fn with_future_dataframe(self, frame: &DataFrame) -> Result<Self> {
        self.add_future("the future", |config| {
            Self::from_dataframe(frame, config).map_err(|error| error.at("the future"))
        })
    }

    fn add_future(
        self,
        label: &str,
        read: impl FnOnce(&DataConfig) -> Result<Self>,
    ) -> Result<Self> {
        let (mut series, mut reading) = self.into_parts();
        ensure!(
            reading.config.covariates().any(|(role, _)| role != Role::Group),
            Config,
            "{label} would go unused, since there are no covariates; list them in data.dynamic_real or data.dynamic_cat, and train with them"
        );
        let config = settings_for_future(&reading);
        let (future, found) = read(&config)?.into_parts();
        reading.warn_all(found.warnings.iter().map(|warning| format!("{label}: {warning}")));
        let (ids, present) = (
            config.item_id.unwrap_or_default(),
            Names::from_iter(found.config.item_id.clone().unwrap_or_default()),
        );
        let lacking: Vec<bool> = ids.iter().map(|name| present.position(name).is_none()).collect();
        if lacking.contains(&true) {
            let lacked = list_some(
                ids.iter().zip(&lacking).filter(|(_, lacks)| **lacks).map(|(name, _)| quoted(name)),
            );
            ensure!(
                found.duplicates == 0 || found.unused_columns.is_empty(),
                Data,
                "{label} has several rows for a step, and no column {lacked}; name its id columns as the data does"
            );
            reading
                .notes
                .push(format!("{label} has no column {lacked}, so its rows hold whatever that is"));
        }

        join(&mut series, future, &lacking).map_err(|error| error.at(label))?;
        let mut panel = Self::with_repeated_ids(series)?;
        panel.reading = reading;
        Ok(panel)
    }
}

/// `lacking` says of each id column whether `future` is without it, so that its rows hold for many.
fn join(series: &mut Vec<Series>, future: Vec<Series>, lacking: &[bool]) -> Result<()> {
    let is_shared = lacking.contains(&true);
    let is_one_calendar = is_shared && !lacking.contains(&false);
    let mut places: HashMap<String, Vec<usize>> = HashMap::new();
    let key = |series: &Series, lacking: &[bool]| {
        let parts = series.id.iter().flat_map(ItemId::parts).enumerate();
        let kept =
            parts.filter(|(place, _)| lacking.get(*place) != Some(&true)).map(|(_, part)| part);
        if is_one_calendar {
            String::new()
        } else {
            kept.collect::<Vec<_>>().join(ItemId::SEPARATOR)
        }
    };
    for (index, own) in series.iter().enumerate() {
        places.entry(key(own, lacking)).or_default().push(index);
    }
    let mut labels = JoinedLabels::new();
    for ahead in future {
        match places.remove(&key(&ahead, &[])) {
            Some(places) => places
                .into_iter()
                .try_for_each(|index| extend(&mut series[index], index, &ahead, &mut labels))?,
            None if is_shared => {}
            None => series.push(ahead),
        }
    }
    Ok(())
}

fn settings_for_future(reading: &Reading) -> DataConfig {
    let (config, are_records) = (
        reading.config.clone(),
        reading.config.timestamp.is_none() && reading.config.target.is_none(),
    );
    DataConfig {
        item_id: config.item_id.or_else(|| are_records.then(|| vec![OWN_ID.to_owned()])),
        gaps: Some(Gaps::Missing),
        end: Some(End::Series),
        sheet: None,
        header_row: None,
        events: None,
        training_rows: Some(if reading.resampled {
            TrainingRows::Resampled
        } else {
            TrainingRows::OnTheGrid
        }),
        is_future: true,
        ..config
    }
}

fn extend(
    series: &mut Series,
    index: usize,
    ahead: &Series,
    labels: &mut JoinedLabels,
) -> Result<()> {
    let (distance, step) =
        (ahead.timeline.first - series.timeline.first, series.timeline.freq.count);
    let has_offset = |series: &Series| series.timeline.zone.offset_at(0).is_some();
    if distance % step != 0 || has_offset(series) != has_offset(ahead) {
        return Err(error!(
            Data,
            "the time {} is not on the steps of series {}, whose next is {}; write the times as the data does",
            ahead.timeline.at(1),
            series.label(index),
            series.timeline.at(series.values.len() as i64)
        ));
    }
    let (shift, end) = (distance / step, series.values.len());
    let by_name: HashMap<_, _> =
        ahead.covariates.iter().map(|added| (&added.name, added)).collect();
    for own in series.covariates.iter_mut().filter(|own| own.role.is_known_ahead()) {
        let Some(added) = by_name.get(&own.name) else { continue };
        let first_code = join_labels(own, added, labels);
        let last =
            (shift + added.values.len() as i64).clamp(0, (end + FURTHEST_AHEAD) as i64) as usize;
        own.values.resize(own.values.len().max(last), f64::NAN);
        for position in end..last {
            let value = added.at(position as i64 - shift);
            if !value.is_nan() {
                own.values[position] = value + first_code as f64;
            }
        }
    }
    Ok(())
}

/// Gives `own` the categories of `added` after its own, and says where those begin.
fn join_labels(own: &mut Covariate, added: &Covariate, shared: &mut JoinedLabels) -> usize {
    let first_code = own.labels.len();
    let join = || own.labels.iter().chain(&*added.labels).cloned().collect();
    let joined = shared.entry(own.name.clone()).or_insert_with(join);
    // The series of one table share their labels, and those of records don't.
    let is_shared =
        joined.len() == first_code + added.labels.len() && joined.starts_with(&own.labels);
    own.labels = if is_shared { joined.clone() } else { join() };
    first_code
}
