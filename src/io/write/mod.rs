//! Forecasts and scores as tables.

mod columns;
mod encoder;
mod table;

use std::fmt;
use std::io::Write;
use std::path::Path;

pub(crate) use columns::Value;
use encoder::Format;
use polars::prelude::DataFrame;
pub(crate) use table::TableWriter;

use crate::cell::names::Names;
use crate::error::{Result, ensure};
use crate::forecast::{Forecast, check_level};
use crate::panel::{ItemId, Panel};
use crate::time::Zone;

/// What a forecast table holds, after the input's own id and time columns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rows {
    /// A row for each step, with `mean` and the quantiles.
    #[default]
    Summary,
    /// The same, with `origin`, the time of the last step that the forecast saw, and `actual`.
    Scored,
    /// A row for each path and step, with `sample` and `value`.
    Samples,
}

/// How to write forecasts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OutputOptions {
    /// What the table holds.
    pub rows: Rows,
    /// The levels that get a column.
    pub quantiles: Vec<f64>,
    /// In CSV, whether text that a spreadsheet would run as a formula gets a `'` before it.
    pub escape_formulas: bool,
}

impl Default for OutputOptions {
    fn default() -> Self {
        Self { rows: Rows::default(), quantiles: vec![0.1, 0.5, 0.9], escape_formulas: true }
    }
}

impl OutputOptions {
    /// Finds out beforehand whether these options, and `path` if there is one, can be written.
    pub fn check(&self, path: Option<&Path>) -> Result<()> {
        for (index, &level) in self.quantiles.iter().enumerate() {
            check_level(level)?;
            ensure!(
                !self.quantiles[..index].contains(&level),
                Config,
                "the quantile {level} is listed twice; list it once"
            );
        }
        path.map(table::format_of).transpose().map(drop)
    }
}

pub(crate) fn id_names(panel: &Panel) -> Vec<String> {
    let config = &panel.reading.config;
    match config.item_id.clone().filter(|names| !names.is_empty()) {
        Some(names) if config.target.as_ref().is_some_and(|targets| targets.len() > 1) => {
            [names, vec!["target".to_owned()]].concat()
        }
        Some(names) => names,
        None => vec!["item_id".to_owned()],
    }
}

/// The input's names, then ours. Ours stay as they are, and one of theirs that clashes is numbered.
pub(crate) fn header(theirs: Vec<String>, ours: Vec<String>) -> Vec<String> {
    let count = ours.len();
    let mut names = Names::distinct(ours.into_iter().chain(theirs)).to_vec();
    names.rotate_left(count);
    names
}

/// One text for each of `columns` id columns. A series with no id goes by its place in the panel.
pub(crate) fn id_cells(id: Option<&ItemId>, index: usize, columns: usize) -> Vec<String> {
    let mut cells = match id {
        Some(id) if columns > 1 => id.parts().map(str::to_owned).collect(),
        Some(id) => vec![id.text()],
        None => vec![index.to_string()],
    };
    cells.resize(columns, String::new());
    cells
}

/// Writes forecasts as they come. A file takes its name only on [`finish`](Self::finish), so the
/// one that was there stays whole until then.
pub struct ForecastWriter {
    table: TableWriter,
    options: OutputOptions,
    id_columns: usize,
}

impl fmt::Debug for ForecastWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ForecastWriter").field("options", &self.options).finish_non_exhaustive()
    }
}

impl ForecastWriter {
    /// Writes `.csv`, `.parquet` or `.jsonl`, with the id and time columns of `panel`'s file.
    pub fn create(path: impl AsRef<Path>, panel: &Panel, options: &OutputOptions) -> Result<Self> {
        Self::new(panel, options, |names| {
            TableWriter::create(path.as_ref(), names, options.escape_formulas)
        })
    }

    /// Writes CSV to a stream.
    pub fn csv(
        out: impl Write + Send + 'static,
        panel: &Panel,
        options: &OutputOptions,
    ) -> Result<Self> {
        let label = Path::new("the forecast");
        Self::new(panel, options, |names| {
            Ok(TableWriter::to_stream(
                Box::new(out),
                (label, Format::Csv),
                names,
                options.escape_formulas,
            ))
        })
    }

