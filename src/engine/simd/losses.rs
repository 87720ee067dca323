//! Scores one step of a tile's windows: `Likelihood::loss`, for all lanes at once where that is plain.

use statrs::consts::LN_SQRT_2PI;

use super::elementary::{exp_m1, ln, sigmoid, softplus};
use super::instruction_set::{InstructionSet, dispatch};
use super::lanes::{LANES, Lanes};
use crate::engine::likelihood::{Likelihood, MAX_OUTPUTS, Target};
use crate::engine::spec::Spec;

/// Each lane's loss, and its gradient in the `outputs`. Both are zero where there is no target.
pub(super) fn losses(
    set: InstructionSet,
    spec: &Spec,
    outputs: &[Lanes; MAX_OUTPUTS],
    targets: &[Option<Target>; LANES],
) -> (Lanes, [Lanes; MAX_OUTPUTS]) {
    let values = targets.map(|target| target.map_or(0.0, |target| target.value));
    let is_gaussian = spec.likelihood == Likelihood::Gaussian;
    let [distances, mut losses, d_means, d_sigmas] =
        if is_gaussian { plain_gaussian(set, spec, outputs, values) } else { [Lanes::ZERO; 4] };
    let mut gradients = [d_means, d_sigmas, Lanes::ZERO];
    for (lane, &target) in targets.iter().enumerate() {
        let (loss, gradient) = match target {
            None => Default::default(),
            Some(Target { value, bounds: [low, high], .. })
                if is_gaussian
                    && distances.0[lane] <= spec.loss_weights.limit
                    && low < value
                    && value < high =>
            {
                continue;
            }
            Some(target) => {
                let outputs = outputs.map(|output| output.0[lane]);
                spec.likelihood.loss(outputs, target, spec.loss_weights, spec.guards)
            }
        };
        losses.0[lane] = loss;
        gradients.iter_mut().zip(gradient).for_each(|(lanes, slope)| lanes.0[lane] = slope);
    }
    (losses, gradients)
}

/// The distance in sigmas, the loss and its two slopes, for `values` within their bounds and the limit.
fn plain_gaussian(
    set: InstructionSet,
    spec: &Spec,
    [means, raw_sigmas, _]: &[Lanes; MAX_OUTPUTS],
    values: [f32; LANES],
) -> [Lanes; 4] {
    let (min_sigma, power) = (spec.guards.min_sigma, spec.loss_weights.sigma_power);
    dispatch!(set, _ => {
        let [mut distances, mut losses, mut d_means, mut d_sigmas] = [Lanes::ZERO; 4];
        for (lane, value) in values.into_iter().enumerate() {
            let raw = raw_sigmas.0[lane];
            let sigma = softplus(raw) + min_sigma;
            let (z, log) = ((value - means.0[lane]) / sigma, ln(sigma));
            let weight = (1.0 + exp_m1(power * log)) / sigma;
            distances.0[lane] = z.abs();
            losses.0[lane] = 0.5 * z * z + LN_SQRT_2PI as f32 + log;
            d_means.0[lane] = -z * weight;
            d_sigmas.0[lane] = (1.0 - z * z) * weight * sigmoid(raw);
        }
        [distances, losses, d_means, d_sigmas]
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::synthetic::Problem;
    use crate::testing::assert_close;

    #[test]
    fn losses_match_the_likelihoods_own_and_keep_nan() {
        let spec = Problem::hourly(8, 1).spec();
        for set in InstructionSet::available() {
            for raw in [-200.0f32, -20.0, -5.0, -0.7, 0.0, 4.0, 25.0, 1e6] {
                // The lanes go from far below the mean and at a bound to far above it, and the last has no target.
                let sigma = raw.exp().ln_1p().min(raw.max(5.0)) + spec.guards.min_sigma;
                let target = |lane: usize| {
                    let (value, bounds) = ((lane as f32 - 7.3) * 0.6 * sigma, [-3.5 * sigma, 1e30]);
                    (lane + 1 < LANES).then_some(Target { value, scale: 1.0, bounds })
                };
                let score = |outputs: [f32; 3]| {
                    let outputs = outputs.map(|output| Lanes([output; LANES]));
                    let (loss, [mean, sigma, _]) =
                        losses(set, &spec, &outputs, &std::array::from_fn(target));
                    [loss.0, mean.0, sigma.0]
                };
                let expected = |lane| {
                    let own = |target| {
                        spec.likelihood.loss(
                            [0.0, raw, 0.0],
                            target,
                            spec.loss_weights,
                            spec.guards,
                        )
                    };
                    let (loss, [mean, sigma, _]) = target(lane).map(own).unwrap_or_default();
                    [loss, mean, sigma]
                };
                for (part, actual) in score([0.0, raw, 0.0]).iter().enumerate() {
                    // A slope of next to nothing needs no precision.
                    let expected = (0..LANES).map(|lane| expected(lane)[part]).chain([1e-6]);
                    let actual = [&actual[..], &[1e-6]].concat();
                    assert_close("loss", &actual, &Vec::from_iter(expected), 1e-4);
                }
                for outputs in [[f32::NAN, raw, 0.0], [0.0, f32::NAN, 0.0]] {
                    assert!(score(outputs)[0][..LANES - 1].iter().all(|loss| loss.is_nan()));
                }
            }
        }
    }
}
