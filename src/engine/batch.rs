//! Scaled windows, as the engines read them.

use rayon::prelude::*;

use crate::engine::likelihood::Target;
use crate::random::Key;

/// Fewer windows would take less time to cut than to hand to a thread.
pub(crate) const ROWS_PER_TASK: usize = 8;
pub(crate) const UNBOUNDED: [f32; 2] = [f32::NEG_INFINITY, f32::INFINITY];

/// The extent of one window.
///
/// The network takes `steps()` steps. Step `t` predicts value `reach + t` and reads the values
/// `reach + t - lag`. The last `horizon` steps are scored or sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// The values before the first step: at least the longest lag.
    pub(crate) reach: usize,
    /// The steps that only build up the state.
    pub(crate) warmup: usize,
    /// The first of those, which no gradient goes back through.
    pub(crate) burn_in: usize,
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
    /// `[reals, steps]`, so that each input is copied from its series in one piece.
    pub(crate) reals: Vec<f32>,
    /// `[steps, categories]`: rows of the embeddings.
    pub(crate) categories: Vec<u32>,
    /// What the values were divided by.
    pub(crate) scale: f32,
    /// `[horizon]`: whether the loss counts the step.
    pub(crate) observed: Vec<bool>,
    /// `[horizon]`: the lowest and highest scaled value. Later steps see a draw within them.
    pub(crate) bounds: Vec<[f32; 2]>,
    /// Keys the window's dropout or draws, so that neither depends on its place in a batch.
    pub(crate) key: Key,
}

impl Window {
    pub(crate) fn target(&self, shape: Shape, ahead: usize) -> Target {
        Target {
            value: self.values[shape.past() + ahead],
            scale: self.scale,
            bounds: self.bounds[ahead],
        }
    }

    /// A draw as later steps see it.
    pub(crate) fn as_input(&self, ahead: usize, draw: f32, limit: f32) -> f32 {
        let [low, high] = self.bounds[ahead];
        draw.max(low).min(high).clamp(-limit, limit)
    }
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
            bounds: vec![UNBOUNDED; shape.horizon],
            key: Key::default(),
        };
        Self { shape, windows: vec![window; rows] }
    }

    /// Rewrites every window on the current thread pool, and collects what `fill` returns.
    pub(crate) fn fill<T: Send>(
        &mut self,
        fill: impl Fn(usize, &mut Window) -> T + Sync,
    ) -> Vec<T> {
        let rows = self.windows.par_iter_mut().enumerate().with_min_len(ROWS_PER_TASK);
        rows.map(|(row, window)| fill(row, window)).collect()
    }
}
