//! Finds the header among a file's first rows, below any titles.

use super::header_levels;
use super::table::check_width;
use crate::error::{Result, ensure, list_some, quoted};
use crate::io::cell::hints;
use crate::io::cell::kind::{Classifier, Kind};
use crate::io::cell::names::Names;
use crate::io::cell::numeric_time::NumericTime;
use crate::io::cell::{Cell, OwnedCell};
use crate::panel::DataConfig;

/// The rows that are looked at, and the fewest that will do where rows are long.
pub(super) const ROWS: usize = 400;
pub(super) const FEWEST_ROWS: usize = 8;
/// The columns whose cells are looked at.
const COLUMNS: usize = 200;
/// The rows of units or further names that may stand above or below a header.
const MOST_LEVELS: usize = 3;

pub(super) struct Header {
    /// Distinct, and none empty.
    pub(super) names: Names,
    /// The rows before the data.
    pub(super) rows: usize,
}

/// A file's first rows.
struct Head<'a> {
    rows: &'a [Vec<OwnedCell>],
    /// `[rows][up to COLUMNS]`.
    kinds: Vec<Vec<Kind>>,
    /// What each column holds in the later rows.
    usual: Vec<Kind>,
}

/// Whether a row of numbers counts periods, as `2021, 2022, 2023` does.
fn counts_periods(row: &[OwnedCell]) -> bool {
    let numbers: Vec<f64> = row.iter().filter_map(|cell| cell.borrowed().plain_number()).collect();
    let style = NumericTime::detect("", &numbers);
    let is_near = |pair: &[f64]| {
        (1.0..=10.0).contains(&(pair[1] - pair[0]).abs()) || style != NumericTime::Year
    };
    let is_monotonic = numbers.is_sorted_by(|a, b| a < b) || numbers.is_sorted_by(|a, b| a > b);
    numbers.len() >= 3
        && !matches!(style, NumericTime::Step | NumericTime::Spreadsheet | NumericTime::Epoch(_))
        && is_monotonic
        && numbers.windows(2).all(is_near)
}

fn is_known(cell: Cell<&str>) -> bool {
    hints::is_known(&cell.to_string())
}

impl<'a> Head<'a> {
    fn new(rows: &'a [Vec<OwnedCell>], classifier: &Classifier) -> Self {
        let kinds_of = |row: &Vec<OwnedCell>| {
            row.iter().take(COLUMNS).map(|cell| classifier.kind(cell.borrowed())).collect()
        };
        let kinds: Vec<Vec<Kind>> = rows.iter().map(kinds_of).collect();
        let has_values =
            |row: &&Vec<Kind>| row.contains(&Kind::Date) || row.contains(&Kind::Number);
        let body: Vec<&Vec<Kind>> = kinds.iter().filter(has_values).collect();
        let body = &body[body.len().div_ceil(3).min(body.len().saturating_sub(1))..];
        let width = body.iter().map(|row| row.len()).max().unwrap_or(0);
        let usual = (0..width)
            .map(|column| Kind::usual(body.iter().filter_map(|row| row.get(column).copied())))
            .collect();
        Self { rows, kinds, usual }
    }

    fn cells(&self, row: usize) -> impl Iterator<Item = Cell<&str>> {
        self.rows[row].iter().take(COLUMNS).map(OwnedCell::borrowed).filter(|cell| !cell.is_blank())
    }

    fn filled(&self, row: usize) -> usize {
        self.cells(row).count()
    }

    /// The row's cells that aren't blank, and their kinds, in the columns that hold `usual`.
    fn under(&self, row: usize, usual: Kind) -> impl Iterator<Item = (Cell<&str>, Kind)> {
        let cells =
            self.rows[row].iter().map(OwnedCell::borrowed).zip(self.kinds[row].iter().copied());
        let fitting = cells.zip(&self.usual).filter(move |(_, own)| **own == usual);
        fitting.map(|(cell, _)| cell).filter(|(cell, _)| !cell.is_blank())
    }

