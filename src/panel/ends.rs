//! Where a panel is cut to hold out its latest steps.

use std::collections::HashMap;

use super::{Panel, Series};
use crate::error::{Result, ensure};

/// The end that steps are counted back from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ends {
    /// The time after the last step of most series, in the frequency's unit. One date then cuts
    /// every series, so that none shows a model what happened after another's origin.
    Common(i64),
    /// Each series' own, where no end is common.
    Ragged,
}

impl Ends {
    pub(crate) fn of(panel: &Panel) -> Self {
        let mut counts = HashMap::<i64, usize>::new();
        for series in panel.series().iter().filter(|series| series.is_observed()) {
            *counts.entry(series.timeline.units_at(series.values.len() as i64)).or_default() += 1;
        }
        let all: usize = counts.values().sum();
        let common = counts.into_iter().find(|&(_, count)| 2 * count > all);
        common.map_or(Self::Ragged, |(end, _)| Self::Common(end))
    }

    /// The position of the first of the last `steps` steps. It lies after a series that ended
    /// sooner, and is 0 for one that began later.
    pub(crate) fn origin(self, series: &Series, steps: usize) -> usize {
        let end = match self {
            Self::Common(end) => {
                let units = (end - series.timeline.first).max(0) as usize;
                units.div_ceil(series.timeline.freq.count as usize)
            }
            Self::Ragged => series.values.len(),
        };
        end.saturating_sub(steps)
    }
}

impl Panel {
    /// A copy as it was `steps` steps ago, without the series that had not begun. Steps go by the
    /// calendar if most series end together, and otherwise each series loses its own last ones.
    /// Covariates that are known ahead stay whole.
    pub fn without_last(&self, steps: usize) -> Result<Self> {
        let ends = Ends::of(self);
        let shorten = |series: &Series| {
            let kept = ends.origin(series, steps).min(series.values.len());
            let mut shortened = (kept > 0).then(|| series.clone())?;
            shortened.values.truncate(kept);
            let past = shortened.covariates.iter_mut().filter(|covariate| covariate.role.is_past());
            past.for_each(|covariate| covariate.values.truncate(kept));
            Some(shortened)
        };
        let series: Vec<Series> = self.series.iter().filter_map(shorten).collect();
        ensure!(
            !series.is_empty(),
            Data,
            "no series is longer than the {steps} steps to hold out; hold out fewer"
        );
        Ok(Self { series, reading: self.reading.clone() })
    }
}
