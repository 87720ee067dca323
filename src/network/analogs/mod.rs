//! An analog ensemble. A regression forecasts each step of the horizon directly, so that no error
//! compounds. Each path then adds all that the regression missed in a training window like this one,
//! which gives it the data's own skew, zeros and dependence between steps.

mod features;
mod ridge;

use std::sync::Arc;

use features::Features;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Place, Prepared, Real, Scale, Scaling, WindowSpec};
use crate::engine::batch::{Batch, Window};
use crate::engine::likelihood::Likelihood;
use crate::floats::vectorised;
use crate::random::{GOLDEN, Key, spread_below};
use crate::view::History;

/// It keeps at most so many windows, and fewer where they would have more steps than this.
const MOST_WINDOWS: usize = 8192;
const MOST_STEPS: usize = 1 << 19;
/// The regression reads one of the windows in so many, where it keeps all that it may.
const THINNING: usize = 4;
/// With fewer horizons in the data, the regression would fit their accidents and miss nothing.
const FEWEST_HORIZONS: usize = 12;
/// So many windows' worth of doubt that the next values differ from the last.
const RIDGE: f64 = 15.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Analogs {
    seasons: [usize; 2],
    /// The places of the calendar's inputs among the networks'.
    calendar: Vec<usize>,
    calendar_weight: f32,
    /// Those of the inputs that are known ahead, and that the regression reads.
    causes: Vec<usize>,
    /// A path's analog is the nearest but so many on average, by a geometric distribution.
    mean_rank: f64,
    /// A model stores these with its weights.
    #[serde(skip)]
    pub(crate) tables: Arc<Tables>,
}

/// Rows of floats. None are there before a fit.
#[derive(Debug, Default)]
pub(crate) struct Tables {
    /// `[inputs][horizon]`.
    pub(crate) coefficients: Vec<f32>,
    /// `[coordinates][windows]`.
    pub(crate) points: Vec<f32>,
    /// `[windows][horizon]`. One is infinite where the value lay at a bound.
    pub(crate) misses: Vec<f32>,
}

