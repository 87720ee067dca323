//! How to train, and where.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::engine::Peers;
use crate::engine::device::{Ctx, Device};
use crate::error::{Result, ensure};
use crate::network::pretrained::Start;
use crate::panel::Panel;
use crate::predict::Predictor;

/// By default, the epochs are the observed values, in units of this many, to a power. That is only the
/// most that training may take.
const UNIT_OF_VALUES: f64 = 12.0;
const GROWTH: f64 = 0.4;
const FEWEST_EPOCHS: usize = 8;
const MOST_EPOCHS: usize = 100;
/// It stops after a quarter of those without a better held-out loss, but no fewer than this.
const LEAST_PATIENCE: usize = 3;
/// With two networks, an update of this many usual batches gives 16 threads a tile each.
pub(super) const MOST_POOLED: usize = 4;

/// The `[trainer]` table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TrainerConfig {
    /// The device to train on.
    pub ctx: Ctx,
    /// The most epochs to train for; by default, training goes on while there is more to learn. With 0,
    /// no network is trained, and the other members forecast.
    pub epochs: Option<usize>,
    /// The batches in an epoch. Each is an update, unless `epochs`, `batch_size` and `learning_rate` are
    /// all left as they are and the networks start pretrained: up to four then make one, at that many times the rate.
    pub num_batches_per_epoch: usize,
    /// The windows in a batch.
    pub batch_size: usize,
    /// The schedule's peak.
    pub learning_rate: f64,
    /// The largest norm of an update's gradient.
    pub clip_gradient: f64,
    /// Shrinks the weights by this times the learning rate at each update.
    pub weight_decay: f64,
    /// The horizons at each series' end that judge training, before its last epochs learn from them.
    pub validation_windows: usize,
    /// The epochs with no better validation loss before stopping; 0 never stops early.
    pub patience: usize,
    /// Fixes the initial weights, the windows, dropout and, by default, the forecasts' draws.
    pub seed: u64,
    /// The CPU threads; 0 takes all that the process may use.
    pub threads: usize,
}

impl Default for TrainerConfig {
    fn default() -> Self {
        Self {
            ctx: Ctx::Auto,
            epochs: None,
            num_batches_per_epoch: 50,
            batch_size: 32,
            learning_rate: 0.005,
            clip_gradient: 1.0,
            weight_decay: 0.0,
            validation_windows: 0,
            patience: 0,
            seed: 0,
            threads: 0,
        }
    }
}

impl Predictor {
    /// The settings that the model was trained with, but for the device and the threads.
    pub fn trainer_config(&self) -> TrainerConfig {
        TrainerConfig::deserialize(&self.model.metadata.trainer).unwrap_or_default()
    }
}

impl TrainerConfig {
    fn check(&self) -> Result<()> {
        let counts = [
            ("epochs", self.epochs.unwrap_or(1), 0, 1_000_000),
            ("num_batches_per_epoch", self.num_batches_per_epoch, 1, 1_000_000),
            ("batch_size", self.batch_size, 1, 65_536),
            ("validation_windows", self.validation_windows, 0, 10_000),
        ];
        for (key, count, least, most) in counts {
            ensure!(
                (least..=most).contains(&count),
                Config,
                "trainer.{key} is {count}; set it from {least} to {most}"
            );
        }
        for (key, value) in
            [("learning_rate", self.learning_rate), ("clip_gradient", self.clip_gradient)]
        {
            ensure!(
                value > 0.0 && value.is_finite(),
                Config,
                "trainer.{key} is {value}; set it to a number above 0"
            );
        }
        let decay = self.weight_decay;
        ensure!(
            decay >= 0.0 && decay * self.learning_rate < 1.0,
            Config,
            "trainer.weight_decay is {decay}; set it to 0 or more, and below 1 / learning_rate"
        );
        ensure!(
            self.patience == 0 || self.validation_windows > 0,
            Config,
            "trainer.patience is {}, but there is no validation loss to watch; set trainer.validation_windows to 1 or more",
            self.patience
        );
        ensure!(
            self.validation_windows == 0 || self.epochs != Some(1),
            Config,
            "trainer.epochs is 1, which leaves none to learn from the validation windows; set it to 2 or more"
        );
        Ok(())
    }

