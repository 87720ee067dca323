//! What a series' windows are copied from. It is worked out once, however many windows are cut.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::calendar::{self, Cycle, Table};
use super::{Real, WindowSpec};
use crate::panel::Role;
use crate::view::{EventKind, History};

const WEEKEND: u8 = 1 << 7;

pub(crate) struct Prepared<'a> {
    pub(crate) history: &'a History<'a>,
    /// The position at which the arrays begin. They run through the view's horizon.
    first: i64,
    /// A table that series share, and the row of `first` in it.
    calendar: (Arc<Table>, usize),
    /// For each covariate: one value if it is static, and otherwise one for each step.
    reals: Vec<Vec<f32>>,
    categories: Vec<Vec<u32>>,
    /// For each step, a bit for each kind of event that falls on its day, and `WEEKEND`. Empty if no
    /// input is an event.
    events: Vec<u8>,
    /// The `Real::Age` of each age up to the longest lag.
    ages: Arc<[f32]>,
}

impl<'a> Prepared<'a> {
    /// For windows from the `earliest` origin of each history on.
    pub(crate) fn all(
        spec: &WindowSpec,
        histories: &'a [History<'a>],
        earliest: impl Fn(&History) -> usize,
    ) -> Vec<Self> {
        let reals = || spec.reals.iter();
        let lookback = spec.warmup + 1 + reals().map(|real| real.lag()).max().unwrap_or(0);
        let span = |history: &'a History<'a>| {
            let positions =
                earliest(history) as i64 - lookback as i64..history.view.horizon().end as i64;
            (history.timeline(), positions)
        };
        let spans: Vec<_> = histories.iter().map(span).collect();
        let mut cycles = Vec::from_iter(reals().filter_map(|real| real.cycle()));
        cycles.dedup();
        let calendars = if cycles.is_empty() {
            vec![Default::default(); spans.len()]
        } else {
            calendar::tables(&spans, &cycles)
        };
        let ages: Arc<[f32]> = (0..=spec.shape().reach).map(|age| spec.inputs.age(age)).collect();
        let read = BTreeSet::from_iter(reals().filter_map(|real| real.input()));
        let has_events = reals().any(|real| matches!(real, Real::Event(_)));
        let prepare =
            |((history, (_, positions)), calendar): ((&'a History<'a>, (_, Range<i64>)), _)| {
                let (mut reals, mut categories) = (Vec::new(), Vec::new());
                for index in 0..spec.covariates.len() {
                    let column = history.view.column(index);
                    let role: Role = column.input.role;
                    let positions = if role.is_dynamic() { positions.clone() } else { 0..1 };
                    let is_read = role.is_categorical() || read.contains(&index);
                    let positions = if is_read { positions } else { 0..0 };
                    let (of_reals, of_labels) =
                        if role.is_categorical() { (0..0, positions) } else { (positions, 0..0) };
                    reals.push(column.standardised(of_reals));
                    categories.push(column.categories(of_labels));
                }
                let events =
                    if has_events { event_flags(history, positions.clone()) } else { Vec::new() };
                Self {
                    history,
                    first: positions.start,
                    calendar,
                    reals,
                    categories,
                    events,
                    ages: ages.clone(),
                }
            };
        histories.par_iter().zip(spans).zip(calendars).map(prepare).collect()
    }

    /// These begin at the position `first`.
    pub(super) fn places(&self, cycle: Cycle, first: i64) -> impl Iterator<Item = u16> {
        self.calendar.0[cycle as usize][self.calendar.1 + (first - self.first) as usize..]
            .iter()
            .copied()
    }

    pub(super) fn reals(&self, input: usize, first: i64) -> &[f32] {
        self.from(&self.reals[input], first)
    }

    pub(super) fn categories(&self, input: usize, first: i64) -> &[u32] {
        self.from(&self.categories[input], first)
    }

    pub(super) fn events(&self, kind: EventKind, first: i64) -> impl Iterator<Item = bool> {
        self.from(&self.events, first).iter().map(move |flags| flags & 1 << kind as u8 != 0)
    }

    /// By the series' own country, if it has holidays.
    pub(super) fn write_weekends(&self, first: i64, column: &mut [f32]) {
        if self.events.is_empty() {
            let days = column.iter_mut().zip(self.places(Cycle::Week, first));
            days.for_each(|(out, day)| *out = f32::from(day >= calendar::SATURDAY));
        } else {
            let days = column.iter_mut().zip(self.from(&self.events, first));
            days.for_each(|(out, flags)| *out = f32::from(flags & WEEKEND != 0));
        }
    }

    /// A static covariate's one value stands for all steps.
    fn from<'b, T>(&self, values: &'b [T], first: i64) -> &'b [T] {
        if values.len() == 1 { values } else { &values[(first - self.first) as usize..] }
    }

    pub(super) fn age(&self, age: i64) -> f32 {
        self.ages[(age.max(0) as usize).min(self.ages.len() - 1)]
    }
}

fn event_flags(history: &History, positions: Range<i64>) -> Vec<u8> {
    let (view, events, weekends) = (history.view, history.view.events(), history.view.weekends());
    let flags = |position: i64| {
        let day = view.timeline().day(position);
        let from_day = events[events.partition_point(|event| event.day < day)..].iter();
        let on_day = from_day
            .take_while(|event| event.day == day)
            .filter(|event| view.counts(event, position));
        on_day.fold(if weekends.is_off(day) { WEEKEND } else { 0 }, |flags, event| {
            flags | 1 << event.kind as u8
        })
    };
    positions.map(flags).collect()
}