    /// A row with a mistyped date, or with only missing values, is data too: a bad row must be
    /// refused, and not become the names.
    fn is_data(&self, row: usize) -> bool {
        let numbers =
            |kind: Kind| self.under(row, Kind::Number).filter(|own| own.1 == kind).count();
        if !self.usual.contains(&Kind::Date) {
            let others = numbers(Kind::Date) + numbers(Kind::Text);
            return numbers(Kind::Number) > others || others == 0 && numbers(Kind::Missing) > 0;
        }
        let is_mistyped = |cell: Cell<&str>| {
            let digits = cell.to_string().bytes().filter(u8::is_ascii_digit).count();
            2 * digits > cell.to_string().len() && numbers(Kind::Number) > numbers(Kind::Text)
        };
        self.under(row, Kind::Date).any(|(cell, kind)| kind == Kind::Date || is_mistyped(cell))
    }

    /// Whether it has words where the data has values, and none of the data's own words.
    fn is_labels(&self, row: usize) -> bool {
        let mut values = self.under(row, Kind::Date).chain(self.under(row, Kind::Number));
        let recurs = |column: usize| {
            let own = self.rows[row].get(column).filter(|cell| !cell.is_blank());
            own.is_some() && self.rows[row + 1..].iter().any(|later| later.get(column) == own)
        };
        !self.is_data(row)
            && values.any(|(_, kind)| kind == Kind::Text)
            && !(0..self.usual.len())
                .any(|column| self.usual[column] == Kind::Text && recurs(column))
    }

    /// The header's row, if there is one, and the first row of data after it.
    fn locate(&self) -> (Option<usize>, usize) {
        let data: Vec<usize> = (0..self.rows.len()).filter(|&row| self.is_data(row)).collect();
        // A title can pass for data, so the header may come after one or two such rows; but data follows it.
        let before = data.get(2).or(data.last()).copied().unwrap_or(self.rows.len());
        let used_columns = self.usual.iter().filter(|&&kind| kind != Kind::Missing).count();
        let count =
            |row: usize, kind: Kind| self.kinds[row].iter().filter(|&&own| own == kind).count();
        let may_be_header = |&row: &usize| {
            // In `year,101,102`, the series are named by numbers.
            let has_numbers_for_names = !self.usual.contains(&Kind::Date)
                && (counts_periods(&self.rows[row])
                    || self.under(row, Kind::Number).any(|(cell, _)| is_known(cell)));
            let is_below_data = data
                .first()
                .is_some_and(|&first| first < row && self.filled(first) >= self.filled(row));
            (!self.is_data(row) || has_numbers_for_names)
                && 2 * self.filled(row) >= used_columns.max(1)
                && (!is_below_data || count(row, Kind::Text) == self.filled(row))
        };
        let merit = |&row: &usize| {
            (
                self.filled(row) + 1 >= used_columns,
                self.cells(row).any(is_known) && self.filled(row) > 1,
                self.filled(row),
                self.under(row, Kind::Number).all(|(_, kind)| kind == Kind::Date),
                self.cells(row).filter(|cell| !cell.has_digits()).count(),
            )
        };
        let header = (0..before).filter(may_be_header).max_by_key(merit);
        (header, header.map_or(data.first().copied().unwrap_or(0), |row| row + 1))
    }

    /// R writes a number or a date before each row, and no name above those.
    fn has_row_names(&self, header: usize, first_data: usize) -> bool {
        let width = self.rows[header].len();
        let names_a_time =
            self.cells(header).any(|name| hints::time_rank(&name.to_string()).is_some());
        let fits = |row: usize| {
            let kinds = &self.kinds[row];
            self.rows[row].len() == width + 1
                && match kinds[0] {
                    Kind::Number => kinds.contains(&Kind::Date),
                    Kind::Date => {
                        !names_a_time
                            && !kinds[1..]
                                .iter()
                                .any(|kind| matches!(kind, Kind::Date | Kind::Text))
                    }
                    Kind::Missing | Kind::Text => false,
                }
        };
        let body = || (first_data..self.rows.len()).filter(|&row| self.rows[row].len() > 1);
        body().all(fits) && body().any(|row| !self.rows[row][width].is_blank())
    }

    /// The rows around `header` that together name the columns, if it can't do so alone.
    fn levels(&self, header: usize) -> Option<std::ops::Range<usize>> {
        let names_columns =
            |&row: &usize| self.rows[row].iter().skip(1).any(|cell| !cell.is_blank());
        let above = (0..header).rev().take(MOST_LEVELS).take_while(names_columns).count();
        let below =
            (header + 1..self.rows.len()).take(MOST_LEVELS).take_while(|&row| self.is_labels(row));
        let levels = header - above..header + 1 + below.count();
        (levels.len() > 1 && header_levels::is_partial(&self.rows[header], &self.usual))
            .then_some(levels)
    }

