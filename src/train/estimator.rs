//! A model that hasn't been trained yet.

use std::ops::ControlFlow;

use super::{Event, Trainer, run};
use crate::error::Result;
use crate::features::Scaling;
use crate::likelihood::Likelihood;
use crate::model::{Description, Model, ModelConfig};
use crate::panel::Panel;
use crate::predict::Predictor;

/// Checked model settings and a trainer. Training gives a [`Predictor`].
#[derive(Clone, Debug)]
pub struct Estimator {
    config: ModelConfig,
    trainer: Trainer,
}

impl Estimator {
    /// Starts from the default settings, for forecasts of `prediction_length` steps.
    pub fn builder(prediction_length: usize) -> EstimatorBuilder {
        ModelConfig { prediction_length, ..ModelConfig::default() }.into()
    }

    /// Trains on all of `panel`.
    pub fn train(&self, panel: &Panel) -> Result<Predictor> {
        self.train_with(panel, |_| ControlFlow::Continue(()))
    }

    /// Trains, and calls `observe` on this thread with each event. If it breaks, training ends
    /// with an error of the kind [`Cancelled`](crate::ErrorKind::Cancelled).
    pub fn train_with(
        &self,
        panel: &Panel,
        mut observe: impl FnMut(&Event) -> ControlFlow<()>,
    ) -> Result<Predictor> {
        let settings = &self.trainer.config;
        let description = Description::new(&self.config, panel, settings.seed, settings.record())?;
        let weights = run::train(&self.trainer, &description, panel, &mut observe)?;
        Predictor::new(Model::new(description, weights, panel), self.trainer.device.clone())
    }
}

/// Builds an [`Estimator`]. It also converts from a [`ModelConfig`].
#[derive(Clone, Debug)]
#[must_use]
pub struct EstimatorBuilder {
    config: ModelConfig,
    trainer: Option<Trainer>,
}

impl From<ModelConfig> for EstimatorBuilder {
    fn from(config: ModelConfig) -> Self {
        Self { config, trainer: None }
    }
}

macro_rules! setters {
    ($($name:ident: $type:ty),+) => {$(
        #[doc = concat!("Sets [`ModelConfig::", stringify!($name), "`].")]
        pub fn $name(mut self, $name: $type) -> Self {
            self.config.$name = $name.into();
            self
        }
    )+};
}

impl EstimatorBuilder {
    setters!(context_length: usize, num_layers: usize, hidden_size: usize, dropout_rate: f64);
    setters!(likelihood: Likelihood, lags: Vec<usize>, seasonality: usize);
    setters!(scaling: Scaling, non_negative: bool);

    /// Replaces the default trainer.
    pub fn trainer(self, trainer: Trainer) -> Self {
        Self { trainer: Some(trainer), ..self }
    }

    /// Checks the settings.
    pub fn build(self) -> Result<Estimator> {
        self.config.check()?;
        Ok(Estimator {
            config: self.config,
            trainer: self.trainer.map_or_else(|| Trainer::builder().build(), Ok)?,
        })
    }
}
