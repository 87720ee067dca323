//! Looks at which rows share a time or a cell, in as much of a file as is needed to find its ids.

use std::ops::ControlFlow;

use foldhash::HashMap;
use indexmap::IndexSet;
use xxhash_rust::xxh3::xxh3_64;

use crate::error::Result;
use crate::io::formats::{Dataset, Slice};
use crate::io::keys::Keys;
use crate::panel::ItemId;

const START_ROWS: usize = 100_000;
/// A few times' rows, from the whole file, show which columns a time's rows differ in. They are the
/// first times, and one in so many of the rest.
const FIRST_TIMES: usize = 16;
const ONE_TIME_IN: u64 = 128;
const MOST_ROWS: usize = 400_000;

/// For each probed row, a number that is equal where its cells are. They count up from 0.
pub(super) type Groups = Vec<usize>;

pub(super) fn refine(groups: &Groups, column: &Groups) -> Groups {
    let mut numbers = HashMap::default();
    let number = |pair| {
        let next = numbers.len();
        *numbers.entry(pair).or_insert(next)
    };
    groups.iter().zip(column).map(number).collect()
}

pub(super) fn count(groups: &Groups) -> usize {
    groups.iter().max().map_or(0, |last| last + 1)
}

#[derive(Clone, Default)]
pub(super) struct Probed {
    pub(super) groups: Groups,
    /// Each group's text.
    pub(super) texts: IndexSet<String>,
}

pub(super) struct Probe {
    /// Its parts are joined as an id's are.
    pub(super) time: Probed,
    pub(super) candidates: Vec<Probed>,
}

impl Probe {
    /// Of the file's start, and then of a few times throughout unless that was the whole file.
    pub(super) fn take(
        dataset: &Dataset,
        times: &[usize],
        candidates: &[usize],
    ) -> Result<(Self, Option<Self>)> {
        let start = Self::of_times(dataset, times, candidates, usize::MAX, START_ROWS)?;
        let throughout = (start.time.groups.len() >= START_ROWS)
            .then(|| Self::of_times(dataset, times, candidates, FIRST_TIMES, MOST_ROWS));
        Ok((start, throughout.transpose()?))
    }

    fn of_times(
        dataset: &Dataset,
        times: &[usize],
        candidates: &[usize],
        first_times: usize,
        most_rows: usize,
    ) -> Result<Self> {
        let (mut time, mut probed) = (Probed::default(), vec![Probed::default(); candidates.len()]);
        let with_times = |slice: Slice| (Keys::of(&slice.cells()[..times.len()], slice.len), slice);
        dataset.scan(&[times, candidates].concat(), with_times, |(keys, slice)| {
            let group = |text: &str| {
                let is_blank =
                    !times.is_empty() && (text.is_empty() || text.starts_with(ItemId::SEPARATOR));
                let is_chosen = time.texts.len() < first_times
                    || xxh3_64(text.as_bytes()).is_multiple_of(ONE_TIME_IN);
                if is_chosen && !is_blank {
                    Some(time.texts.insert_full(text.to_owned()).0)
                } else {
                    time.texts.get_index_of(text)
                }
            };
            let groups: Vec<_> = keys.texts.iter().map(|text| &**text).map(group).collect();
            let cells = slice.cells();
            for (row, group) in
                (0..slice.len).filter_map(|row| Some((row, groups[keys.codes[row]]?)))
            {
                time.groups.push(group);
                for (own, cells) in probed.iter_mut().zip(&cells[times.len()..]) {
                    own.groups.push(own.texts.insert_full(cells[row].to_string()).0);
                }
            }
            let has_enough = time.groups.len() >= most_rows;
            Ok(if has_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(Self { time, candidates: probed })
    }
}
