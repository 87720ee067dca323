//! The scores, and the sums that they are made of.

use serde::{Deserialize, Serialize};

/// The levels that `wql` averages over, those of `msis`'s 95% interval, and two for the tails.
pub(super) const LEVELS: [f64; 13] =
    [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.025, 0.975, 0.05, 0.95];
const DECILES: usize = 9;
const MSIS_ALPHA: f64 = 0.05;

/// How good forecasts were. A score is `None` where no point defines it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Scores {
    /// The quantile loss at 0.1 to 0.9, averaged, over the summed magnitude of the truth.
    pub wql: Option<f64>,
    /// The median's absolute error over the history's seasonal error, averaged over series.
    pub mase: Option<f64>,
    /// The median's absolute error over the summed magnitude of the truth.
    pub nd: Option<f64>,
    /// The mean's root mean squared error over the mean magnitude of the truth.
    pub nrmse: Option<f64>,
    /// The median's symmetric percentage error, from 0 to 2, averaged over series.
    pub smape: Option<f64>,
    /// The 95% interval's score over the history's seasonal error, averaged over series.
    pub msis: Option<f64>,
    /// The share of points between the 0.1 and the 0.9 quantile.
    pub coverage80: Option<f64>,
    /// The median's mean absolute error.
    pub mae: Option<f64>,
    /// The summed mean over the summed truth, less 1.
    pub bias: Option<f64>,
}

impl Scores {
    /// Each score with its name.
    pub fn named(&self) -> impl Iterator<Item = (&'static str, Option<f64>)> + use<> {
        let Self { wql, mase, nd, nrmse, smape, msis, coverage80, mae, bias } = *self;
        let names = ["wql", "mase", "nd", "nrmse", "smape", "msis", "coverage80", "mae", "bias"];
        names.into_iter().zip([wql, mase, nd, nrmse, smape, msis, coverage80, mae, bias])
    }
}

/// One observed step and its forecast. What a forecast lacks is NaN, and so are the sums that need it.
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub(super) actual: f64,
    pub(super) mean: f64,
    /// At `LEVELS`.
    pub(super) quantiles: [f64; LEVELS.len()],
    /// `None` where the history's seasonal error is 0 or unknown.
    pub(super) seasonal_error: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Mean {
    sum: f64,
    count: usize,
}

impl Mean {
    fn add(&mut self, value: Option<f64>) {
        self.sum += value.unwrap_or(0.0);
        self.count += usize::from(value.is_some());
    }

    fn value(self) -> Option<f64> {
        ratio(self.sum, self.count as f64)
    }
}

pub(super) fn ratio(above: f64, below: f64) -> Option<f64> {
    (below > 0.0 && !above.is_nan()).then(|| above / below)
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sums {
    pub(super) points: usize,
    covered: f64,
    sum: f64,
    mean_sum: f64,
    magnitude: f64,
    quantile_loss: f64,
    absolute_error: f64,
    squared_error: f64,
    mase: Mean,
    smape: Mean,
    msis: Mean,
}

impl Sums {
    pub(super) fn add(&mut self, point: &Point) {
        let (actual, [lowest_decile, _, _, _, median, _, _, _, highest_decile, lower, upper, ..]) =
            (point.actual, point.quantiles);
        let error = (actual - median).abs();
        self.points += 1;
        let is_known = !(lowest_decile + highest_decile).is_nan();
        self.covered += if is_known {
            f64::from(lowest_decile <= actual && actual <= highest_decile)
        } else {
            f64::NAN
        };
        self.sum += actual;
        self.mean_sum += point.mean;
        self.magnitude += actual.abs();
        self.absolute_error += error;
        self.squared_error += (actual - point.mean).powi(2);
        for (quantile, level) in point.quantiles.iter().zip(&LEVELS[..DECILES]) {
            let is_above = f64::from(u8::from(actual <= *quantile));
            self.quantile_loss +=
                2.0 * ((quantile - actual) * (is_above - level)).abs() / DECILES as f64;
        }
        let outside = (lower - actual).max(actual - upper).max(0.0);
        self.msis.add(
            point.seasonal_error.map(|scale| (upper - lower + 2.0 / MSIS_ALPHA * outside) / scale),
        );
        self.mase.add(point.seasonal_error.map(|scale| error / scale));
        // Zero forecast as zero is no error.
        self.smape.add(Some(if error == 0.0 {
            0.0
        } else {
            2.0 * error / (actual.abs() + median.abs())
        }));
    }

    /// Adds one series' sums. Its scaled errors count once, however many points it has.
    pub(super) fn add_series(&mut self, series: &Self) {
        self.points += series.points;
        self.covered += series.covered;
        self.sum += series.sum;
        self.mean_sum += series.mean_sum;
        self.magnitude += series.magnitude;
        self.quantile_loss += series.quantile_loss;
        self.absolute_error += series.absolute_error;
        self.squared_error += series.squared_error;
        self.mase.add(series.mase.value());
        self.smape.add(series.smape.value());
        self.msis.add(series.msis.value());
    }

    pub(super) fn scores(&self) -> Scores {
        let points = self.points as f64;
        Scores {
            wql: ratio(self.quantile_loss, self.magnitude),
            mase: self.mase.value(),
            nd: ratio(self.absolute_error, self.magnitude),
            nrmse: ratio((self.squared_error * points).sqrt(), self.magnitude),
            smape: self.smape.value(),
            msis: self.msis.value(),
            coverage80: ratio(self.covered, points),
            mae: ratio(self.absolute_error, points),
            bias: Some(self.mean_sum / self.sum - 1.0).filter(|bias| bias.is_finite()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_match_a_calculation_by_hand() {
        // Uniform on 0 to 10, against truths of 4 and 12.
        let point = |actual| Point {
            actual,
            mean: 5.0,
            quantiles: LEVELS.map(|level| 10.0 * level),
            seasonal_error: Some(2.0),
        };
        let mut sums = Sums::default();
        sums.add(&point(4.0));
        sums.add(&point(12.0));
        let scores = sums.scores();
        let pairs = [
            (scores.wql, 2.0 * (4.5 + 25.5) / 9.0 / 16.0),
            (scores.mase, 2.0),
            (scores.nd, 0.5),
            (scores.nrmse, 5.0 / 8.0),
            (scores.smape, 1.0 / 9.0 + 7.0 / 17.0),
            (scores.msis, (9.5 + 9.5 + 40.0 * 2.25) / 4.0),
            (scores.coverage80, 0.5),
            (scores.mae, 4.0),
            (scores.bias, 10.0 / 16.0 - 1.0),
        ];
        for (actual, expected) in pairs {
            assert!((actual.unwrap() - expected).abs() < 1e-12, "{actual:?} against {expected}");
        }
        assert_eq!(Sums::default().scores().wql, None);
    }
}
