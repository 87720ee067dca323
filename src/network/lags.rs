//! The default lags of each frequency.

use super::pretrained::RECENT;
use crate::time::{DAY, Freq, HOUR, MINUTE, Unit, WEEK};

/// A longer season has too few cycles in any history to be worth reading.
const LONGEST_SEASON: usize = 1008;

/// The steps in the short season and in the long one: a day and a week, or a week and a year. A
/// season of 1 is none.
pub(crate) fn seasons(freq: Freq, seasonality: usize) -> [usize; 2] {
    let week = freq.steps_in(WEEK).unwrap_or(1);
    let long = if freq.unit == Unit::Second || week == 1 { week } else { 52 * week };
    [seasonality, if (seasonality + 1..=LONGEST_SEASON).contains(&long) { long } else { 1 }]
}

/// 1 to 7, then each season's multiples with their neighbours, up to `longest`.
pub(crate) fn default_lags(freq: Freq, seasonality: usize, longest: usize) -> Vec<usize> {
    const YEARS: [i64; 3] = [1, 2, 3];
    // A season's length in the frequency's unit, and its multiples.
    let seasons: &[(i64, &[i64])] = match freq.unit {
        Unit::Second if freq.count < MINUTE => {
            &[(MINUTE, &[1, 2, 3]), (HOUR, &[1, 2, 3]), (DAY, &[1])]
        }
        Unit::Second if freq.count < HOUR => {
            &[(HOUR, &[1, 2, 3]), (DAY, &[1, 2, 3, 4, 5, 6, 7]), (WEEK, &[2])]
        }
        Unit::Second => &[(DAY, &[1, 2, 3, 4, 5, 6, 7, 30]), (WEEK, &[2, 3, 4])],
        Unit::Day if freq.is_weekly() => &[(7 * 52, &YEARS)],
        Unit::Day => &[(7, &[1, 2, 3, 4, 8, 12]), (30, &[1]), (7 * 52, &YEARS)],
        Unit::BusinessDay => &[(5, &[1, 2, 3, 4, 8, 12]), (5 * 52, &YEARS)],
        Unit::Month => &[(12, &YEARS)],
        Unit::Step => &[],
    };
    let in_steps = |length: i64| ((length + freq.count / 2) / freq.count) as usize;
    let mut centres: Vec<usize> = seasons
        .iter()
        .flat_map(|&(season, multiples)| multiples.iter().map(move |n| in_steps(season * n)))
        .collect();
    if seasonality != freq.seasonality() {
        centres.extend([1, 2, 3].map(|multiple| multiple * seasonality));
    }

    let mut lags: Vec<usize> = (1..=RECENT).collect();
    lags.extend(
        centres.into_iter().filter(|&centre| centre > 1).flat_map(|centre| centre - 1..=centre + 1),
    );
    if freq.is_weekly() {
        lags.extend([8, 12]);
    }
    lags.retain(|&lag| lag <= longest.max(1));
    lags.sort_unstable();
    lags.dedup();
    lags
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lags(freq: &str, longest: usize) -> Vec<usize> {
        let freq: Freq = freq.parse().unwrap();
        default_lags(freq, freq.seasonality(), longest)
    }

    #[test]
    fn lags_follow_the_seasons_as_far_as_the_data_reaches() {
        assert_eq!(lags("h", 9999).len(), 40);
        assert_eq!(lags("h", 9999)[34..], [671, 672, 673, 719, 720, 721]);
        assert_eq!(lags("M", 24), [1, 2, 3, 4, 5, 6, 7, 11, 12, 13, 23, 24]);
        assert_eq!(lags("W", 60)[7..], [8, 12, 51, 52, 53]);
        assert_eq!(lags("Y", 0), [1]);
        assert_eq!(default_lags("step".parse().unwrap(), 10, 25)[7..], [9, 10, 11, 19, 20, 21]);
    }
}
