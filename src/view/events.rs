//! The holidays and events of a series.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Result, ensure, error, list_some, quoted};
use crate::panel::{Events, Panel, Series};
use crate::time::civil::Date;
use crate::time::holidays::{self, Dates, Weekends, YEARS};
use crate::time::{DAY, Unit};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum EventKind {
    Holiday,
    Event,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CalendarEvent {
    pub(crate) day: i64,
    pub(crate) kind: EventKind,
    pub(crate) name: u32,
}

/// Stands for a name in a stored effect.
pub(crate) fn name_hash(name: &str) -> u32 {
    xxh3_64(name.as_bytes()) as u32
}

/// The dates that a model keeps, so that neither a newer table nor a moved file changes a forecast.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Calendar {
    /// The days before and after a holiday or an event that it may affect.
    pub(crate) days_around: i64,
    /// The code that holds for all series.
    region: Option<String>,
    /// Or the column that holds each series' own.
    column: Option<String>,
    holidays: BTreeMap<String, Dates>,
    /// With `None`, every place rests on Saturday and Sunday.
    weekends: Option<BTreeMap<String, Weekends>>,
    pub(crate) events: Option<Events>,
}

impl Default for Calendar {
    fn default() -> Self {
        Self {
            days_around: 7,
            region: None,
            column: None,
            holidays: BTreeMap::new(),
            weekends: Some(BTreeMap::new()),
            events: None,
        }
    }
}

impl Calendar {
    /// What `panel` asks for. What this holds already is kept, but the panel's events replace the future ones.
    pub(crate) fn extended(&self, panel: &Panel) -> Result<Self> {
        let mut all = self.clone();
        match &panel.reading.config.holidays {
            Some(code) if holidays::is_known(code) => all.region = Some(code.clone()),
            Some(column) => all.column = Some(column.clone()),
            None => {}
        }
        let end = panel.last_time().local.div_euclid(DAY) + 1;
        all.events = match (panel.reading.events.clone(), all.events) {
            (Some(given), Some(stored)) => Some(given.with_past(&stored, end)),
            (given, stored) => given.or(stored),
        };
        for (index, series) in panel.series().iter().enumerate() {
            all.check(series, index, 0..series.values.len() as i64)?;
            if let Some(code) = all.code(series).filter(|code| !all.holidays.contains_key(code)) {
                all.weekends
                    .iter_mut()
                    .for_each(|all| drop(all.insert(code.clone(), Weekends::of(&code))));
                all.holidays.extend(holidays::of(&code).map(|dates| (code, dates)));
            }
        }
        Ok(all)
    }

    /// Those that it has.
    pub(crate) fn kinds(&self) -> impl Iterator<Item = EventKind> {
        [EventKind::Holiday, EventKind::Event].into_iter().filter(|&kind| self.has(kind))
    }

    pub(crate) fn has(&self, kind: EventKind) -> bool {
        match kind {
            EventKind::Holiday => self.region.is_some() || self.column.is_some(),
            EventKind::Event => self.events.is_some(),
        }
    }

    fn code(&self, series: &Series) -> Option<String> {
        let of_series = || {
            let column = series.covariate(self.column.as_ref()?)?;
            column.label(column.at(0)).map(str::to_uppercase)
        };
        self.region.clone().or_else(of_series)
    }

