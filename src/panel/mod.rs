//! Many series at one frequency.

#[cfg(feature = "polars")]
pub(crate) mod checks;
mod closed;
mod config;
mod covariate;
mod ends;
mod events;
mod groups;
mod series;

use std::borrow::Cow;

use foldhash::{HashSet, HashSetExt};
use rayon::prelude::*;

pub(crate) use closed::ClosedWeekdays;
#[cfg(feature = "polars")]
pub(crate) use config::OWN_ID;
pub use config::{BadRows, DataConfig, Duplicates, End, Gaps};
pub(crate) use config::{Conventions, TrainingRows};
#[cfg(feature = "polars")]
pub(crate) use covariate::Labels;
pub(crate) use covariate::{Covariate, Role};
pub(crate) use ends::Ends;
pub(crate) use events::Events;
pub(crate) use groups::{Groups, TOTAL};
pub(crate) use series::ItemId;
pub use series::Series;
pub(crate) use series::any_observed;

use crate::error::{Result, ensure};
use crate::time::{DAY, Freq, Time};
use crate::warning::Warning;

/// How a file was understood.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Reading {
    /// The settings, with the columns and the frequency that were detected filled in.
    pub config: DataConfig,
    /// The columns that play no part.
    pub unused_columns: Vec<String>,
    /// The steps that had no row.
    pub gaps: usize,
    /// The rows that were merged into another row of the same step.
    pub duplicates: usize,
    /// The bad rows that were left out.
    pub skipped_rows: usize,
    /// What was detected or passed over, and is unlikely to be wrong.
    pub notes: Vec<String>,
    /// What a person should look at.
    pub warnings: Vec<Warning>,
    /// Whether rows between the steps were gathered onto them.
    pub(crate) resampled: bool,
    pub(crate) events: Option<Events>,
    /// The bound on threads, which holds for a file of future covariates too.
    #[cfg(feature = "polars")]
    pub(crate) threads: usize,
}

#[cfg(feature = "polars")]
impl Reading {
    pub(crate) fn warn(&mut self, message: String) {
        self.warnings.push(crate::warning::WarningKind::Reading.of(message));
    }

    pub(crate) fn warn_all(&mut self, messages: impl IntoIterator<Item = String>) {
        messages.into_iter().for_each(|message| self.warn(message));
    }
}

/// Series at one frequency, which may start and end at different times.
#[derive(Clone, Debug)]
pub struct Panel {
    /// Never empty.
    series: Vec<Series>,
    pub(crate) reading: Reading,
}

impl Panel {
    pub(crate) fn is_open(&self, series: &Series, position: usize) -> bool {
        let flag = series.available().map_or(1.0, |flags| flags.at(position as i64));
        if flag.is_nan() { self.reading.config.is_blank_available() } else { flag != 0.0 }
    }

    /// The value that a forecast of one of its `series` is scored against. It is NaN where the step
    /// was closed, since a forecast of zero there is no feat.
    pub(crate) fn actual(&self, series: &Series, position: usize) -> f64 {
        let value = series.values.get(position).copied().unwrap_or(f64::NAN);
        if self.is_open(series, position) { value } else { f64::NAN }
    }

    /// Whether a step was open, and yet has no value.
    pub(crate) fn lacks_value(&self, series: &Series, position: usize) -> bool {
        series.values.get(position).is_none_or(|value| value.is_nan())
            && self.is_open(series, position)
    }

    /// Gathers series that have one frequency and distinct ids.
    pub fn new(series: Vec<Series>) -> Result<Self> {
        let panel = Self::with_repeated_ids(series)?;
        let mut ids = HashSet::with_capacity(panel.series.len());
        for (index, one) in panel.series.iter().enumerate() {
            ensure!(
                one.id.as_ref().is_none_or(|id| ids.insert(id)),
                Data,
                "series {} appears twice; give each series its own id",
                one.label(index)
            );
        }
        Ok(panel)
    }

