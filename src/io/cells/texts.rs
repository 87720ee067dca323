//! Several columns' cells as one text for each row.

use super::Cell;

pub(in crate::io) struct Texts {
    all: String,
    /// Where each row's text begins, and then where the last one ends.
    starts: Vec<usize>,
}

impl Texts {
    pub(in crate::io) fn joined(columns: &[Vec<Cell<&str>>], separator: &str, rows: usize) -> Self {
        let (mut all, mut starts) = (String::new(), Vec::with_capacity(rows + 1));
        for row in 0..rows {
            starts.push(all.len());
            for (place, cells) in columns.iter().enumerate() {
                if place > 0 {
                    all.push_str(separator);
                }
                cells[row].append_to(&mut all);
            }
        }
        starts.push(all.len());
        Self { all, starts }
    }

    #[inline]
    pub(in crate::io) fn get(&self, row: usize) -> &str {
        &self.all[self.starts[row]..self.starts[row + 1]]
    }
}
