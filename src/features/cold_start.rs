//! The level to expect of a series that has no history, from its static categories.

use serde::{Deserialize, Serialize};

use super::covariates::{Input, UNKNOWN};
use super::scaling::Moments;
use crate::panel::{Role, Series};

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

impl ColdStartLevels {
    /// `None` without a static category that is more than the series' own id. `all` has each series
    /// with its values as the network sees them.
    pub(crate) fn of(all: Vec<(&Series, &[f64])>, inputs: &[Input]) -> Option<Self> {
        let is_shared = |input: &Input| {
            let is_id = |series: &Series| input.of(series).label(0) == series.item_id().as_deref();
            input.role == Role::StaticCat && !all.iter().all(|own| is_id(own.0))
        };
        let sizes =
            inputs.iter().map(|input| if is_shared(input) { input.labels.len() + 1 } else { 0 });
        let mut effects: Vec<Vec<f64>> = sizes.map(|size| vec![0.0; size]).collect();
        effects.iter().find(|own| !own.is_empty())?;
        let measured =
            all.iter().filter_map(|&(series, values)| Some((series, Moments::of(values)?)));
        let (series, moments): (Vec<&Series>, Vec<Moments>) =
            measured.filter(|(_, moments)| moments.magnitude > 0.0).unzip();
        let mean_of = |term: fn(&Moments) -> f64| {
            moments.iter().map(term).sum::<f64>() / moments.len() as f64
        };
        let base = Some(mean_of(|one| one.magnitude.ln())).filter(|base| base.is_finite())?;

        let mut residuals: Vec<f64> = moments.iter().map(|one| one.magnitude.ln() - base).collect();
        for _ in 0..FITTING_PASSES {
            for (input, effects) in
                inputs.iter().zip(&mut effects).filter(|(_, own)| !own.is_empty())
            {
                let category =
                    |series: &&Series| input.category(input.of(series).label(0)) as usize;
                let categories: Vec<usize> = series.iter().map(category).collect();
                let mut sums = vec![(0.0, 0.0); effects.len()];
                for (&category, residual) in categories.iter().zip(&residuals) {
                    sums[category] = (sums[category].0 + residual, sums[category].1 + 1.0);
                }
                sums[UNKNOWN as usize].0 = 0.0;
                let change = |category: usize| sums[category].0 / f64::max(sums[category].1, 1.0);
                residuals
                    .iter_mut()
                    .zip(categories)
                    .for_each(|(residual, own)| *residual -= change(own));
                effects.iter_mut().enumerate().for_each(|(own, effect)| *effect += change(own));
            }
        }
        let fitted = 1 + effects.iter().map(|own| own.len().saturating_sub(2)).sum::<usize>();
        let squares: f64 = residuals.iter().map(|residual| residual * residual).sum();
        let error = match series.len().saturating_sub(fitted) {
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

    pub(super) fn level(&self, series: &Series, inputs: &[Input]) -> f64 {
        let effect = |(input, effects): (&Input, &Vec<f64>)| {
            effects.get(input.category(input.of(series).label(0)) as usize).copied()
        };
        (self.base + inputs.iter().zip(&self.effects).filter_map(effect).sum::<f64>()).exp()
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
