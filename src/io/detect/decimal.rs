//! Decides whether a file's decimal mark is a point or a comma.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use crate::error::{Result, ensure, error, quoted};
use crate::io::cell::Cell;
use crate::io::cell::number::{self, Decimal};
use crate::io::formats::{Dataset, Row, Slice};
use crate::panel::Reading;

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
    /// A number with a remark's mark after it.
    flagged: Option<String>,
}

impl Evidence {
    /// From the files that have this `separator`, as far as it takes.
    fn of(dataset: &Dataset, columns: &[usize], separator: Option<u8>) -> Result<Self> {
        let (mut evidence, separators) = (Self::default(), dataset.separators());
        dataset.scan(columns, std::convert::identity, |slice: Slice| {
            if separators[Row(slice.first_row).file()] != separator {
                return Ok(ControlFlow::Continue(()));
            }
            let mut has_text = false;
            for cell in slice.cells().into_iter().flatten() {
                if evidence.point + evidence.comma >= ENOUGH {
                    return Ok(ControlFlow::Break(()));
                } else if let Cell::Text(text) = cell {
                    has_text = true;
                    evidence.add(text);
                }
            }
            // Between commas, a decimal comma would have to be quoted; that would show by now.
            let has_no_comma = !evidence.ambiguous.as_ref().is_some_and(|text| text.contains(','));
            let is_typed = separator.is_none() && !has_text && evidence.ambiguous.is_none();
            let is_settled = is_typed || separator == Some(b',') && has_no_comma;
            Ok(if is_settled { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(evidence)
    }

    fn add(&mut self, text: &str) {
        if !text.ends_with(|c: char| c.is_ascii_digit())
            && number::without_flag(text) != text
            && Cell::Text(text).has_digits()
        {
            self.flagged.get_or_insert_with(|| text.to_owned());
        }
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
    reading: &mut Reading,
) -> Result<Decimal> {
    match reading.config.decimal {
        Some('.') => return Ok(Decimal::Point),
        Some(',') => return Ok(Decimal::Comma),
        Some(other) => return Err(error!(Config, "data.decimal is {other:?}; use \".\" or \",\"")),
        None if columns.iter().all(|&column| dataset.holds_numbers(column)) => {
            return Ok(Decimal::Point);
        }
        None => {}
    }
    // Files with different separators may come from different countries.
    let mut marks = Vec::new();
    for separator in BTreeSet::from_iter(dataset.separators()) {
        let evidence = Evidence::of(dataset, columns, separator)?;
        if let Some(example) = &evidence.flagged {
            reading
                .notes
                .push(format!("flags after numbers, as in {}, were left out", quoted(example)));
        }
        marks.extend(
            decide(evidence, separator, reading).map_err(|error| error.at(&dataset.label))?,
        );
    }
    marks.dedup();
    ensure!(
        marks.len() <= 1,
        Data,
        "{}: some files have a decimal point and others a decimal comma; export them all alike",
        dataset.label
    );
    let Some(mark) = marks.pop() else { return Ok(Decimal::Point) };
    reading.config.conventions.decimal = Some(if mark == Decimal::Comma { ',' } else { '.' });
    Ok(mark)
}

/// `None` where no number has a mark.
fn decide(
    evidence: Evidence,
    separator: Option<u8>,
    reading: &mut Reading,
) -> Result<Option<Decimal>> {
    if evidence.comma > evidence.point {
        reading.notes.push("numbers have a decimal comma".to_owned());
        return Ok(Some(Decimal::Comma));
    }
    let Some(example) = evidence.ambiguous.filter(|_| evidence.point == 0) else {
        return Ok((evidence.point > 0).then_some(Decimal::Point));
    };
    let (has_comma, shown) = (example.contains(','), quoted(&example));
    if let Some(mark) = reading.config.conventions.decimal {
        reading.notes.push(format!(
            "{shown} was read with {mark:?} for the decimal mark, as the training data was"
        ));
        return Ok(Some(if mark == ',' { Decimal::Comma } else { Decimal::Point }));
    }
    match separator {
        _ if !has_comma && evidence.has_ungrouped => Ok(Some(Decimal::Point)),
        _ if !has_comma && separator != Some(b';') && !evidence.suggests_thousands => {
            reading.notes.push(format!(
                "the point in {shown} was taken to mark decimals; data.decimal can say otherwise"
            ));
            Ok(Some(Decimal::Point))
        }
        Some(b',') if !evidence.has_ungrouped => {
            reading.warn(format!("the comma in {shown} was taken to mark thousands; if it marks decimals, set data.decimal = \",\""));
            Ok(Some(Decimal::Point))
        }
        _ => Err(error!(
            Data,
            "the mark in numbers such as {shown} could stand for decimals or for thousands, and no other \
             number tells; set data.decimal to \".\" or \",\""
        )),
    }
}
