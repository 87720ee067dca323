//! The training loop. An ensemble's members go through it side by side.

use std::time::{Duration, Instant};

use rayon::prelude::*;

use super::checkpoints::Checkpoints;
use super::event::{Observer, emit};
use super::feed::Feed;
use super::phase::Phase;
use super::position::{Best, Snapshot, TrainingProgress};
use super::validation::{HeldOut, Validator};
use super::{Event, Progress, Timings, Trainer};
use crate::engine::batch::Batch;
use crate::engine::{AdamStep, Ensemble, State, Tally};
use crate::error::{ErrorKind, Result, ensure, error};
use crate::model::{Engines, MemberName, ModelMetadata, TrainingSpans};
use crate::network::Sampler;
use crate::panel::Panel;
use crate::random::{Key, Purpose};

/// Updates run on the device's threads for about this long before the caller hears of them.
const REPORT_EVERY: Duration = Duration::from_millis(100);
/// A held-out loss that nobody reads costs a tenth of an epoch, so a long run takes it only about
/// this often before patience runs out, and not once it no longer can.
const LOOKS_IN_PATIENCE: usize = 3;

/// Members of an ensemble that are updated together, and their batches.
struct Group {
    engine: Box<dyn Ensemble>,
    feed: Feed,
}

pub(super) struct Run<'a> {
    trainer: &'a Trainer,
    /// As a checkpoint holds it: calibrated once validation has ended, but never fitted.
    metadata: ModelMetadata,
    /// The members, in their order.
    groups: Vec<Group>,
    position: TrainingProgress,
    best_weights: Vec<Vec<f32>>,
    checkpoints: Option<&'a mut Checkpoints>,
    /// What the networks had learned from before this run.
    seen: Option<&'a TrainingSpans>,
    /// The update that this process began with.
    first_update: usize,
    /// Here `training` still includes the waiting.
    timings: Timings,
    /// How much of that a GPU was at work for.
    busy_seconds: Option<f64>,
}

impl<'a> Run<'a> {
    /// Preparing has been going on since `started`.
    pub(super) fn new(
        trainer: &'a Trainer,
        start: Snapshot,
        checkpoints: Option<&'a mut Checkpoints>,
        seen: Option<&'a TrainingSpans>,
        started: Instant,
    ) -> Result<Self> {
        let (Trainer { config, device }, Snapshot { metadata, position, members, best_weights }) =
            (trainer, start);
        let (key, size) =
            (Key::new(config.seed, Purpose::Windows), device.members_per_engine(members.len()));
        let group = |(index, states): (usize, &[State])| {
            let keys = (index * size..).take(size).map(|member| key.child(member as u64)).collect();
            let batch = Batch::new(metadata.windows().shape(), config.batch_size);
            let feed = Feed::new(batch, members.len(), keys, device.own_rows(config.batch_size));
            Ok(Group { engine: device.engine(metadata.spec(), states.to_vec())?, feed })
        };
        let groups = members.chunks(size.max(1)).enumerate().map(group).collect::<Result<_>>()?;
        let timings = Timings { preparing: started.elapsed(), ..Timings::default() };
        Ok(Self {
            trainer,
            metadata,
            groups,
            first_update: position.updates,
            position,
            best_weights,
            checkpoints,
            seen,
            timings,
            busy_seconds: None,
        })
    }

    /// The first epochs, which keep clear of what is held out. They are skipped where nothing can be.
    fn validate(&mut self, panel: &Panel, held_out: HeldOut, observe: Observer) -> Result<()> {
        let (Trainer { config, device }, unfitted, started) =
            (self.trainer, self.metadata.clone(), Instant::now());
        let phase = device.run(|| Phase::fit(&unfitted, panel, |series| held_out.start(series)));
        let prepared = device.run(|| phase.prepared());
        let sampler = device.run(|| Sampler::new(phase.model.windows(), &prepared, panel));
        let model = device.run(|| phase.with_analogs(&prepared));
        let validator = device.run(|| Validator::new(&model, panel, held_out));
        self.timings.preparing += started.elapsed();
        let Some((sampler, validator)) = sampler.zip(validator) else {
            ensure!(
                config.validation_windows == 0,
                Data,
                "trainer.validation_windows holds out the last {} steps, and no series has values both \
                 before and among them; lower it, or set it to 0",
                held_out.steps
            );
            return Ok(());
        };
        if self.position.schedule.end == 0 {
            return self.calibrate(&validator);
        }
        while self.position.updates < self.position.validate_until {
            self.advance(&sampler, Some(&validator), observe)?;
        }
        self.groups.iter_mut().for_each(|group| group.feed.discard());
        Ok(())
    }

