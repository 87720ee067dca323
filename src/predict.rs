//! Draws forecasts from a trained model, a bounded chunk of series at a time.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;

use crate::batch::Batch;
use crate::device::{Ctx, Device};
use crate::engine::{Ensemble, Peers, State};
use crate::error::{Error, Result, ensure};
use crate::features::{Cut, History, Layout, Scale};
use crate::forecast::{Forecast, Subject};
use crate::model::{Identity, Model, ModelConfig};
use crate::panel::{DataConfig, Panel, Series, TrainingRows};
use crate::random::{Key, Purpose};
use crate::store;

/// For one series: 1 GB while its forecast is made.
const MAX_DRAWS: usize = 50_000_000;

/// How to forecast.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PredictOptions {
    /// The paths to draw for each series.
    pub num_samples: usize,
    /// A horizon no longer than the model's; by default, the model's.
    pub prediction_length: Option<usize>,
    /// Fixes the draws; by default, the seed that the model was trained with.
    pub seed: Option<u64>,
}

impl Default for PredictOptions {
    fn default() -> Self {
        Self { num_samples: 200, prediction_length: None, seed: None }
    }
}

impl PredictOptions {
    /// Checks the options against a model's settings, as predicting will, and gives the horizon.
    pub fn check(&self, model: &ModelConfig) -> Result<usize> {
        let (paths, trained) = (self.num_samples, model.prediction_length);
        let horizon = self.prediction_length.unwrap_or(trained);
        ensure!(
            (1..=trained).contains(&horizon),
            Config,
            "prediction_length is {horizon}, but the model forecasts 1 to {trained} steps; train a new model to see further"
        );
        let most = MAX_DRAWS / horizon;
        ensure!(
            (1..=most).contains(&paths),
            Config,
            "num_samples is {paths}; for {horizon} steps, set it from 1 to {most}"
        );
        Ok(horizon)
    }
}

/// A trained model on a device. Many threads may predict with it at once.
pub struct Predictor {
    pub(crate) model: Model,
    device: Device,
    engine: Box<dyn Ensemble>,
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
    pub(crate) fn new(model: Model, device: Device) -> Result<Self> {
        let states = model.members.iter().map(|weights| State::new(weights)).collect();
        Ok(Self { engine: device.engine(model.description.spec(), states)?, model, device })
    }

    fn on(model: Model, ctx: &Ctx) -> Result<Self> {
        let device = Device::select_for(ctx, 0, &model.description.model)?;
        Self::new(model, device)
    }

    /// Opens a model folder, whatever device it was trained on.
    pub fn load(folder: impl AsRef<Path>, ctx: Ctx) -> Result<Self> {
        Self::on(store::load(folder.as_ref())?, &ctx)
    }

    /// Opens a model from the contents of its `model.json` and `weights.safetensors`.
    pub fn from_bytes(json: &[u8], weights: &[u8], ctx: Ctx) -> Result<Self> {
        Self::on(store::from_bytes(json, weights)?, &ctx)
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
        &self.model.description.model
    }

    /// The settings that read a file as the training data was read.
    pub fn data_config(&self) -> DataConfig {
        let description = &self.model.description;
        let rows =
            if description.resampled { TrainingRows::Resampled } else { TrainingRows::OnTheGrid };
        DataConfig { training_rows: Some(rows), ..description.data.clone() }
    }

    /// The names of the network's inputs beside its lags.
    pub fn features(&self) -> Vec<String> {
        self.model.description.layout().input_names()
    }

    /// How many of a series' latest steps a forecast reads.
    pub fn history_length(&self) -> usize {
        self.model.description.layout().history_length()
    }

    /// Whether `series` has a history, or the model can forecast launches from their categories.
    pub fn can_forecast(&self, series: &Series) -> bool {
        self.model.description.can_forecast(series)
    }

    /// Finds out beforehand whether a series lacks future covariates, and gives the warnings that a
    /// person should see, such as on categories that training didn't have.
    pub fn check(&self, panel: &Panel, options: &PredictOptions) -> Result<Vec<String>> {
        let (description, horizon) = (&self.model.description, options.check(self.config())?);
        description.check_future(panel, horizon)?;
        Ok(self.device.run(|| description.warnings(panel, horizon)))
    }

