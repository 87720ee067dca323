//! One covariate of one series, as far as a view shows it.

use std::ops::Range;

use super::{Input, UNKNOWN};
use crate::panel::{Covariate, Series};

#[derive(Clone)]
pub(crate) struct Column<'a> {
    pub(crate) input: &'a Input,
    covariate: Option<&'a Covariate>,
    /// Any value outside these positions counts as blank.
    visible: Range<i64>,
    /// A position, and the value that takes the covariate's place from there on.
    held: Option<(i64, f64)>,
    series: &'a Series,
}

impl<'a> Column<'a> {
    pub(super) fn new(
        input: &'a Input,
        series: &'a Series,
        visible: Range<i64>,
        held: Option<(i64, f64)>,
    ) -> Self {
        Self { input, covariate: input.find(series), visible, held, series }
    }

    /// A number, or a category's code. NaN is blank.
    pub(super) fn raw(&self, position: i64) -> f64 {
        match (self.covariate, self.held) {
            _ if self.input.role.is_dynamic() && !self.visible.contains(&position) => f64::NAN,
            (_, Some((first, value))) if position >= first => value,
            (covariate, _) => covariate.map_or(f64::NAN, |covariate| covariate.at(position)),
        }
    }

    pub(crate) fn label(&self, position: i64) -> Option<&'a str> {
        let given = self.covariate.and_then(|covariate| covariate.label(self.raw(position)));
        given.or(self.input.fill.as_deref())
    }

    /// With `data.fill` for blanks, and otherwise NaN.
    fn filled(&self, positions: Range<i64>) -> impl Iterator<Item = f64> {
        let fill = self.input.fill_value();
        positions.map(move |t| Some(self.raw(t)).filter(|value| !value.is_nan()).unwrap_or(fill))
    }

    /// The mean magnitude of the values that aren't zero, so that how often it is on doesn't count.
    pub(super) fn usual_size(&self) -> f64 {
        let sizes = self.filled(self.visible.clone()).map(f64::abs).filter(|&size| size > 0.0);
        let (sum, count) = sizes.fold((0.0, 0.0), |(sum, count), size| (sum + size, count + 1.0));
        sum / count
    }

    /// The values over the series' size, with NaN where blank.
    pub(super) fn reals(&self, positions: Range<i64>) -> impl Iterator<Item = f64> {
        let size = self.input.sizes.relative(self.series.id_hash(), || self.usual_size());
        self.filled(positions).map(move |value| value / size)
    }

    /// A blank repeats the value before it or, where `positions` has none, takes the mean.
    pub(crate) fn standardised(&self, positions: Range<i64>) -> Vec<f32> {
        let (&Input { mean, deviation, range, limit, .. }, mut last) = (self.input, 0.0);
        // What training saw is never cut off, however rare it is.
        let [low, high] = range.unwrap_or_default();
        let (low, high) = (low.min(-limit), high.max(limit));
        let standardise = |value: f64| {
            if !value.is_nan() && deviation > 0.0 {
                last = ((value - mean) / deviation).clamp(low, high) as f32;
            }
            last
        };
        self.reals(positions).map(standardise).collect()
    }

    /// Each step's row of the embedding.
    pub(crate) fn categories(&self, positions: Range<i64>) -> Vec<u32> {
        // Most steps repeat the one before, which saves a search among the labels.
        let mut last = (None, UNKNOWN);
        let category = |position: i64| {
            let code = Some(self.raw(position).to_bits());
            if code != last.0 {
                last = (code, self.input.category(self.label(position)));
            }
            last.1
        };
        positions.map(category).collect()
    }
}
