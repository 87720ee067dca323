//! Each file format, as slices of cells under named columns.

mod arrow_types;
mod blocks;
mod columnar;
mod dataset;
mod decode;
mod empty_buffers;
mod folder;
mod frame;
mod header;
mod header_levels;
mod json;
mod memory;
mod open;
mod quotes;
mod sheet;
mod stored;
mod table;
mod text;
mod workbook;

pub(super) use dataset::{Dataset, Row};
pub(super) use open::{Contents, open};
pub(super) use table::{Flaw, Slice};
