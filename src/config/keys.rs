//! The keys that exist, and what to suggest for one that doesn't.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::tables::{OutputTable, PredictTable};
use crate::error::{Error, Result, error};
use crate::model::ModelConfig;
use crate::panel::DataConfig;
use crate::train::TrainerConfig;

/// What GluonTS and SageMaker call our settings.
const OTHER_NAMES: [(&str, &str); 10] = [
    ("num_cells", "model.hidden_size"),
    ("lags_seq", "model.lags"),
    ("distr_output", "model.likelihood"),
    ("horizon", "model.prediction_length"),
    ("time_freq", "data.freq"),
    ("lr", "trainer.learning_rate"),
    ("max_epochs", "trainer.epochs"),
    ("mini_batch_size", "trainer.batch_size"),
    ("early_stopping_patience", "trainer.patience"),
    ("device", "trainer.ctx"),
];

/// How loosely a key's value may be written.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// Relative to the config.
    Path,
    /// Text, even where it looks like a number.
    Text,
    /// The same, and one may stand for a list.
    Texts,
    Other,
}

/// Every `table.key`, taken from the types that read them.
pub(super) static ALL: LazyLock<Vec<String>> = LazyLock::new(|| {
    let tables = json!({
        "data": DataConfig::default(),
        "model": ModelConfig::default(),
        "trainer": TrainerConfig::default(),
        "predict": PredictTable::default(),
        "output": OutputTable::default(),
    });
    let mut keys = vec!["data.path".to_owned()];
    for (table, contents) in tables.as_object().into_iter().flatten() {
        let own = Value::as_object(contents).into_iter().flatten();
        keys.extend(own.map(|(key, _)| format!("{table}.{key}")));
    }
    keys
});

pub(super) fn kind(key: &str, origin: &str) -> Result<Kind> {
    if !ALL.iter().any(|known| known == key) {
        return Err(unknown(key, origin));
    }
    Ok(match key {
        "data.path" | "data.events" | "output.model" | "output.forecast" | "output.report" => {
            Kind::Path
        }
        "data.item_id" | "data.timestamp" | "data.target" | "data.missing_values" => Kind::Texts,
        "data.static_cat" | "data.static_real" | "data.dynamic_cat" | "data.dynamic_real" => {
            Kind::Texts
        }
        "data.past_cat" | "data.past_real" | "predict.group_by" | "predict.hierarchy" => {
            Kind::Texts
        }
        "data.available" | "data.holidays" | "predict.per" => Kind::Text,
        "data.sheet" | "data.separator" | "data.date_format" | "data.timezone" => Kind::Text,
        _ => Kind::Other,
    })
}

pub(super) fn unknown(key: &str, origin: &str) -> Error {
    let last_part = |key: &str| key.rsplit('.').next().unwrap_or(key).to_lowercase();
    let likeness = |known: &str| {
        3.0 * strsim::jaro_winkler(&last_part(key), &last_part(known))
            + strsim::normalized_damerau_levenshtein(key, known)
    };
    let renamed = OTHER_NAMES.iter().find(|(theirs, _)| *theirs == last_part(key));
    // A slip of the fingers, or a name with a word more or less.
    let is_close = |known: &&str| {
        let (ours, theirs) = (last_part(known), last_part(key));
        let holds = |long: &str, short: &str| short.len() > 3 && long.contains(short);
        strsim::normalized_damerau_levenshtein(&ours, &theirs) >= 0.6
            || holds(&ours, &theirs)
            || holds(&theirs, &ours)
    };
    let close = ALL.iter().map(String::as_str).filter(is_close);
    match renamed
        .map(|&(_, ours)| ours)
        .or(close.max_by(|a, b| likeness(a).total_cmp(&likeness(b))))
    {
        Some(ours) => error!(Config, "{origin}: there is no setting {key:?}; did you mean {ours}?"),
        None => error!(
            Config,
            "{origin}: there is no setting {key:?}, nor any like it; docs/config.md lists them all"
        ),
    }
}