/// At most `most` places with a whole horizon after them, evenly spread over all series.
fn places<'a>(spec: &WindowSpec, all: &'a [Prepared<'a>], most: usize) -> Vec<Place<'a>> {
    let origins = |series: &Prepared| {
        let (history, mut positions) = (series.history, series.history.past());
        let first = positions.find(|&t| history.is_observed(t))?;
        Some(
            first + 2
                ..(positions.rfind(|&t| history.is_observed(t))? + 2).checked_sub(spec.horizon)?,
        )
    };
    let origins: Vec<_> =
        all.par_iter().map(|series| origins(series).unwrap_or_default()).collect();
    let total: usize = origins.iter().map(|range| range.len()).sum();
    let (count, mut ranges, mut passed) = (total.min(most), all.iter().zip(origins).peekable(), 0);
    let place = |number: usize| {
        while let Some((_, range)) = ranges.next_if(|(_, range)| passed + range.len() <= number) {
            passed += range.len();
        }
        let (series, range) = ranges.peek()?;
        Some(Place { series, origin: range.start + number - passed, training: None })
    };
    let mut places = Vec::from_iter(spread_below(total, most).filter_map(place));
    places.retain(|at| spec.is_informative(at.series.history, at.origin));
    let horizons = total * places.len() / count.max(1) / spec.horizon;
    let series = places.chunk_by(|one, next| std::ptr::eq(one.series, next.series)).count();
    if horizons.max(series) < FEWEST_HORIZONS { Vec::new() } else { places }
}

/// `[inputs, horizon]`. Each of `rows` has its `[horizon]` of targets.
fn regress(rows: &[(Features, Vec<f32>)], horizon: usize) -> Vec<f32> {
    let mut coefficients = Vec::new();
    // A window counts less the more it was missed by, as in Huber's regression.
    for _ in 0..2 {
        let miss = |(features, targets): &(Features, Vec<f32>)| {
            let expected = features.expected(&coefficients, horizon);
            targets.iter().zip(expected).map(|(target, expected)| (target - expected).abs()).sum()
        };
        let misses: Vec<f32> = rows.par_iter().map(miss).collect();
        let usual = *misses.clone().select_nth_unstable_by(rows.len() / 2, f32::total_cmp).1;
        let weight = |&miss: &f32| if miss > usual { (usual / miss).sqrt() } else { 1.0 };
        let weights = Vec::from_iter(misses.iter().map(weight));
        let of_step = |ahead: usize| {
            let inputs = rows[0].0.of_step(ahead, horizon).count();
            let mut columns = vec![vec![0.0; rows.len()]; inputs + 1];
            for (row, (features, targets)) in rows.iter().enumerate() {
                let values =
                    features.of_step(ahead, horizon).chain([targets[ahead] - features.last]);
                columns
                    .iter_mut()
                    .zip(values)
                    .for_each(|(column, x)| column[row] = weights[row] * x);
            }
            ridge::solve(&columns, RIDGE)
        };
        coefficients = transposed(&(0..horizon).into_par_iter().map(of_step).collect::<Vec<_>>());
    }
    coefficients
}

fn transposed(rows: &[Vec<f32>]) -> Vec<f32> {
    (0..rows[0].len()).flat_map(|column| rows.iter().map(move |row| row[column])).collect()
}

impl Analogs {
    /// Beside networks that read these `reals`.
    pub(crate) fn new(seasons: [usize; 2], reals: &[Real]) -> Self {
        let places = |is: fn(Real) -> bool| (0..reals.len()).filter(|&at| is(reals[at])).collect();
        Self {
            seasons,
            calendar: places(|real| real.cycle().is_some()),
            calendar_weight: 0.3,
            causes: places(|real| {
                use Real::*;
                matches!(real, Wave(..) | Weekend | Event(_) | Covariate { .. } | Change { .. })
            }),
            mean_rank: 32.0,
            tables: Arc::default(),
        }
    }

    /// Whether the networks have all the inputs that it reads, with so many `reals`.
    pub(crate) fn fits(&self, reals: usize) -> bool {
        self.calendar.iter().chain(&self.causes).all(|&place| place < reals)
    }

    /// It reads the networks' windows, in their usual scale.
    fn windows<'a>(networks: WindowSpec<'a>) -> WindowSpec<'a> {
        WindowSpec { scaling: Scaling::Standard, likelihood: Likelihood::Gaussian, ..networks }
    }

    /// What `take` makes of the window at each of `places`, for a model that forecasts so many `steps`.
    fn read<'a, T: Send>(
        &self,
        (spec, steps): (&WindowSpec, usize),
        places: impl IndexedParallelIterator<Item = Place<'a>>,
        take: impl Fn(Place, Features, &Window, Scale) -> T + Sync + Send,
    ) -> Vec<T> {
        let read = |batch: &mut Batch, at: Place| {
            let (sizes, window) =
                ((batch.shape, spec.context_length, steps), &mut batch.windows[0]);
            let scale = spec.write(at, window);
            take(at, Features::new(self, sizes, window, scale), window, scale)
        };
        places.map_init(|| Batch::new(spec.shape(), 1), read).collect()
    }

    /// `None` where the series hold too few horizons.
    pub(crate) fn fitted(&self, networks: WindowSpec, all: &[Prepared]) -> Option<Self> {
        let (spec, horizon) = (&Self::windows(networks), networks.horizon);
        let most = (MOST_STEPS / horizon).clamp(MOST_WINDOWS / 16, MOST_WINDOWS);
        let (places, past) = (places(spec, all, most), spec.shape().past());
        let thinned = places.par_iter().step_by((THINNING * places.len()).div_ceil(most).max(1));
        let rows = self.read((spec, horizon), thinned.copied(), |_, features, window, _| {
            (features, window.values[past..].to_vec())
        });
        let coefficients = (!rows.is_empty()).then(|| regress(&rows, horizon))?;
        drop(rows);
        let analog = |_: Place, features: Features, window: &Window, _| {
            let (expected, mut last) = (features.expected(&coefficients, horizon), 0.0);
            let miss = |ahead: usize| {
                let (value, [low, high]) = (window.values[past + ahead], window.bounds[ahead]);
                // A step that wasn't observed was missed as the one before it.
                if window.observed[ahead] {
                    let beyond = f32::from(value >= high) - f32::from(value <= low);
                    last = if beyond == 0.0 { value - expected[ahead] } else { beyond / 0.0 };
                }
                last
            };
            (features.point(&expected), Vec::from_iter((0..horizon).map(miss)))
        };
        let (points, misses): (Vec<_>, Vec<_>) =
            self.read((spec, horizon), places.into_par_iter(), analog).into_iter().unzip();
        let tables = Tables { coefficients, points: transposed(&points), misses: misses.concat() };
        Some(Self { tables: tables.into(), ..self.clone() })
    }

    /// So many of the `windows` as `count`, from the nearest to `point` on.
    #[inline(always)]
    fn nearest(&self, point: &[f32], windows: usize, count: usize) -> Vec<usize> {
        let mut distances = vec![0.0f32; windows];
        for (own, theirs) in point.iter().zip(self.tables.points.chunks_exact(windows)) {
            for (sum, their) in distances.iter_mut().zip(theirs) {
                *sum += (their - own) * (their - own);
            }
        }
        // Floats that aren't negative have the order of their bits.
        let distances = Vec::from_iter(distances.into_iter().map(f32::to_bits));
        // The nearest of each group gives a bound that leaves few more than `count` to sort.
        let mut least = vec![u32::MAX; windows.min(2 * count)];
        for row in distances.chunks(least.len()) {
            for (least, &far) in least.iter_mut().zip(row) {
                *least = far.min(*least);
            }
        }
        let bound = *least.select_nth_unstable(count - 1).1;
        let near = (0..).zip(distances).filter(|&(_, far)| far <= bound);
        let mut ranked = Vec::from_iter(near.map(|(at, far)| u64::from(far) << 32 | at));
        ranked.sort_unstable();
        ranked[..count].iter().map(|&both| both as u32 as usize).collect()
    }

    /// `[histories][paths, horizon]`, beside `networks` that were trained for so many steps.
    pub(crate) fn draw(
        &self,
        networks: WindowSpec,
        histories: &[History],
        (paths, seed): (usize, Key),
    ) -> Vec<Vec<f64>> {
        let (steps, Tables { coefficients, misses, .. }) = (networks.horizon, &*self.tables);
        let horizon = histories.first().map_or(1, |history| history.view.horizon().len());
        let (spec, windows) =
            (WindowSpec { horizon, ..Self::windows(networks) }, misses.len() / steps);
        let prepared = Prepared::all(&spec, histories, |history| history.view.origin());
        let places = (prepared.par_iter()).map(|series| Place {
            series,
            origin: series.history.view.origin(),
            training: None,
        });
        self.read((&spec, steps), places, |at, features, _, scale| {
            let (history, expected) = (at.series.history, features.expected(coefficients, steps));
            // Evenly spread chances repeat fewer analogs than independent ones would.
            let start = history.view.key(seed, spec.shape().past()).uniform(0);
            let rank = |path: usize| {
                let chance = 1.0 - (start + GOLDEN * path as f64).fract();
                (-self.mean_rank * chance.ln()) as usize % windows
            };
            let ranks = Vec::from_iter((0..paths).map(rank));
            let count = ranks.iter().max().map_or(1, |last| last + 1);
            let nearest = vectorised(
                #[inline(always)]
                || self.nearest(&features.point(&expected), windows, count),
            );
            let bounds = Vec::from_iter(history.view.horizon().map(|t| history.bounds_at(t)));
            let value = |((&miss, expected), bounds): ((&f32, &f32), &[f64; 2])| match bounds
                [usize::from(miss > 0.0)]
            {
                _ if miss.is_finite() => scale.undo(expected + miss),
                bound if bound.is_finite() => bound,
                _ => scale.undo(*expected),
            };
            let path =
                |rank: usize| misses[nearest[rank] * steps..].iter().zip(&expected).zip(&bounds);
            ranks.into_iter().flat_map(path).map(value).collect()
        })
    }
}
