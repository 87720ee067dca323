//! A model as plain data: what training fixes and a folder stores.

mod config;
mod dependence;
mod fingerprint;
mod provenance;
mod spans;
mod warm_start;
mod warnings;
mod widening;

pub use config::ModelConfig;
pub(crate) use dependence::{Dependence, FACTORS, Loadings, Shocks};
pub(crate) use fingerprint::RunFingerprint;
pub use provenance::Provenance;
use rayon::prelude::*;
pub(crate) use spans::TrainingSpans;
pub(crate) use warnings::Doubts;
pub(crate) use widening::Widening;

use crate::error::{Result, ensure, error, list_some};
use crate::features::{
    ColdStartLevels, Cycle, Effects, FeatureSpec, History, Input, LevelStatistics, Occasions, Real,
    Rules, has_zeros, lead,
};
use crate::panel::{DataConfig, Panel, Role, Series};
use crate::spec::Spec;
use crate::time::{DAY, Freq};

/// Squares of larger values, and their sums, would overflow.
const LARGEST_VALUE: f64 = 1e150;
/// 400 MB of weights.
const MAX_WEIGHTS: usize = 100_000_000;

/// All of a model but its tensors.
#[derive(Clone, Debug)]
pub(crate) struct ModelMetadata {
    pub(crate) freq: Freq,
    /// The plan by which its data was read.
    pub(crate) data: DataConfig,
    /// Whether the training rows were gathered onto the grid.
    pub(crate) resampled: bool,
    /// With no `None` left.
    pub(crate) model: ModelConfig,
    pub(crate) rules: Rules,
    /// The network's inputs after its lags, in their order.
    pub(crate) reals: Vec<Real>,
    pub(crate) log_level: LevelStatistics,
    pub(crate) covariates: Vec<Input>,
    pub(crate) cold_starts: Option<ColdStartLevels>,
    pub(crate) occasions: Occasions,
    pub(crate) effects: Effects,
    pub(crate) widening: Widening,
    pub(crate) dependence: Option<Dependence>,
    pub(crate) provenance: Option<Provenance>,
    /// The seed of forecasts that name none.
    pub(crate) seed: u64,
    /// The trainer's settings, for the record.
    pub(crate) trainer: serde_json::Value,
}

impl ModelMetadata {
    /// Without what [`fit`](Self::fit) adds.
    pub(crate) fn new(config: &ModelConfig, panel: &Panel) -> Result<Self> {
        let (freq, typical_length) = (panel.freq(), panel.typical_length());
        let model = config.resolve(panel, typical_length);
        let (lags, seasonality) =
            (model.lags.as_deref().unwrap_or_default(), model.seasonality.unwrap_or(1));
        let mut covariates = Input::all_of(panel)?;
        for input in covariates.iter_mut().filter(|input| input.role == Role::PastReal) {
            input.lead = lead(input, panel, model.prediction_length, seasonality);
        }
        // The model keeps the events themselves, so that their file may move.
        let mut data =
            DataConfig { events: None, group_by: Vec::new(), ..panel.reading.config.clone() };
        data.set_covariates(covariates.iter().map(|input| (input.role, &*input.name)));
        let available = panel.series().iter().find_map(Series::available);
        data.available = available.map(|own| own.name.to_string()).or(data.available);
        let occasions = Occasions::default().extended(panel)?;
        let cycles = Cycle::resolved_by(freq, typical_length);
        let values = panel.series().iter().map(|series| (series, series.values()));
        let mut description = Self {
            freq,
            data,
            resampled: panel.reading.resampled,
            rules: Rules::new(panel, config.non_negative.is_some(), config.likelihood),
            reals: Real::usual(
                &cycles,
                &covariates,
                (&occasions, has_zeros(panel)),
                (freq, lags, seasonality),
            ),
            model,
            log_level: LevelStatistics::of(panel),
            cold_starts: ColdStartLevels::of(values.collect(), &covariates),
            covariates,
            occasions,
            effects: Effects::default(),
            widening: Widening::even(1.0),
            dependence: None,
            provenance: None,
            seed: 0,
            trainer: serde_json::Value::Null,
        };
        description.check()?;
        description.rules.history_length = Some(description.needed_history());
        Ok(description)
    }

