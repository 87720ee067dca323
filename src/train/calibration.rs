//! Finds by how much the paths must be spread for their intervals to hold on held-out windows.

use rayon::prelude::*;

use crate::batch::{Batch, Window};
use crate::engine::Ensemble;
use crate::error::Result;
use crate::features::{FeatureSpec, WindowPosition};
use crate::model::Widening;
use crate::random::Key;

const PATHS: usize = 48;
/// About this many steps are drawn, in no fewer and no more windows than these.
const STEPS: usize = 6144;
const WINDOWS: (usize, usize) = (48, 1024);
/// The factors that are tried are `exp(SPACING * n)`, from 0.7 to 4.
const SPACING: f64 = 0.05;
const FACTORS: std::ops::RangeInclusive<i32> = -7..=28;
/// With these, the rank of the path is the level times `PATHS + 1`, which is where a new draw falls
/// below it with that probability.
const RANKS: [usize; 4] = [5, 12, 37, 44];

/// Log factors. The future is a little harder than held-out blocks, whose surroundings and known
/// effects were learned; and a spread that rests on few errors needs heavier tails, as Student's t has.
const FUTURE_MARGIN: f64 = 0.04;
const IGNORANCE_MARGIN: f64 = 0.8;

/// The quantile loss of each step under each factor, as `[steps, factors]`.
struct Losses(Vec<Vec<f64>>);

/// The windows with their true values, and `[windows, paths, horizon]` drawn without those.
pub(super) fn held_out_draws(
    layout: FeatureSpec,
    cuts: &[WindowPosition],
    paths: usize,
    engine: &dyn Ensemble,
    key: Key,
) -> Result<(Batch, Vec<f32>)> {
    let mut truth = Batch::new(layout.shape(), cuts.len());
    truth.fill(|row, window| layout.write(cuts[row], window));
    let mut asked = truth.clone();
    asked.fill(|row, window| {
        window.key = key.child(row as u64);
        layout.write(WindowPosition { end: cuts[row].origin, ..cuts[row] }, window)
    });
    let mut draws = vec![0.0; cuts.len() * paths * layout.prediction_length];
    engine.sample(&asked, paths, &mut draws)?;
    Ok((truth, draws))
}

pub(super) fn widening(
    layout: FeatureSpec,
    cuts: &[WindowPosition],
    engine: &dyn Ensemble,
    key: Key,
) -> Result<Widening> {
    let shape = layout.shape();
    let spacing = cuts.len().div_ceil((STEPS / shape.horizon).clamp(WINDOWS.0, WINDOWS.1));
    let cuts: Vec<WindowPosition> = cuts.iter().copied().step_by(spacing.max(1)).collect();
    let (truth, draws) = held_out_draws(layout, &cuts, PATHS, engine, key)?;

    let of_step = |ahead: usize| {
        let mut losses = vec![0.0; FACTORS.count()];
        for (window, paths) in truth.windows.iter().zip(draws.chunks_exact(PATHS * shape.horizon)) {
            if window.observed[ahead] {
                let draws = paths[ahead..].iter().step_by(shape.horizon).copied().collect();
                add_losses(window, (shape.past(), ahead), draws, &mut losses);
            }
        }
        losses
    };
    Ok(Losses((0..shape.horizon).into_par_iter().map(of_step).collect()).best(cuts.len()))
}

/// Each point counts in units of its own forecast's width, so that none outweighs the rest.
fn add_losses(
    window: &Window,
    (past, ahead): (usize, usize),
    mut draws: Vec<f32>,
    losses: &mut [f64],
) {
    draws.sort_by(f32::total_cmp);
    let (actual, [low, high]) = (window.values[past + ahead], window.bounds[ahead]);
    let (mean, width) =
        (draws.iter().sum::<f32>() / PATHS as f32, draws[RANKS[3] - 1] - draws[RANKS[0] - 1]);
    let inside = draws.iter().filter(|&&draw| low < draw && draw < high).count();
    let strength = Widening::strength(inside as f64 / PATHS as f64);
    if !width.is_normal() || strength == 0.0 {
        return;
    }
    for (loss, n) in losses.iter_mut().zip(FACTORS) {
        let factor = (strength * SPACING * f64::from(n)).exp() as f32;
        for rank in RANKS {
            let level = rank as f32 / (PATHS + 1) as f32;
            let miss = actual - (mean + factor * (draws[rank - 1] - mean)).max(low).min(high);
            *loss += f64::from((level * miss).max((level - 1.0) * miss) / width);
        }
    }
}

impl Losses {
    /// Few `windows` say little, so they count only in part, and a margin makes up the rest.
    fn best(&self, windows: usize) -> Widening {
        let horizon = self.0.len();
        let total = |&(first, last): &(i32, i32)| -> f64 {
            let at = |(ahead, losses): (usize, &Vec<f64>)| {
                let n =
                    f64::from(first) + f64::from(last - first) * Widening::progress(ahead, horizon);
                losses[(n.round() as i32 - FACTORS.start()) as usize]
            };
            self.0.iter().enumerate().map(at).sum()
        };
        let pairs = FACTORS.flat_map(|first| FACTORS.map(move |last| (first, last)));
        // Of equal losses, as where all forecasts lie at a bound, the least change wins.
        let scored = pairs.map(|pair| (total(&pair), pair.0.abs() + pair.1.abs(), pair));
        let best = scored.min_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        let (first, last) = best.map_or((0, 0), |best| best.2);
        let trust = windows as f64 / (windows + 1) as f64;
        let margin = FUTURE_MARGIN + (1.0 - trust) * IGNORANCE_MARGIN;
        let factor = |n: i32| (trust * SPACING * f64::from(n) + margin).exp();
        Widening { first: factor(first), last: factor(last) }
    }
}
