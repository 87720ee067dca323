//! Adds parsed rows to their series, in the file's order.

use std::cell::LazyCell;

use foldhash::HashMap;

use super::Parser;
use super::faults::{Fault, Finding};
use super::parsed::Parsed;
use crate::error::{Result, error, quoted};
use crate::io::bad_rows::BadRowLog;
use crate::io::columns::Times;
use crate::io::covariates::{Collected, CovariateRows};
use crate::io::formats::{Column, Row, Slice};
use crate::io::grid::Track;
use crate::panel::ItemId;
use crate::time::{Notation, Time};

const LONGEST_FOOTER: usize = 1000;

pub(super) struct Sorter<'a, 'b> {
    parser: &'a Parser<'a>,
    log: &'a mut BadRowLog<'b>,
    /// Each key has a track for each target, side by side.
    tracks: Vec<Track>,
    keys: Vec<Box<str>>,
    key_numbers: HashMap<Box<str>, usize>,
    last_key: usize,
    covariates: CovariateRows,
    /// Rows with neither a time nor a number: a footer, unless data follows.
    possible_footer: Vec<(Row, Fault)>,
    footer_rows: usize,
    repeated_headers: usize,
    rows: i64,
}

impl<'a, 'b> Sorter<'a, 'b> {
    pub(super) fn new(parser: &'a Parser<'a>, log: &'a mut BadRowLog<'b>) -> Self {
        Self {
            parser,
            log,
            tracks: Vec::new(),
            keys: Vec::new(),
            key_numbers: HashMap::default(),
            last_key: 0,
            covariates: CovariateRows::new(&parser.roles.covariates),
            possible_footer: Vec::new(),
            footer_rows: 0,
            repeated_headers: 0,
            rows: 0,
        }
    }

    pub(super) fn add_slice(&mut self, slice: &Slice, mut parsed: Parsed) -> Result<()> {
        let file = Row(slice.first_row).file();
        if self.possible_footer.last().is_some_and(|(row, _)| row.file() != file) {
            self.footer_rows += std::mem::take(&mut self.possible_footer).len();
        }
        self.covariates.renumber(&mut parsed.covariates);
        let columns = LazyCell::new(|| slice.columns.iter().map(Column::cells).collect::<Vec<_>>());
        for index in 0..slice.len {
            let row = Row(slice.first_row + index as u64);
            if parsed.is_sound[index] {
                if !self.possible_footer.is_empty() {
                    self.reject_footer()?;
                }
                self.add_row(row, &parsed, index)?;
                continue;
            }
            let cells: Vec<_> = columns.iter().map(|cells| cells[index]).collect();
            match self.parser.examine(&cells, slice.overlong.binary_search(&index).is_ok()) {
                Finding::Empty => {}
                Finding::RepeatedHeader => self.repeated_headers += 1,
                Finding::Bad(fault) => {
                    self.possible_footer.push((row, fault));
                    let is_data = parsed.is_timed(index) || parsed.has_number(index);
                    if is_data || self.possible_footer.len() > LONGEST_FOOTER {
                        self.reject_footer()?;
                    }
                }
            }
        }
        Ok(())
    }

    pub(super) fn finish(mut self, notes: &mut Vec<String>) -> Result<(Vec<Track>, Collected)> {
        if self.tracks.is_empty() {
            self.reject_footer()?;
        }
        for (count, what) in [
            (self.footer_rows + self.possible_footer.len(), "at the end were taken for a footer"),
            (self.repeated_headers, "repeat the header"),
        ] {
            if count > 0 {
                notes.push(format!("{count} row(s) {what}, and were left out"));
            }
        }
        Ok((self.tracks, self.covariates.finish()))
    }

    fn reject_footer(&mut self) -> Result<()> {
        self.possible_footer
            .drain(..)
            .try_for_each(|(row, fault)| self.log.add(row, &fault.0, &fault.1))
    }

    #[inline]
    fn add_row(&mut self, row: Row, parsed: &Parsed, index: usize) -> Result<()> {
        let (roles, values) = (self.parser.roles, parsed.values(index));
        self.rows += 1;
        if let Times::Headers(times) = &roles.times {
            let key = match parsed.keys.get(index) {
                "" => self.key_number(&self.rows.to_string()),
                ids => self.key_number(ids),
            };
            let track = &mut self.tracks[key];
            times.iter().zip(values).for_each(|(&time, &value)| track.push(time, value, row));
        } else {
            let step = Time { local: self.rows, notation: Notation::Step };
            let time = parsed.times.get(index).copied().flatten().unwrap_or(step);
            let first = self.key_number(parsed.keys.get(index)) * values.len();
            let tracks = self.tracks[first..].iter_mut();
            tracks.zip(values).for_each(|(track, &value)| track.push(time, value, row));
        }
        if roles.covariates.is_empty() { Ok(()) } else { self.keep_covariates(row, parsed, index) }
    }

    fn keep_covariates(&mut self, row: Row, parsed: &Parsed, index: usize) -> Result<()> {
        let kept = self.covariates.keep(self.last_key, row, &parsed.covariates, index);
        kept.map_err(|(place, earlier)| {
            let covariate = &self.parser.roles.covariates[place];
            error!(
                Data,
                "{}: {} differs from row {} of the same series, but data.{key} says that it never changes; correct it, or list it in data.{}",
                self.parser.dataset.place(row),
                quoted(&covariate.name),
                earlier.number(),
                covariate.role.key().replace("static", "dynamic"),
                key = covariate.role.key()
            )
        })
    }

    #[inline]
    fn key_number(&mut self, key: &str) -> usize {
        // Most files run series by series, or time by time through the same series.
        let likely = [self.last_key, self.last_key + 1]
            .into_iter()
            .find(|&number| self.keys.get(number).is_some_and(|known| **known == *key));
        self.last_key = likely
            .or_else(|| self.key_numbers.get(key).copied())
            .unwrap_or_else(|| self.add_key(key));
        self.last_key
    }

    #[cold]
    fn add_key(&mut self, key: &str) -> usize {
        let targets = &self.parser.roles.targets;
        for target in targets {
            let id = match (key, targets.len()) {
                ("", _) => ItemId::new(target),
                (_, 1) => ItemId::new(key),
                _ => ItemId::new(&[key, target].join(ItemId::SEPARATOR)),
            };
            self.tracks.push(Track::new(id, self.keys.len()));
        }
        self.key_numbers.insert(key.into(), self.keys.len());
        self.keys.push(key.into());
        self.keys.len() - 1
    }
}
