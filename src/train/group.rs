//! Members of an ensemble that are updated together, and the batches that they are fed.

use std::ops::Range;
use std::time::{Duration, Instant};

use rayon::prelude::*;

use super::validation::Source;
use crate::batch::Batch;
use crate::device::Device;
use crate::engine::{AdamStep, Ensemble};
use crate::error::Result;
use crate::random::Key;

pub(super) struct Group {
    pub(super) engine: Box<dyn Ensemble>,
    /// One for each member.
    pub(super) batches: Vec<Batch>,
    /// For a GPU, the batches that are prepared while `batches` are worked on.
    ahead: Option<Vec<Batch>>,
    /// The update that `batches` are ready for.
    ready_for: Option<usize>,
    feed: Feed,
    /// How long the engine had nothing to do but wait for a batch.
    pub(super) waited: Duration,
}

/// Which windows the members get.
struct Feed {
    /// One for each member.
    keys: Vec<Key>,
    /// The rest are other processes' work.
    rows: Range<usize>,
}

impl Feed {
    fn fill(&self, batches: &mut [Batch], source: &Source, update: usize) {
        batches.par_iter_mut().zip(&self.keys).for_each(|(batch, key)| {
            let key = key.child(update as u64);
            batch.fill(|row, window| {
                if self.rows.contains(&row) {
                    window.key = key.child(row as u64);
                    source.write(window);
                }
            });
        });
    }
}

impl Group {
    /// `keys` picks each member's windows. On the CPU, preparing ahead would only take threads from
    /// the update.
    pub(super) fn new(
        engine: Box<dyn Ensemble>,
        batch: Batch,
        keys: Vec<Key>,
        device: &Device,
    ) -> Self {
        let feed = Feed { rows: device.own_rows(batch.windows.len()), keys };
        let batches = vec![batch; feed.keys.len()];
        Self {
            engine,
            ahead: (!device.is_cpu()).then(|| batches.clone()),
            batches,
            ready_for: None,
            feed,
            waited: Duration::ZERO,
        }
    }

    /// `next` is the next update's source, if that is certain by now.
    pub(super) fn update(
        &mut self,
        update: usize,
        source: &Source,
        next: Option<&Source>,
        step: AdamStep,
    ) -> Result<()> {
        let started = Instant::now();
        if self.ready_for.take() != Some(update) {
            self.feed.fill(&mut self.batches, source, update);
        }
        let mut work = || {
            let started = Instant::now();
            self.engine.gradient(&self.batches)?;
            self.engine.apply(step).map(|()| started.elapsed())
        };
        let worked = match self.ahead.as_mut().zip(next) {
            None => work()?,
            Some((ahead, next)) => {
                let worked = rayon::join(work, || self.feed.fill(ahead, next, update + 1)).0?;
                std::mem::swap(&mut self.batches, ahead);
                self.ready_for = Some(update + 1);
                worked
            }
        };
        self.waited += started.elapsed().saturating_sub(worked);
        Ok(())
    }
}
