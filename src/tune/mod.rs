//! Searches the settings by backtests.
//!
//! Most trials change one setting, and are screened with one network. The last ones combine the
//! changes that did best, and are trained in full. A seed moves the score about as much as most
//! settings do, so the defaults are run with several, and the winner must beat them by more than
//! their spread, on seeds that had no part in choosing it.

mod moves;
mod plan;
mod validator;

use std::ops::ControlFlow;

pub use moves::Candidate;
use moves::Move;
use plan::Plan;
use statrs::statistics::Statistics;
use validator::Validator;

use crate::builders::builders;
use crate::error::{ErrorKind, Result, ensure};
use crate::evaluate::EvaluateOptions;
use crate::model::ModelConfig;
use crate::panel::Panel;
use crate::predict::PredictOptions;
use crate::train::Estimator;

/// The seeds that the defaults are run with; the winner is run with all but the first again.
const SEEDS: usize = 3;
/// By default the windows hold about this many points, but at most this share of a typical series.
const WANTED_POINTS: usize = 4000;
const LARGEST_SHARE: usize = 5;
/// Each window reads its series' whole history. A year of days still spans every season.
const MOST_WINDOWS: usize = 365;

/// How to search.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TuneOptions {
    /// The settings to try, of which the first are the defaults.
    pub trials: usize,
    /// The horizons at each series' end that are scored; by default, as many as the data can spare.
    pub windows: Option<usize>,
    /// As [`EvaluateOptions::gap`].
    pub gap: usize,
    /// How to forecast, and whether to score groups, periods or running totals.
    pub predict: PredictOptions,
}

impl Default for TuneOptions {
    fn default() -> Self {
        Self { trials: 20, windows: None, gap: 0, predict: PredictOptions::default() }
    }
}

impl TuneOptions {
    builders!(with_trials => trials: usize, with_windows => windows: usize, with_predict => predict: PredictOptions);
    builders!(with_gap => gap: usize);
}

/// Settings, and how they did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trial {
    /// What was trained with.
    pub candidate: Candidate,
    /// Its backtest's `wql`, averaged over the seeds that it was run with.
    pub wql: f64,
    /// Whether it ended at the screening. Its `wql` is then the defaults', times that of its single
    /// network over theirs.
    pub was_dropped: bool,
}

/// Where a search stands, or what it came to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tuning {
    /// In the order that they were run. The first has the defaults.
    pub trials: Vec<Trial>,
    /// The place of the trial to use. It is 0 unless one beat the defaults by more than `noise`.
    pub best: usize,
    /// The standard deviation of the defaults' `wql` over seeds.
    pub noise: f64,
    /// The windows that were scored.
    pub windows: usize,
}

impl Tuning {
    /// The `wql` that a trial must beat to replace the defaults.
    fn bar(&self) -> f64 {
        self.trials[0].wql - self.noise
    }
}

fn usual_windows(panel: &Panel, horizon: usize) -> usize {
    let spared = panel.typical_length() / LARGEST_SHARE / horizon;
    WANTED_POINTS.div_ceil(horizon * panel.series().len()).max(3).min(spared).clamp(1, MOST_WINDOWS)
}

