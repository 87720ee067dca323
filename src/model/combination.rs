//! Unlike members, each of which draws a share of a forecast's paths.

use std::fmt;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::ModelMetadata;
use crate::engine::device::Device;
use crate::engine::spec::Spec;
use crate::engine::{Ensemble, State};
use crate::error::{Result, error};
use crate::network::pretrained::Pretrained;
use crate::network::{Analogs, Networks, Prepared, WindowSpec};
use crate::random::Key;
use crate::smoothing::Smoothing;
use crate::view::{History, Member};

/// A way of forecasting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MemberName {
    /// The networks that were trained on the data.
    Network,
    /// A network that was trained on simulated series alone.
    Pretrained,
    /// Exponential smoothing.
    Smoothing,
    /// The pretrained network, without the effects of covariates, holidays and events.
    NoCovariates,
    /// A regression for each step, with what it missed in the training windows that were most alike.
    Analogs,
}

impl fmt::Display for MemberName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One member of a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WeightedMember {
    /// What it is.
    pub name: MemberName,
    /// The share of the paths that it draws.
    pub weight: f64,
    /// Its weighted quantile loss on held-out data, if any could be held out.
    pub wql: Option<f64>,
}

impl fmt::Display for WeightedMember {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:.0}%", self.name, 100.0 * self.weight)?;
        self.wql.map_or(Ok(()), |wql| write!(f, " (wql {wql:.4})"))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Combination {
    /// Never empty. Any trained networks come first, and alone forecast a cold start.
    pub(crate) members: Vec<WeightedMember>,
    /// The largest share of a trusted covariate's variance that lies in its slow drift. Covariates earn
    /// their trust by their quick changes, so this is taken for the chance that they mislead.
    pub(crate) drift: f64,
    /// How far its median was off on held-out data, as a share of the values.
    pub(crate) typical_error: Option<f64>,
    pub(crate) pretrained: Option<Pretrained>,
    smoothing: Option<Smoothing>,
    pub(crate) analogs: Option<Analogs>,
    /// Whether a day back is the same hour on the local clock, rather than 24 hours back.
    follows_clock: bool,
}

impl Combination {
    /// The members that have these `names`, for series of about `length` steps with these `seasons`.
    pub(crate) fn new(
        names: &[MemberName],
        seasons: [usize; 2],
        length: usize,
        drift: f64,
    ) -> Self {
        let has = |name| names.contains(&name);
        let member = |&name: &MemberName| WeightedMember { name, weight: 0.0, wql: None };
        let mut combination = Self {
            members: names.iter().map(member).collect(),
            drift,
            typical_error: None,
            // Its lags cost no training, so they leave room for the series to grow.
            pretrained: has(MemberName::Pretrained).then(|| Pretrained::new(seasons, 2 * length)),
            smoothing: has(MemberName::Smoothing).then(|| Smoothing::new(seasons)),
            analogs: None,
            follows_clock: true,
        };
        combination.set_weights(&combination.priors(drift));
        combination
    }

    /// Each member's weight before any evidence, in proportion to the others', where the covariates
    /// are so much in `doubt`, from 0 to 1.
    pub(crate) fn priors(&self, doubt: f64) -> Vec<f64> {
        let prior = |member: &WeightedMember| match member.name {
            MemberName::Network | MemberName::Pretrained => 1.6,
            MemberName::Smoothing => 0.7,
            MemberName::Analogs => 1.2,
            MemberName::NoCovariates => 0.1 + 1.5 * doubt,
        };
        self.members.iter().map(prior).collect()
    }

    /// The others take its weight.
    pub(crate) fn remove(&mut self, name: MemberName) {
        let (weight, priors) = (self.weight(name), self.priors(self.drift));
        let shared = |(member, prior): (&WeightedMember, &f64)| {
            let own = if weight < 1.0 { member.weight } else { *prior };
            (member.name != name).then_some(own)
        };
        let weights = Vec::from_iter(self.members.iter().zip(&priors).filter_map(shared));
        self.members.retain(|member| member.name != name);
        self.set_weights(&weights);
    }

    /// Fits the analogs to `all` the series that the `networks` learn from, or drops them where those are too few.
    pub(crate) fn fit_analogs(&mut self, networks: WindowSpec, all: &[Prepared]) {
        if self.names().contains(&MemberName::Analogs) {
            self.analogs = Analogs::new(networks.seasons, networks.reals).fitted(networks, all);
            if self.analogs.is_none() {
                self.remove(MemberName::Analogs);
            }
        }
    }

    pub(crate) fn names(&self) -> Vec<MemberName> {
        self.members.iter().map(|member| member.name).collect()
    }

    pub(crate) fn weight(&self, name: MemberName) -> f64 {
        self.members.iter().filter(|member| member.name == name).map(|member| member.weight).sum()
    }

    /// In proportion to `weights`, leaving out members that would add too little for their time.
    pub(crate) fn set_weights(&mut self, weights: &[f64]) {
        const LEAST_WEIGHT: f64 = 0.06;
        let least = LEAST_WEIGHT * weights.iter().sum::<f64>();
        let kept = weights.iter().map(|&weight| if weight < least { 0.0 } else { weight });
        let total: f64 = kept.clone().sum();
        self.members
            .iter_mut()
            .zip(kept)
            .for_each(|(member, weight)| member.weight = weight / total);
    }

