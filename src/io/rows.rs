//! Parses every row, and sorts its values into their series.

use std::collections::HashMap;
use std::ops::ControlFlow;

use super::bad_rows::BadRowLog;
use super::cells::Cell;
use super::cells::number::{self, Decimal, MissingValues, Number};
use super::cells::numeric_time::NumericTime;
use super::columns::{self, DateStyle, Roles, Times};
use super::covariates::{Collected, CovariateRows};
use super::formats::{Dataset, NESTED, Row, Slice};
use super::grid::Track;
use crate::error::{Result, error, quoted};
use crate::panel::{DataConfig, ItemId, Reading};
use crate::time::{Notation, Time};

type Columns<'a> = [Vec<Cell<&'a str>>];

/// A column, its cell, and what that holds in place of a finite number.
type BadCell<'a> = (usize, Cell<&'a str>, Number);

/// What is wrong with a row, and what would mend it.
struct Fault(String, String);

struct Sorter<'a, 'b> {
    dataset: &'a Dataset,
    roles: &'a Roles,
    missing: MissingValues,
    log: &'a mut BadRowLog<'b>,
    /// Numbers since 1970 are instants, which a time zone must not shift.
    times_are_utc: bool,
    /// Each key has a track for each target, side by side.
    tracks: Vec<Track>,
    keys: Vec<Box<str>>,
    key_numbers: HashMap<Box<str>, usize>,
    last_key: usize,
    key: String,
    /// One for each value column or, where there are none, for each target.
    values: Vec<f64>,
    covariates: CovariateRows,
    /// Each covariate's place among the columns that are read.
    covariate_places: Vec<usize>,
    /// Rows with neither a time nor a number: a footer, unless data follows.
    possible_footer: Vec<(Row, Fault)>,
    rows: i64,
    repeated_headers: usize,
}

/// Gives the series in order of first appearance.
pub(super) fn collect(
    dataset: &Dataset,
    roles: &Roles,
    config: &DataConfig,
    log: &mut BadRowLog,
    reading: &mut Reading,
) -> Result<(Vec<Track>, Collected)> {
    let mut wanted = [&roles.ids, roles.time_columns(), &roles.values].concat();
    // An id or a part of the time may be a covariate too.
    let mut place = |column: usize| {
        wanted.iter().position(|&other| other == column).unwrap_or_else(|| {
            wanted.push(column);
            wanted.len() - 1
        })
    };
    let covariate_places = roles.covariates.iter().map(|own| place(own.column)).collect();
    let is_epoch = matches!(&roles.times, Times::Columns(_, reader) if matches!(reader.style, DateStyle::Numeric(NumericTime::Epoch(_))));
    let mut sorter = Sorter {
        dataset,
        roles,
        missing: MissingValues::new(&config.missing_values),
        log,
        times_are_utc: is_epoch && config.timezone.is_some(),
        tracks: Vec::new(),
        keys: Vec::new(),
        key_numbers: HashMap::new(),
        last_key: 0,
        key: String::new(),
        values: vec![f64::NAN; roles.values.len().max(roles.targets.len())],
        covariates: CovariateRows::new(&roles.covariates, roles.decimal),
        covariate_places,
        possible_footer: Vec::new(),
        rows: 0,
        repeated_headers: 0,
    };
    let mut footer_rows = 0;
    dataset.scan(&wanted, false, |slice| {
        if sorter
            .possible_footer
            .last()
            .is_some_and(|(row, _)| row.file() != Row(slice.first_row).file())
        {
            footer_rows += std::mem::take(&mut sorter.possible_footer).len();
        }
        sorter.add_slice(slice).map(ControlFlow::Continue)
    })?;
    if sorter.tracks.is_empty() {
        sorter.reject_footer()?;
    }
    footer_rows += sorter.possible_footer.len();
    for (count, what) in [
        (footer_rows, "at the end were taken for a footer"),
        (sorter.repeated_headers, "repeat the header"),
    ] {
        if count > 0 {
            reading.notes.push(format!("{count} row(s) {what}, and were left out"));
        }
    }
    Ok((sorter.tracks, sorter.covariates.finish()))
}

