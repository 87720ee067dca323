//! Turns a stretch of a series into the network's inputs.

mod calendar;
mod lags;
mod sampler;
mod scaling;

use calendar::Calendar;
pub(crate) use calendar::Cycle;
pub(crate) use lags::default_lags;
pub(crate) use sampler::Sampler;
use scaling::Moments;
pub(crate) use scaling::Scale;
pub use scaling::Scaling;
use serde::{Deserialize, Serialize};

use crate::batch::{INPUT_LIMIT, Shape, Window};
use crate::panel::{Panel, Series, any_observed};

/// The reals that follow the calendar's.
const SERIES_REALS: [&str; 3] = ["age", "level", "scale over level"];
/// Keeps a series far outside the training range from saturating the network.
const STATIC_LIMIT: f64 = 5.0;

/// Where a window lies.
#[derive(Clone, Copy)]
pub(crate) struct Cut<'a> {
    pub(crate) series: &'a Series,
    /// The position of the horizon's first step.
    pub(crate) origin: usize,
    /// Nothing from this position on is read. For a forecast it is the origin.
    pub(crate) end: usize,
}

impl<'a> Cut<'a> {
    pub(crate) fn past(self, shape: Shape) -> &'a [f64] {
        &self.series.values[self.origin.saturating_sub(shape.past())..self.origin]
    }

    /// The past that ends with the last observation, for a series that has been blank for longer
    /// than a window sees.
    fn last_observed_past(self, shape: Shape) -> &'a [f64] {
        let last = self.series.values[..self.origin].iter().rposition(|value| !value.is_nan());
        Self { origin: last.map_or(0, |last| last + 1), ..self }.past(shape)
    }

    pub(crate) fn future(self, shape: Shape) -> &'a [f64] {
        &self.series.values[self.origin..self.end.min(self.origin + shape.horizon)]
    }
}

/// The mean and deviation, over the training series, of the log of their level.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct LevelStatistics {
    pub(crate) mean: f64,
    pub(crate) deviation: f64,
}

impl LevelStatistics {
    pub(crate) fn of(panel: &Panel) -> Self {
        let levels =
            panel.series().iter().filter_map(|series| Some(Moments::of(&series.values)?.magnitude));
        let logs: Vec<f64> = levels.filter(|&level| level > 0.0).map(f64::ln).collect();
        let moments = Moments::of(&logs).unwrap_or_default();
        // With few or similar series, a window's level varies more than theirs do.
        Self { mean: moments.mean, deviation: moments.deviation.max(1.0) }
    }
}

/// What the inputs are, fixed when training starts.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub(crate) context_length: usize,
    pub(crate) prediction_length: usize,
    pub(crate) longest_lag: usize,
    pub(crate) cycles: Vec<Cycle>,
    pub(crate) scaling: Scaling,
    pub(crate) level: LevelStatistics,
    pub(crate) non_negative: bool,
}

impl Layout {
    pub(crate) fn shape(&self) -> Shape {
        Shape {
            reach: self.longest_lag,
            warmup: self.context_length - 1,
            horizon: self.prediction_length,
            reals: self.cycles.len() + SERIES_REALS.len(),
        }
    }

    pub(crate) fn real_names(&self) -> Vec<String> {
        let cycles =
            self.cycles.iter().map(|cycle| format!("position in the {cycle:?}").to_lowercase());
        cycles.chain(SERIES_REALS.map(String::from)).collect()
    }

    /// Writes all of `window` but its key.
    pub(crate) fn write(&self, cut: Cut, window: &mut Window) -> Scale {
        let shape = self.shape();
        let (past, future) = (cut.past(shape), cut.future(shape));
        let measured = if any_observed(past) { past } else { cut.last_observed_past(shape) };
        let scale = self.scaling.measure(measured, self.context_length);

        let inverse = scale.scale.recip();
        let visible = &cut.series.values[cut.origin - past.len()..cut.origin + future.len()];
        window.values.fill(0.0);
        for (scaled, &value) in window.values[shape.past() - past.len()..].iter_mut().zip(visible) {
            let value = ((value - scale.centre) * inverse) as f32;
            *scaled = if value.is_nan() { 0.0 } else { value.clamp(-INPUT_LIMIT, INPUT_LIMIT) };
        }
        window.observed.fill(false);
        window
            .observed
            .iter_mut()
            .zip(future)
            .for_each(|(observed, value)| *observed = !value.is_nan());
        window.floor =
            if self.non_negative { (-scale.centre * inverse) as f32 } else { f32::NEG_INFINITY };

        let bounded = |value: f64| value.clamp(-STATIC_LIMIT, STATIC_LIMIT) as f32;
        let level = bounded((scale.level.ln() - self.level.mean) / self.level.deviation);
        let relative_scale = bounded((scale.scale / scale.level).ln() / 2.0);
        let mut calendar = Calendar::new();
        let positions = cut.origin as i64 - shape.warmup as i64..;
        for (position, reals) in positions.zip(window.reals.chunks_exact_mut(shape.reals)) {
            calendar.write(&self.cycles, cut.series.timeline.at(position).local, reals);
            let age = (2.0 + (position + cut.series.omitted).max(0) as f32).ln()
                * std::f32::consts::LOG10_E;
            reals[self.cycles.len()..].copy_from_slice(&[age, level, relative_scale]);
        }
        scale
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::Batch;
    use crate::time::Time;

    #[test]
    fn a_window_is_padded_scaled_masked_and_stops_at_its_end() {
        let values = vec![90.0, 110.0, f64::NAN, 124.0, 1e9, 7.0];
        let series = Series::new("step".parse().unwrap(), Time::step(0), values).unwrap();
        let layout = Layout {
            context_length: 2,
            prediction_length: 4,
            longest_lag: 2,
            cycles: Vec::new(),
            scaling: Scaling::Standard,
            level: LevelStatistics { mean: 100f64.ln(), deviation: 1.0 },
            non_negative: true,
        };
        let window = &mut Batch::new(layout.shape(), 1).windows[0];
        layout.write(Cut { series: &series, origin: 2, end: 5 }, window);
        assert_eq!(window.values, [0.0, -10.0 / 12.0, 10.0 / 12.0, 0.0, 2.0, INPUT_LIMIT, 0.0]);
        assert_eq!(window.observed, [false, true, true, false]);
        assert_eq!(window.floor, -100.0 / 12.0);
        crate::testing::assert_close(
            "reals",
            &window.reals[..3],
            &[3f32.log10(), 0.0, 0.12f32.ln() / 2.0],
            1e-6,
        );
    }
}
