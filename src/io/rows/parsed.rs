//! Parses a slice a column at a time. It needs nothing from other slices, so many can go at once.

use super::Parser;
use crate::io::cells::number::{self, Number};
use crate::io::cells::{Cell, Texts};
use crate::io::columns::Times;
use crate::io::covariates::ParsedCovariates;
use crate::io::formats::{NESTED, Slice};
use crate::panel::ItemId;
use crate::time::{Notation, Time};

pub(super) struct Parsed {
    /// Whether each row has nothing wrong with it. The other fields hold only for those rows.
    pub(super) is_sound: Vec<bool>,
    /// Each row's ids, joined.
    pub(super) keys: Texts,
    /// Empty where no column holds times.
    pub(super) times: Vec<Option<Time>>,
    /// `[rows, width]`.
    values: Vec<f64>,
    /// One for each value column or, where there are none, for each target.
    width: usize,
    pub(super) covariates: ParsedCovariates,
}

impl Parsed {
    #[inline]
    pub(super) fn values(&self, row: usize) -> &[f64] {
        &self.values[row * self.width..][..self.width]
    }

    pub(super) fn has_number(&self, row: usize) -> bool {
        self.values(row).iter().any(|value| !value.is_nan())
    }

    pub(super) fn is_timed(&self, row: usize) -> bool {
        self.times.get(row).is_some_and(Option::is_some)
    }
}

pub(super) fn is_no_id(cell: &Cell<&str>) -> bool {
    matches!(cell, Cell::Blank | Cell::Text(NESTED))
}

impl Parser<'_> {
    pub(super) fn parse(&self, slice: &Slice) -> Parsed {
        let (roles, [ids, times, values]) = (self.roles, self.by_role(&slice.columns));
        let mut is_sound = vec![true; slice.len];
        slice.overlong.iter().for_each(|&row| is_sound[row] = false);

        let ids: Vec<_> = ids.iter().map(|column| column.cells()).collect();
        for cells in &ids {
            is_sound.iter_mut().zip(cells).for_each(|(sound, cell)| *sound &= !is_no_id(cell));
        }

        let mut times = match &roles.times {
            Times::Columns(_, reader) => reader.read_all(times),
            _ => Vec::new(),
        };
        is_sound.iter_mut().zip(&times).for_each(|(sound, time)| *sound &= time.is_some());
        if self.times_are_utc {
            times.iter_mut().flatten().for_each(|time| time.notation = Notation::Offset(0));
        }

        let width = values.len().max(roles.targets.len());
        let mut numbers = vec![f64::NAN; slice.len * width];
        for (place, column) in values.iter().enumerate() {
            column.for_each(|row, cell| match number::read(cell, roles.decimal, &self.missing) {
                Number::Value(value) => numbers[row * width + place] = value,
                Number::Missing => {}
                Number::Infinite | Number::Bad => is_sound[row] = false,
            });
        }

        let columns = self.covariate_places.iter().map(|&place| &slice.columns[place]);
        let covariates = ParsedCovariates::new(
            roles.covariates.iter().zip(columns),
            (roles.decimal, &self.missing),
            &mut is_sound,
        );
        let keys = Texts::joined(&ids, ItemId::SEPARATOR, slice.len);
        let mut parsed = Parsed { is_sound, keys, times, values: numbers, width, covariates };
        // Among several columns, only a number tells a step from a blank line.
        if parsed.times.is_empty() && ids.is_empty() && slice.columns.len() != 1 {
            for row in 0..slice.len {
                parsed.is_sound[row] &= parsed.has_number(row);
            }
        }
        parsed
    }
}
