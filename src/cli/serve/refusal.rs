//! Why a request gets no answer. Every refusal of a body names its field.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use deepar::ErrorKind;
use serde_json::json;

pub(super) struct Refusal {
    status: StatusCode,
    pub(super) message: String,
}

pub(super) type Result<T, E = Refusal> = std::result::Result<T, E>;

impl Refusal {
    pub(super) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub(super) fn bad(message: String) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(super) fn too_large(message: String) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, message)
    }

    pub(super) fn busy() -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "the queue is full; try again shortly")
    }

    pub(super) fn of(field: &str, error: &deepar::Error) -> Self {
        let is_theirs = matches!(error.kind(), ErrorKind::Config | ErrorKind::Data);
        let status =
            if is_theirs { StatusCode::BAD_REQUEST } else { StatusCode::UNPROCESSABLE_ENTITY };
        Self::new(status, format!("{field}: {error}"))
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let advice = match self.status {
            StatusCode::SERVICE_UNAVAILABLE => Some([(header::RETRY_AFTER, "1")]),
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            _ => None,
        };
        let body = json!({"message": self.message}).to_string();
        (self.status, advice, [(header::CONTENT_TYPE, "application/json")], body).into_response()
    }
}
