//! Holds a forecast file that was issued earlier against what then happened.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use polars::prelude::DataFrame;

use super::evaluation::Evaluation;
use super::scorer::{Case, Scorer};
use crate::error::{Result, ensure, error, list_some, quoted};
use crate::floats::running_totals;
use crate::forecast::ForecastRows;
use crate::io::column_names;
use crate::panel::{DataConfig, End, Gaps, ItemId, Panel, Series};
use crate::predict::{Items, PredictOptions};
use crate::time::{Period, Time, Timeline, Unit};
use crate::warning::WarningKind;

/// The columns of a forecast that hold neither an id, nor its time, nor a summary.
const EXTRAS: [&str; 3] = ["origin", "actual", "model"];
/// A forecast that is off by this factor is suspected of holding something else than was said.
const SUSPECT: f64 = 4.0;

/// A spreadsheet takes the name for a number, and may save it with a decimal comma.
fn level_of(name: &str) -> Option<f64> {
    name.replace(',', ".").parse().ok().filter(|level| (0.0..=1.0).contains(level))
}

/// A file's forecasts by their series' id and their origin, each as one series for each summary.
type Forecasts<'a> = BTreeMap<(String, &'a str), Vec<(&'a str, &'a Series)>>;

/// Reads each summary of each forecast as a series, whose id ends in the origin, if the file has
/// one, and then in the summary's name, if there are several. Also gives how many id columns there are.
fn read(
    (source, names): (&str, Vec<String>),
    items: &Items,
    open: impl FnOnce(&DataConfig) -> Result<Panel>,
) -> Result<(Panel, usize)> {
    let (summaries, mut keys): (Vec<String>, Vec<String>) =
        names.iter().cloned().partition(|name| name == "mean" || level_of(name).is_some());
    // The ids and the time come before the summaries, so a "model" there is a series' id.
    let before = names.iter().take_while(|name| !summaries.contains(name));
    let before = Vec::from_iter(
        before.filter(|name| !["origin", "actual"].contains(&name.as_str())).cloned(),
    );
    keys.retain(|name| !EXTRAS.contains(&&**name) && !name.starts_with("above_"));
    let mut keys = if before.len() >= 2 { before } else { keys };
    ensure!(
        !summaries.is_empty() && keys.len() >= 2,
        Data,
        "{source}: a forecast has id columns, a time column, and \"mean\" or quantiles such as \"0.9\"; this has {}",
        list_some(names.iter().map(|name| quoted(name)))
    );
    let (timestamp, ids) = (keys.pop().map(|time| vec![time]), keys.len());
    keys.extend(names.iter().find(|name| *name == "origin").cloned());
    let freq = match items.reduction.per {
        // Periods within a day follow the local clock, so they lie on no grid but the data's.
        Some(Period::Calendar(per)) if per.unit != Unit::Second => per,
        _ => items.panel.freq(),
    };
    let config = DataConfig {
        item_id: Some(keys),
        timestamp,
        target: Some(summaries),
        freq: Some(freq),
        gaps: Some(Gaps::Missing),
        end: Some(End::Series),
        has_blank_ids: true,
        ..DataConfig::default()
    };
    Ok((open(&config)?, ids))
}

fn gather(file: &Panel, ids: usize) -> Forecasts<'_> {
    let (config, mut all) = (&file.reading.config, Forecasts::new());
    let has_origin = config.item_id.as_ref().is_some_and(|keys| keys.len() > ids);
    let summaries = config.target.as_deref().unwrap_or_default();
    for (series, summary) in file.series().iter().zip(summaries.iter().cycle()) {
        let parts: Vec<&str> = series.id.iter().flat_map(|id| id.parts()).collect();
        let origin = if has_origin { parts[ids] } else { "" };
        all.entry((ItemId::new(&parts[..ids].join(ItemId::SEPARATOR)).text(), origin))
            .or_default()
            .push((summary, series));
    }
    all
}

/// One forecast of a file, laid on the data.
struct Placed {
    /// The position of its first step in the data, which may be negative.
    first: i64,
    rows: ForecastRows,
    /// For each step up to the data's end, with NaN where it was closed.
    steps: Vec<f64>,
    /// For each row, with NaN where that lacks any value.
    actual: Vec<f64>,
}

