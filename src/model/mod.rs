//! A model as plain data: what training fixes and a folder stores.

mod config;
mod identity;
mod spans;
mod warm_start;

pub use config::ModelConfig;
pub(crate) use identity::Identity;
use serde::{Deserialize, Serialize};
pub(crate) use spans::TrainingSpans;

use crate::error::{Result, ensure, error, list_some};
use crate::features::{Cycle, Input, LaunchLevels, Layout, LevelStatistics};
use crate::panel::{DataConfig, Panel, Series};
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
    pub(crate) covariates: Vec<Input>,
    pub(crate) launches: Option<LaunchLevels>,
    /// What the paths' distances from their mean are multiplied by.
    pub(crate) widening: f64,
    /// The seed of forecasts that name none.
    pub(crate) seed: u64,
    /// The trainer's settings, for the record.
    pub(crate) trainer: serde_json::Value,
}

impl Description {
    pub(crate) fn new(config: &ModelConfig, panel: &Panel) -> Result<Self> {
        let mut lengths: Vec<usize> =
            panel.series().iter().map(|series| series.values.len()).collect();
        lengths.sort_unstable();
        let typical_length = typical_length(&lengths);
        let covariates = Input::all_of(panel)?;
        let mut data = panel.reading.config.clone();
        data.set_covariates(covariates.iter().map(|input| (input.role, &*input.name)));
        let description = Self {
            freq: panel.freq(),
            data,
            resampled: panel.reading.resampled,
            model: config.resolve(panel, typical_length),
            calendar: Cycle::resolved_by(panel.freq(), typical_length),
            log_level: LevelStatistics::of(panel),
            launches: LaunchLevels::of(panel, &covariates),
            widening: if config.likelihood.is_count() {
                1.0
            } else {
                widening(panel.observed_values())
            },
            covariates,
            seed: 0,
            trainer: serde_json::Value::Null,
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
        self.covariates.iter().try_for_each(Input::check)?;
        let weights = self.spec().num_weights().saturating_mul(model.members());
        ensure!(
            weights <= MAX_WEIGHTS,
            Config,
            "the network would have {weights} weights, and the limit is {MAX_WEIGHTS}; lower \
             model.hidden_size or model.num_layers"
        );
        Ok(())
    }

    /// Whether the likelihood can describe the series' values from position `first` on.
    pub(crate) fn check_values(&self, series: &Series, index: usize, first: usize) -> Result<()> {
        let misfits = |&position: &usize| !is_count(series.values[position]);
        let Some(position) = self
            .model
            .likelihood
            .is_count()
            .then(|| (first..series.values.len()).find(misfits))
            .flatten()
        else {
            return Ok(());
        };
        Err(error!(
            Data,
            "series {} has the value {} at {}, but negative_binomial is for whole numbers from 0 up; correct it, or train with model.likelihood = \"gaussian\"",
            series.label(index),
            series.values[position],
            series.timeline.at(position as i64)
        ))
    }

    /// Checks that each series has the covariates that a forecast of `horizon` steps needs, and
    /// gives the warnings that a person should see.
    pub(crate) fn check_future(&self, panel: &Panel, horizon: usize) -> Result<Vec<String>> {
        let all = || panel.series().iter().enumerate();
        for (index, series) in all().filter(|(_, series)| self.can_forecast(series)) {
            self.covariates
                .iter()
                .try_for_each(|input| input.check_future(series, index, horizon))?;
        }
        let mut warnings: Vec<String> =
            self.covariates.iter().flat_map(|input| input.warnings(panel, horizon)).collect();
        let blank: Vec<String> = all()
            .filter(|(_, series)| !series.is_observed())
            .map(|(index, series)| series.label(index))
            .collect();
        if !blank.is_empty() {
            let fate = if self.launches.is_some() {
                "are forecast from their categories"
            } else {
                "get no forecast; with data.static_cat, a launch is forecast from its categories"
            };
            warnings.push(format!(
                "{} series have no history ({}), and {fate}",
                blank.len(),
                list_some(&blank)
            ));
        }
        Ok(warnings)
    }

    pub(crate) fn can_forecast(&self, series: &Series) -> bool {
        self.launches.is_some() || series.is_observed()
    }

    fn lags(&self) -> &[usize] {
        self.model.lags.as_deref().unwrap_or(&[1])
    }

    pub(crate) fn layout(&self) -> Layout<'_> {
        Layout {
            context_length: self.model.context_length.unwrap_or(1),
            prediction_length: self.model.prediction_length,
            longest_lag: self.lags().last().copied().unwrap_or(1),
            cycles: &self.calendar,
            covariates: &self.covariates,
            launches: self.launches.as_ref(),
            is_count: self.model.likelihood.is_count(),
            scaling: self.model.scaling,
            level: self.log_level,
            non_negative: self.model.non_negative.unwrap_or(false),
        }
    }

    pub(crate) fn spec(&self) -> Spec {
        Spec {
            lags: self.lags().to_vec(),
            reals: self.layout().shape().reals,
            embeddings: self.covariates.iter().filter_map(Input::embedding).collect(),
            layers: self.model.num_layers,
            hidden: self.model.hidden_size,
            dropout: self.model.dropout_rate as f32,
            likelihood: self.model.likelihood,
        }
    }
}

/// A network knows few values too well, and its errors on new ones are larger than it expects.
fn widening(observed_values: usize) -> f64 {
    const DOUBLING_AT: f64 = 150.0;
    const MOST: f64 = 3.5;
    (1.0 + DOUBLING_AT / observed_values as f64).min(MOST)
}

/// A missing value could be one.
pub(crate) fn is_count(value: f64) -> bool {
    value.is_nan() || value >= 0.0 && value.fract() == 0.0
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
    /// Each ensemble member's weights.
    pub(crate) members: Vec<Vec<f32>>,
    pub(crate) spans: TrainingSpans,
}

impl Model {
    /// `parent` is the model that training started from.
    pub(crate) fn new(
        description: Description,
        members: Vec<Vec<f32>>,
        panel: &Panel,
        parent: Option<&Self>,
    ) -> Self {
        Self {
            description,
            members,
            spans: TrainingSpans::of(panel, parent.map(|parent| &parent.spans)),
        }
    }
}
