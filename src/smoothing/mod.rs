//! Exponential smoothing as a member. It learns nothing in training: a bank of smoothers runs through
//! each history, and those that erred least draw its paths, with their own past errors.

mod errors;
mod holt;

use std::ops::Range;

use errors::Errors;
use holt::{Holts, Rates, Seasonal, Trend};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::floats::{running_totals, sum_of_pairs, vectorised};
use crate::random::Key;
use crate::season::Profile;
use crate::view::{History, Member};

const SIDE_BY_SIDE: usize = 32;

/// The bank has a smoother for each way of choosing one rate, memory, trend and season.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Smoothing {
    level_rates: Vec<f64>,
    memories: Vec<f64>,
    trends: Vec<Trend>,
    season_rates: Vec<f64>,
    /// The calendar's. A series' own is looked for up to `longest_period`.
    periods: [usize; 2],
    longest_period: usize,
    /// An error counts less by a factor of e for every so many steps since.
    error_steps: f64,
    /// The power of a smoother's likelihood that is its chance of being picked. It is below 1, since
    /// one-step errors tell only part of who is best further ahead.
    tempering: f64,
    /// The smoothers that are picked for one series, some more than once.
    picks: usize,
    /// An error is relative to what was expected, or to this share of the usual if that is more.
    least_expected: f64,
    /// Errors are drawn from about the same time of the short season: within one part in `error_phases`
    /// of it, or further to have the `fewest_errors`. They are remembered for at least `error_cycles`.
    error_phases: usize,
    fewest_errors: usize,
    error_cycles: f64,
}

#[derive(Clone, Copy)]
struct Season {
    period: usize,
    rate: f64,
    multiplies: bool,
}

impl Season {
    /// The position after its first cycle, whose errors would swamp the rest, unless that leaves few.
    fn learned_at(self, values: &[f64]) -> usize {
        self.period.min(values.len().div_ceil(2))
    }

    #[inline(always)]
    fn at(self, profile: &Profile, ahead: usize) -> Seasonal {
        if self.multiplies {
            Seasonal { factor: profile.factor(ahead), term: 0.0 }
        } else {
            Seasonal { factor: 1.0, term: profile.term(ahead) }
        }
    }

    /// Runs `smoothers` through `values`, which begin with one that isn't NaN. `record` is shown each
    /// from position `first` on, with what the smoothers expected.
    #[inline(always)]
    fn run<const N: usize>(
        self,
        smoothers: &mut Holts<N>,
        (values, first): (&[f64], usize),
        mut record: impl FnMut(f64, &[f64; N]),
    ) -> Profile {
        let (mut profile, mut count) = (Profile::new(self.period, self.rate), 1.0);
        smoothers.restart(values[0]);
        profile.advance(values[0], true);
        for (position, &value) in values.iter().enumerate().skip(1) {
            let (season, is_observed) = (self.at(&profile, 0), !value.is_nan());
            let expected = smoothers.expected(season);
            if position >= first {
                record(value, &expected);
            }
            count += f64::from(is_observed);
            let mut errors = expected;
            for error in &mut errors {
                *error = if is_observed { value - *error } else { 0.0 };
            }
            smoothers.advance(&errors, season, 1.0 / count);
            let value = if is_observed {
                value
            } else {
                profile.mean().unwrap_or(expected[0]) + profile.term(0)
            };
            if let Some(level) = profile.advance(value, is_observed) {
                smoothers.restart(level);
            }
        }
        profile
    }
}

/// The lag, up to `longest`, at which `values` come back closest to themselves after having differed.
#[inline(always)]
fn own_period(values: &[f64], longest: usize) -> usize {
    let (mut furthest, mut best) = (0.0, (0.0, 1));
    for lag in 1..=longest.min(values.len() / 3) {
        let square = |a: f64, b: f64| if (a - b).is_nan() { 0.0 } else { (a - b) * (a - b) };
        let pairs = (values.len() - lag) as f64;
        let distance = sum_of_pairs(&values[..values.len() - lag], &values[lag..], square) / pairs;
        furthest = distance.max(furthest);
        // A period's multiples come as close, but have fewer pairs.
        if (furthest - distance) * pairs > best.0 {
            best = ((furthest - distance) * pairs, lag);
        }
    }
    best.1
}

