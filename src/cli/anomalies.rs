//! `deepar anomalies`.

use std::path::Path;
use std::time::Instant;

use deepar::{AnomalyOptions, ForecastWriter, OnError, Report, Rows};
use serde_json::json;

use super::args::{AnomalyArgs, PlotFlags};
use super::console::{self, Summary};
use super::failure::{Failure, Result};
use super::{cluster, destinations, input, interrupt, report};

pub(super) fn anomalies(args: &AnomalyArgs) -> Result<()> {
    let (config, sources, plots) = (args.to_config()?, &args.run.sources, PlotFlags::default());
    let (path, console) = (config.forecast_path.as_deref(), sources.console);
    let mut options =
        AnomalyOptions::default().with_rate(args.rate).with_predict(config.predict_options());
    options.last = args.last;
    options.check()?;
    let output = config.output_options(Rows::Anomalies, None);
    destinations::check_standard_output(&config, console)?;
    destinations::check(sources, &config, None, &[("the anomalies", path)])?;
    output.check(path.filter(|_| cluster::is_first()))?;
    report::check(&plots, &config)?;
    let (predictor, data) = input::saved_model(&sources.model_folder(&config), &config, console)?;
    let mut summary = Summary::on(predictor.device());
    let panel = input::read(&config, &data, None, console, &mut summary)?;
    console.warn_all(predictor.anomaly_warnings(&panel));

    let create = || match path {
        Some(path) => ForecastWriter::create(path, &panel, &output),
        None => ForecastWriter::csv(console::Table, &panel, &output),
    };
    let (mut writer, started) = (cluster::is_first().then(create).transpose()?, Instant::now());
    let (mut kept, [mut series, mut points, mut found]) = (Vec::new(), [0; 3]);
    let failed = predictor.anomalies::<Failure>(&panel, &options, |checked| {
        writer.iter_mut().try_for_each(|writer| writer.write_checked(&checked))?;
        series += 1;
        points += checked.steps.iter().filter(|step| step.actual.is_some()).count();
        found += checked.anomalies().count();
        kept.extend(config.report_path.is_some().then_some(checked));
        interrupt::check()
    })?;
    console.device_warnings(predictor.device());
    console.warn_all(writer.map(ForecastWriter::finish).transpose()?.unwrap_or_default());
    if options.predict.on_error == OnError::Skip {
        console.list_failed(&failed, &mut summary);
    }
    summary.add_seconds("anomalies", started.elapsed());
    summary.run.forecast_seconds = Some(started.elapsed().as_secs_f64());
    summary.add(json!({
        "num_series": series, "points": points, "anomalies": found, "rate": options.rate,
        "output": path.map(Path::to_string_lossy),
    }));
    summary.lines.push(format!(
        "{found} of {points} values in {series} series are anomalies; chance alone would give {:.1}",
        options.rate * points as f64
    ));
    summary.lines.extend(path.map(|path| format!("the table is in {}", path.display())));
    report::write(
        || Report::of_anomalies(&predictor, &panel, &options, &kept),
        &plots,
        &config,
        &mut summary,
    )?;
    console.result_beside_table(&summary, path)
}
