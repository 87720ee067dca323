//! How fast a device is.

use std::time::{Duration, Instant};

use serde::Serialize;

use super::Device;
use crate::batch::Batch;
use crate::engine::{AdamStep, Engine, Problem, SimdEngine, State};
use crate::error::{Result, ensure};
use crate::spec::Spec;

const STEP: AdamStep = AdamStep { learning_rate: 1e-4, clip: 1.0, weight_decay: 0.0 };
const PATHS: usize = 100;
/// A roll-out is timed on no more series than this.
const MOST_SERIES: usize = 256;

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
fn seconds_each(at_least: Duration, mut work: impl FnMut(u32) -> Result<()>) -> Result<f64> {
    work(1)?;
    let mut times = 1;
    loop {
        let started = Instant::now();
        work(times)?;
        if started.elapsed() >= at_least {
            return Ok(started.elapsed().as_secs_f64() / f64::from(times));
        }
        times *= 3;
    }
}

fn update_seconds(engine: &mut dyn Engine, batch: &Batch, at_least: Duration) -> Result<f64> {
    seconds_each(at_least, |times| {
        (0..times).try_for_each(|_| engine.gradient(batch).and_then(|()| engine.apply(STEP)))?;
        engine.take_tally().map(drop)
    })
}

impl Device {
    /// Times an update and a roll-out of a two-layer network on made-up hourly windows, with 40 lags,
    /// a context of 48 and a horizon of 48.
    pub fn benchmark(&self, hidden_size: usize, batch_size: usize) -> Result<Timing> {
        let fits = (1..=512).contains(&hidden_size) && (1..=16_384).contains(&batch_size);
        ensure!(fits, Config, "a benchmark takes 1 to 512 units, and a batch of 1 to 16384");
        let (problem, at_least) =
            (Problem::hourly(hidden_size, batch_size), Duration::from_millis(200));
        let mut engine = self.local_engine(problem.spec(), State::new(&problem.weights()))?;
        let series = batch_size.min(MOST_SERIES);
        let (windows, mut draws) = (
            Problem::hourly(hidden_size, series).sampling_batch(),
            vec![0.0; series * PATHS * problem.horizon],
        );
        self.run(|| {
            let roll_out =
                |times| (0..times).try_for_each(|_| engine.sample(&windows, PATHS, &mut draws));
            let rollout_seconds = seconds_each(at_least, roll_out)?;
            let update_seconds =
                update_seconds(&mut *engine, &problem.training_batch(0), at_least)?;
            Ok(Timing { update_seconds, rollout_seconds, series })
        })
    }

    /// What an update on `batch` would take the CPU, from as many of its rows as keep all threads busy.
    pub(crate) fn update_seconds_on_cpu(&self, spec: Spec, batch: &Batch) -> Result<f64> {
        let rows = batch.windows.len().min(self.threads() * SimdEngine::ROWS_PER_THREAD);
        let part = Batch { shape: batch.shape, windows: batch.windows[..rows].to_vec() };
        let state = State::new(&spec.initial_weights(0, 0));
        let seconds = self.run(|| {
            update_seconds(
                &mut SimdEngine::new(self.set, spec, state),
                &part,
                Duration::from_millis(10),
            )
        })?;
        Ok(seconds * batch.windows.len() as f64 / rows as f64)
    }
}
