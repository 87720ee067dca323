//! The distribution that the network predicts: its loss, the loss's gradient, and a draw.

mod counts;
mod gaussian;
#[cfg(test)]
mod tests;

pub(crate) use gaussian::Emphasis;
use serde::{Deserialize, Serialize};
use statrs::function::gamma::{digamma, ln_gamma};

use crate::random::Noise;

/// The most outputs that a likelihood reads for one step.
pub(crate) const MAX_OUTPUTS: usize = 3;
/// Keeps the loss finite on a constant series.
pub(crate) const MIN_SIGMA: f32 = 1e-3;
/// Above these degrees of freedom, Student's t has a variance.
pub(crate) const MIN_DF: f32 = 2.0;
/// The least scaled mean of a count, and its least dispersion.
pub(crate) const MIN_COUNT_PARAMETER: f64 = 1e-8;

pub(crate) type Outputs = [f32; MAX_OUTPUTS];

/// A scaled value to learn from.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub(crate) value: f32,
    /// What it was divided by, which only counts need.
    pub(crate) scale: f32,
    /// Only the Gaussian learns these as bounds.
    pub(crate) bounds: [f32; 2],
}

/// The distribution of a series' next value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Likelihood {
    /// A normal distribution with a predicted mean and standard deviation.
    #[default]
    Gaussian,
    /// Like the Gaussian, with tails as heavy as the data's outliers ask for.
    StudentT,
    /// For counts: whole numbers from zero up, many of which may be zero.
    NegativeBinomial,
}

/// All that the rest of the program knows of a likelihood, beside its loss and its draws.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Facts {
    /// As the setting and the CUDA kernels have it.
    #[cfg_attr(not(feature = "cuda"), expect(dead_code, reason = "only CUDA asks"))]
    pub(crate) name: &'static str,
    /// The network's outputs for one step.
    pub(crate) outputs: usize,
    /// Whether its support is the whole numbers from zero up. Its paths then can't be widened.
    pub(crate) is_discrete: bool,
    /// Whether a window is divided by its mean and never centred, whatever `model.scaling` says.
    pub(crate) scales_by_mean: bool,
    /// Whether the lags also lead straight to the mean.
    pub(crate) has_linear_term: bool,
}

impl Likelihood {
    pub(crate) fn facts(self) -> Facts {
        let continuous = |name, outputs| Facts {
            name,
            outputs,
            is_discrete: false,
            scales_by_mean: false,
            has_linear_term: true,
        };
        match self {
            Self::Gaussian => continuous("gaussian", 2),
            Self::StudentT => continuous("student_t", 3),
            Self::NegativeBinomial => Facts {
                name: "negative_binomial",
                outputs: 2,
                is_discrete: true,
                scales_by_mean: true,
                has_linear_term: false,
            },
        }
    }

    pub(crate) fn outputs(self) -> usize {
        self.facts().outputs
    }

    /// The negative log likelihood of `target`, and its gradient with respect to `outputs`.
    pub(crate) fn loss(
        self,
        outputs: Outputs,
        target: Target,
        emphasis: Emphasis,
    ) -> (f32, Outputs) {
        match self {
            Self::Gaussian => gaussian::loss(outputs, target, emphasis),
            Self::StudentT => {
                let [mean, raw_sigma, raw_df] = outputs;
                let sigma = softplus(raw_sigma) + MIN_SIGMA;
                let z = (target.value - mean) / sigma;
                let (df, square) = (f64::from(softplus(raw_df) + MIN_DF), f64::from(z).powi(2));
                let (half, log_kernel) = (df / 2.0, (square / df).ln_1p());
                let normaliser =
                    ln_gamma(half) - ln_gamma(half + 0.5) + 0.5 * (df * std::f64::consts::PI).ln();
                // How much the point counts, beside 1 under a Gaussian.
                let weight = (df + 1.0) / (df + square);
                let d_df =
                    digamma(half) - digamma(half + 0.5) + log_kernel + (1.0 - weight * square) / df;
                (
                    (normaliser + (half + 0.5) * log_kernel) as f32 + sigma.ln(),
                    [
                        -(weight as f32) * z / sigma,
                        (1.0 - weight * square) as f32 / sigma * sigmoid(raw_sigma),
                        0.5 * d_df as f32 * sigmoid(raw_df),
                    ],
                )
            }
            Self::NegativeBinomial => counts::loss(outputs, target.value, target.scale),
        }
    }

    /// A scaled draw.
    #[inline]
    pub(crate) fn draw(self, outputs: Outputs, scale: f32, noise: Noise) -> f32 {
        let [mean, raw_sigma, raw_df] = outputs;
        let (exponential, cosine) = noise.polar();
        let square_radius = match self {
            Self::Gaussian => 2.0 * exponential,
            // Bailey's polar method, which is Box and Muller's with a wider radius.
            Self::StudentT => {
                let df = softplus(raw_df) + MIN_DF;
                df * (2.0 * exponential / df).exp_m1()
            }
            Self::NegativeBinomial => return counts::draw(outputs, scale, noise),
        };
        mean + (softplus(raw_sigma) + MIN_SIGMA) * square_radius.sqrt() * cosine
    }
}

fn softplus(x: f32) -> f32 {
    // `ln_1p` is slow, and its extra precision would vanish beside `MIN_SIGMA`.
    x.max(0.0) + (1.0 + (-x.abs()).exp()).ln()
}

fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + (-x).exp())
}
