//! Exponential smoothers. Each has a level, a damped trend, and a departure from both that fades.

use std::array::from_fn;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Trend {
    /// How fast it follows the level's moves. Until that many have been seen, it is their mean.
    pub(super) rate: f64,
    /// What is left of it after a step.
    pub(super) damping: f64,
}

/// What the season does to one step: `value = factor * deseasonalised + term`.
#[derive(Clone, Copy)]
pub(super) struct Seasonal {
    pub(super) factor: f64,
    pub(super) term: f64,
}

#[derive(Clone, Copy)]
pub(super) struct Rates {
    pub(super) level: f64,
    /// What is left of a departure after a step.
    pub(super) memory: f64,
    pub(super) trend: Trend,
}

/// `N` smoothers side by side, so that a step of all of them vectorises.
#[derive(Clone, Copy)]
pub(super) struct Holts<const N: usize> {
    level_rates: [f64; N],
    memories: [f64; N],
    trend_rates: [f64; N],
    dampings: [f64; N],
    levels: [f64; N],
    slopes: [f64; N],
    departures: [f64; N],
}

impl<const N: usize> Holts<N> {
    /// With fewer than `N` `rates`, the last is repeated.
    pub(super) fn new(rates: &[Rates]) -> Self {
        let each = |of: fn(Rates) -> f64| from_fn(|place| of(rates[place.min(rates.len() - 1)]));
        Self {
            level_rates: each(|own| own.level),
            memories: each(|own| own.memory),
            trend_rates: each(|own| own.trend.rate),
            dampings: each(|own| own.trend.damping),
            levels: [0.0; N],
            slopes: [0.0; N],
            departures: [0.0; N],
        }
    }

    pub(super) fn restart(&mut self, level: f64) {
        (self.levels, self.slopes, self.departures) = ([level; N], [0.0; N], [0.0; N]);
    }

    #[inline(always)]
    pub(super) fn expected(&self, season: Seasonal) -> [f64; N] {
        // `from_fn` isn't always inlined, and would then lose the caller's wide vectors.
        let mut expected = self.levels;
        for (n, level) in expected.iter_mut().enumerate() {
            *level = (*level + self.slopes[n] + self.departures[n]) * season.factor + season.term;
        }
        expected
    }

    /// Goes on by one step that was `errors` above what each expected. `novelty` is one over the number
    /// of values so far, so that a slow smoother begins as their mean.
    #[inline(always)]
    pub(super) fn advance(&mut self, errors: &[f64; N], season: Seasonal, novelty: f64) {
        // A step that the season all but shuts says little of the level.
        let gain = season.factor.min(season.factor.recip());
        // A comparison vectorises where `max` doesn't.
        let at_least_novelty = |rate: f64| if rate > novelty { rate } else { novelty };
        for (n, error) in errors.iter().enumerate() {
            let error = error * gain;
            let moved = at_least_novelty(self.level_rates[n]) * error;
            self.levels[n] += self.slopes[n] + moved;
            self.slopes[n] =
                self.dampings[n] * (self.slopes[n] + at_least_novelty(self.trend_rates[n]) * moved);
            self.departures[n] = self.memories[n] * (self.departures[n] + error - moved);
        }
    }
}
