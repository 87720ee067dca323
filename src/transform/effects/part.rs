//! One stretch of one series in a regression. Parts are worked on side by side.

use crate::floats::add_scaled;
use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use super::baseline::Baseline;
use super::regression::{Design, Link, Rules, Score};
use super::terms::{Steps, Term};

/// Rows that follow each other, and have the same day and the same indicators.
pub(super) struct Run {
    pub(super) rows: std::ops::Range<usize>,
    pub(super) day: i64,
    /// Its places in the part's `terms`.
    pub(super) terms: std::ops::Range<usize>,
    /// Of the day and the terms. Runs of any part that share it make up one cell.
    pub(super) hash: u64,
    pub(super) cell: usize,
}

/// Arrays are `[rows]`.
pub(super) struct Part {
    link: Link,
    rules: Rules,
    /// In the series' unit. NaN is missing.
    values: Vec<f64>,
    effects: Vec<f64>,
    baseline: Baseline,
    /// With a log link, both are over the local level.
    targets: Vec<f64>,
    fitted: Vec<f64>,
    robustness: Vec<f64>,
    /// Zero where a value is missing.
    weights: Vec<f64>,
    /// The design's columns, and then the same less their own level and season.
    columns: Vec<Vec<f64>>,
    pub(super) centred: Vec<Vec<f64>>,
    /// The number of the first row's block of time, and the rows of that block before it.
    first_block: (i64, usize),
    pub(super) runs: Vec<Run>,
    pub(super) terms: Vec<Term>,
}

/// The sums of the products of neighbours, and of the squares.
pub(super) fn lag_products(values: &[f64]) -> [f64; 2] {
    [values.windows(2).map(|pair| pair[0] * pair[1]).sum(), values.iter().map(|x| x * x).sum()]
}

impl Part {
    /// `effects` are those that are known already.
    pub(super) fn new(
        design: &Design,
        link: Link,
        steps: &Steps,
        values: Vec<f64>,
        effects: Vec<f64>,
    ) -> Self {
        let (len, timeline) = (values.len(), steps.view.timeline());
        let season =
            if len >= design.rules.fewest_cycles * design.season { design.season } else { 1 };
        let columns: Vec<_> =
            steps.columns(design.columns.iter().copied(), link == Link::Log).collect();
        let centre = |column: &Vec<f64>| {
            let if_observed = |(x, value): (&f64, &f64)| if value.is_nan() { f64::NAN } else { *x };
            let known: Vec<f64> = column.iter().zip(&values).map(if_observed).collect();
            let baseline = Baseline::additive(&known, design.width, season);
            let parts = known.iter().zip(&baseline.level).zip(baseline.season.iter().cycle());
            parts
                .map(|((x, level), season)| if x.is_nan() { 0.0 } else { x - level - season })
                .collect()
        };
        let first_step = timeline.units_at(steps.positions.start).div_euclid(timeline.freq.count);
        let block = design.block as i64;
        let mut part = Self {
            link,
            rules: design.rules,
            effects,
            baseline: Baseline::new(len, design.width, season, f64::from(link == Link::Log)),
            targets: vec![0.0; len],
            fitted: vec![0.0; len],
            robustness: values.iter().map(|value| f64::from(!value.is_nan())).collect(),
            weights: vec![0.0; len],
            centred: columns.iter().map(centre).collect(),
            columns,
            values,
            first_block: (first_step.div_euclid(block), first_step.rem_euclid(block) as usize),
            runs: Vec::new(),
            terms: Vec::new(),
        };
        if design.has_indicators {
            part.list_runs(steps, design.has_dates);
        }
        part.refresh();
        part
    }

    fn list_runs(&mut self, steps: &Steps, with_dates: bool) {
        let mut rows = 0..self.values.len();
        steps.indicators(with_dates, |day, terms| {
            let Some(row) = rows.next().filter(|&row| !self.values[row].is_nan()) else { return };
            let hash = FixedState::default().hash_one((day, terms));
            match self.runs.last_mut() {
                Some(run) if run.hash == hash => run.rows.end = row + 1,
                _ => {
                    let places = self.terms.len()..self.terms.len() + terms.len();
                    self.terms.extend(terms);
                    self.runs.push(Run { rows: row..row + 1, day, terms: places, hash, cell: 0 });
                }
            }
        });
    }

    /// The weighted products of each centred column with those up to it, and then the weighted
    /// square of the column as it was given.
    pub(super) fn products(&self) -> Vec<f64> {
        let product = |first: &[f64], second: &[f64]| -> f64 {
            self.weights.iter().zip(first).zip(second).map(|((weight, a), b)| weight * a * b).sum()
        };
        let of_column = |(index, (centred, column)): (usize, (&Vec<f64>, &Vec<f64>))| {
            let earlier: Vec<f64> =
                self.centred[..=index].iter().map(|other| product(centred, other)).collect();
            earlier.into_iter().chain([product(column, column)])
        };
        self.centred.iter().zip(&self.columns).enumerate().flat_map(of_column).collect()
    }