    /// Gives the fitted model and each member's weights. A cancelled run leaves a checkpoint.
    pub(super) fn finish(
        mut self,
        panel: &Panel,
        observe: Observer,
    ) -> Result<(ModelMetadata, Vec<Vec<f32>>)> {
        let Trainer { config, device } = self.trainer;
        let held_out =
            HeldOut::new(panel, self.metadata.config.prediction_length, config.validation_windows);
        if let Some(held_out) = held_out
            && (self.position.updates < self.position.validate_until
                || self.position.schedule.end == 0)
        {
            self.validate(panel, held_out, observe)?;
        }
        let (unfitted, started) = (self.metadata.clone(), Instant::now());
        let phase = device.run(|| Phase::fit(&unfitted, panel, |series| series.values.len()));
        let (prepared, warnings) = device.run(|| (phase.prepared(), phase.warnings(panel)));
        let sampler = device
            .run(|| Sampler::new(phase.model.windows(), &prepared, panel))
            .ok_or_else(|| {
                error!(Data, "no series has two observed values, so there is nothing to learn from")
            })?;
        let is_used = unfitted.combination.weight(MemberName::Analogs) > 0.0;
        let model = if is_used {
            device.run(|| phase.with_analogs(&prepared))
        } else {
            phase.model.clone()
        };
        self.timings.preparing += started.elapsed();
        warnings
            .into_iter()
            .try_for_each(|warning| self.report(&[Event::Warning(warning)], observe))?;
        while self.position.updates < self.position.schedule.end {
            self.advance(&sampler, None, observe)?;
        }
        if let TrainingProgress { skipped: skipped @ 1.., .. } = self.position {
            let warning =
                format!("{skipped} updates were skipped, because their loss wasn't finite");
            emit(observe, &Event::warning(warning))?;
        }
        self.compare_with_cpu(observe)?;
        let weights = self.weights()?;
        ensure!(
            weights.iter().flatten().all(|weight| weight.is_finite()),
            Compute,
            "training diverged; lower trainer.learning_rate"
        );
        let waiting = self.waited();
        let training = self.timings.training.saturating_sub(waiting);
        emit(observe, &Event::Timed(Timings { training, waiting, ..self.timings }))?;
        Ok((model, weights))
    }

