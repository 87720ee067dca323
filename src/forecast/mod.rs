//! One series' sample paths, and their summaries.

mod anomalies;
mod reduction;
mod sorting;
mod written;

use std::sync::OnceLock;

pub use anomalies::{CheckedSeries, CheckedStep};
pub use reduction::Reduce;
pub(crate) use reduction::{ForecastRows, Reduction};
use serde::{Deserialize, Serialize};
use sorting::sorted_by_step;
use written::Written;

use crate::error::{Result, ensure};
use crate::panel::{ItemId, Series};
use crate::time::{Time, Timeline};

/// Which series a forecast is for, and from when.
#[derive(Clone, Debug)]
pub(crate) struct Item {
    pub(crate) id: Option<ItemId>,
    /// The series' place in its panel.
    pub(crate) index: usize,
    pub(crate) timeline: Timeline,
    /// The position of the first forecast step.
    pub(crate) origin: usize,
    /// Whether its values are counts.
    pub(crate) is_whole: bool,
    /// The name of each row, where those are periods and not steps.
    pub(crate) periods: Option<Vec<Time>>,
}

impl Item {
    /// Of `series`, which has the place `index` in its panel.
    pub(crate) fn new(series: &Series, index: usize, origin: usize, is_whole: bool) -> Self {
        let (id, timeline) = (series.id.clone(), series.timeline.clone());
        Self { id, index, timeline, origin, is_whole, periods: None }
    }

    pub(crate) fn times(&self, rows: usize) -> Vec<Time> {
        let steps =
            || (self.origin..self.origin + rows).map(|t| self.timeline.at(t as i64)).collect();
        self.periods.clone().unwrap_or_else(steps)
    }
}

/// Joint sample paths over the horizon, for one series. With serde it has the fields `item_id`,
/// `freq`, `origin`, `times`, `is_whole` and `samples`, and `first_step` if its rows are periods.
///
/// Under [`per`](crate::PredictOptions::per), each step here is a period. There may then be none.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "Written", try_from = "Written")]
pub struct Forecast {
    pub(crate) item: Item,
    horizon: usize,
    /// `[paths, horizon]`.
    samples: Vec<f64>,
    /// `[horizon, paths]`, ascending within a step. Paths that are only summed are never sorted.
    sorted: OnceLock<Vec<f64>>,
    /// For a group of one series, its paths as they were drawn, before they were made to move
    /// with the others'.
    uncoupled: Option<Vec<f64>>,
}

impl Forecast {
    pub(crate) fn new(item: Item, horizon: usize, samples: Vec<f64>) -> Self {
        Self { item, horizon, samples, sorted: OnceLock::new(), uncoupled: None }
    }

    /// Makes what is taken along this group's paths that of its only series.
    pub(crate) fn standing_for(self, uncoupled: Option<Vec<f64>>) -> Self {
        Self { uncoupled, ..self }
    }

    pub(crate) fn into_samples(self) -> Vec<f64> {
        self.samples
    }

    pub(crate) fn sorted(&self) -> &[f64] {
        self.sorted.get_or_init(|| sorted_by_step(&self.samples, self.horizon))
    }

    /// The series' name, as [`Series::item_id`](crate::Series::item_id) gives it.
    pub fn item_id(&self) -> Option<String> {
        self.item.id.as_ref().map(ItemId::text)
    }

    /// The position in its series of the first step: the number of values that came before it.
    pub fn origin(&self) -> usize {
        self.item.origin
    }

    /// The time of each step.
    pub fn times(&self) -> Vec<Time> {
        self.item.times(self.horizon)
    }

    /// The paths, each with a value for every step.
    pub fn samples(&self) -> impl ExactSizeIterator<Item = &[f64]> {
        self.samples.chunks_exact(self.horizon.max(1))
    }

    /// The paths' mean at each step.
    pub fn mean(&self) -> Vec<f64> {
        self.steps().map(|draws| draws.iter().sum::<f64>() / draws.len() as f64).collect()
    }

