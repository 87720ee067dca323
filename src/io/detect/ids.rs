//! Finds the columns that tell series apart, where no convention names them.

use std::cell::LazyCell;

use super::named::listed;
use super::plan::Times;
use super::probe::{Groups, Probe, Probed, count, refine};
use super::sample::Sample;
use crate::error::{Result, ensure};
use crate::io::cell::Cell;
use crate::io::cell::hints;
use crate::io::cell::kind::Kind;
use crate::io::formats::Dataset;
use crate::panel::{ItemId, Reading};
use crate::time::intervals::Intervals;
use crate::time::{Freq, Time};

const MOST_CANDIDATES: usize = 12;
/// Guessed ids must leave so many rows to a series, on average, where rows are summed.
const FEWEST_EVENTS: usize = 8;

struct Candidate {
    column: usize,
    is_conventional: bool,
    /// After something that has series of its own.
    is_named: bool,
    is_text: bool,
}

/// Chooses among `free` columns, and says whether a warning has named others that may be ids.
pub(super) fn detect(
    dataset: &Dataset,
    sample: &Sample,
    times: &Times,
    free: &[usize],
    reading: &mut Reading,
) -> Result<(Vec<usize>, bool)> {
    let candidates = candidates(dataset, sample, times.columns(), free);
    let columns: Vec<usize> = candidates.iter().map(|own| own.column).collect();
    // A store's column beside item_id still splits the series, so only a lone one needs no probe.
    let is_lone_id = |&id: &usize| {
        ["itemid", "uniqueid"].contains(&&*hints::plain(&dataset.names[id]))
            && !free
                .iter()
                .any(|&other| other != id && hints::names_an_entity(&dataset.names[other]))
    };
    if columns.first().is_none_or(is_lone_id) {
        return Ok((Vec::from_iter(columns.first().copied()), false));
    }
    let (start, throughout) = Probe::take(dataset, times.columns(), &columns)?;
    let may_be_events = reading.config.duplicates.adds_up() || !is_one_grid(sample, times);
    let of_probe = |probe| choose(probe, &candidates, !times.columns().is_empty(), may_be_events);
    // A few times show too little of a list of events, and the start may show just one store.
    let chosen = [&start].into_iter().chain(&throughout).map(of_probe).max_by_key(Vec::len);
    let (places, rows) = (chosen.unwrap_or_default(), start.time.groups.len());
    let series = places
        .iter()
        .fold(vec![0; rows], |series, &place| refine(&series, &start.candidates[place].groups));
    let mut chosen: Vec<usize> = places.into_iter().map(|place| columns[place]).collect();
    chosen.sort_unstable();
    // Rows that add up need no telling apart, so enough columns will split them however they belong together.
    let is_split_finely =
        chosen.len() > 1 && throughout.is_none() && rows < FEWEST_EVENTS * count(&series);
    ensure!(
        !(reading.config.duplicates.adds_up() && is_split_finely),
        Data,
        "{} would make {} series of {rows} rows; list the columns that tell series apart in data.item_id, or set it to [] for one total",
        listed(dataset, chosen),
        count(&series)
    );
    if chosen.is_empty() {
        return Ok(by_own_steps(dataset, &start, &candidates, times, reading));
    }
    Ok((chosen, false))
}

/// The columns that may be ids, the likeliest first.
fn candidates(
    dataset: &Dataset,
    sample: &Sample,
    times: &[usize],
    free: &[usize],
) -> Vec<Candidate> {
    let rank = |&column: &usize| {
        let name = hints::plain(&dataset.names[column]);
        Some((hints::IDS.iter().position(|&id| id == name)?, column))
    };
    let filled = free.iter().filter(|&&column| sample.kinds[column] != Kind::Missing);
    let conventional = filled.filter_map(rank).min().map(|(_, column)| column);
    let describe = |&column: &usize| {
        let is_conventional = Some(column) == conventional;
        let is_named = is_conventional || hints::names_an_entity(&dataset.names[column]);
        let is_padded = |cell: Cell<&str>| matches!(cell, Cell::Text(text) if text.len() > 1 && text.starts_with('0'));
        let is_text = sample.kinds[column] == Kind::Text || sample.cells(column).any(is_padded);
        // Whole numbers under any other name are values, unless they come before the time.
        let is_label = is_named || is_text || times.first().is_none_or(|&time| column < time);
        let may_be_id = is_conventional
            || sample.kinds[column] == Kind::Text
            || is_label && sample.has_whole_numbers(column);
        (may_be_id && !dataset.is_file_name(column)).then_some(Candidate {
            column,
            is_conventional,
            is_named,
            is_text,
        })
    };
    let mut candidates: Vec<Candidate> = free.iter().filter_map(describe).collect();
    candidates.sort_by_key(|own| {
        (
            !own.is_conventional,
            !own.is_named,
            !own.is_named && sample.kinds[own.column] != Kind::Text,
        )
    });
    candidates.truncate(MOST_CANDIDATES);
    candidates
}

/// Whether the first rows' times, taken together, have a frequency.
fn is_one_grid(sample: &Sample, times: &Times) -> bool {
    let Some((columns, reader)) = times.of_rows() else { return false };
    let read = |row| reader.read(|place| sample.cell(columns[place], row)).ok();
    let mut times: Vec<Time> = (0..sample.cells(columns[0]).count()).filter_map(read).collect();
    times.sort_by_key(|time| time.instant());
    let mut intervals = Intervals::default();
    intervals.add_series(times.into_iter());
    intervals.infer().is_ok()
}

