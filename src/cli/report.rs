//! `--plot` and `--report`.

use std::path::Path;

use deepar::{Config, Panel, Report, files};

use super::args::PlotFlags;
use super::cluster;
use super::console::{self, Summary};
use super::failure::{Failure, Result};

/// Before any work.
pub(super) fn check(flags: &PlotFlags, config: &Config) -> Result<()> {
    if !flags.plot_items.is_empty() && flags.plot.is_none() && config.report_path.is_none() {
        return Err(Failure::input("--plot-items has nothing to draw into; give --plot FILE.svg"));
    }
    for (path, endings) in [(&flags.plot, &["svg"][..]), (&config.report_path, &["html", "htm"])] {
        let Some(path) = path.as_ref().filter(|_| cluster::is_first()) else { continue };
        if !endings
            .iter()
            .any(|ending| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending)))
        {
            return Err(Failure::input(format!(
                "cannot write {}: end its name in .{}",
                path.display(),
                endings[0]
            )));
        }
        files::check_writable(path)?;
    }
    Ok(())
}

/// Before training. `shown` has the series or groups that are forecast.
pub(super) fn check_items(flags: &PlotFlags, shown: &Panel) -> Result<()> {
    let found = Report::find_items(shown, &flags.plot_items);
    found.map(drop).map_err(|error| Failure::input(format!("--plot-items: {error}")))
}

/// Every rank must come here, since forecasts are made.
pub(super) fn write<'a>(
    report: impl FnOnce() -> deepar::Result<Report<'a>>,
    flags: &PlotFlags,
    config: &Config,
    summary: &mut Summary,
) -> Result<()> {
    if flags.plot.is_none() && config.report_path.is_none() {
        return Ok(());
    }
    let mut report = report()?;
    report.name = config.data_path()?.file_name().unwrap_or_default().to_string_lossy().into();
    (report.items, report.run) = (flags.plot_items.clone(), summary.run.clone());
    report.warnings = console::warnings().clone();
    let mut write = |what: &str, path: &Path, text: String| {
        summary.lines.push(format!("the {what} is in {}", path.display()));
        if cluster::is_first() { files::write(path, text.as_bytes()) } else { Ok(()) }
    };
    flags.plot.iter().try_for_each(|path| write("plot", path, report.to_svg()?))?;
    Ok(config.report_path.iter().try_for_each(|path| write("report", path, report.to_html()?))?)
}
