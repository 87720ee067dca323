//! Ids, times and categories repeat, so the work on them is done once for each distinct value.

use std::fmt::Write;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use crate::io::cell::Cell;
use crate::panel::ItemId;

/// Any number of columns as one text for each row, joined as the parts of an id are.
pub(super) struct Keys {
    /// In order of first appearance.
    pub(super) texts: IndexSet<Box<str>, RandomState>,
    /// Each row's place in `texts`.
    pub(super) codes: Vec<usize>,
}

impl Keys {
    pub(super) fn of(columns: &[Vec<Cell<&str>>], rows: usize) -> Self {
        let (mut texts, mut joined, mut code) = (IndexSet::default(), String::new(), 0);
        let code_of = |row: usize| {
            if row > 0 && columns.iter().all(|cells| cells[row] == cells[row - 1]) {
                return code;
            }
            joined.clear();
            for (place, cells) in columns.iter().enumerate() {
                joined.push_str(if place > 0 { ItemId::SEPARATOR } else { "" });
                match cells[row] {
                    Cell::Text(text) => joined.push_str(text),
                    // Writing to a string can't fail.
                    other => write!(joined, "{other}").unwrap_or(()),
                }
            }
            let known = texts.get_index_of(&*joined);
            code = known.unwrap_or_else(|| texts.insert_full(joined.as_str().into()).0);
            code
        };
        let codes = (0..rows).map(code_of).collect();
        Self { texts, codes }
    }
}

/// What `read` makes of each cell, with one call for each distinct text.
pub(super) fn read_each<U: Copy>(cells: &[Cell<&str>], read: impl Fn(Cell<&str>) -> U) -> Vec<U> {
    let mut known = HashMap::default();
    let outcome = |&cell: &Cell<_>| match cell {
        Cell::Text(text) => *known.entry(text).or_insert_with(|| read(cell)),
        _ => read(cell),
    };
    cells.iter().map(outcome).collect()
}
