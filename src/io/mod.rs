//! Files to panels, and forecasts to files.
//!
//! Reading runs one way: `formats` gives slices of cells, `columns` decides what they are, `cells`
//! parses them, `rows` sorts them into series, and `grid` puts each series on its steps. Slices are
//! parsed and series are placed in `parallel`, and taken in order.

mod bad_rows;
mod cells;
mod coded;
mod columns;
mod covariates;
mod events;
mod formats;
mod future;
mod grid;
mod parallel;
mod read;
mod records;
mod rows;
mod write;

pub use write::{ForecastWriter, OutputOptions, Rows};
pub(crate) use write::{TableWriter, Value, header, id_cells, id_names};
