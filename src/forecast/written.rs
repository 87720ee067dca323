//! A forecast as serde writes it.

use serde::{Deserialize, Serialize};

use super::{Forecast, Item};
use crate::error::{Error, Result, ensure};
use crate::panel::ItemId;
use crate::time::{Freq, Time, Timeline};

#[derive(Serialize, Deserialize)]
pub(super) struct Written {
    item_id: Option<String>,
    freq: Freq,
    origin: u32,
    times: Vec<Time>,
    /// Where `times` are the names of periods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    first_step: Option<Time>,
    is_whole: bool,
    /// `[paths][steps]`.
    samples: Vec<Vec<f64>>,
}

impl From<Forecast> for Written {
    fn from(forecast: Forecast) -> Self {
        let Item { ref timeline, ref periods, origin, is_whole, .. } = forecast.item;
        let samples = forecast.samples().map(<[f64]>::to_vec).collect();
        Self {
            item_id: forecast.item_id(),
            freq: timeline.freq,
            origin: origin as u32,
            times: forecast.times(),
            first_step: periods.as_ref().map(|_| timeline.at(origin as i64)),
            is_whole,
            samples,
        }
    }
}

impl TryFrom<Written> for Forecast {
    type Error = Error;

    fn try_from(
        Written { item_id, freq, origin, times, first_step, is_whole, samples }: Written,
    ) -> Result<Self> {
        let is_sound = |path: &Vec<f64>| {
            path.len() == times.len() && path.iter().all(|value| value.is_finite())
        };
        ensure!(
            (first_step.is_some() || !times.is_empty())
                && times.is_empty() == samples.is_empty()
                && samples.iter().all(is_sound),
            Data,
            "a forecast needs times, and paths with a finite value for each"
        );
        let timeline =
            Timeline::through(freq, first_step.as_ref().map_or(&times, std::slice::from_ref))?;
        let timeline = Timeline { first: timeline.units_at(-i64::from(origin)), ..timeline };
        let item = Item {
            id: item_id.as_deref().map(ItemId::new),
            index: 0,
            timeline,
            origin: origin as usize,
            is_whole,
            periods: first_step.map(|_| times.clone()),
        };
        Ok(Self::new(item, times.len(), samples.concat()))
    }
}
