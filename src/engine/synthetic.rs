//! Random networks and batches of any size, for the engines' tests and benchmarks.

use super::State;
use crate::engine::batch::{Batch, Shape};
use crate::engine::likelihood::{Guards, Likelihood, LossWeights};
use crate::engine::spec::{Embedding, Spec};
use crate::random::{Key, Purpose};

/// The sizes of a made-up problem.
#[derive(Clone, Debug)]
pub struct Problem {
    pub lags: Vec<usize>,
    pub reals: usize,
    /// The rows and the size of each.
    pub embeddings: Vec<(usize, usize)>,
    pub likelihood: Likelihood,
    pub layers: usize,
    pub hidden: usize,
    pub dropout: f32,
    pub context: usize,
    pub burn_in: usize,
    pub horizon: usize,
    pub rows: usize,
}

fn normals(key: Key, stream: usize) -> impl Iterator<Item = f32> {
    (0..).map(move |step| key.noise(stream, step).normal())
}

impl Problem {
    /// The shape of hourly data with two days of context and of horizon.
    pub fn hourly(hidden: usize, rows: usize) -> Self {
        let seasons = [24, 48, 72, 96, 120, 144, 168, 336, 504, 672, 720];
        Self {
            lags: (1..=7).chain(seasons.into_iter().flat_map(|lag| lag - 1..=lag + 1)).collect(),
            reals: 7,
            embeddings: Vec::new(),
            likelihood: Likelihood::Gaussian,
            layers: 2,
            hidden,
            dropout: 0.1,
            context: 48,
            burn_in: 0,
            horizon: 48,
            rows,
        }
    }

    pub fn spec(&self) -> Spec {
        let Self { reals, layers, hidden, dropout, .. } = *self;
        Spec {
            lags: self.lags.clone(),
            reals,
            layers,
            hidden,
            dropout,
            embeddings: self
                .embeddings
                .iter()
                .map(|&(categories, size)| Embedding { categories, size })
                .collect(),
            likelihood: self.likelihood,
            loss_weights: LossWeights::USUAL,
            guards: Guards::USUAL,
        }
    }

    /// Initial weights, with a linear term and embeddings that aren't zero.
    pub fn weights(&self) -> Vec<f32> {
        self.member_weights(0)
    }

    pub(crate) fn member_weights(&self, member: usize) -> Vec<f32> {
        let spec = self.spec();
        let mut weights = spec.initial_weights(1, member);
        let noise = normals(Key::new(1, Purpose::Weights), member);
        for (weight, noise) in weights[spec.linear_range().start..].iter_mut().zip(noise) {
            *weight = 0.1 * noise;
        }
        weights
    }

    /// An ensemble before its first update. No two members are alike.
    pub(crate) fn states(&self, members: usize) -> Vec<State> {
        (0..members).map(|member| State::new(&self.member_weights(member))).collect()
    }

    /// Another batch for each member.
    pub(crate) fn training_batches(&self, seed: u64, members: usize) -> Vec<Batch> {
        (0..members as u64).map(|member| self.training_batch(seed + (member << 32))).collect()
    }

    /// Windows with a fifth of their targets missing, and every other one with bounds.
    pub fn training_batch(&self, seed: u64) -> Batch {
        let reach = self.lags.last().copied().unwrap_or(1);
        let shape = Shape {
            reach,
            warmup: self.context - 1,
            burn_in: self.burn_in,
            horizon: self.horizon,
            reals: self.reals,
            categories: self.embeddings.len(),
        };
        let mut batch = Batch::new(shape, self.rows);
        for (row, window) in batch.windows.iter_mut().enumerate() {
            let key = Key::new(seed, Purpose::Windows).child(row as u64);
            window.key = key;
            window.values = normals(key, 1 << 20).take(shape.values()).collect();
            window.reals = normals(key, 1 << 21).take(window.reals.len()).collect();
            for (index, category) in window.categories.iter_mut().enumerate() {
                let categories = self.embeddings[index % shape.categories].0;
                *category = (key.child(0).uniform(index as u64) * categories as f64) as u32;
            }
            if self.likelihood.facts().is_discrete {
                window.scale = [1.0, 4.0, 64.0][row % 3];
                window
                    .values
                    .iter_mut()
                    .for_each(|value| *value = (value.abs() * window.scale).floor() / window.scale);
            }
            window.observed =
                (0..shape.horizon).map(|ahead| key.uniform(ahead as u64) > 0.2).collect();
            if row % 2 == 0 {
                let drift = |ahead: usize| 0.1 * (ahead % 3) as f32;
                window.bounds = (0..shape.horizon)
                    .map(|ahead| [drift(ahead) - 0.4, drift(ahead) + 1.3])
                    .collect();
            }
        }
        batch
    }

    /// Windows with an empty horizon.
    pub fn sampling_batch(&self) -> Batch {
        let mut batch = self.training_batch(0);
        for window in &mut batch.windows {
            window.values[batch.shape.past()..].fill(0.0);
        }
        batch
    }
}
