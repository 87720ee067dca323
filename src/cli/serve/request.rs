//! The parts of a request in SageMaker DeepAR's format. Every refusal names its field.

use axum::http::StatusCode;
use deepar::{DataConfig, ErrorKind, Series, Time};
use serde_json::{Map, Value};

const MAX_QUANTILES: usize = 1000;

pub(super) struct Refusal {
    pub(super) status: StatusCode,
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

    pub(super) fn of(field: &str, error: &deepar::Error) -> Self {
        let is_theirs = matches!(error.kind(), ErrorKind::Config | ErrorKind::Data);
        let status =
            if is_theirs { StatusCode::BAD_REQUEST } else { StatusCode::UNPROCESSABLE_ENTITY };
        Self::new(status, format!("{field}: {error}"))
    }
}

pub(super) fn expected(field: &str, value: &Value, what: &str) -> Refusal {
    let found = match value {
        Value::Null => "missing".to_owned(),
        Value::Array(items) => format!("an array of {}", items.len()),
        Value::Object(_) => "an object".to_owned(),
        other => other.to_string().chars().take(60).collect(),
    };
    Refusal::bad(format!("{field} is {found}; it must be {what}"))
}

pub(super) fn array<'a>(field: &str, value: &'a Value) -> Result<&'a Vec<Value>> {
    value.as_array().ok_or_else(|| expected(field, value, "an array"))
}

fn object<'a>(field: &str, value: &'a Value) -> Result<&'a Map<String, Value>> {
    value.as_object().ok_or_else(|| expected(field, value, "an object"))
}

/// A string, or a number as it would stand in a file. `null` is blank.
fn text(field: &str, value: &Value) -> Result<String> {
    match value {
        Value::Null => Ok(String::new()),
        Value::String(text) => Ok(text.trim().to_owned()),
        Value::Number(number) if number.is_f64() => {
            Ok(number.as_f64().unwrap_or_default().to_string())
        }
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err(expected(field, value, "a string or a number")),
    }
}

fn number(field: impl Fn() -> String, value: &Value) -> Result<f64> {
    let number = match value {
        Value::Null => Some(f64::NAN),
        Value::String(text) => text.trim().parse().ok(),
        Value::Bool(flag) => Some(u8::from(*flag).into()),
        other => other.as_f64(),
    };
    number
        .filter(|number| !number.is_infinite())
        .ok_or_else(|| expected(&field(), value, "a finite number, null or \"NaN\""))
}

fn numbers(field: &str, value: &Value) -> Result<Vec<f64>> {
    let items = array(field, value)?.iter().enumerate();
    items.map(|(index, item)| number(|| format!("{field}[{index}]"), item)).collect()
}

/// What to answer with.
#[derive(Clone)]
pub(super) struct Configuration {
    pub(super) num_samples: usize,
    pub(super) wants_mean: bool,
    pub(super) wants_quantiles: bool,
    pub(super) wants_samples: bool,
    /// Each level as it was written.
    pub(super) quantiles: Vec<(String, f64)>,
}

impl Configuration {
    /// Without `levels`, the deciles.
    pub(super) fn new(num_samples: usize, levels: Option<&[f64]>) -> Self {
        let levels = levels.map_or_else(
            || (1..=9).map(|tenths| f64::from(tenths) / 10.0).collect(),
            <[f64]>::to_vec,
        );
        let quantiles = levels.into_iter().map(|level| (level.to_string(), level)).collect();
        Self {
            num_samples,
            wants_mean: true,
            wants_quantiles: true,
            wants_samples: false,
            quantiles,
        }
    }

