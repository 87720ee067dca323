//! How far values fall from their forecasts of a step before. Paths are too few, and a Gaussian too
//! light in its tails, to tell the chance of a rare value, so that is measured on held-out data.

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::moments::Moments;

/// Distances are known as they were down to the share `2^-HALVINGS`, and beyond that follow a power law.
const HALVINGS: usize = 5;
/// Before any evidence they are like so many from Student's t. With 4 degrees of freedom, their mean is 1.
const PRIOR: (usize, f64) = (40, 4.0);

/// One step's forecast, as its median and the typical distance of a draw on each side of that.
#[derive(Clone, Copy)]
pub(crate) struct Spread {
    pub(crate) median: f64,
    sides: [f64; 2],
}

impl Spread {
    /// In units of its own side.
    pub(crate) fn distance(self, value: f64) -> f64 {
        let side = self.sides[usize::from(value > self.median)];
        if value == self.median { 0.0 } else { (value - self.median).abs() / side }
    }

    /// The values that are at `distance`.
    pub(crate) fn interval(self, distance: f64) -> [f64; 2] {
        [self.median - distance * self.sides[0], self.median + distance * self.sides[1]]
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Tails {
    /// Those that all, a half, a quarter and so on of the values passed. They rise.
    distances: Vec<f64>,
    /// Beyond the last, halving the chance multiplies the distance by 2 to this power.
    index: f64,
    /// A forecast's spread is blended with the series' usual move over so many steps, in this share. A
    /// few draws can miss what is rare, and a step that was expected to be wild should still be watched.
    usual_steps: usize,
    usual_share: f64,
}

impl Default for Tails {
    fn default() -> Self {
        Self { distances: Vec::new(), index: 0.0, usual_steps: 200, usual_share: 0.25 }
            .fitted(Vec::new())
    }
}

impl Tails {
    /// `sorted` are a step's draws, which may be whole, and `past` the series' values before it.
    pub(crate) fn spread(&self, sorted: &[f64], are_whole: bool, past: &[f64]) -> Spread {
        let median = sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2]);
        let recent = &past[past.len().saturating_sub(self.usual_steps)..];
        let moves = Vec::from_iter(recent.windows(2).map(|pair| pair[1] - pair[0]));
        let Moments { magnitude, count, .. } = Moments::of(&moves).unwrap_or_default();
        // A series that has never moved may yet, and the more so the less of it has been seen.
        let usual = if magnitude > 0.0 { magnitude } else { median.abs() / (1.0 + count) };
        let side = |sign: f64| {
            let squares: f64 =
                sorted.iter().map(|draw| (sign * (draw - median)).max(0.0).powi(2)).sum();
            let own = (2.0 * squares / sorted.len() as f64).sqrt();
            let blended = (1.0 - self.usual_share) * own + self.usual_share * usual;
            blended.max(if are_whole { 0.5 } else { 0.0 })
        };
        Spread { median, sides: [-1.0, 1.0].map(side) }
    }

    /// With the tails that these held-out `distances` have.
    pub(crate) fn fitted(self, mut distances: Vec<f64>) -> Self {
        let (count, prior) =
            (PRIOR.0, StudentsT::new(0.0, 1.0, PRIOR.1).expect("the prior is sound"));
        distances.retain(|distance| distance.is_finite());
        // Their size is known after a few, and only their shape needs many.
        let size = (distances.iter().sum::<f64>() + 1.0) / (distances.len() + 1) as f64;
        distances.extend(
            (0..count).map(|rank| {
                size * prior.inverse_cdf(0.5 + (rank as f64 + 0.5) / (2 * count) as f64)
            }),
        );
        distances.sort_by(|a, b| b.total_cmp(a));
        let passed_by = |halvings: usize| distances[distances.len() >> halvings];
        let (far, last) = (&distances[..distances.len() >> HALVINGS], passed_by(HALVINGS));
        Self {
            // Hill's estimate.
            index: far.iter().map(|distance| (distance / last).ln()).sum::<f64>()
                / far.len() as f64,
            distances: [0.0].into_iter().chain((1..=HALVINGS).map(passed_by)).collect(),
            ..self
        }
    }

    pub(super) fn is_sound(&self) -> bool {
        self.distances.is_sorted()
            && self.distances.first() == Some(&0.0)
            && self.distances.last() > Some(&0.0)
    }

    /// The share of values that lie at `distance` or further.
    pub(crate) fn chance(&self, distance: f64) -> f64 {
        let (known, last) = (&self.distances, self.distances.len() - 1);
        let halvings = match known.partition_point(|&own| own < distance) {
            0 => 0.0,
            next if next > last => last as f64 + (distance / known[last]).log2() / self.index,
            next => next as f64 - (known[next] - distance) / (known[next] - known[next - 1]),
        };
        (-halvings).exp2()
    }

    /// The distance that has this `chance`.
    pub(crate) fn distance(&self, chance: f64) -> f64 {
        let (known, last, halvings) = (&self.distances, self.distances.len() - 1, -chance.log2());
        match halvings as usize {
            whole if whole >= last => known[last] * (self.index * (halvings - last as f64)).exp2(),
            whole => known[whole] + halvings.fract() * (known[whole + 1] - known[whole]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Key;

    #[test]
    fn the_rate_that_is_asked_for_is_the_share_that_passes_under_light_and_heavy_tails() {
        for freedom in [2.5, 5.0, 100.0] {
            let errors = StudentsT::new(0.0, 0.3, freedom).unwrap();
            let draw = |index| errors.inverse_cdf(Key::default().uniform(index)).abs();
            let tails = Tails::default().fitted((0..2000).map(draw).collect());
            for rate in [0.3, 0.05, 0.01] {
                let distance = tails.distance(rate);
                let passing = 2.0 * errors.sf(distance);
                assert!((0.7..1.4).contains(&(passing / rate)), "{freedom}: {passing} for {rate}");
                assert!((tails.chance(distance) / rate - 1.0).abs() < 1e-9);
            }
        }
    }
}