/// Series that never share a time look like one. A column tells them apart if its name says so and
/// its rows have steps of their own; with only one of those, it is named in a warning.
fn by_own_steps(
    dataset: &Dataset,
    probe: &Probe,
    candidates: &[Candidate],
    times: &Times,
    reading: &mut Reading,
) -> (Vec<usize>, bool) {
    let mut doubtful = Vec::new();
    let row_times = LazyCell::new(|| row_times(&probe.time, times));
    let pooled_freq = LazyCell::new(|| freq_within(&row_times, |_| 0));
    for (candidate, own) in candidates.iter().zip(&probe.candidates) {
        let recurs = (2..=own.groups.len() / 3).contains(&own.texts.len());
        if !recurs
            || own.texts.contains("")
            || hints::names_a_turn(&dataset.names[candidate.column])
        {
            continue;
        }
        let own_freq = freq_within(&row_times, |row| own.groups[row]);
        let has_own_steps = own_freq.is_some() && own_freq != *pooled_freq;
        match (candidate.is_named, has_own_steps) {
            (true, true) => return (vec![candidate.column], false),
            (false, false) => {}
            _ => doubtful.push(candidate.column),
        }
    }
    let is_doubted = !doubtful.is_empty() && !times.columns().is_empty();
    if is_doubted {
        reading.warn(format!(
            "the rows were taken together whatever their {}; if that tells series apart, list it in data.item_id",
            listed(dataset, doubtful)
        ));
    }
    (Vec::new(), is_doubted)
}

/// Each probed row's time; none at all where no column holds times.
fn row_times(probed: &Probed, times: &Times) -> Vec<Option<Time>> {
    let Some((_, reader)) = times.of_rows() else { return Vec::new() };
    let read = |text: &String| {
        reader
            .read(|place| {
                text.split(ItemId::SEPARATOR).nth(place).map_or(Cell::Blank, Cell::from_text)
            })
            .ok()
    };
    let parsed: Vec<Option<Time>> = probed.texts.iter().map(read).collect();
    probed.groups.iter().map(|&number| parsed[number]).collect()
}

/// The frequency that the times of every group of rows keep to.
fn freq_within(times: &[Option<Time>], group_of: impl Fn(usize) -> usize) -> Option<Freq> {
    let mut rows: Vec<(usize, Time)> =
        times.iter().enumerate().filter_map(|(row, &time)| Some((group_of(row), time?))).collect();
    rows.sort_by_key(|&(group, time)| (group, time.instant()));
    let mut intervals = Intervals::default();
    for series in rows.chunk_by(|a, b| a.0 == b.0) {
        intervals.add_series(series.iter().map(|&(_, time)| time));
    }
    intervals.infer().ok().filter(|&freq| intervals.fit(freq))
}

/// The places of the candidates that tell the probed rows of one time apart.
fn choose(
    probe: &Probe,
    candidates: &[Candidate],
    has_times: bool,
    may_be_events: bool,
) -> Vec<usize> {
    let (by_time, of) = (&probe.time.groups, |place: usize| &probe.candidates[place].groups);
    let (rows, mut groups) = (by_time.len(), by_time.clone());
    let (mut series, mut chosen) = (vec![0; rows], Vec::new());
    // An order's number stands once; an id comes back at other times.
    let recurs =
        |own: &Groups| count(by_time) < 3 || 3 * count(own) <= 2 * count(&refine(by_time, own));
    let has_named_text = LazyCell::new(|| {
        (0..candidates.len()).any(|place| {
            candidates[place].is_named && candidates[place].is_text && recurs(of(place))
        })
    });
    for (place, &Candidate { is_conventional, is_named, is_text, .. }) in
        candidates.iter().enumerate()
    {
        let own = of(place);
        let with_time = refine(&groups, own);
        let splits_rows = 5 * count(&with_time) >= 6 * count(&groups)
            || count(&with_time) > count(&groups)
                && (!has_times || is_named && count(&with_time) == rows);
        // In a list of events, rows rarely share a time, and only a name can tell.
        let splits_events =
            is_named && chosen.is_empty() && may_be_events && (is_text || !*has_named_text);
        let is_the_one_id = is_named && chosen.is_empty() && count(own) == 1;
        let is_unique_already = count(&groups) == rows && !chosen.is_empty();
        if is_conventional
            || !is_unique_already && (splits_rows || splits_events || is_the_one_id) && recurs(own)
        {
            (groups, series) = (with_time, refine(&series, own));
            chosen.push(place);
        }
    }
    // A coarse column adds nothing beside a fine one that was chosen later.
    for place in
        chosen.clone().into_iter().rev().filter(|&place| !candidates[place].is_conventional)
    {
        let others: Vec<usize> = chosen.iter().copied().filter(|&other| other != place).collect();
        let without =
            others.iter().fold(vec![0; rows], |groups, &other| refine(&groups, of(other)));
        if !others.is_empty() && count(&without) == count(&series) {
            chosen = others;
        }
    }
    chosen
}
