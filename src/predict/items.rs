//! Forecasts of what was asked for: series or their groups' totals, by step, by period or running.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::job::{Job, Window};
use super::options::PredictOptions;
use super::totals::{Part, Sum, Totals};
use crate::error::{Result, ensure, list_some};
use crate::forecast::{Forecast, ForecastRows, Reduction};
use crate::model::ModelMetadata;
use crate::panel::{Groups, Panel, Series, any_observed};
use crate::time::Period;
use crate::warning::{Warning, WarningKind};

pub(crate) struct Outcome {
    pub(crate) forecast: Forecast,
    /// What came true in each row. It is empty for the steps after the data's end.
    pub(crate) actual: Vec<f64>,
    pub(crate) rows: ForecastRows,
}

/// The forecast items: the series of a panel, or their groups.
#[derive(Clone)]
pub(crate) struct Items<'a> {
    pub(crate) panel: &'a Panel,
    pub(crate) groups: Option<Arc<Groups>>,
    pub(crate) reduction: Reduction,
}

impl<'a> Items<'a> {
    pub(crate) fn new(panel: &'a Panel, options: &PredictOptions) -> Result<Self> {
        Ok(Self {
            panel,
            groups: options.groups(panel)?.map(Arc::new),
            reduction: options.reduction(),
        })
    }

    /// Each item as a series.
    pub(crate) fn shown(&self) -> &Panel {
        self.groups.as_ref().map_or(self.panel, |groups| &groups.totals)
    }

