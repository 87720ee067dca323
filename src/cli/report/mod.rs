//! `--plot` and `--report`.

mod chart;
mod fan;
mod page;
mod scores;

use std::path::{Path, PathBuf};

use chart::{BLUE, Chart, Layer, ORANGE};
use deepar::{Evaluation, Forecast, Panel, Predictor, Series};
use page::Page;
pub(super) use scores::Calibration;
use serde_json::{Value, json};

use super::config::Config;
use super::console::Summary;
use super::failure::{Failure, Result};
use super::{cluster, destinations, inspect};

const SHOWN: usize = 6;
const MOST_NAMED: usize = 24;
/// Of a series' windows, only the last are drawn.
const MOST_WINDOWS: usize = 6;
/// A series' size is its mean magnitude over this many last steps.
const RECENT: usize = 100;

#[derive(Default, clap::Args)]
pub(super) struct PlotArgs {
    /// Draw fan charts of the largest series into this .svg file
    #[arg(long, value_name = "FILE")]
    pub(super) plot: Option<PathBuf>,
    /// Draw these series instead, as in north,south
    #[arg(long, value_name = "IDS")]
    plot_items: Vec<String>,
}

/// Makes a few series' forecasts again. They don't depend on the others, so they are the same.
type ForecastAgain<'a> = &'a dyn Fn(&Panel) -> Result<Vec<Forecast>>;

/// What a command has to show.
pub(super) struct Findings<'a> {
    pub(super) config: &'a Config,
    pub(super) predictor: &'a Predictor,
    pub(super) panel: &'a Panel,
    pub(super) scores: Option<(&'a Evaluation, &'a Calibration)>,
    pub(super) forecast: Option<ForecastAgain<'a>>,
}

fn id_of(panel: &Panel, index: usize) -> String {
    panel.series()[index].item_id().unwrap_or_else(|| index.to_string())
}

/// The indices with the highest `key`.
fn top(count: usize, key: impl Fn(usize) -> Option<f64>) -> Vec<usize> {
    let mut keyed: Vec<(usize, f64)> =
        (0..count).filter_map(|index| Some((index, key(index)?))).collect();
    keyed.sort_by(|a, b| b.1.total_cmp(&a.1));
    keyed.into_iter().take(SHOWN).map(|(index, _)| index).collect()
}

fn size(series: &Series) -> f64 {
    let recent: Vec<f64> = series
        .values()
        .iter()
        .rev()
        .filter(|value| !value.is_nan())
        .take(RECENT)
        .map(|value| value.abs())
        .collect();
    recent.iter().sum::<f64>() / recent.len().max(1) as f64
}

impl PlotArgs {
    /// The places of the series that were named. An id may itself hold a comma.
    pub(super) fn named(&self, panel: &Panel) -> Result<Vec<usize>> {
        let find =
            |id: &str| (0..panel.series().len()).find(|&index| id_of(panel, index) == id.trim());
        let mut places = Vec::new();
        for list in &self.plot_items {
            for id in if find(list).is_some() { vec![&**list] } else { list.split(',').collect() } {
                let unknown = || {
                    Failure::input(format!(
                        "--plot-items names {id:?}, but there is no such series; the first is {:?}",
                        id_of(panel, 0)
                    ))
                };
                places.push(find(id).ok_or_else(unknown)?);
            }
        }
        if places.len() > MOST_NAMED {
            return Err(Failure::input(format!(
                "--plot-items names {} series; name at most {MOST_NAMED}",
                places.len()
            )));
        }
        Ok(places)
    }

    /// Before any work.
    pub(super) fn check(&self, config: &Config) -> Result<()> {
        if !self.plot_items.is_empty() && self.plot.is_none() && config.report_path().is_none() {
            return Err(Failure::input(
                "--plot-items has nothing to draw into; give --plot FILE.svg",
            ));
        }
        for (path, endings) in
            [(self.plot.as_deref(), &["svg"][..]), (config.report_path(), &["html", "htm"])]
        {
            path.filter(|_| cluster::is_first())
                .map(|path| destinations::check_file(path, endings))
                .transpose()?;
        }
        Ok(())
    }
}

