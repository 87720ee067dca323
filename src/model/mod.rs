//! A model as plain data: what training fixes and a folder stores.

mod config;
mod spans;

pub use config::ModelConfig;
use serde::{Deserialize, Serialize};
pub(crate) use spans::TrainingSpans;

use crate::error::{Result, ensure};
use crate::features::{Cycle, Layout, LevelStatistics};
use crate::panel::{DataConfig, Panel};
use crate::spec::Spec;
use crate::time::Freq;

/// 400 MB of weights.
const MAX_WEIGHTS: usize = 100_000_000;

/// All of a model but its tensors.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Description {
    pub(crate) freq: Freq,
    pub(crate) data: DataConfig,
    /// Whether the training rows were gathered onto the grid.
    pub(crate) resampled: bool,
    /// With no `None` left.
    pub(crate) model: ModelConfig,
    pub(crate) calendar: Vec<Cycle>,
    pub(crate) log_level: LevelStatistics,
    /// The seed of forecasts that name none.
    pub(crate) seed: u64,
    /// The trainer's settings, for the record.
    pub(crate) trainer: serde_json::Value,
}

impl Description {
    pub(crate) fn new(
        config: &ModelConfig,
        panel: &Panel,
        seed: u64,
        trainer: serde_json::Value,
    ) -> Result<Self> {
        let mut lengths: Vec<usize> =
            panel.series().iter().map(|series| series.values.len()).collect();
        lengths.sort_unstable();
        let typical_length = typical_length(&lengths);
        let description = Self {
            freq: panel.freq(),
            data: panel.reading.config.clone(),
            resampled: panel.reading.resampled,
            model: config.resolve(panel, typical_length),
            calendar: Cycle::resolved_by(panel.freq(), typical_length),
            log_level: LevelStatistics::of(panel),
            seed,
            trainer,
        };
        description.check()?;
        Ok(description)
    }

    pub(crate) fn check(&self) -> Result<()> {
        let model = &self.model;
        model.check()?;
        let is_resolved = model.lags.as_ref().is_some_and(|lags| lags.is_sorted_by(|a, b| a < b))
            && model.context_length.is_some()
            && model.seasonality.is_some()
            && model.non_negative.is_some();
        ensure!(
            is_resolved,
            Model,
            "the lags, context_length, seasonality or non_negative are absent or out of order"
        );
        let weights = self.spec().num_weights();
        ensure!(
            weights <= MAX_WEIGHTS,
            Config,
            "the network would have {weights} weights, and the limit is {MAX_WEIGHTS}; lower \
             model.hidden_size or model.num_layers"
        );
        Ok(())
    }

    fn lags(&self) -> &[usize] {
        self.model.lags.as_deref().unwrap_or(&[1])
    }

    pub(crate) fn layout(&self) -> Layout {
        Layout {
            context_length: self.model.context_length.unwrap_or(1),
            prediction_length: self.model.prediction_length,
            longest_lag: self.lags().last().copied().unwrap_or(1),
            cycles: self.calendar.clone(),
            scaling: self.model.scaling,
            level: self.log_level,
            non_negative: self.model.non_negative.unwrap_or(false),
        }
    }

    pub(crate) fn spec(&self) -> Spec {
        Spec {
            lags: self.lags().to_vec(),
            reals: self.layout().shape().reals,
            layers: self.model.num_layers,
            hidden: self.model.hidden_size,
            dropout: self.model.dropout_rate as f32,
            likelihood: self.model.likelihood,
        }
    }
}

/// The median length of the series that training picks, which favours the long by their root.
fn typical_length(ascending: &[usize]) -> usize {
    let weight = |length: usize| (length as f64).sqrt();
    let mut left = ascending.iter().copied().map(weight).sum::<f64>() / 2.0;
    let passes_half = |&length: &usize| {
        left -= weight(length);
        left <= 0.0
    };
    ascending.iter().copied().find(passes_half).unwrap_or(1)
}

/// A trained model.
#[derive(Clone, Debug)]
pub(crate) struct Model {
    pub(crate) description: Description,
    pub(crate) weights: Vec<f32>,
    pub(crate) spans: TrainingSpans,
}

impl Model {
    pub(crate) fn new(description: Description, weights: Vec<f32>, panel: &Panel) -> Self {
        Self { description, weights, spans: TrainingSpans::of(panel) }
    }
}
