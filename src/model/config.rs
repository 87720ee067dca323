//! The model's settings, and the defaults that follow the data.

use serde::{Deserialize, Serialize};

use crate::engine::likelihood::Likelihood;
use crate::engine::spec::Architecture;
use crate::error::{Result, ensure};
use crate::network::pretrained::{Shipped, Start};
use crate::network::{Scaling, default_lags};
use crate::panel::Panel;
use crate::transform::{self, Outliers};

const MAX_STEPS: usize = 20_000;
const MAX_LAG: usize = 1_000_000;
const MAX_LAGS: usize = 4096;
const MAX_LAYERS: usize = 16;
const MAX_MEMBERS: usize = 64;
const MAX_HIDDEN: usize = 2048;
/// Two seasons of finely sampled data would make every update slow; the lags carry the season.
const LONGEST_SEASONAL_CONTEXT: usize = 200;

/// The `[model]` table. Whatever is `None` is chosen from the data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ModelConfig {
    /// The steps to forecast.
    pub prediction_length: usize,
    /// The steps before a forecast that set its scale and the network's state. By default, only the
    /// last 25 of them set the state.
    pub context_length: Option<usize>,
    /// Stacked LSTM layers.
    pub num_layers: usize,
    /// The units in each layer.
    pub hidden_size: usize,
    /// The share of units dropped between layers in training.
    pub dropout_rate: f64,
    /// The distribution of the next value.
    pub likelihood: Likelihood,
    /// How many steps back each of the network's inputs looks.
    pub lags: Option<Vec<usize>>,
    /// The steps in a season.
    pub seasonality: Option<usize>,
    /// How windows are brought to a common size.
    pub scaling: Scaling,
    /// Whether all series are bounded at zero, or none. By default, those that have shown next to
    /// no negative value are; a trained model then says here whether its data had none.
    pub non_negative: Option<bool>,
    /// The networks that are trained, and share the sample paths among them. By default 2, or 1
    /// where the trainer's `epochs` are set.
    pub ensemble_size: Option<usize>,
    /// No forecast is below this.
    pub lower_bound: Option<f64>,
    /// No forecast is above this.
    pub upper_bound: Option<f64>,
    /// Whether an outlier in a history may move the forecast.
    pub outliers: Outliers,
    /// The networks' weights before training. By default they are pretrained, if there are such
    /// weights for this size and likelihood.
    pub start: Option<Start>,
    /// Whether the pretrained network, smoothing and analogs forecast beside the trained networks.
    /// By default they do, unless the trainer's `epochs` are set above 0.
    pub combine: Option<bool>,
}

impl Default for ModelConfig {
    /// The defaults, with a `prediction_length` of 0 that must be replaced.
    fn default() -> Self {
        Self {
            prediction_length: 0,
            context_length: None,
            num_layers: 2,
            hidden_size: 40,
            dropout_rate: 0.0,
            likelihood: Likelihood::default(),
            lags: None,
            seasonality: None,
            scaling: Scaling::default(),
            non_negative: None,
            ensemble_size: None,
            lower_bound: None,
            upper_bound: None,
            outliers: Outliers::default(),
            start: None,
            combine: None,
        }
    }
}

impl ModelConfig {
    pub(crate) fn members(&self) -> usize {
        self.ensemble_size.unwrap_or(1)
    }

    /// Those of a resolved config.
    pub(super) fn lags(&self) -> &[usize] {
        self.lags.as_deref().unwrap_or(&[1])
    }

    pub(crate) fn architecture(&self) -> Architecture {
        Architecture {
            hidden: self.hidden_size,
            layers: self.num_layers,
            likelihood: self.likelihood,
        }
    }

    fn has_pretrained_weights(&self) -> bool {
        self.architecture() == Shipped::Start.architecture()
    }

