//! Whether the covariates that come with a forecast's data are those that the model needs.

use std::ops::Range;

use super::{Column, Input, UNKNOWN};
use crate::error::{Result, ensure, error, list_some, quoted};
use crate::panel::{Panel, Series};

/// A value is far outside the training range if it is further from it than this share of its width.
const RANGE_MARGIN: f64 = 0.5;

impl Input {
    pub(super) fn check_role(&self, series: &Series, index: usize) -> Result<()> {
        let role = self.find(series).map_or(self.role, |covariate| covariate.role);
        ensure!(
            role == self.role,
            Data,
            "series {} has {} as a {}, but it is a {}; give it that role",
            series.label(index),
            quoted(&self.name),
            role.key(),
            self.role.key()
        );
        Ok(())
    }

    fn blanks(&self, series: &Series, horizon: Range<usize>) -> Vec<i64> {
        let column = self.of(series, horizon.len());
        let positions = horizon.start as i64..horizon.end as i64;
        positions
            .filter(|&position| self.role.is_known_ahead() && column.raw(position).is_nan())
            .collect()
    }

    /// Whether `series` has what a forecast of the `horizon` steps after its end needs.
    pub(crate) fn check_future(&self, series: &Series, index: usize, horizon: usize) -> Result<()> {
        self.check_role(series, index)?;
        let (name, label) = (quoted(&self.name), || series.label(index));
        ensure!(
            self.find(series).is_some() || self.fill.is_some(),
            Data,
            "series {} has no {name}, which the model reads as a {}; add it",
            label(),
            self.role.key()
        );
        let blanks = self.blanks(series, series.values.len()..series.values.len() + horizon);
        let (Some(&first), Some(&last), None) = (blanks.first(), blanks.last(), &self.fill) else {
            return Ok(());
        };
        Err(error!(
            Data,
            "series {} has no {name} for {} of the {horizon} steps to forecast, from {} to {}; give \
             them in rows after its last target or in a table of future covariates, say in data.fill what a blank \
             means, or train without it in data.{}",
            label(),
            blanks.len(),
            series.timeline.at(first),
            series.timeline.at(last),
            self.role.key()
        ))
    }

    /// The position and the value of a real that is far from all that training saw, in the horizon
    /// or as many steps before it.
    fn far_outside(&self, series: &Series, horizon: usize) -> Option<(i64, f64)> {
        self.range?;
        let end = self.steps(series, horizon).end;
        let positions = (end - 2 * horizon as i64).max(0)..end;
        let column = Column::new(self, series, positions.clone(), None);
        let is_far = |&(_, value): &(i64, f64)| {
            let standardised = (value - self.mean) / self.deviation;
            !standardised.is_nan() && self.near_range(standardised, RANGE_MARGIN) != standardised
        };
        let (position, _) = positions.clone().zip(column.reals(positions)).filter(is_far).last()?;
        Some((position, column.raw(position)))
    }

    /// What a person should know before trusting forecasts of `panel`.
    pub(crate) fn warnings(&self, panel: &Panel, horizon: usize) -> Vec<String> {
        let (name, mut warnings) = (quoted(&self.name), Vec::new());
        let mut unseen = self.labels_in(panel, horizon);
        unseen.retain(|&label| self.category(Some(label)) == UNKNOWN);
        if !unseen.is_empty() {
            let listed = list_some(unseen.into_iter().map(quoted));
            warnings.push(format!(
                "{name} has categories that training didn't see, which count as unknown: {listed}"
            ));
        }
        let far = panel.series().iter().enumerate().filter_map(|(index, series)| {
            let (position, value) = self.far_outside(series, horizon)?;
            Some(format!("{} at {} ({value})", series.label(index), series.timeline.at(position)))
        });
        let far: Vec<String> = far.collect();
        if !far.is_empty() {
            warnings.push(format!(
                "{name} is far outside its range in training, so its effect is a guess, in {} series: {}; check its unit",
                far.len(),
                list_some(far)
            ));
        }
        let has_no_future = |series: &&Series| {
            let end = series.values.len();
            horizon > 0 && self.blanks(series, end..end + horizon).len() == horizon
        };
        if let (Some(fill), count @ 1..) =
            (&self.fill, panel.series().iter().filter(has_no_future).count())
        {
            warnings.push(format!("{count} series have no future {name} at all, so it is {fill} throughout, as data.fill says"));
        }
        warnings
    }
}