    pub(super) fn with(&self, given: &Value, field: &str) -> Result<Self> {
        let mut own = self.clone();
        let keys = (!given.is_null()).then(|| object(field, given)).transpose()?;
        for (key, value) in keys.into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            let field = &format!("{field}.{}", key.chars().take(60).collect::<String>());
            match &**key {
                "num_samples" => {
                    let count = text(field, value)?.parse().ok().filter(|&count| count > 0);
                    own.num_samples =
                        count.ok_or_else(|| expected(field, value, "a whole number above 0"))?;
                }
                "output_types" => {
                    let (types, known) = (array(field, value)?, ["mean", "quantiles", "samples"]);
                    if let Some(other) =
                        types.iter().find(|&given| !known.iter().any(|known| given == known))
                    {
                        return Err(expected(
                            &format!("one of {field}"),
                            other,
                            "\"mean\", \"quantiles\" or \"samples\"",
                        ));
                    }
                    [own.wants_mean, own.wants_quantiles, own.wants_samples] =
                        known.map(|known| types.iter().any(|given| given == known));
                }
                "quantiles" if array(field, value)?.len() > MAX_QUANTILES => {
                    return Err(expected(field, value, &format!("at most {MAX_QUANTILES} levels")));
                }
                "quantiles" => {
                    let level = |(index, item): (usize, &Value)| {
                        let field = &format!("{field}[{index}]");
                        let name = text(field, item)?;
                        let level = name
                            .parse()
                            .ok()
                            .filter(|level| (0.0..=1.0).contains(level) && name.len() <= 32);
                        Ok((
                            name,
                            level.ok_or_else(|| expected(field, item, "a level from 0 to 1"))?,
                        ))
                    };
                    own.quantiles = array(field, value)?
                        .iter()
                        .enumerate()
                        .map(level)
                        .collect::<Result<_>>()?;
                }
                _ => {
                    return Err(Refusal::bad(format!(
                        "{field} is unknown; use num_samples, output_types or quantiles"
                    )));
                }
            }
        }
        Ok(own)
    }
}

/// What a covariate is, by the `[data]` key that lists it.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    StaticCat,
    StaticReal,
    DynamicCat,
    DynamicReal,
    PastCat,
    PastReal,
    Available,
}

/// Reads instances as a model's data was read.
pub(super) struct Schema {
    pub(super) data: DataConfig,
    pub(super) horizon: usize,
}

impl Schema {
    pub(super) fn series(&self, field: &str, instance: &Value) -> Result<Series> {
        object(field, instance)?;
        let part = |name: &str| (format!("{field}.{name}"), &instance[name]);
        let (target_field, target) = part("target");
        let mut target = numbers(&target_field, target)?;
        let blanks: Vec<f64> =
            self.data.missing_values.iter().filter_map(|text| text.parse().ok()).collect();
        target
            .iter_mut()
            .filter(|value| blanks.contains(value))
            .for_each(|value| *value = f64::NAN);

        let (start_field, start) = part("start");
        let (start, length) = (time(&start_field, start)?, target.len());
        let freq =
            self.data.freq.ok_or_else(|| Refusal::bad("the model has no frequency".to_owned()))?;
        let series = if length == 0 {
            Series::launch(freq, start)
        } else {
            Series::new(freq, start, target)
        };
        let mut series = series
            .and_then(|series| {
                self.data
                    .timezone
                    .iter()
                    .try_fold(series, |series, zone| series.with_timezone(zone))
            })
            .map_err(|error| Refusal::of(&start_field, &error))?;
        if let (field, start @ (Value::String(_) | Value::Number(_))) = part("original_start") {
            series = series
                .with_original_start(time(&field, start)?)
                .map_err(|error| Refusal::of(&field, &error))?;
        }
        let id = text(&part("item_id").0, &instance["item_id"])?;
        if !id.is_empty() {
            series = series.with_item_id(&id);
        }
        self.add_covariates(series, (field, instance), length)
    }

