//! `deepar devices`.

use std::time::Duration;

use deepar::{Ctx, Device, GpuStatus};
use serde_json::json;
use sysinfo::System;

use super::args::DevicesArgs;
use super::console::{self, Summary};
use super::failure::Result;

const REFRESH: Duration = Duration::from_secs(1);

pub(super) fn devices(args: &DevicesArgs) -> Result<()> {
    let device = Device::select(&args.ctx, args.threads)?;
    args.console.device_warnings(&device);
    loop {
        let mut summary = survey(&device);
        if !args.watch {
            if !args.benchmark.is_empty() {
                benchmark(args, &mut summary)?;
            }
            return args.console.result(&summary);
        }
        if args.console.json {
            console::to_stdout(&summary.to_json().to_string())?;
        } else {
            console::clear_screen();
            console::to_stdout(&(summary.lines.join("\n") + "\n"))?;
        }
        std::thread::sleep(REFRESH);
    }
}

pub(super) fn gigabytes(bytes: u64) -> String {
    format!("{:.1} GB", bytes as f64 / 1e9)
}

fn describe(gpu: &GpuStatus) -> String {
    let readings = [
        gpu.memory_used.map(|bytes| format!("{} used", gigabytes(bytes))),
        gpu.memory_free.map(|bytes| format!("{} free", gigabytes(bytes))),
        gpu.utilisation.map(|share| format!("{share}% busy")),
        gpu.temperature.map(|degrees| format!("{degrees} C")),
        gpu.power.map(|watts| format!("{watts:.0} W")),
        gpu.driver.as_ref().map(|version| format!("driver {version}")),
    ];
    let name = gpu.index.map_or("unusable".to_owned(), |index| format!("gpu:{index}"));
    let parts: Vec<String> =
        [gpu.name.clone()].into_iter().chain(readings.into_iter().flatten()).collect();
    format!("{name:<10}{}", parts.join(", "))
}

/// The bytes that are free, and all that the process may have.
fn memory() -> Option<(u64, u64)> {
    let mut system = System::new().ok()?;
    system.refresh_memory();
    let (free, total) = (system.available_memory(), system.total_memory());
    let limited = system
        .cgroup_limits()
        .map(|limits| (limits.total_memory.saturating_sub(limits.rss), limits.total_memory));
    Some(limited.map_or((free, total), |(room, limit)| (free.min(room), limit)))
}

fn survey(device: &Device) -> Summary {
    let (threads, set, gpus) = (device.threads(), device.instruction_set(), Device::all_gpus());
    let (load, memory) = (System::load_average().ok().map(|load| load.one), memory());
    let (free, total) = memory.unzip();
    let mut summary = Summary::default();
    summary.lines.push(format!(
        "cpu       {threads} threads, {set}{}{}",
        load.map(|load| format!(", load {load:.2}")).unwrap_or_default(),
        memory
            .map(|(free, total)| format!(", {} free of {}", gigabytes(free), gigabytes(total)))
            .unwrap_or_default()
    ));
    summary.lines.extend(gpus.iter().map(describe));
    summary.lines.push(format!("selected  {device}, because {}", device.reason()));
    summary.add(json!({
        "selected": device.name(),
        "reason": device.reason(),
        "cuda_build": Device::CUDA_BUILD,
        "gpus": gpus,
        "cpu": {"threads": threads, "instruction_set": set, "load": load, "memory_free": free, "memory_total": total},
    }));
    summary
}

fn benchmark(args: &DevicesArgs, summary: &mut Summary) -> Result<()> {
    let mut devices = vec![Device::select(&Ctx::Cpu, args.threads)?];
    for index in 0..Device::gpu_count() {
        match Device::select(&Ctx::Gpus(vec![index]), args.threads) {
            Ok(device) => devices.push(device),
            Err(error) => args.console.warn(error),
        }
    }
    summary.lines.push(
        "\ndevice    units   batch   update ms  beside cpu   roll-out ms  series  beside cpu"
            .to_owned(),
    );
    let mut rows = Vec::new();
    for &(units, batch) in &args.benchmark {
        args.console.status(format!("timing {units} units with a batch of {batch}"));
        let timings = devices
            .iter()
            .map(|device| device.benchmark(units, batch))
            .collect::<deepar::Result<Vec<_>>>()?;
        for (device, own) in devices.iter().zip(&timings) {
            args.console.device_warnings(device);
            let (update, rollout) = (own.update_seconds, own.rollout_seconds);
            summary.lines.push(format!(
                "{:<10}{units:>5}{batch:>8}{:>12.2}{:>11.2}x{:>14.2}{:>8}{:>11.2}x",
                device.name(),
                1000.0 * update,
                timings[0].update_seconds / update,
                1000.0 * rollout,
                own.series,
                timings[0].rollout_seconds / rollout
            ));
            rows.push(json!({
                "device": device.name(),
                "hidden_size": units,
                "batch_size": batch,
                "update_seconds": update,
                "rollout_seconds": rollout,
                "series": own.series,
            }));
        }
    }
    summary.add(json!({"benchmark": rows}));
    Ok(())
}
