//! Finds the columns that tell series apart, where no convention names them.

use std::cell::LazyCell;

use super::probe::{Groups, Probe, Probed, count, refine};
use super::sample::Sample;
use super::{Roles, Times, listed};
use crate::error::Result;
use crate::io::cells::{Cell, Kind, names};
use crate::io::formats::Dataset;
use crate::io::grid::Intervals;
use crate::panel::{ItemId, Reading};
use crate::time::{Freq, Time};

const MOST_CANDIDATES: usize = 12;

struct Candidate {
    column: usize,
    is_conventional: bool,
    /// After something that has series of its own.
    is_named: bool,
    is_text: bool,
}

/// Chooses among `free` columns. Of `roles`, only the times are known, and it sets `ids_are_doubted`.
pub(super) fn detect(
    dataset: &Dataset,
    sample: &Sample,
    roles: &mut Roles,
    free: &[usize],
    may_be_events: bool,
    reading: &mut Reading,
) -> Result<Vec<usize>> {
    let times = roles.time_columns();
    let name = |column: usize| &*dataset.names[column];
    let conventional = |id: &&str| {
        free.iter().copied().find(|&column| {
            names::plain(name(column)) == *id && sample.kinds[column] != Kind::Missing
        })
    };
    let conventional = names::IDS.iter().find_map(conventional);
    if let Some(column) = conventional
        .filter(|&column| ["itemid", "uniqueid"].contains(&&*names::plain(name(column))))
    {
        // A store's column beside item_id still splits the series, so only a lone one skips the probe.
        if !free.iter().any(|&other| other != column && names::names_an_entity(name(other))) {
            return Ok(vec![column]);
        }
    }

    let is_named =
        |column: usize| Some(column) == conventional || names::names_an_entity(name(column));
    let has_leading_zeros = |column| {
        sample
            .cells(column)
            .any(|cell| matches!(cell, Cell::Text(text) if text.len() > 1 && text.starts_with('0')))
    };
    // Whole numbers under any other name are values, unless they come first and something else can be the value.
    let is_label = |column: usize| {
        sample.has_whole_numbers(column)
            && (is_named(column)
                || has_leading_zeros(column)
                || times.first().is_none_or(|&time| column < time))
    };
    let may_be_id = |&column: &usize| {
        !dataset.is_file_name(column) && (sample.kinds[column] == Kind::Text || is_label(column))
    };
    let mut candidates: Vec<usize> = free.iter().copied().filter(may_be_id).collect();
    candidates.sort_by_key(|&column| {
        (
            Some(column) != conventional,
            !is_named(column),
            sample.kinds[column] != Kind::Text && !is_named(column),
        )
    });
    candidates.truncate(MOST_CANDIDATES);
    if candidates.is_empty() {
        return Ok(Vec::new());
    }

    let (start, throughout) = Probe::take(dataset, times, &candidates)?;
    let describe = |column: usize| Candidate {
        column,
        is_conventional: Some(column) == conventional,
        is_named: is_named(column),
        is_text: sample.kinds[column] == Kind::Text || has_leading_zeros(column),
    };
    let candidates: Vec<Candidate> = candidates.into_iter().map(describe).collect();
    let of_probe = |probe| choose(probe, &candidates, !times.is_empty(), may_be_events);
    // A few times show too little of a list of events, and the start may show just one store.
    let chosen = [&start]
        .into_iter()
        .chain(&throughout)
        .map(of_probe)
        .max_by_key(Vec::len)
        .unwrap_or_default();
    if !chosen.is_empty() {
        let mut columns: Vec<usize> =
            chosen.into_iter().map(|place| candidates[place].column).collect();
        columns.sort_unstable();
        return Ok(columns);
    }

    // Series that never share a time look like one.
    let mut doubtful = Vec::new();
    let row_times = LazyCell::new(|| row_times(&start.time, &roles.times));
    let pooled_freq = LazyCell::new(|| freq_within(&row_times, |_| 0));
    for (place, candidate) in candidates.iter().enumerate() {
        let own = &start.candidates[place];
        let recurs = (2..=own.groups.len() / 3).contains(&own.numbers.len());
        if !recurs || own.numbers.contains_key("") || names::names_a_turn(name(candidate.column)) {
            continue;
        }
        let own_freq = freq_within(&row_times, |row| own.groups[row]);
        let has_own_steps = own_freq.is_some() && own_freq != *pooled_freq;
        match (candidate.is_named, has_own_steps) {
            (true, true) => return Ok(vec![candidate.column]),
            (false, false) => {}
            _ => doubtful.push(candidate.column),
        }
    }
    roles.ids_are_doubted = !doubtful.is_empty() && !times.is_empty();
    if roles.ids_are_doubted {
        reading.warnings.push(format!(
            "the rows were taken together whatever their {}; if that tells series apart, list it in data.item_id",
            listed(dataset, doubtful)
        ));
    }
    Ok(Vec::new())
}

/// Each probed row's time; none at all where no column holds times.
fn row_times(probed: &Probed, times: &Times) -> Vec<Option<Time>> {
    let Times::Columns(_, reader) = times else { return Vec::new() };
    let mut parsed = vec![None; probed.numbers.len()];
    for (text, &number) in &probed.numbers {
        let part =
            |place| text.split(ItemId::SEPARATOR).nth(place).map_or(Cell::Blank, Cell::from_text);
        parsed[number] = reader.read(part).ok();
    }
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
