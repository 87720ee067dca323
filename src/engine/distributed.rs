//! One network in several processes. Each takes a share of the rows, and all apply the same sum.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::{AdamStep, Engine, LossSum, State, Tally};
use crate::batch::Batch;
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
    pub(crate) engine: Box<dyn Engine>,
    pub(crate) peers: Arc<dyn Peers>,
}

impl Distributed {
    fn share(&self, batch: &Batch) -> Option<Batch> {
        let windows = &batch.windows[own_rows(&*self.peers, batch.windows.len())];
        (!windows.is_empty()).then(|| Batch { shape: batch.shape, windows: windows.to_vec() })
    }

    /// Sums `values` and `loss` in one exchange.
    fn sum(&self, mut values: Vec<f32>, loss: LossSum) -> (Vec<f32>, LossSum) {
        let length = values.len();
        values.extend([loss.total as f32, loss.count as f32]);
        self.peers.sum(&mut values);
        let loss = LossSum { total: values[length].into(), count: values[length + 1] as u64 };
        values.truncate(length);
        (values, loss)
    }
}

impl Engine for Distributed {
    fn gradient(&mut self, batch: &Batch) -> Result<()> {
        self.share(batch).map_or(Ok(()), |share| self.engine.gradient(&share))
    }

    fn apply(&mut self, step: AdamStep) -> Result<()> {
        let (gradient, loss) = self.pending()?;
        self.engine.set_pending(&gradient, loss)?;
        self.engine.apply(step)
    }

    fn loss(&mut self, batch: &Batch) -> Result<LossSum> {
        let own = self.share(batch).map(|share| self.engine.loss(&share)).transpose()?;
        Ok(self.sum(Vec::new(), own.unwrap_or_default()).1)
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

    fn state(&self) -> Result<State> {
        self.engine.state()
    }

    fn set_weights(&mut self, weights: &[f32]) -> Result<()> {
        self.engine.set_weights(weights)
    }

    fn pending(&self) -> Result<(Vec<f32>, LossSum)> {
        self.engine.pending().map(|(gradient, loss)| self.sum(gradient, loss))
    }

    fn set_pending(&mut self, gradient: &[f32], loss: LossSum) -> Result<()> {
        match self.peers.rank() {
            0 => self.engine.set_pending(gradient, loss),
            _ => self.engine.set_pending(&vec![0.0; gradient.len()], LossSum::default()),
        }
    }

    fn take_tally(&mut self) -> Result<Tally> {
        self.engine.take_tally()
    }
}
