//! Parses every row, and sorts its values into their series.

mod faults;
mod groups;
mod parsed;
mod sorter;

use std::ops::ControlFlow;

use sorter::Sorter;

use super::bad_rows::BadRowLog;
use super::cells::number::MissingValues;
use super::cells::numeric_time::NumericTime;
use super::columns::{DateStyle, Roles, Times};
use super::covariates::Collected;
use super::formats::Dataset;
use super::grid::Track;
use crate::error::Result;
use crate::panel::{DataConfig, Reading};

/// What is known before the first row.
struct Parser<'a> {
    dataset: &'a Dataset,
    roles: &'a Roles,
    missing: MissingValues,
    /// Numbers since 1970 are instants, which a time zone must not shift.
    times_are_utc: bool,
    /// Each covariate's place among the columns that are read.
    covariate_places: Vec<usize>,
}

impl Parser<'_> {
    /// The ids, the parts of the time and the values, among the columns that are read.
    fn by_role<'c, T>(&self, columns: &'c [T]) -> [&'c [T]; 3] {
        let (ids, rest) = columns.split_at(self.roles.ids.len());
        let (times, rest) = rest.split_at(self.roles.time_columns().len());
        [ids, times, &rest[..self.roles.values.len()]]
    }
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
    let is_epoch = matches!(&roles.times, Times::Columns(_, reader) if matches!(reader.style, DateStyle::Numeric(NumericTime::Epoch(_))));
    let parser = Parser {
        dataset,
        roles,
        missing: MissingValues::new(&config.missing_values),
        times_are_utc: is_epoch && config.timezone.is_some(),
        covariate_places: roles.covariates.iter().map(|own| place(own.column)).collect(),
    };
    let mut sorter = Sorter::new(&parser, log);
    dataset.scan_in_parallel(
        &wanted,
        |slice| parser.parse(&slice),
        |parsed| sorter.add(parsed).map(ControlFlow::Continue),
    )?;
    sorter.finish(&mut reading.notes)
}
