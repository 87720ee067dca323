//! The part of a report that shows anomalies.

use plotters::style::Color;

use super::chart::{BLUE, Chart, INK, Layer, RED};
use super::fan::time_axis;
use super::page::{Page, number, time};
use crate::forecast::{CheckedSeries, CheckedStep};
use crate::panel::Panel;

const MOST_LISTED: usize = 20;
/// Of a long stretch, so many steps around its latest anomaly are drawn.
const MOST_STEPS: usize = 400;

/// Every anomaly with its series, the least likely first.
pub(super) fn ranked(all: &[CheckedSeries]) -> Vec<(&CheckedSeries, &CheckedStep)> {
    let mut found = Vec::from_iter(
        all.iter().flat_map(|series| series.anomalies().map(move |step| (series, step))),
    );
    found.sort_by(|a, b| a.1.tail.unwrap_or(1.0).total_cmp(&b.1.tail.unwrap_or(1.0)));
    found
}

pub(super) fn add_to(page: &mut Page, panel: &Panel, all: &[CheckedSeries], rate: f64) {
    let (found, steps) = (ranked(all), all.iter().flat_map(|series| &series.steps));
    let points = steps.filter(|step| step.actual.is_some()).count() as f64;
    page.lead(&format!(
        "{} of the last {} values lay outside what was expected of them a step before. Chance alone would give about {}.",
        number(found.len() as f64),
        number(points),
        number(rate * points)
    ));
    if found.is_empty() {
        return;
    }
    page.heading(if found.len() > MOST_LISTED {
        "The least likely anomalies"
    } else {
        "The anomalies"
    });
    let row = |&(series, step): &(&CheckedSeries, &CheckedStep)| {
        let (index, time) = (series.item.index, time(step.time));
        let name = if panel.series().len() > 1 {
            format!("{}, {time}", panel.series()[index].name(index))
        } else {
            time
        };
        let expected = format!("{} to {}", number(step.low), number(step.high));
        vec![name, number(step.actual.unwrap_or(f64::NAN)), expected]
    };
    page.table("figures", &["", "Value", "Expected"], found.iter().take(MOST_LISTED).map(row));
}

pub(super) fn chart(
    panel: &Panel,
    CheckedSeries { item, steps }: &CheckedSeries,
    title: String,
) -> Chart {
    let latest = steps.iter().rposition(|step| step.is_anomaly).unwrap_or(steps.len());
    let end = (latest + MOST_STEPS / 4).max(MOST_STEPS).min(steps.len());
    let first = end.saturating_sub(MOST_STEPS);
    let shown = || (item.origin + first..).map(|t| t as f64).zip(&steps[first..end]);
    let along =
        |value: fn(&CheckedStep) -> f64| Vec::from_iter(shown().map(|(x, step)| (x, value(step))));
    // A gap after each makes it a dot.
    let dots = shown()
        .filter(|(_, step)| step.is_anomaly)
        .flat_map(|(x, step)| [(x, step.actual.unwrap_or(f64::NAN)), (x, f64::NAN)]);
    let layers = vec![
        Layer {
            name: "expected",
            colour: BLUE.mix(0.25),
            points: along(|step| step.low),
            upper: along(|step| step.high),
        },
        Layer::line("actual", INK, along(|step| step.actual.unwrap_or(f64::NAN))),
        Layer::line("anomaly", RED, dots),
    ];
    let x = time_axis(&panel.series()[item.index], item.origin + first, item.origin + end);
    Chart { title, x, layers, marks: Vec::new() }
}
