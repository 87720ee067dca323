//! Reduces a path of steps to rows: periods, their sums or peaks, and running totals.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::time::{Period, Time, Timeline};

/// What is taken of the steps in a period.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reduce {
    /// Their total.
    #[default]
    Sum,
    /// Their mean.
    Mean,
    /// Their peak.
    Max,
    /// The lowest.
    Min,
}

impl Reduce {
    /// NaN stands for no value, on either side.
    fn joined(self, so_far: f64, value: f64) -> f64 {
        match self {
            Self::Max => so_far.max(value),
            Self::Min => so_far.min(value),
            _ if so_far.is_nan() => value,
            _ if value.is_nan() => so_far,
            _ => so_far + value,
        }
    }
}

/// What a forecast's rows describe.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reduction {
    pub(crate) per: Option<Period>,
    pub(crate) reduce: Reduce,
    pub(crate) is_cumulative: bool,
    /// The first steps, which a period of the whole horizon leaves out.
    pub(crate) gap: usize,
}

impl Reduction {
    pub(crate) fn changes_nothing(self) -> bool {
        self.per.is_none() && !self.is_cumulative
    }

    /// The steps of the horizon in each row. A period that it doesn't finish has none.
    pub(crate) fn spans(
        self,
        timeline: &Timeline,
        origin: usize,
        horizon: usize,
    ) -> Vec<Range<usize>> {
        let per = match self.per {
            None => return (0..horizon).map(|step| step..step + 1).collect(),
            Some(Period::Horizon) => return std::iter::once(self.gap..horizon).collect(),
            Some(Period::Calendar(per)) => per,
        };
        let numbers = (origin..=origin + horizon).map(|t| per.period_of(timeline.at(t as i64)));
        let (numbers, mut start) = (Vec::from_iter(numbers), 0);
        let ends = (1..=horizon).filter(|&step| numbers[step] != numbers[step - 1]);
        ends.map(|end| std::mem::replace(&mut start, end)..end).collect()
    }

    /// How many steps before `origin` belong to its period.
    pub(crate) fn begun(self, timeline: &Timeline, origin: usize) -> usize {
        let Some(Period::Calendar(per)) = self.per else { return 0 };
        origin - per.start_of_period(per.period_of(timeline.at(origin as i64)), timeline, 0..origin)
    }

    /// The rows of one forecast. `begun` has the values of those steps, and `actual` what came true over
    /// the horizon, or nothing. A step that is NaN in either is left out of the forecast and the truth
    /// alike, so that they stay comparable.
    pub(crate) fn rows(
        self,
        spans: Vec<Range<usize>>,
        begun: &[f64],
        actual: &[f64],
    ) -> ForecastRows {
        let known = || begun.iter().copied().filter(|value| !value.is_nan());
        ForecastRows {
            reduction: self,
            spans,
            begun: (
                known().fold(f64::NAN, |all, one| self.reduce.joined(all, one)),
                known().count(),
            ),
            is_missing: actual.iter().map(|value| value.is_nan()).collect(),
        }
    }
}

/// A reduction, laid on the steps of one forecast.
#[derive(Clone, Debug)]
pub(crate) struct ForecastRows {
    pub(super) reduction: Reduction,
    pub(crate) spans: Vec<Range<usize>>,
    /// What the first row's past steps come to, and how many they are.
    begun: (f64, usize),
    /// `[horizon]`, or empty.
    is_missing: Vec<bool>,
}

impl ForecastRows {
    /// Each row's name, unless the rows are steps.
    pub(super) fn periods(&self, timeline: &Timeline, origin: usize) -> Option<Vec<Time>> {
        let per = self.reduction.per?;
        let name = |span: &Range<usize>| match (per, timeline.at((origin + span.start) as i64)) {
            (Period::Calendar(per), step) => per.name_of_period(step),
            (Period::Horizon, step) => step,
        };
        Some(self.spans.iter().map(name).collect())
    }

