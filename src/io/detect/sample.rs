//! The first cells of every column, from which their roles are guessed.

use std::ops::ControlFlow;

use crate::error::{Result, ensure};
use crate::io::cell::kind::{Classifier, Kind};
use crate::io::cell::{Cell, OwnedCell};
use crate::io::formats::{Dataset, Slice};

const MOST_ROWS: usize = 2000;
const MOST_CELLS: usize = 200_000;
/// Enough to tell what a column is.
const FEWEST_CELLS: usize = 20;

pub(super) struct Sample {
    columns: Vec<Vec<OwnedCell>>,
    /// `Missing` for a column that is empty throughout.
    pub(super) kinds: Vec<Kind>,
}

impl Sample {
    /// Looks at `wanted` columns only; the rest count as empty.
    pub(super) fn take(
        dataset: &Dataset,
        wanted: &[usize],
        classifier: &Classifier,
    ) -> Result<Self> {
        let mut columns = vec![Vec::new(); dataset.names.len()];
        let rows = (MOST_CELLS / wanted.len().max(1)).clamp(FEWEST_CELLS, MOST_ROWS);
        let is_value =
            |cell: Cell<&str>| matches!(classifier.kind(cell), Kind::Date | Kind::Number);
        // Blank rows and footers say nothing about the columns, so more rows are read than kept.
        if let Some(slice) = dataset.start(wanted, 2 * rows)? {
            let cells = slice.cells();
            let has_value = |&row: &usize| cells.iter().any(|column| is_value(column[row]));
            let mut kept: Vec<usize> = (0..slice.len).filter(has_value).take(rows).collect();
            if kept.is_empty() {
                kept.extend(0..slice.len.min(rows));
            }
            for (&column, cells) in wanted.iter().zip(&cells) {
                columns[column].extend(kept.iter().map(|&row| cells[row].owned()));
            }
        }

        // A series may begin, or a remark appear, far down the file.
        let kind = |cells: &Vec<OwnedCell>| {
            Kind::usual(cells.iter().map(|cell| classifier.kind(cell.borrowed())))
        };
        let mut kinds: Vec<Kind> = columns.iter().map(kind).collect();
        let empty: Vec<usize> =
            wanted.iter().copied().filter(|&column| kinds[column] == Kind::Missing).collect();
        if !empty.is_empty() {
            dataset.scan(&empty, std::convert::identity, |slice: Slice| {
                for (&column, cells) in empty.iter().zip(slice.cells()) {
                    if kinds[column] == Kind::Missing {
                        let filled = cells.into_iter().filter(|&cell| {
                            !cell.is_blank() && classifier.kind(cell) != Kind::Missing
                        });
                        columns[column].extend(filled.take(rows).map(Cell::owned));
                        kinds[column] = kind(&columns[column]);
                    }
                }
                let any_left = empty.iter().any(|&column| kinds[column] == Kind::Missing);
                Ok(if any_left { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
            })?;
        }
        let has_rows = kinds.iter().any(|&kind| kind != Kind::Missing);
        ensure!(has_rows, Data, "{}: there are no rows of data", dataset.label);
        Ok(Self { columns, kinds })
    }

    pub(super) fn cells(&self, column: usize) -> impl Iterator<Item = Cell<&str>> + Clone {
        self.columns[column].iter().map(OwnedCell::borrowed).filter(|cell| !cell.is_blank())
    }

    pub(super) fn cell(&self, column: usize, row: usize) -> Cell<&str> {
        self.columns[column].get(row).map_or(Cell::Blank, OwnedCell::borrowed)
    }

    pub(super) fn numbers(&self, column: usize) -> Vec<f64> {
        self.cells(column).filter_map(Cell::plain_number).collect()
    }

    pub(super) fn has_whole_numbers(&self, column: usize) -> bool {
        let numbers = self.numbers(column);
        self.kinds[column] == Kind::Number
            && !numbers.is_empty()
            && numbers.iter().all(|number| number.fract() == 0.0)
    }

    /// Whether the column runs 0, 1, 2 or 1, 2, 3.
    pub(super) fn counts_rows(&self, column: usize) -> bool {
        let numbers = self.numbers(column);
        numbers.len() > 2
            && numbers[0] <= 1.0
            && numbers.windows(2).all(|pair| pair[1] == pair[0] + 1.0)
    }
}
