//! A model as plain data: what training fixes and a folder stores.

mod checks;
mod combination;
mod config;
mod correlation;
mod fingerprint;
mod provenance;
mod spans;
pub(crate) mod store;
mod tails;
mod warm_start;

pub(crate) use checks::is_count;
pub(crate) use combination::{Combination, Engines, Forecaster};
pub use combination::{MemberName, WeightedMember};
pub use config::ModelConfig;
pub(crate) use correlation::{ErrorCorrelation, FACTORS, Loadings, Shocks};
pub(crate) use fingerprint::RunFingerprint;
pub use provenance::Provenance;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
pub(crate) use spans::TrainingSpans;
pub(crate) use tails::{Spread, Tails};

use crate::engine::likelihood::LossWeights;
use crate::engine::spec::{Embedding, Spec};
use crate::error::Result;
use crate::network::pretrained::{Pretrained, Shipped, Start};
use crate::network::{ColdStartLevels, Inputs, MOST_TRACED, MOST_WARMUP, WindowSpec, seasons};
use crate::panel::{Conventions, DataConfig, Panel, Role, Series};
use crate::time::{DAY, Freq};
use crate::transform::Stages;
use crate::view::{Calendar, Evidence, History, Input, Schema, View};

/// All of a model but its tensors.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ModelMetadata {
    pub(crate) freq: Freq,
    /// The plan by which its data was read.
    pub(crate) data: DataConfig,
    pub(crate) conventions: Conventions,
    /// Whether the training rows were gathered onto the grid.
    pub(crate) resampled: bool,
    /// With no `None` left.
    #[serde(rename = "model")]
    pub(crate) config: ModelConfig,
    pub(crate) schema: Schema,
    pub(crate) stages: Stages,
    pub(crate) inputs: Inputs,
    pub(crate) combination: Combination,
    pub(crate) correlation: Option<ErrorCorrelation>,
    pub(crate) tails: Option<Tails>,
    pub(crate) provenance: Option<Provenance>,
    /// The seed of forecasts that name none.
    pub(crate) seed: u64,
    /// The trainer's settings, for the record.
    pub(crate) trainer: serde_json::Value,
}

impl ModelMetadata {
    /// With its stages not yet fitted. It works on the current thread pool.
    pub(crate) fn new(given: &ModelConfig, panel: &Panel) -> Result<Self> {
        let config = given.resolve(panel, panel.typical_length());
        let (horizon, seasonality) = (config.prediction_length, config.seasonality.unwrap_or(1));
        let mut covariates = Input::all_of(panel)?;
        if covariates.iter().any(|input| input.role.is_dynamic()) {
            let evidence = Evidence::new(panel, horizon, seasonality);
            let changing = covariates.par_iter_mut().filter(|input| input.role.is_dynamic());
            changing.for_each(|input| evidence.judge(input));
        }
        // The model keeps the events themselves, so that their file may move.
        let mut data =
            DataConfig { events: None, group_by: Vec::new(), ..panel.reading.config.clone() };
        data.set_covariates(covariates.iter().map(|input| (input.role, &*input.name)));
        let available = panel.series().iter().find_map(Series::available);
        data.available = available.map(|flags| flags.name.to_string()).or(data.available);
        let schema = Schema {
            history_length: 1,
            covariates,
            calendar: Calendar::default().extended(panel)?,
            is_blank_available: data.is_blank_available(),
        };
        let mut model = Self {
            freq: panel.freq(),
            conventions: data.conventions.clone(),
            data,
            resampled: panel.reading.resampled,
            stages: Stages::new(config.of_stages(given.non_negative)),
            inputs: Inputs::new(&schema, panel, config.lags(), seasonality, config.likelihood),
            combination: Combination::new(&[MemberName::Network], [1; 2], 0, 0.0),
            config,
            schema,
            correlation: None,
            tails: None,
            provenance: None,
            seed: 0,
            trainer: serde_json::Value::Null,
        };
        model.inputs.most_warmup = given.context_length.is_none().then_some(MOST_WARMUP);
        if model.config.combine == Some(true) && model.config.start == Some(Start::Pretrained) {
            model.inputs.augmentation = model.inputs.augmentation.lightened();
        }
        model.settle(panel).map(|()| model)
    }

    /// Works out what follows from the rest: the members, how much history they read, and whether cold
    /// starts can be forecast.
    fn settle(&mut self, panel: &Panel) -> Result<()> {
        /// So many contexts outlast most closures, and show what is usual.
        const CONTEXTS: usize = 4;
        self.check()?;
        let mut names = vec![MemberName::Network];
        if self.config.combine == Some(true) {
            let is_used = |input: &Input| input.role.is_dynamic() && input.is_trusted();
            let has_inputs = self.schema.covariates.iter().any(is_used)
                || self.schema.calendar.kinds().next().is_some();
            names.extend([MemberName::Pretrained, MemberName::Smoothing, MemberName::Analogs]);
            names.extend(has_inputs.then_some(MemberName::NoCovariates));
        }
        let drifts = self
            .schema
            .covariates
            .iter()
            .map(|input| input.drift(panel, self.config.prediction_length));
        let drift = if names.contains(&MemberName::NoCovariates) {
            drifts.fold(0.0, f64::max)
        } else {
            0.0
        };
        self.combination =
            Combination::new(&names, self.windows().seasons, panel.typical_length(), drift);
        let (spec, step) = (self.windows(), self.freq.seconds().unwrap_or(f64::INFINITY));
        let (shape, year) = (spec.shape(), (364.0 * DAY as f64 / step).round() as usize);
        // A second year tells an outlier from a peak that comes every year.
        let another_year = if (year..2 * year).contains(&shape.reach) { year } else { 0 };
        let lead = self.schema.covariates.iter().map(|input| input.lead).max().unwrap_or(0);
        let pretrained = self
            .combination
            .pretrained
            .iter()
            .map(|own| own.windows(&self.inputs, 1).shape().past());
        self.schema.history_length = pretrained
            .fold(shape.past() + another_year, usize::max)
            .max(CONTEXTS * spec.context_length)
            + lead;
        if self.schema.covariates.iter().any(|input| input.role == Role::StaticCat) {
            let whole =
                |series| History::new(self.view(panel, series, Series::values(series).len(), 1));
            self.inputs.cold_starts =
                ColdStartLevels::of(&panel.series().par_iter().map(whole).collect::<Vec<_>>());
        }
        Ok(())
    }