    /// Longer training learns a small panel by heart, which narrows its intervals.
    pub(super) fn epochs_for(&self, panel: &Panel) -> usize {
        self.epochs.unwrap_or_else(|| {
            let epochs = (panel.observed_values() as f64 / UNIT_OF_VALUES).powf(GROWTH);
            (epochs.round() as usize).clamp(FEWEST_EPOCHS, MOST_EPOCHS)
        })
    }

    /// The batches that make one update in a run of so many `epochs`. A short run needs all its updates,
    /// and so do networks that begin at random.
    pub(super) fn pooled_batches(&self, epochs: usize, start: Option<Start>) -> usize {
        let settings = |config: &Self| (config.epochs, config.batch_size, config.learning_rate);
        let pools =
            settings(self) == settings(&Self::default()) && start == Some(Start::Pretrained);
        if pools { (epochs / FEWEST_EPOCHS).min(MOST_POOLED) } else { 1 }
    }

    /// The same windows, in updates of so many `batches` that each go as far as those would have.
    pub(super) fn pooling(&self, batches: usize) -> Self {
        Self {
            num_batches_per_epoch: self.num_batches_per_epoch.div_ceil(batches),
            batch_size: self.batch_size * batches,
            learning_rate: self.learning_rate * batches as f64,
            ..self.clone()
        }
    }

    /// Where the length of training is left to us, it ends when held-out windows stop improving.
    pub(super) fn patience_for(&self, epochs: usize) -> usize {
        if self.epochs.is_some() || self.validation_windows > 0 {
            return self.patience;
        }
        LEAST_PATIENCE.max(epochs / 4)
    }

    /// The settings that shaped the weights. A model names no device.
    pub(super) fn record(&self, epochs: usize) -> serde_json::Value {
        let mut record = serde_json::json!(Self { epochs: Some(epochs), ..self.clone() });
        if let Some(keys) = record.as_object_mut() {
            keys.retain(|key, _| key != "ctx" && key != "threads");
        }
        record
    }
}

/// Checked training settings, with the device that they chose.
#[derive(Clone, Debug)]
pub struct Trainer {
    pub(crate) config: TrainerConfig,
    pub(super) device: Device,
}

impl Trainer {
    /// Starts from the default settings.
    pub fn builder() -> TrainerBuilder {
        TrainerBuilder::default()
    }

    /// Trains together with other processes, which must have the same data and settings. Each takes a
    /// share of every batch, and only the first saves. The predictor works with them too.
    #[must_use]
    pub fn with_peers(mut self, peers: Arc<dyn Peers>) -> Self {
        self.device.peers = Some(peers);
        self
    }

    /// Other settings on the same device.
    pub(crate) fn with_config(&self, config: TrainerConfig) -> Result<Self> {
        config.check().map(|()| Self { config, device: self.device.clone() })
    }

    /// Where training will run.
    pub fn device(&self) -> &Device {
        &self.device
    }
}

/// Builds a [`Trainer`]. It also converts from a [`TrainerConfig`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct TrainerBuilder(TrainerConfig);

impl From<TrainerConfig> for TrainerBuilder {
    fn from(config: TrainerConfig) -> Self {
        Self(config)
    }
}

macro_rules! setters {
    ($($name:ident: $type:ty),+) => {$(
        #[doc = concat!("Sets [`TrainerConfig::", stringify!($name), "`].")]
        pub fn $name(mut self, $name: $type) -> Self {
            self.0.$name = $name.into();
            self
        }
    )+};
}

impl TrainerBuilder {
    setters!(ctx: Ctx, epochs: usize, num_batches_per_epoch: usize, batch_size: usize);
    setters!(learning_rate: f64, clip_gradient: f64, weight_decay: f64);
    setters!(validation_windows: usize, patience: usize, seed: u64, threads: usize);

    /// Checks the settings and chooses the device.
    pub fn build(self) -> Result<Trainer> {
        self.0.check()?;
        Ok(Trainer { device: Device::select(&self.0.ctx, self.0.threads)?, config: self.0 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::series;

    #[test]
    fn a_default_run_grows_with_the_data_within_its_limits() {
        let config = TrainerConfig::default();
        let plan = |values: usize| {
            let epochs = config.epochs_for(&Panel::new(vec![series(&vec![1.0; values])]).unwrap());
            (epochs, config.pooled_batches(epochs, Some(Start::Pretrained)))
        };
        assert_eq!(
            [10, 5_000, 64_000, 67_000, 400_000, 2_000_000].map(plan),
            [(8, 1), (11, 1), (31, 3), (32, 4), (64, 4), (100, 4)]
        );
    }
}
