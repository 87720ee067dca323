//! The two baselines, which need no model, and the error of the first in the history.

use super::scores::{LEVELS, ratio};

/// The seasons whose quantiles are a baseline.
const SEASONS: usize = 12;

/// Seasonal naive and seasonal quantiles, for one forecast.
pub(super) struct Baselines {
    /// The latest first. It is empty where there is no history.
    seasons: Vec<Vec<f64>>,
    /// The running totals of seasonal naive, and of a path for each season, if those are scored.
    totals: Option<(f64, Vec<f64>)>,
}

impl Baselines {
    pub(super) fn new(history: &[f64], seasonality: usize, is_cumulative: bool) -> Self {
        let first = history.iter().position(|value| !value.is_nan());
        let mut seasons = Vec::from_iter(first.map(|_| last_season(history, seasonality)));
        let length = seasons.first().map_or(1, Vec::len);
        let ends = (1..SEASONS).map_while(|back| history.len().checked_sub(back * length));
        let whole = ends.take_while(|&end| first.is_some_and(|first| end >= first + length));
        seasons.extend(whole.map(|end| last_season(&history[..end], length)));
        Self { totals: is_cumulative.then(|| (0.0, vec![0.0; seasons.len()])), seasons }
    }

    /// Each one's mean and quantiles. Steps come in order, and each is added to any running totals.
    pub(super) fn at(&mut self, step: usize) -> [(f64, [f64; LEVELS.len()]); 2] {
        let Some(last) = self.seasons.first() else {
            return [(f64::NAN, [f64::NAN; LEVELS.len()]); 2];
        };
        let (count, cycle, place) = (self.seasons.len(), step / last.len(), step % last.len());
        // Beyond one season, a path goes on with another, so that its errors don't just repeat.
        let mut draws: Vec<f64> =
            (0..count).map(|path| self.seasons[(path + cycle) % count][place]).collect();
        let mut naive = last[place];
        if let Some((naive_total, totals)) = &mut self.totals {
            *naive_total += naive;
            totals.iter_mut().zip(&draws).for_each(|(total, draw)| *total += draw);
            (naive, draws) = (*naive_total, totals.clone());
        }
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
