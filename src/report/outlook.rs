//! The lead of a forecast's report: what is expected beside last year, its periods, and what drives it.

use std::ops::Range;

use super::chart::{Chart, GREY, Layer};
use super::fan::Fan;
use super::page::{Page, number, time};
use super::target::Target;
use crate::error::Result;
use crate::forecast::{Forecast, Reduce, Reduction};
use crate::panel::{Panel, Series, TOTAL};
use crate::predict::{Items, OnError, PredictOptions, Predictor};
use crate::time::{DAY, Period, Unit, WEEK};

const MOST_PERIODS: usize = 14;
const MOST_DRIVERS: usize = 10;
/// Effects share their draws and are summed, so a few paths are enough.
const PATHS_OF_EFFECTS: usize = 32;

fn change(now: f64, then: f64) -> String {
    if then > 0.0 { format!("{:+.1}%", 100.0 * (now / then - 1.0)) } else { "–".to_owned() }
}

fn word(reduce: Reduce) -> &'static str {
    match reduce {
        Reduce::Sum => "total",
        Reduce::Mean => "average",
        Reduce::Max => "peak",
        Reduce::Min => "low",
    }
}

/// What a stretch of steps is forecast to come to.
struct Figure {
    period: String,
    mean: f64,
    /// The 80% interval, in words.
    interval: String,
    last_year: f64,
}

impl Figure {
    fn row(&self, name: String) -> Vec<String> {
        vec![
            name,
            number(self.mean),
            self.interval.clone(),
            number(self.last_year),
            change(self.mean, self.last_year),
        ]
    }
}

/// A series or a total, and its forecast by step.
pub(super) struct Subject<'a> {
    pub(super) name: String,
    pub(super) history: &'a Series,
    pub(super) forecast: Forecast,
}

impl Subject<'_> {
    /// The values a year before `positions`, if there are all of them. Below monthly steps a year is 52
    /// weeks, so that weekdays match.
    fn last_year(&self, positions: Range<usize>) -> Option<&[f64]> {
        let freq = self.history.timeline.freq;
        let year = match freq.unit {
            Unit::Month => (12 % freq.count == 0).then_some(12 / freq.count as usize),
            _ => freq.steps_in(52 * WEEK),
        }?;
        let values =
            self.history.values.get(positions.start.checked_sub(year)?..positions.end - year)?;
        values.iter().all(|value| !value.is_nan()).then_some(values)
    }

    /// Of the steps in `span` and the values that have `begun` it.
    fn figure(&self, reduce: Reduce, span: Range<usize>, begun: &[f64]) -> Result<Figure> {
        let (reduction, origin) =
            (Reduction { reduce, ..Reduction::default() }, self.forecast.origin());
        let reduced = self.forecast.reduced(&reduction.rows(vec![span.clone()], begun, &[]));
        let positions = origin + span.start - begun.len()..origin + span.end;
        let [first, last] =
            [positions.start, positions.end - 1].map(|t| time(self.history.time_at(t)));
        let [low, high] = [reduced.quantile(0.1)?[0], reduced.quantile(0.9)?[0]].map(number);
        let of_all = |values: &[f64]| {
            reduction.rows(std::iter::once(0..values.len()).collect(), &[], &[]).of(values).next()
        };
        Ok(Figure {
            period: if first == last { first.clone() } else { format!("{first} to {last}") },
            mean: reduced.mean()[0],
            interval: format!("{low} to {high}"),
            last_year: self.last_year(positions).and_then(of_all).unwrap_or(f64::NAN),
        })
    }

    fn whole(&self, reduce: Reduce) -> Result<Figure> {
        self.figure(reduce, 0..self.forecast.times().len(), &[])
    }

    fn chart(&self, predictor: &Predictor, panel: &Panel) -> Result<Chart> {
        let (origin, fan) = (
            self.forecast.origin(),
            Fan { series: self.history, marked_by: &panel.series()[0], predictor, panel },
        );
        let mut chart = fan.chart(self.name.clone(), std::slice::from_ref(&self.forecast))?;
        let point =
            |t: usize| (t as f64, self.last_year(t..t + 1).map_or(f64::NAN, |values| values[0]));
        let points = Vec::from_iter((origin..origin + self.forecast.times().len()).map(point));
        if points.iter().any(|point| !point.1.is_nan()) {
            chart.layers.push(Layer::line("last year", GREY, points));
        }
        Ok(chart)
    }

    /// The periods that were asked for or else each step, day or week, whichever is the first to keep the
    /// table short.
    fn periods(&self, asked: Reduction, begun: &[f64]) -> Result<Vec<Figure>> {
        let (horizon, timeline) = (self.forecast.times().len(), &self.history.timeline);
        let spans = if let Some(Period::Calendar(_)) = asked.per {
            asked.spans(timeline, self.forecast.origin(), horizon)
        } else {
            let seasons =
                [DAY, WEEK].into_iter().filter_map(|length| timeline.freq.steps_in(length));
            let length =
                [1].into_iter().chain(seasons).find(|length| horizon <= length * MOST_PERIODS);
            let length = length.unwrap_or(horizon.div_ceil(MOST_PERIODS));
            (0..horizon).step_by(length).map(|first| first..horizon.min(first + length)).collect()
        };
        let figure = |span: Range<usize>| {
            self.figure(asked.reduce, span.clone(), if span.start == 0 { begun } else { &[] })
        };
        spans.into_iter().take(4 * MOST_PERIODS).map(figure).collect()
    }
}

