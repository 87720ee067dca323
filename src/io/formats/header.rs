//! Finds the header among a file's first rows, below any titles.

use crate::error::{Result, ensure};
use crate::io::cells::numeric_time::NumericTime;
use crate::io::cells::{Classifier, Kind, OwnedCell, names};

/// The rows that are looked at, and the fewest that will do where rows are long.
pub(super) const ROWS: usize = 400;
pub(super) const FEWEST_ROWS: usize = 8;
/// The columns whose cells are looked at.
const COLUMNS: usize = 200;

pub(super) struct Header {
    /// Distinct, and none empty.
    pub(super) names: Vec<String>,
    /// The rows before the data.
    pub(super) rows: usize,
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

/// The header's row, if there is one, and the first row of data after it.
fn locate(rows: &[Vec<OwnedCell>], classifier: &Classifier) -> (Option<usize>, usize) {
    let kinds_of = |row: &Vec<OwnedCell>| {
        row.iter().take(COLUMNS).map(|cell| classifier.kind(cell.borrowed())).collect()
    };
    let kinds: Vec<Vec<Kind>> = rows.iter().map(kinds_of).collect();
    let count = |row: usize, kind: Kind| kinds[row].iter().filter(|&&own| own == kind).count();
    let filled =
        |row: usize| rows[row].iter().take(COLUMNS).filter(|cell| !cell.is_blank()).count();

    // The later rows that hold values show what each column is.
    let with_values: Vec<usize> = (0..rows.len())
        .filter(|&row| count(row, Kind::Date) + count(row, Kind::Number) > 0)
        .collect();
    let body =
        &with_values[with_values.len().div_ceil(3).min(with_values.len().saturating_sub(1))..];
    let width = body.iter().map(|&row| kinds[row].len()).max().unwrap_or(0);
    let column_kind = |column| {
        classifier.usual_kind(
            body.iter().filter_map(|&row| rows[row].get(column)).map(OwnedCell::borrowed),
        )
    };
    let usual: Vec<Kind> = (0..width).map(column_kind).collect();
    let key_kind = if usual.contains(&Kind::Date) { Kind::Date } else { Kind::Number };
    let is_data = |row: usize| {
        let in_key_columns = || {
            kinds[row]
                .iter()
                .zip(&usual)
                .filter(|&(_, &usual)| usual == key_kind)
                .map(|(&kind, _)| kind)
        };
        let fitting = in_key_columns().filter(|&kind| kind == key_kind).count();
        fitting > 0
            && (key_kind == Kind::Date
                || fitting > in_key_columns().filter(|&kind| kind != Kind::Missing).count() / 2)
    };

    let data: Vec<usize> = (0..rows.len()).filter(|&row| is_data(row)).collect();
    // A title can pass for data, so the header may come after one or two such rows; but data follows it.
    let before = data.get(2).or(data.last()).copied().unwrap_or(rows.len());
    let used_columns = usual.iter().filter(|&&kind| kind != Kind::Missing).count();
    let may_be_header = |&row: &usize| {
        // In `year,101,102`, the series are named by numbers.
        let names_a_column_of_numbers = || {
            rows[row]
                .iter()
                .zip(&usual)
                .any(|(cell, &usual)| usual == Kind::Number && names::is_known(&cell.to_string()))
        };
        let is_unlike_data = !is_data(row)
            || key_kind == Kind::Number
                && (counts_periods(&rows[row]) || names_a_column_of_numbers());
        let is_below_data =
            data.first().is_some_and(|&first| first < row && filled(first) >= filled(row));
        is_unlike_data
            && 2 * filled(row) >= used_columns.max(1)
            && (!is_below_data || count(row, Kind::Text) == filled(row))
    };
    let merit = |&row: &usize| {
        let has_known_name =
            rows[row].iter().take(COLUMNS).any(|cell| names::is_known(&cell.to_string()));
        let has_no_digits = |cell: &&OwnedCell| {
            !cell.is_blank() && !cell.to_string().contains(|c: char| c.is_ascii_digit())
        };
        (
            filled(row) + 1 >= used_columns,
            has_known_name && filled(row) > 1,
            filled(row),
            rows[row].iter().take(COLUMNS).filter(has_no_digits).count(),
        )
    };
    let header = (0..before).filter(may_be_header).max_by_key(merit);
    (header, header.map_or(data.first().copied().unwrap_or(0), |row| row + 1))
}

/// R writes a number or a date before each row, and no name above those.
fn has_row_names(header: &[OwnedCell], body: &[Vec<OwnedCell>], classifier: &Classifier) -> bool {
    let names_a_time =
        header.iter().any(|name| names::TIMES.contains(&&*names::plain(&name.to_string())));
    let kind = |cell: &OwnedCell| classifier.kind(cell.borrowed());
    let is_value = |cell: &OwnedCell| matches!(kind(cell), Kind::Number | Kind::Missing);
    let fits = |row: &Vec<OwnedCell>| {
        row.len() == header.len() + 1
            && match kind(&row[0]) {
                Kind::Number => row.iter().any(|cell| kind(cell) == Kind::Date),
                Kind::Date => !names_a_time && row[1..].iter().all(is_value),
                Kind::Missing | Kind::Text => false,
            }
    };
    let filled = || body.iter().filter(|row| row.len() > 1);
    filled().all(fits) && filled().any(|row| !row[header.len()].is_blank())
}

pub(super) fn find(
    rows: &[Vec<OwnedCell>],
    classifier: &Classifier,
    notes: &mut Vec<String>,
) -> Result<Header> {
    super::check_width(rows.iter().map(Vec::len).max().unwrap_or(0))?;
    let is_filled = |row: &&Vec<OwnedCell>| !row.iter().all(OwnedCell::is_blank);
    ensure!(rows.iter().any(|row| is_filled(&row)), Data, "the file is empty");
    let (header, mut first_data) = locate(rows, classifier);

    let titles = rows[..header.unwrap_or(first_data)].iter().filter(is_filled).count();
    if titles > 0 {
        notes.push(format!("{titles} row(s) above the table were taken for titles"));
    }
    let is_units = |row: &Vec<OwnedCell>| {
        is_filled(&row)
            && !row.iter().any(|cell| cell.to_string().contains(|c: char| c.is_ascii_digit()))
    };
    if header.is_some() && rows.get(first_data).is_some_and(is_units) && rows.len() > first_data + 2
    {
        first_data += 1;
        notes.push(format!("row {first_data} has no digits, and was taken for a row of units"));
    }
    let names = match header {
        Some(row) => {
            let unnamed =
                has_row_names(&rows[row], &rows[first_data.min(rows.len())..], classifier)
                    .then(String::new);
            if unnamed.is_some() {
                notes.push(
                    "the header is a name short, so the first column was taken to have none"
                        .to_owned(),
                );
            }
            names::distinct(unnamed.into_iter().chain(rows[row].iter().map(ToString::to_string)))
        }
        None => {
            notes.push(
                "there is no header, so the columns are called column_1, column_2 and so on"
                    .to_owned(),
            );
            names::distinct(rows[first_data].iter().map(|_| String::new()))
        }
    };
    Ok(Header { names, rows: first_data })
}
