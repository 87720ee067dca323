//! Adds a file of future covariates to a panel.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use crate::error::{Result, ensure, error};
use crate::panel::{Covariate, DataConfig, End, Gaps, Panel, Series, TrainingRows};

/// No horizon is longer, so rows further ahead are of no use.
const FURTHEST_AHEAD: usize = 20_000;

/// For each covariate, its categories in the history and then in the future.
type JoinedLabels = HashMap<Arc<str>, Arc<[Box<str>]>>;

impl Panel {
    /// Adds the covariates of the steps after each series' end, from a table with the id and time
    /// columns of the panel's own file. An id that only this table has becomes a series with no
    /// history: a cold start. Its warnings are added to [`reading`](Self::reading).
    pub fn with_future(self, path: impl AsRef<Path>) -> Result<Self> {
        let (path, (mut series, mut reading)) = (path.as_ref(), self.into_parts());
        ensure!(
            reading.config.covariates().next().is_some(),
            Config,
            "{} would go unused, since there are no covariates; list them in data.dynamic_real or data.dynamic_cat, and train with them",
            path.display()
        );
        let rows =
            if reading.resampled { TrainingRows::Resampled } else { TrainingRows::OnTheGrid };
        let config = DataConfig {
            gaps: Some(Gaps::Missing),
            end: Some(End::Series),
            sheet: None,
            header_row: None,
            events: None,
            training_rows: Some(rows),
            is_future: true,
            ..reading.config.clone()
        };
        let (future, future_reading) =
            Self::read_with_threads(path, &config, reading.threads)?.into_parts();
        let located = |warning| format!("{}: {warning}", path.display());
        reading.warnings.extend(future_reading.warnings.iter().map(located));

        let mut places: HashMap<_, Vec<usize>> = HashMap::new();
        for (index, own) in series.iter().enumerate() {
            places.entry(own.id.clone()).or_default().push(index);
        }
        let mut labels = JoinedLabels::new();
        for ahead in future {
            let Some(places) = places.get(&ahead.id) else {
                series.push(ahead);
                continue;
            };
            for &index in places {
                extend(&mut series[index], index, &ahead, &mut labels)
                    .map_err(|error| error.at(path.display()))?;
            }
        }
        let mut panel = Self::with_repeated_ids(series)?;
        panel.reading = reading;
        Ok(panel)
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
