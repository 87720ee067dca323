//! Finds the GPUs that CUDA shows, or says what stands in the way and what to do.

use candle_core::cuda::cudarc::driver::sys::{self, CUdevice_attribute, CUresult};
use candle_core::cuda::cudarc::driver::{DriverError, result};

use super::gpu::{Gpu, describe};
use crate::error::{Result, ensure, error, quoted};

/// The major release of the toolkit that built the kernels. Any driver for it runs their machine code.
const TOOLKIT: &str = env!("DEEPAR_TOOLKIT");
const OLDEST_CAPABILITY: &str = env!("DEEPAR_CAPABILITY");

/// A GPU that CUDA shows.
#[derive(Clone, Debug)]
pub(crate) struct Visible {
    pub(crate) index: usize,
    pub(crate) name: String,
    /// As NVML writes that of a whole GPU.
    pub(crate) uuid: String,
    /// 75 for 7.5.
    pub(crate) capability: u32,
}

fn check_version() -> Result<()> {
    let mut version = 0;
    // SAFETY: it writes one integer.
    unsafe { sys::cuDriverGetVersion(&mut version) }.result().map_err(unwell)?;
    let found = [version / 1000, version % 1000 / 10];
    ensure!(
        found[0] >= TOOLKIT.parse().unwrap_or(0),
        Device,
        "the NVIDIA driver is too old: it supports CUDA {}.{}, and this build needs {TOOLKIT}.0; update the driver",
        found[0],
        found[1]
    );
    Ok(())
}

fn unwell(cause: DriverError) -> crate::error::Error {
    error!(
        Device,
        "the NVIDIA driver doesn't start ({}); see whether nvidia-smi works, and restart after a driver update",
        describe(cause)
    )
}

/// Never empty. `installed` is the number of GPUs that the machine is known to have.
pub(crate) fn visible(installed: impl FnOnce() -> Option<usize>) -> Result<Vec<Visible>> {
    super::loader::load_driver()?;
    check_version()?;
    let count = match result::init() {
        Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)) => 0,
        started => started.and_then(|()| result::device::get_count()).map_err(unwell)?,
    };
    if count == 0 {
        return Err(
            match std::env::var("CUDA_VISIBLE_DEVICES").ok().filter(|_| installed() != Some(0)) {
                Some(list) => error!(
                    Device,
                    "CUDA_VISIBLE_DEVICES is {}, which hides every GPU; unset it, or list a GPU in it",
                    quoted(&list)
                ),
                None => error!(
                    Device,
                    "the NVIDIA driver finds no GPU; in a container, pass one in, as with docker run --gpus all"
                ),
            },
        );
    }
    (0..count).map(identify).collect::<Result<_, _>>().map_err(unwell)
}

fn identify(index: i32) -> Result<Visible, DriverError> {
    let device = result::device::get(index)?;
    // SAFETY: the driver has just given `device`.
    let attribute = |attribute| unsafe { result::device::get_attribute(device, attribute) };
    let major = attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    let mut uuid = sys::CUuuid { bytes: [0; 16] };
    // SAFETY: it writes one UUID. The first version of this call would give a MIG instance its GPU's.
    unsafe { sys::cuDeviceGetUuid_v2(&mut uuid, device) }.result()?;
    let hex: String = uuid.bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    Ok(Visible {
        index: index as usize,
        name: result::device::get_name(device)?,
        uuid: format!(
            "GPU-{}",
            [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &hex[part]).join("-")
        ),
        capability: (10 * major + minor) as u32,
    })
}

impl Visible {
    pub(crate) fn open(&self) -> Result<Gpu> {
        let Self { index, name, capability, .. } = self;
        let oldest: u32 = OLDEST_CAPABILITY.parse().unwrap_or(0);
        ensure!(
            *capability >= oldest,
            Device,
            "GPU {index} ({name}) is too old: its compute capability is {}.{}, and this build needs {}.{}; build with CUDA 12 and CUDA_COMPUTE_CAP={capability}, or use a newer GPU",
            capability / 10,
            capability % 10,
            oldest / 10,
            oldest % 10
        );
        Gpu::open(*index)
    }
}
