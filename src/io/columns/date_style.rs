//! How a whole column writes its times.

use std::collections::BTreeSet;

use foldhash::HashSet;

use crate::error::{Result, ensure, error, quoted};
use crate::io::cells::numeric_time::NumericTime;
use crate::io::cells::written_time::{self, DateNumbers, ORDERS, Order, Written};
use crate::io::cells::{Cell, names};
use crate::io::grid::Intervals;
use crate::panel::DataConfig;
use crate::time::civil::Date;
use crate::time::{DAY, Freq, Notation, Time, Timeline, Unit};

/// Two-digit years end no later than this.
const LAST_SHORT_YEAR: i64 = 2059;
/// An order wins when its dates fill their grid this many times as well as the next one's.
const CLEAR_LEAD: f64 = 1.5;

#[derive(Clone, Debug)]
pub(in crate::io) enum DateStyle {
    Written { order: Option<Order>, first_year: i64 },
    Format(String),
    Numeric(NumericTime),
}

impl DateStyle {
    #[inline]
    pub(in crate::io) fn read(&self, cell: Cell<&str>) -> Option<Time> {
        match (self, cell) {
            (_, Cell::Time(time)) => {
                Some(time).filter(|time| time.local.unsigned_abs() < 10_000 * 366 * DAY as u64)
            }
            (Self::Written { order, first_year }, Cell::Text(text)) => {
                written_time::parse(text)?.resolve(*order, *first_year)
            }
            // A cell of a date column that has lost its format.
            (Self::Written { .. }, _) => NumericTime::Spreadsheet
                .read(cell.plain_number().filter(|day| (1e4..1e5).contains(day))?),
            (Self::Format(format), _) => written_time::with_format(format, &cell.to_string()),
            (Self::Numeric(style), _) => {
                style.read(cell.plain_number().or_else(|| spreadsheet_with_comma(*style, cell))?)
            }
        }
    }

    /// What a cell should have been, for a message.
    pub(in crate::io) fn expectation(&self) -> String {
        match self {
            Self::Written { order: None, .. } => {
                "a date or a time such as 2024-01-31 13:00".to_owned()
            }
            Self::Written { order: Some(order), .. } => {
                format!("a date with the {} first, as the others are", first_part(*order))
            }
            Self::Format(format) => format!("a time in the format {}", quoted(format)),
            Self::Numeric(style) => format!("like the others, which are {}", style.describe()),
        }
    }

    /// Chooses from a column's first `cells`. Where they leave the order or the century open,
    /// `scan` must show the survey every cell.
    pub(in crate::io) fn detect<'a>(
        name: &str,
        cells: impl Iterator<Item = Cell<&'a str>> + Clone,
        config: &DataConfig,
        notes: &mut Vec<String>,
        scan: impl FnOnce(&mut DateSurvey) -> Result<()>,
    ) -> Result<Self> {
        if let Some(format) = &config.date_format {
            return Ok(Self::Format(format.clone()));
        }
        let all_fit = |format: &str| {
            let fits = |cell: Cell<&str>| matches!(cell, Cell::Text(text) if text.len() == 7 && written_time::with_format(format, text).is_some());
            cells.clone().next().is_some() && cells.clone().all(fits)
        };
        // These would pass for months, and for numbers.
        let weeks = ["%G-%V", "%G/%V"].into_iter().filter(|_| names::names_weeks(name));
        for (format, what) in weeks
            .map(|format| (format, "years and ISO weeks"))
            .chain([("%m.%Y", "months and years")])
        {
            if all_fit(format) {
                notes.push(format!("{} holds {what}", quoted(name)));
                return Ok(Self::Format(format.to_owned()));
            }
        }
        let number = |cell: Cell<&str>| {
            cell.plain_number().or_else(|| spreadsheet_with_comma(NumericTime::Spreadsheet, cell))
        };
        let numbers: Vec<f64> = cells.clone().filter_map(number).collect();
        if 2 * numbers.len() > cells.clone().count() {
            let style = NumericTime::detect(&names::plain(name), &numbers);
            let is_day_and_month = |number: &f64| {
                (1.0..32.0).contains(&(number % 100.0))
                    && (1..13).contains(&(*number as i64 / 100 % 100))
            };
            let may_be_dates = style == NumericTime::Step
                && numbers
                    .iter()
                    .all(|number| (1e4..1e6).contains(number) && is_day_and_month(number));
            ensure!(
                !may_be_dates,
                Data,
                "column {} has numbers such as {}, which seem to be dates with two-digit years; set data.date_format, for example to \"%y%m%d\"",
                quoted(name),
                numbers[0]
            );
            let is_year_last = |format: &&str| {
                numbers.iter().all(|&number| {
                    (1900.0..2100.0).contains(&(number % 1e4))
                        && written_time::with_format(format, &format!("{number:08}")).is_some()
                })
            };
            if let Some(format) = ["%d%m%Y", "%m%d%Y"]
                .into_iter()
                .filter(|_| style == NumericTime::Step)
                .find(is_year_last)
            {
                return Err(error!(
                    Data,
                    "column {} has numbers such as {:08}, which seem to be dates with the year last; set data.date_format, for example to \"{format}\"",
                    quoted(name),
                    numbers[0]
                ));
            }
            notes.push(format!("{} holds {}", quoted(name), style.describe()));
            return Ok(Self::Numeric(style));
        }
        let mut survey = DateSurvey::of(cells);
        if survey.example.is_none() {
            return Ok(Self::Written { order: None, first_year: LAST_SHORT_YEAR - 99 });
        }
        scan(&mut survey)?;
        survey
            .decide(config.freq, notes)
            .map_err(|error| error.at(format!("column {}", quoted(name))))
    }
}

