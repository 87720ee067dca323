//! A series' latest values, each held against its forecast from a step before.

use serde::{Deserialize, Serialize};

use super::Item;
use crate::panel::ItemId;
use crate::time::Time;

/// One value, and what was expected of it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CheckedStep {
    /// When it was.
    pub time: Time,
    /// `None` where it is missing, or the step was closed.
    pub actual: Option<f64>,
    /// The forecast's median.
    pub median: f64,
    /// A value below this is an anomaly.
    pub low: f64,
    /// And so is one above this.
    pub high: f64,
    /// The chance of a value so far from the median, on either side.
    pub tail: Option<f64>,
    /// Whether that is below the rate that was asked for.
    pub is_anomaly: bool,
}

/// What [`Predictor::anomalies`](crate::Predictor::anomalies) found in one series.
#[derive(Clone, Debug)]
pub struct CheckedSeries {
    /// Its origin is the position of the first of the `steps`.
    pub(crate) item: Item,
    /// From the earliest on. A series' first value has nothing before it, and isn't among them.
    pub steps: Vec<CheckedStep>,
}

impl CheckedSeries {
    /// The series' name.
    pub fn item_id(&self) -> Option<String> {
        self.item.id.as_ref().map(ItemId::text)
    }

    /// The steps that are anomalies.
    pub fn anomalies(&self) -> impl Iterator<Item = &CheckedStep> {
        self.steps.iter().filter(|step| step.is_anomaly)
    }
}
