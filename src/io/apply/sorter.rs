//! Adds parsed rows to their series, in the file's order.

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::footer::UnsoundRows;
use super::parser::Parsed;
use crate::error::{Error, Result, error, list_some, quoted};
use crate::io::bad_rows::BadRowLog;
use crate::io::covariates::{Collected, CovariateRows};
use crate::io::detect::{ReadPlan, Times};
use crate::io::formats::Row;
use crate::io::grid::{Point, Track};
use crate::panel::{ItemId, Reading, Role};
use crate::time::Time;

pub(super) struct Sorter<'a, 'b> {
    plan: &'a ReadPlan,
    log: &'a mut BadRowLog<'b>,
    /// Each key has a track for each target, side by side.
    tracks: Vec<Track>,
    keys: IndexSet<ItemId, RandomState>,
    covariates: CovariateRows,
    unsound: UnsoundRows,
    sound_rows: i64,
    swallowing: Vec<Row>,
}

impl<'a, 'b> Sorter<'a, 'b> {
    pub(super) fn new(plan: &'a ReadPlan, log: &'a mut BadRowLog<'b>) -> Self {
        let (tracks, keys, unsound, swallowing) = Default::default();
        let covariates = CovariateRows::new(&plan.covariates);
        Self { plan, log, tracks, keys, covariates, unsound, sound_rows: 0, swallowing }
    }

    pub(super) fn add(&mut self, mut parsed: Parsed) -> Result<()> {
        let (first, width, steps_before) = (parsed.first_row, self.plan.width(), self.sound_rows);
        self.sound_rows += (parsed.times.len() - parsed.findings.len()) as i64;
        self.unsound.judge((first, parsed.times.len()), parsed.findings, self.log)?;
        self.swallowing.extend(parsed.swallowing.iter().map(|&index| first.after(index)));
        self.covariates.renumber(&mut parsed.covariates);
        let is_each_row_a_series =
            matches!(self.plan.times, Times::Headers(_)) && self.plan.ids.is_empty();
        // Each of the slice's keys is looked up only once.
        let mut numbers = vec![None; parsed.keys.texts.len()];
        for (index, (&time, &code)) in parsed.times.iter().zip(&parsed.keys.codes).enumerate() {
            let Some(mut time) = time else { continue };
            if self.plan.times.columns().is_empty() {
                time.local += steps_before;
            }
            let key = if is_each_row_a_series {
                self.key_number(&time.local.to_string())
            } else {
                *numbers[code].get_or_insert_with(|| self.key_number(&parsed.keys.texts[code]))
            };
            let row = first.after(index);
            self.add_values(key, (time, row), &parsed.values[index * width..][..width]);
            if !self.plan.covariates.is_empty() {
                let kept = self.covariates.keep(key, row, &parsed.covariates, index);
                kept.map_err(|(place, earlier)| self.not_static(place, [earlier, row]))?;
            }
        }
        Ok(())
    }

    #[inline]
    fn add_values(&mut self, key: usize, (time, row): (Time, Row), values: &[f64]) {
        // With one loop for all layouts, a grid's calendar arithmetic would be hoisted and done for every row.
        match &self.plan.times {
            Times::Headers(times) => {
                for (&time, &value) in times.iter().zip(values) {
                    self.tracks[key].push(Point { time, value, row });
                }
            }
            Times::Grid(.., months) => {
                for (&months, &value) in months.iter().zip(values) {
                    self.tracks[key].push(Point { time: time.plus_months(months), value, row });
                }
            }
            Times::Columns(..) | Times::RowNumbers => {
                for (track, &value) in self.tracks[key * values.len()..].iter_mut().zip(values) {
                    track.push(Point { time, value, row });
                }
            }
        }
    }

    fn key_number(&mut self, key: &str) -> usize {
        if let Some(known) = self.keys.get_index_of(key) {
            return known;
        }
        let (targets, key_as_id) = (&self.plan.targets, ItemId::new(key));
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

    fn not_static(&self, covariate: usize, [earlier, row]: [Row; 2]) -> Error {
        let (name, key) = (
            quoted(&self.plan.covariates[covariate].name),
            self.plan.covariates[covariate].role.key(),
        );
        if self.plan.covariates[covariate].role == Role::Group {
            let place = self.log.dataset.place(row);
            return error!(
                Data,
                "{place}: {name} changes within a series, so it can't name the series' group"
            );
        }
        error!(
            Data,
            "{}: {name} differs from row {} of the same series, but data.{key} says that it never changes; correct it, or list it in data.{}",
            self.log.dataset.place(row),
            earlier.number(),
            key.replace("static", "dynamic")
        )
    }

    pub(super) fn finish(mut self, reading: &mut Reading) -> Result<(Vec<Track>, Collected)> {
        if self.tracks.is_empty() {
            self.unsound.reject_footer(self.log)?;
        }
        reading.notes.extend(self.unsound.notes(matches!(self.plan.times, Times::RowNumbers)));
        if !self.swallowing.is_empty() {
            reading.warn(format!(
                "{}: a quoted cell runs over lines that look like rows, and those were not read; remove the quote if it is a stray one",
                list_some(self.swallowing.iter().map(|&row| self.log.dataset.place(row)))
            ));
        }
        Ok((self.tracks, self.covariates.finish()))
    }
}
