//! Holds a forecast file that was issued earlier against what then happened.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use super::evaluation::Evaluation;
use super::scorer::{Case, Scorer};
use crate::error::{Result, ensure, error, list_some, quoted};
use crate::io::column_names;
use crate::panel::{DataConfig, Groups, Panel, Series};
use crate::predict::PredictOptions;
use crate::warning::WarningKind;

/// The columns of a forecast that hold neither an id, nor its time, nor a summary.
const EXTRAS: [&str; 3] = ["origin", "actual", "model"];
/// Values that only rise, and fit the running totals this many times as well as the steps, are those.
const RUNNING_TOTALS_FIT: f64 = 4.0;

fn level_of(name: &str) -> Option<f64> {
    name.parse().ok().filter(|level| (0.0..=1.0).contains(level))
}

/// A file's forecasts by their series' id and their origin, each as one series for each summary.
type Forecasts<'a> = BTreeMap<(String, &'a str), Vec<(&'a str, &'a Series)>>;

/// Reads each summary of each forecast as a series, whose id ends in the origin, if the file has
/// one, and then in the summary's name, if there are several. Also gives how many id columns there are.
fn read(path: &Path, actuals: &Panel) -> Result<(Panel, usize)> {
    let names = column_names(path)?;
    let (summaries, mut keys): (Vec<String>, Vec<String>) =
        names.iter().cloned().partition(|name| name == "mean" || level_of(name).is_some());
    // The model's own id comes after the summaries, so a "model" before them is a series' id.
    let before = &names[..names.iter().take_while(|name| !summaries.contains(name)).count()];
    keys.retain(|name| !EXTRAS.contains(&&**name) || name == "model" && before.contains(name));
    ensure!(
        !summaries.is_empty() && keys.len() >= 2,
        Data,
        "{}: a forecast has id columns, a time column, and \"mean\" or quantiles such as \"0.9\"; this has {}",
        path.display(),
        list_some(names.iter().map(|name| quoted(name)))
    );
    let (timestamp, ids) = (keys.pop().map(|time| vec![time]), keys.len());
    keys.extend(names.iter().find(|name| *name == "origin").cloned());
    let config = DataConfig {
        item_id: Some(keys),
        timestamp,
        target: Some(summaries),
        freq: Some(actuals.freq()),
        ..DataConfig::default()
    };
    Ok((Panel::read(path, &config)?, ids))
}

fn gather(file: &Panel, ids: usize) -> Forecasts<'_> {
    let (config, mut all) = (&file.reading.config, Forecasts::new());
    let has_origin = config.item_id.as_ref().is_some_and(|keys| keys.len() > ids);
    let summaries = config.target.as_deref().unwrap_or_default();
    for (series, summary) in file.series().iter().zip(summaries.iter().cycle()) {
        let parts: Vec<&str> = series.id.iter().flat_map(|id| id.parts()).collect();
        let origin = if has_origin { parts[ids] } else { "" };
        all.entry((parts[..ids].join("/"), origin)).or_default().push((summary, series));
    }
    all
}

impl Evaluation {
    /// Scores the forecast in the file `path`, as `ForecastWriter` wrote it, against `actuals`. Only
    /// the scores that its columns allow are defined: `wql` needs all nine deciles.
    pub fn of_file(path: impl AsRef<Path>, actuals: &Panel) -> Result<Self> {
        Self::of_file_with(path, actuals, &PredictOptions::default())
    }

