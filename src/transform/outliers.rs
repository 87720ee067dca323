//! Outliers: values that jump far from both neighbours, where nothing like that recurs.

use serde::{Deserialize, Serialize};

use super::{Memo, Settings, Transform, value_at};
use crate::error::list_some;
use crate::view::{History, Outlier};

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
}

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
        let (positions, values): (_, Vec<f64>) = steps.filter(|(_, value)| !value.is_nan()).unzip();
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
            seasonal_lags: settings.lags.iter().copied().filter(|&lag| lag >= shortest).collect(),
        })
    }

    /// The first observation from `latest` on at whose arrival the `jump` at `index` isn't extreme.
    fn ordinary_from(&self, all: &Observations, index: usize, jump: f64, latest: usize) -> usize {
        let (oldest, near) = (index.saturating_sub(all.reach), jump.abs() / self.factor);
        let allowed = |moves: usize| self.fewest_near.max(moves / self.near_one_in);
        let mut near_moves = 0;
        // Nearly every jump is soon shown to be ordinary by the moves just before it.
        for chunk in all.moves[oldest..=latest].rchunks(32) {
            near_moves += chunk.iter().filter(|step| step.abs() >= near).count();
            if near_moves > allowed(latest - oldest) {
                return latest;
            }
        }
        // Moves of zero are left out, or every sale of a slow item would be extreme.
        let mut moves = all.moves[oldest..=latest].iter().filter(|&&step| step != 0.0).count();
        let sizes = all.values[oldest..=latest].iter().map(|value| value.abs());
        let flat_move = self.flat_move * sizes.fold(f64::INFINITY, f64::min);
        for known in latest..all.values.len().min(index + all.reach) {
            if known > latest {
                near_moves += usize::from(all.moves[known].abs() >= near);
                moves += usize::from(all.moves[known] != 0.0);
            }
            let is_flat = moves < self.fewest_moves;
            if near_moves > allowed(moves) || is_flat && !(0.0 < flat_move && flat_move < near) {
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
        let position = all.positions[index];
        let a_season_away =
            self.seasonal_lags.iter().flat_map(|&lag| [position.wrapping_sub(lag), position + lag]);
        let recurrences = a_season_away
            .filter_map(|other| all.positions.binary_search(&other).ok())
            .filter(|&other| all.moves[other] / jump > self.recurrence);
        let cleared = recurrences.fold(ordinary, usize::min);
        let end = all.positions.get(cleared).map_or(usize::MAX, |last| last + 1);
        (start < end).then_some(Outlier { position, origins: start..end, fill: f64::NAN })
    }
}

impl Transform for OutlierFilter {
    fn apply(&self, history: &mut History) -> Memo {
        let all = Observations::of(history);
        for (index, &position) in all.positions.iter().enumerate() {
            // The way back from an outlier is no jump.
            let follows_one = history.outliers.last().is_some_and(|last| {
                last.position == all.positions[index - 1] && last.origins.end > position + 1
            });
            if !follows_one {
                history.outliers.extend(self.judge(&all, index));
            }
        }
        Memo::new()
    }

    fn describe(&self) -> String {
        format!("outliers: a lone jump of {} times the large moves is set aside", self.factor)
    }

    /// The latest first.
    fn findings(&self, history: &History) -> Vec<String> {
        let positions = history.outliers.iter().rev().map(|outlier| outlier.position);
        positions.filter(|&t| !history.is_observed(t)).map(|t| value_at(history.view, t)).collect()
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
        assert_eq!(with(&[30, 82])[0], (30, 31, 83));
        let rare_sales: Vec<f64> = (0..200).map(|t| if t == 90 { 40.0 } else { 0.0 }).collect();
        assert_eq!(found(&rare_sales), []);
    }
}
