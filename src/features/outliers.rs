//! Finds lone extreme values: those that leap far from both neighbours and straight back.

use serde::{Deserialize, Serialize};

/// A leap is extreme at this many times a series' large steps.
const EXTREME: f64 = 5.0;
/// A large step is the largest but for one in this many, and at least but for `FEWEST_ABOVE`,
/// which leaves room for the steps to and from two outliers.
const LARGE_ONE_IN: usize = 20;
const FEWEST_ABOVE: usize = 4;
/// Fewer steps than this say nothing of what is usual.
const FEWEST_STEPS: usize = 12;
/// In a series that hardly ever moves, a large step is this share of its level.
const FLAT_STEP: f64 = 0.05;
/// A leap of this share of an extreme one, a season away, shows that it recurs.
const ECHO: f64 = 0.3;

/// Whether a lone extreme value in a history may move the forecast.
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

/// The positions of the lone extremes. `seasonal_lags` are the distances at which a peak may recur.
pub(super) fn find(values: &[f64], seasonal_lags: &[usize]) -> Vec<usize> {
    let observed: Vec<usize> = (0..values.len()).filter(|&t| !values[t].is_nan()).collect();
    let Some(large_step) = large_step(values, &observed) else { return Vec::new() };
    let mut leaps = vec![0.0; values.len()];
    for (place, &t) in observed.iter().enumerate() {
        // At either end, the one neighbour stands for both.
        let before = values[observed[place.checked_sub(1).unwrap_or(1)]];
        let after = observed.get(place + 1).map_or(before, |&next| values[next]);
        leaps[t] = values[t] - values[t].clamp(before.min(after), before.max(after));
    }
    let is_extreme = |&t: &usize| leaps[t].abs() > EXTREME * large_step;
    let recurs = |t: usize| {
        let others = seasonal_lags.iter().flat_map(|&lag| [t.wrapping_sub(lag), t + lag]);
        others.filter_map(|other| leaps.get(other)).any(|leap| leap / leaps[t] > ECHO)
    };
    let mut found: Vec<usize> = observed.iter().copied().filter(is_extreme).collect();
    // Beside an outlier, a first or last value seems to leap too.
    let last = observed.len() - 1;
    for (end, next) in [(observed[0], observed[1]), (observed[last], observed[last - 1])] {
        if is_extreme(&next) {
            found.retain(|&t| t != end);
        }
    }
    found.retain(|&t| !recurs(t));
    found
}

fn large_step(values: &[f64], observed: &[usize]) -> Option<f64> {
    if observed.len() <= FEWEST_STEPS {
        return None;
    }
    // Steps of zero are left out, or every sale of a slow item would be extreme.
    let steps = observed.windows(2).map(|pair| (values[pair[1]] - values[pair[0]]).abs());
    let mut steps: Vec<f64> = steps.filter(|&step| step > 0.0).collect();
    if steps.len() < FEWEST_STEPS {
        let least = observed.iter().map(|&t| values[t].abs()).fold(f64::INFINITY, f64::min);
        return (least > 0.0).then_some(FLAT_STEP * least);
    }
    let above = FEWEST_ABOVE.max(steps.len() / LARGE_ONE_IN);
    Some(*steps.select_nth_unstable_by(above, |a, b| b.total_cmp(a)).1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_leap_that_is_lone_and_does_not_recur_is_an_outlier() {
        let with = |changes: &[usize]| {
            let mut values: Vec<f64> = (0..200).map(|t| f64::from(100 + t + t * 7 % 5)).collect();
            changes.iter().for_each(|&t| values[t] = 5000.0);
            find(&values, &[52])
        };
        assert_eq!(with(&[30, 199]), [30, 199]);
        assert_eq!(with(&[198]), [198]);
        assert!(with(&[]).is_empty() && with(&[198, 199]).is_empty() && with(&[30, 82]).is_empty());
        let rare_sales: Vec<f64> = (0..200).map(|t| if t == 90 { 40.0 } else { 0.0 }).collect();
        assert!(find(&rare_sales, &[]).is_empty());
    }
}
