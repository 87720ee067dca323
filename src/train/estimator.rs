//! A model that hasn't been trained yet.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use serde_json::json;

use super::checkpoints::Checkpoints;
use super::event::emit;
use super::position::{Snapshot, TrainingProgress};
use super::run::Run;
use super::{Event, Trainer, advice};
use crate::engine::State;
use crate::engine::device::Device;
use crate::engine::likelihood::Likelihood;
use crate::error::{Result, ensure};
use crate::model::store;
use crate::model::{MemberName, Model, ModelConfig, ModelMetadata, RunFingerprint};
use crate::network::Scaling;
use crate::network::pretrained::Start;
use crate::panel::Panel;
use crate::predict::Predictor;
use crate::transform::Outliers;

/// Where the length of training is left to us, two short runs beat one long one.
pub(super) const USUAL_MEMBERS: usize = 2;

/// Checked model settings and a trainer. Training gives a [`Predictor`].
#[derive(Clone, Debug)]
pub struct Estimator {
    config: ModelConfig,
    pub(crate) trainer: Trainer,
    plan: Plan,
}

/// Where a run comes from and goes to.
#[derive(Clone, Debug, Default)]
struct Plan {
    parent: Option<Arc<Model>>,
    folder: Option<PathBuf>,
    resume: bool,
}

impl Estimator {
    /// Starts from the default settings, for forecasts of `prediction_length` steps.
    pub fn builder(prediction_length: usize) -> EstimatorBuilder {
        ModelConfig { prediction_length, ..ModelConfig::default() }.into()
    }

    /// Where training will run. This is the trainer's device, unless its GPU failed the test of this
    /// model's kernels.
    pub fn device(&self) -> &Device {
        &self.trainer.device
    }

    /// The model's settings, as they were given.
    pub fn config(&self) -> &ModelConfig {
        &self.config
    }

    pub(crate) fn members(&self) -> usize {
        let usual = if self.trainer.config.epochs.is_none() { USUAL_MEMBERS } else { 1 };
        self.config.ensemble_size.unwrap_or(usual)
    }

    /// The settings, with those filled in that follow the trainer's.
    fn settled(&self) -> ModelConfig {
        let combine =
            self.config.combine.unwrap_or(matches!(self.trainer.config.epochs, None | Some(0)));
        ModelConfig {
            ensemble_size: Some(self.members()),
            combine: Some(combine),
            ..self.config.clone()
        }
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
        let (Plan { parent, folder, resume }, device) = (&self.plan, &self.trainer.device);
        let started = Instant::now();
        let mut start = device.run(|| self.first_snapshot(panel))?;
        let pooling = |start: &Snapshot| {
            self.trainer.with_config(self.trainer.config.pooling(start.position.pooled))
        };
        let planned = pooling(&start)?;
        for event in device.run(|| advice::before_training(&planned, &start.metadata, panel))? {
            emit(&mut observe, &event)?;
        }
        let identity = || RunFingerprint::new(&start.metadata, panel, parent.as_deref());
        RunFingerprint::agree(device, identity)?;
        let folder = folder.as_ref().filter(|_| device.is_first());
        let claim = |folder: &PathBuf| {
            let identity = identity();
            let given = identity.clone().without_defaults("model", &json!(self.config));
            Checkpoints::new(
                folder,
                identity,
                given.without_defaults("trainer", &json!(self.trainer.config)),
            )
        };
        let mut checkpoints = folder.map(claim).transpose()?;
        if let Some(checkpoints) = &checkpoints {
            start = checkpoints.start(*resume, start, panel, &mut observe)?;
        }
        let seen = parent
            .as_ref()
            .filter(|parent| !parent.networks.is_empty())
            .map(|parent| &parent.spans);
        let start = device.first_peers(start)?;
        let trainer = pooling(&start)?;
        let run = Run::new(&trainer, start, checkpoints.as_mut(), seen, started)?;
        let (metadata, members) = run.finish(panel, &mut observe)?;
        let model = Model::new(metadata, members, panel, parent.as_deref());
        if let Some((folder, checkpoints)) = folder.zip(checkpoints) {
            store::save(&model, folder)?;
            checkpoints.remove();
        }
        Predictor::new(model.into(), device.clone())
    }