impl Sorter<'_, '_> {
    fn add_slice(&mut self, slice: &Slice) -> Result<()> {
        let cells: Vec<_> = slice.columns.iter().map(|column| column.cells()).collect();
        let (ids, rest) = cells.split_at(self.roles.ids.len());
        let (times, rest) = rest.split_at(self.roles.time_columns().len());
        let values = &rest[..self.roles.values.len()];
        for index in 0..slice.len {
            let row = Row(slice.first_row + index as u64);
            let is_overlong = slice.overlong.binary_search(&index).is_ok();
            let time = self.time(times, index);
            let bad_value = self
                .read_values(values, index)
                .and_then(|()| self.read_covariates(&cells, index))
                .err();
            let blank_id = ids
                .iter()
                .position(|cells| matches!(cells[index], Cell::Blank | Cell::Text(NESTED)));
            let has_number = || self.values.iter().any(|value| !value.is_nan());
            let is_timed = time.is_ok() && !times.is_empty();
            let fault = match (time, bad_value, blank_id) {
                (Ok(time), None, None)
                    if !is_overlong
                        && (is_timed || has_number() || !ids.is_empty() || cells.len() == 1) =>
                {
                    if !self.possible_footer.is_empty() {
                        self.reject_footer()?;
                    }
                    self.add_row(row, time, ids, index);
                    self.keep_covariates(row)?;
                    continue;
                }
                _ if cells.iter().all(|cells| cells[index].is_blank()) => continue,
                _ if !values.is_empty()
                    && values.iter().zip(&self.roles.values).all(|(cells, &column)| {
                        cells[index].to_string() == self.dataset.names[column]
                    }) =>
                {
                    self.repeated_headers += 1;
                    continue;
                }
                _ if is_overlong => Fault(
                    "it has more cells than the header".to_owned(),
                    "put quotes around cells that hold the separator".to_owned(),
                ),
                (Err(place), ..) => self.time_fault(place, times[place][index]),
                (_, Some((column, cell, number)), _) => self.value_fault(column, cell, number),
                (.., Some(place)) => Fault(
                    format!(
                        "the id in column {} is blank or unreadable",
                        self.name(self.roles.ids[place])
                    ),
                    "fill it in".to_owned(),
                ),
                (Ok(_), None, None) => continue,
            };
            if is_timed || has_number() {
                self.reject_footer()?;
                self.log.add(row, &fault.0, &fault.1)?;
            } else {
                self.possible_footer.push((row, fault));
                // No footer is this long.
                if self.possible_footer.len() > 1000 {
                    self.reject_footer()?;
                }
            }
        }
        Ok(())
    }

    fn reject_footer(&mut self) -> Result<()> {
        self.possible_footer
            .drain(..)
            .try_for_each(|(row, fault)| self.log.add(row, &fault.0, &fault.1))
    }

    #[inline]
    fn time(&self, cells: &Columns, index: usize) -> Result<Time, usize> {
        let Times::Columns(_, reader) = &self.roles.times else {
            return Ok(columns::step(self.rows + 1));
        };
        let time = reader.read(|place| cells[place][index])?;
        Ok(if self.times_are_utc { Time { notation: Notation::Offset(0), ..time } } else { time })
    }

