//! Chooses the frequency, and how rows between its steps are treated.

use rayon::prelude::*;

use super::steps::Fit;
use super::track::Track;
use crate::error::{Result, ensure, error};
use crate::panel::{DataConfig, Duplicates, Gaps, Reading, TrainingRows};
use crate::time::intervals::{Intervals, NoFrequency};
use crate::time::{Freq, Notation, Time, Unit};

/// `tracks` are sorted.
pub(super) fn intervals_of(tracks: &[Track]) -> Intervals {
    let shape = |track: &Track| track.as_even().map(|even| (even, track.values.len()));
    let add = |mut intervals: Intervals, alike: &[Track]| {
        match shape(&alike[0]) {
            Some(((first, stride), len)) => intervals.add_even(first, stride, len, alike.len()),
            None => intervals.add_series(alike[0].times().map(|(time, _)| time)),
        }
        intervals
    };
    let groups = tracks.par_chunk_by(|a, b| shape(a).is_some() && shape(a) == shape(b));
    groups.fold(Intervals::default, add).reduce(Intervals::default, Intervals::merged)
}

fn owner(config: &DataConfig) -> &'static str {
    if config.training_rows.is_some() { "the model's frequency" } else { "data.freq" }
}

fn inferred(found: Result<Freq, NoFrequency>) -> Result<Freq> {
    match found {
        Ok(freq) if freq == Freq::new(Unit::Month, 13) => Err(error!(
            Data,
            "the times are 13 months apart, as fiscal years such as 2023-24 would seem; write each as one year"
        )),
        Ok(freq) => Ok(freq),
        Err(NoFrequency::TooFew) => Err(error!(
            Data,
            "no series has two times, so the frequency can't be inferred; set data.freq"
        )),
        Err(NoFrequency::Irregular) => Err(error!(
            Data,
            "the times follow no regular frequency. For a list of events, such as sales, set data.freq (for example to \"D\") \
             and data.duplicates = \"sum\", or \"count\" where each row is one; for readings, data.freq and \
             data.duplicates = \"mean\"; for local dates that are stored in UTC, data.timezone"
        )),
    }
}

/// `last` is the latest time of all.
pub(super) fn choose(
    intervals: &Intervals,
    last: Time,
    gaps: Gaps,
    reading: &mut Reading,
) -> Result<(Freq, Fit)> {
    let (found, config, owner) = (intervals.infer(), &reading.config, owner(&reading.config));
    let Some(given) = config.freq else { return Ok((inferred(found)?, Fit::Exact)) };
    ensure!(
        (given.unit == Unit::Step) == (last.notation == Notation::Step),
        Data,
        "{owner} is {given}, but the times are {}, such as {}; step numbers go with the frequency \"step\"",
        if given.unit == Unit::Step { "dates" } else { "step numbers" },
        last.brief()
    );
    let (fits, merges) = (intervals.fit(given), config.duplicates != Duplicates::Error);
    let fit = match config.training_rows {
        Some(TrainingRows::Resampled) => Fit::Resample,
        None if merges && !(fits && found == Ok(given)) => Fit::Resample,
        _ => Fit::Nearest,
    };
    let Some(found) = found.ok().filter(|&found| found != given) else { return Ok((given, fit)) };

    let length = |freq: Freq| freq.seconds().unwrap_or(freq.count as f64);
    let ratio = length(found) / length(given);
    // A few rows with gaps can look like a coarser frequency by chance.
    let is_sure = intervals.count() >= if gaps == Gaps::Zero { 12 } else { 3 };
    let differs = format!("the data's frequency is {found}, but {owner} is {given}");
    let is_finer = ratio < 0.9 && !fits;
    let seems_other = !is_finer && is_sure && (ratio > 1.5 || !fits && fit != Fit::Resample);
    let cannot_be_placed = is_finer && fit != Fit::Resample;
    if config.training_rows.is_some() {
        ensure!(!cannot_be_placed && !seems_other, Data, "{differs}; train a model for this data");
    }
    ensure!(
        !cannot_be_placed,
        Data,
        "{differs}; to gather the rows into steps, set data.duplicates to \"sum\", \"mean\" or \"count\""
    );
    if seems_other {
        reading.warn(format!("the data's frequency seems to be {found}, but {owner} is {given}"));
    }
    Ok((given, fit))
}
