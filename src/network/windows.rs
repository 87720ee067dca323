//! Cuts a window from a prepared series: a scaled copy of its values and inputs.

use std::borrow::Cow;

use super::{Inputs, Prepared, Real, Scale, Scaling, inputs};
use crate::engine::batch::{Shape, UNBOUNDED, Window};
use crate::engine::likelihood::Likelihood;
use crate::moments::Moments;
use crate::panel::Role;
use crate::random::Key;
use crate::view::{History, Input, UNKNOWN};

/// How often training hides a category, so that "unknown" is learned too.
const UNKNOWN_SHARE: f64 = 0.05;

/// By default, the steps that build up a network's state. The lags and the scale see further back.
pub(crate) const MOST_WARMUP: usize = 24;
/// Pretrained networks already know how to build one up, so gradients go back through only so many of those.
pub(crate) const MOST_TRACED: usize = 8;

/// What a network's windows hold.
#[derive(Clone, Copy)]
pub(crate) struct WindowSpec<'a> {
    pub(crate) inputs: &'a Inputs,
    pub(crate) reals: &'a [Real],
    pub(crate) covariates: &'a [Input],
    pub(crate) lags: &'a [usize],
    pub(crate) context_length: usize,
    pub(crate) warmup: usize,
    pub(crate) burn_in: usize,
    pub(crate) horizon: usize,
    pub(crate) seasons: [usize; 2],
    pub(crate) scaling: Scaling,
    pub(crate) likelihood: Likelihood,
}

/// Where a window lies.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub(crate) series: &'a Prepared<'a>,
    /// The position of the horizon's first step. What the history holds from there on is the
    /// window's target; a forecast's history holds nothing.
    pub(crate) origin: usize,
    pub(crate) training: Option<Training>,
}

/// What a training window hides from the network.
#[derive(Clone, Copy)]
pub(crate) struct Training {
    /// Decides what is hidden at random.
    pub(super) key: Key,
    /// Covariates didn't cause simulated values, and a network that saw both would learn that they cause none.
    pub(super) is_simulated: bool,
}

impl<'a> Place<'a> {
    pub(super) fn is_simulated(self) -> bool {
        self.training.is_some_and(|training| training.is_simulated)
    }

    /// The values that the lags reach, as they were known at the origin.
    pub(super) fn past(self, shape: Shape) -> Cow<'a, [f64]> {
        self.series
            .history
            .values(self.origin.saturating_sub(shape.past())..self.origin, self.origin)
    }

    pub(super) fn future(self, shape: Shape) -> Cow<'a, [f64]> {
        let history = self.series.history;
        history.values(self.origin..self.origin + shape.horizon, history.view.origin())
    }

    /// The moments of the past that ends with the last value that `counts`.
    fn moments_until(self, shape: Shape, counts: impl Fn(f64) -> bool) -> Option<Moments> {
        let history = self.series.history;
        let last = history.recorded(0..self.origin).iter().rposition(|&value| counts(value))?;
        let end = history.view.first() + last + 1;
        Moments::of(&history.values(end.saturating_sub(shape.past())..end, self.origin))
    }
}

