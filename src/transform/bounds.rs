//! The lowest and the highest value that a series can take.

use std::collections::BTreeSet;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Memo, Settings, Transform, value_at};
use crate::error::list_some;
use crate::view::{History, View};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Bounds {
    lower: Option<f64>,
    upper: Option<f64>,
    /// Whether all series are bounded at zero, or none. With `None`, those that aren't signed are.
    non_negative: Option<bool>,
    /// The hashed ids of the series that training saw go below zero.
    signed_series: BTreeSet<u64>,
    /// With `None`, one negative value makes a series signed.
    returns: Option<Returns>,
}

/// Negative values are only returns among sales, and leave the bound at zero, in either of two cases.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Returns {
    /// There are over this many positive values for the square of their count.
    rare_among: usize,
    /// They are no more than the zeros, with this many positive values for each.
    few_among: usize,
}

impl Bounds {
    pub(super) fn new(settings: Settings) -> Option<Self> {
        let Settings { lower_bound: lower, upper_bound: upper, non_negative, .. } = settings;
        Some(Self {
            lower,
            upper,
            non_negative,
            signed_series: BTreeSet::new(),
            returns: Some(Returns { rare_among: 50, few_among: 4 }),
        })
    }

    fn is_signed(&self, view: View) -> bool {
        let count = |counts: fn(&&f64) -> bool| view.values().iter().filter(counts).count();
        let negatives = count(|value| **value < 0.0);
        let are_returns = |Returns { rare_among, few_among }| {
            let (zeros, positives) = (count(|value| **value == 0.0), count(|value| **value > 0.0));
            positives > negatives.saturating_pow(2).saturating_mul(rare_among)
                || negatives <= zeros.min(positives / few_among)
        };
        view.id_hash().is_some_and(|id| self.signed_series.contains(&id))
            || negatives > 0 && !self.returns.is_some_and(are_returns)
    }

    pub(super) fn of_view(&self, view: View) -> [f64; 2] {
        self.of(self.is_signed(view))
    }

    fn of(&self, is_signed: bool) -> [f64; 2] {
        let has_zero = self.non_negative.unwrap_or(!is_signed && self.lower.is_none());
        let zero = if has_zero { 0.0 } else { f64::NEG_INFINITY };
        let high = self.upper.unwrap_or(f64::INFINITY);
        [self.lower.unwrap_or(zero).max(zero).min(high), high]
    }
}

impl Transform for Bounds {
    fn fit(&mut self, histories: &[History]) {
        let signed = histories.par_iter().filter(|history| self.is_signed(history.view));
        let ids: Vec<u64> = signed.filter_map(|history| history.view.id_hash()).collect();
        self.signed_series.extend(ids);
    }

    fn inherit(&mut self, earlier: &Self) {
        self.signed_series.extend(&earlier.signed_series);
    }

    fn apply(&self, history: &mut History) -> Memo {
        history.is_signed = self.is_signed(history.view);
        history.set_bounds(self.of(history.is_signed));
        Memo::new()
    }

    fn invert(&self, history: &History, _: &[f64], paths: &mut [f64]) {
        let [low, high] = self.of(history.is_signed);
        // Adding zero turns -0 into 0.
        paths.iter_mut().for_each(|value| *value = value.clamp(low, high) + 0.0);
    }

    fn describe(&self) -> String {
        let ([low, high], [signed_low, _]) = (self.of(false), self.of(true));
        let signed = format!(", or from {signed_low} for a series that goes below zero");
        format!("bounds: from {low} to {high}{}", if signed_low < low { &signed } else { "" })
    }

    fn findings(&self, history: &History) -> Vec<String> {
        let (view, [low, high]) = (history.view, self.of(history.is_signed));
        let given = (view.first()..view.origin()).zip(view.values());
        let mut beyond = given.filter(|&(_, &value)| value < low || value > high);
        let last = beyond.rfind(|&(position, _)| history.is_observed(position));
        last.map(|(position, _)| value_at(view, position)).into_iter().collect()
    }

    fn warning(&self, findings: &[(String, Vec<String>)], _: &str) -> String {
        let cure = if self.lower.or(self.upper).is_some() {
            "correct them, or train with wider model.lower_bound and model.upper_bound"
        } else {
            "to forecast negative values, train with model.non_negative = false"
        };
        format!(
            "{} series have values beyond the model's bounds, which no forecast will pass: {}; {cure}",
            findings.len(),
            list_some(findings.iter().map(|(name, found)| format!("{name} {}", found[0])))
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{series, view};

    #[test]
    fn a_return_leaves_sales_bounded_at_zero_but_frosts_free_a_temperature() {
        let bounds = Bounds::new(Settings::default()).unwrap();
        let is_signed = |parts: [(f64, usize); 3]| {
            let values = parts.map(|(value, count)| vec![value; count]).concat();
            bounds.is_signed(view(&series(&values), 1))
        };
        assert!(!is_signed([(50.0, 200), (0.0, 0), (-1.0, 1)]));
        assert!(!is_signed([(9.0, 100), (0.0, 150), (-2.0, 8)]));
        assert!(is_signed([(9.0, 700), (0.0, 1), (-2.0, 5)]));
        assert!(is_signed([(9.0, 0), (0.0, 150), (-2.0, 1)]));
        assert!(is_signed([(9.0, 20), (0.0, 0), (-2.0, 1)]));
    }

    #[test]
    fn only_a_series_that_has_gone_below_zero_may_again() {
        let mut bounds =
            Bounds::new(Settings { upper_bound: Some(9.0), ..Settings::default() }).unwrap();
        bounds.fit(&[History::new(view(&series(&[-1.0, -2.0]).with_item_id("net"), 1))]);
        for (id, lowest) in [("net", -3.0), ("sales", 0.0)] {
            let (series, mut paths) = (series(&[1.0]).with_item_id(id), [-3.0, 4.0, 10.0]);
            let mut history = History::new(view(&series, 1));
            bounds.apply(&mut history);
            bounds.invert(&history, &[], &mut paths);
            assert_eq!(paths, [lowest, 4.0, 9.0]);
        }
    }
}
