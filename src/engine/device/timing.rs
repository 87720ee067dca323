//! How fast a device is.

use std::sync::PoisonError;
use std::time::{Duration, Instant};

use rayon::prelude::*;
use serde::Serialize;

use super::{Ctx, Device};
use crate::engine::batch::Batch;
use crate::engine::spec::Architecture;
use crate::engine::spec::Spec;
use crate::engine::{AdamStep, Ensemble, Problem, SimdEngine, State};
use crate::error::{Result, ensure};

const STEP: AdamStep = AdamStep { learning_rate: 1e-4, clip: 1.0, weight_decay: 0.0 };
const PATHS: usize = 100;
/// A roll-out is timed on no more series than this.
const MOST_SERIES: usize = 256;
/// A GPU is compared with the fastest of so many rounds on the CPU. In the first few, threads are still
/// touching their memory for the first time, which can take many times as long.
const CPU_ROUNDS: usize = 8;

/// What [`Device::benchmark`] measured.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Timing {
    /// For one update.
    pub update_seconds: f64,
    /// For 100 paths of each of `series`.
    pub rollout_seconds: f64,
    /// The batch size, up to 256.
    pub series: usize,
}

/// The seconds that `work` takes each time. It is told how often to run, and returns when that is done.
fn seconds_each(mut work: impl FnMut(u32) -> Result<()>) -> Result<f64> {
    /// A shorter run would be mostly the clock's and the scheduler's noise.
    const LEAST_TIME: Duration = Duration::from_millis(200);
    work(1)?;
    let mut times = 1;
    loop {
        let started = Instant::now();
        work(times)?;
        if started.elapsed() >= LEAST_TIME {
            return Ok(started.elapsed().as_secs_f64() / f64::from(times));
        }
        times *= 3;
    }
}

/// Returns when the device has done them.
fn update(engine: &mut dyn Ensemble, batches: &[Batch], times: u32) -> Result<()> {
    (0..times).try_for_each(|_| engine.gradient(batches).and_then(|()| engine.apply(STEP)))?;
    engine.take_tally().map(drop)
}

impl Device {
    /// Times an update and a roll-out of a two-layer network on made-up hourly windows, with 40 lags,
    /// a context of 48 and a horizon of 48.
    pub fn benchmark(&self, hidden_size: usize, batch_size: usize) -> Result<Timing> {
        let fits = (1..=512).contains(&hidden_size) && (1..=16_384).contains(&batch_size);
        ensure!(fits, Config, "a benchmark takes 1 to 512 units, and a batch of 1 to 16384");
        let problem = Problem::hourly(hidden_size, batch_size);
        // A GPU that can't take this size is an error here, and is not replaced by the CPU.
        let model = Architecture { hidden: hidden_size, ..Architecture::default() };
        let device = Self { ctx: Ctx::Gpu, ..self.clone() }.tested_for(model)?;
        let warnings = device.take_warnings();
        self.warnings
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .extend(warnings.into_iter().map(|one| one.message));
        let mut engine = device.local_engine(problem.spec(), problem.states(1))?;
        let series = batch_size.min(MOST_SERIES);
        let (windows, mut draws) = (
            Problem::hourly(hidden_size, series).sampling_batch(),
            vec![0.0; series * PATHS * problem.horizon],
        );
        self.run(|| {
            let roll_out =
                |times| (0..times).try_for_each(|_| engine.sample(&windows, PATHS, &mut draws));
            let rollout_seconds = seconds_each(roll_out)?;
            let batches = problem.training_batches(0, 1);
            let update_seconds = seconds_each(|times| update(&mut *engine, &batches, times))?;
            Ok(Timing { update_seconds, rollout_seconds, series })
        })
    }

    /// What one update of all members would take the CPU, where they train side by side. It is
    /// scaled from as many rows of their `batches` as keep all threads busy.
    pub(crate) fn round_seconds_on_cpu(&self, spec: &Spec, batches: &[Batch]) -> Result<f64> {
        let all_rows = batches[0].windows.len();
        let rows = all_rows.min(self.threads() * SimdEngine::ROWS_PER_THREAD);
        let state = State::new(&spec.initial_weights(0, 0));
        let member = |batch: &Batch| {
            let part = Batch { shape: batch.shape, windows: batch.windows[..rows].to_vec() };
            (self.cpu_engine(spec, vec![state.clone()]), [part])
        };
        let mut members: Vec<_> = batches.iter().map(member).collect();
        let mut seconds = f64::INFINITY;
        for _ in 0..CPU_ROUNDS {
            let started = Instant::now();
            self.run(|| {
                members.par_iter_mut().try_for_each(|(engine, part)| update(&mut **engine, part, 1))
            })?;
            seconds = seconds.min(started.elapsed().as_secs_f64());
        }
        Ok(seconds * all_rows as f64 / rows as f64)
    }
}