    /// A series of `panel` as of `origin`, with the panel's own events if it has any.
    pub(crate) fn view<'a>(
        &'a self,
        panel: &'a Panel,
        series: &'a Series,
        origin: usize,
        horizon: usize,
    ) -> View<'a> {
        View::new(&self.schema, series, origin, horizon).with_events(panel.reading.events.as_ref())
    }

    pub(crate) fn windows(&self) -> WindowSpec<'_> {
        let context_length = self.config.context_length.unwrap_or(1);
        let warmup = self.inputs.most_warmup.unwrap_or(usize::MAX).min(context_length - 1);
        // A context that the user chose is traced in full.
        let is_truncated =
            self.inputs.most_warmup.is_some() && self.config.start == Some(Start::Pretrained);
        WindowSpec {
            inputs: &self.inputs,
            reals: &self.inputs.reals,
            covariates: &self.schema.covariates,
            lags: self.config.lags(),
            context_length,
            warmup,
            burn_in: if is_truncated { warmup.saturating_sub(MOST_TRACED) } else { 0 },
            horizon: self.config.prediction_length,
            seasons: seasons(self.freq, self.config.seasonality.unwrap_or(1)),
            scaling: self.config.scaling,
            likelihood: self.config.likelihood,
        }
    }

    /// How many trained networks it has.
    pub(crate) fn networks(&self) -> usize {
        if self.combination.names().contains(&MemberName::Network) {
            self.config.members()
        } else {
            0
        }
    }

    /// Each network's weights before training.
    pub(crate) fn initial_weights(&self) -> Vec<Vec<f32>> {
        let initial = |network: usize| {
            let mut weights = self.spec().initial_weights(self.seed, network);
            if self.config.start == Some(Start::Pretrained) {
                Shipped::Start.transplant(
                    self.windows().seasons,
                    &self.spec(),
                    &self.inputs.reals,
                    &mut weights,
                );
            }
            weights
        };
        (0..self.networks()).map(initial).collect()
    }

    /// Those of the pretrained member as they ship, or none.
    pub(crate) fn pretrained_weights(&self) -> Vec<f32> {
        self.combination.pretrained.as_ref().map(Pretrained::weights).unwrap_or_default()
    }

    pub(crate) fn pretrained_spec(&self) -> Option<Spec> {
        self.combination.pretrained.as_ref().map(|own| own.spec(self.inputs.guards))
    }

    pub(crate) fn spec(&self) -> Spec {
        let categories = self.schema.covariates.iter().filter(|input| input.role.is_categorical());
        let embedding = |input: &Input| Embedding {
            categories: input.labels.len() + 1,
            size: input.embedding_size,
        };
        Spec {
            lags: self.config.lags().to_vec(),
            reals: self.inputs.reals.len(),
            embeddings: categories.map(embedding).collect(),
            layers: self.config.num_layers,
            hidden: self.config.hidden_size,
            dropout: self.config.dropout_rate as f32,
            likelihood: self.config.likelihood,
            loss_weights: LossWeights::USUAL,
            guards: self.inputs.guards,
        }
    }
}

/// A trained model.
#[derive(Clone, Debug)]
pub(crate) struct Model {
    pub(crate) metadata: ModelMetadata,
    /// Each trained network's weights.
    pub(crate) networks: Vec<Vec<f32>>,
    /// The pretrained member's, if there is one.
    pub(crate) pretrained: Vec<f32>,
    pub(crate) spans: TrainingSpans,
}

impl Model {
    /// `parent` is the model that training started from.
    pub(crate) fn new(
        metadata: ModelMetadata,
        networks: Vec<Vec<f32>>,
        panel: &Panel,
        parent: Option<&Self>,
    ) -> Self {
        Self {
            pretrained: metadata.pretrained_weights(),
            metadata: ModelMetadata { provenance: Some(Provenance::now(panel)), ..metadata },
            networks,
            spans: TrainingSpans::of(panel, parent.map(|parent| &parent.spans)),
        }
    }

    pub(crate) fn weights_hash(&self) -> u64 {
        let mut hasher = xxhash_rust::xxh3::Xxh3::new();
        self.networks.iter().flatten().for_each(|weight| hasher.update(&weight.to_le_bytes()));
        // With no trained network, all that it learned is in the rest.
        if self.networks.is_empty() {
            let learned =
                serde_json::json!([self.metadata.stages, self.metadata.combination, self.spans.0]);
            hasher.update(learned.to_string().as_bytes());
        }
        hasher.digest()
    }
}
