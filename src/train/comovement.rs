//! Measures how the series' errors move together on held-out windows, as a few common factors.

use std::collections::BTreeMap;

use super::calibration::held_out_draws;
use crate::engine::Ensemble;
use crate::error::Result;
use crate::features::{FeatureSpec, History, WindowPosition};
use crate::model::{Dependence, FACTORS, Loadings};
use crate::random::Key;

/// Enough for each error's mean and scale.
const PATHS: usize = 16;
/// The steps of a window that are measured, the errors that each series should have, and the
/// errors of all series together.
const MOST_STEPS: usize = 24;
const WANTED_ERRORS: usize = 256;
const MOST_ERRORS: usize = 40_000;
const MOST_SERIES: usize = 256;
/// In standard deviations, so that one spike can't make a factor.
const LARGEST_ERROR: f32 = 3.0;
const ITERATIONS: usize = 24;

/// `[windows * steps]`, with a mean square of 1. A step with no value has 0.
type Errors = Vec<f32>;

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// `windows` gives a series' held-out windows, each under a number that is the same for all series
/// at that time, and greater further back.
pub(super) fn measure<'a>(
    layout: FeatureSpec<'a>,
    histories: &'a [History<'a>],
    windows: impl Fn(&'a History<'a>) -> Vec<(usize, WindowPosition<'a>)>,
    (engine, key): (&dyn Ensemble, Key),
) -> Result<Option<Dependence>> {
    let longest =
        histories.iter().max_by_key(|history| history.end).map(&windows).unwrap_or_default();
    let steps = longest.iter().map(|(_, cut)| cut.end - cut.origin).max().unwrap_or(1);
    let steps = steps.min(layout.prediction_length).min(MOST_STEPS);
    let count = WANTED_ERRORS.div_ceil(steps).min(longest.len()).max(1);
    let spacing = histories.len().div_ceil((MOST_ERRORS / (count * steps)).clamp(2, MOST_SERIES));
    // An even spacing could fall in step with the order of stores and items.
    let chosen = histories
        .chunks(spacing)
        .zip(0..)
        .map(|(near, index)| &near[(key.uniform(index) * near.len() as f64) as usize]);
    let all: Vec<_> = chosen.map(|history| (history.series, windows(history))).collect();
    let mut numbers: Vec<usize> =
        all.iter().flat_map(|(_, own)| own).map(|&(number, _)| number).collect();
    numbers.sort_unstable();
    numbers.dedup();
    let places: BTreeMap<usize, usize> = numbers.into_iter().zip(0..count).collect();

    let layout = FeatureSpec { prediction_length: steps, ..layout };
    let mut measured = Vec::new();
    for (series, own) in &all {
        let kept = own.iter().filter_map(|(number, cut)| Some((*places.get(number)?, *cut)));
        let (own_places, cuts): (Vec<usize>, Vec<WindowPosition>) = kept.unzip();
        measured.push((*series, own_places, cuts));
    }
    let cuts: Vec<WindowPosition> = measured.iter().flat_map(|(.., cuts)| cuts).copied().collect();
    if cuts.is_empty() {
        return Ok(None);
    }
    let mut found = standardised_errors(layout, &cuts, engine, key)?.into_iter();
    let (mut series, mut errors) = (Vec::new(), Vec::<Errors>::new());
    for (own, own_places, _) in measured {
        let mut all = vec![0.0; count * steps];
        own_places
            .into_iter()
            .zip(&mut found)
            .for_each(|(place, own)| all[place * steps..][..steps].copy_from_slice(&own));
        let size = (dot(&all, &all) / all.len() as f32).sqrt();
        if size > 0.0 {
            series.push(own);
            errors.push(all.into_iter().map(|error| error / size).collect());
        }
    }
    if series.len() < 2 {
        return Ok(None);
    }
    let (loadings, persistence) = factors(&errors, steps);
    Ok(Some(Dependence::new(&Vec::from_iter(series.into_iter().zip(loadings)), persistence)))
}

