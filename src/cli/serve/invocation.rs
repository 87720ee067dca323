//! From a request's body to its answer, a batch of instances at a time.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::http::StatusCode;
use deepar::{Forecast, OnError, Panel, Predictor, Record, Series, Warning, WarningKind};
use serde::Serialize;
use serde_json::json;

use super::configuration::Configuration;
use super::refusal::{Refusal, Result};
use super::request::{Request, field};
use crate::cli::console;

const USUAL_MAX_DRAWS: usize = 5_000_000;
/// Between batches, other requests get a turn, and one whose client has gone is dropped.
const CPU_BATCH_DRAWS: usize = 250_000;
const GPU_BATCH_DRAWS: usize = 4_000_000;

pub(super) struct Invoker {
    pub(super) defaults: Arc<Configuration>,
    pub(super) max_draws: Option<usize>,
}

/// A request that has been read and checked.
pub(super) struct Invocation {
    predictor: Arc<Predictor>,
    pub(super) is_lines: bool,
    /// `None` if there are no instances.
    panel: Option<Panel>,
    /// For each instance. Neighbours that were given the same one share it.
    configurations: Vec<Arc<Configuration>>,
    warnings: Vec<Warning>,
    pub(super) forecasts: usize,
}

/// What is to be said of the periods of each run of `series` that share a configuration.
fn period_warnings(
    predictor: &Predictor,
    mut series: &[Series],
    configurations: &[Arc<Configuration>],
) -> Result<Vec<Warning>> {
    let mut all = Vec::new();
    for run in configurations.chunk_by(Arc::ptr_eq) {
        let (own, options) = (series.split_off(..run.len()).unwrap_or_default(), &run[0].options);
        if options.per.is_some() {
            let said = || {
                let panel = Panel::with_repeated_ids(own.to_vec())?;
                let notes = options
                    .notes(&panel, predictor.config())?
                    .into_iter()
                    .map(|note| WarningKind::Output.of(note));
                Ok(notes
                    .chain(predictor.check(&panel, &options.clone().with_on_error(OnError::Skip))?))
            };
            all.extend(said().map_err(|error| Refusal::of("configuration", &error))?);
        }
    }
    Ok(all)
}

impl Invoker {
    pub(super) fn read(
        &self,
        predictor: Arc<Predictor>,
        body: &[u8],
        says_lines: bool,
    ) -> Result<Invocation> {
        let request @ Request { is_lines, instances } = &Request::split(body, says_lines)?;
        let (data, trained) = (predictor.data_config(), predictor.config().prediction_length);
        let configurations = self.configurations(request, &predictor)?;
        let horizon = |own: &Configuration| own.options.prediction_length.unwrap_or(trained);
        let series =
            instances.iter().zip(&configurations).enumerate().map(|(index, (instance, own))| {
                let series = Record::from_json(instance.json)
                    .and_then(|record| record.to_series(&data, horizon(own)));
                series.map_err(|error| Refusal::bad(format!("{}.{error}", field(*is_lines, index))))
            });
        let series = series.collect::<Result<Vec<_>>>()?;
        let (mut panel, mut warnings) =
            (None, period_warnings(&predictor, &series, &configurations)?);
        let refusal = |error| Refusal::of("instances", &error);
        if let Some(shortest) = configurations.iter().min_by_key(|own| horizon(own)) {
            // A long answer is sent as it is made, so what can be refused is refused first.
            let panel = panel.insert(Panel::with_repeated_ids(series).map_err(refusal)?);
            if let Some(first) =
                predictor.failures(panel, &shortest.options).map_err(refusal)?.first()
            {
                return Err(Refusal::bad(format!(
                    "{}: {}",
                    field(*is_lines, first.index),
                    first.message
                )));
            }
            let mut checked = shortest.options.clone();
            (checked.on_error, checked.per, checked.reduce) = (OnError::Skip, None, None);
            warnings.extend(predictor.check(panel, &checked).map_err(refusal)?);
        }
        let mut said = std::collections::HashSet::new();
        warnings.retain(|warning| said.insert(warning.message.clone()));
        Ok(Invocation {
            predictor,
            is_lines: *is_lines,
            panel,
            configurations,
            warnings,
            forecasts: 0,
        })
    }

    fn configurations(
        &self,
        request: &Request,
        predictor: &Predictor,
    ) -> Result<Vec<Arc<Configuration>>> {
        let (mut all, mut last, mut asked) = (Vec::new(), (None, self.defaults.clone()), 0usize);
        let (trained, limit) =
            (predictor.config().prediction_length, self.max_draws.unwrap_or(USUAL_MAX_DRAWS));
        // A batch transform fills the body with lines, which the body's limit bounds.
        let is_batch = request.is_lines && self.max_draws.is_none();
        let free = if is_batch { self.defaults.draws(trained) } else { 0 };
        for (index, instance) in request.instances.iter().enumerate() {
            let name = || {
                format!(
                    "{}configuration",
                    if request.is_lines { field(true, index) + "." } else { String::new() }
                )
            };
            if instance.configuration.map(<[u8]>::as_ptr) != last.0.map(<[u8]>::as_ptr)
                && instance.configuration != last.0
            {
                let own = self.defaults.with(instance.configuration.unwrap_or(b"null"), &name())?;
                last = (instance.configuration, Arc::new(own));
            }
            asked = asked.saturating_add(last.1.draws(trained).saturating_sub(free));
            if asked > limit {
                return Err(Refusal::too_large(format!(
                    "instances x configuration.num_samples x steps pass the limit of {limit} draws at {}; ask for fewer at a time",
                    field(request.is_lines, index)
                )));
            }
            last.1
                .options
                .check(predictor.config())
                .map_err(|error| Refusal::of(&name(), &error))?;
            all.push(last.1.clone());
        }
        Ok(all)
    }
}

