//! The model that is served, and the work that it takes on.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::http::StatusCode;
use deepar::{Config, Predictor, Rows};
use http_body_util::Channel;
use tokio::sync::Semaphore;

use super::configuration::Configuration;
use super::environment;
use super::invocation::{Invocation, Invoker};
use super::metrics::Metrics;
use super::refusal::{Refusal, Result};
use super::upload::{Upload, UploadLimits};
use crate::cli::args::ServeArgs;
use crate::cli::console::{self, Console};
use crate::cli::failure::Failure;
use crate::cli::input;

/// SageMaker's way to configure requests that carry no configuration.
const DEFAULTS_VARIABLE: &str = "DEEPAR_INFERENCE_CONFIG";
/// A longer answer is sent as it is made.
const LONGEST_HELD: usize = 8 << 20;

pub(super) struct Service {
    predictor: RwLock<Arc<Predictor>>,
    /// Where the model comes from. Held while one loads, so that the newest is the one that stays.
    source: Mutex<(PathBuf, Config)>,
    invoker: Invoker,
    pub(super) token: Option<String>,
    pub(super) uploads: UploadLimits,
    max_queue: usize,
    queue: Arc<Semaphore>,
    workers: Arc<Semaphore>,
    pub(super) metrics: Metrics,
}

impl Service {
    pub(super) fn new(args: &ServeArgs) -> Result<Self, Failure> {
        let (config, token, sources) =
            (args.run.to_config()?, environment::token(args)?, &args.run.sources);
        let folder =
            environment::model_folder(args).unwrap_or_else(|| sources.model_folder(&config));
        let (predictor, _) = input::saved_model(&folder, &config, sources.console)?;
        if !config.data.group_by.is_empty() {
            return Err(Failure::input(
                "the server forecasts each instance by itself; leave out predict.group_by and predict.hierarchy",
            ));
        }
        let output = config.output_options(Rows::Summary, None);
        let levels = config.has("predict.quantiles").then_some(output.quantiles);
        let mut defaults = Configuration::new(config.predict_options(), levels, output.above);
        if let Ok(text) = std::env::var(DEFAULTS_VARIABLE) {
            defaults = defaults
                .with(text.as_bytes(), DEFAULTS_VARIABLE)
                .map_err(|own| Failure::input(own.message))?;
        }
        defaults.options.check(predictor.config())?;
        Ok(Self {
            workers: Arc::new(Semaphore::new(predictor.device().threads())),
            predictor: RwLock::new(Arc::new(predictor)),
            source: Mutex::new((folder, config)),
            invoker: Invoker { defaults: Arc::new(defaults), max_draws: args.max_draws },
            token,
            uploads: UploadLimits::new(
                environment::max_body_mb(args)?,
                Duration::from_secs(args.timeout.into()),
            ),
            max_queue: args.max_queue.into(),
            queue: Arc::new(Semaphore::new(args.max_queue.into())),
            metrics: Metrics::new(),
        })
    }

    pub(super) fn predictor(&self) -> Arc<Predictor> {
        self.predictor.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn queued(&self) -> usize {
        self.max_queue - self.queue.available_permits()
    }

    /// How many requests are best sent at once.
    pub(super) fn concurrency(&self) -> usize {
        self.predictor().device().threads().min(self.max_queue).min(UploadLimits::LARGEST_BODIES)
    }

    /// Requests in flight finish with the model that they began with.
    pub(super) fn reload(&self, console: Console) {
        let (folder, config) = &*self.source.lock().unwrap_or_else(PoisonError::into_inner);
        let load = || {
            let (predictor, _) =
                input::saved_model(folder, config, Console { quiet: true, ..console })?;
            self.invoker.defaults.options.check(predictor.config())?;
            *self.predictor.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(predictor);
            Ok::<_, Failure>(())
        };
        let loaded = load();
        self.metrics.count_reloads(if loaded.is_ok() { "done" } else { "failed" }, 1);
        match loaded {
            Ok(()) => console.status("reloaded the model"),
            Err(failure) => console::to_stderr(&format!(
                "warning: the old model stays, because {}",
                failure.message
            )),
        }
    }

    /// Runs `work` on a worker's thread, once one is free.
    async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let worker = self.workers.clone().acquire_owned().await.map_err(|_| Refusal::busy())?;
        // The thread holds its place, so that a client that hangs up leaves no work uncounted.
        let outcome = tokio::task::spawn_blocking(move || (work(), worker).0).await;
        outcome.unwrap_or_else(|_| {
            Err(Refusal::new(
                StatusCode::INTERNAL_SERVER_ERROR,
                "a bug in deepar ended this request",
            ))
        })
    }

    async fn advance(
        &self,
        mut invocation: Invocation,
        mut answer: Vec<u8>,
        started: Instant,
    ) -> Result<(Invocation, Vec<u8>)> {
        let work = move || invocation.advance(&mut answer).map(|()| (invocation, answer));
        let (invocation, answer) = self.compute(work).await?;
        if invocation.is_done() {
            self.metrics.forecasts.inc_by(invocation.forecasts as u64);
            self.metrics.seconds.observe(started.elapsed().as_secs_f64());
        }
        Ok((invocation, answer))
    }

    /// Gives the answer's content type and its body. Dropping either future or body ends the work.
    pub(super) async fn invoke(
        self: Arc<Self>,
        upload: Upload,
        says_lines: bool,
    ) -> Result<(&'static str, Body)> {
        let started = Instant::now();
        let (body, share) = upload.read(&self.uploads).await?;
        let (place, service) =
            (self.queue.clone().try_acquire_owned().map_err(|_| Refusal::busy())?, self.clone());
        let invocation = self
            .compute(move || service.invoker.read(service.predictor(), &body, says_lines))
            .await?;
        let kind = if invocation.is_lines { "application/jsonlines" } else { "application/json" };
        let (mut invocation, mut answer) = self.advance(invocation, Vec::new(), started).await?;
        while !invocation.is_done() && answer.len() < LONGEST_HELD {
            (invocation, answer) = self.advance(invocation, answer, started).await?;
        }
        if invocation.is_done() {
            return Ok((kind, answer.into()));
        }
        let (mut sender, stream) = Channel::<Bytes, std::io::Error>::new(1);
        tokio::spawn(async move {
            let _held = (share, place);
            while sender.send_data(answer.into()).await.is_ok() && !invocation.is_done() {
                match self.advance(invocation, Vec::new(), started).await {
                    Ok(next) => (invocation, answer) = next,
                    Err(Refusal { message, .. }) => {
                        console::to_stderr(&format!(
                            "warning: an answer was broken off, because {message}"
                        ));
                        return sender.abort(std::io::Error::other(message));
                    }
                }
            }
        });
        Ok((kind, Body::new(stream)))
    }
}
