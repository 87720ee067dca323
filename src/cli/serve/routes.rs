//! The routes, and who may use them.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Router};
use serde_json::json;
use subtle::ConstantTimeEq;

use super::metrics;
use super::refusal::{Refusal, Result};
use super::service::Service;
use super::upload::Upload;
use crate::cli::inspect;

type Shared = State<Arc<Service>>;

fn typed(kind: &'static str, body: impl Into<Body>) -> Response {
    ([(header::CONTENT_TYPE, kind)], body.into()).into_response()
}

async fn invoke(
    State(service): Shared,
    Extension(upload): Extension<Upload>,
    headers: HeaderMap,
) -> Result<Response> {
    let kind = headers.get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    let says_lines = kind.is_some_and(|kind| kind.contains("jsonl") || kind.contains("ndjson"));
    service.invoke(upload, says_lines).await.map(|(kind, body)| typed(kind, body))
}

/// Fails once the GPU can't be used again, so that whatever watches the server replaces it.
async fn ping(State(service): Shared) -> Result<()> {
    let checked = tokio::task::spawn_blocking(move || service.predictor().device().check()).await;
    let unwell = |cause: String| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, cause);
    checked.map_err(|cause| unwell(cause.to_string()))?.map_err(|cause| unwell(cause.to_string()))
}

/// What SageMaker asks before a batch transform.
async fn execution_parameters(State(service): Shared) -> Response {
    let parameters = json!({
        "MaxConcurrentTransforms": service.concurrency(),
        "BatchStrategy": "MULTI_RECORD",
        "MaxPayloadInMB": service.uploads.megabytes,
    });
    typed("application/json", parameters.to_string())
}

async fn describe(State(service): Shared) -> Response {
    let predictor = service.predictor();
    let mut summary = inspect::of_model(&predictor);
    summary.add(json!({"device": predictor.device().name()}));
    typed("application/json", summary.to_json().to_string())
}

async fn measure(State(service): Shared) -> Response {
    typed(metrics::CONTENT_TYPE, service.metrics.render(service.queued()))
}

fn bears(token: &str, headers: &HeaderMap) -> bool {
    let given =
        headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    given.is_some_and(|(scheme, given)| {
        scheme.eq_ignore_ascii_case("bearer")
            && given.trim().as_bytes().ct_eq(token.as_bytes()).into()
    })
}

/// One of a few, so that a client can't make the metrics grow.
fn route_label(path: &str) -> &'static str {
    let known = ["/ping", "/model", "/metrics", "/execution-parameters"]
        .into_iter()
        .find(|&own| own == path);
    known.unwrap_or(if path.ends_with("/invocations") { "/invocations" } else { "other" })
}

async fn guard(State(service): Shared, mut request: Request, next: Next) -> Response {
    let (route, upload) =
        (route_label(request.uri().path()), Upload::new(std::mem::take(request.body_mut())));
    request.extensions_mut().insert(upload.clone());
    let is_admitted =
        route == "/ping" || service.token.as_ref().is_none_or(|own| bears(own, request.headers()));
    let mut response = if is_admitted {
        next.run(request).await
    } else {
        let message = "the header Authorization must be \"Bearer\" and the token";
        Refusal::new(StatusCode::UNAUTHORIZED, message).into_response()
    };
    if upload.drain(service.uploads.time).await {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    service.metrics.count_response(route, response.status().as_u16());
    response
}

pub(super) fn router(service: Arc<Service>) -> Router {
    const ROUTES: &str = "the routes are POST /invocations, and GET /ping, /model, /metrics and /execution-parameters";
    Router::new()
        .route("/ping", get(ping).post(ping))
        .route("/invocations", post(invoke))
        .route("/endpoints/{name}/invocations", post(invoke))
        .route("/execution-parameters", get(execution_parameters))
        .route("/model", get(describe))
        .route("/metrics", get(measure))
        .fallback(async || Refusal::new(StatusCode::NOT_FOUND, ROUTES))
        .method_not_allowed_fallback(async || Refusal::new(StatusCode::METHOD_NOT_ALLOWED, ROUTES))
        .layer(middleware::from_fn_with_state(service.clone(), guard))
        .with_state(service)
}
