//! Defines the CUDA functions that candle imports as jumps through a table, which is filled only if
//! NVIDIA's libraries are there. So one binary starts on any x86-64 Linux machine.

use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use libloading::Library;

use crate::error::{Result, error};

/// Stands in for a function that isn't loaded. To the driver, this is "not supported".
extern "C" fn absent() -> i32 {
    801
}

type Slots = &'static [(&'static str, &'static AtomicPtr<c_void>)];

macro_rules! forward {
    ($table:ident: $($name:ident)+) => {
        $(
            #[allow(non_snake_case)]
            mod $name {
                use super::*;
                pub(super) static SLOT: AtomicPtr<c_void> = AtomicPtr::new(absent as *mut c_void);

                // A jump leaves every argument where the real function expects it.
                #[unsafe(naked)]
                #[unsafe(no_mangle)]
                extern "C" fn $name() {
                    std::arch::naked_asm!("mov r11, qword ptr [rip + {}@GOTPCREL]", "jmp qword ptr [r11]", sym SLOT)
                }
            }
        )+
        static $table: Slots = &[$((stringify!($name), &$name::SLOT)),+];
    };
}

forward!(DRIVER:
    cuCtxDestroy_v2 cuCtxGetCurrent cuCtxSetCurrent cuCtxSynchronize cuDeviceGet cuDeviceGetAttribute
    cuDeviceGetCount cuDeviceGetName cuDeviceGetUuid cuDeviceGetUuid_v2 cuDevicePrimaryCtxRelease_v2
    cuDevicePrimaryCtxRetain cuDriverGetVersion cuEventCreate cuEventDestroy_v2 cuEventRecord
    cuEventSynchronize cuFuncSetAttribute cuGetErrorName cuGetErrorString cuInit cuLaunchKernel
    cuMemAllocAsync cuMemAlloc_v2 cuMemFreeAsync cuMemFreeHost cuMemFree_v2 cuMemGetInfo_v2
    cuMemHostAlloc cuMemcpyDtoDAsync_v2 cuMemcpyDtoHAsync_v2 cuMemcpyHtoDAsync_v2 cuMemcpyPeerAsync
    cuMemsetD8Async cuModuleGetFunction cuModuleLoad cuModuleLoadData cuModuleUnload cuStreamCreate
    cuStreamDestroy_v2 cuStreamIsCapturing cuStreamSynchronize cuStreamWaitEvent
);
forward!(BLAS:
    cublasCreate_v2 cublasDestroy_v2 cublasDgemmStridedBatched cublasGemmStridedBatchedEx
    cublasSetStream_v2 cublasSgemm_v2
);
forward!(RANDOM:
    curandCreateGenerator curandDestroyGenerator curandGenerateNormal curandGenerateNormalDouble
    curandGenerateUniform curandGenerateUniformDouble curandSetPseudoRandomGeneratorSeed curandSetStream
);

/// Fills `slots` from the first of `names` that loads, which then stays loaded.
fn load(names: &[&str], slots: Slots) -> Option<()> {
    // SAFETY: these are NVIDIA's libraries, whose initialisers are safe to run at any time.
    let library =
        Box::leak(Box::new(names.iter().find_map(|name| unsafe { Library::new(name) }.ok())?));
    for (name, slot) in slots {
        // SAFETY: the address is only ever jumped to by a caller of the function of that name.
        if let Ok(address) = unsafe { library.get::<*mut c_void>(name.as_bytes()) } {
            slot.store(*address, Ordering::Release);
        }
    }
    Some(())
}

pub(super) fn load_driver() -> Result<()> {
    static LOADED: OnceLock<Option<()>> = OnceLock::new();
    LOADED.get_or_init(|| load(&["libcuda.so.1"], DRIVER)).ok_or_else(|| {
        error!(Device, "there is no NVIDIA driver (libcuda.so.1); install one, or in a container pass it in, as with docker run --gpus all")
    })
}

pub(super) fn load_libraries() -> Result<()> {
    static LOADED: OnceLock<Result<(), &str>> = OnceLock::new();
    let load_both = || {
        load(&["libcublas.so.12", "libcublas.so.13"], BLAS)
            .ok_or("cuBLAS (libcublas.so.12 or .13)")?;
        load(&["libcurand.so.10"], RANDOM).ok_or("cuRAND (libcurand.so.10)")
    };
    LOADED.get_or_init(load_both).map_err(|library| {
        error!(Device, "{library} is missing; install the CUDA libraries, or put their folder on LD_LIBRARY_PATH")
    })
}
