//! Simulated seasons: smooth or ragged, with opening hours, working weeks and peaks, and changing.

use std::f64::consts::TAU;

use super::dice::Dice;
use crate::moments::Moments;

/// `[period]`: up to so many `waves`, of which the shorter are lower.
fn harmonics(dice: &mut Dice, period: usize, waves: usize) -> Vec<f64> {
    let (mut shape, decay) = (vec![0.0; period], dice.uniform(0.5, 2.5));
    for wave in 1..=waves.min(period / 2) {
        let height = (wave as f64).powf(-decay);
        let (turn, mut point) =
            ((TAU * wave as f64 / period as f64).sin_cos(), (dice.normal(), dice.normal()));
        for value in &mut shape {
            *value += height * point.1;
            point = (point.0 * turn.1 + point.1 * turn.0, point.1 * turn.1 - point.0 * turn.0);
        }
    }
    shape
}

/// `[period]`, with a mean of 0 and a deviation of 1.
fn shape(dice: &mut Dice, period: usize) -> Vec<f64> {
    let (mut shape, first) = (harmonics(dice, period, 8), dice.below(period));
    if let Some(size) = dice.maybe(if period <= 12 { 0.6 } else { 0.3 }, 0.05, 1.0) {
        let ragged = dice.normals(period);
        shape.iter_mut().zip(ragged).for_each(|(value, z)| *value += size * z);
    }
    // Opening hours and weekends are a long stretch that differs, and a peak is a short one.
    if let Some(height) = dice.maybe(0.35, 1.0, 8.0) {
        let width = if period == 7 {
            1 + dice.below(2)
        } else {
            dice.size(1.0, 1.0 + 0.6 * period as f64) as usize
        };
        let height =
            if dice.chance(if period == 7 { 0.4 } else { 0.75 }) { height } else { -height };
        (first..first + width).for_each(|phase| shape[phase % period] += height);
    }
    // A summer or an evening rises from a level that is flat for the rest of the cycle.
    if let Some(sharpness) = dice.maybe(0.15, 1.0, 15.0) {
        let (top, rest) = (dice.uniform(0.0, TAU), dice.size(0.005, 0.15));
        for (phase, value) in shape.iter_mut().enumerate() {
            let angle = TAU * phase as f64 / period as f64 - top;
            *value = rest * *value + (sharpness * (angle.cos() - 1.0)).exp();
        }
    }
    let Moments { mean, deviation, .. } = Moments::of(&shape).unwrap_or_default();
    shape.into_iter().map(|value| (value - mean) / (deviation + 1e-9)).collect()
}

/// A season of about unit size. `period` needn't be whole, as a year is no whole number of weeks.
pub(super) fn season(dice: &mut Dice, period: f64) -> Vec<f64> {
    let (phases, len) = (period.round().max(2.0) as usize, dice.len);
    let along = |shape: Vec<f64>| {
        let mut place = 0.0;
        let next = move |_| {
            place += phases as f64 / period;
            place -= if place >= phases as f64 { phases as f64 } else { 0.0 };
            shape[(place as usize).min(phases - 1)]
        };
        (0..len).map(next)
    };
    let mut values = Vec::from_iter(along(shape(dice, phases)));
    if let Some(size) = dice.maybe(0.6, 0.05, 0.5) {
        let steps = period * dice.size(0.4, 20.0);
        values.iter_mut().zip(dice.drift(steps)).for_each(|(value, z)| *value *= 1.0 + size * z);
    }
    for _ in 0..2 {
        if let Some(size) = dice.maybe(0.55, 0.05, 0.6) {
            let steps = period * dice.size(0.7, 20.0);
            let other = along(shape(dice, phases)).zip(dice.drift(steps));
            values.iter_mut().zip(other).for_each(|(value, (x, z))| *value += size * x * z);
        }
    }
    // A habit changes for good.
    if let Some(size) = dice.maybe(0.08, 0.5, 1.5) {
        let other = values.iter_mut().zip(along(shape(dice, phases))).skip(dice.below(len));
        other.for_each(|(value, x)| *value += size * x);
    }
    values
}

/// Gives each of the seven days of a `daily` season of `period` steps a size and a level of its own.
pub(super) fn add_week(dice: &mut Dice, daily: &mut [f64], period: usize) {
    let (first, days_off) = (dice.below(7 * period), 1 + usize::from(dice.chance(0.8)));
    let (lost, fall, ragged) =
        (dice.size(0.05, 1.0), dice.uniform(-0.5, 1.5), dice.size(0.01, 0.25));
    let (days, other) = (dice.normals(7), shape(dice, period));
    let changed = lost * dice.size(0.05, 0.8);
    for (t, value) in (first..).zip(daily) {
        let day = t / period % 7;
        if day < days_off {
            *value += changed * other[t % period] - lost * (*value + fall);
        }
        *value += ragged * days[day];
    }
}
