//! Fits effects to what a local level and a season leave of some series, and keeps of each only as
//! much as recurs across separate stretches of time.
//!
//! With a log link this is quasi-Poisson regression, which takes zeros and keeps means right.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::{HashMap, HashMapExt};
use serde::{Deserialize, Serialize};

use super::terms::{Steps, Term};
use crate::features::baseline::Baseline;

const ROUNDS: usize = 8;
/// Residuals beyond this many standard deviations count as if they were that far (Huber's weights).
const HUBER_LIMIT: f64 = 4.0;
/// As a share of a series' level or unit. Without it, an exact fit would get infinite weight.
const LEAST_NOISE: f64 = 1e-4;
/// A term is dropped if the baseline and the terms before it leave less of its variance than this.
const LEAST_NEW_SHARE: f64 = 1e-4;
/// A term that nobody asked for must have been seen on this many days.
pub(super) const FEWEST_OCCURRENCES: usize = 3;
/// The lowest factor of one indicator, which stands for "closed".
const LEAST_FACTOR: f64 = 0.01;

/// Effects multiply a series that is never negative, and are added to any other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Link {
    Log,
    Identity,
}

/// What is fitted, and beside which baseline.
pub(super) struct Design {
    pub(super) columns: Vec<Term>,
    pub(super) has_indicators: bool,
    pub(super) has_unasked: bool,
    /// The steps in the moving mean, and in the season.
    pub(super) width: usize,
    pub(super) season: usize,
    /// The steps in a stretch whose errors may hang together.
    pub(super) block: usize,
}

/// One series' part in a fit.
pub(super) struct Sample<'a> {
    pub(super) steps: Steps<'a>,
    /// In the series' unit. NaN is missing.
    pub(super) values: Vec<f64>,
    /// The effects that are known already.
    pub(super) effects: Vec<f64>,
}

/// A column, made orthogonal to the baseline and to the columns before it.
struct Component {
    term: Term,
    /// `[rows]`.
    orthogonal: Vec<f64>,
    /// How much of each column it is made of.
    recipe: Vec<f64>,
    autocorrelation: f64,
    coefficient: f64,
}

struct Indicator {
    term: Term,
    /// Sorted by day.
    rows: Vec<usize>,
    coefficient: f64,
}

/// Arrays are `[rows]`: the samples' steps, one after the other.
struct Fit {
    link: Link,
    spans: Vec<Range<usize>>,
    baselines: Vec<Baseline>,
    values: Vec<f64>,
    effects: Vec<f64>,
    /// Numbers from 0, which series share.
    days: Vec<usize>,
    blocks: Vec<usize>,
    /// With a log link, both are over the local level.
    targets: Vec<f64>,
    fitted: Vec<f64>,
    robustness: Vec<f64>,
    /// Zero where a value is missing.
    weights: Vec<f64>,
}

/// The effects that `samples` show beyond those that are known, without the zeros.
pub(super) fn fit(design: &Design, link: Link, samples: &[Sample]) -> Vec<(Term, f64)> {
    let mut fit = Fit::new(design, link, samples);
    let mut indicators = fit.indicators(design, samples);
    if indicators.is_empty() && design.columns.is_empty() {
        return Vec::new();
    }
    let column = |&term: &Term| -> Vec<f64> {
        samples.iter().flat_map(|sample| sample.steps.column(term, link == Link::Log)).collect()
    };
    let columns: Vec<Vec<f64>> = design.columns.iter().map(column).collect();
    fit.refresh();
    let mut components = fit.components(design, &columns);
    let mut coefficients = vec![0.0; columns.len()];
    for _ in 0..ROUNDS {
        let before = coefficients.clone();
        let autocorrelation = autocorrelation(&fit.scores());
        let mut has_moved = false;
        for component in &mut components {
            let change = fit.improve_component(component, autocorrelation);
            add_scaled(&mut coefficients, change, &component.recipe);
            has_moved |= change != 0.0;
        }
        for ((column, now), before) in columns.iter().zip(&coefficients).zip(before) {
            add_scaled(&mut fit.effects, now - before, column);
        }
        let dispersion = fit.daily_dispersion();
        for indicator in &mut indicators {
            has_moved |= fit.improve_indicator(indicator, dispersion) != 0.0;
        }
        if !has_moved {
            break;
        }
        fit.refresh();
    }
    let indicators = indicators.iter().map(|indicator| (indicator.term, indicator.coefficient));
    let all = design.columns.iter().copied().zip(coefficients).chain(indicators);
    all.filter(|(_, coefficient)| coefficient.is_normal()).collect()
}