    /// Gathers `forecasts` of `panel` into the table that a file would hold.
    ///
    /// ```
    /// # use deepar::*;
    /// let frame = polars::df!("step" => [1, 2, 3, 4, 5, 6], "y" => [3, 1, 4, 1, 5, 9]).unwrap();
    /// let panel = Panel::from_dataframe(&frame, &DataConfig::default())?;
    /// let predictor = Estimator::builder(2).build()?.train(&panel)?;
    /// let forecasts = predictor.predict(&panel, &PredictOptions::default())?;
    /// let table = ForecastWriter::dataframe(forecasts, &panel, &OutputOptions::default())?;
    /// assert_eq!(table.get_column_names(), ["item_id", "step", "mean", "0.1", "0.5", "0.9"]);
    /// assert_eq!(table.height(), 2);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn dataframe(
        forecasts: impl IntoIterator<Item = Result<Forecast>>,
        panel: &Panel,
        options: &OutputOptions,
    ) -> Result<DataFrame> {
        let mut writer = Self::new(panel, options, |names| Ok(TableWriter::in_memory(names)))?;
        forecasts.into_iter().try_for_each(|forecast| writer.write(&forecast?, &[]))?;
        writer.table.into_frame()
    }

    fn new(
        panel: &Panel,
        options: &OutputOptions,
        open: impl FnOnce(Vec<String>) -> Result<TableWriter>,
    ) -> Result<Self> {
        options.check(None)?;
        let ids = id_names(panel);
        let time = match panel.reading.config.timestamp.as_deref() {
            Some([only]) => only.clone(),
            _ => "timestamp".to_owned(),
        };
        let (fixed, levels): (&[&str], &[f64]) = match options.rows {
            Rows::Summary => (&["mean"], &options.quantiles),
            Rows::Scored => (&["origin", "actual", "mean"], &options.quantiles),
            Rows::Samples => (&["sample", "value"], &[]),
        };
        let ours = fixed
            .iter()
            .map(ToString::to_string)
            .chain(levels.iter().map(f64::to_string))
            .collect();
        let id_columns = ids.len();
        let mut table = open(header([ids, vec![time]].concat(), ours))?;
        if let Zone::Named(zone) = &panel.series()[0].timeline.zone {
            table.columns.zone = zone.iana_name().map(str::to_owned);
        }
        Ok(Self { table, options: options.clone(), id_columns })
    }

    /// Adds a forecast's rows. For [`Rows::Scored`], `actual` has the values that came true;
    /// otherwise it may be empty.
    pub fn write(&mut self, forecast: &Forecast, actual: &[f64]) -> Result<()> {
        let subject = &forecast.subject;
        let (ids, times) =
            (id_cells(subject.id.as_ref(), subject.index, self.id_columns), forecast.times());
        if self.options.rows == Rows::Samples {
            for (sample, path) in forecast.samples().enumerate() {
                for (&time, &value) in times.iter().zip(path) {
                    self.table.write(
                        &ids,
                        &[Value::Time(time), Value::Count(Some(sample)), Value::Number(value)],
                    )?;
                }
            }
            return Ok(());
        }
        let quantiles = self.options.quantiles.iter().map(|&level| forecast.quantile(level));
        let summaries =
            [Ok(forecast.mean())].into_iter().chain(quantiles).collect::<Result<Vec<_>>>()?;
        for (step, &time) in times.iter().enumerate() {
            let mut row = vec![Value::Time(time)];
            if self.options.rows == Rows::Scored {
                let origin = subject.timeline.at(subject.origin as i64 - 1);
                row.extend([
                    Value::Time(origin),
                    Value::Number(actual.get(step).copied().unwrap_or(f64::NAN)),
                ]);
            }
            row.extend(summaries.iter().map(|summary| Value::Number(summary[step])));
            self.table.write(&ids, &row)?;
        }
        Ok(())
    }

    /// Completes the table, and gives the warnings that a person should see.
    pub fn finish(self) -> Result<Vec<String>> {
        self.table.finish()
    }
}
