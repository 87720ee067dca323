//! One network of an ensemble, and the batches that it is fed.

use std::ops::Range;
use std::time::{Duration, Instant};

use crate::batch::Batch;
use crate::device::Device;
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
    feed: Feed,
    /// How long the engine had nothing to do but wait for a batch.
    pub(super) waited: Duration,
}

/// Which windows a member gets.
struct Feed {
    key: Key,
    /// The rest are other processes' work.
    rows: Range<usize>,
}

impl Feed {
    fn fill(&self, batch: &mut Batch, sampler: &Sampler, update: usize) {
        let key = self.key.child(update as u64);
        batch.fill(|row, window| {
            if self.rows.contains(&row) {
                window.key = key.child(row as u64);
                sampler.layout.write(sampler.pick(window.key), window);
            }
        });
    }
}

impl Member {
    /// On the CPU, preparing ahead would only take threads from the update.
    pub(super) fn new(engine: Box<dyn Engine>, batch: Batch, key: Key, device: &Device) -> Self {
        let feed = Feed { key, rows: device.own_rows(batch.windows.len()) };
        Self {
            engine,
            ahead: (!device.is_cpu()).then(|| batch.clone()),
            batch,
            ready_for: None,
            feed,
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
            self.feed.fill(&mut self.batch, sampler, update);
        }
        let mut work = || {
            let started = Instant::now();
            self.engine.gradient(&self.batch)?;
            self.engine.apply(step).map(|()| started.elapsed())
        };
        let worked = match self.ahead.as_mut().zip(next) {
            None => work()?,
            Some((ahead, next)) => {
                let worked = rayon::join(work, || self.feed.fill(ahead, next, update + 1)).0?;
                std::mem::swap(&mut self.batch, ahead);
                self.ready_for = Some(update + 1);
                worked
            }
        };
        self.waited += started.elapsed().saturating_sub(worked);
        Ok(())
    }
}
