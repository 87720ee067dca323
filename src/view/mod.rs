//! A series as it was known at an origin. Stages and members are handed nothing else, so none of
//! them can read a value from later on.

mod checks;
mod clock;
mod column;
mod covariates;
mod events;
mod held;
mod history;
mod member;
mod sizes;
mod trust;

use std::borrow::Cow;

pub(crate) use column::Column;
pub(crate) use covariates::{Input, UNKNOWN};
pub(crate) use events::{Calendar, CalendarEvent, EventKind, name_hash};
use held::Held;
pub(crate) use history::{History, Outlier, Status};
pub(crate) use member::Member;
use serde::{Deserialize, Serialize};
pub(crate) use sizes::Sizes;
pub(crate) use trust::Evidence;

use crate::panel::{Events, Role, Series};
use crate::random::Key;
use crate::time::Timeline;
use crate::time::holidays::Weekends;

/// How a model reads a series. Its stages and members all share this.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Schema {
    /// The latest steps that a forecast reads.
    pub(crate) history_length: usize,
    #[serde(deserialize_with = "Input::deserialize_all")]
    pub(crate) covariates: Vec<Input>,
    pub(crate) calendar: Calendar,
    /// What a blank in `data.available` means.
    pub(crate) is_blank_available: bool,
}

impl Schema {
    pub(crate) fn input(&self, name: &str) -> Option<&Input> {
        self.covariates.iter().find(|input| input.name == name)
    }
}

/// Targets and past-only covariates from `first` up to `origin`, and what is known ahead through
/// the horizon. Positions count from the series' first value.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    series: &'a Series,
    schema: &'a Schema,
    /// The events that came with the data.
    events: Option<&'a Events>,
    held: Option<Held<'a>>,
    /// Whether the covariates that change with time are blank throughout, and no day is a holiday or an event.
    hides_covariates: bool,
    first: usize,
    origin: usize,
    horizon: usize,
}

impl<'a> View<'a> {
    /// With all that comes before `origin`, which may lie after the series' end.
    pub(crate) fn new(
        schema: &'a Schema,
        series: &'a Series,
        origin: usize,
        horizon: usize,
    ) -> Self {
        Self {
            series,
            schema,
            events: None,
            held: None,
            hides_covariates: false,
            first: 0,
            origin,
            horizon,
        }
    }

    pub(crate) fn with_events(self, events: Option<&'a Events>) -> Self {
        Self { events, ..self }
    }

    /// Without the steps before `first`.
    pub(crate) fn since(self, first: usize) -> Self {
        Self { first: first.clamp(self.first, self.origin), ..self }
    }

    /// What a forecast reads: the schema's history length or, if those steps are all blank, as many
    /// from before the blanks.
    pub(crate) fn recent(self) -> Self {
        let length = self.schema.history_length;
        let is_known =
            |&(t, value): &(usize, &f64)| !value.is_nan() && self.is_available(self.first + t);
        let first = self.origin.saturating_sub(length);
        match self.values().iter().enumerate().rfind(is_known).map(|(t, _)| self.first + t) {
            Some(last) if last < first => self.since((last + 1).saturating_sub(length)),
            _ => self.since(first),
        }
    }

    pub(crate) fn schema(self) -> &'a Schema {
        self.schema
    }

    pub(crate) fn first(self) -> usize {
        self.first
    }

    pub(crate) fn origin(self) -> usize {
        self.origin
    }

    /// The positions that are to be forecast.
    pub(crate) fn horizon(self) -> std::ops::Range<usize> {
        self.origin..self.origin + self.horizon
    }

    /// The targets from `first` on, as they were given. They stop short where the series has ended.
    pub(crate) fn values(self) -> &'a [f64] {
        let all = &self.series.values;
        &all[self.first.min(all.len())..self.origin.min(all.len())]
    }

    pub(crate) fn timeline(self) -> &'a Timeline {
        &self.series.timeline
    }

    /// The position at which the series really began.
    pub(crate) fn birth(self) -> i64 {
        -self.series.omitted
    }

    pub(crate) fn item_id(self) -> Option<String> {
        self.series.item_id()
    }

    pub(crate) fn id_hash(self) -> Option<u64> {
        self.series.id_hash()
    }

    /// The key of a forecast's draws. A series with no id goes by its last `steps` values.
    pub(crate) fn key(self, seed: Key, steps: usize) -> Key {
        let past = self.since(self.origin.saturating_sub(steps)).values();
        let time = self.timeline().units_at(self.origin as i64);
        seed.child(self.series.fingerprint(past)).child(time.cast_unsigned())
    }

    /// The values of the schema's covariate number `input`.
    pub(crate) fn column(self, input: usize) -> Column<'a> {
        let input = &self.schema.covariates[input];
        let end = if input.role.is_past() { self.origin } else { self.horizon().end };
        let end = if self.hides_covariates { self.first } else { end };
        let held = self.held.and_then(|held| held.of_covariate(&input.name));
        Column::new(input, self.series, self.first as i64..end as i64, held)
    }

    /// Whether any step could be unavailable.
    pub(crate) fn has_availability(self) -> bool {
        self.series.available().is_some() || !self.schema.is_blank_available
    }

    /// Whether there could be any demand at `position`, which comes before the horizon's end.
    pub(crate) fn is_available(self, position: usize) -> bool {
        debug_assert!(position < self.horizon().end);
        let flag = match (self.series.available(), self.held) {
            (Some(_), Some(Held::Covariate { role: Role::Available, value, .. }))
                if position >= self.origin =>
            {
                value
            }
            (flags, _) => flags.map_or(f64::NAN, |flags| flags.at(position as i64)),
        };
        if flag.is_nan() { self.schema.is_blank_available } else { flag != 0.0 }
    }

    pub(crate) fn weekends(self) -> Cow<'a, Weekends> {
        self.schema.calendar.weekends(self.series)
    }

    /// The holidays and events that can affect the view's steps, by day.
    pub(crate) fn events(self) -> Vec<CalendarEvent> {
        let mut found = Vec::new();
        self.visit_events(|_, event| found.push(event));
        found.sort_unstable();
        found.dedup();
        found
    }

    /// Shows `visit` each of those with its name.
    pub(crate) fn visit_events(self, mut visit: impl FnMut(&str, CalendarEvent)) {
        let (calendar, day) = (&self.schema.calendar, |t: i64| self.timeline().day(t));
        let days = day(self.first as i64 - 2) - calendar.days_around
            ..=day(self.horizon().end as i64 + 2) + calendar.days_around;
        calendar.visit(self.series, self.events, day(self.origin as i64), |kind, name, day| {
            if days.contains(&day) && !self.hides_covariates {
                visit(name, CalendarEvent { day, kind, name: name_hash(name) });
            }
        });
    }

    /// Whether `event` counts at `position`. One that is held doesn't from the origin on.
    pub(crate) fn counts(self, event: &CalendarEvent, position: i64) -> bool {
        position < self.origin as i64
            || !matches!(self.held, Some(Held::Event(name)) if name == event.name)
    }
}