    /// What the lags reach, and enough to tell an outlier from a peak that comes every year.
    fn needed_history(&self) -> usize {
        /// So many contexts outlast most closures, and show what is usual.
        const CONTEXTS: usize = 4;
        let (layout, step) = (self.layout(), self.freq.seconds().unwrap_or(f64::INFINITY));
        let (shape, year) = (layout.shape(), (364.0 * DAY as f64 / step).round() as usize);
        let another_year = if (year..2 * year).contains(&shape.reach) { year } else { 0 };
        let lead = self.covariates.iter().map(|input| input.lead).max().unwrap_or(0);
        (shape.past() + another_year).max(CONTEXTS * layout.context_length) + lead
    }

    /// Learns what the network is spared: the known effects, and the levels of cold starts.
    pub(crate) fn fit(&mut self, panel: &Panel) {
        // A model whose history has no fixed length was trained on values as they are.
        if self.rules.history_length.is_none() {
            return;
        }
        self.effects = self.layout().fitted_effects(panel);
        if self.cold_starts.is_some() {
            let values: Vec<Vec<f64>> =
                self.histories(panel).iter().map(History::observed).collect();
            let all = panel.series().iter().zip(values.iter().map(Vec::as_slice));
            self.cold_starts = ColdStartLevels::of(all.collect(), &self.covariates);
        }
    }

