//! Forecasts of what was asked for: series or their groups' totals, step by step or running.

use std::sync::Arc;

use super::job::{Forecasts, Job, Window};
use super::options::PredictOptions;
use crate::error::{Result, error, list_some};
use crate::forecast::{Forecast, Item};
use crate::model::{Loadings, ModelMetadata, Shocks};
use crate::panel::{Groups, Panel, Series, any_observed};
use crate::random::{Key, Purpose};
use crate::warning::{Warning, WarningKind};

/// A forecast, and what came true. That is empty for the steps after the data's end.
pub(crate) type Outcome = (Forecast, Vec<f64>);

/// The forecast items: the series of a panel, or their groups.
#[derive(Clone)]
pub(crate) struct Items<'a> {
    pub(crate) panel: &'a Panel,
    groups: Option<Arc<Groups>>,
}

/// A series in one window of its group.
#[derive(Clone, Copy)]
struct Part {
    index: usize,
    origin: usize,
    /// The steps by which a cold start begins after the window does.
    delay: usize,
}

/// The values that a series has in the `horizon` from `origin`; empty if that lies after its end.
fn actual(panel: &Panel, series: &Series, origin: usize, horizon: usize) -> Vec<f64> {
    let steps = if origin < series.values.len() { horizon } else { 0 };
    (origin..origin + steps).map(|position| panel.actual(series, position)).collect()
}

