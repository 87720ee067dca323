//! A panel and a model's settings in words, for a report or a terminal.

use serde::Serialize;
use serde_json::{Value, json};

use crate::panel::{Panel, Reading};
use crate::predict::Predictor;

/// Users' names in quotes, which also disarm control characters.
fn names(names: &[String]) -> String {
    const SHOWN: usize = 12;
    let shown: Vec<String> = names.iter().take(SHOWN).map(|name| format!("{name:?}")).collect();
    match names.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

impl Reading {
    /// Each `[data]` key that gives columns a role, with those columns.
    pub fn roles(&self) -> Vec<(&'static str, &[String])> {
        let config = &self.config;
        let roles = [
            ("item_id", &config.item_id),
            ("timestamp", &config.timestamp),
            ("target", &config.target),
            ("static_cat", &config.static_cat),
            ("static_real", &config.static_real),
            ("dynamic_cat", &config.dynamic_cat),
            ("dynamic_real", &config.dynamic_real),
            ("past_cat", &config.past_cat),
            ("past_real", &config.past_real),
        ];
        let listed =
            roles.into_iter().map(|(role, columns)| (role, columns.as_deref().unwrap_or_default()));
        listed.filter(|(_, columns)| !columns.is_empty()).collect()
    }
}

impl Panel {
    /// All that was understood of its file, as lines with a label.
    pub fn overview(&self) -> Vec<(&'static str, String)> {
        let (reading, values) =
            (self.reading(), || self.series().iter().flat_map(|series| series.values()));
        let mut lengths: Vec<usize> = self.series().iter().map(|one| one.values().len()).collect();
        lengths.sort_unstable();
        let [shortest, median, longest] =
            [0, lengths.len() / 2, lengths.len() - 1].map(|at| lengths[at]);
        let mut lines: Vec<_> =
            reading.roles().into_iter().map(|(role, columns)| (role, names(columns))).collect();
        if !reading.unused_columns.is_empty() {
            lines.push(("unused", names(&reading.unused_columns)));
        }
        lines.extend([
            ("frequency", self.freq().to_string()),
            ("span", format!("{} to {}", self.first_time(), self.last_time())),
            ("series", lengths.len().to_string()),
            ("lengths", format!("{shortest} to {longest} steps, with a median of {median}")),
            ("missing values", values().filter(|value| value.is_nan()).count().to_string()),
            ("gaps", format!("{} steps had no row", reading.gaps)),
            ("duplicates", format!("{} rows were merged", reading.duplicates)),
            ("zeros", values().filter(|&&value| value == 0.0).count().to_string()),
            ("skipped rows", reading.skipped_rows.to_string()),
        ]);
        lines.extend(reading.notes.iter().map(|note| ("note", note.clone())));
        lines.extend(reading.warnings.iter().map(|warning| ("warning", warning.to_string())));
        lines
    }
}

/// The name and the value of each key of a table that says something.
fn table(name: &str, keys: impl Serialize) -> Vec<[String; 2]> {
    let says_something = |(key, value): &(String, Value)| {
        ![json!(null), json!([]), json!({})].contains(value)
            && !["ctx", "threads"].contains(&&**key)
    };
    let Value::Object(keys) = json!(keys) else { return Vec::new() };
    keys.into_iter()
        .filter(says_something)
        .map(|(key, value)| [format!("{name}.{key}"), value.to_string()])
        .collect()
}

impl Predictor {
    /// The name and the value of each setting that it was trained with.
    pub fn settings(&self) -> Vec<[String; 2]> {
        [
            table("data", self.data_config()),
            table("model", self.config()),
            table("trainer", self.trainer_config()),
        ]
        .concat()
    }
}