    /// Fills `values`. An error is the first cell that is neither a finite number nor missing.
    #[inline]
    fn read_values<'c>(&mut self, cells: &Columns<'c>, index: usize) -> Result<(), BadCell<'c>> {
        let mut outcome = Ok(());
        for (place, (value, cells)) in self.values.iter_mut().zip(cells).enumerate() {
            *value = match number::read(cells[index], self.roles.decimal, &self.missing) {
                Number::Value(value) => value,
                Number::Missing => f64::NAN,
                bad => {
                    outcome = outcome.and(Err((self.roles.values[place], cells[index], bad)));
                    f64::NAN
                }
            };
        }
        outcome
    }

    #[inline]
    fn read_covariates<'c>(
        &mut self,
        cells: &Columns<'c>,
        index: usize,
    ) -> Result<(), BadCell<'c>> {
        let cell = |place: usize| cells[self.covariate_places[place]][index];
        let bad_cell = |(place, number): (usize, Number)| {
            (self.roles.covariates[place].column, cell(place), number)
        };
        self.covariates.parse(cell, &self.missing).map_err(bad_cell)
    }

    #[inline]
    fn keep_covariates(&mut self, row: Row) -> Result<()> {
        if self.covariate_places.is_empty() {
            return Ok(());
        }
        self.covariates.keep(self.last_key, row).map_err(|(place, earlier)| {
            let covariate = &self.roles.covariates[place];
            error!(
                Data,
                "{}: {} differs from row {} of the same series, but data.{key} says that it never changes; correct it, or list it in data.{}",
                self.dataset.place(row),
                quoted(&covariate.name),
                earlier.number(),
                covariate.role.key().replace("static", "dynamic"),
                key = covariate.role.key()
            )
        })
    }

    #[inline]
    fn add_row(&mut self, row: Row, time: Time, ids: &Columns, index: usize) {
        self.rows += 1;
        if let Times::Headers(times) = &self.roles.times {
            let track = self.first_track(ids, index, 1);
            times
                .iter()
                .zip(&self.values)
                .for_each(|(&time, &value)| self.tracks[track].push(time, value, row));
        } else {
            let first = self.first_track(ids, index, self.values.len());
            self.tracks[first..]
                .iter_mut()
                .zip(&self.values)
                .for_each(|(track, &value)| track.push(time, value, row));
        }
    }

    #[inline]
    fn first_track(&mut self, ids: &Columns, index: usize, per_key: usize) -> usize {
        let is_row_per_series = matches!(self.roles.times, Times::Headers(_));
        self.key.clear();
        for (place, cells) in ids.iter().enumerate() {
            self.key.push_str(if place > 0 { ItemId::SEPARATOR } else { "" });
            cells[index].append_to(&mut self.key);
        }
        if ids.is_empty() && is_row_per_series {
            self.key = self.rows.to_string();
        }
        // Most files run series by series, or time by time through the same series.
        let likely = [self.last_key, self.last_key + 1]
            .into_iter()
            .find(|&number| self.keys.get(number).is_some_and(|key| **key == *self.key));
        self.last_key = likely
            .or_else(|| self.key_numbers.get(&*self.key).copied())
            .unwrap_or_else(|| self.add_key(per_key));
        self.last_key * per_key
    }

    #[cold]
    fn add_key(&mut self, per_key: usize) -> usize {
        for target in &self.roles.targets {
            let (key, target) = (&*self.key, &**target);
            let id = match (key, per_key) {
                ("", _) => ItemId::new(target),
                (_, 1) => ItemId::new(key),
                _ => ItemId::new(&[key, target].join(ItemId::SEPARATOR)),
            };
            self.tracks.push(Track::new(id, self.keys.len()));
        }
        self.key_numbers.insert(self.key.as_str().into(), self.keys.len());
        self.keys.push(self.key.as_str().into());
        self.keys.len() - 1
    }

    fn name(&self, column: usize) -> String {
        quoted(&self.dataset.names[column])
    }

    fn time_fault(&self, place: usize, cell: Cell<&str>) -> Fault {
        let column = self.name(self.roles.time_columns()[place]);
        let expected = match &self.roles.times {
            Times::Columns(_, reader) if place == 0 => reader.style.expectation(),
            _ => "a part of a time".to_owned(),
        };
        let fault = format!("{} in column {column} is not {expected}", quoted(&cell.to_string()));
        Fault(fault, "correct it, describe the times in data.date_format".to_owned())
    }

    fn value_fault(&self, column: usize, cell: Cell<&str>, number: Number) -> Fault {
        let text = cell.to_string();
        let other_mark =
            if self.roles.decimal == Decimal::Point { Decimal::Comma } else { Decimal::Point };
        let (what, cure) = match number {
            Number::Infinite => ("is infinite", "correct it, list it in data.missing_values"),
            _ if number::parse(&text, other_mark).is_some() => (
                "has another decimal mark than the rest",
                "correct it, name the mark in data.decimal",
            ),
            _ => ("is not a number", "correct it, list it in data.missing_values"),
        };
        Fault(format!("{} in column {} {what}", quoted(&text), self.name(column)), cure.to_owned())
    }
}