impl<'a> Items<'a> {
    pub(crate) fn new(panel: &'a Panel, group_by: &[String]) -> Result<Self> {
        let groups = (!group_by.is_empty()).then(|| Groups::new(panel, group_by)).transpose()?;
        Ok(Self { panel, groups: groups.map(Arc::new) })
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

    /// A total of the future has every series that is less than a horizon behind. One of the past
    /// has those that can be scored.
    fn members(
        &self,
        groups: &Groups,
        (group, origin): Window,
        model: &ModelMetadata,
        horizon: usize,
    ) -> impl Iterator<Item = Part> {
        let from_end = (groups.totals.series()[group].values.len() - origin) as i64;
        groups.members[group].iter().filter_map(move |&index| {
            let (series, lag) = (&self.panel.series()[index], groups.lags[index]);
            let origin =
                usize::try_from(series.values.len() as i64 + lag.max(0) - from_end).ok()?;
            let is_in = if from_end == 0 {
                model.can_forecast(series) && lag.unsigned_abs() < horizon as u64
            } else {
                any_observed(&actual(self.panel, series, origin, horizon))
                    && any_observed(&series.values[..origin])
            };
            is_in.then_some(Part { index, origin, delay: (-lag).max(0) as usize })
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

    /// One outcome for each of `windows`, as the iterator is read.
    pub(super) fn outcomes(
        &self,
        job: Job<'a>,
        windows: Vec<Window>,
        options: &PredictOptions,
    ) -> Box<dyn Iterator<Item = Result<Outcome>> + Send + 'a> {
        let (panel, horizon, is_cumulative) = (self.panel, job.horizon, options.cumulative);
        let outcomes: Box<dyn Iterator<Item = Result<Outcome>> + Send> = match self.groups.clone() {
            Some(groups) => Box::new(self.totals(groups, job, windows)),
            None => Box::new(job.forecasts(windows).map(move |forecast| {
                let forecast = forecast?;
                let actual =
                    actual(panel, &panel.series()[forecast.item.index], forecast.origin(), horizon);
                Ok((forecast, actual))
            })),
        };
        if is_cumulative {
            Box::new(outcomes.map(|outcome| outcome.map(running_totals)))
        } else {
            outcomes
        }
    }

    /// The series come group by group, so only one total is in memory at a time.
    fn totals(
        &self,
        groups: Arc<Groups>,
        job: Job<'a>,
        windows: Vec<Window>,
    ) -> impl Iterator<Item = Result<Outcome>> + Send + use<'a> {
        let (model, horizon, panel) = (job.model, job.horizon, self.panel);
        let members_of =
            |&window: &Window| Vec::from_iter(self.members(&groups, window, model, horizon));
        let members: Vec<Vec<Part>> = windows.iter().map(members_of).collect();
        let mut summer = Summer {
            panel,
            model,
            key: Key::new(job.seed, Purpose::Shocks),
            paths: job.paths,
            horizon,
            shocks: None,
        };
        let mut forecasts =
            job.forecasts(members.iter().flatten().map(|own| (own.index, own.origin)).collect());
        windows.into_iter().zip(members).map(move |((index, origin), members)| {
            let total = &groups.totals.series()[index];
            let item = Item {
                id: total.id.clone(),
                index,
                timeline: total.timeline.clone(),
                origin,
                is_whole: true,
            };
            let total = summer.total(item, &members, &mut forecasts)?;
            total.ok_or_else(|| {
                error!(
                    Data,
                    "no series of the group {} can be forecast",
                    groups.totals.series()[index].label(index)
                )
            })
        })
    }
}

/// A step whose truth is missing is left out of both, so that they stay comparable.
fn running_totals((forecast, mut actual): Outcome) -> Outcome {
    let forecast =
        forecast.summed_where(|step| actual.get(step).is_none_or(|value| !value.is_nan()));
    let mut sum = 0.0;
    for value in actual.iter_mut().filter(|value| !value.is_nan()) {
        sum += *value;
        *value = sum;
    }
    (forecast, actual)
}

/// Adds up the paths of a group's series.
struct Summer<'a> {
    panel: &'a Panel,
    model: &'a ModelMetadata,
    key: Key,
    paths: usize,
    horizon: usize,
    /// Those of the latest origin, with its time.
    shocks: Option<(i64, Shocks)>,
}

impl Summer<'_> {
    /// Takes a forecast from `forecasts` for each of `members`, even after one has failed.
    fn total(
        &mut self,
        mut item: Item,
        members: &[Part],
        forecasts: &mut Forecasts,
    ) -> Result<Option<Outcome>> {
        let (horizon, time) = (self.horizon, item.timeline.units_at(item.origin as i64));
        if let Some(correlation) = &self.model.correlation
            && self.shocks.as_ref().is_none_or(|(then, _)| *then != time)
        {
            self.shocks = Some((
                time,
                correlation.shocks(self.key.child(time.cast_unsigned()), horizon, self.paths),
            ));
        }
        let (mut sums, mut truth, mut last) =
            (vec![0.0; self.paths * horizon], Vec::new(), Ok(None));
        let all = members.iter().map(|member| &self.panel.series()[member.index]);
        let loadings =
            self.model.correlation.as_ref().and_then(|correlation| correlation.of_group(all));
        for (member, forecast) in members.iter().zip(forecasts) {
            last = last.and(forecast).map(|forecast| {
                item.is_whole &= forecast.item.is_whole;
                self.add((*member, loadings), &forecast, (&mut sums, &mut truth));
                Some(forecast)
            });
        }
        let Some(last) = last? else { return Ok(None) };
        let total = Forecast::new(item, horizon, sums);
        Ok(Some((
            if matches!(members, [Part { delay: 0, .. }]) {
                total.standing_for(last)
            } else {
                total
            },
            truth,
        )))
    }

    /// Where a series' truth is missing, it is left out of the forecast's total too.
    fn add(
        &self,
        (member, loadings): (Part, Option<Loadings>),
        forecast: &Forecast,
        (sums, truth): (&mut [f64], &mut Vec<f64>),
    ) {
        let series = &self.panel.series()[member.index];
        let actual = actual(self.panel, series, member.origin, self.horizon);
        truth.resize(actual.len(), f64::NAN);
        let coupling = self.model.correlation.as_ref().zip(self.shocks.as_ref());
        let couple =
            coupling.map(|(correlation, (_, shocks))| correlation.couple(series, loadings, shocks));
        for step in member.delay..self.horizon {
            match actual.get(step) {
                Some(value) if value.is_nan() => continue,
                Some(value) => {
                    truth[step] = if truth[step].is_nan() { *value } else { truth[step] + value }
                }
                None => {}
            }
            let draws: Vec<f64> =
                forecast.samples().map(|path| path[step - member.delay]).collect();
            let draws = couple.as_ref().map(|couple| couple(step, &draws)).unwrap_or(draws);
            sums[step..]
                .iter_mut()
                .step_by(self.horizon)
                .zip(draws)
                .for_each(|(sum, draw)| *sum += draw);
        }
    }
}
