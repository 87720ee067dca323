//! Steps on which there could be no demand: closed days and stock-outs.

use serde::{Deserialize, Serialize};

use super::{Memo, Settings, Transform, for_each_draw};
use crate::panel::ClosedWeekdays;
use crate::view::{History, Status};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Closures(ClosedWeekdays);

impl Closures {
    pub(super) fn new(_: Settings) -> Option<Self> {
        Some(Self(ClosedWeekdays::USUAL))
    }
}

impl Transform for Closures {
    /// The memo has a 1 for each step of the horizon that is available, and otherwise a 0.
    fn apply(&self, history: &mut History) -> Memo {
        let view = history.view;
        // Where the data says what is available, nothing is guessed.
        let closed: Vec<usize> = if view.has_availability() {
            (view.first()..view.horizon().end).filter(|&t| !view.is_available(t)).collect()
        } else {
            let steps = self.0.among(
                view.horizon().end - view.first(),
                view.values(),
                view.timeline().freq,
            );
            steps.into_iter().map(|step| view.first() + step).collect()
        };
        closed.into_iter().for_each(|position| history.mark_unavailable(position));
        view.horizon()
            .map(|t| f64::from(history.recorded_status(t) != Status::Unavailable))
            .collect()
    }

    fn invert(&self, history: &History, memo: &[f64], paths: &mut [f64]) {
        if memo.contains(&0.0) {
            for_each_draw(history, paths, |ahead, value| *value = *value * memo[ahead] + 0.0);
        }
    }

    fn describe(&self) -> String {
        "closures: closed and unavailable steps are ignored, and forecast as zero".to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::panel::Series;
    use crate::testing::{series, view};
    use crate::view::Status::{Missing, Observed, Unavailable};

    #[test]
    fn a_closed_step_is_neither_a_value_nor_a_blank_and_its_forecast_is_zero() {
        let open = [true, false, true, true, false];
        let series = series(&[5.0, 0.0, f64::NAN]).with_available("open", open);
        let mut history = History::new(view(&series, 2));
        let closures = Closures(ClosedWeekdays::USUAL);
        let memo = closures.apply(&mut history);
        let statuses = [0, 1, 2, 4].map(|position| history.recorded_status(position));
        assert_eq!(statuses, [Observed, Unavailable, Missing, Unavailable]);
        let mut paths = [7.0, 8.0, -1.0, -2.0];
        closures.invert(&history, &memo, &mut paths);
        assert_eq!(paths.map(f64::to_bits), [7.0, 0.0, -1.0, 0.0].map(f64::to_bits));
    }

    #[test]
    fn a_weekday_with_no_values_is_closed_but_an_outage_closes_none() {
        let open_days = |is_blank: fn(usize) -> bool| {
            let values = Vec::from_iter((0..141).map(|t| if is_blank(t) { f64::NAN } else { 9.0 }));
            let closures = Closures(ClosedWeekdays::USUAL);
            let daily = Series::new("D".parse().unwrap(), "2024-01-01".parse().unwrap(), values);
            closures.apply(&mut History::new(view(&daily.unwrap(), 7)))
        };
        assert_eq!(open_days(|t| t % 7 == 6 && t != 27), [1.0, 1.0, 1.0, 1.0, 1.0, 0.0, 1.0]);
        assert_eq!(open_days(|t| (70..140).contains(&t)), [1.0; 7]);
    }
}
