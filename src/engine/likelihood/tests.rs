//! Holds every density, gradient and sampler to statrs.

use statrs::distribution::{
    Continuous, ContinuousCDF, Discrete, DiscreteCDF, NegativeBinomial, Normal, StudentsT,
};

use super::*;
use crate::engine::batch::UNBOUNDED;
use crate::random::{Key, Purpose};

/// statrs' negative log density at the unscaled `value`, and its probability of no more than that.
fn exact(likelihood: Likelihood, outputs: [f64; 3], scale: f64, value: f64) -> (f64, f64) {
    let [first, second, third] = outputs.map(|output| output.exp().ln_1p());
    match likelihood {
        Likelihood::Gaussian => {
            let normal = Normal::new(outputs[0], second + 1e-3).unwrap();
            (-normal.ln_pdf(value), normal.cdf(value))
        }
        Likelihood::StudentT => {
            let student = StudentsT::new(outputs[0], second + 1e-3, third + 2.0).unwrap();
            (-student.ln_pdf(value), student.cdf(value))
        }
        Likelihood::NegativeBinomial => {
            let (mean, shape) = (scale * (first + 1e-8), 1.0 / (second * second + 1e-8));
            let counts = NegativeBinomial::new(shape, shape / (shape + mean)).unwrap();
            (-counts.ln_pmf(value as u64), if value < 0.0 { 0.0 } else { counts.cdf(value as u64) })
        }
    }
}

#[test]
fn losses_match_statrs_and_gradients_match_finite_differences() {
    let continuous = [
        ([0.0, 0.0, 0.0], 1.0, 0.5),
        ([-3.0, 90.0, 70.0], 1.0, 50.0),
        ([1.0, -4.0, 3.0], 1.0, 1.5),
        ([0.0, -99.0, -99.0], 1.0, -50.0),
    ];
    let counts = [
        ([0.0, 0.0, 0.0], 1.0, 0.0),
        ([1.0, 2.0, 0.0], 2.0, 7.0),
        ([-15.0, -2.0, 0.0], 1.0, 50.0),
        ([30.0, 40.0, 0.0], 4.0, 0.0),
        ([0.5, -5.0, 0.0], 1024.0, 900.0),
        ([0.5, -1.0, 0.0], 1_048_576.0, 3_000_000.0),
    ];
    let all = [
        (Likelihood::Gaussian, &continuous[..]),
        (Likelihood::StudentT, &continuous),
        (Likelihood::NegativeBinomial, &counts),
    ];
    for (likelihood, cases) in all {
        for &(outputs, scale, value) in cases {
            let (loss, gradient) = likelihood.loss(
                outputs.map(|output| output as f32),
                Target { value: (value / scale) as f32, scale: scale as f32, bounds: UNBOUNDED },
                LossWeights::PLAIN,
                Guards::USUAL,
            );
            let moved = |index: usize, step: f64| {
                let mut outputs = outputs;
                outputs[index] += step;
                exact(likelihood, outputs, scale, value).0
            };
            let slopes = [0, 1, 2].map(|index| (moved(index, 1e-3) - moved(index, -1e-3)) / 2e-3);
            let expected = [moved(0, 0.0)].into_iter().chain(slopes);
            for (actual, expected) in [loss].into_iter().chain(gradient).zip(expected) {
                assert!(
                    (f64::from(actual) - expected).abs() <= 1e-4 * expected.abs() + 1e-7,
                    "{likelihood:?} {outputs:?}: {actual} against {expected}"
                );
            }
        }
    }
}

#[test]
fn the_gaussian_learns_a_bound_from_the_mass_beyond_it_and_limits_outliers() {
    let loss = |mean, value, bounds, loss_weights| {
        Likelihood::Gaussian.loss(
            [mean, 0.3, 0.0],
            Target { value, scale: 1.0, bounds },
            loss_weights,
            Guards::USUAL,
        )
    };
    for mean in [-4.0, -0.5, 0.0, 1.0, 6.0] {
        let below = |value| exact(Likelihood::Gaussian, [mean.into(), 0.3, 0.0], 1.0, value).1;
        for (value, mass) in [(-7.0, below(0.0)), (0.0, below(0.0)), (1.0, 1.0 - below(1.0))] {
            let (actual, _) = loss(mean, value, [0.0, 1.0], LossWeights::PLAIN);
            assert!((f64::from(actual) + mass.ln()).abs() < 1e-4, "{mean} {value}: {actual}");
        }
    }
    let (far, [d_mean, ..]) = loss(1000.0, 0.0, [0.0, 1.0], LossWeights::PLAIN);
    assert!(far.is_finite() && d_mean > 1000.0);
    let pull = |value| -loss(0.0, value, UNBOUNDED, LossWeights::USUAL).1[0];
    assert!(pull(2.0) > pull(1.0) && pull(50.0) < pull(2.0) && pull(50.0) > 0.0);
}

#[test]
fn draws_follow_statrs_distributions() {
    const DRAWS: usize = 40_000;
    let cases = [
        (Likelihood::Gaussian, [1.0, 0.5, 0.0], 1.0),
        (Likelihood::StudentT, [1.0, 0.5, -9.0], 1.0),
        (Likelihood::StudentT, [-2.0, -3.0, 30.0], 1.0),
        (Likelihood::NegativeBinomial, [-1.0, 3.0, 0.0], 1.0),
        (Likelihood::NegativeBinomial, [0.5, -0.5, 0.0], 4.0),
        (Likelihood::NegativeBinomial, [0.5, -3.0, 0.0], 16.0),
        (Likelihood::NegativeBinomial, [0.5, -5.0, 0.0], 512.0),
        (Likelihood::NegativeBinomial, [2.0, 0.0, 0.0], 65_536.0),
    ];
    for (likelihood, outputs, scale) in cases {
        let key = Key::new(7, Purpose::Paths);
        let draw = |index| {
            likelihood.draw(outputs, scale, Guards::USUAL, key.noise(index / 40, index % 40))
                * scale
        };
        let mut draws: Vec<f32> = (0..DRAWS).map(draw).collect();
        draws.sort_by(f32::total_cmp);
        for &draw in draws.iter().step_by(100) {
            let share = draws.partition_point(|&other| other <= draw) as f64 / DRAWS as f64;
            let expected = exact(likelihood, outputs.map(f64::from), scale.into(), draw.into()).1;
            // The Kolmogorov-Smirnov bound at the 0.1% level.
            let bound = 1.95 / (DRAWS as f64).sqrt();
            assert!((share - expected).abs() < bound, "{likelihood:?} {outputs:?} at {draw}");
        }
    }
}

#[test]
fn outputs_that_are_not_finite_give_no_finite_draw() {
    for likelihood in [Likelihood::Gaussian, Likelihood::StudentT, Likelihood::NegativeBinomial] {
        for outputs in [[f32::NAN, 0.0, 0.0], [0.0, f32::NAN, 0.0], [f32::INFINITY, 0.0, 0.0]] {
            assert!(
                !likelihood
                    .draw(outputs, 1.0, Guards::USUAL, Key::default().noise(0, 0))
                    .is_finite()
            );
        }
    }
}
