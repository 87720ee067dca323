//! A series' values as the network sees them: without known effects, outliers and blanks.

use std::borrow::Cow;
use std::ops::Range;

use super::effects::{Adjustment, Link, Steps};
use super::occasions::Occasion;
use super::outliers::{self, Outliers};
use super::rules::are_whole;
use super::{FeatureSpec, blanks};
use crate::panel::Series;
use crate::time::WEEK;

/// Where known effects leave less than this share of the usual, a value says nothing of the level.
const LEAST_FACTOR: f64 = 0.1;
/// A step of the season that was blank this many times running, and never observed, is never open.
const FEWEST_BLANK_SEASONS: usize = 3;
const MOST_SEASONS: usize = 1000;

/// Positions are the series' own. Arrays begin at position `first`.
pub(crate) struct History<'a> {
    pub(crate) series: &'a Series,
    pub(super) first: usize,
    /// No value from this position on is read.
    pub(crate) end: usize,
    /// NaN before the first observed value. With blanks, it runs on over the horizon.
    values: Cow<'a, [f64]>,
    /// Whether a value was filled in. It is empty if none was.
    filled: Vec<bool>,
    adjustment: Option<Adjustment>,
    /// Of the series' own values.
    bounds: [f64; 2],
    /// Whether a count n stands for a continuous value from n - 1 to n. So zero is the bound itself.
    is_rounded_up: bool,
    pub(super) occasions: Vec<Occasion>,
    /// The positions of the lone extreme values that were left out.
    pub(crate) outliers: Vec<usize>,
}

impl<'a> History<'a> {
    /// All of a series, to train on.
    pub(crate) fn whole(layout: &FeatureSpec, series: &'a Series) -> Self {
        Self::new(layout, series, 0..series.values.len())
    }

    /// What a forecast from `origin` reads. If those steps are all blank, it reads as many from
    /// before the blanks.
    pub(crate) fn before(layout: &FeatureSpec, series: &'a Series, origin: usize) -> Self {
        let Some(length) = layout.rules.history_length else {
            return Self::new(layout, series, 0..origin);
        };
        let is_known = |&t: &usize| !series.values[t].is_nan() && layout.is_available(series, t);
        let first = origin.saturating_sub(length);
        let first = match (0..origin).rfind(is_known) {
            Some(last) if last < first => (last + 1).saturating_sub(length),
            _ => first,
        };
        Self::new(layout, series, first..origin)
    }

    fn new(
        layout: &FeatureSpec,
        series: &'a Series,
        Range { start: first, end }: Range<usize>,
    ) -> Self {
        let given = &series.values[first..end];
        let positions = first as i64..(end + layout.prediction_length) as i64;
        let occasions = layout.occasions.around(series, layout.events, positions.clone());
        let steps = Steps { series, positions, inputs: layout.covariates, occasions: &occasions };
        let is_negative = layout.rules.is_negative(series, given);
        let link = if is_negative { Link::Identity } else { Link::Log };
        let bounds = layout.bounds(is_negative);
        let mut history = Self {
            series,
            first,
            end,
            values: Cow::Borrowed(given),
            filled: Vec::new(),
            adjustment: layout.effects.along(&steps, link, given),
            bounds,
            is_rounded_up: layout.rules.whole_numbers
                && !layout.likelihood.is_discrete
                && bounds[0] == 0.0
                && are_whole(given),
            occasions,
            outliers: Vec::new(),
        };
        if let Some(name) = layout.held_occasion {
            history.go_without(layout, name, link);
        }
        if history.adjustment.is_some() || history.is_rounded_up || layout.has_availability(series)
        {
            history.values = (first..end).map(|t| history.adjusted(layout, t)).collect();
        }
        if layout.outliers == Outliers::Limit {
            history.leave_out_outliers(layout);
        }
        if layout.rules.fills_blanks {
            history.fill_blanks(layout);
        }
        history
    }

