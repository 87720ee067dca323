//! From each series' rows to regular series at one frequency.

mod absent;
mod freq;
mod place;
mod runs;
mod steps;
mod strays;
mod track;
mod zones;

use absent::LastStep;
use jiff::tz::TimeZone;
use place::{Placer, Tally};
use rayon::prelude::*;
use steps::Fit;
pub(super) use track::{Point, Track};

use super::bad_rows::BadRowLog;
use super::covariates::Collected;
use crate::error::{Result, error, list_some, quoted};
use crate::panel::{Duplicates, End, Gaps, Reading, Series};
use crate::time::{Freq, Time, Unit, Zone};

/// Any file may fill 800 MB of cells, and a large one this many cells for each that it has.
const ALWAYS_ALLOWED_CELLS: f64 = 1e8;
const CELLS_PER_VALUE: f64 = 200.0;
const MAX_CELLS: f64 = 4e9;

/// In a wide table, a series begins with its first value.
pub(super) fn build(
    (mut tracks, covariates): (Vec<Track>, Collected),
    is_wide: bool,
    zone: Option<&TimeZone>,
    log: &mut BadRowLog,
    reading: &mut Reading,
) -> Result<Vec<Series>> {
    let dataset = log.dataset;
    let zone = put_in_order(&mut tracks, zone, log, reading)?;
    let last =
        latest(tracks.iter().filter_map(|track| Some(track.extent()?.1))).ok_or_else(|| {
            let first = log.first().map_or(String::new(), |first| format!("; {first}"));
            error!(Data, "{}: there are no usable rows{first}", dataset.label)
        })?;

    let (intervals, duplicates) = (freq::intervals_of(&tracks), reading.config.duplicates);
    let mut gaps = reading.config.gaps.unwrap_or(if duplicates.adds_up() {
        Gaps::Zero
    } else {
        Gaps::Missing
    });
    let (freq, fit) =
        freq::choose(&intervals, last, gaps, reading).map_err(|error| error.at(&dataset.label))?;
    let spanned: f64 = tracks.iter().filter_map(Track::extent).map(|own| steps_in(own, freq)).sum();
    if reading.config.gaps.is_none()
        && duplicates == Duplicates::Error
        && absent::are_zeros(&tracks, spanned - Track::rows_in(&tracks) as f64)
    {
        (gaps, reading.config.gaps) = (Gaps::Zero, Some(Gaps::Zero));
        reading.notes.push(
            "the values are small counts with no zero among them, so a step with no row counts as zero; \
             if it is unknown, set data.gaps = \"missing\"".to_owned(),
        );
    }
    let config = &reading.config;
    let has_future_rows = covariates.any_known_ahead() || config.is_future;
    let last_observed =
        has_future_rows.then(|| latest(tracks.iter().filter_map(Track::last_observed)));
    let last = last_observed.flatten().unwrap_or(last);
    let end = config.end.unwrap_or(if gaps == Gaps::Zero { End::Panel } else { End::Series });
    let is_summed = fit == Fit::Resample && duplicates.adds_up() && !intervals.fit(freq);
    let last_step = if is_summed && !config.is_future {
        absent::last_step(&tracks, freq, last)
    } else {
        LastStep::Whole
    };
    let placer = Placer {
        is_unfinished: matches!(last_step, LastStep::Unfinished),
        may_be_late: config.end.is_none(),
        dataset,
        covariates,
        has_future_rows,
        freq,
        fit,
        gaps,
        duplicates,
        end,
        last,
        zone,
        is_wide,
    };
    check_size(&tracks, &placer).map_err(|error| error.at(&dataset.label))?;

    match last_step {
        LastStep::Whole => {}
        LastStep::Doubtful(passed) => reading.warn(format!(
            "the last step may be partial, and its sum too low: the rows end at {}, {:.0}% of the way through it",
            last.brief(),
            100.0 * passed
        )),
        LastStep::Unfinished => reading.notes.push(format!(
            "the rows end at {}, before their step is over, so that step is left out and forecast whole",
            last.brief()
        )),
    }
    if reading.config.freq.is_none() && freq == Freq::new(Unit::Day, 1) {
        reading.warn_all(strays::weekend_doubt(&tracks, dataset));
    }
    let doubts = strays::doubts(&tracks, freq, dataset);
    let (series, tally) = placer.place_all(tracks, log)?;
    if tally.long_gaps.is_empty() {
        reading.warn_all(doubts);
    }
    report(tally, &placer, &series, reading);
    Ok(series)
}

