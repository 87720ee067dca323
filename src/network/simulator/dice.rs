//! The random numbers and processes that simulated series are made of.

use std::sync::LazyLock;

use crate::random::Key;

/// Standard normal draws. A series takes runs of them from random places, which costs a tenth of
/// drawing its own.
static NORMALS: LazyLock<Vec<f32>> =
    LazyLock::new(|| (0..1 << 17).map(|index| Key::default().noise(0, index).normal()).collect());

/// One key's numbers, in turn.
pub(super) struct Dice {
    key: Key,
    rolls: u64,
    /// The length of every process.
    pub(super) len: usize,
}

impl Dice {
    pub(super) fn new(key: Key, len: usize) -> Self {
        Self { key, rolls: 0, len }
    }

    pub(super) fn uniform(&mut self, least: f64, most: f64) -> f64 {
        self.rolls += 1;
        least + (most - least) * self.key.uniform(self.rolls)
    }

    pub(super) fn below(&mut self, count: usize) -> usize {
        self.uniform(0.0, count as f64) as usize
    }

    pub(super) fn chance(&mut self, probability: f64) -> bool {
        self.uniform(0.0, 1.0) < probability
    }

    /// Uniform in its log.
    pub(super) fn size(&mut self, least: f64, most: f64) -> f64 {
        self.uniform(least.ln(), most.ln()).exp()
    }

    /// A size with this `probability`, and otherwise `None`.
    pub(super) fn maybe(&mut self, probability: f64, least: f64, most: f64) -> Option<f64> {
        self.chance(probability).then(|| self.size(least, most))
    }

    pub(super) fn normal(&mut self) -> f64 {
        NORMALS[self.below(NORMALS.len())].into()
    }

    pub(super) fn normals(&mut self, count: usize) -> Vec<f64> {
        let (first, sign) = (self.below(NORMALS.len()), if self.chance(0.5) { 1.0 } else { -1.0 });
        NORMALS[first..]
            .iter()
            .chain(NORMALS.iter().cycle())
            .take(count)
            .map(|&z| sign * f64::from(z))
            .collect()
    }

    /// Of about unit size: sometimes with heavy tails, a skew, or a variance that drifts.
    pub(super) fn shocks(&mut self) -> Vec<f64> {
        let mut shocks = self.normals(self.len);
        if let Some(skew) = self.maybe(0.2, 0.2, 0.8) {
            let (mean, sign) =
                ((skew * skew / 2.0).exp(), if self.chance(0.7) { 1.0 } else { -1.0 });
            shocks.iter_mut().for_each(|z| *z = sign * ((skew * *z).exp() / mean - 1.0) / skew);
        }
        for (probability, steps) in [(0.35, 0.1), (0.35, self.size(4.0, 100.0))] {
            if let Some(spread) = self.maybe(probability, 0.2, 0.7) {
                let logs = self.drift(steps);
                shocks
                    .iter_mut()
                    .zip(logs)
                    .for_each(|(z, log)| *z *= (spread * (log - spread)).exp());
            }
        }
        shocks
    }

    /// Gives `shocks` a memory of about so many `steps`, and keeps their size.
    pub(super) fn remembering(&mut self, mut shocks: Vec<f64>, steps: f64) -> Vec<f64> {
        let (kept, mut state) = ((-1.0 / steps).exp(), self.normal());
        let fresh = (1.0 - kept * kept).sqrt();
        for shock in &mut shocks {
            state = kept * state + fresh * *shock;
            *shock = state;
        }
        shocks
    }

    /// A normal process of unit size, with a memory of about so many `steps`.
    pub(super) fn drift(&mut self, steps: f64) -> Vec<f64> {
        let normals = self.normals(self.len);
        self.remembering(normals, steps)
    }

    /// Steps that come about so many apart.
    pub(super) fn times(&mut self, apart: f64) -> Vec<usize> {
        let (len, mut time) = (self.len as f64, 0.0);
        let next = || {
            time -= apart * self.uniform(f64::MIN_POSITIVE, 1.0).ln();
            (time < len).then_some(time as usize)
        };
        std::iter::from_fn(next).collect()
    }

    pub(super) fn poisson(&mut self, mean: f64) -> f64 {
        if mean > 30.0 {
            return (mean + mean.sqrt() * self.normal()).round().max(0.0);
        }
        let (mut left, mut mass, mut count) = (self.uniform(0.0, 1.0), (-mean).exp(), 0.0);
        while left > mass && mass > 0.0 {
            count += 1.0;
            (left, mass) = (left - mass, mass * mean / count);
        }
        count
    }
}
