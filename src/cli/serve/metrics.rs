//! Counters, for Prometheus.

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

pub(super) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const BUCKET_SECONDS: [f64; 8] = [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 10.0];

type Labelled = Family<Vec<(&'static str, String)>, Counter>;

pub(super) struct Metrics {
    registry: Registry,
    responses: Labelled,
    reloads: Labelled,
    queue: Gauge,
    pub(super) forecasts: Counter,
    pub(super) seconds: Histogram,
}

impl Metrics {
    pub(super) fn new() -> Self {
        let (responses, reloads, queue, forecasts): (Labelled, Labelled, Gauge, Counter) =
            Default::default();
        let (mut registry, seconds) =
            (Registry::with_prefix("deepar"), Histogram::new(BUCKET_SECONDS));
        registry.register("requests", "Requests that were answered", responses.clone());
        registry.register("forecasts", "Series that were forecast", forecasts.clone());
        registry.register("queue_length", "Invocations that wait or run", queue.clone());
        registry.register("reloads", "Attempts to reload the model", reloads.clone());
        registry.register(
            "invocation_seconds",
            "The time of invocations that succeeded",
            seconds.clone(),
        );
        let metrics = Self { registry, responses, reloads, queue, forecasts, seconds };
        // An alert on a rise needs the zero before it.
        ["failed", "done"].into_iter().for_each(|outcome| metrics.count_reloads(outcome, 0));
        metrics
    }

    pub(super) fn count_response(&self, route: &str, status: u16) {
        self.responses
            .get_or_create(&vec![("route", route.to_owned()), ("status", status.to_string())])
            .inc();
    }

    pub(super) fn count_reloads(&self, outcome: &str, count: u64) {
        self.reloads.get_or_create(&vec![("outcome", outcome.to_owned())]).inc_by(count);
    }

    pub(super) fn render(&self, queued: usize) -> String {
        let mut text = String::new();
        self.queue.set(queued as i64);
        // Writing to a string can't fail.
        encode(&mut text, &self.registry).ok();
        text
    }
}
