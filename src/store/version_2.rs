//! Format version 2, as `model.json` and a checkpoint hold it.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::features::{ColdStartLevels, Effects, Input, LevelStatistics, Occasions, Real, Rules};
use crate::model::{Dependence, ModelConfig, ModelMetadata, Provenance, Widening};
use crate::panel::{Conventions, DataConfig};
use crate::time::Freq;

/// Nothing here has a default, so a stored model never takes on a later release's.
#[derive(Serialize, Deserialize)]
pub(crate) struct Metadata {
    freq: Freq,
    data: DataConfig,
    conventions: Conventions,
    resampled: bool,
    model: ModelConfig,
    rules: Rules,
    reals: Vec<Real>,
    log_level: LevelStatistics,
    covariates: Vec<Input>,
    cold_starts: Option<ColdStartLevels>,
    occasions: Occasions,
    effects: Effects,
    widening: Widening,
    dependence: Option<Dependence>,
    provenance: Option<Provenance>,
    seed: u64,
    trainer: serde_json::Value,
}

impl From<Metadata> for ModelMetadata {
    fn from(stored: Metadata) -> Self {
        Self {
            freq: stored.freq,
            data: DataConfig { conventions: stored.conventions, ..stored.data },
            resampled: stored.resampled,
            model: stored.model,
            rules: stored.rules,
            reals: stored.reals,
            log_level: stored.log_level,
            covariates: stored.covariates,
            cold_starts: stored.cold_starts,
            occasions: stored.occasions,
            effects: stored.effects,
            widening: stored.widening,
            dependence: stored.dependence,
            provenance: stored.provenance,
            seed: stored.seed,
            trainer: stored.trainer,
        }
    }
}

impl From<ModelMetadata> for Metadata {
    fn from(model: ModelMetadata) -> Self {
        Self {
            freq: model.freq,
            conventions: model.data.conventions.clone(),
            data: model.data,
            resampled: model.resampled,
            model: model.model,
            rules: model.rules,
            reals: model.reals,
            log_level: model.log_level,
            covariates: model.covariates,
            cold_starts: model.cold_starts,
            occasions: model.occasions,
            effects: model.effects,
            widening: model.widening,
            dependence: model.dependence,
            provenance: model.provenance,
            seed: model.seed,
            trainer: model.trainer,
        }
    }
}

/// For `#[serde(with)]`.
pub(crate) fn serialize<S: Serializer>(
    model: &ModelMetadata,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    Metadata::from(model.clone()).serialize(serializer)
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<ModelMetadata, D::Error> {
    Metadata::deserialize(deserializer).map(ModelMetadata::from)
}
