//! The negative binomial, with the variance `mean + mean^2 / shape`. It works in f64, because its
//! terms grow with the count and then cancel.

use statrs::function::gamma::{digamma, ln_gamma};

use super::{Guards, Outputs, Target, sigmoid};
use crate::random::Noise;

/// Below this rate a Poisson draw walks up its distribution, and from it on, it is by rejection.
const REJECTION_FROM: f64 = 12.0;
/// Each attempt passes at least two times in three.
const ATTEMPTS: u32 = 64;

fn softplus(x: f32) -> f64 {
    f64::from(x.max(0.0)) + f64::from(-x.abs()).exp().ln_1p()
}

/// The mean and the shape. The second output is the coefficient of variation beyond Poisson's,
/// which is near 1 or below at any scale.
fn parameters(outputs: Outputs, scale: f32, guards: Guards) -> (f64, f64) {
    let least = f64::from(guards.min_count);
    (
        f64::from(scale) * (softplus(outputs[0]) + least),
        (softplus(outputs[1]).powi(2) + least).recip(),
    )
}

pub(super) fn loss(
    outputs: Outputs,
    Target { value, scale, .. }: Target,
    guards: Guards,
) -> (f32, Outputs) {
    let (mean, shape) = parameters(outputs, scale, guards);
    let count = f64::from(value) * f64::from(scale);
    let log_odds = (mean / shape).ln_1p();
    let (mut loss, mut d_shape) = (shape * log_odds, log_odds + (count - mean) / (shape + mean));
    if count > 0.0 {
        loss += count * (shape / mean).ln_1p() + ln_gamma(shape) + ln_gamma(count + 1.0)
            - ln_gamma(count + shape);
        d_shape += digamma(shape) - digamma(count + shape);
    }
    let d_mean = shape * (mean - count) / (mean * (shape + mean));
    let d_outputs =
        [d_mean * f64::from(scale), -2.0 * d_shape * shape * shape * softplus(outputs[1])];
    (
        loss as f32,
        [d_outputs[0] as f32 * sigmoid(outputs[0]), d_outputs[1] as f32 * sigmoid(outputs[1]), 0.0],
    )
}

/// Poisson, at a rate that is drawn from a gamma distribution.
pub(super) fn draw(outputs: Outputs, scale: f32, guards: Guards, noise: Noise) -> f32 {
    let (mean, shape) = parameters(outputs, scale, guards);
    (poisson(mean / shape * gamma(shape, noise), noise) / f64::from(scale)) as f32
}

/// Marsaglia and Tsang's method (2000). NaN passes through.
fn gamma(shape: f64, noise: Noise) -> f64 {
    let base = if shape < 1.0 { shape + 1.0 } else { shape } - 1.0 / 3.0;
    let attempt = |attempt: u32| {
        let [radius, angle, test, boost] = noise.uniforms(1 + attempt);
        let normal = (-2.0 * radius.ln()).sqrt() * (std::f64::consts::TAU * angle).cos();
        let cube = (1.0 + normal / (9.0 * base).sqrt()).powi(3);
        // The squeeze settles nine attempts in ten without a logarithm.
        let is_surely_under = test < 1.0 - 0.0331 * normal.powi(4);
        let is_under = || test.ln() < 0.5 * normal * normal + base * (1.0 - cube + cube.ln());
        let passes = cube > 0.0 && (is_surely_under || is_under());
        passes.then(|| base * cube * if shape < 1.0 { boost.powf(shape.recip()) } else { 1.0 })
    };
    (0..ATTEMPTS).find_map(attempt).unwrap_or(shape)
}

/// For high rates, Hörmann's transformed rejection (1993). NaN passes through.
fn poisson(rate: f64, noise: Noise) -> f64 {
    if rate < REJECTION_FROM {
        let (mut left, mut mass, mut count) = (noise.uniforms(0)[2], (-rate).exp(), 0.0);
        while left > mass && mass > 0.0 {
            left -= mass;
            count += 1.0;
            mass *= rate / count;
        }
        return count;
    }
    let width = 0.931 + 2.53 * rate.sqrt();
    let (bend, height) = (0.02483 * width - 0.059, 1.1239 + 1.1328 / (width - 3.4));
    let attempt = |attempt: u32| {
        let [place, test, ..] = noise.uniforms(1 + ATTEMPTS + attempt);
        let (offset, to_edge) = (place - 0.5, 0.5 - (place - 0.5).abs());
        let count = ((2.0 * bend / to_edge + width) * offset + rate + 0.43).floor();
        let is_surely_under = to_edge >= 0.07 && test <= 0.9277 - 3.6224 / (width - 2.0);
        let is_under = || {
            (test * height / (bend / (to_edge * to_edge) + width)).ln()
                <= count * rate.ln() - rate - ln_gamma(count + 1.0)
        };
        (is_surely_under || count >= 0.0 && is_under()).then_some(count)
    };
    (0..ATTEMPTS).find_map(attempt).unwrap_or(rate.round())
}
