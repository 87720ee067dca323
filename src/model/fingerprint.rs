//! All that shapes a job's result, for telling whether two jobs are the same.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use xxhash_rust::xxh3::Xxh3;

use super::{Model, ModelMetadata};
use crate::engine::device::Device;
use crate::error::{Result, error};
use crate::panel::Panel;

/// Each part by the name that a person knows it by. Settings have a dot in theirs.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct RunFingerprint(BTreeMap<String, Value>);

impl RunFingerprint {
    /// `weights` is the model that the job begins with, if any.
    pub(crate) fn new(metadata: &ModelMetadata, panel: &Panel, weights: Option<&Model>) -> Self {
        let mut data = Xxh3::new();
        panel.series().iter().for_each(|series| series.hash_into(&mut data));
        data.update(
            panel
                .reading
                .events
                .as_ref()
                .map_or(String::new(), |events| json!(events).to_string())
                .as_bytes(),
        );
        let model = weights.map_or(Xxh3::new().digest(), Model::weights_hash);
        let hashes = [("the data", data.digest()), ("the model to start from", model)];
        Self(hashes.map(|(name, hash)| (name.to_owned(), json!(hash))).into())
            .with("data", &json!(metadata.data))
            .with("model", &json!(metadata.config))
            .with("trainer", &metadata.trainer)
    }

    /// Refuses a job that differs from that of the first of the device's peers, if it has any.
    pub(crate) fn agree(device: &Device, fingerprint: impl FnOnce() -> Self) -> Result<()> {
        let Some(peers) = &device.peers else { return Ok(()) };
        let ours = fingerprint();
        let Some(changes) = ours.changes_since(&device.first_peers(ours.clone())?) else {
            return Ok(());
        };
        Err(error!(
            Config,
            "from rank 0 to rank {}, {changes}; give every rank the same data and settings",
            peers.rank()
        ))
    }

    /// Adds an object's keys.
    pub(crate) fn with(mut self, table: &str, keys: &Value) -> Self {
        let keys = keys.as_object().into_iter().flatten();
        self.0.extend(keys.map(|(key, value)| (format!("{table}.{key}"), value.clone())));
        self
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
