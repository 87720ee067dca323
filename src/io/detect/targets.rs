//! Finds the columns to forecast, where no convention names one.

use super::named::{among_columns, listed};
use super::sample::Sample;
use crate::error::{Result, error};
use crate::io::cell::hints;
use crate::io::cell::kind::Kind;
use crate::io::formats::Dataset;
use crate::panel::{Duplicates, Reading};

pub(super) fn detect(
    dataset: &Dataset,
    sample: &Sample,
    free: &[usize],
    has_ids: bool,
    reading: &mut Reading,
) -> Result<Vec<usize>> {
    let name = |column: usize| hints::plain(&dataset.names[column]);
    let numbers_rows = |column: usize| {
        // Sorting or filtering leaves pandas' index in any order.
        let is_index = ["indexlevel0", "unnamed0", "column1"].contains(&&*name(column))
            && dataset.names.position("column_2").is_none()
            && sample.has_whole_numbers(column)
            && free.len() > 1;
        is_index || hints::may_number_rows(&dataset.names[column]) && sample.counts_rows(column)
    };
    let is_likely = |&column: &usize| hints::LIKELY_TARGETS.contains(&&*name(column));
    let is_summed = reading.config.duplicates == Duplicates::Sum;
    let (serial, numeric): (Vec<usize>, Vec<usize>) = (free.iter().copied())
        .filter(|&column| sample.kinds[column] == Kind::Number && !numbers_rows(column))
        .partition(|&column| {
            is_summed && !is_likely(&column) && holds_serial_numbers(dataset, sample, column)
        });
    let (likely, all) = (
        Vec::from_iter(numeric.iter().copied().filter(is_likely)),
        listed(dataset, numeric.clone()),
    );
    let counting = "to forecast the number of rows, set data.duplicates = \"count\"";
    match (numeric.len(), has_ids, &likely[..]) {
        (0, ..) if !serial.is_empty() => Err(error!(
            Data,
            "{}: {} seems to number receipts, so its sum would mean nothing; {counting}, or if it is a quantity, name it in data.target",
            dataset.label,
            listed(dataset, serial)
        )),
        (0, ..) => Err(among_columns(
            dataset,
            &format!("no column holds numbers to forecast; name one in data.target, or {counting}"),
        )),
        (1, ..) => Ok(numeric),
        (count, false, _) => {
            reading.warn(format!("each of {count} numeric columns was taken for a series: {all}; data.target can choose among them"));
            Ok(numeric)
        }
        (_, true, &[only]) => {
            reading.warn(format!("of the numeric columns {all}, {} was taken for the target; data.target can name another", listed(dataset, [only])));
            Ok(likely)
        }
        _ => Err(error!(
            Data,
            "{}: any of the columns {all} could be the target; name one or several in data.target",
            dataset.label
        )),
    }
}

/// Whether its numbers name purchases, and don't measure them.
fn holds_serial_numbers(dataset: &Dataset, sample: &Sample, column: usize) -> bool {
    /// No quantity rises so many times in a row, or falls.
    const LONG_RUN: usize = 20;
    /// A column called "order" may hold the quantity ordered, but then some are smaller than this.
    const LEAST_SERIAL: f64 = 100.0;
    let mut numbers = sample.numbers(column);
    numbers.dedup();
    let is_in_order = numbers.is_sorted() || numbers.iter().rev().is_sorted();
    let is_named = hints::names_a_receipt(&dataset.names[column]);
    let are_large = numbers.iter().all(|&number| number >= LEAST_SERIAL);
    sample.has_whole_numbers(column)
        && (is_in_order && numbers.len() > LONG_RUN || is_named && (is_in_order || are_large))
}
