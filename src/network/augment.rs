//! Variety that training adds to the data, for what the data itself shows too seldom.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::simulator;
use crate::engine::likelihood::Likelihood;
use crate::moments::Moments;
use crate::random::Key;

/// A shift's standard deviation, in those of the context, and at most as a log factor.
const SHIFT_SIZE: f64 = 3.0;
const LARGEST_LOG_SHIFT: f64 = 0.7;
/// The values of all simulated series together, if they gave every window.
const SIMULATED_VALUES: f64 = 1e6;

/// A model keeps this, since a network that goes on training would be upset by another mix.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Augmentation {
    /// The share of windows whose older past is moved to another level.
    pub(super) shifted_share: f64,
    /// The largest share of windows that are simulated.
    most_simulated: f64,
    /// With this many observed values, half of the windows are simulated. With more, ever fewer are.
    half_simulated_at: f64,
}

impl Augmentation {
    /// Shifts make a network quicker to follow a jump, which Student's t is chosen to resist.
    /// Simulated values have the tails that suit a Gaussian.
    pub(super) fn new(likelihood: Likelihood) -> Self {
        Self {
            shifted_share: if likelihood == Likelihood::StudentT { 0.0 } else { 0.15 },
            most_simulated: if likelihood == Likelihood::Gaussian { 0.75 } else { 0.0 },
            half_simulated_at: 8000.0,
        }
    }

    /// For networks that start pretrained, beside other members. Those already follow a new level and
    /// know how series behave, so these add the most by learning the data as it is.
    pub(crate) fn lightened(self) -> Self {
        Self { shifted_share: 0.0, half_simulated_at: 1000.0, ..self }
    }

    pub(super) fn simulated_share(self, observed_values: usize) -> f64 {
        (self.half_simulated_at / (self.half_simulated_at + observed_values as f64))
            .min(self.most_simulated)
    }
}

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

/// Simulated series to train on beside the data, from whose few values a network would learn their
/// accidents for rules. Each is made when it is first needed, and gives many windows.
pub(super) struct Simulations {
    all: Vec<OnceLock<Vec<f64>>>,
    len: usize,
    seasons: [usize; 2],
}

impl Simulations {
    /// For this `share` of the windows, which have up to so many `values`.
    pub(super) fn new(values: usize, seasons: [usize; 2], share: f64) -> Self {
        let len = values + values / 2;
        Self {
            all: vec![OnceLock::new(); 1 + (share * SIMULATED_VALUES / len as f64) as usize],
            len,
            seasons,
        }
    }

    /// `len` values, of about the size of `like`.
    pub(super) fn stretch(&self, key: Key, len: usize, like: Moments) -> Vec<f64> {
        let [index, first] = [(0, self.all.len()), (1, self.len - len + 1)]
            .map(|(draw, count)| (key.uniform(draw) * count as f64) as usize);
        let simulate =
            || simulator::signal(Key::default().child(index as u64), self.len, self.seasons);
        let values = &self.all[index].get_or_init(simulate)[first..][..len];
        values.iter().map(|value| like.mean + value * like.deviation).collect()
    }
}