    /// The paths' quantile at each step, interpolated linearly between the nearest two, and
    /// for counts rounded to a whole number. `level` is from 0 to 1.
    pub fn quantile(&self, level: f64) -> Result<Vec<f64>> {
        check_level(level)?;
        let quantile = |draws: &[f64]| {
            let rank = level * (draws.len() - 1) as f64;
            let (below, above) = (draws[rank.floor() as usize], draws[rank.ceil() as usize]);
            // Rounding must not carry it past `above`, or quantiles could cross.
            let between = (below + rank.fract() * (above - below)).min(above);
            if self.item.is_whole { between.round() } else { between }
        };
        Ok(self.steps().map(quantile).collect())
    }

    /// The chance at each step of a value above `limit`: the share of the paths that pass it.
    pub fn above(&self, limit: f64) -> Vec<f64> {
        let chance = |draws: &[f64]| {
            (draws.len() - draws.partition_point(|&draw| draw <= limit)) as f64 / draws.len() as f64
        };
        self.steps().map(chance).collect()
    }

    /// The forecast of the running total, summed along each path.
    #[must_use]
    pub fn cumulative(&self) -> Self {
        let running = Reduction { is_cumulative: true, ..Reduction::default() };
        let spans = running.spans(&self.item.timeline, self.item.origin, self.horizon);
        self.reduced(&running.rows(spans, &[], &[]))
    }

    pub(crate) fn reduced(&self, rows: &ForecastRows) -> Self {
        let reduced = |samples: &[f64]| {
            Vec::from_iter(samples.chunks_exact(self.horizon.max(1)).flat_map(|path| rows.of(path)))
        };
        let (mut item, count) = (self.item.clone(), rows.spans.len());
        item.periods = rows.periods(&item.timeline, item.origin).or(item.periods);
        item.is_whole &= rows.reduction.reduce != Reduce::Mean;
        let uncoupled = self.uncoupled.as_deref().map(reduced);
        let sorted = uncoupled.as_ref().map(|own| sorted_by_step(own, count).into());
        Self {
            item,
            horizon: count,
            samples: reduced(&self.samples),
            sorted: sorted.unwrap_or_default(),
            uncoupled,
        }
    }

    /// Each step's draws, from the least up.
    pub(crate) fn steps(&self) -> impl Iterator<Item = &[f64]> {
        self.sorted().chunks_exact(self.samples().len().max(1))
    }
}

/// What one covariate, holiday or event does to one forecast.
#[derive(Clone, Debug)]
pub struct Effect {
    pub(crate) item: Item,
    /// The name of the covariate, the holiday or the event.
    pub input: String,
    /// At each step, the mean less what it would be with this input at its usual value. That is a
    /// real's recent median, the commonest category, and for a holiday or an event an ordinary day.
    pub values: Vec<f64>,
}

impl Effect {
    /// The name of the series or the group.
    pub fn item_id(&self) -> Option<String> {
        self.item.id.as_ref().map(ItemId::text)
    }

    /// The time of each step.
    pub fn times(&self) -> Vec<Time> {
        self.item.times(self.values.len())
    }
}

pub(crate) fn check_level(level: f64) -> Result<()> {
    ensure!(
        (0.0..=1.0).contains(&level),
        Config,
        "the quantile {level} is not from 0 to 1; write 90% as 0.9"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn summaries_come_from_the_paths() {
        let timeline = Timeline::new("step".parse().unwrap(), Time::step(1)).unwrap();
        let item = Item { id: None, index: 0, timeline, origin: 4, is_whole: false, periods: None };
        let forecast = Forecast::new(item, 2, vec![1.0, 30.0, 6.0, 10.0, 2.0, 20.0]);
        assert_eq!(forecast.times(), [Time::step(5), Time::step(6)]);
        assert_eq!(forecast.mean(), [3.0, 20.0]);
        assert_eq!(forecast.quantile(0.75).unwrap(), [4.0, 25.0]);
        assert_eq!(forecast.cumulative().quantile(1.0).unwrap(), [6.0, 31.0]);
        assert_eq!(forecast.above(2.0), [1.0 / 3.0, 1.0]);
        assert!(forecast.quantile(1.5).is_err() && forecast.quantile(f64::NAN).is_err());
    }
}
