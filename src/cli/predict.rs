//! `deepar predict` and `deepar forecast`.

use std::io;
use std::path::Path;
use std::time::Instant;

use deepar::{ForecastWriter, Panel, Predictor, Rows};
use serde_json::json;

use super::args::PredictArgs;
use super::config::Config;
use super::console::{Console, Summary};
use super::failure::{Failure, Result};
use super::outputs::Outputs;
use super::report::Findings;
use super::train::Training;
use super::{cluster, input, interrupt, progress};

pub(super) fn predict(args: &PredictArgs) -> Result<()> {
    let (config, console) = (checked_config(args, None)?, args.drawing.shared.sources.console);
    let (predictor, data) = input::saved_model(&config, console)?;
    config.predict_options().check(predictor.config())?;
    let mut summary = Summary::on(predictor.device());
    let panel = input::read(&config, &data, args.future.as_deref(), console, &mut summary)?;
    write(args, &config, &predictor, &panel, summary)
}

pub(super) fn forecast(args: &PredictArgs) -> Result<()> {
    let sources = &args.drawing.shared.sources;
    let (folder, console) = (sources.model.as_deref(), sources.console);
    let config = checked_config(args, folder)?;
    let (training, mut summary) = Training::prepare(&config, folder, console, |builder| builder)?;
    config.predict_options().check(config.model()?)?;
    let panel = input::read(&config, &config.data, args.future.as_deref(), console, &mut summary)?;
    training.estimator.check_future(&panel)?;
    args.drawing.plots.named(&panel)?;
    let predictor = training.run(&panel, &mut summary)?;
    write(args, &config, &predictor, &panel, summary)
}

fn checked_config(args: &PredictArgs, new_model: Option<&Path>) -> Result<Config> {
    let config = Config::of_drawing(&args.drawing)?;
    let forecast = config.forecast_path();
    if forecast.is_none() && args.drawing.shared.sources.console.json {
        return Err(Failure::input(
            "--json and the forecast would both go to standard output; give --output FILE",
        ));
    }
    let outputs = Outputs {
        new_model,
        forecast,
        other_table: ("the paths", args.samples.as_deref()),
        rows: Rows::Summary,
        plots: &args.drawing.plots,
    };
    outputs.check(&config, args.future.as_deref())?;
    Ok(config)
}

fn write(
    args: &PredictArgs,
    config: &Config,
    predictor: &Predictor,
    panel: &Panel,
    mut summary: Summary,
) -> Result<()> {
    let (started, console) = (Instant::now(), args.drawing.shared.sources.console);
    if !panel.series().iter().any(|series| predictor.can_forecast(series)) {
        return Err(Failure::input(format!(
            "{}: no series has an observed value; check data.target and data.missing_values",
            config.data_path()?.display()
        )));
    }
    let (path, options) = (config.forecast_path(), config.predict_options());
    args.drawing.plots.named(panel)?;
    summary.warn(console, predictor.check(panel, &options)?);
    let forecasts = predictor.predict(panel, &options)?;
    let mut writers = if cluster::is_first() { writers(args, config, panel)? } else { Vec::new() };

    let quiet = Console { quiet: console.quiet || path.is_none(), ..console };
    let bar =
        progress::bar(quiet, "series {pos}/{len} {wide_bar} {eta} left", panel.series().len());
    let mut written = 0;
    // A warning has named those that are left out.
    for (_, forecast) in
        panel.series().iter().zip(forecasts).filter(|(one, _)| predictor.can_forecast(one))
    {
        interrupt::check()?;
        let forecast = if args.cumulative { forecast?.cumulative() } else { forecast? };
        writers.iter_mut().try_for_each(|writer| writer.write(&forecast, &[]))?;
        written += 1;
        bar.inc(1);
    }
    drop(bar);
    console.device_warnings(predictor.device());
    let warnings =
        writers.into_iter().map(ForecastWriter::finish).collect::<deepar::Result<Vec<_>>>()?;
    summary.warn(console, warnings.concat());

    summary.add_seconds("predict", started.elapsed());
    summary.add(json!({"num_series": written, "forecast": path.map(Path::to_string_lossy)}));
    summary.lines.extend(
        path.map(|path| format!("the forecast of {written} series is in {}", path.display())),
    );
    let again =
        |few: &Panel| Ok(predictor.predict(few, &options)?.collect::<deepar::Result<_>>()?);
    Findings { config, predictor, panel, scores: None, forecast: Some(&again) }
        .show(&args.drawing.plots, &mut summary)?;
    if path.is_none() {
        summary.lines.iter().for_each(|line| console.status(line));
        return Ok(());
    }
    console.result(&summary)
}

fn writers(args: &PredictArgs, config: &Config, panel: &Panel) -> Result<Vec<ForecastWriter>> {
    let options = config.output_options(Rows::Summary);
    let mut writers = vec![match config.forecast_path() {
        Some(path) => ForecastWriter::create(path, panel, &options)?,
        None => ForecastWriter::csv(io::stdout(), panel, &options)?,
    }];
    if let Some(path) = &args.samples {
        writers.push(ForecastWriter::create(path, panel, &config.output_options(Rows::Samples))?);
    }
    Ok(writers)
}
