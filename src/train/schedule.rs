//! The learning rate of each update.

use std::f64::consts::PI;

use serde::{Deserialize, Serialize};

const WARM_UP_SHARE: f64 = 0.05;

/// A linear rise to `peak`, then a cosine fall that reaches zero after update `end`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Schedule {
    peak: f64,
    decay_from: usize,
    pub(super) end: usize,
}

impl Schedule {
    pub(super) fn new(peak: f64, updates: usize) -> Self {
        Self { peak, decay_from: (updates as f64 * WARM_UP_SHARE).ceil() as usize, end: updates }
    }

    /// Falls from the rate of update `like` to zero over `updates`.
    pub(super) fn closing(self, like: usize, updates: std::ops::Range<usize>) -> Self {
        Self { peak: self.rate(like), decay_from: updates.start, end: updates.end }
    }

    /// `update` counts from 0.
    pub(super) fn rate(self, update: usize) -> f64 {
        match update.checked_sub(self.decay_from) {
            None => self.peak * (update + 1) as f64 / self.decay_from as f64,
            Some(done) => {
                self.peak
                    * 0.5
                    * (1.0 + (PI * done as f64 / (self.end - self.decay_from) as f64).cos())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_warms_up_and_decays() {
        let schedule = Schedule::new(2.0, 200);
        assert_eq!([0, 9, 10, 105].map(|update| schedule.rate(update)), [0.2, 2.0, 2.0, 1.0]);
        assert!(schedule.rate(199) < 1e-3);
        let closing = schedule.closing(105, 150..160);
        assert_eq!([150, 155].map(|update| closing.rate(update)), [1.0, 0.5]);
        assert_eq!(Schedule::new(2.0, 1).rate(0), 2.0);
    }
}
