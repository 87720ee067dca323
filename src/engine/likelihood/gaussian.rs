//! The Gaussian's loss, which knows of bounds and resists outliers.

use statrs::consts::LN_SQRT_2PI;
use statrs::function::erf::erfc;

use super::{Outputs, Target, sigmoid, softplus};

/// Below this, the normal distribution function is too small for f64, and its asymptote takes over.
const FAR_TAIL: f64 = -30.0;

/// How much each point counts in training a Gaussian.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LossWeights {
    /// Beyond this many standard deviations, a point's loss grows only with the log of its distance.
    pub(crate) limit: f32,
    /// A point's gradient is multiplied by its sigma to this power, so that what is hard to predict
    /// moves the mean and not only sigma (Seitzer et al. 2022).
    pub(crate) sigma_power: f32,
}

impl LossWeights {
    /// The likelihood itself.
    #[cfg(test)]
    pub(crate) const PLAIN: Self = Self { limit: f32::MAX, sigma_power: 0.0 };
    pub(crate) const USUAL: Self = Self { limit: 3.0, sigma_power: 0.5 };

    /// `z` as the loss sees it, and the slope of that.
    fn limited(self, z: f32) -> (f32, f32) {
        if z.abs() <= self.limit {
            return (z, 1.0);
        }
        let limited = self.limit * (1.0 + 2.0 * (z.abs() / self.limit).ln()).sqrt().copysign(z);
        (limited, self.limit * self.limit / (z * limited))
    }
}

pub(super) fn loss(
    [mean, raw_sigma, _]: Outputs,
    target: Target,
    loss_weights: LossWeights,
    min_sigma: f32,
) -> (f32, Outputs) {
    let (sigma, [low, high]) = (softplus(raw_sigma) + min_sigma, target.bounds);
    let z = (target.value.max(low).min(high) - mean) / sigma;
    let (limited, slope) = loss_weights.limited(z);
    // The loss, its slope in `limited`, and how often it holds ln(sigma).
    let (loss, d_limited, ln_sigmas) = if target.value <= low || target.value >= high {
        // A value at a bound says only that the draw was there or beyond.
        let side = if target.value <= low { 1.0 } else { -1.0 };
        let (loss, d_loss) = censored((side * limited).into());
        (loss as f32, side * d_loss as f32, 0.0)
    } else {
        (0.5 * limited * limited + LN_SQRT_2PI as f32 + sigma.ln(), limited, 1.0)
    };
    let (d_z, weight) = (d_limited * slope, sigma.powf(loss_weights.sigma_power) / sigma);
    (loss, [-d_z * weight, (ln_sigmas - d_z * z) * weight * sigmoid(raw_sigma), 0.0])
}

/// `-ln Phi(z)` and its slope.
fn censored(z: f64) -> (f64, f64) {
    let ln_density = -0.5 * z * z - LN_SQRT_2PI;
    let ln_mass = if z < FAR_TAIL {
        ln_density - (-z - z.recip()).ln()
    } else {
        (0.5 * erfc(-z * std::f64::consts::FRAC_1_SQRT_2)).ln()
    };
    (-ln_mass, -(ln_density - ln_mass).exp())
}
