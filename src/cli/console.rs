//! Results go to standard output, and everything else to standard error.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use deepar::{Device, FailedSeries};
use serde_json::{Value, json};

use super::cluster;
use super::failure::{Failure, Result};

static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// All that were shown so far, which `--json` and a report repeat.
pub(super) fn warnings() -> MutexGuard<'static, Vec<String>> {
    WARNINGS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A terminal obeys control characters, so they are spelt out, in the way that JSON and TOML allow.
fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for own in text.chars() {
        if own.is_control() && !['\n', '\t'].contains(&own) {
            shown += &format!("\\u{:04x}", u32::from(own));
        } else {
            shown.push(own);
        }
    }
    shown
}

/// Standard output, for a table. Only a terminal has its control characters spelt out.
pub(super) struct Table;

impl Write for Table {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut out = io::stdout();
        if !out.is_terminal() {
            return out.write(bytes);
        }
        for chunk in bytes.utf8_chunks() {
            out.write_all(&[printable(chunk.valid()).as_bytes(), chunk.invalid()].concat())?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

/// A closed standard error leaves nowhere to complain.
pub(super) fn to_stderr(line: &str) {
    // In one piece, so that the lines of several ranks don't mix.
    io::stderr().write_all((printable(line) + "\n").as_bytes()).ok();
}

/// Prints the message if there is one, and gives the exit status.
pub(super) fn exit_status(outcome: Result<()>) -> u8 {
    let Err(Failure { status: status @ 1.., message }) = outcome else { return 0 };
    if !message.is_empty() {
        to_stderr(&format!("{}error: {message}", rank_label()));
    }
    status
}

pub(super) fn clear_screen() {
    if io::stdout().is_terminal() {
        // If this fails, so does the next line.
        write!(io::stdout(), "\x1b[2J\x1b[H").ok();
    }
}

/// Empty unless there are other ranks.
fn rank_label() -> String {
    cluster::get()
        .map(|own| format!("rank {} on {}: ", own.peers.rank(), own.host))
        .unwrap_or_default()
}

pub(super) fn to_stdout(text: &str) -> Result<()> {
    writeln!(io::stdout(), "{}", printable(text))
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

    /// Says each thing once, however many models are trained.
    pub(super) fn warn(self, text: impl Display) {
        let (text, mut all) = (text.to_string(), warnings());
        if cluster::is_first() && !all.contains(&text) {
            to_stderr(&format!("warning: {text}"));
            all.push(text);
        }
    }

    pub(super) fn warn_all(self, texts: impl IntoIterator<Item = impl Display>) {
        texts.into_iter().for_each(|text| self.warn(text));
    }

    /// Lists the series that `--on-error skip` went on without.
    pub(super) fn list_failed(self, failed: &[FailedSeries], summary: &mut Summary) {
        const SHOWN: usize = 100;
        self.warn_all(failed.iter().take(SHOWN).map(|own| format!("skipped: {}", own.message)));
        if failed.len() > SHOWN {
            self.warn(format!("skipped {} more series; --json lists all", failed.len() - SHOWN));
        }
        summary.add(json!({"failed": failed}));
    }

    pub(super) fn device(self, device: &Device) {
        if !self.quiet {
            to_stderr(&format!("{}device: {device}, because {}", rank_label(), device.reason()));
        }
        self.device_warnings(device);
    }

    pub(super) fn device_warnings(self, device: &Device) {
        for warning in device.take_warnings() {
            to_stderr(&format!("{}warning: {warning}", rank_label()));
            warnings().push(warning.message);
        }
    }

    /// A table with no `path` has standard output to itself.
    pub(super) fn result_beside_table(self, summary: &Summary, path: Option<&Path>) -> Result<()> {
        if path.is_some() {
            return self.result(summary);
        }
        summary.lines.iter().for_each(|line| self.status(line));
        Ok(())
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
    /// What was measured, for a report.
    pub(super) run: deepar::Run,
    json: serde_json::Map<String, Value>,
}

impl Summary {
    pub(super) fn on(device: &Device) -> Self {
        let mut summary = Self::default();
        summary.add(json!({"device": device.name(), "device_reason": device.reason()}));
        summary
    }

    pub(super) fn to_json(&self) -> Value {
        let mut keys = self.json.clone();
        keys.entry("warnings").or_insert_with(|| json!(*warnings()));
        keys.into()
    }

    /// Adds an object's keys.
    pub(super) fn add(&mut self, object: Value) {
        if let Value::Object(keys) = object {
            self.json.extend(keys);
        }
    }

    pub(super) fn seconds(&self, phase: &str) -> f64 {
        self.json.get("seconds").and_then(|all| all[phase].as_f64()).unwrap_or(0.0)
    }

    pub(super) fn add_seconds(&mut self, phase: &str, took: std::time::Duration) {
        let seconds = &mut self.json.entry("seconds").or_insert(Value::Null)[phase];
        *seconds = (seconds.as_f64().unwrap_or(0.0) + took.as_secs_f64()).into();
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

/// A path as a shell reads it back.
pub(super) fn for_shell(path: &Path) -> String {
    // A leading dash would make it a flag.
    let is_like_flag = path != Path::new("-") && path.to_string_lossy().starts_with('-');
    let text = format!("{}{}", if is_like_flag { "./" } else { "" }, path.display());
    shlex::try_quote(&text).map_or(text.clone(), Into::into)
}
