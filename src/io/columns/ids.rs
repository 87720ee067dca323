//! Finds the columns that tell series apart, where no convention names them.

use std::ops::ControlFlow;

use foldhash::HashMap;

use super::sample::Sample;
use crate::error::Result;
use crate::io::cells::{Cell, Kind, names};
use crate::io::coded::Keys;
use crate::io::formats::{Dataset, Slice};
use crate::panel::ItemId;

/// A file with no more rows than this is probed whole.
const WHOLLY_PROBED_ROWS: usize = 100_000;
/// In a larger one, a few times' rows, from the whole file, show which columns a time's rows differ in.
const PROBED_TIMES: usize = 32;
const MOST_PROBED_ROWS: usize = 400_000;
const MOST_CANDIDATES: usize = 12;

/// For each probed row, a number that is equal where its cells are.
type Groups = Vec<usize>;

fn refine(groups: &Groups, column: &Groups) -> Groups {
    let mut numbers = HashMap::default();
    let number = |pair| {
        let next = numbers.len();
        *numbers.entry(pair).or_insert(next)
    };
    groups.iter().zip(column).map(number).collect()
}

fn count(groups: &Groups) -> usize {
    groups.iter().max().map_or(0, |last| last + 1)
}

/// The groups of the time, then of each candidate, in up to about `most_rows` rows of `most_times` times.
fn probe(
    dataset: &Dataset,
    times: &[usize],
    candidates: &[usize],
    [most_times, most_rows]: [usize; 2],
) -> Result<Vec<Groups>> {
    let mut groups = vec![Groups::new(); 1 + candidates.len()];
    let mut numbers = vec![HashMap::<String, usize>::default(); groups.len()];
    let number = |numbers: &mut HashMap<String, usize>, text: String| {
        let next = numbers.len();
        *numbers.entry(text).or_insert(next)
    };
    let with_times = |slice: Slice| (Keys::of(&slice.columns[..times.len()], slice.len), slice);
    dataset.scan_in_parallel(&[times, candidates].concat(), with_times, |(keys, slice)| {
        let time_number = |time: &str| match time.split(ItemId::SEPARATOR).next() {
            Some("") if !times.is_empty() => None,
            _ if numbers[0].len() < most_times => Some(number(&mut numbers[0], time.to_owned())),
            _ => numbers[0].get(time).copied(),
        };
        let time_numbers: Vec<_> = keys.texts().map(time_number).collect();
        let time_of = |row: usize| time_numbers[keys.codes[row] as usize];
        let rows: Vec<usize> = (0..slice.len).filter(|&row| time_of(row).is_some()).collect();
        groups[0].extend(rows.iter().filter_map(|&row| time_of(row)));
        for (place, column) in (1..).zip(&slice.columns[times.len()..]) {
            let texts = column.cells_at(&rows).into_iter().map(|cell| cell.to_string());
            groups[place].extend(texts.map(|text| number(&mut numbers[place], text)));
        }
        Ok(if groups[0].len() < most_rows {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        })
    })?;
    Ok(groups)
}

/// Chooses among `free` columns. `times` is empty where each row is a whole series.
pub(super) fn detect(
    dataset: &Dataset,
    sample: &Sample,
    times: &[usize],
    free: &[usize],
    may_be_events: bool,
) -> Result<Vec<usize>> {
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

    let mut probed = probe(dataset, times, &candidates, [usize::MAX, WHOLLY_PROBED_ROWS])?;
    if probed[0].len() >= WHOLLY_PROBED_ROWS {
        probed = probe(dataset, times, &candidates, [PROBED_TIMES, MOST_PROBED_ROWS])?;
    }
    let mut groups = probed.remove(0);
    let (rows, distinct_times, by_time) = (groups.len(), count(&groups), groups.clone());
    let mut series = vec![0; rows];
    let mut chosen = Vec::new();
    for (&column, own) in candidates.iter().zip(&probed) {
        // An order's number stands once; an id comes back at other times.
        let recurs = distinct_times < 3 || 3 * count(own) <= 2 * count(&refine(&by_time, own));
        let (with_time, alone) = (refine(&groups, own), refine(&series, own));
        let splits_rows = 5 * count(&with_time) >= 6 * count(&groups)
            || count(&with_time) > count(&groups)
                && (times.is_empty() || is_named(column) && count(&with_time) == rows);
        let is_text = sample.kinds[column] == Kind::Text || has_leading_zeros(column);
        // In a list of events, rows rarely share a time, and only a name can tell.
        let splits_events = is_text && is_named(column) && chosen.is_empty() && may_be_events;
        let is_the_one_id = is_named(column) && chosen.is_empty() && count(own) == 1;
        let is_unique_already = count(&groups) == rows && !chosen.is_empty();
        if Some(column) == conventional
            || recurs && !is_unique_already && (splits_rows || splits_events || is_the_one_id)
        {
            (groups, series) = (with_time, alone);
            chosen.push(column);
        }
    }
    // A coarse column adds nothing beside a fine one that was chosen later.
    let of = |column: usize| {
        &probed[candidates.iter().position(|&candidate| candidate == column).unwrap_or(0)]
    };
    for column in chosen.clone().into_iter().rev().filter(|&column| Some(column) != conventional) {
        let others: Vec<usize> = chosen.iter().copied().filter(|&other| other != column).collect();
        let without =
            others.iter().fold(vec![0; rows], |groups, &other| refine(&groups, of(other)));
        if !others.is_empty() && count(&without) == count(&series) {
            chosen = others;
        }
    }
    chosen.sort_unstable();
    Ok(chosen)
}
