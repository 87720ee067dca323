//! Says what is the matter with a row that isn't sound.

use super::Parser;
use super::parsed::is_no_id;
use crate::error::quoted;
use crate::io::cells::Cell;
use crate::io::cells::number::{self, Decimal, Number};
use crate::io::columns::Times;
use crate::io::covariates::read_real;

/// What is wrong with a row, and what would mend it.
pub(super) struct Fault(pub(super) String, pub(super) String);

pub(super) enum Finding {
    /// Nothing is lost with it.
    Empty,
    RepeatedHeader,
    Bad(Fault),
}

impl Parser<'_> {
    /// `cells` is one row of the columns that are read.
    pub(super) fn examine(&self, cells: &[Cell<&str>], is_overlong: bool) -> Finding {
        let [ids, times, values] = self.by_role(cells);
        let is_own_name =
            |(cell, &column): (&Cell<&str>, &usize)| cell.to_string() == self.dataset.names[column];
        if cells.iter().all(Cell::is_blank) {
            return Finding::Empty;
        } else if !values.is_empty() && values.iter().zip(&self.roles.values).all(is_own_name) {
            return Finding::RepeatedHeader;
        } else if is_overlong {
            return Finding::Bad(Fault(
                "it has more cells than the header".to_owned(),
                "put quotes around cells that hold the separator".to_owned(),
            ));
        }
        self.time_fault(times)
            .or_else(|| self.number_fault(values, cells))
            .or_else(|| self.id_fault(ids))
            .map_or(Finding::Empty, Finding::Bad)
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
        Some(Fault(
            format!("{cell} in column {column} is not {expected}"),
            "correct it, describe the times in data.date_format".to_owned(),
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
        let column = self.name(self.roles.ids[ids.iter().position(is_no_id)?]);
        let fault = format!("the id in column {column} is blank or unreadable");
        Some(Fault(fault, "fill it in".to_owned()))
    }
}
