//! Checks all that a command that draws forecasts will write, before it does any work.

use std::path::Path;

use deepar::Rows;

use super::config::Config;
use super::failure::Result;
use super::report::PlotArgs;
use super::{cluster, destinations};

pub(super) struct Outputs<'a> {
    pub(super) new_model: Option<&'a Path>,
    pub(super) forecast: Option<&'a Path>,
    /// The command's other table, and what it is.
    pub(super) other_table: (&'a str, Option<&'a Path>),
    pub(super) rows: Rows,
    pub(super) plots: &'a PlotArgs,
}

impl Outputs<'_> {
    pub(super) fn check(self, config: &Config, future: Option<&Path>) -> Result<()> {
        let named = [
            ("the model", self.new_model),
            ("the forecast", self.forecast),
            self.other_table,
            ("the plot", self.plots.plot.as_deref()),
        ];
        self.plots.check(config)?;
        destinations::check(config, future, &named)?;
        let options = config.output_options(self.rows);
        for path in [self.forecast, self.other_table.1] {
            options.check(path.filter(|_| cluster::is_first()))?;
        }
        Ok(())
    }
}
