//! A bar on a terminal, and plain lines in a log.

use std::io::{self, IsTerminal};

use deepar::{Device, Event, Progress};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::console::Console;
use super::failure::with_flags;
use super::usage::Usage;

/// Hidden unless a person is watching. It clears itself when dropped.
pub(super) fn bar(console: Console, template: &str, length: usize) -> ProgressBar {
    if !console.shows_progress() || !io::stderr().is_terminal() {
        return ProgressBar::hidden();
    }
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(length as u64).with_style(style).with_finish(ProgressFinish::AndClear)
}

pub(super) struct TrainingDisplay {
    console: Console,
    bar: ProgressBar,
    /// Of the last whole epoch.
    losses: String,
    usage: Usage,
}

impl TrainingDisplay {
    pub(super) fn new(console: Console, device: &Device) -> Self {
        let bar = bar(console, "{prefix} {wide_bar} {msg}", 1);
        Self { console, bar, losses: String::new(), usage: Usage::new(device) }
    }

    pub(super) fn show(&mut self, event: &Event) {
        match event {
            Event::Progress(progress) => {
                self.usage.read(progress);
                self.bar.set_length(progress.total_updates as u64);
                self.bar.set_prefix(epoch(progress));
                self.bar.set_message(self.figures(progress));
                self.bar.set_position(progress.updates as u64);
            }
            Event::EpochEnded { progress, loss, validation_loss, .. } => {
                let validation = validation_loss.map(|loss| format!("validation {loss:.4}  "));
                self.losses = format!("loss {loss:.4}  {}", validation.unwrap_or_default());
                if self.bar.is_hidden() {
                    self.console.status(format!("{}  {}", epoch(progress), self.figures(progress)));
                }
            }
            Event::Resumed { updates, .. } => {
                self.console.status(format!("resuming after {updates} updates"))
            }
            Event::ComparedWithCpu { speedup, .. } => self.usage.speedup = Some(*speedup),
            Event::Note(text) => self.bar.suspend(|| self.console.note(text)),
            Event::Warning(text) => self.bar.suspend(|| self.console.warn(with_flags(text))),
            Event::Timed(_) => {}
        }
    }

    /// Clears the bar.
    pub(super) fn finish(self) -> Usage {
        self.usage
    }

    fn figures(&self, progress: &Progress) -> String {
        let seconds = progress.time_left.as_secs_f64().ceil() as u64;
        let (speed, minutes) = (progress.windows_per_second, seconds / 60);
        format!(
            "{}{speed:.0} windows/s  {minutes}:{:02} left{}",
            self.losses,
            seconds % 60,
            self.usage.latest()
        )
    }
}

fn epoch(progress: &Progress) -> String {
    format!("epoch {}/{}", progress.epoch, progress.epochs)
}
