//! All of a model's networks behind one seam, so that a GPU can advance them in the same launches.

use rayon::prelude::*;

use super::{AdamStep, Engine, LossSum, State, Tally};
use crate::engine::batch::Batch;
use crate::error::Result;

/// A member's summed gradient and loss.
pub(crate) type Pending = (Vec<f32>, LossSum);

/// What [`Engine`] does for one network, for every member. Slices have an entry for each.
pub(crate) trait Ensemble: Send + Sync {
    /// The batches have one shape and one number of rows.
    fn gradient(&mut self, batches: &[Batch]) -> Result<()>;

    /// How long a GPU worked on the first gradient since the last call. Other engines don't say.
    fn take_gradient_seconds(&mut self) -> Result<Option<f64>> {
        Ok(None)
    }

    fn apply(&mut self, step: AdamStep) -> Result<()>;

    /// The sum over the members.
    fn loss(&mut self, batch: &Batch) -> Result<LossSum>;

    /// `out` is `[rows, paths, horizon]`, and the members fill a row's paths in turn, as [`share`]
    /// says. A member's key is child 0 of the one before it, beginning from the window's.
    fn sample(&self, batch: &Batch, paths: usize, out: &mut [f32]) -> Result<()>;

    fn states(&self) -> Result<Vec<State>>;

    fn set_weights(&mut self, weights: &[Vec<f32>]) -> Result<()>;

    fn pending(&self) -> Result<Vec<Pending>>;

    fn set_pending(&mut self, pending: &[Pending]) -> Result<()>;

    /// The sum over the members.
    fn take_tally(&mut self) -> Result<Tally>;
}

/// The paths that one of `members` draws. The first members take what is left over.
pub(super) fn share(paths: usize, members: usize, member: usize) -> usize {
    paths / members + usize::from(member < paths % members)
}

/// Zeros in the shape of `pending`.
pub(super) fn nothing_pending(pending: &[Pending]) -> Vec<Pending> {
    pending.iter().map(|(gradient, _)| (vec![0.0; gradient.len()], LossSum::default())).collect()
}

/// An engine for each member. Never empty.
pub(crate) struct SideBySide<E>(pub(crate) Vec<E>);

impl<E: Engine> Ensemble for SideBySide<E> {
    fn gradient(&mut self, batches: &[Batch]) -> Result<()> {
        self.0.par_iter_mut().zip_eq(batches).try_for_each(|(engine, batch)| engine.gradient(batch))
    }

    fn apply(&mut self, step: AdamStep) -> Result<()> {
        self.0.par_iter_mut().try_for_each(|engine| engine.apply(step))
    }

    fn loss(&mut self, batch: &Batch) -> Result<LossSum> {
        self.0.iter_mut().map(|engine| engine.loss(batch)).sum()
    }

    fn sample(&self, batch: &Batch, paths: usize, out: &mut [f32]) -> Result<()> {
        let (horizon, mut keyed) = (batch.shape.horizon, batch.clone());
        let (mut first, mut draws) = (0, Vec::new());
        for (member, engine) in self.0.iter().enumerate().take(paths) {
            let own_paths = share(paths, self.0.len(), member);
            keyed.windows.iter_mut().for_each(|window| window.key = window.key.child(0));
            if own_paths == paths {
                return engine.sample(&keyed, paths, out);
            }
            draws.resize(batch.windows.len() * own_paths * horizon, 0.0);
            engine.sample(&keyed, own_paths, &mut draws)?;
            (out.par_chunks_exact_mut(paths * horizon)
                .zip(draws.par_chunks_exact(own_paths * horizon)))
            .for_each(|(row, own)| row[first * horizon..][..own.len()].copy_from_slice(own));
            first += own_paths;
        }
        Ok(())
    }

    fn states(&self) -> Result<Vec<State>> {
        self.0.iter().map(Engine::state).collect()
    }

    fn set_weights(&mut self, weights: &[Vec<f32>]) -> Result<()> {
        self.0.iter_mut().zip(weights).try_for_each(|(engine, own)| engine.set_weights(own))
    }

    fn pending(&self) -> Result<Vec<Pending>> {
        self.0.iter().map(Engine::pending).collect()
    }

    fn set_pending(&mut self, pending: &[Pending]) -> Result<()> {
        let mut members = self.0.iter_mut().zip(pending);
        members.try_for_each(|(engine, (gradient, loss))| engine.set_pending(gradient, *loss))
    }

    fn take_tally(&mut self) -> Result<Tally> {
        self.0.iter_mut().map(Engine::take_tally).sum()
    }
}
