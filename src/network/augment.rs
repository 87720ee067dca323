//! Variety that training adds to the data, for what the data itself shows too seldom.

use std::f64::consts::TAU;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::engine::likelihood::Likelihood;
use crate::moments::Moments;
use crate::random::Key;

/// A shift's standard deviation, in those of the context, and at most as a log factor.
const SHIFT_SIZE: f64 = 3.0;
const LARGEST_LOG_SHIFT: f64 = 0.7;
/// With this many observed values, half of the windows are simulated. With more, ever fewer are.
const HALF_SIMULATED_AT: f64 = 8000.0;

/// A model keeps this, since a network that goes on training would be upset by another mix.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Augmentation {
    /// The share of windows whose older past is moved to another level.
    pub(super) shifted_share: f64,
    /// The largest share of windows that are simulated.
    most_simulated: f64,
}

impl Augmentation {
    /// Shifts make a network quicker to follow a jump, which Student's t is chosen to resist.
    /// Simulated noise is normal.
    pub(super) fn new(likelihood: Likelihood) -> Self {
        Self {
            shifted_share: if likelihood == Likelihood::StudentT { 0.0 } else { 0.15 },
            most_simulated: if likelihood == Likelihood::Gaussian { 0.75 } else { 0.0 },
        }
    }

    pub(super) fn simulated_share(self, observed_values: usize) -> f64 {
        (HALF_SIMULATED_AT / (HALF_SIMULATED_AT + observed_values as f64)).min(self.most_simulated)
    }
}

/// Standard normal draws. A simulated series takes runs of them from random places, which costs a
/// tenth of drawing its own.
static NORMALS: LazyLock<Vec<f32>> =
    LazyLock::new(|| (0..1 << 16).map(|index| Key::default().noise(0, index).normal()).collect());

/// Moves the older part of `past` to another level. A network that had seen only
/// steady series would pull a new level back to the old one.
pub(super) fn shifted_level(
    key: Key,
    past: &[f64],
    context_length: usize,
    is_positive: bool,
) -> Option<Vec<f64>> {
    let context = Moments::of(&past[past.len().saturating_sub(context_length)..])?;
    let fewest_kept = (context_length as f64 / 4.0).max(2.0);
    let kept = fewest_kept * (past.len() as f64 / fewest_kept).powf(key.uniform(1));
    let (older, size) =
        (past.len().checked_sub(kept as usize)?, f64::from(key.noise(0, 0).normal()));
    let shift = SHIFT_SIZE * context.deviation;
    let factor = (size * (shift / context.magnitude).min(LARGEST_LOG_SHIFT)).exp();
    let mut shifted = past.to_vec();
    for value in &mut shifted[..older] {
        *value = if is_positive { *value * factor } else { *value + size * shift };
    }
    Some(shifted)
}

/// A series of a known kind, of about the size of `like`: any mix of noise, a drifting level, a
/// trend and a season. From few values, a network would learn their accidents for rules.
pub(super) fn simulated(key: Key, len: usize, season: usize, like: Moments) -> Vec<f64> {
    let normal = |stream: usize, step: usize| f64::from(key.noise(stream, step).normal());
    // A part is there with this probability, at a size between the two.
    let size = |part: u64, chance: f64, least: f64, most: f64| {
        let is_there = key.uniform(2 * part) < chance;
        if is_there { least * (most / least).powf(key.uniform(2 * part + 1)) } else { 0.0 }
    };
    let (noise, drift) = (size(0, 0.6, 0.2, 2.0), size(1, 0.5, 0.05, 1.0));
    let (slope, amplitude) = (size(2, 0.25, 0.03, 1.5) * normal(0, 0), size(3, 0.5, 0.3, 5.0));
    let (memory, shocks) = (0.95 * key.uniform(8).sqrt(), size(5, 0.6, 0.3, 1.0).max(0.05));
    let mut seasonal = vec![0.0; season.min(len)];
    for wave in (1..=(season / 2).min(4)).filter(|_| amplitude > 0.0) {
        let (height, shift) =
            (amplitude * normal(0, wave) / wave as f64, key.uniform(20 + wave as u64));
        // Each phase's angle is the one before it, turned by a fixed step.
        let (turn, mut angle) =
            ((TAU * wave as f64 / season as f64).sin_cos(), (TAU * shift).sin_cos());
        for value in &mut seasonal {
            *value += height * angle.1;
            angle = (angle.0 * turn.1 + angle.1 * turn.0, angle.1 * turn.1 - angle.0 * turn.0);
        }
    }
    let (normals, starts) = (&NORMALS[..1 << 16], key.bits([0, 0, 0, 3]));
    let mut values: Vec<f64> = seasonal.repeat(len.div_ceil(seasonal.len()));
    values.truncate(len);
    let (mut level, mut swing) = (0.0, 0.0);
    for (t, value) in values.iter_mut().enumerate() {
        let shock = |stream: usize| f64::from(normals[(starts[stream] as usize + t) & 0xFFFF]);
        level += slope + drift * shock(0);
        swing = memory * swing + shocks * shock(1);
        *value = level + swing + *value + noise * shock(2);
    }
    let raw = Moments::of(&values).unwrap_or_default();
    let factor = like.deviation / raw.deviation;
    values.iter_mut().for_each(|value| *value = like.mean + (*value - raw.mean) * factor);
    values
}
