//! Defines the CUDA functions that candle imports as jumps through a table, which is filled only if
//! NVIDIA's libraries are there. So one binary starts on any x86-64 Linux machine, and needs only
//! the driver to use a GPU.

use std::ffi::c_void;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use candle_core::cuda::cudarc::driver::sys;
use libloading::Library;

use crate::error::{Result, ensure};

/// Stands in for a function that isn't loaded. To the driver, this is "not supported".
extern "C" fn absent() -> i32 {
    801
}

/// candle's device always makes a cuBLAS handle and a cuRAND generator. Where their libraries aren't
/// loaded it gets null ones, which cudarc doesn't destroy.
extern "C" fn no_handle(handle: &mut std::mem::MaybeUninit<*mut c_void>) -> i32 {
    handle.write(std::ptr::null_mut());
    0
}

/// Stands in for setting up a null handle.
extern "C" fn ignored() -> i32 {
    0
}

type Slots = &'static [(&'static str, &'static AtomicPtr<c_void>)];

macro_rules! forward {
    ($table:ident: $($stand_in:ident => [$($name:ident)+])+) => {
        $($(
            #[allow(non_snake_case)]
            mod $name {
                use super::*;
                pub(super) static SLOT: AtomicPtr<c_void> = AtomicPtr::new($stand_in as *mut c_void);

                // A jump leaves every argument where the real function expects it. Hidden, the
                // name can't be mistaken for NVIDIA's by another library in the process.
                #[unsafe(naked)]
                #[unsafe(no_mangle)]
                extern "C" fn $name() {
                    std::arch::naked_asm!(
                        concat!(".hidden ", stringify!($name)),
                        "mov r11, qword ptr [rip + {}@GOTPCREL]",
                        "jmp qword ptr [r11]",
                        sym SLOT,
                    )
                }
            }
        )+)+
        #[allow(dead_code, reason = "cuRAND is never loaded")]
        static $table: Slots = &[$($((stringify!($name), &$name::SLOT),)+)+];
    };
}

forward!(DRIVER: absent => [
    cuCtxDestroy_v2 cuCtxGetCurrent cuCtxSetCurrent cuCtxSynchronize cuDeviceGet cuDeviceGetAttribute
    cuDeviceGetCount cuDeviceGetName cuDeviceGetUuid cuDeviceGetUuid_v2 cuDevicePrimaryCtxRelease_v2
    cuDevicePrimaryCtxRetain cuDriverGetVersion cuEventCreate cuEventDestroy_v2 cuEventElapsedTime
    cuEventElapsedTime_v2 cuEventRecord cuEventSynchronize cuFuncSetAttribute cuGetErrorName
    cuGetErrorString cuInit cuLaunchKernel cuMemAllocAsync cuMemAlloc_v2 cuMemFreeAsync cuMemFreeHost
    cuMemFree_v2 cuMemGetInfo_v2 cuMemHostAlloc cuMemcpyDtoDAsync_v2 cuMemcpyDtoHAsync_v2
    cuMemcpyHtoDAsync_v2 cuMemcpyPeerAsync cuMemsetD8Async cuModuleGetFunction cuModuleLoad
    cuModuleLoadData cuModuleUnload cuStreamCreate cuStreamDestroy_v2 cuStreamIsCapturing
    cuStreamSynchronize cuStreamWaitEvent
]);
forward!(BLAS:
    no_handle => [cublasCreate_v2]
    ignored => [cublasSetStream_v2]
    absent => [cublasDestroy_v2 cublasDgemmStridedBatched cublasGemmStridedBatchedEx cublasSgemm_v2]
);
// Every random number comes from our own Philox.
forward!(RANDOM:
    no_handle => [curandCreateGenerator]
    ignored => [curandSetPseudoRandomGeneratorSeed curandSetStream]
    absent => [
        curandDestroyGenerator curandGenerateNormal curandGenerateNormalDouble curandGenerateUniform
        curandGenerateUniformDouble
    ]
);

/// Fills `slots` from the first of `paths` that loads, which then stays loaded, and says if one did.
fn load(paths: &[PathBuf], slots: Slots) -> bool {
    // SAFETY: these are NVIDIA's libraries, whose initialisers are safe to run at any time.
    let Some(library) = paths.iter().find_map(|path| unsafe { Library::new(path) }.ok()) else {
        return false;
    };
    let library = Box::leak(Box::new(library));
    for (name, slot) in slots {
        // SAFETY: the address is only ever jumped to by a caller of the function of that name.
        if let Ok(address) = unsafe { library.get::<*mut c_void>(name.as_bytes()) } {
            slot.store(*address, Ordering::Release);
        }
    }
    true
}

pub(super) fn load_driver() -> Result<()> {
    static LOADED: OnceLock<bool> = OnceLock::new();
    ensure!(
        *LOADED.get_or_init(|| load(&["libcuda.so.1".into()], DRIVER)),
        Device,
        "there is no NVIDIA driver (libcuda.so.1); install one, or in a container pass it in, as with docker run --gpus all"
    );
    Ok(())
}

/// The folders of Python packages that the embedding program has named.
static PACKAGES: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

pub(crate) fn search_packages(folders: Vec<PathBuf>) {
    PACKAGES.lock().unwrap_or_else(PoisonError::into_inner).extend(folders);
}

/// Where conda, and pip's wheels for CUDA 12 and 13, put cuBLAS.
fn blas_folders() -> Vec<PathBuf> {
    let prefixes = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(std::env::var_os);
    let libs: Vec<PathBuf> = prefixes.map(|prefix| Path::new(&prefix).join("lib")).collect();
    let entries = libs.iter().flat_map(std::fs::read_dir).flatten().flatten();
    let mut packages = PACKAGES.lock().unwrap_or_else(PoisonError::into_inner).clone();
    packages.extend(
        entries.map(|entry| entry.path().join("site-packages")).filter(|path| path.is_dir()),
    );
    let wheels = packages.iter().flat_map(|folder| {
        ["cublas", "cu13"].map(|wheel| folder.join(format!("nvidia/{wheel}/lib")))
    });
    // With no folder, the system's own search finds it.
    [PathBuf::new()].into_iter().chain(wheels).chain(libs).collect()
}

/// The newest first, but none that is newer than the driver, with which it would load and then fail.
fn blas_names() -> Vec<String> {
    let mut version = 0;
    // SAFETY: it writes one integer.
    unsafe { sys::cuDriverGetVersion(&mut version) };
    (12..=version / 1000).rev().map(|major| format!("libcublas.so.{major}")).collect()
}

/// Runs `open`, which makes a candle device. That gets a real cuBLAS handle if `needs_blas`.
pub(super) fn with_blas<T>(needs_blas: bool, open: impl FnOnce() -> Result<T>) -> Result<T> {
    // Held throughout, so that no null handle is ever set up by the real library.
    static IS_LOADED: Mutex<bool> = Mutex::new(false);
    let mut is_loaded = IS_LOADED.lock().unwrap_or_else(PoisonError::into_inner);
    if needs_blas && !*is_loaded {
        let (folders, names) = (blas_folders(), blas_names());
        let paths = names.iter().flat_map(|name| folders.iter().map(move |own| own.join(name)));
        *is_loaded = load(&paths.collect::<Vec<_>>(), BLAS);
        ensure!(
            *is_loaded,
            Device,
            "cuBLAS ({}) is missing, which only the fast kernels for up to 64 units do without; install it, as with pip install nvidia-cublas-cu12 in the active environment, or put its folder on LD_LIBRARY_PATH",
            names.join(" or ")
        );
    }
    open()
}
