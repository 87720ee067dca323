//! The windows that judge training.

use crate::batch::Batch;
use crate::engine::{Ensemble, LossSum};
use crate::error::{Result, error};
use crate::features::{Cut, Layout, Sampler};
use crate::panel::{Panel, any_observed};

/// A larger panel is judged on an evenly spaced sample, so that validating costs less than an epoch.
const MOST_WINDOWS: usize = 2048;
const ROWS_PER_BATCH: usize = 128;

pub(super) struct Validation<'a> {
    /// Picks training windows that stop short of the validation windows.
    pub(super) sampler: Sampler<'a>,
    layout: Layout<'a>,
    cuts: Vec<Cut<'a>>,
}

impl<'a> Validation<'a> {
    pub(super) fn new(layout: Layout<'a>, panel: &'a Panel, windows: usize) -> Result<Self> {
        let (shape, horizon) = (layout.shape(), layout.prediction_length);
        let all = panel.series().iter().flat_map(|series| {
            let end = series.values.len();
            (1..=windows).map_while(move |window| {
                Some(Cut {
                    series,
                    origin: end.checked_sub(window * horizon)?,
                    end,
                    training: None,
                })
            })
        });
        let usable =
            all.filter(|cut| any_observed(cut.past(shape)) && any_observed(cut.future(shape)));
        let spacing = usable.clone().count().div_ceil(MOST_WINDOWS).max(1);
        let cuts: Vec<Cut> = usable.step_by(spacing).collect();
        let sampler = Sampler::new(layout, panel, windows * horizon).filter(|_| !cuts.is_empty()).ok_or_else(|| {
            error!(
                Data,
                "trainer.validation_windows holds out the last {} steps, and no series has values both \
                 before and among them; lower it, or set it to 0",
                windows * horizon
            )
        })?;
        Ok(Self { sampler, layout, cuts })
    }

    /// The mean over `engines`.
    pub(super) fn loss(&self, engines: &mut [&mut Box<dyn Ensemble>]) -> Result<f64> {
        let mut sum = LossSum::default();
        for cuts in self.cuts.chunks(ROWS_PER_BATCH) {
            let mut batch = Batch::new(self.layout.shape(), cuts.len());
            batch.fill(|row, window| self.layout.write(cuts[row], window));
            for engine in &mut *engines {
                sum += engine.loss(&batch)?;
            }
        }
        Ok(sum.mean().unwrap_or(f64::NAN))
    }
}
