//! Reads a panel from start to finish.

use std::fmt::Display;
use std::path::Path;

use polars::prelude::DataFrame;

use super::bad_rows::BadRowLog;
use super::formats::{self, Contents, Dataset};
use super::{apply, detect, events, grid, parallel, records};
use crate::error::{Result, list_some, quoted};
use crate::io::cell::hints;
use crate::panel::{DataConfig, Panel, Reading, Series, checks};
use crate::time::{Timeline, Unit, civil, time_zone};

impl Panel {
    /// Reads CSV, Parquet, Arrow, xlsx or JSON Lines, plain, zipped or in gzip: a file, a folder of files,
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
        let open = |reading: &mut _| formats::open(path, reading);
        parallel::on_threads(threads, || Self::read_from(path.display(), config, threads, open))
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
        parallel::on_threads(0, || Self::read_from("the DataFrame", config, 0, open))
    }

    fn read_from(
        label: impl Display,
        config: &DataConfig,
        threads: usize,
        open: impl FnOnce(&mut Reading) -> Result<Contents>,
    ) -> Result<Self> {
        config.timezone.as_deref().map(time_zone).transpose()?;
        let mut reading = Reading { config: config.clone(), threads, ..Reading::default() };
        let contents = open(&mut reading)?;
        // What was amiss in opening the files may be why they can't be read.
        let doubts = reading.warnings.clone();
        let series = match contents {
            Contents::Tables(dataset) => read_tables(&dataset, &mut reading),
            Contents::Records(files) => records::to_series(files, &mut reading),
        };
        let mut series = series.map_err(|error| error.with_remarks(&doubts))?;
        if !reading.resampled {
            name_anchor(&mut series);
        }
        reading.config.fill = detect::checked_fill(&reading.config)?;
        checks::complete_covariates(&mut series, &mut reading);
        checks::check_available(&series, config).map_err(|error| error.at(&label))?;
        if let Some(path) = &config.events {
            reading.events = Some(events::read(path, &series, &mut reading)?);
        }
        let mut panel = Self::with_repeated_ids(series).map_err(|error| error.at(label))?;
        if !config.is_future {
            reading.warn_all(checks::ends(&panel));
            checks::compare_freq(&panel, &mut reading);
        }
        (reading.config.freq, reading.config.training_rows) = (Some(panel.freq()), None);
        panel.reading = reading;
        Ok(panel)
    }
}

/// The names of a table's columns.
pub(crate) fn column_names(path: &Path) -> Result<Vec<String>> {
    Ok(match formats::open(path, &mut Reading::default())? {
        Contents::Tables(dataset) => dataset.names.to_vec(),
        Contents::Records(_) => Vec::new(),
    })
}

fn read_tables(dataset: &Dataset, reading: &mut Reading) -> Result<Vec<Series>> {
    let are_ids_given = reading.config.item_id.is_some();
    let plan = detect::detect(dataset, reading)?;
    let own_zone = plan.times.columns().first().and_then(|&column| dataset.zone(column));
    let zone = reading.config.timezone.clone().or(own_zone).and_then(|name| time_zone(&name).ok());
    let mut log = BadRowLog::new(dataset, reading.config.bad_rows);
    let rows = apply::apply(&plan, &mut log, reading)?;
    let series = grid::build(rows, plan.values.len() > 1, zone.as_ref(), &mut log, reading)?;
    log.report(reading);
    let entities: Vec<_> = reading
        .unused_columns
        .iter()
        .filter(|name| hints::names_an_entity(name))
        .map(|name| quoted(name))
        .collect();
    if reading.duplicates > 0 && !are_ids_given && !entities.is_empty() && !plan.ids_are_doubted {
        let entities = list_some(entities);
        reading.warn(format!("rows were merged whatever their {entities}; if that tells series apart, list it in data.item_id"));
    }
    Ok(series)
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
