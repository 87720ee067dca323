//! Reads a panel from start to finish.

use std::fmt::Display;
use std::path::Path;

use jiff::tz::TimeZone;
use polars::prelude::DataFrame;

use super::bad_rows::BadRowLog;
use super::cells::names;
use super::columns::{self, Times};
use super::formats::{self, Contents, Dataset};
use super::{events, grid, parallel, records, rows};
use crate::error::{Result, error, list_some, quoted};
use crate::panel::{Covariate, DataConfig, Duplicates, Panel, Reading, Role, Series};
use crate::time::civil;
use crate::time::{Time, Timeline, Unit, time_zone};

impl Panel {
    /// Reads CSV, Parquet, Arrow, xlsx or JSON Lines, plain or in gzip: a file, a folder of files,
    /// or standard input for `-`. [`reading`](Self::reading) then says what was detected, and holds
    /// the warnings that a person should see.
    ///
    /// ```
    /// # use deepar::{DataConfig, Panel};
    /// let panel = Panel::read("datasets/us_employment.csv", &DataConfig::default())?;
    /// assert_eq!((panel.series().len(), panel.freq().to_string()), (148, "MS".to_owned()));
    /// # Ok::<(), deepar::Error>(())
    /// ```
    pub fn read(path: impl AsRef<Path>, config: &DataConfig) -> Result<Self> {
        Self::read_with_threads(path, config, 0)
    }

    /// As [`read`](Self::read), parsing on at most `threads` threads; 0 takes all, up to 8. The panel
    /// is the same on any number.
    pub fn read_with_threads(
        path: impl AsRef<Path>,
        config: &DataConfig,
        threads: usize,
    ) -> Result<Self> {
        let path = path.as_ref();
        let open = |reading: &mut _| formats::open(path, config, reading);
        Self::read_from(path.display(), config, threads, open)
    }

    /// Reads a long or wide table by the same rules as a file. Messages count its rows from 1.
    ///
    /// ```
    /// # use deepar::{DataConfig, Panel, polars};
    /// let frame = polars::df!("ds" => ["2024-01", "2024-02", "2024-03"], "y" => [3, 1, 4]).unwrap();
    /// let panel = Panel::from_dataframe(&frame, &DataConfig::default())?;
    /// assert_eq!(panel.series()[0].values(), [3.0, 1.0, 4.0]);
    /// # Ok::<(), deepar::Error>(())
    /// ```
    pub fn from_dataframe(frame: &DataFrame, config: &DataConfig) -> Result<Self> {
        let open = |_: &mut _| Dataset::of_frame(frame).map(Contents::Tables);
        Self::read_from("the DataFrame", config, 0, open)
    }

    fn read_from(
        label: impl Display,
        config: &DataConfig,
        threads: usize,
        open: impl FnOnce(&mut Reading) -> Result<Contents>,
    ) -> Result<Self> {
        let zone = config.timezone.as_deref().map(time_zone).transpose()?;
        let mut reading = Reading { config: config.clone(), threads, ..Reading::default() };
        let mut series = match open(&mut reading)? {
            Contents::Tables(mut dataset) => {
                dataset.threads = parallel::threads(threads);
                // What was amiss in opening the files may be why they can't be read.
                let doubts = reading.warnings.clone();
                read_tables(&dataset, config, zone, &mut reading)
                    .map_err(|error| error.with_remarks(&doubts))?
            }
            Contents::Records(files) => records::to_series(files, zone.as_ref(), &mut reading)?,
        };
        if !reading.resampled {
            name_anchor(&mut series);
        }
        reading.config.fill = columns::checked_fill(&reading.config)?;
        complete_covariates(&mut series, &mut reading);
        check_available(&series, config).map_err(|error| error.at(&label))?;
        if let Some(path) = &config.events {
            reading.events = Some(events::read(path, &series, &mut reading)?);
        }
        let mut panel = Self::new(series).map_err(|error| error.at(label))?;
        if !config.is_future {
            warn_of_ends(&panel, &mut reading.warnings);
        }
        let found = panel.freq();
        if let Some(given) =
            config.freq.filter(|given| given.anchor.is_some() && given.anchor != found.anchor)
            && config.training_rows.is_none()
        {
            reading.notes.push(format!(
                "data.freq is {given}, but the rows keep their own dates, which are {found}"
            ));
        }
        reading.config.freq = Some(found);
        reading.config.training_rows = None;
        panel.reading = reading;
        Ok(panel)
    }
}

