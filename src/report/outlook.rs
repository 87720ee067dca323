//! The lead of a forecast's report: the total beside last year, its periods, and what drives it.

use std::ops::Range;

use super::chart::{Chart, GREY, Layer};
use super::fan::Fan;
use super::page::{Page, number};
use crate::error::Result;
use crate::forecast::Forecast;
use crate::panel::{Panel, Series};
use crate::predict::{Items, OnError, PredictOptions, Predictor};
use crate::time::{DAY, Time, Unit, WEEK};

const MOST_PERIODS: usize = 14;
const MOST_DRIVERS: usize = 10;
/// Effects share their draws and are summed, so a few paths are enough.
const PATHS_OF_EFFECTS: usize = 32;

/// The steps in a year; 52 weeks of them below monthly steps, so that weekdays match.
fn steps_in_year(total: &Series) -> Option<usize> {
    let freq = total.timeline.freq;
    match freq.unit {
        Unit::Month => (12 % freq.count == 0).then_some(12 / freq.count as usize),
        _ => freq.steps_in(52 * WEEK),
    }
}

/// The sum of so many `steps` from `back` steps before the end; NaN if any is missing.
fn earlier(total: &Series, back: usize, steps: Range<usize>) -> f64 {
    let first = total.values.len().checked_sub(back);
    first
        .and_then(|first| total.values.get(first + steps.start..first + steps.end))
        .map_or(f64::NAN, |own| own.iter().sum())
}

/// The mean of the sum of `steps`, and its 80% interval in words.
fn summed(forecast: &Forecast, steps: Range<usize>) -> Result<(f64, String)> {
    let (sums, last) = (forecast.summed_where(|step| steps.contains(&step)), steps.end - 1);
    let [low, high] = [sums.quantile(0.1)?[last], sums.quantile(0.9)?[last]].map(number);
    Ok((sums.mean()[last], format!("{low} to {high}")))
}

fn change(now: f64, then: f64) -> String {
    if then > 0.0 { format!("{:+.1}%", 100.0 * (now / then - 1.0)) } else { "–".to_owned() }
}

/// All series as one, and its forecast.
struct Total<'a> {
    history: &'a Series,
    forecast: Forecast,
    times: Vec<Time>,
}

impl Total<'_> {
    fn period(&self, steps: Range<usize>) -> String {
        match &self.times[steps] {
            [first, .., last] => format!("{} to {}", first.brief(), last.brief()),
            times => times[0].brief().to_string(),
        }
    }

    fn last_year(&self, steps: Range<usize>) -> f64 {
        steps_in_year(self.history).map_or(f64::NAN, |year| earlier(self.history, year, steps))
    }

    /// The mean over the whole horizon, and the sentences that say it.
    fn lead(&self) -> Result<(f64, String)> {
        let horizon = self.times.len();
        let (mean, interval) = summed(&self.forecast, 0..horizon)?;
        let comparison =
            match (self.last_year(0..horizon), earlier(self.history, horizon, 0..horizon)) {
                (then, _) if !then.is_nan() => {
                    format!(
                        " Last year it was {}, so that is {}.",
                        number(then),
                        change(mean, then)
                    )
                }
                (_, then) if !then.is_nan() => format!(
                    " The data doesn't have last year; the last {horizon} steps came to {}.",
                    number(then)
                ),
                _ => String::new(),
            };
        let (period, total) = (self.period(0..horizon), number(mean));
        let lead = format!(
            "The total from {period} is forecast at {total}, and with 80% certainty at {interval}.{comparison}"
        );
        Ok((mean, lead))
    }

    fn chart(&self, predictor: &Predictor, panel: &Panel) -> Result<Chart> {
        let first = &panel.series()[0];
        let title = if panel.series().len() > 1 { "Total".to_owned() } else { first.name(0) };
        let mut chart = Fan { series: self.history, marked_by: first, predictor, panel }
            .chart(title, std::slice::from_ref(&self.forecast))?;
        if !self.last_year(0..1).is_nan() {
            let point =
                |step| ((self.forecast.origin() + step) as f64, self.last_year(step..step + 1));
            chart.layers.push(Layer::line("last year", GREY, (0..self.times.len()).map(point)));
        }
        Ok(chart)
    }

    /// A row for each step, day or week, whichever is the first to keep the table short.
    fn periods(&self) -> Result<Vec<Vec<String>>> {
        let (horizon, freq) = (self.times.len(), self.history.timeline.freq);
        let seasons = [DAY, WEEK].into_iter().filter_map(|length| freq.steps_in(length));
        let length = [1]
            .into_iter()
            .chain(seasons)
            .find(|length| horizon <= length * MOST_PERIODS)
            .unwrap_or(horizon.div_ceil(MOST_PERIODS));
        let row = |first: usize| {
            let steps = first..horizon.min(first + length);
            let (mean, interval) = summed(&self.forecast, steps.clone())?;
            let then = self.last_year(steps.clone());
            Ok(vec![self.period(steps), number(mean), interval, number(then), change(mean, then)])
        };
        (0..horizon).step_by(length).map(row).collect()
    }
}

