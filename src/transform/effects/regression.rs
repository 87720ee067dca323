//! Fits effects to what a local level and a season leave of some series, and keeps of each only as
//! much as recurs across separate stretches of time.
//!
//! With a log link this is quasi-Poisson regression, which takes zeros and keeps means right. Sums
//! over parts are taken in the parts' order, so that the result is the same on any number of threads.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashMapExt};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::part::{Part, lag_products};
use super::terms::Term;
use crate::floats::add_scaled;

/// A term of the date alone must have been seen on this many days.
pub(super) const FEWEST_OCCURRENCES: usize = 2;

/// The numbers that a fit goes by.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Rules {
    rounds: usize,
    /// A term is dropped if the baseline and the terms before it leave less of its variance than this.
    least_new_share: f64,
    /// The lowest factor of one indicator, which stands for "closed".
    pub(super) least_factor: f64,
    /// Residuals beyond this many standard deviations count as if they were that far (Huber's weights).
    pub(super) huber_limit: f64,
    /// As a share of a series' level or unit. Without it, an exact fit would get infinite weight.
    pub(super) least_noise: f64,
    /// A season of fewer cycles would take up most of any effect.
    pub(super) fewest_cycles: usize,
    most_autocorrelation: f64,
    /// The squared t statistic from which an effect counts, by its term's `rank`.
    thresholds: [f64; 6],
}

impl Rules {
    pub(super) const USUAL: Self = Self {
        rounds: 8,
        least_new_share: 1e-4,
        least_factor: 0.01,
        huber_limit: 4.0,
        least_noise: 1e-4,
        fewest_cycles: 3,
        most_autocorrelation: 0.95,
        thresholds: [3.0, 4.0, 6.0, 9.0, 12.0, 16.0],
    };

    /// Zero up to the term's threshold, and soon after nearly all of `estimate`. NaN gives zero.
    fn shrunk(&self, estimate: f64, variance: f64, term: Term) -> f64 {
        let waves = if let Term::Harmonic { waves, .. } = term { waves.into() } else { 0.0 };
        let doubt = (self.thresholds[term.rank()] + waves) * variance / estimate.powi(2);
        if doubt < 1.0 { estimate * (1.0 - doubt * doubt) } else { 0.0 }
    }
}

/// Effects multiply a series that is never negative, and are added to any other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Link {
    Log,
    Identity,
}

/// What is fitted, and beside which baseline.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Design {
    pub(super) rules: Rules,
    pub(super) columns: Vec<Term>,
    pub(super) has_indicators: bool,
    pub(super) has_dates: bool,
    /// The steps in the moving mean, and in the season.
    pub(super) width: usize,
    pub(super) season: usize,
    /// The steps in a block of time, within which errors may be correlated.
    pub(super) block: usize,
}

/// The slope of the log likelihood in one coefficient, and Fisher's information on it.
#[derive(Clone, Copy, Default)]
pub(super) struct Score {
    pub(super) score: f64,
    pub(super) information: f64,
}

impl std::ops::AddAssign for Score {
    fn add_assign(&mut self, other: Self) {
        self.score += other.score;
        self.information += other.information;
    }
}

impl Score {
    /// An indicator's, once its effect has moved by `change`.
    fn moved(self, link: Link, change: f64) -> Self {
        let growth = if link == Link::Log { change.exp_m1() } else { change } * self.information;
        let information = self.information + if link == Link::Log { growth } else { 0.0 };
        Self { score: self.score - growth, information }
    }
}

/// A sum of columns that is orthogonal to the baseline and to the components before it.
struct Component {
    term: Term,
    /// How much of each column it is made of.
    recipe: Vec<f64>,
    autocorrelation: f64,
    /// Its largest magnitude.
    largest: f64,
    coefficient: f64,
}

struct Indicator {
    term: Term,
    /// Sorted by day.
    cells: Vec<usize>,
    coefficient: f64,
}

/// Rows that share a day and their indicators move as one, so indicators are fitted to their sums.
#[derive(Clone, Copy)]
struct Cell {
    day: i64,
    score: Score,
}

