//! When a run is written down, and whether it may go on from what was.

use std::path::Path;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::Event;
use super::event::{Observer, emit};
use super::position::{Snapshot, TrainingProgress};
use super::trainer::MOST_POOLED;
use crate::engine::{State, Tally};
use crate::error::{Result, error};
use crate::model::store::{CheckpointFile, damaged_checkpoint};
use crate::model::{ModelMetadata, RunFingerprint};
use crate::panel::Panel;

/// Between checkpoints, training runs this many times as long as writing one took.
const WORK_PER_WRITE: u32 = 200;
const SHORTEST_INTERVAL: Duration = Duration::from_secs(2);
const LONGEST_INTERVAL: Duration = Duration::from_secs(45);

/// All of a checkpoint but its arrays, which are each member's weights and two moments, and then
/// the best weights.
#[derive(Serialize, Deserialize)]
struct Record {
    identity: RunFingerprint,
    /// The settings and inputs as the run resolved them.
    metadata: ModelMetadata,
    position: TrainingProgress,
    /// Each member's Adam steps, and its epoch so far.
    members: Vec<(i32, Tally)>,
}

pub(super) struct Checkpoints {
    file: CheckpointFile,
    identity: RunFingerprint,
    /// The part of `identity` that must not change: all but the defaults.
    given: RunFingerprint,
    due: Instant,
    has_failed: bool,
}

impl Checkpoints {
    pub(super) fn new(
        folder: &Path,
        identity: RunFingerprint,
        given: RunFingerprint,
    ) -> Result<Self> {
        let due = Instant::now() + SHORTEST_INTERVAL;
        Ok(Self { file: CheckpointFile::claim(folder)?, identity, given, due, has_failed: false })
    }

    /// Where to begin: at the checkpoint if `resume` asks for it and there is one, or else `fresh`.
    pub(super) fn start(
        &self,
        resume: bool,
        fresh: Snapshot,
        panel: &Panel,
        observe: Observer,
    ) -> Result<Snapshot> {
        if !resume {
            if let Some(aside) = self.file.set_aside()? {
                let (aside, usual) = (aside.display(), self.file.path().display());
                let warning = format!(
                    "an unfinished run's checkpoint was moved to {aside}; to go on with that run, move it back to {usual} and resume"
                );
                emit(observe, &Event::warning(warning))?;
            }
            return Ok(fresh);
        }
        let Some((record, arrays)) = self.file.read(&fresh.metadata, panel)? else {
            emit(
                observe,
                &Event::warning(
                    "there is no checkpoint to resume, so training starts from the beginning",
                ),
            )?;
            return Ok(fresh);
        };
        let start =
            self.restore(record, arrays).map_err(|error| error.at(self.file.path().display()))?;
        let TrainingProgress { updates, losses, .. } = start.position.clone();
        emit(observe, &Event::Resumed { updates, losses })?;
        Ok(start)
    }

    fn restore(&self, record: Record, arrays: Vec<Vec<f32>>) -> Result<Snapshot> {
        if let Some(changes) = self.given.changes_since(&record.identity) {
            return Err(error!(
                Config,
                "cannot resume, because {changes}; undo that, or train without resuming"
            ));
        }
        let metadata = record.metadata;
        metadata.check().map_err(damaged_checkpoint)?;
        let (members, size) = (metadata.networks(), metadata.spec().num_weights());
        let kept = if record.position.best.is_some() { 4 } else { 3 };
        if record.members.len() != members
            || arrays.len() != kept * members
            || arrays.iter().any(|array| array.len() != size)
        {
            return Err(damaged_checkpoint("its arrays don't fit the network"));
        }
        if !(1..=MOST_POOLED).contains(&record.position.pooled) {
            return Err(damaged_checkpoint("its updates have no usual size"));
        }
        let mut arrays = arrays.into_iter();
        let member = |(steps_taken, tally)| {
            let [weights, first_moment, second_moment] =
                [(); 3].map(|()| arrays.next().unwrap_or_default());
            State { weights, first_moment, second_moment, steps_taken, tally }
        };
        let members = record.members.into_iter().map(member).collect();
        Ok(Snapshot {
            metadata,
            position: record.position,
            members,
            best_weights: arrays.collect(),
        })
    }

    pub(super) fn is_due(&self) -> bool {
        Instant::now() >= self.due
    }

    /// A checkpoint that can't be written is no reason to lose the run, so that is a warning.
    pub(super) fn save(
        &mut self,
        snapshot: impl FnOnce() -> Result<Snapshot>,
        observe: Observer,
    ) -> Result<()> {
        let started = Instant::now();
        let Snapshot { metadata, position, members, best_weights } = snapshot()?;
        let record = Record {
            identity: self.identity.clone(),
            metadata,
            position,
            members: members.iter().map(|state| (state.steps_taken, state.tally)).collect(),
        };
        let states = members
            .iter()
            .flat_map(|state| [&state.weights, &state.first_moment, &state.second_moment]);
        let outcome = self.file.write(&record, states.chain(&best_weights));
        self.due = Instant::now()
            + (WORK_PER_WRITE * started.elapsed()).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
        match (outcome, std::mem::replace(&mut self.has_failed, false)) {
            (Ok(()), _) => Ok(()),
            (Err(error), has_warned) => {
                self.has_failed = true;
                let warning =
                    format!("{error:#}; training goes on, but can't be resumed from here");
                if has_warned { Ok(()) } else { emit(observe, &Event::warning(warning)) }
            }
        }
    }

    /// For when the model has been saved.
    pub(super) fn remove(self) {
        self.file.remove();
    }
}
