//! The weights that ship with the program, and how they are moved into a network for some data.
//!
//! Their lags are known by role, such as "two short seasons back, less one", so they serve every
//! frequency. Roles that fall on one lag add their weights, and those that fall on none read zero.

use serde::{Deserialize, Serialize};

use super::{Inputs, Real, Scaling, Summary, WindowSpec};
use crate::engine::likelihood::{Guards, Likelihood, LossWeights};
use crate::engine::spec::{Architecture, GATES, Spec};
use crate::floats::floats_of;

/// The first roles are the lags from 1 to this.
pub(crate) const RECENT: usize = 7;
/// The others are these multiples of the short and the long season, each with its two neighbours.
const MULTIPLES: [(usize, usize); 7] = [(0, 1), (0, 2), (0, 3), (0, 4), (1, 1), (1, 2), (1, 3)];
/// In pretraining, the multiples read stretches of one array that are this far apart.
pub(crate) const STRETCH: usize = 192;

/// What the networks' weights are before training.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Start {
    /// Those of a network that was trained on simulated series.
    Pretrained,
    /// Random ones, as in the DeepAR paper.
    Random,
}

/// Each multiple's lag, if there is such a season and it lies within `longest` steps.
pub(crate) fn centres(seasons: [usize; 2], longest: usize) -> [Option<usize>; 7] {
    // A fourth short season only bridges the way to a long one.
    let exists = |season: usize, multiple| seasons[season] > 1 && (multiple < 4 || seasons[1] > 1);
    MULTIPLES.map(|(season, multiple)| {
        Some(multiple * seasons[season]).filter(|&lag| exists(season, multiple) && lag < longest)
    })
}

/// Each role's lag.
fn roles(centres: [Option<usize>; 7]) -> impl Iterator<Item = Option<usize>> {
    let around = |centre: Option<usize>| [0, 1, 2].map(|place| Some(centre? + place - 1));
    (1..=RECENT).map(Some).chain(centres.into_iter().flat_map(around))
}

/// The lags that some role falls on, in order.
pub(crate) fn lags(centres: [Option<usize>; 7]) -> Vec<usize> {
    std::collections::BTreeSet::from_iter(roles(centres).flatten()).into_iter().collect()
}

/// One of the two networks that ship.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Shipped {
    /// It forecasts as it is, and reads summaries of the past that would cost training too much.
    Member,
    /// Training begins with it.
    Start,
}

impl Shipped {
    pub(crate) fn architecture(self) -> Architecture {
        match self {
            Self::Member => Architecture { hidden: 48, ..Architecture::default() },
            Self::Start => Architecture::default(),
        }
    }

    /// In the order of its `spec`.
    pub(crate) fn weights(self) -> Vec<f32> {
        let bytes: &[u8] = match self {
            Self::Member => include_bytes!("../../weights/member.f32"),
            Self::Start => include_bytes!("../../weights/start.f32"),
        };
        floats_of(bytes).collect()
    }

    pub(crate) fn reals(self, seasons: [usize; 2]) -> Vec<Real> {
        let mut reals = vec![Real::Age, Real::RelativeScale, Real::Floor];
        if self == Self::Member {
            reals.extend([Real::LongMean, Real::Idle]);
            let rate = 0.12;
            let of_season = |period| {
                let [levels, moves] =
                    [false, true].map(|of_moves| Summary::Misfit { period, rate, of_moves });
                [Summary::Cycles { period }, Summary::Profile { period, rate }, levels, moves]
            };
            let general = [Summary::Deviation, Summary::Roughness, Summary::Drift];
            reals.extend(
                general
                    .into_iter()
                    .chain(seasons.into_iter().flat_map(of_season))
                    .map(Real::Summary),
            );
        }
        reals
    }

    /// As it is pretrained.
    pub(crate) fn spec(self) -> Spec {
        let stretches = std::array::from_fn(|index| Some(RECENT + 1 + (index + 1) * STRETCH));
        let Architecture { hidden, layers, .. } = self.architecture();
        plain_spec(lags(stretches), self.reals([1; 2]).len(), [layers, hidden], Guards::USUAL)
    }

