//! Adds parsed rows to their series, in the file's order.

use std::borrow::Borrow;
use std::ops::Range;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::Parser;
use super::faults::{Fault, Finding};
use super::parsed::Parsed;
use crate::error::{Result, error, quoted};
use crate::io::bad_rows::BadRowLog;
use crate::io::columns::Times;
use crate::io::covariates::{Collected, CovariateRows};
use crate::io::formats::Row;
use crate::io::grid::{Point, Track};
use crate::panel::ItemId;

const LONGEST_FOOTER: usize = 1000;

pub(super) struct Sorter<'a, 'b> {
    parser: &'a Parser<'a>,
    log: &'a mut BadRowLog<'b>,
    /// Each key has a track for each target, side by side.
    tracks: Vec<Track>,
    keys: IndexSet<ItemId, RandomState>,
    last_key: usize,
    covariates: CovariateRows,
    /// Rows with neither a time nor a number: a footer, unless data follows.
    possible_footer: Vec<(Row, Fault)>,
    footer_rows: usize,
    repeated_headers: usize,
    empty_rows: usize,
    /// Those that a sound row has followed.
    inner_empty_rows: usize,
    sound_rows: i64,
}

impl<'a, 'b> Sorter<'a, 'b> {
    pub(super) fn new(parser: &'a Parser<'a>, log: &'a mut BadRowLog<'b>) -> Self {
        Self {
            parser,
            log,
            tracks: Vec::new(),
            keys: IndexSet::default(),
            last_key: 0,
            covariates: CovariateRows::new(&parser.roles.covariates),
            possible_footer: Vec::new(),
            footer_rows: 0,
            repeated_headers: 0,
            empty_rows: 0,
            inner_empty_rows: 0,
            sound_rows: 0,
        }
    }

    pub(super) fn add(&mut self, mut parsed: Parsed) -> Result<()> {
        self.judge_unsound_rows(&mut parsed)?;
        self.covariates.renumber(&mut parsed.covariates);
        let roles = self.parser.roles;
        if roles.time_columns().is_empty() {
            parsed.times.iter_mut().for_each(|step| step.local += self.sound_rows);
        }
        self.sound_rows += parsed.times.len() as i64;
        let are_numbered = matches!(roles.times, Times::Headers(_)) && roles.ids.is_empty();
        for (key, places) in parsed.groups.iter() {
            if are_numbered {
                for place in places {
                    self.add_rows(
                        &parsed.times[place].local.to_string(),
                        place..place + 1,
                        &parsed,
                    )?;
                }
            } else {
                self.add_rows(key, places, &parsed)?;
            }
        }
        Ok(())
    }

    fn judge_unsound_rows(&mut self, parsed: &mut Parsed) -> Result<()> {
        let file = parsed.first_row.file();
        if self.possible_footer.last().is_some_and(|(row, _)| row.file() != file) {
            self.footer_rows += std::mem::take(&mut self.possible_footer).len();
        }
        let mut next = 0;
        for (index, finding) in parsed.findings.drain(..) {
            self.pass_rows(index - next)?;
            next = index + 1;
            let row = parsed.first_row.after(index);
            match finding {
                Finding::Empty => self.empty_rows += 1,
                Finding::RepeatedHeader => self.repeated_headers += 1,
                Finding::MaybeFooter(fault) => self.possible_footer.push((row, fault)),
                Finding::Bad(fault) => {
                    self.reject_footer()?;
                    self.log.add(row, &fault.0, &fault.1)?;
                }
            }
        }
        self.pass_rows(parsed.len - next)
    }

    /// What came before any `sound` rows was not the file's end.
    fn pass_rows(&mut self, sound: usize) -> Result<()> {
        if sound > 0 {
            self.inner_empty_rows = self.empty_rows;
        }
        if sound > 0 || self.possible_footer.len() > LONGEST_FOOTER {
            self.reject_footer()?;
        }
        Ok(())
    }

    pub(super) fn finish(mut self, notes: &mut Vec<String>) -> Result<(Vec<Track>, Collected)> {
        if self.tracks.is_empty() {
            self.reject_footer()?;
        }
        let are_steps = matches!(self.parser.roles.times, Times::RowNumbers);
        let lost_steps = if are_steps { self.inner_empty_rows } else { 0 };
        for (count, what) in [
            (self.footer_rows + self.possible_footer.len(), "at the end were taken for a footer"),
            (self.repeated_headers, "repeat the header"),
            (lost_steps, "are blank, where NA would be a missing step"),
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

    /// `places` are among `parsed.groups.rows`.
    fn add_rows(&mut self, key: &str, places: Range<usize>, parsed: &Parsed) -> Result<()> {
        let (roles, width, key) = (self.parser.roles, self.parser.width(), self.key_number(key));
        let indices = parsed.groups.rows[places.clone()].iter().map(|&index| index as usize);
        let rows = || indices.clone().map(|index| parsed.first_row.after(index));
        let values = &parsed.values[places.start * width..places.end * width];
        if let Times::Headers(times) = &roles.times {
            for (row, values) in rows().zip(values.chunks(width)) {
                let points =
                    times.iter().zip(values).map(|(&time, &value)| Point { time, value, row });
                self.tracks[key].extend(points);
            }
        } else {
            for (target, track) in self.tracks[key * width..][..width].iter_mut().enumerate() {
                let points = parsed.times[places.clone()].iter().zip(rows()).enumerate();
                track.extend(points.map(|(place, (&time, row))| Point {
                    time,
                    value: values[place * width + target],
                    row,
                }));
            }
        }
        if roles.covariates.is_empty() {
            return Ok(());
        }
        rows()
            .zip(indices.clone())
            .try_for_each(|(row, index)| self.keep_covariates(key, row, parsed, index))
    }

    fn keep_covariates(
        &mut self,
        key: usize,
        row: Row,
        parsed: &Parsed,
        index: usize,
    ) -> Result<()> {
        let kept = self.covariates.keep(key, row, &parsed.covariates, index);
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

    fn key_number(&mut self, key: &str) -> usize {
        // Many files run time by time through the same series.
        let next = self.last_key + 1;
        self.last_key = match self.keys.get_index(next) {
            Some(known) if Borrow::<str>::borrow(known) == key => next,
            _ => self.keys.get_index_of(key).unwrap_or_else(|| self.add_key(key)),
        };
        self.last_key
    }

    fn add_key(&mut self, key: &str) -> usize {
        let (targets, key_as_id) = (&self.parser.roles.targets, ItemId::new(key));
        for target in targets {
            let id = match (key, targets.len()) {
                ("", _) => ItemId::new(target),
                (_, 1) => key_as_id.clone(),
                _ => ItemId::new(&[key, target].join(ItemId::SEPARATOR)),
            };
            self.tracks.push(Track::new(id, self.keys.len()));
        }
        self.keys.insert_full(key_as_id).0
    }
}
