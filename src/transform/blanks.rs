//! Fills the steps that weren't observed with what exponential smoothing expected there.
//!
//! A fill follows only the values before it. An interpolation would show the network, in training,
//! the very value that it is to predict next.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Memo, Settings, Transform};
use crate::error::list_some;
use crate::time::{DAY, HOUR, WEEK, civil};
use crate::view::{History, Status};

const WEEKDAYS: [&str; 7] =
    ["Mondays", "Tuesdays", "Wednesdays", "Thursdays", "Fridays", "Saturdays", "Sundays"];

/// Holt's method runs with each pair of rates, and with no season, the model's and the week. A
/// blank takes the forecast of whichever has erred least so far.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Blanks {
    seasonality: usize,
    /// How fast the level follows an error, and the trend's rate as a share of that.
    level_rates: Vec<f64>,
    trend_shares: Vec<f64>,
    /// A trend fades by this factor with each blank, so that a long gap doesn't run away with it.
    damping: f64,
    /// A step of the season that was blank this many times, and never observed, is never open.
    fewest_blank_seasons: usize,
}

struct Holt {
    level_rate: f64,
    trend_rate: f64,
    level: f64,
    trend: f64,
    /// The sum of the absolute one-step errors, in which older ones fade.
    error: f64,
}

/// Smoothers that share a season: each phase's mean distance from the mean of the cycle before it.
struct Seasonal {
    smoothers: Vec<Holt>,
    season: Vec<f64>,
    visits: Vec<f64>,
    /// The last cycle's values by phase, and their sum.
    cycle: Vec<f64>,
    sum: f64,
    phase: usize,
    is_first_cycle: bool,
}

impl Seasonal {
    /// The error and the forecast of its best smoother.
    fn best(&self) -> (f64, f64) {
        let best = self.smoothers.iter().min_by(|a, b| a.error.total_cmp(&b.error));
        best.map_or((f64::INFINITY, f64::NAN), |one| {
            (one.error, one.level + one.trend + self.season[self.phase])
        })
    }

    /// Goes on by one step, whose `value` is a fill unless it `is_observed`.
    fn advance(&mut self, value: f64, is_observed: bool, damping: f64, fading: f64) {
        let (phase, period) = (self.phase, self.season.len());
        for holt in &mut self.smoothers {
            holt.level += holt.trend;
            if is_observed {
                let error = value - holt.level - self.season[phase];
                holt.error = fading * holt.error + error.abs();
                holt.level += holt.level_rate * error;
                holt.trend += holt.trend_rate * error;
            } else {
                holt.trend *= damping;
            }
        }
        if period == 1 {
            return;
        }
        self.sum += value - std::mem::replace(&mut self.cycle[phase], value);
        self.visits[phase] += f64::from(is_observed);
        self.phase = if phase + 1 == period { 0 } else { phase + 1 };
        let mean = self.sum / period as f64;
        if self.is_first_cycle && self.phase == 0 {
            self.is_first_cycle = false;
            let first =
                self.cycle.iter().zip(&self.visits).map(|(value, seen)| seen * (value - mean));
            self.season = first.collect();
            self.smoothers.iter_mut().for_each(|holt| (holt.level, holt.trend) = (mean, 0.0));
        } else if is_observed && !self.is_first_cycle {
            // Later cycles weigh more, since the first one mistakes a trend for a season.
            self.season[phase] +=
                2.0 / (self.visits[phase] + 1.0) * (value - mean - self.season[phase]);
        }
    }
}

impl Blanks {
    pub(super) fn new(settings: Settings) -> Option<Self> {
        Some(Self {
            seasonality: settings.seasonality,
            level_rates: vec![0.1, 0.4, 1.0],
            trend_shares: vec![0.0, 0.2],
            damping: 0.9,
            fewest_blank_seasons: 3,
        })
    }

    fn seasonal(&self, period: usize, level: f64) -> Seasonal {
        let holt = |level_rate: f64, share: f64| Holt {
            level_rate,
            trend_rate: level_rate * share,
            level,
            trend: 0.0,
            error: 0.0,
        };
        let rates = self
            .level_rates
            .iter()
            .flat_map(|&rate| self.trend_shares.iter().map(move |&share| (rate, share)));
        let [season, visits, cycle] = [(); 3].map(|()| vec![0.0; period]);
        let smoothers = rates.map(|(rate, share)| holt(rate, share)).collect();
        Seasonal { smoothers, season, visits, cycle, sum: 0.0, phase: 0, is_first_cycle: true }
    }

    /// Whether the step of the `season` that `position` is on has always been blank.
    fn is_never_observed(&self, history: &History, position: usize, season: usize) -> bool {
        let earlier = (history.past().start..=position).rev().step_by(season);
        let mut earlier =
            earlier.filter(|&t| history.recorded(t..t + 1).iter().any(|value| !value.is_nan()));
        !earlier.clone().any(|t| history.recorded_status(t) == Status::Observed)
            && earlier.nth(self.fewest_blank_seasons.saturating_sub(1)).is_some()
    }
}

