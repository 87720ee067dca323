//! One time series.

use std::sync::Arc;

use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::{Covariate, Role};
use crate::error::{Result, ensure, error, quoted};
use crate::time::{Freq, Time, Timeline, Zone, time_zone};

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
        // The upper levels of a hierarchy leave their last parts blank.
        self.0.trim_end_matches(Self::SEPARATOR).replace(Self::SEPARATOR, "/")
    }
}

impl std::borrow::Borrow<str> for ItemId {
    fn borrow(&self) -> &str {
        &self.0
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
    pub(crate) covariates: Vec<Covariate>,
}

impl Series {
    /// A series whose first value is at `start`. A monthly series that starts on a month's last
    /// day stays on month ends.
    pub fn new(freq: Freq, start: Time, values: Vec<f64>) -> Result<Self> {
        Self::on_timeline(Timeline::new(freq, start)?, values)
    }

    /// A series with no history, whose forecast begins at `start`. It has one missing value, a step
    /// before that, and its dynamic covariates begin there too.
    pub fn launch(freq: Freq, start: Time) -> Result<Self> {
        let timeline = Timeline::new(freq, start)?;
        Self::on_timeline(Timeline { first: timeline.units_at(-1), ..timeline }, vec![f64::NAN])
    }

    /// Puts a series of steps below a day in an IANA time zone, whose clock a start without an
    /// offset is read on. Its calendar features then follow daylight saving.
    pub fn with_timezone(self, name: &str) -> Result<Self> {
        Ok(Self { timeline: self.timeline.in_zone(&time_zone(name)?)?, ..self })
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
        Ok(Self { id: None, timeline, values, omitted: 0, covariates: Vec::new() })
    }

    /// Names the series. The name also keys the random draws of its forecasts.
    #[must_use]
    pub fn with_item_id(self, id: &str) -> Self {
        Self { id: Some(ItemId::new(id)), ..self }
    }

    /// Says when the series really began, where only its recent values are given. The model
    /// reads a young series' age, so this matters where fewer than its `history_length` are.
    pub fn with_original_start(self, start: Time) -> Result<Self> {
        let freq = self.timeline.freq;
        let mut original = Timeline::new(freq, start)?;
        if let Zone::Named(zone) = &self.timeline.zone {
            original = original.in_zone(zone)?;
        }
        let omitted = (self.timeline.first - original.first).div_euclid(freq.count);
        let first = self.first_time();
        ensure!(
            omitted >= 0,
            Data,
            "the original start {start} must not be after the first value's time, {first}"
        );
        Ok(Self { omitted, ..self })
    }

    /// Adds a category that the series belongs to throughout. Empty text is unknown.
    #[must_use]
    pub fn with_static_cat(self, name: &str, category: &str) -> Self {
        self.with(Covariate::of_labels(name, Role::StaticCat, [category].into_iter()))
    }

    /// Adds a number that holds throughout the series. NaN is unknown.
    pub fn with_static_real(self, name: &str, value: f64) -> Result<Self> {
        self.with_reals(name, Role::StaticReal, vec![value])
    }

    /// Adds a category for each step, from the first. To be forecast, the series needs them over
    /// the horizon too. Empty text is blank.
    #[must_use]
    pub fn with_dynamic_cat(
        self,
        name: &str,
        categories: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        self.with(Covariate::of_labels(name, Role::DynamicCat, categories.into_iter()))
    }

    /// Adds a number for each step, from the first. To be forecast, the series needs them over the
    /// horizon too. NaN is blank.
    pub fn with_dynamic_real(self, name: &str, values: Vec<f64>) -> Result<Self> {
        self.with_reals(name, Role::DynamicReal, values)
    }

    /// Adds a category for each step, from the first, that isn't known beyond the last value.
    #[must_use]
    pub fn with_past_cat(
        self,
        name: &str,
        categories: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        self.with(Covariate::of_labels(name, Role::PastCat, categories.into_iter()))
    }

    /// Adds a number for each step, from the first, that isn't known beyond the last value.
    pub fn with_past_real(self, name: &str, values: Vec<f64>) -> Result<Self> {
        self.with_reals(name, Role::PastReal, values)
    }