    /// The same for a forecast that was made with the `group_by` and the `cumulative` of `options`. A
    /// total that lacks a value, of one of its series or of an earlier step, isn't scored.
    pub fn of_file_with(
        path: impl AsRef<Path>,
        panel: &Panel,
        options: &PredictOptions,
    ) -> Result<Self> {
        let (group_by, is_cumulative) = (&options.group_by, options.cumulative);
        let groups = (!group_by.is_empty()).then(|| Groups::new(panel, group_by)).transpose()?;
        let actuals = groups.as_ref().map_or(panel, |groups| &groups.totals);
        let (path, all) = (path.as_ref(), actuals.series());
        let (file, ids) = read(path, actuals)?;
        let asked: Vec<f64> =
            file.reading.config.target.iter().flatten().filter_map(|name| level_of(name)).collect();
        let mut scorer =
            Scorer::new(all.len(), &asked, actuals.freq().seasonality(), is_cumulative);
        // The summed errors of a first summary against single steps, and against their running totals.
        let (mut errors, mut only_rise) = ([0.0; 2], true);
        let places: HashMap<String, usize> =
            (0..all.len()).map(|index| (all[index].name(index), index)).collect();
        let (forecasts, mut unknown) = (gather(&file, ids), BTreeSet::new());
        let origins =
            Vec::from_iter(BTreeSet::from_iter(forecasts.keys().map(|(_, origin)| *origin)));
        for ((id, origin), summaries) in &forecasts {
            // CSV has a mark before an id that a spreadsheet would run.
            let Some(&index) = places
                .get(id)
                .or_else(|| places.get(id.replace("/'", "/").trim_start_matches('\'')))
            else {
                unknown.insert(quoted(id));
                continue;
            };
            let (series, first) = (&all[index], summaries[0].1);
            let times = [first.first_time(), first.last_time()];
            // A wide table's series begin with their first value, so all are read by their times.
            let along = |own: &Series| -> Vec<f64> {
                (0..first.values.len() as i64)
                    .map(|step| own.value_at(first.timeline.units_at(step)))
                    .collect()
            };
            let summary = |is_wanted: &dyn Fn(&str) -> bool| {
                let own = summaries.iter().find(|(name, _)| is_wanted(name));
                own.map_or_else(|| vec![f64::NAN; first.values.len()], |(_, own)| along(own))
            };
            let before = (first.timeline.first - series.timeline.first)
                .div_euclid(series.timeline.freq.count);
            let horizon = first.values.len();
            let actual = |position: i64| match (usize::try_from(position), &groups) {
                (Ok(t), Some(groups))
                    if !groups.is_whole(panel, index, t, before - horizon as i64) =>
                {
                    f64::NAN
                }
                (Ok(t), _) => actuals.actual(series, t),
                _ => f64::NAN,
            };
            let steps = Vec::from_iter((before..).take(horizon).map(actual));
            let mut totals = steps.clone();
            (1..horizon).for_each(|step| totals[step] += totals[step - 1]);
            for ((issued, step), total) in first.values.iter().zip(&steps).zip(&totals) {
                if !(issued + total).is_nan() {
                    errors =
                        [errors[0] + (issued - step).abs(), errors[1] + (issued - total).abs()];
                }
            }
            only_rise &= first.values.is_sorted();
            scorer.add(&Case {
                series: index,
                window: origins.partition_point(|other| other < origin),
                times,
                history: &series.values[..before.clamp(0, series.values.len() as i64) as usize],
                actual: if is_cumulative { &totals } else { &steps },
                mean: summary(&|name| name == "mean"),
                quantiles: scorer
                    .levels
                    .iter()
                    .map(|&level| summary(&|name| level_of(name) == Some(level)))
                    .collect(),
            });
        }
        ensure!(
            is_cumulative || !only_rise || errors[0] <= RUNNING_TOTALS_FIT * errors[1],
            Data,
            "{} holds running totals, by the look of it; score it as cumulative",
            path.display()
        );
        let mut evaluation = scorer.finish().ok_or_else(|| {
            let (ours, theirs) = (list_some(&unknown), all[0].label(0));
            let (path, first, last, end) = (path.display(), file.first_time(), file.last_time(), actuals.last_time());
            if unknown.is_empty() {
                error!(Data, "{path} is for {first} to {last}, but the data, which ends at {end}, has no value then")
            } else {
                error!(Data, "{path} is for the series {ours}, but the data's are like {theirs}; set data.item_id as it was for the forecast")
            }
        })?;
        if !unknown.is_empty() {
            evaluation.warnings.push(WarningKind::Scores.of(format!(
                "{} series of the forecast aren't in the data: {}",
                unknown.len(),
                list_some(&unknown)
            )));
        }
        Ok(evaluation)
    }
}
