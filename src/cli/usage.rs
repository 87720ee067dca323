//! How busy the GPUs were during training, and how much memory it took.

use std::time::{Duration, Instant};

use deepar::Device;
use serde_json::json;

use super::console::{Console, Summary};
use super::devices::gigabytes;

/// NVML's own readings change no faster.
const READ_EVERY: Duration = Duration::from_millis(200);
const MOSTLY_IDLE: f64 = 50.0;
const CLEARLY_SLOWER: f64 = 0.8;

pub(super) struct Usage {
    device: Device,
    read_at: Option<Instant>,
    /// In percent.
    utilisations: Vec<f64>,
    peak_bytes: Option<u64>,
    /// The last reading, for the progress line.
    pub(super) latest: String,
    pub(super) waiting_share: f64,
    /// Of the GPU over the CPU.
    pub(super) speedup: Option<f64>,
}

impl Usage {
    pub(super) fn new(device: &Device) -> Self {
        Self {
            device: device.clone(),
            read_at: None,
            utilisations: Vec::new(),
            peak_bytes: None,
            latest: String::new(),
            waiting_share: 0.0,
            speedup: None,
        }
    }

    pub(super) fn read(&mut self) {
        if self.read_at.is_some_and(|then| then.elapsed() < READ_EVERY) {
            return;
        }
        self.read_at = Some(Instant::now());
        let gpus = self.device.gpus();
        // A MIG instance has a reading of memory, but none of utilisation.
        let shares: Vec<f64> =
            gpus.iter().filter_map(|gpu| gpu.utilisation).map(f64::from).collect();
        let (utilisation, bytes) =
            (mean(&shares), gpus.iter().filter_map(|gpu| gpu.memory_used).max());
        self.utilisations.extend(utilisation);
        self.peak_bytes = self.peak_bytes.max(bytes);
        let readings = [utilisation.map(|share| format!("{share:.0}%")), bytes.map(gigabytes)];
        let readings: Vec<String> = readings.into_iter().flatten().collect();
        if !readings.is_empty() {
            self.latest = format!("  GPU {}", readings.join(" "));
        }
    }

    pub(super) fn report(&self, console: Console, summary: &mut Summary) {
        let (mean, host) = (mean(&self.utilisations), peak_host_bytes());
        let parts = [
            mean.map(|mean| format!("the GPU was {mean:.0}% busy")),
            self.peak_bytes.map(|bytes| format!("device memory peaked at {}", gigabytes(bytes))),
            host.map(|bytes| format!("host memory peaked at {} MB", bytes / 1_000_000)),
            Some(format!(
                "{:.1}% of the time went on waiting for data",
                100.0 * self.waiting_share
            )),
        ];
        if !console.quiet {
            summary.lines.push(parts.into_iter().flatten().collect::<Vec<_>>().join("; "));
        }
        (summary.run.gpu_utilisation, summary.run.waiting_share) = (mean, Some(self.waiting_share));
        summary.add(json!({
            "gpu_utilisation": mean,
            "peak_device_memory": self.peak_bytes,
            "peak_host_memory": host,
            "data_wait_share": self.waiting_share,
            "speedup_over_cpu": self.speedup,
        }));
        let idle =
            mean.filter(|&mean| mean < MOSTLY_IDLE).map(|_| "the GPU was mostly idle".to_owned());
        let slower = self.speedup.filter(|&speedup| speedup < CLEARLY_SLOWER);
        let cure = match slower {
            Some(_) => "set ctx to \"cpu\", or raise trainer.batch_size",
            None if self.waiting_share > 0.3 => "raise --threads, so that batches are ready sooner",
            None => "raise trainer.batch_size, which it would take in about the same time",
        };
        let slower = slower
            .map(|speedup| format!("the CPU would have been {:.1} times as fast", speedup.recip()));
        let findings: Vec<String> = idle.into_iter().chain(slower).collect();
        if !findings.is_empty() {
            console.note(format!("{}; {cure}", findings.join(", and ")));
        }
    }
}

fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

/// Only Linux says.
fn peak_host_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kilobytes =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"))?;
    Some(1024 * kilobytes.trim().parse::<u64>().ok()?)
}
