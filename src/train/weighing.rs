//! Weighs a model's members by their forecasts of held-out data.
//!
//! The continuous ranked probability score of a mixture is a quadratic in its weights. Every choice of
//! weights is scored so, and they are averaged by their likelihood under a Dirichlet prior. Few
//! forecasts then leave the prior as it is, and many leave only the best weights.

use std::collections::BTreeMap;

use rayon::prelude::*;
use statrs::function::gamma::ln_gamma;

use crate::floats::add_scaled;
use crate::forecast::{Reduce, Reduction};
use crate::model::Combination;

/// Weights are tried in steps of one over this.
const STEPS: usize = 20;
/// How many errors' worth of evidence one forecast is, in its steps, its peak and its total.
const ERRORS_PER_FORECAST: [f64; 3] = [7.0, 1.0, 1.0];

/// How each member did on one forecast, summed over its steps.
pub(super) struct Outcome {
    /// The series, and the time of the origin.
    series: usize,
    time: i64,
    /// `[members]`: the mean distance of a draw from the truth.
    misses: Vec<f64>,
    /// `[members, members]`: that of two draws from each other.
    distances: Vec<f64>,
    /// How many more of all draws lie below the truth than above it.
    bias: f64,
}

impl Outcome {
    /// Of the steps, of their peak and of their total, since a member can be right at each step and wrong
    /// about how they go together. `paths` is `[members][paths, horizon]`, and `actual` has NaN where
    /// nothing was observed.
    pub(super) fn all(case: (usize, i64), paths: &[Vec<f64>], actual: &[f64]) -> [Self; 3] {
        let of_whole = |reduce| {
            let whole = Reduction { reduce, ..Reduction::default() };
            let rows = whole.rows(std::iter::once(0..actual.len()).collect(), &[], actual);
            let reduced = |paths: &Vec<f64>| {
                paths.chunks(actual.len()).flat_map(|path| rows.of(path)).collect()
            };
            Self::new(case, &Vec::from_iter(paths.iter().map(reduced)), &rows.of_actual(actual))
        };
        [Self::new(case, paths, actual), of_whole(Reduce::Max), of_whole(Reduce::Sum)]
    }

    fn new((series, time): (usize, i64), paths: &[Vec<f64>], actual: &[f64]) -> Self {
        let (members, count) = (paths.len(), (paths[0].len() / actual.len()) as f64);
        let (misses, distances) = (vec![0.0; members], vec![0.0; members * members]);
        let mut sum = Self { series, time, misses, distances, bias: 0.0 };
        for (ahead, &truth) in actual.iter().enumerate().filter(|(_, truth)| !truth.is_nan()) {
            let draws = |paths: &Vec<f64>| {
                Vec::from_iter(paths[ahead..].iter().step_by(actual.len()).copied())
            };
            let draws = Vec::from_iter(paths.iter().map(draws));
            let away = |draws: &[f64], from: f64| {
                draws.iter().map(|draw| (draw - from).abs()).sum::<f64>() / count
            };
            for (one, own) in draws.iter().enumerate() {
                sum.misses[one] += away(own, truth);
                let below =
                    own.iter().map(|&draw| f64::from(draw < truth) - f64::from(draw > truth));
                sum.bias += below.sum::<f64>();
                for (other, theirs) in draws.iter().enumerate().skip(one) {
                    // No draw is paired with itself, and each pair of members stands for both orders.
                    let pairs = if one == other { count - 1.0 } else { count / 2.0 };
                    sum.distances[one * members + other] +=
                        own.iter().map(|&draw| away(theirs, draw)).sum::<f64>() / pairs;
                }
            }
        }
        sum
    }

    fn score(&self, weights: &[f64]) -> f64 {
        let dot = |values: &[f64]| {
            values.iter().zip(weights).map(|(value, weight)| value * weight).sum::<f64>()
        };
        dot(&self.misses)
            - dot(&Vec::from_iter(self.distances.chunks(weights.len()).map(dot))) / 2.0
    }
}

