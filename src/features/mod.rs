//! Turns a stretch of a series into the network's inputs.

mod calendar;
mod covariates;
mod lags;
mod launch;
mod sampler;
mod scaling;

use calendar::Calendar;
pub(crate) use calendar::Cycle;
pub(crate) use covariates::Input;
use covariates::UNKNOWN;
pub(crate) use lags::default_lags;
pub(crate) use launch::LaunchLevels;
pub(crate) use sampler::Sampler;
use scaling::Moments;
pub(crate) use scaling::Scale;
pub use scaling::Scaling;
use serde::{Deserialize, Serialize};

use crate::batch::{INPUT_LIMIT, Shape, Window};
use crate::panel::{Panel, Role, Series};
use crate::random::Key;

/// The reals that follow the calendar's, and precede the covariates.
const SERIES_REALS: [&str; 3] = ["age", "level", "scale over level"];
/// Keeps a series far outside the training range from saturating the network.
const STATIC_LIMIT: f64 = 5.0;
/// How often training hides a category, so that "unknown" is learned too.
const UNKNOWN_SHARE: f64 = 0.05;
/// Training blurs the standardised level by this much, or it would name a series and a date.
const LEVEL_NOISE: f32 = 0.5;

/// Where a window lies.
#[derive(Clone, Copy)]
pub(crate) struct Cut<'a> {
    pub(crate) series: &'a Series,
    /// The position of the horizon's first step.
    pub(crate) origin: usize,
    /// No value from this position on is read. For a forecast it is the origin.
    pub(crate) end: usize,
    /// In training, it keys what is hidden from the network.
    pub(crate) training: Option<Key>,
}

impl<'a> Cut<'a> {
    pub(crate) fn past(self, shape: Shape) -> &'a [f64] {
        &self.series.values[self.origin.saturating_sub(shape.past())..self.origin]
    }

    /// The past that ends with the last value that `counts`.
    fn past_until(self, shape: Shape, counts: impl Fn(f64) -> bool) -> &'a [f64] {
        let last = self.series.values[..self.origin].iter().rposition(|&value| counts(value));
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
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout<'a> {
    pub(crate) context_length: usize,
    pub(crate) prediction_length: usize,
    pub(crate) longest_lag: usize,
    pub(crate) cycles: &'a [Cycle],
    pub(crate) covariates: &'a [Input],
    pub(crate) launches: Option<&'a LaunchLevels>,
    pub(crate) scaling: Scaling,
    pub(crate) is_count: bool,
    pub(crate) level: LevelStatistics,
    pub(crate) non_negative: bool,
}

