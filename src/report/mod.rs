//! Charts as SVG, and reports as HTML.

mod chart;
mod fan;
mod outlook;
mod overview;
mod page;
mod scores;

use chart::{BLUE, Chart, Layer, ORANGE};
use fan::Fan;
use page::{Page, number};

use crate::error::{Error, Result, ensure, error, quoted};
use crate::evaluate::{Backtest, Evaluation};
use crate::forecast::Forecast;
use crate::panel::{Panel, Series};
use crate::predict::{Items, PredictOptions, Predictor};

const SHOWN: usize = 6;
const MOST_NAMED: usize = 24;
/// Of a series' windows, only the last are drawn: at most so many, with about so many steps.
const MOST_WINDOWS: usize = 6;
const MOST_STEPS: usize = 120;
/// A series' size is its mean magnitude over this many last steps.
const RECENT: usize = 100;

/// What was measured of the work that a report is about.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Run {
    /// The time that training took.
    pub training_seconds: Option<f64>,
    /// Its speed.
    pub windows_per_second: Option<f64>,
    /// In percent.
    pub gpu_utilisation: Option<f64>,
    /// The share of training's time in which the device waited for data.
    pub waiting_share: Option<f64>,
    /// The time that forecasting took.
    pub forecast_seconds: Option<f64>,
    /// For each epoch.
    pub losses: Vec<f64>,
    /// For each epoch that was validated.
    pub validation_losses: Vec<f64>,
}

enum Topic<'a> {
    Training,
    Forecast(PredictOptions),
    Backtest(Backtest<'a>, &'a Evaluation),
}

/// A page about a training, a forecast or a backtest. It makes the few forecasts that it draws again.
pub struct Report<'a> {
    /// The data's name, for the title.
    pub name: String,
    /// Shown at the top.
    pub warnings: Vec<String>,
    /// Shown at the end.
    pub run: Run,
    /// The ids of the series or groups to draw; by default, the largest.
    pub items: Vec<String>,
    predictor: Predictor,
    forecast_items: Items<'a>,
    topic: Topic<'a>,
}

impl std::fmt::Debug for Report<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Report").field("name", &self.name).finish_non_exhaustive()
    }
}

/// The few indices with the highest `key`.
fn top(count: usize, key: impl Fn(usize) -> Option<f64>) -> Vec<usize> {
    let mut keyed: Vec<(usize, f64)> =
        (0..count).filter_map(|index| Some((index, key(index)?))).collect();
    keyed.sort_by(|a, b| b.1.total_cmp(&a.1));
    keyed.into_iter().take(SHOWN).map(|(index, _)| index).collect()
}

fn size(series: &Series) -> f64 {
    let recent = series.values().iter().rev().filter(|value| !value.is_nan()).take(RECENT);
    recent.clone().map(|value| value.abs()).sum::<f64>() / recent.count().max(1) as f64
}

impl<'a> Report<'a> {
    fn new(predictor: &Predictor, forecast_items: Items<'a>, topic: Topic<'a>) -> Self {
        let (name, warnings, run, items) = Default::default();
        Self { name, warnings, run, items, predictor: predictor.clone(), forecast_items, topic }
    }

    /// About the training of `predictor` on `panel`.
    pub fn of_training(predictor: &'a Predictor, panel: &'a Panel) -> Result<Self> {
        Ok(Self::new(predictor, Items::new(panel, &[])?, Topic::Training))
    }

    /// About what [`Predictor::predict`] gives for `panel`.
    pub fn of_forecast(
        predictor: &'a Predictor,
        panel: &'a Panel,
        options: &PredictOptions,
    ) -> Result<Self> {
        let options = PredictOptions { cumulative: false, ..options.clone() };
        Ok(Self::new(predictor, Items::new(panel, &options.group_by)?, Topic::Forecast(options)))
    }

    /// About a backtest, and what it came to.
    pub fn of_backtest(backtest: &Backtest<'a>, evaluation: &'a Evaluation) -> Self {
        let predictor = &backtest.models()[backtest.models().len() - 1];
        Self::new(predictor, backtest.items.clone(), Topic::Backtest(backtest.clone(), evaluation))
    }

    /// The places in `panel` of the series that `items` name, each once. An item may be several ids
    /// with commas between.
    pub fn find_items(panel: &Panel, items: &[String]) -> Result<Vec<usize>> {
        let all = panel.series();
        let find = |id: &str| (0..all.len()).find(|&index| all[index].name(index) == id.trim());
        let mut places = Vec::new();
        for list in items {
            for id in if find(list).is_some() { vec![&**list] } else { list.split(',').collect() } {
                let unknown = || {
                    error!(
                        Config,
                        "there is no series {} to draw; the first is {}",
                        quoted(id),
                        quoted(&all[0].name(0))
                    )
                };
                let place = find(id).ok_or_else(unknown)?;
                places.extend((!places.contains(&place)).then_some(place));
                ensure!(
                    places.len() <= MOST_NAMED,
                    Config,
                    "there are too many series to draw; name at most {MOST_NAMED}"
                );
            }
        }
        Ok(places)
    }

    fn chosen(&self) -> Result<Vec<usize>> {
        let all = self.forecast_items.shown().series();
        let has_forecast = |index: usize| match &self.topic {
            Topic::Training => false,
            Topic::Forecast(_) => self.predictor.can_forecast(&all[index]),
            Topic::Backtest(_, evaluation) => evaluation.series[index].points > 0,
        };
        match Self::find_items(self.forecast_items.shown(), &self.items)? {
            named if named.is_empty() => {
                Ok(top(all.len(), |index| has_forecast(index).then(|| size(&all[index]))))
            }
            named => Ok(named),
        }
    }

