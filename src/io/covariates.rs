//! Parses a table's covariates, and later puts them on their series' steps.

use std::sync::Arc;

use super::cells::Cell;
use super::cells::number::{self, Decimal, MissingValues, Number};
use super::formats::Row;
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
    decimal: Decimal,
    labels: Vec<Labels>,
    /// The row that was parsed last.
    current: Vec<f64>,
    keys: Vec<KeyRows>,
}

/// Yes and no are 1 and 0.
pub(super) fn read_real(cell: Cell<&str>, decimal: Decimal, missing: &MissingValues) -> Number {
    match (number::read(cell, decimal, missing), cell) {
        (Number::Bad, Cell::Text(text)) => match &*text.to_lowercase() {
            "true" | "yes" => Number::Value(1.0),
            "false" | "no" => Number::Value(0.0),
            _ => Number::Bad,
        },
        (number, _) => number,
    }
}

impl CovariateRows {
    pub(super) fn new(columns: &[CovariateColumn], decimal: Decimal) -> Self {
        Self {
            columns: columns.to_vec(),
            decimal,
            labels: columns.iter().map(|_| Labels::default()).collect(),
            current: vec![f64::NAN; columns.len()],
            keys: Vec::new(),
        }
    }

    /// Parses one row, given each column's cell. An error is the first that holds no finite number.
    pub(super) fn parse<'a>(
        &mut self,
        cell: impl Fn(usize) -> Cell<&'a str>,
        missing: &MissingValues,
    ) -> Result<(), (usize, Number)> {
        for (place, column) in self.columns.iter().enumerate() {
            // "NA" and "none" are categories like any other.
            self.current[place] = match (column.role.is_categorical(), cell(place)) {
                (true, Cell::Text(text)) => self.labels[place].code(text),
                (true, other) => self.labels[place].code(&other.to_string()),
                (false, cell) => match read_real(cell, self.decimal, missing) {
                    Number::Value(value) => value,
                    Number::Missing => f64::NAN,
                    bad => return Err((place, bad)),
                },
            };
        }
        Ok(())
    }

    /// Keeps the row that was parsed last. An error is a static column, with the earlier row in
    /// which it has another value.
    pub(super) fn keep(&mut self, key: usize, row: Row) -> Result<(), (usize, Row)> {
        self.keys.resize_with(self.keys.len().max(key + 1), KeyRows::default);
        let kept = &mut self.keys[key];
        kept.firsts.resize(self.columns.len(), None);
        for (place, (column, &value)) in self.columns.iter().zip(&self.current).enumerate() {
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
    pub(super) fn any_dynamic(&self) -> bool {
        self.columns.iter().any(|column| column.role.is_dynamic())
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
