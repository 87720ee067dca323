//! A DataFrame that the caller holds.

use polars::prelude::{DataFrame, DataType};

use super::arrow_types::to_slice;
use super::dataset::{Dataset, Part};
use super::table::{Job, Jobs, Table, check_width, guarded};
use crate::error::Result;
use crate::io::cell::names::Names;

struct FrameTable {
    frame: DataFrame,
    names: Names,
}

impl Table for FrameTable {
    fn names(&self) -> &Names {
        &self.names
    }

    fn slices(&self, columns: Vec<usize>, rows: usize) -> Result<Jobs<'_>> {
        Ok(Box::new((0..self.frame.height()).step_by(rows).map(move |first| {
            let part = |&index: &usize| {
                self.frame[index].as_materialized_series().slice(first as i64, rows)
            };
            let parts: Vec<_> = columns.iter().map(part).collect();
            Box::new(move || guarded("data", || to_slice(first, &parts))) as Job
        })))
    }

    fn holds_numbers(&self, column: usize) -> bool {
        self.frame[column].dtype().is_primitive_numeric()
    }

    fn zone(&self, column: usize) -> Option<String> {
        match self.frame.columns().get(column)?.dtype() {
            DataType::Datetime(_, zone) => zone.as_ref().map(ToString::to_string),
            _ => None,
        }
    }
}

impl Dataset {
    pub(in crate::io) fn of_frame(frame: &DataFrame) -> Result<Self> {
        check_width(frame.width())?;
        let names = Names::distinct(frame.columns().iter().map(|column| column.name().to_string()));
        let (label, table) =
            ("the DataFrame".to_owned(), Box::new(FrameTable { frame: frame.clone(), names }));
        Ok(Self::new(label.clone(), vec![Part { label, table, constants: Vec::new() }]))
    }
}