/// An index for `uniform`, with the chances whose running totals are `cumulative`.
fn pick(cumulative: &[f64], uniform: f64) -> usize {
    let last = cumulative.len() - 1;
    cumulative.partition_point(|&total| total <= uniform * cumulative[last]).min(last)
}

impl Smoothing {
    pub(crate) fn new(periods: [usize; 2]) -> Self {
        let trend = |(rate, damping)| Trend { rate, damping };
        Self {
            level_rates: vec![0.02, 0.08, 0.25, 0.55, 1.0],
            memories: vec![0.0, 0.7],
            trends: [(0.0, 0.0), (0.0, 0.995), (0.2, 0.92)].map(trend).into(),
            season_rates: vec![0.08, 0.35],
            periods,
            longest_period: 200,
            error_steps: 300.0,
            tempering: 0.5,
            picks: 8,
            least_expected: 0.2,
            error_phases: 24,
            fewest_errors: 40,
            error_cycles: 14.0,
        }
    }

    #[inline(always)]
    fn seasons(&self, values: &[f64], is_relative: bool) -> Vec<Season> {
        let mut periods = vec![own_period(values, self.longest_period)];
        periods.retain(|own| !self.periods.contains(own));
        periods.extend(self.periods);
        let mut seasons = vec![Season { period: 1, rate: 0.0, multiplies: false }];
        for period in periods.into_iter().filter(|period| (2..values.len()).contains(period)) {
            for &rate in &self.season_rates {
                let kinds = [false, true].into_iter().take(1 + usize::from(is_relative));
                seasons.extend(kinds.map(|multiplies| Season { period, rate, multiplies }));
            }
        }
        seasons
    }

    fn bank(&self) -> Vec<Rates> {
        let mut bank = Vec::new();
        for &rate in &self.level_rates {
            for &memory in &self.memories {
                bank.extend(self.trends.iter().map(|&trend| Rates { level: rate, memory, trend }));
            }
        }
        bank
    }

    /// Smoothers in proportion to how likely they make `values`, each with the picks that fell on it.
    #[inline(always)]
    fn likeliest(&self, values: &[f64], is_relative: bool) -> Vec<(Season, Rates, Range<usize>)> {
        let (seasons, bank) = (self.seasons(values, is_relative), self.bank());
        let (fading, mut squares) = (1.0 - 1.0 / self.error_steps, Vec::<f64>::new());
        let first = seasons.iter().map(|season| season.learned_at(values)).max().unwrap_or(1);
        for season in &seasons {
            for some in bank.chunks(SIDE_BY_SIDE) {
                let mut sums = [f64::MIN_POSITIVE; SIDE_BY_SIDE];
                season.run::<SIDE_BY_SIDE>(
                    &mut Holts::new(some),
                    (values, first),
                    #[inline(always)]
                    |value, expected| {
                        if !value.is_nan() {
                            for (sum, expected) in sums.iter_mut().zip(expected) {
                                *sum = fading * *sum + (value - expected).powi(2);
                            }
                        }
                    },
                );
                squares.extend(&sums[..some.len()]);
            }
        }
        let observed = values[first..].iter().filter(|value| !value.is_nan());
        let count = observed.fold(0.0, |count, _| fading * count + 1.0);
        let least = squares.iter().copied().fold(f64::INFINITY, f64::min);
        let chance = |sum: &f64| (least / sum).powf(self.tempering * count / 2.0).max(0.0);
        let cumulative = running_totals(squares.iter().map(chance));
        let picked = (0..self.picks)
            .map(|number| (number, pick(&cumulative, (number as f64 + 0.5) / self.picks as f64)));
        let smoother = |same: &[(usize, usize)]| {
            let (first, index) = same[0];
            (seasons[index / bank.len()], bank[index % bank.len()], first..first + same.len())
        };
        Vec::from_iter(picked).chunk_by(|one, next| one.1 == next.1).map(smoother).collect()
    }

