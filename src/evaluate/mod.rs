//! Scores forecasts of each series' last horizons, beside two baselines.

mod baselines;
mod evaluation;
#[cfg(feature = "polars")]
mod issued;
mod options;
mod scorer;
mod scores;
#[cfg(feature = "polars")]
mod table;

pub use evaluation::{Comparison, Evaluation, ScoredLevel, ScoredWindow};
pub use options::EvaluateOptions;
use scorer::{Case, Scorer};
pub use scores::Scores;

use crate::error::{Error, Result, ensure, error};
use crate::forecast::Forecast;
use crate::panel::{Ends, Panel, Series};
use crate::predict::{FailedSeries, Items, OnError, Outcome, Predictor, Window};
use crate::time::{DAY, Unit};
use crate::train::Estimator;
use crate::warning::{Warning, WarningKind};

impl Predictor {
    /// Forecasts the last horizons of each series from what precedes each, and scores the points that
    /// the model wasn't trained on.
    pub fn evaluate(&self, panel: &Panel, options: &EvaluateOptions) -> Result<Evaluation> {
        self.evaluate_with(panel, options, |_, _| Ok(()))
    }

    /// Evaluates, and shows `inspect` each forecast with the values that came true. An error from
    /// it ends the evaluation.
    pub fn evaluate_with<E: From<Error>>(
        &self,
        panel: &Panel,
        options: &EvaluateOptions,
        inspect: impl FnMut(&Forecast, &[f64]) -> Result<(), E>,
    ) -> Result<Evaluation, E> {
        Backtest::new(std::slice::from_ref(self), panel, options)?.evaluate_with(inspect)
    }
}

impl Estimator {
    /// Trains a model for each refit, on what came before its first window.
    pub fn backtest<'a>(
        &self,
        panel: &'a Panel,
        options: &EvaluateOptions,
    ) -> Result<Backtest<'a>> {
        self.backtest_with(panel, options, |past| self.train(past))
    }

    /// The same, where `train` makes each model from its past, so that it can follow the training.
    pub fn backtest_with<'a, E: From<Error>>(
        &self,
        panel: &'a Panel,
        options: &EvaluateOptions,
        mut train: impl FnMut(&Panel) -> Result<Predictor, E>,
    ) -> Result<Backtest<'a>, E> {
        // A group that doesn't exist should fail before the training, and not after it.
        options.predict.items(panel)?;
        let (ends, horizon) = (Ends::of(panel), options.predict.check(self.config())?);
        let models = options.held_out(self.config())?.map(|steps| {
            let held_out = |series: &Series| {
                let latest = ends.origin(series, horizon);
                let stride = options.stride.unwrap_or(horizon);
                horizon + latest - on_same_clock(series, latest, steps - horizon, stride)
            };
            train(&panel.without_last(panel.series().iter().map(held_out).fold(steps, usize::max))?)
        });
        Ok(Backtest::new(&models.collect::<Result<Vec<_>, E>>()?, panel, options)?)
    }
}

/// The origin that is `back` steps before the `latest`. Origins that are whole days apart keep their
/// local hour when the clocks change.
fn on_same_clock(series: &Series, latest: usize, back: usize, stride: usize) -> usize {
    let (freq, origin) = (series.timeline.freq, latest.saturating_sub(back));
    if freq.unit != Unit::Second || stride as i64 % DAY * freq.count % DAY != 0 {
        return origin;
    }
    let [now, then] =
        [latest, origin].map(|t| series.time_at(t)).map(|time| time.local - time.instant());
    origin.saturating_add_signed(((now - then) / freq.count) as isize).min(latest)
}

/// Models that were trained as time went on, and the windows that each is scored on.
///
/// ```
/// # use deepar::*;
/// # let values = (0..60).map(|day| f64::from(day % 7)).collect();
/// # let panel = Panel::new(vec![Series::new("D".parse()?, "2024-01-01".parse()?, values)?])?;
/// # let estimator = Estimator::builder(7).trainer(Trainer::builder().epochs(1).build()?).build()?;
/// let options = EvaluateOptions::default().with_windows(4).with_refit(2);
/// let backtest = estimator.backtest(&panel, &options)?;
/// let evaluation = backtest.evaluate()?;
/// assert_eq!((backtest.models().len(), evaluation.windows.len(), evaluation.trained_points), (2, 4, 0));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Backtest<'a> {
    models: Vec<Predictor>,
    ends: Ends,
    pub(crate) items: Items<'a>,
    pub(crate) options: EvaluateOptions,
    pub(crate) horizon: usize,
}

