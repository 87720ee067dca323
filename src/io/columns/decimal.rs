//! Decides whether a file's decimal mark is a point or a comma.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use crate::error::{Result, ensure, error, quoted};
use crate::io::cells::Cell;
use crate::io::cells::number::{self, Decimal};
use crate::io::formats::{Dataset, Row};
use crate::panel::{DataConfig, Reading};

/// Cells that only one mark can read settle the matter, once this many have been seen.
const ENOUGH: usize = 200;

#[derive(Default)]
struct Evidence {
    point: usize,
    comma: usize,
    /// A cell such as `1,234`, which both read, differently.
    ambiguous: Option<String>,
    /// Whether a number of four digits or more stands without grouping.
    has_ungrouped: bool,
    /// Whether a number of three digits has no mark, or one with three decimals has a currency.
    /// Either suggests that the mark in the others stands for thousands.
    suggests_thousands: bool,
}

impl Evidence {
    fn add(&mut self, cell: Cell<&str>) {
        let Cell::Text(text) = cell else { return };
        if !text.contains(['.', ',']) {
            let digits = text.bytes().filter(u8::is_ascii_digit).count();
            self.suggests_thousands |= digits == 3;
            self.has_ungrouped |= digits > 3;
            return;
        }
        match (number::parse(text, Decimal::Point), number::parse(text, Decimal::Comma)) {
            (Some(_), None) => self.point += 1,
            (None, Some(_)) => self.comma += 1,
            (Some(one), Some(other))
                if one != other && (self.ambiguous.is_none() || text.contains(',')) =>
            {
                self.suggests_thousands |= text.contains('€');
                self.ambiguous = Some(text.to_owned())
            }
            _ => {}
        }
    }
}

pub(super) fn detect(
    dataset: &Dataset,
    columns: &[usize],
    config: &DataConfig,
    reading: &mut Reading,
) -> Result<Decimal> {
    match config.decimal {
        Some('.') => return Ok(Decimal::Point),
        Some(',') => return Ok(Decimal::Comma),
        Some(other) => return Err(error!(Config, "data.decimal is {other:?}; use \".\" or \",\"")),
        None => {}
    }
    // Files with different separators may come from different countries.
    let mut marks = Vec::new();
    for separator in BTreeSet::from_iter(dataset.separators()) {
        marks.extend(of_files_with(separator, dataset, columns, reading)?);
    }
    marks.dedup();
    ensure!(
        marks.len() <= 1,
        Data,
        "{}: some files have a decimal point and others a decimal comma; export them all alike",
        dataset.label
    );
    Ok(marks.pop().unwrap_or(Decimal::Point))
}

/// `None` where no number has a mark.
fn of_files_with(
    separator: Option<u8>,
    dataset: &Dataset,
    columns: &[usize],
    reading: &mut Reading,
) -> Result<Option<Decimal>> {
    let (mut evidence, separators) = (Evidence::default(), dataset.separators());
    dataset.scan(columns, false, |slice| {
        if separators[Row(slice.first_row).file()] != separator {
            return Ok(ControlFlow::Continue(()));
        }
        let mut has_text = false;
        for column in &slice.columns {
            for cell in column.cells().into_iter().filter(|cell| matches!(cell, Cell::Text(_))) {
                has_text = true;
                if evidence.point + evidence.comma >= ENOUGH {
                    return Ok(ControlFlow::Break(()));
                }
                evidence.add(cell);
            }
        }
        // Between commas, a decimal comma would have to be quoted; that would show by now.
        let is_plain = separator == Some(b',')
            && !evidence.ambiguous.as_ref().is_some_and(|text| text.contains(','));
        let is_typed = separator.is_none() && !has_text && evidence.ambiguous.is_none();
        Ok(if is_plain || is_typed { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;

    if evidence.comma > evidence.point {
        reading.notes.push("numbers have a decimal comma".to_owned());
        return Ok(Some(Decimal::Comma));
    }
    let Some(example) = evidence.ambiguous.filter(|_| evidence.point == 0) else {
        return Ok((evidence.point > 0).then_some(Decimal::Point));
    };
    let (has_comma, shown) = (example.contains(','), quoted(&example));
    match separator {
        _ if !has_comma && evidence.has_ungrouped => Ok(Some(Decimal::Point)),
        _ if !has_comma && separator != Some(b';') && !evidence.suggests_thousands => {
            reading.notes.push(format!(
                "the point in {shown} was taken to mark decimals; data.decimal can say otherwise"
            ));
            Ok(Some(Decimal::Point))
        }
        Some(b',') if !evidence.has_ungrouped => {
            reading.warnings.push(format!("the comma in {shown} was taken to mark thousands; if it marks decimals, set data.decimal = \",\""));
            Ok(Some(Decimal::Point))
        }
        _ => Err(error!(
            Data,
            "{}: the mark in numbers such as {shown} could stand for decimals or for thousands, and no other \
             number tells; set data.decimal to \".\" or \",\"",
            dataset.label
        )),
    }
}
