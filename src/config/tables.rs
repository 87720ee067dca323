//! The tables of a config that no type of the rest of the library stands for.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::forecast::Reduce;
use crate::io::OutputOptions;
use crate::predict::{OnError, PredictOptions};
use crate::time::Period;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct PredictTable {
    pub(super) num_samples: usize,
    pub(super) quantiles: Vec<f64>,
    pub(super) above: Vec<f64>,
    pub(super) on_error: OnError,
    pub(super) group_by: Vec<String>,
    pub(super) hierarchy: Vec<String>,
    pub(super) per: Option<Period>,
    pub(super) reduce: Option<Reduce>,
    pub(super) cumulative: bool,
    pub(super) gap: usize,
}

impl Default for PredictTable {
    fn default() -> Self {
        let PredictOptions {
            num_samples,
            on_error,
            group_by,
            hierarchy,
            per,
            reduce,
            cumulative,
            ..
        } = PredictOptions::default();
        let OutputOptions { quantiles, above, .. } = OutputOptions::default();
        Self {
            num_samples,
            quantiles,
            above,
            on_error,
            group_by,
            hierarchy,
            per,
            reduce,
            cumulative,
            gap: 0,
        }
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
