//! One network on several devices. Each takes a share of the rows, and all apply the same sum.

use rayon::prelude::*;

use super::{AdamStep, Engine, LossSum, State, Tally};
use crate::batch::Batch;
use crate::error::Result;

/// Never empty.
pub(crate) struct Replicated(pub(crate) Vec<Box<dyn Engine>>);

impl Replicated {
    /// Fewer than there are replicas, where rows are few.
    fn shares(&self, batch: &Batch) -> Vec<Batch> {
        let shares = batch.windows.chunks(batch.windows.len().div_ceil(self.0.len()));
        shares.map(|windows| Batch { shape: batch.shape, windows: windows.to_vec() }).collect()
    }
}

impl Engine for Replicated {
    fn gradient(&mut self, batch: &Batch) -> Result<()> {
        let shares = self.shares(batch);
        self.0.par_iter_mut().zip(&shares).try_for_each(|(engine, share)| engine.gradient(share))
    }

    /// Gradients are small, so they are summed in the host's memory.
    fn apply(&mut self, step: AdamStep) -> Result<()> {
        let (gradient, loss) = self.pending()?;
        self.0.par_iter_mut().try_for_each(|engine| {
            engine.set_pending(&gradient, loss)?;
            engine.apply(step)
        })
    }

    fn loss(&mut self, batch: &Batch) -> Result<LossSum> {
        let shares = self.shares(batch);
        let losses: Vec<_> =
            self.0.par_iter_mut().zip(&shares).map(|(engine, share)| engine.loss(share)).collect();
        losses.into_iter().sum()
    }

    fn sample(&self, batch: &Batch, paths: usize, out: &mut [f32]) -> Result<()> {
        let shares = self.shares(batch);
        let outs = out.par_chunks_mut(shares[0].windows.len() * paths * batch.shape.horizon);
        self.0
            .par_iter()
            .zip(&shares)
            .zip(outs)
            .try_for_each(|((engine, share), out)| engine.sample(share, paths, out))
    }

    fn state(&self) -> Result<State> {
        self.0[0].state()
    }

    fn set_weights(&mut self, weights: &[f32]) -> Result<()> {
        self.0.iter_mut().try_for_each(|engine| engine.set_weights(weights))
    }

    fn pending(&self) -> Result<(Vec<f32>, LossSum)> {
        let mut parts =
            self.0.par_iter().map(|engine| engine.pending()).collect::<Result<Vec<_>>>()?;
        let (mut gradient, mut loss) = parts.remove(0);
        for (part, part_loss) in parts {
            gradient.iter_mut().zip(part).for_each(|(sum, part)| *sum += part);
            loss += part_loss;
        }
        Ok((gradient, loss))
    }

    fn set_pending(&mut self, gradient: &[f32], loss: LossSum) -> Result<()> {
        let zeros = vec![0.0; gradient.len()];
        self.0[0].set_pending(gradient, loss)?;
        self.0[1..].iter_mut().try_for_each(|engine| engine.set_pending(&zeros, LossSum::default()))
    }

    fn take_tally(&mut self) -> Result<Tally> {
        self.0.iter_mut().try_fold(Tally::default(), |_, engine| engine.take_tally())
    }
}
