//! A trained model on a device, and the forecasts that it gives.

mod anomalies;
mod explain;
mod items;
mod job;
mod options;
mod totals;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

pub use anomalies::AnomalyOptions;
pub(crate) use items::{Items, Outcome};
use job::Job;
pub(crate) use job::Window;
pub use options::{FailedSeries, OnError, PredictOptions};

use crate::engine::Peers;
use crate::engine::device::{Ctx, Device};
use crate::error::{Error, Result, ensure, error};
use crate::forecast::Forecast;
use crate::model::store;
use crate::model::{
    Engines, Forecaster, MemberName, Model, ModelConfig, Provenance, RunFingerprint, WeightedMember,
};
use crate::panel::{DataConfig, Panel, Series, TrainingRows};
use crate::view::{EventKind, Input};
use crate::warning::Warning;

/// A trained model on a device. Many threads may predict with it at once, and a clone shares it.
#[derive(Clone)]
pub struct Predictor {
    pub(crate) model: Arc<Model>,
    device: Device,
    engines: Arc<Engines>,
}

impl fmt::Debug for Predictor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Predictor")
            .field("config", self.config())
            .field("device", &self.device)
            .finish_non_exhaustive()
    }
}

impl Predictor {
    /// `device` must have been tested for `model`.
    pub(crate) fn new(model: Arc<Model>, device: Device) -> Result<Self> {
        let engines = Engines::new(&model.metadata, &device, &model.networks, &model.pretrained)?;
        Ok(Self { engines: engines.into(), model, device })
    }

    fn on(model: Model, ctx: &Ctx) -> Result<Self> {
        let device = Device::select_for(ctx, 0, model.metadata.config.architecture())?;
        Self::new(model.into(), device)
    }

    /// Opens a model folder, whatever device it was trained on.
    pub fn load(folder: impl AsRef<Path>, ctx: Ctx) -> Result<Self> {
        Self::on(store::load(folder.as_ref())?, &ctx)
    }

    /// Opens a model from the contents of its `model.json` and `weights.safetensors`.
    pub fn from_bytes(json: &[u8], weights: &[u8], ctx: Ctx) -> Result<Self> {
        Self::on(store::from_bytes(json, weights)?, &ctx)
    }

    /// The contents of `model.json` and `weights.safetensors`, for [`from_bytes`](Self::from_bytes).
    pub fn to_bytes(&self) -> Result<(Vec<u8>, Vec<u8>)> {
        store::to_bytes(&self.model)
    }

