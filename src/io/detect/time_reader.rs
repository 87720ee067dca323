//! Reads a row's time from its cells.

use std::ops::ControlFlow;

use super::sample::Sample;
use crate::error::{Result, ensure, quoted};
use crate::io::cell::Cell;
use crate::io::cell::date_order::DateSurvey;
use crate::io::cell::date_style::DateStyle;
use crate::io::cell::numeric_time::NumericTime;
use crate::io::cell::time_part::{Part, PartValue, part_named};
use crate::io::formats::{Dataset, Slice};
use crate::io::keys::read_each;
use crate::panel::Reading;
use crate::time::{Freq, Notation, Time, written};

pub(in crate::io) struct TimeReader {
    style: DateStyle,
    /// What each column after the first adds.
    parts: Vec<Part>,
    /// Where times name periods of a fiscal year: its frequency, and the months in a period.
    fiscal: Option<(Freq, i64)>,
    /// Numbers since 1970 are instants, which a time zone must not shift.
    is_utc: bool,
}

impl TimeReader {
    pub(super) fn of_style(style: DateStyle) -> Self {
        Self { style, parts: Vec::new(), fiscal: None, is_utc: false }
    }

    /// For times that are all at hand. `label` and `name` say where they are from.
    pub(in crate::io) fn of_cells(
        label: &str,
        name: &str,
        cells: &[Cell<&str>],
        reading: &mut Reading,
    ) -> Result<Self> {
        let style = DateStyle::detect((label, name), cells, reading, || Ok(DateSurvey::default()))?;
        Ok(Self::of_style(style).under_settings(cells, reading))
    }

    pub(super) fn of_columns(
        dataset: &Dataset,
        sample: &Sample,
        columns: &[usize],
        reading: &mut Reading,
    ) -> Result<Self> {
        let (name, cells) = (&*dataset.names[columns[0]], Vec::from_iter(sample.cells(columns[0])));
        let style = DateStyle::detect((&dataset.label, name), &cells, reading, || {
            let mut all = DateSurvey::default();
            let survey = |slice: Slice| DateSurvey::of(&slice.cells()[0]);
            dataset.scan(&columns[..1], survey, |found| {
                all.add(found);
                Ok(ControlFlow::Continue(()))
            })?;
            Ok(all)
        })?;
        let usual: &[Part] = match style {
            DateStyle::Numeric(NumericTime::Year) => {
                &[Part::Month, Part::Day, Part::Clock, Part::Minute, Part::Week, Part::Quarter]
            }
            DateStyle::Numeric(NumericTime::Step) => &[],
            _ => &[Part::Clock, Part::Minute],
        };
        let mut parts = Vec::new();
        for (place, &column) in columns[1..].iter().enumerate() {
            let part = part_named(&dataset.names[column]).or(usual.get(place).copied());
            ensure!(
                part.is_some_and(|part| usual.contains(&part)),
                Config,
                "data.timestamp can't add {} to {}; list a date and then its time, or a year, a month and a day",
                quoted(&dataset.names[column]),
                quoted(name)
            );
            let is_military = part == Some(Part::Clock)
                && sample.numbers(column).iter().any(|&number| number >= 100.0);
            parts.extend(if is_military { Some(Part::Military) } else { part });
        }
        let reader = Self { parts, ..Self::of_style(style) }.under_settings(&cells, reading);
        if let Some(&last) =
            columns.last().filter(|&&last| sample.cells(last).any(|cell| reader.is_total(cell)))
        {
            let name = quoted(&dataset.names[last]);
            reading.notes.push(format!(
                "rows with month 13 in {name} were taken for a year's total, and left out"
            ));
        }
        Ok(reader)
    }

    /// Whether `cell`, of the time's last column, stands for a whole year among its months.
    pub(in crate::io) fn is_total(&self, cell: Cell<&str>) -> bool {
        match (&self.style, &self.parts[..]) {
            (DateStyle::Numeric(style), []) => {
                cell.plain_number().is_some_and(|value| style.is_total(value))
            }
            (_, [Part::Month]) => matches!(Part::Month.read(cell), Some(PartValue::Number(13))),
            _ => false,
        }
    }

    fn under_settings(self, cells: &[Cell<&str>], reading: &Reading) -> Self {
        let is_quarter =
            |cell: &Cell<&str>| matches!(cell, Cell::Text(text) if written::names_a_quarter(text));
        let months = match (&self.style, &self.parts[..]) {
            (DateStyle::Numeric(NumericTime::Year), []) => Some(12),
            (DateStyle::Numeric(NumericTime::Year), [Part::Quarter]) => Some(3),
            (DateStyle::Written { .. }, []) if cells.first().is_some_and(is_quarter) => Some(3),
            _ => None,
        };
        let fiscal = reading.config.freq.filter(|freq| freq.fiscal_shift != 0).zip(months);
        let is_epoch = matches!(self.style, DateStyle::Numeric(NumericTime::Epoch(_)));
        Self { fiscal, is_utc: is_epoch && reading.config.timezone.is_some(), ..self }
    }

    /// What the cell in the time's column number `place` should have been, for a message.
    pub(in crate::io) fn expectation(&self, place: usize) -> String {
        if place == 0 { self.style.expectation() } else { "a part of a time".to_owned() }
    }

    fn finish(&self, time: Time) -> Time {
        match self.fiscal {
            Some((freq, months)) => freq.fiscal_start(time, months),
            None if self.is_utc => Time { notation: Notation::Offset(0), ..time },
            None => time,
        }
    }

    /// `cell` gives the row's cell in each of the time's columns. An error is the one at fault.
    pub(in crate::io) fn read<'a>(
        &self,
        cell: impl Fn(usize) -> Cell<&'a str>,
    ) -> Result<Time, usize> {
        let mut time = self.style.read(cell(0)).ok_or(0usize)?;
        for (place, &part) in (1..).zip(&self.parts) {
            time = part.read(cell(place)).and_then(|value| part.add(value, time)).ok_or(place)?;
        }
        Ok(self.finish(time))
    }

    /// As [`read`](Self::read) for each row of the time's `columns`.
    pub(in crate::io) fn read_all(&self, columns: &[Vec<Cell<&str>>]) -> Vec<Option<Time>> {
        let mut times = read_each(&columns[0], |cell| self.style.read(cell));
        for (cells, &part) in columns[1..].iter().zip(&self.parts) {
            for (time, value) in times.iter_mut().zip(read_each(cells, |cell| part.read(cell))) {
                *time = value.zip(*time).and_then(|(value, time)| part.add(value, time));
            }
        }
        times.iter_mut().flatten().for_each(|time| *time = self.finish(*time));
        times
    }
}
