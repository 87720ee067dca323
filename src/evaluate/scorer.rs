//! Sums up forecasts' errors by series, by step and by window.

use std::collections::BTreeMap;

use super::baselines::{self, Baselines};
use super::evaluation::{Comparison, Evaluation, ScoredLevel, ScoredWindow};
use super::scores::{LEVELS, Point, Sums, ratio};
use crate::forecast::ForecastRows;
use crate::panel::Groups;
use crate::time::Time;

/// The model's sums, then those of the two baselines.
type AllSums = [Sums; 3];

fn compare([model, naive, quantiles]: &AllSums) -> Comparison {
    Comparison {
        model: model.scores(),
        seasonal_naive: naive.scores(),
        seasonal_quantiles: quantiles.scores(),
        points: model.points,
    }
}

fn pooled<'a>(series: impl Iterator<Item = &'a AllSums>) -> AllSums {
    let mut total = AllSums::default();
    series.for_each(|own| total.iter_mut().zip(own).for_each(|(total, own)| total.add_series(own)));
    total
}

/// One forecast of one series, and what it is held against.
pub(super) struct Case<'a> {
    pub(super) series: usize,
    /// Earlier windows have smaller numbers.
    pub(super) window: usize,
    pub(super) times: [Time; 2],
    pub(super) history: &'a [f64],
    pub(super) rows: &'a ForecastRows,
    /// For each row, as are the rest.
    pub(super) actual: &'a [f64],
    /// NaN where it isn't known, as in the quantiles.
    pub(super) mean: Vec<f64>,
    /// `[Scorer::levels][steps]`.
    pub(super) quantiles: Vec<Vec<f64>>,
}

struct WindowSums {
    times: [Time; 2],
    sums: AllSums,
    /// For each level, the points at or below it, and those that have it.
    below: Vec<(usize, usize)>,
}

pub(super) struct Scorer {
    /// `LEVELS`, and then those that were asked for.
    pub(super) levels: Vec<f64>,
    seasonality: usize,
    series: Vec<AllSums>,
    steps: Vec<AllSums>,
    windows: BTreeMap<usize, WindowSums>,
    missing_points: usize,
}

impl Scorer {
    pub(super) fn new(series: usize, asked: &[f64], seasonality: usize) -> Self {
        let (levels, series) = ([&LEVELS, asked].concat(), vec![AllSums::default(); series]);
        Self {
            levels,
            seasonality,
            series,
            steps: Vec::new(),
            windows: BTreeMap::new(),
            missing_points: 0,
        }
    }

    pub(super) fn add(&mut self, case: &Case) {
        let seasonal_error = baselines::seasonal_error(case.history, self.seasonality);
        let (baselines, scales) =
            (Baselines::new(case.history, self.seasonality, case.rows), case.rows.scales());
        self.steps.resize(self.steps.len().max(case.actual.len()), AllSums::default());
        let new = || WindowSums {
            times: case.times,
            sums: AllSums::default(),
            below: vec![(0, 0); self.levels.len()],
        };
        let window = self.windows.entry(case.window).or_insert_with(new);
        window.times = [window.times[0].min(case.times[0]), window.times[1].max(case.times[1])];
        for (step, &actual) in case.actual.iter().enumerate() {
            if actual.is_nan() {
                self.missing_points += 1;
                continue;
            }
            let seasonal_error = seasonal_error.map(|error| error * scales[step]);
            let model = Point {
                actual,
                mean: case.mean[step],
                quantiles: std::array::from_fn(|level| case.quantiles[level][step]),
                seasonal_error,
            };
            let [naive, seasonal] =
                baselines.at(step).map(|(mean, quantiles)| Point { mean, quantiles, ..model });
            for sums in [&mut self.series[case.series], &mut self.steps[step], &mut window.sums] {
                sums.iter_mut()
                    .zip([&model, &naive, &seasonal])
                    .for_each(|(sums, point)| sums.add(point));
            }
            for ((below, known), quantile) in window.below.iter_mut().zip(&case.quantiles) {
                *below += usize::from(actual <= quantile[step]);
                *known += usize::from(!quantile[step].is_nan());
            }
        }
    }

    /// The share of the points of `windows` at or below each level that they have.
    fn shares<'a>(
        &self,
        windows: impl Iterator<Item = &'a WindowSums> + Clone,
        places: std::ops::Range<usize>,
    ) -> Vec<(f64, f64)> {
        let share = |place: usize| {
            let (below, known) = windows
                .clone()
                .fold((0, 0), |sum, own| (sum.0 + own.below[place].0, sum.1 + own.below[place].1));
            Some((self.levels[place], ratio(below as f64, known as f64)?))
        };
        places.filter_map(share).collect()
    }

    /// `None` if no point was scored.
    pub(super) fn finish(self, groups: Option<&Groups>) -> Option<Evaluation> {
        let total = pooled(self.series.iter());
        let of_levels = |groups: &Groups| {
            let level = |(depth, level): (usize, &String)| {
                let own = self.series.iter().zip(&groups.depths).filter(|(_, own)| **own == depth);
                ScoredLevel {
                    level: level.clone(),
                    scores: compare(&pooled(own.map(|(sums, _)| sums))),
                }
            };
            groups.levels.iter().enumerate().map(level).collect()
        };
        let asked = LEVELS.len()..self.levels.len();
        let scored = |own: &WindowSums| ScoredWindow {
            first: own.times[0],
            last: own.times[1],
            scores: compare(&own.sums),
            below: self.shares([own].into_iter(), asked.clone()),
        };
        (total[0].points > 0).then(|| Evaluation {
            overall: compare(&total),
            series: self.series.iter().map(compare).collect(),
            steps: self.steps.iter().map(compare).collect(),
            windows: self.windows.values().map(scored).collect(),
            levels: groups.map(of_levels).unwrap_or_default(),
            below: self.shares(self.windows.values(), asked.clone()),
            calibration: self.shares(self.windows.values(), 0..LEVELS.len()),
            seasonality: self.seasonality,
            missing_points: self.missing_points,
            skipped_windows: 0,
            trained_points: 0,
            known_covariates: Vec::new(),
            failed: Vec::new(),
            warnings: Vec::new(),
        })
    }
}