    /// The header that is in the row `header` alone, and perhaps has units below it.
    fn of_one_row(&self, header: usize, notes: &mut Vec<String>) -> Header {
        // A unit such as `2020=100` has digits, but then nothing stands before it, where a time or an id would.
        let is_units = |&row: &usize| {
            let is_text = || {
                self.rows[row][0].is_blank()
                    && self.kinds[row].iter().all(|kind| matches!(kind, Kind::Text | Kind::Missing))
            };
            self.is_labels(row) && (is_text() || !self.cells(row).any(Cell::has_digits))
        };
        let units =
            (header + 1..self.rows.len().saturating_sub(2)).take(MOST_LEVELS).take_while(is_units);
        let mut rows = header + 1;
        for row in units {
            rows = row + 1;
            let cells = list_some(self.cells(row).map(|cell| quoted(&cell.to_string())));
            notes.push(format!(
                "row {rows} has no values, and was taken for a row of units: {cells}"
            ));
        }
        let mut names: Vec<String> = self.rows[header].iter().map(ToString::to_string).collect();
        if self.has_row_names(header, rows) {
            names.insert(0, String::new());
            notes.push(
                "the header is a name short, so the first column was taken to have none".to_owned(),
            );
        }
        Header { names: Names::distinct(names), rows }
    }

    fn without_names(&self, first_data: usize, notes: &mut Vec<String>) -> Header {
        notes.push(
            "there is no header, so the columns are called column_1, column_2 and so on".to_owned(),
        );
        Header {
            names: Names::distinct(self.rows[first_data].iter().map(|_| String::new())),
            rows: first_data,
        }
    }
}

/// Whether `names` has every column that the settings give a role.
fn has_named_columns(names: &Names, config: &DataConfig) -> bool {
    let named = [&config.item_id, &config.timestamp, &config.target];
    named.into_iter().flatten().flatten().all(|name| names.position(name).is_some())
}

pub(super) fn find(
    rows: &[Vec<OwnedCell>],
    config: &DataConfig,
    notes: &mut Vec<String>,
) -> Result<Header> {
    check_width(rows.iter().map(Vec::len).max().unwrap_or(0))?;
    let head = Head::new(rows, &Classifier::new(config));
    let is_filled = |&row: &usize| !rows[row].iter().all(OwnedCell::is_blank);
    let first_filled = (0..rows.len()).find(is_filled);
    ensure!(first_filled.is_some(), Data, "the file is empty");
    // A file to forecast from may lack the titles that the training file had.
    let fits = |row: usize| {
        let names = rows.get(row - 1).into_iter().flatten().map(ToString::to_string);
        config.training_rows.is_none() || has_named_columns(&Names::distinct(names), config)
    };
    match config.header_row {
        Some(0) => return Ok(head.without_names(first_filled.unwrap_or(0), notes)),
        Some(row) if fits(row) => {
            ensure!(
                row <= rows.len() && is_filled(&(row - 1)),
                Config,
                "data.header_row is {row}, but that row is blank; count rows from 1, as a spreadsheet does"
            );
            return Ok(head.of_one_row(row - 1, notes));
        }
        _ => {}
    }

    let (header, first_data) = head.locate();
    let mut own_notes = Vec::new();
    let (mut top, mut found) = match header {
        Some(row) => (row, head.of_one_row(row, &mut own_notes)),
        None => (first_data, head.without_names(first_data, &mut own_notes)),
    };
    if let Some(levels) = header.and_then(|row| head.levels(row)) {
        let names = header_levels::joined(&rows[levels.clone()], &head.usual);
        if has_named_columns(&names, config) || !has_named_columns(&found.names, config) {
            let (first, last) = (levels.start + 1, levels.end);
            own_notes = vec![format!(
                "rows {first} to {last} together name the columns; data.header_row can name one"
            )];
            (top, found) = (levels.start, Header { names, rows: levels.end });
        }
    }
    if let titles @ 1.. = (0..top).filter(is_filled).count() {
        notes.push(format!("{titles} row(s) above the table were taken for titles; data.header_row can say otherwise"));
    }
    notes.extend(own_notes);
    Ok(found)
}
