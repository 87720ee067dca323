//! Picks the windows to train on.

use super::{Cut, Layout};
use crate::panel::{Panel, Series, any_observed};
use crate::random::Key;

/// Draws that may miss before a window with nothing to teach is accepted.
const ATTEMPTS: u64 = 8;
/// Where a model can forecast launches, the share of windows that begin with their series.
const LAUNCH_SHARE: f64 = 0.02;

pub(crate) struct Sampler<'a> {
    pub(crate) layout: Layout<'a>,
    /// Each series from its first observation to the end of what may be learned from.
    spans: Vec<(&'a Series, usize, usize)>,
    /// The running total of the spans' weights.
    cumulative: Vec<f64>,
}

impl<'a> Sampler<'a> {
    /// Keeps clear of each series' last `held_out` steps. `None` if no series then has two observations.
    pub(crate) fn new(layout: Layout<'a>, panel: &'a Panel, held_out: usize) -> Option<Self> {
        let span = |series: &'a Series| {
            let values = &series.values[..series.values.len().saturating_sub(held_out)];
            let first = values.iter().position(|value| !value.is_nan())?;
            let last = values.iter().rposition(|value| !value.is_nan())?;
            (first < last).then_some((series, first, last + 1))
        };
        let spans: Vec<_> = panel.series().iter().filter_map(span).collect();
        let mut total = 0.0;
        let add_weight = |&(_, start, end): &(&Series, usize, usize)| {
            total += ((end - start) as f64).sqrt();
            total
        };
        let cumulative = spans.iter().map(add_weight).collect();
        (!spans.is_empty()).then_some(Self { layout, spans, cumulative })
    }

    pub(crate) fn pick(&self, key: Key) -> Cut<'a> {
        let shape = self.layout.shape();
        if self.layout.launches.is_some() && key.uniform(u64::MAX) < LAUNCH_SHARE {
            let (series, origin, end) = self.span(key.uniform(0));
            return Cut { series, origin, end, training: Some(key.child(0)) };
        }
        // Only counts have a scale where all is zero.
        let gives_scale =
            |value: &f64| value.abs() > 0.0 || self.layout.is_count && !value.is_nan();
        let is_informative =
            |cut: &Cut| any_observed(cut.future(shape)) && cut.past(shape).iter().any(gives_scale);
        let mut attempts = (0..ATTEMPTS).map(|attempt| self.draw(key, attempt));
        attempts.find(is_informative).unwrap_or_else(|| self.draw(key, ATTEMPTS))
    }

    fn span(&self, uniform: f64) -> (&'a Series, usize, usize) {
        let point = uniform * self.cumulative[self.spans.len() - 1];
        let index = self.cumulative.partition_point(|&total| total <= point);
        self.spans[index.min(self.spans.len() - 1)]
    }

    fn draw(&self, key: Key, attempt: u64) -> Cut<'a> {
        let (series, start, end) = self.span(key.uniform(2 * attempt));
        // A short series gives up some context. Half a horizon may hang over the end, or the
        // newest values would be the least often seen.
        let earliest = start + self.layout.context_length.min((end - start) / 2);
        let latest = end.saturating_sub(self.layout.prediction_length.div_ceil(2)).max(earliest);

        let origin =
            earliest + (key.uniform(2 * attempt + 1) * (latest - earliest + 1) as f64) as usize;
        Cut { series, origin: origin.min(latest), end, training: Some(key.child(0)) }
    }
}
