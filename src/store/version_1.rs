//! Format version 1, and all that it left unsaid. This is the only place that knows of it.

use std::collections::BTreeSet;

use serde::Deserialize;

use crate::error::Result;
use crate::features::{ColdStartLevels, Cycle, Input, LevelStatistics, Outliers, Real, Rules};
use crate::likelihood::Emphasis;
use crate::model::{ModelConfig, ModelMetadata, Widening};
use crate::panel::{DataConfig, Panel, Role};
use crate::time::Freq;

#[derive(Deserialize)]
pub(super) struct Metadata {
    freq: Freq,
    data: DataConfig,
    resampled: bool,
    model: ModelConfig,
    calendar: Vec<Cycle>,
    log_level: LevelStatistics,
    covariates: Vec<Covariate>,
    #[serde(rename = "launches")]
    cold_starts: Option<ColdStartLevels>,
    widening: f64,
    seed: u64,
    trainer: serde_json::Value,
}

#[derive(Deserialize)]
struct Covariate {
    name: String,
    role: Role,
    fill: Option<String>,
    mean: f64,
    deviation: f64,
    labels: Vec<String>,
    embedding_size: usize,
}

impl From<Metadata> for ModelMetadata {
    fn from(old: Metadata) -> Self {
        let input = |old: Covariate| Input {
            mean: old.mean,
            deviation: old.deviation,
            labels: old.labels,
            embedding_size: old.embedding_size,
            ..Input::named(old.name, old.role, old.fill)
        };
        let covariates: Vec<Input> = old.covariates.into_iter().map(input).collect();
        Self {
            freq: old.freq,
            data: old.data,
            resampled: old.resampled,
            model: ModelConfig { outliers: Outliers::Keep, ..old.model },
            rules: rules(),
            reals: reals(&old.calendar, &covariates),
            log_level: old.log_level,
            covariates,
            cold_starts: old.cold_starts,
            occasions: Default::default(),
            effects: Default::default(),
            widening: Widening::even(old.widening),
            dependence: None,
            provenance: None,
            seed: old.seed,
            trainer: old.trainer,
        }
    }
}

fn rules() -> Rules {
    Rules {
        history_length: None,
        fills_blanks: false,
        censors: false,
        shifts_levels: false,
        makes_up_series: false,
        whole_numbers: false,
        negative_series: BTreeSet::new(),
        is_sign_fixed: true,
        emphasis: Emphasis::PLAIN,
    }
}

fn reals(calendar: &[Cycle], covariates: &[Input]) -> Vec<Real> {
    let numbers = covariates.iter().enumerate().filter(|(_, own)| !own.role.is_categorical());
    (calendar.iter().map(|&cycle| Real::Position(cycle)))
        .chain([Real::Age, Real::Level, Real::RelativeScale])
        .chain(numbers.map(|(input, _)| Real::Covariate { input }))
        .collect()
}

/// A version 1 checkpoint holds only its `model` settings, and the rest followed from the data.
/// `fresh` describes a new run on the same data.
pub(crate) fn checkpoint_description(
    fresh: ModelMetadata,
    model: ModelConfig,
    panel: &Panel,
) -> Result<ModelMetadata> {
    const WIDENING_DOUBLES_AT: f64 = 150.0;
    const MOST_WIDENING: f64 = 3.5;
    let widening = 1.0 + WIDENING_DOUBLES_AT / panel.observed_values() as f64;
    let widening =
        if model.likelihood.facts().is_discrete { 1.0 } else { widening.min(MOST_WIDENING) };
    let covariates: Vec<Input> = fresh.covariates.iter().map(|input| input.pooled(panel)).collect();
    let values = panel.series().iter().map(|series| (series, series.values()));
    let description = ModelMetadata {
        model: ModelConfig { outliers: Outliers::Keep, ..model },
        rules: rules(),
        reals: reals(&Cycle::resolved_by(panel.freq(), panel.typical_length()), &covariates),
        cold_starts: ColdStartLevels::of(values.collect(), &covariates),
        covariates,
        effects: Default::default(),
        widening: Widening::even(widening),
        ..fresh
    };
    description.check().map(|()| description)
}
