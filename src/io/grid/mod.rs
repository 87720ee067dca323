//! From each series' rows to regular series at one frequency.

mod intervals;
mod place;
mod runs;
mod steps;
mod strays;
mod track;

pub(super) use intervals::Intervals;
use intervals::NoFrequency;
use jiff::tz::TimeZone;
use place::{Placer, Tally};
use steps::{Fit, Steps};
pub(super) use track::{Point, Track};

use super::bad_rows::BadRowLog;
use super::covariates::Collected;
use super::parallel;
use crate::error::{Result, ensure, error, list_some, quoted};
use crate::panel::{DataConfig, Duplicates, End, Gaps, Reading, Series, TrainingRows};
use crate::time::{Freq, Notation, Time, Unit, Zone};

/// Any file may fill 800 MB of steps, and a large one this many steps for each of its values.
const ALWAYS_ALLOWED_STEPS: f64 = 1e8;
const STEPS_PER_VALUE: f64 = 200.0;
const MAX_STEPS: f64 = 4e9;

fn sort(tracks: &mut [Track], threads: usize) -> Result<()> {
    let sort_batch = |tracks: Vec<&mut Track>| tracks.into_iter().for_each(Track::sort);
    parallel::in_batches(threads, tracks.iter_mut(), sort_batch, Ok)
}

/// Gives every time an offset where there is a zone, and refuses a mix of times with and without one.
fn unify_zones(
    tracks: &mut [Track],
    zone: Option<&TimeZone>,
    log: &mut BadRowLog,
) -> Result<Option<Zone>> {
    let starts = || tracks.iter().flat_map(Track::starts);
    let with_offset = starts().find(|(time, _)| matches!(time.notation, Notation::Offset(_)));
    let Some(zone) = zone else {
        if let Some((_, with)) = with_offset
            && let Some((time, without)) =
                starts().find(|(time, _)| time.notation == Notation::Clock)
        {
            let (place, with) = (log.dataset.place(without), with.number());
            return Err(error!(
                Data,
                "{place}: the time {time} has no UTC offset, but that of row {with} has; name its zone in data.timezone"
            ));
        }
        return Ok(None);
    };
    // Plain dates and step numbers are the same in any zone.
    let are_steps = starts().any(|(time, _)| time.notation == Notation::Step);
    if are_steps || with_offset.is_none() && !tracks.iter().any(Track::has_time_of_day) {
        return Ok(None);
    }
    let mut nonexistent = Vec::new();
    let localise = |tracks: Vec<&mut Track>| -> Vec<_> {
        tracks.into_iter().flat_map(|track| track.localise(zone)).collect()
    };
    parallel::in_batches(log.dataset.threads, tracks.iter_mut(), localise, |found| {
        nonexistent.extend(found);
        Ok(())
    })?;
    nonexistent.sort_by_key(|point| point.row);
    nonexistent.dedup_by_key(|point| point.row);
    for point in nonexistent {
        let fault = format!(
            "the time {} doesn't exist in {}, where the clocks skipped it",
            point.time,
            zone.iana_name().unwrap_or("the zone")
        );
        log.add(point.row, &fault, "leave out data.timezone if the times ignore daylight saving")?;
    }
    Ok(Some(Zone::Named(zone.clone())))
}