    /// Moves its weights into `weights`, which are of a network `to` of the same architecture, with
    /// these `reals`. No other input then has any effect: embeddings are zero, and the rest get zeros.
    pub(crate) fn transplant(
        self,
        seasons: [usize; 2],
        to: &Spec,
        reals: &[Real],
        weights: &mut [f32],
    ) {
        let own = self.weights();
        let (from, width, inputs) = (self.spec(), GATES * to.hidden, to.hidden + 1);
        let upper = |spec: &Spec| spec.layer_range(0).end..spec.head_range().end;
        weights[..(inputs + to.lags.len() + to.reals) * width].fill(0.0);
        weights[..inputs * width].copy_from_slice(&own[..inputs * width]);
        weights[upper(to)].copy_from_slice(&own[upper(&from)]);

        let of_lag = |lag: Option<usize>| to.lags.binary_search(&lag?).ok();
        let of_real = |real| Some(to.lags.len() + reals.iter().position(|&other| other == real)?);
        let places = roles(centres(seasons, usize::MAX))
            .map(of_lag)
            .chain(self.reals(seasons).into_iter().map(of_real));
        for (input, place) in places.enumerate() {
            let Some(place) = place else { continue };
            let row = weights[(inputs + place) * width..][..width].iter_mut();
            row.zip(&own[(inputs + input) * width..]).for_each(|(sum, weight)| *sum += weight);
            if input < from.lags.len() {
                weights[to.linear_range().start + place] += own[from.linear_range().start + input];
            }
        }
    }
}

fn plain_spec(
    lags: Vec<usize>,
    reals: usize,
    [layers, hidden]: [usize; 2],
    guards: Guards,
) -> Spec {
    let (likelihood, loss_weights) = (Likelihood::Gaussian, LossWeights::USUAL);
    Spec {
        lags,
        reals,
        embeddings: Vec::new(),
        layers,
        hidden,
        dropout: 0.0,
        likelihood,
        loss_weights,
        guards,
    }
}

/// The pretrained member as one model has it. The model stores its weights too.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Pretrained {
    seasons: [usize; 2],
    lags: Vec<usize>,
    reals: Vec<Real>,
    context_length: usize,
    warmup: usize,
    num_layers: usize,
    hidden_size: usize,
}

impl Pretrained {
    /// With no lag beyond `longest`.
    pub(crate) fn new(seasons: [usize; 2], longest: usize) -> Self {
        let Architecture { hidden, layers, .. } = Shipped::Member.architecture();
        Self {
            seasons,
            lags: lags(centres(seasons, longest)),
            reals: Shipped::Member.reals(seasons),
            context_length: (2 * seasons[0]).clamp(24, 200),
            warmup: 48,
            num_layers: layers,
            hidden_size: hidden,
        }
    }

    pub(crate) fn windows<'a>(&'a self, inputs: &'a Inputs, horizon: usize) -> WindowSpec<'a> {
        WindowSpec {
            inputs,
            reals: &self.reals,
            covariates: &[],
            lags: &self.lags,
            context_length: self.context_length,
            warmup: self.warmup,
            burn_in: 0,
            horizon,
            seasons: self.seasons,
            scaling: Scaling::Standard,
            likelihood: Likelihood::Gaussian,
        }
    }

    pub(crate) fn spec(&self, guards: Guards) -> Spec {
        plain_spec(self.lags.clone(), self.reals.len(), [self.num_layers, self.hidden_size], guards)
    }

    /// Those that ship, in the order of its `spec`.
    pub(crate) fn weights(&self) -> Vec<f32> {
        let spec = self.spec(Guards::USUAL);
        let mut weights = vec![0.0; spec.num_weights()];
        Shipped::Member.transplant(self.seasons, &spec, &self.reals, &mut weights);
        weights
    }
}
