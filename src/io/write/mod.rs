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

use crate::builders::builders;
use crate::error::{Result, ensure};
use crate::forecast::{CheckedSeries, Effect, Forecast, check_level};
use crate::io::cell::names::Names;
use crate::panel::{ItemId, Panel};
use crate::time::Zone;
use crate::warning::Warning;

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
    /// A row for each [`Effect`] and step, with `input` and `effect`.
    Effects,
    /// A row for each step of a [`CheckedSeries`], with `actual`, `0.5`, `low`, `high`, `tail` and `anomaly`.
    Anomalies,
}

/// How to write forecasts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OutputOptions {
    /// What the table holds.
    pub rows: Rows,
    /// The levels that get a column.
    pub quantiles: Vec<f64>,
    /// The limits that get a column such as `above_500`, with the chance of passing each.
    pub above: Vec<f64>,
    /// In CSV, whether text that a spreadsheet would run as a formula gets a `'` before it.
    pub escape_formulas: bool,
    /// A model's [`id`](crate::Predictor::id). With it, summaries end in the columns `origin` and `model`.
    pub provenance: Option<String>,
}

impl Default for OutputOptions {
    fn default() -> Self {
        Self {
            rows: Rows::default(),
            quantiles: vec![0.1, 0.5, 0.9],
            above: Vec::new(),
            escape_formulas: true,
            provenance: None,
        }
    }
}

impl OutputOptions {
    builders!(with_rows => rows: Rows, with_quantiles => quantiles: Vec<f64>, with_above => above: Vec<f64>);
    builders!(with_escape_formulas => escape_formulas: bool, with_provenance => provenance: String);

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
        for (index, limit) in self.above.iter().enumerate() {
            let is_new = limit.is_finite() && !self.above[..index].contains(limit);
            ensure!(is_new, Config, "above has the limit {limit}; list finite numbers, each once");
        }
        path.map(table::format_of).transpose().map(drop)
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
        let mut writer = Self::in_memory(panel, options)?;
        forecasts.into_iter().try_for_each(|forecast| writer.write(&forecast?, &[]))?;
        writer.into_dataframe()
    }

    /// Gathers rows for [`into_dataframe`](Self::into_dataframe).
    pub fn in_memory(panel: &Panel, options: &OutputOptions) -> Result<Self> {
        Self::new(panel, options, |names| Ok(TableWriter::in_memory(names)))
    }

    /// The rows of a writer that is [`in_memory`](Self::in_memory).
    pub fn into_dataframe(self) -> Result<DataFrame> {
        self.table.into_frame()
    }

    fn new(
        panel: &Panel,
        options: &OutputOptions,
        open: impl FnOnce(Vec<String>) -> Result<TableWriter>,
    ) -> Result<Self> {
        options.check(None)?;
        let ids = panel.id_columns();
        let time = match panel.reading.config.timestamp.as_deref() {
            Some([only]) => only.clone(),
            _ => "timestamp".to_owned(),
        };
        let (fixed, levels): (&[&str], &[f64]) = match options.rows {
            Rows::Summary => (&["mean"], &options.quantiles),
            Rows::Scored => (&["origin", "actual", "mean"], &options.quantiles),
            Rows::Samples => (&["sample", "value"], &[]),
            Rows::Effects => (&["input", "effect"], &[]),
            Rows::Anomalies => (&["actual", "0.5", "low", "high", "tail", "anomaly"], &[]),
        };
        let limits = if matches!(options.rows, Rows::Summary | Rows::Scored) {
            &*options.above
        } else {
            &[]
        };
        let provenance: &[&str] = match (&options.provenance, options.rows) {
            (Some(_), Rows::Summary) => &["origin", "model"],
            (Some(_), Rows::Scored) => &["model"],
            _ => &[],
        };
        let ours = (fixed.iter().map(ToString::to_string))
            .chain(levels.iter().map(f64::to_string))
            .chain(limits.iter().map(|limit| format!("above_{limit}")))
            .chain(provenance.iter().map(ToString::to_string))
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
        ensure!(
            !matches!(self.options.rows, Rows::Effects | Rows::Anomalies),
            Config,
            "a writer of Rows::{:?} takes no forecasts",
            self.options.rows
        );
        let item = &forecast.item;
        let (ids, times) =
            (id_cells(item.id.as_ref(), item.index, self.id_columns), forecast.times());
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
        let chances = self.options.above.iter().map(|&limit| Ok(forecast.above(limit)));
        let summaries = [Ok(forecast.mean())].into_iter().chain(quantiles).chain(chances);
        let summaries = summaries.collect::<Result<Vec<_>>>()?;
        let origin = Value::Time(item.timeline.at(item.origin as i64 - 1));
        for (step, &time) in times.iter().enumerate() {
            let (mut row, is_scored) = (vec![Value::Time(time)], self.options.rows == Rows::Scored);
            if is_scored {
                row.extend([origin, Value::Number(actual.get(step).copied().unwrap_or(f64::NAN))]);
            }
            row.extend(summaries.iter().map(|summary| Value::Number(summary[step])));
            if let Some(model) = &self.options.provenance {
                row.extend((!is_scored).then_some(origin).into_iter().chain([Value::Text(model)]));
            }
            self.table.write(&ids, &row)?;
        }
        Ok(())
    }

    /// Adds an effect's rows, for [`Rows::Effects`].
    pub fn write_effect(&mut self, effect: &Effect) -> Result<()> {
        ensure!(
            self.options.rows == Rows::Effects,
            Config,
            "effects need a writer of Rows::Effects"
        );
        let ids = id_cells(effect.item.id.as_ref(), effect.item.index, self.id_columns);
        for (time, &value) in effect.times().into_iter().zip(&effect.values) {
            self.table.write(
                &ids,
                &[Value::Time(time), Value::Text(&effect.input), Value::Number(value)],
            )?;
        }
        Ok(())
    }

    /// Adds a series' rows, for [`Rows::Anomalies`].
    pub fn write_checked(&mut self, series: &CheckedSeries) -> Result<()> {
        ensure!(
            self.options.rows == Rows::Anomalies,
            Config,
            "checked series need a writer of Rows::Anomalies"
        );
        let ids = id_cells(series.item.id.as_ref(), series.item.index, self.id_columns);
        for step in &series.steps {
            let numbers =
                [step.actual, Some(step.median), Some(step.low), Some(step.high), step.tail];
            let numbers = numbers.map(|number| Value::Number(number.unwrap_or(f64::NAN)));
            self.table.write(
                &ids,
                &[&[Value::Time(step.time)], &numbers[..], &[Value::Flag(step.is_anomaly)]]
                    .concat(),
            )?;
        }
        Ok(())
    }

    /// Completes the table, and gives the warnings that a person should see.
    pub fn finish(self) -> Result<Vec<Warning>> {
        self.table.finish()
    }
}
