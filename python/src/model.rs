//! Training, and what a trained model does.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use deepar::{
    Config, Estimator, EstimatorBuilder, Event, FailedSeries, Forecast, ForecastWriter, Panel,
    Predictor, Report, Result, Rows, TrainerBuilder, TrainerConfig,
};
use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use serde_json::json;

use crate::arrow::Frame;
use crate::data::Data;
use crate::job::{self, Link, Stop, to_exception};
use crate::request::Request;

pub(crate) fn estimator(
    config: &Config,
    parent: Option<&Predictor>,
    link: &Link,
) -> Result<Estimator> {
    let trainer = TrainerBuilder::from(config.trainer.clone()).build()?;
    let builder = EstimatorBuilder::from(config.model()?.clone()).trainer(trainer);
    let estimator = parent.into_iter().fold(builder, EstimatorBuilder::start_from).build()?;
    link.note(&format!("device: {}, because {}", estimator.device(), estimator.device().reason()));
    link.warn(estimator.device().take_warnings());
    Ok(estimator)
}

pub(crate) fn train(estimator: &Estimator, panel: &Panel, link: &Link) -> Result<Predictor> {
    let stage = format!("training on {}", estimator.device().name());
    estimator.train_with(panel, |event| {
        match event {
            Event::Progress(own) => link.progress(&stage, own.updates, own.total_updates),
            Event::Note(text) => link.note(text),
            Event::Warning(text) => link.warn([text]),
            _ => {}
        }
        link.check().map_or(ControlFlow::Break(()), ControlFlow::Continue)
    })
}

pub(crate) fn warn_of_failed(failed: &[FailedSeries], link: &Link) {
    link.warn(failed.iter().map(|own| format!("skipped: {}", own.message)));
}

/// Hands `take` each forecast, of which there are at most `count`.
fn each_forecast(
    (predictor, panel, request, link): (&Predictor, &Panel, &Request, &Link),
    count: usize,
    mut take: impl FnMut(&Forecast) -> Result<()>,
) -> Result<(), Stop> {
    let mut done = 0;
    let failed = predictor.predict_with(panel, &request.options, |forecast| {
        done += 1;
        if done % count.div_ceil(200) == 0 {
            link.progress("forecasting", done, count);
        }
        take(forecast)?;
        link.check()
    })?;
    warn_of_failed(&failed, link);
    Ok(())
}

fn add_paths(bytes: &mut Vec<u8>, forecast: &Forecast) {
    bytes.extend(forecast.samples().flatten().flat_map(|value| value.to_ne_bytes()));
}

#[pyclass(frozen)]
pub(crate) struct Model {
    /// With the process that opened it.
    predictor: Mutex<(u32, Arc<Predictor>)>,
    trainer: TrainerConfig,
}

impl Model {
    fn new(predictor: Predictor, trainer: TrainerConfig) -> Self {
        Self { predictor: Mutex::new((std::process::id(), Arc::new(predictor))), trainer }
    }

    fn open(
        py: Python,
        request: Request,
        open: impl FnOnce(deepar::Ctx) -> Result<Predictor> + Send,
    ) -> PyResult<Self> {
        let trainer = request.config.trainer;
        let predictor = py.detach(|| open(trainer.ctx.clone())?.with_threads(trainer.threads));
        Ok(Self::new(predictor.map_err(to_exception)?, trainer))
    }

    /// A forked process has none of its parent's threads or GPUs, so it opens the model again.
    pub(crate) fn predictor(&self) -> PyResult<Arc<Predictor>> {
        let mut held = self.predictor.lock().unwrap_or_else(PoisonError::into_inner);
        if held.0 != std::process::id() {
            let reopen = || {
                let (json, weights) = held.1.to_bytes()?;
                Predictor::from_bytes(&json, &weights, self.trainer.ctx.clone())?
                    .with_threads(self.trainer.threads)
            };
            let own = (std::process::id(), Arc::new(reopen().map_err(to_exception)?));
            std::mem::forget(std::mem::replace(&mut *held, own));
        }
        Ok(held.1.clone())
    }

    /// Reads `data` as the model's own was read, and runs `work` on it.
    fn with_panel<T: Send + 'static>(
        &self,
        (data, request, listener): (Data, Request, &Bound<PyAny>),
        work: impl FnOnce((&Predictor, &Panel, &Request, &Link)) -> Result<T, Stop> + Send + 'static,
    ) -> PyResult<T> {
        let predictor = self.predictor()?;
        job::run(listener, move |link| {
            request.config.output_options(Rows::Summary, None).check(None)?;
            let panel = data.read(
                &request.config.data_for(&predictor)?,
                request.config.trainer.threads,
                link,
            )?;
            link.warn(predictor.check(&panel, &request.options)?);
            let outcome = work((&predictor, &panel, &request, link));
            link.warn(predictor.device().take_warnings());
            outcome
        })
    }
}

