//! One ensemble on several devices. Each takes a share of the rows, and all apply the same sum.

use rayon::prelude::*;

use super::ensemble::{Ensemble, Pending, nothing_pending};
use super::{AdamStep, LossSum, State, Tally};
use crate::engine::batch::Batch;
use crate::error::Result;

/// Never empty.
pub(crate) struct Replicated(pub(crate) Vec<Box<dyn Ensemble>>);

impl Replicated {
    /// Fewer than there are replicas, where rows are few.
    fn shares(&self, batch: &Batch) -> Vec<Batch> {
        let shares = batch.windows.chunks(batch.windows.len().div_ceil(self.0.len()));
        shares.map(|windows| Batch { shape: batch.shape, windows: windows.to_vec() }).collect()
    }
}

impl Ensemble for Replicated {
    fn gradient(&mut self, batches: &[Batch]) -> Result<()> {
        let mut by_replica = vec![Vec::new(); self.0.len()];
        for batch in batches {
            by_replica.iter_mut().zip(self.shares(batch)).for_each(|(own, share)| own.push(share));
        }
        let busy = self.0.par_iter_mut().zip(&by_replica).filter(|(_, own)| !own.is_empty());
        busy.try_for_each(|(replica, own)| replica.gradient(own))
    }

    /// The first replica has the largest share.
    fn take_gradient_seconds(&mut self) -> Result<Option<f64>> {
        self.0[0].take_gradient_seconds()
    }

    /// Gradients are small, so they are summed in the host's memory.
    fn apply(&mut self, step: AdamStep) -> Result<()> {
        let pending = self.pending()?;
        self.0.par_iter_mut().try_for_each(|replica| {
            replica.set_pending(&pending)?;
            replica.apply(step)
        })
    }

    fn loss(&mut self, batch: &Batch) -> Result<LossSum> {
        let shares = self.shares(batch);
        let replicas = self.0.par_iter_mut().zip(&shares);
        let losses: Vec<_> = replicas.map(|(replica, share)| replica.loss(share)).collect();
        losses.into_iter().sum()
    }

    fn sample(&self, batch: &Batch, paths: usize, out: &mut [f32]) -> Result<()> {
        let shares = self.shares(batch);
        let outs = out.par_chunks_mut(shares[0].windows.len() * paths * batch.shape.horizon);
        self.0
            .par_iter()
            .zip(&shares)
            .zip(outs)
            .try_for_each(|((replica, share), out)| replica.sample(share, paths, out))
    }

    fn states(&self) -> Result<Vec<State>> {
        self.0[0].states()
    }

    fn set_weights(&mut self, weights: &[Vec<f32>]) -> Result<()> {
        self.0.iter_mut().try_for_each(|replica| replica.set_weights(weights))
    }

    fn pending(&self) -> Result<Vec<Pending>> {
        let mut parts =
            self.0.par_iter().map(|replica| replica.pending()).collect::<Result<Vec<_>>>()?;
        let mut sums = parts.remove(0);
        for part in parts {
            for ((gradient, loss), (part, part_loss)) in sums.iter_mut().zip(part) {
                gradient.iter_mut().zip(part).for_each(|(sum, part)| *sum += part);
                *loss += part_loss;
            }
        }
        Ok(sums)
    }

    fn set_pending(&mut self, pending: &[Pending]) -> Result<()> {
        let zeros = nothing_pending(pending);
        self.0[0].set_pending(pending)?;
        self.0[1..].iter_mut().try_for_each(|replica| replica.set_pending(&zeros))
    }

    fn take_tally(&mut self) -> Result<Tally> {
        self.0.iter_mut().try_fold(Tally::default(), |_, replica| replica.take_tally())
    }
}
