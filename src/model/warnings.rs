//! What a person should know of the histories that a model is given.

use std::collections::BTreeSet;

use super::ModelMetadata;
use crate::error::list_some;
use crate::features::{FeatureSpec, History};
use crate::time::{DAY, HOUR, WEEK, civil};

const WEEKDAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// What is amiss with one series. Each text begins with its label.
#[derive(Default)]
pub(crate) struct Doubts {
    outliers: Vec<String>,
    beyond_bounds: Option<String>,
    /// The weekdays, and the hours of the day, that are forecast but have always been blank.
    blank_weekdays: BTreeSet<usize>,
    blank_hours: BTreeSet<i64>,
    label: String,
}

impl Doubts {
    pub(crate) fn of(layout: &FeatureSpec, history: &History, index: usize) -> Self {
        let series = history.series;
        let named = |t: usize| {
            format!("{} at {} ({})", series.label(index), series.time_at(t), series.values[t])
        };
        let mut doubts = Self {
            outliers: history.outliers.iter().map(|&t| named(t)).collect(),
            beyond_bounds: history.last_beyond_bounds().map(named),
            ..Self::default()
        };
        let freq = series.timeline.freq;
        let horizon = history.end..history.end + layout.prediction_length;
        for position in horizon.filter(|&t| layout.is_available(series, t)) {
            let is_never = |length| {
                freq.steps_in(length)
                    .is_some_and(|steps| history.is_never_observed(position, steps))
            };
            let local = series.time_at(position).local;
            if is_never(DAY) {
                doubts.blank_hours.insert(local.rem_euclid(DAY) / HOUR);
            } else if is_never(WEEK) {
                doubts.blank_weekdays.insert(civil::weekday(local.div_euclid(DAY)) as usize);
            }
        }
        if !doubts.blank_hours.is_empty() || !doubts.blank_weekdays.is_empty() {
            doubts.label = series.label(index);
        }
        doubts
    }

    pub(crate) fn any(&self) -> bool {
        !self.outliers.is_empty() || self.beyond_bounds.is_some() || !self.label.is_empty()
    }

    /// `used_for` says what the histories were read for.
    pub(crate) fn warnings(
        all: &[Self],
        description: &ModelMetadata,
        used_for: &str,
    ) -> Vec<String> {
        let mut warnings = Vec::new();
        // A series' latest outlier matters most, and every series should be named before any twice.
        let latest = all.iter().filter_map(|own| own.outliers.last());
        let earlier = all.iter().flat_map(|own| own.outliers.iter().rev().skip(1));
        let outliers: Vec<&String> = latest.chain(earlier).collect();
        if !outliers.is_empty() {
            warnings.push(format!(
                "{} lone extreme value(s) are left out of {used_for}: {}; if they are real, train with model.outliers = \"keep\"",
                outliers.len(),
                list_some(outliers)
            ));
        }
        let beyond: Vec<&String> =
            all.iter().filter_map(|own| own.beyond_bounds.as_ref()).collect();
        if !beyond.is_empty() {
            let model = &description.model;
            let cure = if model.lower_bound.or(model.upper_bound).is_some() {
                "correct them, or train with wider model.lower_bound and model.upper_bound"
            } else {
                "to forecast negative values, train with model.non_negative = false"
            };
            warnings.push(format!(
                "{} series have values beyond the model's bounds, which no forecast will pass: {}; {cure}",
                beyond.len(),
                list_some(beyond)
            ));
        }
        let weekdays: BTreeSet<_> = all.iter().flat_map(|own| &own.blank_weekdays).collect();
        let hours: BTreeSet<_> = all.iter().flat_map(|own| &own.blank_hours).collect();
        let weekdays = weekdays.into_iter().map(|&day| format!("{}s", WEEKDAYS[day]));
        let steps: Vec<String> =
            weekdays.chain(hours.iter().map(|hour| format!("{hour:02}:00"))).collect();
        if !steps.is_empty() {
            let labels = all.iter().map(|own| &own.label).filter(|label| !label.is_empty());
            warnings.push(format!(
                "series {} never have a value on or at {}, so their forecasts there rest on nothing; if they are shut then, set data.gaps = \"zero\" or data.available",
                list_some(labels),
                steps.join(", ")
            ));
        }
        warnings
    }
}
