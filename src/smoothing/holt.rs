//! One exponential smoother: a level, a damped trend, and a departure from both that fades.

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
pub(super) struct Holt {
    level_rate: f64,
    /// What is left of a departure after a step.
    memory: f64,
    trend: Trend,
    level: f64,
    slope: f64,
    departure: f64,
}

impl Holt {
    pub(super) fn new(level_rate: f64, memory: f64, trend: Trend) -> Self {
        Self { level_rate, memory, trend, level: 0.0, slope: 0.0, departure: 0.0 }
    }

    pub(super) fn restart(&mut self, level: f64) {
        (self.level, self.slope, self.departure) = (level, 0.0, 0.0);
    }

    #[inline]
    pub(super) fn expected(&self, season: Seasonal) -> f64 {
        (self.level + self.slope + self.departure) * season.factor + season.term
    }

    /// Goes on by one step that was `error` above what was expected. `novelty` is one over the number
    /// of values so far, so that a slow smoother begins as their mean.
    #[inline]
    pub(super) fn advance(&mut self, error: f64, season: Seasonal, novelty: f64) {
        // A step that the season all but shuts says little of the level.
        let error = error * season.factor.min(season.factor.recip());
        let moved = self.level_rate.max(novelty) * error;
        self.level += self.slope + moved;
        self.slope = self.trend.damping * (self.slope + self.trend.rate.max(novelty) * moved);
        self.departure = self.memory * (self.departure + error - moved);
    }
}
