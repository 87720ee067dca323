//! A view's values as the stages have left them so far, each with its status.

use std::borrow::Cow;
use std::ops::Range;

use super::View;
use crate::time::Timeline;

/// What is known of one step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Observed,
    /// Nobody recorded it, or it is yet to come.
    Missing,
    /// There could be no demand, so it says nothing of the level.
    Unavailable,
    /// It was recorded, but is taken for a wrong value.
    SetAside,
}

/// A value that is set aside for some origins. Later values can show that it was real.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Outlier {
    pub(crate) position: usize,
    pub(crate) origins: Range<usize>,
    /// What stands in for it; NaN if nothing does.
    pub(crate) fill: f64,
}

/// Stages prepare a history once, and training cuts windows with many origins from it. So whatever
/// a stage writes at a step may follow only from that step and those before it.
#[derive(Clone)]
pub(crate) struct History<'a> {
    pub(crate) view: View<'a>,
    /// From the view's first step up to its origin. A step that isn't observed holds its fill, or
    /// NaN if it has none.
    values: Cow<'a, [f64]>,
    /// From the first step through the horizon. Empty if all of the past is observed.
    statuses: Vec<Status>,
    /// By position.
    pub(crate) outliers: Vec<Outlier>,
    /// The lowest and the highest value: one for all steps, or one for each through the horizon.
    bounds: [Vec<f64>; 2],
    /// `[horizon]`, or empty. Where one isn't NaN, later steps see it in place of a draw.
    pub(crate) stand_ins: Vec<f64>,
    /// Whether the series goes below zero, so that what moves it adds and doesn't multiply.
    pub(crate) is_signed: bool,
    /// Whether its forecasts are whole numbers.
    pub(crate) is_whole: bool,
    /// Takes the place of the view's timeline, where its values were moved onto one clock.
    pub(super) held_clock: Option<Box<Timeline>>,
}

impl<'a> History<'a> {
    pub(crate) fn new(view: View<'a>) -> Self {
        let mut values = Cow::Borrowed(view.values());
        if values.len() < view.origin - view.first {
            values.to_mut().resize(view.origin - view.first, f64::NAN);
        }
        let mut history = Self {
            view,
            values,
            statuses: Vec::new(),
            outliers: Vec::new(),
            bounds: [vec![f64::NEG_INFINITY], vec![f64::INFINITY]],
            stand_ins: Vec::new(),
            is_signed: false,
            is_whole: false,
            held_clock: None,
        };
        if history.values.iter().any(|value| value.is_nan()) {
            history.list_statuses();
        }
        history
    }

    fn list_statuses(&mut self) {
        let status = |value: &f64| if value.is_nan() { Status::Missing } else { Status::Observed };
        let ahead = self.view.horizon().map(|_| Status::Missing);
        self.statuses = self.values.iter().map(status).chain(ahead).collect();
    }

    /// The times that its values are for.
    pub(crate) fn timeline(&self) -> &Timeline {
        self.held_clock.as_deref().unwrap_or(self.view.timeline())
    }

    /// The positions before the origin.
    pub(crate) fn past(&self) -> Range<usize> {
        self.view.first..self.view.origin
    }

    /// The values at those of `positions` that lie in the past, with no outlier set aside.
    pub(crate) fn recorded(&self, positions: Range<usize>) -> &[f64] {
        let Range { start: first, end: origin } = self.past();
        let [start, end] = [positions.start, positions.end].map(|t| t.clamp(first, origin) - first);
        &self.values[start..end.max(start)]
    }

    pub(crate) fn outliers_at(&mut self, position: usize) -> &mut [Outlier] {
        let [first, end] =
            [position, position + 1].map(|t| self.outliers.partition_point(|one| one.position < t));
        &mut self.outliers[first..end]
    }

    fn set_aside(&self, positions: Range<usize>, origin: usize) -> impl Iterator<Item = &Outlier> {
        let first = self.outliers.partition_point(|outlier| outlier.position < positions.start);
        let within =
            self.outliers[first..].iter().take_while(move |one| one.position < positions.end);
        within.filter(move |outlier| outlier.origins.contains(&origin))
    }

