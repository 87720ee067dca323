//! Draws one step of a tile's paths: `Likelihood::draw`, for all lanes at once.

use super::elementary::{cos_turns, exp_m1, ln, softplus};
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
