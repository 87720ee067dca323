//! Steps on which there could be no demand: closed days and stock-outs.

use serde::{Deserialize, Serialize};

use super::{Memo, Settings, Transform, for_each_draw};
use crate::view::History;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Closures {}

impl Closures {
    pub(super) fn new(_: Settings) -> Option<Self> {
        Some(Self {})
    }
}

impl Transform for Closures {
    /// The memo has a 1 for each step of the horizon that is available, and otherwise a 0.
    fn apply(&self, history: &mut History) -> Memo {
        let view = history.view;
        if !view.has_availability() {
            return Memo::new();
        }
        let closed = (view.first()..view.horizon().end).filter(|&t| !view.is_available(t));
        closed.for_each(|position| history.mark_unavailable(position));
        view.horizon().map(|position| f64::from(view.is_available(position))).collect()
    }

    fn invert(&self, history: &History, memo: &[f64], paths: &mut [f64]) {
        if memo.contains(&0.0) {
            for_each_draw(history, paths, |ahead, value| *value = *value * memo[ahead] + 0.0);
        }
    }

    fn describe(&self) -> String {
        "closures: unavailable steps are ignored, and forecast as zero".to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{series, view};
    use crate::view::Status::{Missing, Observed, Unavailable};

    #[test]
    fn a_closed_step_is_neither_a_value_nor_a_blank_and_its_forecast_is_zero() {
        let open = [true, false, true, true, false];
        let series = series(&[5.0, 0.0, f64::NAN]).with_available("open", open);
        let mut history = History::new(view(&series, 2));
        let memo = Closures {}.apply(&mut history);
        let statuses = [0, 1, 2, 4].map(|position| history.recorded_status(position));
        assert_eq!(statuses, [Observed, Unavailable, Missing, Unavailable]);
        let mut paths = [7.0, 8.0, -1.0, -2.0];
        Closures {}.invert(&history, &memo, &mut paths);
        assert_eq!(paths.map(f64::to_bits), [7.0, 0.0, -1.0, 0.0].map(f64::to_bits));
    }
}
