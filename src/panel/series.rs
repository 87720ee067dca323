//! One time series.

use std::sync::Arc;

use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::error::{Result, ensure, error, quoted};
use crate::time::{Freq, Time, Timeline};

/// The cells that name a series: one for each id column.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ItemId(Arc<str>);

impl ItemId {
    /// The ASCII unit separator, which ordinary text doesn't hold.
    pub(crate) const SEPARATOR: &str = "\u{1f}";

    pub(crate) fn new(joined: &str) -> Self {
        Self(joined.into())
    }

    pub(crate) fn parts(&self) -> impl Iterator<Item = &str> {
        self.0.split(Self::SEPARATOR)
    }

    pub(crate) fn text(&self) -> String {
        self.parts().collect::<Vec<_>>().join("/")
    }
}

/// Values at regular steps. NaN marks a missing one.
///
/// ```
/// # use deepar::Series;
/// let series = Series::new("D".parse()?, "2024-01-30".parse()?, vec![3.0, f64::NAN, 5.0])?
///     .with_item_id("north");
/// assert_eq!(series.last_time().to_string(), "2024-02-01");
/// # Ok::<(), deepar::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Series {
    pub(crate) id: Option<ItemId>,
    pub(crate) timeline: Timeline,
    /// Never empty or infinite.
    pub(crate) values: Vec<f64>,
    /// The steps from the series' true start to its first value here.
    pub(crate) omitted: i64,
}

impl Series {
    /// A series whose first value is at `start`. A monthly series that starts on a month's last
    /// day stays on month ends.
    pub fn new(freq: Freq, start: Time, values: Vec<f64>) -> Result<Self> {
        Self::on_timeline(Timeline::new(freq, start)?, values)
    }

    pub(crate) fn on_timeline(timeline: Timeline, values: Vec<f64>) -> Result<Self> {
        ensure!(!values.is_empty(), Data, "a series needs at least one value");
        if let Some(position) = values.iter().position(|value| value.is_infinite()) {
            let time = timeline.at(position as i64);
            return Err(error!(
                Data,
                "the value at {time} is infinite; use NaN for a missing value"
            ));
        }
        Ok(Self { id: None, timeline, values, omitted: 0 })
    }

    /// Names the series. The name also keys the random draws of its forecasts.
    #[must_use]
    pub fn with_item_id(self, id: &str) -> Self {
        Self { id: Some(ItemId::new(id)), ..self }
    }

    /// Says when the series really began, where only its recent values are given. The model
    /// reads a series' age, so this keeps the forecast equal to that from the whole history.
    pub fn with_original_start(self, start: Time) -> Result<Self> {
        let freq = self.timeline.freq;
        let omitted =
            (self.timeline.first - Timeline::new(freq, start)?.first).div_euclid(freq.count);
        let first = self.first_time();
        ensure!(
            omitted >= 0,
            Data,
            "the original start {start} must not be after the first value's time, {first}"
        );
        Ok(Self { omitted, ..self })
    }

    /// The series' name. The values of several id columns are joined by `/`.
    pub fn item_id(&self) -> Option<String> {
        self.id.as_ref().map(ItemId::text)
    }

    /// One value for each step.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// The time of the first value.
    pub fn first_time(&self) -> Time {
        self.timeline.at(0)
    }

    /// The time of the last value. A forecast starts one step later.
    pub fn last_time(&self) -> Time {
        self.timeline.at(self.values.len() as i64 - 1)
    }

    /// Names the series in a message; `index` is its place in the panel.
    pub(crate) fn label(&self, index: usize) -> String {
        self.item_id().map_or_else(|| format!("number {index}"), |id| quoted(&id))
    }

    /// A hash of the id or, without one, of `values`.
    pub(crate) fn fingerprint(&self, values: &[f64]) -> u64 {
        if let Some(id) = &self.id {
            return xxh3_64(id.0.as_bytes());
        }
        let mut hasher = Xxh3::new();
        values
            .iter()
            .filter(|value| !value.is_nan())
            .for_each(|value| hasher.update(&value.to_le_bytes()));
        hasher.digest()
    }
}

pub(crate) fn any_observed(values: &[f64]) -> bool {
    values.iter().any(|value| !value.is_nan())
}
