//! An evaluation as a table.

use std::path::Path;

use super::Backtest;
use super::evaluation::{Comparison, Evaluation};
use crate::error::Result;
use crate::io::{OutputOptions, TableWriter, Value, header, id_cells};
use crate::panel::Panel;
use crate::warning::Warning;

/// Each score with its column's name: the model's, and then each baseline's.
fn columns_of(comparison: &Comparison) -> impl Iterator<Item = (String, Option<f64>)> + use<> {
    let &Comparison { model, seasonal_naive, seasonal_quantiles, .. } = comparison;
    let all = [
        ("", model),
        ("seasonal_naive_", seasonal_naive),
        ("seasonal_quantiles_", seasonal_quantiles),
    ];
    all.into_iter().flat_map(|(prefix, scores)| {
        scores.named().map(move |(name, score)| (format!("{prefix}{name}"), score))
    })
}

impl Backtest<'_> {
    /// Writes what [`explain`](Self::explain) gave, with the columns `input` and `wql_without`.
    pub fn write_worths(
        worths: &[(String, Option<f64>)],
        path: impl AsRef<Path>,
        options: &OutputOptions,
    ) -> Result<Vec<Warning>> {
        let names = ["input", "wql_without"].map(String::from).to_vec();
        let mut table = TableWriter::create(path.as_ref(), names, options.escape_formulas)?;
        for (input, wql) in worths {
            table.write(&[], &[Value::Text(input), Value::Number(wql.unwrap_or(f64::NAN))])?;
        }
        table.finish()
    }
}

impl Evaluation {
    /// Writes a row for each series of `panel` and for each step, as `.csv`, `.parquet` or
    /// `.jsonl`. Gives the warnings that a person should see.
    pub fn write(
        &self,
        path: impl AsRef<Path>,
        panel: &Panel,
        options: &OutputOptions,
    ) -> Result<Vec<Warning>> {
        let ids = panel.id_columns();
        let columns = ids.len();
        let ours = ["step", "points"]
            .map(String::from)
            .into_iter()
            .chain(columns_of(&self.overall).map(|(name, _)| name));
        let mut table = TableWriter::create(
            path.as_ref(),
            header(ids, ours.collect()),
            options.escape_formulas,
        )?;
        let mut write = |ids: Vec<String>, step: Option<usize>, comparison: &Comparison| {
            let scores = columns_of(comparison);
            let row = [Value::Count(step), Value::Count(Some(comparison.points))]
                .into_iter()
                .chain(scores.map(|(_, score)| Value::Number(score.unwrap_or(f64::NAN))));
            table.write(&ids, &row.collect::<Vec<_>>())
        };
        for (index, (series, comparison)) in panel.series().iter().zip(&self.series).enumerate() {
            write(id_cells(series.id.as_ref(), index, columns), None, comparison)?;
        }
        for (step, comparison) in (1..).zip(&self.steps) {
            write(vec![String::new(); columns], Some(step), comparison)?;
        }
        table.finish()
    }
}