fn spreadsheet_with_comma(style: NumericTime, cell: Cell<&str>) -> Option<f64> {
    match cell {
        Cell::Text(text) if style == NumericTime::Spreadsheet && text.find(',') == Some(5) => {
            text.replacen(',', ".", 1).parse().ok()
        }
        _ => None,
    }
}

fn first_part(order: Order) -> &'static str {
    match order {
        Order::Dmy => "day",
        Order::Mdy => "month",
        Order::Ymd => "year",
    }
}

/// The distinct dates of a column.
#[derive(Default)]
pub(in crate::io) struct DateSurvey {
    dates: HashSet<DateNumbers>,
    /// Whether a date comes with several times of day.
    is_sub_daily: bool,
    /// A cell that leaves the order or the century open.
    example: Option<String>,
}

/// The dates under one order.
struct Candidate {
    order: Order,
    first_year: i64,
    impossible: usize,
    days: BTreeSet<i64>,
    fill: f64,
}

impl DateSurvey {
    pub(super) fn of<'a>(cells: impl Iterator<Item = Cell<&'a str>>) -> Self {
        let (mut survey, mut last) = (Self::default(), None::<Written>);
        for cell in cells {
            let Cell::Text(text) = cell else { continue };
            let Some(written) = written_time::parse(text).filter(|written| written.is_possible())
            else {
                continue;
            };
            match last.replace(written).filter(|last| last.date == written.date) {
                Some(last) => survey.is_sub_daily |= last.clock != written.clock,
                None => drop(survey.dates.insert(written.date)),
            }
            if written.date.order.is_none() || written.date.has_short_year {
                survey.example.get_or_insert_with(|| text.to_owned());
            }
        }
        survey
    }

    pub(super) fn add(&mut self, later: Self) {
        self.dates.extend(later.dates);
        self.is_sub_daily |= later.is_sub_daily;
        self.example = self.example.take().or(later.example);
    }

    /// Two-digit years begin after the widest stretch of the century that has none of them.
    fn first_year(&self, order: Order) -> i64 {
        let short = self.dates.iter().filter(|date| date.has_short_year);
        let years: Vec<i64> = short
            .filter_map(|date| Some(date.resolve(Some(order), 0)?.year))
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect();
        let later = years.iter().cycle().skip(1);
        let newest =
            years.iter().zip(later).max_by_key(|&(year, later)| (later - year - 1).rem_euclid(100));
        newest.map_or(LAST_SHORT_YEAR, |(year, _)| {
            LAST_SHORT_YEAR - (LAST_SHORT_YEAR - year).rem_euclid(100)
        }) - 99
    }

    /// The share of their grid that `days` fill, lessened where several fall in one step.
    fn fill(&self, days: &BTreeSet<i64>, freq: Option<Freq>) -> f64 {
        let times = || days.iter().map(|day| Time { local: day * DAY, notation: Notation::Date });
        let mut intervals = Intervals::default();
        intervals.add_series(times());
        let freq = freq.or_else(|| intervals.infer().ok().filter(|_| !self.is_sub_daily));
        let freq = freq
            .filter(|freq| !matches!(freq.unit, Unit::Second | Unit::Step))
            .unwrap_or(Freq::new(Unit::Day, 1));
        let steps: BTreeSet<i64> =
            times().map(|time| Timeline::units(freq.unit, time).div_euclid(freq.count)).collect();
        let span = steps.last().zip(steps.first()).map_or(1, |(last, first)| last - first + 1);
        (steps.len() as f64).powi(2) / (span as f64 * days.len().max(1) as f64)
    }

    fn decide(&self, freq: Option<Freq>, notes: &mut Vec<String>) -> Result<DateStyle> {
        let candidate = |order: Order| {
            let first_year = self.first_year(order);
            let resolved = || self.dates.iter().map(|date| date.resolve(Some(order), first_year));
            let days = resolved().flatten().map(|date| date.days()).collect();
            Candidate {
                order,
                first_year,
                impossible: resolved().filter(Option::is_none).count(),
                fill: self.fill(&days, freq),
                days,
            }
        };
        let is_open = |date: &&DateNumbers| date.order.is_none();
        let may_be_year_first = self.dates.iter().filter(is_open).all(|date| date.has_short_year);
        let orders = ORDERS.into_iter().filter(|&order| order != Order::Ymd || may_be_year_first);
        let mut candidates: Vec<Candidate> = orders.map(candidate).collect();
        let fewest = candidates.iter().map(|candidate| candidate.impossible).min().unwrap_or(0);
        let best_fill = candidates
            .iter()
            .filter(|candidate| candidate.impossible == fewest)
            .fold(0.0, |best, candidate| candidate.fill.max(best));
        candidates.retain(|candidate| {
            candidate.impossible == fewest && candidate.fill * CLEAR_LEAD >= best_fill
        });

        let example = self.example.as_deref().unwrap_or_default();
        let chosen = &candidates[0];
        let same_dates = |other: &Candidate| {
            self.dates.iter().all(|date| {
                date.resolve(Some(other.order), other.first_year)
                    == date.resolve(Some(chosen.order), chosen.first_year)
            })
        };
        // "Jan 05" is a month of 2005 only if the months follow each other.
        let dates = || chosen.days.iter().map(|&days| Date::from_days(days));
        let months = dates()
            .next_back()
            .zip(dates().next())
            .map_or(0, |(last, first)| last.months() - first.months());
        let has_one_number = example
            .split(|c: char| !c.is_ascii_digit())
            .filter(|digits| !digits.is_empty())
            .count()
            == 1;
        let may_lack_years = has_one_number
            && dates().all(|date| (1..=31).contains(&(date.year % 100)))
            && months > 4 * chosen.days.len() as i64;
        ensure!(
            !may_lack_years,
            Data,
            "dates such as {} seem to be days with no year; add it, or if they are months, set data.date_format to \"%b %y\" or the like",
            quoted(example)
        );
        // Nobody writes the month first with dots.
        let is_dotted = chosen.order == Order::Dmy
            && example.split(' ').next().is_some_and(|date| date.matches('.').count() == 2);
        if let Some(rival) = candidates.iter().find(|other| !is_dotted && !same_dates(other)) {
            return Err(error!(
                Data,
                "dates such as {} could have the {} or the {} first, and are as regular either way; \
                 set data.date_format, for example to \"%d/%m/%Y\" or \"%m/%d/%Y\"",
                quoted(example),
                first_part(chosen.order),
                first_part(rival.order)
            ));
        }
        let style = DateStyle::Written {
            order: self.dates.iter().find(is_open).map(|_| chosen.order),
            first_year: chosen.first_year,
        };
        if let Some(time) = style.read(Cell::Text(example)).filter(|_| !chosen.days.is_empty()) {
            notes.push(format!(
                "{} was read as {time}; data.date_format can say otherwise",
                quoted(example)
            ));
        }
        Ok(style)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn last_of(texts: &[String]) -> Result<String> {
        let cells = texts.iter().map(|text| Cell::Text(&**text));
        let style = DateStyle::detect(
            "date",
            cells.clone(),
            &DataConfig::default(),
            &mut Vec::new(),
            |_| Ok(()),
        )?;
        Ok(cells.clone().next_back().and_then(|cell| style.read(cell)).unwrap().to_string())
    }

    #[test]
    fn regularity_decides_the_order_and_the_century() {
        let months = |format: fn(i64, i64) -> String| {
            (0..30).map(|n| format(n % 12 + 1, 22 + n / 12)).collect::<Vec<_>>()
        };
        assert_eq!(
            last_of(&months(|month, year| format!("1/{month}/{year}"))).unwrap(),
            "2024-06-01"
        );
        assert_eq!(
            last_of(&months(|month, year| format!("{month}/1/20{year}"))).unwrap(),
            "2024-06-01"
        );
        let days: Vec<String> = (1..=28)
            .flat_map(|day| [format!("24-01-{day:02}"), format!("24-02-{day:02}")])
            .collect();
        assert_eq!(last_of(&days).unwrap(), "2024-02-28");
        let years: Vec<String> =
            (1950..2024).rev().map(|year| format!("Jan-{:02}", year % 100)).collect();
        assert_eq!(last_of(&years).unwrap(), "1950-01-01");
    }

    #[test]
    fn a_true_tie_names_the_setting() {
        let tied: Vec<String> = (1..=12).map(|n| format!("01/{n:02}/2024")).collect();
        assert!(last_of(&tied).unwrap_err().to_string().contains("data.date_format"));
    }
}