    /// `[paths, horizon]`.
    fn paths(&self, history: &History, paths: usize, key: Key) -> Vec<f64> {
        let (origin, horizon) = (history.view.origin(), history.view.horizon().len());
        let values = history.past().map(|t| history.observed_value(t, origin).unwrap_or(f64::NAN));
        let values = Vec::from_iter(values.skip_while(|value| value.is_nan()));
        let mut draws = vec![0.0; paths * horizon];
        if values.is_empty() {
            return draws;
        }
        // Relative errors grow with the level, and keep a zero exactly zero.
        let is_relative = !history.is_signed;
        let novelty = 1.0 / values.iter().filter(|value| !value.is_nan()).count() as f64;
        let likeliest = vectorised(
            #[inline(always)]
            || self.likeliest(&values, is_relative),
        );
        for (season, rates, picks) in likeliest {
            let (mut fitted, mut steps) = (Holts::<1>::new(&[rates]), Vec::new());
            let profile = season.run(
                &mut fitted,
                (&values, season.learned_at(&values)),
                |value, &[expected]| steps.push((value, expected)),
            );
            let errors = Errors::new(self, &steps, is_relative);
            for path in picks.flat_map(|first| (first..paths).step_by(self.picks)) {
                let mut holt = fitted;
                for (ahead, draw) in draws[path * horizon..][..horizon].iter_mut().enumerate() {
                    let season = season.at(&profile, ahead);
                    let [expected] = holt.expected(season);
                    *draw = errors.around(expected, ahead, key.noise(path, ahead));
                    holt.advance(&[*draw - expected], season, novelty);
                }
            }
        }
        draws
    }
}

impl Member for Smoothing {
    fn draw(&self, histories: &[History], paths: usize, seed: Key) -> Result<Vec<Vec<f64>>> {
        let draw = |history: &History| {
            self.paths(history, paths, history.view.key(seed, history.past().len()))
        };
        Ok(histories.par_iter().map(draw).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::moments::Moments;
    use crate::testing::{series, view};

    /// Each step's draws.
    fn forecast(values: impl Iterator<Item = f64>, horizon: usize) -> Vec<Vec<f64>> {
        let series = series(&Vec::from_iter(values));
        let history = History::new(view(&series, horizon));
        let paths = Smoothing::new([1, 1]).paths(&history, 2000, Key::default());
        (0..horizon)
            .map(|ahead| paths[ahead..].iter().step_by(horizon).copied().collect())
            .collect()
    }

    fn noise(t: usize) -> f64 {
        Key::default().child(1).noise(0, t).normal().into()
    }

    #[test]
    fn a_series_own_period_and_its_trend_go_on() {
        let truth = |t: usize| 100.0 + 0.3 * t as f64 + if t % 19 < 2 { 60.0 } else { 0.0 };
        let steps =
            forecast((0..200).map(|t| if t == 150 { f64::NAN } else { truth(t) + noise(t) }), 19);
        for (t, draws) in (200..).zip(steps) {
            let mean = Moments::of(&draws).unwrap().mean;
            assert!((mean - truth(t)).abs() < 4.0, "{mean} at {t}");
        }
    }

    #[test]
    fn noise_keeps_its_spread_and_a_walk_widens() {
        let spreads = |steps: Vec<Vec<f64>>| {
            [0, 15].map(|ahead| Moments::of(&steps[ahead]).unwrap().deviation)
        };
        let [first, last] = spreads(forecast((0..400).map(|t| 500.0 + noise(t)), 16));
        assert!((0.85..1.2).contains(&first) && (0.85..1.2).contains(&last), "{first} {last}");
        let [first, last] = spreads(forecast(
            running_totals((0..400).map(noise)).into_iter().map(|x| 500.0 + x),
            16,
        ));
        assert!((0.85..1.2).contains(&first) && (3.0..5.0).contains(&last), "{first} {last}");
    }

    #[test]
    fn rare_sales_keep_their_zeros_and_their_mean() {
        let sale = |t: usize| if Key::default().uniform(t as u64) < 0.2 { 10.0 } else { 0.0 };
        let draws = forecast((0..600).map(sale), 4).concat();
        let zeros = draws.iter().filter(|&&draw| draw == 0.0).count() as f64 / draws.len() as f64;
        let mean = Moments::of(&draws).unwrap().mean;
        assert!((0.72..0.88).contains(&zeros) && (1.3..2.7).contains(&mean), "{zeros} {mean}");
    }
}
