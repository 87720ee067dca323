//! Fills the steps that weren't observed with what exponential smoothing expected there.
//!
//! A fill follows only the values before it. An interpolation would show the network, in training,
//! the very value that it is to predict next.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Memo, Settings, Transform};
use crate::error::list_some;
use crate::season::Profile;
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

#[derive(Clone)]
struct Holt {
    level_rate: f64,
    trend_rate: f64,
    level: f64,
    trend: f64,
    /// The sum of the absolute one-step errors, in which older ones fade.
    error: f64,
}

/// Smoothers that share a season.
#[derive(Clone)]
struct Seasonal {
    smoothers: Vec<Holt>,
    season: Profile,
}

impl Seasonal {
    /// The error and the forecast of its best smoother.
    fn best(&self) -> (f64, f64) {
        let best = self.smoothers.iter().min_by(|a, b| a.error.total_cmp(&b.error));
        best.map_or((f64::INFINITY, f64::NAN), |one| {
            (one.error, one.level + one.trend + self.season.term(0))
        })
    }

    /// Goes on by one step, whose `value` is a fill unless it `is_observed`.
    fn advance(&mut self, value: f64, is_observed: bool, damping: f64, fading: f64) {
        for holt in &mut self.smoothers {
            holt.level += holt.trend;
            if is_observed {
                let error = value - holt.level - self.season.term(0);
                holt.error = fading * holt.error + error.abs();
                holt.level += holt.level_rate * error;
                holt.trend += holt.trend_rate * error;
            } else {
                holt.trend *= damping;
            }
        }
        if let Some(mean) = self.season.advance(value, is_observed) {
            self.smoothers.iter_mut().for_each(|holt| (holt.level, holt.trend) = (mean, 0.0));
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
        let smoothers = rates.map(|(rate, share)| holt(rate, share)).collect();
        Seasonal { smoothers, season: Profile::new(period, 0.0) }
    }

    /// Takes `all` through the position `t` as it was known at `origin`, and fills it if it needs that.
    /// `start` is the first that was observed.
    fn step(&self, all: &mut [Seasonal], history: &mut History, [start, t, origin]: [usize; 3]) {
        let (view, status) = (history.view, history.status(t, origin));
        let value = if status == Status::Observed {
            history.recorded(t..t + 1)[0]
        } else {
            let (best, [low, high]) = (
                all.iter().map(Seasonal::best).min_by(|a, b| a.0.total_cmp(&b.0)),
                history.bounds_at(t),
            );
            let fill = best
                .map_or(history.recorded(start..start + 1)[0], |(_, forecast)| forecast)
                .clamp(low, high);
            let due = history
                .outliers_at(t)
                .iter_mut()
                .filter(|one| t > start && one.origins.start == origin);
            due.for_each(|outlier| outlier.fill = fill);
            if t >= view.origin() {
                // Where the network has never seen a value, it must not be fed its own draws either.
                let season = view.timeline().freq.steps_in(WEEK).unwrap_or(self.seasonality);
                let is_shut =
                    status == Status::Unavailable || self.is_never_observed(history, t, season);
                history.stand_ins.push(if is_shut { fill } else { f64::NAN });
            } else if status != Status::SetAside && origin == t + 1 {
                history.fill(t, fill);
            }
            fill
        };
        let fading = 1.0 - 1.0 / view.schema().history_length as f64;
        all.iter_mut()
            .for_each(|one| one.advance(value, status == Status::Observed, self.damping, fading));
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
        let week = view.timeline().freq.steps_in(WEEK);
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
        // An outlier that shows only later has been taken in by then, so the smoothers go back to before it.
        let mut pending: Option<(usize, usize, Vec<Seasonal>)> = None;
        for t in start..view.horizon().end {
            if let Some((first, _, before)) = pending.take_if(|(_, origin, _)| *origin <= t + 1) {
                all = before;
                (first..t)
                    .for_each(|earlier| self.step(&mut all, history, [start, earlier, t + 1]));
            }
            let late = history
                .outliers_at(t)
                .iter()
                .map(|one| one.origins.start)
                .find(|&origin| origin > t + 1);
            pending = pending.or_else(|| Some((t, late?, all.clone())));
            self.step(&mut all, history, [start, t, t + 1]);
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
    fn a_run_of_error_codes_leaves_no_trace_in_the_fills_within_it_or_after_it() {
        let mut values = Vec::from_iter((0..60).map(|t| f64::from(10 + t * 7 % 3)));
        values[50..58].copy_from_slice(&[
            9999.0,
            9999.0,
            f64::NAN,
            9999.0,
            f64::NAN,
            11.0,
            f64::NAN,
            10.0,
        ]);
        let series = series(&values);
        let (history, _) =
            crate::transform::Stages::new(Settings { seasonality: 1, ..Settings::default() })
                .apply(view(&series, 1));
        let known = history.values(0..60, 60);
        assert!(known.iter().all(|value| (9.0..13.0).contains(value)), "{known:?}");
    }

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
