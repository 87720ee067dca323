//! Outliers: values that jump far from both neighbours, where nothing like that recurs.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Memo, Settings, Transform, value_at};
use crate::error::list_some;
use crate::view::{History, Outlier, Status};

/// Whether an outlier in a history may move the forecast.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outliers {
    /// It counts as blank, and a warning names it.
    #[default]
    Limit,
    /// It counts like any other value.
    Keep,
}

/// A jump is extreme if few of the series' other moves, from one value to the next, come near it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct OutlierFilter {
    /// A move comes near a jump if this many times the move is as large.
    factor: f64,
    /// Few is one move in this many, or `fewest_near`, which leaves room for two outliers.
    near_one_in: usize,
    fewest_near: usize,
    /// Fewer moves than this say nothing of what is usual.
    fewest_moves: usize,
    /// In a series that hardly ever moves, a usual move is taken to be this share of its level.
    flat_move: f64,
    /// A move of this share of the jump, one of `seasonal_lags` away, shows that the jump recurs.
    recurrence: f64,
    seasonal_lags: Vec<usize>,
    /// So do more than twice `fewest_near` moves of this share of it, at any times.
    likeness: Option<f64>,
    /// A value that stood for up to so many steps before the series came back is an error code.
    longest_run: usize,
    /// The times, in the frequency's unit, at which many of the training series peaked together.
    shared_peaks: BTreeSet<i64>,
}

/// Many series are at least this many, and one in this many.
const MANY_SERIES: usize = 4;
const SAMPLED_SERIES: usize = 256;

/// A history's observed steps. An index counts those alone.
struct Observations {
    positions: Vec<usize>,
    values: Vec<f64>,
    /// Each value less the one before; 0 for the first.
    moves: Vec<f64>,
    /// How many observations away a move still counts.
    reach: usize,
}

impl Observations {
    fn of(history: &History) -> Self {
        let steps = history.past().zip(history.recorded(history.past()).iter().copied());
        let mut observed = (Vec::with_capacity(steps.len()), Vec::with_capacity(steps.len()));
        observed.extend(steps.filter(|(_, value)| !value.is_nan()));
        let (positions, values): (_, Vec<f64>) = observed;
        let moves = [0.0].into_iter().chain(values.windows(2).map(|pair| pair[1] - pair[0]));
        let reach = history.view.schema().history_length;
        Self { positions, moves: moves.collect(), values, reach }
    }

    /// How far observation `index` lies outside its neighbours, when `latest` is the last one known.
    fn jump(&self, index: usize, latest: usize) -> f64 {
        let neighbours = if index == 0 { [1, 2] } else { [index - 1, index + 1] };
        let [one, other] =
            neighbours.map(|at| self.values[if at > latest { index - 1 } else { at }]);
        self.values[index] - self.values[index].clamp(one.min(other), one.max(other))
    }
}

impl OutlierFilter {
    pub(super) fn new(settings: Settings) -> Option<Self> {
        // Shorter lags are there for the latest steps, and not for a season.
        let shortest = settings.seasonality.clamp(4, 8);
        (settings.outliers == Outliers::Limit).then(|| Self {
            factor: 5.0,
            near_one_in: 20,
            fewest_near: 4,
            fewest_moves: 12,
            flat_move: 0.05,
            recurrence: 0.3,
            likeness: Some(0.5),
            longest_run: 12,
            shared_peaks: BTreeSet::new(),
            seasonal_lags: settings.lags.iter().copied().filter(|&lag| lag >= shortest).collect(),
        })
    }

    /// The first observation from `latest` on at whose arrival the `jump` at `index` isn't extreme.
    fn ordinary_from(&self, all: &Observations, index: usize, jump: f64, latest: usize) -> usize {
        let (oldest, near) = (index.saturating_sub(all.reach), jump.abs() / self.factor);
        let allowed = |moves: usize| self.fewest_near.max(moves / self.near_one_in);
        let (mut near_moves, most) = (0, allowed(latest - oldest));
        // Nearly every jump is soon shown to be ordinary by the moves just before it.
        for chunk in all.moves[oldest..=latest].rchunks(32) {
            near_moves += chunk.iter().filter(|step| step.abs() >= near).count();
            if near_moves > most {
                return latest;
            }
        }
        // Moves of zero are left out, or every sale of a slow item would be extreme.
        let mut moves = all.moves[oldest..=latest].iter().filter(|&&step| step != 0.0).count();
        let sizes = all.values[oldest..=latest].iter().map(|value| value.abs());
        let flat_move = self.flat_move * sizes.fold(f64::INFINITY, f64::min);
        let is_alike =
            |step: &f64| self.likeness.is_some_and(|share| step.abs() >= share * jump.abs());
        let mut alike = all.moves[oldest..=latest].iter().filter(|step| is_alike(step)).count();
        for known in latest..all.values.len().min(index + all.reach) {
            if known > latest {
                near_moves += usize::from(all.moves[known].abs() >= near);
                moves += usize::from(all.moves[known] != 0.0);
                alike += usize::from(is_alike(&all.moves[known]));
            }
            let is_flat = moves < self.fewest_moves;
            if near_moves > allowed(moves)
                || alike > 2 * self.fewest_near
                || is_flat && !(0.0 < flat_move && flat_move < near)
            {
                return known;
            }
        }
        usize::MAX
    }