    /// Forecasts the steps after each series' end, in the panel's order, as the iterator is read.
    ///
    /// A forecast depends only on its own series, the model and the seed. A series that can't be
    /// forecast gives an `Err`, and the rest go on.
    pub fn predict<'a>(
        &'a self,
        panel: &'a Panel,
        options: &PredictOptions,
    ) -> Result<impl Iterator<Item = Result<Forecast>> + use<'a>> {
        let ends = panel.series().iter().map(|series| series.values.len());
        self.predict_from(panel, ends.enumerate(), options)
    }

    /// One forecast for each series' index and origin.
    pub(crate) fn predict_from<'a, I: Iterator<Item = (usize, usize)> + Clone>(
        &'a self,
        panel: &'a Panel,
        mut origins: I,
        options: &PredictOptions,
    ) -> Result<impl Iterator<Item = Result<Forecast>> + use<'a, I>> {
        let description = &self.model.description;
        let (ours, theirs) = (description.freq, panel.freq());
        ensure!(
            ours == theirs,
            Data,
            "the model's frequency is {ours}, but the data's is {theirs}; train a model for this data"
        );
        self.device.agree_on(|| {
            let PredictOptions { num_samples, prediction_length, seed } = options;
            let asked = serde_json::json!({"num_samples": num_samples, "prediction_length": prediction_length, "seed": seed, "windows": origins.clone().count()});
            Identity::new(description, panel, Some(&self.model)).with("predict", &asked)
        })?;
        let job = Job {
            predictor: self,
            panel,
            layout: description.layout_for(panel, options.check(self.config())?),
            paths: options.num_samples,
            key: Key::new(options.seed.unwrap_or(description.seed), Purpose::Paths),
        };
        let rows = job.rows_per_chunk();
        let mut next_chunk = move || {
            let chunk: Vec<_> = origins.by_ref().take(rows).collect();
            (!chunk.is_empty()).then_some(chunk)
        };
        let (device, mut drawn_ahead) = (&self.device, None);
        let chunks = std::iter::from_fn(move || {
            let drawn = match drawn_ahead.take() {
                Some(drawn) => drawn,
                None => next_chunk().map(|chunk| device.run(|| job.draw(chunk)))?,
            };
            // A GPU draws the next chunk while the host sorts this one.
            let next = if device.is_cpu() { None } else { next_chunk() };
            let draw_next = || next.map(|chunk| job.draw(chunk));
            let forecasts;
            (drawn_ahead, forecasts) =
                device.run(|| rayon::join(draw_next, || job.forecasts(drawn)));
            Some(forecasts)
        });
        Ok(chunks.flatten())
    }
}

struct Job<'a> {
    predictor: &'a Predictor,
    panel: &'a Panel,
    layout: Layout<'a>,
    paths: usize,
    key: Key,
}

/// A chunk of series whose paths have been drawn.
struct Drawn<'a> {
    /// Each series' place in the panel, what its forecast read, and its scale.
    rows: Vec<(usize, History<'a>, Scale)>,
    /// `[rows, paths, horizon]`, still scaled.
    draws: Result<Vec<f32>>,
}

impl<'a> Job<'a> {
    fn rows_per_chunk(&self) -> usize {
        let (shape, device) = (self.layout.shape(), &self.predictor.device);
        let per_row = self.paths * shape.horizon + shape.size() + self.layout.history_length();
        let rows = (device.values_per_chunk() / per_row).max(1);
        let whole = rows - rows % device.saturating_rows();
        if whole > 0 { whole } else { rows }
    }

    fn draw(&self, origins: Vec<(usize, usize)>) -> Drawn<'a> {
        let shape = self.layout.shape();
        let mut batch = Batch::new(shape, origins.len());
        let rows = batch.fill(|row, window| {
            let (index, origin) = origins[row];
            let series = &self.panel.series()[index];
            let past = &series.values[origin.saturating_sub(shape.past())..origin];
            let time = series.timeline.units_at(origin as i64);
            window.key = self.key.child(series.fingerprint(past)).child(time.cast_unsigned());
            let history = History::before(&self.layout, series, origin);
            let cut = Cut { history: &history, origin, end: origin, training: None };
            let scale = self.layout.write(cut, window);
            (index, history, scale)
        });
        let mut draws = vec![0.0; origins.len() * self.paths * shape.horizon];
        let outcome = self.predictor.engine.sample(&batch, self.paths, &mut draws);
        Drawn { rows, draws: outcome.map(|()| draws) }
    }

    fn forecasts(&self, Drawn { rows, draws }: Drawn) -> Vec<Result<Forecast>> {
        let draws = match draws {
            Ok(draws) => draws,
            Err(failure) => {
                let for_each_series = |_| Err(Error::new(failure.kind(), failure.to_string()));
                return rows.iter().map(for_each_series).collect();
            }
        };
        let unscale = |((index, history, scale), draws): ((_, History, Scale), &[f32])| {
            self.finish(index, &history, draws.iter().map(|&draw| scale.undo(draw)).collect())
        };
        let draws = draws.par_chunks_exact(draws.len() / rows.len());
        rows.into_par_iter().zip(draws).map(unscale).collect()
    }

    fn finish(&self, index: usize, history: &History, mut samples: Vec<f64>) -> Result<Forecast> {
        let (series, origin, horizon) =
            (history.series, history.end, self.layout.prediction_length);
        let description = &self.predictor.model.description;
        ensure!(
            description.can_forecast(series),
            Data,
            "series {} has no observed value, so it gets no forecast",
            series.label(index)
        );
        description.check_series(series, index, origin, horizon)?;
        description.check_values(
            series,
            index,
            origin.saturating_sub(self.layout.shape().past()),
        )?;
        ensure!(
            samples.iter().all(|value| value.is_finite()),
            Compute,
            "a draw for series {} isn't finite; look for extreme values in it, or train with a lower trainer.learning_rate",
            series.label(index)
        );
        let bounds = history.learned_bounds(&self.layout);
        description.widening.apply(&mut samples, &bounds, description.model.prediction_length);
        history.restore(&self.layout, &mut samples);
        let subject = Subject {
            id: series.id.clone(),
            index,
            timeline: series.timeline.clone(),
            origin,
            is_whole: history.is_whole(&self.layout),
        };
        Ok(Forecast::new(subject, horizon, samples))
    }
}
