//! How to forecast.

use serde::{Deserialize, Serialize};

use crate::builders::builders;
use crate::error::{Error, Result, ensure};
use crate::model::ModelConfig;
use crate::panel::Series;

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
    /// Forecasts the total of each group of series that agree in these columns: id columns, static
    /// covariates, or those in [`DataConfig::group_by`](crate::DataConfig::group_by). `"total"` is
    /// all series. Their paths then move together, as their errors did on held-out windows.
    pub group_by: Vec<String>,
    /// Forecasts the running total, summed along each path.
    pub cumulative: bool,
    /// Whether one series that can't be forecast fails all. Its group's total fails either way.
    pub on_error: OnError,
    /// A covariate, holiday or event that is held at its usual value.
    pub(crate) held: Option<String>,
}

/// What to do about a series that can't be forecast.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OnError {
    /// Fail.
    #[default]
    Stop,
    /// Go on with the others, and list it.
    Skip,
}

/// A series that got no forecast, and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FailedSeries {
    /// Its id, or else its place in the panel.
    pub item_id: String,
    /// The error's message.
    pub message: String,
    /// Its place in the panel.
    #[serde(skip)]
    pub index: usize,
}

impl FailedSeries {
    pub(crate) fn new(series: &Series, index: usize, error: &Error) -> Self {
        Self { item_id: series.name(index), message: error.to_string(), index }
    }
}

impl Default for PredictOptions {
    fn default() -> Self {
        Self {
            num_samples: 200,
            prediction_length: None,
            seed: None,
            group_by: Vec::new(),
            cumulative: false,
            on_error: OnError::Stop,
            held: None,
        }
    }
}

impl PredictOptions {
    builders!(with_num_samples => num_samples: usize, with_prediction_length => prediction_length: usize);
    builders!(with_seed => seed: u64, with_group_by => group_by: Vec<String>);
    builders!(with_cumulative => cumulative: bool, with_on_error => on_error: OnError);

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
