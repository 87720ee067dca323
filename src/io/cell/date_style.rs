//! How a whole column writes its times.

use crate::error::{Result, error, quoted};
use crate::io::cell::Cell;
use crate::io::cell::date_order::{DateSurvey, first_part};
use crate::io::cell::hints;
use crate::io::cell::numeric_time::NumericTime;
use crate::panel::Reading;
use crate::time::civil::DateOrder;
use crate::time::written::{self, LAST_SHORT_YEAR};
use crate::time::{DAY, Notation, Time};

/// With a time of day after them, these are the spellings beside ISO 8601 in which a file has
/// millions of different times. jiff reads them many times as fast as [`written::parse`].
const DATE_FORMATS: [(Option<DateOrder>, &str); 6] = [
    (Some(DateOrder::Dmy), "%d/%m/%Y"),
    (Some(DateOrder::Dmy), "%d.%m.%Y"),
    (Some(DateOrder::Dmy), "%d-%m-%Y"),
    (Some(DateOrder::Mdy), "%m/%d/%Y"),
    (Some(DateOrder::Mdy), "%m-%d-%Y"),
    (None, "%Y/%m/%d"),
];
const CLOCK_FORMATS: [&str; 4] = ["%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p"];
/// The start of the year 1000. jiff's `%Y` takes two digits for a year before it.
const FOUR_DIGIT_YEARS: i64 = -354_285 * DAY;

#[derive(Clone, Debug)]
pub(crate) enum DateStyle {
    /// Any spelling that people use. `usual` is the format of the column's first cell, if jiff has it.
    Written {
        order: Option<DateOrder>,
        first_year: i64,
        usual: Option<String>,
    },
    Format(String),
    Numeric(NumericTime),
    /// A month or a quarter with no year.
    MonthOf1970,
}

/// The months from January to the start of `Mar`, `3` or `Q2`.
pub(crate) fn month_of_year(cell: Cell<&str>) -> Option<i64> {
    let text = cell.to_string().to_lowercase();
    let month = match text.strip_prefix('q') {
        Some(quarter) => 3 * i64::from(quarter.parse::<u8>().ok()?) - 2,
        None => text.parse().ok().or_else(|| written::month_named(text.trim_end_matches('.')))?,
    };
    (1..=12).contains(&month).then(|| month - 1)
}

/// A number, or a spreadsheet's day with a decimal comma.
fn number(cell: Cell<&str>) -> Option<f64> {
    match cell {
        Cell::Text(text) if text.find(',') == Some(5) => text.replacen(',', ".", 1).parse().ok(),
        _ => cell.plain_number(),
    }
}

impl DateStyle {
    pub(crate) fn read(&self, cell: Cell<&str>) -> Option<Time> {
        match (self, cell) {
            (_, Cell::Time(time)) => {
                Some(time).filter(|time| time.local.unsigned_abs() < 10_000 * 366 * DAY as u64)
            }
            (Self::Written { order, first_year, usual }, Cell::Text(text)) => {
                let by_jiff = match usual {
                    Some(format) => written::with_format(format, text),
                    None => written::iso(text),
                };
                let by_words = || written::parse(text)?.resolve(*order, *first_year);
                by_jiff.filter(|time| time.local >= FOUR_DIGIT_YEARS).or_else(by_words)
            }
            // A cell of a date column that has lost its format.
            (Self::Written { .. }, _) => NumericTime::Spreadsheet
                .read(cell.plain_number().filter(|day| (1e4..1e5).contains(day))?),
            (Self::Format(format), _) => written::with_format(format, &cell.to_string()),
            (Self::Numeric(style @ NumericTime::Spreadsheet), _) => style.read(number(cell)?),
            (Self::Numeric(style), _) => style.read(cell.plain_number()?),
            (Self::MonthOf1970, _) => {
                Some(Time { local: 0, notation: Notation::Date }.plus_months(month_of_year(cell)?))
            }
        }
    }

    /// What a cell should have been, for a message.
    pub(crate) fn expectation(&self) -> String {
        match self {
            Self::Written { order: None, .. } => {
                "a date or a time such as 2024-01-31 13:00".to_owned()
            }
            Self::Written { order: Some(order), .. } => {
                format!("a date with the {} first, as the others are", first_part(*order))
            }
            Self::Format(format) => format!("a time in the format {}", quoted(format)),
            Self::Numeric(style) => format!("like the others, which are {}", style.describe()),
            Self::MonthOf1970 => "a month or a quarter, as the others are".to_owned(),
        }
    }

