//! The seam between the model's arithmetic and everything above it.

pub(crate) mod batch;
#[cfg(test)]
mod conformance;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;
#[deny(missing_docs)]
pub(crate) mod device;
mod distributed;
mod ensemble;
#[deny(missing_docs)]
pub(crate) mod likelihood;
mod reference;
mod replicated;
mod simd;
pub(crate) mod spec;
mod synthetic;

pub use distributed::Peers;
pub(crate) use distributed::{Distributed, own_rows};
pub(crate) use ensemble::{Ensemble, SideBySide};
pub use reference::ReferenceEngine;
pub(crate) use replicated::Replicated;
pub use simd::{InstructionSet, SimdEngine};
pub use synthetic::Problem;

use serde::{Deserialize, Serialize};

use crate::engine::batch::Batch;
use crate::error::Result;

const BETA_1: f64 = 0.9;
const BETA_2: f64 = 0.999;
const EPSILON: f64 = 1e-8;
/// Added to the gradient's norm before dividing by it.
const NORM_EPSILON: f64 = 1e-6;

/// The settings of one update.
#[derive(Clone, Copy, Debug)]
pub struct AdamStep {
    pub learning_rate: f64,
    /// The largest norm that the mean gradient may have.
    pub clip: f64,
    /// Decoupled from the gradient, as in AdamW.
    pub weight_decay: f64,
}

/// A loss summed over observed points.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct LossSum {
    pub(crate) total: f64,
    pub(crate) count: u64,
}

impl LossSum {
    pub(crate) fn mean(self) -> Option<f64> {
        (self.count > 0).then(|| self.total / self.count as f64)
    }
}

impl std::ops::AddAssign for LossSum {
    fn add_assign(&mut self, other: Self) {
        self.total += other.total;
        self.count += other.count;
    }
}

impl std::iter::Sum for LossSum {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut sum = Self::default();
        parts.for_each(|part| sum += part);
        sum
    }
}

/// What the updates since the last reading came to.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    /// Over the updates that were applied.
    pub(crate) loss: LossSum,
    /// Updates whose loss or gradient wasn't finite.
    pub(crate) skipped: u64,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.loss += other.loss;
        self.skipped += other.skipped;
    }
}

impl std::iter::Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut sum = Self::default();
        parts.for_each(|part| sum += part);
        sum
    }
}

/// All that an engine carries from one update to the next. The arrays have one length.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    pub(crate) weights: Vec<f32>,
    pub(crate) first_moment: Vec<f32>,
    pub(crate) second_moment: Vec<f32>,
    pub(crate) steps_taken: i32,
    pub(crate) tally: Tally,
}

impl State {
    /// Before the first update.
    pub fn new(weights: &[f32]) -> Self {
        Self {
            weights: weights.to_vec(),
            first_moment: vec![0.0; weights.len()],
            second_moment: vec![0.0; weights.len()],
            steps_taken: 0,
            tally: Tally::default(),
        }
    }
}

/// Computes one network. Parallel work runs on the current rayon pool.
pub trait Engine: Send + Sync {
    /// Adds a batch's summed gradient and loss, with dropout, to those that are pending.
    fn gradient(&mut self, batch: &Batch) -> Result<()>;

    /// Averages and clips the pending gradient, takes an Adam step unless it isn't finite, and clears it.
    fn apply(&mut self, step: AdamStep) -> Result<()>;

    /// A batch's loss without dropout.
    fn loss(&mut self, batch: &Batch) -> Result<LossSum>;

    /// Draws scaled paths into `out`, which is `[rows, paths, horizon]`.
    fn sample(&self, batch: &Batch, paths: usize, out: &mut [f32]) -> Result<()>;

    fn state(&self) -> Result<State>;

    fn set_weights(&mut self, weights: &[f32]) -> Result<()>;

    /// The summed gradient and loss that `apply` would use.
    fn pending(&self) -> Result<(Vec<f32>, LossSum)>;

    fn set_pending(&mut self, gradient: &[f32], loss: LossSum) -> Result<()>;

    fn take_tally(&mut self) -> Result<Tally>;
}
