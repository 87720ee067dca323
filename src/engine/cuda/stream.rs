//! One engine's candle device: its streams, its memory and its launches, for all members at once.

use std::sync::Arc;

use candle_core::cuda::cudarc::driver::{
    CudaSlice, CudaStream, DevicePtr, DeviceRepr, LaunchConfig,
};
use candle_core::{CudaDevice, Device};

use super::arguments::{Argument, Array, Span};
use super::gpu::{Gpu, Limits};
use crate::engine::reference::keep_if_failed;
use crate::error::Result;

pub(super) const WARP: usize = 32;
/// The threads of a block that works element by element, or sums.
pub(super) const THREADS: usize = 256;

/// One member's blocks.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub(super) blocks: usize,
    /// The grid's third dimension; its second is the members.
    pub(super) slices: usize,
    pub(super) threads: usize,
    pub(super) shared_bytes: usize,
}

impl Grid {
    pub(super) fn new(blocks: usize, threads: usize) -> Self {
        Self { blocks, slices: 1, threads, shared_bytes: 0 }
    }

    /// A thread for each element.
    pub(super) fn over(elements: usize) -> Self {
        Self::new(elements.div_ceil(THREADS), THREADS)
    }
}

/// `[members, len]` on the device.
pub(super) struct Buffer<T> {
    slice: CudaSlice<T>,
    len: usize,
}

impl<T> Buffer<T> {
    pub(super) fn array(&self) -> Array {
        Array { address: self.slice.device_ptr(self.slice.stream()).0, member_stride: self.len }
    }

    pub(super) fn span(&self) -> Span {
        Span { array: self.array(), len: self.len, element_bytes: size_of::<T>() }
    }
}

/// A candle device on `gpu` with a stream of its own and, if it `needs_blas`, a cuBLAS handle.
pub(crate) fn candle_device(gpu: &Gpu, needs_blas: bool) -> Result<CudaDevice> {
    let open = || {
        // candle's errors may end in a backtrace.
        CudaDevice::new_with_stream(gpu.index)
            .map_err(|cause| gpu.failure(cause.to_string().lines().next().unwrap_or_default()))
    };
    let device = super::loader::with_blas(needs_blas, open)?;
    // SAFETY: only uploads use a second stream, and `Staging` orders those with its own events.
    unsafe { device.disable_event_tracking() };
    Ok(device)
}

pub(super) struct Stream {
    pub(super) gpu: Arc<Gpu>,
    pub(super) limits: Limits,
    pub(super) members: usize,
    pub(super) device: CudaDevice,
    pub(super) queue: Arc<CudaStream>,
    /// For uploads of batches, so that they overlap the kernels in `queue`.
    pub(super) copies: Arc<CudaStream>,
}

impl Stream {
    pub(super) fn new(
        gpu: Arc<Gpu>,
        device: CudaDevice,
        limits: Limits,
        members: usize,
    ) -> Result<Self> {
        let queue = device.cuda_stream();
        let copies = gpu.check(queue.context().new_stream())?;
        Ok(Self { gpu, limits, members, queue, copies, device })
    }

    /// `len` arbitrary values for each member.
    pub(super) fn allocate<T: DeviceRepr>(&self, len: usize) -> Result<Buffer<T>> {
        Ok(Buffer { len, ..self.allocate_shared(self.members * len)? })
    }

    /// `len` arbitrary values that belong to no one member. Only its address is of use.
    pub(super) fn allocate_shared<T: DeviceRepr>(&self, len: usize) -> Result<Buffer<T>> {
        // SAFETY: every bit pattern is a value of the number types that are used here.
        let slice = self.gpu.check(unsafe { self.queue.alloc(len.max(1)) })?;
        Ok(Buffer { slice, len: 0 })
    }

    /// Overwrites the buffer's start. `values` have been taken when this returns.
    pub(super) fn write<T: DeviceRepr>(&self, values: &[T], buffer: &mut Buffer<T>) -> Result<()> {
        self.gpu.check(self.queue.memcpy_htod(values, &mut buffer.slice))
    }

    /// `values` is `[members, len]`.
    pub(super) fn upload<T: DeviceRepr>(&self, values: &[T]) -> Result<Buffer<T>> {
        let mut buffer = self.allocate(values.len() / self.members)?;
        self.write(values, &mut buffer).map(|()| buffer)
    }

    /// Waits for all work so far, and fills `out` from the buffer's start.
    pub(super) fn read_into<T: DeviceRepr>(&self, buffer: &Buffer<T>, out: &mut [T]) -> Result<()> {
        self.gpu.check(self.queue.memcpy_dtoh(&buffer.slice.slice(..out.len()), out))?;
        self.wait()
    }

    /// Each member's values, once all work so far is done.
    pub(super) fn read<T: DeviceRepr + Copy + Default>(
        &self,
        buffer: &Buffer<T>,
    ) -> Result<Vec<Vec<T>>> {
        let mut values = vec![T::default(); self.members * buffer.len];
        self.read_into(buffer, &mut values)?;
        Ok(values.chunks_exact(buffer.len).map(<[T]>::to_vec).collect())
    }

    pub(super) fn wait(&self) -> Result<()> {
        self.gpu.check(self.queue.synchronize())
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
        let kernel = self.gpu.kernel(name)?;
        let mut launch = self.queue.launch_builder(&kernel);
        arguments.iter().for_each(|argument| argument.push(&mut launch));
        let config = LaunchConfig {
            grid_dim: (grid.blocks as u32, self.members as u32, grid.slices as u32),
            block_dim: (grid.threads as u32, 1, 1),
            shared_mem_bytes: grid.shared_bytes as u32,
        };
        // SAFETY: the caller's.
        self.gpu.check(unsafe { launch.launch(config) }).map(drop)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        keep_if_failed(&Device::Cuda(self.device.clone()));
    }
}
