//! Finds the column or columns that give a row's time, and reads them.

use std::collections::HashSet;
use std::ops::ControlFlow;

use super::date_style::{DateStyle, DateSurvey};
use super::sample::Sample;
use super::time_part::{Part, part_named};
use crate::error::{Result, error, list_some, quoted};
use crate::io::cells::numeric_time::NumericTime;
use crate::io::cells::written_time;
use crate::io::cells::{Cell, Kind, names};
use crate::io::coded::Coded;
use crate::io::formats::{Column, Dataset, Slice};
use crate::panel::{DataConfig, Reading};
use crate::time::{DAY, Time};

fn holds_clocks(sample: &Sample, column: usize) -> bool {
    let clocks = sample.cells(column).filter(
        |cell| matches!(cell, Cell::Text(text) if written_time::parse_clock(text).is_some()),
    );
    2 * clocks.count() > sample.cells(column).count()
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
    let style = NumericTime::detect(&names::plain(&dataset.names[first]), &sample.numbers(first));
    let has_clock = |cell: Cell<&str>| match cell {
        Cell::Time(time) => time.local % DAY != 0,
        Cell::Text(text) => written_time::parse(text)
            .and_then(|written| written.clock)
            .is_some_and(|clock| clock.seconds != 0),
        _ => false,
    };
    match (sample.kinds[first], style) {
        (Kind::Number, NumericTime::Year) => match named(Part::Month).zip(named(Part::Day)) {
            Some((month, day)) => columns.extend([month, day]),
            None => {
                return columns
                    .into_iter()
                    .chain(named(Part::Month).or(named(Part::Week)).or(named(Part::Quarter)))
                    .collect();
            }
        },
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

/// The time's columns among `free`; none if the file seems to have no times.
pub(super) fn detect(
    dataset: &Dataset,
    sample: &Sample,
    free: &[usize],
    reading: &mut Reading,
) -> Vec<usize> {
    let name = |column: usize| &*dataset.names[column];
    let rank =
        |column: usize| names::TIMES.iter().position(|&known| known == names::plain(name(column)));
    let of_kind = |kind| free.iter().copied().filter(move |&column| sample.kinds[column] == kind);
    let varies =
        |column: usize| sample.cells(column).any(|cell| Some(cell) != sample.cells(column).next());

    let dates: Vec<usize> = of_kind(Kind::Date).collect();
    let by_date = dates
        .iter()
        .copied()
        .min_by_key(|&column| (rank(column).unwrap_or(usize::MAX), !varies(column)));
    let style =
        |column: usize| NumericTime::detect(&names::plain(name(column)), &sample.numbers(column));
    // Beside a year, a column called "month" or "day" only completes it.
    let by_name = || {
        of_kind(Kind::Number)
            .filter(|&column| rank(column).is_some())
            .min_by_key(|&column| (style(column) == NumericTime::Step, rank(column)))
    };
    // A date that never changes, such as that of the export, gives way to a time that does.
    let by_date = by_date.filter(|&column| {
        rank(column).is_some() || varies(column) || !by_name().is_some_and(varies)
    });
    if let Some(chosen) = by_date.filter(|&chosen| dates.len() > 1 && rank(chosen).is_none()) {
        let all = list_some(dates.iter().map(|&column| quoted(name(column))));
        reading.warnings.push(format!(
            "the columns {all} all hold dates, and {} was taken; data.timestamp can name another",
            quoted(name(chosen))
        ));
    }
    let unreadable = || {
        of_kind(Kind::Text)
            .filter(|&column| rank(column).is_some())
            .min_by_key(|&column| rank(column))
    };
    let by_order = || {
        let ascends = |column: usize| {
            let numbers = sample.numbers(column);
            let steps: Vec<f64> = numbers.windows(2).map(|pair| pair[1] - pair[0]).collect();
            let even = steps.iter().filter(|&&step| step != 0.0 && step == steps[0]).count();
            steps.len() >= 2
                && 2 * even > steps.len()
                && (style(column) != NumericTime::Step || sample.counts_rows(column))
        };
        of_kind(Kind::Number).take(2).find(|&column| free.len() > 1 && ascends(column))
    };
    by_date
        .or_else(by_name)
        .or_else(unreadable)
        .or_else(by_order)
        .map_or_else(Vec::new, |first| with_parts(first, dataset, sample))
}

/// Reads a row's time from its cells.
pub(in crate::io) struct TimeReader {
    pub(in crate::io) style: DateStyle,
    parts: Vec<Part>,
}

impl TimeReader {
    pub(super) fn new(
        dataset: &Dataset,
        sample: &Sample,
        columns: &[usize],
        config: &DataConfig,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let name = &dataset.names[columns[0]];
        let mut failed_scan = None;
        let style = DateStyle::detect(name, sample.cells(columns[0]), config, notes, |survey| {
            let of_slice = |slice: Slice| {
                DateSurvey::of(Coded::of_column(&slice.columns[0]).values.into_iter())
            };
            let add = |found| {
                survey.add(found);
                Ok(ControlFlow::Continue(()))
            };
            failed_scan = dataset.scan_in_parallel(&columns[..1], of_slice, add).err();
            Ok(())
        });
        failed_scan.map_or(Ok(()), Err)?;
        let style = style.map_err(|error| error.at(&dataset.label))?;

        let is_year = matches!(style, DateStyle::Numeric(NumericTime::Year));
        let usual: &[Part] = if is_year {
            &[Part::Month, Part::Day, Part::Clock, Part::Minute]
        } else {
            &[Part::Clock, Part::Minute]
        };
        let part = |(place, &column): (usize, &usize)| {
            let part = part_named(&dataset.names[column]).or(usual.get(place).copied());
            let is_military = part == Some(Part::Clock)
                && sample.numbers(column).iter().any(|&number| number >= 100.0);
            part.filter(|part| (is_year || usual.contains(part)) && !matches!(style, DateStyle::Numeric(NumericTime::Step))).map(|part| if is_military { Part::Military } else { part }).ok_or_else(|| {
                error!(Config, "data.timestamp can't add {} to {}; list a date and then its time, or a year, a month and a day", quoted(&dataset.names[column]), quoted(name))
            })
        };
        Ok(Self { parts: columns[1..].iter().enumerate().map(part).collect::<Result<_>>()?, style })
    }

    /// `cell` gives the row's cell in each of the time's columns. An error is the one at fault.
    #[inline]
    pub(in crate::io) fn read<'a>(
        &self,
        cell: impl Fn(usize) -> Cell<&'a str>,
    ) -> Result<Time, usize> {
        let mut time = self.style.read(cell(0)).ok_or(0usize)?;
        for (place, &part) in (1..).zip(&self.parts) {
            time = part.read(cell(place)).and_then(|value| part.add(value, time)).ok_or(place)?;
        }
        Ok(time)
    }

    /// As [`read`](Self::read) for each row of the time's `columns`.
    pub(in crate::io) fn read_all(&self, columns: &[Column]) -> Vec<Option<Time>> {
        let mut times: Vec<_> =
            Coded::of_column(&columns[0]).map(|cell| self.style.read(cell)).collect();
        for (column, &part) in columns[1..].iter().zip(&self.parts) {
            let values = Coded::of_column(column).map(|cell| part.read(cell));
            for (time, value) in times.iter_mut().zip(values) {
                *time = value.zip(*time).and_then(|(value, time)| part.add(value, time));
            }
        }
        times
    }
}
