//! `deepar train`, and the training that `forecast` and `backtest` begin with.

use std::ops::ControlFlow;
use std::path::Path;
use std::time::Instant;

use deepar::{Estimator, EstimatorBuilder, Event, Panel, Predictor, TrainerBuilder};
use serde_json::json;

use super::args::Shared;
use super::config::Config;
use super::console::{Console, Summary};
use super::failure::Result;
use super::progress::TrainingDisplay;
use super::{destinations, input, interrupt};

pub(super) fn train(args: &Shared) -> Result<()> {
    let (config, console) = (Config::of_shared(args)?, args.sources.console);
    let folder = config.model_folder();
    destinations::check(&config, &[("the model", Some(&folder))])?;
    let (training, mut summary) = Training::prepare(&config, Some(&folder), console)?;
    let panel = input::read(&config, &config.data, console, &mut summary)?;
    training.run(&panel, &mut summary)?;
    console.result(&summary)
}

/// A run whose settings and destination have been checked.
pub(super) struct Training<'a> {
    estimator: Estimator,
    folder: Option<&'a Path>,
    console: Console,
}

impl<'a> Training<'a> {
    pub(super) fn prepare(
        config: &Config,
        folder: Option<&'a Path>,
        console: Console,
    ) -> Result<(Self, Summary)> {
        let model = EstimatorBuilder::from(config.model()?.clone());
        let trainer = TrainerBuilder::from(config.trainer.clone()).build()?;
        console.device(trainer.device());
        let summary = Summary::on(trainer.device());
        folder.map(Predictor::check_destination).transpose()?;
        Ok((Self { estimator: model.trainer(trainer).build()?, folder, console }, summary))
    }

    /// Trains, and saves the model if it has a folder.
    pub(super) fn run(&self, panel: &Panel, summary: &mut Summary) -> Result<Predictor> {
        let (started, mut display) = (Instant::now(), TrainingDisplay::new(self.console));
        let (mut losses, mut validation_losses, mut updates) = (Vec::new(), Vec::new(), 0);
        let predictor = self.estimator.train_with(panel, |event| {
            display.show(event);
            if let Event::EpochEnded { progress, loss, validation_loss, .. } = event {
                losses.push(*loss);
                validation_losses.extend(*validation_loss);
                updates = progress.updates;
            }
            interrupt::check().map_or(ControlFlow::Break(()), ControlFlow::Continue)
        })?;
        drop(display);
        summary.add_seconds("train", started);
        summary.lines.push(format!(
            "trained {updates} updates on {} in {:.1} s, to a loss of {:.4}",
            predictor.device(),
            started.elapsed().as_secs_f64(),
            losses.last().copied().unwrap_or(f64::NAN)
        ));
        if let Some(folder) = self.folder {
            predictor.save(folder)?;
            summary.lines.push(format!("the model is in {}", folder.display()));
        }
        summary.add(json!({
            "updates": updates,
            "resumed_from": null,
            "loss": losses,
            "validation_loss": validation_losses,
            "model": self.folder.map(Path::to_string_lossy),
        }));
        Ok(predictor)
    }
}