impl Findings<'_> {
    /// Every rank must come here, since forecasts are made.
    pub(super) fn show(&self, args: &PlotArgs, summary: &mut Summary) -> Result<()> {
        let (plot, report) = (args.plot.as_deref(), self.config.report_path());
        if plot.or(report).is_none() {
            return Ok(());
        }
        let (all, named) = (self.panel.series(), args.named(self.panel)?);
        let has_forecast = |index: usize| match self.scores {
            Some((evaluation, _)) => evaluation.series[index].points > 0,
            None => self.predictor.can_forecast(&all[index]),
        };
        let (heading, chosen) = match named.is_empty() {
            true => (
                "The largest series",
                top(all.len(), |index| has_forecast(index).then(|| size(&all[index]))),
            ),
            false => ("The chosen series", named),
        };
        let fans = self.fans(&chosen, has_forecast)?;
        let page = report
            .map(|_| {
                self.page(
                    (if all.len() > chosen.len() { heading } else { "Forecasts" }, &fans),
                    summary,
                )
            })
            .transpose()?;
        let mut write = |what: &str, path: &Path, text: &str| {
            summary.lines.push(format!("the {what} is in {}", path.display()));
            if cluster::is_first() { destinations::write_file(path, text) } else { Ok(()) }
        };
        plot.map(|path| write("plot", path, &chart::to_svg(&fans)?)).transpose()?;
        report.zip(page).map(|(path, page)| write("report", path, &page)).transpose().map(drop)
    }

    fn fans(&self, chosen: &[usize], has_forecast: impl Fn(usize) -> bool) -> Result<Vec<Chart>> {
        let Some(forecast) = self.forecast else { return Ok(Vec::new()) };
        let fan = |&index: &usize| {
            let series = &self.panel.series()[index];
            let forecasts = if has_forecast(index) {
                forecast(&Panel::new(vec![series.clone()])?)?
            } else {
                Vec::new()
            };
            fan::chart(
                id_of(self.panel, index),
                series,
                &forecasts[forecasts.len().saturating_sub(MOST_WINDOWS)..],
            )
        };
        chosen.iter().map(fan).collect()
    }

    fn page(&self, (heading, fans): (&str, &[Chart]), summary: &Summary) -> Result<String> {
        let kind = if self.scores.is_some() {
            "Forecast accuracy"
        } else if self.forecast.is_some() {
            "Forecast"
        } else {
            "Training"
        };
        let data = self.config.data_path()?;
        let title = format!("{kind}: {}", data.file_name().unwrap_or(data.as_os_str()).display());
        let (count, freq) = (self.panel.series().len(), self.panel.freq());
        let horizon = self.config.predict_options().check(self.predictor.config())?;
        let mut page = Page::new(
            &title,
            &format!(
                "{count} series at frequency {freq}, up to {}, and {horizon} steps ahead",
                self.panel.last_time()
            ),
        );
        summary.warnings.iter().for_each(|warning| page.paragraph("warning", warning));
        if let Some((evaluation, calibration)) = self.scores {
            scores::add_to(&mut page, evaluation, calibration)?;
        }
        if !fans.is_empty() {
            page.heading(heading);
            page.charts(fans)?;
        }
        if let Some((evaluation, _)) = self.scores.filter(|_| count > fans.len()) {
            page.heading("The worst series, by mase");
            page.charts(
                &self.fans(&top(count, |index| evaluation.series[index].model.mase), |_| true)?,
            )?;
        }
        page.heading("The data, as it was understood");
        page.table(
            "",
            inspect::overview(self.panel)
                .into_iter()
                .map(|(label, text)| vec![label.to_owned(), text]),
        );
        self.add_run(&mut page, &summary.to_json())?;
        page.heading("Settings");
        page.table("settings", self.settings());
        Ok(page.finish())
    }

    fn add_run(&self, page: &mut Page, run: &Value) -> Result<()> {
        let device = self.predictor.device();
        let figure = |name: &str, value: &Value, factor: f64, unit: &str| {
            value.as_f64().map(|value| {
                vec![
                    name.to_owned(),
                    format!("{:.*}{unit}", usize::from(value * factor < 100.0), value * factor),
                ]
            })
        };
        let rows = [
            Some(vec!["device".to_owned(), format!("{device}, because {}", device.reason())]),
            figure("training", &run["seconds"]["train"], 1.0, " s"),
            figure("throughput", &run["windows_per_second"], 1.0, " windows a second"),
            figure("GPU utilisation", &run["gpu_utilisation"], 1.0, "%"),
            figure("waiting for data", &run["data_wait_share"], 100.0, "% of the time"),
            figure(
                "forecasting",
                run["seconds"].get("predict").unwrap_or(&run["seconds"]["evaluate"]),
                1.0,
                " s",
            ),
        ];
        page.heading("The run");
        page.table("", rows.into_iter().flatten());
        let curve = |(name, key, colour): (_, &str, _)| {
            let losses = run[key].as_array().filter(|losses| !losses.is_empty())?;
            Some(Layer::line(
                name,
                colour,
                (1..)
                    .map(f64::from)
                    .zip(losses.iter().map(|loss| loss.as_f64().unwrap_or(f64::NAN))),
            ))
        };
        let curves: Vec<Layer> =
            [("training", "loss", BLUE), ("validation", "validation_loss", ORANGE)]
                .into_iter()
                .filter_map(curve)
                .collect();
        if curves.is_empty() {
            Ok(())
        } else {
            page.charts(&[Chart::counted("Loss by epoch", curves)])
        }
    }

    fn settings(&self) -> Vec<Vec<String>> {
        let tables = [
            ("data", json!(self.panel.reading().config)),
            ("model", json!(self.predictor.config())),
            ("trainer", json!(self.predictor.trainer_config())),
            ("predict", json!({"num_samples": self.config.predict_options().num_samples})),
        ];
        tables
            .iter()
            .flat_map(|(table, keys)| inspect::settings(table, keys))
            .map(Vec::from)
            .collect()
    }
}
