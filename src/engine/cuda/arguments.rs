//! What kernels are given. The structs mirror those under `kernels/`, field for field.

use candle_core::cuda::cudarc::driver::{DeviceRepr, LaunchArgs, PushKernelArg};

use crate::engine::batch::Shape;
use crate::engine::likelihood::{Guards, LossWeights};
use crate::engine::spec::Spec;
use crate::error::{Result, error};

/// An array for each member. The default is null.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Array {
    pub(super) address: u64,
    /// In elements. With 0, all members share one array.
    pub(super) member_stride: usize,
}

/// The rest of each member's array from some element on. It is valid while its buffer lives.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) array: Array,
    /// The elements that a member has left, and the bytes of one.
    pub(super) len: usize,
    pub(super) element_bytes: usize,
}

impl Span {
    pub(super) fn skip(self, count: usize) -> Self {
        assert!(count <= self.len);
        let address = self.array.address + (count * self.element_bytes) as u64;
        Self { array: Array { address, ..self.array }, len: self.len - count, ..self }
    }

    /// A row-major matrix whose rows lie `stride` apart.
    pub(super) fn matrix(self, [rows, columns]: [usize; 2], stride: usize) -> Matrix {
        assert!(columns <= stride && (rows == 0 || (rows - 1) * stride + columns <= self.len));
        assert_eq!(self.element_bytes, size_of::<f32>());
        Matrix { array: self.array, shape: [rows, columns], stride, is_transposed: false }
    }

    pub(super) fn dense(self, shape: [usize; 2]) -> Matrix {
        self.matrix(shape, shape[1])
    }
}

/// One of f32 for each member, known to lie within its buffer.
#[derive(Clone, Copy)]
pub(super) struct Matrix {
    pub(super) array: Array,
    /// After any transposition.
    pub(super) shape: [usize; 2],
    pub(super) stride: usize,
    pub(super) is_transposed: bool,
}

impl Matrix {
    pub(super) fn t(self) -> Self {
        Self { shape: [self.shape[1], self.shape[0]], is_transposed: !self.is_transposed, ..self }
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Sizes([i32; 12], [f32; 6]);

impl Sizes {
    pub(super) fn new(spec: &Spec, shape: Shape, rows: usize) -> Result<Self> {
        /// As `enum Likelihood` in the kernels has them.
        const KNOWN: [&str; 3] = ["gaussian", "student_t", "negative_binomial"];
        let window = [rows, shape.warmup, shape.horizon, shape.reach];
        let network = [spec.hidden, spec.layers, spec.lags.len(), spec.reals];
        let name = spec.likelihood.facts().name;
        let unknown = || {
            error!(Device, "the CUDA kernels don't know the likelihood {name}; set ctx to \"cpu\"")
        };
        let likelihood = KNOWN.iter().position(|&known| known == name).ok_or_else(unknown)?;
        let rest = [shape.categories, spec.embedded(), spec.likelihood.outputs(), likelihood];
        let sizes =
            std::array::from_fn(|field| [window, network, rest][field / 4][field % 4] as i32);
        let LossWeights { limit, sigma_power } = spec.loss_weights;
        let Guards { input_limit, min_sigma, min_df, min_count } = spec.guards;
        Ok(Self(sizes, [limit, sigma_power, input_limit, min_sigma, min_df, min_count]))
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Dropout {
    pub(super) masks: Array,
    pub(super) threshold: u32,
    pub(super) gain: f32,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Recurrence {
    pub(super) weights: Array,
    pub(super) x: Array,
    pub(super) gates: Array,
    pub(super) cells: Array,
    pub(super) above: Array,
    pub(super) last: Array,
    pub(super) mask: Array,
    pub(super) d_above: Array,
    pub(super) rows: i32,
    pub(super) hidden: i32,
    pub(super) steps: i32,
    pub(super) depth: i32,
    pub(super) above_depth: i32,
    pub(super) above_states: i32,
    pub(super) first_scored: i32,
    pub(super) burn_in: i32,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Head {
    pub(super) batch: Array,
    pub(super) weights: Array,
    pub(super) top: Array,
    pub(super) x: Array,
    pub(super) d_outputs: Array,
    pub(super) d_top: Array,
    pub(super) scores: Array,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Product {
    pub(super) left: Array,
    pub(super) right: Array,
    pub(super) out: Array,
    pub(super) rows: i32,
    pub(super) columns: i32,
    depth: i32,
    strides: [i32; 3],
}

impl Product {
    pub(super) fn new(left: Matrix, right: Matrix, out: Matrix) -> Self {
        let ([rows, depth], [_, columns]) = (left.shape, right.shape);
        assert!(right.shape[0] == depth && out.shape == [rows, columns] && !out.is_transposed);
        Self {
            left: left.array,
            right: right.array,
            out: out.array,
            rows: rows as i32,
            columns: columns as i32,
            depth: depth as i32,
            strides: [left, right, out].map(|matrix| matrix.stride as i32),
        }
    }
}

pub(super) const MOST_PRODUCTS: usize = 8;

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Products(pub(super) [Product; MOST_PRODUCTS]);

/// The default is nothing to add.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Parts {
    pub(super) slices: Array,
    pub(super) scores: Array,
    pub(super) slice_count: i32,
    pub(super) slice_length: i32,
    pub(super) score_count: i32,
    pub(super) unused: i32,
}

/// The learning rate, the clip and the weight decay.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Step(pub(super) [f64; 3]);

/// The counts are whole numbers.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Totals {
    pub(super) pending_loss: f64,
    pub(super) pending_count: f64,
    pub(super) tally_loss: f64,
    pub(super) tally_count: f64,
    pub(super) skipped: f64,
    pub(super) steps_taken: f64,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Rollout {
    pub(super) batch: Array,
    pub(super) weights: Array,
    pub(super) last: Array,
    pub(super) gates: Array,
    pub(super) scratch: Array,
    pub(super) lags: u64,
    pub(super) out: u64,
    pub(super) paths: i32,
    pub(super) tiles: i32,
}

pub(super) trait Argument {
    fn push<'a>(&'a self, launch: &mut LaunchArgs<'a>);
}

impl<T: DeviceRepr> Argument for T {
    fn push<'a>(&'a self, launch: &mut LaunchArgs<'a>) {
        launch.arg(self);
    }
}

macro_rules! plain_data {
    ($($type:ty),+) => {$(
        // SAFETY: each is `repr(C)`, and holds plain numbers with no padding.
        unsafe impl DeviceRepr for $type {}
    )+};
}

plain_data!(
    Array, Sizes, Dropout, Recurrence, Head, Product, Products, Parts, Step, Totals, Rollout
);
