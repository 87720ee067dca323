//! Finds the column or columns that give a row's time.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::named::listed;
use super::sample::Sample;
use crate::error::quoted;
use crate::io::cell::Cell;
use crate::io::cell::hints;
use crate::io::cell::kind::Kind;
use crate::io::cell::numeric_time::NumericTime;
use crate::io::cell::time_part::{Part, part_named};
use crate::io::formats::Dataset;
use crate::panel::Reading;
use crate::time::{DAY, written};

fn holds_clocks(sample: &Sample, column: usize) -> bool {
    let clocks = sample
        .cells(column)
        .filter(|cell| matches!(cell, Cell::Text(text) if written::parse_clock(text).is_some()));
    2 * clocks.count() > sample.cells(column).count()
}

fn holds_month_names(sample: &Sample, column: usize) -> bool {
    let is_month = |cell: &Cell<&str>| {
        matches!(cell, Cell::Text(_)) && !cell.has_digits() && Part::Month.read(*cell).is_some()
    };
    column < sample.kinds.len()
        && 2 * sample.cells(column).filter(is_month).count() > sample.cells(column).count()
}

/// Adds the columns that complete `first`: a month to a year, or an hour to a date.
fn with_parts(first: usize, dataset: &Dataset, sample: &Sample) -> Vec<usize> {
    let named = |part| {
        let is_usable = |&column: &usize| {
            column != first
                && (sample.has_whole_numbers(column)
                    || sample.kinds[column] == Kind::Text
                        && part != Part::Day
                        && part != Part::Clock)
        };
        (0..dataset.names.len())
            .filter(is_usable)
            .find(|&column| part_named(&dataset.names[column]) == Some(part))
    };
    let mut columns = vec![first];
    let style = NumericTime::detect(&hints::plain(&dataset.names[first]), &sample.numbers(first));
    let has_clock = |cell: Cell<&str>| match cell {
        Cell::Time(time) => time.local % DAY != 0,
        Cell::Text(text) => written::parse(text)
            .and_then(|written| written.clock)
            .is_some_and(|clock| clock.seconds != 0),
        _ => false,
    };
    match (sample.kinds[first], style) {
        (Kind::Number, NumericTime::Year) => {
            match named(Part::Month).zip(named(Part::Day)) {
                Some((month, day)) => columns.extend([month, day]),
                None => {
                    return columns
                    .into_iter()
                    .chain(named(Part::Month).or(named(Part::Week)).or(named(Part::Quarter)).or(Some(first + 1).filter(|&next| holds_month_names(sample, next))))
                    .collect();
                }
            }
        }
        (Kind::Number, NumericTime::Compact(0) | NumericTime::Spreadsheet) | (Kind::Date, _)
            if !sample.cells(first).any(has_clock) => {}
        _ => return columns,
    }
    // Where each date stands once, the time of day is only when somebody took the reading.
    let dates: HashSet<String> =
        sample.cells(*columns.last().unwrap_or(&first)).map(|cell| cell.to_string()).collect();
    if dates.len() < sample.cells(first).count() {
        let clocks = (0..dataset.names.len())
            .find(|&column| sample.kinds[column] == Kind::Text && holds_clocks(sample, column));
        match (clocks, named(Part::Clock)) {
            (Some(clocks), _) => columns.push(clocks),
            (None, Some(hours)) => {
                columns.extend([Some(hours), named(Part::Minute)].into_iter().flatten())
            }
            (None, None) => {}
        }
    }
    columns
}

fn varies(sample: &Sample, column: usize) -> bool {
    sample.cells(column).any(|cell| Some(cell) != sample.cells(column).next())
}

/// The likeliest of several columns of dates. One with many blanks, such as the date of payment,
/// gives way to a full one, whatever its name.
fn best_dates(dataset: &Dataset, sample: &Sample, dates: &[usize]) -> Option<usize> {
    let filled = |column: usize| sample.cells(column).filter(|cell| cell.has_digits()).count();
    let fullest =
        dates.iter().filter(|&&column| varies(sample, column)).map(|&column| filled(column)).max();
    dates.iter().copied().min_by_key(|&column| {
        let is_sparse = 10 * filled(column) < 9 * fullest.unwrap_or(0);
        let rank = hints::time_rank(&dataset.names[column]).unwrap_or(usize::MAX);
        (is_sparse, rank, !varies(sample, column), Reverse(filled(column)))
    })
}

/// The time's columns among `free`; none if the file seems to have no times.
pub(super) fn detect(
    dataset: &Dataset,
    sample: &Sample,
    free: &[usize],
    reading: &mut Reading,
) -> Vec<usize> {
    let rank = |column: usize| hints::time_rank(&dataset.names[column]);
    let of_kind = |kind| free.iter().copied().filter(move |&column| sample.kinds[column] == kind);
    let named = |kind| of_kind(kind).filter(|&column| rank(column).is_some());
    let is_step = |column: usize| {
        NumericTime::detect(&hints::plain(&dataset.names[column]), &sample.numbers(column))
            == NumericTime::Step
    };
    // Beside a year, a column called "month" or "day" only completes it.
    let by_name = named(Kind::Number).min_by_key(|&column| (is_step(column), rank(column)));
    // A date that never changes, such as that of the export, gives way to a time that does.
    let dates: Vec<usize> = of_kind(Kind::Date).collect();
    let by_date = best_dates(dataset, sample, &dates).filter(|&column| {
        rank(column).is_some()
            || varies(sample, column)
            || !by_name.is_some_and(|other| varies(sample, other))
    });
    if let Some(chosen) = by_date.filter(|&chosen| dates.len() > 1 && rank(chosen).is_none()) {
        let (all, chosen) = (listed(dataset, dates), quoted(&dataset.names[chosen]));
        reading.warn(format!("the columns {all} all hold dates, and {chosen} was taken; data.timestamp can name another"));
    }
    let unreadable = named(Kind::Text).min_by_key(|&column| rank(column));
    let ascends = |&column: &usize| {
        let numbers = sample.numbers(column);
        let steps: Vec<f64> = numbers.windows(2).map(|pair| pair[1] - pair[0]).collect();
        let even = steps.iter().filter(|&&step| step != 0.0 && step == steps[0]).count();
        steps.len() >= 2
            && 2 * even > steps.len()
            && (!is_step(column) || sample.counts_rows(column))
    };
    let by_order =
        || of_kind(Kind::Number).take(2).find(|column| free.len() > 1 && ascends(column));
    let looks_like_times = |&column: &usize| {
        let name = hints::plain(&dataset.names[column]);
        match NumericTime::detect(&name, &sample.numbers(column)) {
            NumericTime::Compact(_) | NumericTime::YearMonth | NumericTime::YearWeek => {
                hints::mentions_time(&name)
            }
            NumericTime::Year => holds_month_names(sample, column + 1),
            _ => false,
        }
    };
    let by_shape = || {
        of_kind(Kind::Number).filter(looks_like_times).min_by_key(|&column| !varies(sample, column))
    };
    let first = by_date.or(by_name).or(unreadable).or_else(by_shape).or_else(by_order);
    first.map_or_else(Vec::new, |first| with_parts(first, dataset, sample))
}
