//! Each setting that was given, with where it was given.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::keys::{self, Kind};
use crate::cli::failure::{Failure, Result};

const MAX_BYTES: u64 = 16 << 20;

#[derive(Clone)]
pub(super) struct Entry {
    pub(super) value: Value,
    /// The config file or the flag.
    pub(super) origin: String,
    pub(super) is_from_file: bool,
}

/// By `table.key`.
#[derive(Default)]
pub(super) struct Entries(pub(super) BTreeMap<String, Entry>);

fn read_text(path: &Path) -> Result<String> {
    let fault = |what: &str| Failure::input(format!("{}: {what}", path.display()));
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| fault(&format!("cannot be read: {cause}")))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(fault("this is too large for a config; data goes after --data"));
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

impl Entries {
    pub(super) fn add_file(&mut self, path: &Path) -> Result<()> {
        let origin = path.display().to_string();
        let tables: toml::Table = read_text(path)?.parse().map_err(|cause: toml::de::Error| {
            Failure::input(format!("{origin}: {}", cause.to_string().trim_end()))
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

    pub(super) fn add_assignment(&mut self, assignment: &str) -> Result<()> {
        let (key, text) = assignment.split_once('=').ok_or_else(|| {
            Failure::input(format!("--set {assignment:?} has no value; write table.key=VALUE"))
        })?;
        let key = key.trim();
        if let Some(covariate) = key.strip_prefix("data.fill.") {
            let mut fill = self
                .0
                .get("data.fill")
                .and_then(|entry| entry.value.as_object().cloned())
                .unwrap_or_default();
            fill.insert(covariate.to_owned(), parse_value(text, Kind::Text));
            return self.add_flag("--set", "data.fill", Some(fill));
        }
        self.add_flag("--set", key, Some(parse_value(text, keys::kind(key, "--set")?)))
    }

    pub(super) fn add_flag(
        &mut self,
        flag: &str,
        key: &str,
        value: Option<impl Into<Value>>,
    ) -> Result<()> {
        let Some(value) = value.map(Into::into) else { return Ok(()) };
        self.insert(key.to_owned(), Entry { value, origin: flag.to_owned(), is_from_file: false })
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
        let read = |only: Option<&str>| {
            let keys = self.of(table).filter(|(key, _)| only.is_none_or(|only| only == *key));
            T::deserialize(keys.map(|(key, entry)| (key, entry.value.clone())).collect::<Value>())
        };
        // One at a time, so that an error can name its key.
        for (key, Entry { value, origin, .. }) in self.of(table) {
            read(Some(key)).map_err(|cause| {
                Failure::input(format!("{origin}: {table}.{key} is {value}: {}", plainly(&cause)))
            })?;
        }
        read(None).map_err(|cause| Failure::input(format!("[{table}]: {cause}")))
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