fn choose_freq(
    intervals: &Intervals,
    config: &DataConfig,
    gaps: Gaps,
    reading: &mut Reading,
) -> Result<(Freq, Fit)> {
    let found = intervals.infer();
    let Some(given) = config.freq else {
        return match found {
            Ok(freq) if freq == Freq::new(Unit::Month, 13) => Err(error!(
                Data,
                "the times are 13 months apart, as fiscal years such as 2023-24 would seem; write each as one year, or set data.freq"
            )),
            Ok(freq) => Ok((freq, Fit::Exact)),
            Err(NoFrequency::TooFew) => Err(error!(
                Data,
                "no series has two times, so the frequency can't be inferred; set data.freq"
            )),
            Err(NoFrequency::Irregular) => Err(error!(
                Data,
                "the times follow no regular frequency. For a list of events, such as sales, set data.freq (for example to \"D\") \
                 and data.duplicates = \"sum\"; for readings, data.freq and data.duplicates = \"mean\"; \
                 for local dates that are stored in UTC, data.timezone"
            )),
        };
    };
    let (fits, merges) = (intervals.fit(given), config.duplicates != Duplicates::Error);
    let fit = match config.training_rows {
        Some(TrainingRows::Resampled) => Fit::Resample,
        None if merges && !(fits && found == Ok(given)) => Fit::Resample,
        _ => Fit::Nearest,
    };
    let Some(found) = found.ok().filter(|&found| found != given) else { return Ok((given, fit)) };

    let owner = if config.training_rows.is_some() { "the model's frequency" } else { "data.freq" };
    let ratio = found.seconds().unwrap_or(found.count as f64)
        / given.seconds().unwrap_or(given.count as f64);
    // A few rows with gaps can look like a coarser frequency by chance.
    let is_sure = intervals.count() >= if gaps == Gaps::Zero { 12 } else { 3 };
    if ratio < 0.9 && !fits {
        let cure = if config.training_rows.is_some() {
            "train a model for this data"
        } else {
            "to gather the rows into steps, set data.duplicates to \"sum\" or \"mean\""
        };
        ensure!(
            fit == Fit::Resample,
            Data,
            "the data's frequency is {found}, but {owner} is {given}; {cure}"
        );
    } else if is_sure && (ratio > 1.5 || !fits && fit != Fit::Resample) {
        ensure!(
            config.training_rows.is_none(),
            Data,
            "the data's frequency is {found}, but {owner} is {given}; train a model for this data"
        );
        reading
            .warnings
            .push(format!("the data's frequency seems to be {found}, but {owner} is {given}"));
    }
    Ok((given, fit))
}

fn check_size(tracks: &[Track], freq: Freq, common_end: Option<Time>) -> Result<()> {
    let step = freq.seconds().unwrap_or(freq.count as f64);
    let steps_of = |track: &Track| {
        track.extent().map_or(0.0, |(first, last)| {
            (common_end.unwrap_or(last).instant().max(last.instant()) - first.instant()) as f64
                / step
                + 1.0
        })
    };
    let (steps, values): (f64, usize) =
        (tracks.iter().map(steps_of).sum(), tracks.iter().map(|track| track.values.len()).sum());
    let limit = (STEPS_PER_VALUE * values as f64).clamp(ALWAYS_ALLOWED_STEPS, MAX_STEPS);
    if steps <= limit {
        return Ok(());
    }
    let longest = tracks.iter().max_by(|a, b| steps_of(a).total_cmp(&steps_of(b)));
    match longest.and_then(|track| Some((&track.id, track.extent()?))) {
        Some((id, (first, last))) => Err(error!(
            Data,
            "at the frequency {freq}, {values} values would be spread over {steps:.0} steps, and the limit is {limit:.0}; \
             series {} runs from {} to {}. Correct a stray date, or set a coarser data.freq",
            quoted(&id.text()),
            first.brief(),
            last.brief()
        )),
        None => Ok(()),
    }
}

fn report(
    tally: Tally,
    placer: &Placer,
    series: &[Series],
    config: &DataConfig,
    reading: &mut Reading,
) {
    (reading.gaps, reading.duplicates, reading.resampled) =
        (tally.gaps, tally.duplicates, placer.fit == Fit::Resample);
    let (steps, freq): (usize, _) =
        (series.iter().map(|series| series.values.len()).sum(), placer.freq);
    match placer.fit {
        Fit::Resample => reading.notes.push(format!("the rows were gathered into steps of {freq}")),
        _ if tally.moved > 0 => reading.warnings.push(format!(
            "{} value(s) lay between steps of {freq}, and went to the nearest",
            tally.moved
        )),
        _ => {}
    }
    if !tally.long_gaps.is_empty() {
        let (count, gaps) = (tally.long_gaps.len(), list_some(&tally.long_gaps));
        reading.warnings.push(format!("{count} series have a gap longer than all the rest of the series, which may be a wrong date: {gaps}"));
    }
    if config.gaps.is_none() && placer.gaps == Gaps::Missing && 5 * tally.gaps > steps {
        reading.warnings.push(format!(
            "{}% of the steps have no row, and count as unknown. If nothing happened then, set data.gaps = \"zero\"; \
             for a list of sales, set data.freq and data.duplicates = \"sum\"",
            100 * tally.gaps / steps
        ));
    }
}

