//! What a table's columns mean, and how its cells are written.

use super::time_reader::TimeReader;
use crate::io::cell::number::Decimal;
use crate::io::covariates::CovariateColumn;
use crate::time::Time;

/// Where a value's time comes from.
pub(in crate::io) enum Times {
    Columns(Vec<usize>, TimeReader),
    /// One for each value column, from its name. A row is then a whole series.
    Headers(Vec<Time>),
    /// A grid of years and months: the row's time, and so many months more in each value column.
    Grid(Vec<usize>, TimeReader, Vec<i64>),
    RowNumbers,
}

impl Times {
    /// The columns that give a row's time, and their reader.
    pub(in crate::io) fn of_rows(&self) -> Option<(&[usize], &TimeReader)> {
        match self {
            Self::Columns(columns, reader) | Self::Grid(columns, reader, _) => {
                Some((columns, reader))
            }
            Self::Headers(_) | Self::RowNumbers => None,
        }
    }

    pub(in crate::io) fn columns(&self) -> &[usize] {
        self.of_rows().map_or(&[], |(columns, _)| columns)
    }

    /// Whether a row's values are those of one series at several times.
    pub(in crate::io) fn run_along_rows(&self) -> bool {
        matches!(self, Self::Headers(_) | Self::Grid(..))
    }
}

/// A model stores this by the columns' names, in its `[data]` settings and their conventions.
pub(in crate::io) struct ReadPlan {
    pub(in crate::io) ids: Vec<usize>,
    /// Whether a warning has named columns that may be ids.
    pub(in crate::io) ids_are_doubted: bool,
    pub(in crate::io) times: Times,
    /// Empty in a file of future covariates, and where rows are counted.
    pub(in crate::io) values: Vec<usize>,
    /// The name of each series that a row's ids stand for.
    pub(in crate::io) targets: Vec<String>,
    pub(in crate::io) covariates: Vec<CovariateColumn>,
    pub(in crate::io) decimal: Decimal,
}

impl ReadPlan {
    /// The values in a row: one for each column of values or, where there are none, for each target.
    pub(in crate::io) fn width(&self) -> usize {
        self.values.len().max(self.targets.len())
    }
}
