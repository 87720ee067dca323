//! Adds up the paths of groups' series. Only one total of each level is in memory at a time.

use std::collections::HashMap;
use std::sync::Arc;

use super::job::{Forecasts, Job, Window};
use crate::error::{Error, Result, error};
use crate::forecast::{Forecast, Item, Reduction};
use crate::model::{Loadings, Shocks};
use crate::panel::{Groups, Panel};
use crate::random::{Key, Purpose};

/// A series in one window of its group.
#[derive(Clone, Copy)]
pub(super) struct Part {
    pub(super) index: usize,
    pub(super) origin: usize,
    /// The first steps of the window, to which it adds nothing: those before a cold start begins, or all if
    /// it has ended.
    pub(super) delay: usize,
}

impl Part {
    /// What came true over the `horizon`; empty if that lies after the series' end.
    pub(super) fn actual(self, panel: &Panel, horizon: usize) -> Vec<f64> {
        let series = &panel.series()[self.index];
        let steps = if self.origin < series.values.len() { horizon } else { 0 };
        (self.origin..self.origin + steps).map(|position| panel.actual(series, position)).collect()
    }

    /// Whether it is in a total only for what it added to the period that has begun.
    fn has_ended(self, horizon: usize) -> bool {
        self.delay >= horizon
    }

    /// The values of so many `steps` before the origin, the latest first. In a forecast of the future, a
    /// blank counts as the value a season before, or as the last, since a period's total would lack it otherwise.
    pub(super) fn begun(self, panel: &Panel, steps: usize, horizon: usize) -> Vec<f64> {
        let (series, season) = (&panel.series()[self.index], panel.freq().seasonality());
        let (len, is_known) = (series.values.len(), |value: &f64| !value.is_nan());
        let value = |t: usize| {
            let is_filled = self.origin >= len && (t < len || !self.has_ended(horizon));
            if !is_filled || !panel.lacks_value(series, t) {
                return series.values.get(t).copied().unwrap_or(f64::NAN);
            }
            let earlier = |step: usize| {
                (0..=t).rev().step_by(step).map(|t| panel.actual(series, t)).find(is_known)
            };
            earlier(season).or_else(|| earlier(1)).unwrap_or(f64::NAN)
        };
        (self.origin.saturating_sub(steps)..self.origin).rev().map(value).collect()
    }
}

/// A forecast by step, with what its rows need beside the paths.
pub(super) struct Sum {
    pub(super) forecast: Forecast,
    /// What came true over the horizon, or nothing.
    pub(super) actual: Vec<f64>,
    /// The values of the steps before the origin that belong to its period, the latest first.
    pub(super) begun: Vec<f64>,
}

/// A total so far.
#[derive(Clone, Default)]
struct Running {
    /// `[paths, horizon]`.
    paths: Vec<f64>,
    actual: Vec<f64>,
    begun: Vec<f64>,
    has_fractions: bool,
    /// While there is only one series, its paths as they were drawn.
    uncoupled: Option<Vec<f64>>,
}

/// NaN stands for no value.
pub(super) fn add_known(sums: &mut Vec<f64>, values: &[f64]) {
    sums.resize(sums.len().max(values.len()), f64::NAN);
    for (sum, &value) in sums.iter_mut().zip(values).filter(|(_, value)| !value.is_nan()) {
        *sum = if sum.is_nan() { value } else { *sum + value };
    }
}

impl Running {
    fn add(&mut self, other: &Self) {
        self.uncoupled = if self.paths.is_empty() { other.uncoupled.clone() } else { None };
        add_known(&mut self.paths, &other.paths);
        add_known(&mut self.actual, &other.actual);
        add_known(&mut self.begun, &other.begun);
        self.has_fractions |= other.has_fractions;
    }
}

/// A group, and the steps from an origin to the panel's end.
type Place = (usize, usize);

/// Gives a sum for each of some windows of groups.
pub(super) struct Totals<'a> {
    groups: Arc<Groups>,
    job: Job<'a>,
    reduction: Reduction,
    /// Each with the series that are drawn for it. It has none if earlier windows add up to it.
    windows: std::vec::IntoIter<(Window, Vec<Part>)>,
    forecasts: Forecasts<'a>,
    /// The totals that earlier windows add up to, each until it is taken.
    waiting: HashMap<Place, Result<Running>>,
    /// For each group, the mean loadings of the series in it that were measured.
    loadings: Vec<Option<Loadings>>,
    /// Those of the latest origin, with its time.
    shocks: Option<(i64, Shocks)>,
}

fn place(groups: &Groups, (group, origin): Window) -> Place {
    (group, groups.totals.series()[group].values.len() - origin)
}