impl std::fmt::Debug for Backtest<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Backtest").field("options", &self.options).finish_non_exhaustive()
    }
}

impl<'a> Backtest<'a> {
    /// `models` has one for each of [`EvaluateOptions::held_out`], or one for all windows.
    pub fn new(models: &[Predictor], panel: &'a Panel, options: &EvaluateOptions) -> Result<Self> {
        let first =
            models.first().ok_or_else(|| error!(Config, "a backtest needs a model"))?.config();
        let wanted = options.held_out(first)?.count();
        ensure!(
            [1, wanted].contains(&models.len()),
            Config,
            "refit asks for {wanted} models, and there are {}",
            models.len()
        );
        let (mut items, horizon) =
            (Items::new(panel, &options.predict)?, options.predict.check(first)?);
        items.reduction.gap = options.gap;
        Ok(Self {
            models: models.to_vec(),
            ends: Ends::of(panel),
            items,
            options: options.clone(),
            horizon,
        })
    }

    /// The models, from the earliest on.
    pub fn models(&self) -> &[Predictor] {
        &self.models
    }

    /// What is scored: the panel's series, or their groups' totals.
    pub fn panel(&self) -> &Panel {
        self.items.shown()
    }

    /// One item's windows that have a history and begin before its end, from the earliest on, each
    /// with its number.
    fn windows_of(&self, index: usize) -> impl Iterator<Item = (usize, Window)> {
        let (series, stride) =
            (&self.panel().series()[index], self.options.stride.unwrap_or(self.horizon));
        let first_observed =
            series.values.iter().position(|value| !value.is_nan()).unwrap_or(usize::MAX);
        let latest = self.ends.origin(series, self.horizon);
        let after_end = (latest + 1).saturating_sub(series.values.len()).div_ceil(stride);
        let usable =
            latest.saturating_sub(first_observed).div_ceil(stride).min(self.options.windows);
        let all = (after_end..usable).rev().map(move |back| {
            let origin = on_same_clock(series, latest, back * stride, stride);
            (self.options.windows - 1 - back, (index, origin.max(first_observed + 1)))
        });
        all.filter(|&(_, window)| {
            !self.items.parts(window, &self.models[0].model.metadata, self.horizon).is_empty()
        })
    }

    /// Shows `visit` each window of the items `chosen`, with its number and its model.
    pub(crate) fn forecast<E: From<Error>>(
        &self,
        chosen: impl Iterator<Item = usize> + Clone,
        mut visit: impl FnMut((usize, Window), &Predictor, Result<Outcome>) -> Result<(), E>,
    ) -> Result<(), E> {
        let per_model = self.options.refit.filter(|_| self.models.len() > 1).unwrap_or(usize::MAX);
        for (place, model) in self.models.iter().enumerate() {
            let all = chosen.clone().flat_map(|index| self.windows_of(index));
            let mut due: Vec<_> = all.filter(|(number, _)| number / per_model == place).collect();
            // A hierarchy's totals are summed from the levels below, one window at a time.
            if !self.options.predict.hierarchy.is_empty() {
                due.sort_by_key(|&(number, _)| number);
            }
            let windows = due.iter().map(|&(_, window)| window).collect();
            let outcomes = model.outcomes(&self.items, windows, &self.options.predict)?;
            due.into_iter()
                .zip(outcomes)
                .try_for_each(|(window, outcome)| visit(window, model, outcome))?;
        }
        Ok(())
    }

    /// Forecasts each window, and scores it.
    pub fn evaluate(&self) -> Result<Evaluation> {
        self.evaluate_with(|_, _| Ok(()))
    }