    /// Tells the caller of `events`, and writes a checkpoint if one is due or the caller cancels.
    fn report(&mut self, events: &[Event], observe: Observer) -> Result<()> {
        let outcome = events.iter().try_for_each(|event| emit(observe, event));
        let is_cancelled =
            outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Cancelled);
        if let Some(checkpoints) = self.checkpoints.take() {
            if self.position.updates > 0 && (is_cancelled || checkpoints.is_due()) {
                checkpoints.save(|| self.snapshot(), observe)?;
            }
            self.checkpoints = Some(checkpoints);
        }
        outcome
    }

    fn compare_with_cpu(&self, observe: Observer) -> Result<()> {
        let device = &self.trainer.device;
        if device.is_cpu() || device.peers.is_some() || self.position.updates == self.first_update {
            return Ok(());
        }
        let on_gpu = self.seconds_per_update();
        let on_cpu =
            device.round_seconds_on_cpu(&self.metadata.spec(), self.groups[0].feed.latest())?;
        emit(observe, &Event::ComparedWithCpu { speedup: on_cpu / on_gpu })
    }

    /// Makes a burst of updates within one epoch, and reports what happened.
    fn advance(
        &mut self,
        sampler: &Sampler,
        validator: Option<&Validator>,
        observe: Observer,
    ) -> Result<()> {
        let (Trainer { config, device }, schedule) = (self.trainer, self.position.schedule);
        let (batches, first) = (config.num_batches_per_epoch, self.position.updates);
        let burst = if first == self.first_update {
            1.0
        } else {
            REPORT_EVERY.as_secs_f64() / self.seconds_per_update()
        };
        let end = first + (burst as usize).clamp(1, batches - first % batches);
        let train = |Group { engine, feed }: &mut Group| {
            feed.serve(first..end, sampler, |update, batches| {
                let (clip, weight_decay) = (config.clip_gradient, config.weight_decay);
                engine.gradient(batches)?;
                engine.apply(AdamStep { learning_rate: schedule.rate(update), clip, weight_decay })
            })
        };
        let started = Instant::now();
        device.run(|| self.groups.par_iter_mut().try_for_each(train))?;
        // Every update is the same work, so one that is timed stands for its burst.
        if let Some(seconds) = self.groups[0].engine.take_gradient_seconds()? {
            *self.busy_seconds.get_or_insert(0.0) += seconds * (end - first) as f64;
        }
        self.timings.training += started.elapsed();
        self.position.updates = end;
        let mut events: Vec<Event> =
            device.take_warnings().into_iter().map(Event::Warning).collect();
        events.push(Event::Progress(self.progress()));
        if end % batches == 0 {
            let started = Instant::now();
            self.end_epoch(validator, &mut events)?;
            self.timings.training += started.elapsed();
        }
        if let Some(validator) = validator
            && end == self.position.validate_until
        {
            self.calibrate(validator)?;
        }
        self.report(&events, observe)
    }

    fn end_epoch(&mut self, validator: Option<&Validator>, events: &mut Vec<Event>) -> Result<()> {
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
        let (is_asked_for, patience) =
            (config.validation_windows > 0, config.patience_for(progress.epochs));
        let last_epoch = self.position.validate_until / config.num_batches_per_epoch;
        let can_stop = self.position.best.is_none_or(|best| best.epoch + patience <= last_epoch);
        let is_watched =
            patience > 0 && can_stop && epoch % (patience / LOOKS_IN_PATIENCE).max(1) == 0;
        let validation_loss = match validator {
            Some(validator) if is_asked_for || is_watched => {
                let mut engines: Vec<_> =
                    self.groups.iter_mut().map(|group| &mut group.engine).collect();
                Some(device.run(|| validator.loss(&mut engines))?)
            }
            _ => None,
        };
        let shown = if is_asked_for { validation_loss } else { None };
        events.push(Event::EpochEnded { progress, loss, validation_loss: shown });
        if let Some(loss) = validation_loss.filter(|loss| patience > 0 && loss.is_finite()) {
            self.keep_best(Best { epoch, loss }, patience, events)?;
        }
        Ok(())
    }

    /// Measures the members' errors on the held-out steps, before the networks learn from them.
    fn calibrate(&mut self, validator: &Validator) -> Result<()> {
        let (Trainer { config, device }, started) = (self.trainer, Instant::now());
        let engines = Engines::new(
            &self.metadata,
            device,
            &self.weights()?,
            &self.metadata.pretrained_weights(),
        )?;
        device.run(|| {
            validator.calibrate(
                &mut self.metadata,
                &engines,
                self.seen,
                Key::new(config.seed, Purpose::Paths),
            )
        })?;
        self.timings.calibrating += started.elapsed();
        Ok(())
    }

    /// Keeps the best weights, and goes back to them when patience runs out.
    fn keep_best(
        &mut self,
        Best { epoch, loss }: Best,
        patience: usize,
        events: &mut Vec<Event>,
    ) -> Result<()> {
        let Trainer { config, device } = self.trainer;
        match self.position.best {
            Some(best) if best.loss <= loss => {
                if epoch - best.epoch >= patience {
                    let by_group = self.best_weights.chunks(self.members() / self.groups.len());
                    for (group, weights) in self.groups.iter_mut().zip(by_group) {
                        device.run(|| group.engine.set_weights(weights))?;
                    }
                    let closing = self.position.stop_early(
                        best.epoch,
                        patience,
                        config.num_batches_per_epoch,
                    );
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
        self.metadata.networks()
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
            metadata: self.metadata.clone(),
            position: self.position.clone(),
            members: self.states()?,
            best_weights: self.best_weights.clone(),
        })
    }

    fn waited(&self) -> Duration {
        self.groups.iter().map(|group| group.feed.waited).sum::<Duration>()
            / self.groups.len().max(1) as u32
    }

    fn seconds_per_update(&self) -> f64 {
        self.timings.training.as_secs_f64() / (self.position.updates - self.first_update) as f64
    }

    fn progress(&self) -> Progress {
        let (config, TrainingProgress { updates, schedule, .. }) =
            (&self.trainer.config, &self.position);
        let seconds_left = self.seconds_per_update() * (schedule.end - updates) as f64;
        let share = |seconds: f64| (seconds / self.timings.training.as_secs_f64()).min(1.0);
        Progress {
            elapsed: self.timings.training,
            waiting_share: self.waited().div_duration_f64(self.timings.training),
            busy_share: self.busy_seconds.map(share),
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
