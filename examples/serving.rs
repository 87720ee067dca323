//! Serves forecasts from axum, on the loopback: `cargo run --release --example serving`, and then
//! `curl localhost:3000/forecast --json '{"start": "2024-01-01", "sales": [3, 1, 4, 1, 5, 9, 2]}'`.

use std::error::Error;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use deepar::{
    ErrorKind, Estimator, Forecast, Panel, PredictOptions, Predictor, Series, Time, Warning,
};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
struct Request {
    start: Time,
    sales: Vec<f64>,
}

#[derive(Serialize)]
struct Answer {
    forecasts: Vec<Forecast>,
    warnings: Vec<Warning>,
}

fn daily(start: Time, sales: Vec<f64>) -> deepar::Result<Panel> {
    Panel::new(vec![Series::new("D".parse()?, start, sales)?])
}

fn answer(predictor: &Predictor, request: Request) -> deepar::Result<Answer> {
    let panel = daily(request.start, request.sales)?;
    let options = PredictOptions::default().with_num_samples(50);
    let forecasts = predictor.predict(&panel, &options)?.collect::<Result<_, _>>()?;
    Ok(Answer { forecasts, warnings: predictor.check(&panel, &options)? })
}

async fn forecast(State(predictor): State<Predictor>, body: String) -> (StatusCode, String) {
    let request = match serde_json::from_str(&body) {
        Ok(request) => request,
        Err(error) => return (StatusCode::BAD_REQUEST, error.to_string()),
    };
    // A forecast computes for milliseconds, which is too long for a thread of the runtime.
    match tokio::task::spawn_blocking(move || answer(&predictor, request)).await {
        Ok(Ok(answer)) => (StatusCode::OK, serde_json::json!(answer).to_string()),
        Ok(Err(error)) if error.kind() == ErrorKind::Data => {
            (StatusCode::BAD_REQUEST, error.to_string())
        }
        Ok(Err(error)) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
        Err(panic) => (StatusCode::INTERNAL_SERVER_ERROR, panic.to_string()),
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    // A real service would call `Predictor::load` here.
    let sales = (0..365).map(|day| f64::from(10 + day % 7 + day * 37 % 3)).collect();
    let predictor = Estimator::builder(7).build()?.train(&daily("2024-01-01".parse()?, sales)?)?;
    let routes = Router::new().route("/forecast", post(forecast)).with_state(predictor);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:3000").await?;
    println!("listening on {}", listener.local_addr()?);
    Ok(axum::serve(listener, routes).await?)
}
