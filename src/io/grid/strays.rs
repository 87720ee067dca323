//! Finds dates that lie far from all the others: a typo, or a placeholder such as 1970.

use super::track::Track;
use crate::error::Result;
use crate::io::bad_rows::BadRowLog;

/// Fewer rows have no "others" to speak of.
const FEWEST_ROWS: usize = 6;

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
