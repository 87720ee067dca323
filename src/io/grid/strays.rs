//! Finds dates that lie far from all the others: a typo, or a placeholder such as 1970.

use super::track::Track;
use crate::error::Result;
use crate::io::bad_rows::BadRowLog;
use crate::io::formats::{Dataset, Row};
use crate::time::{Freq, Time};

/// Fewer rows have no "others" to speak of.
const FEWEST_ROWS: usize = 6;
/// The rows at either end of a panel that may lie apart from the rest, and by how many steps at least.
const OUTER_ROWS: usize = 10;
const SHORTEST_GAP: f64 = 10.0;

/// The instants on the thinly populated side of a gap that is longer than all the rest of the
/// panel. Such a gap must hold the midpoint, so no sorting is needed.
fn stray_instants(tracks: &[Track]) -> Option<std::ops::RangeInclusive<i64>> {
    let extents = || tracks.iter().filter_map(Track::extent);
    let first = extents().map(|(first, _)| first.instant()).min()?;
    let last = extents().map(|(_, last)| last.instant()).max()?;
    let middle = first.midpoint(last);
    let (mut gap_start, mut gap_end, mut before, mut after) = (first, last, 0, 0);
    for track in tracks {
        track.stretches(middle, |least, greatest, rows| {
            if greatest <= middle {
                (gap_start, before) = (gap_start.max(greatest), before + rows);
            } else {
                (gap_end, after) = (gap_end.min(least), after + rows);
            }
        });
    }
    let (gap, fewer, rows) = (gap_end - gap_start, before.min(after), before + after);
    // Where the crowded side is one time, the gap is just the step.
    let crowded_span = if before < after { last - gap_end } else { gap_start - first };
    let is_stray = gap > last - first - gap
        && rows >= FEWEST_ROWS
        && fewer <= (rows / 20).max(1)
        && crowded_span > 0;
    is_stray.then_some(if before < after { first..=gap_start } else { gap_end..=last })
}

pub(super) fn remove(tracks: &mut [Track], log: &mut BadRowLog) -> Result<()> {
    while let Some(strays) = stray_instants(tracks) {
        let mut found = Vec::new();
        for track in tracks.iter_mut() {
            if track.extent().is_some_and(|(first, last)| {
                strays.contains(&first.instant()) || strays.contains(&last.instant())
            }) {
                let (stray, kept): (Vec<_>, Vec<_>) = track
                    .points()
                    .into_iter()
                    .partition(|point| strays.contains(&point.time.instant()));
                found.extend(stray);
                track.replace(kept);
            }
        }
        found.sort_by_key(|point| point.row);
        found.dedup_by_key(|point| point.row);
        for point in found {
            let fault = format!(
                "the time {} lies further from the other times than they span together",
                point.time.brief()
            );
            log.add(point.row, &fault, "correct it")?;
        }
    }
    Ok(())
}

/// The earliest `count` rows of sorted tracks, or the latest, from the outside in.
fn outermost(tracks: &[Track], count: usize, are_latest: bool) -> Vec<(Time, Row)> {
    let depth = |time: Time| if are_latest { -time.instant() } else { time.instant() };
    let mut found: Vec<(Time, Row)> = Vec::new();
    for track in tracks {
        let mut times = track.times();
        while let Some((time, row)) = if are_latest { times.next_back() } else { times.next() }
            && found.get(count - 1).is_none_or(|innermost| depth(time) < depth(innermost.0))
        {
            found.insert(found.partition_point(|other| depth(other.0) <= depth(time)), (time, row));
            found.truncate(count);
        }
    }
    found
}

/// Warns of a few rows that lie well before or after all others, though not far enough to be bad
/// rows. Several strays hide each other from [`remove`], and one late sale can move every forecast.
pub(super) fn doubts(tracks: &[Track], freq: Freq, dataset: &Dataset) -> Vec<String> {
    let rows: usize = tracks.iter().map(|track| track.values.len()).sum();
    let count = OUTER_ROWS.min(rows / 5) + 1;
    let [earliest, latest] = [false, true].map(|are_latest| outermost(tracks, count, are_latest));
    let Some((first, last)) = earliest.last().zip(latest.last()) else { return Vec::new() };
    let span = (last.0.instant() - first.0.instant()) as f64;
    let spacing = freq.seconds().unwrap_or(freq.count as f64).max(span / rows as f64);
    let is_far = |pair: &&[(Time, Row)]| {
        pair[0].0.instant().abs_diff(pair[1].0.instant()) as f64
            > (span / 2.0).max(SHORTEST_GAP * spacing)
    };
    let doubt = |(outer, side): (&Vec<(Time, Row)>, &str)| {
        let &[(time, row), (other, _)] = outer.windows(2).rfind(is_far)? else { return None };
        Some(format!(
            "{}: the time {} lies long {side} the rest, of which the nearest is {}, and may be a wrong date",
            dataset.place(row),
            time.brief(),
            other.brief()
        ))
    };
    [(&earliest, "before"), (&latest, "after")].into_iter().filter_map(doubt).collect()
}