    /// Makes the days of the holiday or event `name` ordinary ones, from the history's end on.
    fn go_without(&mut self, layout: &FeatureSpec, name: u32, link: Link) {
        let others: Vec<Occasion> =
            self.occasions.iter().copied().filter(|own| own.name != name).collect();
        let (series, past) = (self.series, self.end - self.first);
        let positions = self.first as i64..(self.end + layout.prediction_length) as i64;
        let steps = Steps { series, positions, inputs: layout.covariates, occasions: &others };
        let without = layout.effects.along(&steps, link, &series.values[self.first..self.end]);
        if let Some((own, without)) = self.adjustment.as_mut().zip(without) {
            own.amounts[past..].copy_from_slice(&without.amounts[past..]);
        }
        let first_day = series.timeline.day(self.end as i64);
        self.occasions.retain(|own| own.name != name || own.day < first_day);
    }

    fn adjusted(&self, layout: &FeatureSpec, position: usize) -> f64 {
        if self.is_shut(layout, position) {
            return f64::NAN;
        }
        self.take_out(position, self.series.values[position])
    }

    /// Whether the series is unavailable, or its known effects come to nearly the same.
    fn is_shut(&self, layout: &FeatureSpec, position: usize) -> bool {
        let is_tiny = |own: &Adjustment| {
            own.link == Link::Log && own.amounts[position - self.first] < LEAST_FACTOR
        };
        !layout.is_available(self.series, position) || self.adjustment.as_ref().is_some_and(is_tiny)
    }

    fn take_out(&self, position: usize, value: f64) -> f64 {
        let value = if self.is_rounded_up && value > 0.5 { value - 0.5 } else { value };
        self.adjustment.as_ref().map_or(value, |own| own.take_out(position - self.first, value))
    }

    /// Training looks at stretches of the length that a forecast does, so that both see alike.
    fn stretches(&self, layout: &FeatureSpec) -> impl Iterator<Item = Range<usize>> + use<> {
        let (len, length) = (self.end - self.first, layout.history_length());
        let ends = (1..=len).rev().step_by(length).collect::<Vec<_>>();
        ends.into_iter().rev().map(move |end| end.saturating_sub(length)..end)
    }

    fn leave_out_outliers(&mut self, layout: &FeatureSpec) {
        // Shorter lags are there for the latest steps, and not for a season.
        let shortest = layout.seasonality.clamp(4, 8);
        let seasonal = &layout.lags[layout.lags.partition_point(|&lag| lag < shortest)..];
        for own in self.stretches(layout) {
            // The first stretch may be short, so it is judged together with what follows it.
            let seen = own.start..self.values.len().min(own.start + layout.history_length());
            let found =
                outliers::find(&self.values[seen], seasonal).into_iter().map(|t| own.start + t);
            self.outliers.extend(found.filter(|t| own.contains(t)).map(|t| self.first + t));
        }
        for position in &self.outliers {
            self.values.to_mut()[position - self.first] = f64::NAN;
        }
    }

    fn fill_blanks(&mut self, layout: &FeatureSpec) {
        let horizon = self.end..self.end + layout.prediction_length;
        let mut after_first = self.values.iter().skip_while(|value| value.is_nan());
        if !after_first.any(|value| value.is_nan())
            && !horizon.clone().any(|t| self.is_shut(layout, t))
        {
            return;
        }
        let mut seasons = vec![1, layout.seasonality];
        seasons.extend(self.series.timeline.freq.steps_in(WEEK));
        seasons.dedup();
        let mut values = self.values.to_vec();
        let last = values.len();
        values.resize(last + horizon.len(), f64::NAN);
        self.filled = values.iter().map(|value| value.is_nan()).collect();
        for own in self.stretches(layout) {
            // What comes before a stretch warms up its smoothing.
            let first = own.start.saturating_sub(layout.history_length() / 2);
            let end = if own.end == last { values.len() } else { own.end };
            blanks::fill(&mut values[first..end], &seasons);
        }
        for (t, value) in values.iter_mut().enumerate().filter(|&(t, _)| self.filled[t]) {
            let [low, high] = self.bounds_at(self.first + t);
            *value = value.max(low).min(high);
        }
        self.values = Cow::Owned(values);
    }

    /// The values at those of `positions` that the history has.
    pub(super) fn values(&self, positions: Range<usize>) -> &[f64] {
        let [start, end] = [positions.start, positions.end].map(|t| t.clamp(self.first, self.end));
        &self.values[start - self.first..end - self.first]
    }

