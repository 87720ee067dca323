//! Scores forecasts of each series' last horizons, beside seasonal naive.

mod naive;
mod scores;
#[cfg(feature = "polars")]
mod table;

pub use scores::Scores;
use scores::{LEVELS, Point, Sums};

use crate::error::{Result, ensure};
use crate::forecast::Forecast;
use crate::model::ModelConfig;
use crate::panel::Panel;
use crate::predict::{PredictOptions, Predictor};

/// What to score.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EvaluateOptions {
    /// The forecasts for each series. The last ends with the series.
    pub windows: usize,
    /// The steps between their origins; by default, the horizon.
    pub stride: Option<usize>,
    /// The season of the baseline and of scaled errors; by default, the model's.
    pub seasonality: Option<usize>,
    /// How to forecast.
    pub predict: PredictOptions,
}

impl Default for EvaluateOptions {
    fn default() -> Self {
        Self { windows: 1, stride: None, seasonality: None, predict: PredictOptions::default() }
    }
}

impl EvaluateOptions {
    /// Checks the options against a model's settings, and gives the number of steps at each
    /// series' end that they score. A fair test trains on [`Panel::without_last`] of these.
    pub fn check(&self, model: &ModelConfig) -> Result<usize> {
        let horizon = self.predict.check(model)?;
        for (name, value) in [
            ("windows", Some(self.windows)),
            ("stride", self.stride),
            ("seasonality", self.seasonality),
        ] {
            ensure!(value != Some(0), Config, "{name} is 0; set it to 1 or more");
        }
        Ok((self.windows - 1)
            .saturating_mul(self.stride.unwrap_or(horizon))
            .saturating_add(horizon))
    }
}

/// The model's scores beside the baseline's, over the same points.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Comparison {
    /// The model's scores.
    pub model: Scores,
    /// The scores of repeating the last season.
    pub seasonal_naive: Scores,
    /// The observed points that were scored.
    pub points: usize,
}

/// The outcome of [`Predictor::evaluate`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Evaluation {
    /// Over all series.
    pub overall: Comparison,
    /// For each series, in the panel's order.
    pub series: Vec<Comparison>,
    /// For each step of the horizon.
    pub steps: Vec<Comparison>,
    /// The season that was used.
    pub seasonality: usize,
    /// The points left out because their value is missing.
    pub missing_points: usize,
    /// The windows left out because nothing is observed before them.
    pub skipped_windows: usize,
    /// The scored points that the model was trained on. Unless it is 0, the scores flatter.
    pub trained_points: usize,
    /// The dynamic covariates, whose true values the forecasts were given.
    pub known_covariates: Vec<String>,
}

/// The model's sums, then the baseline's.
type SumsPair = [Sums; 2];

fn compare([model, naive]: &SumsPair) -> Comparison {
    Comparison { model: model.scores(), seasonal_naive: naive.scores(), points: model.points }
}

impl Predictor {
    /// Forecasts the last horizons of each series from what precedes each, and scores them.
    pub fn evaluate(&self, panel: &Panel, options: &EvaluateOptions) -> Result<Evaluation> {
        self.evaluate_with(panel, options, |_, _| Ok(()))
    }

    /// Evaluates, and shows `inspect` each forecast with the values that came true. An error from
    /// it ends the evaluation.
    pub fn evaluate_with<E: From<crate::error::Error>>(
        &self,
        panel: &Panel,
        options: &EvaluateOptions,
        mut inspect: impl FnMut(&Forecast, &[f64]) -> Result<(), E>,
    ) -> Result<Evaluation, E> {
        let horizon = options.predict.check(self.config())?;
        let scored_steps = options.check(self.config())?;
        let stride = options.stride.unwrap_or(horizon);
        let origins = panel.series().iter().enumerate().flat_map(|(index, series)| {
            let first_observed =
                series.values.iter().position(|value| !value.is_nan()).unwrap_or(usize::MAX);
            let latest = series.values.len().saturating_sub(horizon);
            let usable =
                latest.saturating_sub(first_observed).div_ceil(stride).min(options.windows);
            (0..usable).rev().map(move |window| (index, latest - window * stride))
        });
        let mut scorer = Scorer {
            seasonality: options.seasonality.or(self.config().seasonality).unwrap_or(1),
            series: vec![SumsPair::default(); panel.series().len()],
            steps: vec![SumsPair::default(); horizon],
        };
        let (mut windows, mut trained_points) = (0, 0);
        for forecast in self.predict_from(panel, origins, &options.predict)? {
            let forecast = forecast?;
            let (series, origin) =
                (&panel.series()[forecast.subject.index], forecast.subject.origin);
            let (history, actual) =
                (&series.values[..origin], &series.values[origin..origin + horizon]);
            scorer.add(&forecast, history, actual)?;
            let observed =
                (origin..origin + horizon).filter(|&position| !series.values[position].is_nan());
            trained_points += self.model.spans.count_within(series, observed);
            windows += 1;
            inspect(&forecast, actual)?;
        }
        let overall = scorer.overall(scored_steps)?;
        let dynamic =
            self.model.description.covariates.iter().filter(|input| input.role.is_known_ahead());
        Ok(Evaluation {
            overall,
            series: scorer.series.iter().map(compare).collect(),
            steps: scorer.steps.iter().map(compare).collect(),
            seasonality: scorer.seasonality,
            missing_points: windows * horizon - overall.points,
            skipped_windows: options.windows.saturating_mul(panel.series().len()) - windows,
            trained_points,
            known_covariates: dynamic.map(|input| input.name.clone()).collect(),
        })
    }
}

struct Scorer {
    seasonality: usize,
    series: Vec<SumsPair>,
    steps: Vec<SumsPair>,
}

impl Scorer {
    fn add(&mut self, forecast: &Forecast, history: &[f64], actual: &[f64]) -> Result<()> {
        let seasonal_error = naive::seasonal_error(history, self.seasonality);
        let season = naive::last_season(history, self.seasonality);
        let mean = forecast.mean();
        let quantiles =
            LEVELS.iter().map(|&level| forecast.quantile(level)).collect::<Result<Vec<_>>>()?;
        for (step, &actual) in actual.iter().enumerate().filter(|(_, actual)| !actual.is_nan()) {
            let repeated = season[step % season.len()];
            let model = Point {
                actual,
                mean: mean[step],
                quantiles: std::array::from_fn(|level| quantiles[level][step]),
                seasonal_error,
            };
            let naive = Point { mean: repeated, quantiles: [repeated; LEVELS.len()], ..model };
            for sums in [&mut self.series[forecast.subject.index], &mut self.steps[step]] {
                sums[0].add(&model);
                sums[1].add(&naive);
            }
        }
        Ok(())
    }

    fn overall(&self, scored_steps: usize) -> Result<Comparison> {
        let mut total = SumsPair::default();
        for series in &self.series {
            total.iter_mut().zip(series).for_each(|(total, series)| total.add_series(series));
        }
        ensure!(
            total[0].points > 0,
            Data,
            "nothing can be scored: no series has values both before and within its last {scored_steps} steps"
        );
        Ok(compare(&total))
    }
}
