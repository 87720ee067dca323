//! One ensemble in several processes. Each takes a share of the rows, and all apply the same sum.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::ensemble::{Ensemble, Pending, nothing_pending};
use super::{AdamStep, LossSum, State, Tally};
use crate::engine::batch::Batch;
use crate::error::Result;

/// Processes that do one job together, as MPI's ranks do. Every one of them makes the same calls in
/// the same order, one at a time, though not always from the same thread.
///
/// A process that fails must end the others, which would wait for it for ever.
pub trait Peers: fmt::Debug + Send + Sync {
    /// This process's number, from 0.
    fn rank(&self) -> usize;

    /// The number of processes.
    fn size(&self) -> usize;

    /// Replaces each value with its sum over all processes, the same in each.
    fn sum(&self, values: &mut [f32]);

    /// Replaces `bytes` with those of process 0.
    fn broadcast(&self, bytes: &mut Vec<u8>);
}

/// The rows of a batch that this process works on. There may be none.
pub(crate) fn own_rows(peers: &dyn Peers, rows: usize) -> Range<usize> {
    rows * peers.rank() / peers.size()..rows * (peers.rank() + 1) / peers.size()
}

pub(crate) struct Distributed {
    pub(crate) engine: Box<dyn Ensemble>,
    pub(crate) peers: Arc<dyn Peers>,
}

impl Distributed {
    fn share(&self, batch: &Batch) -> Option<Batch> {
        let windows = &batch.windows[own_rows(&*self.peers, batch.windows.len())];
        (!windows.is_empty()).then(|| Batch { shape: batch.shape, windows: windows.to_vec() })
    }

    /// Sums all members' gradients and losses in one exchange.
    fn sum(&self, mut pending: Vec<Pending>) -> Vec<Pending> {
        let mut values = Vec::new();
        for (gradient, loss) in &pending {
            values.extend_from_slice(gradient);
            values.extend([loss.total as f32, loss.count as f32]);
        }
        self.peers.sum(&mut values);
        let length = pending[0].0.len();
        for ((gradient, loss), sums) in pending.iter_mut().zip(values.chunks_exact(length + 2)) {
            gradient.copy_from_slice(&sums[..length]);
            *loss = LossSum { total: sums[length].into(), count: sums[length + 1] as u64 };
        }
        pending
    }
}

impl Ensemble for Distributed {
    fn gradient(&mut self, batches: &[Batch]) -> Result<()> {
        let shares: Option<Vec<Batch>> = batches.iter().map(|batch| self.share(batch)).collect();
        shares.map_or(Ok(()), |shares| self.engine.gradient(&shares))
    }

    fn take_gradient_seconds(&mut self) -> Result<Option<f64>> {
        self.engine.take_gradient_seconds()
    }

    fn apply(&mut self, step: AdamStep) -> Result<()> {
        let pending = self.pending()?;
        self.engine.set_pending(&pending)?;
        self.engine.apply(step)
    }

    fn loss(&mut self, batch: &Batch) -> Result<LossSum> {
        let own = self.share(batch).map(|share| self.engine.loss(&share)).transpose()?;
        Ok(self.sum(vec![(Vec::new(), own.unwrap_or_default())])[0].1)
    }

    /// Each process fills its own rows and leaves the rest zero, so the sum has all of them.
    fn sample(&self, batch: &Batch, paths: usize, out: &mut [f32]) -> Result<()> {
        let (rows, per_row) =
            (own_rows(&*self.peers, batch.windows.len()), paths * batch.shape.horizon);
        out.fill(0.0);
        if let Some(share) = self.share(batch) {
            self.engine.sample(
                &share,
                paths,
                &mut out[rows.start * per_row..rows.end * per_row],
            )?;
        }
        self.peers.sum(out);
        Ok(())
    }

    fn states(&self) -> Result<Vec<State>> {
        self.engine.states()
    }

    fn set_weights(&mut self, weights: &[Vec<f32>]) -> Result<()> {
        self.engine.set_weights(weights)
    }

    fn pending(&self) -> Result<Vec<Pending>> {
        self.engine.pending().map(|pending| self.sum(pending))
    }

    fn set_pending(&mut self, pending: &[Pending]) -> Result<()> {
        match self.peers.rank() {
            0 => self.engine.set_pending(pending),
            _ => self.engine.set_pending(&nothing_pending(pending)),
        }
    }

    fn take_tally(&mut self) -> Result<Tally> {
        self.engine.take_tally()
    }
}