    /// Writes a model folder. A model that was there stays whole until the new one is, and a
    /// folder that holds anything but a model is refused.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        store::save(&self.model, folder.as_ref())
    }

    /// Bounds the CPU threads that forecasts use; 0 takes all that the process may use.
    pub fn with_threads(mut self, threads: usize) -> Result<Self> {
        self.device.set_threads(threads)?;
        Ok(self)
    }

    /// Shares the work with other processes, which must ask for the same forecasts, from one thread
    /// each, and read all of them.
    pub fn with_peers(mut self, peers: Arc<dyn Peers>) -> Result<Self> {
        self.device.peers = Some(peers);
        Self::new(self.model, self.device)
    }

    /// Where forecasts are computed.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The model's settings, with those that followed the data filled in.
    pub fn config(&self) -> &ModelConfig {
        &self.model.metadata.config
    }

    /// The settings that read a file as the training data was read.
    pub fn data_config(&self) -> DataConfig {
        let metadata = &self.model.metadata;
        let rows =
            if metadata.resampled { TrainingRows::Resampled } else { TrainingRows::OnTheGrid };
        DataConfig {
            training_rows: Some(rows),
            conventions: metadata.conventions.clone(),
            ..metadata.data.clone()
        }
    }

    /// When the model was trained, and on what span. Format version 1 doesn't hold that.
    pub fn provenance(&self) -> Option<&Provenance> {
        self.model.metadata.provenance.as_ref()
    }

    /// 16 hexadecimal digits that tell this model's weights from any other's.
    pub fn id(&self) -> String {
        format!("{:016x}", self.model.weights_hash())
    }

    /// The names of the network's inputs beside its lags.
    pub fn features(&self) -> Vec<String> {
        let (model, mut names) = (&self.model.metadata, self.model.metadata.inputs.names());
        let used = model.schema.covariates.iter().filter(|input| input.is_trusted());
        names.extend(used.map(|input| input.name.clone()));
        names
    }

    /// How far forecasts go by each covariate, from 0 to 1: the probability that it bears on the target,
    /// less the share of the paths that are drawn without it. Where that probability is a half or less, they don't go by it at all.
    /// One that doesn't change with time isn't judged, and has 1. `holidays` and `events` have
    /// the share of the paths that are drawn with them.
    pub fn trust(&self) -> BTreeMap<&str, f64> {
        let model = &self.model.metadata;
        let with = 1.0 - model.combination.weight(MemberName::NoCovariates);
        let trust =
            |input: &Input| if input.role.is_dynamic() { input.trust * with } else { input.trust };
        let name = |kind| if kind == EventKind::Holiday { "holidays" } else { "events" };
        let of_calendar = model.schema.calendar.kinds().map(|kind| (name(kind), with));
        of_calendar
            .chain(model.schema.covariates.iter().map(|input| (&*input.name, trust(input))))
            .collect()
    }

    /// The ways of forecasting that the model combines.
    pub fn members(&self) -> &[WeightedMember] {
        &self.model.metadata.combination.members
    }

    /// What each of the model's stages does to a history and its paths, in their order.
    pub fn stages(&self) -> Vec<String> {
        self.model.metadata.stages.describe()
    }

    /// How many of a series' latest steps a forecast reads.
    pub fn history_length(&self) -> usize {
        self.model.metadata.schema.history_length
    }

    /// Whether `series` has a history, or the model can forecast cold starts from their categories.
    pub fn can_forecast(&self, series: &Series) -> bool {
        self.model.metadata.can_forecast(series)
    }

    /// Finds out beforehand whether a series lacks future covariates, and gives the warnings that a
    /// person should see, such as on categories that training didn't have.
    pub fn check(&self, panel: &Panel, options: &PredictOptions) -> Result<Vec<Warning>> {
        let (model, horizon) = (&self.model.metadata, options.check(self.config())?);
        if options.on_error == OnError::Stop {
            model.check_future(panel, horizon)?;
        }
        let mut warnings = self.device.run(|| model.warnings(panel, horizon));
        let items = Items::new(panel, options)?;
        items.unfinished_periods(horizon)?;
        warnings.extend(items.warnings(model, horizon, true));
        warnings.extend(items.blanks_in_begun_periods(horizon));
        Ok(warnings)
    }

    /// The series that are known beforehand to get no forecast. Under [`OnError::Skip`], neither do
    /// their groups.
    pub fn failures(&self, panel: &Panel, options: &PredictOptions) -> Result<Vec<FailedSeries>> {
        let job = self.job(panel, options)?;
        let failure = |(index, series): (usize, &Series)| {
            let error = job.check((index, series.values.len())).err()?;
            Some(FailedSeries::new(series, index, &error))
        };
        Ok(panel.series().iter().enumerate().filter_map(failure).collect())
    }

    /// Forecasts the steps after each series' end, in the panel's order, as the iterator is read.
    /// There is one for each of [`PredictOptions::items`].
    ///
    /// A forecast depends only on its own series, the model and the seed. A series that can't be
    /// forecast gives an `Err`, and the rest go on.
    pub fn predict<'a>(
        &'a self,
        panel: &'a Panel,
        options: &PredictOptions,
    ) -> Result<impl Iterator<Item = Result<Forecast>> + use<'a>> {
        let items = Items::new(panel, options)?;
        Ok(self.outcomes(&items, items.at_ends(), options)?.map(|outcome| Ok(outcome?.forecast)))
    }

    /// Hands `take` each forecast of [`predict`](Self::predict), and gives the series that were
    /// skipped under [`OnError::Skip`]. Those with no history, and groups whose series have all ended, are always left out;
    /// [`check`](Self::check) warns of both.
    ///
    /// `take` runs on the calling thread, while the device's threads may draw the next forecasts.
    pub fn predict_with<E: From<Error>>(
        &self,
        panel: &Panel,
        options: &PredictOptions,
        mut take: impl FnMut(&Forecast) -> Result<(), E>,
    ) -> Result<Vec<FailedSeries>, E> {
        let (items, skips) = (Items::new(panel, options)?, options.on_error == OnError::Skip);
        let (is_grouped, horizon) = (items.groups.is_some(), options.check(self.config())?);
        items.unfinished_periods(horizon)?;
        let mut failed =
            if skips && is_grouped { self.failures(panel, options)? } else { Vec::new() };
        let (all, mut is_empty) = (items.shown().series(), true);
        let mut outcomes = self.outcomes(&items, items.at_ends(), options)?.enumerate();
        let mut handle = |(index, outcome): (usize, Result<Outcome>)| {
            match outcome {
                Ok(Outcome { forecast, .. }) => is_empty = take(&forecast).map(|()| false)?,
                Err(_)
                    if items
                        .parts((index, all[index].values.len()), &self.model.metadata, horizon)
                        .is_empty() => {}
                Err(error) if skips && self.device.check().is_ok() => {
                    failed.push(FailedSeries::new(&all[index], index, &error))
                }
                Err(_) if !is_grouped && !self.can_forecast(&all[index]) => {}
                Err(error) => return Err(error.into()),
            }
            Ok::<(), E>(())
        };
        // A caller who stops must wait for what is drawn ahead, and one group may take many chunks.
        // Peers must not be called from two threads.
        if is_grouped || self.device.peers.is_some() {
            outcomes.try_for_each(&mut handle)?;
        } else {
            let batch = self.job(panel, options)?.rows_per_chunk();
            self.device.take_meanwhile((outcomes, batch), handle)?;
        }
        match failed.first() {
            _ if !is_empty => Ok(failed),
            Some(first) => Err(error!(Data, "no series can be forecast: {}", first.message).into()),
            None => Err(error!(
                Data,
                "no series has an observed value; check data.target and data.missing_values"
            )
            .into()),
        }
    }

    /// One for each of `windows`.
    pub(crate) fn outcomes<'a>(
        &'a self,
        items: &Items<'a>,
        windows: Vec<Window>,
        options: &PredictOptions,
    ) -> Result<impl Iterator<Item = Result<Outcome>> + Send + use<'a>> {
        RunFingerprint::agree(&self.device, || {
            let PredictOptions {
                num_samples, prediction_length, seed, group_by, hierarchy, ..
            } = options;
            let asked = serde_json::json!({
                "num_samples": num_samples, "prediction_length": prediction_length, "seed": seed,
                "group_by": group_by, "hierarchy": hierarchy, "windows": windows.len(),
            });
            RunFingerprint::new(&self.model.metadata, items.panel, Some(&self.model))
                .with("predict", &asked)
        })?;
        Ok(items.outcomes(self.job(items.panel, options)?, windows))
    }

    fn job<'a>(&'a self, panel: &'a Panel, options: &PredictOptions) -> Result<Job<'a>> {
        let model = &self.model.metadata;
        let (ours, theirs) = (model.freq, panel.freq());
        ensure!(
            ours == theirs,
            Data,
            "the model's frequency is {ours}, but the data's is {theirs}; train a model for this data"
        );
        Ok(Job {
            model,
            device: &self.device,
            forecaster: Forecaster { model, engines: &self.engines, name: None },
            panel,
            horizon: options.check(self.config())?,
            paths: options.num_samples,
            seed: options.seed.unwrap_or(model.seed),
            held: options.held.clone(),
        })
    }
}
