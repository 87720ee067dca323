//! `deepar train`, and the training that `forecast` and `backtest` begin with.

use std::path::Path;
use std::time::{Duration, Instant};

use deepar::{
    Config, Ctx, ErrorKind, Estimator, EstimatorBuilder, Event, Panel, Predictor, Report, Start,
    Timings, TrainerBuilder,
};
use serde_json::json;

use super::args::{PlotFlags, TrainArgs};
use super::console::{Console, Summary, for_shell};
use super::failure::{Failure, Result};
use super::progress::TrainingDisplay;
use super::{cluster, destinations, input, inspect, interrupt, report};

const PHASES: [&str; 5] = ["reading", "preparing", "training", "calibrating", "waiting"];

pub(super) fn train(args: &TrainArgs) -> Result<()> {
    let (mut config, sources) = (args.run.to_config()?, &args.run.sources);
    config.report_path = args.report.clone().or(config.report_path);
    let (folder, console, plots) =
        (sources.model_folder(&config), sources.console, PlotFlags::default());
    destinations::check(sources, &config, None, &[("the model", Some(&folder))])?;
    report::check(&plots, &config)?;
    let parent = args.from.as_ref().map(|folder| Predictor::load(folder, Ctx::Cpu)).transpose()?;
    parent.iter().try_for_each(|parent| config.inherit(parent))?;
    let (training, mut summary) = Training::prepare(&config, Some(&folder), console, |builder| {
        parent.iter().fold(builder.resume(args.resume), EstimatorBuilder::start_from)
    })?;
    let panel = input::read(&config, &config.data, None, console, &mut summary)?;
    let predictor = training.run(&panel, &mut summary)?;
    report::write(|| Report::of_training(&predictor, &panel), &plots, &config, &mut summary)?;
    let file = sources.config.as_deref().map(|file| format!("--config {} ", for_shell(file)));
    summary.lines.push(format!(
        "next: deepar predict {}--model {} --data {}",
        file.unwrap_or_default(),
        for_shell(&folder),
        for_shell(config.data_path()?)
    ));
    console.result(&summary)
}

/// A run whose settings and destination have been checked.
pub(super) struct Training<'a> {
    pub(super) estimator: Estimator,
    folder: Option<&'a Path>,
    console: Console,
}

impl<'a> Training<'a> {
    pub(super) fn prepare(
        config: &Config,
        folder: Option<&'a Path>,
        console: Console,
        adjust: impl FnOnce(EstimatorBuilder) -> EstimatorBuilder,
    ) -> Result<(Self, Summary)> {
        let model = EstimatorBuilder::from(config.model()?.clone());
        let mut trainer = TrainerBuilder::from(config.trainer.clone()).build()?;
        if let Some(cluster) = cluster::get() {
            trainer = trainer.with_peers(cluster.peers.clone());
        }
        let builder = folder.into_iter().fold(model.trainer(trainer), EstimatorBuilder::save_to);
        let estimator = adjust(builder).build()?;
        console.device(estimator.device());
        let summary = Summary::on(estimator.device());
        Ok((Self { estimator, folder, console }, summary))
    }

    /// Trains, and saves the model if it has a folder.
    pub(super) fn run(&self, panel: &Panel, summary: &mut Summary) -> Result<Predictor> {
        let (started, mut display) =
            (Instant::now(), TrainingDisplay::new(self.console, self.estimator.device()));
        let (mut losses, mut validation_losses) = (Vec::new(), Vec::new());
        let (mut reached, mut resumed_from, mut last) = (0, None, None);
        let outcome = self.estimator.train_with(panel, |event| {
            display.show(event);
            match event {
                Event::Resumed { updates, losses: earlier, .. } => {
                    (reached, resumed_from, losses) = (*updates, Some(*updates), earlier.clone())
                }
                Event::Progress(progress) => (reached, last) = (progress.updates, Some(*progress)),
                Event::EpochEnded { loss, validation_loss, .. } => {
                    losses.push(*loss);
                    validation_losses.extend(*validation_loss);
                }
                Event::Timed(Timings { preparing, training, calibrating, waiting, .. }) => {
                    let phases =
                        PHASES[1..].iter().zip([preparing, training, calibrating, waiting]);
                    phases.for_each(|(phase, &took)| summary.add_seconds(phase, took));
                }
                _ => {}
            }
            interrupt::flow()
        });
        let usage = display.finish();
        let predictor = outcome.map_err(|error| match (error.kind(), self.folder) {
            (ErrorKind::Cancelled, Some(folder)) if reached > 0 => Failure::interrupted().and(&format!(
                "after {reached} updates; deepar train --resume goes on from the checkpoint in {}",
                folder.display()
            )),
            _ => error.into(),
        })?;
        let updates = reached - resumed_from.unwrap_or(0);
        summary.add_seconds("train", started.elapsed());
        summary.add_seconds("updates", last.map_or(Duration::ZERO, |last| last.elapsed));
        let (device, seconds) = (predictor.device(), started.elapsed().as_secs_f64());
        let start = if predictor.config().start == Some(Start::Pretrained) {
            "pretrained"
        } else {
            "random"
        };
        let took = match losses.last() {
            Some(loss) => format!(
                "trained {updates} updates on {device} in {seconds:.1} s, to a loss of {loss:.4}; the networks began with {start} weights"
            ),
            None => format!("fitted on {device} in {seconds:.1} s, and trained no network"),
        };
        summary.lines.extend((!self.console.quiet).then_some(took));
        let phases = PHASES.map(|phase| format!("{phase} {:.1} s", summary.seconds(phase)));
        summary.lines.extend((!self.console.quiet).then(|| phases.join(", ")));
        usage.report(self.console, summary);
        summary.lines.extend(inspect::trusted(&predictor).filter(|_| !self.console.quiet));
        let saved = self.folder.map(|folder| format!("the model is in {}", folder.display()));
        summary.lines.retain(|line| Some(line) != saved.as_ref());
        summary.lines.extend(saved);
        summary.add(json!({
            "updates": updates,
            "start": predictor.config().start,
            "members": predictor.members(),
            "trust": predictor.trust(),
            "resumed_from": resumed_from,
            "windows_per_second": last.map(|last| last.windows_per_second),
            "loss": losses,
            "validation_loss": validation_losses,
            "model": self.folder.map(Path::to_string_lossy),
        }));
        let run = &mut summary.run;
        run.training_seconds = Some(started.elapsed().as_secs_f64());
        run.windows_per_second = last.map(|last| last.windows_per_second);
        (run.losses, run.validation_losses) = (losses, validation_losses);
        Ok(predictor)
    }
}