impl Fit {
    fn new(design: &Design, link: Link, samples: &[Sample]) -> Self {
        let (mut spans, mut days, mut blocks) = (Vec::new(), Vec::new(), Vec::new());
        let (mut day_numbers, mut block_numbers) = (HashMap::new(), HashMap::new());
        let number = |known: &mut HashMap<i64, usize>, key| {
            let next = known.len();
            *known.entry(key).or_insert(next)
        };
        for Sample { steps, .. } in samples {
            let (timeline, first) = (&steps.series.timeline, days.len());
            let block_length = design.block as i64 * timeline.freq.count;
            for position in steps.positions.clone() {
                days.push(number(&mut day_numbers, timeline.day(position)));
                let block = timeline.units_at(position).div_euclid(block_length);
                blocks.push(number(&mut block_numbers, block));
            }
            spans.push(first..days.len());
        }
        let values: Vec<f64> = samples.iter().flat_map(|own| own.values.iter().copied()).collect();
        let neutral = if link == Link::Log { 1.0 } else { 0.0 };
        let baseline = |span: &Range<usize>| {
            // A season of few cycles would take up most of any effect.
            let season = if span.len() >= 3 * design.season { design.season } else { 1 };
            Baseline::new(span.len(), design.width, season, neutral)
        };
        Self {
            link,
            baselines: spans.iter().map(baseline).collect(),
            spans,
            effects: samples.iter().flat_map(|own| own.effects.iter().copied()).collect(),
            days,
            blocks,
            targets: vec![0.0; values.len()],
            fitted: vec![0.0; values.len()],
            robustness: values.iter().map(|value| f64::from(!value.is_nan())).collect(),
            weights: vec![0.0; values.len()],
            values,
        }
    }

    fn indicators(&self, design: &Design, samples: &[Sample]) -> Vec<Indicator> {
        let mut rows: HashMap<Term, Vec<usize>> = HashMap::new();
        for (sample, span) in samples.iter().zip(&self.spans).filter(|_| design.has_indicators) {
            sample.steps.indicators(design.has_unasked, |row, term| {
                if !sample.values[row].is_nan() {
                    rows.entry(term).or_default().push(span.start + row);
                }
            });
        }
        let indicator = |(term, mut rows): (Term, Vec<usize>)| {
            rows.sort_by_key(|&row| self.days[row]);
            let days = rows.chunk_by(|&a, &b| self.days[a] == self.days[b]).count();
            let is_seen_enough = !term.is_unasked() || days >= FEWEST_OCCURRENCES;
            is_seen_enough.then_some(Indicator { term, rows, coefficient: 0.0 })
        };
        rows.into_iter().collect::<BTreeMap<_, _>>().into_iter().filter_map(indicator).collect()
    }

    /// Gram and Schmidt's method. It lets correlated covariates be fitted and judged one by one.
    fn components(&self, design: &Design, columns: &[Vec<f64>]) -> Vec<Component> {
        let mut components: Vec<Component> = Vec::new();
        for (index, (&term, column)) in design.columns.iter().zip(columns).enumerate() {
            let mut orthogonal = self.without_baseline(design, column);
            let mut recipe = vec![0.0; columns.len()];
            recipe[index] = 1.0;
            for earlier in &components {
                let other = &earlier.orthogonal;
                let share = self.product(&orthogonal, other) / self.product(other, other);
                add_scaled(&mut orthogonal, -share, other);
                add_scaled(&mut recipe, -share, &earlier.recipe);
            }
            if self.product(&orthogonal, &orthogonal)
                > LEAST_NEW_SHARE * self.product(column, column)
            {
                let autocorrelation = autocorrelation(&orthogonal);
                components.push(Component {
                    term,
                    orthogonal,
                    recipe,
                    autocorrelation,
                    coefficient: 0.0,
                });
            }
        }
        components
    }

