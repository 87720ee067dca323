//! Parses a slice a column at a time. It needs nothing from other slices, so many can go at once.

use indexmap::IndexSet;

use super::faults::{Examiner, Finding, RowCells, lacks_id};
use crate::io::cell::Cell;
use crate::io::cell::number::{self, MissingValues, Number};
use crate::io::covariates::ParsedCovariates;
use crate::io::detect::{ReadPlan, Times};
use crate::io::formats::{Dataset, Flaw, Row, Slice};
use crate::io::keys::Keys;
use crate::panel::{DataConfig, Duplicates, any_observed};
use crate::time::Time;

/// A row is sound if nothing is the matter with it.
pub(super) struct Parsed {
    pub(super) first_row: Row,
    pub(super) keys: Keys,
    /// `None` for a row that isn't sound. Where no column holds times, the slice's sound rows are
    /// steps 1, 2, 3.
    pub(super) times: Vec<Option<Time>>,
    /// `[rows, width]`: one for each column of values or, where there are none, for each target.
    pub(super) values: Vec<f64>,
    pub(super) covariates: ParsedCovariates,
    /// The rows that aren't sound, ascending.
    pub(super) findings: Vec<(usize, Finding)>,
    /// The rows in which a quoted cell seems to have swallowed others.
    pub(super) swallowing: Vec<usize>,
}

pub(super) struct Parser<'a> {
    examiner: Examiner<'a>,
    plan: &'a ReadPlan,
    /// The ids, the parts of the time, the values, and the covariates that are none of those.
    pub(super) columns: Vec<usize>,
    /// Each covariate's place among `columns`.
    covariate_places: Vec<usize>,
    /// The value of a row where no column holds one.
    implied_value: f64,
    has_blank_ids: bool,
}

fn require(is_sound: &mut [bool], holds: impl Fn(usize) -> bool) {
    is_sound.iter_mut().enumerate().for_each(|(row, sound)| *sound &= holds(row));
}

impl<'a> Parser<'a> {
    pub(super) fn new(dataset: &'a Dataset, plan: &'a ReadPlan, config: &DataConfig) -> Self {
        let mut columns: IndexSet<usize> =
            [&plan.ids, plan.times.columns(), &plan.values].concat().into_iter().collect();
        let covariate_places =
            plan.covariates.iter().map(|own| columns.insert_full(own.column).0).collect();
        let is_counted = config.duplicates == Duplicates::Count && !config.is_future;
        Self {
            examiner: Examiner { dataset, plan, missing: MissingValues::of(config) },
            plan,
            columns: columns.into_iter().collect(),
            covariate_places,
            implied_value: if is_counted { 1.0 } else { f64::NAN },
            has_blank_ids: config.has_blank_ids,
        }
    }

    /// The ids, the parts of the time and the values, among `columns`.
    fn by_role<'c, T>(&self, columns: &'c [T]) -> [&'c [T]; 3] {
        let (ids, rest) = columns.split_at(self.plan.ids.len());
        let (times, rest) = rest.split_at(self.plan.times.columns().len());
        [ids, times, &rest[..self.plan.values.len()]]
    }

    pub(super) fn parse(&self, slice: &Slice) -> Parsed {
        let (plan, cells, mut flaws) = (self.plan, slice.cells(), vec![None; slice.len]);
        let [ids, time_parts, value_cells] = self.by_role(&cells);
        let (swallowing, misshapen): (Vec<_>, Vec<_>) =
            slice.flaws.iter().partition(|own| own.1 == Flaw::SwallowsRows);
        misshapen.into_iter().for_each(|(row, flaw)| flaws[row] = Some(flaw));

        let keys = Keys::of(ids, slice.len);
        let has_id: Vec<bool> = keys
            .texts
            .iter()
            .map(|key| ids.is_empty() || self.has_blank_ids || !lacks_id(key))
            .collect();
        let mut is_sound: Vec<bool> =
            (0..slice.len).map(|row| flaws[row].is_none() && has_id[keys.codes[row]]).collect();
        let values = self.parse_values(value_cells, &mut is_sound);
        let covariates = self.covariate_places.iter().map(|&place| &cells[place]);
        let covariates = plan.covariates.iter().zip(covariates);
        let covariates = ParsedCovariates::new(
            covariates,
            (plan.decimal, &self.examiner.missing),
            &mut is_sound,
        );
        // Among several columns, a blank line is no step.
        if time_parts.is_empty() && ids.is_empty() && cells.len() != 1 {
            require(&mut is_sound, |row| value_cells.iter().any(|own| !own[row].is_blank()));
        }
        // A repeated header of years would pass for a series.
        if let Times::Headers(_) = plan.times {
            require(&mut is_sound, |row| {
                !self.examiner.is_header(value_cells.iter().map(|own| own[row]))
            });
        }
        let mut times = self.parse_times(time_parts, &is_sound);

        let (width, mut findings) = (plan.width(), Vec::new());
        for (row, time) in
            times.iter_mut().enumerate().filter(|(row, time)| !is_sound[*row] || time.is_none())
        {
            let own: Vec<Cell<&str>> = cells.iter().map(|column| column[row]).collect();
            let ([ids, times, value_cells], flaw) = (self.by_role(&own), flaws[row]);
            let covariates = self.covariate_places.iter().map(|&place| own[place]).collect();
            let has_number =
                !value_cells.is_empty() && any_observed(&values[row * width..][..width]);
            let row_cells = RowCells { ids, times, values: value_cells, covariates, flaw };
            findings.push((
                row,
                self.examiner.examine(&row_cells, time.take().is_some() || has_number),
            ));
        }
        let swallowing = swallowing.into_iter().map(|(row, _)| row).collect();
        Parsed {
            first_row: Row(slice.first_row),
            keys,
            times,
            values,
            covariates,
            findings,
            swallowing,
        }
    }

    /// `[rows, width]`.
    fn parse_values(&self, columns: &[Vec<Cell<&str>>], is_sound: &mut [bool]) -> Vec<f64> {
        let (width, decimal) = (self.plan.width(), self.plan.decimal);
        let mut values = vec![self.implied_value; is_sound.len() * width];
        for (place, cells) in columns.iter().enumerate() {
            for (row, &cell) in cells.iter().enumerate() {
                match number::read(cell, decimal, &self.examiner.missing) {
                    Number::Value(value) => values[row * width + place] = value,
                    Number::Missing => {}
                    Number::Infinite | Number::Bad => is_sound[row] = false,
                }
            }
        }
        values
    }

    fn parse_times(&self, columns: &[Vec<Cell<&str>>], is_sound: &[bool]) -> Vec<Option<Time>> {
        if let Some((_, reader)) = self.plan.times.of_rows() {
            return reader.read_all(columns);
        }
        let mut steps = (1..).map(Time::step);
        is_sound.iter().map(|&sound| if sound { steps.next() } else { None }).collect()
    }
}