    /// Says for each step, from the first, whether there could be any demand. Where there couldn't,
    /// as in a closure or a stock-out, a value is ignored and a forecast is zero. Steps beyond
    /// `flags` are available.
    #[must_use]
    pub fn with_available(mut self, name: &str, flags: impl IntoIterator<Item = bool>) -> Self {
        self.covariates.retain(|other| other.role != Role::Available);
        self.with(Covariate::of_reals(
            name,
            Role::Available,
            flags.into_iter().map(f64::from).collect(),
        ))
    }

    pub(crate) fn covariate(&self, name: &str) -> Option<&Covariate> {
        self.covariates.iter().find(|own| *own.name == *name)
    }

    pub(crate) fn available(&self) -> Option<&Covariate> {
        self.covariates.iter().find(|own| own.role == Role::Available)
    }

    fn with_reals(self, name: &str, role: Role, values: Vec<f64>) -> Result<Self> {
        let is_finite = !values.iter().any(|value| value.is_infinite());
        ensure!(is_finite, Data, "{} has an infinite value; use NaN for a blank", quoted(name));
        Ok(self.with(Covariate::of_reals(name, role, values)))
    }

    fn with(mut self, covariate: Covariate) -> Self {
        self.covariates.retain(|other| other.name != covariate.name);
        self.covariates.push(covariate);
        self
    }

    /// Whether any value isn't missing.
    pub fn is_observed(&self) -> bool {
        any_observed(&self.values)
    }

    /// The series' name. The values of several id columns are joined by `/`.
    pub fn item_id(&self) -> Option<String> {
        self.id.as_ref().map(ItemId::text)
    }

    /// One value for each step.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// The time of a position, which may lie past the last value.
    pub fn time_at(&self, position: usize) -> Time {
        self.timeline.at(position as i64)
    }

    /// The time of the first value.
    pub fn first_time(&self) -> Time {
        self.timeline.at(0)
    }

    /// The time of the last value. A forecast starts one step later.
    pub fn last_time(&self) -> Time {
        self.timeline.at(self.values.len() as i64 - 1)
    }

    /// Its id, or else `index`, its place in the panel.
    pub(crate) fn name(&self, index: usize) -> String {
        self.item_id().unwrap_or_else(|| index.to_string())
    }

    /// The value at a time in the frequency's unit; NaN outside the series.
    #[cfg(feature = "polars")]
    pub(crate) fn value_at(&self, units: i64) -> f64 {
        let position = (units - self.timeline.first).div_euclid(self.timeline.freq.count);
        usize::try_from(position)
            .ok()
            .and_then(|position| self.values.get(position))
            .copied()
            .unwrap_or(f64::NAN)
    }

    /// Names the series in a message; `index` is its place in the panel.
    pub(crate) fn label(&self, index: usize) -> String {
        self.item_id().map_or_else(|| format!("number {index}"), |id| quoted(&id))
    }

    /// What a model knows the series by.
    pub(crate) fn id_hash(&self) -> Option<u64> {
        self.id.as_ref().map(|id| xxh3_64(id.text().as_bytes()))
    }

    /// A hash of the id or, without one, of `values`.
    pub(crate) fn fingerprint(&self, values: &[f64]) -> u64 {
        if let Some(hash) = self.id_hash() {
            return hash;
        }
        let mut hasher = Xxh3::new();
        values
            .iter()
            .filter(|value| !value.is_nan())
            .for_each(|value| hasher.update(&value.to_le_bytes()));
        hasher.digest()
    }

    /// Feeds `hasher` all that training can learn from.
    pub(crate) fn hash_into(&self, hasher: &mut Xxh3) {
        let times =
            [self.timeline.first, self.omitted, self.last_time().local, self.values.len() as i64];
        times.iter().for_each(|number| hasher.update(&number.to_le_bytes()));
        hasher.update(&self.fingerprint(&[]).to_le_bytes());
        let bits =
            |value: f64| if value.is_nan() { u64::MAX } else { value.to_bits() }.to_le_bytes();
        hasher.update(
            self.values.iter().map(|&value| bits(value)).collect::<Vec<_>>().as_flattened(),
        );
        for covariate in &self.covariates {
            for &value in &covariate.values {
                hasher.update(
                    &covariate
                        .label(value)
                        .map_or(bits(value), |label| xxh3_64(label.as_bytes()).to_le_bytes()),
                );
            }
        }
    }
}

pub(crate) fn any_observed(values: &[f64]) -> bool {
    values.iter().any(|value| !value.is_nan())
}
