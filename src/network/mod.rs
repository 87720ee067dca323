//! The LSTM ensemble as a member: the windows that it reads, and the paths that it draws.

mod analogs;
mod augment;
mod calendar;
mod cold_start;
mod inputs;
mod lags;
mod prepared;
pub(crate) mod pretrained;
mod sampler;
mod scaling;
pub(crate) mod simulator;
mod summaries;
mod windows;

pub(crate) use analogs::{Analogs, Tables};
pub(crate) use calendar::Cycle;
pub(crate) use cold_start::ColdStartLevels;
pub(crate) use inputs::{Inputs, Real};
pub(crate) use lags::{default_lags, seasons};
pub(crate) use prepared::Prepared;
use rayon::prelude::*;
pub(crate) use sampler::Sampler;
use scaling::Scale;
pub use scaling::Scaling;
use summaries::Summary;
pub(crate) use windows::{MOST_TRACED, MOST_WARMUP, Place, WindowSpec};

use crate::engine::Ensemble;
use crate::engine::batch::Batch;
use crate::error::Result;
use crate::random::Key;
use crate::view::{History, Member};

/// Trained networks, which share the paths among them.
#[derive(Clone, Copy)]
pub(crate) struct Networks<'a> {
    pub(crate) spec: WindowSpec<'a>,
    pub(crate) engine: &'a dyn Ensemble,
}

impl Member for Networks<'_> {
    fn draw(&self, histories: &[History], paths: usize, seed: Key) -> Result<Vec<Vec<f64>>> {
        let Some(horizon) = histories.first().map(|history| history.view.horizon().len()) else {
            return Ok(Vec::new());
        };
        let spec = WindowSpec { horizon, ..self.spec };
        let prepared = Prepared::all(&spec, histories, |history| history.view.origin());
        let mut batch = Batch::new(spec.shape(), histories.len());
        let scales = batch.fill(|row, window| {
            let view = histories[row].view;
            window.key = view.key(seed, spec.shape().past());
            spec.write(
                Place { series: &prepared[row], origin: view.origin(), training: None },
                window,
            )
        });
        let mut draws = vec![0.0; histories.len() * paths * horizon];
        self.engine.sample(&batch, paths, &mut draws)?;
        let unscale = |(draws, scale): (&[f32], Scale)| {
            let values = draws.iter().map(|&draw| scale.undo(draw));
            // A count was drawn whole, and has only been divided by its scale in f32.
            if spec.likelihood.facts().is_discrete {
                values.map(f64::round).collect()
            } else {
                values.collect()
            }
        };
        Ok(draws.par_chunks_exact(paths * horizon).zip(scales).map(unscale).collect())
    }
}
