//! A request's `configuration`, in SageMaker DeepAR's format.

use std::ops::RangeInclusive;
use std::sync::Arc;

use deepar::PredictOptions;
use serde_json::Value;

use super::refusal::{Refusal, Result};

const MAX_QUANTILES: usize = 1000;
/// Far more than the most quantiles take, and little enough to parse as a tree.
const MAX_BYTES: usize = 1 << 17;
const OUTPUT_TYPES: [&str; 4] = ["mean", "quantiles", "samples", "times"];

fn expected(field: &str, value: &Value, what: &str) -> Refusal {
    let found = match value {
        Value::Array(items) => format!("an array of {}", items.len()),
        Value::Object(_) => "an object".to_owned(),
        other => other.to_string().chars().take(60).collect(),
    };
    Refusal::bad(format!("{field} is {found}; it must be {what}"))
}

fn array<'a>(field: &str, value: &'a Value) -> Result<&'a Vec<Value>> {
    value.as_array().ok_or_else(|| expected(field, value, "an array"))
}

/// SageMaker takes numbers in quotes too.
fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.trim().to_owned(),
        other => other.as_f64().map_or_else(|| other.to_string(), |number| number.to_string()),
    }
}

fn count(field: &str, value: &Value) -> Result<usize> {
    let count = text(value).parse().ok().filter(|&count| count > 0);
    count.ok_or_else(|| expected(field, value, "a whole number above 0"))
}

/// Numbers within `range`, each with the text that it was written as.
fn numbers(field: &str, value: &Value, range: RangeInclusive<f64>, what: &str) -> Result<Named> {
    if array(field, value)?.len() > MAX_QUANTILES {
        return Err(expected(field, value, &format!("at most {MAX_QUANTILES} levels")));
    }
    let number = |(index, item): (usize, &Value)| {
        let name = text(item);
        let number = name.parse().ok().filter(|number| range.contains(number) && name.len() <= 32);
        Ok((name, number.ok_or_else(|| expected(&format!("{field}[{index}]"), item, what))?))
    };
    array(field, value)?.iter().enumerate().map(number).collect()
}

fn named(numbers: Vec<f64>) -> Named {
    numbers.into_iter().map(|number| (number.to_string(), number)).collect()
}

type Named = Arc<[(String, f64)]>;

/// What to answer with.
#[derive(Clone)]
pub(super) struct Configuration {
    pub(super) options: PredictOptions,
    /// For each of `OUTPUT_TYPES`.
    pub(super) wanted: [bool; 4],
    pub(super) quantiles: Named,
    pub(super) above: Named,
}

impl Configuration {
    /// Without `levels`, the deciles.
    pub(super) fn new(options: PredictOptions, levels: Option<Vec<f64>>, above: Vec<f64>) -> Self {
        let levels =
            levels.unwrap_or_else(|| (1..=9).map(|tenths| f64::from(tenths) / 10.0).collect());
        Self {
            options,
            wanted: [true, true, false, false],
            quantiles: named(levels),
            above: named(above),
        }
    }

    /// This, with the keys of the object `json`.
    pub(super) fn with(&self, json: &[u8], field: &str) -> Result<Self> {
        if json.len() > MAX_BYTES {
            return Err(Refusal::bad(format!(
                "{field} takes {} bytes, and the limit is {MAX_BYTES}",
                json.len()
            )));
        }
        let given: Value = serde_json::from_slice(json)
            .map_err(|cause| Refusal::bad(format!("{field} is not valid JSON: {cause}")))?;
        if !given.is_null() && !given.is_object() {
            return Err(expected(field, &given, "an object"));
        }
        let mut own = self.clone();
        for (key, value) in
            given.as_object().into_iter().flatten().filter(|(_, own)| !own.is_null())
        {
            let field = &format!("{field}.{}", key.chars().take(60).collect::<String>());
            match &**key {
                "num_samples" => own.options.num_samples = count(field, value)?,
                "prediction_length" => own.options.prediction_length = Some(count(field, value)?),
                "cumulative" => {
                    own.options.cumulative =
                        text(value).parse().map_err(|_| expected(field, value, "true or false"))?
                }
                "per" => {
                    let what = "a frequency such as \"D\" or \"MS\", or \"horizon\"";
                    own.options.per =
                        Some(text(value).parse().map_err(|_| expected(field, value, what))?)
                }
                "reduce" => {
                    let wrong = |_| expected(field, value, "\"sum\", \"mean\", \"max\" or \"min\"");
                    own.options.reduce = Some(serde_json::from_value(value.clone()).map_err(wrong)?)
                }
                "above" => {
                    own.above = numbers(field, value, f64::MIN..=f64::MAX, "a finite number")?
                }
                "quantiles" => {
                    own.quantiles = numbers(field, value, 0.0..=1.0, "a level from 0 to 1")?
                }
                "output_types" => {
                    let types = array(field, value)?;
                    if let Some(other) =
                        types.iter().find(|&given| !OUTPUT_TYPES.iter().any(|known| given == known))
                    {
                        let known = "\"mean\", \"quantiles\", \"samples\" or \"times\"";
                        return Err(expected(&format!("one of {field}"), other, known));
                    }
                    own.wanted = OUTPUT_TYPES.map(|known| types.iter().any(|given| given == known));
                }
                _ => {
                    return Err(Refusal::bad(format!(
                        "{field} is unknown; use num_samples, output_types, quantiles, above, per, reduce, cumulative or prediction_length"
                    )));
                }
            }
        }
        Ok(own)
    }

    /// For one instance. Paths are drawn 16 at a time, and a quantile takes as much room as a path.
    pub(super) fn draws(&self, horizon: usize) -> usize {
        let paths = self.options.num_samples.max(self.quantiles.len() + self.above.len()).max(16);
        paths.saturating_mul(self.options.prediction_length.unwrap_or(horizon))
    }
}
