//! Headers of several rows, as pandas and spreadsheets write groups of columns.

use foldhash::HashSet;

use crate::io::cell::OwnedCell;
use crate::io::cell::hints;
use crate::io::cell::kind::Kind;
use crate::io::cell::names::Names;
use crate::time::written;

/// Whether the column holds values. `usual` has the kinds of the first columns, and a table that
/// is wider than those has values in the rest.
fn holds_values(usual: &[Kind], column: usize) -> bool {
    column > 0 && usual.get(column).is_none_or(|&kind| kind == Kind::Number)
}

/// Whether a row leaves columns of values unnamed, or names them alike, or only by their months.
pub(super) fn is_partial(row: &[OwnedCell], usual: &[Kind]) -> bool {
    let of_values = (0..row.len().min(usual.len())).filter(|&column| holds_values(usual, column));
    let names: Vec<String> =
        of_values.map(|column| row[column].to_string().to_lowercase()).collect();
    let is_month = |name: &String| written::month_named(name).is_some();
    names.iter().any(String::is_empty)
        || names.iter().collect::<HashSet<_>>().len() < names.len()
        || names.len() >= 3 && names.iter().all(is_month)
}

/// Names each column of values by all `rows`, as in `North sales`, and each other by one of them.
pub(super) fn joined(rows: &[Vec<OwnedCell>], usual: &[Kind]) -> Names {
    let width = rows.iter().map(Vec::len).max().unwrap_or(0);
    let values: Vec<usize> = (0..width).filter(|&column| holds_values(usual, column)).collect();
    let text = |row: &Vec<OwnedCell>, column: usize| {
        row.get(column).map(ToString::to_string).unwrap_or_default()
    };
    let mut parts = vec![Vec::new(); width];
    for (level, row) in rows.iter().enumerate() {
        let mut texts: Vec<String> = values.iter().map(|&column| text(row, column)).collect();
        // A group's name stands only above its first column.
        for place in (1..texts.len()).filter(|_| level + 1 < rows.len()) {
            if texts[place].is_empty() {
                texts[place] = texts[place - 1].clone();
            }
        }
        // What all columns share tells none apart, though months need their year.
        let is_shared = texts.len() > 1 && texts.iter().all(|own| *own == texts[0]);
        if !is_shared || texts[0].parse::<u16>().is_ok() {
            values.iter().zip(texts).for_each(|(&column, own)| parts[column].push(own));
        }
    }
    let name = |column: usize| {
        if holds_values(usual, column) {
            return parts[column]
                .iter()
                .filter(|own| !own.is_empty())
                .cloned()
                .collect::<Vec<_>>()
                .join(" ");
        }
        let filled = rows.iter().map(|row| text(row, column)).filter(|own| !own.is_empty());
        filled.max_by_key(|own| hints::is_known(own)).unwrap_or_default()
    };
    Names::distinct((0..width).map(name))
}