    fn without_baseline(&self, design: &Design, column: &[f64]) -> Vec<f64> {
        let mut rest = Vec::with_capacity(column.len());
        for (span, like) in self.spans.iter().zip(&self.baselines) {
            let if_observed =
                |row: usize| if self.values[row].is_nan() { f64::NAN } else { column[row] };
            let own: Vec<f64> = span.clone().map(if_observed).collect();
            let baseline = Baseline::additive(&own, design.width, like.season.len());
            let left = (0..own.len()).map(|t| own[t] - baseline.level[t] - baseline.seasonal(t));
            rest.extend(left.map(|left| if left.is_nan() { 0.0 } else { left }));
        }
        rest
    }

    fn product(&self, first: &[f64], second: &[f64]) -> f64 {
        self.weights.iter().zip(first).zip(second).map(|((weight, a), b)| weight * a * b).sum()
    }

    /// How much a fitted value moves with its effect, which is also in step with its variance.
    fn slope(&self, row: usize) -> f64 {
        if self.link == Link::Log { self.fitted[row] } else { 1.0 }
    }

    fn score(&self, row: usize) -> f64 {
        self.weights[row] * (self.targets[row] - self.fitted[row])
    }

    fn scores(&self) -> Vec<f64> {
        (0..self.values.len()).map(|row| self.score(row)).collect()
    }

    fn shift(&mut self, row: usize, change: f64) {
        match self.link {
            Link::Log => self.fitted[row] *= change.exp(),
            Link::Identity => self.fitted[row] += change,
        }
    }

    /// Fits the baselines to the effects so far, and weighs the rows anew.
    fn refresh(&mut self) {
        for index in 0..self.spans.len() {
            let span = self.spans[index].clone();
            let (values, effects) = (&self.values[span.clone()], &self.effects[span.clone()]);
            let (baseline, weight) =
                (&mut self.baselines[index], |t| self.robustness[span.start + t]);
            let (targets, fitted) =
                (&mut self.targets[span.clone()], &mut self.fitted[span.clone()]);
            if self.link == Link::Log {
                let factors: Vec<f64> = effects.iter().map(|effect| effect.exp()).collect();
                baseline.improve_multiplicative(|t| values[t], |t| factors[t], weight);
                for t in 0..values.len() {
                    targets[t] = values[t] / baseline.level[t].max(0.0);
                    fitted[t] = baseline.seasonal(t).max(0.0) * factors[t];
                }
            } else {
                baseline.improve_additive(|t| values[t] - effects[t], weight);
                for t in 0..values.len() {
                    targets[t] = values[t];
                    fitted[t] = baseline.level[t] + baseline.seasonal(t) + effects[t];
                }
            }
            self.weigh(span);
        }
    }

    /// Each series counts by the inverse of its noise's variance.
    fn weigh(&mut self, span: Range<usize>) {
        let distance = |fit: &Self, row: usize| {
            (fit.targets[row] - fit.fitted[row]).abs() / fit.slope(row).max(LEAST_FACTOR).sqrt()
        };
        let known: Vec<f64> =
            span.clone().map(|row| distance(self, row)).filter(|own| own.is_finite()).collect();
        let (sum, count) = (known.iter().sum::<f64>(), known.len() as f64);
        // A Gaussian's standard deviation is 1.25 times its mean absolute one.
        let limit = HUBER_LIMIT * 1.25 * sum / count;
        let squares: f64 = known.iter().map(|own| own.min(limit).powi(2)).sum();
        let noise = (squares / count).sqrt().max(LEAST_NOISE);
        // A constant series fits exactly, and has nothing to say.
        let says_nothing = sum <= f64::EPSILON.sqrt() * count;
        for row in span {
            let distance = distance(self, row);
            if distance.is_finite() && !says_nothing {
                self.robustness[row] = (HUBER_LIMIT * noise / distance).min(1.0);
                self.weights[row] = self.robustness[row] / noise.powi(2);
            } else {
                (self.targets[row], self.fitted[row], self.weights[row]) = (0.0, 0.0, 0.0);
            }
        }
    }

