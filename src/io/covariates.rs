//! Parses a table's covariates, and later puts them on their series' steps.

use std::sync::Arc;

use super::formats::Row;
use super::keys::Keys;
use crate::io::cell::Cell;
use crate::io::cell::number::{self, Decimal, MissingValues, Number};
use crate::panel::{Covariate, Duplicates, Labels, Role};

/// A column that holds a covariate.
#[derive(Clone)]
pub(super) struct CovariateColumn {
    pub(super) name: Arc<str>,
    pub(super) role: Role,
    pub(super) column: usize,
}

/// The covariates of the rows that share their ids.
#[derive(Default)]
struct KeyRows {
    /// For each column, the first value that wasn't blank, and its row.
    firsts: Vec<Option<(f64, Row)>>,
    /// Ascending, and empty where no covariate is dynamic.
    rows: Vec<Row>,
    /// `[rows, dynamic columns]`.
    dynamic: Vec<f64>,
}

pub(super) struct CovariateRows {
    columns: Vec<CovariateColumn>,
    labels: Vec<Labels>,
    keys: Vec<KeyRows>,
}

enum ParsedColumn {
    Reals(Vec<f64>),
    /// With each code's number in the whole table, once it has been renumbered.
    Categories(Keys, Vec<f64>),
}

/// One slice's covariates.
pub(super) struct ParsedCovariates(Vec<ParsedColumn>);

impl ParsedCovariates {
    /// A row is not sound if a real's cell is neither a finite number nor missing.
    pub(super) fn new<'a>(
        columns: impl Iterator<Item = (&'a CovariateColumn, &'a Vec<Cell<&'a str>>)>,
        (decimal, missing): (Decimal, &MissingValues),
        is_sound: &mut [bool],
    ) -> Self {
        let parse = |(covariate, cells): (&CovariateColumn, &Vec<Cell<&str>>)| {
            // "NA" and "none" are categories like any other.
            if covariate.role.is_categorical() {
                let keys = Keys::of(std::slice::from_ref(cells), is_sound.len());
                return ParsedColumn::Categories(keys, Vec::new());
            }
            let mut values = vec![f64::NAN; is_sound.len()];
            for (row, &cell) in cells.iter().enumerate() {
                match number::read_real(cell, decimal, missing) {
                    Number::Value(value) => values[row] = value,
                    Number::Missing => {}
                    Number::Infinite | Number::Bad => is_sound[row] = false,
                }
            }
            ParsedColumn::Reals(values)
        };
        Self(columns.map(parse).collect())
    }
}

impl CovariateRows {
    pub(super) fn new(columns: &[CovariateColumn]) -> Self {
        Self {
            columns: columns.to_vec(),
            labels: columns.iter().map(|_| Labels::default()).collect(),
            keys: Vec::new(),
        }
    }

    /// Gives a slice's categories the numbers that they have in the whole table.
    pub(super) fn renumber(&mut self, parsed: &mut ParsedCovariates) {
        for (column, labels) in parsed.0.iter_mut().zip(&mut self.labels) {
            if let ParsedColumn::Categories(keys, numbers) = column {
                *numbers = keys.texts.iter().map(|label| labels.code(label)).collect();
            }
        }
    }

    /// Keeps row `index` of a renumbered slice. An error is a static column, with the earlier row
    /// in which it has another value.
    pub(super) fn keep(
        &mut self,
        key: usize,
        row: Row,
        parsed: &ParsedCovariates,
        index: usize,
    ) -> Result<(), (usize, Row)> {
        self.keys.resize_with(self.keys.len().max(key + 1), KeyRows::default);
        let kept = &mut self.keys[key];
        kept.firsts.resize(self.columns.len(), None);
        for (place, (column, parsed)) in self.columns.iter().zip(&parsed.0).enumerate() {
            let value = match parsed {
                ParsedColumn::Reals(values) => values[index],
                ParsedColumn::Categories(keys, numbers) => numbers[keys.codes[index]],
            };
            if column.role.is_dynamic() {
                kept.dynamic.push(value);
            } else if !value.is_nan() {
                let (first, first_row) = *kept.firsts[place].get_or_insert((value, row));
                if first != value {
                    return Err((place, first_row));
                }
            }
        }
        kept.rows.extend((!kept.dynamic.is_empty()).then_some(row));
        Ok(())
    }

    pub(super) fn finish(self) -> Collected {
        let labels = self.labels.into_iter().map(Labels::finish).collect();
        Collected { columns: self.columns, labels, keys: self.keys }
    }
}

/// Every row's covariates.
pub(super) struct Collected {
    columns: Vec<CovariateColumn>,
    labels: Vec<Arc<[Box<str>]>>,
    keys: Vec<KeyRows>,
}

impl Collected {
    pub(super) fn any_known_ahead(&self) -> bool {
        self.columns.iter().any(|column| column.role.is_known_ahead())
    }

    pub(super) fn dynamic_columns(&self) -> usize {
        self.columns.iter().filter(|column| column.role.is_dynamic()).count()
    }

    /// One series' covariates. `placed` has each row with its position, ascending. Rows of one
    /// step are never summed: reals are averaged unless `duplicates` takes the last.
    pub(super) fn place(
        &self,
        key: usize,
        placed: &[(usize, Row)],
        duplicates: Duplicates,
    ) -> Vec<Covariate> {
        let Some(kept) = self.keys.get(key) else { return Vec::new() };
        let width = kept.dynamic.len() / kept.rows.len().max(1);
        let indexed =
            |&(position, row): &(usize, Row)| Some((position, kept.rows.binary_search(&row).ok()?));
        let placed: Vec<(usize, usize)> = placed.iter().filter_map(indexed).collect();
        let on_steps = |column: usize, is_averaged: bool| {
            let mut values = vec![f64::NAN; placed.last().map_or(0, |&(position, _)| position + 1)];
            for rows in placed.chunk_by(|a, b| a.0 == b.0) {
                let all = rows.iter().map(|&(_, index)| kept.dynamic[index * width + column]);
                let mut filled = all.filter(|value| !value.is_nan());
                values[rows[0].0] = if is_averaged {
                    filled.clone().sum::<f64>() / filled.count() as f64
                } else {
                    filled.next_back().unwrap_or(f64::NAN)
                };
            }
            values
        };
        let mut dynamic_columns = 0;
        let covariate = |(place, column): (usize, &CovariateColumn)| {
            let values = if column.role.is_dynamic() {
                dynamic_columns += 1;
                on_steps(
                    dynamic_columns - 1,
                    !column.role.is_categorical() && duplicates != Duplicates::Last,
                )
            } else {
                vec![kept.firsts[place].map_or(f64::NAN, |(value, _)| value)]
            };
            Covariate {
                name: column.name.clone(),
                role: column.role,
                values,
                labels: self.labels[place].clone(),
            }
        };
        self.columns.iter().enumerate().map(covariate).collect()
    }
}
