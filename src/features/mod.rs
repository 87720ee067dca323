//! Turns a stretch of a series into the network's inputs.

mod augment;
mod baseline;
mod blanks;
mod calendar;
mod cold_start;
mod covariates;
mod effects;
mod history;
mod lags;
mod leads;
mod occasions;
mod outliers;
mod reals;
mod rules;
mod sampler;
mod scaling;
mod sizes;

pub(crate) use calendar::Cycle;
pub(crate) use cold_start::ColdStartLevels;
pub(crate) use covariates::Input;
use covariates::UNKNOWN;
pub(crate) use effects::Effects;
use effects::{Link, Observed};
pub(crate) use history::History;
pub(crate) use lags::default_lags;
pub(crate) use leads::lead;
pub(crate) use occasions::{Occasions, name_hash};
pub use outliers::Outliers;
pub(crate) use reals::Real;
pub(crate) use rules::{Rules, any_negative, has_zeros};
pub(crate) use sampler::Sampler;
use scaling::Moments;
pub(crate) use scaling::Scale;
pub use scaling::Scaling;
use serde::{Deserialize, Serialize};

use crate::batch::{INPUT_LIMIT, Shape, UNBOUNDED, Window};
use crate::likelihood::Facts;
use crate::panel::{Events, Panel, Role, Series};
use crate::random::Key;

/// How often training hides a category, so that "unknown" is learned too.
const UNKNOWN_SHARE: f64 = 0.05;

/// Where a window lies.
#[derive(Clone, Copy)]
pub(crate) struct WindowPosition<'a> {
    pub(crate) history: &'a History<'a>,
    /// The position of the horizon's first step.
    pub(crate) origin: usize,
    /// No value from this position on is read. For a forecast it is the origin.
    pub(crate) end: usize,
    /// In training, it keys what is hidden from the network.
    pub(crate) training: Option<Key>,
}

impl<'a> WindowPosition<'a> {
    pub(crate) fn past(self, shape: Shape) -> &'a [f64] {
        self.history.values(self.origin.saturating_sub(shape.past())..self.origin)
    }

    /// The past that ends with the last value that `counts`.
    fn past_until(self, shape: Shape, counts: impl Fn(f64) -> bool) -> &'a [f64] {
        let last = self.history.values(0..self.origin).iter().rposition(|&value| counts(value));
        Self { origin: self.history.first + last.map_or(0, |last| last + 1), ..self }.past(shape)
    }

    fn future(self, shape: Shape) -> &'a [f64] {
        self.history.values(self.origin..self.end.min(self.origin + shape.horizon))
    }

    pub(crate) fn has_targets(self, shape: Shape) -> bool {
        (self.origin..self.end.min(self.origin + shape.horizon))
            .any(|t| self.history.is_observed(t))
    }

    /// Whether what comes before tells the window's size. Only counts have one where all is zero.
    pub(crate) fn has_scale(self, layout: &FeatureSpec) -> bool {
        let seen = self.origin.saturating_sub(layout.history_length())..self.origin;
        let tells =
            |value: &f64| value.abs() > 0.0 || layout.likelihood.scales_by_mean && !value.is_nan();
        self.history.values(seen).iter().rev().any(tells)
    }

    /// The positions at which a covariate may be read.
    fn visible(self, input: &Input, layout: &FeatureSpec) -> std::ops::Range<i64> {
        let ahead = if input.role.is_past() { 0 } else { layout.prediction_length };
        self.origin.saturating_sub(layout.history_length()) as i64..(self.origin + ahead) as i64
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
pub(crate) struct FeatureSpec<'a> {
    pub(crate) context_length: usize,
    pub(crate) prediction_length: usize,
    pub(crate) lags: &'a [usize],
    pub(crate) seasonality: usize,
    pub(crate) reals: &'a [Real],
    pub(crate) covariates: &'a [Input],
    pub(crate) cold_starts: Option<&'a ColdStartLevels>,
    pub(crate) occasions: &'a Occasions,
    /// In place of those in `occasions`.
    pub(crate) events: Option<&'a Events>,
    /// The hash of the name of a holiday or an event that a forecast goes without.
    pub(crate) held_occasion: Option<u32>,
    pub(crate) effects: &'a Effects,
    pub(crate) rules: &'a Rules,
    pub(crate) scaling: Scaling,
    pub(crate) outliers: Outliers,
    pub(crate) likelihood: Facts,
    pub(crate) level: LevelStatistics,
    pub(crate) non_negative: bool,
    pub(crate) lower_bound: Option<f64>,
    pub(crate) upper_bound: Option<f64>,
    /// What a blank in `data.available` means.
    pub(crate) is_blank_available: bool,
}