/// `issued` is one of its summaries, which has so many `rows`.
fn place(
    items: &Items,
    index: usize,
    issued: &Series,
    rows: usize,
    horizon: Option<usize>,
) -> Placed {
    let (series, reduction) = (&items.shown().series()[index], items.reduction);
    let (timeline, len) = (&series.timeline, series.values.len());
    let (first, steps) = match reduction.per {
        Some(Period::Calendar(per)) => {
            let [first, last] =
                [issued.first_time(), issued.last_time()].map(|time| per.period_of(time));
            let [first, end] =
                [first, last + 1].map(|number| per.start_of_period(number, timeline, 0..len));
            let is_reached =
                per.period_of(issued.first_time()) == per.period_of(series.time_at(first));
            (first as i64, if is_reached { end - first } else { 0 })
        }
        per => {
            let first = (issued.timeline.first - timeline.first).div_euclid(timeline.freq.count);
            (first, per.and(horizon).unwrap_or(rows))
        }
    };
    let positions = || (first..).take(steps).map(|t| usize::try_from(t).ok());
    let is_whole = |t: usize| match &items.groups {
        Some(groups) => t < len && groups.is_whole(items.panel, index, t, first - steps as i64),
        None => !items.panel.lacks_value(series, t),
    };
    let lacks = Vec::from_iter(positions().map(|t| !t.is_some_and(is_whole)));
    let values = Vec::from_iter(
        positions().map(|t| t.map_or(f64::NAN, |t| items.shown().actual(series, t))),
    );
    let laid =
        reduction.rows(reduction.spans(timeline, first.max(0) as usize, steps), &[], &values);
    let mut actual = laid.of_actual(&values);
    for (value, span) in actual.iter_mut().zip(&laid.spans) {
        let from = if reduction.is_cumulative { 0 } else { span.start };
        *value = if lacks[from..span.end].contains(&true) { f64::NAN } else { *value };
    }
    actual.resize(rows, f64::NAN);
    Placed { first, rows: laid, steps: values, actual }
}

/// The steps between a forecast's `origin`, if the file has one, and its first row.
fn gap_before(issued: &Series, origin: &str) -> usize {
    let (timeline, time) =
        (&issued.timeline, origin.parse().map(Time::step).or_else(|_| origin.parse()));
    let steps = |time| {
        (timeline.first - Timeline::units(timeline.freq.unit, time)) / timeline.freq.count - 1
    };
    time.map_or(0, |time| steps(time).max(0) as usize)
}

/// Signs that a file which is said to hold single steps holds something else.
#[derive(Default)]
struct Signs {
    /// The summed errors of a first summary against single steps, and against their running totals.
    errors: [f64; 2],
    has_fall: bool,
    has_neighbours: bool,
    has_several: bool,
}

impl Signs {
    fn add(&mut self, issued: &Series, steps: &[f64]) {
        let pairs = issued.values.iter().zip(steps).zip(running_totals(steps.iter().copied()));
        for ((issued, step), total) in
            pairs.filter(|((issued, _), total)| !(*issued + total).is_nan())
        {
            self.errors[0] += (issued - step).abs();
            self.errors[1] += (issued - total).abs();
        }
        self.has_fall |= !issued.values.is_sorted();
        self.has_neighbours |= issued.values.windows(2).any(|pair| !(pair[0] + pair[1]).is_nan());
        self.has_several |= issued.values.len() > 1;
    }

    fn check(&self, source: &str) -> Result<()> {
        ensure!(
            self.has_neighbours || !self.has_several,
            Data,
            "{source} holds periods, since no two of its rows are a step apart; score it with the per that it was made with"
        );
        ensure!(
            self.has_fall || self.errors[0] <= SUSPECT * self.errors[1],
            Data,
            "{source} holds running totals, by the look of it; score it as cumulative"
        );
        Ok(())
    }
}

impl Evaluation {
    /// Scores the forecast in the file `path`, as `ForecastWriter` wrote it, against `actuals`. Only
    /// the scores that its columns allow are defined: `wql` needs all nine deciles.
    pub fn of_file(path: impl AsRef<Path>, actuals: &Panel) -> Result<Self> {
        Self::of_file_with(path, actuals, &PredictOptions::default())
    }

