//! What a window's whole past shows. A network that runs through its latest steps can't see that.

use serde::{Deserialize, Serialize};

use super::Scale;
use crate::engine::batch::Shape;
use crate::moments::Moments;
use crate::season::Profile;

/// A `rate` is the least of a season's `Profile`. Where the `period` is 1, an input is 0.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Summary {
    /// The log of the standard deviation over the scale.
    Deviation,
    /// The same for the mean move from step to step, during the warm-up.
    Roughness,
    /// The net move over the sum of all moves, from -1 to 1.
    Drift,
    /// The log of one plus the cycles before each step.
    Cycles { period: usize },
    /// What the season adds to each step, by the cycles before it and before the origin.
    Profile { period: usize, rate: f64 },
    /// The log of the share that the profile has left unexplained: of the distances from the last
    /// cycle's mean, or of the moves.
    Misfit { period: usize, rate: f64, of_moves: bool },
}

fn total_move(values: &[f64]) -> f64 {
    values.windows(2).map(|pair| (pair[1] - pair[0]).abs().max(0.0)).sum()
}

/// Shows `visit` each value with the profile as it was before it. A blank repeats the last value.
fn learn(past: &[f64], mut profile: Profile, mut visit: impl FnMut(f64, &Profile)) -> Profile {
    let mut last = 0.0;
    for &value in past {
        last = if value.is_nan() { last } else { value };
        visit(last, &profile);
        profile.advance(last, !value.is_nan());
    }
    profile
}

impl Summary {
    /// `column` is `[steps]`, and may come to hold infinities.
    pub(super) fn write(self, past: &[f64], scale: Scale, shape: Shape, column: &mut [f32]) {
        let past = &past[past.iter().take_while(|value| value.is_nan()).count()..];
        let latest = &past[past.len().saturating_sub(shape.warmup)..];
        let ratio = |part: f64, whole: f64| if whole > 0.0 { part / whole } else { 1.0 };
        column.fill(0.0);
        match self {
            Self::Deviation => {
                let deviation = Moments::of(past).unwrap_or_default().deviation;
                column.fill((deviation / scale.scale).ln() as f32);
            }
            Self::Roughness => {
                let mean = total_move(latest) / latest.len().max(1) as f64;
                column.fill((mean / scale.scale).ln() as f32);
            }
            Self::Drift => {
                let net: f64 =
                    past.windows(2).map(|pair| pair[1] - pair[0]).filter(|x| !x.is_nan()).sum();
                column.fill((net / total_move(past).max(f64::MIN_POSITIVE)) as f32);
            }
            Self::Cycles { period: 1 } | Self::Profile { period: 1, .. } => {}
            Self::Cycles { period } => {
                for (t, out) in column.iter_mut().enumerate() {
                    let age = (past.len() + t).saturating_sub(shape.warmup).min(shape.reach);
                    *out = (age as f32 / period as f32).ln_1p();
                }
            }
            Self::Profile { period, rate } => {
                let mut terms = Vec::with_capacity(past.len() + shape.horizon);
                let profile =
                    learn(past, Profile::new(period, rate), |_, so_far| terms.push(so_far.term(0)));
                terms.extend((0..shape.horizon).map(|ahead| profile.term(ahead)));
                let steps = column.iter_mut().rev().zip(terms.into_iter().rev());
                steps.for_each(|(out, term)| *out = (term / scale.scale) as f32);
            }
            Self::Misfit { period, rate, of_moves } => {
                let (mut with, mut without, mut before) = (0.0, 0.0, None);
                learn(past, Profile::new(period, rate), |value, so_far| {
                    let Some(mean) = so_far.mean() else { return };
                    let base = if of_moves { before } else { Some((mean, 0.0)) };
                    if let Some((level, term)) = base {
                        without += f64::abs(value - level);
                        with += f64::abs(value - level - so_far.term(0) + term);
                    }
                    before = Some((value, so_far.term(0)));
                });
                column.fill(ratio(with, without).ln() as f32);
            }
        }
    }
}
