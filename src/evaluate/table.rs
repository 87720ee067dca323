//! An evaluation as a table.

use std::path::Path;

use super::{Comparison, Evaluation};
use crate::error::Result;
use crate::io::{OutputOptions, TableWriter, Value, header, id_cells, id_names};
use crate::panel::Panel;

impl Evaluation {
    /// Writes a row for each series of `panel` and for each step, as `.csv`, `.parquet` or
    /// `.jsonl`. Gives the warnings that a person should see.
    pub fn write(
        &self,
        path: impl AsRef<Path>,
        panel: &Panel,
        options: &OutputOptions,
    ) -> Result<Vec<String>> {
        let ids = id_names(panel);
        let columns = ids.len();
        let score_names =
            |prefix| self.overall.model.named().map(move |(name, _)| format!("{prefix}{name}"));
        let ours = ["step", "points"]
            .map(String::from)
            .into_iter()
            .chain(score_names(""))
            .chain(score_names("seasonal_naive_"));
        let mut table = TableWriter::create(
            path.as_ref(),
            header(ids, ours.collect()),
            options.escape_formulas,
        )?;
        let mut write = |ids: Vec<String>, step: Option<usize>, comparison: &Comparison| {
            let scores = comparison.model.named().chain(comparison.seasonal_naive.named());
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
