//! Which settings a search tries next.

use std::mem::discriminant;

use super::moves::{Candidate, Move};
use super::{Trial, Tuning};
use crate::model::ModelConfig;
use crate::panel::Panel;
use crate::random::{Key, Purpose};

/// One trial in this many is kept for combining what helped.
const TRIALS_PER_COMBINATION: usize = 6;
/// No trial takes more than about this many times the defaults' work, nor will the nightly job.
const MOST_WORK: f64 = 8.0;
/// So many random candidates are drawn for each trial, since some will have been tried.
const DRAWS_PER_TRIAL: usize = 4;

pub(super) struct Plan {
    start: Candidate,
    /// `start`'s model as the data filled it in.
    resolved: ModelConfig,
    moves: Vec<Move>,
    trials: usize,
    /// Those that were handed out, whether or not they suited the data.
    tried: Vec<Candidate>,
}

impl Plan {
    pub(super) fn new(
        start: Candidate,
        resolved: ModelConfig,
        panel: &Panel,
        trials: usize,
    ) -> Self {
        let moves = Move::all(&start, &resolved, panel);
        Self { tried: vec![start.clone()], start, resolved, moves, trials }
    }

    /// The next candidate, and the `wql` that it must beat if it is to be screened. `None` if there
    /// are no others to try.
    ///
    /// Changes are first judged alone. Built on the leader, each would carry its cost, and would
    /// have to beat its luck.
    pub(super) fn next(
        &mut self,
        tuning: &Tuning,
        leader: &Trial,
    ) -> Option<(Candidate, Option<f64>)> {
        let bar = tuning.bar();
        let (onward_bar, leader) = (leader.wql.min(bar), &leader.candidate);
        let is_early = tuning.trials.len() + self.trials / TRIALS_PER_COMBINATION < self.trials;
        let alone = self.moves.iter().filter(|_| is_early).map(|one| one.applied_to(&self.start));
        let helpful = self.helpful(tuning);
        let together =
            [helpful.len(), helpful.len().min(2)].map(|count| self.combined(&helpful[..count]));
        // One network can't show what more of them are worth.
        let larger = Move::Members(2 * self.resolved.members()).applied_to(leader);
        let onward = self.moves.iter().map(|one| one.applied_to(leader));
        let random =
            (0..self.trials.saturating_mul(DRAWS_PER_TRIAL)).map(|draw| self.drawn(draw, leader));
        let next = alone
            .map(|candidate| (candidate, Some(bar)))
            .chain(together.into_iter().chain([larger]).map(|candidate| (candidate, None)))
            .chain(onward.chain(random).map(|candidate| (candidate, Some(onward_bar))))
            .find(|(candidate, _)| {
                self.is_affordable(candidate) && !self.tried.contains(candidate)
            })?;
        self.tried.push(next.0.clone());
        Some(next)
    }

    /// The moves that beat the defaults alone, with the best first.
    fn helpful(&self, tuning: &Tuning) -> Vec<&Move> {
        let bar = tuning.trials[0].wql - tuning.noise / 2.0;
        let mut better: Vec<_> =
            tuning.trials.iter().filter(|trial| !trial.was_dropped && trial.wql < bar).collect();
        better.sort_by(|a, b| a.wql.total_cmp(&b.wql));
        let move_to = |candidate: &Candidate| {
            self.moves.iter().find(|one| one.applied_to(&self.start) == *candidate)
        };
        better.into_iter().filter_map(|trial| move_to(&trial.candidate)).collect()
    }

    /// Of two moves of one setting, or two that cost too much together, the earlier is made.
    fn combined(&self, moves: &[&Move]) -> Candidate {
        let (mut candidate, mut settings) = (self.start.clone(), Vec::new());
        for &one in moves {
            let next = one.applied_to(&candidate);
            let is_free = matches!(one, Move::Without(_)) || !settings.contains(&discriminant(one));
            if is_free && self.is_affordable(&next) {
                settings.push(discriminant(one));
                candidate = next;
            }
        }
        candidate
    }

    /// `leader` with two or three moves at random.
    fn drawn(&self, draw: usize, leader: &Candidate) -> Candidate {
        let key = Key::new(self.start.trainer.seed, Purpose::Trials).child(draw as u64);
        let pick = |place: usize| {
            &self.moves[(key.uniform(place as u64) * self.moves.len() as f64) as usize]
        };
        (0..2 + draw % 2)
            .map(pick)
            .fold(leader.clone(), |candidate, one| one.applied_to(&candidate))
    }

    fn is_affordable(&self, candidate: &Candidate) -> bool {
        let work = |Candidate { model, trainer, .. }: &Candidate| {
            let context = model.context_length.or(self.resolved.context_length).unwrap_or(1);
            let factors = [
                trainer.num_batches_per_epoch,
                model.ensemble_size.unwrap_or(self.resolved.members()),
                context + model.prediction_length,
                model.num_layers * model.hidden_size.pow(2),
            ];
            factors.into_iter().map(|factor| factor as f64).product::<f64>()
        };
        work(candidate) <= MOST_WORK * work(&self.start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::likelihood::Likelihood;
    use crate::panel::Series;
    use crate::time::Time;

    #[test]
    fn the_last_trials_combine_what_helped_within_the_limit_on_work() {
        let series = Series::new("step".parse().unwrap(), Time::step(0), vec![0.5; 99]).unwrap();
        let model = ModelConfig { prediction_length: 5, ..ModelConfig::default() };
        let resolved =
            ModelConfig { context_length: Some(10), ensemble_size: Some(3), ..model.clone() };
        let start = Candidate { model, trainer: Default::default(), without: Vec::new() };
        let mut plan = Plan::new(start.clone(), resolved, &Panel::new(vec![series]).unwrap(), 20);
        let trial = |candidate: Candidate| {
            let gains = [
                (candidate.trainer.num_batches_per_epoch == 200, 0.3),
                (candidate.model.hidden_size == 80, 0.25),
                (candidate.trainer.num_batches_per_epoch == 100, 0.2),
                (candidate.model.likelihood == Likelihood::StudentT, 0.1),
            ];
            let gain: f64 = gains.iter().filter(|gain| gain.0).map(|gain| gain.1).sum();
            Trial { candidate, wql: 1.0 - gain, was_dropped: false }
        };
        let mut tuning =
            Tuning { trials: vec![trial(start.clone())], best: 0, noise: 0.01, windows: 1 };
        let combination = loop {
            match plan.next(&tuning, &tuning.trials[0]).unwrap() {
                (candidate, Some(_)) => tuning.trials.push(trial(candidate)),
                (candidate, None) => break candidate,
            }
        };
        let mut expected = start;
        (expected.trainer.num_batches_per_epoch, expected.model.likelihood) =
            (200, Likelihood::StudentT);
        assert!(tuning.trials.len() <= 17);
        assert_eq!(combination, expected);
    }
}