    pub(crate) fn is_observed(&self, position: usize) -> bool {
        (self.first..self.end).contains(&position)
            && !self.values[position - self.first].is_nan()
            && self.filled.get(position - self.first) != Some(&true)
    }

    pub(super) fn has_fills(&self) -> bool {
        !self.filled.is_empty()
    }

    /// The bounds of the adjusted values.
    pub(super) fn bounds_at(&self, position: usize) -> [f64; 2] {
        self.bounds.map(|bound| self.take_out(position, bound))
    }

    /// The bounds that the network knows of, over the horizon.
    pub(crate) fn learned_bounds(&self, layout: &FeatureSpec) -> Vec<[f64; 2]> {
        let bounds = |t| {
            if layout.rules.censors {
                self.bounds_at(t)
            } else {
                [f64::NEG_INFINITY, f64::INFINITY]
            }
        };
        (self.end..self.end + layout.prediction_length).map(bounds).collect()
    }

    pub(crate) fn last_beyond_bounds(&self) -> Option<usize> {
        let is_beyond = |value: f64| value < self.bounds[0] || value > self.bounds[1];
        (self.first..self.end).rfind(|&t| is_beyond(self.series.values[t]) && self.is_observed(t))
    }

    /// All the values, without the fills.
    pub(crate) fn observed(&self) -> Vec<f64> {
        let observed = (self.first..self.end).filter(|&t| self.is_observed(t));
        observed.map(|t| self.values[t - self.first]).collect()
    }

    /// Whether the step of the `season` that `position` is on has always been blank.
    pub(crate) fn is_never_observed(&self, position: usize, season: usize) -> bool {
        let earlier = (self.first..=position).rev().step_by(season);
        let mut earlier = earlier
            .take(MOST_SEASONS)
            .filter(|&t| t < self.end && !self.values[t - self.first].is_nan());
        self.has_fills()
            && earlier.clone().count() >= FEWEST_BLANK_SEASONS
            && !earlier.any(|t| self.is_observed(t))
    }

    /// What later steps see in place of a draw at `position`, if training never had a value there.
    pub(super) fn stand_in(&self, layout: &FeatureSpec, position: usize) -> Option<f64> {
        if !self.has_fills() {
            return None;
        }
        let week = self.series.timeline.freq.steps_in(WEEK).unwrap_or(layout.seasonality);
        let is_blank = self.is_shut(layout, position) || self.is_never_observed(position, week);
        Some(self.values[position - self.first]).filter(|value| is_blank && !value.is_nan())
    }

    /// Whether quantiles are whole numbers.
    pub(crate) fn is_whole(&self, layout: &FeatureSpec) -> bool {
        let is_whole = |bound: &f64| bound.is_infinite() || bound.fract() == 0.0;
        (self.is_rounded_up || layout.likelihood.is_discrete && layout.rules.whole_numbers)
            && self.bounds.iter().all(is_whole)
    }

    /// Turns adjusted `[paths, horizon]` from the history's end on into the series' own values.
    pub(crate) fn restore(&self, layout: &FeatureSpec, samples: &mut [f64]) {
        /// Multiples of the golden ratio spread evenly over 0 to 1, however many are taken.
        const GOLDEN: f64 = 0.618_033_988_749_895;
        let (horizon, [low, high]) = (layout.prediction_length, self.bounds);
        for ahead in 0..horizon {
            let (step, is_available) =
                (self.end - self.first + ahead, layout.is_available(self.series, self.end + ahead));
            for (path, value) in samples[ahead..].iter_mut().step_by(horizon).enumerate() {
                *value = match &self.adjustment {
                    // Rounding up or down in proportion keeps the mean of counts.
                    Some(own) if layout.likelihood.is_discrete => (own
                        .put_back(step, value.round())
                        + (GOLDEN * (path + ahead) as f64).fract())
                    .floor(),
                    Some(own) => own.put_back(step, *value),
                    None if layout.likelihood.is_discrete => value.round(),
                    None => *value,
                };
                if self.is_rounded_up {
                    *value = value.ceil();
                }
                // Adding zero turns -0 into 0.
                *value = if is_available { value.clamp(low, high) + 0.0 } else { 0.0 };
            }
        }
    }
}
