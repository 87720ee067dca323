//! The C library's functions as polynomials without branches, so that the compiler vectorises loops over lanes.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use super::activation::ROUNDER;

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
pub(super) fn ln(x: f32) -> f32 {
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
pub(super) fn exp_m1(x: f32) -> f32 {
    let rounded = x * LOG2_E + ROUNDER;
    let (power, rest) = (f32::from_bits(rounded.to_bits() << 23), x - (rounded - ROUNDER) * LN_2);
    let taylor = [1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0];
    power * rest * polynomial(rest, taylor) + (power - 1.0)
}

/// NaN stays NaN.
#[inline(always)]
pub(super) fn softplus(x: f32) -> f32 {
    let positive_part = if x < 0.0 { 0.0 } else { x };
    positive_part + ln(2.0 + exp_m1(-x.abs().min(30.0)))
}

/// The slope of `softplus`.
#[inline(always)]
pub(super) fn sigmoid(x: f32) -> f32 {
    1.0 / (2.0 + exp_m1(-x.clamp(-30.0, 30.0)))
}

/// `cos(2 pi turns)`, for `turns` from 0 to 1.
#[inline(always)]
pub(super) fn cos_turns(turns: f32) -> f32 {
    // A least-squares fit of sin(2 pi x) / x in x^2, for x within a quarter turn of zero.
    const SINE: [f32; 5] = [39.760_723, -76.581_28, 81.602_48, -41.341_682, std::f32::consts::TAU];
    let x = (turns - 0.5).abs() - 0.25;
    x * polynomial(x * x, SINE)
}