    /// A run before its first update.
    fn first_snapshot(&self, panel: &Panel) -> Result<Snapshot> {
        let settings = &self.trainer.config;
        let epochs = settings.epochs_for(panel);
        let fresh = ModelMetadata {
            seed: settings.seed,
            trainer: settings.record(epochs),
            ..ModelMetadata::new(&self.settled(), panel)?
        };
        let (mut metadata, mut members) = match &self.plan.parent {
            Some(parent) => parent.carried_over(fresh, &self.config, panel)?,
            None => (fresh.clone(), fresh.initial_weights()),
        };
        if epochs == 0 && self.plan.parent.as_ref().is_none_or(|parent| parent.networks.is_empty())
        {
            ensure!(
                metadata.config.combine == Some(true),
                Config,
                "trainer.epochs is 0 and model.combine is false, which leaves nothing to forecast with; change either"
            );
            metadata.combination.remove(MemberName::Network);
            members.clear();
        }
        Ok(Snapshot {
            position: TrainingProgress::start(
                settings,
                epochs,
                settings.pooled_batches(epochs, metadata.config.start),
            ),
            metadata,
            members: members.iter().map(|weights| State::new(weights)).collect(),
            best_weights: Vec::new(),
        })
    }

    /// Finds out before training whether `panel` has the future covariates that forecasting it will need.
    pub fn check_future(&self, panel: &Panel) -> Result<()> {
        self.unfitted(panel)?.check_future(panel, self.config.prediction_length)
    }

    /// The model as `panel` fills its settings in.
    pub(crate) fn unfitted(&self, panel: &Panel) -> Result<ModelMetadata> {
        self.device().run(|| ModelMetadata::new(&self.settled(), panel))
    }
}

/// Builds an [`Estimator`]. It also converts from a [`ModelConfig`].
#[derive(Clone, Debug)]
#[must_use]
pub struct EstimatorBuilder {
    config: ModelConfig,
    trainer: Option<Trainer>,
    plan: Plan,
}

impl From<ModelConfig> for EstimatorBuilder {
    fn from(config: ModelConfig) -> Self {
        Self { config, trainer: None, plan: Plan::default() }
    }
}

macro_rules! setters {
    ($($name:ident: $type:ty),+) => {$(
        #[doc = concat!("Sets [`ModelConfig::", stringify!($name), "`](field@ModelConfig::", stringify!($name), ").")]
        pub fn $name(mut self, $name: $type) -> Self {
            self.config.$name = $name.into();
            self
        }
    )+};
}

impl EstimatorBuilder {
    setters!(context_length: usize, num_layers: usize, hidden_size: usize, dropout_rate: f64);
    setters!(likelihood: Likelihood, lags: Vec<usize>, seasonality: usize);
    setters!(scaling: Scaling, non_negative: bool, ensemble_size: usize);
    setters!(lower_bound: f64, upper_bound: f64, outliers: Outliers, start: Start, combine: bool);

    /// Replaces the default trainer.
    pub fn trainer(self, trainer: Trainer) -> Self {
        Self { trainer: Some(trainer), ..self }
    }

    /// Starts from the weights of `model`, whose lags and statistics are kept. New categories start
    /// from "unknown". Training refuses another architecture or other covariates.
    pub fn start_from(mut self, model: &Predictor) -> Self {
        self.plan.parent = Some(model.model.clone());
        self
    }

    /// Saves the trained model in `folder`. Until then a checkpoint is kept there, written every
    /// few seconds and when training is cancelled.
    pub fn save_to(mut self, folder: impl Into<PathBuf>) -> Self {
        self.plan.folder = Some(folder.into());
        self
    }

    /// Goes on from the checkpoint in the [`save_to`](Self::save_to) folder, to the weights that an
    /// unbroken run would have had. Training refuses changed data or settings.
    pub fn resume(mut self, resume: bool) -> Self {
        self.plan.resume = resume;
        self
    }