    /// As [`Predictor::evaluate_with`].
    pub fn evaluate_with<E: From<Error>>(
        &self,
        mut inspect: impl FnMut(&Forecast, &[f64]) -> Result<(), E>,
    ) -> Result<Evaluation, E> {
        let (all, options, first) = (self.panel().series(), &self.options, &self.models[0]);
        let seasonality = options.seasonality.or(first.config().seasonality).unwrap_or(1);
        let mut scorer = Scorer::new(all.len(), &options.quantiles, seasonality);
        let (mut scored, mut trained_points, mut failed) = (0, 0, Vec::<FailedSeries>::new());
        let (mut early_points, mut has_rows) = (0, false);
        self.forecast(0..all.len(), |(number, window @ (index, origin)), model, outcome| {
            let Outcome { forecast, mut actual, rows } = match outcome {
                Err(error) if options.predict.on_error == OnError::Skip => {
                    failed.push(FailedSeries::new(&all[index], index, &error));
                    return Ok(());
                }
                outcome => outcome?,
            };
            let early = rows.spans.partition_point(|span| span.start < options.gap);
            actual[..early].fill(f64::NAN);
            early_points += early;
            let seen = rows.holding(self.trained_steps(model, window));
            for value in actual.iter_mut().take(seen).filter(|value| !value.is_nan()) {
                (*value, trained_points) = (f64::NAN, trained_points + 1);
            }
            has_rows |= early < actual.len();
            let quantiles = scorer
                .levels
                .iter()
                .map(|&level| forecast.quantile(level))
                .collect::<Result<_>>()?;
            let times =
                [origin, origin + self.horizon - 1].map(|position| all[index].time_at(position));
            let history = &all[index].values[..origin];
            scorer.add(&Case {
                series: index,
                window: number,
                times,
                history,
                rows: &rows,
                actual: &actual,
                mean: forecast.mean(),
                quantiles,
            });
            scored += 1;
            inspect(&forecast, &actual)
        })?;
        failed.dedup_by(|later, kept| later.item_id == kept.item_id);
        let steps = options.check(first.config())?;
        let evaluation = scorer.finish(self.items.groups.as_deref()).ok_or_else(|| match failed.first() {
            Some(first) => error!(Data, "nothing can be scored: {}", first.message),
            None if scored > 0 && !has_rows => error!(Config, "nothing can be scored: no window's horizon finishes a period after its gap; forecast further, or use per horizon"),
            None if trained_points > 0 => error!(Data, "nothing can be scored: the model was trained on all of the last {steps} steps; give it later data, or run a backtest, which holds them out"),
            None => error!(Data, "nothing can be scored: no series has values both before and within its last {steps} steps"),
        })?;
        let known = first
            .model
            .metadata
            .schema
            .covariates
            .iter()
            .filter(|input| input.role.is_known_ahead() && input.is_trusted());
        Ok(Evaluation {
            skipped_windows: options.windows.saturating_mul(all.len()) - scored,
            warnings: self.warnings(trained_points),
            missing_points: evaluation.missing_points - trained_points - early_points,
            known_covariates: known.map(|input| input.name.clone()).collect(),
            trained_points,
            failed,
            ..evaluation
        })
    }

    /// How many of a window's first steps the model was trained on, in any series of a group.
    fn trained_steps(&self, predictor: &Predictor, window: Window) -> usize {
        let steps = |(index, origin): Window| {
            predictor
                .model
                .spans
                .covered(&self.items.panel.series()[index], origin..origin + self.horizon)
        };
        self.items
            .parts(window, &predictor.model.metadata, self.horizon)
            .into_iter()
            .map(steps)
            .max()
            .unwrap_or(0)
    }

    fn warnings(&self, trained_points: usize) -> Vec<Warning> {
        let mut warnings = self.items.warnings(&self.models[0].model.metadata, self.horizon, false);
        if trained_points > 0 {
            warnings.push(WarningKind::Scores.of(format!(
                "{trained_points} points aren't scored, since the model was trained on them; a backtest holds them out"
            )));
        }
        if self.ends == Ends::Ragged {
            warnings.push(WarningKind::Scores.of(
                "the series have no common end, so each was cut by itself; if they move together, \
                 the model has seen later times in some than it is scored on in others",
            ));
        }
        warnings
    }

    /// What each covariate, holiday and event is worth: its name, and the `wql` with it held at its
    /// usual value. Each that is used costs one more evaluation, before which `check` may end the work.
    pub fn explain<E: From<Error>>(
        &self,
        mut check: impl FnMut() -> Result<(), E>,
    ) -> Result<Vec<(String, Option<f64>)>, E> {
        let all = (0..self.panel().series().len()).flat_map(|index| self.windows_of(index));
        let windows: Vec<Window> = all.map(|(_, window)| window).collect();
        let (mut worths, mut unmoved) = (Vec::new(), None);
        for input in self.models[0].inputs(&self.items, &windows, self.horizon) {
            let mut held = self.clone();
            let is_moved = self
                .models
                .iter()
                .any(|model| model.is_moved_by(&input, &self.items, &windows, self.horizon));
            held.options.predict.held = is_moved.then(|| input.clone());
            let wql = match unmoved {
                Some(wql) if !is_moved => wql,
                _ => held.evaluate_with(|_, _| check())?.overall.model.wql,
            };
            unmoved = if is_moved { unmoved } else { Some(wql) };
            worths.push((input, wql));
        }
        Ok(worths)
    }
}
