//! The routes, who may use them, and how much work they take on.

use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::Instant;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use deepar::Predictor;
use http_body_util::BodyExt;
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Limits;
use super::invocation::Invoker;
use super::metrics::Metrics;
use super::request::{Configuration, Refusal};
use crate::cli::config::Config;
use crate::cli::console::Console;
use crate::cli::failure::{Failure, Result};
use crate::cli::{input, inspect};

/// SageMaker's way to configure requests that carry no configuration.
const DEFAULTS_VARIABLE: &str = "DEEPAR_INFERENCE_CONFIG";
/// The bodies that are held at once may be as large as this many of the largest.
const LARGEST_BODIES: usize = 32;

pub(super) struct Service {
    predictor: RwLock<Arc<Predictor>>,
    /// Held while a model loads, so that the newest is the one that stays.
    reloading: Mutex<()>,
    invoker: Invoker,
    token: Option<String>,
    pub(super) limits: Limits,
    body_bytes: Arc<Semaphore>,
    queue: Arc<Semaphore>,
    workers: Arc<Semaphore>,
    metrics: Metrics,
}

impl Service {
    pub(super) fn new(
        predictor: Predictor,
        config: &Config,
        token: Option<String>,
        limits: Limits,
    ) -> Result<Self> {
        let options = config.predict_options();
        options.check(predictor.config())?;
        let mut defaults = Configuration::new(options.num_samples, config.given_quantiles());
        if let Ok(text) = std::env::var(DEFAULTS_VARIABLE) {
            let value = serde_json::from_str(&text).unwrap_or(Value::String(text));
            defaults = defaults
                .with(&value, DEFAULTS_VARIABLE)
                .map_err(|refusal| Failure::input(refusal.message))?;
        }
        let permits = |count: usize| Arc::new(Semaphore::new(count.min(Semaphore::MAX_PERMITS)));
        Ok(Self {
            workers: permits(predictor.device().threads()),
            predictor: RwLock::new(Arc::new(predictor)),
            reloading: Mutex::default(),
            invoker: Invoker { options, defaults, max_draws: limits.max_draws },
            token,
            limits,
            body_bytes: permits(
                LARGEST_BODIES.saturating_mul(usize::from(limits.max_body_mb) << 20),
            ),
            queue: permits(limits.max_queue.into()),
            metrics: Metrics::default(),
        })
    }

    pub(super) fn needs_token(&self) -> bool {
        self.token.is_some()
    }

    fn predictor(&self) -> Arc<Predictor> {
        self.predictor.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Requests in flight finish with the model that they began with.
    pub(super) fn reload(&self, config: &Config, console: Console) {
        let _turn = self.reloading.lock();
        let loaded = input::saved_model(config, Console { quiet: true, ..console }).and_then(
            |(predictor, _)| {
                self.invoker.options.check(predictor.config())?;
                *self.predictor.write().unwrap_or_else(PoisonError::into_inner) =
                    Arc::new(predictor);
                Ok(())
            },
        );
        self.metrics.count_reload(loaded.is_ok());
        match loaded {
            Ok(()) => console.status("reloaded the model"),
            Err(failure) => {
                console.warn(format!("the old model stays, because {}", failure.message()))
            }
        }
    }

    fn admits(&self, headers: &HeaderMap) -> bool {
        let Some(token) = &self.token else { return true };
        let given = headers
            .get(header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.split_once(' '));
        given.is_some_and(|(scheme, given)| {
            scheme.eq_ignore_ascii_case("bearer")
                && given.trim().as_bytes().ct_eq(token.as_bytes()).into()
        })
    }

    /// The body, and its share of the memory that bodies may take.
    async fn read(
        &self,
        mut body: Body,
    ) -> Result<(Vec<u8>, Option<OwnedSemaphorePermit>), Refusal> {
        let limit = usize::from(self.limits.max_body_mb) << 20;
        let (mut bytes, mut share, mut refusal) = (Vec::new(), None::<OwnedSemaphorePermit>, None);
        let read_all = async {
            while let Some(frame) = body.frame().await {
                let frame = frame
                    .map_err(|cause| Refusal::bad(format!("the body can't be read: {cause}")))?;
                // What is refused is still read, or the client might never see the answer.
                let Some(data) = frame.data_ref().filter(|_| refusal.is_none()) else { continue };
                match self.body_bytes.clone().try_acquire_many_owned(data.len() as u32) {
                    _ if bytes.len() + data.len() > limit => {
                        let message = format!(
                            "the body is over the limit of {} MB; send fewer instances, or less history",
                            limit >> 20
                        );
                        refusal = Some(Refusal::too_large(message));
                    }
                    Ok(mut more) => {
                        share.take().into_iter().for_each(|held| more.merge(held));
                        share = Some(more);
                        bytes.extend_from_slice(data);
                    }
                    Err(_) => refusal = Some(busy()),
                }
            }
            Ok(())
        };
        let late = || {
            Refusal::new(
                StatusCode::REQUEST_TIMEOUT,
                format!("the body took over {} s to arrive", self.limits.timeout),
            )
        };
        let outcome = tokio::time::timeout(self.limits.timeout(), read_all).await;
        refusal.map_or(outcome.unwrap_or_else(|_| Err(late())), Err)?;
        Ok((bytes, share))
    }
}

fn busy() -> Refusal {
    Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the queue is full; try again shortly")
}

fn typed(kind: &'static str, body: String) -> Response {
    ([(header::CONTENT_TYPE, kind)], body).into_response()
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let advice = match self.status {
            StatusCode::SERVICE_UNAVAILABLE => Some([(header::RETRY_AFTER, "1")]),
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            _ => None,
        };
        (
            self.status,
            advice,
            typed("application/json", json!({"message": self.message}).to_string()),
        )
            .into_response()
    }
}