    /// Observation `index` as an outlier, if it is one for any origin.
    fn judge(&self, all: &Observations, index: usize) -> Option<Outlier> {
        let first = index.max(self.fewest_moves);
        let start = all.positions.get(first)? + 1;
        let jump = Some(all.jump(index, first)).filter(|&jump| jump != 0.0)?;
        let mut ordinary = self.ordinary_from(all, index, jump, first);
        if ordinary == first {
            return None;
        }
        // The next value tells an outlier from a new level.
        if first == index && index + 1 < all.values.len() {
            ordinary = self.ordinary_from(all, index, all.jump(index, index + 1), index + 1);
        }
        let origins = start..self.last_origin(all, index, jump, ordinary);
        (!origins.is_empty()).then_some(Outlier {
            position: all.positions[index],
            origins,
            fill: f64::NAN,
        })
    }

    /// The origin from which the `jump` at `index` counts again: once it has recurred a season away, or
    /// once the observation `ordinary` is known.
    fn last_origin(&self, all: &Observations, index: usize, jump: f64, ordinary: usize) -> usize {
        let position = all.positions[index];
        let a_season_away =
            self.seasonal_lags.iter().flat_map(|&lag| [position.wrapping_sub(lag), position + lag]);
        let recurrences = a_season_away
            .filter_map(|other| all.positions.binary_search(&other).ok())
            .filter(|&other| all.moves[other] / jump > self.recurrence);
        let cleared = recurrences.fold(ordinary, usize::min);
        all.positions.get(cleared).map_or(usize::MAX, |last| last + 1)
    }

    /// The outliers of a run of equal values that begins at `index`. Until the series has come back, it
    /// could be a new level.
    fn judge_run(&self, all: &Observations, index: usize) -> Option<impl Iterator<Item = Outlier>> {
        let is_new = index >= self.fewest_moves && all.moves[index] != 0.0;
        let equal = all.moves[index + 1..].iter().take(if is_new { self.longest_run } else { 0 });
        let back = Some(index + 1 + equal.take_while(|&&step| step == 0.0).count())
            .filter(|&back| back > index + 1)?;
        let (value, before, after) =
            (all.values[index], all.values[index - 1], *all.values.get(back)?);
        let jump = Some(value - value.clamp(before.min(after), before.max(after)))
            .filter(|&jump| jump != 0.0)?;
        let ordinary =
            Some(self.ordinary_from(all, index, jump, back)).filter(|&from| from > back)?;
        let origins = all.positions[back] + 1..self.last_origin(all, index, jump, ordinary);
        // A blank among them has been filled with their like, so it goes too.
        let run = all.positions[index]..if origins.is_empty() { 0 } else { all.positions[back] };
        Some(run.map(move |position| Outlier {
            position,
            origins: origins.clone(),
            fill: f64::NAN,
        }))
    }

    /// By position.
    fn find(&self, history: &History) -> Vec<Outlier> {
        let (all, mut found) = (Observations::of(history), Vec::<Outlier>::new());
        for (index, &position) in all.positions.iter().enumerate() {
            // The way back from an outlier is no jump.
            let follows_one = found.last().is_some_and(|last| {
                last.position >= all.positions[index - 1] && last.origins.end > position + 1
            });
            let is_shared =
                || self.shared_peaks.contains(&history.view.timeline().units_at(position as i64));
            if follows_one {
                continue;
            }
            if let Some(outlier) = self.judge(&all, index).filter(|_| !is_shared()) {
                found.push(outlier);
            }
            if let Some(run) = self.judge_run(&all, index).filter(|_| !is_shared()) {
                found.extend(run);
            }
        }
        found
    }
}

