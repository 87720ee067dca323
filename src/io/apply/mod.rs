//! Parses every row by the plan, and sorts its values into their series.

mod faults;
mod footer;
mod parser;
mod sorter;

use std::ops::ControlFlow;

use parser::Parser;
use sorter::Sorter;

use super::bad_rows::BadRowLog;
use super::covariates::Collected;
use super::detect::ReadPlan;
use super::grid::Track;
use crate::error::Result;
use crate::panel::Reading;

/// Gives the series in order of first appearance.
pub(super) fn apply(
    plan: &ReadPlan,
    log: &mut BadRowLog,
    reading: &mut Reading,
) -> Result<(Vec<Track>, Collected)> {
    let dataset = log.dataset;
    let (parser, mut sorter) =
        (Parser::new(dataset, plan, &reading.config), Sorter::new(plan, log));
    let add = |parsed| sorter.add(parsed).map(ControlFlow::Continue);
    dataset.scan(&parser.columns, |slice| parser.parse(&slice), add)?;
    sorter.finish(reading)
}
