//! Where outputs go: checked before any work, and never in place of an input or of each other.

use std::path::{Path, PathBuf};

use deepar::Config;
use deepar::files::resolved;

use super::args::{ForecastFlags, Sources};
use super::console::Console;
use super::failure::{Failure, Result};
use super::{cluster, report};

/// A file or a folder, if there is one, with what it is.
type Named<'a> = (&'a str, Option<&'a Path>);

pub(super) fn check_standard_output(config: &Config, console: Console) -> Result<()> {
    if config.forecast_path.is_none() && console.json {
        return Err(Failure::input(
            "--json and the table would both go to standard output; give --output FILE",
        ));
    }
    Ok(())
}

/// Checks all that a command that makes forecasts will write. `tables` are its own.
pub(super) fn check_forecast(
    flags: &ForecastFlags,
    config: &Config,
    (new_model, future): (Option<&Path>, Option<&Path>),
    tables: [Named; 2],
) -> Result<()> {
    let tables = [&tables[..], &[("the explanation", flags.explain.as_deref())]].concat();
    let plot = ("the plot", flags.plots.plot.as_deref());
    report::check(&flags.plots, config)?;
    check(
        &flags.run.sources,
        config,
        future,
        &[&[("the model", new_model)], &tables[..], &[plot]].concat(),
    )?;
    let options = config.output_options(deepar::Rows::Summary, None);
    for (_, path) in tables {
        options.check(path.filter(|_| cluster::is_first()))?;
    }
    Ok(())
}

/// `outputs` are the files and folders that will be written, beside the report.
pub(super) fn check(
    sources: &Sources,
    config: &Config,
    future: Option<&Path>,
    outputs: &[Named],
) -> Result<()> {
    let data = Some(config.data_path()?).filter(|&path| path != Path::new("-"));
    let inputs = [
        ("the data", data),
        ("the config", sources.config.as_deref()),
        ("the future covariates", future),
        ("the events", config.data.events.as_deref()),
    ];
    let mut taken: Vec<(&str, PathBuf)> =
        inputs.into_iter().filter_map(|(what, path)| Some((what, resolved(path?)))).collect();
    let data_folder = data.filter(|path| path.is_dir()).map(resolved);
    for (what, path) in outputs
        .iter()
        .chain(&[("the report", config.report_path.as_deref())])
        .filter_map(|&(what, path)| Some((what, path?)))
    {
        let place = resolved(path);
        let refusal = |why: String| {
            Err(Failure::input(format!(
                "{what} would be written to {}, {why}; choose another name",
                path.display()
            )))
        };
        // A device such as /dev/null can take any number of outputs.
        if place.exists() && !place.is_file() && !place.is_dir() {
            continue;
        } else if let Some((other, _)) = taken.iter().find(|(_, other)| *other == place) {
            return refusal(format!("which is {other}"));
        } else if data_folder.as_ref().is_some_and(|folder| place.starts_with(folder)) {
            return refusal("inside the data's folder, where it would be read as data".to_owned());
        }
        taken.push((what, place));
    }
    Ok(())
}