impl WindowSpec<'_> {
    pub(crate) fn shape(&self) -> Shape {
        Shape {
            reach: self
                .lags
                .last()
                .map_or(1, |&lag| lag.max(self.context_length.saturating_sub(self.warmup))),
            warmup: self.warmup,
            burn_in: self.burn_in,
            horizon: self.horizon,
            reals: self.reals.len(),
            categories: self.covariates.iter().filter(|input| input.role.is_categorical()).count(),
        }
    }

    /// Whether a window at `origin` has something to learn, and a past that tells its size. Only
    /// counts have a size where all is zero.
    pub(crate) fn is_informative(&self, history: &History, origin: usize) -> bool {
        let seen = origin.saturating_sub(history.view.schema().history_length)..origin;
        let is_count = self.likelihood.facts().scales_by_mean;
        let tells = |value: &f64| value.abs() > 0.0 || is_count && !value.is_nan();
        (origin..origin + self.horizon).any(|t| history.is_observed(t))
            && history.recorded(seen).iter().rev().any(tells)
    }

    /// Writes all of `window` but its key.
    pub(crate) fn write(&self, at: Place, window: &mut Window) -> Scale {
        self.write_with(at, &at.past(self.shape()), &at.future(self.shape()), window)
    }

    /// The same with `values`, which run through the horizon, in place of the series' own.
    pub(super) fn write_simulated(&self, at: Place, values: &[f64], window: &mut Window) {
        let training = at.training.map(|own| Training { is_simulated: true, ..own });
        let (past, future) = values.split_at(values.len() - self.horizon);
        self.write_with(Place { training, ..at }, past, future, window);
    }

    /// As `write`, with the values before the origin and from it on at hand.
    pub(super) fn write_with(
        &self,
        at: Place,
        past: &[f64],
        future: &[f64],
        window: &mut Window,
    ) -> Scale {
        let measured = self.measure(at, past);
        let scale = measured.unwrap_or_else(|| {
            let expected = self.expected_of_cold_start(at);
            Scale::new(self, expected, 1, || expected)
        });
        self.write_values(at, [past, future], scale, window);
        let birth =
            if measured.is_none() { at.origin as i64 } else { at.series.history.view.birth() };
        inputs::write(self, at, past, scale, birth, window);
        self.write_categories(at, measured.is_none(), window);
        scale
    }

    /// Where a window sees only blanks or only zeros, older values stand in. `None` if nothing was
    /// ever observed.
    fn measure(&self, at: Place, past: &[f64]) -> Option<Scale> {
        let (shape, history) = (self.shape(), at.series.history);
        let whole =
            || Moments::of(past).or_else(|| at.moments_until(shape, |value| !value.is_nan()));
        let latest = &past[past.len().saturating_sub(self.context_length)..];
        let mut context = Moments::of(latest).or_else(whole)?;
        if !history.are_observed(at.origin - latest.len()..at.origin, at.origin) {
            // Fills are smooth, so only observed values tell how much a series varies.
            let values = history.latest_observed(self.context_length, at.origin);
            context.deviation =
                context.deviation.max(Moments::of(&values).unwrap_or_default().deviation);
        }
        let before_zeros = || at.moments_until(shape, |value| value.abs() > 0.0);
        let whole = || {
            whole().filter(|whole| whole.magnitude > 0.0).or_else(before_zeros).unwrap_or_default()
        };
        Some(Scale::new(self, context, past.len(), whole))
    }

    fn expected_of_cold_start(&self, at: Place) -> Moments {
        let Some(cold_starts) = &self.inputs.cold_starts else { return Moments::default() };
        // The stored levels have seen a training series, so it gets its own, with their error.
        let level = match at.training {
            None => cold_starts.level(at.series.history.view),
            Some(Training { key, .. }) => {
                let known =
                    at.series.history.recorded(at.origin..at.origin + self.shape().values());
                let error = cold_starts.error * f64::from(key.noise(0, 0).normal());
                Moments::of(known).unwrap_or_default().magnitude * error.exp()
            }
        };
        cold_starts.context(level)
    }

    fn write_values(
        &self,
        at: Place,
        [past, future]: [&[f64]; 2],
        scale: Scale,
        window: &mut Window,
    ) {
        let (history, inverse, limit) =
            (at.series.history, scale.scale.recip(), self.inputs.guards.input_limit);
        let scaled = |value: f64| ((value - scale.centre) * inverse) as f32;
        // Comparisons vectorise where `clamp` doesn't.
        let limited = |value: f32| {
            let value = if value.is_nan() { 0.0 } else { value };
            let value = if value < limit { value } else { limit };
            if value > -limit { value } else { -limit }
        };
        // In two passes, since the second takes twice as many values at a time.
        let copy = |out: &mut [f32], values: &[f64]| {
            out.iter_mut().zip(values).for_each(|(out, &value)| *out = scaled(value));
            out.iter_mut().for_each(|out| *out = limited(*out));
        };
        let (before, after) = window.values.split_at_mut(self.shape().past());
        let (padding, known) = before.split_at_mut(before.len() - past.len());
        padding.fill(0.0);
        copy(known, past);
        copy(after, future);
        after[future.len()..].fill(0.0);
        window.scale = scale.scale as f32;
        if at.is_simulated() {
            window.observed.fill(true);
            window.bounds.fill(UNBOUNDED);
            return;
        }
        let horizon = at.origin..at.origin + self.horizon;
        history.write_observed(at.origin, &mut window.observed);
        match history.level_bounds() {
            Some(bounds) => window.bounds.fill(bounds.map(scaled)),
            None => window
                .bounds
                .iter_mut()
                .zip(horizon)
                .for_each(|(out, t)| *out = history.bounds_at(t).map(scaled)),
        }
        if at.origin == history.view.origin() {
            let stand_ins = window
                .bounds
                .iter_mut()
                .zip(&history.stand_ins)
                .filter(|(_, value)| !value.is_nan());
            stand_ins.for_each(|(bounds, &value)| *bounds = [scaled(value); 2]);
        }
    }

    fn write_categories(&self, at: Place, is_cold_start: bool, window: &mut Window) {
        let shape = self.shape();
        let inputs =
            self.covariates.iter().enumerate().filter(|(_, input)| input.role.is_categorical());
        for (place, (index, input)) in inputs.enumerate() {
            let is_id = input.role == Role::StaticCat
                && self.inputs.cold_starts.as_ref().is_some_and(|levels| !levels.is_shared(index));
            let is_hidden = !input.is_trusted()
                || is_cold_start && is_id
                || at.is_simulated() && input.role.is_dynamic()
                || at.training.is_some_and(|own| own.key.uniform(index as u64) < UNKNOWN_SHARE);
            // A past-only category goes with the latest value, which is a step back.
            let first = at.origin as i64 - shape.warmup as i64 - i64::from(input.role.is_past());
            let known = if input.role.is_past() { shape.warmup + 1 } else { shape.steps() };
            let categories = at.series.categories(index, first).iter().cycle();
            let shown = categories
                .take(if is_hidden { 0 } else { known })
                .chain(std::iter::repeat(&UNKNOWN));
            let rows = window.categories.chunks_exact_mut(shape.categories);
            rows.zip(shown).for_each(|(row, &category)| row[place] = category);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::batch::Batch;
    use crate::panel::{Panel, Series};
    use crate::testing::{assert_close, series, view};
    use crate::view::{Schema, View};

    /// A window at `origin` of the series as it was known at `end`.
    fn write(series: &Series, origin: usize, end: usize) -> (Window, Scale) {
        let panel = Panel::new(vec![series.clone()]).unwrap();
        let schema = Schema {
            covariates: Input::all_of(&panel).unwrap(),
            ..view(series, 4).schema().clone()
        };
        let inputs = Inputs::new(&schema, &panel, &[], 1, Likelihood::Gaussian);
        let spec = WindowSpec {
            inputs: &inputs,
            reals: &inputs.reals,
            warmup: 1,
            burn_in: 0,
            covariates: &schema.covariates,
            lags: &[1, 2],
            context_length: 2,
            horizon: 4,
            seasons: [1; 2],
            scaling: Scaling::Standard,
            likelihood: Likelihood::Gaussian,
        };
        let mut histories = [History::new(View::new(&schema, series, end, 4))];
        histories[0].set_bounds([0.0, f64::INFINITY]);
        let mut window = Batch::new(spec.shape(), 1).windows.remove(0);
        let series = &Prepared::all(&spec, &histories, |_| origin)[0];
        let scale = spec.write(Place { series, origin, training: None }, &mut window);
        (window, scale)
    }

    #[test]
    fn a_window_is_padded_scaled_masked_and_stops_at_its_end() {
        let (window, _) = write(&series(&[90.0, 110.0, f64::NAN, 124.0, 1e9, 7.0]), 2, 5);
        assert_eq!(window.values, [0.0, -10.0 / 12.0, 10.0 / 12.0, 0.0, 2.0, 50.0, 0.0]);
        assert_eq!(window.observed, [false, true, true, false]);
        assert_eq!(window.bounds, [[-100.0 / 12.0, f32::INFINITY]; 4]);
        // The series' own level is that of all its values, of which one is 1e9.
        let level = (100.0 / ((1e9 + 331.0) / 5.0) as f32).ln().max(-5.0);
        let first_step = [0, 5, 10].map(|place| window.reals[place]);
        assert_close("reals", &first_step, &[3f32.log10(), level, 0.12f32.ln() / 2.0], 1e-6);
    }

    #[test]
    fn a_flat_or_empty_context_falls_back_to_the_past() {
        let scale = |values: &[f64]| {
            let (_, scale) = write(&series(values), values.len(), values.len());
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
        let (window, _) = write(&series, 2, 2);
        let prices = window.reals[20..].to_vec();
        assert_eq!(prices, [1.0, 1.0, 3.0, 10.0, 10.0]);
        assert_eq!(window.categories, [1, 2, UNKNOWN, UNKNOWN, UNKNOWN]);
    }
}