    /// Each covariate comes from `features`, from its place in its list, or from the id.
    fn add_covariates(
        &self,
        mut series: Series,
        (field, instance): (&str, &Value),
        length: usize,
    ) -> Result<Series> {
        let (data, features_field) = (&self.data, format!("{field}.features"));
        let lists = [
            (&data.static_cat, ["cat", "feat_static_cat"], Role::StaticCat),
            (&data.static_real, ["feat_static_real"; 2], Role::StaticReal),
            (&data.dynamic_cat, ["feat_dynamic_cat"; 2], Role::DynamicCat),
            (&data.dynamic_real, ["dynamic_feat", "feat_dynamic_real"], Role::DynamicReal),
            (&data.past_cat, ["past_feat_dynamic_cat"; 2], Role::PastCat),
            (&data.past_real, ["past_feat_dynamic_real"; 2], Role::PastReal),
        ];
        let listed = lists.iter().flat_map(|list| list.0).flatten();
        let known: Vec<&String> = listed.chain(&data.available).chain(&data.holidays).collect();
        let features = &instance["features"];
        let given = (!features.is_null()).then(|| object(&features_field, features)).transpose()?;
        if let Some(other) =
            given.into_iter().flat_map(Map::keys).find(|name| !known.contains(name))
        {
            return Err(expected(
                &format!("a name in {features_field}"),
                &other.as_str().into(),
                &format!("one of {known:?}"),
            ));
        }
        for (names, keys, kind) in lists {
            let names = names.as_deref().unwrap_or_default();
            let key = keys.into_iter().find(|&key| !instance[key].is_null()).unwrap_or(keys[0]);
            let (list_field, list) = (format!("{field}.{key}"), &instance[key]);
            let listed = if list.is_null() {
                &[]
            } else {
                list.as_array().map_or(std::slice::from_ref(list), Vec::as_slice)
            };
            let wanted = || {
                expected(&list_field, list, &format!("an array of {}, for {names:?}", names.len()))
            };
            if !listed.is_empty() && listed.len() != names.len() {
                return Err(wanted());
            }
            for (place, name) in names.iter().enumerate() {
                let is_id = name == "item_id"
                    || data.item_id.as_deref() == Some(std::slice::from_ref(name));
                let (field, value) = match (features.get(name), listed.get(place)) {
                    (Some(value), _) => (format!("{features_field}.{name}"), value),
                    (None, Some(value)) => (format!("{list_field}[{place}]"), value),
                    (None, None) if is_id => (format!("{field}.item_id"), &instance["item_id"]),
                    (None, None) if data.fill.contains_key(name) => continue,
                    (None, None) => return Err(wanted()),
                };
                series = self.add_covariate(series, (name, kind), (&field, value), length)?;
            }
        }
        // A column of regions is a category that the network doesn't read.
        for (name, role) in [(&data.available, Role::Available), (&data.holidays, Role::StaticCat)]
        {
            let Some(name) = name else { continue };
            let is_id = data.item_id.as_deref() == Some(std::slice::from_ref(name));
            if let Some(value) = features.get(name).or(is_id.then(|| &instance["item_id"])) {
                series = self.add_covariate(
                    series,
                    (name, role),
                    (&format!("{features_field}.{name}"), value),
                    length,
                )?;
            }
        }
        Ok(series)
    }

    fn add_covariate(
        &self,
        series: Series,
        (name, role): (&str, Role),
        (field, value): (&str, &Value),
        length: usize,
    ) -> Result<Series> {
        let needed = match role {
            Role::StaticCat | Role::StaticReal => None,
            Role::DynamicCat | Role::DynamicReal => Some(self.horizon),
            Role::PastCat | Role::PastReal | Role::Available => Some(0),
        };
        if let Some(ahead) = needed
            && array(field, value)?.len() < length + ahead
        {
            let wanted = format!(
                "an array of {}: the target's {length} steps and {ahead} more",
                length + ahead
            );
            return Err(expected(field, value, &wanted));
        }
        // A launch begins with a blank step.
        let padding = usize::from(length == 0);
        let labels = || -> Result<Vec<String>> {
            let blank = std::iter::repeat_n(&Value::Null, padding);
            blank.chain(array(field, value)?).map(|item| text(field, item)).collect()
        };
        let reals = || numbers(field, value).map(|own| [vec![f64::NAN; padding], own].concat());
        match role {
            Role::StaticCat => Ok(series.with_static_cat(name, &text(field, value)?)),
            Role::StaticReal => series.with_static_real(name, number(|| field.to_owned(), value)?),
            Role::DynamicCat => Ok(series.with_dynamic_cat(name, labels()?)),
            Role::DynamicReal => series.with_dynamic_real(name, reals()?),
            Role::PastCat => Ok(series.with_past_cat(name, labels()?)),
            Role::PastReal => series.with_past_real(name, reals()?),
            Role::Available => {
                let blank =
                    self.data.fill.get(name).and_then(|fill| fill.parse().ok()).unwrap_or(1.0);
                let flags =
                    reals()?.into_iter().map(|flag| if flag.is_nan() { blank } else { flag });
                if flags.clone().any(|flag| flag != 0.0 && flag != 1.0) {
                    return Err(expected(
                        field,
                        value,
                        "an array of only 0 and 1, or true and false",
                    ));
                }
                Ok(series.with_available(name, flags.map(|flag| flag == 1.0)))
            }
        }
        .map_err(|error| Refusal::of(field, &error))
    }
}

fn time(field: &str, value: &Value) -> Result<Time> {
    let step = value.as_i64().and_then(|step| step.try_into().ok()).map(Time::step);
    let written = || {
        value.as_str().and_then(|text| text.parse().or_else(|_| format!("{text}-01").parse()).ok())
    };
    step.or_else(written)
        .ok_or_else(|| expected(field, value, "a time such as \"2024-01-31 13:00:00\""))
}
