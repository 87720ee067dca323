//! Files to panels, and forecasts to files.
//!
//! Reading runs one way: `formats` gives slices of cells, `detect` makes a plan of what they mean,
//! `apply` parses every row by that plan, and `grid` puts each series on its steps.

mod apply;
mod bad_rows;
mod cell;
mod covariates;
mod detect;
mod events;
mod formats;
mod future;
mod grid;
mod keys;
mod parallel;
mod read;
mod record;
mod records;
mod spare_columns;
mod write;

pub(crate) use read::column_names;
pub use record::Record;
pub use spare_columns::SpareColumn;
pub use write::{ForecastWriter, OutputOptions, Rows};
pub(crate) use write::{TableWriter, Value, header, id_cells};
