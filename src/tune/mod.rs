//! Searches the settings by backtests.
//!
//! Each trial changes the best settings so far. It is first screened with one network, and only if
//! that does no worse is it trained in full. A seed moves the score about as much as most settings
//! do, so the defaults are run with several, and the winner must beat them by more than their spread,
//! on seeds that had no part in choosing it.

mod moves;

use std::ops::ControlFlow;

pub use moves::Candidate;
use moves::Move;

use crate::error::{ErrorKind, Result, ensure, error};
use crate::evaluate::EvaluateOptions;
use crate::model::{ModelConfig, ModelMetadata};
use crate::panel::Panel;
use crate::predict::PredictOptions;
use crate::random::{Key, Purpose};
use crate::train::{Estimator, EstimatorBuilder};

/// The seeds that the defaults are run with; the winner is run with all but the first again.
const SEEDS: usize = 3;
/// By default the windows hold about this many points, but at most this share of a typical series.
const WANTED_POINTS: usize = 4000;
const LARGEST_SHARE: usize = 5;
const MOST_WINDOWS: usize = 60;

/// How to search.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TuneOptions {
    /// The settings to try, of which the first are the defaults.
    pub trials: usize,
    /// The horizons at each series' end that are scored; by default, as many as the data can spare.
    pub windows: Option<usize>,
    /// How to forecast, and whether to score groups or running totals.
    pub predict: PredictOptions,
}

impl Default for TuneOptions {
    fn default() -> Self {
        Self { trials: 20, windows: None, predict: PredictOptions::default() }
    }
}

/// Settings, and how they did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trial {
    /// What was trained with.
    pub candidate: Candidate,
    /// Its backtest's `wql`, averaged over the seeds that it was run with.
    pub wql: f64,
    /// Whether it ended at the screening. Its `wql` is then the best full one at that time, times
    /// how much worse its single network did.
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

/// Scores candidates on one panel, with one device.
struct Judge<'a> {
    estimator: &'a Estimator,
    panel: &'a Panel,
    options: EvaluateOptions,
    observe: &'a mut dyn FnMut(Option<&Tuning>) -> ControlFlow<()>,
}