impl Layout<'_> {
    pub(crate) fn shape(&self) -> Shape {
        let categories = self.covariates.iter().filter(|input| input.role.is_categorical()).count();
        Shape {
            reach: self.longest_lag,
            warmup: self.context_length - 1,
            horizon: self.prediction_length,
            reals: self.cycles.len() + SERIES_REALS.len() + self.covariates.len() - categories,
            categories,
        }
    }

    pub(crate) fn input_names(&self) -> Vec<String> {
        let cycles =
            self.cycles.iter().map(|cycle| format!("position in the {cycle:?}").to_lowercase());
        let covariates = self.covariates.iter().map(|input| input.name.clone());
        cycles.chain(SERIES_REALS.map(String::from)).chain(covariates).collect()
    }

    /// Writes all of `window` but its key.
    pub(crate) fn write(&self, cut: Cut, window: &mut Window) -> Scale {
        let shape = self.shape();
        let measured = self.measure(cut);
        let is_launch = measured.is_none();
        let (context, whole) = measured.unwrap_or_else(|| self.expected_of_launch(cut));
        let scale = if self.is_count {
            Scale::of_counts(context, whole)
        } else {
            self.scaling.of(context, whole)
        };
        self.write_values(cut, scale, window);

        let bounded = |value: f64| value.clamp(-STATIC_LIMIT, STATIC_LIMIT) as f32;
        let blur = cut.training.map_or(0.0, |key| LEVEL_NOISE * key.noise(2, 0).normal());
        let level = bounded((scale.level.ln() - self.level.mean) / self.level.deviation) + blur;
        let relative_scale = bounded((scale.scale / scale.level).ln() / 2.0);
        let birth = if is_launch { cut.origin as i64 } else { -cut.series.omitted };
        let mut calendar = Calendar::new();

        let positions = cut.origin as i64 - shape.warmup as i64..;
        for (position, reals) in positions.zip(window.reals.chunks_exact_mut(shape.reals)) {
            calendar.write(self.cycles, cut.series.timeline.at(position).local, reals);
            // Beyond what the lags reach, age would only let the network learn dates by heart.
            let age = (position - birth).clamp(0, shape.reach as i64);
            let age = (2.0 + age as f32).ln() * std::f32::consts::LOG10_E;
            reals[self.cycles.len()..][..SERIES_REALS.len()].copy_from_slice(&[
                age,
                level,
                relative_scale,
            ]);
        }
        self.write_covariates(cut, is_launch, window);
        scale
    }

    /// The context, and the past that it falls back on. Where a window sees only blanks or only
    /// zeros, older values stand in. `None` if nothing was ever observed.
    fn measure(&self, cut: Cut) -> Option<(Moments, Moments)> {
        let shape = self.shape();
        let seen = |past: &[f64]| {
            let whole = Moments::of(past)?;
            let context = &past[past.len().saturating_sub(self.context_length)..];
            Some((Moments::of(context).unwrap_or(whole), whole))
        };
        let (context, whole) = seen(cut.past(shape))
            .or_else(|| seen(cut.past_until(shape, |value| !value.is_nan())))?;
        let before_zeros = || Moments::of(cut.past_until(shape, |value| value.abs() > 0.0));
        Some((context, (whole.magnitude == 0.0).then(before_zeros).flatten().unwrap_or(whole)))
    }

    fn expected_of_launch(&self, cut: Cut) -> (Moments, Moments) {
        let Some(launches) = self.launches else { return Default::default() };
        // The stored levels have seen a training series, so it gets its own, with their error.
        let level = match cut.training {
            None => launches.level(cut.series, self.covariates),
            Some(key) => {
                let known = &cut.series.values[cut.origin..cut.end];
                let own = Moments::of(&known[..known.len().min(self.shape().values())]);
                let error = launches.error * f64::from(key.noise(0, 0).normal());
                own.unwrap_or_default().magnitude * error.exp()
            }
        };
        (launches.context(level), launches.context(level))
    }

    fn write_values(&self, cut: Cut, scale: Scale, window: &mut Window) {
        let shape = self.shape();
        let (past, future) = (cut.past(shape), cut.future(shape));
        let inverse = scale.scale.recip();
        let visible = &cut.series.values[cut.origin - past.len()..cut.origin + future.len()];
        window.values.fill(0.0);
        for (scaled, &value) in window.values[shape.past() - past.len()..].iter_mut().zip(visible) {
            let value = ((value - scale.centre) * inverse) as f32;
            *scaled = if value.is_nan() { 0.0 } else { value.clamp(-INPUT_LIMIT, INPUT_LIMIT) };
        }
        window.observed.fill(false);
        for (observed, value) in window.observed.iter_mut().zip(future) {
            *observed = !value.is_nan();
        }
        window.scale = scale.scale as f32;
        window.floor =
            if self.non_negative { (-scale.centre * inverse) as f32 } else { f32::NEG_INFINITY };
    }

    fn write_covariates(&self, cut: Cut, is_launch: bool, window: &mut Window) {
        let shape = self.shape();
        let positions =
            cut.origin as i64 - shape.warmup as i64..(cut.origin + shape.horizon) as i64;
        let (mut real, mut category) = (self.cycles.len() + SERIES_REALS.len(), 0);
        for (index, input) in self.covariates.iter().enumerate() {
            let source = input.of(cut.series);
            if !input.role.is_categorical() {
                let column = window.reals[real..].iter_mut().step_by(shape.reals);
                column
                    .zip(source.standardised(positions.clone()))
                    .for_each(|(out, value)| *out = value);
                real += 1;
                continue;
            }
            let is_own_id = input.role == Role::StaticCat
                && self.launches.is_some_and(|launches| !launches.is_shared(index));
            let is_hidden = is_launch && is_own_id
                || cut.training.is_some_and(|key| key.uniform(index as u64) < UNKNOWN_SHARE);
            let column = window.categories[category..].iter_mut().step_by(shape.categories);
            for (out, known) in column.zip(source.categories(positions.clone())) {
                *out = if is_hidden { UNKNOWN } else { known };
            }
            category += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::Batch;
    use crate::time::Time;

    fn series(values: &[f64]) -> Series {
        Series::new("step".parse().unwrap(), Time::step(0), values.to_vec()).unwrap()
    }

    fn write(series: &Series, covariates: &[Input], origin: usize, end: usize) -> (Window, Scale) {
        let layout = Layout {
            context_length: 2,
            prediction_length: 4,
            longest_lag: 2,
            cycles: &[],
            covariates,
            launches: None,
            scaling: Scaling::Standard,
            is_count: false,
            level: LevelStatistics { mean: 100f64.ln(), deviation: 1.0 },
            non_negative: true,
        };
        let mut window = Batch::new(layout.shape(), 1).windows.remove(0);
        let scale = layout.write(Cut { series, origin, end, training: None }, &mut window);
        (window, scale)
    }

    #[test]
    fn a_window_is_padded_scaled_masked_and_stops_at_its_end() {
        let (window, _) = write(&series(&[90.0, 110.0, f64::NAN, 124.0, 1e9, 7.0]), &[], 2, 5);
        assert_eq!(window.values, [0.0, -10.0 / 12.0, 10.0 / 12.0, 0.0, 2.0, INPUT_LIMIT, 0.0]);
        assert_eq!(window.observed, [false, true, true, false]);
        assert_eq!(window.floor, -100.0 / 12.0);
        let expected = [3f32.log10(), 0.0, 0.12f32.ln() / 2.0];
        crate::testing::assert_close("reals", &window.reals[..3], &expected, 1e-6);
    }

    #[test]
    fn a_flat_or_empty_context_falls_back_to_the_past() {
        let scale = |values: &[f64]| {
            let (_, scale) = write(&series(values), &[], values.len(), values.len());
            (scale.centre, scale.scale)
        };
        assert_eq!(scale(&[1e9, 1e9 + 1.0]), (1e9 + 0.5, 1.0));
        assert_eq!(scale(&[50.0; 7]), (50.0, 1.0));
        assert_eq!(scale(&[90.0, 110.0, f64::NAN, f64::NAN, f64::NAN]), (100.0, 12.0));
        assert_eq!(scale(&[8.0, 8.0, 0.0, 0.0, 0.0, 0.0]), (0.0, 8.0));
    }

    #[test]
    fn covariates_are_standardised_carried_forward_and_numbered() {
        let series = series(&[1.0, 2.0])
            .with_dynamic_real("price", vec![10.0, 30.0, f64::NAN, 50.0, 1e9])
            .unwrap()
            .with_dynamic_cat("sky", ["sun", "rain", "sun", "hail", ""]);
        let inputs = Input::all_of(&Panel::new(vec![series.clone()]).unwrap()).unwrap();
        let (window, _) = write(&series, &inputs, 2, 2);
        let prices: Vec<f32> = window.reals.into_iter().skip(3).step_by(4).collect();
        assert_eq!(prices, [1.0, 1.0, 3.0, 10.0, 10.0]);
        assert_eq!(window.categories, [1, 2, UNKNOWN, UNKNOWN, UNKNOWN]);
    }
}
