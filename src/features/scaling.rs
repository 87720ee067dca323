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
        Some(Self { mean: shift + offset, magnitude: magnitude / count, deviation })
    }
}

impl Scaling {
    /// The scale of a window that sees `past`, whose last `context` steps are its context.
    pub(super) fn measure(self, past: &[f64], context: usize) -> Scale {
        let whole = Moments::of(past).unwrap_or_default();
        let near = Moments::of(&past[past.len().saturating_sub(context)..]).unwrap_or(whole);
        let first_positive =
            |choices: &[f64]| choices.iter().copied().find(|&choice| choice > 0.0).unwrap_or(FLOOR);
        let level = first_positive(&[near.magnitude, whole.magnitude]);
        let (centre, scale) = match self {
            Self::Standard if near.deviation > 0.0 => {
                (near.mean, near.deviation + (LEVEL_SHARE * near.magnitude).min(whole.deviation))
            }
            Self::Standard => {
                (near.mean, first_positive(&[whole.deviation, LEVEL_SHARE * whole.magnitude]))
            }
            Self::Mean => (0.0, level),
            Self::None => (0.0, 1.0),
        };
        Scale { centre, scale, level }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn standard(past: &[f64], context: usize) -> (f64, f64) {
        let scale = Scaling::Standard.measure(past, context);
        (scale.centre, scale.scale)
    }

    #[test]
    fn the_context_gives_the_centre_and_the_scale() {
        assert_eq!(standard(&[0.0, 90.0, f64::NAN, 110.0], 3), (100.0, 12.0));
        assert_eq!(standard(&[1e9, 1e9 + 1.0], 2), (1e9 + 0.5, 1.0));
    }

    #[test]
    fn a_flat_or_empty_context_falls_back_to_the_past_and_then_a_floor() {
        assert_eq!(standard(&[8.0, 8.0, 0.0, 0.0], 2), (0.0, 4.0));
        assert_eq!(standard(&[90.0, 110.0, f64::NAN], 1), (100.0, 12.0));
        assert_eq!(standard(&[50.0; 7], 3), (50.0, 1.0));
        assert_eq!(standard(&[0.0; 7], 3), (0.0, FLOOR));
        assert_eq!(standard(&[], 3), (0.0, FLOOR));
    }
}
