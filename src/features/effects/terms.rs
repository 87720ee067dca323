//! The things that can have an effect, and their values along a series.

use std::f64::consts::TAU;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::features::covariates::Input;
use crate::features::occasions::{DAYS_AROUND, Kind, Occasion, name_hash};
use crate::panel::{Role, Series};
use crate::time::civil::{self, Date};
use crate::time::{DAY, Freq, HOUR, Unit};

/// Where a real covariate's effect may bend, in tenths of its standard deviation.
const KNOTS: [i8; 3] = [0, -8, 8];
/// An effect is followed beyond the range of training by this share of its width.
const EFFECT_MARGIN: f64 = 1.5;
/// The cost of a fit grows with the square of its columns.
const MOST_COLUMNS: usize = 256;
/// Twelve waves a year resolve about two weeks.
const MOST_HARMONICS: usize = 12;
const YEAR: f64 = 365.2425;
/// The last steps of a month that have a term of their own, whatever the month's length.
const MONTH_END_STEPS: i64 = 3;

/// Terms are fitted in this order, so that what the user named explains a day before its date does.
/// Names and labels are hashed, and `input` is a covariate's place among the model's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Term {
    Real {
        input: u32,
    },
    Hinge {
        input: u32,
        knot: i8,
    },
    Harmonic {
        waves: u8,
        is_sine: bool,
    },
    Category {
        input: u32,
        label: u32,
    },
    /// What all holidays or all events have in common, so many steps or days after them.
    Any {
        kind: Kind,
        after: i8,
    },
    Named {
        name: u32,
        after: i8,
    },
    HolidayOnWeekend,
    HolidayHour(u8),
    BeforeMonthEnd(u8),
    AfterMonthStart(u8),
    /// Such as the fourth Thursday of November. The 5th is the last.
    Weekday {
        month: u8,
        nth: u8,
        weekday: u8,
    },
    Date {
        month: u8,
        day: u8,
    },
    DateOnWeekend {
        month: u8,
        day: u8,
    },
    StepOfYear(u8),
}

impl Term {
    /// Whether it is 1 on some steps and otherwise 0.
    pub(super) fn is_indicator(self) -> bool {
        !matches!(self, Self::Real { .. } | Self::Hinge { .. } | Self::Harmonic { .. })
    }

    /// Whether it is tried with no setting. There are hundreds of these, and most have no effect.
    pub(super) fn is_unasked(self) -> bool {
        self >= Self::BeforeMonthEnd(0)
    }

    /// The squared t statistic from which an effect counts.
    pub(super) fn threshold(self) -> f64 {
        match self {
            Self::Real { .. } | Self::Category { .. } => 3.0,
            Self::Harmonic { waves, .. } => 4.0 + f64::from(waves),
            Self::Any { after: 0, .. } | Self::Named { after: 0, .. } => 4.0,
            Self::Hinge { .. } | Self::HolidayOnWeekend | Self::HolidayHour(_) => 6.0,
            Self::Any { .. } | Self::Named { .. } => 9.0,
            Self::BeforeMonthEnd(_) | Self::AfterMonthStart(_) => 12.0,
            _ => 16.0,
        }
    }

    pub(super) fn of_covariates(inputs: &[Input], horizon: usize) -> Vec<Self> {
        // A past-only covariate counts if it leads by so much that it is known over the horizon.
        let is_known = |input: &Input| {
            input.role == Role::DynamicReal || input.role == Role::PastReal && input.lead >= horizon
        };
        let known = || (0..).zip(inputs).filter(|(_, input)| is_known(input));
        let hinges = known().flat_map(|(input, _)| KNOTS.map(|knot| Self::Hinge { input, knot }));
        known().map(|(input, _)| Self::Real { input }).chain(hinges).take(MOST_COLUMNS).collect()
    }

    pub(super) fn of_year(steps: usize) -> Vec<Self> {
        let pair = |waves| [false, true].map(|is_sine| Self::Harmonic { waves, is_sine });
        (1..=(steps / 2).min(MOST_HARMONICS) as u8).flat_map(pair).collect()
    }
}

/// Some steps of one series.
pub(in crate::features) struct Steps<'a> {
    pub(in crate::features) series: &'a Series,
    /// No covariate is read before them.
    pub(in crate::features) positions: Range<i64>,
    pub(in crate::features) inputs: &'a [Input],
    pub(in crate::features) occasions: &'a [Occasion],
}

