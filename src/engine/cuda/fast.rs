//! Launches the fast kernels, which take networks of up to 64 units and need no library.

use std::sync::Arc;

use super::arguments::{
    MOST_PRODUCTS, Matrix, Parts, Product, Products, Recurrence, Rollout, Sizes, Span,
};
use super::kernel_set::{Capacity, KernelSet, PATHS, WeightGradient};
use super::stream::{Buffer, Grid, Stream};
use crate::engine::ensemble::share;
use crate::engine::likelihood::Likelihood;
use crate::engine::spec::{GATES, Spec};
use crate::error::Result;

/// Each size that the recurrence is compiled for, with its two kernels. A network takes the first
/// that holds it.
const RECURRENCES: [(usize, &str, &str); 5] = [
    (16, "fast_forward_16", "fast_backward_16"),
    (32, "fast_forward_32", "fast_backward_32"),
    (40, "fast_forward_40", "fast_backward_40"),
    (48, "fast_forward_48", "fast_backward_48"),
    (64, "fast_forward_64", "fast_backward_64"),
];
pub(super) const MOST_UNITS: usize = 64;

/// The rows and columns of a product that one block takes, and its threads.
const TILE: [usize; 2] = [32, 64];
const TILE_THREADS: usize = 64;
/// A weight's gradient is summed in slices of about this many points, so that a batch of 32 has
/// blocks for every multiprocessor. Past `MOST_SLICES`, the slices grow instead.
const POINTS_PER_SLICE: usize = 128;
const MOST_SLICES: usize = 64;

/// The most that a block of the roll-out has.
const MOST_PATHS: usize = 128;
const MOST_ROLLOUT_THREADS: usize = 384;

fn slice_count(points: usize) -> usize {
    points.div_ceil(POINTS_PER_SLICE).min(MOST_SLICES)
}

fn tiles(product: &Product) -> usize {
    (product.rows as usize).div_ceil(TILE[0]) * (product.columns as usize).div_ceil(TILE[1])
}

/// How a member's paths of one series are dealt to blocks.
struct Tiling {
    tiles: usize,
    threads: usize,
    shared_bytes: usize,
    /// The floats of global memory that a block works in.
    scratch: usize,
}

impl Tiling {
    /// A group is `PATHS` paths, with a thread for each pair of units.
    fn new(stream: &Stream, spec: &Spec, capacity: Capacity) -> Self {
        let pairs = spec.hidden.div_ceil(2);
        let states = spec.layers * 2 * pairs;
        let group_bytes = (states + 1) * PATHS * size_of::<f32>();
        let most_groups = (stream.limits.shared_bytes / group_bytes)
            .min(MOST_ROLLOUT_THREADS / pairs)
            .clamp(1, MOST_PATHS / PATHS);
        let all_groups = share(capacity.paths, stream.members, 0).div_ceil(PATHS);
        let tiles = all_groups.div_ceil(most_groups);
        let groups = all_groups.div_ceil(tiles.max(1));
        Self {
            tiles,
            threads: groups * pairs,
            shared_bytes: groups * group_bytes,
            scratch: groups * PATHS * (states + capacity.shape.horizon),
        }
    }
}

pub(super) struct Fast {
    stream: Arc<Stream>,
    hidden: usize,
    likelihood: Likelihood,
    recurrence: (usize, &'static str, &'static str),
    /// `[slices, slice_length]`: the gradient of all weights but the embeddings.
    slices: Buffer<f32>,
    slice_length: usize,
    /// `[packed_rows, GATES * MOST_UNITS]`: the layers' weights as the roll-out reads them.
    packed: Buffer<f32>,
    packed_rows: usize,
    tiling: Tiling,
    scratch: Buffer<f32>,
}

