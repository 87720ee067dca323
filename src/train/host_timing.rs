//! The host's share of a default training, with no engine behind it, for `benches/windows.rs`.

use std::time::Instant;

use super::feed::Feed;
use super::phase::Phase;
use super::trainer::MOST_POOLED;
use super::{TrainerConfig, estimator};
use crate::engine::batch::Batch;
use crate::engine::device::{Ctx, Device};
use crate::error::{Result, error};
use crate::model::{ModelConfig, ModelMetadata};
use crate::network::Sampler;
use crate::panel::Panel;
use crate::random::Key;

/// What [`time_host`] measured.
#[derive(Clone, Copy, Debug, Default)]
pub struct HostTiming {
    /// To fit and apply all stages.
    pub effects_seconds: f64,
    /// For each window.
    pub window_seconds: f64,
    /// How many threads could cut windows at once.
    pub tasks_in_flight: usize,
}

/// Fits the stages, and then feeds so many `rounds` as it would to a GPU.
pub fn time_host(
    panel: &Panel,
    horizon: usize,
    threads: usize,
    rounds: usize,
) -> Result<HostTiming> {
    Device::select(&Ctx::Cpu, threads)?.run(|| {
        let config = ModelConfig { prediction_length: horizon, ..ModelConfig::default() };
        let (model, started) = (ModelMetadata::new(&config, panel)?, Instant::now());
        let phase = Phase::fit(&model, panel, |series| series.values.len());
        let (effects_seconds, prepared) = (started.elapsed().as_secs_f64(), phase.prepared());
        let sampler = Sampler::new(phase.model.windows(), &prepared, panel)
            .ok_or_else(|| error!(Data, "there are no windows"))?;
        let (members, rows) =
            (estimator::USUAL_MEMBERS, MOST_POOLED * TrainerConfig::default().batch_size);
        let keys = (0..members as u64).map(|member| Key::default().child(member)).collect();
        let mut feed = Feed::new(Batch::new(model.windows().shape(), rows), members, keys, 0..rows);
        let started = Instant::now();
        feed.serve(0..rounds, &sampler, |_, _| Ok(()))?;
        let window_seconds = started.elapsed().as_secs_f64() / (rounds * members * rows) as f64;
        Ok(HostTiming { effects_seconds, window_seconds, tasks_in_flight: feed.tasks() })
    })
}
