//! From a request's body to its answer.

use axum::http::StatusCode;
use deepar::{Forecast, Panel, PredictOptions, Predictor};
use serde_json::{Map, Value, json};

use super::request::{self, Configuration, Refusal, Result, Schema};

pub(super) struct Invoker {
    pub(super) options: PredictOptions,
    pub(super) defaults: Configuration,
    pub(super) max_draws: usize,
}

pub(super) struct Answer {
    pub(super) body: String,
    pub(super) is_lines: bool,
    pub(super) forecasts: usize,
}

/// Instances that share a configuration, each with its place in the request.
type Group<'a> = (Configuration, Vec<(String, &'a Value)>);

impl Invoker {
    /// The body is one object with `instances`, or JSON Lines with an instance on each.
    pub(super) fn answer(
        &self,
        predictor: &Predictor,
        body: &[u8],
        says_lines: bool,
    ) -> Result<Answer> {
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        let values = serde_json::Deserializer::from_slice(body)
            .into_iter()
            .collect::<Result<Vec<Value>, _>>();
        let values =
            values.map_err(|cause| Refusal::bad(format!("the body is not valid JSON: {cause}")))?;
        let first = values.first().unwrap_or(&Value::Null);
        let is_lines = values.len() > 1
            || first.get("instances").is_none()
                && (first.get("target").is_some() || says_lines && !values.is_empty());
        let groups: Vec<Group> = if is_lines {
            let group = |(line, value): (usize, _)| {
                let configuration = Value::get(value, "configuration").unwrap_or(&Value::Null);
                Ok((
                    self.defaults.with(configuration, &format!("line {line}.configuration"))?,
                    vec![(format!("line {line}"), value)],
                ))
            };
            (1..).zip(&values).map(group).collect::<Result<_>>()?
        } else {
            let instances = request::array("instances", &first["instances"])?.iter().enumerate();
            let placed =
                instances.map(|(index, instance)| (format!("instances[{index}]"), instance));
            vec![(self.defaults.with(&first["configuration"], "configuration")?, placed.collect())]
        };

        let horizon = self
            .options
            .check(predictor.config())
            .map_err(|error| Refusal::of("the server", &error))?;
        self.check_work(&groups, horizon)?;
        let schema = Schema { data: predictor.data_config(), horizon };
        let (mut predictions, mut warnings) = (Vec::new(), Vec::new());
        for group in groups.iter().filter(|(_, instances)| !instances.is_empty()) {
            self.predict(predictor, &schema, group, &mut predictions, &mut warnings)?;
        }
        let body = if is_lines {
            predictions.join("\n") + "\n"
        } else {
            let warnings = if warnings.is_empty() {
                String::new()
            } else {
                format!(",\"warnings\":{}", json!(warnings))
            };
            format!("{{\"predictions\":[{}]{warnings}}}", predictions.join(","))
        };
        Ok(Answer { body, is_lines, forecasts: predictions.len() })
    }

    fn check_work(&self, groups: &[Group], horizon: usize) -> Result<()> {
        // Paths are drawn 16 at a time, and a quantile takes as much room as a path.
        let draws = |(configuration, instances): &Group| {
            let paths = configuration.num_samples.max(configuration.quantiles.len()).max(16);
            paths.saturating_mul(instances.len()).saturating_mul(horizon)
        };
        let (asked, limit) =
            (groups.iter().map(draws).fold(0, usize::saturating_add), self.max_draws);
        if asked > limit {
            return Err(Refusal::too_large(format!(
                "instances x configuration.num_samples x {horizon} steps come to {asked} draws, and the limit is {limit}; ask for fewer at a time"
            )));
        }
        Ok(())
    }

    fn predict(
        &self,
        predictor: &Predictor,
        schema: &Schema,
        (configuration, instances): &Group,
        predictions: &mut Vec<String>,
        warnings: &mut Vec<String>,
    ) -> Result<()> {
        let series = instances.iter().map(|(field, instance)| schema.series(field, instance));
        let panel = Panel::new(series.collect::<Result<_>>()?)
            .map_err(|error| Refusal::of("item_id", &error))?;
        let mut options = self.options.clone();
        options.num_samples = configuration.num_samples;
        let forecasts = predictor
            .predict(&panel, &options)
            .map_err(|error| Refusal::of("configuration", &error))?;
        for ((field, _), forecast) in instances.iter().zip(forecasts) {
            let prediction = forecast.and_then(|forecast| render(&forecast, configuration));
            // A GPU that has failed is no fault of the request's.
            let refusal = |error| match predictor.device().check() {
                Ok(()) => Refusal::of(field, &error),
                Err(_) => Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
            };
            predictions.push(prediction.map_err(refusal)?.to_string());
        }
        warnings.extend(
            predictor.check(&panel, &options).map_err(|error| Refusal::of("instances", &error))?,
        );
        warnings.extend(predictor.device().take_warnings());
        Ok(())
    }
}

fn render(forecast: &Forecast, configuration: &Configuration) -> deepar::Result<Value> {
    let mut prediction = Map::new();
    if configuration.wants_mean {
        prediction.insert("mean".to_owned(), forecast.mean().into());
    }
    if configuration.wants_quantiles {
        let quantile =
            |(name, level): &(String, f64)| Ok((name.clone(), forecast.quantile(*level)?));
        let quantiles =
            configuration.quantiles.iter().map(quantile).collect::<deepar::Result<_>>()?;
        prediction.insert("quantiles".to_owned(), quantiles);
    }
    if configuration.wants_samples {
        prediction.insert("samples".to_owned(), forecast.samples().collect());
    }
    Ok(prediction.into())
}
