//! Says what is the matter with a row that isn't sound.

use super::Parser;
use crate::error::quoted;
use crate::io::cells::Cell;
use crate::io::cells::number::{self, Decimal, Number};
use crate::io::columns::Times;
use crate::io::covariates::read_real;
use crate::io::formats::{NESTED, Slice};
use crate::panel::ItemId;

/// What is wrong with a row, and what would mend it.
pub(super) struct Fault(pub(super) String, pub(super) String);

pub(super) enum Finding {
    /// Nothing is lost with it.
    Empty,
    RepeatedHeader,
    /// It has neither a time nor a number: a footer, unless data follows.
    MaybeFooter(Fault),
    Bad(Fault),
}

/// Whether a part of `key` is blank or unreadable.
pub(super) fn lacks_id(key: &str) -> bool {
    key.split(ItemId::SEPARATOR).any(|part| part.is_empty() || part == NESTED)
}

impl Parser<'_> {
    /// `is_data` says whether a row has a time or a number.
    pub(super) fn examine(
        &self,
        slice: &Slice,
        rows: Vec<usize>,
        is_data: impl Fn(usize) -> bool,
    ) -> Vec<(usize, Finding)> {
        let columns: Vec<_> = slice.columns.iter().map(|column| column.cells_at(&rows)).collect();
        let examine = |(place, row): (usize, usize)| {
            let cells: Vec<_> = columns.iter().map(|cells| cells[place]).collect();
            let finding = if cells.iter().all(Cell::is_blank) {
                Finding::Empty
            } else if self.is_header(&cells) {
                Finding::RepeatedHeader
            } else {
                let fault = self.fault(&cells, slice.overlong.binary_search(&row).is_ok());
                fault.map_or(
                    Finding::Empty,
                    if is_data(row) { Finding::Bad } else { Finding::MaybeFooter },
                )
            };
            (row, finding)
        };
        rows.into_iter().enumerate().map(examine).collect()
    }

    /// A repeated header of years would pass for a series.
    pub(super) fn headers_among_numbers(&self, slice: &Slice) -> impl Iterator<Item = usize> {
        let mut rows: Vec<usize> = (0..slice.len).collect();
        for (column, &named) in self.by_role(&slice.columns)[2].iter().zip(&self.roles.values) {
            let mut cells = column.cells_at(&rows).into_iter();
            rows.retain(|_| {
                cells.next().is_some_and(|cell| cell.to_string() == self.dataset.names[named])
            });
        }
        rows.into_iter()
    }

    fn is_header(&self, cells: &[Cell<&str>]) -> bool {
        let [.., values] = self.by_role(cells);
        let names = self.roles.values.iter().map(|&column| &self.dataset.names[column]);
        !values.is_empty() && values.iter().zip(names).all(|(cell, name)| cell.to_string() == *name)
    }

    fn fault(&self, cells: &[Cell<&str>], is_overlong: bool) -> Option<Fault> {
        if is_overlong {
            return Some(Fault(
                "it has more cells than the header".to_owned(),
                "put quotes around cells that hold the separator".to_owned(),
            ));
        }
        let [ids, times, values] = self.by_role(cells);
        self.time_fault(times)
            .or_else(|| self.number_fault(values, cells))
            .or_else(|| self.id_fault(ids))
    }

    fn name(&self, column: usize) -> String {
        quoted(&self.dataset.names[column])
    }

    fn time_fault(&self, cells: &[Cell<&str>]) -> Option<Fault> {
        let Times::Columns(columns, reader) = &self.roles.times else { return None };
        let place = reader.read(|place| cells[place]).err()?;
        let expected =
            if place == 0 { reader.style.expectation() } else { "a part of a time".to_owned() };
        let (cell, column) = (quoted(&cells[place].to_string()), self.name(columns[place]));
        let cure = if cell.contains(|c: char| c.is_ascii_digit()) {
            "describe the times in data.date_format"
        } else {
            "remove the row if it holds totals"
        };
        Some(Fault(
            format!("{cell} in column {column} is not {expected}"),
            format!("correct it, {cure}"),
        ))
    }

    fn number_fault(&self, values: &[Cell<&str>], row: &[Cell<&str>]) -> Option<Fault> {
        let (decimal, missing) = (self.roles.decimal, &self.missing);
        let values = (self.roles.values.iter().zip(values))
            .map(|(&column, &cell)| (column, cell, number::read(cell, decimal, missing)));
        let reals = (self.roles.covariates.iter().zip(&self.covariate_places))
            .filter(|(own, _)| !own.role.is_categorical())
            .map(|(own, &place)| (own.column, row[place], read_real(row[place], decimal, missing)));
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
            _ => ("is not a number", "correct it, list it in data.missing_values"),
        };
        let fault = format!("{} in column {} {what}", quoted(&text), self.name(column));
        Some(Fault(fault, cure.to_owned()))
    }

    fn id_fault(&self, ids: &[Cell<&str>]) -> Option<Fault> {
        let place = ids.iter().position(|cell| lacks_id(&cell.to_string()))?;
        let column = self.name(self.roles.ids[place]);
        let fault = format!("the id in column {column} is blank or unreadable");
        Some(Fault(fault, "fill it in".to_owned()))
    }
}
