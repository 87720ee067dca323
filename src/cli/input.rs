//! Reads the data and the model, and says what was understood.

use std::path::Path;
use std::time::Instant;

use deepar::{Config, Ctx, DataConfig, Panel, Predictor};

use super::console::{self, Console, Summary};
use super::failure::Result;
use super::{cluster, interrupt};

pub(super) fn count_values(panel: &Panel, counts: impl Fn(f64) -> bool) -> usize {
    panel.series().iter().flat_map(|series| series.values()).filter(|&&value| counts(value)).count()
}

/// Reads the data, and prints the short form of what `inspect` shows.
pub(super) fn read(
    config: &Config,
    data: &DataConfig,
    future: Option<&Path>,
    console: Console,
    summary: &mut Summary,
) -> Result<Panel> {
    let started = Instant::now();
    let panel = Panel::read_with_threads(config.data_path()?, data, config.trainer.threads)?;
    let panel = future.into_iter().try_fold(panel, Panel::with_future)?;
    let took = started.elapsed();
    ["load", "reading"].into_iter().for_each(|phase| summary.add_seconds(phase, took));
    interrupt::defer();

    let reading = panel.reading();
    console.status(format_args!(
        "data: {} series at frequency {}, from {} to {}; {} steps, of which {} are missing",
        panel.series().len(),
        panel.freq(),
        panel.first_time(),
        panel.last_time(),
        count_values(&panel, |_| true),
        count_values(&panel, f64::is_nan),
    ));
    let describe = |(role, columns)| format!("{role} {}", console::names(columns));
    let roles: Vec<String> = reading.roles().into_iter().map(describe).collect();
    if !roles.is_empty() {
        console.status(format_args!("columns: {}", roles.join("; ")));
    }
    if !reading.unused_columns.is_empty() {
        console.status(format_args!("unused columns: {}", console::names(&reading.unused_columns)));
    }
    reading.notes.iter().for_each(|note| console.note(note));
    console.warn_all(&reading.warnings);
    Ok(panel)
}

/// The way to read the data: that of the model in `folder`, if one was named.
pub(super) fn data_as_read_by(folder: Option<&Path>, config: &Config) -> Result<DataConfig> {
    let Some(folder) = folder else { return Ok(config.data.clone()) };
    Ok(config.data_for(&Predictor::load(folder, Ctx::Cpu)?)?)
}

/// Opens the saved model, and gives its way of reading data.
pub(super) fn saved_model(
    folder: &Path,
    config: &Config,
    console: Console,
) -> Result<(Predictor, DataConfig)> {
    let mut predictor = Predictor::load(folder, config.trainer.ctx.clone())?
        .with_threads(config.trainer.threads)?;
    if let Some(cluster) = cluster::get() {
        predictor = predictor.with_peers(cluster.peers.clone())?;
    }
    console.device(predictor.device());
    let data = config.data_for(&predictor)?;
    Ok((predictor, data))
}
