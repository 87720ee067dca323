//! The distribution that the network predicts: its loss, the loss's gradient, and a draw.

mod counts;
mod gaussian;
#[cfg(test)]
mod tests;

pub(crate) use gaussian::LossWeights;
use serde::{Deserialize, Serialize};
use statrs::function::gamma::{digamma, ln_gamma};

use crate::random::Noise;

/// The most outputs that a likelihood reads for one step.
pub(crate) const MAX_OUTPUTS: usize = 3;

/// The limits on a network's inputs and outputs. A model stores its own.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Guards {
    /// Scaled inputs and training targets stay within this distance of zero.
    pub(crate) input_limit: f32,
    /// Keeps the loss finite on a constant series.
    pub(crate) min_sigma: f32,
    /// Above 2 degrees of freedom, Student's t has a variance.
    pub(crate) min_df: f32,
    /// The least scaled mean of a count, and its least dispersion.
    pub(crate) min_count: f32,
}

impl Guards {
    pub(crate) const USUAL: Self =
        Self { input_limit: 50.0, min_sigma: 1e-3, min_df: 2.0, min_count: 1e-8 };
}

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
    /// Whether its support is the whole numbers from zero up. Its paths then can't be calibrated.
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
        loss_weights: LossWeights,
        guards: Guards,
    ) -> (f32, Outputs) {
        match self {
            Self::Gaussian => gaussian::loss(outputs, target, loss_weights, guards.min_sigma),
            Self::StudentT => {
                let [mean, raw_sigma, raw_df] = outputs;
                let sigma = softplus(raw_sigma) + guards.min_sigma;
                let z = (target.value - mean) / sigma;
                let (df, square) =
                    (f64::from(softplus(raw_df) + guards.min_df), f64::from(z).powi(2));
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
            Self::NegativeBinomial => counts::loss(outputs, target, guards),
        }
    }

    /// A scaled draw.
    #[inline]
    pub(crate) fn draw(self, outputs: Outputs, scale: f32, guards: Guards, noise: Noise) -> f32 {
        let [mean, raw_sigma, raw_df] = outputs;
        let (exponential, cosine) = noise.polar();
        let square_radius = match self {
            Self::Gaussian => 2.0 * exponential,
            // Bailey's polar method, which is Box and Muller's with a wider radius.
            Self::StudentT => {
                let df = softplus(raw_df) + guards.min_df;
                df * (2.0 * exponential / df).exp_m1()
            }
            Self::NegativeBinomial => return counts::draw(outputs, scale, guards, noise),
        };
        mean + (softplus(raw_sigma) + guards.min_sigma) * square_radius.sqrt() * cosine
    }
}

fn softplus(x: f32) -> f32 {
    // `ln_1p` is slow, and its extra precision would vanish beside the least sigma.
    x.max(0.0) + (1.0 + (-x.abs()).exp()).ln()
}

fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + (-x).exp())
}
