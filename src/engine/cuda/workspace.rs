//! The device's arrays for batches of one shape. Shapes are those of one member.

use std::sync::Arc;

use super::fast::{self, Fast};
use super::general::General;
use super::kernel_set::{Capacity, KernelSet};
use super::staging::Staging;
use super::stream::{Buffer, Stream};
use crate::engine::spec::{GATES, Spec};
use crate::error::{ErrorKind, Result};

/// The points that a block of the head scores.
pub(super) const POINTS_PER_SCORE: usize = 32;
/// Kept free for what can't make do with less: kernels that load on first use, and cuBLAS.
const SPARE_BYTES: usize = 256 << 20;

/// Which of our kernels an engine runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kernels {
    Fast,
    General,
}

impl Kernels {
    /// The best for a network of `hidden` units.
    pub(crate) fn best(hidden: usize) -> Self {
        if hidden <= fast::MOST_UNITS { Self::Fast } else { Self::General }
    }
}

pub(super) struct LayerArrays {
    /// `[steps, rows, depth]`: the state before the step, a one, and the step's inputs.
    pub(super) x: Buffer<f32>,
    /// `[steps, rows, GATES * hidden]`.
    pub(super) gates: Buffer<f32>,
    /// `[steps, rows, hidden]`.
    pub(super) cells: Buffer<f32>,
}

pub(super) struct Workspace {
    pub(super) capacity: Capacity,
    pub(super) kernels: Box<dyn KernelSet>,
    pub(super) staging: Staging,
    pub(super) layers: Vec<LayerArrays>,
    /// `[layers - 1, steps, rows, hidden]`: the dropout factors.
    pub(super) masks: Buffer<f32>,
    /// `[steps, rows, hidden + 1]`: the top state and a one.
    pub(super) top: Buffer<f32>,
    /// `[layers, 2, rows, hidden]`.
    pub(super) last: Buffer<f32>,
    /// `[horizon, rows, outputs]`.
    pub(super) d_outputs: Buffer<f32>,
    /// `[steps, rows, hidden or embedded]`: the gradient for the layer below.
    pub(super) d_inputs: Buffer<f32>,
    /// A loss and a count for each block that scores.
    pub(super) scores: Buffer<f64>,
    /// `[rows, paths, horizon]`, for all members together.
    pub(super) draws: Buffer<f32>,
}

impl Workspace {
    /// Halves the rows until they fit and leave memory to spare. On a GPU that is nearly full, half
    /// of what was free is spare enough.
    pub(super) fn largest(
        stream: &Arc<Stream>,
        kernels: Kernels,
        spec: &Spec,
        mut capacity: Capacity,
    ) -> Result<Self> {
        // Memory that was dropped counts as free only once the stream has got that far.
        let free_bytes = || stream.wait().and_then(|()| stream.gpu.free_bytes());
        let spare = SPARE_BYTES.min(free_bytes()? / 2);
        while capacity.rows > 1 {
            match Self::new(stream, kernels, spec, capacity) {
                Ok(space) if free_bytes()? >= spare => return Ok(space),
                Err(error) if error.kind() != ErrorKind::Device => return Err(error),
                _ => capacity.rows = capacity.rows.div_ceil(2),
            }
        }
        Self::new(stream, kernels, spec, capacity)
    }

    fn new(
        stream: &Arc<Stream>,
        kernels: Kernels,
        spec: &Spec,
        capacity: Capacity,
    ) -> Result<Self> {
        let Capacity { shape, rows, paths } = capacity;
        let (hidden, points, scored) = (spec.hidden, capacity.points(), shape.horizon * rows);
        let layer = |layer| {
            Ok(LayerArrays {
                x: stream.allocate(points * spec.layer_depth(layer))?,
                gates: stream.allocate(points * GATES * hidden)?,
                cells: stream.allocate(points * hidden)?,
            })
        };
        let in_training = |len| stream.allocate(capacity.in_training(len));
        Ok(Self {
            capacity,
            layers: (0..spec.layers).map(layer).collect::<Result<_>>()?,
            masks: in_training((spec.layers - 1) * points * hidden)?,
            top: stream.allocate(points * (hidden + 1))?,
            last: stream.allocate(spec.layers * 2 * rows * hidden)?,
            d_outputs: in_training(scored * spec.likelihood.outputs())?,
            d_inputs: in_training(points * hidden.max(spec.embedded()))?,
            scores: stream.allocate(2 * scored.div_ceil(POINTS_PER_SCORE))?,
            draws: stream.allocate_shared(scored * paths)?,
            kernels: match kernels {
                Kernels::Fast => Box::new(Fast::new(stream.clone(), spec, capacity)?),
                Kernels::General => Box::new(General::new(stream.clone(), spec, capacity)?),
            },
            // Page-locking is slow, so it comes after all that may not fit.
            staging: Staging::new(stream, spec, shape, rows, capacity.is_training())?,
        })
    }
}