    /// How many of so many `paths` each member draws.
    pub(crate) fn shares(&self, paths: usize) -> Vec<usize> {
        let (mut weight, mut dealt) = (0.0, 0);
        let share = |member: &WeightedMember| {
            weight += member.weight;
            let end = (weight * paths as f64).round() as usize;
            end - std::mem::replace(&mut dealt, end)
        };
        self.members.iter().map(share).collect()
    }
}

/// A model's networks on a device.
pub(crate) struct Engines {
    trained: Option<Box<dyn Ensemble>>,
    pretrained: Option<Box<dyn Ensemble>>,
}

impl Engines {
    /// `device` must have been tested for the `trained` networks.
    pub(crate) fn new(
        model: &ModelMetadata,
        device: &Device,
        trained: &[Vec<f32>],
        pretrained: &[f32],
    ) -> Result<Self> {
        let states = Vec::from_iter(trained.iter().map(|weights| State::new(weights)));
        let of_pretrained = |spec: Spec| {
            device.tested_for(spec.architecture())?.engine(spec, vec![State::new(pretrained)])
        };
        Ok(Self {
            trained: (!states.is_empty())
                .then(|| device.engine(model.spec(), states))
                .transpose()?,
            pretrained: model.pretrained_spec().map(of_pretrained).transpose()?,
        })
    }
}

/// One of a model's members, or with no `name` their combination.
#[derive(Clone, Copy)]
pub(crate) struct Forecaster<'a> {
    pub(crate) model: &'a ModelMetadata,
    pub(crate) engines: &'a Engines,
    pub(crate) name: Option<MemberName>,
}

impl Forecaster<'_> {
    fn combined(self, histories: &[History], paths: usize, seed: Key) -> Result<Vec<Vec<f64>>> {
        let (combination, mut all) = (&self.model.combination, Vec::new());
        let has_values = |history: &History| history.past().rev().any(|t| history.is_observed(t));
        for run in histories.chunk_by(|one, next| has_values(one) == has_values(next)) {
            if let Some(levels) = self
                .model
                .inputs
                .cold_starts
                .as_ref()
                .filter(|_| self.model.networks() == 0 && !has_values(&run[0]))
            {
                all.extend(levels.draw(run, paths, seed)?);
                continue;
            }
            let shares = if has_values(&run[0]) { combination.shares(paths) } else { vec![paths] };
            let mut rows = Vec::<Vec<f64>>::new();
            for (member, share) in
                combination.members.iter().zip(shares).filter(|(_, share)| *share > 0)
            {
                let drawn = Self { name: Some(member.name), ..self }.draw(run, share, seed)?;
                if rows.is_empty() {
                    rows = drawn;
                } else {
                    rows.par_iter_mut().zip(drawn).for_each(|(row, drawn)| row.extend(drawn));
                }
            }
            all.extend(rows);
        }
        Ok(all)
    }

    fn alone(
        self,
        name: MemberName,
        histories: &[History],
        paths: usize,
        seed: Key,
    ) -> Result<Vec<Vec<f64>>> {
        let (Self { model, engines, .. }, own_seed) = (self, seed.child(name as u64));
        let Combination { pretrained, smoothing, analogs, .. } = &model.combination;
        let drawn = match name {
            MemberName::Network => (engines.trained.as_deref()).map(|engine| {
                Networks { spec: model.windows(), engine }.draw(histories, paths, seed)
            }),
            MemberName::Smoothing => {
                smoothing.as_ref().map(|own| own.draw(histories, paths, own_seed))
            }
            MemberName::Analogs => (analogs.as_ref())
                .map(|own| Ok(own.draw(model.windows(), histories, (paths, own_seed)))),
            _ => pretrained.as_ref().zip(engines.pretrained.as_deref()).map(|(own, engine)| {
                Networks { spec: own.windows(&model.inputs, 1), engine }
                    .draw(histories, paths, own_seed)
            }),
        };
        drawn.unwrap_or_else(|| {
            Err(error!(Model, "the model lacks its member {name}; train it again"))
        })
    }

    fn without_covariates<'a>(
        self,
        histories: &[History<'a>],
        paths: usize,
        seed: Key,
    ) -> Result<Vec<Vec<f64>>> {
        let stages = &self.model.stages;
        let apply = |history: &History<'a>| stages.apply(history.view.without_covariates());
        let (bare, memos): (Vec<_>, Vec<_>) = histories.par_iter().map(apply).unzip();
        let mut drawn =
            Self { name: Some(MemberName::Pretrained), ..self }.draw(&bare, paths, seed)?;
        drawn.par_iter_mut().zip(histories).zip(&memos).for_each(|((paths, history), memos)| {
            stages.restate(history, [memos, &stages.apply(history.view).1], paths)
        });
        Ok(drawn)
    }
}

impl Member for Forecaster<'_> {
    fn draw(&self, histories: &[History], paths: usize, seed: Key) -> Result<Vec<Vec<f64>>> {
        let Some(name) = self.name else { return self.combined(histories, paths, seed) };
        if name == MemberName::NoCovariates {
            return self.without_covariates(histories, paths, seed.child(name as u64));
        }
        if !self.model.combination.follows_clock
            || !histories.iter().any(History::spans_clock_change)
        {
            return self.alone(name, histories, paths, seed);
        }
        let held: Vec<History> = histories.par_iter().map(History::on_one_clock).collect();
        let mut drawn = self.alone(name, &held, paths, seed)?;
        drawn
            .par_iter_mut()
            .zip(histories)
            .for_each(|(paths, history)| history.back_on_local_clock(paths));
        Ok(drawn)
    }
}