/// The effects that `parts` show beyond those that are known, without the zeros.
pub(super) fn fit(design: &Design, link: Link, mut parts: Vec<Part>) -> Vec<(Term, f64)> {
    let (mut cells, mut indicators) = indicators(&mut parts);
    let mut components = components(design, &mut parts);
    let mut coefficients = vec![0.0; design.columns.len()];
    for _ in 0..design.rules.rounds {
        let (mut of_columns, mut of_cells) =
            (vec![0.0; coefficients.len()], vec![0.0; cells.len()]);
        let residuals = autocorrelation(&parts, Part::residual_products);
        for (index, component) in components.iter_mut().enumerate() {
            let change = component.improve(
                &design.rules,
                link,
                &block_scores(&parts, index, design.block),
                residuals,
            );
            if change != 0.0 {
                parts.par_iter_mut().for_each(|part| part.shift(index, change));
                add_scaled(&mut of_columns, change, &component.recipe);
            }
        }
        let dispersion = score_cells(&parts, &mut cells);
        for indicator in &mut indicators {
            indicator.improve(&design.rules, link, &mut cells, dispersion, &mut of_cells);
        }
        if of_columns.iter().chain(&of_cells).all(|&change| change == 0.0) {
            break;
        }
        add_scaled(&mut coefficients, 1.0, &of_columns);
        parts.par_iter_mut().for_each(|part| part.update(&of_columns, &of_cells));
    }
    let indicators = indicators.iter().map(|indicator| (indicator.term, indicator.coefficient));
    let all = design.columns.iter().copied().zip(coefficients).chain(indicators);
    all.filter(|(_, coefficient)| coefficient.is_normal()).collect()
}

/// Numbers the parts' cells, and lists each indicator's.
fn indicators(parts: &mut [Part]) -> (Vec<Cell>, Vec<Indicator>) {
    let (mut cells, mut numbers, mut of_terms) =
        (Vec::new(), HashMap::new(), HashMap::<Term, Vec<usize>>::new());
    for part in parts {
        for run in &mut part.runs {
            run.cell = *numbers.entry(run.hash).or_insert_with(|| {
                part.terms[run.terms.clone()]
                    .iter()
                    .for_each(|&term| of_terms.entry(term).or_default().push(cells.len()));
                cells.push(Cell { day: run.day, score: Score::default() });
                cells.len() - 1
            });
        }
    }
    let indicator = |(term, mut places): (Term, Vec<usize>)| {
        places.sort_by_key(|&cell| cells[cell].day);
        let days = places.chunk_by(|&a, &b| cells[a].day == cells[b].day).count();
        let is_seen_enough = !term.is_of_date() || days >= FEWEST_OCCURRENCES;
        is_seen_enough.then_some(Indicator { term, cells: places, coefficient: 0.0 })
    };
    let indicators = BTreeMap::from_iter(of_terms).into_iter().filter_map(indicator).collect();
    (cells, indicators)
}

/// Gram and Schmidt's method, on the columns' products. It lets correlated covariates be fitted
/// and judged one by one. The parts' centred columns become the components.
fn components(design: &Design, parts: &mut [Part]) -> Vec<Component> {
    let (count, of_parts): (_, Vec<_>) =
        (design.columns.len(), parts.par_iter().map(Part::products).collect());
    let mut sums = vec![0.0; count * (count + 3) / 2];
    of_parts.iter().for_each(|products| add_scaled(&mut sums, 1.0, products));
    let dot =
        |first: &[f64], second: &[f64]| first.iter().zip(second).map(|(a, b)| a * b).sum::<f64>();
    // Each with its recipe and its weighted square.
    let mut kept: Vec<(Term, Vec<f64>, f64)> = Vec::new();
    for (index, &term) in design.columns.iter().enumerate() {
        let products = &sums[index * (index + 3) / 2..][..index + 2];
        let (mut recipe, mut square) = (vec![0.0; count], products[index]);
        recipe[index] = 1.0;
        for (_, earlier, earlier_square) in &kept {
            let product = dot(&products[..index], earlier);
            add_scaled(&mut recipe, -product / earlier_square, earlier);
            square -= product * product / earlier_square;
        }
        if square > design.rules.least_new_share * products[index + 1] {
            kept.push((term, recipe, square));
        }
    }
    let recipes: Vec<&[f64]> = kept.iter().map(|(_, recipe, _)| &**recipe).collect();
    parts.par_iter_mut().for_each(|part| part.mix(&recipes));
    let component = |(index, (term, recipe, _)): (usize, _)| {
        let largest =
            |part: &Part| part.centred[index].iter().fold(0.0, |most, x| x.abs().max(most));
        let autocorrelation = autocorrelation(parts, |part| lag_products(&part.centred[index]));
        let largest = parts.par_iter().map(largest).reduce(|| 0.0, f64::max);
        Component { term, recipe, autocorrelation, largest, coefficient: 0.0 }
    };
    kept.into_iter().enumerate().map(component).collect()
}

fn autocorrelation(parts: &[Part], products: impl Fn(&Part) -> [f64; 2] + Send + Sync) -> f64 {
    let all: Vec<[f64; 2]> = parts.par_iter().map(products).collect();
    let [neighbours, squares] = [0, 1].map(|sum| all.iter().map(|sums| sums[sum]).sum::<f64>());
    neighbours / squares.max(f64::MIN_POSITIVE)
}