#[pymethods]
impl Model {
    /// What isn't set is taken from `like`, and training starts from the weights of `parent`.
    #[staticmethod]
    #[pyo3(signature = (data, request, listener, like = None, parent = None))]
    fn train(
        data: Data,
        request: Request,
        listener: &Bound<PyAny>,
        like: Option<&Self>,
        parent: Option<&Self>,
    ) -> PyResult<Self> {
        let (like, parent) =
            (like.map(Self::predictor).transpose()?, parent.map(Self::predictor).transpose()?);
        job::run(listener, move |link| {
            let mut config = request.config;
            like.iter().try_for_each(|like| config.inherit(like))?;
            let estimator = estimator(&config, parent.as_deref(), link)?;
            let panel = data.read(&config.data, config.trainer.threads, link)?;
            Ok(Self::new(train(&estimator, &panel, link)?, config.trainer))
        })
    }

    #[staticmethod]
    fn load(py: Python, folder: PathBuf, request: Request) -> PyResult<Self> {
        Self::open(py, request, |ctx| Predictor::load(folder, ctx))
    }

    #[staticmethod]
    fn from_bytes(py: Python, json: &[u8], weights: &[u8], request: Request) -> PyResult<Self> {
        Self::open(py, request, |ctx| Predictor::from_bytes(json, weights, ctx))
    }

    fn to_bytes(&self) -> PyResult<(Vec<u8>, Vec<u8>)> {
        self.predictor()?.to_bytes().map_err(to_exception)
    }

    fn save(&self, py: Python, folder: PathBuf) -> PyResult<()> {
        let predictor = self.predictor()?;
        py.detach(|| predictor.save(folder)).map_err(to_exception)
    }

    /// As JSON.
    fn describe(&self) -> PyResult<String> {
        let predictor = self.predictor()?;
        let description = json!({
            "device": predictor.device().name(),
            "device_reason": predictor.device().reason(),
            "data": predictor.data_config(),
            "model": predictor.config(),
            "features": predictor.features(),
            "members": predictor.members(),
            "trust": predictor.trust(),
            "history_length": predictor.history_length(),
            "id": predictor.id(),
            "provenance": predictor.provenance(),
        });
        Ok(description.to_string())
    }

    fn predict(&self, data: Data, request: Request, listener: &Bound<PyAny>) -> PyResult<Frame> {
        self.with_panel((data, request, listener), |all @ (predictor, panel, request, _)| {
            let shown = panel.totals(&request.options.group_by)?;
            let mut writer = ForecastWriter::in_memory(
                &shown,
                &request.config.output_options(Rows::Summary, Some(predictor)),
            )?;
            each_forecast(all, shown.series().len(), |forecast| writer.write(forecast, &[]))?;
            Ok(Frame(writer.into_dataframe()?))
        })
    }

    /// Floats as `[series, paths, steps]`, and the last two of those. With `keeps_places`, a series
    /// that has no history gets NaN.
    fn sample<'py>(
        &self,
        data: Data,
        request: Request,
        listener: &Bound<'py, PyAny>,
        keeps_places: bool,
    ) -> PyResult<(Bound<'py, PyByteArray>, usize, usize)> {
        let (bytes, paths, steps) = self.with_panel(
            (data, request, listener),
            move |all @ (predictor, panel, request, link)| {
                let (mut bytes, paths, steps) = (
                    Vec::new(),
                    request.options.num_samples,
                    request.options.check(predictor.config())?,
                );
                if !keeps_places {
                    let count = panel.totals(&request.options.group_by)?.series().len();
                    each_forecast(all, count, |forecast| {
                        add_paths(&mut bytes, forecast);
                        Ok(())
                    })?;
                    return Ok((bytes, paths, steps));
                }
                for (series, forecast) in
                    panel.series().iter().zip(predictor.predict(panel, &request.options)?)
                {
                    match forecast {
                        Err(_) if !predictor.can_forecast(series) => {
                            bytes.extend(f64::NAN.to_ne_bytes().repeat(paths * steps))
                        }
                        forecast => add_paths(&mut bytes, &forecast?),
                    }
                    link.check()?;
                }
                Ok((bytes, paths, steps))
            },
        )?;
        Ok((PyByteArray::new(listener.py(), &bytes), paths, steps))
    }

    fn explain(&self, data: Data, request: Request, listener: &Bound<PyAny>) -> PyResult<Frame> {
        self.with_panel((data, request, listener), |(predictor, panel, request, link)| {
            let shown = panel.totals(&request.options.group_by)?;
            let mut writer = ForecastWriter::in_memory(
                &shown,
                &request.config.output_options(Rows::Effects, None),
            )?;
            for effect in predictor.explain(panel, &request.options)? {
                writer.write_effect(&effect?)?;
                link.check()?;
            }
            Ok(Frame(writer.into_dataframe()?))
        })
    }

    /// As SVG.
    fn plot(
        &self,
        data: Data,
        request: Request,
        listener: &Bound<PyAny>,
        items: Vec<String>,
    ) -> PyResult<String> {
        self.with_panel((data, request, listener), |(predictor, panel, request, _)| {
            let mut report = Report::of_forecast(predictor, panel, &request.options)?;
            report.items = items;
            Ok(report.to_svg()?)
        })
    }
}
