//! The tables of a config that no type of the rest of the library stands for.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::io::OutputOptions;
use crate::predict::{OnError, PredictOptions};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct PredictTable {
    pub(super) num_samples: usize,
    pub(super) quantiles: Vec<f64>,
    pub(super) on_error: OnError,
}

impl Default for PredictTable {
    fn default() -> Self {
        let PredictOptions { num_samples, on_error, .. } = PredictOptions::default();
        Self { num_samples, quantiles: OutputOptions::default().quantiles, on_error }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct OutputTable {
    pub(super) model: Option<PathBuf>,
    pub(super) forecast: Option<PathBuf>,
    pub(super) report: Option<PathBuf>,
    pub(super) escape_formulas: Option<bool>,
    pub(super) provenance: bool,
}
