//! Draws series' forecasts, a bounded chunk at a time.

use rayon::prelude::*;

use super::usual;
use crate::batch::Batch;
use crate::device::Device;
use crate::engine::Ensemble;
use crate::error::{Error, Result, ensure};
use crate::features::{FeatureSpec, History, Scale, WindowPosition};
use crate::forecast::{Forecast, Subject};
use crate::model::ModelMetadata;
use crate::panel::Panel;
use crate::random::{Key, Purpose};

/// A series' or a group's place among them all, and the position of a forecast's first step.
pub(crate) type Window = (usize, usize);

pub(super) type Forecasts<'a> = Box<dyn Iterator<Item = Result<Forecast>> + Send + 'a>;

/// What stays the same for all forecasts of one call.
#[derive(Clone)]
pub(crate) struct Job<'a> {
    pub(super) model: &'a ModelMetadata,
    pub(super) device: &'a Device,
    pub(super) engine: &'a dyn Ensemble,
    pub(super) panel: &'a Panel,
    pub(super) layout: FeatureSpec<'a>,
    pub(super) paths: usize,
    pub(super) seed: u64,
    /// The name of a covariate that is held at its usual value.
    pub(super) held: Option<String>,
}

/// A chunk of series whose paths have been drawn.
struct Drawn<'a> {
    /// Each series' place in the panel, what its forecast read, and its scale.
    rows: Vec<(usize, History<'a>, Scale)>,
    /// `[rows, paths, horizon]`, still scaled.
    draws: Result<Vec<f32>>,
}

impl<'a> Job<'a> {
    pub(super) fn horizon(&self) -> usize {
        self.layout.prediction_length
    }

    /// All that can be told beforehand about whether a series can be forecast from an origin.
    pub(super) fn check(&self, (index, origin): Window) -> Result<()> {
        let series = &self.panel.series()[index];
        ensure!(
            self.model.can_forecast(series),
            Data,
            "series {} has no observed value, so it gets no forecast",
            series.label(index)
        );
        self.model.check_series(series, index, origin, self.horizon())?;
        let first = origin.saturating_sub(self.layout.shape().past());
        self.model.check_values(series, index, first)
    }

    /// One for each of `windows`, as the iterator is read.
    pub(super) fn forecasts(self, windows: Vec<Window>) -> Forecasts<'a> {
        let is_past_the_end =
            |&(index, origin): &Window| origin > self.panel.series()[index].values.len();
        let needs_copies = self.held.is_some() || windows.iter().any(is_past_the_end);
        let (rows, device, mut windows) = (self.rows_per_chunk(), self.device, windows.into_iter());
        let mut next_chunk = move || {
            Some(Vec::from_iter(windows.by_ref().take(rows))).filter(|chunk| !chunk.is_empty())
        };
        if needs_copies {
            return Box::new(
                std::iter::from_fn(next_chunk)
                    .flat_map(move |chunk| device.run(|| self.of_copies(&chunk))),
            );
        }
        let mut drawn_ahead = None;
        let chunks = std::iter::from_fn(move || {
            let drawn = match drawn_ahead.take() {
                Some(drawn) => drawn,
                None => next_chunk().map(|chunk| device.run(|| self.draw(chunk)))?,
            };
            // A GPU draws the next chunk while the host sorts this one.
            let next = if device.is_cpu() { None } else { next_chunk() };
            let draw_next = || next.map(|chunk| self.draw(chunk));
            let forecasts;
            (drawn_ahead, forecasts) =
                device.run(|| rayon::join(draw_next, || self.finish_all(drawn)));
            Some(forecasts)
        });
        Box::new(chunks.flatten())
    }

    /// Forecasts copies of the series, with blanks up to their origins and a covariate held.
    fn of_copies(&self, windows: &[Window]) -> Vec<Result<Forecast>> {
        let copy = |&(index, origin): &Window| {
            let mut series = self.panel.series()[index].clone();
            series.values.resize(origin.max(series.values.len()), f64::NAN);
            if let Some(name) = &self.held {
                usual::hold(&mut series, self.model, name, origin..origin + self.horizon());
            }
            series
        };
        let panel = Panel::of_checked(windows.iter().map(copy).collect());
        let job = Job { panel: &panel, ..self.clone() };
        let copies = windows.iter().enumerate().map(|(place, &(_, origin))| (place, origin));
        let in_panel = |(forecast, &window): (Result<Forecast>, &Window)| {
            // The check is repeated on the series itself, so that an error names its own place.
            let mut forecast = self.check(window).and(forecast)?;
            forecast.subject.index = window.0;
            Ok(forecast)
        };
        job.finish_all(job.draw(copies.collect())).into_iter().zip(windows).map(in_panel).collect()
    }

    fn rows_per_chunk(&self) -> usize {
        let (shape, device) = (self.layout.shape(), self.device);
        let per_row = self.paths * shape.horizon + shape.size() + self.layout.history_length();
        let rows = (device.values_per_chunk() / per_row).max(1);
        let whole = rows - rows % device.saturating_rows();
        if whole > 0 { whole } else { rows }
    }

    fn draw(&self, origins: Vec<Window>) -> Drawn<'a> {
        let (shape, key) = (self.layout.shape(), Key::new(self.seed, Purpose::Paths));
        let mut batch = Batch::new(shape, origins.len());
        let rows = batch.fill(|row, window| {
            let (index, origin) = origins[row];
            let series = &self.panel.series()[index];
            let past = &series.values[origin.saturating_sub(shape.past())..origin];
            let time = series.timeline.units_at(origin as i64);
            window.key = key.child(series.fingerprint(past)).child(time.cast_unsigned());
            let history = History::before(&self.layout, series, origin);
            let cut = WindowPosition { history: &history, origin, end: origin, training: None };
            let scale = self.layout.write(cut, window);
            (index, history, scale)
        });
        let mut draws = vec![0.0; origins.len() * self.paths * shape.horizon];
        let outcome = self.engine.sample(&batch, self.paths, &mut draws);
        Drawn { rows, draws: outcome.map(|()| draws) }
    }

    fn finish_all(&self, Drawn { rows, draws }: Drawn) -> Vec<Result<Forecast>> {
        let draws = match draws {
            Ok(draws) => draws,
            Err(failure) => {
                let for_each_series = |_| Err(Error::new(failure.kind(), failure.to_string()));
                return rows.iter().map(for_each_series).collect();
            }
        };
        let unscale = |((index, history, scale), draws): ((_, History, Scale), &[f32])| {
            self.finish(index, &history, draws.iter().map(|&draw| scale.undo(draw)).collect())
        };
        let draws = draws.par_chunks_exact(draws.len() / rows.len());
        rows.into_par_iter().zip(draws).map(unscale).collect()
    }

    fn finish(&self, index: usize, history: &History, mut samples: Vec<f64>) -> Result<Forecast> {
        let (series, origin, horizon) =
            (history.series, history.end, self.layout.prediction_length);
        self.check((index, origin))?;
        ensure!(
            samples.iter().all(|value| value.is_finite()),
            Compute,
            "a draw for series {} isn't finite; look for extreme values in it, or train with a lower trainer.learning_rate",
            series.label(index)
        );
        let bounds = history.learned_bounds(&self.layout);
        self.model.widening.apply(&mut samples, &bounds, self.model.model.prediction_length);
        history.restore(&self.layout, &mut samples);
        let subject = Subject {
            id: series.id.clone(),
            index,
            timeline: series.timeline.clone(),
            origin,
            is_whole: history.is_whole(&self.layout),
        };
        Ok(Forecast::new(subject, horizon, samples))
    }
}
