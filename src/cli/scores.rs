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

fn briefly(Scores { wql, bias, coverage80, .. }: Scores) -> String {
    let [wql, bias, coverage] = [wql, bias, coverage80].map(shown);
    format!("wql {wql}, bias {bias}, coverage80 {coverage}")
}

fn level_lines(evaluation: &Evaluation) -> impl Iterator<Item = String> {
    evaluation
        .levels
        .iter()
        .map(|own| format!("level {:?}: {}", own.level, briefly(own.scores.model)))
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
    lines.extend(below_lines(evaluation).chain(level_lines(evaluation)));
    for own in &windows[windows.len().saturating_sub(WINDOWS_SHOWN)..] {
        lines.push(format!("{} to {}: {}", own.first, own.last, briefly(own.scores.model)));
    }
    lines.push(format!(
        "scored {} points of {} series in {} window(s), with a season of {}",
        overall.points,
        scored_series(evaluation),
        windows.len(),
        evaluation.seasonality
    ));
    lines.extend(evaluation.left_out().into_iter().map(|what| format!("left out: {what}")));
    lines.extend(evaluation.winning_baseline());
}

/// For `score`, which has only the scores that the file's columns allow.
pub(super) fn describe_issued(evaluation: &Evaluation, summary: &mut Summary) {
    let (overall, series) = (&evaluation.overall, scored_series(evaluation));
    summary.add(evaluation.issued_as_json());
    let defined = overall.model.named().filter(|(_, score)| score.is_some());
    summary.lines.extend(defined.map(|(name, score)| format!("{name:<12}{:>10}", shown(score))));
    summary.lines.extend(below_lines(evaluation).chain(level_lines(evaluation)));
    summary.lines.push(format!("scored {} points of {series} series", overall.points));
    if evaluation.missing_points > 0 {
        summary
            .lines
            .push(format!("left out: {} point(s) with no value yet", evaluation.missing_points));
    }
}