/// The share of `outcomes` that counts as independent, since series that err together count as one.
pub(super) fn independence(outcomes: &[[Outcome; 3]]) -> f64 {
    let mut by_time = BTreeMap::<i64, f64>::new();
    outcomes.iter().for_each(|[one, ..]| *by_time.entry(one.time).or_default() += one.bias);
    let apart: f64 = outcomes.iter().map(|[one, ..]| one.bias.powi(2)).sum();
    // `min` takes no errors at all for independent ones.
    (apart / by_time.values().map(|sum| sum.powi(2)).sum::<f64>()).min(1.0)
}

/// The quantile loss at `levels` of forecasts, over the summed magnitude of what came true. Each is its
/// `[paths, horizon]` and its `[horizon]`.
pub(super) fn quantile_loss<'a>(
    all: impl Iterator<Item = (Vec<f64>, &'a [f64])>,
    levels: &[f64],
) -> Option<f64> {
    let (mut loss, mut size) = (0.0, 0.0);
    for (paths, actual) in all {
        for (ahead, truth) in actual.iter().enumerate().filter(|(_, truth)| !truth.is_nan()) {
            let mut draws = Vec::from_iter(paths[ahead..].iter().step_by(actual.len()).copied());
            draws.sort_by(f64::total_cmp);
            for level in levels {
                let miss = truth - draws[(level * draws.len() as f64) as usize];
                loss += 2.0 * (level * miss).max((level - 1.0) * miss) / levels.len() as f64;
            }
            size += truth.abs();
        }
    }
    Some(loss / size).filter(|loss| loss.is_finite())
}

/// Every way of dealing `steps` to so many `members`.
fn deals(members: usize, steps: usize) -> Vec<Vec<usize>> {
    if members == 1 {
        return vec![vec![steps]];
    }
    let with_last = |last: usize| {
        deals(members - 1, steps - last).into_iter().map(move |rest| [rest, vec![last]].concat())
    };
    (0..=steps).flat_map(with_last).collect()
}

/// Gives the chance of a deal under a Dirichlet-multinomial with these `priors`.
fn chances(priors: &[f64]) -> impl Fn(&[usize]) -> f64 + use<> {
    let ways = |steps: usize, prior: f64| {
        ln_gamma(steps as f64 + prior) - ln_gamma(prior) - ln_gamma(steps as f64 + 1.0)
    };
    let by_steps = |&prior: &f64| Vec::from_iter((0..=STEPS).map(|steps| ways(steps, prior)));
    let (each, all) =
        (Vec::from_iter(priors.iter().map(by_steps)), ways(STEPS, priors.iter().sum()));
    move |deal| (deal.iter().zip(&each).map(|(&steps, own)| own[steps]).sum::<f64>() - all).exp()
}

/// Sets the members' weights by `outcomes`, which are worth so many independent `forecasts`.
pub(super) fn weigh(combination: &mut Combination, outcomes: &[[Outcome; 3]], forecasts: f64) {
    let (count, drift) = (combination.members.len(), combination.drift);
    // The covariates either help or mislead, so clear evidence for them leaves no weight to going without.
    let [trusting, doubting] = [0.0, 1.0].map(|doubt| chances(&combination.priors(doubt)));
    let totals = [0, 1, 2].map(|aspect| pooled(outcomes.iter().map(|one| &one[aspect]), count));
    let posterior = |deal: Vec<usize>| {
        let weights = Vec::from_iter(deal.iter().map(|&steps| steps as f64 / STEPS as f64));
        let prior = ((1.0 - drift) * trusting(&deal) + drift * doubting(&deal)).ln();
        let losses = totals.iter().map(|total| total.score(&weights).max(f64::MIN_POSITIVE).ln());
        let loss: f64 = losses.zip(ERRORS_PER_FORECAST).map(|(loss, errors)| errors * loss).sum();
        (prior - forecasts * loss, weights)
    };
    let all: Vec<_> = deals(count, STEPS).into_par_iter().map(posterior).collect();
    let best = all.iter().map(|(log, _)| *log).fold(f64::MIN, f64::max);
    let mean =
        |place: usize| all.iter().map(|(log, weights)| (log - best).exp() * weights[place]).sum();
    combination.set_weights(&Vec::from_iter((0..count).map(mean)));
}

