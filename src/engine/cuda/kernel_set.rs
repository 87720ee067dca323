//! The steps that the fast kernels and the general ones each take in their own way.

use super::arguments::{Matrix, Parts, Recurrence, Rollout, Sizes, Span};
use crate::engine::batch::Shape;
use crate::error::Result;

/// The paths that a thread of either roll-out carries side by side.
pub(super) const PATHS: usize = 8;

/// What a workspace has room for.
#[derive(Clone, Copy)]
pub(super) struct Capacity {
    pub(super) shape: Shape,
    pub(super) rows: usize,
    /// For each row, over all members. It is 0 in training.
    pub(super) paths: usize,
}

impl Capacity {
    pub(super) fn is_training(self) -> bool {
        self.paths == 0
    }

    pub(super) fn points(self) -> usize {
        self.shape.steps() * self.rows
    }

    /// `len` for an array that only training uses.
    pub(super) fn in_training(self, len: usize) -> usize {
        if self.is_training() { len } else { 0 }
    }
}

/// The gradient of a matrix of weights: the transposed `inputs` times `d_outputs`.
pub(super) struct WeightGradient {
    /// `[points, inputs]`.
    pub(super) inputs: Matrix,
    /// `[points, outputs]`.
    pub(super) d_outputs: Matrix,
    pub(super) first_weight: usize,
}

impl WeightGradient {
    /// Its place in an array that is laid out as the weights are.
    pub(super) fn place_in(&self, gradient: Span) -> Matrix {
        gradient.skip(self.first_weight).dense([self.inputs.shape[1], self.d_outputs.shape[1]])
    }
}

/// Made for one network and one [`Capacity`], with the arrays that it needs for those.
///
/// # Safety
///
/// The unsafe methods need a job whose arrays are as large as its sizes imply, and whose sizes are
/// that network's and within that capacity.
pub(super) trait KernelSet: Send {
    /// `out = left * right`, where only `right` may be transposed.
    fn multiply(&self, left: Matrix, right: Matrix, out: Matrix) -> Result<()>;

    unsafe fn forward(&self, job: &Recurrence) -> Result<()>;

    unsafe fn backward(&self, job: &Recurrence) -> Result<()>;

    /// Adds each to `gradient`, or gives slices that are still to be added. Together they must cover
    /// all weights but the embeddings.
    fn weight_gradients(&self, products: &[WeightGradient], gradient: Span) -> Result<Parts>;

    /// Fills in the job's `scratch` and `tiles`.
    unsafe fn roll_out(&self, sizes: Sizes, rows: usize, job: Rollout) -> Result<()>;
}
