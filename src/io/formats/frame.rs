//! A DataFrame that the caller holds.

use polars::prelude::{DataFrame, DataType, PolarsResult};

use super::columnar::{TypedColumn, guarded};
use super::dataset::{Dataset, Part};
use super::{Column, Slice, Slices, Table};
use crate::error::Result;
use crate::io::cells::names;

const SLICE_ROWS: usize = 1 << 15;

struct FrameTable {
    frame: DataFrame,
    names: Vec<String>,
}

impl Table for FrameTable {
    fn names(&self) -> &[String] {
        &self.names
    }

    fn slices(&self, columns: Vec<usize>, _only_start: bool) -> Slices<'_> {
        let slice = move |first: usize| {
            let rows = self.frame.slice(first as i64, SLICE_ROWS);
            let column = |&index: &usize| {
                TypedColumn::new(rows[index].as_materialized_series()).map(Column::Polars)
            };
            let columns =
                guarded("data", || columns.iter().map(column).collect::<PolarsResult<_>>())?;
            Ok(Slice {
                first_row: first as u64 + 1,
                len: rows.height(),
                columns,
                overlong: Vec::new(),
            })
        };
        Box::new((0..self.frame.height()).step_by(SLICE_ROWS).map(slice))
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
        super::check_width(frame.width())?;
        let names = names::distinct(frame.columns().iter().map(|column| column.name().to_string()));
        let (label, table) =
            ("the DataFrame".to_owned(), Box::new(FrameTable { frame: frame.clone(), names }));
        Ok(Self::new(label.clone(), vec![Part { label, table, constants: Vec::new() }]))
    }
}
