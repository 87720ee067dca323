//! Training without the last horizons, and scoring them.

use deepar::{Backtest, EvaluateOptions, ForecastWriter, Report, Rows};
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
        let (Request { mut config, options: predict }, mut options) =
            (request, EvaluateOptions::default());
        like.iter().try_for_each(|like| config.inherit(like))?;
        let output = config.output_options(Rows::Scored, None);
        output.check(None)?;
        (options.windows, options.stride, options.refit) =
            (windows.windows, windows.stride, windows.refit);
        (options.predict, options.quantiles) = (predict, output.quantiles.clone());
        let (held_out, estimator) =
            (options.held_out(config.model()?)?, model::estimator(&config, None, link)?);
        let panel = data.read(&config.data, config.trainer.threads, link)?;
        panel.totals(&options.predict.group_by)?;
        let models =
            held_out.map(|steps| model::train(&estimator, &panel.without_last(steps)?, link));
        let models = models.collect::<deepar::Result<Vec<_>>>()?;

        let backtest = Backtest::new(&models, &panel, &options)?;
        let mut writer = ForecastWriter::in_memory(backtest.panel(), &output)?;
        let evaluation = backtest.evaluate_with(|forecast, actual| {
            writer.write(forecast, actual)?;
            link.check()
        })?;
        link.warn(&evaluation.warnings);
        model::warn_of_failed(&evaluation.failed, link);
        let mut report = Report::of_backtest(&backtest, &evaluation);
        report.warnings.clone_from(&evaluation.warnings);
        let mut scores = evaluation.scores_as_json();
        scores["failed"] = json!(evaluation.failed);
        Ok((scores.to_string(), Frame(writer.into_dataframe()?), report.to_html()?))
    })
}
