//! One GPU's context: our kernels there, what it can hold, and its failures.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use candle_core::cuda::cudarc::driver::sys::{CUdevice_attribute, CUfunction_attribute, CUresult};
use candle_core::cuda::cudarc::driver::{CudaContext, CudaFunction, CudaModule, DriverError};
use candle_core::cuda::cudarc::nvrtc::Ptx;

use crate::error::{Error, Result, error};

/// Machine code for each architecture, and PTX for later ones.
const FATBIN: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/deepar.fatbin"));

/// What launches are sized by. Tests lower these, to reach at small sizes what large ones would.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    /// The most shared memory that a block may have.
    pub(crate) shared_bytes: usize,
    pub(crate) multiprocessors: usize,
}

/// An open GPU.
pub(crate) struct Gpu {
    pub(super) index: usize,
    pub(super) context: Arc<CudaContext>,
    pub(crate) limits: Limits,
    module: Mutex<Option<Arc<CudaModule>>>,
    kernels: Mutex<HashMap<&'static str, CudaFunction>>,
    warnings: Mutex<Vec<String>>,
}

pub(super) fn describe(cause: DriverError) -> String {
    let words = cause.error_string().map(|words| words.to_string_lossy().into_owned());
    format!("{:?}, {}", cause.0, words.unwrap_or_default())
}

/// A test build takes its kernels from the file that `DEEPAR_KERNELS` names, so that they can be
/// mended on a host that has nvcc but no Rust.
fn image() -> Ptx {
    match (option_env!("DEEPAR_TEST_BUILD"), std::env::var_os("DEEPAR_KERNELS")) {
        (Some(_), Some(path)) => Ptx::from_file(path),
        _ => Ptx::from_binary(FATBIN.to_vec()),
    }
}

impl Gpu {
    /// The driver must have been loaded.
    pub(super) fn open(index: usize) -> Result<Self> {
        use CUdevice_attribute::*;
        let open = || {
            let context = CudaContext::new(index)?;
            let limits = Limits {
                shared_bytes: context
                    .attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?
                    as usize,
                multiprocessors: context.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?
                    as usize,
            };
            Ok((context, limits))
        };
        let (context, limits) = open().map_err(|cause| {
            error!(
                Device,
                "GPU {index} can't be opened ({}); see whether nvidia-smi shows it free and well",
                describe(cause)
            )
        })?;
        Ok(Self {
            index,
            context,
            limits,
            module: Mutex::default(),
            kernels: Mutex::default(),
            warnings: Mutex::default(),
        })
    }

    /// Keeps the context until the process ends, since opening it takes a good part of a second.
    pub(crate) fn keep_open(&self) {
        static KEPT: Mutex<BTreeMap<usize, Arc<CudaContext>>> = Mutex::new(BTreeMap::new());
        let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
        kept.entry(self.index).or_insert_with(|| self.context.clone());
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

    /// Waits for all work. After an error that has killed the context, this fails for good.
    pub(crate) fn check_context(&self) -> Result<()> {
        self.check(self.context.synchronize())
    }

    pub(crate) fn free_bytes(&self) -> Result<usize> {
        self.check(self.context.mem_get_info()).map(|(free, _)| free)
    }

    fn module(&self) -> Result<Arc<CudaModule>> {
        let mut module = self.module.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(module) = &*module {
            return Ok(module.clone());
        }
        Ok(module.insert(self.check(self.context.load_module(image()))?).clone())
    }

    pub(super) fn kernel(&self, name: &'static str) -> Result<CudaFunction> {
        let mut kernels = self.kernels.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(kernel) = kernels.get(name) {
            return Ok(kernel.clone());
        }
        self.check(self.context.bind_to_thread())?;
        let kernel = self.check(self.module()?.load_function(name))?;
        // These have no static shared memory, so all of it may be dynamic.
        if name.starts_with("general_") || name.starts_with("fast_roll_out") {
            let attribute = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            self.check(kernel.set_attribute(attribute, self.limits.shared_bytes as i32))?;
        }
        Ok(kernels.entry(name).or_insert(kernel).clone())
    }
}
