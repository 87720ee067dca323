//! Measures how the series' errors move together on held-out windows, as a few common factors.

use rayon::prelude::*;

use super::validation::{Case, Validator};
use crate::error::Result;
use crate::floats::dot;
use crate::model::{ErrorCorrelation, FACTORS, Loadings};
use crate::moments::Moments;
use crate::random::{Key, spread};
use crate::transform::{HeldOutForecast, Memos};
use crate::view::{History, Member};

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

/// `None` unless two series have errors.
pub(super) fn measure(
    validator: &Validator,
    member: impl Member,
    seed: Key,
) -> Result<Option<ErrorCorrelation>> {
    let held_out = validator.held_out;
    let steps = validator.model.config.prediction_length.min(held_out.steps).min(MOST_STEPS);
    let count = WANTED_ERRORS.div_ceil(steps).min(held_out.steps / steps);
    let all = Vec::from_iter(0..validator.series.len());
    let chosen = spread(&all, (MOST_ERRORS / (count * steps.max(4))).clamp(2, MOST_SERIES));
    if chosen.len() < 2 {
        return Ok(None);
    }
    // All series are forecast from the same times.
    let cases = chosen.iter().flat_map(|&index| {
        (1..=count)
            .map(move |back| (index, held_out.before_end(validator.series[index], back * steps)))
    });
    let standardised = |_, _: &History, _: &Memos, own: Vec<HeldOutForecast>| {
        Errors::from_iter(standardised_errors(&own[0]))
    };
    let forecasts = validator.forecast(
        &[member],
        &Vec::<Case>::from_iter(cases),
        (steps, PATHS, seed),
        standardised,
    )?;
    let errors_of = |(&index, windows): (&usize, &[Errors])| {
        let errors = windows.concat();
        let size = (dot(&errors, &errors) / errors.len() as f32).sqrt();
        (size > 0.0)
            .then(|| (validator.series[index], errors.iter().map(|error| error / size).collect()))
    };
    let (series, errors): (Vec<_>, Vec<Errors>) =
        chosen.par_iter().zip(forecasts.par_chunks(count)).filter_map(errors_of).unzip();
    if series.len() < 2 {
        return Ok(None);
    }
    let (loadings, persistence) = factors(&errors, steps);
    let odds = understatement(count as f32, steps as f32, persistence[0]);
    Ok(Some(ErrorCorrelation::new(
        &Vec::from_iter(series.into_iter().zip(loadings)),
        persistence,
        odds,
    )))
}

/// The factor by which so many `windows` of so many `steps` understate the variance that series will share.
fn understatement(windows: f32, steps: f32, persistence: f32) -> f32 {
    // An error is in units of a mean and a deviation from n paths. Their noise is 1 / n and 1 / 2n of its
    // variance, and no other series shares it.
    let blur = 1.0 + 1.5 / PATHS as f32;
    // A variance that is estimated from n values predicts as Student's t does, with about 1 + 2 / n of it.
    let independent = windows * steps / (1.0 + (steps - 1.0) * persistence);
    blur * (1.0 + 2.0 / independent)
}

/// By how many of its own standard deviations the forecast was off at each step.
fn standardised_errors(forecast: &HeldOutForecast) -> impl Iterator<Item = f32> {
    forecast.actual.iter().zip(&forecast.bounds).enumerate().map(
        |(ahead, (actual, &[low, high]))| {
            let draws = forecast.paths[ahead..].iter().step_by(forecast.actual.len());
            let draws = Moments::of(&Vec::from_iter(draws.map(|draw| draw.clamp(low, high))))
                .unwrap_or_default();
            let error = ((actual - draws.mean) / draws.deviation) as f32;
            if error.is_finite() { error.clamp(-LARGEST_ERROR, LARGEST_ERROR) } else { 0.0 }
        },
    )
}

/// Each series' loadings, and each factor's persistence. The factors are the principal axes of the
/// correlations between different series, so a series' own noise makes none.
fn factors(errors: &[Errors], steps: usize) -> (Vec<Loadings>, Loadings) {
    let (count, len) = (errors.len(), errors[0].len() as f32);
    let row = |one: &Errors| errors.iter().map(|other| dot(one, other) / len).collect();
    let mut correlations: Vec<Vec<f32>> = errors.par_iter().map(row).collect();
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
                .for_each(|(entry, other)| *entry -= variance * axis[index] * other);
            loadings[index][factor] = variance.sqrt() * axis[index];
        }
        let score = |t: usize| {
            errors.iter().zip(&axis).map(|(series, weight)| series[t] * weight).sum::<f32>()
        };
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
            times(&axis).into_iter().zip(&axis).map(|(product, part)| product + part).collect();
        let length = dot(&next, &next).sqrt().max(f32::MIN_POSITIVE);
        axis = next.into_iter().map(|part| part / length).collect();
    }
    let variance = dot(&axis, &times(&axis)).max(0.0);
    (axis, variance)
}