    /// The same for a forecast that was made with the groups, the periods and the `cumulative` of
    /// `options`. A total that lacks a value, of one of its series or of any of its steps, isn't scored.
    pub fn of_file_with(
        path: impl AsRef<Path>,
        panel: &Panel,
        options: &PredictOptions,
    ) -> Result<Self> {
        let (path, items) = (path.as_ref(), Items::new(panel, options)?);
        let source = path.display().to_string();
        let file =
            read((&source, column_names(path)?), &items, |config| Panel::read(path, config))?;
        Self::of_issued(&source, file, &items, options)
    }

    /// The same for a forecast in a DataFrame.
    pub fn of_dataframe(
        frame: &DataFrame,
        panel: &Panel,
        options: &PredictOptions,
    ) -> Result<Self> {
        let (source, items) = ("the forecast", Items::new(panel, options)?);
        let names = frame.get_column_names().iter().map(ToString::to_string).collect();
        let file = read((source, names), &items, |config| Panel::from_dataframe(frame, config))?;
        Self::of_issued(source, file, &items, options)
    }

    fn of_issued(
        source: &str,
        (file, ids): (Panel, usize),
        items: &Items,
        options: &PredictOptions,
    ) -> Result<Self> {
        ensure!(
            options.per != Some(Period::Horizon) || options.prediction_length.is_some(),
            Config,
            "{source} doesn't say how long its horizon is; set model.prediction_length"
        );
        let (actuals, all) = (items.shown(), items.shown().series());
        let asked: Vec<f64> =
            file.reading.config.target.iter().flatten().filter_map(|name| level_of(name)).collect();
        let mut scorer = Scorer::new(all.len(), &asked, actuals.freq().seasonality());
        let places: HashMap<String, usize> =
            (0..all.len()).map(|index| (all[index].name(index), index)).collect();
        let (forecasts, mut unknown, mut signs) =
            (gather(&file, ids), BTreeSet::new(), Signs::default());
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
            let is_row = |&step: &usize| options.per.is_none() || !first.values[step].is_nan();
            let times = (0..first.values.len())
                .filter(is_row)
                .map(|step| first.timeline.units_at(step as i64));
            let times = Vec::from_iter(times);
            // A wide table's series begin with their first value, so all are read by their times.
            let summary = |is_wanted: &dyn Fn(&str) -> bool| {
                let own = summaries.iter().find(|(name, _)| is_wanted(name));
                times
                    .iter()
                    .map(|&time| own.map_or(f64::NAN, |(_, own)| own.value_at(time)))
                    .collect()
            };
            let horizon = options
                .prediction_length
                .map(|steps| steps.saturating_sub(gap_before(first, origin)));
            let placed = place(items, index, first, times.len(), horizon);
            signs.add(first, &placed.steps);
            scorer.add(&Case {
                series: index,
                window: origins.partition_point(|other| other < origin),
                times: [first.first_time(), first.last_time()],
                history: &series.values
                    [..placed.first.clamp(0, series.values.len() as i64) as usize],
                rows: &placed.rows,
                actual: &placed.actual,
                mean: summary(&|name| name == "mean"),
                quantiles: scorer
                    .levels
                    .iter()
                    .map(|&level| summary(&|name| level_of(name) == Some(level)))
                    .collect(),
            });
        }
        if items.reduction.changes_nothing() {
            signs.check(source)?;
        }
        let mut evaluation = scorer.finish(items.groups.as_deref()).ok_or_else(|| {
            let (ours, theirs) = (list_some(&unknown), all[0].label(0));
            let (first, last, end) = (file.first_time(), file.last_time(), actuals.last_time());
            if unknown.is_empty() {
                error!(Data, "{source} is for {first} to {last}, but the data, which ends at {end}, has no value then, or not all")
            } else {
                error!(Data, "{source} is for the series {ours}, but the data's are like {theirs}; set data.item_id, group_by and hierarchy as they were for the forecast")
            }
        })?;
        let is_far_off = evaluation.overall.model.bias.is_some_and(|bias| bias + 1.0 > SUSPECT);
        if options.per.is_none() && !signs.has_several && is_far_off {
            evaluation.warnings.push(WarningKind::Scores.of(format!(
                "{source} is many times the values; if each row is a period's total, score it with the per that it was made with"
            )));
        }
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