/// The part of a report that says what is expected.
pub(super) struct Outlook<'a> {
    pub(super) predictor: &'a Predictor,
    /// The series whose total is described: all, or those of one item.
    pub(super) panel: &'a Panel,
    /// That item's name.
    pub(super) only: Option<String>,
    pub(super) target: &'a Target,
    pub(super) options: &'a PredictOptions,
}

const COLUMNS: [&str; 5] = ["", "Forecast", "80% interval", "Last year", "Change"];

impl Outlook<'_> {
    fn reduce(&self) -> Reduce {
        let usual = if self.target.adds_over_time { Reduce::Sum } else { Reduce::Mean };
        self.options.reduce.unwrap_or(usual)
    }

    /// It adds nothing where no series can be forecast. The page's caveats come after its lead, and then
    /// what is expected of the `items`.
    pub(super) fn add_to(&self, page: &mut Page, items: &[Subject]) -> Result<()> {
        let (Self { predictor, panel, target, .. }, reduce) = (self, self.reduce());
        let options = PredictOptions {
            group_by: vec![TOTAL.to_owned()],
            hierarchy: Vec::new(),
            on_error: OnError::Skip,
            ..self.options.by_step()
        };
        let all = Items::new(panel, &options)?;
        let Some(Ok(outcome)) = predictor.outcomes(&all, all.at_ends(), &options)?.next() else {
            return self.add_items(page, items);
        };
        let (history, count) = (&all.shown().series()[0], panel.series().len());
        let name = self.only.clone().unwrap_or_else(|| {
            if count > 1 { format!("All {count} series") } else { target.name.clone() }
        });
        let subject = Subject { name, history, forecast: outcome.forecast };
        let whole = subject.whole(reduce)?;
        page.lead(&self.lead(&whole, count));
        page.lead(&self.trust());
        if count > 1 {
            let doubts =
                all.warnings(&predictor.model.metadata, subject.forecast.times().len(), true);
            doubts.iter().for_each(|doubt| page.warn(doubt));
        }
        page.charts(&[subject.chart(predictor, panel)?])?;
        let asked = Reduction { reduce, ..self.options.reduction() };
        let by_period = Items { reduction: asked, ..all.clone() };
        let begun = by_period.begun(
            all.at_ends()[0],
            &predictor.model.metadata,
            subject.forecast.times().len(),
        );
        page.heading(&format!("The {} of each period", word(reduce)));
        page.table(
            "figures outlook",
            &COLUMNS,
            subject.periods(asked, &begun)?.iter().map(|own| own.row(own.period.clone())),
        );
        self.add_items(page, items)?;
        self.add_drivers(page, options, subject.whole(Reduce::Sum)?.mean)
    }

    fn lead(&self, Figure { period, mean, interval, last_year }: &Figure, count: usize) -> String {
        let which = match &self.only {
            Some(name) => format!(" for {name}, the first series below,"),
            None if count > 1 => format!(" over all {count} series"),
            None => String::new(),
        };
        let comparison = if last_year.is_nan() {
            String::new()
        } else {
            format!(
                " Last year it was {}, so that is {}.",
                number(*last_year),
                change(*mean, *last_year)
            )
        };
        let (what, name, mean) = (word(self.reduce()), &self.target.name, number(*mean));
        format!(
            "The {what} of {name}{which} from {period} is forecast at {mean}, and with 80% certainty at {interval}.{comparison}"
        )
    }

    fn trust(&self) -> String {
        match self.predictor.model.metadata.combination.typical_error {
            Some(error) => format!(
                "On recent data that was kept from training, one series' forecast of one step was off by {}% on average.",
                number(100.0 * error)
            ),
            None => "This model wasn't tried on data that was kept from training, so how far to trust it is unknown. A backtest would tell.".to_owned(),
        }
    }

    fn add_items(&self, page: &mut Page, items: &[Subject]) -> Result<()> {
        if items.len() > 1 {
            let row = |item: &Subject| Ok(item.whole(self.reduce())?.row(item.name.clone()));
            page.heading(&format!("The {} over the horizon, by series", word(self.reduce())));
            page.table(
                "figures outlook",
                &COLUMNS,
                items.iter().map(row).collect::<Result<Vec<_>>>()?,
            );
        }
        Ok(())
    }

    /// `total` is the sum of the forecast's means.
    fn add_drivers(&self, page: &mut Page, options: PredictOptions, total: f64) -> Result<()> {
        let options =
            PredictOptions { num_samples: options.num_samples.min(PATHS_OF_EFFECTS), ..options };
        let (mut drivers, mut steps) = (Vec::new(), 1.0);
        for effect in self.predictor.explain(self.panel, &options)? {
            let effect = effect?;
            steps = if self.target.adds_over_time { 1.0 } else { effect.values.len() as f64 };
            drivers.push((effect.values.iter().sum::<f64>(), effect.input));
        }
        drivers.retain(|(effect, _)| *effect != 0.0);
        page.heading("What drives it");
        if drivers.is_empty() {
            page.paragraph("", "No covariate, holiday or event bears on these steps, so the forecast follows from the series' own levels, trends and seasons.");
            return Ok(());
        }
        drivers.sort_by(|a, b| b.0.abs().total_cmp(&a.0.abs()));
        let what = if self.target.adds_over_time { "total" } else { "average" };
        page.paragraph("", &format!("Beside the series' own levels, trends and seasons, each of these moves the {what} by so much, against its usual value."));
        let row = |(effect, name): (f64, String)| {
            vec![
                name,
                format!("{}{}", if effect > 0.0 { "+" } else { "" }, number(effect / steps)),
                change(total, total - effect),
            ]
        };
        page.table(
            "figures",
            &["", "Effect", "Share"],
            drivers.into_iter().take(MOST_DRIVERS).map(row),
        );
        Ok(())
    }
}
