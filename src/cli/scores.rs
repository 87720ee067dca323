//! An evaluation as a table for people, and as JSON.

use deepar::{Evaluation, Scores};
use serde_json::json;

use super::console::Summary;

/// Of the windows, only the last get a line.
const WINDOWS_SHOWN: usize = 12;

fn shown(score: Option<f64>) -> String {
    score.map_or("-".to_owned(), |score| format!("{score:.5}"))
}

fn below_lines(evaluation: &Evaluation) -> impl Iterator<Item = String> {
    let line = |(level, share): &(f64, f64)| {
        format!("{:.1}% of the values were at or below the {level} quantile", 100.0 * share)
    };
    evaluation.below.iter().map(line)
}

fn scored_series(evaluation: &Evaluation) -> usize {
    evaluation.series.iter().filter(|series| series.points > 0).count()
}

/// For `evaluate` and `backtest`.
pub(super) fn describe(evaluation: &Evaluation, summary: &mut Summary) {
    let (overall, windows) = (&evaluation.overall, &evaluation.windows);
    let unscaled =
        evaluation.series.iter().filter(|own| own.points > 0 && own.model.mase.is_none()).count();
    summary.add(evaluation.scores_as_json());
    summary.add(json!({
        "seasonality": evaluation.seasonality,
        "num_series": scored_series(evaluation),
        "points": overall.points,
        "trained_points": evaluation.trained_points,
        "known_covariates": evaluation.known_covariates,
        "left_out": {
            "missing_points": evaluation.missing_points,
            "windows": evaluation.skipped_windows,
            "series_from_mase": unscaled,
        },
    }));

    let lines = &mut summary.lines;
    lines.push(format!(
        "{:<12}{:>10}{:>16}{:>20}",
        "", "model", "seasonal naive", "seasonal quantiles"
    ));
    let baselines = overall.seasonal_naive.named().zip(overall.seasonal_quantiles.named());
    for ((name, ours), ((_, naive), (_, fair))) in overall.model.named().zip(baselines) {
        lines.push(format!("{name:<12}{:>10}{:>16}{:>20}", shown(ours), shown(naive), shown(fair)));
    }
    lines.extend(below_lines(evaluation));
    for own in &windows[windows.len().saturating_sub(WINDOWS_SHOWN)..] {
        let Scores { wql, bias, coverage80, .. } = own.scores.model;
        let [wql, bias, coverage] = [wql, bias, coverage80].map(shown);
        lines.push(format!(
            "{} to {}: wql {wql}, bias {bias}, coverage80 {coverage}",
            own.first, own.last
        ));
    }
    lines.push(format!(
        "scored {} points of {} series in {} window(s), with a season of {}",
        overall.points,
        scored_series(evaluation),
        windows.len(),
        evaluation.seasonality
    ));
    let left_out = [
        (evaluation.missing_points, "missing point(s)"),
        (evaluation.skipped_windows, "window(s) with no history, or after their series ended"),
        (unscaled, "series with no seasonal change, from mase and msis"),
    ];
    let any = left_out.into_iter().filter(|&(count, _)| count > 0);
    lines.extend(any.map(|(count, what)| format!("left out: {count} {what}")));
    lines.extend(evaluation.winning_baseline());
}

/// For `score`, which has only the scores that the file's columns allow.
pub(super) fn describe_issued(evaluation: &Evaluation, summary: &mut Summary) {
    let (overall, series) = (&evaluation.overall, scored_series(evaluation));
    let mut metrics = evaluation.scores_as_json()["metrics"].take();
    metrics.as_object_mut().into_iter().for_each(|all| all.retain(|_, score| !score.is_null()));
    summary.add(json!({
        "metrics": metrics,
        "num_series": series,
        "points": overall.points,
        "left_out": {"missing_points": evaluation.missing_points},
    }));
    let defined = overall.model.named().filter(|(_, score)| score.is_some());
    summary.lines.extend(defined.map(|(name, score)| format!("{name:<12}{:>10}", shown(score))));
    summary.lines.extend(below_lines(evaluation));
    summary.lines.push(format!("scored {} points of {series} series", overall.points));
    if evaluation.missing_points > 0 {
        summary
            .lines
            .push(format!("left out: {} point(s) with no value yet", evaluation.missing_points));
    }
}
