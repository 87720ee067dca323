//! Refuses or counts the rows that can't be used.

use super::formats::{Dataset, Row};
use crate::error::{Result, error};
use crate::panel::{BadRows, Reading};
use crate::time::Time;

const LISTED: usize = 10;
/// Skipping is offered as a cure only where at most one row in so many would go.
const FEW: usize = 10;

/// What is wrong with a row, and what would mend it.
pub(super) struct Fault {
    what: String,
    cure: &'static str,
}

impl Fault {
    pub(super) fn new(what: impl Into<String>, cure: &'static str) -> Self {
        Self { what: what.into(), cure }
    }
}

pub(super) struct BadRowLog<'a> {
    pub(super) dataset: &'a Dataset,
    policy: BadRows,
    listed: Vec<String>,
    count: usize,
    /// How many rows are bad among the next ones, and how many those are.
    expected: (usize, usize),
}

impl<'a> BadRowLog<'a> {
    pub(super) fn new(dataset: &'a Dataset, policy: BadRows) -> Self {
        Self { dataset, policy, listed: Vec::new(), count: 0, expected: (0, 0) }
    }

    /// Says that so many `bad` rows are about to be added, out of `rows`.
    pub(super) fn expect(&mut self, bad: usize, rows: usize) {
        self.expected = (bad, rows);
    }

    pub(super) fn add(&mut self, row: Row, Fault { what, cure }: &Fault) -> Result<()> {
        let ((bad, rows), place) = (self.expected, || self.dataset.place(row));
        match self.policy {
            BadRows::Skip if self.listed.len() < LISTED => {
                self.listed.push(format!("{}: {what}", place()))
            }
            BadRows::Skip => {}
            BadRows::Error if bad <= (rows / FEW).max(1) => {
                return Err(error!(
                    Data,
                    "{}: {what}; {cure}, or set data.bad_rows = \"skip\"",
                    place()
                ));
            }
            BadRows::Error => {
                return Err(error!(
                    Data,
                    "{}: {what}; {cure} ({bad} of {rows} rows are bad)",
                    place()
                ));
            }
        }
        self.count += 1;
        Ok(())
    }

    /// Adds the rows of `points`, whose times are at fault, out of `all` points.
    pub(super) fn add_points(
        &mut self,
        points: impl Iterator<Item = (Row, Time)>,
        all: usize,
        fault: impl Fn(Time) -> Fault,
    ) -> Result<()> {
        let mut points: Vec<(Row, Time)> = points.collect();
        points.sort_by_key(|&(row, _)| row);
        points.dedup_by_key(|(row, _)| *row);
        self.expect(points.len(), all);
        points.into_iter().try_for_each(|(row, time)| self.add(row, &fault(time)))
    }

    /// What was wrong with the first row that was skipped.
    pub(super) fn first(&self) -> Option<&String> {
        self.listed.first()
    }

    pub(super) fn report(self, reading: &mut Reading) {
        reading.skipped_rows = self.count;
        if self.count > 0 {
            let more = if self.count > LISTED {
                format!("\n  and {} more", self.count - LISTED)
            } else {
                String::new()
            };
            reading.warn(format!(
                "{} bad row(s) were skipped:\n  {}{more}",
                self.count,
                self.listed.join("\n  ")
            ));
        }
    }
}
