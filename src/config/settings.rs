//! Each setting that was given, with where it was given.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::keys::{self, Kind};
use crate::error::{Result, error};
use crate::files;

/// Where a setting came from, in a message.
const ASSIGNMENT: &str = "an assignment";

const MAX_BYTES: u64 = 16 << 20;

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub(super) value: Value,
    /// The config file or the flag.
    pub(super) origin: String,
    pub(super) is_from_file: bool,
}

/// Settings as they were given, by `table.key`. Later ones beat earlier ones.
#[derive(Clone, Debug, Default)]
pub struct Settings(pub(super) BTreeMap<String, Entry>);

fn read_text(path: &Path) -> Result<String> {
    let fault = |what: &str| error!(Config, "{}: {what}", path.display());
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| fault(&format!("cannot be read: {cause}")))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(fault("this is too large for a config; data is named in data.path"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => {
            Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
        }
        _ => Err(fault("this is not UTF-8 text; save the config as UTF-8")),
    }
}

/// NaN and infinity, which JSON lacks, become text, which no number's setting accepts.
fn to_json(value: toml::Value) -> Value {
    match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) if number.is_finite() => number.into(),
        toml::Value::Boolean(flag) => flag.into(),
        toml::Value::Array(items) => items.into_iter().map(to_json).collect(),
        toml::Value::Table(table) => {
            table.into_iter().map(|(key, value)| (key, to_json(value))).collect()
        }
        other => other.to_string().into(),
    }
}

/// A TOML value, a bare word, or a list of either, since shells eat quotes.
fn parse_value(text: &str, kind: Kind) -> Value {
    let parsed = text.parse::<toml::Value>().ok();
    let listed = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    match (parsed, listed) {
        (Some(value), _) if kind == Kind::Other || value.is_str() || value.is_array() => {
            to_json(value)
        }
        (None, Some(items)) => {
            items.split(',').map(|item| parse_value(item.trim(), kind)).collect()
        }
        _ => text.replace("\\t", if kind == Kind::Path { "\\t" } else { "\t" }).into(),
    }
}

/// A column may be called 2024, and a missing value -200.
fn as_text(value: Value) -> Value {
    match value {
        Value::Number(number) => number.to_string().into(),
        Value::Array(items) => items.into_iter().map(as_text).collect(),
        other => other,
    }
}

impl Settings {
    /// Adds a TOML file. Its paths are relative to it.
    pub fn add_file(&mut self, path: &Path) -> Result<()> {
        let origin = path.display().to_string();
        let tables: toml::Table = read_text(path)?.parse().map_err(|cause: toml::de::Error| {
            error!(Config, "{origin}: {}", cause.to_string().trim_end())
        })?;
        for (table, contents) in tables {
            let toml::Value::Table(contents) = contents else {
                return Err(keys::unknown(&table, &origin));
            };
            for (key, value) in contents {
                let (key, mut value) = (format!("{table}.{key}"), to_json(value));
                if let (Kind::Path, Some(text)) = (keys::kind(&key, &origin)?, value.as_str()) {
                    let folder = path.parent().filter(|_| text != "-").unwrap_or(Path::new(""));
                    value = folder.join(text).to_string_lossy().into();
                }
                self.insert(key, Entry { value, origin: origin.clone(), is_from_file: true })?;
            }
        }
        Ok(())
    }

    /// Adds `table.key=VALUE`.
    pub fn add_assignment(&mut self, assignment: &str) -> Result<()> {
        let (key, text) = assignment.split_once('=').ok_or_else(|| {
            error!(Config, "the assignment {assignment:?} has no value; write table.key=VALUE")
        })?;
        let key = key.trim();
        if let Some(covariate) = key.strip_prefix("data.fill.") {
            let mut fill = self
                .0
                .get("data.fill")
                .and_then(|entry| entry.value.as_object().cloned())
                .unwrap_or_default();
            fill.insert(covariate.to_owned(), parse_value(text, Kind::Text));
            return self.set(ASSIGNMENT, "data.fill", fill);
        }
        self.set(ASSIGNMENT, key, parse_value(text, keys::kind(key, ASSIGNMENT)?))
    }

    /// Sets `key`, which may go without its table if only one table has it. `origin` says in
    /// messages where it came from.
    pub fn set(&mut self, origin: &str, key: &str, value: impl Into<Value>) -> Result<()> {
        let mut full = keys::ALL
            .iter()
            .filter(|known| known.split_once('.').is_some_and(|(_, own)| own == key));
        let key = full.next().filter(|_| full.next().is_none()).map_or(key, |full| full);
        self.insert(
            key.to_owned(),
            Entry { value: value.into(), origin: origin.to_owned(), is_from_file: false },
        )
    }

    /// Each `table.key` that was given, with its value.
    pub fn values(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(key, entry)| (&**key, &entry.value))
    }

    /// The text of a config for the file `destination`, to which its paths are made relative.
    pub fn to_toml(&self, destination: &Path) -> Result<String> {
        let folder = files::resolved(&destination.with_file_name("."));
        let mut tables = BTreeMap::<&str, BTreeMap<&str, Value>>::new();
        for (name, Entry { value, origin, .. }) in
            self.0.iter().filter(|(_, own)| !own.value.is_null())
        {
            let value = match (keys::kind(name, origin)?, value.as_str()) {
                (Kind::Path, Some(path)) if path != "-" => {
                    let path = files::resolved(Path::new(path));
                    path.strip_prefix(&folder).unwrap_or(&path).to_string_lossy().into()
                }
                _ => value.clone(),
            };
            let (table, key) = name.split_once('.').unwrap_or_default();
            tables.entry(table).or_default().insert(key, value);
        }
        toml::to_string(&tables)
            .map_err(|cause| error!(Config, "the settings can't be written as TOML: {cause}"))
    }

    fn insert(&mut self, key: String, mut entry: Entry) -> Result<()> {
        entry.value = match (keys::kind(&key, &entry.origin)?, entry.value) {
            (Kind::Other, value) => value,
            (Kind::Texts, value) if !value.is_array() => [as_text(value)].into_iter().collect(),
            (_, value) => as_text(value),
        };
        self.0.insert(key, entry);
        Ok(())
    }

    /// The keys of `table` without its name.
    pub(super) fn of(&self, table: &str) -> impl Iterator<Item = (&str, &Entry)> {
        self.0.iter().filter_map(move |(key, entry)| {
            Some((key.strip_prefix(table)?.strip_prefix('.')?, entry))
        })
    }

    /// A table's settings, with defaults for the keys that weren't given.
    pub(super) fn table<T: DeserializeOwned>(&self, table: &str) -> Result<T> {
        let given: Value = self.of(table).map(|(key, entry)| (key, entry.value.clone())).collect();
        serde_path_to_error::deserialize(given).map_err(|failure| {
            let key = failure.path().iter().next().map(ToString::to_string).unwrap_or_default();
            match self.0.get(&format!("{table}.{key}")) {
                Some(Entry { value, origin, .. }) => error!(
                    Config,
                    "{origin}: {table}.{key} is {value}: {}",
                    plainly(failure.inner())
                ),
                None => error!(Config, "[{table}]: {failure}"),
            }
        })
    }
}

fn plainly(cause: &serde_json::Error) -> String {
    let text = cause.to_string();
    let Some((_, expected)) = text.split_once(", expected ") else { return text };
    let expected = match expected {
        "usize" | "u64" => "a whole number that isn't negative",
        "f64" => "a finite number",
        "a sequence" => "a list in square brackets",
        "a boolean" => "true or false",
        other => other,
    };
    format!("expected {}", expected.replace('`', "\""))
}