impl Judge<'_> {
    /// The `wql` with the seed number `seed`, of one network if this is a `screening`.
    fn score(&mut self, candidate: &Candidate, seed: usize, screening: bool) -> Result<f64> {
        let (mut model, mut trainer) = (candidate.model.clone(), candidate.trainer.clone());
        trainer.seed = trainer.seed.wrapping_add(seed as u64);
        model.ensemble_size = if screening { Some(1) } else { model.ensemble_size };
        let panel = self.panel.without_covariates(&candidate.without);
        let training = panel.without_last(self.options.check(&model)?)?;
        let estimator = EstimatorBuilder::from(model)
            .trainer(self.estimator.trainer.with_config(trainer)?)
            .build()?;
        let predictor = estimator.train_with(&training, |_| (self.observe)(None))?;
        let wql = predictor.evaluate(&panel, &self.options)?.overall.model.wql;
        wql.ok_or_else(|| {
            error!(
                Data,
                "all scored values are zero, so no trial can be judged; score more windows"
            )
        })
    }

    fn scores(
        &mut self,
        candidate: &Candidate,
        seeds: std::ops::Range<usize>,
        screening: bool,
    ) -> Result<Vec<f64>> {
        seeds.map(|seed| self.score(candidate, seed, screening)).collect()
    }

    fn report(&mut self, tuning: &Tuning) -> Result<()> {
        ensure!((self.observe)(Some(tuning)).is_continue(), Cancelled, "the search was cancelled");
        Ok(())
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn usual_windows(panel: &Panel, horizon: usize) -> usize {
    let spared = panel.typical_length() / LARGEST_SHARE / horizon;
    WANTED_POINTS.div_ceil(horizon * panel.series().len()).max(3).min(spared).clamp(1, MOST_WINDOWS)
}

/// Each move by itself, and then two or three at random. `None` if there are no others to try.
fn next_candidate(
    moves: &[Move],
    tuning: &Tuning,
    leader: usize,
    attempts: &mut std::ops::Range<usize>,
) -> Option<Candidate> {
    let leader = &tuning.trials[leader].candidate;
    let key = Key::new(leader.trainer.seed, Purpose::Trials);
    let candidate = |attempt: usize| match moves.get(attempt) {
        Some(only) => only.applied_to(leader.clone()),
        None => {
            let pick = |place: usize| {
                &moves[(key.child(attempt as u64).uniform(place as u64) * moves.len() as f64)
                    as usize]
            };
            (0..2 + attempt % 2)
                .map(pick)
                .fold(leader.clone(), |candidate, own| own.applied_to(candidate))
        }
    };
    attempts.map(candidate).find(|new| tuning.trials.iter().all(|trial| trial.candidate != *new))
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
            predict: options.predict.clone(),
            ..EvaluateOptions::default()
        };
        let mut judge = Judge { estimator: self, panel, options: evaluate, observe: &mut observe };
        let start = Candidate {
            model: self.config().clone(),
            trainer: self.trainer.config.clone(),
            without: Vec::new(),
        };
        let resolved = ModelConfig {
            ensemble_size: Some(self.members()),
            ..ModelMetadata::new(&start.model, panel)?.model
        };
        let moves = Move::all(&start, &resolved, panel);

        let defaults = judge.scores(&start, 0..SEEDS, false)?;
        let (wql, squares) =
            (mean(&defaults), defaults.iter().map(|own| (own - mean(&defaults)).powi(2)));
        let noise = (squares.sum::<f64>() / (SEEDS - 1) as f64).sqrt();
        let mut tuning = Tuning {
            trials: vec![Trial { candidate: start.clone(), wql, was_dropped: false }],
            best: 0,
            noise,
            windows,
        };
        judge.report(&tuning)?;
        let is_screened = self.members() > 1 && options.trials > 1;
        let mut bar = if is_screened { mean(&judge.scores(&start, 0..SEEDS, true)?) } else { wql };
        let (mut leader, mut attempts) =
            (0, 0..moves.len().saturating_add(options.trials.saturating_mul(4)));
        while tuning.trials.len() < options.trials
            && let Some(candidate) = next_candidate(&moves, &tuning, leader, &mut attempts)
        {
            let best = tuning.trials[leader].wql;
            // One network can't show what more of them are worth.
            let has_as_many = candidate.model.ensemble_size
                == tuning.trials[leader].candidate.model.ensemble_size;
            let Some((trial, screened)) = run_trial(
                &mut judge,
                candidate,
                (is_screened && has_as_many).then_some(bar),
                best,
            )?
            else {
                continue;
            };
            // A small gain is as likely luck, and following it would only lengthen the config.
            if !trial.was_dropped && trial.wql < best - noise / 2.0 {
                (leader, bar) = (
                    tuning.trials.len(),
                    screened.map_or(bar, |own| bar.midpoint(own).min(bar * trial.wql / best)),
                );
                tuning.best = if trial.wql < wql - noise { leader } else { 0 };
            }
            tuning.trials.push(trial);
            judge.report(&tuning)?;
        }
        if leader > 0 {
            let again = judge.scores(&tuning.trials[leader].candidate, 1..SEEDS, false)?;
            let trial = &mut tuning.trials[leader];
            trial.wql = mean(&[&[trial.wql], &again[..]].concat());
            tuning.best = if mean(&again) < wql && trial.wql < wql - noise { leader } else { 0 };
        }
        Ok(tuning)
    }
}

/// Screens `candidate` against the `bar`, if there is one, and gives that score too. `best` is the
/// leader's `wql`. `None` for settings that don't suit the data, which aren't worth a trial.
fn run_trial(
    judge: &mut Judge,
    candidate: Candidate,
    bar: Option<f64>,
    best: f64,
) -> Result<Option<(Trial, Option<f64>)>> {
    let mut scores = || {
        let screened = bar.map(|_| judge.score(&candidate, 0, true)).transpose()?;
        match screened.zip(bar) {
            Some((own, bar)) if own > bar => Ok((best * own / bar, true, screened)),
            _ => judge.score(&candidate, 0, false).map(|wql| (wql, false, screened)),
        }
    };
    match scores() {
        Ok((wql, was_dropped, screened)) => {
            Ok(Some((Trial { candidate, wql, was_dropped }, screened)))
        }
        Err(error) if matches!(error.kind(), ErrorKind::Config | ErrorKind::Compute) => Ok(None),
        Err(error) => Err(error),
    }
}
