//! The part of a report that says how good the forecasts were.

use super::chart::{Axis, BLUE, Chart, GREY, Layer};
use super::page::{Page, number};
use crate::error::Result;
use crate::evaluate::{Backtest, Comparison, Evaluation, ScoredLevel};

/// In the order of `Scores::named`.
const MEANINGS: [&str; 9] = [
    "The error of all quantiles, as a share of the total",
    "The median's error, beside that of repeating the last season in the history",
    "The median's error, as a share of the total",
    "The mean's error, with large misses counted more",
    "The median's percentage error, from 0 to 2",
    "The width of the 95% interval, and its misses",
    "The share of values inside the 80% interval; 0.8 is ideal",
    "The median's error, in the data's own unit",
    "By what share the forecasts' sum was too high",
];
const MOST_DATES: usize = 4;
const MOST_FAILED: usize = 100;

pub(super) fn add_to(page: &mut Page, backtest: &Backtest, evaluation: &Evaluation) -> Result<()> {
    let Comparison { model: ours, seasonal_naive: naive, seasonal_quantiles, points } =
        evaluation.overall;
    let (windows, asked) = (&evaluation.windows, &backtest.options.predict);
    let what = match (asked.cumulative, asked.per) {
        (true, _) => "running totals".to_owned(),
        (false, Some(per)) => format!("values for each period of {per}"),
        (false, None) => "values".to_owned(),
    };
    let what = if backtest.items.groups.is_some() { what + ", of groups' totals" } else { what };
    let (first, last) = (windows[0].first.brief(), windows[windows.len() - 1].last.brief());
    let mut lead = format!(
        "{} window(s) of {} steps were scored, from {first} to {last}: {} {what}.",
        windows.len(),
        backtest.horizon,
        number(points as f64)
    );
    if let (Some(error), Some(baseline), Some(coverage)) = (ours.nd, naive.nd, ours.coverage80) {
        let [error, baseline, coverage] = [error, baseline, coverage].map(|share| 100.0 * share);
        lead += &format!(
            " The median forecast was off by {error:.1}%, against {baseline:.1}% for repeating the last season. The 80% interval held {coverage:.0}% of the values."
        );
    }
    page.lead(&lead);
    evaluation.warnings.iter().for_each(|warning| page.warn(warning));
    evaluation
        .failed
        .iter()
        .take(MOST_FAILED)
        .for_each(|own| page.warn(&format!("skipped: {}", own.message)));
    evaluation
        .left_out()
        .iter()
        .for_each(|what| page.note(&format!("the scores leave out {what}")));
    if backtest.options.gap > 0 {
        page.note(&format!(
            "the first {} step(s) of each window aren't scored",
            backtest.options.gap
        ));
    }
    evaluation.winning_baseline().iter().for_each(|sentence| page.warn(sentence));
    if !evaluation.known_covariates.is_empty() {
        let names = evaluation.known_covariates.join(", ");
        page.warn(&format!(
            "The forecasts used {names} as they turned out. If those must be forecast themselves, expect worse scores."
        ));
    }

    page.heading("Accuracy");
    let shown = |score: Option<f64>| match score {
        Some(score) if score.abs() < 100.0 => format!("{score:.4}"),
        other => number(other.unwrap_or(f64::NAN)),
    };
    let rows = ours.named().zip(naive.named().zip(seasonal_quantiles.named())).zip(MEANINGS);
    let rows = rows.map(|(((name, ours), (naive, quantiles)), meaning)| {
        vec![name.to_owned(), shown(ours), shown(naive.1), shown(quantiles.1), meaning.to_owned()]
    });
    page.table("figures scores", &["", "Model", "Seasonal naive", "Seasonal quantiles", ""], rows);
    if !evaluation.levels.is_empty() {
        let row = |own: &ScoredLevel| {
            let (ours, naive) = (own.scores.model, own.scores.seasonal_naive);
            vec![own.level.clone(), shown(ours.wql), shown(naive.wql), shown(ours.coverage80)]
        };
        page.heading("By level");
        page.table(
            "figures",
            &["", "wql", "Seasonal naive", "coverage80"],
            evaluation.levels.iter().map(row),
        );
    }
    let mut over_time = Chart::counted(
        "Error in % over time, by window",
        errors(windows.iter().map(|own| &own.scores)),
    );
    let dates = (1..).map(f64::from).zip(windows).step_by(windows.len().div_ceil(MOST_DATES));
    over_time.x.ticks = dates
        .map(|(place, own)| (place, own.first.brief().to_string().chars().take(13).collect()))
        .collect();
    page.charts(&[
        over_time,
        Chart::counted(
            if asked.per.is_some() {
                "Error in % by periods ahead"
            } else {
                "Error in % by steps ahead"
            },
            errors(evaluation.steps.iter()),
        ),
    ])?;
    add_calibration(page, evaluation)
}

fn errors<'a>(all: impl Iterator<Item = &'a Comparison> + Clone) -> Vec<Layer> {
    let line = |name, colour, score: fn(&Comparison) -> Option<f64>| {
        Layer::line(
            name,
            colour,
            (1..).map(f64::from).zip(all.clone().map(|own| 100.0 * score(own).unwrap_or(f64::NAN))),
        )
    };
    vec![
        line("seasonal naive", GREY, |own| own.seasonal_naive.nd),
        line("model", BLUE, |own| own.model.nd),
    ]
}

fn add_calibration(page: &mut Page, evaluation: &Evaluation) -> Result<()> {
    let mut shares = [&evaluation.calibration[..], &evaluation.below].concat();
    shares.sort_by(|a, b| a.0.total_cmp(&b.0));
    shares.dedup();
    page.heading("Calibration");
    page.paragraph("", "A quantile should have its own share of the values at or below it. Counts that are often zero have more.");
    let is_shown = |own: &&(f64, f64)| {
        !(0.15..0.85).contains(&own.0) || own.0 == 0.5 || evaluation.below.contains(own)
    };
    let row = |&(level, share): &(f64, f64)| {
        vec![format!("{}%", (1e4 * level).round() / 100.0), format!("{:.1}%", 100.0 * share)]
    };
    page.table(
        "figures",
        &["Quantile", "Values at or below it"],
        shares.iter().filter(is_shown).map(row),
    );
    let layers = vec![
        Layer::line("ideal", GREY, [(0.0, 0.0), (100.0, 100.0)]),
        Layer::line(
            "model",
            BLUE,
            shares.iter().map(|(level, share)| (100.0 * level, 100.0 * share)),
        ),
    ];
    let x = Axis::around([0.0, 100.0].into_iter(), 0.0);
    page.charts(&[Chart {
        title: "% of values at or below each quantile".to_owned(),
        x,
        layers,
        marks: Vec::new(),
    }])
}
