//! What to score.

use crate::builders::builders;
use crate::error::{Result, ensure};
use crate::forecast::check_level;
use crate::model::ModelConfig;
use crate::predict::PredictOptions;

/// What to score.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EvaluateOptions {
    /// The forecasts for each series. The last ends where most series do, or with no
    /// such time, with each series.
    pub windows: usize,
    /// The steps between their origins; by default, the horizon.
    pub stride: Option<usize>,
    /// The first steps of each window that aren't scored, for a decision with a lead time. Neither is a
    /// calendar period that holds one, and a period of the whole horizon leaves them out.
    pub gap: usize,
    /// The season of the baselines and of scaled errors; by default, the model's.
    pub seasonality: Option<usize>,
    /// How to forecast, and whether to score groups, periods or running totals.
    pub predict: PredictOptions,
    /// The levels for [`Evaluation::below`](crate::Evaluation::below).
    pub quantiles: Vec<f64>,
    /// A backtest trains again after so many windows; by default, it trains once.
    pub refit: Option<usize>,
}

impl Default for EvaluateOptions {
    fn default() -> Self {
        Self {
            windows: 1,
            stride: None,
            gap: 0,
            seasonality: None,
            predict: PredictOptions::default(),
            quantiles: vec![0.1, 0.5, 0.9],
            refit: None,
        }
    }
}

impl EvaluateOptions {
    builders!(with_windows => windows: usize, with_stride => stride: usize, with_refit => refit: usize);
    builders!(with_seasonality => seasonality: usize, with_predict => predict: PredictOptions);
    builders!(with_quantiles => quantiles: Vec<f64>, with_gap => gap: usize);

    /// Checks the options against a model's settings, and gives the number of steps at each
    /// series' end that they score. A fair test trains on
    /// [`Panel::without_last`](crate::Panel::without_last) of these.
    pub fn check(&self, model: &ModelConfig) -> Result<usize> {
        let horizon = self.predict.check(model)?;
        let counts = [
            ("windows", Some(self.windows)),
            ("stride", self.stride),
            ("seasonality", self.seasonality),
            ("refit", self.refit),
        ];
        for (name, value) in counts {
            ensure!(value != Some(0), Config, "{name} is 0; set it to 1 or more");
        }
        let gap = self.gap;
        ensure!(
            gap < horizon,
            Config,
            "gap is {gap}, which leaves none of the horizon's {horizon} steps to score; lower it, or forecast further"
        );
        self.quantiles.iter().try_for_each(|&level| check_level(level))?;
        Ok((self.windows - 1)
            .saturating_mul(self.stride.unwrap_or(horizon))
            .saturating_add(horizon))
    }

    /// For each model of a backtest, from the earliest on, the steps to leave out of its training.
    pub fn held_out(&self, model: &ModelConfig) -> Result<impl Iterator<Item = usize> + use<>> {
        let (all, stride) = (self.check(model)?, self.stride.unwrap_or(self.predict.check(model)?));
        Ok((0..self.windows)
            .step_by(self.refit.unwrap_or(self.windows))
            .map(move |window| all - window * stride))
    }
}
