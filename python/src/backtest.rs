//! Training without the last horizons, and scoring them.

use deepar::{EvaluateOptions, ForecastWriter, Report, Rows};
use pyo3::prelude::*;
use serde_json::json;

use crate::arrow::Frame;
use crate::data::Data;
use crate::job;
use crate::model::{self, Model};
use crate::request::Request;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Windows {
    windows: usize,
    stride: Option<usize>,
    refit: Option<usize>,
}

/// Gives the scores as JSON, the forecasts, and the report. What isn't set is taken from `like`.
#[pyfunction]
#[pyo3(signature = (data, request, listener, windows, like = None))]
pub(crate) fn backtest(
    data: Data,
    request: Request,
    listener: &Bound<PyAny>,
    windows: Windows,
    like: Option<&Model>,
) -> PyResult<(String, Frame, String)> {
    let like = like.map(Model::predictor).transpose()?;
    job::run(listener, move |link| {
        let Request { mut config, options: predict } = request;
        like.iter().try_for_each(|like| config.inherit(like))?;
        let output = config.output_options(Rows::Scored, None);
        output.check(None)?;
        let mut options = EvaluateOptions::default()
            .with_predict(predict)
            .with_quantiles(output.quantiles.clone());
        (options.windows, options.stride, options.refit) =
            (windows.windows, windows.stride, windows.refit);
        options.check(config.model()?)?;
        let estimator = model::estimator(&config, None, link)?;
        let panel = data.read(&config.data, config.trainer.threads, link)?;
        let backtest = estimator
            .backtest_with(&panel, &options, |past| model::train(&estimator, past, link))?;
        let mut writer = ForecastWriter::in_memory(backtest.panel(), &output)?;
        let evaluation = backtest.evaluate_with(|forecast, actual| {
            writer.write(forecast, actual)?;
            link.check()
        })?;
        link.warn(&evaluation.warnings);
        model::warn_of_failed(&evaluation.failed, link);
        let mut report = Report::of_backtest(&backtest, &evaluation);
        report.warnings = evaluation.warnings.iter().map(ToString::to_string).collect();
        let mut scores = evaluation.scores_as_json();
        scores["failed"] = json!(evaluation.failed);
        Ok((scores.to_string(), Frame(writer.into_dataframe()?), report.to_html()?))
    })
}
