//! How the series' errors move together. Each series' paths are drawn by themselves, so without
//! this their sum would be far too sure.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use statrs::function::erf::erf_inv;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::panel::{Role, Series};
use crate::random::Key;

pub(crate) const FACTORS: usize = 8;
/// A category's mean loadings count half when they rest on this many series.
const HALF_TRUST: f32 = 2.0;

/// The correlation of a series' errors with each factor.
pub(crate) type Loadings = [f32; FACTORS];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ErrorCorrelation {
    /// By the hash of the id, for the series that were measured.
    of_series: BTreeMap<u64, Loadings>,
    /// Any other series gets the mean of those in its group or, failing that, the mean of all plus what its categories and the parts of its id add.
    mean: Loadings,
    of_traits: BTreeMap<u64, Loadings>,
    /// For each factor, the share of its variance that lasts through a horizon.
    persistence: Loadings,
    /// The factors explain no more of a series' variance than this, so that its paths still differ.
    most_shared: f32,
    /// The measured odds of shared to unshared variance are multiplied by this.
    odds: f32,
}

/// Hashes of what a series has in common with some others.
fn traits(series: &Series) -> impl Iterator<Item = u64> {
    let parts = series.id.iter().flat_map(|id| (0..).zip(id.parts()));
    let categories = series.covariates.iter().filter(|covariate| covariate.role == Role::StaticCat);
    let labelled = categories
        .filter_map(|one| Some((xxh3_64_with_seed(one.name.as_bytes(), 0), one.label(one.at(0))?)));
    parts.chain(labelled).map(|(column, text)| xxh3_64_with_seed(text.as_bytes(), column))
}

fn add(sum: &mut Loadings, more: &Loadings, weight: f32) {
    sum.iter_mut().zip(more).for_each(|(sum, more)| *sum += weight * more);
}

fn mean_of(all: &[Loadings]) -> Loadings {
    let mut mean = Loadings::default();
    all.iter().for_each(|loadings| add(&mut mean, loadings, 1.0 / all.len() as f32));
    mean
}

/// The indices of `values` from the least up, with `ties` deciding between equal ones.
fn order(values: &[f64], ties: &[f64]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..values.len()).collect();
    order.sort_unstable_by(|&a, &b| {
        values[a].total_cmp(&values[b]).then(ties[a].total_cmp(&ties[b]))
    });
    order
}

/// The factors' values on every path, which all series of one origin share.
pub(crate) struct Shocks {
    /// `[steps][paths]`.
    values: Vec<Vec<Loadings>>,
    /// The standard normal's quantiles at the middle of each path's rank.
    normal_scores: Vec<f64>,
    key: Key,
}

impl ErrorCorrelation {
    pub(crate) fn new(measured: &[(&Series, Loadings)], persistence: Loadings, odds: f32) -> Self {
        let mean = mean_of(&Vec::from_iter(measured.iter().map(|&(_, loadings)| loadings)));
        let mut sums = BTreeMap::<u64, (Loadings, f32)>::new();
        for (series, loadings) in measured {
            for hash in traits(series) {
                let (sum, count) = sums.entry(hash).or_default();
                add(sum, loadings, 1.0);
                add(sum, &mean, -1.0);
                *count += 1.0;
            }
        }
        let shared = sums.into_iter().filter(|(_, (_, count))| *count > 1.0);
        let of_traits =
            shared.map(|(hash, (sum, count))| (hash, sum.map(|sum| sum / (count + HALF_TRUST))));
        let of_series =
            measured.iter().filter_map(|(series, loadings)| Some((series.id_hash()?, *loadings)));
        Self {
            of_series: of_series.collect(),
            mean,
            of_traits: of_traits.collect(),
            persistence,
            most_shared: 0.98,
            odds,
        }
    }

    fn measured(&self, series: &Series) -> Option<Loadings> {
        self.of_series.get(&series.id_hash()?).copied()
    }

