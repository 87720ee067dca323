//! The exponential that sigmoid and tanh are made of.

use std::f32::consts::LOG2_E;

use super::lanes::{Simd, Vector};

/// `sigmoid(x)` is `1 / (1 + exp(SIGMOID * x))`.
pub(super) const SIGMOID: f32 = -1.0;
/// `tanh(x)` is `2 / (1 + exp(TANH * x)) - 1`.
pub(super) const TANH: f32 = -2.0;
/// Adding 1.5 * 2^23 rounds to an integer in the low bits; 127 is the exponent's bias.
pub(super) const ROUNDER: f32 = 12_582_912.0 + 127.0;
/// A least-squares fit of 2^f on [-0.5, 0.5], from the highest power down.
const POWER_OF_TWO: [f32; 6] =
    [0.001_321_867_2, 0.009_671_698, 0.055_508_93, 0.240_222_38, 0.693_146_9, 1.0];
/// The same, one degree lower. A cubic would double how far a roll-out in integers moves quantiles.
const QUICK_POWER_OF_TWO: [f32; 5] = [0.009_582_854, 0.055_906_426, 0.240_240_99, 0.693_124_2, 1.0];
/// The most that `rate * x` counts for, which keeps products of gates clear of denormals.
const LIMIT: f32 = 20.0;

/// `1 + exp(rate * x)`, to a relative 1e-6 where the result matters. NaN stays NaN.
///
/// It takes several vectors, because each is a long chain of dependent steps, and interleaved
/// chains don't wait for each other.
#[inline(always)]
pub(super) fn one_plus_exp<S: Simd, const N: usize>(
    simd: S,
    x: [S::Vector; N],
    rates: [f32; N],
) -> [S::Vector; N] {
    let rounder = simd.splat(ROUNDER);
    let [mut fractions, mut wholes, mut powers] = [[simd.splat(POWER_OF_TWO[0]); N]; 3];
    for n in 0..N {
        let limit = LIMIT / rates[n].abs();
        let x = x[n].clamp(simd.splat(-limit), simd.splat(limit));
        let rate = simd.splat(rates[n] * LOG2_E);
        wholes[n] = x.mul_add(rate, rounder);
        fractions[n] = x.mul_add(rate, rounder - wholes[n]);
    }
    for &coefficient in &POWER_OF_TWO[1..] {
        for n in 0..N {
            powers[n] = powers[n].mul_add(fractions[n], simd.splat(coefficient));
        }
    }
    for n in 0..N {
        powers[n] = powers[n].mul_add(wholes[n].low_bits_as_exponent(), simd.splat(1.0));
    }
    powers
}

/// `1 + 2^x`, to a relative 3.2e-6, for where no gradient follows. NaN stays NaN.
#[inline(always)]
pub(super) fn one_plus_exp2<S: Simd>(simd: S, x: S::Vector) -> S::Vector {
    let x = x.clamp(simd.splat(-LIMIT * LOG2_E), simd.splat(LIMIT * LOG2_E));
    let whole = x + simd.splat(ROUNDER);
    let (fraction, mut power) =
        (x + (simd.splat(ROUNDER) - whole), simd.splat(QUICK_POWER_OF_TWO[0]));
    for &coefficient in &QUICK_POWER_OF_TWO[1..] {
        power = power.mul_add(fraction, simd.splat(coefficient));
    }
    power.mul_add(whole.low_bits_as_exponent(), simd.splat(1.0))
}

#[cfg(test)]
mod tests {
    use super::super::instruction_set::{InstructionSet, dispatch};
    use super::super::lanes::Lanes;
    use super::*;

    #[test]
    fn activations_are_accurate_everywhere_and_keep_nan() {
        for set in InstructionSet::available() {
            let both = |x: f32| {
                let mut sums = [Lanes::ZERO; 2];
                dispatch!(set, simd => {
                    let [sigmoid, tanh] = one_plus_exp(simd, [simd.splat(x); 2], [SIGMOID, TANH]);
                    sums[0].store(sigmoid);
                    sums[1].store(tanh);
                });
                (1.0 / sums[0].0[3], 2.0 / sums[1].0[12] - 1.0)
            };
            for x in (-3000..3000).map(|i| i as f32 / 100.0).chain([f32::MIN, f32::INFINITY]) {
                let (sigmoid, tanh) = both(x);
                assert!(
                    (sigmoid - 1.0 / (1.0 + (-x).exp())).abs() < 3e-7,
                    "{} sigmoid({x})",
                    set.name
                );
                assert!((tanh - x.tanh()).abs() < 5e-7, "{} tanh({x})", set.name);
            }
            assert!(both(f32::NAN).0.is_nan() && both(f32::NAN).1.is_nan());
        }
    }

    #[test]
    fn the_quick_exponential_is_accurate_everywhere_and_keeps_nan() {
        for set in InstructionSet::available() {
            let sum = |x: f32| {
                let mut sum = Lanes::ZERO;
                dispatch!(set, simd => sum.store(one_plus_exp2(simd, simd.splat(x))));
                sum.0[9]
            };
            for x in (-4000..2800).map(|i| i as f32 / 100.0).chain([f32::MIN]) {
                assert!((sum(x) / (1.0 + x.exp2()) - 1.0).abs() < 3.2e-6, "{} at {x}", set.name);
            }
            assert!((1e8..1e9).contains(&sum(f32::INFINITY)) && sum(f32::NAN).is_nan());
        }
    }
}
