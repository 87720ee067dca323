//! Spreads paths about their mean, since errors on new values aren't the size that members expect.

use std::ops::RangeInclusive;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Settings, Transform, for_each_draw};
use crate::view::History;

/// The factors that are tried are `exp(SPACING * n)`, from 0.7 to 4.
const SPACING: f64 = 0.05;
const FACTORS: RangeInclusive<i32> = -7..=28;
const LEVELS: [f64; 4] = [0.1, 0.25, 0.75, 0.9];
/// The members' own spread counts as so many forecasts. One turn that all series take together says
/// little of the next.
const PRIOR_FORECASTS: f64 = 5.0;

/// A member's forecast of values that it wasn't fitted on, in the units of the histories.
pub(crate) struct HeldOutForecast {
    /// `[paths, horizon]`.
    pub(crate) paths: Vec<f64>,
    /// `[horizon]`, with NaN where nothing was observed.
    pub(crate) actual: Vec<f64>,
    pub(crate) bounds: Vec<[f64; 2]>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Calibration {
    /// What the paths' distances from their mean are multiplied by, at the two ends of `horizon`.
    first: f64,
    last: f64,
    horizon: usize,
}

/// How much of a factor's log applies where this share of the draws is `inside` the bounds.
/// Spreading draws that lie mostly beyond a bound would raise the mean of what is left.
fn strength(inside: f64) -> f64 {
    (2.0 * inside - 1.0).max(0.0)
}

/// A draw that is exactly at a bound stands for all beyond it, and stays there.
fn spread(draw: f64, mean: f64, factor: f64, bounds: [f64; 2]) -> f64 {
    if (draw == bounds[0]) | (draw == bounds[1]) {
        draw
    } else {
        draw + (factor - 1.0) * (draw - mean)
    }
}

/// Adds step `ahead`'s quantile loss under each factor. It counts in units of the forecast's own
/// width, so that no series outweighs the rest.
fn add_losses(forecast: &HeldOutForecast, ahead: usize, losses: &mut [f64]) {
    let (actual, [low, high]) = (forecast.actual[ahead], forecast.bounds[ahead]);
    let mut draws: Vec<f64> =
        forecast.paths[ahead..].iter().step_by(forecast.actual.len()).copied().collect();
    draws.sort_by(f64::total_cmp);
    let count = draws.len() as f64;
    // A new draw falls below the k-th of n with the probability k / (n + 1).
    let ranks = LEVELS.map(|level| (level * (count + 1.0)).round().clamp(1.0, count));
    let quantiles = ranks.map(|rank| (rank / (count + 1.0), draws[rank as usize - 1]));
    let (mean, width) = (draws.iter().sum::<f64>() / count, quantiles[3].1 - quantiles[0].1);
    let strength =
        strength(draws.iter().filter(|&&draw| low < draw && draw < high).count() as f64 / count);
    if actual.is_nan() || !width.is_normal() || strength == 0.0 {
        return;
    }
    for (loss, n) in losses.iter_mut().zip(FACTORS) {
        let factor = (strength * SPACING * f64::from(n)).exp();
        for (level, quantile) in quantiles {
            let miss = actual - spread(quantile, mean, factor, [low, high]).clamp(low, high);
            *loss += (level * miss).max((level - 1.0) * miss) / width;
        }
    }
}

impl Calibration {
    /// Spread counts would no longer be counts, and their dispersion is learned well.
    pub(super) fn new(settings: Settings) -> Option<Self> {
        (!settings.is_discrete).then_some(Self { first: 1.0, last: 1.0, horizon: settings.horizon })
    }

    /// How far step `ahead` is from the first factor to the last. Errors build up with its root.
    fn progress(&self, ahead: usize) -> f64 {
        (ahead as f64 / self.horizon.saturating_sub(1).max(1) as f64).sqrt()
    }
}

impl Transform for Calibration {
    fn calibrate(&mut self, forecasts: &[HeldOutForecast], evidence: f64) {
        let of_step = |ahead: usize| {
            let mut losses = vec![0.0; FACTORS.count()];
            forecasts.iter().for_each(|forecast| add_losses(forecast, ahead, &mut losses));
            losses
        };
        // `[steps][factors]`.
        let losses: Vec<Vec<f64>> = (0..self.horizon).into_par_iter().map(of_step).collect();
        let total = |(first, last): (i32, i32)| {
            let at = |(ahead, losses): (usize, &Vec<f64>)| {
                let n = f64::from(first) + f64::from(last - first) * self.progress(ahead);
                losses[(n.round() as i32 - FACTORS.start()) as usize]
            };
            let loss: f64 = losses.iter().enumerate().map(at).sum();
            // Of equal losses, as where all forecasts lie at a bound, the least change wins.
            (loss, (first - last).abs() + first.abs() + last.abs(), first, last)
        };
        let pairs =
            FACTORS.into_par_iter().flat_map_iter(|first| FACTORS.map(move |last| (first, last)));
        let best = pairs
            .map(total)
            .min_by(|a, b| a.0.total_cmp(&b.0).then((a.1, a.2, a.3).cmp(&(b.1, b.2, b.3))));
        let (_, _, first, last) = best.unwrap_or_default();
        // A spread that is measured on n forecasts comes out too small, and needs heavier tails as
        // Student's t has. Together that adds about 1 / n to the log factor.
        let factor = |n: i32| {
            ((evidence * SPACING * f64::from(n) + 1.0) / (evidence + PRIOR_FORECASTS)).exp()
        };
        (self.first, self.last) = (factor(first), factor(last));
    }