    /// The values at those of `positions` that lie in the past, as they were known at `origin`.
    pub(crate) fn values(&self, positions: Range<usize>, origin: usize) -> Cow<'_, [f64]> {
        let first = positions.start.max(self.view.first);
        let mut values = Cow::Borrowed(self.recorded(positions.clone()));
        for outlier in self.set_aside(positions, origin) {
            values.to_mut()[outlier.position - first] = outlier.fill;
        }
        values
    }

    /// As it was known at `origin`.
    #[inline]
    pub(crate) fn status(&self, position: usize, origin: usize) -> Status {
        match self.recorded_status(position) {
            Status::Observed
                if !self.outliers.is_empty()
                    && self.set_aside(position..position + 1, origin).next().is_some() =>
            {
                Status::SetAside
            }
            status => status,
        }
    }

    /// With no outlier set aside.
    pub(crate) fn recorded_status(&self, position: usize) -> Status {
        match self.statuses.get(position.wrapping_sub(self.view.first)) {
            Some(&status) => status,
            None if self.past().contains(&position) => Status::Observed,
            None => Status::Missing,
        }
    }

    /// As of the view's origin.
    pub(crate) fn is_observed(&self, position: usize) -> bool {
        self.status(position, self.view.origin) == Status::Observed
    }

    /// Whether every one of `positions` was observed, as far as was known at `origin`.
    pub(crate) fn are_observed(&self, positions: Range<usize>, origin: usize) -> bool {
        let is_past = self.view.first <= positions.start && positions.end <= self.view.origin;
        is_past
            && self
                .listed(positions.clone())
                .iter()
                .fold(true, |all, &one| all & (one == Status::Observed))
            && self.set_aside(positions, origin).next().is_none()
    }

    /// The statuses of those of `positions` that have one listed.
    fn listed(&self, positions: Range<usize>) -> &[Status] {
        let step = |t: usize| t.saturating_sub(self.view.first).min(self.statuses.len());
        &self.statuses[step(positions.start)..step(positions.end)]
    }

    /// Writes `is_observed` for the positions from `first` on, which isn't before the view's.
    pub(crate) fn write_observed(&self, first: usize, out: &mut [bool]) {
        let positions = first..self.view.origin.clamp(first, first + out.len());
        let (past, ahead) = out.split_at_mut(positions.len());
        past.fill(true);
        ahead.fill(false);
        let listed = past.iter_mut().zip(self.listed(positions.clone()));
        listed.for_each(|(out, &status)| *out = status == Status::Observed);
        self.set_aside(positions, self.view.origin)
            .for_each(|one| past[one.position - first] = false);
    }

    /// The last `count` values that a forecast from `origin` reads as observed, the latest first.
    pub(crate) fn latest_observed(&self, count: usize, origin: usize) -> Vec<f64> {
        let first = origin.saturating_sub(self.view.schema.history_length).max(self.view.first);
        let (mut values, statuses) = (Vec::with_capacity(count), self.listed(first..origin));
        let is_plain = statuses.len() == origin - first
            && self.set_aside(first..origin, origin).next().is_none();
        if is_plain {
            let steps = self.recorded(first..origin).iter().zip(statuses).rev();
            values.extend(
                steps
                    .filter(|(_, status)| **status == Status::Observed)
                    .map(|(value, _)| value)
                    .take(count),
            );
        } else {
            values.extend(
                (first..origin).rev().filter_map(|t| self.observed_value(t, origin)).take(count),
            );
        }
        values
    }

    /// The value at `position`, if it counted as observed at `origin`.
    #[inline]
    pub(crate) fn observed_value(&self, position: usize, origin: usize) -> Option<f64> {
        (self.status(position, origin) == Status::Observed)
            .then(|| self.values[position - self.view.first])
    }

    /// `position` may lie in the horizon.
    pub(crate) fn mark_unavailable(&mut self, position: usize) {
        self.set(position, f64::NAN, Status::Unavailable);
    }

    pub(super) fn set(&mut self, position: usize, value: f64, status: Status) {
        if self.statuses.is_empty() {
            self.list_statuses();
        }
        self.statuses[position - self.view.first] = status;
        if position < self.view.origin {
            self.fill(position, value);
        }
    }

    pub(crate) fn fill(&mut self, position: usize, value: f64) {
        self.values.to_mut()[position - self.view.first] = value;
    }

    pub(crate) fn set_bounds(&mut self, bounds: [f64; 2]) {
        self.bounds = bounds.map(|bound| vec![bound]);
    }

    pub(crate) fn bounds_at(&self, position: usize) -> [f64; 2] {
        let step = position.saturating_sub(self.view.first);
        self.bounds.each_ref().map(|bound| bound[step.min(bound.len() - 1)])
    }

    /// The bounds, if all steps have the same.
    pub(crate) fn level_bounds(&self) -> Option<[f64; 2]> {
        self.bounds.iter().all(|bound| bound.len() == 1).then(|| self.bounds_at(0))
    }

    /// Moves the values and the bounds by a rising function of each step, counted from the first.
    pub(crate) fn map(&mut self, moved: impl Fn(usize, f64) -> f64) {
        self.values =
            self.values.iter().enumerate().map(|(step, &value)| moved(step, value)).collect();
        let steps = self.view.horizon().end - self.view.first;
        for bound in self.bounds.iter_mut().filter(|bound| bound[0].is_finite()) {
            let all = (0..steps).map(|step| moved(step, bound[step.min(bound.len() - 1)]));
            let first = moved(0, bound[0]);
            *bound =
                if all.clone().all(|other| other == first) { vec![first] } else { all.collect() };
        }
    }
}