impl FeatureSpec<'_> {
    pub(crate) fn shape(&self) -> Shape {
        let categories = self.covariates.iter().filter(|input| input.role.is_categorical()).count();
        Shape {
            reach: self.lags.last().copied().unwrap_or(1),
            warmup: self.context_length - 1,
            horizon: self.prediction_length,
            reals: self.reals.len(),
            categories,
        }
    }

    pub(crate) fn history_length(&self) -> usize {
        self.rules.history_length.unwrap_or(self.shape().past())
    }

    pub(crate) fn input_names(&self) -> Vec<String> {
        let mut names: Vec<String> = self.reals.iter().filter_map(|real| real.name()).collect();
        names.dedup();
        names.extend(self.covariates.iter().map(|input| input.name.clone()));
        names
    }

    /// Of a series that has, or hasn't, shown a negative value.
    fn bounds(&self, is_negative: bool) -> [f64; 2] {
        let has_zero = if self.rules.is_sign_fixed {
            self.non_negative
        } else {
            !is_negative && self.lower_bound.is_none()
        };
        let high = self.upper_bound.unwrap_or(f64::INFINITY);
        let zero = if has_zero { 0.0 } else { f64::NEG_INFINITY };
        [self.lower_bound.unwrap_or(zero).max(zero).min(high), high]
    }

    fn has_availability(&self, series: &Series) -> bool {
        series.available().is_some() || !self.is_blank_available
    }

    pub(crate) fn is_available(&self, series: &Series, position: usize) -> bool {
        let flag = series.available().map_or(f64::NAN, |own| own.at(position as i64));
        if flag.is_nan() { self.is_blank_available } else { flag != 0.0 }
    }

    /// The model's effects, with what `panel` shows beyond them.
    pub(crate) fn fitted_effects<'p>(&self, panel: &'p Panel) -> Effects {
        let observed = |series: &'p Series| {
            let values = series.values();
            let link =
                if self.rules.is_negative(series, values) { Link::Identity } else { Link::Log };
            Observed {
                series,
                link,
                occasions: self.occasions.around(series, None, 0..values.len() as i64),
            }
        };
        let all: Vec<Observed> =
            panel.series().iter().filter(|own| own.is_observed()).map(observed).collect();
        let mut effects = self.effects.clone();
        let is_available = |series: &Series, position| self.is_available(series, position);
        effects.fit(&all, (self.covariates, &is_available), self.prediction_length, panel.freq());
        effects
    }

    /// Writes all of `window` but its key.
    pub(crate) fn write(&self, cut: WindowPosition, window: &mut Window) -> Scale {
        self.write_with(cut, cut.past(self.shape()), cut.future(self.shape()), window)
    }

    /// The same with other values than the series' own.
    fn write_with(
        &self,
        cut: WindowPosition,
        past: &[f64],
        future: &[f64],
        window: &mut Window,
    ) -> Scale {
        let measured = self.measure(cut, past);
        let is_cold_start = measured.is_none();
        let (context, whole) = measured.unwrap_or_else(|| self.expected_of_cold_start(cut));
        let scale = if self.likelihood.scales_by_mean {
            Scale::of_counts(context, whole)
        } else {
            self.scaling.of(context, whole)
        };
        self.write_values(cut, [past, future], scale, window);
        let birth = if is_cold_start { cut.origin as i64 } else { -cut.history.series.omitted };
        reals::write(self, cut, scale, birth, window);
        self.write_categories(cut, is_cold_start, window);
        scale
    }

    /// The context, and the past that it falls back on. Where a window sees only blanks or only
    /// zeros, older values stand in. `None` if nothing was ever observed.
    fn measure(&self, cut: WindowPosition, past: &[f64]) -> Option<(Moments, Moments)> {
        let shape = self.shape();
        let seen = |past: &[f64]| {
            let whole = Moments::of(past)?;
            let context = &past[past.len().saturating_sub(self.context_length)..];
            Some((Moments::of(context).unwrap_or(whole), whole))
        };
        let (mut context, whole) =
            seen(past).or_else(|| seen(cut.past_until(shape, |value| !value.is_nan())))?;
        if cut.history.has_fills() {
            // Fills are smooth, so only observed values tell how much a series varies.
            let positions = (cut.history.first..cut.origin).rev().take(self.history_length());
            let observed =
                positions.filter(|&t| cut.history.is_observed(t)).take(self.context_length);
            let values: Vec<f64> = observed.map(|t| cut.history.values(t..t + 1)[0]).collect();
            context.deviation =
                context.deviation.max(Moments::of(&values).unwrap_or_default().deviation);
        }
        let before_zeros = || Moments::of(cut.past_until(shape, |value| value.abs() > 0.0));
        Some((context, (whole.magnitude == 0.0).then(before_zeros).flatten().unwrap_or(whole)))
    }

    fn expected_of_cold_start(&self, cut: WindowPosition) -> (Moments, Moments) {
        let Some(cold_starts) = self.cold_starts else { return Default::default() };
        // The stored levels have seen a training series, so it gets its own, with their error.
        let level = match cut.training {
            None => cold_starts.level(cut.history.series, self.covariates),
            Some(key) => {
                let known = cut.history.values(cut.origin..cut.end);
                let own = Moments::of(&known[..known.len().min(self.shape().values())]);
                let error = cold_starts.error * f64::from(key.noise(0, 0).normal());
                own.unwrap_or_default().magnitude * error.exp()
            }
        };
        (cold_starts.context(level), cold_starts.context(level))
    }

    fn write_values(
        &self,
        cut: WindowPosition,
        [past, future]: [&[f64]; 2],
        scale: Scale,
        window: &mut Window,
    ) {
        let (shape, inverse) = (self.shape(), scale.scale.recip());
        let scaled = |value: f64| ((value - scale.centre) * inverse) as f32;
        window.values.fill(0.0);
        for (first, values) in [(shape.past() - past.len(), past), (shape.past(), future)] {
            for (out, &value) in window.values[first..].iter_mut().zip(values) {
                let value = scaled(value);
                *out = if value.is_nan() { 0.0 } else { value.clamp(-INPUT_LIMIT, INPUT_LIMIT) };
            }
        }
        window.scale = scale.scale as f32;
        let is_forecast = cut.end == cut.origin;
        for (ahead, position) in (cut.origin..cut.origin + shape.horizon).enumerate() {
            window.observed[ahead] = position < cut.end && cut.history.is_observed(position);
            window.bounds[ahead] = match is_forecast.then(|| cut.history.stand_in(self, position)) {
                Some(Some(value)) => [scaled(value); 2],
                None if !self.rules.censors => UNBOUNDED,
                _ => cut.history.bounds_at(position).map(scaled),
            };
        }
    }

    fn write_categories(&self, cut: WindowPosition, is_cold_start: bool, window: &mut Window) {
        let shape = self.shape();
        let inputs =
            self.covariates.iter().enumerate().filter(|(_, own)| own.role.is_categorical());
        for (place, (index, input)) in inputs.enumerate() {
            let is_own_id = input.role == Role::StaticCat
                && self.cold_starts.is_some_and(|cold_starts| !cold_starts.is_shared(index));
            let is_hidden = is_cold_start && is_own_id
                || cut.training.is_some_and(|key| key.uniform(index as u64) < UNKNOWN_SHARE);
            // A past-only category goes with the latest value, which is a step back.
            let first = cut.origin as i64 - shape.warmup as i64 - i64::from(input.role.is_past());
            let visible = cut.visible(input, self);
            let positions = first..first + shape.steps() as i64;
            let categories =
                input.within(cut.history.series, visible.clone()).categories(positions.clone());
            let column = window.categories[place..].iter_mut().step_by(shape.categories);
            for ((out, known), position) in column.zip(categories).zip(positions) {
                *out = if is_hidden || position >= visible.end { UNKNOWN } else { known };
            }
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
        let reals = [Real::Age, Real::Level, Real::RelativeScale, Real::Covariate { input: 0 }];
        let panel = Panel::new(vec![series.clone()]).unwrap();
        let layout = FeatureSpec {
            context_length: 2,
            prediction_length: 4,
            lags: &[1, 2],
            seasonality: 1,
            reals: &reals[..3 + covariates.len().min(1)],
            covariates,
            cold_starts: None,
            occasions: &Occasions::default(),
            events: None,
            held_occasion: None,
            effects: &Effects::default(),
            rules: &Rules {
                fills_blanks: false,
                whole_numbers: false,
                ..Rules::new(&panel, false, Default::default())
            },
            scaling: Scaling::Standard,
            outliers: Outliers::Keep,
            likelihood: crate::Likelihood::Gaussian.facts(),
            level: LevelStatistics { mean: 100f64.ln(), deviation: 1.0 },
            non_negative: true,
            lower_bound: None,
            upper_bound: None,
            is_blank_available: true,
        };
        let history = &History::whole(&layout, series);
        let mut window = Batch::new(layout.shape(), 1).windows.remove(0);
        let scale =
            layout.write(WindowPosition { history, origin, end, training: None }, &mut window);
        (window, scale)
    }

    #[test]
    fn a_window_is_padded_scaled_masked_and_stops_at_its_end() {
        let (window, _) = write(&series(&[90.0, 110.0, f64::NAN, 124.0, 1e9, 7.0]), &[], 2, 5);
        assert_eq!(window.values, [0.0, -10.0 / 12.0, 10.0 / 12.0, 0.0, 2.0, INPUT_LIMIT, 0.0]);
        assert_eq!(window.observed, [false, true, true, false]);
        assert_eq!(window.bounds, [[-100.0 / 12.0, f32::INFINITY]; 4]);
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
