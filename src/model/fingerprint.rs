//! All that shapes a job's result, for telling whether two jobs are the same.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use xxhash_rust::xxh3::Xxh3;

use super::{Model, ModelMetadata};
use crate::panel::Panel;

/// Each part by the name that a person knows it by. Settings have a dot in theirs.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct RunFingerprint(BTreeMap<String, Value>);

impl RunFingerprint {
    /// `weights` is the model that the job begins with, if any.
    pub(crate) fn new(description: &ModelMetadata, panel: &Panel, weights: Option<&Model>) -> Self {
        let mut data = Xxh3::new();
        panel.series().iter().for_each(|series| series.hash_into(&mut data));
        data.update(
            panel
                .reading
                .events
                .as_ref()
                .map_or(String::new(), |own| json!(own).to_string())
                .as_bytes(),
        );
        let model = weights.map_or(Xxh3::new().digest(), Model::weights_hash);
        let hashes = [("the data", data.digest()), ("the model to start from", model)];
        Self(hashes.map(|(name, hash)| (name.to_owned(), json!(hash))).into())
            .with("data", &json!(description.data))
            .with("model", &json!(description.model))
            .with("trainer", &description.trainer)
    }

    /// Adds an object's keys.
    pub(crate) fn with(mut self, table: &str, keys: &Value) -> Self {
        let keys = keys.as_object().into_iter().flatten();
        self.0.extend(keys.map(|(key, value)| (format!("{table}.{key}"), value.clone())));
        self
    }

    /// The keys of a table, as an object.
    pub(crate) fn table(&self, table: &str) -> Value {
        let key = |(name, value): (&String, &Value)| {
            Some((name.strip_prefix(table)?.strip_prefix('.')?.to_owned(), value.clone()))
        };
        Value::Object(self.0.iter().filter_map(key).collect())
    }

    /// Leaves out the keys that are null in `given`, since their defaults may have changed.
    pub(crate) fn without_defaults(mut self, table: &str, given: &Value) -> Self {
        for (key, _) in given.as_object().into_iter().flatten().filter(|(_, value)| value.is_null())
        {
            self.0.remove(&format!("{table}.{key}"));
        }
        self
    }

    /// What is different from `earlier`, in words. A part that only one of them has doesn't count,
    /// so that a checkpoint outlives a new setting.
    pub(crate) fn changes_since(&self, earlier: &Self) -> Option<String> {
        let change = |(name, then): (&String, &Value)| match self.0.get(name) {
            Some(now) if now != then && name.contains('.') => {
                Some(format!("{name} was {then} and is {now}"))
            }
            Some(now) if now != then => Some(format!("{name} changed")),
            _ => None,
        };
        let changes: Vec<String> = earlier.0.iter().filter_map(change).collect();
        (!changes.is_empty()).then(|| changes.join(", and "))
    }
}
