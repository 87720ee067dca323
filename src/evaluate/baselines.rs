//! The two baselines, which need no model, and the error of the first in the history.

use super::scores::{LEVELS, ratio};
use crate::forecast::ForecastRows;

/// The seasons whose quantiles are a baseline.
const SEASONS: usize = 12;

/// Seasonal naive and seasonal quantiles, for one forecast.
pub(super) struct Baselines {
    /// `[rows]`.
    naive: Vec<f64>,
    /// `[seasons][rows]`. It is empty where there is no history.
    paths: Vec<Vec<f64>>,
}

impl Baselines {
    pub(super) fn new(history: &[f64], seasonality: usize, rows: &ForecastRows) -> Self {
        let first = history.iter().position(|value| !value.is_nan());
        // The latest first.
        let mut seasons = Vec::from_iter(first.map(|_| last_season(history, seasonality)));
        let length = seasons.first().map_or(1, Vec::len);
        let ends = (1..SEASONS).map_while(|back| history.len().checked_sub(back * length));
        let whole = ends.take_while(|&end| first.is_some_and(|first| end >= first + length));
        seasons.extend(whole.map(|end| last_season(&history[..end], length)));
        let reduced = |season_of: &dyn Fn(usize) -> usize| {
            let value =
                |step: usize| seasons[season_of(step / length) % seasons.len()][step % length];
            rows.of(&Vec::from_iter((0..rows.steps()).map(value))).collect()
        };
        Self {
            naive: if seasons.is_empty() { Vec::new() } else { reduced(&|_| 0) },
            // Beyond one season, a path goes on with another, so that its errors don't just repeat.
            paths: (0..seasons.len()).map(|path| reduced(&|cycle| path + cycle)).collect(),
        }
    }

    /// Each one's mean and quantiles.
    pub(super) fn at(&self, row: usize) -> [(f64, [f64; LEVELS.len()]); 2] {
        let Some(&naive) = self.naive.get(row) else {
            return [(f64::NAN, [f64::NAN; LEVELS.len()]); 2];
        };
        let (count, mut draws) =
            (self.paths.len(), Vec::from_iter(self.paths.iter().map(|path| path[row])));
        draws.sort_by(f64::total_cmp);
        let quantile = |level: f64| {
            // A new value falls below the k-th of n with the probability k / (n + 1).
            let rank = (level * (count + 1) as f64 - 1.0).clamp(0.0, (count - 1) as f64);
            let (below, above) = (draws[rank.floor() as usize], draws[rank.ceil() as usize]);
            below + rank.fract() * (above - below)
        };
        [
            (naive, [naive; LEVELS.len()]),
            (draws.iter().sum::<f64>() / count as f64, LEVELS.map(quantile)),
        ]
    }
}

/// A history no longer than a season has none to repeat.
fn usable_season(history: &[f64], seasonality: usize) -> usize {
    if history.len() > seasonality { seasonality } else { 1 }
}

/// The mean of `|y[t] - y[t - season]|` over observed pairs, unless it is 0 or there are none.
pub(super) fn seasonal_error(history: &[f64], seasonality: usize) -> Option<f64> {
    let later = history.get(usable_season(history, seasonality)..)?;
    let differences = later
        .iter()
        .zip(history)
        .map(|(now, then)| (now - then).abs())
        .filter(|value| !value.is_nan());
    let (sum, count) =
        differences.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    ratio(sum, count).filter(|&error| error > 0.0)
}

/// The last season, with missing values filled forward. `history` has an observed value.
fn last_season(history: &[f64], seasonality: usize) -> Vec<f64> {
    let season = if history.len() == seasonality {
        seasonality
    } else {
        usable_season(history, seasonality)
    };
    let (before, season) = history.split_at(history.len() - season);
    let mut nearest = before.iter().rev().chain(season).copied();
    let mut latest = nearest.find(|value| !value.is_nan()).unwrap_or(f64::NAN);
    let fill = |&value: &f64| {
        latest = if value.is_nan() { latest } else { value };
        latest
    };
    season.iter().map(fill).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn missing_history_is_filled_forward_and_left_out_of_the_error() {
        let history = [1.0, 2.0, 3.0, f64::NAN, 6.0, f64::NAN];
        assert_eq!(last_season(&history, 3), [3.0, 6.0, 6.0]);
        assert_eq!(seasonal_error(&history, 3), Some(4.0));
        assert_eq!(last_season(&history, 12), [6.0]);
        assert_eq!(seasonal_error(&history, 12), Some(1.0));
        assert_eq!(seasonal_error(&[5.0; 9], 3), None);
    }
}
