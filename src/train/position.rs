//! How far a run has come, and what it still plans.

use serde::{Deserialize, Serialize};

use super::TrainerConfig;
use super::schedule::Schedule;
use crate::engine::State;
use crate::model::ModelMetadata;

/// With validation, one epoch in this many comes at the end and learns from all the data.
const EPOCHS_PER_CLOSING_EPOCH: usize = 5;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Best {
    pub(super) epoch: usize,
    pub(super) loss: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct TrainingProgress {
    pub(super) updates: usize,
    /// The batches in each.
    pub(super) pooled: usize,
    pub(super) skipped: u64,
    pub(super) schedule: Schedule,
    /// The updates before this one keep clear of the validation windows.
    pub(super) validate_until: usize,
    pub(super) best: Option<Best>,
    /// One for each whole epoch.
    pub(super) losses: Vec<f64>,
}

/// All that a run needs to go on.
#[derive(Serialize, Deserialize)]
pub(super) struct Snapshot {
    /// Its stages hold what was inherited or calibrated, and are fitted anew from there.
    pub(super) metadata: ModelMetadata,
    pub(super) position: TrainingProgress,
    pub(super) members: Vec<State>,
    /// Each member's weights at the best epoch, while validation goes on.
    pub(super) best_weights: Vec<Vec<f32>>,
}

impl TrainingProgress {
    pub(super) fn start(config: &TrainerConfig, epochs: usize, pooled: usize) -> Self {
        let config = config.pooling(pooled);
        let batches = config.num_batches_per_epoch;
        let validated = epochs - epochs.div_ceil(EPOCHS_PER_CLOSING_EPOCH);
        Self {
            updates: 0,
            pooled,
            skipped: 0,
            schedule: Schedule::new(config.learning_rate, epochs * batches),
            validate_until: validated * batches,
            best: None,
            losses: Vec::new(),
        }
    }

    /// Plans only closing epochs, and says how many. They alone see the newest data, and one stretch
    /// of time tells the best epoch only roughly, so they keep their share of the planned epochs, up
    /// to the `patience`.
    pub(super) fn stop_early(
        &mut self,
        best_epoch: usize,
        patience: usize,
        batches: usize,
    ) -> usize {
        let planned = self.schedule.end / batches / EPOCHS_PER_CLOSING_EPOCH;
        let closing = best_epoch.div_ceil(EPOCHS_PER_CLOSING_EPOCH).max(planned.min(patience));
        let updates = self.updates..self.updates + closing * batches;
        self.schedule = self.schedule.closing(best_epoch * batches - 1, updates);
        self.validate_until = self.updates;
        closing
    }
}
