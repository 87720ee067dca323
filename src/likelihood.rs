//! The distribution that the network predicts: its loss, the loss's gradient, and a draw.

use serde::{Deserialize, Serialize};

/// The network's outputs for one step.
pub(crate) const OUTPUTS: usize = 2;
/// Keeps the loss finite on a constant series.
pub(crate) const MIN_SIGMA: f32 = 1e-3;
pub(crate) const LN_SQRT_2PI: f32 = statrs::consts::LN_SQRT_2PI as f32;

/// The distribution of a series' next value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Likelihood {
    /// A normal distribution with a predicted mean and standard deviation.
    #[default]
    Gaussian,
}

impl Likelihood {
    /// The negative log density of `target`, and its gradient with respect to `outputs`.
    pub(crate) fn loss(self, outputs: [f32; OUTPUTS], target: f32) -> (f32, [f32; OUTPUTS]) {
        let [mean, spread] = outputs;
        let sigma = softplus(spread) + MIN_SIGMA;
        let z = (target - mean) / sigma;
        let softplus_slope = 1.0 / (1.0 + (-spread).exp());
        (
            0.5 * z * z + sigma.ln() + LN_SQRT_2PI,
            [-z / sigma, (1.0 - z * z) / sigma * softplus_slope],
        )
    }

    /// Turns standard normal `noise` into a draw.
    pub(crate) fn draw(self, outputs: [f32; OUTPUTS], noise: f32) -> f32 {
        let [mean, spread] = outputs;
        mean + (softplus(spread) + MIN_SIGMA) * noise
    }
}

fn softplus(x: f32) -> f32 {
    // `ln_1p` is slow, and its extra precision would vanish beside `MIN_SIGMA`.
    x.max(0.0) + (1.0 + (-x.abs()).exp()).ln()
}

#[cfg(test)]
mod tests {
    use statrs::distribution::{Continuous, Normal};

    use super::*;

    #[test]
    fn loss_and_gradient_match_statrs() {
        let exact = |mean: f64, spread: f64, target: f64| {
            -Normal::new(mean, spread.exp().ln_1p() + 1e-3).unwrap().ln_pdf(target)
        };
        for (mean, spread, target) in
            [(0.0, 0.0, 0.5), (-3.0, 90.0, 50.0), (1.0, -4.0, 1.5), (0.0, -99.0, -50.0)]
        {
            let (loss, gradient) =
                Likelihood::Gaussian.loss([mean as f32, spread as f32], target as f32);
            let step = 1e-5;
            let expected = [
                exact(mean, spread, target),
                (exact(mean + step, spread, target) - exact(mean - step, spread, target))
                    / (2.0 * step),
                (exact(mean, spread + step, target) - exact(mean, spread - step, target))
                    / (2.0 * step),
            ];
            for (actual, expected) in [loss, gradient[0], gradient[1]].into_iter().zip(expected) {
                let distance = (f64::from(actual) - expected).abs();
                assert!(distance <= 1e-4 * expected.abs() + 1e-9, "{actual} against {expected}");
            }
        }
    }
}
