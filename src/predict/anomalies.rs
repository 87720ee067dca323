//! Finds the values that their forecasts of a step before didn't expect.
//!
//! Later forecasts see an anomaly only as a mild surprise in its direction. So it neither hides the
//! next one nor raises an alarm when it comes round as a lag.

use std::collections::{BTreeSet, VecDeque};

use super::{FailedSeries, OnError, PredictOptions, Predictor};
use crate::builders::builders;
use crate::error::{Error, Result, ensure};
use crate::forecast::{CheckedSeries, CheckedStep, Item};
use crate::model::{Spread, Tails};
use crate::panel::{Panel, Series};
use crate::warning::{Warning, WarningKind};

/// The series that are checked together, and the fewest forecasts that are made at once. Those that
/// follow an anomaly must be made again.
const SERIES_PER_CHUNK: usize = 256;
const FEWEST_FORECASTS: usize = 32;
/// A gross anomaly is replaced by the value that is this rare.
const MILD_CHANCE: f64 = 0.25;
/// So many anomalies in a row are a lasting change, and later forecasts see them as they were.
const LASTING: usize = 12;

/// What to check for anomalies.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AnomalyOptions {
    /// The steps at each series' end; by default, as many as the model's horizon.
    pub last: Option<usize>,
    /// The share of ordinary steps to flag.
    pub rate: f64,
    /// How to forecast. Its paths, its seed and its `on_error` count.
    pub predict: PredictOptions,
}

impl Default for AnomalyOptions {
    fn default() -> Self {
        Self { last: None, rate: 0.002, predict: PredictOptions::default() }
    }
}

impl AnomalyOptions {
    builders!(with_last => last: usize, with_rate => rate: f64, with_predict => predict: PredictOptions);

    /// Finds out beforehand whether they make sense.
    pub fn check(&self) -> Result<()> {
        let rate = self.rate;
        ensure!(
            rate > 0.0 && rate <= MILD_CHANCE,
            Config,
            "rate is {rate}; set it above 0 and to {MILD_CHANCE} at most, and write 1% as 0.01"
        );
        ensure!(self.last != Some(0), Config, "last is 0; set it to 1 or more");
        Ok(())
    }
}

/// How far one series has been checked.
struct Watch {
    /// The positions that are still to be checked.
    due: VecDeque<usize>,
    /// The anomalies since the last ordinary value, each with its position.
    run: Vec<(usize, f64)>,
    found: Result<CheckedSeries>,
}

impl Predictor {
    /// Hands `take` each series' last steps, each held against its forecast from a step before. It gives
    /// the series that were skipped under [`OnError::Skip`]. Those with no two values are left out.
    pub fn anomalies<E: From<Error>>(
        &self,
        panel: &Panel,
        options: &AnomalyOptions,
        mut take: impl FnMut(CheckedSeries) -> Result<(), E>,
    ) -> Result<Vec<FailedSeries>, E> {
        options.check()?;
        let (tails, mut failed) =
            (self.model.metadata.tails.clone().unwrap_or_default(), Vec::new());
        for (first, chunk) in
            (0..).step_by(SERIES_PER_CHUNK).zip(panel.series().chunks(SERIES_PER_CHUNK))
        {
            let mut watches = Vec::from_iter(
                (first..).zip(chunk).map(|(index, series)| self.watch(series, index, options)),
            );
            let mut cleaned = panel.with_series(chunk.to_vec());
            while watches.iter().any(|watch| !watch.due.is_empty()) {
                self.advance(&mut cleaned, &mut watches, &tails, options)?;
            }
            for ((index, series), watch) in (first..).zip(chunk).zip(watches) {
                match watch.found {
                    Ok(found) if found.steps.is_empty() => {}
                    Ok(found) => take(found)?,
                    Err(error) if options.predict.on_error == OnError::Skip => {
                        failed.push(FailedSeries::new(series, index, &error))
                    }
                    Err(error) => return Err(error.into()),
                }
            }
        }
        Ok(failed)
    }

    /// What a person should know before trusting its anomalies.
    pub fn anomaly_warnings(&self, panel: &Panel) -> Vec<Warning> {
        let model = &self.model.metadata;
        let of_covariates =
            model.schema.covariates.iter().flat_map(|input| input.warnings(panel, 0));
        let mut warnings = WarningKind::Covariate.all(of_covariates);
        warnings.extend(model.tails.is_none().then(|| WarningKind::Scores.of(
            "the model hasn't measured how far ordinary values stray, so the share that is flagged may be far from the rate; \
             train it again, for more than one epoch",
        )));
        warnings
    }