/// Adds nothing where no series can be forecast. The page has the `warnings` already.
pub(super) fn add_to(
    page: &mut Page,
    predictor: &Predictor,
    panel: &Panel,
    options: &PredictOptions,
    warnings: &[String],
) -> Result<()> {
    let options = PredictOptions {
        group_by: vec!["total".to_owned()],
        on_error: OnError::Skip,
        ..options.clone()
    };
    let items = Items::new(panel, &options.group_by)?;
    let Some(Ok((forecast, _))) = predictor.outcomes(&items, items.at_ends(), &options)?.next()
    else {
        return Ok(());
    };
    let total = Total { history: &items.shown().series()[0], times: forecast.times(), forecast };
    let (mean, lead) = total.lead()?;
    page.paragraph("lead", &lead);
    let doubts = items.warnings(&predictor.model.metadata, total.times.len(), true);
    for doubt in doubts.iter().filter(|doubt| !warnings.contains(&doubt.message)) {
        page.paragraph("quiet", &format!("On the total: {doubt}."));
    }
    page.charts(&[total.chart(predictor, panel)?])?;
    page.heading("The next periods");
    page.table(
        "figures",
        &["", "Forecast", "80% interval", "Last year", "Change"],
        total.periods()?,
    );
    add_drivers(page, predictor, panel, options, mean)
}

fn add_drivers(
    page: &mut Page,
    predictor: &Predictor,
    panel: &Panel,
    options: PredictOptions,
    total: f64,
) -> Result<()> {
    let options =
        PredictOptions { num_samples: options.num_samples.min(PATHS_OF_EFFECTS), ..options };
    let mut drivers = Vec::new();
    for effect in predictor.explain(panel, &options)? {
        let effect = effect?;
        // A static covariate tells series apart, and drives nothing that could change.
        if predictor
            .model
            .metadata
            .schema
            .input(&effect.input)
            .is_none_or(|input| input.role.is_dynamic())
        {
            drivers.push((effect.values.iter().sum::<f64>(), effect.input));
        }
    }
    page.heading("What drives it");
    if drivers.is_empty() {
        page.paragraph("", "No covariate, holiday or event bears on these steps, so the forecast follows from the series' own levels, trends and seasons.");
        return Ok(());
    }
    drivers.sort_by(|a, b| b.0.abs().total_cmp(&a.0.abs()));
    page.paragraph("", "Beside the series' own levels, trends and seasons, each of these moves the total by so much, against its usual value.");
    let row = |(effect, name): (f64, String)| {
        vec![
            name,
            format!("{}{}", if effect > 0.0 { "+" } else { "" }, number(effect)),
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
