//! A smoother's past errors, less their bias, to draw its future ones from.

use super::{Smoothing, pick};
use crate::floats::running_totals;
use crate::random::Noise;

pub(super) struct Errors {
    is_relative: bool,
    /// Each is a factor or a term. They come by their step of the season.
    sizes: Vec<f64>,
    cumulative: Vec<f64>,
    /// `[period + 1]`: where each step of the season begins among them.
    starts: Vec<usize>,
    /// An error is drawn from at most so many steps of the season away.
    reach: usize,
    /// No error exceeds the largest value, or the ratios of rare sales would compound along a path.
    largest: f64,
}

impl Errors {
    /// `steps` has each position's value, which may be NaN, with what was expected of it. The horizon
    /// follows the last.
    pub(super) fn new(settings: &Smoothing, steps: &[(f64, f64)], is_relative: bool) -> Self {
        let known = || steps.iter().rev().enumerate().filter(|(_, (value, _))| !value.is_nan());
        let count = known().count();
        let usual = known().map(|(_, (value, _))| value.abs()).sum::<f64>() / count as f64;
        let (is_relative, period, mut recency) =
            (is_relative && usual > 0.0, settings.periods[0], 1.0);
        let fading = 1.0 - 1.0 / settings.error_steps.max(settings.error_cycles * period as f64);
        let error = |(back, &(value, expected)): (usize, &(f64, f64))| {
            let phase = period - 1 - back % period;
            recency *= fading;
            if !is_relative {
                return (phase, value - expected, recency);
            }
            // Where next to nothing was expected, as at night, a ratio says next to nothing.
            let base = expected
                .max((settings.least_expected * usual).min(value.abs()))
                .max(f64::EPSILON * usual);
            (phase, value / base, recency * base)
        };
        let mut all = Vec::from_iter(known().map(error));
        all.sort_by_key(|&(phase, ..)| phase);
        let total: f64 = all.iter().map(|&(.., weight)| weight).sum();
        let mean: f64 = all.iter().map(|&(_, size, weight)| size * weight / total).sum();
        let unbiased = |size: f64| {
            if !is_relative {
                size - mean
            } else if mean > 0.0 {
                size / mean
            } else {
                1.0
            }
        };
        Self {
            is_relative,
            largest: known().map(|(_, (value, _))| value.abs()).fold(0.0, f64::max),
            sizes: all.iter().map(|&(_, size, _)| unbiased(size)).collect(),
            cumulative: running_totals(all.iter().map(|&(.., weight)| weight)),
            starts: (0..=period).map(|phase| all.partition_point(|one| one.0 < phase)).collect(),
            reach: (period * settings.fewest_errors)
                .div_ceil(2 * count.max(1))
                .max(period / settings.error_phases),
        }
    }

    /// A value for the step that is so many `ahead` of the first in the horizon.
    pub(super) fn around(&self, expected: f64, ahead: usize, noise: Noise) -> f64 {
        let (Some(&total), period) = (self.cumulative.last(), self.starts.len() - 1) else {
            return expected;
        };
        // The weight of the errors before a step, counted on over several seasons.
        let before = |step: usize| {
            let within =
                self.starts[step % period].checked_sub(1).map_or(0.0, |last| self.cumulative[last]);
            (step / period) as f64 + within / total
        };
        let first = ahead % period + period - self.reach % period;
        let (low, high) = (before(first), before(first + period.min(2 * self.reach + 1)));
        let uniform = noise.uniforms(0)[0];
        let point = if high > low { (low + uniform * (high - low)).fract() } else { uniform };
        let size = self.sizes[pick(&self.cumulative, point)];
        if !self.is_relative {
            return expected + size;
        }
        (expected.max(0.0) * size).min(expected.max(0.0) + self.largest)
    }
}