    /// One Newton step, shrunk by the evidence. It gives the change in the coefficient.
    fn improve_component(&mut self, component: &mut Component, autocorrelation: f64) -> f64 {
        let mut blocks = vec![(0.0, 0.0); self.blocks.iter().max().map_or(0, |last| last + 1)];
        let mut largest = 0.0;
        for (row, &x) in component.orthogonal.iter().enumerate() {
            let block = &mut blocks[self.blocks[row]];
            block.0 += x * self.score(row);
            block.1 += x * x * self.weights[row] * self.slope(row);
            largest = x.abs().max(largest);
        }
        let evidence = Evidence::of(&blocks);
        // Errors that last count for fewer, if the column lasts too.
        let lasting = (autocorrelation * component.autocorrelation).clamp(0.0, 0.95);
        let by_rows = (1.0 + lasting) / (1.0 - lasting) / evidence.information;
        let estimate = component.coefficient + evidence.step;
        let kept = shrunk(estimate, evidence.variance.max(by_rows), component.term);
        // On the log scale, Newton's method overshoots from far away.
        let limit = if self.link == Link::Log { 1.0 / largest } else { f64::INFINITY };
        let change = (kept - component.coefficient).min(limit).max(-limit);
        if change != 0.0 {
            component.coefficient += change;
            (0..self.values.len())
                .for_each(|row| self.shift(row, change * component.orthogonal[row]));
        }
        change
    }

    /// How much more a day's summed residual varies than it would if its rows were independent.
    fn daily_dispersion(&self) -> f64 {
        let mut days = vec![(0.0, 0.0); self.days.iter().max().map_or(0, |last| last + 1)];
        for (row, &day) in self.days.iter().enumerate() {
            days[day].0 += self.score(row);
            days[day].1 += self.weights[row] * self.slope(row);
        }
        days.retain(|day| day.1 > 0.0);
        let distances: f64 = days.iter().map(|day| day.0.abs() / day.1.sqrt()).sum();
        (1.25 * distances / days.len() as f64).powi(2).max(1.0)
    }

    /// The exact step for an indicator, shrunk by the evidence. It gives the change.
    fn improve_indicator(&mut self, indicator: &mut Indicator, dispersion: f64) -> f64 {
        let Indicator { term, ref rows, coefficient } = *indicator;
        // Each day's score and information as they would be without this effect.
        let undo = (-coefficient).exp();
        let without = |rows: &[usize]| {
            rows.iter().fold((0.0, 0.0), |(score, information), &row| {
                let (fitted, slope) = match self.link {
                    Link::Log => (self.fitted[row] * undo, self.fitted[row] * undo),
                    Link::Identity => (self.fitted[row] - coefficient, 1.0),
                };
                let weight = self.weights[row];
                (score + weight * (self.targets[row] - fitted), information + weight * slope)
            })
        };
        let days: Vec<_> =
            rows.chunk_by(|&a, &b| self.days[a] == self.days[b]).map(without).collect();
        let evidence = Evidence::of(&days);
        let kept =
            shrunk(evidence.step, evidence.variance.max(dispersion / evidence.information), term);
        indicator.coefficient =
            if self.link == Link::Log { (1.0 + kept).max(LEAST_FACTOR).ln() } else { kept };
        let change = indicator.coefficient - coefficient;
        for &row in rows.iter().filter(|_| change != 0.0) {
            self.effects[row] += change;
            self.shift(row, change);
        }
        change
    }
}

/// What separate stretches of time say of a coefficient.
struct Evidence {
    step: f64,
    information: f64,
    /// Of the step, from how much the stretches disagree (the sandwich estimate).
    variance: f64,
}

impl Evidence {
    /// Each stretch has a score and an information.
    fn of(stretches: &[(f64, f64)]) -> Self {
        let information: f64 = stretches.iter().map(|own| own.1).sum();
        let step = stretches.iter().map(|own| own.0).sum::<f64>() / information;
        let squares: f64 = stretches.iter().map(|own| (own.0 - step * own.1).powi(2)).sum();
        let count = stretches.iter().filter(|own| own.1 > 0.0).count().max(2) as f64;
        Self { step, information, variance: squares / information.powi(2) * count / (count - 1.0) }
    }
}

/// Zero up to the term's threshold, and soon after nearly all of `estimate`. NaN gives zero.
fn shrunk(estimate: f64, variance: f64, term: Term) -> f64 {
    let doubt = term.threshold() * variance / estimate.powi(2);
    if doubt < 1.0 { estimate * (1.0 - doubt * doubt) } else { 0.0 }
}

fn add_scaled(sums: &mut [f64], factor: f64, terms: &[f64]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}

fn autocorrelation(values: &[f64]) -> f64 {
    let squares: f64 = values.iter().map(|value| value * value).sum();
    values.windows(2).map(|pair| pair[0] * pair[1]).sum::<f64>() / squares.max(f64::MIN_POSITIVE)
}
