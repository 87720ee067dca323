//! How a model treats values. It stores these, so that a later default changes no forecast.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::likelihood::{Emphasis, Likelihood};
use crate::panel::{Panel, Series};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Rules {
    /// The latest steps that a forecast reads. With `None`, it reads as far as its lags reach, and
    /// further for a scale where those are all zero.
    pub(crate) history_length: Option<usize>,
    /// Whether a blank is filled in, or stands at the window's centre.
    pub(crate) fills_blanks: bool,
    /// Whether training takes a value at a bound for "this or beyond".
    pub(crate) censors: bool,
    /// Whether training also sees shifted levels. They make a network quicker to follow a leap,
    /// which Student's t is chosen to resist.
    pub(crate) shifts_levels: bool,
    /// Whether it also sees made-up series. Their noise is normal, so they suit only the Gaussian.
    pub(crate) makes_up_series: bool,
    /// Whether the values are small counts, so that paths and quantiles are whole numbers.
    pub(crate) whole_numbers: bool,
    /// The hashed ids of the series that had a negative value. Any other is bounded at zero, unless
    /// its history has one.
    pub(crate) negative_series: BTreeSet<u64>,
    /// Whether the user set `model.non_negative`, which then holds for all series.
    pub(crate) is_sign_fixed: bool,
    pub(crate) emphasis: Emphasis,
}

impl Rules {
    pub(crate) fn new(panel: &Panel, is_sign_fixed: bool, likelihood: Likelihood) -> Self {
        let values = || panel.series().iter().flat_map(|series| &series.values);
        let negative = panel.series().iter().filter(|series| any_negative(&series.values));
        Self {
            history_length: None,
            fills_blanks: true,
            censors: true,
            shifts_levels: likelihood != Likelihood::StudentT,
            makes_up_series: likelihood == Likelihood::Gaussian,
            // Where zeros are rare, counts are large enough to pass for any other numbers.
            whole_numbers: likelihood.facts().is_discrete
                || has_zeros(panel) && are_whole(values()),
            negative_series: negative.filter_map(Series::id_hash).collect(),
            is_sign_fixed,
            emphasis: Emphasis::USUAL,
        }
    }

    /// Whether `series` has shown a negative value, in training or in this `history`.
    pub(super) fn is_negative(&self, series: &Series, history: &[f64]) -> bool {
        series.id_hash().is_some_and(|id| self.negative_series.contains(&id))
            || any_negative(history)
    }
}

/// Whether at least one value in a hundred is zero.
pub(crate) fn has_zeros(panel: &Panel) -> bool {
    let values = panel.series().iter().flat_map(|series| &series.values);
    100 * values.filter(|&&value| value == 0.0).count() >= panel.observed_values()
}

pub(crate) fn any_negative(values: &[f64]) -> bool {
    values.iter().any(|&value| value < 0.0)
}

/// NaN passes, since it marks a missing value.
pub(super) fn are_whole<'a>(values: impl IntoIterator<Item = &'a f64>) -> bool {
    values.into_iter().all(|value| value.is_nan() || value.fract() == 0.0)
}
