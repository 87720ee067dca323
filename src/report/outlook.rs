//! The lead of a forecast's report: the total beside last year, its periods, and what drives it.

use std::ops::Range;

use super::chart::{GREY, Layer};
use super::fan::Fan;
use super::page::{Page, number};
use crate::error::Result;
use crate::forecast::Forecast;
use crate::panel::{Panel, Series};
use crate::predict::{OnError, PredictOptions, Predictor};
use crate::time::{DAY, Unit, WEEK};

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

/// Adds nothing where no series can be forecast.
pub(super) fn add_to(
    page: &mut Page,
    predictor: &Predictor,
    panel: &Panel,
    options: &PredictOptions,
) -> Result<()> {
    let options = PredictOptions {
        group_by: vec!["total".to_owned()],
        on_error: OnError::Skip,
        ..options.clone()
    };
    let totals = panel.totals(&options.group_by)?;
    let (total, Some(Ok(forecast))) =
        (&totals.series()[0], predictor.predict(panel, &options)?.next())
    else {
        return Ok(());
    };
    let (times, year) = (forecast.times(), steps_in_year(total));
    let (horizon, period) = (times.len(), |steps: &Range<usize>| match steps.len() {
        1 => times[steps.start].brief().to_string(),
        _ => format!("{} to {}", times[steps.start].brief(), times[steps.end - 1].brief()),
    });
    let last_year = |steps: Range<usize>| year.map_or(f64::NAN, |year| earlier(total, year, steps));
    let (mean, interval) = summed(&forecast, 0..horizon)?;
    let comparison = match (last_year(0..horizon), earlier(total, horizon, 0..horizon)) {
        (then, _) if !then.is_nan() => {
            format!(" Last year it was {}, so that is {}.", number(then), change(mean, then))
        }
        (_, then) if !then.is_nan() => format!(
            " The data doesn't have last year; the last {horizon} steps came to {}.",
            number(then)
        ),
        _ => String::new(),
    };
    page.paragraph("lead", &format!("The total from {} is forecast at {}, and with 80% certainty at {interval}.{comparison}", period(&(0..horizon)), number(mean)));
    if panel.series().len() > 1 {
        let doubts = crate::predict::Subjects::new(panel, &options.group_by)?.warnings(
            &predictor.model.description,
            horizon,
            true,
        );
        doubts.iter().for_each(|doubt| page.paragraph("quiet", &format!("On the total: {doubt}.")));
    }
    let title =
        if panel.series().len() > 1 { "Total".to_owned() } else { panel.series()[0].name(0) };
    let mut chart = Fan { series: total, marked_by: &panel.series()[0], predictor, panel }
        .chart(title, std::slice::from_ref(&forecast))?;
    if !last_year(0..1).is_nan() {
        let points =
            (0..horizon).map(|step| ((forecast.origin() + step) as f64, last_year(step..step + 1)));
        chart.layers.push(Layer::line("last year", GREY, points));
    }
    page.charts(&[chart])?;

    page.heading("The next periods");
    let seasons = [DAY, WEEK].into_iter().filter_map(|length| total.timeline.freq.steps_in(length));
    let length = [1]
        .into_iter()
        .chain(seasons)
        .find(|length| horizon <= length * MOST_PERIODS)
        .unwrap_or(horizon.div_ceil(MOST_PERIODS));
    let row = |first: usize| {
        let steps = first..horizon.min(first + length);
        let ((mean, interval), then) =
            (summed(&forecast, steps.clone())?, last_year(steps.clone()));
        Ok(vec![period(&steps), number(mean), interval, number(then), change(mean, then)])
    };
    let rows = (0..horizon).step_by(length).map(row).collect::<Result<Vec<_>>>()?;
    page.table("figures", &["", "Forecast", "80% interval", "Last year", "Change"], rows);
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
            .description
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