/// `[cuts][steps]`: how many of its own standard deviations each forecast was off.
fn standardised_errors(
    layout: FeatureSpec,
    cuts: &[WindowPosition],
    engine: &dyn Ensemble,
    key: Key,
) -> Result<Vec<Vec<f32>>> {
    let (shape, (truth, draws)) =
        (layout.shape(), held_out_draws(layout, cuts, PATHS, engine, key)?);
    let of_window = |(window, paths): (&crate::batch::Window, &[f32])| {
        let error = |ahead: usize| {
            let draws = paths[ahead..]
                .iter()
                .step_by(shape.horizon)
                .map(|&draw| window.as_input(ahead, draw));
            let mean = draws.clone().sum::<f32>() / PATHS as f32;
            let deviation =
                (draws.map(|draw| (draw - mean).powi(2)).sum::<f32>() / PATHS as f32).sqrt();
            let error = (window.values[shape.past() + ahead] - mean) / deviation;
            if window.observed[ahead] && error.is_finite() {
                error.clamp(-LARGEST_ERROR, LARGEST_ERROR)
            } else {
                0.0
            }
        };
        (0..shape.horizon).map(error).collect()
    };
    Ok(truth.windows.iter().zip(draws.chunks_exact(PATHS * shape.horizon)).map(of_window).collect())
}

/// Each series' loadings, and each factor's persistence. The factors are the principal axes of the
/// correlations between different series, so a series' own noise makes none.
fn factors(errors: &[Errors], steps: usize) -> (Vec<Loadings>, Loadings) {
    let (count, len) = (errors.len(), errors[0].len() as f32);
    let row = |own: &Errors| errors.iter().map(|other| dot(own, other) / len).collect();
    let mut correlations: Vec<Vec<f32>> = errors.iter().map(row).collect();
    for (index, row) in correlations.iter_mut().enumerate() {
        // A series shares at least as much of its variance as it does with its closest neighbour.
        row[index] = 0.0;
        row[index] = row.iter().fold(0.0, |most, other| other.abs().max(most));
    }
    let (mut loadings, mut persistence) = (vec![Loadings::default(); count], Loadings::default());
    for factor in 0..FACTORS.min(count) {
        let (axis, variance) = principal_axis(&correlations);
        for (index, row) in correlations.iter_mut().enumerate() {
            row.iter_mut()
                .zip(&axis)
                .for_each(|(own, other)| *own -= variance * axis[index] * other);
            loadings[index][factor] = variance.sqrt() * axis[index];
        }
        let score =
            |t: usize| errors.iter().zip(&axis).map(|(own, weight)| own[t] * weight).sum::<f32>();
        let scores: Vec<f32> = (0..errors[0].len()).map(score).collect();
        // The variance of a window's sum tells the mean correlation between its steps.
        let of_sums: f32 =
            scores.chunks(steps).map(|window| window.iter().sum::<f32>().powi(2)).sum();
        let share = (of_sums / dot(&scores, &scores) - 1.0) / (steps - 1) as f32;
        persistence[factor] = if share > 0.0 { share.min(1.0) } else { 0.0 };
    }
    (loadings, persistence)
}

/// The unit eigenvector with the greatest eigenvalue, and that value if it is positive.
fn principal_axis(matrix: &[Vec<f32>]) -> (Vec<f32>, f32) {
    let times =
        |vector: &[f32]| -> Vec<f32> { matrix.iter().map(|row| dot(row, vector)).collect() };
    let mut axis: Vec<f32> = (0..matrix.len()).map(|index| 1.0 + (index as f32).sin()).collect();
    for _ in 0..ITERATIONS {
        // Adding the vector itself lifts the eigenvalues, of which none is below -1 at first.
        let next: Vec<f32> =
            times(&axis).into_iter().zip(&axis).map(|(product, own)| product + own).collect();
        let length = dot(&next, &next).sqrt().max(f32::MIN_POSITIVE);
        axis = next.into_iter().map(|own| own / length).collect();
    }
    let variance = dot(&axis, &times(&axis)).max(0.0);
    (axis, variance)
}
