//! What it means that a step has no row: nothing happened, nobody has told yet, or it isn't over.

use rayon::prelude::*;

use super::steps::Steps;
use super::track::Track;
use crate::panel::{ClosedWeekdays, Series};
use crate::time::{DAY, Freq, Time, WEEK, civil};

/// A file with no zero, where so many were to be expected, has left them out.
const FEWEST_UNSEEN_ZEROS: f64 = 10.0;
/// Gaps that number so many times the expected zeros can be those zeros.
const GAPS_PER_ZERO: std::ops::Range<f64> = 0.5..10.0;
/// A run of absent rows that is less likely than this didn't come by chance.
const CHANCE: f64 = 1e-3;
/// The last step is compared with so many before it, in a sample of the series.
const EARLIER_STEPS: std::ops::RangeInclusive<usize> = 4..=12;
const MOST_SERIES: usize = 1000;
/// A step that lacks a smaller share of its rows is as good as whole.
const LEAST_LACK: f64 = 0.02;

/// Whether the values are counts whose zeros have no rows. The ones and twos tell how many zeros
/// there should be at least (Chao, 1984).
pub(super) fn are_zeros(tracks: &[Track], gaps: f64) -> bool {
    let values = || tracks.par_iter().flat_map_iter(|track| &track.values);
    let count = |wanted: f64| values().filter(|&&value| value == wanted).count() as f64;
    if gaps < 1.0 || values().any(|&value| value == 0.0 || value.fract().abs() > 0.0) {
        return false;
    }
    let (ones, twos) = (count(1.0), count(2.0));
    let zeros = ones * (ones - 1.0) / (2.0 * twos + 2.0);
    zeros >= FEWEST_UNSEEN_ZEROS && GAPS_PER_ZERO.contains(&(gaps / zeros))
}

/// Whether a series with these `values` can't have had no events on the `steps` after them. After
/// more than a week it has stopped, and before that its rows are late.
pub(super) fn is_late(values: &[f64], steps: usize, freq: Freq) -> bool {
    let runs = || values.split(|&value| value != 0.0).map(<[f64]>::len);
    let rate = || (runs().sum::<usize>() + 1) as f64 / (values.len() + 2) as f64;
    freq.seconds().is_some_and(|step| (1.0..=WEEK as f64).contains(&(step * steps as f64)))
        && runs().all(|run| run < steps)
        && rate().powf(steps as f64) < CHANCE
}

/// Says which weekdays some of `all` will be forecast as closed on.
pub(super) fn closed_weekdays(all: &[Series]) -> Option<String> {
    const NAMES: [&str; 7] =
        ["Mondays", "Tuesdays", "Wednesdays", "Thursdays", "Fridays", "Saturdays", "Sundays"];
    let closed_days = |series: &Series| {
        let (len, timeline) = (series.values.len(), &series.timeline);
        let ahead = ClosedWeekdays::USUAL
            .among(len + 7, &series.values, timeline.freq)
            .into_iter()
            .filter(|&t| t >= len);
        ahead.fold(0u8, |days, t| days | 1 << civil::weekday(timeline.day(t as i64)))
    };
    let found: Vec<u8> = all.par_iter().map(closed_days).filter(|&days| days != 0).collect();
    let names =
        (0..7).filter(|day| found.iter().any(|days| days >> day & 1 == 1)).map(|day| NAMES[day]);
    (!found.is_empty()).then(|| format!(
        "{} series have no values on {}, which count as closed and are forecast as zero; if they are only unknown, name a column of ones in data.available",
        found.len(),
        Vec::from_iter(names).join(" or ")
    ))
}

/// What is known of the step in which the rows end, and which they are summed into.
pub(super) enum LastStep {
    Whole,
    /// Rows may be yet to come. This share of it has passed.
    Doubtful(f64),
    /// It is longer than a day, and nearly all steps before it had rows later on.
    Unfinished,
}

pub(super) fn last_step(tracks: &[Track], freq: Freq, last: Time) -> LastStep {
    let steps = Steps::of_calendar(freq, last.local - last.instant());
    let (end, passed) = (steps.locate(last).0, steps.share_passed(last));
    // For each step, counted back from the last: its rows, and those that came later in it.
    let mut counts = vec![(0, 0); EARLIER_STEPS.end() + 1];
    for track in tracks.iter().step_by(tracks.len().div_ceil(MOST_SERIES)) {
        for (time, _) in track.times().rev() {
            let back = (end - steps.locate(time).0).max(0) as usize;
            let Some((rows, later)) = counts.get_mut(back) else { break };
            (*rows, *later) = (*rows + 1, *later + usize::from(steps.share_passed(time) > passed));
        }
    }
    let earlier = Vec::from_iter(counts[1..].iter().filter(|(rows, _)| *rows > 0));
    let (rows, later) = earlier.iter().fold((0, 0), |sums, own| (sums.0 + own.0, sums.1 + own.1));
    let went_on = earlier.iter().filter(|(_, later)| *later > 0).count();
    // Logs are exported at any hour, and people expect to find that day in them.
    let is_long = freq.seconds().is_some_and(|step| step > DAY as f64);
    if (later as f64) < LEAST_LACK * rows as f64 {
        LastStep::Whole
    } else if is_long && EARLIER_STEPS.contains(&earlier.len()) && 4 * went_on >= 3 * earlier.len()
    {
        LastStep::Unfinished
    } else if passed < 0.9 {
        LastStep::Doubtful(passed)
    } else {
        LastStep::Whole
    }
}
