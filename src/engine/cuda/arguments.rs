//! What kernels are given. The structs mirror those under `kernels/`, field for field.

use candle_core::cuda::cudarc::driver::{
    CudaSlice, DevicePtr, DeviceRepr, LaunchArgs, PushKernelArg,
};

use crate::batch::Shape;
use crate::spec::Spec;

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Sizes([i32; 12]);

impl Sizes {
    pub(super) fn new(spec: &Spec, shape: Shape, rows: usize) -> Self {
        let window = [rows, shape.warmup, shape.horizon, shape.reach];
        let network = [spec.hidden, spec.layers, spec.lags.len(), spec.reals];
        let rest = [
            shape.categories,
            spec.embedded(),
            spec.likelihood.outputs(),
            spec.likelihood as usize,
        ];
        Self(std::array::from_fn(|field| [window, network, rest][field / 4][field % 4] as i32))
    }
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Pass {
    pub(super) steps: i32,
    pub(super) depth: i32,
    pub(super) above_depth: i32,
    pub(super) above_states: i32,
    pub(super) above_one: i32,
    pub(super) first_scored: i32,
    pub(super) dropout_layer: i32,
    pub(super) dropout_threshold: u32,
    pub(super) dropout_gain: f32,
    pub(super) keeps_weights: i32,
}

/// The learning rate, the clip and the weight decay.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Step(pub(super) [f64; 3]);

/// The rest of a buffer from some element on. It is valid while that buffer lives.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub(super) address: u64,
    bytes: usize,
}

impl Span {
    pub(super) fn of<T>(buffer: &CudaSlice<T>) -> Self {
        Self { address: buffer.device_ptr(buffer.stream()).0, bytes: buffer.num_bytes() }
    }

    /// Skips `count` words of four bytes.
    pub(super) fn skip(self, count: usize) -> Self {
        assert!(4 * count <= self.bytes);
        Self { address: self.address + 4 * count as u64, bytes: self.bytes - 4 * count }
    }

    /// A row-major matrix whose rows lie `stride` apart.
    pub(super) fn matrix(self, [rows, columns]: [usize; 2], stride: usize) -> Matrix {
        assert!(
            columns <= stride && (rows == 0 || 4 * ((rows - 1) * stride + columns) <= self.bytes)
        );
        Matrix { address: self.address, shape: [rows, columns], stride, is_transposed: false }
    }

    pub(super) fn dense(self, shape: [usize; 2]) -> Matrix {
        self.matrix(shape, shape[1])
    }
}

/// Of f32, and known to lie within its buffer.
#[derive(Clone, Copy)]
pub(super) struct Matrix {
    pub(super) address: u64,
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

pub(super) trait Argument {
    fn push<'a>(&'a self, launch: &mut LaunchArgs<'a>);
}

impl Argument for Span {
    fn push<'a>(&'a self, launch: &mut LaunchArgs<'a>) {
        launch.arg(&self.address);
    }
}

macro_rules! by_value {
    ($($type:ty),+) => {$(
        impl Argument for $type {
            fn push<'a>(&'a self, launch: &mut LaunchArgs<'a>) {
                launch.arg(self);
            }
        }
    )+};
}

by_value!(i32, Sizes, Pass, Step);

// SAFETY: each is `repr(C)`, and holds plain numbers with no padding.
unsafe impl DeviceRepr for Sizes {}
// SAFETY: as above.
unsafe impl DeviceRepr for Pass {}
// SAFETY: as above.
unsafe impl DeviceRepr for Step {}
