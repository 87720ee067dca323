//! How far each covariate is trusted, and by how many steps a past-only one leads the target.
//!
//! Two drifting series correlate by chance, so both the target and the covariate are first reduced
//! to their surprises: what their own past didn't foretell. The evidence that one explains the other
//! is a Bayes factor. That is the same as forecasting each step with a coefficient that was fitted
//! on the steps before it, and comparing the forecasts' likelihood with that of going without.

use std::collections::BTreeMap;

use rayon::prelude::*;
use statrs::function::erf::erf_inv;

use super::{Column, Input};
use crate::panel::{Panel, Role, Series};
use crate::time::WEEK;

/// The odds that a covariate helps, before any evidence. A useless one can do great harm, and a
/// useful one soon shows it.
const PRIOR_ODDS: f64 = 0.05;
/// The steps that are read, of evenly spaced series.
const MOST_ROWS: usize = 50_000;
const LONGEST_LEAD: usize = 400;
/// A known covariate's effect may come this many steps late.
const LONGEST_DELAY: usize = 7;
/// The labels of a category that are tried, in their order.
const MOST_LABELS: u32 = 32;
/// The size of a usual surprise follows the last this many.
const VOLATILITY_STEPS: f64 = 20.0;

/// One series' surprises.
struct Target<'a> {
    series: &'a Series,
    first: usize,
    /// What a season and the step before leave of each change, as normal scores; 0 where unknown.
    scores: Vec<f64>,
    /// What each surprise was divided by, relative to the mean; infinite where it is unknown.
    scales: Vec<f64>,
    season: usize,
    autocorrelation: f64,
    /// For each step, a number that all series have at that time.
    times: Vec<usize>,
}

/// The targets of a sample of a panel's series.
pub(crate) struct Evidence<'a> {
    targets: Vec<Target<'a>>,
    times: usize,
    /// The mean correlation between two series' surprises.
    shared: f64,
    longest_lead: usize,
}

fn dot(first: &[f64], second: &[f64]) -> f64 {
    first.iter().zip(second).map(|(a, b)| a * b).sum()
}

/// The changes from step to step, less their mean on that step of the `season`. NaN is unknown.
fn changes(values: &[f64], season: usize) -> Vec<f64> {
    let steps = values.windows(2).map(|pair| pair[1] - pair[0]);
    let mut changes: Vec<f64> = [f64::NAN].into_iter().chain(steps).collect();
    for phase in 0..season {
        let known = changes.iter().skip(phase).step_by(season).filter(|step| !step.is_nan());
        let (sum, count) = known.fold((0.0, 0.0), |(sum, count), step| (sum + step, count + 1.0));
        changes.iter_mut().skip(phase).step_by(season).for_each(|step| *step -= sum / count);
    }
    changes
}

/// Takes out of each change what the one before it foretells.
fn whiten(changes: &mut [f64], autocorrelation: f64) {
    for t in (1..changes.len()).rev() {
        changes[t] -= if changes[t - 1].is_nan() { 0.0 } else { autocorrelation * changes[t - 1] };
    }
}

/// The standard normal's quantile at each value's rank, so that no outlier counts for much.
fn normal_scores(values: &[f64]) -> Vec<f64> {
    let mut order = Vec::from_iter((0..values.len()).filter(|&t| values[t].is_finite()));
    order.sort_by(|&a, &b| values[a].total_cmp(&values[b]));
    let (mut scores, mut below) = (vec![0.0; values.len()], 0);
    for tied in order.chunk_by(|&a, &b| values[a] == values[b]) {
        let share = (2 * below + tied.len()) as f64 / order.len() as f64;
        tied.iter().for_each(|&t| scores[t] = std::f64::consts::SQRT_2 * erf_inv(share - 1.0));
        below += tied.len();
    }
    scores
}

impl<'a> Target<'a> {
    fn new(series: &'a Series, seasons: [usize; 2]) -> Self {
        let first = series.values.len().saturating_sub(MOST_ROWS);
        let is_closed =
            |t: usize| series.available().is_some_and(|flags| flags.at(t as i64) == 0.0);
        let value = |t| if is_closed(t) { f64::NAN } else { series.values[t] };
        let values = Vec::from_iter((first..series.values.len()).map(value));
        // A season of few cycles would take up most of any effect.
        let season = seasons.into_iter().find(|season| 4 * season <= values.len()).unwrap_or(1);
        let mut surprises = changes(&values, season);
        let known =
            Vec::from_iter(surprises.iter().map(|&step| if step.is_nan() { 0.0 } else { step }));
        let autocorrelation = dot(&known[1..], &known) / dot(&known, &known).max(f64::MIN_POSITIVE);
        whiten(&mut surprises, autocorrelation);
        let usual = known.iter().map(|step| step.abs()).sum::<f64>() / known.len() as f64;
        let (mut recent, mut scales) = (usual, Vec::new());
        for surprise in &mut surprises {
            // The floor keeps a quiet stretch from making much of what follows it.
            let scale = recent + usual / VOLATILITY_STEPS;
            if surprise.is_nan() || usual == 0.0 {
                scales.push(f64::INFINITY);
            } else {
                recent += (surprise.abs() - recent) / VOLATILITY_STEPS;
                scales.push(scale / usual);
            }
            *surprise /= scale;
        }
        let scores = normal_scores(&surprises);
        Self { series, first, scores, scales, season, autocorrelation, times: Vec::new() }
    }

