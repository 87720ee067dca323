//! Turns the JSON of format versions 1 and 2 into version 3. Nothing else knows of them.
//!
//! The numbers here are those that each release had in its code, so they must never follow today's.

use serde_json::{Value, json};

use crate::model::ModelMetadata;
use crate::network::Cycle;
use crate::panel::Panel;

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// `object` with the keys of `more`.
fn merged(object: &Value, more: Value) -> Value {
    let keys = [object, &more].into_iter().filter_map(Value::as_object).flatten();
    keys.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// A model's metadata of any released `version`.
pub(super) fn metadata(version: u64, stored: Value) -> Value {
    match version {
        1 => from_version_2(&from_version_1(&stored)),
        2 => from_version_2(&stored),
        _ => stored,
    }
}

/// Version 1 had no effects, outliers or fills. It gets a history of version 2's least length.
fn from_version_1(old: &Value) -> Value {
    let more = json!({"range": null, "sizes": {"typical": 1.0, "by_series": null}, "lead": 0});
    let covariates: Value =
        items(&old["covariates"]).map(|one| merged(one, more.clone())).collect();
    let numbers = items(&covariates).enumerate().filter(|(_, one)| one["embedding_size"] == 0);
    let reals: Value = (items(&old["calendar"]).map(|cycle| json!({"position": cycle})))
        .chain(["age", "level", "relative_scale"].map(Value::from))
        .chain(numbers.map(|(input, _)| json!({"covariate": {"input": input}})))
        .collect();
    let context = old["model"]["context_length"].as_u64().unwrap_or(1);
    let reach = items(&old["model"]["lags"]).filter_map(Value::as_u64).max().unwrap_or(1);
    let history_length =
        reach.saturating_add(context.saturating_sub(1)).max(context.saturating_mul(4));
    merged(
        old,
        json!({
            "conventions": {"counts_weeks": false},
            "model": merged(&old["model"], json!({"outliers": "keep"})),
            "rules": {"history_length": history_length, "negative_series": [], "is_sign_fixed": true},
            "reals": reals,
            "covariates": covariates,
            "cold_starts": old["launches"],
            "occasions": {"holidays": {}},
            "widening": {"first": old["widening"], "last": old["widening"]},
        }),
    )
}

fn stages(old: &Value) -> Vec<Value> {
    let (model, rules) = (&old["model"], &old["rules"]);
    let is_discrete = model["likelihood"] == "negative_binomial";
    let counts = if is_discrete { "drawn" } else { "rounded_up" };
    let shortest = model["seasonality"].as_u64().map(|season| season.clamp(4, 8));
    let mut stages = vec![
        json!({"closures": {"chance": 0.0, "fewest_weeks": 0}}),
        json!({"bounds": {
            "lower": model["lower_bound"], "upper": model["upper_bound"],
            "non_negative": (rules["is_sign_fixed"] == true).then_some(&model["non_negative"]),
            "signed_series": rules["negative_series"],
        }}),
    ];
    // Version 1's rules had no fills, and no counts or effects either.
    let is_plain = rules["fills_blanks"] != true;
    if !is_plain {
        stages
            .push(json!({"counts": if rules["whole_numbers"] == true { counts } else { "none" }}));
        stages.push(json!({"effects": merged(&old["effects"], json!({
            "basis": {"range_margin": 1.5, "positive_share": 0.2, "month_end_days": 3, "shared_steps": 1},
            "log_range": [-6.0, 4.0], "least_factor": 0.1, "is_usual_by_sales": false,
        }))}));
    }
    if model["outliers"] == "limit" {
        stages.push(json!({"outlier_filter": {
            "factor": 5.0, "near_one_in": 20, "fewest_near": 4, "fewest_moves": 12,
            "flat_move": 0.05, "recurrence": 0.3, "longest_run": 0, "shared_peaks": [],
            "seasonal_lags": Vec::from_iter(items(&model["lags"]).filter(|lag| lag.as_u64() >= shortest)),
        }}));
    }
    if !is_plain {
        stages.push(json!({"blanks": {
            "seasonality": model["seasonality"], "level_rates": [0.1, 0.4, 1.0],
            "trend_shares": [0.0, 0.2], "damping": 0.9, "fewest_blank_seasons": 3,
        }}));
    }
    if !is_discrete {
        let horizon = json!({"horizon": model["prediction_length"]});
        stages.push(json!({"calibration": merged(&old["widening"], horizon)}));
    }
    stages
}

fn from_version_2(old: &Value) -> Value {
    // A version 2 model that was refreshed from version 1 kept that version's rules.
    let history_length = match &old["rules"]["history_length"] {
        Value::Null => &from_version_1(old)["rules"]["history_length"],
        length => length,
    };
    let real =
        |real: &Value| real.get("occasion").map_or(real.clone(), |kind| json!({"event": kind}));
    let covariate = |one: &Value| merged(one, json!({"limit": 10.0, "trust": 1.0}));
    let blank =
        old["data"]["available"].as_str().and_then(|name| old["data"]["fill"][name].as_str());
    let share = |rule: &str, share: f64| if old["rules"][rule] == true { share } else { 0.0 };
    let correlation = merged(&old["dependence"], json!({"most_shared": 0.98, "odds": 2.0}));
    json!({
        "freq": old["freq"], "data": old["data"], "conventions": old["conventions"],
        "resampled": old["resampled"], "model": old["model"], "provenance": old["provenance"],
        "seed": old["seed"], "trainer": old["trainer"], "stages": stages(old),
        "correlation": old["dependence"].is_object().then_some(correlation),
        "combination": {"members": [{"name": "network", "weight": 1.0}], "drift": 0.0, "follows_clock": false},
        "schema": {
            "history_length": history_length,
            "covariates": Vec::from_iter(items(&old["covariates"]).map(covariate)),
            "calendar": merged(&old["occasions"], json!({"days_around": 7})),
            "is_blank_available": blank.is_none_or(|fill| fill.parse() != Ok(0.0)),
        },
        "inputs": {
            "reals": Vec::from_iter(items(&old["reals"]).map(real)), "cold_starts": old["cold_starts"],
            "level_mean": old["log_level"]["mean"], "level_deviation": old["log_level"]["deviation"],
            "guards": {"input_limit": 50.0, "min_sigma": 1e-3, "min_df": 2.0, "min_count": 1e-8},
            "level_share": 0.02, "least_scale": 1e-10, "real_limit": 5.0, "age_offset": 2.0,
            "scale_weight": 0.5, "least_deviation": 0.1, "even_odds_at": 4.0, "stopped": 5.0,
            "augmentation": {
                "shifted_share": share("shifts_levels", 0.15), "most_simulated": share("makes_up_series", 0.75),
                "half_simulated_at": 8000.0,
            },
        },
    })
}

/// A checkpoint's record of any released `version`. `fresh` describes a new run on the same `panel`.
pub(super) fn checkpoint(
    version: u64,
    mut old: Value,
    fresh: &ModelMetadata,
    panel: &Panel,
) -> Value {
    if version > 2 || !old["position"].is_object() || !old["identity"].is_object() {
        return old;
    }
    let mut description = match old["description"].take() {
        Value::Null => from_version_1(&version_1_run(&mut old["identity"], fresh, panel)),
        description => description,
    };
    for key in ["widening", "dependence"] {
        let measured = old["position"].as_object_mut().and_then(|position| position.remove(key));
        if let Some(measured) = measured.filter(Value::is_object) {
            description = merged(&description, json!({key: measured}));
        }
    }
    let metadata = from_version_2(&description);
    old["position"]["pooled"] = json!(1);
    json!({"identity": old["identity"], "metadata": metadata, "position": old["position"], "members": old["members"]})
}

/// A version 1 checkpoint holds only its settings, and the rest followed from the data.
fn version_1_run(identity: &mut Value, fresh: &ModelMetadata, panel: &Panel) -> Value {
    // That release's default dropout can't be told from a choice, so the run goes on with today's setting.
    if identity["model.dropout_rate"] == 0.1 {
        identity["model.dropout_rate"] = fresh.config.dropout_rate.into();
    }
    let table = |prefix: &str| -> Value {
        let keys = identity.as_object().into_iter().flatten();
        keys.filter_map(|(key, value)| Some((key.strip_prefix(prefix)?, value.clone()))).collect()
    };
    let (inputs, covariates) = (json!(fresh.inputs), fresh.schema.covariates.iter());
    let pooled = covariates
        .map(|input| if input.role.is_categorical() { input.clone() } else { input.pooled(panel) });
    json!({
        "freq": fresh.freq, "data": fresh.data, "resampled": fresh.resampled, "seed": fresh.seed,
        "model": table("model."), "trainer": table("trainer."),
        "calendar": Cycle::resolved_by(panel.freq(), panel.typical_length()),
        "log_level": {"mean": inputs["level_mean"], "deviation": inputs["level_deviation"]},
        "covariates": Vec::from_iter(pooled), "launches": inputs["cold_starts"],
        "widening": (1.0 + 150.0 / panel.observed_values() as f64).min(3.5),
    })
}