    /// Chooses from the first `cells` of the column `name` in the file `label`. Where they leave
    /// the order or the century open, it asks for a survey of `all` cells.
    pub(crate) fn detect(
        (label, name): (&str, &str),
        cells: &[Cell<&str>],
        reading: &mut Reading,
        all: impl FnOnce() -> Result<DateSurvey>,
    ) -> Result<Self> {
        let place = format!("{label}: column {}", quoted(name));
        if let Some(format) =
            reading.config.date_format.clone().or_else(|| short_format(name, cells, reading))
        {
            return Ok(Self::Format(format));
        }
        let numbers: Vec<f64> = cells.iter().copied().filter_map(number).collect();
        if 2 * numbers.len() > cells.len() {
            let style =
                NumericTime::detect(&hints::plain(name), &numbers).as_before(&reading.config);
            if style == NumericTime::Step {
                refuse_dates_as_steps(&numbers).map_err(|error| error.at(place))?;
            }
            reading.config.conventions.counts_weeks = style == NumericTime::YearWeek;
            reading.notes.push(format!("{} holds {}", quoted(name), style.describe()));
            return Ok(Self::Numeric(style));
        }
        let mut survey = DateSurvey::of(cells);
        let Some(example) = survey.example.clone() else {
            return Ok(Self::written(None, LAST_SHORT_YEAR - 99, cells));
        };
        survey.add(all()?);
        // Records' starts are too few, and too far apart, to be regular at the series' frequency.
        let freq = reading.config.freq.filter(|_| name != "start");
        let (order, first_year) = survey.decide(freq, reading).map_err(|error| error.at(place))?;
        let (style, conventions) =
            (Self::written(order, first_year, cells), &mut reading.config.conventions);
        conventions.date_order = order.or(conventions.date_order);
        if let Some(time) = style.read(Cell::Text(&example)) {
            reading.notes.push(format!(
                "{} was read as {time}; data.date_format can say otherwise",
                quoted(&example)
            ));
        }
        Ok(style)
    }

    fn written(order: Option<DateOrder>, first_year: i64, cells: &[Cell<&str>]) -> Self {
        let first = cells.first().map(ToString::to_string).unwrap_or_default();
        let dates = DATE_FORMATS.iter().filter(|(own, _)| *own == order);
        let mut formats =
            dates.flat_map(|(_, date)| CLOCK_FORMATS.map(|clock| format!("{date} {clock}")));
        let usual = formats.find(|format| written::with_format(format, &first).is_some());
        Self::Written { order, first_year, usual }
    }
}

/// The format of weeks that would pass for months, or of months that would pass for numbers.
fn short_format(name: &str, cells: &[Cell<&str>], reading: &mut Reading) -> Option<String> {
    let all_fit = |format: &str| {
        let fits = |cell: &Cell<&str>| matches!(cell, Cell::Text(text) if text.len() == 7 && written::with_format(format, text).is_some());
        !cells.is_empty() && cells.iter().all(fits)
    };
    let weeks: &[&str] = if hints::names_weeks(name) { &["%G-%V", "%G/%V"] } else { &[] };
    let weeks = weeks.iter().map(|&format| (format, "years and ISO weeks"));
    let (format, what) =
        weeks.chain([("%m.%Y", "months and years")]).find(|(format, _)| all_fit(format))?;
    reading.notes.push(format!("{} holds {what}", quoted(name)));
    Some(format.to_owned())
}

/// Dates with no separators and an unusual order would pass for step numbers.
fn refuse_dates_as_steps(numbers: &[f64]) -> Result<()> {
    let has_short_year = |&number: &f64| {
        (1e4..1e6).contains(&number)
            && (1.0..32.0).contains(&(number % 100.0))
            && (1..13).contains(&(number as i64 / 100 % 100))
    };
    let has_year_last = |format: &&str| {
        numbers.iter().all(|&number| {
            (1900.0..2100.0).contains(&(number % 1e4))
                && written::with_format(format, &format!("{number:08}")).is_some()
        })
    };
    let (example, oddity, format) = if numbers.iter().all(has_short_year) {
        (numbers[0].to_string(), "two-digit years", "%y%m%d")
    } else if let Some(format) = ["%d%m%Y", "%m%d%Y"].into_iter().find(has_year_last) {
        (format!("{:08}", numbers[0]), "the year last", format)
    } else {
        return Ok(());
    };
    Err(error!(
        Data,
        "numbers such as {example} seem to be dates with {oddity}; set data.date_format, for example to \"{format}\""
    ))
}
