//! Puts all times on one clock.

use std::collections::HashSet;

use jiff::tz::{AmbiguousOffset, TimeZone};
use rayon::prelude::*;

use super::track::{Point, Track};
use crate::error::{Result, error};
use crate::io::bad_rows::{BadRowLog, Fault};
use crate::time::{Notation, Zone};

/// Gives every time an offset where there is a zone, and refuses a mix of times with and without one.
pub(super) fn unify(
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
    let rows = Track::rows_in(tracks);
    let mut nonexistent: Vec<Point> =
        tracks.par_iter_mut().flat_map_iter(|track| localise(track, zone)).collect();
    // Some exports keep a row for the hour that was skipped, and leave it empty.
    nonexistent.retain(|point| !point.value.is_nan());
    let name = zone.iana_name().unwrap_or("the zone");
    log.add_points(nonexistent.iter().map(|point| (point.row, point.time)), rows, |time| {
        let fault = format!("the time {time} doesn't exist in {name}, where the clocks skipped it");
        Fault::new(fault, "leave out data.timezone if the times ignore daylight saving")
    })?;
    Ok(Some(Zone::Named(zone.clone())))
}

/// Gives every time the offset that `zone` has then. The repeated autumn hour is first summer
/// time and then winter time, or the reverse in a file that runs backwards. Times that don't
/// exist there are taken out and returned.
fn localise(track: &mut Track, zone: &TimeZone) -> Vec<Point> {
    let mut points = track.points();
    let steps_back =
        points.windows(2).filter(|pair| pair[1].time.local < pair[0].time.local).count();
    let (mut seen, mut nonexistent) = (HashSet::new(), Vec::new());
    let timestamp = |seconds| jiff::Timestamp::from_second(seconds).unwrap_or(jiff::Timestamp::MAX);
    let localise = |point: &mut Point| {
        let offset = if let Notation::Offset(_) = point.time.notation {
            let offset = zone.to_offset(timestamp(point.time.instant()));
            point.time.local = point.time.instant() + i64::from(offset.seconds());
            offset
        } else {
            let clock = TimeZone::UTC.to_datetime(timestamp(point.time.local));
            match zone.to_ambiguous_timestamp(clock).offset() {
                AmbiguousOffset::Unambiguous { offset } => offset,
                AmbiguousOffset::Fold { before, .. } if seen.insert(point.time.local) => before,
                AmbiguousOffset::Fold { after, .. } => after,
                AmbiguousOffset::Gap { .. } => return nonexistent.push(*point),
            }
        };
        point.time.notation = Notation::Offset(offset.seconds());
    };
    if 2 * steps_back > points.len() {
        points.iter_mut().rev().for_each(localise);
    } else {
        points.iter_mut().for_each(localise);
    }
    track.replace(points.into_iter().filter(|point| point.time.notation != Notation::Clock));
    nonexistent
}
