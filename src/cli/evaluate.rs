//! `deepar evaluate`, `deepar backtest` and `deepar score`.

use std::path::Path;
use std::time::Instant;

use deepar::{
    Backtest, Config, Ctx, EvaluateOptions, Evaluation, ForecastWriter, OnError, Predictor, Report,
    Rows,
};

use super::args::{BacktestArgs, EvaluateArgs, ScoreArgs};
use super::console::{self, Summary};
use super::failure::{Failure, Result};
use super::train::Training;
use super::{cluster, destinations, input, interrupt, report, scores};

pub(super) fn evaluate(args: &EvaluateArgs) -> Result<()> {
    let ((config, options), sources) = (checked(args, None)?, &args.forecast.run.sources);
    let (predictor, data) =
        input::saved_model(&sources.model_folder(&config), &config, sources.console)?;
    options.check(predictor.config())?;
    let mut summary = Summary::on(predictor.device());
    let panel = input::read(&config, &data, None, sources.console, &mut summary)?;
    report::check_items(&args.forecast.plots, &*options.predict.items(&panel)?)?;
    run(args, &config, &options, &Backtest::new(&[predictor], &panel, &options)?, summary)
}

pub(super) fn backtest(BacktestArgs { evaluate: args, refit }: &BacktestArgs) -> Result<()> {
    let sources = &args.forecast.run.sources;
    let (folder, console) = (sources.model.as_deref(), sources.console);
    let (config, mut options) = checked(args, folder)?;
    options.refit = *refit;
    let (training, mut summary) = Training::prepare(&config, folder, console, |builder| builder)?;
    options.check(config.model()?)?;
    let panel = input::read(&config, &config.data, None, console, &mut summary)?;
    report::check_items(&args.forecast.plots, &*options.predict.items(&panel)?)?;
    let backtest = training
        .estimator
        .backtest_with(&panel, &options, |past| training.run(past, &mut summary))?;
    run(args, &config, &options, &backtest, summary)
}

pub(super) fn score(args: &ScoreArgs) -> Result<()> {
    let (config, console, mut summary) =
        (args.to_config()?, args.sources.console, Summary::default());
    let (mut options, mut data) = (config.predict_options(), config.data.clone());
    if let Some(folder) = &args.sources.model {
        let predictor = Predictor::load(folder, Ctx::Cpu)?;
        options.prediction_length = Some(options.check(predictor.config())?);
        data = config.data_for(&predictor)?;
    }
    let panel = input::read(&config, &data, None, console, &mut summary)?;
    let evaluation = Evaluation::of_file_with(&args.forecast, &panel, &options)?;
    console.warn_all(&evaluation.warnings);
    scores::describe_issued(&evaluation, &mut summary);
    console.result(&summary)
}

/// Only flags name outputs here, so that a test can't replace what is in production.
fn checked(args: &EvaluateArgs, new_model: Option<&Path>) -> Result<(Config, EvaluateOptions)> {
    let config = args.forecast.to_config(args.gap)?;
    let tables =
        [("the forecast", args.forecast.output.as_deref()), ("the scores", args.scores.as_deref())];
    destinations::check_forecast(&args.forecast, &config, (new_model, None), tables)?;
    let mut options = config.evaluate_options();
    options.windows = args.windows;
    options.stride = args.stride;
    options.seasonality = args.seasonality;
    Ok((config, options))
}

fn run(
    args: &EvaluateArgs,
    config: &Config,
    options: &EvaluateOptions,
    backtest: &Backtest,
    mut summary: Summary,
) -> Result<()> {
    let (started, flags, console) =
        (Instant::now(), &args.forecast, args.forecast.run.sources.console);
    let models = backtest.models();
    // With several models, no one id stands for all rows.
    let output = config.output_options(Rows::Scored, models.first().filter(|_| models.len() == 1));
    let create = |path| ForecastWriter::create(path, backtest.panel(), &output);
    let mut writer =
        flags.output.as_ref().filter(|_| cluster::is_first()).map(create).transpose()?;
    let evaluation = backtest.evaluate_with(|forecast, actual| {
        writer.iter_mut().try_for_each(|writer| writer.write(forecast, actual))?;
        interrupt::check()
    })?;
    console.warn_all(writer.map(ForecastWriter::finish).transpose()?.unwrap_or_default());
    if let Some(path) = args.scores.as_ref().filter(|_| cluster::is_first()) {
        console.warn_all(evaluation.write(path, backtest.panel(), &output)?);
    }
    console.device_warnings(models[0].device());
    console.warn_all(&evaluation.warnings);
    if options.predict.on_error == OnError::Skip {
        console.list_failed(&evaluation.failed, &mut summary);
    }
    if !evaluation.known_covariates.is_empty() {
        console.note(format!(
            "the covariates {} were treated as known over each horizon; if they must be forecast themselves, expect worse scores",
            console::names(&evaluation.known_covariates)
        ));
    }
    summary.add_seconds("evaluate", started.elapsed());
    summary.run.forecast_seconds = Some(started.elapsed().as_secs_f64());
    scores::describe(&evaluation, &mut summary);
    if let Some(path) = &flags.explain {
        let worths = backtest.explain::<Failure>(interrupt::check)?;
        if cluster::is_first() {
            console.warn_all(Backtest::write_worths(&worths, path, &output)?);
        }
        summary.lines.push(format!(
            "what each of {} input(s) is worth is in {}",
            worths.len(),
            path.display()
        ));
    }
    report::write(
        || Ok(Report::of_backtest(backtest, &evaluation)),
        &flags.plots,
        config,
        &mut summary,
    )?;
    console.result(&summary)
}