    fn inherit(&mut self, earlier: &Self) {
        (self.first, self.last) = (earlier.first, earlier.last);
    }

    fn invert(&self, history: &History, _: &[f64], paths: &mut [f64]) {
        let bounds: Vec<[f64; 2]> = history.view.horizon().map(|t| history.bounds_at(t)).collect();
        let count = (paths.len() / bounds.len()) as f64;
        let share = count.recip();
        let (mut means, mut inside) = (vec![0.0; bounds.len()], vec![0.0; bounds.len()]);
        for_each_draw(history, paths, |ahead, &mut value| {
            means[ahead] += value * share;
            inside[ahead] += f64::from((bounds[ahead][0] < value) & (value < bounds[ahead][1]));
        });
        let factor = |ahead: usize| {
            let full = self.first * (self.last / self.first).powf(self.progress(ahead));
            full.powf(strength(inside[ahead] / count))
        };
        let factors: Vec<f64> = (0..bounds.len()).map(factor).collect();
        for_each_draw(history, paths, |ahead, value| {
            *value = spread(*value, means[ahead], factors[ahead], bounds[ahead])
        });
    }

    fn describe(&self) -> String {
        format!(
            "calibration: paths are spread by {:.2} at the first step, and {:.2} at the last",
            self.first, self.last
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Key;
    use crate::testing::{series, view};

    #[test]
    fn narrowing_turns_no_zero_into_a_sale() {
        let (series, mut paths) = (series(&[1.0]), [0.0, 4.0, 8.0, 12.0, 16.0]);
        let mut history = History::new(view(&series, 1));
        history.set_bounds([0.0, f64::INFINITY]);
        Calibration { first: 0.5, last: 0.5, horizon: 1 }.invert(&history, &[], &mut paths);
        assert!(paths[0] == 0.0 && paths[4] < 14.0, "{paths:?}");
    }

    #[test]
    fn one_turn_that_all_series_took_together_widens_little() {
        let forecast = |_| HeldOutForecast {
            paths: (0..32).map(|path| Key::default().noise(path, 0).normal().into()).collect(),
            actual: vec![10.0],
            bounds: vec![[f64::NEG_INFINITY, f64::INFINITY]],
        };
        let forecasts = Vec::from_iter((0..100).map(forecast));
        let factor = |evidence| {
            let mut stage = Calibration { first: 1.0, last: 1.0, horizon: 1 };
            stage.calibrate(&forecasts, evidence);
            stage.first
        };
        assert!((1.0..1.6).contains(&factor(1.0)) && factor(100.0) > 3.5);
    }

    #[test]
    fn paths_that_are_too_sure_are_spread_by_as_much_as_they_erred() {
        let normal = |case: usize, path: usize, step: usize| {
            f64::from(Key::default().child(case as u64).noise(path, step).normal())
        };
        let forecast = |case| HeldOutForecast {
            paths: (0..98).map(|draw| normal(case, 1 + draw / 2, draw % 2)).collect(),
            actual: vec![normal(case, 0, 0), 2.0 * normal(case, 0, 1)],
            bounds: vec![[f64::NEG_INFINITY, f64::INFINITY]; 2],
        };
        let mut stage = Calibration::new(Settings { horizon: 2, ..Settings::default() }).unwrap();
        stage.calibrate(&Vec::from_iter((0..2000).map(forecast)), 2000.0);
        let mut paths = [9.0, 9.0, 11.0, 11.0];
        stage.invert(&History::new(view(&series(&[1.0]), 2)), &[], &mut paths);
        assert!((paths[2] - 11.0).abs() < 0.12 && (paths[3] - 12.0).abs() < 0.2, "{paths:?}");
    }
}