fn read_tables(
    dataset: &Dataset,
    config: &DataConfig,
    zone: Option<TimeZone>,
    reading: &mut Reading,
) -> Result<Vec<Series>> {
    let roles = columns::detect(dataset, config, reading)?;
    let own_zone = roles.time_columns().first().and_then(|&column| dataset.zone(column));
    let zone = zone.or_else(|| time_zone(&own_zone?).ok());
    let mut log = BadRowLog::new(dataset, config.bad_rows);
    let (tracks, covariates) = rows::collect(dataset, &roles, config, &mut log, reading)?;
    let is_wide = roles.values.len() > 1 || matches!(roles.times, Times::Headers(_));
    let series = grid::build(tracks, &covariates, is_wide, zone.as_ref(), &mut log, reading)?;
    log.report(reading);
    let entities: Vec<_> = reading
        .unused_columns
        .iter()
        .filter(|name| names::names_an_entity(name))
        .map(|name| quoted(name))
        .collect();
    if reading.duplicates > 0
        && config.item_id.is_none()
        && !entities.is_empty()
        && !roles.ids_are_doubted
    {
        let entities = list_some(entities);
        reading.warnings.push(format!("rows were merged whatever their {entities}; if that tells series apart, list it in data.item_id"));
    }
    Ok(series)
}

/// Adds the ids where they are a category, and counts the blanks that will be imputed.
fn complete_covariates(series: &mut [Series], reading: &mut Reading) {
    for (role, name) in reading.config.covariates() {
        let mut blanks = 0;
        for series in series.iter_mut() {
            let own = series.covariates.iter().find(|own| *own.name == *name);
            let steps = if role.is_dynamic() { series.values.len() as i64 } else { 1 };
            if own.is_none() && name == columns::OWN_ID {
                series.covariates.push(Covariate::of_labels(
                    name,
                    role,
                    [series.item_id().unwrap_or_default()].iter(),
                ));
            } else if series.is_observed() && !reading.config.fill.contains_key(name) {
                blanks +=
                    (0..steps).filter(|&step| own.is_none_or(|own| own.at(step).is_nan())).count();
            }
        }
        if blanks > 0 {
            let treated = match role {
                // Training and predicting refuse a series that has no region.
                Role::Holidays => continue,
                Role::Available => "count as available",
                Role::DynamicReal | Role::PastReal => "repeat the value before them",
                Role::StaticReal => "take the mean",
                Role::StaticCat | Role::DynamicCat | Role::PastCat => "count as unknown",
            };
            reading.warnings.push(format!(
                "{} has {blanks} blank(s), which {treated}; data.fill can say what a blank means",
                quoted(name)
            ));
        }
    }
}

fn check_available(all: &[Series], config: &DataConfig) -> Result<()> {
    // Rows of one step are averaged, and the step is available if any of them was.
    let is_merged = config.duplicates != Duplicates::Error;
    let is_wrong = |flag: &f64| {
        let is_flag = [0.0, 1.0].contains(flag) || is_merged && (0.0..1.0).contains(flag);
        !is_flag && !flag.is_nan()
    };
    for (index, series) in all.iter().enumerate() {
        let Some(own) = series.available() else { continue };
        if let Some(position) = own.values.iter().position(is_wrong) {
            return Err(error!(
                Data,
                "series {} has {} for {} at {}, but data.available takes only 0 and 1, or true and false",
                series.label(index),
                own.values[position],
                quoted(&own.name),
                series.time_at(position)
            ));
        }
    }
    Ok(())
}

/// Turns `W` into `W-FRI`, or `M` into `MS`, where all series agree.
fn name_anchor(series: &mut [Series]) {
    let anchor = |timeline: &Timeline| match timeline.freq.unit {
        Unit::Day if timeline.freq.is_weekly() => Some(civil::weekday(timeline.first)),
        Unit::Month => Some(timeline.day_of_month).filter(|day| [1, 31].contains(day)),
        _ => None,
    };
    let first = series.first().and_then(|first| anchor(&first.timeline));
    let common = first.filter(|_| series.iter().all(|series| anchor(&series.timeline) == first));
    series.iter_mut().for_each(|series| series.timeline.freq.anchor = common);
}

/// Names the series whose forecast will start sooner, or rest on less, than a person may think.
fn warn_of_ends(panel: &Panel, warnings: &mut Vec<String>) {
    type Check<'a> = (&'a dyn Fn(&Series) -> bool, String);
    let (series, latest) = (panel.series(), panel.last_time());
    let next = |series: &Series| -> Time { series.timeline.at(series.values.len() as i64) };
    let trailing_blanks =
        |series: &Series| series.values.iter().rev().take_while(|value| value.is_nan()).count();
    let long_run = series[0].timeline.freq.seasonality().clamp(3, 24);
    let checks: [Check; 3] = [
        (&|series| !series.is_observed(), "have no observed value".to_owned()),
        (
            &|series| next(series).instant() <= latest.instant(),
            format!("end before {latest}, and their forecasts will start sooner"),
        ),
        (
            &|series| (long_run..series.values.len()).contains(&trailing_blanks(series)),
            format!("end in {long_run} or more blanks, and their forecasts will start after those"),
        ),
    ];
    for (applies, what) in checks {
        let found = || series.iter().enumerate().filter(|(_, series)| applies(series));
        let count = found().count();
        if count > 0 {
            warnings.push(format!(
                "{count} series {what}: {}",
                list_some(found().map(|(index, series)| series.label(index)))
            ));
        }
    }
}