/// The sum of the `outcomes` of so many members.
fn pooled<'a>(outcomes: impl Iterator<Item = &'a Outcome> + Clone, count: usize) -> Outcome {
    // Each series counts in units of the errors that are made on it, so that no large one decides for
    // all. Those of the best member, where they are near the rest's, let a member's blunder count in full.
    let mut by_series = BTreeMap::<usize, (f64, Vec<f64>)>::new();
    for one in outcomes.clone() {
        let (cases, misses) = by_series.entry(one.series).or_insert((0.0, vec![0.0; count]));
        *cases += 1.0;
        misses.iter_mut().zip(&one.misses).for_each(|(sum, miss)| *sum += miss);
    }
    let (misses, distances) = (vec![0.0; count], vec![0.0; count * count]);
    let mut sum = Outcome { series: 0, time: 0, misses, distances, bias: 0.0 };
    for one in outcomes {
        let (cases, misses) = &by_series[&one.series];
        let [best, worst] =
            [f64::min, f64::max].map(|pick| misses.iter().copied().fold(misses[0], pick));
        let weight = if worst.is_normal() { cases / best.max(worst / STEPS as f64) } else { 0.0 };
        add_scaled(&mut sum.misses, weight, &one.misses);
        add_scaled(&mut sum.distances, weight, &one.distances);
    }
    sum
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::MemberName;
    use crate::random::Key;

    fn normal(stream: u64, index: usize) -> f64 {
        Key::default().child(stream).noise(0, index).normal().into()
    }

    /// One member is right and the other a deviation too high. Series share this much of their errors.
    fn outcomes(shared: f64) -> Vec<[Outcome; 3]> {
        let outcome = |case: usize| {
            let draws = |member: u64| {
                (0..32).map(|path| member as f64 + normal(member, 32 * case + path)).collect()
            };
            let truth =
                shared * normal(2, case / 100) + (1.0 - shared * shared).sqrt() * normal(3, case);
            Outcome::all((0, case as i64 / 100), &[draws(0), draws(1)], &[truth])
        };
        (0..2000).map(outcome).collect()
    }

    #[test]
    fn evidence_moves_the_weights_from_the_prior_to_the_better_member() {
        let weights = [0.0, 1.0, 100.0].map(|forecasts| {
            let mut combination =
                Combination::new(&[MemberName::Network, MemberName::Pretrained], [1; 2], 9, 0.0);
            weigh(&mut combination, &outcomes(0.0), forecasts);
            combination.weight(MemberName::Network)
        });
        assert!(
            (weights[0] - 0.5).abs() < 1e-9
                && (0.55..0.8).contains(&weights[1])
                && weights[2] > 0.9,
            "{weights:?}"
        );
    }

    #[test]
    fn drifting_covariates_are_doubted_only_until_later_data_speaks_for_them() {
        let weight = |drift, forecasts| {
            let names = [MemberName::Network, MemberName::NoCovariates];
            let mut combination = Combination::new(&names, [1; 2], 9, drift);
            weigh(&mut combination, &outcomes(0.0), forecasts);
            combination.weight(MemberName::NoCovariates)
        };
        let [quick, drifting, proven] = [weight(0.0, 0.0), weight(0.8, 0.0), weight(0.8, 25.0)];
        assert!(quick == 0.0 && drifting > 0.35 && proven < 0.1, "{quick} {drifting} {proven}");
    }

    #[test]
    fn series_that_err_together_count_as_one() {
        let [apart, together] = [0.0, 1.0].map(|shared| {
            let mut all = outcomes(shared);
            let mean = all.iter().map(|one| one[0].bias).sum::<f64>() / all.len() as f64;
            all.iter_mut().for_each(|one| one[0].bias -= mean);
            independence(&all)
        });
        assert!(apart > 0.6 && together < 0.012, "{apart} {together}");
    }
}
