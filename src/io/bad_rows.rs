//! Refuses or counts the rows that can't be used.

use super::formats::{Dataset, Row};
use crate::error::{Result, error};
use crate::panel::{BadRows, Reading};

const LISTED: usize = 10;

pub(super) struct BadRowLog<'a> {
    pub(super) dataset: &'a Dataset,
    policy: BadRows,
    listed: Vec<String>,
    count: usize,
}

impl<'a> BadRowLog<'a> {
    pub(super) fn new(dataset: &'a Dataset, policy: BadRows) -> Self {
        Self { dataset, policy, listed: Vec::new(), count: 0 }
    }

    /// `cure` is what would make the row good.
    pub(super) fn add(&mut self, row: Row, fault: &str, cure: &str) -> Result<()> {
        if self.policy == BadRows::Error {
            return Err(error!(
                Data,
                "{}: {fault}; {cure}, or set data.bad_rows = \"skip\"",
                self.dataset.place(row)
            ));
        }
        self.count += 1;
        if self.listed.len() < LISTED {
            self.listed.push(format!("{}: {fault}", self.dataset.place(row)));
        }
        Ok(())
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
            reading.warnings.push(format!(
                "{} bad row(s) were skipped:\n  {}{more}",
                self.count,
                self.listed.join("\n  ")
            ));
        }
    }
}