async fn invoke(
    State(service): State<Arc<Service>>,
    request: Request,
) -> Result<Response, Refusal> {
    let started = Instant::now();
    let kind = request.headers().get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    let says_lines = kind.is_some_and(|kind| kind.contains("jsonl") || kind.contains("ndjson"));
    let (body, share) = service.read(request.into_body()).await?;
    let place = service.queue.clone().try_acquire_owned().map_err(|_| busy())?;
    let worker = service.workers.clone().acquire_owned().await.map_err(|_| busy())?;
    let work = move || {
        // Held here, so that a client that hangs up can't leave work behind uncounted.
        let _held = (share, place, worker);
        let answer = service.invoker.answer(&service.predictor(), &body, says_lines)?;
        service.metrics.count_invocation(answer.forecasts, started.elapsed());
        Ok(typed(
            if answer.is_lines { "application/jsonlines" } else { "application/json" },
            answer.body,
        ))
    };
    let failed = |_| {
        Err(Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, "a bug in deepar ended this request"))
    };
    tokio::task::spawn_blocking(work).await.unwrap_or_else(failed)
}

/// Fails once the GPU can't be used again, so that whatever watches the server replaces it.
async fn ping(State(service): State<Arc<Service>>) -> Result<(), Refusal> {
    let checked = tokio::task::spawn_blocking(move || service.predictor().device().check()).await;
    let unwell = |cause: String| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, cause);
    checked.map_err(|cause| unwell(cause.to_string()))?.map_err(|cause| unwell(cause.to_string()))
}

async fn describe(State(service): State<Arc<Service>>) -> Response {
    let predictor = service.predictor();
    let mut summary = inspect::of_model(&predictor);
    summary.add(json!({"device": predictor.device().name()}));
    typed("application/json", summary.to_json().to_string())
}

async fn measure(State(service): State<Arc<Service>>) -> Response {
    let queued = usize::from(service.limits.max_queue) - service.queue.available_permits();
    typed("text/plain; version=0.0.4", service.metrics.render(queued))
}

async fn guard(State(service): State<Arc<Service>>, request: Request, next: Next) -> Response {
    let response = if request.uri().path() == "/ping" || service.admits(request.headers()) {
        next.run(request).await
    } else {
        Refusal::new(
            StatusCode::UNAUTHORIZED,
            "the header Authorization must be \"Bearer\" and the token",
        )
        .into_response()
    };
    service.metrics.count_response(response.status().as_u16());
    response
}

pub(super) fn router(service: Arc<Service>) -> Router {
    const ROUTES: &str = "the routes are POST /invocations, and GET /ping, /model and /metrics";
    Router::new()
        .route("/ping", get(ping).post(ping))
        .route("/invocations", post(invoke))
        .route("/endpoints/{name}/invocations", post(invoke))
        .route("/model", get(describe))
        .route("/metrics", get(measure))
        .fallback(async || Refusal::new(StatusCode::NOT_FOUND, ROUTES))
        .method_not_allowed_fallback(async || Refusal::new(StatusCode::METHOD_NOT_ALLOWED, ROUTES))
        .layer(middleware::from_fn_with_state(service.clone(), guard))
        .with_state(service)
}
