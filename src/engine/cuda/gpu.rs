//! One GPU's stream: memory, launches and matrix products, through candle's CUDA device.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use candle_core::CudaDevice;
use candle_core::cuda::cudarc::cublas::sys::cublasOperation_t::{CUBLAS_OP_N, CUBLAS_OP_T};
use candle_core::cuda::cudarc::cublas::{self};
use candle_core::cuda::cudarc::driver::sys::{CUdevice_attribute, CUfunction_attribute, CUresult};
use candle_core::cuda::cudarc::driver::{
    CudaFunction, CudaSlice, CudaStream, DeviceRepr, DriverError, LaunchConfig,
};

use super::arguments::{Argument, Matrix};
use crate::error::{Error, Result, error};

const PTX: &str = include_str!(concat!(env!("OUT_DIR"), "/deepar.ptx"));
/// What a block may have without asking.
const USUAL_SHARED_BYTES: usize = 48 << 10;
/// The threads of a block that works element by element, or sums: `SUM_THREADS` in the kernels.
pub(super) const THREADS: usize = 256;

#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub(super) blocks: usize,
    pub(super) threads: usize,
    pub(super) shared_bytes: usize,
}

impl Grid {
    pub(super) fn of_blocks(blocks: usize) -> Self {
        Self { blocks, threads: THREADS, shared_bytes: 0 }
    }

    pub(super) fn over(elements: usize) -> Self {
        Self::of_blocks(elements.div_ceil(THREADS))
    }
}

/// An open GPU. All its work is ordered by one stream.
pub(crate) struct Gpu {
    pub(super) index: usize,
    device: CudaDevice,
    pub(super) stream: Arc<CudaStream>,
    /// The most shared memory that a block may have.
    pub(super) shared_bytes: usize,
    kernels: Mutex<HashMap<&'static str, CudaFunction>>,
    warnings: Mutex<Vec<String>>,
    has_failed: AtomicBool,
}

pub(super) fn describe(cause: DriverError) -> String {
    let words = cause.error_string().map(|words| words.to_string_lossy().into_owned());
    format!("{:?}, {}", cause.0, words.unwrap_or_default())
}

impl Gpu {
    /// The driver must have been loaded.
    pub(super) fn open(index: usize) -> Result<Self> {
        let failed = |cause: String| {
            error!(
                Device,
                "GPU {index} can't be opened ({cause}); see whether nvidia-smi shows it free and well"
            )
        };
        let device =
            CudaDevice::new_with_stream(index).map_err(|cause| failed(first_line(&cause)))?;
        // SAFETY: there is only one stream, so its order is all that is needed.
        unsafe { device.disable_event_tracking() };
        let stream = device.cuda_stream();
        let limit = stream
            .context()
            .attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
        Ok(Self {
            index,
            shared_bytes: (limit.map_err(|cause| failed(describe(cause)))? as usize)
                .max(USUAL_SHARED_BYTES),
            device,
            stream,
            kernels: Mutex::default(),
            warnings: Mutex::default(),
            has_failed: AtomicBool::new(false),
        })
    }

    pub(crate) fn candle(&self) -> candle_core::Device {
        candle_core::Device::Cuda(self.device.clone())
    }

