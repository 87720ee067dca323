//! The part of a report that says how good the forecasts were.

use deepar::{Evaluation, Forecast};

use super::chart::{Axis, BLUE, Chart, GREY, Layer};
use super::page::Page;
use crate::cli::failure::Result;

const LEVELS: [f64; 11] = [0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95];
/// In the order of `Scores::named`.
const MEANINGS: [&str; 7] = [
    "The error of all quantiles, as a share of the total",
    "The median's error, beside that of repeating the last season in the history",
    "The median's error, as a share of the total",
    "The mean's error, with large misses counted more",
    "The median's percentage error, from 0 to 2",
    "The width of the 95% interval, and its misses",
    "The share of values inside the 80% interval; 0.8 is ideal",
];

/// How often the truth was no more than each quantile.
#[derive(Default)]
pub(in crate::cli) struct Calibration {
    below: [usize; LEVELS.len()],
    points: usize,
}

impl Calibration {
    pub(in crate::cli) fn add(&mut self, forecast: &Forecast, actual: &[f64]) -> Result<()> {
        self.points += actual.iter().filter(|value| !value.is_nan()).count();
        for (below, level) in self.below.iter_mut().zip(LEVELS) {
            *below += actual
                .iter()
                .zip(forecast.quantile(level)?)
                .filter(|&(actual, quantile)| *actual <= quantile)
                .count();
        }
        Ok(())
    }

    fn chart(&self) -> Chart {
        let shares = LEVELS
            .iter()
            .zip(self.below)
            .map(|(level, below)| (100.0 * level, 100.0 * below as f64 / self.points as f64));
        let layers = vec![
            Layer::line("ideal", GREY, [(0.0, 0.0), (100.0, 100.0)]),
            Layer::line("model", BLUE, shares),
        ];
        Chart {
            title: "Calibration: % of values at or below each quantile".to_owned(),
            x: Axis::around([0.0, 100.0].into_iter(), 0.0),
            layers,
        }
    }
}

pub(super) fn add_to(
    page: &mut Page,
    evaluation: &Evaluation,
    calibration: &Calibration,
) -> Result<()> {
    let (ours, naive) = (evaluation.overall.model, evaluation.overall.seasonal_naive);
    page.heading("Accuracy");
    if let (Some(error), Some(baseline), Some(coverage)) = (ours.nd, naive.nd, ours.coverage80) {
        let [error, baseline, coverage] = [error, baseline, coverage].map(|share| 100.0 * share);
        page.paragraph(
            "lead",
            &format!("The median forecast was off by {error:.1}%, against {baseline:.1}% for repeating the last season. The 80% interval held {coverage:.0}% of the values."),
        );
    }
    let shown = |score: Option<f64>| score.map_or("–".to_owned(), |score| format!("{score:.4}"));
    let rows = ours.named().zip(naive.named()).zip(MEANINGS);
    let rows = rows.map(|(((name, ours), (_, naive)), meaning)| {
        vec![name.to_owned(), shown(ours), shown(naive), meaning.to_owned()]
    });
    page.table(
        "scores",
        [["", "Model", "Seasonal naive", ""].map(String::from).to_vec()].into_iter().chain(rows),
    );

    let by_step = |score: fn(&deepar::Comparison) -> Option<f64>| {
        (1..)
            .map(f64::from)
            .zip(evaluation.steps.iter().map(move |step| 100.0 * score(step).unwrap_or(f64::NAN)))
    };
    let errors = vec![
        Layer::line("seasonal naive", GREY, by_step(|step| step.seasonal_naive.nd)),
        Layer::line("model", BLUE, by_step(|step| step.model.nd)),
    ];
    page.charts(&[Chart::counted("Error in % by steps ahead", errors), calibration.chart()])
}