    /// All of each series, to train on.
    pub(crate) fn histories<'a>(&self, panel: &'a Panel) -> Vec<History<'a>> {
        let layout = self.layout();
        panel.series().par_iter().map(|series| History::whole(&layout, series)).collect()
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
        let mut inputs = self.reals.iter().filter_map(|real| real.input());
        ensure!(
            inputs.all(|input| input < self.covariates.len()),
            Model,
            "an input has no covariate"
        );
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
        let is_huge = |&position: &usize| series.values[position].abs() > LARGEST_VALUE;
        if let Some(position) = (first..series.values.len()).find(is_huge) {
            let (label, value, time) =
                (series.label(index), series.values[position], series.time_at(position));
            return Err(error!(
                Data,
                "series {label} has the value {value:e} at {time}, which is too large to compute with; if it marks a missing \
                 value, list it in data.missing_values, and otherwise rescale the series"
            ));
        }
        let misfits = |&position: &usize| !is_count(series.values[position]);
        if !self.model.likelihood.facts().is_discrete {
            return Ok(());
        }
        let Some(position) = (first..series.values.len()).find(misfits) else { return Ok(()) };
        Err(error!(
            Data,
            "series {} has the value {} at {}, but negative_binomial is for whole numbers from 0 up; correct it, or train with model.likelihood = \"gaussian\"",
            series.label(index),
            series.values[position],
            series.timeline.at(position as i64)
        ))
    }

    /// Whether a series has the covariates and holidays for a forecast of `horizon` steps from `origin`.
    pub(crate) fn check_series(
        &self,
        series: &Series,
        index: usize,
        origin: usize,
        horizon: usize,
    ) -> Result<()> {
        // Before a series' end, blank covariates are imputed as in any history.
        let ahead = if origin >= series.values.len() { horizon } else { 0 };
        let ahead = ahead + origin.saturating_sub(series.values.len());
        self.covariates.iter().try_for_each(|input| input.check_future(series, index, ahead))?;
        self.occasions.check(series, index, origin as i64..(origin + horizon) as i64)
    }

    /// Checks that each series has what a forecast of `horizon` steps needs.
    pub(crate) fn check_future(&self, panel: &Panel, horizon: usize) -> Result<()> {
        let all = panel.series().iter().enumerate().filter(|(_, series)| self.can_forecast(series));
        all.into_iter().try_for_each(|(index, series)| {
            self.check_series(series, index, series.values.len(), horizon)
        })
    }

    /// What a person should know before trusting forecasts of `panel`.
    pub(crate) fn warnings(&self, panel: &Panel, horizon: usize) -> Vec<String> {
        let all = || panel.series().iter().enumerate();
        let layout = self.layout_for(panel, horizon);
        let doubts = |(index, series): (usize, &Series)| {
            Doubts::of(&layout, &History::before(&layout, series, series.values.len()), index)
        };
        let doubts: Vec<Doubts> =
            panel.series().par_iter().enumerate().map(doubts).filter(Doubts::any).collect();
        let mut warnings = Doubts::warnings(&doubts, self, "the forecasts");
        warnings.extend(self.covariates.iter().flat_map(|input| input.warnings(panel, horizon)));
        warnings.extend(layout.events.and_then(|events| self.occasions.warning(events)));
        let blank: Vec<String> = all()
            .filter(|(_, series)| !series.is_observed())
            .map(|(index, series)| series.label(index))
            .collect();
        if !blank.is_empty() {
            let fate = if self.cold_starts.is_some() {
                "are forecast from their categories"
            } else {
                "get no forecast; with data.static_cat, a cold start is forecast from its categories"
            };
            warnings.push(format!(
                "{} series have no history ({}), and {fate}",
                blank.len(),
                list_some(&blank)
            ));
        }
        warnings
    }

    pub(crate) fn can_forecast(&self, series: &Series) -> bool {
        self.cold_starts.is_some() || series.is_observed()
    }

    pub(crate) fn input(&self, name: &str) -> Option<&Input> {
        self.covariates.iter().find(|input| input.name == name)
    }

    fn lags(&self) -> &[usize] {
        self.model.lags.as_deref().unwrap_or(&[1])
    }

    pub(crate) fn layout(&self) -> FeatureSpec<'_> {
        let blank = self.data.available.as_ref().and_then(|name| self.data.fill.get(name));
        FeatureSpec {
            context_length: self.model.context_length.unwrap_or(1),
            prediction_length: self.model.prediction_length,
            lags: self.lags(),
            seasonality: self.model.seasonality.unwrap_or(1),
            reals: &self.reals,
            covariates: &self.covariates,
            cold_starts: self.cold_starts.as_ref(),
            occasions: &self.occasions,
            events: None,
            held_occasion: None,
            effects: &self.effects,
            rules: &self.rules,
            likelihood: self.model.likelihood.facts(),
            scaling: self.model.scaling,
            outliers: self.model.outliers,
            level: self.log_level,
            non_negative: self.model.non_negative.unwrap_or(false),
            lower_bound: self.model.lower_bound,
            upper_bound: self.model.upper_bound,
            is_blank_available: blank.is_none_or(|fill| fill.parse() != Ok(0.0)),
        }
    }

    /// For forecasts of `horizon` steps, with the panel's own events if it has any.
    pub(crate) fn layout_for<'a>(&'a self, panel: &'a Panel, horizon: usize) -> FeatureSpec<'a> {
        FeatureSpec {
            prediction_length: horizon,
            events: panel.reading.events.as_ref(),
            ..self.layout()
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
            emphasis: self.rules.emphasis,
        }
    }
}

/// NaN counts as valid, since it marks a missing value.
pub(crate) fn is_count(value: f64) -> bool {
    value.is_nan() || value >= 0.0 && value.fract() == 0.0
}

/// A trained model.
#[derive(Clone, Debug)]
pub(crate) struct Model {
    pub(crate) description: ModelMetadata,
    /// Each ensemble member's weights.
    pub(crate) members: Vec<Vec<f32>>,
    pub(crate) spans: TrainingSpans,
}

impl Model {
    /// `parent` is the model that training started from.
    pub(crate) fn new(
        description: ModelMetadata,
        members: Vec<Vec<f32>>,
        panel: &Panel,
        parent: Option<&Self>,
    ) -> Self {
        Self {
            description: ModelMetadata { provenance: Some(Provenance::now(panel)), ..description },
            members,
            spans: TrainingSpans::of(panel, parent.map(|parent| &parent.spans)),
        }
    }

    pub(crate) fn weights_hash(&self) -> u64 {
        let mut hasher = xxhash_rust::xxh3::Xxh3::new();
        self.members.iter().flatten().for_each(|weight| hasher.update(&weight.to_le_bytes()));
        hasher.digest()
    }
}
