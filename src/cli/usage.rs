//! How busy the GPUs were during training, and how much memory it took.

use std::time::{Duration, Instant};

use deepar::{Device, Progress};
use serde_json::json;

use super::console::{Console, Summary};
use super::devices::gigabytes;

/// How often NVML is asked for the memory in use.
const READ_EVERY: Duration = Duration::from_millis(200);
const MOSTLY_IDLE: f64 = 50.0;
const CLEARLY_SLOWER: f64 = 0.8;

pub(super) struct Usage {
    device: Device,
    read_at: Option<Instant>,
    /// In percent.
    utilisation: Option<f64>,
    /// As last read.
    bytes: Option<u64>,
    peak_bytes: Option<u64>,
    waiting_share: f64,
    /// Of the GPU over the CPU.
    pub(super) speedup: Option<f64>,
}

impl Usage {
    pub(super) fn new(device: &Device) -> Self {
        Self {
            device: device.clone(),
            read_at: None,
            utilisation: None,
            bytes: None,
            peak_bytes: None,
            waiting_share: 0.0,
            speedup: None,
        }
    }

    pub(super) fn read(&mut self, progress: &Progress) {
        self.utilisation = progress.busy_share.map(|share| 100.0 * share);
        self.waiting_share = progress.waiting_share;
        if self.read_at.is_none_or(|then| then.elapsed() >= READ_EVERY) {
            self.read_at = Some(Instant::now());
            self.bytes = self.device.gpus().iter().filter_map(|gpu| gpu.memory_used).max();
            self.peak_bytes = self.peak_bytes.max(self.bytes);
        }
    }

    /// The end of the progress line.
    pub(super) fn latest(&self) -> String {
        let readings =
            [self.utilisation.map(|share| format!("{share:.0}%")), self.bytes.map(gigabytes)];
        let readings = Vec::from_iter(readings.into_iter().flatten()).join(" ");
        if readings.is_empty() { readings } else { format!("  GPU {readings}") }
    }

    pub(super) fn report(&self, console: Console, summary: &mut Summary) {
        let (busy, host) = (self.utilisation, peak_host_bytes());
        let parts = [
            busy.map(|busy| format!("the GPU was {busy:.0}% busy")),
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
        (summary.run.gpu_utilisation, summary.run.waiting_share) = (busy, Some(self.waiting_share));
        summary.add(json!({
            "gpu_utilisation": busy,
            "peak_device_memory": self.peak_bytes,
            "peak_host_memory": host,
            "data_wait_share": self.waiting_share,
            "speedup_over_cpu": self.speedup,
        }));
        let idle =
            busy.filter(|&busy| busy < MOSTLY_IDLE).map(|_| "the GPU was mostly idle".to_owned());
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

/// Only Linux says.
fn peak_host_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kilobytes =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"))?;
    Some(1024 * kilobytes.trim().parse::<u64>().ok()?)
}
