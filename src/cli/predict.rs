//! `deepar predict` and `deepar forecast`.

use std::path::Path;
use std::time::Instant;

use deepar::{
    Config, ForecastWriter, ModelConfig, OnError, Panel, PredictOptions, Predictor, Report, Rows,
};
use serde_json::json;

use super::args::PredictArgs;
use super::console::{self, Console, Summary};
use super::failure::{Failure, Result};
use super::train::Training;
use super::{cluster, destinations, input, interrupt, progress, report};

pub(super) fn predict(args: &PredictArgs) -> Result<()> {
    let (job, sources) = (Job::checked(args, None)?, &args.forecast.run.sources);
    let (predictor, data) =
        input::saved_model(&sources.model_folder(&job.config), &job.config, job.console)?;
    job.options.check(predictor.config())?;
    let mut summary = Summary::on(predictor.device());
    let panel = input::read(&job.config, &data, args.future.as_deref(), job.console, &mut summary)?;
    job.run(&predictor, &panel, &*job.shown(&panel, predictor.config())?, summary)
}

pub(super) fn forecast(args: &PredictArgs) -> Result<()> {
    let folder = args.forecast.run.sources.model.as_deref();
    let job @ Job { config, options, console, .. } = &Job::checked(args, folder)?;
    let (training, mut summary) = Training::prepare(config, folder, *console, |builder| builder)?;
    options.check(config.model()?)?;
    let panel = input::read(config, &config.data, args.future.as_deref(), *console, &mut summary)?;
    if options.on_error == OnError::Stop {
        training.estimator.check_future(&panel)?;
    }
    let shown = job.shown(&panel, config.model()?)?;
    let predictor = training.run(&panel, &mut summary)?;
    job.run(&predictor, &panel, &shown, summary)
}

/// A prediction whose settings and destinations have been checked.
struct Job<'a> {
    args: &'a PredictArgs,
    config: Config,
    options: PredictOptions,
    console: Console,
}

impl<'a> Job<'a> {
    fn checked(args: &'a PredictArgs, new_model: Option<&Path>) -> Result<Self> {
        let (config, console) = (args.forecast.to_config(None)?, args.forecast.run.sources.console);
        destinations::check_standard_output(&config, console)?;
        let tables = [
            ("the forecast", config.forecast_path.as_deref()),
            ("the paths", args.samples.as_deref()),
        ];
        destinations::check_forecast(
            &args.forecast,
            &config,
            (new_model, args.future.as_deref()),
            tables,
        )?;
        Ok(Self { args, options: config.predict_options(), config, console })
    }

    /// The series or groups that get rows.
    fn shown<'p>(
        &self,
        panel: &'p Panel,
        model: &ModelConfig,
    ) -> Result<std::borrow::Cow<'p, Panel>> {
        let shown = self.options.items(panel)?;
        self.options.notes(panel, model)?.iter().for_each(|note| self.console.note(note));
        report::check_items(&self.args.forecast.plots, &shown)?;
        Ok(shown)
    }

    fn run(
        &self,
        predictor: &Predictor,
        panel: &Panel,
        shown: &Panel,
        mut summary: Summary,
    ) -> Result<()> {
        let (Self { args, config, options, console }, started) = (self, Instant::now());
        if !panel.series().iter().any(|series| predictor.can_forecast(series)) {
            return Err(Failure::input(format!(
                "{}: no series has an observed value; check data.target and data.missing_values",
                config.data_path()?.display()
            )));
        }
        console.warn_all(predictor.check(panel, options)?);
        let (path, mut written) = (config.forecast_path.as_deref(), 0);
        let mut writers =
            if cluster::is_first() { self.writers(predictor, shown)? } else { Vec::new() };
        let quiet = Console { quiet: console.quiet || path.is_none(), ..*console };
        let bar =
            progress::bar(quiet, "series {pos}/{len} {wide_bar} {eta} left", shown.series().len());
        let failed = predictor.predict_with(panel, options, |forecast| {
            writers.iter_mut().try_for_each(|writer| writer.write(forecast, &[]))?;
            written += 1;
            bar.inc(1);
            interrupt::check()
        })?;
        drop(bar);
        console.device_warnings(predictor.device());
        writers
            .into_iter()
            .try_for_each(|writer| writer.finish().map(|own| console.warn_all(own)))?;
        if options.on_error == OnError::Skip {
            console.list_failed(&failed, &mut summary);
        }

        summary.add_seconds("predict", started.elapsed());
        summary.run.forecast_seconds = Some(started.elapsed().as_secs_f64());
        summary.add(json!({"num_series": written, "forecast": path.map(Path::to_string_lossy)}));
        let what = if options.group_by.is_empty() && options.hierarchy.is_empty() {
            "series"
        } else {
            "group(s)"
        };
        summary.lines.extend(
            path.map(|path| format!("the forecast of {written} {what} is in {}", path.display())),
        );
        if let Some(path) = &args.forecast.explain {
            self.explain(predictor, panel, shown, path)?;
            summary.lines.push(format!("the explanation is in {}", path.display()));
        }
        report::write(
            || Report::of_forecast(predictor, panel, options),
            &args.forecast.plots,
            config,
            &mut summary,
        )?;
        console.result_beside_table(&summary, path)
    }

    fn writers(&self, predictor: &Predictor, shown: &Panel) -> Result<Vec<ForecastWriter>> {
        let options = |rows| self.config.output_options(rows, Some(predictor));
        let mut writers = vec![match &self.config.forecast_path {
            Some(path) => ForecastWriter::create(path, shown, &options(Rows::Summary))?,
            None => ForecastWriter::csv(console::Table, shown, &options(Rows::Summary))?,
        }];
        if let Some(path) = &self.args.samples {
            writers.push(ForecastWriter::create(path, shown, &options(Rows::Samples))?);
        }
        Ok(writers)
    }

    fn explain(
        &self,
        predictor: &Predictor,
        panel: &Panel,
        shown: &Panel,
        path: &Path,
    ) -> Result<()> {
        let create = || {
            ForecastWriter::create(path, shown, &self.config.output_options(Rows::Effects, None))
        };
        let (mut writer, mut is_empty) = (cluster::is_first().then(create).transpose()?, true);
        for effect in predictor.explain(panel, &self.options)? {
            let effect = effect?;
            writer.iter_mut().try_for_each(|writer| writer.write_effect(&effect))?;
            is_empty = false;
            interrupt::check()?;
        }
        if is_empty {
            self.console.warn(
                "there is nothing to explain: no covariate, holiday or event reaches these steps",
            );
        }
        self.console.warn_all(writer.map(ForecastWriter::finish).transpose()?.unwrap_or_default());
        Ok(())
    }
}