    /// `non_negative` is the setting as the user gave it, since resolving fills it in.
    pub(super) fn of_stages(&self, non_negative: Option<bool>) -> transform::Settings<'_> {
        transform::Settings {
            horizon: self.prediction_length,
            seasonality: self.seasonality.unwrap_or(1),
            lags: self.lags(),
            outliers: self.outliers,
            non_negative,
            lower_bound: self.lower_bound,
            upper_bound: self.upper_bound,
            is_discrete: self.likelihood.facts().is_discrete,
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let sizes = [
            ("prediction_length", Some(self.prediction_length), MAX_STEPS),
            ("context_length", self.context_length, MAX_STEPS),
            ("num_layers", Some(self.num_layers), MAX_LAYERS),
            ("hidden_size", Some(self.hidden_size), MAX_HIDDEN),
            ("ensemble_size", self.ensemble_size, MAX_MEMBERS),
            ("seasonality", self.seasonality, MAX_LAG / 4),
        ];
        for (key, size, limit) in sizes {
            let size = size.unwrap_or(1);
            ensure!(
                (1..=limit).contains(&size),
                Config,
                "model.{key} is {size}; set it from 1 to {limit}"
            );
        }
        let rate = self.dropout_rate;
        ensure!(
            (0.0..=0.99).contains(&rate),
            Config,
            "model.dropout_rate is {rate}; set it from 0 to 0.99"
        );
        self.check_bounds()?;
        let Architecture { hidden, layers, .. } = Shipped::Start.architecture();
        ensure!(
            self.start != Some(Start::Pretrained) || self.has_pretrained_weights(),
            Config,
            "model.start is \"pretrained\", but there are such weights only for {layers} layers of {hidden} units with the gaussian likelihood; leave it out, or set it to \"random\""
        );
        if let Some(lags) = &self.lags {
            let count = lags.len();
            ensure!(
                (1..=MAX_LAGS).contains(&count),
                Config,
                "model.lags has {count} lags; give from 1 to {MAX_LAGS}"
            );
            for lag in lags {
                ensure!(
                    (1..=MAX_LAG).contains(lag),
                    Config,
                    "model.lags holds {lag}; a lag is from 1 to {MAX_LAG}"
                );
            }
        }
        Ok(())
    }

    fn check_bounds(&self) -> Result<()> {
        for (key, bound) in [("lower_bound", self.lower_bound), ("upper_bound", self.upper_bound)] {
            let bound = bound.unwrap_or_default();
            ensure!(
                bound.is_finite(),
                Config,
                "model.{key} is {bound}; give a finite number, or leave it out. For no lower bound, set model.non_negative = false"
            );
        }
        if let Some((low, high)) = self.lower_bound.zip(self.upper_bound) {
            ensure!(
                low < high,
                Config,
                "model.lower_bound is {low}; set it below model.upper_bound, which is {high}"
            );
        }
        Ok(())
    }

    /// Fills in every `None`, and sorts the lags.
    pub(super) fn resolve(&self, panel: &Panel, typical_length: usize) -> Self {
        let seasonality = self.seasonality.unwrap_or(panel.freq().seasonality());
        // Beyond this, most training windows would see only padding.
        let supported = (typical_length.saturating_sub(self.prediction_length) / 2)
            .max(typical_length / 3)
            .max(1);
        let context =
            self.prediction_length.max((2 * seasonality).clamp(12, LONGEST_SEASONAL_CONTEXT));
        // One season back is worth having even if only the last windows can see it.
        let one_season = if typical_length >= seasonality * 3 / 2 { seasonality + 1 } else { 0 };
        let mut lags = self
            .lags
            .clone()
            .unwrap_or_else(|| default_lags(panel.freq(), seasonality, supported.max(one_season)));
        lags.sort_unstable();
        lags.dedup();
        Self {
            context_length: Some(self.context_length.unwrap_or(context.min(supported))),
            start: self.start.or(Some(if self.has_pretrained_weights() {
                Start::Pretrained
            } else {
                Start::Random
            })),
            combine: self.combine.or(Some(true)),
            lags: Some(lags),
            seasonality: Some(seasonality),
            non_negative: Some(
                self.non_negative.unwrap_or_else(|| panel.count_values(|value| value < 0.0) == 0),
            ),
            ..self.clone()
        }
    }
}
