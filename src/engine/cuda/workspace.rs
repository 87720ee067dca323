//! The device's arrays for batches of one shape, and the way a batch gets there.

use candle_core::cuda::cudarc::driver::{CudaSlice, PinnedHostSlice};

use super::gpu::{Gpu, THREADS};
use crate::batch::{Shape, Window};
use crate::error::Result;
use crate::likelihood::MAX_OUTPUTS;
use crate::spec::{GATES, Spec};

/// Page-locked buffers that batches are copied through, so that the host can run this far ahead.
const STAGES: usize = 3;
/// The paths that a block of the roll-out carries.
pub(super) const PATHS: usize = 8;
/// From this many rows on, there are blocks enough for each to take four, and read weights less often.
const ROWS_FOR_PACKING: usize = 256;

pub(super) struct LayerArrays {
    /// `[steps, rows, depth]`: the state before the step, a one, and the step's inputs.
    pub(super) x: CudaSlice<f32>,
    /// `[steps, rows, GATES * hidden]`.
    pub(super) gates: CudaSlice<f32>,
    /// `[steps, rows, hidden]`.
    pub(super) cells: CudaSlice<f32>,
}

pub(super) struct Workspace {
    pub(super) shape: Shape,
    /// The most rows and paths that it holds.
    pub(super) capacity: (usize, usize),
    /// The rows that a block of the recurrence owns: 1 or 4.
    pub(super) rows_per_block: usize,
    stages: Vec<PinnedHostSlice<u32>>,
    /// A `Window` of the kernels for each row.
    pub(super) batch: CudaSlice<u32>,
    pub(super) layers: Vec<LayerArrays>,
    /// `[steps, rows, hidden + 1]`: the top state and a one.
    pub(super) top: CudaSlice<f32>,
    /// `[layers, 2, rows, hidden]`.
    pub(super) last: CudaSlice<f32>,
    /// `[horizon, rows, outputs]`.
    pub(super) outputs: CudaSlice<f32>,
    /// `[steps, rows, hidden or embedded]`: the gradient for the layer below.
    pub(super) d_inputs: CudaSlice<f32>,
    pub(super) transposed: CudaSlice<f32>,
    /// Two sums for each block that scores.
    pub(super) scores: CudaSlice<f64>,
    /// `[rows, paths, horizon]`.
    pub(super) draws: CudaSlice<f32>,
    /// For blocks whose arrays don't fit in shared memory.
    pub(super) scratch: CudaSlice<f32>,
}

/// The packs that a block of the roll-out works in.
pub(super) fn rollout_packs(spec: &Spec) -> usize {
    (2 * spec.layers + GATES) * spec.hidden + MAX_OUTPUTS + spec.lags.len()
}

fn words_per_row(shape: Shape) -> usize {
    4 + shape.size() + shape.horizon
}

impl Workspace {
    pub(super) fn new(
        gpu: &Gpu,
        spec: &Spec,
        shape: Shape,
        (rows, paths): (usize, usize),
    ) -> Result<Self> {
        let (hidden, points) = (spec.hidden, shape.steps() * rows);
        let rows_per_block = if rows >= ROWS_FOR_PACKING { 4 } else { 1 };
        let layer = |layer| {
            Ok(LayerArrays {
                x: gpu.allocate(points * spec.layer_depth(layer))?,
                gates: gpu.allocate(points * GATES * hidden)?,
                cells: gpu.allocate(points * hidden)?,
            })
        };
        let spilled = |floats: usize, blocks: usize| {
            if 4 * floats > gpu.shared_bytes { floats * blocks } else { 0 }
        };
        let recurrence = spilled(9 * hidden * rows_per_block, rows.div_ceil(rows_per_block));
        let rollout = spilled(rollout_packs(spec) * PATHS, rows * paths.div_ceil(PATHS));
        // SAFETY: the words are plain numbers, and those that matter are written before each copy.
        let stage = |_| {
            gpu.check(unsafe { gpu.stream.context().alloc_pinned(rows * words_per_row(shape)) })
        };
        Ok(Self {
            shape,
            capacity: (rows, paths),
            rows_per_block,
            batch: gpu.allocate(rows * words_per_row(shape))?,
            layers: (0..spec.layers).map(layer).collect::<Result<_>>()?,
            top: gpu.allocate(points * (hidden + 1))?,
            last: gpu.allocate(spec.layers * 2 * rows * hidden)?,
            outputs: gpu.allocate(shape.horizon * rows * spec.likelihood.outputs())?,
            d_inputs: gpu.allocate(if paths == 0 {
                points * hidden.max(spec.embedded())
            } else {
                0
            })?,
            transposed: gpu.allocate(GATES * hidden * hidden)?,
            scores: gpu.allocate(2 * (shape.horizon * rows).div_ceil(THREADS))?,
            draws: gpu.allocate(rows * paths * shape.horizon)?,
            scratch: gpu.allocate(recurrence.max(rollout))?,
            stages: (0..if paths == 0 { STAGES } else { 1 }).map(stage).collect::<Result<_>>()?,
        })
    }

    /// Waits only if the device is `STAGES` batches behind.
    pub(super) fn upload(&mut self, gpu: &Gpu, windows: &[Window]) -> Result<()> {
        assert!(windows.len() <= self.capacity.0);
        self.stages.rotate_left(1);
        let words = gpu.check(self.stages[0].as_mut_slice())?;
        for (window, row) in windows.iter().zip(words.chunks_exact_mut(words_per_row(self.shape))) {
            let (head, rest) = row.split_at_mut(4);
            head.copy_from_slice(&[
                window.key.0[0],
                window.key.0[1],
                window.scale.to_bits(),
                window.floor.to_bits(),
            ]);
            let rest = put(rest, &window.values, f32::to_bits);
            let rest = put(rest, &window.reals, f32::to_bits);
            let rest = put(rest, &window.categories, u32::from);
            put(rest, &window.observed, u32::from);
        }
        gpu.check(gpu.stream.memcpy_htod(&self.stages[0], &mut self.batch))
    }
}

/// Writes `values` at the start of `words`, and gives the rest.
fn put<'a, T: Copy>(words: &'a mut [u32], values: &[T], word: impl Fn(T) -> u32) -> &'a mut [u32] {
    let (own, rest) = words.split_at_mut(values.len());
    own.iter_mut().zip(values).for_each(|(out, &value)| *out = word(value));
    rest
}
