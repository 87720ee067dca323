//! The windows that judge training.

use super::held_out::Blocks;
use crate::batch::{Batch, Window};
use crate::engine::{Ensemble, LossSum};
use crate::error::{Result, error};
use crate::features::{FeatureSpec, History, Sampler, WindowPosition};
use crate::panel::Panel;

/// A larger panel is judged on an evenly spaced sample, so that validating costs less than an epoch.
const MOST_WINDOWS: usize = 2048;
const ROWS_PER_BATCH: usize = 128;

/// The windows that are held out without a setting cost less still, since nobody reads their loss.
const MOST_BLOCKS: usize = 512;

/// Picks training windows, and keeps their loss clear of what is held out.
pub(super) struct Source<'a> {
    pub(super) sampler: Sampler<'a>,
    pub(super) blocks: Option<Blocks>,
}

impl Source<'_> {
    /// Writes the window of `window.key`.
    pub(super) fn write(&self, window: &mut Window) {
        if let Some((cut, blocks)) = self.sampler.write(window).zip(self.blocks) {
            for (observed, position) in window.observed.iter_mut().zip(cut.origin..) {
                *observed &= !blocks.holds(cut.history.series, position);
            }
        }
    }
}

#[derive(Clone, Copy)]
enum HeldOut {
    /// So many horizons at each series' end.
    Ends(usize),
    Blocks(Blocks),
}

impl HeldOut {
    /// A series' windows that can be judged, each with a number that is greater further back.
    fn windows<'a>(
        self,
        layout: &FeatureSpec,
        history: &'a History<'a>,
    ) -> Vec<(usize, WindowPosition<'a>)> {
        let cut = |origin, end| WindowPosition { history, origin, end, training: None };
        let mut all: Vec<_> = match self {
            Self::Ends(windows) => {
                let origin =
                    |number: usize| history.end.checked_sub(number * layout.prediction_length);
                (1..=windows)
                    .map_while(|number| Some((number, cut(origin(number)?, history.end))))
                    .collect()
            }
            Self::Blocks(blocks) => {
                // A forecast from a series' first few values is unlike those that will be asked for.
                let earliest = layout.context_length.min(history.end / 3).max(1);
                let origins = blocks.origins(history.series).filter(|&origin| origin >= earliest);
                let end = |origin: usize| history.end.min(origin + blocks.length);
                origins
                    .map(|origin| (blocks.number(history.series, origin), cut(origin, end(origin))))
                    .collect()
            }
        };
        all.retain(|(_, cut)| cut.has_targets(layout.shape()) && cut.has_scale(layout));
        all
    }

    /// At most `most` of all series' windows.
    fn spaced<'a>(
        self,
        layout: &FeatureSpec,
        histories: &'a [History<'a>],
        most: usize,
    ) -> Vec<WindowPosition<'a>> {
        let all = || {
            histories.iter().flat_map(|history| self.windows(layout, history)).map(|(_, cut)| cut)
        };
        all().step_by(all().count().div_ceil(most).max(1)).collect()
    }
}

pub(super) struct Validation<'a> {
    pub(super) source: Source<'a>,
    pub(super) layout: FeatureSpec<'a>,
    pub(super) cuts: Vec<WindowPosition<'a>>,
    pub(super) histories: &'a [History<'a>],
    held_out: HeldOut,
}

impl<'a> Validation<'a> {
    /// Holds out the last `windows` horizons of each series.
    pub(super) fn at_ends(
        layout: FeatureSpec<'a>,
        all: &'a [History<'a>],
        windows: usize,
    ) -> Result<Self> {
        let horizon = layout.prediction_length;
        let held_out = HeldOut::Ends(windows);
        let cuts = held_out.spaced(&layout, all, MOST_WINDOWS);
        let sampler = Sampler::new(layout, all, windows * horizon).filter(|_| !cuts.is_empty()).ok_or_else(|| {
            error!(
                Data,
                "trainer.validation_windows holds out the last {} steps, and no series has values both \
                 before and among them; lower it, or set it to 0",
                windows * horizon
            )
        })?;
        Ok(Self {
            source: Source { sampler, blocks: None },
            layout,
            cuts,
            histories: all,
            held_out,
        })
    }

    /// Holds out blocks all through the data. `None` if there is too little of it.
    pub(super) fn throughout(
        layout: FeatureSpec<'a>,
        all: &'a [History<'a>],
        panel: &Panel,
    ) -> Option<Self> {
        /// With fewer values, all might be held out.
        const FEWEST_VALUES: usize = 12;
        let blocks = Blocks::new(panel, layout.prediction_length);
        let held_out = HeldOut::Blocks(blocks);
        let cuts = held_out.spaced(&layout, all, MOST_BLOCKS);
        let source = Source { sampler: Sampler::new(layout, all, 0)?, blocks: Some(blocks) };
        (!cuts.is_empty() && panel.typical_length() >= FEWEST_VALUES).then_some(Self {
            source,
            layout,
            cuts,
            histories: all,
            held_out,
        })
    }

    /// All of one series' windows, each with a number that is greater further back.
    pub(super) fn windows(&self, history: &'a History<'a>) -> Vec<(usize, WindowPosition<'a>)> {
        self.held_out.windows(&self.layout, history)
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
