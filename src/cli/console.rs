//! Results go to standard output, and everything else to standard error.

use std::fmt::Display;
use std::io::{self, Write};

use deepar::Device;
use serde_json::Value;

use super::cluster;
use super::failure::{Failure, Result};

/// A closed standard error leaves nowhere to complain.
pub(super) fn to_stderr(line: &str) {
    // In one piece, so that the lines of several ranks don't mix.
    io::stderr().write_all(format!("{line}\n").as_bytes()).ok();
}

/// Empty unless there are other ranks.
pub(super) fn rank_label() -> String {
    cluster::get()
        .map(|own| format!("rank {} on {}: ", own.peers.rank(), own.host))
        .unwrap_or_default()
}

pub(super) fn to_stdout(text: &str) -> Result<()> {
    writeln!(io::stdout(), "{text}")
        .map_err(|cause| Failure::io("cannot write to standard output", &cause))
}

#[derive(Clone, Copy, Debug, clap::Args)]
pub(super) struct Console {
    /// Show only results, warnings and errors
    #[arg(long, short)]
    pub(super) quiet: bool,
    /// Print one JSON object in place of the summary
    #[arg(long)]
    pub(super) json: bool,
}

impl Console {
    pub(super) fn shows_progress(self) -> bool {
        !self.quiet && cluster::is_first()
    }

    pub(super) fn status(self, line: impl Display) {
        if self.shows_progress() {
            to_stderr(&line.to_string());
        }
    }

    pub(super) fn note(self, text: impl Display) {
        self.status(format_args!("note: {text}"));
    }

    pub(super) fn warn(self, text: impl Display) {
        if cluster::is_first() {
            to_stderr(&format!("warning: {text}"));
        }
    }

    pub(super) fn device(self, device: &Device) {
        if !self.quiet {
            to_stderr(&format!("{}device: {device}, because {}", rank_label(), device.reason()));
        }
        self.device_warnings(device);
    }

    pub(super) fn device_warnings(self, device: &Device) {
        device
            .take_warnings()
            .iter()
            .for_each(|warning| to_stderr(&format!("{}warning: {warning}", rank_label())));
    }

    pub(super) fn result(self, summary: &Summary) -> Result<()> {
        if !cluster::is_first() {
            Ok(())
        } else if self.json {
            to_stdout(&format!("{:#}", summary.to_json()))
        } else {
            to_stdout(&summary.lines.join("\n"))
        }
    }
}

/// What a command came to, for people and for programs.
#[derive(Default)]
pub(super) struct Summary {
    pub(super) lines: Vec<String>,
    /// Those about the results, which a report repeats.
    pub(super) warnings: Vec<String>,
    json: serde_json::Map<String, Value>,
}

impl Summary {
    pub(super) fn on(device: &Device) -> Self {
        let mut summary = Self::default();
        summary.add(serde_json::json!({"device": device.name(), "device_reason": device.reason()}));
        summary
    }

    pub(super) fn warn(&mut self, console: Console, mut warnings: Vec<String>) {
        warnings.dedup();
        warnings.iter().for_each(|warning| console.warn(warning));
        self.warnings.extend(warnings);
    }

    pub(super) fn to_json(&self) -> Value {
        self.json.clone().into()
    }

    /// Adds an object's keys.
    pub(super) fn add(&mut self, object: Value) {
        if let Value::Object(keys) = object {
            self.json.extend(keys);
        }
    }

    pub(super) fn add_seconds(&mut self, phase: &str, took: std::time::Duration) {
        self.json.entry("seconds").or_insert(Value::Null)[phase] = took.as_secs_f64().into();
    }
}

/// Users' names in quotes, which also disarm control characters.
pub(super) fn names(names: &[String]) -> String {
    const SHOWN: usize = 12;
    let shown: Vec<String> = names.iter().take(SHOWN).map(|name| format!("{name:?}")).collect();
    match names.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
