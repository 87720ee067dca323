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
}

impl Bounds {
    pub(super) fn new(settings: Settings) -> Option<Self> {
        let Settings { lower_bound: lower, upper_bound: upper, non_negative, .. } = settings;
        Some(Self { lower, upper, non_negative, signed_series: BTreeSet::new() })
    }

    fn is_signed(&self, view: View) -> bool {
        view.id_hash().is_some_and(|id| self.signed_series.contains(&id))
            || view.values().iter().any(|&value| value < 0.0)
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
