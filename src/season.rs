//! A season's shape, learned step by step from the values so far.

/// Each phase's distance from the mean of the cycle that ended there, averaged over the cycles.
#[derive(Clone)]
pub(crate) struct Profile {
    /// The newest cycle weighs at least this much, so that a shape that changes is followed.
    least_rate: f64,
    /// `[period]`: the distances, and the means that they were taken from.
    distances: Vec<f64>,
    means: Vec<f64>,
    visits: Vec<f64>,
    /// The last cycle's values by phase, and their sum.
    cycle: Vec<f64>,
    sum: f64,
    phase: usize,
    is_first_cycle: bool,
}

impl Profile {
    /// It stays flat until a cycle has passed, and for ever with a `period` of 1.
    pub(crate) fn new(period: usize, least_rate: f64) -> Self {
        let [distances, means, visits, cycle] = [(); 4].map(|()| vec![0.0; period]);
        Self {
            least_rate,
            distances,
            means,
            visits,
            cycle,
            sum: 0.0,
            phase: 0,
            is_first_cycle: true,
        }
    }

    fn phase(&self, ahead: usize) -> usize {
        if ahead == 0 { self.phase } else { (self.phase + ahead) % self.cycle.len() }
    }

    /// What the season adds, so many steps `ahead` of the next.
    pub(crate) fn term(&self, ahead: usize) -> f64 {
        self.distances[self.phase(ahead)]
    }

    /// The same as a factor, for values that aren't negative.
    pub(crate) fn factor(&self, ahead: usize) -> f64 {
        let mean = self.means[self.phase(ahead)];
        if mean > 0.0 { (1.0 + self.term(ahead) / mean).max(0.0) } else { 1.0 }
    }

    /// Of the last cycle, once there has been one.
    pub(crate) fn mean(&self) -> Option<f64> {
        (!self.is_first_cycle).then(|| self.sum / self.cycle.len() as f64)
    }

    /// Goes on by one step, whose `value` is a fill unless it `is_observed`. Where that ends the first
    /// cycle, it gives the cycle's mean: the level from which the season then counts.
    #[inline(always)]
    pub(crate) fn advance(&mut self, value: f64, is_observed: bool) -> Option<f64> {
        let (phase, period) = (self.phase, self.cycle.len());
        if period == 1 {
            return None;
        }
        self.sum += value - std::mem::replace(&mut self.cycle[phase], value);
        self.visits[phase] += f64::from(is_observed);
        self.phase = if phase + 1 == period { 0 } else { phase + 1 };
        let mean = self.sum / period as f64;
        if self.is_first_cycle && self.phase == 0 {
            self.is_first_cycle = false;
            let values = self.cycle.iter().zip(&self.visits);
            self.distances = values.map(|(value, seen)| seen * (value - mean)).collect();
            self.means.fill(mean);
            return Some(mean);
        }
        if is_observed && !self.is_first_cycle {
            // Later cycles weigh more, since the first one mistakes a trend for a season.
            let rate = (2.0 / (self.visits[phase] + 1.0)).max(self.least_rate);
            self.distances[phase] += rate * (value - mean - self.distances[phase]);
            self.means[phase] += rate * (mean - self.means[phase]);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shape_is_known_after_one_cycle_and_a_new_one_is_followed() {
        let mut profile = Profile::new(3, 0.5);
        let levels = [10.0, 20.0, 60.0].map(|value| profile.advance(value, true));
        assert_eq!(levels, [None, None, Some(30.0)]);
        assert_eq!([0, 1, 5].map(|ahead| profile.term(ahead)), [-20.0, -10.0, 30.0]);
        assert_eq!(profile.factor(2), 2.0);
        for value in [60.0, 20.0, 10.0].repeat(8) {
            profile.advance(value, true);
        }
        assert!((profile.term(0) - 30.0).abs() < 0.3, "{}", profile.term(0));
    }
}
