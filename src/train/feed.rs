//! Cuts the windows of several rounds side by side, while an engine works on the rounds before.

use std::ops::Range;
use std::time::{Duration, Instant};

use rayon::prelude::*;

use crate::engine::batch::{Batch, ROWS_PER_TASK};
use crate::error::Result;
use crate::network::Sampler;
use crate::random::Key;

/// A block of rounds has at least this many windows, of all members together. That gives dozens of
/// threads a task each, and still fits in the processor's cache.
pub(super) const WINDOWS_PER_BLOCK: usize = 384;

/// The batches of some rounds in a row, as `[rounds][members]`.
#[derive(Clone)]
struct Block {
    /// The updates that it has been cut for.
    updates: Range<usize>,
    rounds: Vec<Vec<Batch>>,
}

/// The batches of the members that one engine trains.
pub(super) struct Feed {
    /// Each picks one member's windows.
    keys: Vec<Key>,
    /// The rest are other processes' work.
    rows: Range<usize>,
    current: Block,
    next: Block,
    /// How long the engine had nothing to do but wait for windows.
    pub(super) waited: Duration,
}

impl Block {
    fn cut(&mut self, first: usize, sampler: &Sampler, keys: &[Key], rows: &Range<usize>) {
        self.updates = first..first + self.rounds.len();
        self.rounds.par_iter_mut().enumerate().for_each(|(round, batches)| {
            batches.par_iter_mut().zip(keys).for_each(|(batch, key)| {
                let key = key.child((first + round) as u64);
                batch.fill(|row, window| {
                    if rows.contains(&row) {
                        window.key = key.child(row as u64);
                        sampler.write(window);
                    }
                });
            });
        });
    }
}

impl Feed {
    /// The whole ensemble has so many `members`, of which those with `keys` are fed here.
    pub(super) fn new(batch: Batch, members: usize, keys: Vec<Key>, rows: Range<usize>) -> Self {
        let rounds = WINDOWS_PER_BLOCK.div_ceil(members * batch.windows.len());
        let block = Block { updates: 0..0, rounds: vec![vec![batch; keys.len()]; rounds] };
        Self { keys, rows, current: block.clone(), next: block, waited: Duration::ZERO }
    }

    /// How many threads could cut a block at once.
    pub(super) fn tasks(&self) -> usize {
        self.next.rounds.len() * self.keys.len() * (self.rows.len() / ROWS_PER_TASK).max(1)
    }

    /// The batches of some recent round.
    pub(super) fn latest(&self) -> &[Batch] {
        &self.current.rounds[0]
    }

    /// For when the sampler changes.
    pub(super) fn discard(&mut self) {
        (self.current.updates, self.next.updates) = (0..0, 0..0);
    }

    /// Hands `work` each of `updates` in turn, with its batches.
    pub(super) fn serve(
        &mut self,
        mut updates: Range<usize>,
        sampler: &Sampler,
        mut work: impl FnMut(usize, &[Batch]) -> Result<()> + Send,
    ) -> Result<()> {
        let Self { keys, rows, current, next, waited } = self;
        while !updates.is_empty() {
            let started = Instant::now();
            if next.updates.contains(&updates.start) {
                std::mem::swap(current, next);
            } else if !current.updates.contains(&updates.start) {
                current.cut(updates.start, sampler, keys, rows);
            }
            let (Range { start: first, end }, rounds) = (current.updates.clone(), &current.rounds);
            let due = updates.start..updates.end.min(end);
            updates.start = due.end;
            let work_on_block = || {
                let started = Instant::now();
                due.into_iter()
                    .try_for_each(|update| work(update, &rounds[update - first]))
                    .map(|()| started.elapsed())
            };
            let cut_next = || {
                if next.updates.start != end {
                    next.cut(end, sampler, keys, rows);
                }
            };
            let worked = rayon::join(work_on_block, cut_next).0?;
            *waited += started.elapsed().saturating_sub(worked);
        }
        Ok(())
    }
}
