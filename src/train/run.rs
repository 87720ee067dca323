//! The training loop. An ensemble's members go through it side by side.

use std::ops::Range;
use std::time::{Duration, Instant};

use rayon::prelude::*;

use super::checkpoints::Checkpoints;
use super::event::{Observer, emit};
use super::group::Group;
use super::position::{Best, Snapshot, TrainingProgress};
use super::validation::{Source, Validation};
use super::{Event, Progress, Trainer, calibration, comovement};
use crate::batch::Batch;
use crate::engine::{AdamStep, State, Tally};
use crate::error::{ErrorKind, Result, ensure, error};
use crate::features::{History, Sampler};
use crate::model::ModelMetadata;
use crate::panel::Panel;
use crate::random::{Key, Purpose};

/// Updates run on the device's threads for about this long before the caller hears of them.
const REPORT_EVERY: Duration = Duration::from_millis(100);
/// A held-out loss that nobody reads costs a tenth of an epoch, so a long run takes it only about
/// this often before patience runs out.
const LOOKS_IN_PATIENCE: usize = 5;

pub(super) struct Run<'a> {
    trainer: &'a Trainer,
    description: &'a ModelMetadata,
    source: Source<'a>,
    validation: Option<Validation<'a>>,
    /// The members, in their order.
    groups: Vec<Group>,
    position: TrainingProgress,
    best_weights: Vec<Vec<f32>>,
    /// When this process began to train, and from which update.
    started: (Instant, usize),
}

