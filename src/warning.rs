//! What a person should know about a result.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

/// What a [`Warning`] is about, for callers that log or raise some and not others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WarningKind {
    /// How a file was understood.
    Reading,
    /// A series' past: outliers, blanks, or values beyond the bounds.
    History,
    /// A covariate, a holiday or an event.
    Covariate,
    /// A GPU that goes unused, is short of memory, or runs slower kernels.
    Device,
    /// The settings, the course or the checkpoint of a training.
    Training,
    /// The totals of groups.
    Totals,
    /// What scores can be trusted to say.
    Scores,
    /// A table that was written.
    Output,
}

impl WarningKind {
    /// A warning of this kind.
    pub fn of(self, message: impl Into<String>) -> Warning {
        Warning { kind: self, message: message.into() }
    }

    pub(crate) fn all(self, messages: impl IntoIterator<Item = String>) -> Vec<Warning> {
        messages.into_iter().map(|message| self.of(message)).collect()
    }
}

/// Something that a person should look at. It displays as its message, and dereferences to it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Warning {
    /// What it is about.
    pub kind: WarningKind,
    /// What is amiss, and what to do.
    pub message: String,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Deref for Warning {
    type Target = str;

    fn deref(&self) -> &str {
        &self.message
    }
}

impl Borrow<str> for Warning {
    fn borrow(&self) -> &str {
        &self.message
    }
}