    /// Checks the settings and the folder to save to, and tests a GPU with the kernels that this
    /// model will use.
    pub fn build(self) -> Result<Estimator> {
        ensure!(
            !self.plan.resume || self.plan.folder.is_some(),
            Config,
            "there is nowhere to resume from; name the model's folder"
        );
        let mut trainer = self.trainer.map_or_else(|| Trainer::builder().build(), Ok)?;
        self.plan
            .folder
            .as_deref()
            .filter(|_| trainer.device.is_first())
            .map(store::check_destination)
            .transpose()?;
        self.config.check()?;
        trainer.device = trainer.device.tested_for(self.config.architecture())?;
        Ok(Estimator { config: self.config, plan: self.plan, trainer })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::InstructionSet;
    use crate::engine::device::Ctx;
    use crate::predict::PredictOptions;
    use crate::random::Key;
    use crate::testing::series;
    use crate::train::TrainerBuilder;

    /// Waves whose noise is from a three-hundredth to a third of their height.
    fn waves(steps: usize) -> Panel {
        let wave = |index: i32| {
            let noise = |t| f64::from(Key::default().noise(index as usize, t).normal());
            let value =
                |t| 100.0 + 30.0 * (t as f64 * 0.5).sin() + 0.1 * 1.9f64.powi(index) * noise(t);
            series(&Vec::from_iter((0..steps).map(value)))
        };
        Panel::new((0..8).map(wave).collect()).unwrap()
    }

    fn estimator(trainer: TrainerBuilder) -> EstimatorBuilder {
        Estimator::builder(24).trainer(trainer.ctx(Ctx::Cpu).build().unwrap())
    }

    #[test]
    fn a_long_run_that_is_left_to_us_has_sixteen_tiles_and_given_settings_are_kept() {
        let tiles = |builder: EstimatorBuilder, steps| {
            let estimator = builder.build().unwrap();
            let start = estimator.first_snapshot(&waves(steps)).unwrap();
            start.members.len() * estimator.trainer.config.pooling(start.position.pooled).batch_size
                / 16
        };
        assert_eq!(
            [300, 2000, 10_000].map(|steps| tiles(estimator(Trainer::builder()), steps)),
            [4, 8, 16]
        );
        assert_eq!(tiles(estimator(Trainer::builder()).start(Start::Random), 10_000), 4);
        assert_eq!(tiles(estimator(Trainer::builder().learning_rate(0.01)), 10_000), 4);
        assert_eq!(tiles(estimator(Trainer::builder().batch_size(16)), 10_000), 2);
        assert_eq!(tiles(estimator(Trainer::builder().epochs(90)), 10_000), 2);
    }

    #[test]
    fn integer_products_move_no_quantile_by_half_a_percent_of_its_interval() {
        // Alone, the networks draw every path.
        [true, false].into_iter().for_each(assert_integers_move_little);
    }

    fn assert_integers_move_little(combine: bool) {
        let (panel, estimator) = (waves(300), estimator(Trainer::builder()).combine(combine));
        let trained = estimator.build().unwrap().train(&panel).unwrap();
        let quantiles = |set| {
            let device = trained.device().with_instructions(set);
            let predictor = Predictor::new(trained.model.clone(), device).unwrap();
            let forecasts = predictor.predict(&panel, &PredictOptions::default()).unwrap();
            let forecasts = Vec::from_iter(forecasts.map(Result::unwrap));
            [0.1, 0.5, 0.9].map(|level| {
                Vec::from_iter(forecasts.iter().flat_map(|one| one.quantile(level).unwrap()))
            })
        };
        let exact = quantiles(InstructionSet::best().in_floats());
        for set in InstructionSet::available() {
            for (rounded, expected) in quantiles(set).iter().zip(&exact) {
                for (step, (rounded, expected)) in rounded.iter().zip(expected).enumerate() {
                    let share = (rounded - expected).abs() / (exact[2][step] - exact[0][step]);
                    assert!(share < 0.005, "{} moved step {step} by {share}", set.name);
                }
            }
        }
    }
}