pub(super) fn build(
    mut tracks: Vec<Track>,
    covariates: &Collected,
    is_wide: bool,
    zone: Option<&TimeZone>,
    log: &mut BadRowLog,
    reading: &mut Reading,
) -> Result<Vec<Series>> {
    let (config, label) = (reading.config.clone(), &log.dataset.label);
    let threads = log.dataset.threads;
    // All that follows is quicker on sorted rows, but only the file's order tells a repeated hour.
    if zone.is_none() {
        sort(&mut tracks, threads)?;
    }
    strays::remove(&mut tracks, log)?;
    let zone = unify_zones(&mut tracks, zone, log)?;
    tracks.retain(|track| !track.values.is_empty());
    sort(&mut tracks, threads)?;
    let Some(last) =
        tracks.iter().filter_map(|track| Some(track.extent()?.1)).max_by_key(|time| time.instant())
    else {
        return Err(error!(
            Data,
            "{label}: there are no usable rows{}",
            log.first().map_or(String::new(), |first| format!("; {first}"))
        ));
    };
    if let Some(freq) =
        config.freq.filter(|freq| (freq.unit == Unit::Step) != (last.notation == Notation::Step))
    {
        let (owner, kind) = (
            if config.training_rows.is_some() { "the model's frequency" } else { "data.freq" },
            if freq.unit == Unit::Step { "dates" } else { "step numbers" },
        );
        return Err(error!(
            Data,
            "{label}: {owner} is {freq}, but the times are {kind}, such as {}; step numbers go with the frequency \"step\"",
            last.brief()
        ));
    }

    let mut intervals = Intervals::default();
    parallel::in_batches(
        threads,
        tracks.iter(),
        |tracks| Intervals::of_tracks(&tracks),
        |found| {
            intervals.add(found);
            Ok(())
        },
    )?;
    let gaps = config.gaps.unwrap_or(if config.duplicates == Duplicates::Sum {
        Gaps::Zero
    } else {
        Gaps::Missing
    });
    let (freq, fit) =
        choose_freq(&intervals, &config, gaps, reading).map_err(|error| error.at(label))?;
    let has_future_rows = covariates.any_known_ahead() || config.is_future;
    let observed = tracks.iter().filter(|_| has_future_rows).filter_map(Track::last_observed);
    let last = observed.max_by_key(|time| time.instant()).unwrap_or(last);
    let common_end =
        (config.end.unwrap_or(if gaps == Gaps::Zero { End::Panel } else { End::Series })
            == End::Panel)
            .then_some(last);
    check_size(&tracks, freq, common_end).map_err(|error| error.at(label))?;

    if !config.is_future
        && fit == Fit::Resample
        && config.duplicates == Duplicates::Sum
        && !intervals.fit(freq)
    {
        // Readings every 15 minutes complete an hour at a quarter to.
        let row_length = intervals
            .infer()
            .ok()
            .filter(|found| found.unit == Unit::Second)
            .map_or(0, |found| found.count);
        let passed = Steps::of_calendar(freq, last.local - last.instant()).share_passed(last)
            + row_length as f64 / freq.seconds().unwrap_or(f64::INFINITY);
        if passed < 0.9 {
            reading.warnings.push(format!(
                "the last step may be partial, and its sum too low: the rows end at {}, {:.0}% of the way through it",
                last.brief(),
                100.0 * passed
            ));
        }
    }
    let placer = Placer {
        dataset: log.dataset,
        covariates,
        has_future_rows,
        freq,
        fit,
        gaps,
        duplicates: config.duplicates,
        common_end,
        zone,
        trim_leading_blanks: is_wide,
    };
    let doubts = strays::doubts(&tracks, freq, log.dataset);
    let (series, tally) = placer.place_all(tracks, log)?;
    if tally.long_gaps.is_empty() {
        reading.warnings.extend(doubts);
    }
    report(tally, &placer, &series, &config, reading);
    Ok(series)
}
