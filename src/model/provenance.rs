//! When a model was trained, and on what.

use serde::{Deserialize, Serialize};

use crate::panel::Panel;

/// When a model was trained, and on what span. Times are in ISO 8601.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Provenance {
    /// The day that training ended, in UTC. With no time of day, a rerun gives the same bytes.
    pub trained_at: String,
    /// The earliest time in the training data.
    pub first: String,
    /// The latest.
    pub last: String,
    /// The number of series in it.
    pub series: usize,
}

impl Provenance {
    pub(super) fn now(panel: &Panel) -> Self {
        Self {
            trained_at: jiff::Timestamp::now().strftime("%F").to_string(),
            first: panel.first_time().to_string(),
            last: panel.last_time().to_string(),
            series: panel.series().len(),
        }
    }
}
