//! The level to expect of a series that has no history, from its static categories.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::moments::Moments;
use crate::panel::Role;
use crate::random::Key;
use crate::view::{History, Member, UNKNOWN, View};

const FITTING_PASSES: usize = 8;
/// The error in a log level, at least and where the series are too few to tell.
const LEAST_ERROR: f64 = 0.1;
const UNTESTED_ERROR: f64 = 0.5;

/// A log level is a base plus an effect for each of the series' categories.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ColdStartLevels {
    base: f64,
    /// For each input, the effect of each category. It is empty unless the input is a static
    /// category that series share.
    effects: Vec<Vec<f64>>,
    /// The standard deviation of what the effects leave unexplained.
    pub(super) error: f64,
    /// A typical series' mean and standard deviation, over its level.
    relative_mean: f64,
    relative_deviation: f64,
}

fn category(view: View, input: usize) -> usize {
    view.column(input).categories(0..1)[0] as usize
}

impl ColdStartLevels {
    /// `None` without a static category that is more than the series' own id.
    pub(crate) fn of(histories: &[History]) -> Option<Self> {
        let inputs = &histories.first()?.view.schema().covariates;
        let size = |index: usize| {
            let is_id = |view: View| view.column(index).label(0) == view.item_id().as_deref();
            let is_shared = inputs[index].role == Role::StaticCat
                && !histories.iter().all(|history| is_id(history.view));
            if is_shared { inputs[index].labels.len() + 1 } else { 0 }
        };
        let mut effects: Vec<Vec<f64>> =
            (0..inputs.len()).map(|index| vec![0.0; size(index)]).collect();
        effects.iter().find(|effects| !effects.is_empty())?;
        let measured = histories.par_iter().filter_map(|history| {
            let observed =
                history.past().filter_map(|t| history.observed_value(t, history.view.origin()));
            Some((history.view, Moments::of(&Vec::from_iter(observed))?))
        });
        let (views, moments): (Vec<View>, Vec<Moments>) =
            measured.filter(|(_, moments)| moments.magnitude > 0.0).unzip();
        let mean_of = |term: fn(&Moments) -> f64| {
            moments.iter().map(term).sum::<f64>() / moments.len() as f64
        };
        let base = Some(mean_of(|one| one.magnitude.ln())).filter(|base| base.is_finite())?;

        let mut residuals: Vec<f64> = moments.iter().map(|one| one.magnitude.ln() - base).collect();
        for _ in 0..FITTING_PASSES {
            for (input, effects) in
                effects.iter_mut().enumerate().filter(|(_, one)| !one.is_empty())
            {
                let categories: Vec<usize> =
                    views.par_iter().map(|&view| category(view, input)).collect();
                let mut sums = vec![(0.0, 0.0); effects.len()];
                for (&category, residual) in categories.iter().zip(&residuals) {
                    sums[category] = (sums[category].0 + residual, sums[category].1 + 1.0);
                }
                sums[UNKNOWN as usize].0 = 0.0;
                let change = |category: usize| sums[category].0 / f64::max(sums[category].1, 1.0);
                residuals
                    .iter_mut()
                    .zip(categories)
                    .for_each(|(residual, category)| *residual -= change(category));
                effects
                    .iter_mut()
                    .enumerate()
                    .for_each(|(category, effect)| *effect += change(category));
            }
        }
        let fitted = 1 + effects.iter().map(|one| one.len().saturating_sub(2)).sum::<usize>();
        let squares: f64 = residuals.iter().map(|residual| residual * residual).sum();
        let error = match views.len().saturating_sub(fitted) {
            0 => UNTESTED_ERROR,
            degrees => (squares / degrees as f64).sqrt().max(LEAST_ERROR),
        };
        Some(Self {
            base,
            effects,
            error,
            relative_mean: mean_of(|one| one.mean / one.magnitude),
            relative_deviation: mean_of(|one| one.deviation / one.magnitude),
        })
    }

    /// Whether a cold start could have been trained on its category of input number `index`.
    pub(super) fn is_shared(&self, index: usize) -> bool {
        self.effects.get(index).is_some_and(|effects| !effects.is_empty())
    }

    pub(super) fn level(&self, view: View) -> f64 {
        let shared = self.effects.iter().enumerate().filter(|(_, effects)| !effects.is_empty());
        (self.base
            + shared.filter_map(|(input, effects)| effects.get(category(view, input))).sum::<f64>())
        .exp()
    }

    /// What stands in for the context of a series that is expected at `level`.
    pub(super) fn context(&self, level: f64) -> Moments {
        Moments {
            count: 1.0,
            mean: level * self.relative_mean,
            magnitude: level,
            deviation: level * self.relative_deviation.hypot(self.error),
        }
    }
}

/// For a model with no network that has learned how series begin: the level with its error, and noise.
impl Member for ColdStartLevels {
    fn draw(&self, histories: &[History], paths: usize, seed: Key) -> Result<Vec<Vec<f64>>> {
        let draw = |history: &History| {
            let (level, key, horizon) =
                (self.level(history.view), history.view.key(seed, 1), history.view.horizon().len());
            let normal =
                |index: usize, step: usize| f64::from(key.noise(index / horizon, step).normal());
            let value = |index: usize| {
                let relative = self.relative_mean
                    + self.relative_deviation * normal(index, 1 + index % horizon);
                level * (self.error * normal(index, 0)).exp() * relative
            };
            (0..paths * horizon).map(value).collect()
        };
        Ok(histories.par_iter().map(draw).collect())
    }
}