impl Transform for OutlierFilter {
    /// A fall that series share is more likely a gap in the feed than a rise is.
    fn fit(&mut self, histories: &[History]) {
        if histories.len() < MANY_SERIES {
            return;
        }
        let sample = histories.par_iter().step_by(histories.len().div_ceil(SAMPLED_SERIES));
        let peaks = |history: &History| {
            let (all, mut times) = (Observations::of(history), BTreeSet::new());
            // Nothing need follow a peak, nor much precede it, for others to share it.
            for index in (0..all.values.len()).filter(|&index| all.moves[index] > 0.0) {
                let latest = (index + self.fewest_moves).min(all.values.len() - 1);
                let jump = if index < latest { all.jump(index, latest) } else { all.moves[index] };
                if jump > 0.0 && self.ordinary_from(&all, index, jump, latest) > latest {
                    times.insert(history.view.timeline().units_at(all.positions[index] as i64));
                }
            }
            times
        };
        let (of_series, mut counts): (Vec<_>, _) =
            (sample.map(peaks).collect(), BTreeMap::<i64, usize>::new());
        of_series.iter().flatten().for_each(|&time| *counts.entry(time).or_default() += 1);
        counts.retain(|_, count| *count >= MANY_SERIES.max(of_series.len() / MANY_SERIES));
        self.shared_peaks.extend(counts.into_keys());
    }

    fn inherit(&mut self, earlier: &Self) {
        self.shared_peaks.clone_from(&earlier.shared_peaks);
    }

    fn apply(&self, history: &mut History) -> Memo {
        history.outliers = self.find(history);
        Memo::new()
    }

    fn describe(&self) -> String {
        format!("outliers: a lone jump of {} times the large moves is set aside", self.factor)
    }

    /// The latest first.
    fn findings(&self, history: &History) -> Vec<String> {
        let now = history
            .outliers
            .iter()
            .rev()
            .filter(|one| one.origins.contains(&history.view.origin()));
        let now = now.filter(|one| history.recorded_status(one.position) == Status::Observed);
        now.map(|outlier| value_at(history.view, outlier.position)).collect()
    }

    fn warning(&self, findings: &[(String, Vec<String>)], purpose: &str) -> String {
        // Every series is named before any is named twice.
        let latest = findings.iter().map(|(name, found)| (name, &found[0]));
        let earlier =
            findings.iter().flat_map(|(name, found)| found[1..].iter().map(move |one| (name, one)));
        let all: Vec<String> =
            latest.chain(earlier).map(|(name, one)| format!("{name} {one}")).collect();
        format!(
            "{} outlier(s) are left out of {purpose}: {}; if they are real, train with model.outliers = \"keep\"",
            all.len(),
            list_some(&all)
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{series, view};

    /// Each outlier's position, and the origins for which it is one.
    fn found(values: &[f64]) -> Vec<(usize, usize, usize)> {
        let series = series(values);
        let mut history = History::new(view(&series, 1));
        OutlierFilter::new(Settings { lags: &[52], ..Settings::default() })
            .unwrap()
            .apply(&mut history);
        history
            .outliers
            .iter()
            .map(|one| (one.position, one.origins.start, one.origins.end))
            .collect()
    }

    #[test]
    fn a_jump_is_an_outlier_until_it_lasts_or_recurs() {
        const ALWAYS: usize = usize::MAX;
        let with = |changes: &[usize]| {
            let mut values: Vec<f64> = (0..200).map(|t| f64::from(100 + t + t * 7 % 5)).collect();
            changes.iter().for_each(|&t| values[t] = 5000.0);
            found(&values)
        };
        assert_eq!(with(&[]), []);
        assert_eq!(with(&[0, 198]), [(0, 13, ALWAYS), (198, 199, ALWAYS)]);
        assert_eq!(with(&[1, 199]), [(1, 13, ALWAYS), (199, 200, ALWAYS)]);
        assert_eq!(with(&[198, 199]), [(198, 199, 200)]);
        assert_eq!(with(&[30, 199]), [(30, 31, ALWAYS), (199, 200, ALWAYS)]);
        assert_eq!(with(&[30, 82]), [(30, 31, 83)]);
        let run = [(90, 91, 92), (90, 94, ALWAYS), (91, 94, ALWAYS), (92, 94, ALWAYS)];
        assert_eq!(with(&[90, 91, 92]), run);
        let frequent = Vec::from_iter(
            (0..3000).map(|t| if t % 45 == 20 { 95.0 } else { f64::from(20 + t * 7 % 3) }),
        );
        assert!(found(&frequent).iter().all(|&(_, _, end)| end < 250), "{:?}", found(&frequent));
        let rare_sales: Vec<f64> = (0..200).map(|t| if t == 90 { 40.0 } else { 0.0 }).collect();
        assert_eq!(found(&rare_sales), []);
    }
}
