//! Brings each window near zero and one, from nothing but its own past.

use serde::{Deserialize, Serialize};

/// The share of its level that is added to a window's deviation, so that a quiet context doesn't
/// blow up what follows it.
const LEVEL_SHARE: f64 = 0.02;
/// The scale of a past that holds only zeros.
const FLOOR: f64 = 1e-10;

/// How a window's values are brought to a common size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Scaling {
    /// Subtract the context's mean and divide by its standard deviation.
    #[default]
    Standard,
    /// Divide by the context's mean magnitude.
    Mean,
    /// Leave the values as they are, which suits only those between -50 and 50.
    None,
}

/// `value = centre + scale * scaled`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scale {
    pub(crate) centre: f64,
    pub(crate) scale: f64,
    /// The mean magnitude; positive.
    pub(crate) level: f64,
}

/// Of the observed values.
#[derive(Clone, Copy, Default)]
pub(super) struct Moments {
    pub(super) count: f64,
    pub(super) mean: f64,
    pub(super) magnitude: f64,
    pub(super) deviation: f64,
}

impl Moments {
    pub(super) fn of(values: &[f64]) -> Option<Self> {
        // Distances from one of the values keep their digits when all are near 1e9, and are
        // exactly zero when all are equal.
        let shift = *values.iter().rfind(|value| !value.is_nan())?;
        // Four strands of count, distance, squared distance and magnitude, which vectorise.
        let mut sums = [[0.0; 4]; 4];
        let mut add = |four: &[f64; 4]| {
            for (strand, &value) in four.iter().enumerate() {
                let if_observed = |term: f64| if value.is_nan() { 0.0 } else { term };
                let distance = if_observed(value - shift);
                sums[0][strand] += if_observed(1.0);
                sums[1][strand] += distance;
                sums[2][strand] += distance * distance;
                sums[3][strand] += if_observed(value.abs());
            }
        };
        // Counted from the end, so that missing values before the first change no rounding.
        let (rest, whole) = values.as_rchunks::<4>();
        whole.iter().rev().for_each(&mut add);
        let mut first = [f64::NAN; 4];
        first[4 - rest.len()..].copy_from_slice(rest);
        add(&first);

        let [count, distance, square, magnitude] = sums.map(|strands| strands.iter().sum::<f64>());
        let offset = distance / count;
        let deviation = (square / count - offset * offset).max(0.0).sqrt();
        Some(Self { count, mean: shift + offset, magnitude: magnitude / count, deviation })
    }

    pub(super) fn pooled(parts: &[Self]) -> Self {
        let Some(first) = parts.first() else { return Self::default() };
        let count: f64 = parts.iter().map(|part| part.count).sum();
        let average = |term: &dyn Fn(&Self) -> f64| {
            parts.iter().map(|part| part.count * term(part)).sum::<f64>() / count
        };
        let mean = first.mean + average(&|part| part.mean - first.mean);
        let variance = average(&|part| part.deviation.powi(2) + (part.mean - mean).powi(2));
        Self { count, mean, magnitude: average(&|part| part.magnitude), deviation: variance.sqrt() }
    }
}

fn first_positive(choices: &[f64]) -> f64 {
    choices.iter().copied().find(|&choice| choice > 0.0).unwrap_or(FLOOR)
}

impl Scale {
    pub(super) fn of_counts(context: Moments, whole: Moments) -> Self {
        let level = first_positive(&[context.magnitude, whole.magnitude]);
        Self { centre: 0.0, scale: 1.0 + level, level }
    }

    /// A series that has only ever been zero stays there.
    pub(crate) fn undo(self, scaled: f32) -> f64 {
        self.centre + if self.scale == FLOOR { 0.0 } else { self.scale } * f64::from(scaled)
    }
}

impl Scaling {
    /// The scale of a window with this `context`, which falls back on the `whole` of its past.
    pub(super) fn of(self, context: Moments, whole: Moments) -> Scale {
        let level = first_positive(&[context.magnitude, whole.magnitude]);
        let (centre, scale) = match self {
            Self::Standard if context.deviation > 0.0 => (
                context.mean,
                context.deviation + (LEVEL_SHARE * context.magnitude).min(whole.deviation),
            ),
            Self::Standard => {
                let distance = whole.deviation.hypot(whole.mean - context.mean);
                (context.mean, first_positive(&[distance, LEVEL_SHARE * whole.magnitude]))
            }
            Self::Mean => (0.0, level),
            Self::None => (0.0, 1.0),
        };
        Scale { centre, scale, level }
    }
}
