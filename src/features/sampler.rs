//! Picks the windows to train on.

use super::scaling::Moments;
use super::{FeatureSpec, History, WindowPosition, augment};
use crate::batch::{UNBOUNDED, Window};
use crate::random::Key;
use crate::time::{DAY, Freq, WEEK};

/// Draws that may miss before a window with nothing to teach is accepted.
const ATTEMPTS: u64 = 8;
/// Where a model can forecast cold starts, the share of windows that begin with their series.
const COLD_START_SHARE: f64 = 0.02;
/// Leaning to recent windows wastes the rest, so it rises by one for so many values, up to a limit.
const VALUES_PER_RECENCY: f64 = 10_000.0;
const MOST_RECENCY: f64 = 10.0;

pub(crate) struct Sampler<'a> {
    layout: FeatureSpec<'a>,
    /// Each series from its first observation to the end of what may be learned from.
    spans: Vec<(&'a History<'a>, usize, usize)>,
    /// The running total of the spans' weights.
    cumulative: Vec<f64>,
    /// The steps in all spans.
    values: usize,
    /// How many times more often than evenly a series' latest windows are picked.
    recency: f64,
}

impl<'a> Sampler<'a> {
    /// Keeps clear of each series' last `held_out` steps. `None` if no series then has two observations.
    pub(crate) fn new(
        layout: FeatureSpec<'a>,
        all: &'a [History<'a>],
        held_out: usize,
    ) -> Option<Self> {
        let span = |history: &'a History<'a>| {
            let mut positions = 0..history.end.saturating_sub(held_out);
            let first = positions.find(|&t| history.is_observed(t))?;
            Some((history, first, positions.rfind(|&t| history.is_observed(t))? + 1))
        };
        let spans: Vec<_> = all.iter().filter_map(span).collect();
        let mut total = 0.0;
        let add_weight = |&(_, start, end): &(&History, usize, usize)| {
            total += ((end - start) as f64).sqrt();
            total
        };
        let cumulative = spans.iter().map(add_weight).collect();
        let values = spans.iter().map(|span| span.2 - span.1).sum();
        (!spans.is_empty()).then_some(Self { layout, spans, cumulative, values, recency: 1.0 })
    }

    /// Leans to each series' latest windows, which are the most like those to be forecast.
    pub(crate) fn favouring_recent(self) -> Self {
        Self { recency: (self.values as f64 / VALUES_PER_RECENCY).clamp(1.0, MOST_RECENCY), ..self }
    }

    /// Writes the window of `window.key`, and says where it lies unless it is made up.
    pub(crate) fn write(&self, window: &mut Window) -> Option<WindowPosition<'a>> {
        let (layout, cut, key) = (&self.layout, self.pick(window.key), window.key.child(1));
        let (past, future) = (cut.past(layout.shape()), cut.future(layout.shape()));
        let [low, high] = cut.history.bounds_at(cut.origin);
        // What is made up knows no bounds, so it stands in only for values that keep clear of theirs.
        let is_clear = |value: &f64| low < *value && *value < high;
        if layout.rules.makes_up_series
            && key.uniform(2) < augment::made_up_share(self.values)
            && past.iter().all(is_clear)
            && let Some(like) = Moments::of(past).filter(|like| like.deviation > 0.0)
        {
            let len = past.len() + layout.prediction_length;
            let values = augment::made_up(key.child(0), len, layout.seasonality, like);
            layout.write_with(cut, &values[..past.len()], &values[past.len()..], window);
            window.observed.fill(true);
            window.bounds.fill(UNBOUNDED);
            return None;
        }
        let shift = || augment::shifted_level(key, past, layout.context_length, low == 0.0);
        let shifted = layout.rules.shifts_levels.then(shift).flatten();
        layout.write_with(cut, shifted.as_deref().unwrap_or(past), future, window);
        Some(cut)
    }

    fn pick(&self, key: Key) -> WindowPosition<'a> {
        let shape = self.layout.shape();
        if self.layout.cold_starts.is_some() && key.uniform(u64::MAX) < COLD_START_SHARE {
            let (history, origin, end) = self.span(key.uniform(0));
            return WindowPosition { history, origin, end, training: Some(key.child(0)) };
        }
        let is_informative =
            |cut: &WindowPosition| cut.has_targets(shape) && cut.has_scale(&self.layout);
        let mut attempts = (0..ATTEMPTS).map(|attempt| self.draw(key, attempt));
        attempts.find(is_informative).unwrap_or_else(|| self.draw(key, ATTEMPTS))
    }

    fn span(&self, uniform: f64) -> (&'a History<'a>, usize, usize) {
        let point = uniform * self.cumulative[self.spans.len() - 1];
        let index = self.cumulative.partition_point(|&total| total <= point);
        self.spans[index.min(self.spans.len() - 1)]
    }

    fn draw(&self, key: Key, attempt: u64) -> WindowPosition<'a> {
        let (history, start, end) = self.span(key.uniform(2 * attempt));
        // A short series gives up some context. Half a horizon may hang over the end, or the
        // newest values would be the least often seen.
        let earliest = start + self.layout.context_length.min((end - start) / 2);
        let latest = end.saturating_sub(self.layout.prediction_length.div_ceil(2)).max(earliest);
        let (count, uniform) = ((latest - earliest + 1) as f64, key.uniform(2 * attempt + 1));
        let place = if self.recency > 1.0 {
            let back = count * (1.0 - uniform.powf(self.recency.recip()));
            let phase = key.child(2).uniform(attempt);
            count - within_season(back, phase, count, history.series.timeline.freq)
        } else {
            count * uniform
        };
        let origin = earliest + place as usize;
        WindowPosition { history, origin: origin.min(latest), end, training: Some(key.child(0)) }
    }
}

/// Moves a place that is `back` steps from the last of `count` to `phase`, from 0 to 1, of its year,
/// or of its week if they hold no year. Or a network would learn summer last, to forecast winter.
fn within_season(back: f64, phase: f64, count: f64, freq: Freq) -> f64 {
    let step = freq.seconds().unwrap_or(f64::INFINITY);
    let lengths = [365.25 * DAY as f64, WEEK as f64].map(|seconds| seconds / step);
    let season = lengths.into_iter().find(|&steps| steps <= count).unwrap_or(1.0).max(1.0);
    let moved = ((back / season).floor() + phase) * season;
    if moved < count { moved } else { moved - season }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recent_place_is_spread_over_its_whole_season() {
        let moved = |back, phase, count, freq: &str| {
            within_season(back, phase, count, freq.parse().unwrap())
        };
        assert_eq!(moved(3.0, 0.5, 1000.0, "D"), 182.625);
        assert_eq!(moved(200.0, 0.25, 700.0, "h"), 210.0);
        assert_eq!(moved(690.0, 0.5, 700.0, "h"), 588.0);
        assert_eq!(moved(3.25, 0.5, 40.0, "W"), 3.5);
        assert_eq!(moved(3.25, 0.5, 40.0, "step"), 3.5);
    }
}
