//! The fused CPU engine. A thread takes a tile of 16 rows through every step and layer, forward
//! and back, without waiting for another.

mod activation;
mod adam;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod cell;
mod draws;
mod elementary;
mod head;
mod instruction_set;
mod integers;
mod lanes;
mod losses;
mod matmul;
mod matrix;
mod network;
mod portable;
mod rollout;
mod stack;
mod tape;

use std::sync::{Mutex, MutexGuard, PoisonError};

use adam::Adam;
pub use instruction_set::InstructionSet;
use lanes::LANES;
use network::Network;
use rayon::prelude::*;
use tape::Tape;

use super::{AdamStep, Engine, LossSum, State, Tally};
use crate::engine::batch::Batch;
use crate::engine::spec::Spec;
use crate::error::Result;

/// Tiles in flight for each thread: enough to even out the load, few enough to bound the memory.
const TILES_PER_THREAD: usize = 4;

/// Fused, vectorised and threaded, with the same result on any number of threads.
pub struct SimdEngine {
    network: Network,
    adam: Adam,
    /// One for each thread, so that it stays in that thread's cache.
    tapes: Vec<Mutex<Tape>>,
    tile_gradients: Vec<Vec<f32>>,
    gradient: Vec<f32>,
    pending_loss: LossSum,
    tally: Tally,
}

impl SimdEngine {
    /// The windows that keep one thread busy.
    pub(crate) const ROWS_PER_THREAD: usize = LANES;

    pub fn new(set: InstructionSet, spec: Spec, state: State) -> Self {
        let State { weights, first_moment, second_moment, steps_taken, tally } = state;
        // Counts are drawn by rejection, where the least rounding can give a path another course.
        let set = if spec.likelihood.facts().is_discrete { set.in_floats() } else { set };
        Self {
            network: Network::new(set, spec, &weights),
            adam: Adam { first_moment, second_moment, steps_taken },
            tapes: Vec::new(),
            tile_gradients: Vec::new(),
            gradient: vec![0.0; weights.len()],
            pending_loss: LossSum::default(),
            tally,
        }
    }
}

fn own_tape(tapes: &[Mutex<Tape>]) -> MutexGuard<'_, Tape> {
    let thread = rayon::current_thread_index().unwrap_or(0);
    tapes[thread % tapes.len()].lock().unwrap_or_else(PoisonError::into_inner)
}

impl Engine for SimdEngine {
    fn gradient(&mut self, batch: &Batch) -> Result<()> {
        self.tapes.resize_with(rayon::current_num_threads(), Mutex::default);
        for wave in batch.windows.chunks(self.tapes.len() * TILES_PER_THREAD * LANES) {
            let tiles = wave.len().div_ceil(LANES);
            if self.tile_gradients.len() < tiles {
                self.tile_gradients.resize(tiles, vec![0.0; self.gradient.len()]);
            }
            let losses: Vec<LossSum> = (wave.par_chunks(LANES).zip(&mut self.tile_gradients))
                .with_max_len(1)
                .map(|(windows, gradient)| {
                    let mut tape = own_tape(&self.tapes);
                    let loss = tape.forward(&self.network, batch.shape, windows, true);
                    tape.backward(&self.network, batch.shape, windows, gradient);
                    loss
                })
                .collect();
            // In tile order, whichever thread made each.
            for (loss, gradient) in losses.into_iter().zip(&self.tile_gradients) {
                self.pending_loss += loss;
                self.gradient.iter_mut().zip(gradient).for_each(|(sum, part)| *sum += part);
            }
        }
        Ok(())
    }

    fn apply(&mut self, step: AdamStep) -> Result<()> {
        let loss = std::mem::take(&mut self.pending_loss);
        let norm = adam::norm(&self.gradient);
        if !(norm.is_finite() && loss.total.is_finite()) {
            self.tally.skipped += 1;
        } else if loss.count > 0 {
            self.tally.loss += loss;
            self.adam.step(
                step,
                &self.gradient,
                (loss.count as f64, norm),
                &mut self.network.weights,
            );
            self.network.repack();
        }
        self.gradient.fill(0.0);
        Ok(())
    }

    fn loss(&mut self, batch: &Batch) -> Result<LossSum> {
        self.tapes.resize_with(rayon::current_num_threads(), Mutex::default);
        let forward =
            |windows| own_tape(&self.tapes).forward(&self.network, batch.shape, windows, false);
        let losses: Vec<LossSum> = batch.windows.par_chunks(LANES).map(forward).collect();
        Ok(losses.into_iter().sum())
    }

    fn sample(&self, batch: &Batch, paths: usize, out: &mut [f32]) -> Result<()> {
        assert_eq!(out.len(), batch.windows.len() * paths * batch.shape.horizon);
        rollout::sample(&self.network, batch, paths, out);
        Ok(())
    }

    fn state(&self) -> Result<State> {
        Ok(State {
            weights: self.network.weights.clone(),
            first_moment: self.adam.first_moment.clone(),
            second_moment: self.adam.second_moment.clone(),
            steps_taken: self.adam.steps_taken,
            tally: self.tally,
        })
    }

    fn set_weights(&mut self, weights: &[f32]) -> Result<()> {
        self.network.weights.copy_from_slice(weights);
        self.network.repack();
        Ok(())
    }

    fn pending(&self) -> Result<(Vec<f32>, LossSum)> {
        Ok((self.gradient.clone(), self.pending_loss))
    }

    fn set_pending(&mut self, gradient: &[f32], loss: LossSum) -> Result<()> {
        self.gradient.copy_from_slice(gradient);
        self.pending_loss = loss;
        Ok(())
    }

    fn take_tally(&mut self) -> Result<Tally> {
        Ok(std::mem::take(&mut self.tally))
    }
}