    pub(super) fn weekends(&self, series: &Series) -> Cow<'_, Weekends> {
        match (&self.weekends, self.code(series)) {
            (Some(all), Some(code)) => {
                all.get(&code).map_or_else(|| Cow::Owned(Weekends::of(&code)), Cow::Borrowed)
            }
            _ => Cow::default(),
        }
    }

    /// Whether the series' holidays are known at `positions`.
    pub(crate) fn check(&self, series: &Series, index: usize, positions: Range<i64>) -> Result<()> {
        ensure!(
            series.timeline.freq.unit != Unit::Step
                || !self.has(EventKind::Holiday) && self.events.is_none(),
            Config,
            "holidays and events need dates, but the times are step numbers; leave out data.holidays and data.events"
        );
        if !self.has(EventKind::Holiday) {
            return Ok(());
        }
        let Some(code) = self.code(series) else {
            let (label, column) = (series.label(index), self.column.as_deref().unwrap_or_default());
            let (name, unknown) = (quoted(column), holidays::unknown(column));
            return Err(error!(
                Data,
                "series {label} has no country in {name}, which data.holidays names; give it one. If that was meant as a code, {unknown}"
            ));
        };
        if !self.holidays.contains_key(&code) && !holidays::is_known(&code) {
            return Err(error!(
                Data,
                "series {}: {}",
                series.label(index),
                holidays::unknown(&code)
            ));
        }
        for position in [positions.start, positions.end - 1] {
            let year = Date::from_days(series.timeline.day(position)).year;
            ensure!(
                YEARS.contains(&year),
                Data,
                "series {} reaches the year {year}, but holidays are known from {} to {}; leave out those rows, or list the days in data.events",
                series.label(index),
                YEARS.start(),
                YEARS.end()
            );
        }
        Ok(())
    }

    /// Shows `visit` each listed day with its kind and name. From the day `origin` on, `given`
    /// events replace the stored ones.
    pub(super) fn visit(
        &self,
        series: &Series,
        given: Option<&Events>,
        origin: i64,
        mut visit: impl FnMut(EventKind, &str, i64),
    ) {
        let stored = |code: String| match self.holidays.get(&code) {
            Some(dates) => Some(Cow::Borrowed(dates)),
            None => holidays::of(&code).map(Cow::Owned),
        };
        let mut list = |kind, dates: &Dates, end: i64| {
            for (name, days) in dates {
                days.iter().filter(|&&day| day < end).for_each(|&day| visit(kind, name, day));
            }
        };
        self.code(series)
            .and_then(stored)
            .inspect(|dates| list(EventKind::Holiday, dates, i64::MAX));
        let replaced_from = if given.is_some() { origin } else { i64::MAX };
        for (events, end) in [(self.events.as_ref(), replaced_from), (given, i64::MAX)] {
            events
                .iter()
                .flat_map(|all| all.of(series))
                .for_each(|dates| list(EventKind::Event, dates, end));
        }
    }

    /// Says which lists have run out: the `horizon` ends longer after their last day than any two
    /// of their days lie apart.
    pub(crate) fn run_out(&self, panel: &Panel, horizon: usize) -> Vec<String> {
        let end = |series: &Series| series.timeline.day((series.values.len() + horizon) as i64 - 1);
        let end = panel.series().iter().map(end).max().unwrap_or(i64::MIN);
        let events = panel.reading.events.iter().chain(&self.events).flat_map(Events::all);
        let holidays = self.holidays.iter().map(|(code, dates)| {
            (format!("the holidays of {code}"), BTreeSet::from_iter(dates.values().flatten()))
        });
        let lists =
            holidays.chain([("the events".to_owned(), events.flat_map(|own| own.1).collect())]);
        let warning = |(name, days): (String, BTreeSet<&i64>)| {
            let gap = days.iter().zip(days.iter().skip(1)).map(|(&a, &b)| b - a).max().unwrap_or(0);
            let past = end - **days.last()?;
            (past > gap).then(|| format!(
                "{name} are listed until {past} days before the horizon's end, so none is expected from then on; list the later ones in data.events"
            ))
        };
        lists.filter_map(warning).collect()
    }

    /// What a person should know of the events that are given with the data to forecast.
    pub(crate) fn warning(&self, given: &Events) -> Option<String> {
        let Some(stored) = &self.events else {
            return Some(
                "the model was trained without data.events, so they have no effect".into(),
            );
        };
        let mut new: BTreeSet<_> = given.all().map(|(name, _)| name).collect();
        for (name, _) in stored.all() {
            new.remove(name);
        }
        let names = list_some(new.iter().map(|name| quoted(name)));
        (!new.is_empty()).then(|| {
            format!("training didn't see the events {names}, so they get only what all events have in common")
        })
    }
}
