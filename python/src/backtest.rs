//! Scoring: backtests, saved models, forecasts that were issued, and the search for settings.

use std::ops::ControlFlow;

use deepar::{Backtest, Config, EvaluateOptions, ForecastWriter, Report, Rows};
use pyo3::prelude::*;
use serde_json::json;

use crate::arrow::Frame;
use crate::data::{Data, Source};
use crate::job::{self, Link, Stop};
use crate::model::{self, Model};
use crate::request::Request;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Windows {
    windows: usize,
    stride: Option<usize>,
    refit: Option<usize>,
}

impl Windows {
    fn options(&self, config: &Config) -> deepar::Result<EvaluateOptions> {
        let mut options = config.evaluate_options();
        (options.windows, options.stride, options.refit) = (self.windows, self.stride, self.refit);
        config.output_options(Rows::Scored, None).check(None).map(|()| options)
    }
}

/// The scores as JSON, the forecasts, and the report.
type Scored = (String, Frame, String);

fn scored(backtest: &Backtest, config: &Config, link: &Link) -> Result<Scored, Stop> {
    let mut writer =
        ForecastWriter::in_memory(backtest.panel(), &config.output_options(Rows::Scored, None))?;
    let evaluation = backtest.evaluate_with(|forecast, actual| {
        writer.write(forecast, actual)?;
        link.check()
    })?;
    link.warn(&evaluation.warnings);
    model::warn_of_failed(&evaluation.failed, link);
    let mut report = Report::of_backtest(backtest, &evaluation);
    report.warnings = link.warnings();
    let mut scores = evaluation.scores_as_json();
    scores["failed"] = json!(evaluation.failed);
    Ok((scores.to_string(), Frame(writer.into_dataframe()?), report.to_html()?))
}

/// What isn't set is taken from `like`.
#[pyfunction]
#[pyo3(signature = (data, request, listener, windows, like = None))]
pub(crate) fn backtest(
    data: Data,
    request: Request,
    listener: &Bound<PyAny>,
    windows: Windows,
    like: Option<&Model>,
) -> PyResult<Scored> {
    let like = like.map(Model::predictor).transpose()?;
    job::run(listener, move |link| {
        let mut config = request.config;
        like.iter().try_for_each(|like| config.inherit(like))?;
        let options = windows.options(&config)?;
        options.check(config.model()?)?;
        let estimator = model::estimator(&config, None, link)?;
        let panel = data.read(&config.data, config.trainer.threads, link)?;
        let backtest = estimator
            .backtest_with(&panel, &options, |past| model::train(&estimator, past, link))?;
        scored(&backtest, &config, link)
    })
}

#[pyfunction]
pub(crate) fn evaluate(
    data: Data,
    request: Request,
    listener: &Bound<PyAny>,
    windows: Windows,
    model: &Model,
) -> PyResult<Scored> {
    model.with_panel((data, request, listener), move |call| {
        let options = windows.options(call.config)?;
        scored(
            &Backtest::new(std::slice::from_ref(call.predictor), call.panel, &options)?,
            call.config,
            call.link,
        )
    })
}

/// Gives the scores as JSON.
#[pyfunction]
pub(crate) fn score(
    issued: &Bound<PyAny>,
    data: Data,
    request: Request,
    listener: &Bound<PyAny>,
) -> PyResult<String> {
    let (issued, config) = (Source::of(issued)?, request.config);
    job::run(listener, move |link| {
        let panel = data.read(&config.data, config.trainer.threads, link)?;
        let evaluation = match issued {
            Source::Path(path) => {
                deepar::Evaluation::of_file_with(path, &panel, &config.predict_options())
            }
            Source::Frame(frame) => {
                deepar::Evaluation::of_dataframe(&frame, &panel, &config.predict_options())
            }
        }?;
        link.warn(&evaluation.warnings);
        Ok(evaluation.issued_as_json().to_string())
    })
}

/// Gives the trials as JSON.
#[pyfunction]
#[pyo3(signature = (data, request, listener, trials, windows = None, like = None))]
pub(crate) fn tune(
    data: Data,
    request: Request,
    listener: &Bound<PyAny>,
    trials: usize,
    windows: Option<usize>,
    like: Option<&Model>,
) -> PyResult<String> {
    let like = like.map(Model::predictor).transpose()?;
    job::run(listener, move |link| {
        let mut config = request.config;
        like.iter().try_for_each(|like| config.inherit(like))?;
        let (estimator, mut options) =
            (model::estimator(&config, None, link)?, config.tune_options());
        (options.trials, options.windows) = (trials, windows);
        let panel = data.read(&config.data, config.trainer.threads, link)?;
        let tuning = estimator.tune(&panel, &options, |tuning| {
            tuning.inspect(|tuning| link.progress("tuning", tuning.trials.len(), trials));
            link.check().map_or(ControlFlow::Break(()), ControlFlow::Continue)
        })?;
        Ok(config.tuning_as_json(&tuning).to_string())
    })
}
