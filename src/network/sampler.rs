//! Picks the windows to train on.

use rayon::prelude::*;

use super::augment::Simulations;
use super::windows::Training;
use super::{Place, Prepared, WindowSpec, augment};
use crate::engine::batch::Window;
use crate::moments::Moments;
use crate::panel::{Panel, Series};
use crate::random::Key;

/// Draws that may miss before a window with nothing to teach is accepted.
const ATTEMPTS: u64 = 8;
/// Where a model can forecast cold starts, the share of windows that begin with their series.
const COLD_START_SHARE: f64 = 0.02;

/// A series from its first observation to its last.
type Span<'a> = (&'a Prepared<'a>, usize, usize);

pub(crate) struct Sampler<'a> {
    spec: WindowSpec<'a>,
    spans: Vec<Span<'a>>,
    /// The running total of the spans' weights.
    cumulative: Vec<f64>,
    /// For each series, how many steps it will be forecast from. Windows get a whole context before them,
    /// but for as many as there are series with less, which get as little as those have.
    ages: Vec<usize>,
    simulations: Simulations,
    simulated_share: f64,
}

fn training_place<'a>(series: &'a Prepared<'a>, origin: usize, key: Key) -> Place<'a> {
    Place { series, origin, training: Some(Training { key: key.child(0), is_simulated: false }) }
}

impl<'a> Sampler<'a> {
    /// `None` if no series has two observations.
    pub(crate) fn new(
        spec: WindowSpec<'a>,
        all: &'a [Prepared<'a>],
        panel: &Panel,
    ) -> Option<Self> {
        let span = |series: &'a Prepared<'a>| {
            let (history, mut positions) = (series.history, series.history.past());
            let first = positions.find(|&t| history.is_observed(t))?;
            Some((series, first, positions.rfind(|&t| history.is_observed(t))? + 1))
        };
        let spans: Vec<Span> = all.par_iter().filter_map(span).collect();
        let mut total = 0.0;
        let add_weight = |&(_, start, end): &Span| {
            total += ((end - start) as f64).sqrt();
            total
        };
        let cumulative = spans.iter().map(add_weight).collect();
        let values = spans.iter().map(|span| span.2 - span.1).sum();
        let age = |series: &Series| {
            Some(series.values.len() - series.values.iter().position(|value| !value.is_nan())?)
        };
        let ages = panel.series().iter().filter_map(age).collect();
        let simulated_share = spec.inputs.augmentation.simulated_share(values);
        let simulations = Simulations::new(spec.shape().values(), spec.seasons, simulated_share);
        (!spans.is_empty()).then_some(Self {
            spec,
            spans,
            cumulative,
            ages,
            simulations,
            simulated_share,
        })
    }

    /// Writes the window of `window.key`.
    pub(crate) fn write(&self, window: &mut Window) {
        let (spec, key) = (&self.spec, window.key.child(1));
        // How a series begins is like nothing that is simulated or shifted.
        if let Some(at) = self.pick_young(window.key) {
            spec.write(at, window);
            return;
        }
        let at = self.pick(window.key);
        let past = at.past(spec.shape());
        let [low, high] = at.series.history.bounds_at(at.origin);
        // Simulated noise knows no bounds, so it stands in only for values that keep clear of theirs.
        if key.uniform(2) < self.simulated_share
            && past.iter().all(|&value| low < value && value < high)
            && let Some(like) = Moments::of(&past).filter(|like| like.deviation > 0.0)
        {
            let values = self.simulations.stretch(key.child(0), past.len() + spec.horizon, like);
            spec.write_simulated(at, &values, window);
            return;
        }
        let shift = || augment::shifted_level(key, &past, spec.context_length, low == 0.0);
        let shifted =
            (key.uniform(0) < spec.inputs.augmentation.shifted_share).then(shift).flatten();
        let past = shifted.as_deref().unwrap_or(&past);
        spec.write_with(at, past, &at.future(spec.shape()), window);
    }

    /// Takes a series at random, and if that is young, a window of another at the same age.
    fn pick_young(&self, key: Key) -> Option<Place<'a>> {
        let luck = key.child(3);
        let age = self.ages[(luck.uniform(0) * self.ages.len() as f64) as usize];
        if age >= self.spec.context_length {
            return None;
        }
        let (series, start, end) = self.span(luck.uniform(1));
        let has_lesson = start + age < end && self.spec.is_informative(series.history, start + age);
        has_lesson.then_some(training_place(series, start + age, key))
    }

    fn pick(&self, key: Key) -> Place<'a> {
        let is_cold_start =
            self.spec.inputs.cold_starts.is_some() && key.uniform(u64::MAX) < COLD_START_SHARE;
        let (series, origin) = if is_cold_start {
            let (series, start, _) = self.span(key.uniform(0));
            (series, start)
        } else {
            let mut attempts = (0..ATTEMPTS).map(|attempt| self.draw(key, attempt));
            let found =
                attempts.find(|&(series, origin)| self.spec.is_informative(series.history, origin));
            found.unwrap_or_else(|| self.draw(key, ATTEMPTS))
        };
        training_place(series, origin, key)
    }

    fn span(&self, uniform: f64) -> Span<'a> {
        let point = uniform * self.cumulative[self.spans.len() - 1];
        let index = self.cumulative.partition_point(|&total| total <= point);
        self.spans[index.min(self.spans.len() - 1)]
    }

    fn draw(&self, key: Key, attempt: u64) -> (&'a Prepared<'a>, usize) {
        let (series, start, end) = self.span(key.uniform(2 * attempt));
        // A short series gives up some context. Half a horizon may hang over the end, or the
        // newest values would be the least often seen.
        let earliest = start + self.spec.context_length.min((end - start) / 2);
        let latest = end.saturating_sub(self.spec.horizon.div_ceil(2)).max(earliest);
        let place = (latest - earliest + 1) as f64 * key.uniform(2 * attempt + 1);
        (series, latest.min(earliest + place as usize))
    }
}
