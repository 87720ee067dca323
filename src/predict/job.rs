//! Draws series' forecasts, a bounded chunk at a time.

use rayon::prelude::*;

use crate::engine::device::Device;
use crate::error::{Error, Result, ensure};
use crate::forecast::{Forecast, Item};
use crate::model::{Forecaster, ModelMetadata};
use crate::panel::Panel;
use crate::random::{Key, Purpose};
use crate::transform::Memos;
use crate::view::{History, Member};

/// A series' or a group's place among them all, and the position of a forecast's first step.
pub(crate) type Window = (usize, usize);

pub(super) type Forecasts<'a> = Box<dyn Iterator<Item = Result<Forecast>> + Send + 'a>;

/// What stays the same for all forecasts of one call.
#[derive(Clone)]
pub(crate) struct Job<'a> {
    pub(super) model: &'a ModelMetadata,
    pub(super) device: &'a Device,
    pub(super) forecaster: Forecaster<'a>,
    pub(super) panel: &'a Panel,
    pub(super) horizon: usize,
    pub(super) paths: usize,
    pub(super) seed: u64,
    /// The name of an input that is held at its usual value.
    pub(super) held: Option<String>,
}

/// A chunk of series whose paths have been drawn.
struct Drawn<'a> {
    windows: Vec<Window>,
    histories: Vec<History<'a>>,
    memos: Vec<Memos>,
    /// `[windows][paths, horizon]`, not yet inverted.
    paths: Result<Vec<Vec<f64>>>,
}

impl<'a> Job<'a> {
    /// All that can be told beforehand about whether a series can be forecast from an origin.
    pub(super) fn check(&self, (index, origin): Window) -> Result<()> {
        let series = &self.panel.series()[index];
        ensure!(
            self.model.can_forecast(series),
            Data,
            "series {} has no observed value, so it gets no forecast",
            series.label(index)
        );
        self.model.check_series(series, index, origin, self.horizon)?;
        let first = origin.saturating_sub(self.model.schema.history_length);
        self.model.check_values(series, index, first)
    }

    /// One for each of `windows`, as the iterator is read. Where their own quantiles are wanted, it
    /// `sorts` them beforehand, on all threads.
    pub(super) fn forecasts(self, windows: Vec<Window>, sorts: bool) -> Forecasts<'a> {
        let (rows, device, mut windows) = (self.rows_per_chunk(), self.device, windows.into_iter());
        let mut next_chunk = move || {
            Some(Vec::from_iter(windows.by_ref().take(rows))).filter(|chunk| !chunk.is_empty())
        };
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
                device.run(|| rayon::join(draw_next, || self.finish_all(drawn, sorts)));
            Some(forecasts)
        });
        Box::new(chunks.flatten())
    }

    pub(super) fn rows_per_chunk(&self) -> usize {
        let (size, device) = (self.model.windows().shape().size(), self.device);
        let per_row = self.paths * self.horizon + size + self.model.schema.history_length;
        let rows = (device.values_per_chunk() / per_row).max(1);
        let whole = rows - rows % device.saturating_rows();
        if whole > 0 { whole } else { rows }
    }

    fn draw(&self, windows: Vec<Window>) -> Drawn<'a> {
        let apply = |&(index, origin): &Window| {
            let view = self
                .model
                .view(self.panel, &self.panel.series()[index], origin, self.horizon)
                .recent();
            self.model.stages.apply(self.held.as_ref().map_or(view, |name| view.holding(name)))
        };
        let (histories, memos): (Vec<_>, _) = windows.par_iter().map(apply).unzip();
        let paths =
            self.forecaster.draw(&histories, self.paths, Key::new(self.seed, Purpose::Paths));
        Drawn { windows, histories, memos, paths }
    }

    fn finish_all(
        &self,
        Drawn { windows, histories, memos, paths }: Drawn,
        sorts: bool,
    ) -> Vec<Result<Forecast>> {
        let finish = |(row, paths)| {
            let forecast = self.finish(windows[row], &histories[row], &memos[row], paths)?;
            if sorts {
                forecast.sorted();
            }
            Ok(forecast)
        };
        match paths {
            Ok(paths) => paths.into_par_iter().enumerate().map(finish).collect(),
            Err(failure) => windows
                .iter()
                .map(|_| Err(Error::new(failure.kind(), failure.to_string())))
                .collect(),
        }
    }

    fn finish(
        &self,
        (index, origin): Window,
        history: &History,
        memos: &Memos,
        mut paths: Vec<f64>,
    ) -> Result<Forecast> {
        let series = &self.panel.series()[index];
        self.check((index, origin))?;
        ensure!(
            paths.iter().all(|value| value.is_finite()),
            Compute,
            "a draw for series {} isn't finite; look for extreme values in it, or train with a lower trainer.learning_rate",
            series.label(index)
        );
        self.model.stages.invert(history, memos, &mut paths);
        Ok(Forecast::new(Item::new(series, index, origin, history.is_whole), self.horizon, paths))
    }
}