impl Transform for Blanks {
    fn apply(&self, history: &mut History) -> Memo {
        let (view, status) = (history.view, |history: &History, t| history.recorded_status(t));
        let Some(start) = history.past().find(|&t| status(history, t) == Status::Observed) else {
            return Memo::new();
        };
        // Where the network has never seen a value, it must not be fed its own draws either.
        let week = view.timeline().freq.steps_in(WEEK);
        let is_shut = |history: &History, t: usize| {
            status(history, t) == Status::Unavailable
                || self.is_never_observed(history, t, week.unwrap_or(self.seasonality))
        };
        if history.are_observed(start..view.origin(), 0)
            && history.outliers.is_empty()
            && !view.horizon().any(|t| status(history, t) == Status::Unavailable)
        {
            return Memo::new();
        }
        let mut periods = vec![1, self.seasonality, week.unwrap_or(1)];
        periods.sort_unstable();
        periods.dedup();
        periods.retain(|&period| period < view.horizon().end - start);
        let first = history.recorded(start..start + 1)[0];
        let mut all: Vec<Seasonal> =
            periods.into_iter().map(|one| self.seasonal(one, first)).collect();
        let (fading, mut next) = (1.0 - 1.0 / view.schema().history_length as f64, 0);
        for t in start..view.horizon().end {
            let is_outlier =
                history.outliers.get(next).is_some_and(|outlier| outlier.position == t);
            let mut is_observed = status(history, t) == Status::Observed;
            let mut value = if is_observed { history.recorded(t..t + 1)[0] } else { f64::NAN };
            if is_outlier || !is_observed {
                let best = all.iter().map(Seasonal::best).min_by(|a, b| a.0.total_cmp(&b.0));
                let [low, high] = history.bounds_at(t);
                let fill = best.map_or(first, |(_, forecast)| forecast).clamp(low, high);
                if is_outlier {
                    let outlier = &mut history.outliers[next];
                    outlier.fill = if t == start { f64::NAN } else { fill };
                    (is_observed, next) = (outlier.origins.start > t + 1, next + 1);
                } else if t < view.origin() {
                    history.fill(t, fill);
                } else {
                    let stand_in = if is_shut(history, t) { fill } else { f64::NAN };
                    history.stand_ins.push(stand_in);
                }
                value = if is_observed { value } else { fill };
            }
            all.iter_mut().for_each(|one| one.advance(value, is_observed, self.damping, fading));
        }
        Memo::new()
    }

    fn describe(&self) -> String {
        "blanks: filled with what exponential smoothing expected".to_owned()
    }

    /// The weekdays, and the hours of the day, that are forecast but have always been blank.
    fn findings(&self, history: &History) -> Vec<String> {
        let (view, mut found) = (history.view, BTreeSet::new());
        for position in view.horizon().filter(|&t| view.is_available(t)) {
            let is_never = |length| {
                let steps = view.timeline().freq.steps_in(length);
                steps.is_some_and(|steps| self.is_never_observed(history, position, steps))
            };
            let local = view.timeline().at(position as i64).local;
            if is_never(DAY) {
                found.insert(format!("{:02}:00", local.rem_euclid(DAY) / HOUR));
            } else if is_never(WEEK) {
                let day = WEEKDAYS[civil::weekday(local.div_euclid(DAY)) as usize];
                let is_closed = history.recorded_status(position) == Status::Unavailable;
                found
                    .insert(format!("{day}{}", if is_closed { " (forecast as zero)" } else { "" }));
            }
        }
        found.into_iter().collect()
    }

    fn warning(&self, findings: &[(String, Vec<String>)], _: &str) -> String {
        let steps: BTreeSet<&str> =
            findings.iter().flat_map(|(_, found)| found).map(|step| &**step).collect();
        format!(
            "series {} never have a value on or at {}, so their forecasts there rest on no data; say whether they are shut then with data.gaps = \"zero\" or data.available",
            list_some(findings.iter().map(|(name, _)| name)),
            Vec::from_iter(steps).join(", ")
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{series, view};

    #[test]
    fn a_fill_follows_the_trend_and_the_season() {
        let truth = |t: usize| 100.0 + 2.0 * t as f64 + [0.0, 30.0, -20.0][t % 3];
        let value = |t| if [0, 40, 41, 69].contains(&t) { f64::NAN } else { truth(t) };
        let series = series(&Vec::from_iter((0..70).map(value)));
        let mut history = History::new(view(&series, 1));
        Blanks::new(Settings { seasonality: 3, ..Settings::default() })
            .unwrap()
            .apply(&mut history);
        let filled = history.recorded(0..70);
        assert!(filled[0].is_nan() && history.recorded_status(40) == Status::Missing);
        assert!((1..70).all(|t| (filled[t] - truth(t)).abs() < 1.0), "{filled:?}");
    }
}
