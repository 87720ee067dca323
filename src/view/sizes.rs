//! The usual size of something that series have in very different amounts, such as a price.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::moments::Moments;

/// Sizes whose logs have a smaller standard deviation count as one size.
const LEAST_SPREAD: f64 = 0.3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Sizes {
    /// The geometric mean.
    typical: f64,
    /// By the hash of the id; `None` if all are alike.
    by_series: Option<BTreeMap<u64, f32>>,
}

impl Default for Sizes {
    fn default() -> Self {
        Self { typical: 1.0, by_series: None }
    }
}

impl Sizes {
    /// From each series' hashed id and its size. Sizes that aren't positive are unknown.
    pub(crate) fn new(sizes: Vec<(Option<u64>, f64)>) -> Self {
        Self::if_spread(sizes, LEAST_SPREAD)
    }

    /// The same, where a new series may have any size, however alike these are.
    pub(crate) fn of_each(sizes: Vec<(Option<u64>, f64)>) -> Self {
        Self::if_spread(sizes, f64::NEG_INFINITY)
    }

    fn if_spread(mut sizes: Vec<(Option<u64>, f64)>, least: f64) -> Self {
        sizes.retain(|(_, size)| size.is_normal());
        let logs: Vec<f64> = sizes.iter().map(|(_, size)| size.ln()).collect();
        let Moments { mean, deviation, .. } = Moments::of(&logs).unwrap_or_default();
        let typical = mean.exp();
        let relative = |&(id, size): &(Option<u64>, f64)| Some((id?, (size / typical) as f32));
        let by_series = (deviation > least).then(|| sizes.iter().filter_map(relative).collect());
        Self { typical, by_series }
    }

    pub(crate) fn typical(&self) -> f64 {
        self.typical
    }

    /// A series' size over the typical one. One that training didn't see is asked to `measure` it.
    pub(crate) fn relative(&self, id: Option<u64>, measure: impl FnOnce() -> f64) -> f64 {
        let Some(by_series) = &self.by_series else { return 1.0 };
        let stored = id.and_then(|id| by_series.get(&id));
        let size = stored.map_or_else(|| measure() / self.typical, |&size| size.into());
        if size.is_normal() { size } else { 1.0 }
    }
}
