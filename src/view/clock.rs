//! A history as it would be if the clocks never changed, so that a day back is the same hour.

use super::{History, Status};
use crate::time::{Timeline, Unit, WEEK, Zone};

/// The steps by which the clock is ahead at `position` of where it is at `origin`.
fn lead(timeline: &Timeline, position: usize, origin: usize) -> isize {
    let offset = |t: usize| timeline.zone.offset_at(timeline.units_at(t as i64)).unwrap_or(0);
    (i64::from(offset(position) - offset(origin)) / timeline.freq.count) as isize
}

impl History<'_> {
    /// Whether the clocks change between its first step and the end of its horizon.
    pub(crate) fn spans_clock_change(&self) -> bool {
        let (view, timeline) = (self.view, self.view.timeline());
        let differs = |position| lead(timeline, position, view.origin()) != 0;
        // The clocks may have changed and changed back, though never within four weeks.
        let positions = (view.first()..view.horizon().end)
            .step_by((4 * WEEK / timeline.freq.count).max(1) as usize);
        timeline.freq.unit == Unit::Second && positions.chain([view.horizon().end - 1]).any(differs)
    }

    /// With the clock held where it is at the origin, and each earlier value moved to its hour on that.
    /// The hour of a change is left out or repeated.
    pub(crate) fn on_one_clock(&self) -> Self {
        let (origin, timeline, mut moved) =
            (self.view.origin(), self.view.timeline(), self.clone());
        if !self.spans_clock_change() {
            return moved;
        }
        let values = self.values(self.past(), origin);
        moved.outliers.clear();
        for position in self.past() {
            let source = position.saturating_add_signed(-lead(timeline, position, origin));
            let source = source.clamp(self.view.first(), origin - 1);
            let status = if self.status(source, origin) == Status::Observed {
                Status::Observed
            } else {
                Status::Missing
            };
            moved.set(position, values[source - self.view.first()], status);
        }
        let offset = timeline.zone.offset_at(timeline.units_at(origin as i64)).unwrap_or(0);
        moved.held_clock = Some(Box::new(Timeline {
            zone: Zone::Observed([(0, offset)].into()),
            ..timeline.clone()
        }));
        moved
    }

    /// Moves `[paths, horizon]` that were drawn `on_one_clock` to the hours that they were meant for.
    pub(crate) fn back_on_local_clock(&self, paths: &mut [f64]) {
        if !self.spans_clock_change() {
            return;
        }
        let (steps, timeline) = (self.view.horizon(), self.view.timeline());
        let source = |(ahead, t): (usize, usize)| {
            ahead.saturating_add_signed(lead(timeline, t, steps.start)).min(steps.len() - 1)
        };
        let sources = Vec::from_iter(steps.clone().enumerate().map(source));
        for path in paths.chunks_exact_mut(steps.len()) {
            let drawn = path.to_vec();
            path.iter_mut().zip(&sources).for_each(|(value, &source)| *value = drawn[source]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::panel::Series;
    use crate::testing::view;

    #[test]
    fn clocks_that_changed_and_changed_back_are_noticed() {
        let spans = |days: usize| {
            let series = Series::new(
                "h".parse().unwrap(),
                "2024-01-01T00:00".parse().unwrap(),
                vec![1.0; 24 * days],
            );
            History::new(view(&series.unwrap().with_timezone("Europe/Berlin").unwrap(), 1))
                .spans_clock_change()
        };
        assert_eq!([60, 200, 350].map(spans), [false, true, true]);
    }
}
