//! Draws one step of a tile's paths.
//!
//! This is `Likelihood::draw` with the C library's functions replaced by polynomials without
//! branches, so that the compiler vectorises the loops over lanes.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use super::activation::ROUNDER;
use super::instruction_set::{InstructionSet, dispatch};
use super::lanes::{LANES, Lanes};
use crate::engine::likelihood::{Guards, Likelihood, MAX_OUTPUTS};
use crate::random::{Key, Noise};

/// The path in each lane.
pub(super) struct Paths {
    /// `[2, lanes]`: its series' key.
    pub(super) keys: [[u32; LANES]; 2],
    /// Its number among its series' paths.
    pub(super) numbers: [u32; LANES],
    pub(super) scales: Lanes,
}

impl Paths {
    #[inline(always)]
    fn noise(&self, lane: usize, step: usize) -> Noise {
        Key([self.keys[0][lane], self.keys[1][lane]]).noise(self.numbers[lane] as usize, step)
    }

    pub(super) fn draw(
        &self,
        set: InstructionSet,
        likelihood: Likelihood,
        guards: Guards,
        outputs: &[Lanes; MAX_OUTPUTS],
        step: usize,
    ) -> Lanes {
        match likelihood {
            Likelihood::Gaussian => self.polar_draw::<false>(set, guards, outputs, step),
            Likelihood::StudentT => self.polar_draw::<true>(set, guards, outputs, step),
            // Rejection sampling takes another number of attempts in each lane.
            Likelihood::NegativeBinomial => Lanes(std::array::from_fn(|lane| {
                let outputs = std::array::from_fn(|output| outputs[output].0[lane]);
                likelihood.draw(outputs, self.scales.0[lane], guards, self.noise(lane, step))
            })),
        }
    }

    fn polar_draw<const STUDENT: bool>(
        &self,
        set: InstructionSet,
        guards: Guards,
        [mean, raw_sigma, raw_df]: &[Lanes; MAX_OUTPUTS],
        step: usize,
    ) -> Lanes {
        dispatch!(set, _ => {
            let [mut radii, mut angles, mut drawn] = [[0.0; LANES]; 3];
            for lane in 0..LANES {
                let [radius, angle, ..] = self.noise(lane, step).uniforms(0);
                (radii[lane], angles[lane]) = (radius as f32, angle as f32);
            }
            for lane in 0..LANES {
                let mut square_radius = -2.0 * ln(radii[lane]);
                if STUDENT {
                    let df = softplus(raw_df.0[lane]) + guards.min_df;
                    square_radius = df * exp_m1(square_radius / df);
                }
                let sigma = softplus(raw_sigma.0[lane]) + guards.min_sigma;
                drawn[lane] = mean.0[lane] + sigma * square_radius.sqrt() * cos_turns(angles[lane]);
            }
            Lanes(drawn)
        })
    }
}

/// The coefficients go from the highest power down.
#[inline(always)]
fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    let mut sum = coefficients[0];
    for coefficient in &coefficients[1..] {
        sum = sum * x + coefficient;
    }
    sum
}

/// For positive, normal numbers.
#[inline(always)]
fn ln(x: f32) -> f32 {
    // x is 2^exponent times a mantissa within a factor of sqrt(2) of one.
    let exponent = x.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()).cast_signed() >> 23;
    let mantissa = f32::from_bits(x.to_bits().wrapping_sub((exponent << 23).cast_unsigned()));
    // The series of 2 atanh(ratio).
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let series = polynomial(ratio * ratio, [2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0, 2.0]);
    exponent as f32 * LN_2 + ratio * series
}

/// For `x` within 80 of zero.
#[inline(always)]
fn exp_m1(x: f32) -> f32 {
    let rounded = x * LOG2_E + ROUNDER;
    let (power, rest) = (f32::from_bits(rounded.to_bits() << 23), x - (rounded - ROUNDER) * LN_2);
    let taylor = [1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0];
    power * rest * polynomial(rest, taylor) + (power - 1.0)
}

/// NaN stays NaN.
#[inline(always)]
fn softplus(x: f32) -> f32 {
    let positive_part = if x < 0.0 { 0.0 } else { x };
    positive_part + ln(2.0 + exp_m1(-x.abs().min(30.0)))
}

/// `cos(2 pi turns)`, for `turns` from 0 to 1.
#[inline(always)]
fn cos_turns(turns: f32) -> f32 {
    // A least-squares fit of sin(2 pi x) / x in x^2, for x within a quarter turn of zero.
    const SINE: [f32; 5] = [39.760_723, -76.581_28, 81.602_48, -41.341_682, std::f32::consts::TAU];
    let x = (turns - 0.5).abs() - 0.25;
    x * polynomial(x * x, SINE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_match_the_likelihoods_own_and_keep_nan() {
        let paths = Paths {
            keys: [[7; LANES], [11; LANES]],
            numbers: std::array::from_fn(|lane| lane as u32),
            scales: Lanes::ONE,
        };
        let raw = [-200.0f32, -20.0, -5.0, -0.7, 0.0, 0.3, 4.0, 25.0, 1e6];
        for set in InstructionSet::available() {
            for likelihood in [Likelihood::Gaussian, Likelihood::StudentT] {
                let draw = |outputs: [f32; 3], step| {
                    paths.draw(
                        set,
                        likelihood,
                        Guards::USUAL,
                        &outputs.map(|output| Lanes([output; LANES])),
                        step,
                    )
                };
                for step in 0..2000 {
                    let outputs = [0.0, raw[step % raw.len()], raw[step / raw.len() % raw.len()]];
                    let sigma = outputs[1].max(1.0);
                    for (lane, actual) in draw(outputs, step).0.into_iter().enumerate() {
                        let expected =
                            likelihood.draw(outputs, 1.0, Guards::USUAL, paths.noise(lane, step));
                        let tolerance = 1e-5 * (sigma + expected.abs());
                        assert!((actual - expected).abs() <= tolerance, "{actual} {expected}");
                    }
                }
                for output in 0..likelihood.outputs() {
                    let outputs = std::array::from_fn(|i| if i == output { f32::NAN } else { 0.0 });
                    assert!(draw(outputs, 0).0.iter().all(|value| value.is_nan()), "{}", set.name);
                }
            }
        }
    }
}
