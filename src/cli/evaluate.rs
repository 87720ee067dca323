//! `deepar evaluate` and `deepar backtest`.

use std::path::Path;
use std::time::Instant;

use deepar::{EvaluateOptions, Evaluation, ForecastWriter, Panel, Predictor, Rows};
use serde_json::json;

use super::args::EvaluateArgs;
use super::config::Config;
use super::console::{self, Summary};
use super::failure::Result;
use super::outputs::Outputs;
use super::report::{Calibration, Findings};
use super::train::Training;
use super::{cluster, input, interrupt};

pub(super) fn evaluate(args: &EvaluateArgs) -> Result<()> {
    let ((config, options), console) = (checked(args, None)?, args.drawing.shared.sources.console);
    let (predictor, data) = input::saved_model(&config, console)?;
    options.check(predictor.config())?;
    let mut summary = Summary::on(predictor.device());
    let panel = input::read(&config, &data, None, console, &mut summary)?;
    score(args, (&config, &options), &predictor, &panel, summary)
}

pub(super) fn backtest(args: &EvaluateArgs) -> Result<()> {
    let sources = &args.drawing.shared.sources;
    let (folder, console) = (sources.model.as_deref(), sources.console);
    let (config, options) = checked(args, folder)?;
    let (training, mut summary) = Training::prepare(&config, folder, console, |builder| builder)?;
    let held_out = options.check(config.model()?)?;
    let panel = input::read(&config, &config.data, None, console, &mut summary)?;
    args.drawing.plots.named(&panel)?;
    let predictor = training.run(&panel.without_last(held_out)?, &mut summary)?;
    score(args, (&config, &options), &predictor, &panel, summary)
}

/// Only flags name outputs here, so that a test can't replace what is in production.
fn checked(args: &EvaluateArgs, new_model: Option<&Path>) -> Result<(Config, EvaluateOptions)> {
    let config = Config::of_drawing(&args.drawing)?;
    let outputs = Outputs {
        new_model,
        forecast: args.drawing.output.as_deref(),
        other_table: ("the scores", args.scores.as_deref()),
        rows: Rows::Scored,
        plots: &args.drawing.plots,
    };
    outputs.check(&config, None)?;

    let mut options = EvaluateOptions::default();
    options.windows = args.windows;
    options.stride = args.stride;
    options.seasonality = args.seasonality;
    options.predict = config.predict_options();
    Ok((config, options))
}

fn score(
    args: &EvaluateArgs,
    (config, options): (&Config, &EvaluateOptions),
    predictor: &Predictor,
    panel: &Panel,
    mut summary: Summary,
) -> Result<()> {
    let (started, console) = (Instant::now(), args.drawing.shared.sources.console);
    let output = config.output_options(Rows::Scored);
    let create = |path| ForecastWriter::create(path, panel, &output);
    let mut writer =
        args.drawing.output.as_ref().filter(|_| cluster::is_first()).map(create).transpose()?;
    let mut calibration = config.report_path().map(|_| Calibration::default());
    let evaluation = predictor.evaluate_with(panel, options, |forecast, actual| {
        calibration.iter_mut().try_for_each(|calibration| calibration.add(forecast, actual))?;
        writer.iter_mut().try_for_each(|writer| writer.write(forecast, actual))?;
        interrupt::check()
    })?;
    let mut warnings = writer.map(ForecastWriter::finish).transpose()?.unwrap_or_default();
    if let Some(path) = args.scores.as_ref().filter(|_| cluster::is_first()) {
        warnings.extend(evaluation.write(path, panel, &output)?);
    }

    console.device_warnings(predictor.device());
    if evaluation.trained_points > 0 {
        warnings.push(format!(
            "the model was trained on {} of the {} points that were scored, so the scores flatter it; \
             deepar backtest holds them out",
            evaluation.trained_points, evaluation.overall.points
        ));
    }
    if !evaluation.known_covariates.is_empty() {
        warnings.push(format!(
            "the covariates {} were treated as known over each horizon; if they must be forecast themselves, expect worse scores",
            console::names(&evaluation.known_covariates)
        ));
    }
    summary.warn(console, warnings);
    summary.add_seconds("evaluate", started.elapsed());
    describe(&evaluation, &mut summary);
    let again = |few: &Panel| {
        let mut forecasts = Vec::new();
        predictor.evaluate_with(few, options, |forecast, _| {
            forecasts.push(forecast.clone());
            interrupt::check()
        })?;
        Ok(forecasts)
    };
    let calibration = calibration.unwrap_or_default();
    Findings {
        config,
        predictor,
        panel,
        scores: Some((&evaluation, &calibration)),
        forecast: Some(&again),
    }
    .show(&args.drawing.plots, &mut summary)?;
    console.result(&summary)
}

fn describe(evaluation: &Evaluation, summary: &mut Summary) {
    let overall = &evaluation.overall;
    let scored = || evaluation.series.iter().filter(|series| series.points > 0);
    let unscaled = scored().filter(|series| series.model.mase.is_none()).count();
    summary.add(json!({
        "metrics": overall.model,
        "seasonal_naive": overall.seasonal_naive,
        "seasonality": evaluation.seasonality,
        "num_series": scored().count(),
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
    lines.push(format!("{:<12}{:>10}{:>16}", "", "model", "seasonal naive"));
    let shown = |score: Option<f64>| score.map_or("-".to_owned(), |score| format!("{score:.5}"));
    for ((name, ours), (_, naive)) in overall.model.named().zip(overall.seasonal_naive.named()) {
        lines.push(format!("{name:<12}{:>10}{:>16}", shown(ours), shown(naive)));
    }
    lines.push(format!(
        "scored {} points of {} series, with a season of {}",
        overall.points,
        scored().count(),
        evaluation.seasonality
    ));
    let left_out = [
        (evaluation.missing_points, "missing point(s)"),
        (evaluation.skipped_windows, "window(s) with no history"),
        (unscaled, "series with no seasonal change, from mase and msis"),
    ];
    let any = left_out.into_iter().filter(|&(count, _)| count > 0);
    lines.extend(any.map(|(count, what)| format!("left out: {count} {what}")));
}