/// A component's score in each block of time, summed over the series, since they share its surprises.
fn block_scores(parts: &[Part], component: usize, block: usize) -> Vec<Score> {
    let all: Vec<_> = parts.par_iter().map(|part| part.block_scores(component, block)).collect();
    let mut blocks = BTreeMap::<i64, Score>::new();
    all.into_iter()
        .flatten()
        .for_each(|(number, score)| *blocks.entry(number).or_default() += score);
    blocks.into_values().collect()
}

/// Sums the cells' scores. It gives how much more a day's summed residual varies than it would if
/// its rows were independent.
fn score_cells(parts: &[Part], cells: &mut [Cell]) -> f64 {
    let of_runs = |part: &Part| -> Vec<(usize, Score)> {
        part.runs.iter().map(|run| (run.cell, part.score(run.rows.clone(), |_| 1.0))).collect()
    };
    cells.iter_mut().for_each(|cell| cell.score = Score::default());
    for scores in parts.par_iter().map(of_runs).collect::<Vec<_>>() {
        scores.into_iter().for_each(|(cell, score)| cells[cell].score += score);
    }
    let mut by_day = cells.to_vec();
    by_day.sort_by_key(|cell| cell.day);
    let days = daily(by_day.into_iter());
    let known = || days.iter().filter(|day| day.information > 0.0);
    let distances: f64 = known().map(|day| day.score.abs() / day.information.sqrt()).sum();
    (1.25 * distances / known().count() as f64).powi(2).max(1.0)
}

/// Sums `cells`, which come by day, for each day.
fn daily(cells: impl Iterator<Item = Cell>) -> Vec<Score> {
    let (mut days, mut last) = (Vec::<Score>::new(), None);
    for Cell { day, score } in cells {
        match days.last_mut() {
            Some(sum) if last == Some(day) => *sum += score,
            _ => days.push(score),
        }
        last = Some(day);
    }
    days
}

impl Component {
    /// One Newton step, shrunk by the evidence. It gives the change in the coefficient.
    fn improve(
        &mut self,
        rules: &Rules,
        link: Link,
        blocks: &[Score],
        residual_autocorrelation: f64,
    ) -> f64 {
        let evidence = Evidence::of(blocks);
        // Where both the residuals and the column are autocorrelated, n rows hold the information
        // of fewer. This is the effective sample size under AR(1).
        let lasting = (residual_autocorrelation * self.autocorrelation)
            .clamp(0.0, rules.most_autocorrelation);
        let by_rows = (1.0 + lasting) / (1.0 - lasting) / evidence.information;
        let kept = rules.shrunk(
            self.coefficient + evidence.step,
            evidence.variance.max(by_rows),
            self.term,
        );
        // A few sales on rare days fit any elasticity, but one more day adds at most one day's worth.
        let is_elasticity = link == Link::Log && matches!(self.term, Term::Days { .. });
        let kept = if is_elasticity { kept.clamp(-1.0, 1.0) } else { kept };
        // On the log scale, Newton's method overshoots from far away.
        let limit = if link == Link::Log { 1.0 / self.largest } else { f64::INFINITY };
        let change = (kept - self.coefficient).min(limit).max(-limit);
        self.coefficient += change;
        change
    }
}

impl Indicator {
    /// The exact step, shrunk by the evidence. It adds the change to its cells' `changes`.
    fn improve(
        &mut self,
        rules: &Rules,
        link: Link,
        cells: &mut [Cell],
        dispersion: f64,
        changes: &mut [f64],
    ) {
        let mut days = daily(self.cells.iter().map(|&cell| cells[cell]));
        days.iter_mut().for_each(|day| *day = day.moved(link, -self.coefficient));
        let evidence = Evidence::of(&days);
        let kept = rules.shrunk(
            evidence.step,
            evidence.variance.max(dispersion / evidence.information),
            self.term,
        );
        let coefficient =
            if link == Link::Log { (1.0 + kept).max(rules.least_factor).ln() } else { kept };
        let change = coefficient - std::mem::replace(&mut self.coefficient, coefficient);
        for &cell in self.cells.iter().filter(|_| change != 0.0) {
            cells[cell].score = cells[cell].score.moved(link, change);
            changes[cell] += change;
        }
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
    fn of(stretches: &[Score]) -> Self {
        let information: f64 = stretches.iter().map(|one| one.information).sum();
        let step = stretches.iter().map(|one| one.score).sum::<f64>() / information;
        let squares: f64 =
            stretches.iter().map(|one| (one.score - step * one.information).powi(2)).sum();
        let count = stretches.iter().filter(|one| one.information > 0.0).count().max(2) as f64;
        Self { step, information, variance: squares / information.powi(2) * count / (count - 1.0) }
    }
}