    /// Each is kept once until it is taken.
    pub(super) fn warn(&self, warning: String) {
        let mut warnings = self.warnings.lock().unwrap_or_else(PoisonError::into_inner);
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    pub(crate) fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.warnings.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(super) fn failure(&self, cause: impl std::fmt::Display) -> Error {
        self.has_failed.store(true, Ordering::Relaxed);
        error!(
            Compute,
            "GPU {} failed ({cause}); see whether nvidia-smi shows it well, or set ctx to \"cpu\"",
            self.index
        )
    }

    /// Only a lack of memory is of the kind `Device`, since the user can do something about it.
    pub(super) fn check<T>(&self, outcome: Result<T, DriverError>) -> Result<T> {
        outcome.map_err(|cause| match cause.0 {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => error!(
                Device,
                "GPU {} is out of memory; lower model.hidden_size, model.num_layers, model.context_length or num_samples, or free the GPU",
                self.index
            ),
            _ => self.failure(describe(cause)),
        })
    }

    /// Its contents are arbitrary.
    pub(super) fn allocate<T: DeviceRepr>(&self, len: usize) -> Result<CudaSlice<T>> {
        // SAFETY: every bit pattern is a value of the number types that are used here.
        self.check(unsafe { self.stream.alloc(len.max(1)) })
    }

    pub(super) fn upload<T: DeviceRepr>(&self, values: &[T]) -> Result<CudaSlice<T>> {
        let mut buffer = self.allocate(values.len())?;
        self.check(self.stream.memcpy_htod(values, &mut buffer)).map(|()| buffer)
    }

    /// Waits for all work so far, and fills `out` from the buffer's start.
    pub(super) fn download<T: DeviceRepr>(
        &self,
        buffer: &CudaSlice<T>,
        out: &mut [T],
    ) -> Result<()> {
        self.check(self.stream.memcpy_dtoh(&buffer.slice(..out.len()), out))?;
        self.check(self.stream.synchronize())
    }

    fn kernel(&self, name: &'static str) -> Result<CudaFunction> {
        let mut kernels = self.kernels.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(kernel) = kernels.get(name) {
            return Ok(kernel.clone());
        }
        self.check(self.stream.context().bind_to_thread())?;
        let kernel = self.device.get_or_load_custom_func(name, "deepar", PTX);
        let kernel = kernel.map_err(|cause| self.failure(first_line(&cause)))?.into_cuda_function();
        // These have no static shared memory, so all of it may be dynamic.
        if name.starts_with("lstm_") || name == "roll_out" {
            let attribute = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            self.check(kernel.set_attribute(attribute, self.shared_bytes as i32))?;
        }
        Ok(kernels.entry(name).or_insert(kernel).clone())
    }

    /// # Safety
    ///
    /// The arguments must be the kernel's, in order, with buffers as large as its sizes imply.
    pub(super) unsafe fn launch(
        &self,
        name: &'static str,
        grid: Grid,
        arguments: &[&dyn Argument],
    ) -> Result<()> {
        let kernel = self.kernel(name)?;
        let mut launch = self.stream.launch_builder(&kernel);
        arguments.iter().for_each(|argument| argument.push(&mut launch));
        let config = LaunchConfig {
            grid_dim: (grid.blocks as u32, 1, 1),
            block_dim: (grid.threads as u32, 1, 1),
            shared_mem_bytes: grid.shared_bytes as u32,
        };
        // SAFETY: the caller's.
        unsafe { launch.launch(config) }.map(drop).map_err(|cause| self.failure(describe(cause)))
    }

    /// `out = left * right`.
    pub(super) fn multiply(&self, left: Matrix, right: Matrix, out: Matrix) -> Result<()> {
        self.product(left, right, out, 0.0)
    }

    /// `out += left * right`.
    pub(super) fn multiply_add(&self, left: Matrix, right: Matrix, out: Matrix) -> Result<()> {
        self.product(left, right, out, 1.0)
    }

    fn product(&self, left: Matrix, right: Matrix, out: Matrix, kept: f32) -> Result<()> {
        let ([rows, depth], [_, columns]) = (left.shape, right.shape);
        assert!(right.shape[0] == depth && out.shape == [rows, columns] && !out.is_transposed);
        let operation =
            |matrix: Matrix| if matrix.is_transposed { CUBLAS_OP_T } else { CUBLAS_OP_N };
        self.check(self.stream.context().bind_to_thread())?;
        // SAFETY: each matrix lies within its buffer, and the shapes agree. cuBLAS is column-major,
        // so it is asked for the transposed product.
        unsafe {
            cublas::result::sgemm(
                *self.device.cublas_handle().handle(),
                operation(right),
                operation(left),
                columns as i32,
                rows as i32,
                depth as i32,
                &1.0,
                right.address as _,
                right.stride as i32,
                left.address as _,
                left.stride as i32,
                &kept,
                out.address as _,
                out.stride as i32,
            )
        }
        .map_err(|cause| self.failure(format!("{:?}", cause.0)))
    }
}

impl Drop for Gpu {
    /// cudarc panics if a handle can't be destroyed, as on a GPU that has failed.
    fn drop(&mut self) {
        if *self.has_failed.get_mut() {
            std::mem::forget(self.device.clone());
        }
    }
}

/// candle's errors may end in a backtrace.
fn first_line(error: &candle_core::Error) -> String {
    error.to_string().lines().next().unwrap_or_default().to_owned()
}