/// Sorts each series' rows on one clock, without the strays, and gives that clock.
fn put_in_order(
    tracks: &mut Vec<Track>,
    zone: Option<&TimeZone>,
    log: &mut BadRowLog,
    reading: &mut Reading,
) -> Result<Option<Zone>> {
    // All that follows is quicker on sorted rows, but only the file's order tells a repeated hour.
    if zone.is_none() {
        tracks.par_iter_mut().for_each(Track::sort);
    }
    strays::remove(tracks, log)?;
    let zone = zones::unify(tracks, zone, log)?;
    strays::leave_out_weekends(tracks, log.dataset, reading);
    tracks.retain(|track| !track.values.is_empty());
    tracks.par_iter_mut().for_each(Track::sort);
    Ok(zone)
}

fn latest(times: impl Iterator<Item = Time>) -> Option<Time> {
    times.max_by_key(|time| time.instant())
}

/// About how many steps there are from one time through another.
fn steps_in((first, last): (Time, Time), freq: Freq) -> f64 {
    (last.instant() - first.instant()) as f64 / freq.seconds().unwrap_or(freq.count as f64) + 1.0
}

/// Refuses a grid that would be far larger than its file, before it is allocated.
fn check_size(tracks: &[Track], placer: &Placer) -> Result<()> {
    let (freq, columns) = (placer.freq, 1.0 + placer.covariates.dynamic_columns() as f64);
    let steps_of = |(first, last): (Time, Time)| {
        let is_extended = placer.end == End::Panel && placer.last.instant() > last.instant();
        steps_in((first, if is_extended { placer.last } else { last }), freq)
    };
    let extents = || tracks.iter().filter_map(|track| Some((&track.id, track.extent()?)));
    let (steps, values) =
        (extents().map(|(_, extent)| steps_of(extent)).sum::<f64>(), Track::rows_in(tracks));
    let limit = (CELLS_PER_VALUE * columns * values as f64).clamp(ALWAYS_ALLOWED_CELLS, MAX_CELLS)
        / columns;
    match extents().max_by(|a, b| steps_of(a.1).total_cmp(&steps_of(b.1))) {
        Some((id, (first, last))) if steps > limit => Err(error!(
            Data,
            "at the frequency {freq}, {values} values would be spread over {steps:.0} steps, and the limit for {columns} column(s) is {limit:.0}; \
             series {} runs from {} to {}. Correct a stray date, or set a coarser data.freq",
            quoted(&id.text()),
            first.brief(),
            last.brief()
        )),
        _ => Ok(()),
    }
}

fn report(tally: Tally, placer: &Placer, series: &[Series], reading: &mut Reading) {
    let (Tally { gaps, duplicates, moved, long_gaps, late, .. }, freq) = (tally, placer.freq);
    (reading.gaps, reading.duplicates, reading.resampled) =
        (gaps, duplicates, placer.fit == Fit::Resample);
    if reading.resampled {
        reading.notes.push(format!("the rows were gathered into steps of {freq}"));
    } else if moved > 0 {
        reading
            .warn(format!("{moved} value(s) lay between steps of {freq}, and went to the nearest"));
    }
    if !long_gaps.is_empty() {
        let (count, gaps) = (long_gaps.len(), list_some(&long_gaps));
        reading.warn(format!("{count} series have a gap longer than all the rest of the series, which may be a wrong date: {gaps}"));
    }
    if !late.is_empty() {
        reading.warn(format!(
            "{} busy series have no rows on the last steps, which count as not yet reported: {}; if nothing happened then, set data.end = \"panel\"",
            late.len(),
            list_some(&late)
        ));
    }
    if reading.config.available.is_none()
        && !reading.config.is_future
        && !reading.config.has_blank_ids
    {
        reading.notes.extend(absent::closed_weekdays(series));
    }
    let ends_blank = |series: &Series| series.values.last().is_some_and(|value| value.is_nan());
    if reading.config.end.is_none() && !placer.has_future_rows && series.iter().all(ends_blank) {
        reading.warn(
            "every series ends in blanks, which count as missing values, so forecasts begin after them; \
             if they are yet to come, set data.end = \"observed\"".to_owned(),
        );
    }
    let steps: usize = series.iter().map(|series| series.values.len()).sum();
    if reading.config.gaps.is_none() && placer.gaps == Gaps::Missing && 5 * gaps > steps {
        reading.warn(format!(
            "{}% of the steps have no row, and count as unknown. If nothing happened then, set data.gaps = \"zero\"; \
             for a list of sales, set data.freq and data.duplicates = \"sum\"",
            100 * gaps / steps
        ));
    }
}
