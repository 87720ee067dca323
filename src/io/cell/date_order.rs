//! Decides from a whole column whether the day or the month comes first, and in which century.

use std::collections::BTreeSet;

use foldhash::HashSet;

use crate::error::{Result, ensure, error, quoted};
use crate::io::cell::Cell;
use crate::panel::{DataConfig, Reading, TrainingRows};
use crate::time::civil::{Date, DateOrder};
use crate::time::intervals::Intervals;
use crate::time::written::{self, DateNumbers, LAST_SHORT_YEAR, ORDERS};
use crate::time::{DAY, Freq, Notation, Time, Timeline, Unit};
use crate::warning::{Warning, WarningKind};

/// An order wins when its dates fill their grid this many times as well as the next one's.
const CLEAR_LEAD: f64 = 1.5;
/// With fewer dates, a clear lead may be chance, and the order of the files before is trusted.
const FEWEST_TO_OVERRULE: usize = 4;

pub(crate) fn first_part(order: DateOrder) -> &'static str {
    match order {
        DateOrder::Dmy => "day",
        DateOrder::Mdy => "month",
        DateOrder::Ymd => "year",
    }
}

/// The distinct dates of a column.
#[derive(Default)]
pub(crate) struct DateSurvey {
    dates: HashSet<DateNumbers>,
    /// Whether a date comes with several times of day.
    is_sub_daily: bool,
    /// A cell that leaves the order or the century open.
    pub(crate) example: Option<String>,
}

/// The dates under one order.
struct Candidate {
    order: DateOrder,
    first_year: i64,
    impossible: usize,
    days: BTreeSet<i64>,
    fill: f64,
}

impl DateSurvey {
    pub(crate) fn of(cells: &[Cell<&str>]) -> Self {
        let (mut survey, mut first_cells) = (Self::default(), foldhash::HashMap::default());
        for &cell in cells {
            let Cell::Text(text) = cell else { continue };
            // Parsing is slow, so a date is passed over if it has been seen before its time of day.
            let date = text.split_once(' ').map_or(text, |(date, _)| date);
            let has_whole_date = date.matches(['/', '.', '-']).count() == 2;
            let date = if has_whole_date { date } else { text };
            if let Some(first) = first_cells.insert(date, text) {
                survey.is_sub_daily |= first != text;
            } else if let Some(found) = written::parse(text).filter(|found| found.is_possible()) {
                survey.is_sub_daily |= !survey.dates.insert(found.date) && found.clock.is_some();
                if found.date.order.is_none() || found.date.has_short_year {
                    survey.example.get_or_insert_with(|| text.to_owned());
                }
            }
        }
        survey
    }

    pub(crate) fn add(&mut self, later: Self) {
        self.dates.extend(later.dates);
        self.is_sub_daily |= later.is_sub_daily;
        self.example = self.example.take().or(later.example);
    }

    /// Two-digit years begin after the widest stretch of the century that has none of them.
    fn first_year(&self, order: DateOrder) -> i64 {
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

    /// The orders under which the fewest dates are impossible.
    fn candidates(&self, freq: Option<Freq>) -> Vec<Candidate> {
        let candidate = |order: DateOrder| {
            let first_year = self.first_year(order);
            let resolved = || self.dates.iter().map(|date| date.resolve(Some(order), first_year));
            let days = resolved().flatten().map(|date| date.days()).collect();
            let impossible = resolved().filter(Option::is_none).count();
            Candidate { order, first_year, impossible, fill: self.fill(&days, freq), days }
        };
        let may_be_year_first =
            self.dates.iter().all(|date| date.order.is_some() || date.has_short_year);
        let orders =
            ORDERS.into_iter().filter(|&order| order != DateOrder::Ymd || may_be_year_first);
        let mut candidates: Vec<Candidate> = orders.map(candidate).collect();
        let fewest = candidates.iter().map(|own| own.impossible).min();
        candidates.retain(|own| Some(own.impossible) == fewest);
        candidates
    }

    /// Keeps the order of the files before, or else those that are about as regular as the best.
    fn narrow(
        &self,
        candidates: &mut Vec<Candidate>,
        config: &DataConfig,
        warnings: &mut Vec<Warning>,
    ) {
        let best_fill = candidates.iter().map(|own| own.fill).fold(0.0, f64::max);
        let is_regular = |own: &Candidate| own.fill * CLEAR_LEAD >= best_fill;
        let earlier =
            candidates.iter().find(|own| Some(own.order) == config.conventions.date_order);
        // Events are irregular by nature.
        let can_overrule = config.training_rows == Some(TrainingRows::OnTheGrid)
            && self.dates.len() >= FEWEST_TO_OVERRULE;
        match earlier.map(|own| (own.order, is_regular(own))) {
            Some((order, false)) if can_overrule => warnings.push(WarningKind::Reading.of(format!(
                "the training data had the {} first, but these dates are regular only otherwise; data.date_format can settle it",
                first_part(order)
            ))),
            Some((order, _)) => return candidates.retain(|own| own.order == order),
            None => {}
        }
        candidates.retain(is_regular);
    }

    /// The order, if any date leaves it open, and the first of the hundred two-digit years.
    pub(crate) fn decide(
        &self,
        freq: Option<Freq>,
        reading: &mut Reading,
    ) -> Result<(Option<DateOrder>, i64)> {
        let (example, mut candidates) =
            (self.example.as_deref().unwrap_or_default(), self.candidates(freq));
        self.narrow(&mut candidates, &reading.config, &mut reading.warnings);
        let (chosen, shown) = (&candidates[0], quoted(example));
        ensure!(
            !chosen.may_lack_years(example),
            Data,
            "dates such as {shown} seem to be days with no year; add it, or if they are months, set data.date_format to \"%b %y\" or the like"
        );
        // Nobody writes the month first with dots.
        let is_dotted = chosen.order == DateOrder::Dmy
            && example.split(' ').next().is_some_and(|date| date.matches('.').count() == 2);
        let read = |date: &DateNumbers, by: &Candidate| date.resolve(Some(by.order), by.first_year);
        let differs = |other: &&Candidate| {
            self.dates.iter().any(|date| read(date, other) != read(date, chosen))
        };
        if !is_dotted && let Some(rival) = candidates.iter().find(differs) {
            let [chosen, rival] = [chosen, rival].map(|own| first_part(own.order));
            return Err(error!(
                Data,
                "dates such as {shown} could have the {chosen} or the {rival} first, and are as regular either way; \
                 set data.date_format, for example to \"%d/%m/%Y\" or \"%m/%d/%Y\""
            ));
        }
        let is_open = self.dates.iter().any(|date| date.order.is_none());
        Ok((is_open.then_some(chosen.order), chosen.first_year))
    }
}

impl Candidate {
    /// "Jan 05" is a month of 2005 only if the months follow each other.
    fn may_lack_years(&self, example: &str) -> bool {
        let dates = || self.days.iter().map(|&days| Date::from_days(days));
        let ends = dates().next_back().zip(dates().next());
        let months = ends.map_or(0, |(last, first)| last.months() - first.months());
        let numbers =
            example.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty());
        numbers.count() == 1
            && dates().all(|date| (1..=31).contains(&(date.year % 100)))
            && months > 4 * self.days.len() as i64
    }
}
