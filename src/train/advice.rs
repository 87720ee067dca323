//! What can be told about a run before it starts.

use rayon::prelude::*;

use super::feed::WINDOWS_PER_BLOCK;
use super::{Event, Trainer};
use crate::engine::device::memory;
use crate::engine::likelihood::Likelihood;
use crate::error::{Result, ensure, error};
use crate::model::{ModelMetadata, is_count};
use crate::network::Scaling;
use crate::panel::Panel;

/// The most numbers that a batch's windows may hold, and likewise one thread's activations: 4 GB.
const MAX_WORKING_VALUES: u64 = 1 << 30;
/// Activations kept for each row of a tile, unit and step.
const KEPT_PER_UNIT: u64 = TILE_ROWS as u64 * 10;
const TILE_ROWS: usize = 16;
/// The weights, their gradient, Adam's two moments, the best so far, and a checkpoint of those.
const COPIES_OF_WEIGHTS: usize = 9;

fn check_memory(trainer: &Trainer, metadata: &ModelMetadata) -> Result<()> {
    const CURE: &str =
        "lower trainer.batch_size, model.context_length, model.hidden_size or the longest lag";
    let (model, shape, rows) =
        (&metadata.config, metadata.windows().shape(), trainer.config.batch_size);
    let in_batch = (rows * model.members()) as u64 * shape.size() as u64;
    let in_thread =
        KEPT_PER_UNIT * shape.steps() as u64 * (model.hidden_size * model.num_layers) as u64;
    let largest = in_batch.max(in_thread);
    ensure!(
        largest <= MAX_WORKING_VALUES,
        Config,
        "an update would need over {} GB of memory; {CURE}",
        largest >> 28
    );

    // On the CPU, each tile of rows that is worked on keeps its activations and its own gradient.
    let tiles =
        if trainer.device.is_cpu() { rows.div_ceil(TILE_ROWS) * model.members() } else { 0 };
    let weights = metadata.spec().num_weights() * (COPIES_OF_WEIGHTS * model.members() + tiles);
    let bytes = 4
        * (2 * in_batch.max((WINDOWS_PER_BLOCK * shape.size()) as u64)
            + in_thread * tiles.min(trainer.device.threads()) as u64
            + weights as u64);
    match memory::room() {
        Some((room, limit)) if bytes > room => {
            let [bytes, room] = [bytes, room].map(|bytes| bytes >> 20);
            Err(error!(
                Config,
                "training would need about {bytes} MB of memory, but {limit} leaves {room} MB; {CURE}"
            ))
        }
        _ => Ok(()),
    }
}

/// Refuses settings that can't work, and gives the notes and warnings on the rest.
pub(super) fn before_training(
    trainer: &Trainer,
    metadata: &ModelMetadata,
    panel: &Panel,
) -> Result<Vec<Event>> {
    let (model, rows) = (&metadata.config, trainer.config.batch_size);
    check_memory(trainer, metadata)?;
    let all = panel.series().par_iter().enumerate();
    all.find_map_first(|(index, series)| metadata.check_values(series, index, 0).err())
        .map_or(Ok(()), Err)?;

    let mut events: Vec<Event> =
        trainer.device.take_warnings().into_iter().map(Event::Warning).collect();
    let saturating = trainer.device.saturating_rows() / model.members();
    if 2 * rows <= saturating && trainer.config.epochs != Some(0) {
        events.push(Event::Note(format!(
            "a batch of {rows} leaves threads idle; trainer.batch_size = {saturating} would use all {}, \
             and see more windows in the same time",
            trainer.device.threads()
        )));
    }
    for input in metadata.schema.covariates.iter().filter(|input| !input.is_trusted()) {
        events.push(Event::Note(input.why_unused()));
    }
    let (zeros, observed) = (panel.count_values(|value| value == 0.0), panel.observed_values());
    let limit = metadata.inputs.guards.input_limit;
    if model.likelihood == Likelihood::StudentT
        && 10 * zeros > 3 * observed
        && panel.count_values(|value| !is_count(value)) == 0
    {
        events.push(Event::warning(format!(
            "the values are counts, of which {}% are zero, and cutting off draws at zero inflates their mean; set model.likelihood = \"negative_binomial\" or \"gaussian\"",
            100 * zeros / observed
        )));
    }
    if model.scaling == Scaling::None
        && !model.likelihood.facts().scales_by_mean
        && panel.count_values(|value| value.abs() > limit.into()) > 0
    {
        events.push(Event::warning(format!(
            "model.scaling is \"none\", so values beyond {limit} are cut off in training; use \"standard\""
        )));
    }
    Ok(events)
}