    /// Replaces the centred columns with their sums by each of `recipes`.
    pub(super) fn mix(&mut self, recipes: &[&[f64]]) {
        let mixed = |recipe: &&[f64]| {
            let mut sum = vec![0.0; self.values.len()];
            recipe.iter().zip(&self.centred).for_each(|(&share, x)| add_scaled(&mut sum, share, x));
            sum
        };
        self.centred = recipes.iter().map(mixed).collect();
    }

    /// How much a fitted value moves with its effect, which is also in step with its variance.
    fn slope(&self, row: usize) -> f64 {
        if self.link == Link::Log { self.fitted[row] } else { 1.0 }
    }

    /// Of a term whose value at each of `rows` is `x`.
    pub(super) fn score(&self, rows: std::ops::Range<usize>, x: impl Fn(usize) -> f64) -> Score {
        rows.fold(Score::default(), |sum, row| Score {
            score: sum.score + x(row) * self.weights[row] * (self.targets[row] - self.fitted[row]),
            information: sum.information + x(row).powi(2) * self.weights[row] * self.slope(row),
        })
    }

    /// A centred column's score in each block of time, with the block's number.
    pub(super) fn block_scores(&self, column: usize, block: usize) -> Vec<(i64, Score)> {
        let ((first, before), len) = (self.first_block, self.values.len());
        let rows = |start: usize| start.saturating_sub(before)..len.min(start + block - before);
        let starts = (0..len + before).step_by(block);
        (first..)
            .zip(starts.map(|start| self.score(rows(start), |row| self.centred[column][row])))
            .collect()
    }

    pub(super) fn residual_products(&self) -> [f64; 2] {
        let residual = |row: usize| self.weights[row] * (self.targets[row] - self.fitted[row]);
        lag_products(&Vec::from_iter((0..self.values.len()).map(residual)))
    }

    /// Moves the fitted values along a centred column.
    pub(super) fn shift(&mut self, column: usize, change: f64) {
        for (fitted, x) in self.fitted.iter_mut().zip(&self.centred[column]) {
            *fitted = if self.link == Link::Log {
                *fitted * (change * x).exp()
            } else {
                *fitted + change * x
            };
        }
    }

    /// Takes in a round's changes to the columns' coefficients and to the cells' effects.
    pub(super) fn update(&mut self, columns: &[f64], cells: &[f64]) {
        for (column, &change) in self.columns.iter().zip(columns) {
            add_scaled(&mut self.effects, change, column);
        }
        for run in &self.runs {
            self.effects[run.rows.clone()].iter_mut().for_each(|effect| *effect += cells[run.cell]);
        }
        self.refresh();
    }

    /// Fits the baseline to the effects so far, and weighs the rows anew.
    fn refresh(&mut self) {
        let Self { values, effects, baseline, robustness, targets, fitted, .. } = self;
        if self.link == Link::Log {
            let factors: Vec<f64> = effects.iter().map(|effect| effect.exp()).collect();
            baseline.improve_multiplicative(|t| values[t], |t| factors[t], |t| robustness[t]);
            for (t, season) in (0..values.len()).zip(baseline.season.iter().cycle()) {
                targets[t] = values[t] / baseline.level[t].max(0.0);
                fitted[t] = season.max(0.0) * factors[t];
            }
        } else {
            baseline.improve_additive(|t| values[t] - effects[t], |t| robustness[t]);
            for (t, season) in (0..values.len()).zip(baseline.season.iter().cycle()) {
                (targets[t], fitted[t]) = (values[t], baseline.level[t] + season + effects[t]);
            }
        }
        self.weigh();
    }

    /// Each series counts by the inverse of its noise's variance.
    fn weigh(&mut self) {
        let distance = |row: usize| {
            (self.targets[row] - self.fitted[row]).abs()
                / self.slope(row).max(self.rules.least_factor).sqrt()
        };
        let distances: Vec<f64> = (0..self.values.len()).map(distance).collect();
        let known = || distances.iter().filter(|distance| distance.is_finite());
        let (sum, count) = (known().sum::<f64>(), known().count() as f64);
        // A Gaussian's standard deviation is 1.25 times its mean absolute one.
        let limit = self.rules.huber_limit * 1.25 * sum / count;
        let squares: f64 = known().map(|distance| distance.min(limit).powi(2)).sum();
        let noise = (squares / count).sqrt().max(self.rules.least_noise);
        // A constant series fits exactly, and has nothing to say.
        let says_nothing = sum <= f64::EPSILON.sqrt() * count;
        for (row, distance) in distances.iter().enumerate() {
            if distance.is_finite() && !says_nothing {
                self.robustness[row] = (self.rules.huber_limit * noise / distance).min(1.0);
                self.weights[row] = self.robustness[row] / noise.powi(2);
            } else {
                (self.targets[row], self.fitted[row], self.weights[row]) = (0.0, 0.0, 0.0);
            }
        }
    }
}