    /// The steps that the nearest lags of the last ones fall on are checked too, and not shown.
    fn watch(&self, series: &Series, index: usize, options: &AnomalyOptions) -> Watch {
        let (end, last) =
            (series.values.len(), options.last.unwrap_or(self.config().prediction_length));
        let earliest =
            series.values.iter().position(|value| !value.is_nan()).map_or(end, |first| first + 1);
        let (first, [short, long]) =
            (end.saturating_sub(last).max(earliest), self.model.metadata.windows().seasons);
        let behind = |lag: usize| first.saturating_sub(lag).max(earliest)..end.saturating_sub(lag);
        let due = BTreeSet::from_iter([0, 1, 2, short, long].into_iter().flat_map(behind));
        let found =
            CheckedSeries { item: Item::new(series, index, first, false), steps: Vec::new() };
        Watch { due: due.into_iter().collect(), run: Vec::new(), found: Ok(found) }
    }

    /// Checks each series' next steps, up to its first anomaly, which it replaces in `cleaned`.
    fn advance(
        &self,
        cleaned: &mut Panel,
        watches: &mut [Watch],
        tails: &Tails,
        options: &AnomalyOptions,
    ) -> Result<()> {
        let ahead =
            FEWEST_FORECASTS.div_ceil(watches.iter().filter(|watch| !watch.due.is_empty()).count());
        let next = watches
            .iter()
            .enumerate()
            .flat_map(|(index, watch)| watch.due.iter().take(ahead).map(move |&t| (index, t)));
        let (windows, mut changes) = (Vec::from_iter(next), Vec::<(usize, usize, f64)>::new());
        let one_step = PredictOptions { prediction_length: Some(1), ..options.predict.by_step() };
        let forecasts = self.job(cleaned, &one_step)?.forecasts(windows.clone(), true);
        for ((index, position), forecast) in windows.into_iter().zip(forecasts) {
            let (series, watch) = (&cleaned.series()[index], &mut watches[index]);
            let Ok(found) = &mut watch.found else { continue };
            if changes.last().is_some_and(|&(latest, ..)| latest == index) {
                continue;
            }
            let forecast = match forecast {
                Ok(forecast) => forecast,
                Err(error) => {
                    self.device.check()?;
                    *watch = Watch { due: VecDeque::new(), run: Vec::new(), found: Err(error) };
                    continue;
                }
            };
            watch.due.pop_front();
            let spread =
                tails.spread(forecast.sorted(), forecast.item.is_whole, &series.values[..position]);
            let step = self.checked(cleaned, (index, position), spread, tails, options.rate);
            match step.actual {
                Some(value) if step.is_anomaly => watch.run.push((position, value)),
                Some(_) => watch.run.clear(),
                None => {}
            }
            if watch.run.len() == LASTING {
                changes
                    .extend(watch.run.drain(..).map(|(position, value)| (index, position, value)));
            } else if step.is_anomaly {
                // A value just past the limit may well be real, and one far beyond it is hardly so.
                let limit = tails.distance(options.rate);
                let believed = limit * (limit / spread.distance(series.values[position])).powi(3);
                let [low, high] = spread.interval(believed.max(tails.distance(MILD_CHANCE)));
                let value = series.values[position].min(high).max(low);
                changes.push((
                    index,
                    position,
                    if forecast.item.is_whole { value.round() } else { value },
                ));
            }
            found.steps.extend((position >= found.item.origin).then_some(step));
        }
        changes
            .into_iter()
            .for_each(|(index, position, value)| cleaned.set_value(index, position, value));
        Ok(())
    }

    fn checked(
        &self,
        panel: &Panel,
        (index, position): super::Window,
        spread: Spread,
        tails: &Tails,
        rate: f64,
    ) -> CheckedStep {
        let (series, model) = (&panel.series()[index], &self.model.metadata);
        let actual = Some(panel.actual(series, position)).filter(|value| !value.is_nan());
        let [low, high] = spread.interval(tails.distance(rate));
        // Limits keep to the bounds, unless the value itself doesn't.
        let [least, most] = model.stages.bounds(model.view(panel, series, position, 1).recent());
        let value = actual.unwrap_or(spread.median);
        CheckedStep {
            time: series.time_at(position),
            actual,
            median: spread.median,
            low: low.max(least.min(value)),
            high: high.min(most.max(value)),
            tail: actual.map(|value| tails.chance(spread.distance(value))),
            is_anomaly: value < low || value > high,
        }
    }
}
