//! The baseline that repeats the last season, and its error in the history.

use super::scores::ratio;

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
pub(super) fn last_season(history: &[f64], seasonality: usize) -> Vec<f64> {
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