impl Fast {
    pub(super) fn new(stream: Arc<Stream>, spec: &Spec, capacity: Capacity) -> Result<Self> {
        let recurrence = RECURRENCES[RECURRENCES.partition_point(|own| own.0 < spec.hidden)];
        let (slice_length, tiling) =
            (spec.linear_range().end, Tiling::new(&stream, spec, capacity));
        let packed_rows = match capacity.is_training() {
            true => 0,
            false => (0..spec.layers).map(|layer| spec.layer_depth(layer)).sum(),
        };
        let slices = capacity.in_training(slice_count(capacity.points()));
        Ok(Self {
            hidden: spec.hidden,
            likelihood: spec.likelihood,
            recurrence,
            slices: stream.allocate(slices * slice_length)?,
            slice_length,
            packed: stream.allocate(packed_rows * GATES * MOST_UNITS)?,
            packed_rows,
            scratch: stream.allocate(capacity.rows * tiling.tiles * tiling.scratch)?,
            tiling,
            stream,
        })
    }

    fn row_grid(&self, job: &Recurrence) -> Grid {
        Grid::new(job.rows as usize, GATES * self.recurrence.0)
    }
}

impl KernelSet for Fast {
    fn multiply(&self, left: Matrix, right: Matrix, out: Matrix) -> Result<()> {
        assert!(!left.is_transposed);
        let product = Product::new(left, right, out);
        let name =
            if right.is_transposed { "fast_multiply_by_transposed" } else { "fast_multiply" };
        // SAFETY: each matrix lies within its buffer, and the shapes agree.
        unsafe { self.stream.launch(name, Grid::new(tiles(&product), TILE_THREADS), &[&product]) }
    }

    unsafe fn forward(&self, job: &Recurrence) -> Result<()> {
        // SAFETY: the caller's.
        unsafe { self.stream.launch(self.recurrence.1, self.row_grid(job), &[job]) }
    }

    unsafe fn backward(&self, job: &Recurrence) -> Result<()> {
        // SAFETY: the caller's.
        unsafe { self.stream.launch(self.recurrence.2, self.row_grid(job), &[job]) }
    }

    fn weight_gradients(&self, gradients: &[WeightGradient], _: Span) -> Result<Parts> {
        let points = gradients.iter().map(|own| own.inputs.shape[0]).max().unwrap_or(0);
        let (slices, length) = (slice_count(points), self.slice_length as i32);
        assert!(slices * self.slice_length <= self.slices.span().len);
        let first_slice = Span { len: self.slice_length, ..self.slices.span() };
        for gradients in gradients.chunks(MOST_PRODUCTS) {
            let mut products = Products::default();
            for (product, own) in products.0.iter_mut().zip(gradients) {
                *product = Product::new(own.inputs.t(), own.d_outputs, own.place_in(first_slice));
            }
            let grid =
                Grid { slices, ..Grid::new(products.0.iter().map(tiles).sum(), TILE_THREADS) };
            // SAFETY: each matrix lies within its buffer, and each result within a slice.
            unsafe { self.stream.launch("fast_weight_gradients", grid, &[&products, &length]) }?;
        }
        Ok(Parts {
            slices: self.slices.array(),
            slice_count: slices as i32,
            slice_length: length,
            ..Parts::default()
        })
    }

    unsafe fn roll_out(&self, sizes: Sizes, rows: usize, job: Rollout) -> Result<()> {
        let name = match self.likelihood {
            Likelihood::Gaussian => "fast_roll_out_gaussian",
            Likelihood::StudentT => "fast_roll_out_student_t",
            Likelihood::NegativeBinomial => "fast_roll_out_negative_binomial",
        };
        let Tiling { tiles, threads, shared_bytes, .. } = self.tiling;
        let job = Rollout { scratch: self.scratch.array(), tiles: tiles as i32, ..job };
        let (hidden, packed) = (self.hidden as i32, self.packed.array());
        let packing = Grid::new(self.packed_rows, MOST_UNITS);
        let grid = Grid { shared_bytes, ..Grid::new(rows * tiles, threads) };
        // SAFETY: the caller's, and `packed` and `scratch` were sized for this network and tiling.
        unsafe {
            self.stream.launch("fast_pack_weights", packing, &[&hidden, &job.weights, &packed])?;
            self.stream.launch(name, grid, &[&sizes, &job, &packed])
        }
    }
}