impl<'a> Totals<'a> {
    pub(super) fn new(
        groups: Arc<Groups>,
        job: Job<'a>,
        reduction: Reduction,
        mut windows: Vec<(Window, Vec<Part>)>,
    ) -> Self {
        let (mut counts, mut waiting) = (HashMap::<Place, usize>::new(), HashMap::new());
        for (window, parts) in &mut windows {
            let own @ (group, from_end) = place(&groups, *window);
            if let Some(parent) = groups.parents[group] {
                *counts.entry((parent, from_end)).or_default() += parts.len();
            }
            if counts.remove(&own) == Some(parts.len()) {
                *parts = Vec::new();
                waiting.insert(own, Ok(Running::default()));
            }
        }
        let of_group = |members: &Vec<usize>| {
            job.model
                .correlation
                .as_ref()?
                .of_group(members.iter().map(|&index| &job.panel.series()[index]))
        };
        let drawn = windows
            .iter()
            .flat_map(|(_, parts)| parts)
            .filter(|own| !own.has_ended(job.horizon))
            .map(|own| (own.index, own.origin));
        Self {
            loadings: groups.members.iter().map(of_group).collect(),
            forecasts: job.clone().forecasts(drawn.collect(), false),
            windows: windows.into_iter(),
            groups,
            job,
            reduction,
            waiting,
            shocks: None,
        }
    }

    /// Takes a forecast for each of `parts`, even after one has failed.
    fn draw(&mut self, (group, origin): Window, parts: &[Part]) -> Result<Running> {
        let timeline = &self.groups.totals.series()[group].timeline;
        let (time, begun) =
            (timeline.units_at(origin as i64), self.reduction.begun(timeline, origin));
        if let Some(correlation) = &self.job.model.correlation
            && self.shocks.as_ref().is_none_or(|(then, _)| *then != time)
        {
            let key = Key::new(self.job.seed, Purpose::Shocks).child(time.cast_unsigned());
            self.shocks = Some((time, correlation.shocks(key, self.job.horizon, self.job.paths)));
        }
        let mut upwards = std::iter::successors(Some(group), |&group| self.groups.parents[group]);
        let (loadings, mut total) =
            (upwards.find_map(|group| self.loadings[group]), Ok(Running::default()));
        for &part in parts {
            if part.has_ended(self.job.horizon) {
                total.iter_mut().for_each(|total| total.add(&self.ended(part, begun)));
                continue;
            }
            let Some(forecast) = self.forecasts.next() else { break };
            total = total.and_then(|mut total: Running| {
                total.add(&self.coupled(part, forecast?, loadings, begun));
                Ok(total)
            });
        }
        total
    }

    fn ended(&self, part: Part, begun: usize) -> Running {
        let Job { panel, horizon, paths, .. } = self.job;
        let begun = part.begun(panel, begun, horizon);
        let has_fractions = begun.iter().any(|value| value.fract().abs() > 0.0);
        Running { paths: vec![0.0; paths * horizon], begun, has_fractions, ..Running::default() }
    }

    /// One series, with its paths made to move with the others'. Where its truth is missing, it is left
    /// out of the forecast's total too.
    fn coupled(
        &self,
        part: Part,
        forecast: Forecast,
        loadings: Option<Loadings>,
        begun: usize,
    ) -> Running {
        let Job { model, panel, horizon, paths, .. } = self.job;
        let (series, actual) = (&panel.series()[part.index], part.actual(panel, horizon));
        let coupling = model.correlation.as_ref().zip(self.shocks.as_ref());
        let couple =
            coupling.map(|(correlation, (_, shocks))| correlation.couple(series, loadings, shocks));
        let mut paths = vec![0.0; paths * horizon];
        for step in (part.delay..horizon)
            .filter(|&step| actual.get(step).is_none_or(|value| !value.is_nan()))
        {
            let draws = Vec::from_iter(forecast.samples().map(|path| path[step - part.delay]));
            let draws = couple.as_ref().map(|couple| couple(step, &draws)).unwrap_or(draws);
            paths[step..]
                .iter_mut()
                .step_by(horizon)
                .zip(draws)
                .for_each(|(out, draw)| *out = draw);
        }
        Running {
            paths,
            actual,
            begun: part.begun(panel, begun, horizon),
            has_fractions: !forecast.item.is_whole,
            uncoupled: (part.delay == 0).then(|| forecast.into_samples()),
        }
    }
}

impl Iterator for Totals<'_> {
    type Item = Result<Sum>;

    fn next(&mut self) -> Option<Self::Item> {
        let (window @ (group, origin), parts) = self.windows.next()?;
        let own @ (_, from_end) = place(&self.groups, window);
        let total = self.waiting.remove(&own).unwrap_or_else(|| self.draw(window, &parts));
        let above =
            self.groups.parents[group].and_then(|parent| self.waiting.get_mut(&(parent, from_end)));
        match (above, &total) {
            (Some(Ok(above)), Ok(total)) if !total.paths.is_empty() => above.add(total),
            (Some(above @ Ok(_)), Err(error)) => {
                *above = Err(Error::new(error.kind(), error.to_string()))
            }
            _ => {}
        }
        let series = &self.groups.totals.series()[group];
        Some(total.and_then(|Running { paths, actual, begun, has_fractions, uncoupled }| {
            if paths.is_empty() {
                return Err(error!(
                    Data,
                    "no series of the group {} can be forecast",
                    series.label(group)
                ));
            }
            let forecast = Forecast::new(
                Item::new(series, group, origin, !has_fractions),
                self.job.horizon,
                paths,
            );
            Ok(Sum { forecast: forecast.standing_for(uncoupled), actual, begun })
        }))
    }
}
