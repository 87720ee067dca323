//! The things that can have an effect, and their values along a series.

use std::f64::consts::TAU;
use std::ops::Range;

use foldhash::{HashMap, HashMapExt};
use serde::{Deserialize, Serialize};

use crate::panel::Role;
use crate::time::civil::{self, Date};
use crate::time::holidays::Weekends;
use crate::time::{DAY, HOUR, Unit};
use crate::view::{CalendarEvent, EventKind, Input, View, name_hash};

/// Where a real covariate's effect may bend, in tenths of its standard deviation.
const KNOTS: [i8; 3] = [0, -8, 8];
/// The cost of a fit grows with the square of its columns.
const MOST_COLUMNS: usize = 256;
/// Twelve waves a year resolve about two weeks.
const MOST_HARMONICS: usize = 12;
const YEAR: f64 = 365.2425;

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
    /// The log of the days in a step of months, or of those that are no weekend and no holiday.
    Days {
        working: bool,
    },
    Category {
        input: u32,
        label: u32,
    },
    /// It lies next to a holiday, whose days around would otherwise take its effect.
    WorkedWeekend,
    /// What all holidays or all events have in common, so many steps or days after them.
    Any {
        kind: EventKind,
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
        !matches!(
            self,
            Self::Real { .. } | Self::Hinge { .. } | Self::Harmonic { .. } | Self::Days { .. }
        )
    }

    /// Whether it comes from the date alone. There are hundreds of these, and most have no effect.
    pub(super) fn is_of_date(self) -> bool {
        self >= Self::BeforeMonthEnd(0)
    }

    /// The higher it is, the more evidence an effect needs: there are more terms of its kind.
    pub(super) fn rank(self) -> usize {
        match self {
            Self::Real { .. } | Self::Category { .. } => 0,
            Self::Harmonic { .. }
            | Self::Any { after: 0, .. }
            | Self::Named { after: 0, .. }
            | Self::WorkedWeekend => 1,
            Self::Hinge { .. }
            | Self::Days { .. }
            | Self::HolidayOnWeekend
            | Self::HolidayHour(_) => 2,
            Self::Any { .. } | Self::Named { .. } => 3,
            Self::BeforeMonthEnd(_) | Self::AfterMonthStart(_) => 4,
            _ => 5,
        }
    }

    pub(super) fn of_covariates(inputs: &[Input], horizon: usize) -> Vec<Self> {
        // A past-only covariate counts if it leads by so much that it is known over the horizon.
        let is_known = |input: &Input| {
            input.role == Role::DynamicReal || input.role == Role::PastReal && input.lead >= horizon
        };
        let known = || (0..).zip(inputs).filter(|(_, input)| is_known(input) && input.is_trusted());
        let hinges = known().flat_map(|(input, _)| KNOTS.map(|knot| Self::Hinge { input, knot }));
        known().map(|(input, _)| Self::Real { input }).chain(hinges).take(MOST_COLUMNS).collect()
    }

    pub(super) fn of_year(steps: usize) -> Vec<Self> {
        let pair = |waves| [false, true].map(|is_sine| Self::Harmonic { waves, is_sine });
        (1..=(steps / 2).min(MOST_HARMONICS) as u8).flat_map(pair).collect()
    }
}

/// The numbers that terms are worked out with.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Basis {
    /// An effect is followed beyond the range of training by this share of its width.
    range_margin: f64,
    /// A covariate is surely positive, like a price, if its least value is this share of its mean.
    positive_share: f64,
    /// The last days of a month that have a term of their own, whatever the month's length.
    month_end_days: i64,
    /// The steps before and after them over which all holidays, or all events, share an effect.
    shared_steps: i8,
}

impl Basis {
    pub(super) const USUAL: Self =
        Self { range_margin: 1.5, positive_share: 0.2, month_end_days: 3, shared_steps: 1 };

    /// The log of a surely positive covariate, in units that agree with the standardised near the mean.
    fn on_log_scale(self, input: &Input, standardised: f64) -> f64 {
        let (spread, [low, _]) = (input.deviation / input.mean, input.range.unwrap_or_default());
        if spread > 0.0 && 1.0 + low * spread > self.positive_share {
            (1.0 + standardised * spread).max(self.positive_share / 2.0).ln() / spread
        } else {
            standardised
        }
    }
}

/// Adds what the weekend makes of a day that has these `terms`.
fn add_weekend(weekends: &Weekends, day: i64, terms: &mut Vec<Term>) {
    terms.extend(weekends.is_worked(day).then_some(Term::WorkedWeekend));
    for place in 0..if weekends.is_off(day) { terms.len() } else { 0 } {
        match terms[place] {
            Term::Any { kind: EventKind::Holiday, after: 0 } => terms.push(Term::HolidayOnWeekend),
            Term::Date { month, day } => terms.push(Term::DateOnWeekend { month, day }),
            _ => {}
        }
    }
}

