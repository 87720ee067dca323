//! Looks at which rows share a time or a cell, in as much of a file as is needed to find its ids.

use std::ops::ControlFlow;

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

use crate::error::Result;
use crate::io::coded::Keys;
use crate::io::formats::{Dataset, Slice};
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
    /// Each text, with its group.
    pub(super) numbers: HashMap<String, usize>,
}

impl Probed {
    fn number(&mut self, text: String) -> usize {
        let next = self.numbers.len();
        *self.numbers.entry(text).or_insert(next)
    }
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
        let with_times = |slice: Slice| (Keys::of(&slice.columns[..times.len()], slice.len), slice);
        dataset.scan_in_parallel(&[times, candidates].concat(), with_times, |(keys, slice)| {
            let number = |text: &str| {
                let is_blank =
                    !times.is_empty() && (text.is_empty() || text.starts_with(ItemId::SEPARATOR));
                let is_chosen = time.numbers.len() < first_times
                    || xxh3_64(text.as_bytes()).is_multiple_of(ONE_TIME_IN);
                if is_chosen && !is_blank {
                    Some(time.number(text.to_owned()))
                } else {
                    time.numbers.get(text).copied()
                }
            };
            let numbers: Vec<_> = keys.texts().map(number).collect();
            let time_of = |row: usize| numbers[keys.codes[row] as usize];
            let rows: Vec<usize> = (0..slice.len).filter(|&row| time_of(row).is_some()).collect();
            time.groups.extend(rows.iter().filter_map(|&row| time_of(row)));
            for (own, column) in probed.iter_mut().zip(&slice.columns[times.len()..]) {
                for cell in column.cells_at(&rows) {
                    let number = own.number(cell.to_string());
                    own.groups.push(number);
                }
            }
            Ok(if time.groups.len() < most_rows {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            })
        })?;
        Ok(Self { time, candidates: probed })
    }
}
