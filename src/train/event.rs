//! What training tells its caller.

use std::ops::ControlFlow;
use std::time::Duration;

use crate::error::{Result, ensure};
use crate::warning::{Warning, WarningKind};

pub(super) type Observer<'a> = &'a mut dyn FnMut(&Event) -> ControlFlow<()>;

pub(super) fn emit(observe: Observer, event: &Event) -> Result<()> {
    ensure!(observe(event).is_continue(), Cancelled, "training was cancelled");
    Ok(())
}

/// Something that happened in training.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// Updates were made. This comes about ten times a second, and before each epoch's end.
    Progress(Progress),
    /// An epoch ended.
    #[non_exhaustive]
    EpochEnded {
        /// Where training stands.
        progress: Progress,
        /// The mean negative log likelihood of the epoch's scaled targets.
        loss: f64,
        /// The same over the validation windows, while they are held out.
        validation_loss: Option<f64>,
    },
    /// Training goes on from a checkpoint.
    #[non_exhaustive]
    Resumed {
        /// The updates that had been made.
        updates: usize,
        /// The loss of each epoch that had ended.
        losses: Vec<f64>,
    },
    /// Training on a GPU has ended, and a few updates were timed on the CPU.
    #[non_exhaustive]
    ComparedWithCpu {
        /// How many times as fast the GPU was; below 1, the CPU would have been faster.
        speedup: f64,
    },
    /// Something that explains the run, or could make it faster.
    Note(String),
    /// Something that a person should look at.
    Warning(Warning),
    /// Training has ended, and this is where its time went.
    Timed(Timings),
}

impl Event {
    pub(super) fn warning(message: impl Into<String>) -> Self {
        Self::Warning(WarningKind::Training.of(message))
    }
}

/// The time of each phase of a training. None includes another.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Timings {
    /// Checking the data, fitting the stages and preparing the series.
    pub preparing: Duration,
    /// Updates, and the validation loss.
    pub training: Duration,
    /// Forecasting what was held out, for the intervals and the totals.
    pub calibrating: Duration,
    /// In which the device had no work, for want of windows.
    pub waiting: Duration,
}

/// Where training stands.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The current epoch, from 1.
    pub epoch: usize,
    /// The epochs planned, which early stopping lowers.
    pub epochs: usize,
    /// The updates made, by each member of an ensemble.
    pub updates: usize,
    /// The updates planned.
    pub total_updates: usize,
    /// The speed so far.
    pub windows_per_second: f64,
    /// The time that this process has spent on updates.
    pub elapsed: Duration,
    /// The time to the end at that speed.
    pub time_left: Duration,
    /// The share of the time so far in which the device was given no work, for want of a batch.
    pub waiting_share: f64,
    /// The share of that time in which a GPU ran deepar's kernels for the updates, by its own clock.
    pub busy_share: Option<f64>,
}
