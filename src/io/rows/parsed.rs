//! Parses a slice a column at a time. It needs nothing from other slices, so many can go at once.

use super::Parser;
use super::faults::{Finding, lacks_id};
use super::groups::Groups;
use crate::io::cells::number::{self, Number};
use crate::io::coded::Keys;
use crate::io::columns::Times;
use crate::io::covariates::ParsedCovariates;
use crate::io::formats::{Column, Row, Slice};
use crate::panel::any_observed;
use crate::time::{Notation, Time};

/// A row is sound if nothing is the matter with it.
pub(super) struct Parsed {
    pub(super) first_row: Row,
    pub(super) len: usize,
    /// The rows that aren't sound, ascending.
    pub(super) findings: Vec<(usize, Finding)>,
    pub(super) groups: Groups,
    /// For each of `groups.rows`. Where no column holds times, the slice's sound rows are steps
    /// 1, 2, 3.
    pub(super) times: Vec<Time>,
    /// `[groups.rows, Parser::width]`.
    pub(super) values: Vec<f64>,
    pub(super) covariates: ParsedCovariates,
}

impl Parser<'_> {
    /// The values in a row: one for each value column or, where there are none, for each target.
    pub(super) fn width(&self) -> usize {
        self.roles.values.len().max(self.roles.targets.len())
    }

    pub(super) fn parse(&self, slice: &Slice) -> Parsed {
        let (roles, [ids, time_parts, values]) = (self.roles, self.by_role(&slice.columns));
        let mut is_sound = vec![true; slice.len];
        slice.overlong.iter().for_each(|&row| is_sound[row] = false);

        let keys = Keys::of(ids, slice.len);
        let lacking: Vec<bool> = keys.texts().map(|key| !ids.is_empty() && lacks_id(key)).collect();
        if lacking.contains(&true) {
            require(&mut is_sound, keys.codes.iter().map(|&code| !lacking[code as usize]));
        }
        let values = self.parse_values(values, &mut is_sound);
        let values_of = |row: usize| &values[row * self.width()..][..self.width()];
        let columns = self.covariate_places.iter().map(|&place| &slice.columns[place]);
        let covariates = ParsedCovariates::new(
            roles.covariates.iter().zip(columns),
            (roles.decimal, &self.missing),
            &mut is_sound,
        );
        // Among several columns, a blank line is no step.
        if time_parts.is_empty() && ids.is_empty() && slice.columns.len() != 1 {
            let mut is_filled = vec![false; slice.len];
            for column in self.by_role(&slice.columns)[2] {
                column.for_each(|row, cell| is_filled[row] |= !cell.is_blank());
            }
            require(&mut is_sound, is_filled.into_iter());
        }
        if let Times::Headers(_) = roles.times {
            self.headers_among_numbers(slice).for_each(|row| is_sound[row] = false);
        }
        let times = self.parse_times(time_parts, &mut is_sound);

        let unsound: Vec<usize> = (0..slice.len).filter(|&row| !is_sound[row]).collect();
        let findings = self
            .examine(slice, unsound, |row| times[row].is_some() || any_observed(values_of(row)));
        let groups = Groups::new(keys, &is_sound);
        let rows = || groups.rows.iter().map(|&row| row as usize);
        Parsed {
            first_row: Row(slice.first_row),
            len: slice.len,
            findings,
            times: rows().map(|row| times[row].unwrap_or(Time::step(0))).collect(),
            values: match self.width() {
                1 => rows().map(|row| values[row]).collect(),
                _ => rows().map(values_of).collect::<Vec<_>>().concat(),
            },
            groups,
            covariates,
        }
    }

    /// `[rows, width]`.
    fn parse_values(&self, columns: &[Column], is_sound: &mut [bool]) -> Vec<f64> {
        let (width, decimal) = (self.width(), self.roles.decimal);
        let mut values = vec![f64::NAN; is_sound.len() * width];
        for (place, column) in columns.iter().enumerate() {
            column.for_each(|row, cell| match number::read(cell, decimal, &self.missing) {
                Number::Value(value) => values[row * width + place] = value,
                Number::Missing => {}
                Number::Infinite | Number::Bad => is_sound[row] = false,
            });
        }
        values
    }

    /// Comes last, since only the sound rows count as steps.
    fn parse_times(&self, columns: &[Column], is_sound: &mut [bool]) -> Vec<Option<Time>> {
        let Times::Columns(_, reader) = &self.roles.times else {
            let mut steps = (1..).map(Time::step);
            return is_sound.iter().map(|&sound| if sound { steps.next() } else { None }).collect();
        };
        let mut times = reader.read_all(columns);
        require(is_sound, times.iter().map(Option::is_some));
        if self.times_are_utc {
            times.iter_mut().flatten().for_each(|time| time.notation = Notation::Offset(0));
        }
        times
    }
}

fn require(is_sound: &mut [bool], holds: impl Iterator<Item = bool>) {
    is_sound.iter_mut().zip(holds).for_each(|(sound, holds)| *sound &= holds);
}
