//! Charts as SVG, and reports as HTML.

mod anomalies;
mod chart;
mod fan;
mod outlook;
mod overview;
mod page;
mod scores;
mod target;

use chart::{BLUE, Chart, Layer, ORANGE};
use fan::Fan;
use outlook::{Outlook, Subject};
use page::{Page, number};
use target::Target;

use crate::error::{Error, Result, ensure, error, quoted};
use crate::evaluate::{Backtest, Evaluation};
use crate::forecast::{CheckedSeries, Forecast};
use crate::model::WeightedMember;
use crate::panel::{Panel, Series};
use crate::predict::{AnomalyOptions, Items, OnError, PredictOptions, Predictor};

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
    Backtest(Box<Backtest<'a>>, &'a Evaluation),
    /// With the rate.
    Anomalies(&'a [CheckedSeries], f64),
}

/// A page about a training, a forecast, a backtest or anomalies. It makes the few forecasts that it draws again.
pub struct Report<'a> {
    /// The data's name, for the subtitle.
    pub name: String,
    /// Shown at the top, beside those that the report finds by itself.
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
        Ok(Self::new(predictor, Items::new(panel, &PredictOptions::default())?, Topic::Training))
    }

    /// About what [`Predictor::predict`] gives for `panel`.
    pub fn of_forecast(
        predictor: &'a Predictor,
        panel: &'a Panel,
        options: &PredictOptions,
    ) -> Result<Self> {
        let items = Items { reduction: Default::default(), ..Items::new(panel, options)? };
        Ok(Self::new(predictor, items, Topic::Forecast(options.clone())))
    }

    /// About all that [`Predictor::anomalies`] `found` in `panel`.
    pub fn of_anomalies(
        predictor: &Predictor,
        panel: &'a Panel,
        options: &AnomalyOptions,
        found: &'a [CheckedSeries],
    ) -> Result<Self> {
        Ok(Self::new(
            predictor,
            Items::new(panel, &PredictOptions::default())?,
            Topic::Anomalies(found, options.rate),
        ))
    }

    /// About a backtest, and what it came to.
    pub fn of_backtest(backtest: &Backtest<'a>, evaluation: &'a Evaluation) -> Self {
        let predictor = &backtest.models()[backtest.models().len() - 1];
        Self::new(
            predictor,
            backtest.items.clone(),
            Topic::Backtest(backtest.clone().into(), evaluation),
        )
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
            Topic::Anomalies(found, _) => {
                found.binary_search_by_key(&index, |own| own.item.index).is_ok()
            }
            Topic::Forecast(_) => self.predictor.can_forecast(&all[index]),
            Topic::Backtest(_, evaluation) => evaluation.series[index].points > 0,
        };
        match Self::find_items(self.forecast_items.shown(), &self.items)? {
            named if named.is_empty() => {
                let mut chosen = Vec::new();
                if let Topic::Anomalies(found, _) = self.topic {
                    chosen.extend(anomalies::ranked(found).iter().map(|(own, _)| own.item.index));
                }
                chosen
                    .extend(top(all.len(), |index| has_forecast(index).then(|| size(&all[index]))));
                let mut seen = std::collections::HashSet::new();
                Ok(chosen.into_iter().filter(|&index| seen.insert(index)).take(SHOWN).collect())
            }
            named => Ok(named),
        }
    }

    /// A item's latest forecasts, step by step. Those that fail were reported when they were made.
    fn forecasts(&self, index: usize) -> Result<Vec<Forecast>> {
        let mut all = Vec::new();
        match &self.topic {
            Topic::Training | Topic::Anomalies(..) => {}
            Topic::Forecast(options) => {
                let window = (index, self.forecast_items.shown().series()[index].values.len());
                all.extend(
                    self.predictor
                        .outcomes(&self.forecast_items, vec![window], options)?
                        .flatten()
                        .map(|own| own.forecast),
                );
            }
            Topic::Backtest(backtest, _) => {
                let mut by_step = backtest.clone();
                by_step.items.reduction = Default::default();
                by_step.forecast(index..index + 1, |_, _, outcome| {
                    all.extend(outcome.map(|own| own.forecast));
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

    /// A lone series that has no id goes by what it measures.
    fn title_of(&self, index: usize) -> String {
        let (all, targets) = (
            self.forecast_items.shown().series(),
            &self.forecast_items.panel.reading.config.target,
        );
        match targets.as_deref() {
            Some([only]) if all.len() == 1 && all[0].id.is_none() => only.clone(),
            _ => all[index].name(index),
        }
    }

    fn fans(&self, chosen: &[usize]) -> Result<Vec<Chart>> {
        let chart = |&index: &usize| {
            let (series, panel) =
                (&self.forecast_items.shown().series()[index], self.forecast_items.panel);
            if let Topic::Anomalies(found, _) = self.topic
                && let Ok(place) = found.binary_search_by_key(&index, |own| own.item.index)
            {
                return Ok(anomalies::chart(panel, &found[place], self.title_of(index)));
            }
            let fan = Fan {
                series,
                marked_by: self.forecast_items.first_series(index),
                predictor: &self.predictor,
                panel,
            };
            fan.chart(self.title_of(index), &self.forecasts(index)?)
        };
        chosen.iter().map(chart).collect()
    }

    /// The fan charts alone, as one picture.
    pub fn to_svg(&self) -> Result<String> {
        chart::to_svg(&self.fans(&self.chosen()?)?)
    }

    /// The same, as a picture for each.
    pub fn to_svgs(&self) -> Result<Vec<String>> {
        self.fans(&self.chosen()?)?.chunks(1).map(chart::to_svg).collect()
    }

    fn add_outlook(
        &self,
        page: &mut Page,
        target: &Target,
        options: &PredictOptions,
        chosen: &[usize],
    ) -> Result<()> {
        let (predictor, items, panel) =
            (&self.predictor, &self.forecast_items, self.forecast_items.panel);
        let skipping = options.clone().with_on_error(OnError::Skip);
        predictor.check(panel, &skipping)?.iter().for_each(|warning| page.warn(warning));
        options.notes(panel, predictor.config())?.iter().for_each(|note| page.note(note));
        let mut subjects = Vec::new();
        for &index in chosen {
            let (name, history) = (self.title_of(index), &items.shown().series()[index]);
            subjects.extend(self.forecasts(index)?.pop().map(|forecast| Subject {
                name,
                history,
                forecast,
            }));
        }
        let mut outlook = Outlook { predictor, panel, only: None, target, options };
        let first =
            subjects.first().filter(|_| !target.adds_across_series && panel.series().len() > 1);
        let Some(first) = first else { return outlook.add_to(page, &subjects) };
        let window = (first.forecast.item.index, first.forecast.origin());
        let parts = items.parts(window, &predictor.model.metadata, first.forecast.times().len());
        let alone = panel
            .with_series(parts.iter().map(|&(index, _)| panel.series()[index].clone()).collect());
        page.note("the series aren't summed, since nothing shows that they add up; group them by \"total\" if they do");
        (outlook.panel, outlook.only) = (&alone, Some(first.name.clone()));
        outlook.add_to(page, &subjects)
    }

    /// A page that needs no other file, and runs no script.
    pub fn to_html(&self) -> Result<String> {
        let (mut page, panel, count) = (
            Page::default(),
            self.forecast_items.panel,
            self.forecast_items.shown().series().len(),
        );
        let options = match &self.topic {
            Topic::Forecast(options) => options,
            Topic::Backtest(backtest, _) => &backtest.options.predict,
            _ => &PredictOptions::default(),
        };
        let (mut chosen, target) = (self.chosen()?, Target::of(panel, options));
        self.warnings.iter().for_each(|warning| page.warn(warning));
        panel.reading.warnings.iter().for_each(|warning| page.warn(warning));
        panel.reading.notes.iter().for_each(|note| page.note(note));
        let kind = match &self.topic {
            Topic::Training => "Training on",
            Topic::Forecast(options) => {
                self.add_outlook(&mut page, &target, options, &chosen)?;
                // A lone series or group has been drawn.
                chosen.truncate(if count > 1 { MOST_NAMED } else { 0 });
                "Forecast of"
            }
            Topic::Backtest(backtest, evaluation) => {
                scores::add_to(&mut page, backtest, evaluation)?;
                "Forecast accuracy for"
            }
            &Topic::Anomalies(found, rate) => {
                self.predictor
                    .anomaly_warnings(panel)
                    .iter()
                    .for_each(|warning| page.warn(warning));
                anomalies::add_to(&mut page, panel, found, rate);
                "Anomalies in"
            }
        };
        if !chosen.is_empty() {
            let which = match self.topic {
                _ if !self.items.is_empty() => "The chosen series",
                Topic::Anomalies(..) => "The series with the least likely values",
                _ => "The largest series",
            };
            page.heading(if chosen.len() < count { which } else { "The series" });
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
        self.add_model(&mut page);
        page.heading("The data, as it was understood");
        let facts =
            panel.overview().into_iter().filter(|(label, _)| !["note", "warning"].contains(label));
        page.table("", &[], facts.map(|(label, text)| vec![label.to_owned(), text]));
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
        let source = if self.name.is_empty() { String::new() } else { format!("{}: ", self.name) };
        let ahead = if let Topic::Anomalies(..) = self.topic {
            String::new()
        } else {
            format!(", and {horizon} steps ahead")
        };
        Ok(page.finish(
            &format!("{kind} {}", target.name),
            &format!("{source}{series} series at frequency {freq}, up to {last}{ahead}"),
        ))
    }

    fn add_model(&self, page: &mut Page) {
        let percent = |share: f64| format!("{:.0}%", 100.0 * share);
        page.heading("What the forecast rests on");
        page.paragraph("", "Each member draws a share of the possible futures. Its loss (wql) is on data that was kept from training, and lower is better.");
        let member = |own: &WeightedMember| {
            vec![own.name.to_string(), percent(own.weight), number(own.wql.unwrap_or(f64::NAN))]
        };
        page.table(
            "figures",
            &["Member", "Weight", "Loss"],
            self.predictor.members().iter().map(member),
        );
        for input in self
            .predictor
            .model
            .metadata
            .schema
            .covariates
            .iter()
            .filter(|input| !input.is_trusted())
        {
            page.note(&input.why_unused());
        }
        let trust = self.predictor.trust();
        if !trust.is_empty() {
            page.paragraph(
                "",
                "An input is used only as far as the history shows that it matters.",
            );
            page.table(
                "figures",
                &["Input", "Trust"],
                trust.into_iter().map(|(name, trust)| vec![name.to_owned(), percent(trust)]),
            );
        }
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
