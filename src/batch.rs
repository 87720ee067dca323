//! Scaled windows, as the features write them and the engines read them.

use rayon::prelude::*;

use crate::random::Key;

/// Scaled inputs and training targets stay within this distance of zero.
pub(crate) const INPUT_LIMIT: f32 = 50.0;

/// The extent of one window.
///
/// The network takes `steps()` steps. Step `t` predicts value `reach + t` and reads the values
/// `reach + t - lag`. The last `horizon` steps are scored or sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// The longest lag.
    pub(crate) reach: usize,
    /// The steps that only build up the state: the context less one.
    pub(crate) warmup: usize,
    pub(crate) horizon: usize,
    /// The inputs of a step beside its lags.
    pub(crate) reals: usize,
    pub(crate) categories: usize,
}

impl Shape {
    pub(crate) fn steps(self) -> usize {
        self.warmup + self.horizon
    }

    /// The values before the horizon.
    pub(crate) fn past(self) -> usize {
        self.reach + self.warmup
    }

    /// The numbers in one window.
    pub(crate) fn size(self) -> usize {
        self.values() + self.steps() * (self.reals + self.categories)
    }

    pub(crate) fn values(self) -> usize {
        self.past() + self.horizon
    }
}

/// One window of one series.
#[derive(Clone, Debug)]
pub(crate) struct Window {
    /// `[values]`: 0 where missing, and over the horizon when sampling.
    pub(crate) values: Vec<f32>,
    /// `[steps, reals]`.
    pub(crate) reals: Vec<f32>,
    /// `[steps, categories]`: rows of the embeddings.
    pub(crate) categories: Vec<u32>,
    /// What the values were divided by.
    pub(crate) scale: f32,
    /// `[horizon]`: whether the loss counts the step.
    pub(crate) observed: Vec<bool>,
    /// The lowest scaled value that a draw may take.
    pub(crate) floor: f32,
    /// Keys the window's dropout or draws, so that neither depends on its place in a batch.
    pub(crate) key: Key,
}

/// Windows of one shape.
#[derive(Clone, Debug)]
pub struct Batch {
    pub(crate) shape: Shape,
    pub(crate) windows: Vec<Window>,
}

impl Batch {
    pub(crate) fn new(shape: Shape, rows: usize) -> Self {
        let window = Window {
            values: vec![0.0; shape.values()],
            reals: vec![0.0; shape.steps() * shape.reals],
            categories: vec![0; shape.steps() * shape.categories],
            scale: 1.0,
            observed: vec![false; shape.horizon],
            floor: f32::NEG_INFINITY,
            key: Key::default(),
        };
        Self { shape, windows: vec![window; rows] }
    }

    /// Rewrites every window on the current thread pool, and collects what `fill` returns.
    pub(crate) fn fill<T: Send>(
        &mut self,
        fill: impl Fn(usize, &mut Window) -> T + Sync,
    ) -> Vec<T> {
        self.windows
            .par_iter_mut()
            .enumerate()
            .with_min_len(8)
            .map(|(row, window)| fill(row, window))
            .collect()
    }
}
