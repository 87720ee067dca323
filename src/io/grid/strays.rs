//! Finds dates that don't fit the others: a typo, a placeholder such as 1970, or a lone weekend.

use super::track::Track;
use crate::error::Result;
use crate::io::bad_rows::{BadRowLog, Fault};
use crate::io::formats::{Dataset, Row};
use crate::panel::{Duplicates, Reading};
use crate::time::{DAY, Freq, Time, Unit, civil};

/// Fewer rows have no "others" to speak of.
const FEWEST_ROWS: usize = 6;
/// The rows at either end of a panel that may lie apart from the rest, and by how many steps at least.
const OUTER_ROWS: usize = 10;
const SHORTEST_GAP: f64 = 10.0;
/// Rows on weekends are strays if they are at most one in so many.
const RARE_WEEKENDS: usize = 50;

/// The instants on the thinly populated side of a gap that is longer than all the rest of the
/// panel. Such a gap must hold the midpoint, so no sorting is needed.
fn stray_instants(tracks: &[&mut Track]) -> Option<std::ops::RangeInclusive<i64>> {
    let extents = || tracks.iter().filter_map(|track| track.extent());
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
    let (rows, mut tracks) = (Track::rows_in(tracks), Vec::from_iter(tracks));
    while let Some(strays) = stray_instants(&tracks) {
        let (is_stray, mut found) = (|time: Time| strays.contains(&time.instant()), Vec::new());
        tracks.retain_mut(|track| match track.extent() {
            // A series that lies there whole is just of another age.
            Some((first, last)) if is_stray(first) && is_stray(last) && first != last => false,
            Some((first, last)) if is_stray(first) || is_stray(last) => {
                found.extend(track.remove(is_stray));
                true
            }
            _ => true,
        });
        log.add_points(found.iter().map(|point| (point.row, point.time)), rows, |time| {
            let time = time.brief();
            Fault::new(
                format!(
                    "the time {time} lies further from the other times than they span together"
                ),
                "correct it",
            )
        })?;
    }
    Ok(())
}

fn is_weekend(time: Time) -> bool {
    civil::weekday(time.local.div_euclid(DAY)) >= 5
}

/// Describes the rows on weekends, if there are some, but very few.
fn rare_weekends(tracks: &[Track], dataset: &Dataset) -> Option<String> {
    let most = Track::rows_in(tracks) / RARE_WEEKENDS;
    let mut found = tracks.iter().flat_map(Track::times).filter(|&(time, _)| is_weekend(time));
    let ((time, row), count) = (found.next()?, 1 + found.take(most).count());
    (count <= most).then(|| {
        format!(
            "{}: {} is on a weekend, as only {count} value(s) are",
            dataset.place(row),
            time.brief()
        )
    })
}

/// For daily steps that were inferred.
pub(super) fn weekend_doubt(tracks: &[Track], dataset: &Dataset) -> Option<String> {
    let found = rare_weekends(tracks, dataset)?;
    Some(format!(
        "{found}, so weekends count as steps; if only weekdays should, set data.freq = \"B\""
    ))
}

/// Where only weekdays count, and rows aren't merged, a stray weekend has no step to go to.
pub(super) fn leave_out_weekends(tracks: &mut [Track], dataset: &Dataset, reading: &mut Reading) {
    if reading.config.freq.is_some_and(|freq| freq.unit == Unit::BusinessDay)
        && reading.config.duplicates == Duplicates::Error
        && let Some(found) = rare_weekends(tracks, dataset)
    {
        tracks.iter_mut().for_each(|track| drop(track.remove(is_weekend)));
        reading.warn(format!("{found}; those were left out, since only weekdays count"));
    }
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
    let rows = Track::rows_in(tracks);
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
