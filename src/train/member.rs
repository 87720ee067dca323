//! One network of an ensemble, and the batches that it is fed.

use std::time::{Duration, Instant};

use crate::batch::Batch;
use crate::engine::{AdamStep, Engine};
use crate::error::Result;
use crate::features::Sampler;
use crate::random::Key;

pub(super) struct Member {
    pub(super) engine: Box<dyn Engine>,
    pub(super) batch: Batch,
    /// For a GPU, the batch that is prepared while `batch` is worked on.
    ahead: Option<Batch>,
    /// The update that `batch` is ready for.
    ready_for: Option<usize>,
    key: Key,
    /// How long the engine had nothing to do but wait for a batch.
    pub(super) waited: Duration,
}

fn fill(batch: &mut Batch, sampler: &Sampler, key: Key) {
    batch.fill(|row, window| {
        window.key = key.child(row as u64);
        sampler.layout.write(sampler.pick(window.key), window);
    });
}

impl Member {
    /// On the CPU, preparing ahead would only take threads from the update.
    pub(super) fn new(
        engine: Box<dyn Engine>,
        batch: Batch,
        key: Key,
        prepares_ahead: bool,
    ) -> Self {
        Self {
            engine,
            ahead: prepares_ahead.then(|| batch.clone()),
            batch,
            ready_for: None,
            key,
            waited: Duration::ZERO,
        }
    }

    /// `next` is the next update's sampler, if that is certain by now.
    pub(super) fn update(
        &mut self,
        update: usize,
        sampler: &Sampler,
        next: Option<&Sampler>,
        step: AdamStep,
    ) -> Result<()> {
        let started = Instant::now();
        if self.ready_for.take() != Some(update) {
            fill(&mut self.batch, sampler, self.key.child(update as u64));
        }
        let mut work = || {
            let started = Instant::now();
            self.engine.gradient(&self.batch)?;
            self.engine.apply(step).map(|()| started.elapsed())
        };
        let worked = match self.ahead.as_mut().zip(next) {
            None => work()?,
            Some((ahead, next)) => {
                let worked =
                    rayon::join(work, || fill(ahead, next, self.key.child(update as u64 + 1))).0?;
                std::mem::swap(&mut self.batch, ahead);
                self.ready_for = Some(update + 1);
                worked
            }
        };
        self.waited += started.elapsed().saturating_sub(worked);
        Ok(())
    }
}