    /// The surprises of each shape that `input` may act through: a real and its distance from the
    /// mean, or each label of a category.
    fn regressors(&self, input: &Input) -> Vec<Vec<f64>> {
        let positions = self.first as i64..self.series.values.len() as i64;
        let column = Column::new(input, self.series, positions.clone(), None);
        let shapes: Vec<Vec<f64>> = if input.role.is_categorical() {
            let (categories, labels) = (column.categories(positions), input.labels.len() as u32);
            let flags = |label| categories.iter().map(|&one| f64::from(one == label)).collect();
            (1..=labels.min(MOST_LABELS)).map(flags).collect()
        } else {
            let values = Vec::from_iter(column.standardised(positions).into_iter().map(f64::from));
            vec![values.iter().map(|value| value.abs()).collect(), values]
        };
        let surprises = |shape: Vec<f64>| {
            let mut surprises = changes(&shape, self.season);
            whiten(&mut surprises, self.autocorrelation);
            // What the season explains leaves rounding errors, which are no evidence.
            surprises.into_iter().map(|step| if step.abs() > 1e-6 { step } else { 0.0 }).collect()
        };
        shapes.into_iter().map(surprises).collect()
    }
}

/// The log Bayes factor for a coefficient with this `score`, whose `variance` is that with no
/// effect. Its prior holds as much information as one of the `steps`.
fn log_bayes_factor(score: f64, variance: f64, steps: usize) -> f64 {
    let steps = steps as f64;
    if variance > 0.0 {
        (score * score / variance * steps / (1.0 + steps) - steps.ln_1p()) / 2.0
    } else {
        -steps.ln_1p() / 2.0
    }
}

/// A mean of Bayes factors is a Bayes factor, however they depend on each other.
fn log_mean(logs: &[f64]) -> f64 {
    let most = logs.iter().copied().fold(f64::MIN, f64::max);
    most + (logs.iter().map(|log| (log - most).exp()).sum::<f64>() / logs.len().max(1) as f64).ln()
}

impl<'a> Evidence<'a> {
    pub(crate) fn new(panel: &'a Panel, horizon: usize, seasonality: usize) -> Self {
        let seasons = [panel.freq().steps_in(WEEK).unwrap_or(seasonality), seasonality];
        let rows: usize = panel.series().iter().map(|one| one.values.len().min(MOST_ROWS)).sum();
        let sample = panel.series().par_iter().step_by(rows.div_ceil(MOST_ROWS));
        let mut targets: Vec<Target> = sample.map(|series| Target::new(series, seasons)).collect();
        // For each time: its number, and the sums of the scores and of their squares.
        let (mut sums, mut counts) = (BTreeMap::<i64, (usize, f64, f64)>::new(), Vec::new());
        for target in &mut targets {
            for (position, score) in (target.first as i64..).zip(&target.scores) {
                let (timeline, next) = (&target.series.timeline, sums.len());
                let time = timeline.units_at(position).div_euclid(timeline.freq.count);
                let (number, sum, squares) = sums.entry(time).or_insert((next, 0.0, 0.0));
                (*sum, *squares) = (*sum + score, *squares + score * score);
                target.times.push(*number);
                counts.resize(counts.len().max(*number + 1), 0.0);
                counts[*number] += f64::from(*score != 0.0);
            }
        }
        let products: f64 = sums.values().map(|(_, sum, squares)| sum * sum - squares).sum();
        let pairs: f64 = counts.iter().map(|count| count * (count - 1.0)).sum();
        let shared = (products / pairs.max(1.0)).clamp(0.0, 1.0);
        let longest_lead = (2 * horizon).max(4 * seasonality).min(LONGEST_LEAD);
        Self { targets, times: sums.len(), shared, longest_lead }
    }

    /// That `regressors`, one for each target, explain it `lead` steps later: in all series alike,
    /// or in any one of them.
    fn of_lead(&self, regressors: &[&[f64]], lead: usize) -> f64 {
        let (mut by_time, mut alone) = (vec![0.0; self.times], Vec::new());
        let (mut all_score, mut all_squares) = (0.0, 0.0);
        for (target, regressor) in self.targets.iter().zip(regressors) {
            let (mut score, mut squares) = (0.0, 0.0);
            for (t, surprise) in (lead..target.scores.len()).zip(*regressor) {
                let x = surprise / target.scales[t];
                (score, squares) = (score + x * target.scores[t], squares + x * x);
                by_time[target.times[t]] += x;
            }
            alone.push(log_bayes_factor(score, squares, target.scores.len()));
            (all_score, all_squares) = (all_score + score, all_squares + squares);
        }
        // Where series share both the covariate and their surprises, they count as one.
        let variance = (1.0 - self.shared) * all_squares + self.shared * dot(&by_time, &by_time);
        log_mean(&[log_bayes_factor(all_score, variance, self.times), log_mean(&alone)])
    }

    /// Sets the trust, and the lead, of a covariate that changes with time.
    pub(crate) fn judge(&self, input: &mut Input) {
        let all: Vec<Vec<Vec<f64>>> =
            self.targets.par_iter().map(|one| one.regressors(input)).collect();
        let of_lead = |lead: usize| {
            let of_shape = |shape: usize| {
                self.of_lead(&Vec::from_iter(all.iter().map(|shapes| &*shapes[shape])), lead)
            };
            log_mean(&Vec::from_iter((0..all[0].len()).map(of_shape)))
        };
        let longest = if input.role.is_past() { self.longest_lead } else { LONGEST_DELAY };
        let leads: Vec<f64> = (0..=longest).into_par_iter().map(of_lead).collect();
        let log_odds = PRIOR_ODDS.ln() + log_mean(&[leads[0], log_mean(&leads[1..])]);
        input.trust = 1.0 / (1.0 + (-log_odds).exp());
        if input.role == Role::PastReal {
            let best = (0..=longest).max_by(|&a, &b| leads[a].total_cmp(&leads[b]));
            input.lead = if input.is_trusted() { best.unwrap_or(1).max(1) } else { 0 };
        }
    }
}
