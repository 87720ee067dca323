//! Spreads paths, since a network's errors on new values are larger than it expects.

use serde::{Deserialize, Serialize};

/// What the paths' distances from their mean are multiplied by, at the horizon's two ends.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Widening {
    pub(crate) first: f64,
    pub(crate) last: f64,
}

impl Widening {
    pub(crate) fn even(factor: f64) -> Self {
        Self { first: factor, last: factor }
    }

    /// How far step `ahead` is from the first factor to the last. Errors build up with its root.
    pub(crate) fn progress(ahead: usize, horizon: usize) -> f64 {
        (ahead as f64 / (horizon - 1).max(1) as f64).sqrt()
    }

    /// How much of the factor's log applies where this share of the draws is `inside` the bounds.
    /// Spreading draws that lie mostly beyond a bound would raise the mean of what is left.
    pub(crate) fn strength(inside: f64) -> f64 {
        (2.0 * inside - 1.0).max(0.0)
    }

    /// `samples` is `[paths, steps]` and `bounds` is `[steps]`, for the first steps of the model's `horizon`.
    pub(crate) fn apply(self, samples: &mut [f64], bounds: &[[f64; 2]], horizon: usize) {
        let (steps, paths) = (bounds.len(), (samples.len() / bounds.len()) as f64);
        let (mut means, mut inside) = (vec![0.0; steps], vec![0.0; steps]);
        for path in samples.chunks_exact(steps) {
            for (ahead, (&value, &[low, high])) in path.iter().zip(bounds).enumerate() {
                means[ahead] += value / paths;
                inside[ahead] += f64::from(low < value && value < high);
            }
        }
        let factor = |ahead: usize| {
            let full = self.first * (self.last / self.first).powf(Self::progress(ahead, horizon));
            full.powf(Self::strength(inside[ahead] / paths))
        };
        let factors: Vec<f64> = (0..steps).map(factor).collect();
        for path in samples.chunks_exact_mut(steps) {
            for ((value, mean), factor) in path.iter_mut().zip(&means).zip(&factors) {
                *value += (factor - 1.0) * (*value - mean);
            }
        }
    }
}
