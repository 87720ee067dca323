//! Counters, in Prometheus's text format.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

const BUCKET_SECONDS: [f64; 8] = [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 10.0];

#[derive(Default)]
struct Counts {
    responses: BTreeMap<u16, u64>,
    forecasts: usize,
    invocations: u64,
    seconds: f64,
    within: [u64; BUCKET_SECONDS.len()],
    /// Failed, then done.
    reloads: [u64; 2],
}

#[derive(Default)]
pub(super) struct Metrics(Mutex<Counts>);

impl Metrics {
    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn count_response(&self, status: u16) {
        *self.counts().responses.entry(status).or_default() += 1;
    }

    pub(super) fn count_reload(&self, is_done: bool) {
        self.counts().reloads[usize::from(is_done)] += 1;
    }

    pub(super) fn count_invocation(&self, forecasts: usize, took: Duration) {
        let (mut counts, seconds) = (self.counts(), took.as_secs_f64());
        counts.forecasts += forecasts;
        counts.invocations += 1;
        counts.seconds += seconds;
        for (count, bound) in counts.within.iter_mut().zip(BUCKET_SECONDS) {
            *count += u64::from(seconds <= bound);
        }
    }

    pub(super) fn render(&self, queued: usize) -> String {
        let (counts, mut text) = (self.counts(), String::new());
        let mut family = |name: &str, kind: &str, help: &str, samples: Vec<String>| {
            text += &format!("# HELP deepar_{name} {help}\n# TYPE deepar_{name} {kind}\n");
            text.extend(samples.iter().map(|sample| format!("deepar_{name}{sample}\n")));
        };
        let responses = counts
            .responses
            .iter()
            .map(|(status, count)| format!("{{status=\"{status}\"}} {count}"));
        family("requests_total", "counter", "Requests that were answered.", responses.collect());
        family(
            "forecasts_total",
            "counter",
            "Series that were forecast.",
            vec![format!(" {}", counts.forecasts)],
        );
        family(
            "queue_length",
            "gauge",
            "Invocations that wait or run.",
            vec![format!(" {queued}")],
        );
        let reloads = ["failed", "done"]
            .iter()
            .zip(counts.reloads)
            .map(|(outcome, count)| format!("{{outcome=\"{outcome}\"}} {count}"));
        family("reloads_total", "counter", "Attempts to reload the model.", reloads.collect());
        let buckets = BUCKET_SECONDS
            .iter()
            .zip(counts.within)
            .map(|(bound, count)| format!("_bucket{{le=\"{bound}\"}} {count}"));
        let totals = [
            format!("_bucket{{le=\"+Inf\"}} {}", counts.invocations),
            format!("_sum {}", counts.seconds),
            format!("_count {}", counts.invocations),
        ];
        family(
            "invocation_seconds",
            "histogram",
            "The time of invocations that succeeded.",
            buckets.chain(totals).collect(),
        );
        text
    }
}
