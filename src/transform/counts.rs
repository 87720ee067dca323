//! Small counts, whose forecasts must be whole numbers.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Memo, Settings, Transform};
use crate::random::GOLDEN;
use crate::view::History;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Counts {
    /// The values aren't counts, or are large enough to pass for any other numbers.
    None,
    /// A count n stands for a continuous value from n - 1 to n, so that zero is the bound itself.
    /// Members see the middle of that, and their draws are rounded up.
    RoundedUp,
    /// Members draw counts, and effects may leave fractions of them. Those are rounded up or down
    /// in proportion, which keeps the mean.
    Drawn,
}

/// NaN passes, since it marks a missing value, and so does infinity, which is no bound at all.
fn are_whole(values: &[f64]) -> bool {
    values.iter().all(|value| !value.is_finite() || *value == (*value as i64) as f64)
}

fn middle(count: f64) -> f64 {
    if count > 0.5 { count - 0.5 } else { count }
}

impl Counts {
    pub(super) fn new(settings: Settings) -> Option<Self> {
        Some(if settings.is_discrete { Self::Drawn } else { Self::None })
    }
}

impl Transform for Counts {
    /// Values are small counts if all are whole and one in a hundred is zero.
    fn fit(&mut self, histories: &[History]) {
        let all = || histories.par_iter().map(|history| history.view.values());
        let count = |counts: fn(&&f64) -> bool| -> usize {
            all().map(|values| values.iter().filter(counts).count()).sum()
        };
        if *self == Self::None
            && all().all(are_whole)
            && 100 * count(|value| **value == 0.0) >= count(|value| !value.is_nan())
        {
            *self = Self::RoundedUp;
        }
    }

    /// The memo is empty unless draws are to be rounded up.
    fn apply(&self, history: &mut History) -> Memo {
        let bounds = history.bounds_at(history.view.origin());
        let is_rounded_up =
            *self == Self::RoundedUp && bounds[0] == 0.0 && are_whole(history.view.values());
        history.is_whole = (is_rounded_up || *self == Self::Drawn) && are_whole(&bounds);
        if !is_rounded_up {
            return Memo::new();
        }
        history.map(|_, value| middle(value));
        vec![1.0]
    }

    fn apply_ahead(&self, _: &History, memo: &[f64], values: &mut [f64]) {
        values.iter_mut().filter(|_| !memo.is_empty()).for_each(|value| *value = middle(*value));
    }

    fn invert(&self, history: &History, memo: &[f64], paths: &mut [f64]) {
        if !memo.is_empty() {
            paths.iter_mut().for_each(|value| *value = value.ceil());
        } else if *self == Self::Drawn {
            for (path, values) in paths.chunks_exact_mut(history.view.horizon().len()).enumerate() {
                for (ahead, value) in values.iter_mut().enumerate() {
                    *value = (*value + (GOLDEN * (path + ahead) as f64).fract()).floor();
                }
            }
        }
    }

    fn describe(&self) -> String {
        format!("counts: forecasts are {}rounded", if *self == Self::None { "not " } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{series, view};

    #[test]
    fn counts_come_back_as_they_were_and_fractions_keep_their_mean() {
        let (series, mut counts) = (series(&[0.0, 3.0, 1.0]), Counts::None);
        let mut history = History::new(view(&series, 1));
        history.set_bounds([0.0, f64::INFINITY]);
        counts.fit(std::slice::from_ref(&history));
        let memo = counts.apply(&mut history);
        let mut paths = history.recorded(0..3).to_vec();
        assert_eq!(paths, [0.0, 2.5, 0.5]);
        counts.invert(&history, &memo, &mut paths);
        assert!(paths == [0.0, 3.0, 1.0] && history.is_whole);

        let mut paths = [2.3; 1000];
        Counts::Drawn.invert(&history, &[], &mut paths);
        assert!(are_whole(&paths) && (paths.iter().sum::<f64>() - 2300.0).abs() < 3.0);
    }
}
