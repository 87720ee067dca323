//! What scoring came to.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::scores::Scores;
use crate::predict::FailedSeries;
use crate::time::Time;
use crate::warning::Warning;

/// The model's scores beside the baselines', over the same points.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Comparison {
    /// The model's scores.
    pub model: Scores,
    /// The scores of repeating the last season.
    pub seasonal_naive: Scores,
    /// The scores of the quantiles of the same step in recent seasons. Unlike seasonal naive it has
    /// intervals, so its `wql` is a fair one to beat.
    pub seasonal_quantiles: Scores,
    /// The observed points that were scored.
    pub points: usize,
}

/// One window of all series.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ScoredWindow {
    /// The earliest time that was forecast.
    pub first: Time,
    /// The latest.
    pub last: Time,
    /// Over its points.
    pub scores: Comparison,
    /// As [`Evaluation::below`].
    pub below: Vec<(f64, f64)>,
}

/// One level of a hierarchy.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ScoredLevel {
    /// `total`, a column's name, or `series`.
    pub level: String,
    /// Over its points.
    pub scores: Comparison,
}

/// The outcome of [`Predictor::evaluate`](crate::Predictor::evaluate).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// Over all series.
    pub overall: Comparison,
    /// For each series or group, in the panel's order.
    pub series: Vec<Comparison>,
    /// For each step of the horizon, or each of its periods.
    pub steps: Vec<Comparison>,
    /// From the earliest window to the latest.
    pub windows: Vec<ScoredWindow>,
    /// For a hierarchy, from the total down to the series.
    #[serde(default)]
    pub levels: Vec<ScoredLevel>,
    /// Each level that was asked for, with the share of values at or below that quantile.
    pub below: Vec<(f64, f64)>,
    /// The season that was used.
    pub seasonality: usize,
    /// The points left out because their value is missing.
    pub missing_points: usize,
    /// The windows left out because nothing is observed before them, or the series had ended.
    pub skipped_windows: usize,
    /// The points left out because the model was trained on them.
    pub trained_points: usize,
    /// The dynamic covariates, whose true values the forecasts were given.
    pub known_covariates: Vec<String>,
    /// The series that were skipped, under [`OnError::Skip`](crate::OnError::Skip).
    pub failed: Vec<FailedSeries>,
    /// What a person should know before trusting the scores.
    pub warnings: Vec<Warning>,
    /// As `below`, for the levels that the scores use.
    pub(crate) calibration: Vec<(f64, f64)>,
}

fn metrics(scores: &Scores, below: &[(f64, f64)]) -> Value {
    let mut metrics = json!(scores);
    metrics["below"] = below.iter().map(|&(level, share)| (level.to_string(), share)).collect();
    metrics
}

impl Evaluation {
    /// The model's `metrics`, each baseline's, the model's `by_window`, and for a hierarchy `by_level`.
    pub fn scores_as_json(&self) -> Value {
        let window = |window: &ScoredWindow| {
            json!({
                "first": window.first.to_string(),
                "last": window.last.to_string(),
                "metrics": metrics(&window.scores.model, &window.below),
            })
        };
        let level = |ScoredLevel { level, scores }: &ScoredLevel| {
            json!({
                "level": level,
                "metrics": scores.model,
                "seasonal_naive": scores.seasonal_naive,
                "seasonal_quantiles": scores.seasonal_quantiles,
                "points": scores.points,
            })
        };
        let mut scores = json!({
            "metrics": metrics(&self.overall.model, &self.below),
            "seasonal_naive": self.overall.seasonal_naive,
            "seasonal_quantiles": self.overall.seasonal_quantiles,
            "by_window": self.windows.iter().map(window).collect::<Value>(),
        });
        if !self.levels.is_empty() {
            scores["by_level"] = self.levels.iter().map(level).collect();
        }
        scores
    }

    /// For a forecast that was issued earlier: the `metrics` that its columns allow, the `points` and the
    /// `num_series` that were scored, what was `left_out`, and for a hierarchy `by_level`.
    pub fn issued_as_json(&self) -> Value {
        let defined = |mut metrics: Value| {
            metrics
                .as_object_mut()
                .into_iter()
                .for_each(|all| all.retain(|_, score| !score.is_null()));
            metrics
        };
        let level = |ScoredLevel { level, scores }: &ScoredLevel| json!({"level": level, "metrics": defined(json!(scores.model)), "points": scores.points});
        let mut scores = json!({
            "metrics": defined(metrics(&self.overall.model, &self.below)),
            "num_series": self.series.iter().filter(|series| series.points > 0).count(),
            "points": self.overall.points,
            "left_out": {"missing_points": self.missing_points},
        });
        if !self.levels.is_empty() {
            scores["by_level"] = self.levels.iter().map(level).collect();
        }
        scores
    }

    /// What the scores leave out, in words.
    pub fn left_out(&self) -> Vec<String> {
        let unscaled = self.series.iter().filter(|own| own.points > 0 && own.model.mase.is_none());
        let all = [
            (self.missing_points, "missing point(s)"),
            (self.skipped_windows, "window(s) with no history, or after their series ended"),
            (unscaled.count(), "series with no seasonal change, from mase and msis"),
        ];
        all.into_iter()
            .filter(|&(count, _)| count > 0)
            .map(|(count, what)| format!("{count} {what}"))
            .collect()
    }

    /// A sentence that says so, if a baseline has a better `wql` than the model.
    pub fn winning_baseline(&self) -> Option<String> {
        let Comparison { model, seasonal_naive, seasonal_quantiles, .. } = self.overall;
        let baselines = [
            ("seasonal naive, which repeats the last season", seasonal_naive.wql?),
            (
                "seasonal quantiles, which takes the same step of recent seasons",
                seasonal_quantiles.wql?,
            ),
        ];
        let (ours, (name, theirs)) =
            (model.wql?, baselines.into_iter().min_by(|a, b| a.1.total_cmp(&b.1))?);
        (theirs < ours).then(|| format!("The baseline {name}, beats the model here: its wql is {theirs:.4}, against {ours:.4}."))
    }
}