impl Invocation {
    pub(super) fn is_done(&self) -> bool {
        self.forecasts == self.configurations.len()
    }

    /// Adds the next batch's predictions to `answer`, with its beginning and its end when they are due.
    pub(super) fn advance(&mut self, answer: &mut Vec<u8>) -> Result<()> {
        if self.forecasts == 0 && !self.is_lines {
            answer.extend(b"{\"predictions\":[");
        }
        self.forecasts += self.predict_batch(answer)?;
        if !self.is_done() {
            return Ok(());
        }
        self.warnings.extend(self.predictor.device().take_warnings());
        if self.is_lines {
            // Each line must be a prediction, so the log is the only place for these.
            self.warnings
                .iter()
                .for_each(|own| console::to_stderr(&format!("warning: in JSON Lines, {own}")));
        } else if self.warnings.is_empty() {
            answer.extend(b"]}");
        } else {
            answer.extend(
                format!(
                    "],\"warnings\":{}}}",
                    json!(Vec::from_iter(self.warnings.iter().map(Warning::to_string)))
                )
                .bytes(),
            );
        }
        Ok(())
    }

    /// Gives the number of instances that it took.
    fn predict_batch(&self, answer: &mut Vec<u8>) -> Result<usize> {
        let (first, device) = (self.forecasts, self.predictor.device());
        let Some((panel, own)) = self.panel.as_ref().zip(self.configurations.get(first)) else {
            return Ok(0);
        };
        let draws = if device.name() == "cpu" { CPU_BATCH_DRAWS } else { GPU_BATCH_DRAWS };
        let most = (draws / own.draws(self.predictor.config().prediction_length)).max(1);
        let count = self.configurations[first..]
            .iter()
            .take(most)
            .take_while(|next| Arc::ptr_eq(next, own))
            .count();
        // A GPU that has failed is no fault of the request's.
        let refusal = |index: usize, error: deepar::Error| match device.check() {
            Ok(()) => Refusal::of(&field(self.is_lines, index), &error),
            Err(_) => Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
        };
        let batch = Panel::with_repeated_ids(panel.series()[first..first + count].to_vec());
        let batch = batch.map_err(|error| refusal(first, error))?;
        let forecasts =
            self.predictor.predict(&batch, &own.options).map_err(|error| refusal(first, error))?;
        for (index, forecast) in (first..).zip(forecasts) {
            let forecast = forecast.map_err(|error| refusal(index, error))?;
            let prediction =
                Prediction::new(&forecast, index, own).map_err(|error| refusal(index, error))?;
            answer.extend((index > 0 && !self.is_lines).then_some(b','));
            serde_json::to_writer(&mut *answer, &prediction).map_err(|cause| {
                Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, cause.to_string())
            })?;
            answer.extend(self.is_lines.then_some(b'\n'));
        }
        Ok(count)
    }
}

#[derive(Serialize)]
struct Prediction<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    item_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    times: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mean: Option<Vec<f64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    quantiles: Option<BTreeMap<&'a str, Vec<f64>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    samples: Option<Vec<&'a [f64]>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    above: BTreeMap<&'a str, Vec<f64>>,
}

impl<'a> Prediction<'a> {
    /// An instance with no id goes by its `index`, as in a file.
    fn new(
        forecast: &'a Forecast,
        index: usize,
        configuration: &'a Configuration,
    ) -> deepar::Result<Self> {
        let [mean, quantiles, samples, times] = configuration.wanted;
        let quantile = |(name, level): &'a (String, f64)| Ok((&**name, forecast.quantile(*level)?));
        let all = || configuration.quantiles.iter().map(quantile).collect::<deepar::Result<_>>();
        Ok(Self {
            item_id: times.then(|| forecast.item_id().unwrap_or_else(|| index.to_string())),
            // Which periods there are depends on each instance's end.
            times: (times || configuration.options.per.is_some())
                .then(|| forecast.times().iter().map(ToString::to_string).collect()),
            mean: mean.then(|| forecast.mean()),
            quantiles: quantiles.then(all).transpose()?,
            samples: samples.then(|| forecast.samples().collect()),
            above: configuration
                .above
                .iter()
                .map(|(name, limit)| (&**name, forecast.above(*limit)))
                .collect(),
        })
    }
}