    /// As [`new`](Self::new), but an id may come several times: for windows of one series, or for
    /// several plans of its future. Those that share an id and an origin share their random draws.
    pub fn with_repeated_ids(series: Vec<Series>) -> Result<Self> {
        ensure!(!series.is_empty(), Data, "a panel needs at least one series");
        let freq = series[0].timeline.freq;
        for (index, one) in series.iter().enumerate() {
            let own = one.timeline.freq;
            ensure!(
                own == freq,
                Data,
                "series {} has the frequency {own}, but the first has {freq}; make a panel for each",
                one.label(index)
            );
        }
        Ok(Self::of_checked(series))
    }

    /// `series` is not empty, and has one frequency.
    pub(crate) fn of_checked(series: Vec<Series>) -> Self {
        let config = DataConfig { freq: Some(series[0].timeline.freq), ..DataConfig::default() };
        Self { series, reading: Reading { config, ..Reading::default() } }
    }

    /// Other `series`, which were read as these were. There is at least one.
    pub(crate) fn with_series(&self, series: Vec<Series>) -> Self {
        Self { series, reading: self.reading.clone() }
    }

    pub(crate) fn set_value(&mut self, index: usize, position: usize, value: f64) {
        self.series[index].values[position] = value;
    }

    /// A copy as if the covariates `names` had never been listed.
    pub(crate) fn without_covariates(&self, names: &[String]) -> Cow<'_, Self> {
        if names.is_empty() {
            return Cow::Borrowed(self);
        }
        let (mut panel, is_kept) =
            (self.clone(), |name: &str| names.iter().all(|other| other != name));
        panel
            .series
            .iter_mut()
            .for_each(|series| series.covariates.retain(|own| is_kept(&own.name)));
        panel.reading.config.fill.retain(|name, _| is_kept(name));
        Cow::Owned(panel)
    }

    /// Has a model learn the effects of holidays, as [`DataConfig::holidays`] does. `region` is a
    /// code, or the name of a static category that holds each series' own.
    #[must_use]
    pub fn with_holidays(mut self, region: &str) -> Self {
        self.reading.config.holidays = Some(region.to_owned());
        self
    }

    /// Adds an event of all series, as a row of [`DataConfig::events`] does. A model keeps the
    /// events that it was trained with, and uses them for any panel that has none.
    #[must_use]
    pub fn with_event(mut self, name: &str, date: Time) -> Self {
        self.reading.events.get_or_insert_default().add(name, date.local.div_euclid(DAY), &[]);
        self
    }

    /// The median length of the series that training picks, which favours the long by their root.
    pub(crate) fn typical_length(&self) -> usize {
        let mut lengths: Vec<usize> =
            self.series.iter().map(|series| series.values.len()).collect();
        lengths.sort_unstable();
        let weight = |length: usize| (length as f64).sqrt();
        let mut left = lengths.iter().copied().map(weight).sum::<f64>() / 2.0;
        let passes_half = |&length: &usize| {
            left -= weight(length);
            left <= 0.0
        };
        lengths.into_iter().find(passes_half).unwrap_or(1)
    }

    #[cfg(feature = "polars")]
    pub(crate) fn into_parts(self) -> (Vec<Series>, Reading) {
        (self.series, self.reading)
    }

    /// Counts on the current thread pool.
    pub(crate) fn count_values(&self, counts: impl Fn(f64) -> bool + Sync) -> usize {
        let count = |series: &Series| series.values.iter().filter(|&&value| counts(value)).count();
        self.series.par_iter().map(count).sum()
    }

    pub(crate) fn observed_values(&self) -> usize {
        self.count_values(|value| !value.is_nan())
    }

    /// Whether at least one value in a hundred is zero.
    pub(crate) fn has_zeros(&self) -> bool {
        100 * self.count_values(|value| value == 0.0) >= self.observed_values()
    }

    /// The series, in input order.
    pub fn series(&self) -> &[Series] {
        &self.series
    }

    /// The distance between steps.
    pub fn freq(&self) -> Freq {
        self.series[0].timeline.freq
    }

    /// The earliest time of any series.
    pub fn first_time(&self) -> Time {
        self.series.iter().map(Series::first_time).fold(self.series[0].first_time(), Time::min)
    }

    /// The latest time of any series.
    pub fn last_time(&self) -> Time {
        self.series.iter().map(Series::last_time).fold(self.series[0].last_time(), Time::max)
    }

    /// How the panel's file was understood.
    pub fn reading(&self) -> &Reading {
        &self.reading
    }
}
