//! Training, and what a trained model does.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use deepar::{
    AnomalyOptions, Config, Estimator, EstimatorBuilder, Event, FailedSeries, Forecast,
    ForecastWriter, Panel, PredictOptions, Predictor, Report, Result, Rows, TrainerBuilder,
    TrainerConfig,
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

/// What a call on a trained model works with.
pub(crate) struct Call<'a> {
    pub(crate) predictor: &'a Predictor,
    pub(crate) panel: &'a Panel,
    pub(crate) config: &'a Config,
    pub(crate) link: &'a Link,
}

impl Call<'_> {
    /// Says what a person should know of forecasts of the future, and gives their options.
    fn checked(&self) -> Result<PredictOptions> {
        let options = self.config.predict_options();
        self.link.warn(self.predictor.check(self.panel, &options)?);
        options
            .notes(self.panel, self.predictor.config())?
            .iter()
            .for_each(|note| self.link.note(note));
        Ok(options)
    }

    /// Hands `take` each forecast, of which there are at most `count`.
    fn each_forecast(
        &self,
        count: usize,
        mut take: impl FnMut(&Forecast) -> Result<()>,
    ) -> Result<(), Stop> {
        let (mut done, link) = (0, self.link);
        let failed = self.predictor.predict_with(self.panel, &self.checked()?, |forecast| {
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

    fn report(&self, items: Vec<String>) -> Result<Report<'_>> {
        let mut report = Report::of_forecast(self.predictor, self.panel, &self.checked()?)?;
        (report.items, report.warnings) = (items, self.link.warnings());
        Ok(report)
    }
}

fn add_paths(bytes: &mut Vec<u8>, steps: &mut BTreeSet<usize>, forecast: &Forecast) {
    steps.insert(forecast.samples().next().map_or(0, <[f64]>::len));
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
    pub(crate) fn with_panel<T: Send + 'static>(
        &self,
        (data, request, listener): (Data, Request, &Bound<PyAny>),
        work: impl FnOnce(Call) -> Result<T, Stop> + Send + 'static,
    ) -> PyResult<T> {
        let predictor = self.predictor()?;
        job::run(listener, move |link| {
            request.config.output_options(Rows::Summary, None).check(None)?;
            let panel = data.read(
                &request.config.data_for(&predictor)?,
                request.config.trainer.threads,
                link,
            )?;
            let outcome =
                work(Call { predictor: &predictor, panel: &panel, config: &request.config, link });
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
        self.with_panel((data, request, listener), |call| {
            let shown = call.config.predict_options().items(call.panel)?;
            let output = call.config.output_options(Rows::Summary, Some(call.predictor));
            let mut writer = ForecastWriter::in_memory(&shown, &output)?;
            call.each_forecast(shown.series().len(), |forecast| writer.write(forecast, &[]))?;
            Ok(Frame(writer.into_dataframe()?))
        })
    }

    /// Floats as `[series, paths, steps]`, the paths, and each number of steps that some series has. With
    /// `keeps_places`, a series that has no history gets NaN.
    fn sample<'py>(
        &self,
        data: Data,
        request: Request,
        listener: &Bound<'py, PyAny>,
        keeps_places: bool,
    ) -> PyResult<(Bound<'py, PyByteArray>, usize, BTreeSet<usize>)> {
        let (bytes, paths, steps) = self.with_panel((data, request, listener), move |call| {
            let (Call { predictor, panel, .. }, options) = (&call, call.config.predict_options());
            let (mut bytes, paths, mut steps) = (Vec::new(), options.num_samples, BTreeSet::new());
            if !keeps_places {
                call.each_forecast(options.items(panel)?.series().len(), |forecast| {
                    add_paths(&mut bytes, &mut steps, forecast);
                    Ok(())
                })?;
                return Ok((bytes, paths, steps));
            }
            let horizon = options.check(predictor.config())?;
            for (series, forecast) in
                panel.series().iter().zip(predictor.predict(panel, &call.checked()?)?)
            {
                match forecast {
                    Err(_) if !predictor.can_forecast(series) => {
                        bytes.extend(f64::NAN.to_ne_bytes().repeat(paths * horizon));
                        steps.insert(horizon);
                    }
                    forecast => add_paths(&mut bytes, &mut steps, &forecast?),
                }
                call.link.check()?;
            }
            Ok((bytes, paths, steps))
        })?;
        Ok((PyByteArray::new(listener.py(), &bytes), paths, steps))
    }

    fn explain(&self, data: Data, request: Request, listener: &Bound<PyAny>) -> PyResult<Frame> {
        self.with_panel((data, request, listener), |call| {
            let (options, output) =
                (call.checked()?, call.config.output_options(Rows::Effects, None));
            let mut writer = ForecastWriter::in_memory(&*options.items(call.panel)?, &output)?;
            for effect in call.predictor.explain(call.panel, &options)? {
                writer.write_effect(&effect?)?;
                call.link.check()?;
            }
            Ok(Frame(writer.into_dataframe()?))
        })
    }

    #[pyo3(signature = (data, request, listener, last, rate))]
    fn anomalies(
        &self,
        data: Data,
        request: Request,
        listener: &Bound<PyAny>,
        last: Option<usize>,
        rate: f64,
    ) -> PyResult<Frame> {
        self.with_panel(
            (data, request, listener),
            move |Call { predictor, panel, config, link }| {
                let mut options = AnomalyOptions::default()
                    .with_rate(rate)
                    .with_predict(config.predict_options());
                options.last = last;
                link.warn(predictor.anomaly_warnings(panel));
                let mut writer = ForecastWriter::in_memory(
                    panel,
                    &config.output_options(Rows::Anomalies, None),
                )?;
                let failed = predictor.anomalies(panel, &options, |checked| {
                    writer.write_checked(&checked)?;
                    link.check()
                })?;
                warn_of_failed(&failed, link);
                Ok(Frame(writer.into_dataframe()?))
            },
        )
    }

    /// As SVG: all charts in one picture, and each by itself.
    fn plot(
        &self,
        data: Data,
        request: Request,
        listener: &Bound<PyAny>,
        items: Vec<String>,
    ) -> PyResult<(String, Vec<String>)> {
        self.with_panel((data, request, listener), |call| {
            let report = call.report(items)?;
            Ok((report.to_svg()?, report.to_svgs()?))
        })
    }

    /// As HTML.
    fn report(
        &self,
        data: Data,
        request: Request,
        listener: &Bound<PyAny>,
        items: Vec<String>,
    ) -> PyResult<String> {
        self.with_panel((data, request, listener), |call| Ok(call.report(items)?.to_html()?))
    }
}
