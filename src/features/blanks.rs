//! Fills the blanks of a history with what exponential smoothing expected there.
//!
//! A fill follows only the values before it. An interpolation would show the network, in training,
//! the very value that it is to predict next.

use super::baseline::Baseline;

/// How fast the level and the trend follow an error. The best pair is chosen for each stretch.
const LEVEL_RATES: [f64; 3] = [0.1, 0.4, 1.0];
const TREND_SHARES: [f64; 2] = [0.0, 0.2];
/// A trend fades by this factor with each blank, so that a long gap doesn't run away with it.
const DAMPING: f64 = 0.9;

/// Fills every NaN after the first observed value. `seasons` are the periods to choose from.
pub(super) fn fill(values: &mut [f64], seasons: &[usize]) {
    let Some(first) = values.iter().position(|value| !value.is_nan()) else { return };
    let values = &mut values[first..];
    let observed = values.iter().filter(|value| !value.is_nan()).count();
    if observed == values.len() {
        return;
    }
    let mut best = (f64::INFINITY, vec![0.0], (1.0, 0.0));
    for &period in seasons.iter().filter(|&&period| period == 1 || observed >= 2 * period) {
        let season = Baseline::additive(values, 2 * period, period).season;
        // A season that was fitted to these values flatters itself, the more the longer it is.
        let penalty = ((observed + period) as f64 / (observed + 1 - period) as f64).sqrt();
        for rates in LEVEL_RATES.iter().flat_map(|&level| TREND_SHARES.map(|trend| (level, trend)))
        {
            let error = penalty * smooth(values, &season, rates, |_, _| {});
            if error < best.0 {
                best = (error, season.clone(), rates);
            }
        }
    }
    smooth(values, &best.1, best.2, |blank, expected| *blank = expected);
}

/// Holt's method around a fixed season. It gives the sum of the absolute errors.
fn smooth(
    values: &mut [f64],
    season: &[f64],
    (level_rate, trend_share): (f64, f64),
    on_blank: impl Fn(&mut f64, f64),
) -> f64 {
    let (mut level, mut trend, mut errors) = (values[0] - season[0], 0.0, 0.0);
    for (value, season) in values.iter_mut().zip(season.iter().cycle()) {
        level += trend;
        if value.is_nan() {
            on_blank(value, level + season);
            trend *= DAMPING;
        } else {
            let error = *value - level - season;
            errors += error.abs();
            level += level_rate * error;
            trend += level_rate * trend_share * error;
        }
    }
    errors
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fill_follows_the_trend_and_the_season() {
        let truth: Vec<f64> = (0..70)
            .map(|t| 100.0 + 2.0 * f64::from(t) + [0.0, 30.0, -20.0][t as usize % 3])
            .collect();
        let mut values = truth.clone();
        for blank in [0, 40, 41, 69] {
            values[blank] = f64::NAN;
        }
        fill(&mut values, &[1, 3]);
        assert!(values[0].is_nan());
        assert!(
            values.iter().zip(&truth).skip(1).all(|(value, truth)| (value - truth).abs() < 1.0)
        );
    }
}
