//! Scores settings by a backtest, on one panel and one device.

use std::ops::{ControlFlow, Range};

use super::{Candidate, Tuning};
use crate::error::{Result, ensure, error};
use crate::evaluate::EvaluateOptions;
use crate::panel::Panel;
use crate::train::{Estimator, EstimatorBuilder};

pub(super) struct Validator<'a> {
    pub(super) estimator: &'a Estimator,
    pub(super) panel: &'a Panel,
    pub(super) options: EvaluateOptions,
    pub(super) observe: &'a mut dyn FnMut(Option<&Tuning>) -> ControlFlow<()>,
}

impl Validator<'_> {
    /// The `wql` with the seed number `seed`.
    pub(super) fn score(&mut self, candidate: &Candidate, seed: usize) -> Result<f64> {
        let Candidate { model, mut trainer, without } = candidate.clone();
        trainer.seed = trainer.seed.wrapping_add(seed as u64);
        let panel = self.panel.without_covariates(&without);
        let estimator = EstimatorBuilder::from(model)
            .trainer(self.estimator.trainer.with_config(trainer)?)
            .build()?;
        let train = |past: &Panel| estimator.train_with(past, |_| (self.observe)(None));
        let wql =
            estimator.backtest_with(&panel, &self.options, train)?.evaluate()?.overall.model.wql;
        wql.ok_or_else(|| {
            error!(
                Data,
                "all scored values are zero, so no trial can be judged; score more windows"
            )
        })
    }

    pub(super) fn scores(
        &mut self,
        candidate: &Candidate,
        seeds: Range<usize>,
    ) -> Result<Vec<f64>> {
        seeds.map(|seed| self.score(candidate, seed)).collect()
    }

    pub(super) fn report(&mut self, tuning: &Tuning) -> Result<()> {
        ensure!((self.observe)(Some(tuning)).is_continue(), Cancelled, "the search was cancelled");
        Ok(())
    }
}
