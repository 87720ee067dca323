//! Launches the general kernels, which take any network, and leave its matrix products to cuBLAS.

use std::sync::Arc;

use candle_core::cuda::cudarc::cublas;
use candle_core::cuda::cudarc::cublas::sys::cublasOperation_t::{CUBLAS_OP_N, CUBLAS_OP_T};

use super::arguments::{Array, Matrix, Parts, Product, Recurrence, Rollout, Sizes, Span};
use super::kernel_set::{Capacity, KernelSet, PATHS, WeightGradient};
use super::stream::{Buffer, Grid, Stream, WARP};
use crate::engine::ensemble::share;
use crate::engine::likelihood::MAX_OUTPUTS;
use crate::engine::spec::{GATES, Spec};
use crate::error::Result;

/// The kernels' launch bound.
const MOST_THREADS: usize = 512;
/// The rows that a block takes when there are blocks enough, so that it reads weights less often.
const PACKED_ROWS: usize = 4;
/// The floats that a row of the recurrence works in, for each unit.
const FORWARD_FLOATS: usize = 6;
const BACKWARD_FLOATS: usize = 9;

pub(super) struct General {
    stream: Arc<Stream>,
    hidden: usize,
    rows_per_block: usize,
    /// The blocks that each member gives a series in the roll-out, and the packs that one works in.
    tiles: usize,
    packs: usize,
    /// `[hidden, GATES * hidden]`.
    transposed: Buffer<f32>,
    /// For blocks whose arrays don't fit in shared memory.
    scratch: Buffer<f32>,
}

fn fits(stream: &Stream, floats: usize) -> bool {
    floats * size_of::<f32>() <= stream.limits.shared_bytes
}

impl General {
    pub(super) fn new(stream: Arc<Stream>, spec: &Spec, capacity: Capacity) -> Result<Self> {
        let (hidden, rows) = (spec.hidden, capacity.rows);
        let covers_the_gpu = stream.members * (rows / PACKED_ROWS) >= stream.limits.multiprocessors;
        let rows_per_block = if covers_the_gpu { PACKED_ROWS } else { 1 };
        let tiles = share(capacity.paths, stream.members, 0).div_ceil(PATHS);
        let packs = (2 * spec.layers + GATES) * hidden + MAX_OUTPUTS + spec.lags.len();
        let spilled = |floats, blocks| if fits(&stream, floats) { 0 } else { floats * blocks };
        let recurrence =
            spilled(BACKWARD_FLOATS * hidden * rows_per_block, rows.div_ceil(rows_per_block));
        // Each member's scratch must be aligned for a pack.
        let scratch = recurrence.max(spilled(packs * PATHS, rows * tiles)).next_multiple_of(PATHS);
        Ok(Self {
            hidden,
            rows_per_block,
            tiles,
            packs,
            transposed: stream.allocate(capacity.in_training(GATES * hidden * hidden))?,
            scratch: stream.allocate(scratch)?,
            stream,
        })
    }

    /// A thread for each gate column, and the scratch if a block's `floats` can't be shared memory.
    fn gate_grid(&self, blocks: usize, floats: usize) -> (Grid, Array) {
        let threads = (GATES * self.hidden).next_multiple_of(WARP).min(MOST_THREADS);
        let grid = Grid::new(blocks, threads);
        if fits(&self.stream, floats) {
            (Grid { shared_bytes: floats * size_of::<f32>(), ..grid }, Array::default())
        } else {
            assert!(blocks * floats <= self.scratch.span().len);
            (grid, self.scratch.array())
        }
    }

    /// The grid, whether it keeps the weights in shared memory, and its scratch.
    fn recurrence_grid(&self, job: &Recurrence, floats_per_unit: usize) -> (Grid, i32, Array) {
        let own = floats_per_unit * self.hidden * self.rows_per_block;
        let with_weights = own + GATES * self.hidden * self.hidden;
        let keeps_weights = fits(&self.stream, with_weights);
        let blocks = (job.rows as usize).div_ceil(self.rows_per_block);
        let (grid, scratch) =
            self.gate_grid(blocks, if keeps_weights { with_weights } else { own });
        (grid, keeps_weights.into(), scratch)
    }

    /// `out = left * right + kept * out`. Each member has a call of its own, which leaves cuBLAS free
    /// to split the long sums of the weights' gradients.
    fn product(&self, left: Matrix, right: Matrix, out: Matrix, kept: f32) -> Result<()> {
        let (gpu, Product { rows, columns, .. }) =
            (&self.stream.gpu, Product::new(left, right, out));
        let operation =
            |matrix: Matrix| if matrix.is_transposed { CUBLAS_OP_T } else { CUBLAS_OP_N };
        gpu.check(gpu.context.bind_to_thread())?;
        for member in 0..self.stream.members {
            let own = |Matrix { array, .. }| {
                array.address + (member * array.member_stride * size_of::<f32>()) as u64
            };
            // SAFETY: each matrix lies within its buffer, and the shapes agree. cuBLAS is
            // column-major, so it is asked for the transposed product.
            unsafe {
                cublas::result::sgemm(
                    *self.stream.device.cublas_handle().handle(),
                    operation(right),
                    operation(left),
                    columns,
                    rows,
                    left.shape[1] as i32,
                    &1.0,
                    own(right) as _,
                    right.stride as i32,
                    own(left) as _,
                    left.stride as i32,
                    &kept,
                    own(out) as _,
                    out.stride as i32,
                )
            }
            .map_err(|cause| gpu.failure(format!("{:?}", cause.0)))?;
        }
        Ok(())
    }
}

impl KernelSet for General {
    fn multiply(&self, left: Matrix, right: Matrix, out: Matrix) -> Result<()> {
        self.product(left, right, out, 0.0)
    }

    unsafe fn forward(&self, job: &Recurrence) -> Result<()> {
        let (grid, keeps_weights, scratch) = self.recurrence_grid(job, FORWARD_FLOATS);
        let name = if self.rows_per_block == 1 { "general_forward_1" } else { "general_forward_4" };
        // SAFETY: the caller's.
        unsafe { self.stream.launch(name, grid, &[job, &keeps_weights, &scratch]) }
    }

    unsafe fn backward(&self, job: &Recurrence) -> Result<()> {
        let (grid, keeps_weights, scratch) = self.recurrence_grid(job, BACKWARD_FLOATS);
        let name =
            if self.rows_per_block == 1 { "general_backward_1" } else { "general_backward_4" };
        let (transposed, weights) = (self.transposed.span(), GATES * self.hidden * self.hidden);
        assert_eq!(transposed.len, weights);
        // SAFETY: the caller's.
        unsafe {
            self.stream.launch(
                "general_transpose",
                Grid::over(weights),
                &[job, &transposed.array],
            )?;
            self.stream.launch(name, grid, &[job, &transposed.array, &keeps_weights, &scratch])
        }
    }

    fn weight_gradients(&self, products: &[WeightGradient], gradient: Span) -> Result<Parts> {
        for own in products {
            self.product(own.inputs.t(), own.d_outputs, own.place_in(gradient), 1.0)?;
        }
        Ok(Parts::default())
    }

    unsafe fn roll_out(&self, sizes: Sizes, rows: usize, job: Rollout) -> Result<()> {
        let (grid, scratch) = self.gate_grid(rows * self.tiles, self.packs * PATHS);
        let job = Rollout { scratch, tiles: self.tiles as i32, ..job };
        // SAFETY: the caller's.
        unsafe {
            self.stream.launch("general_roll_out", grid, &[&sizes, &job, &(self.packs as i32)])
        }
    }
}