    /// The series itself, or the first of the group.
    #[cfg(feature = "report")]
    pub(crate) fn first_series(&self, item: usize) -> &'a Series {
        &self.panel.series()[self.groups.as_ref().map_or(item, |groups| groups.members[item][0])]
    }

    /// Each item's window after its end.
    pub(crate) fn at_ends(&self) -> Vec<Window> {
        self.shown().series().iter().map(|series| series.values.len()).enumerate().collect()
    }

    /// The series that a window's forecast is made of, each with its own origin.
    pub(crate) fn parts(
        &self,
        window: Window,
        model: &ModelMetadata,
        horizon: usize,
    ) -> Vec<Window> {
        let Some(groups) = &self.groups else { return vec![window] };
        self.members(groups, window, model, horizon).map(|own| (own.index, own.origin)).collect()
    }

    /// A total of the future has every series that is less than a horizon behind, and what any other added to
    /// the period that has begun. One of the past
    /// has those that can be scored.
    fn members(
        &self,
        groups: &Groups,
        (group, origin): Window,
        model: &ModelMetadata,
        horizon: usize,
    ) -> impl Iterator<Item = Part> {
        let total = &groups.totals.series()[group];
        let (from_end, begun) =
            ((total.values.len() - origin) as i64, self.reduction.begun(&total.timeline, origin));
        groups.members[group].iter().filter_map(move |&index| {
            let (series, lag) = (&self.panel.series()[index], groups.lags[index]);
            let origin =
                usize::try_from(series.values.len() as i64 + lag.max(0) - from_end).ok()?;
            let part = Part { index, origin, delay: (-lag).max(0) as usize };
            if from_end == 0 && (horizon as i64..begun as i64).contains(&lag) {
                return Some(Part { delay: horizon, ..part });
            }
            let is_in = if from_end == 0 {
                model.can_forecast(series) && lag.unsigned_abs() < horizon as u64
            } else {
                any_observed(&part.actual(self.panel, horizon))
                    && any_observed(&series.values[..origin])
            };
            is_in.then_some(part)
        })
    }

    /// What a person should know of totals: that their paths can't move together, and which series
    /// are out of step, if the totals are of the `future`.
    pub(crate) fn warnings(
        &self,
        model: &ModelMetadata,
        horizon: usize,
        future: bool,
    ) -> Vec<Warning> {
        let Some(groups) = &self.groups else { return Vec::new() };
        let mut warnings = Vec::new();
        if model.correlation.is_none() && groups.members.iter().any(|own| own.len() > 1) {
            warnings.push(
                "the model has no estimate of how its series' errors move together, so the totals' intervals may be far too narrow; \
                 train it again, on several series and for 2 or more epochs".to_owned(),
            );
        }
        let fates = [
            (1..horizon as i64, "end early, and are forecast over the gap for the totals"),
            (
                horizon as i64..i64::MAX,
                "ended a horizon or more before the rest, and are left out of the totals",
            ),
        ];
        for (lags, fate) in fates.into_iter().filter(|_| future) {
            let behind = self
                .panel
                .series()
                .iter()
                .enumerate()
                .filter(|(index, _)| lags.contains(&groups.lags[*index]));
            let labels: Vec<String> = behind.map(|(index, series)| series.label(index)).collect();
            if !labels.is_empty() {
                warnings.push(format!("{} series {fate}: {}", labels.len(), list_some(&labels)));
            }
        }
        WarningKind::Totals.all(warnings)
    }

    /// What a total of the future has from its period that has begun, the latest first.
    #[cfg(feature = "report")]
    pub(crate) fn begun(&self, window: Window, model: &ModelMetadata, horizon: usize) -> Vec<f64> {
        let (mut sums, Some(groups)) = (Vec::new(), &self.groups) else { return Vec::new() };
        let steps = self.reduction.begun(&groups.totals.series()[window.0].timeline, window.1);
        for part in self.members(groups, window, model, horizon) {
            super::totals::add_known(&mut sums, &part.begun(self.panel, steps, horizon));
        }
        sums
    }

    /// Names the periods that a forecast of the future leaves out. It fails if that is all of them.
    pub(crate) fn unfinished_periods(&self, horizon: usize) -> Result<Option<String>> {
        let Some(Period::Calendar(per)) = self.reduction.per else { return Ok(None) };
        let (mut names, mut empty, mut by_end) = (BTreeSet::new(), Vec::new(), HashMap::new());
        for (index, series) in self.shown().series().iter().enumerate() {
            let (timeline, end) = (&series.timeline, series.values.len());
            let finished = *by_end.entry(timeline.units_at(end as i64)).or_insert_with(|| {
                let finished =
                    self.reduction.spans(timeline, end, horizon).last().map_or(0, |span| span.end);
                names.extend(
                    (finished < horizon)
                        .then(|| per.name_of_period(series.time_at(end + finished))),
                );
                finished
            });
            empty.extend((finished == 0).then(|| series.label(index)));
        }
        let listed = list_some(&names);
        ensure!(
            empty.len() < self.shown().series().len(),
            Config,
            "the horizon of {horizon} steps finishes no period of {per}, not even that of {listed}; forecast further, or use per horizon"
        );
        let note = match by_end.len() {
            1 => format!("the horizon doesn't finish the period of {listed}, so that is left out"),
            _ => format!(
                "the series end at different times, and a period that one's horizon doesn't finish is left out for it: {listed}"
            ),
        };
        let rowless =
            format!("; {} series finish none, and get no rows: {}", empty.len(), list_some(&empty));
        Ok((!names.is_empty()).then(|| note + if empty.is_empty() { "" } else { &rowless }))
    }

    /// Says which series lack values in a period that has begun.
    pub(crate) fn blanks_in_begun_periods(&self, horizon: usize) -> Option<Warning> {
        let has_blank = |&(index, series): &(usize, &Series)| {
            let lag = self.groups.as_ref().map_or(0, |groups| groups.lags[index].max(0) as usize);
            let origin = series.values.len() + lag;
            let first = origin - self.reduction.begun(&series.timeline, origin);
            let end = if lag < horizon { origin } else { series.values.len() };
            series.is_observed() && (first..end).any(|t| self.panel.lacks_value(series, t))
        };
        let found = self.panel.series().iter().enumerate().filter(has_blank);
        let labels = Vec::from_iter(found.map(|(index, series)| series.label(index)));
        (!labels.is_empty()).then(|| WarningKind::History.of(format!(
            "{} series lack values in the period that has begun, and each counts as the one a season before: {}",
            labels.len(),
            list_some(&labels)
        )))
    }

    /// One outcome for each of `windows`, as the iterator is read.
    pub(super) fn outcomes(
        &self,
        job: Job<'a>,
        windows: Vec<Window>,
    ) -> impl Iterator<Item = Result<Outcome>> + Send + use<'a> {
        let (panel, horizon, reduction) = (self.panel, job.horizon, self.reduction);
        let sums: Box<dyn Iterator<Item = Result<Sum>> + Send> = match &self.groups {
            Some(groups) => {
                let parts = |&window: &Window| {
                    (window, Vec::from_iter(self.members(groups, window, job.model, horizon)))
                };
                let windows = windows.iter().map(parts).collect();
                Box::new(Totals::new(groups.clone(), job, reduction, windows))
            }
            None => {
                Box::new(job.forecasts(windows, reduction.changes_nothing()).map(move |forecast| {
                    let forecast = forecast?;
                    let part =
                        Part { index: forecast.item.index, origin: forecast.origin(), delay: 0 };
                    let begun = part.begun(
                        panel,
                        reduction.begun(&forecast.item.timeline, part.origin),
                        horizon,
                    );
                    Ok(Sum { forecast, actual: part.actual(panel, horizon), begun })
                }))
            }
        };
        sums.map(move |sum| {
            let Sum { forecast, actual, begun } = sum?;
            let spans = reduction.spans(&forecast.item.timeline, forecast.origin(), horizon);
            let rows = reduction.rows(spans, &begun, &actual);
            let forecast =
                if reduction.changes_nothing() { forecast } else { forecast.reduced(&rows) };
            Ok(Outcome { forecast, actual: rows.of_actual(&actual), rows })
        })
    }
}
