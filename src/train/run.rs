//! The training loop.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use super::schedule::Schedule;
use super::validation::Validation;
use super::{Event, Progress, Trainer, advice};
use crate::batch::Batch;
use crate::engine::{AdamStep, Engine};
use crate::error::{Result, ensure, error};
use crate::features::{Layout, Sampler};
use crate::model::Description;
use crate::panel::Panel;
use crate::random::{Key, Purpose};

/// Updates run on the device's threads for this long before the caller hears of them.
const REPORT_EVERY: Duration = Duration::from_millis(100);
/// With validation, one epoch in this many comes at the end and learns from all the data.
const EPOCHS_PER_CLOSING_EPOCH: usize = 5;

type Observer<'a> = &'a mut dyn FnMut(&Event) -> ControlFlow<()>;

fn emit(observe: Observer, event: &Event) -> Result<()> {
    ensure!(observe(event).is_continue(), Cancelled, "training was cancelled");
    Ok(())
}

struct Run<'a> {
    trainer: &'a Trainer,
    layout: &'a Layout,
    engine: Box<dyn Engine>,
    batch: Batch,
    schedule: Schedule,
    updates: usize,
    skipped: u64,
    started: Instant,
}

/// Gives the trained weights.
pub(super) fn train(
    trainer: &Trainer,
    description: &Description,
    panel: &Panel,
    observe: Observer,
) -> Result<Vec<f32>> {
    let (config, layout, spec) = (&trainer.config, description.layout(), description.spec());
    let sampler = Sampler::new(&layout, panel, 0).ok_or_else(|| {
        error!(Data, "no series has two observed values, so there is nothing to learn from")
    })?;
    for event in advice::before_training(trainer, description, panel)? {
        emit(observe, &event)?;
    }
    let weights = spec.initial_weights(config.seed);
    let mut run = Run {
        trainer,
        layout: &layout,
        engine: trainer.device.engine(spec, &weights)?,
        batch: Batch::new(layout.shape(), config.batch_size),
        schedule: Schedule::new(config.learning_rate, config.epochs * config.num_batches_per_epoch),
        updates: 0,
        skipped: 0,
        started: Instant::now(),
    };
    if config.validation_windows > 0 {
        run.validated_epochs(
            &Validation::new(&layout, panel, config.validation_windows)?,
            observe,
        )?;
    }
    while run.updates < run.schedule.end {
        run.epoch(&sampler, None, observe)?;
    }
    if run.skipped > 0 {
        let warning = format!(
            "{} of {} updates were skipped, because their loss wasn't finite",
            run.skipped, run.updates
        );
        emit(observe, &Event::Warning(warning))?;
    }
    let weights = run.engine.weights()?;
    ensure!(
        weights.iter().all(|weight| weight.is_finite()),
        Compute,
        "training diverged; lower trainer.learning_rate"
    );
    Ok(weights)
}

impl Run<'_> {
    /// Trains without the validation windows, until only the closing epochs are left or patience
    /// runs out. In that case it goes back to the best weights and plans fewer closing epochs.
    fn validated_epochs(&mut self, validation: &Validation, observe: Observer) -> Result<()> {
        let config = &self.trainer.config;
        let closing_epochs = |epochs: usize| epochs.div_ceil(EPOCHS_PER_CLOSING_EPOCH);
        let (mut best_loss, mut best_epoch, mut best_weights) =
            (f64::INFINITY, 1, self.engine.weights()?);
        for epoch in 1..=config.epochs - closing_epochs(config.epochs) {
            let loss = self.epoch(&validation.sampler, Some(validation), observe)?;
            if loss < best_loss {
                (best_loss, best_epoch, best_weights) = (loss, epoch, self.engine.weights()?);
            } else if config.patience > 0 && epoch - best_epoch >= config.patience {
                self.trainer.device.run(|| self.engine.set_weights(&best_weights))?;
                let (closing, batches) = (closing_epochs(best_epoch), config.num_batches_per_epoch);
                let updates = self.updates..self.updates + closing * batches;
                self.schedule = self.schedule.closing(best_epoch * batches - 1, updates);
                let note = format!(
                    "stopping early: epoch {best_epoch} was the best, and gets {closing} more on all the data"
                );
                return emit(observe, &Event::Note(note));
            }
        }
        Ok(())
    }

    /// Gives the validation loss, or without validation the training loss.
    fn epoch(
        &mut self,
        sampler: &Sampler,
        validation: Option<&Validation>,
        observe: Observer,
    ) -> Result<f64> {
        let Trainer { config, device } = self.trainer;
        let end = self.updates + config.num_batches_per_epoch;
        while self.updates < end {
            let report_at = Instant::now() + REPORT_EVERY;
            device.run(|| {
                loop {
                    self.update(sampler)?;
                    if self.updates == end || Instant::now() >= report_at {
                        return Ok(());
                    }
                }
            })?;
            emit(observe, &Event::Progress(self.progress()))?;
        }

        let (tally, progress) = (self.engine.take_tally()?, self.progress());
        self.skipped += tally.skipped;
        ensure!(
            2 * tally.skipped <= config.num_batches_per_epoch as u64,
            Compute,
            "in epoch {}, {} of {} updates had a loss that wasn't finite; lower trainer.learning_rate",
            progress.epoch,
            tally.skipped,
            config.num_batches_per_epoch
        );
        let loss = tally.loss.mean().ok_or_else(|| {
            error!(Data, "no window of epoch {} held an observed value; if gaps are zeros, set data.gaps = \"zero\"", progress.epoch)
        })?;
        let validate = |validation: &Validation| device.run(|| validation.loss(&mut *self.engine));
        let validation_loss = validation.map(validate).transpose()?;
        emit(observe, &Event::EpochEnded { progress, loss, validation_loss })?;
        Ok(validation_loss.unwrap_or(loss))
    }

    fn update(&mut self, sampler: &Sampler) -> Result<()> {
        let config = &self.trainer.config;
        let key = Key::new(config.seed, Purpose::Windows).child(self.updates as u64);
        self.batch.fill(|row, window| {
            window.key = key.child(row as u64);
            self.layout.write(sampler.pick(window.key), window);
        });
        self.engine.gradient(&self.batch)?;
        let learning_rate = self.schedule.rate(self.updates);
        self.updates += 1;
        self.engine.apply(AdamStep {
            learning_rate,
            clip: config.clip_gradient,
            weight_decay: config.weight_decay,
        })
    }

    fn progress(&self) -> Progress {
        let config = &self.trainer.config;
        let seconds_per_update = self.started.elapsed().as_secs_f64() / self.updates as f64;
        let seconds_left = seconds_per_update * (self.schedule.end - self.updates) as f64;
        Progress {
            epoch: self.updates.div_ceil(config.num_batches_per_epoch),
            epochs: self.schedule.end / config.num_batches_per_epoch,
            updates: self.updates,
            total_updates: self.schedule.end,
            windows_per_second: config.batch_size as f64 / seconds_per_update,
            time_left: Duration::try_from_secs_f64(seconds_left).unwrap_or(Duration::MAX),
        }
    }
}