impl Estimator {
    /// Searches for better settings than this estimator's. One seed gives one result.
    ///
    /// `observe` is called all along, and after each trial with where the search stands. If it
    /// breaks, the search ends with an error of the kind [`Cancelled`](ErrorKind::Cancelled).
    pub fn tune(
        &self,
        panel: &Panel,
        options: &TuneOptions,
        mut observe: impl FnMut(Option<&Tuning>) -> ControlFlow<()>,
    ) -> Result<Tuning> {
        ensure!(options.trials > 0, Config, "trials is 0; set it to 1 or more");
        let windows = options
            .windows
            .unwrap_or_else(|| usual_windows(panel, self.config().prediction_length));
        let evaluate = EvaluateOptions {
            windows,
            gap: options.gap,
            predict: options.predict.clone(),
            ..EvaluateOptions::default()
        };
        let mut validator =
            Validator { estimator: self, panel, options: evaluate, observe: &mut observe };
        let start = Candidate {
            model: self.config().clone(),
            trainer: self.trainer.config.clone(),
            without: Vec::new(),
        };
        let resolved =
            ModelConfig { ensemble_size: Some(self.members()), ..self.unfitted(panel)?.config };
        let defaults = validator.scores(&start, 0..SEEDS)?;
        let (wql, noise) = (defaults.iter().mean(), defaults.std_dev());
        let first = Trial { candidate: start.clone(), wql, was_dropped: false };
        let mut tuning = Tuning { trials: vec![first], best: 0, noise, windows };
        validator.report(&tuning)?;

        let is_screened = self.members() > 1 && options.trials > 1;
        let screened =
            is_screened.then(|| validator.scores(&one_network(&start), SEEDS..2 * SEEDS));
        let in_full = screened.transpose()?.map(|scores| wql / scores.mean());
        let (mut plan, mut leader) = (Plan::new(start, resolved, panel, options.trials), 0);
        while tuning.trials.len() < options.trials
            && let Some((candidate, bar)) = plan.next(&tuning, &tuning.trials[leader])
        {
            let screening = in_full.zip(bar).map(|(factor, bar)| Screening { factor, bar });
            let trial = match run_trial(&mut validator, candidate, screening) {
                // Settings that don't suit the data aren't worth a trial.
                Err(error) if matches!(error.kind(), ErrorKind::Config | ErrorKind::Compute) => {
                    continue;
                }
                trial => trial?,
            };
            if !trial.was_dropped && trial.wql < tuning.trials[leader].wql {
                leader = tuning.trials.len();
                tuning.best = if trial.wql < tuning.bar() { leader } else { 0 };
            }
            tuning.trials.push(trial);
            validator.report(&tuning)?;
        }
        if tuning.best > 0 {
            confirm(&mut validator, &mut tuning)?;
        }
        Ok(tuning)
    }
}

/// One network's `wql` times `factor` stands for the ensemble's, and must be below the `bar`.
struct Screening {
    factor: f64,
    bar: f64,
}

fn one_network(candidate: &Candidate) -> Candidate {
    Move::Members(1).applied_to(candidate)
}

/// The screening has a seed of its own, so that its luck isn't counted twice.
fn run_trial(
    validator: &mut Validator,
    candidate: Candidate,
    screening: Option<Screening>,
) -> Result<Trial> {
    if let Some(Screening { factor, bar }) = screening {
        let wql = factor * validator.score(&one_network(&candidate), SEEDS)?;
        if wql > bar {
            return Ok(Trial { candidate, wql, was_dropped: true });
        }
    }
    Ok(Trial { wql: validator.score(&candidate, 0)?, candidate, was_dropped: false })
}

/// Runs the best trial with the other seeds, and goes back to the defaults unless it still wins.
fn confirm(validator: &mut Validator, tuning: &mut Tuning) -> Result<()> {
    let (defaults, bar) = (tuning.trials[0].wql, tuning.bar());
    let trial = &mut tuning.trials[tuning.best];
    let again = validator.scores(&trial.candidate, 1..SEEDS)?;
    trial.wql = again.iter().chain([&trial.wql]).mean();
    if again.mean() >= defaults || trial.wql >= bar {
        tuning.best = 0;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::panel::Series;
    use crate::time::Time;

    #[test]
    fn the_windows_hold_the_wanted_points_where_the_series_can_spare_them() {
        let windows = |steps: usize, horizon: usize| {
            let series = Series::new("step".parse().unwrap(), Time::step(0), vec![1.0; steps]);
            usual_windows(&Panel::new(vec![series.unwrap()]).unwrap(), horizon)
        };
        assert_eq!([windows(50_000, 20), windows(1000, 20), windows(50_000, 1)], [200, 10, 365]);
    }
}