impl Steps<'_> {
    /// The values of a term that is no indicator. With `is_log`, a positive covariate such as a
    /// price enters by its log, so that its coefficient is an elasticity.
    pub(super) fn column(&self, term: Term, is_log: bool) -> Vec<f64> {
        let Range { start, end } = self.positions;
        let standardised = |input: u32| {
            let input = &self.inputs[input as usize];
            let lead = input.lead as i64;
            let source = input.within(self.series, start..end - lead);
            source
                .standardised(start - lead..end - lead)
                .map(|z| input.near_range(z.into(), EFFECT_MARGIN))
        };
        match term {
            Term::Real { input } if is_log => {
                standardised(input).map(|z| self.inputs[input as usize].on_log_scale(z)).collect()
            }
            Term::Real { input } => standardised(input).collect(),
            Term::Hinge { input, knot } => {
                standardised(input).map(|z| (z - f64::from(knot) / 10.0).max(0.0)).collect()
            }
            Term::Harmonic { waves, is_sine } => {
                let shift = if is_sine { 0.25 } else { 0.0 };
                let wave = |t| (TAU * ((f64::from(waves) * self.years(t)).fract() - shift)).cos();
                (start..end).map(wave).collect()
            }
            _ => Vec::new(),
        }
    }

    fn years(&self, position: i64) -> f64 {
        let timeline = &self.series.timeline;
        match timeline.freq.unit {
            Unit::Month => timeline.units_at(position) as f64 / 12.0,
            _ => timeline.day(position) as f64 / YEAR,
        }
    }

    /// Shows `visit` each indicator that is 1, with its step's place. The calendar's own are
    /// shown only `with_unasked`.
    pub(super) fn indicators(&self, with_unasked: bool, mut visit: impl FnMut(usize, Term)) {
        for (input, own) in (0..).zip(self.inputs).filter(|(_, own)| own.role == Role::DynamicCat) {
            let source = own.of(self.series);
            for (row, position) in self.positions.clone().enumerate() {
                if let Some(label) = source.label(position) {
                    visit(row, Term::Category { input, label: name_hash(label) });
                }
            }
        }
        let timeline = &self.series.timeline;
        if timeline.freq.unit == Unit::Step || !with_unasked && self.occasions.is_empty() {
            return;
        }
        let (mut known_day, mut terms) = (None, Vec::new());
        for (row, position) in self.positions.clone().enumerate() {
            let local = timeline.at(position).local;
            let day = local.div_euclid(DAY);
            if known_day.replace(day) != Some(day) {
                terms.clear();
                self.add_occasions(day, &mut terms);
                if with_unasked {
                    add_calendar(timeline.freq, day, &mut terms);
                }
            }
            terms.iter().for_each(|&term| visit(row, term));
            let is_holiday = terms.contains(&Term::Any { kind: Kind::Holiday, after: 0 });
            if is_holiday && timeline.freq.unit == Unit::Second {
                visit(row, Term::HolidayHour((local.rem_euclid(DAY) / HOUR) as u8));
            }
        }
    }

    fn add_occasions(&self, day: i64, terms: &mut Vec<Term>) {
        let freq = self.series.timeline.freq;
        let days_in_step = if freq.unit == Unit::Day { freq.count } else { 1 };
        // A week may be named by its first or its last day, so both ways must be in reach.
        let reach =
            if freq.unit == Unit::Month { 31 * freq.count } else { DAYS_AROUND + days_in_step - 1 };
        let first = self.occasions.partition_point(|occasion| occasion.day < day - reach);
        for occasion in self.occasions[first..].iter().take_while(|own| own.day <= day + reach) {
            let after = if freq.unit == Unit::Month {
                let months = |day| Date::from_days(day).months().div_euclid(freq.count);
                if months(day) != months(occasion.day) {
                    continue;
                }
                0
            } else {
                (day - occasion.day).div_euclid(days_in_step) as i8
            };
            terms.push(Term::Named { name: occasion.name, after });
            if after.abs() <= 1 {
                terms.push(Term::Any { kind: occasion.kind, after });
            }
            let is_daily = freq.unit != Unit::Month && days_in_step == 1;
            if is_daily && after == 0 && occasion.kind == Kind::Holiday && civil::weekday(day) >= 5
            {
                terms.push(Term::HolidayOnWeekend);
            }
        }
        terms.sort_unstable();
        terms.dedup();
    }
}

/// A step's place in its month and its year.
fn add_calendar(freq: Freq, days: i64, terms: &mut Vec<Term>) {
    let date = Date::from_days(days);
    let (first, last) = (days - date.day + 1, days - date.day + date.days_in_month());
    let days_in_step = if freq.unit == Unit::Day { freq.count } else { 1 };
    let (since_start, to_end) = match freq.unit {
        Unit::BusinessDay => {
            let number = civil::to_business_days;
            (number(days) - number(first - 1) - 1, number(last) - number(days))
        }
        Unit::Second | Unit::Day if days_in_step <= 14 => {
            ((days - first) / days_in_step, (last - days) / days_in_step)
        }
        _ => return,
    };
    if to_end * days_in_step < MONTH_END_STEPS {
        terms.push(Term::BeforeMonthEnd(to_end as u8));
    }
    terms.push(Term::AfterMonthStart(since_start as u8));
    if days_in_step > 1 {
        let day_of_year = days - Date { month: 1, day: 1, ..date }.days();
        terms.push(Term::StepOfYear((day_of_year / days_in_step) as u8));
        return;
    }
    let (month, day, weekday) = (date.month as u8, date.day as u8, civil::weekday(days) as u8);
    terms.push(Term::Date { month, day });
    if weekday >= 5 {
        terms.push(Term::DateOnWeekend { month, day });
    }
    if day <= 28 {
        terms.push(Term::Weekday { month, nth: day.div_ceil(7), weekday });
    }
    if last - days < 7 {
        terms.push(Term::Weekday { month, nth: 5, weekday });
    }
}