    /// A value for each row, from one for each step of the horizon.
    pub(crate) fn of<'a>(&'a self, path: &'a [f64]) -> impl Iterator<Item = f64> + 'a {
        let Reduction { reduce, is_cumulative, .. } = self.reduction;
        let (mut begun, mut total) = (Some(self.begun), 0.0);
        self.spans.iter().map(move |span| {
            let is_known = |step: &usize| self.is_missing.get(*step) != Some(&true);
            let has_truth = span.clone().any(|step| is_known(&step));
            // A row with no truth at all isn't scored, and may as well be forecast in full.
            let steps = span.clone().filter(|step| is_known(step) || !has_truth);
            let add = |(all, count), step: usize| (reduce.joined(all, path[step]), count + 1);
            let (all, count) = steps.fold(begun.take().unwrap_or((f64::NAN, 0)), add);
            total += if has_truth { all } else { 0.0 };
            match reduce {
                _ if is_cumulative => total,
                Reduce::Mean => all / count as f64,
                _ => all,
            }
        })
    }

    /// The same for what came true, with NaN for a row that has no truth.
    pub(crate) fn of_actual(&self, actual: &[f64]) -> Vec<f64> {
        if actual.is_empty() {
            return Vec::new();
        }
        let has_truth =
            |span: &Range<usize>| actual[span.clone()].iter().any(|value| !value.is_nan());
        let rows = self.of(actual).zip(&self.spans);
        rows.map(|(value, span)| if has_truth(span) { value } else { f64::NAN }).collect()
    }

    /// Up to the end of the last row.
    pub(crate) fn steps(&self) -> usize {
        self.spans.last().map_or(0, |span| span.end)
    }

    /// How many times one step's error each row's is, if all steps err alike.
    pub(crate) fn scales(&self) -> Vec<f64> {
        Self { begun: (f64::NAN, self.begun.1), ..self.clone() }
            .of(&vec![1.0; self.steps()])
            .collect()
    }

    /// How many of the first rows hold any of the first `steps`. A running total holds all before it.
    pub(crate) fn holding(&self, steps: usize) -> usize {
        match self.spans.partition_point(|span| span.start < steps) {
            1.. if self.reduction.is_cumulative => self.spans.len(),
            rows => rows,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAN: f64 = f64::NAN;

    /// The horizon is ten days from a Saturday, so it finishes two weeks.
    fn reduced(reduce: Reduce, is_cumulative: bool, actual: &[f64]) -> [Vec<f64>; 2] {
        let timeline = Timeline::new("D".parse().unwrap(), "2024-01-03".parse().unwrap()).unwrap();
        let reduction = Reduction { per: "W".parse().ok(), reduce, is_cumulative, gap: 0 };
        assert_eq!(reduction.begun(&timeline, 3), 3);
        let rows = reduction.rows(reduction.spans(&timeline, 3, 10), &[50.0, NAN, 10.0], actual);
        let path = Vec::from_iter((1..=10).map(f64::from));
        [rows.of(&path).collect(), rows.of_actual(actual)]
    }

    #[test]
    fn a_period_holds_what_has_passed_of_it_and_an_unfinished_one_is_left_out() {
        assert_eq!(reduced(Reduce::Sum, false, &[]), [vec![63.0, 42.0], vec![]]);
        assert_eq!(reduced(Reduce::Sum, true, &[])[0], [63.0, 105.0]);
        assert_eq!(reduced(Reduce::Mean, false, &[])[0], [15.75, 6.0]);
        assert_eq!(reduced(Reduce::Max, false, &[])[0], [50.0, 9.0]);
        assert_eq!(reduced(Reduce::Min, false, &[])[0], [1.0, 3.0]);
    }

    #[test]
    fn a_step_with_no_truth_is_left_out_of_both() {
        let mut actual = [2.0; 10];
        actual[8] = NAN;
        assert_eq!(reduced(Reduce::Sum, false, &actual), [[63.0, 33.0], [64.0, 12.0]]);
        actual[..2].fill(NAN);
        let [forecast, truth] = reduced(Reduce::Max, false, &actual);
        assert!(forecast == [50.0, 8.0] && truth[0].is_nan() && truth[1] == 2.0);
    }
}
