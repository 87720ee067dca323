//! The stretches of time that training keeps clear of for a while, to be judged on them.

use crate::panel::{Panel, Series};

/// Multiples of the golden ratio spread evenly, and fall in step with no season.
const GOLDEN: f64 = 0.618_033_988_749_895;
/// So many blocks of a typical series are held out, but within these shares of it.
const WANTED_BLOCKS: f64 = 64.0;
const SHARES: (f64, f64) = (0.05, 0.2);
/// A block is no longer than this share of a typical series.
const BLOCKS_IN_SERIES: usize = 8;

/// Blocks of time, the same for all series, since series that share a day share its surprises.
/// They are counted back from the panel's end, and the latest is always among them.
#[derive(Clone, Copy)]
pub(crate) struct Blocks {
    /// In the frequency's unit.
    last: i64,
    pub(super) length: usize,
    share: f64,
}

impl Blocks {
    pub(super) fn new(panel: &Panel, horizon: usize) -> Self {
        let last = |series: &Series| series.timeline.units_at(series.values.len() as i64 - 1);
        let length = horizon.min(panel.typical_length() / BLOCKS_IN_SERIES).max(1);
        let share = WANTED_BLOCKS * length as f64 / panel.typical_length() as f64;
        let last = panel.series().iter().map(last).max().unwrap_or(0);
        Self { last, length, share: share.clamp(SHARES.0, SHARES.1) }
    }

    /// The number of the block that `position` is in, and the steps from there to the block's end.
    fn place(self, series: &Series, position: usize) -> (i64, i64) {
        let units = self.last - series.timeline.units_at(position as i64);
        let steps = units.div_euclid(series.timeline.freq.count);
        (steps.div_euclid(self.length as i64), steps.rem_euclid(self.length as i64))
    }

    /// The same for all series at one time, and greater further back.
    pub(super) fn number(self, series: &Series, position: usize) -> usize {
        self.place(series, position).0 as usize
    }

    pub(super) fn holds(self, series: &Series, position: usize) -> bool {
        (self.place(series, position).0 as f64 * GOLDEN).rem_euclid(1.0) < self.share
    }

    /// The first position of each held-out block.
    pub(super) fn origins(self, series: &Series) -> impl Iterator<Item = usize> + Clone {
        let first = (self.place(series, 0).1 as usize + 1) % self.length;
        (first..series.values.len()).step_by(self.length).filter(move |&t| self.holds(series, t))
    }
}