/// Some steps of one series.
pub(super) struct Steps<'a> {
    pub(super) view: View<'a>,
    pub(super) positions: Range<i64>,
    pub(super) basis: Basis,
}

impl Steps<'_> {
    /// `[terms][steps]`, for terms that are no indicators. With `is_log`, a positive covariate such
    /// as a price enters by its log, so that its coefficient is an elasticity.
    pub(super) fn columns(
        &self,
        terms: impl Iterator<Item = Term>,
        is_log: bool,
    ) -> impl Iterator<Item = Vec<f64>> {
        let (Range { start, end }, inputs) =
            (self.positions.clone(), &self.view.schema().covariates);
        // `turns` is `[waves][steps]`: the sine and cosine of each harmonic of the year.
        let (mut covariates, mut turns) = (HashMap::new(), Vec::<Vec<(f64, f64)>>::new());
        let standardised = move |input: u32| -> Vec<f64> {
            let column = self.view.column(input as usize);
            let (lead, margin) = (column.input.lead as i64, self.basis.range_margin);
            let values = column.standardised(start - lead..end - lead);
            values.into_iter().map(|z| column.input.near_range(z.into(), margin)).collect()
        };
        terms.map(move |term| match term {
            Term::Real { input } | Term::Hinge { input, .. } => {
                let values: &Vec<f64> =
                    covariates.entry(input).or_insert_with(|| standardised(input));
                let shape = |&z: &f64| match term {
                    Term::Hinge { knot, .. } => (z - f64::from(knot) / 10.0).max(0.0),
                    _ if is_log => self.basis.on_log_scale(&inputs[input as usize], z),
                    _ => z,
                };
                values.iter().map(shape).collect()
            }
            Term::Harmonic { waves, is_sine } => {
                if turns.is_empty() {
                    let turn = |position| (TAU * self.years(position).fract()).sin_cos();
                    turns.push(Vec::from_iter((start..end).map(turn)));
                }
                // The sum of two angles costs less than a sine.
                while turns.len() < waves.into() {
                    let pairs = turns[turns.len() - 1].iter().zip(&turns[0]);
                    turns.push(
                        pairs
                            .map(|(a, b)| (a.0 * b.1 + a.1 * b.0, a.1 * b.1 - a.0 * b.0))
                            .collect(),
                    );
                }
                let own = turns[usize::from(waves).max(1) - 1].iter();
                own.map(|&(sine, cosine)| if is_sine { sine } else { cosine }).collect()
            }
            Term::Days { working } => {
                let (events, weekends) = (self.view.events(), self.view.weekends());
                (start..end)
                    .map(|position| self.days(position, working, &events, &weekends).ln())
                    .collect()
            }
            _ => Vec::new(),
        })
    }

    /// Over a typical step's.
    fn days(
        &self,
        position: i64,
        working: bool,
        events: &[CalendarEvent],
        weekends: &Weekends,
    ) -> f64 {
        let timeline = self.view.timeline();
        let first_day = |position| Date::in_month(timeline.units_at(position), 1).days();
        let (first, end, typical) = (
            first_day(position),
            first_day(position + 1),
            YEAR / 12.0 * timeline.freq.count as f64,
        );
        if !working {
            return (end - first) as f64 / typical;
        }
        let later = events[events.partition_point(|event| event.day < first)..].iter();
        let holidays = later.take_while(|event| event.day < end).filter(|event| {
            event.kind == EventKind::Holiday
                && !weekends.is_off(event.day)
                && self.view.counts(event, position)
        });
        let days_off =
            std::collections::BTreeSet::from_iter(holidays.map(|event| event.day)).len() as i64;
        let weekdays = (first..end).filter(|&day| !weekends.is_off(day)).count() as i64;
        (weekdays - days_off).max(1) as f64 / (typical * 5.0 / 7.0)
    }

    fn years(&self, position: i64) -> f64 {
        let timeline = self.view.timeline();
        match timeline.freq.unit {
            Unit::Month => timeline.units_at(position) as f64 / 12.0,
            _ => timeline.day(position) as f64 / YEAR,
        }
    }

    /// Shows `visit` each step's day and the indicators that are 1 on it. Those of the date alone
    /// are among them only `with_dates`.
    pub(super) fn indicators(&self, with_dates: bool, mut visit: impl FnMut(i64, &[Term])) {
        let (timeline, events, weekends) =
            (self.view.timeline(), self.view.events(), self.view.weekends());
        let inputs = (0..)
            .zip(&self.view.schema().covariates)
            .filter(|(_, input)| input.role == Role::DynamicCat && input.is_trusted());
        let categories: Vec<_> =
            inputs.map(|(input, _)| (input, self.view.column(input as usize))).collect();
        let (mut known, mut terms, mut of_day) = (None, Vec::new(), 0);
        for position in self.positions.clone() {
            let local = timeline.at(position).local;
            let day = if timeline.freq.unit == Unit::Step { local } else { local.div_euclid(DAY) };
            // An event may be held from the origin on, which can lie within a day.
            let now = Some((day, position < self.view.origin() as i64));
            if now != known && timeline.freq.unit != Unit::Step {
                terms.clear();
                self.add_events(&events, position, day, &mut terms);
                if with_dates {
                    self.add_date(day, &mut terms);
                }
                if timeline.freq.seconds() < Some(2.0 * DAY as f64) {
                    add_weekend(&weekends, day, &mut terms);
                }
                (known, of_day) = (now, terms.len());
            }
            terms.truncate(of_day);
            let holiday = Term::Any { kind: EventKind::Holiday, after: 0 };
            if timeline.freq.unit == Unit::Second && terms.contains(&holiday) {
                terms.push(Term::HolidayHour((local.rem_euclid(DAY) / HOUR) as u8));
            }
            terms.extend(categories.iter().filter_map(|(input, column)| {
                Some(Term::Category { input: *input, label: name_hash(column.label(position)?) })
            }));
            visit(day, &terms);
        }
    }

    fn add_events(&self, events: &[CalendarEvent], position: i64, day: i64, terms: &mut Vec<Term>) {
        let (freq, around) = (self.view.timeline().freq, self.view.schema().calendar.days_around);
        let days_in_step = if freq.unit == Unit::Day { freq.count } else { 1 };
        // A week may be named by its first or its last day, so both ways must be in reach.
        let reach =
            if freq.unit == Unit::Month { 31 * freq.count } else { around + days_in_step - 1 };
        let first = events.partition_point(|event| event.day < day - reach);
        let near = events[first..].iter().take_while(|event| event.day <= day + reach);
        for event in near.filter(|event| self.view.counts(event, position)) {
            let after = if freq.unit == Unit::Month {
                let months = |day| Date::from_days(day).months().div_euclid(freq.count);
                if months(day) != months(event.day) {
                    continue;
                }
                0
            } else {
                (day - event.day).div_euclid(days_in_step) as i8
            };
            terms.push(Term::Named { name: event.name, after });
            if after.abs() <= self.basis.shared_steps {
                terms.push(Term::Any { kind: event.kind, after });
            }
        }
        terms.sort_unstable();
        terms.dedup();
    }

    /// A step's place in its month and its year.
    fn add_date(&self, days: i64, terms: &mut Vec<Term>) {
        let (freq, date) = (self.view.timeline().freq, Date::from_days(days));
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
        if to_end * days_in_step < self.basis.month_end_days {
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
        if day <= 28 {
            terms.push(Term::Weekday { month, nth: day.div_ceil(7), weekday });
        }
        if last - days < 7 {
            terms.push(Term::Weekday { month, nth: 5, weekday });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::panel::{Panel, Series};
    use crate::view::{Calendar, Schema};

    #[test]
    fn a_months_working_days_go_by_the_countrys_own_weekend() {
        let series =
            Series::new("MS".parse().unwrap(), "2024-09-01".parse().unwrap(), vec![1.0; 3])
                .unwrap();
        let working_days = |country: &str| {
            let panel = Panel::new(vec![series.clone()]).unwrap().with_holidays(country);
            let calendar = Calendar::default().extended(&panel).unwrap();
            let schema = Schema { calendar, ..crate::testing::view(&series, 1).schema().clone() };
            let steps = Steps {
                view: View::new(&schema, &series, 3, 1),
                positions: 0..3,
                basis: Basis::USUAL,
            };
            let logs =
                steps.columns([Term::Days { working: true }].into_iter(), true).next().unwrap();
            Vec::from_iter(
                logs.into_iter().map(|log| (log.exp() * YEAR / 12.0 * 5.0 / 7.0).round()),
            )
        };
        // 3 and 31 October are off.
        assert_eq!(working_days("DE"), [21.0; 3]);
        // Fridays and Saturdays are off, and so is 23 September.
        assert_eq!(working_days("SA"), [21.0, 23.0, 20.0]);
        // Two days of September and five of October are off, and three weekend days are worked.
        assert_eq!(working_days("CN"), [21.0, 19.0, 21.0]);
    }
}
