//! Tables whose columns are named after times, or after the years or months of a grid.

use std::collections::BTreeSet;

use super::plan::Times;
use super::sample::Sample;
use super::time_reader::TimeReader;
use crate::error::{Result, ensure, error, quoted};
use crate::io::cell::Cell;
use crate::io::cell::date_style::{DateStyle, month_of_year};
use crate::io::cell::hints;
use crate::io::cell::kind::{Classifier, Kind};
use crate::io::cell::numeric_time::NumericTime;
use crate::io::cell::time_part::{Part, part_named};
use crate::io::formats::Dataset;
use crate::panel::Reading;

/// The times, and the columns of values, if `free` has enough such names to make that the layout.
pub(super) fn detect(
    dataset: &Dataset,
    sample: &Sample,
    free: &[usize],
    reading: &mut Reading,
) -> Result<Option<(Times, Vec<usize>)>> {
    let of_kind = |kind| free.iter().any(|&column| sample.kinds[column] == kind);
    if !of_kind(Kind::Date)
        && let Some(grid) = grid(dataset, sample, free, reading)?
    {
        return Ok(Some(grid));
    }
    let (classifier, cell) =
        (Classifier::new(&reading.config), |column| header_cell(dataset, column));
    let dates: Vec<usize> = free
        .iter()
        .copied()
        .filter(|&column| classifier.kind(cell(column)) == Kind::Date)
        .collect();
    let (numbered, numbers) = numbered(dataset, free);
    let has_time_name =
        free.iter().any(|&column| hints::time_rank(&dataset.names[column]).is_some());
    let counts =
        NumericTime::detect("", &numbers) != NumericTime::Step || numbered.len() < free.len();
    let columns = if dates.len() >= 2 {
        dates
    } else if numbered.len() >= 3 && counts && !of_kind(Kind::Date) && !has_time_name {
        numbered
    } else {
        return Ok(None);
    };

    let cells: Vec<_> = columns.iter().map(|&column| cell(column)).collect();
    let name = if dataset.names[columns[0]].starts_with("d_") { "step" } else { "the header" };
    let reader = TimeReader::of_cells(&dataset.label, name, &cells, reading)?;
    reading
        .notes
        .push(format!("each row is a series, and {} columns are its times", columns.len()));
    let read = |&cell: &Cell<&str>| {
        reader.read(|_| cell).map_err(|_| {
            let (label, name) = (&dataset.label, quoted(&cell.to_string()));
            error!(Data, "{label}: the header {name} is not {}", reader.expectation(0))
        })
    };
    Ok(Some((Times::Headers(cells.iter().map(read).collect::<Result<_>>()?), columns)))
}

/// `d_12` counts days in the M5 competition's files and those modelled on them, and the World Bank
/// writes `2010 [YR2010]`.
fn header_cell(dataset: &Dataset, column: usize) -> Cell<&str> {
    let name = &dataset.names[column];
    let name = name.split_once(" [YR").map_or(&**name, |(year, _)| year);
    Cell::from_text(name.strip_prefix("d_").unwrap_or(name))
}

/// The columns that are named by numbers, and those numbers.
fn numbered(dataset: &Dataset, free: &[usize]) -> (Vec<usize>, Vec<f64>) {
    free.iter()
        .filter_map(|&column| Some((column, header_cell(dataset, column).plain_number()?)))
        .unzip()
}

/// Whether `months`, each counted from January as 0, are most of a year or its four quarters.
fn make_a_year(months: &[i64]) -> bool {
    let distinct = BTreeSet::from_iter(months.iter().copied());
    distinct.len() >= 6 || distinct.into_iter().eq([0, 3, 6, 9])
}

/// Years down the rows and their months or quarters across, or the other way round.
fn grid(
    dataset: &Dataset,
    sample: &Sample,
    free: &[usize],
    reading: &mut Reading,
) -> Result<Option<(Times, Vec<usize>)>> {
    let found = years_down(dataset, sample, free).or_else(|| months_down(dataset, sample, free));
    let Some(Grid { column, style, values, added, months }) = found else { return Ok(None) };
    // July to June could belong to the year before or the year after.
    let follows = |pair: &[i64]| [1, 3].contains(&(pair[1] - pair[0]).rem_euclid(12));
    let first_year = &months[..months.len().min(BTreeSet::from_iter(&months).len())];
    ensure!(
        !first_year.windows(2).all(follows) || first_year.is_sorted(),
        Data,
        "{}: this is a grid of years and months, but its years begin with another month than January, so a \
         value's year is uncertain; write a row for each month, with its date",
        dataset.label
    );
    let name = quoted(&dataset.names[column]);
    reading.notes.push(format!(
        "{name} and {} columns are a grid of years and their parts; to make a series of each column, list them in data.target",
        values.len()
    ));
    Ok(Some((Times::Grid(vec![column], TimeReader::of_style(style), added), values)))
}

struct Grid {
    /// Holds the rows' years or months, which are written in `style`.
    column: usize,
    style: DateStyle,
    values: Vec<usize>,
    /// The months that each of `values` adds to its row's time.
    added: Vec<i64>,
    /// In the file's order.
    months: Vec<i64>,
}

fn years_down(dataset: &Dataset, sample: &Sample, free: &[usize]) -> Option<Grid> {
    let is_year = |&column: &usize| {
        sample.has_whole_numbers(column)
            && NumericTime::detect("", &sample.numbers(column)) == NumericTime::Year
    };
    let (numbered, numbers) = numbered(dataset, free);
    let are_months_numbered = numbers.iter().copied().eq((1..=12).map(f64::from));
    let month = |&column: &usize| {
        let cell = header_cell(dataset, column);
        let is_named = cell.plain_number().is_none() || are_months_numbered;
        Some((column, month_of_year(cell).filter(|_| is_named)?))
    };
    let (mut values, mut months): (Vec<usize>, Vec<i64>) = free.iter().filter_map(month).unzip();
    if values.len() > 12 {
        // Quarters beside the months are their totals.
        let is_month = |column: &usize| !dataset.names[*column].starts_with(['q', 'Q']);
        (values, months) =
            values.into_iter().zip(months).filter(|(column, _)| is_month(column)).unzip();
    }
    if !make_a_year(&months) || months.len() > 12 {
        return None;
    }
    let others = free
        .iter()
        .copied()
        .filter(|column| !values.contains(column) && !numbered.contains(column));
    let column = others
        .filter(is_year)
        .min_by_key(|&column| hints::time_rank(&dataset.names[column]).is_none())?;
    Some(Grid {
        column,
        style: DateStyle::Numeric(NumericTime::Year),
        values,
        added: months.clone(),
        months,
    })
}

fn months_down(dataset: &Dataset, sample: &Sample, free: &[usize]) -> Option<Grid> {
    let (values, years) = numbered(dataset, free);
    if years.len() < 2 || NumericTime::detect("", &years) != NumericTime::Year {
        return None;
    }
    let months_in = |&column: &usize| {
        let is_named = part_named(&dataset.names[column]) == Some(Part::Month);
        let months: Vec<i64> = sample.cells(column).filter_map(month_of_year).collect();
        let holds_months = (sample.kinds[column] == Kind::Text || is_named)
            && 2 * months.len() > sample.cells(column).count();
        (holds_months && make_a_year(&months)).then_some((column, months))
    };
    let (column, months) = free.iter().find_map(months_in)?;
    let added = years.iter().map(|&year| 12 * (year as i64 - 1970)).collect();
    Some(Grid { column, style: DateStyle::MonthOf1970, values, added, months })
}