    /// The mean loadings of those of a group's `members` that were measured, if several were.
    pub(crate) fn of_group<'a>(
        &self,
        members: impl Iterator<Item = &'a Series>,
    ) -> Option<Loadings> {
        let all = Vec::from_iter(members.filter_map(|one| self.measured(one)));
        (all.len() as f32 > HALF_TRUST).then(|| mean_of(&all))
    }

    fn loadings(&self, series: &Series, of_group: Option<Loadings>) -> Loadings {
        self.measured(series).or(of_group).unwrap_or_else(|| {
            let mut sum = self.mean;
            traits(series)
                .filter_map(|hash| self.of_traits.get(&hash))
                .for_each(|more| add(&mut sum, more, 1.0));
            sum
        })
    }

    pub(crate) fn shocks(&self, key: Key, steps: usize, paths: usize) -> Shocks {
        let keys: [Key; FACTORS] = std::array::from_fn(|factor| key.child(factor as u64));
        let draws = |path: usize, step: usize| keys.map(|key| key.noise(path, step).normal());
        let lasting: Vec<Loadings> = (0..paths).map(|path| draws(path, 0)).collect();
        let value = |path: usize, step: usize| {
            let fleeting = draws(path, 1 + step);
            std::array::from_fn(|factor| {
                let share = self.persistence[factor];
                share.sqrt() * lasting[path][factor] + (1.0 - share).sqrt() * fleeting[factor]
            })
        };
        let score = |rank: usize| {
            std::f64::consts::SQRT_2 * erf_inv((2 * rank + 1) as f64 / paths as f64 - 1.0)
        };
        Shocks {
            values: (0..steps)
                .map(|step| (0..paths).map(|path| value(path, step)).collect())
                .collect(),
            normal_scores: (0..paths).map(score).collect(),
            key: key.child(FACTORS as u64),
        }
    }

    /// Deals one step's `draws` of `series` out to the paths again, so that they follow the shocks
    /// as far as its errors did, and for the rest keep their own order. No quantile changes.
    pub(crate) fn couple(
        &self,
        series: &Series,
        of_group: Option<Loadings>,
        shocks: &Shocks,
    ) -> impl Fn(usize, &[f64]) -> Vec<f64> {
        let (loadings, key) =
            (self.loadings(series, of_group), shocks.key.child(series.fingerprint(&series.values)));
        let ties: Vec<f64> =
            (0..shocks.normal_scores.len()).map(|path| key.uniform(path as u64)).collect();
        move |step, draws| {
            let by_size = order(draws, &ties);
            let sorted: Vec<f64> = by_size.iter().map(|&path| draws[path]).collect();
            // Draws that are far from normal, as rare sales are, need more to show the same correlation.
            let strength = normality(&sorted, &shocks.normal_scores).recip() as f32;
            let size = loadings
                .iter()
                .map(|loading| loading * loading)
                .sum::<f32>()
                .max(f32::MIN_POSITIVE);
            let measured = (size * strength * strength).min(self.most_shared);
            let shared = self.odds * measured / (self.odds * measured + 1.0 - measured);
            let shared = shared.min(self.most_shared);
            let mut latent = vec![0.0; draws.len()];
            for (&path, score) in by_size.iter().zip(&shocks.normal_scores) {
                let common: f32 = loadings
                    .iter()
                    .zip(shocks.values[step][path])
                    .map(|(loading, shock)| loading * shock)
                    .sum();
                latent[path] = f64::from((shared / size).sqrt() * common)
                    + f64::from(1.0 - shared).sqrt() * score;
            }
            let mut coupled = vec![0.0; draws.len()];
            order(&latent, &ties)
                .into_iter()
                .zip(sorted)
                .for_each(|(path, draw)| coupled[path] = draw);
            coupled
        }
    }
}

/// The correlation of `sorted` draws with the normal's `scores`; 1 if they are all alike.
fn normality(sorted: &[f64], scores: &[f64]) -> f64 {
    let mean = sorted.iter().sum::<f64>() / sorted.len() as f64;
    let squares: f64 = sorted.iter().map(|draw| (draw - mean).powi(2)).sum();
    let products: f64 = sorted.iter().zip(scores).map(|(draw, score)| (draw - mean) * score).sum();
    let correlation =
        products / (squares * scores.iter().map(|score| score * score).sum::<f64>()).sqrt();
    if correlation > 0.0 { correlation.min(1.0) } else { 1.0 }
}
