//! What NVML says of the machine's GPUs. It is there with the driver, whatever this build can do.

use std::sync::OnceLock;

use nvml_wrapper::Nvml;
use nvml_wrapper::enum_wrappers::device::TemperatureSensor;
use serde::Serialize;

/// A GPU at one moment. A reading is `None` where the driver gives none.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct GpuStatus {
    /// Its number in `gpu:N`; `None` if it is hidden, or this build or driver can't use it.
    pub index: Option<usize>,
    /// The product's name.
    pub name: String,
    /// As `nvidia-smi -L` shows it.
    pub uuid: String,
    /// In bytes, by all programs.
    pub memory_used: Option<u64>,
    /// In bytes.
    pub memory_free: Option<u64>,
    /// The percentage of recent time in which a kernel ran.
    pub utilisation: Option<u32>,
    /// In degrees Celsius.
    pub temperature: Option<u32>,
    /// In watts.
    pub power: Option<f64>,
    /// The driver's version.
    pub driver: Option<String>,
}

fn nvml() -> Option<&'static Nvml> {
    static NVML: OnceLock<Option<Nvml>> = OnceLock::new();
    NVML.get_or_init(|| Nvml::init().ok()).as_ref()
}

/// All of them, hidden or not. `None` without a driver.
pub(super) fn installed() -> Option<Vec<GpuStatus>> {
    let status = |index| {
        let device = nvml()?.device_by_index(index).ok()?;
        let mut status = GpuStatus {
            name: device.name().ok()?,
            uuid: device.uuid().ok()?,
            ..GpuStatus::default()
        };
        status.refresh();
        Some(status)
    };
    Some((0..nvml()?.device_count().ok()?).filter_map(status).collect())
}

impl GpuStatus {
    /// NVML numbers GPUs in its own way, so they are matched by UUID. That of a MIG instance
    /// starts with `MIG-` there, which CUDA doesn't tell.
    pub(super) fn refresh(&mut self) {
        let names = [self.uuid.clone(), self.uuid.replacen("GPU-", "MIG-", 1)];
        let find = |name: String| Some((nvml()?.device_by_uuid(&*name).ok()?, name));
        let Some((device, uuid)) = names.into_iter().find_map(find) else { return };
        self.uuid = uuid;
        (self.memory_used, self.memory_free) =
            device.memory_info().ok().map(|memory| (memory.used, memory.free)).unzip();
        self.utilisation = device.utilization_rates().ok().map(|rates| rates.gpu);
        self.temperature = device.temperature(TemperatureSensor::Gpu).ok();
        self.power = device.power_usage().ok().map(|milliwatts| f64::from(milliwatts) / 1000.0);
        self.driver = device.nvml().sys_driver_version().ok();
    }
}