impl<'a> Run<'a> {
    pub(super) fn new(
        trainer: &'a Trainer,
        description: &'a ModelMetadata,
        (panel, histories): (&Panel, &'a [History<'a>]),
        start: Snapshot,
    ) -> Result<Self> {
        let (config, layout) = (&trainer.config, description.layout());
        let sampler = Sampler::new(layout, histories, 0).ok_or_else(|| {
            error!(Data, "no series has two observed values, so there is nothing to learn from")
        })?;
        let (device, key) = (&trainer.device, Key::new(config.seed, Purpose::Windows));
        let size = device.members_per_engine(start.members.len());
        let group = |(index, states): (usize, &[State])| {
            let engine = device.engine(description.spec(), states.to_vec())?;
            let keys = (index * size..).take(size).map(|member| key.child(member as u64)).collect();
            Ok(Group::new(engine, Batch::new(layout.shape(), config.batch_size), keys, device))
        };
        let validation = match config.validation_windows {
            0 => Validation::throughout(layout, histories, panel),
            windows => Some(Validation::at_ends(layout, histories, windows)?),
        };
        // Only epochs that close a run lean to recent windows, once all the rest have been seen.
        let has_closing = validation.is_some() && start.position.validate_until > 0;
        let sampler = if has_closing { sampler.favouring_recent() } else { sampler };
        Ok(Self {
            trainer,
            description,
            source: Source { sampler, blocks: None },
            validation,
            groups: start.members.chunks(size).enumerate().map(group).collect::<Result<_>>()?,
            started: (Instant::now(), start.position.updates),
            position: start.position,
            best_weights: start.best_weights,
        })
    }

    /// Gives each member's trained weights, and what was measured on the way. A cancelled run leaves a checkpoint.
    pub(super) fn finish(
        mut self,
        mut checkpoints: Option<&mut Checkpoints>,
        observe: Observer,
    ) -> Result<(Vec<Vec<f32>>, TrainingProgress)> {
        while self.position.updates < self.position.schedule.end {
            let outcome = self.advance()?.iter().try_for_each(|event| emit(observe, event));
            let is_cancelled =
                outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Cancelled);
            if let Some(checkpoints) =
                checkpoints.as_mut().filter(|own| is_cancelled || own.is_due())
            {
                checkpoints.save(|| self.snapshot(), observe)?;
            }
            outcome?;
        }
        if let TrainingProgress { skipped: skipped @ 1.., .. } = self.position {
            let warning =
                format!("{skipped} updates were skipped, because their loss wasn't finite");
            emit(observe, &Event::Warning(warning))?;
        }
        self.compare_with_cpu(observe)?;
        let weights = self.weights()?;
        ensure!(
            weights.iter().flatten().all(|weight| weight.is_finite()),
            Compute,
            "training diverged; lower trainer.learning_rate"
        );
        Ok((weights, self.position))
    }

    fn compare_with_cpu(&self, observe: Observer) -> Result<()> {
        let device = &self.trainer.device;
        if device.is_cpu() || device.peers.is_some() || self.position.updates == self.started.1 {
            return Ok(());
        }
        // This is read first, so that it leaves out the time of the comparison itself.
        let on_gpu = self.seconds_per_update();
        let on_cpu =
            device.round_seconds_on_cpu(&self.description.spec(), &self.groups[0].batches)?;
        emit(observe, &Event::ComparedWithCpu { speedup: on_cpu / on_gpu })
    }

    /// Makes a burst of updates within one epoch, and says what happened.
    fn advance(&mut self) -> Result<Vec<Event>> {
        let (batches, first) = (self.trainer.config.num_batches_per_epoch, self.position.updates);
        let burst = if first == self.started.1 {
            1.0
        } else {
            REPORT_EVERY.as_secs_f64() / self.seconds_per_update()
        };
        let end = first + (burst as usize).clamp(1, batches - first % batches);
        self.update(first..end)?;
        self.position.updates = end;
        let mut events: Vec<Event> =
            self.trainer.device.take_warnings().into_iter().map(Event::Warning).collect();
        events.push(Event::Progress(self.progress()));
        if end % batches == 0 {
            self.end_epoch(&mut events)?;
        }
        Ok(events)
    }

    fn update(&mut self, updates: Range<usize>) -> Result<()> {
        let (Trainer { config, device }, schedule) = (self.trainer, self.position.schedule);
        let held_out =
            self.validation.as_ref().filter(|_| updates.start < self.position.validate_until);
        let source = held_out.map_or(&self.source, |own| &own.source);
        let train = |group: &mut Group| {
            updates.clone().try_for_each(|update| {
                let step = AdamStep {
                    learning_rate: schedule.rate(update),
                    clip: config.clip_gradient,
                    weight_decay: config.weight_decay,
                };
                // Validation may end with any epoch.
                let is_certain =
                    held_out.is_none() || (update + 1) % config.num_batches_per_epoch != 0;
                group.update(update, source, is_certain.then_some(source), step)
            })
        };
        device.run(|| self.groups.par_iter_mut().try_for_each(train))
    }

    fn end_epoch(&mut self, events: &mut Vec<Event>) -> Result<()> {
        let (Trainer { config, device }, progress) = (self.trainer, self.progress());
        let tally: Tally =
            self.groups.iter_mut().map(|group| group.engine.take_tally()).sum::<Result<_>>()?;
        self.position.skipped += tally.skipped;
        let (epoch, updates) = (progress.epoch, config.num_batches_per_epoch * self.members());
        ensure!(
            2 * tally.skipped <= updates as u64,
            Compute,
            "in epoch {epoch}, {} of {updates} updates had a loss that wasn't finite; lower trainer.learning_rate",
            tally.skipped
        );
        let loss = tally.loss.mean().ok_or_else(|| {
            error!(Data, "no window of epoch {epoch} held an observed value; if gaps are zeros, set data.gaps = \"zero\"")
        })?;
        self.position.losses.push(loss);
        let is_validating = progress.updates <= self.position.validate_until;
        let (is_asked_for, patience) =
            (config.validation_windows > 0, config.patience_for(progress.epochs));
        let is_watched = patience > 0 && epoch % (patience / LOOKS_IN_PATIENCE).max(1) == 0;
        let validation_loss = match &self.validation {
            Some(validation) if is_validating && (is_asked_for || is_watched) => {
                let mut engines: Vec<_> =
                    self.groups.iter_mut().map(|group| &mut group.engine).collect();
                Some(device.run(|| validation.loss(&mut engines))?)
            }
            _ => None,
        };
        let shown = if is_asked_for { validation_loss } else { None };
        events.push(Event::EpochEnded { progress, loss, validation_loss: shown });
        if let Some(loss) = validation_loss.filter(|loss| patience > 0 && loss.is_finite()) {
            self.judge((epoch, loss), patience, events)?;
        }
        if progress.updates == self.position.validate_until {
            self.calibrate()?;
        }
        Ok(())
    }

    /// Measures the ensemble's errors on the held-out windows, before it learns from them.
    fn calibrate(&mut self) -> Result<()> {
        let Trainer { config, device } = self.trainer;
        let Some(validation @ Validation { layout, cuts, histories, .. }) = &self.validation else {
            return Ok(());
        };
        let states = self.weights()?.iter().map(|weights| State::new(weights)).collect();
        let (engine, key) = (
            device.engine(self.description.spec(), states)?,
            Key::new(config.seed, Purpose::Paths),
        );
        // Spread counts would no longer be counts, and their dispersion is learned well.
        if !layout.likelihood.is_discrete {
            self.position.widening =
                Some(device.run(|| calibration::widening(*layout, cuts, &*engine, key))?);
        }
        if histories.len() > 1 {
            let windows = |history| validation.windows(history);
            self.position.dependence =
                device.run(|| comovement::measure(*layout, histories, windows, (&*engine, key)))?;
        }
        Ok(())
    }

    /// Keeps the best weights, and goes back to them when patience runs out.
    fn judge(
        &mut self,
        (epoch, loss): (usize, f64),
        patience: usize,
        events: &mut Vec<Event>,
    ) -> Result<()> {
        let Trainer { config, device } = self.trainer;
        match self.position.best {
            Some(best) if best.loss <= loss => {
                if epoch - best.epoch >= patience {
                    let by_group = self.best_weights.chunks(self.groups[0].batches.len());
                    for (group, weights) in self.groups.iter_mut().zip(by_group) {
                        device.run(|| group.engine.set_weights(weights))?;
                    }
                    let closing =
                        self.position.stop_early(best.epoch, config.num_batches_per_epoch);
                    events.push(Event::Note(format!(
                        "stopping early: epoch {} was the best, and gets {closing} more on all the data",
                        best.epoch
                    )));
                }
            }
            _ => {
                (self.position.best, self.best_weights) =
                    (Some(Best { epoch, loss }), self.weights()?)
            }
        }
        Ok(())
    }

    fn members(&self) -> usize {
        self.description.model.members()
    }

    fn states(&self) -> Result<Vec<State>> {
        let mut states = Vec::new();
        for group in &self.groups {
            states.extend(group.engine.states()?);
        }
        Ok(states)
    }

    fn weights(&self) -> Result<Vec<Vec<f32>>> {
        Ok(self.states()?.into_iter().map(|state| state.weights).collect())
    }

    fn snapshot(&self) -> Result<Snapshot> {
        Ok(Snapshot {
            description: self.description.clone(),
            position: self.position.clone(),
            members: self.states()?,
            best_weights: self.best_weights.clone(),
        })
    }

    fn seconds_per_update(&self) -> f64 {
        self.started.0.elapsed().as_secs_f64() / (self.position.updates - self.started.1) as f64
    }

    fn progress(&self) -> Progress {
        let (config, TrainingProgress { updates, schedule, .. }) =
            (&self.trainer.config, &self.position);
        let seconds_left = self.seconds_per_update() * (schedule.end - updates) as f64;
        let waited = self.groups.iter().map(|group| group.waited).sum::<Duration>()
            / self.groups.len() as u32;
        Progress {
            elapsed: self.started.0.elapsed(),
            waiting_share: waited.div_duration_f64(self.started.0.elapsed()),
            epoch: updates.div_ceil(config.num_batches_per_epoch),
            epochs: schedule.end / config.num_batches_per_epoch,
            updates: *updates,
            total_updates: schedule.end,
            windows_per_second: (config.batch_size * self.members()) as f64
                / self.seconds_per_update(),
            time_left: Duration::try_from_secs_f64(seconds_left).unwrap_or(Duration::MAX),
        }
    }
}
