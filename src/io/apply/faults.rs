//! Says what is the matter with a row that isn't sound.

use crate::error::quoted;
use crate::io::bad_rows::Fault;
use crate::io::cell::number::{self, Decimal, MissingValues, Number};
use crate::io::cell::{Cell, NESTED};
use crate::io::detect::ReadPlan;
use crate::io::formats::{Dataset, Flaw};
use crate::panel::ItemId;

pub(super) enum Finding {
    /// Nothing is lost with it.
    Empty,
    RepeatedHeader,
    /// It has neither a time nor a number: a footer, unless data follows.
    MaybeFooter(Fault),
    Bad(Fault),
}

pub(super) struct RowCells<'a> {
    pub(super) ids: &'a [Cell<&'a str>],
    pub(super) times: &'a [Cell<&'a str>],
    pub(super) values: &'a [Cell<&'a str>],
    pub(super) covariates: Vec<Cell<&'a str>>,
    pub(super) flaw: Option<Flaw>,
}

/// Whether a part of `key` is blank or unreadable.
pub(super) fn lacks_id(key: &str) -> bool {
    key.split(ItemId::SEPARATOR).any(|part| part.is_empty() || part == NESTED)
}

pub(super) struct Examiner<'a> {
    pub(super) dataset: &'a Dataset,
    pub(super) plan: &'a ReadPlan,
    pub(super) missing: MissingValues,
}

impl Examiner<'_> {
    /// `is_data` says whether the row has a time or a number.
    pub(super) fn examine(&self, row: &RowCells, is_data: bool) -> Finding {
        if [row.ids, row.times, row.values, &row.covariates].concat().iter().all(Cell::is_blank) {
            return Finding::Empty;
        }
        let time = self.plan.times.of_rows().zip(row.times.last());
        if time.is_some_and(|((_, reader), &cell)| reader.is_total(cell)) {
            return Finding::Empty;
        }
        let is_name =
            |(cell, &column): (&Cell<&str>, &usize)| cell.to_string() == self.dataset.names[column];
        let has_time_names =
            row.values.is_empty() && row.times.iter().zip(self.plan.times.columns()).any(is_name);
        if has_time_names || self.is_header(row.values.iter().copied()) {
            return Finding::RepeatedHeader;
        }
        let fault = match row.flaw {
            Some(Flaw::MoreCells) => Some(Fault::new(
                "it has more cells than the header",
                "put quotes around cells that hold the separator",
            )),
            Some(_) => Some(Fault::new(
                "it has fewer cells than the header",
                "write NA where a value is missing",
            )),
            None => self
                .time_fault(row.times)
                .or_else(|| self.number_fault(row))
                .or_else(|| self.id_fault(row.ids)),
        };
        fault.map_or(Finding::Empty, if is_data { Finding::Bad } else { Finding::MaybeFooter })
    }

    pub(super) fn is_header<'c>(&self, values: impl Iterator<Item = Cell<&'c str>>) -> bool {
        let names = self.plan.values.iter().map(|&column| &self.dataset.names[column]);
        names.len() > 0 && values.zip(names).all(|(cell, name)| cell.to_string() == *name)
    }

    fn name(&self, column: usize) -> String {
        quoted(&self.dataset.names[column])
    }

    fn time_fault(&self, cells: &[Cell<&str>]) -> Option<Fault> {
        let (columns, reader) = self.plan.times.of_rows()?;
        let place = reader.read(|place| cells[place]).err()?;
        let (cell, column) = (quoted(&cells[place].to_string()), self.name(columns[place]));
        let cure = match cells[place] {
            Cell::Blank => "fill it in, name a fuller column in data.timestamp",
            cell if cell.has_digits() => "correct it, describe the times in data.date_format",
            _ => "correct it, remove the row if it holds totals",
        };
        Some(Fault::new(
            format!("{cell} in column {column} is not {}", reader.expectation(place)),
            cure,
        ))
    }

    fn number_fault(&self, row: &RowCells) -> Option<Fault> {
        let (decimal, missing) = (self.plan.decimal, &self.missing);
        let values = (self.plan.values.iter().zip(row.values))
            .map(|(&column, &cell)| (column, cell, number::read(cell, decimal, missing)));
        let reals = (self.plan.covariates.iter().zip(&row.covariates))
            .filter(|(own, _)| !own.role.is_categorical())
            .map(|(own, &cell)| (own.column, cell, number::read_real(cell, decimal, missing)));
        let (column, cell, number) =
            values.chain(reals).find(|found| matches!(found.2, Number::Infinite | Number::Bad))?;

        let text = cell.to_string();
        let other_mark = if decimal == Decimal::Point { Decimal::Comma } else { Decimal::Point };
        let (what, cure) = match number {
            Number::Infinite => ("is infinite", "correct it, list it in data.missing_values"),
            _ if number::parse(&text, other_mark).is_some() => (
                "has another decimal mark than the rest",
                "correct it, name the mark in data.decimal",
            ),
            _ if cell.has_digits() => ("is not a number", "write the number alone"),
            _ => ("is not a number", "correct it, list it in data.missing_values"),
        };
        Some(Fault::new(format!("{} in column {} {what}", quoted(&text), self.name(column)), cure))
    }

    fn id_fault(&self, ids: &[Cell<&str>]) -> Option<Fault> {
        let place = ids.iter().position(|cell| lacks_id(&cell.to_string()))?;
        let column = self.name(self.plan.ids[place]);
        Some(Fault::new(format!("the id in column {column} is blank or unreadable"), "fill it in"))
    }
}