    /// A item's latest forecasts, step by step. Those that fail were reported when they were made.
    fn forecasts(&self, index: usize) -> Result<Vec<Forecast>> {
        let mut all = Vec::new();
        match &self.topic {
            Topic::Training => {}
            Topic::Forecast(options) => {
                let window = (index, self.forecast_items.shown().series()[index].values.len());
                all.extend(
                    self.predictor
                        .outcomes(&self.forecast_items, vec![window], options)?
                        .flatten()
                        .map(|(own, _)| own),
                );
            }
            Topic::Backtest(backtest, _) => {
                let mut by_step = backtest.clone();
                by_step.options.predict.cumulative = false;
                by_step.forecast(index..index + 1, |_, _, outcome| {
                    all.extend(outcome.map(|(own, _)| own));
                    Ok::<_, Error>(())
                })?;
                all.drain(
                    ..all
                        .len()
                        .saturating_sub((MOST_STEPS / backtest.horizon).clamp(1, MOST_WINDOWS)),
                );
            }
        }
        Ok(all)
    }

    fn fans(&self, chosen: &[usize]) -> Result<Vec<Chart>> {
        let chart = |&index: &usize| {
            let (series, panel) =
                (&self.forecast_items.shown().series()[index], self.forecast_items.panel);
            let fan = Fan {
                series,
                marked_by: self.forecast_items.first_series(index),
                predictor: &self.predictor,
                panel,
            };
            fan.chart(series.name(index), &self.forecasts(index)?)
        };
        chosen.iter().map(chart).collect()
    }

    /// The fan charts alone, as one picture.
    pub fn to_svg(&self) -> Result<String> {
        chart::to_svg(&self.fans(&self.chosen()?)?)
    }

    /// A page that needs no other file, and runs no script.
    pub fn to_html(&self) -> Result<String> {
        let (mut page, panel, count) = (
            Page::default(),
            self.forecast_items.panel,
            self.forecast_items.shown().series().len(),
        );
        let mut chosen = self.chosen()?;
        let (kind, options) = match &self.topic {
            Topic::Training => ("Training", &PredictOptions::default()),
            Topic::Forecast(options) => {
                outlook::add_to(&mut page, &self.predictor, panel, options, &self.warnings)?;
                // A lone series or group is the total, which has been drawn.
                chosen.truncate(if count > 1 { MOST_NAMED } else { 0 });
                ("Forecast", options)
            }
            Topic::Backtest(backtest, evaluation) => {
                scores::add_to(&mut page, backtest, evaluation)?;
                ("Forecast accuracy", &backtest.options.predict)
            }
        };
        page.put_first(&self.warnings);
        if !chosen.is_empty() {
            let which =
                if self.items.is_empty() { "The largest series" } else { "The chosen series" };
            page.heading(if chosen.len() < count { which } else { "Forecasts" });
            page.charts(&self.fans(&chosen)?)?;
        }
        if let Topic::Backtest(_, evaluation) = &self.topic {
            let worst = top(count, |index| {
                evaluation.series[index].model.mase.filter(|_| !chosen.contains(&index))
            });
            if !worst.is_empty() {
                page.heading("The worst series of the rest, by mase");
                page.charts(&self.fans(&worst)?)?;
            }
        }
        page.heading("The data, as it was understood");
        page.table(
            "",
            &[],
            panel.overview().into_iter().map(|(label, text)| vec![label.to_owned(), text]),
        );
        self.add_run(&mut page)?;
        page.heading("Settings");
        let paths = ["predict.num_samples".to_owned(), options.num_samples.to_string()];
        page.table(
            "settings",
            &[],
            self.predictor.settings().into_iter().chain([paths]).map(Vec::from),
        );

        let (series, freq, last, horizon) = (
            panel.series().len(),
            panel.freq(),
            panel.last_time(),
            options.check(self.predictor.config())?,
        );
        let title =
            if self.name.is_empty() { kind.to_owned() } else { format!("{kind}: {}", self.name) };
        Ok(page.finish(
            &title,
            &format!(
                "{series} series at frequency {freq}, up to {last}, and {horizon} steps ahead"
            ),
        ))
    }

    fn add_run(&self, page: &mut Page) -> Result<()> {
        let (device, run) = (self.predictor.device(), &self.run);
        let figures = [
            ("training", run.training_seconds, " s"),
            ("throughput", run.windows_per_second, " windows a second"),
            ("GPU utilisation", run.gpu_utilisation, "%"),
            ("waiting for data", run.waiting_share.map(|share| 100.0 * share), "% of the time"),
            ("forecasting", run.forecast_seconds, " s"),
        ];
        let figures = figures.into_iter().filter_map(|(name, value, unit)| {
            Some(vec![name.to_owned(), format!("{}{unit}", number(value?))])
        });
        let device = vec!["device".to_owned(), format!("{device}, because {}", device.reason())];
        page.heading("The run");
        page.table("", &[], [device].into_iter().chain(figures));
        let curves =
            [("training", &run.losses, BLUE), ("validation", &run.validation_losses, ORANGE)];
        let curves = curves.into_iter().filter(|(_, losses, _)| !losses.is_empty());
        let curves: Vec<Layer> = curves
            .map(|(name, losses, colour)| {
                Layer::line(name, colour, (1..).map(f64::from).zip(losses.iter().copied()))
            })
            .collect();
        if curves.is_empty() {
            Ok(())
        } else {
            page.charts(&[Chart::counted("Loss by epoch", curves)])
        }
    }
}
