//! The changes that a search tries, one at a time and then together.

use crate::engine::likelihood::Likelihood;
use crate::model::{ModelConfig, is_count};
use crate::network::Scaling;
use crate::panel::{Panel, Role};
use crate::train::TrainerConfig;
use crate::transform::Outliers;

/// With more covariates than this, only the first are tried without.
const MOST_DROPPED: usize = 4;

/// What a trial trains with.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Candidate {
    /// The model's settings.
    pub model: ModelConfig,
    /// The trainer's settings.
    pub trainer: TrainerConfig,
    /// The covariates that it goes without.
    pub without: Vec<String>,
}

#[derive(Clone)]
pub(super) enum Move {
    Likelihood(Likelihood),
    Scaling(Scaling),
    Outliers(Outliers),
    Context(usize),
    HiddenSize(usize),
    Layers(usize),
    Dropout(f64),
    BatchesPerEpoch(usize),
    LearningRate(f64),
    Members(usize),
    Without(String),
}

impl Move {
    /// Those that most often help come first. `resolved` is `start`'s model as the data filled it in.
    pub(super) fn all(start: &Candidate, resolved: &ModelConfig, panel: &Panel) -> Vec<Self> {
        let (context, hidden) = (resolved.context_length.unwrap_or(1), resolved.hidden_size);
        let (batches, rate) = (start.trainer.num_batches_per_epoch, start.trainer.learning_rate);
        let mut moves = vec![
            Self::BatchesPerEpoch(2 * batches),
            Self::Likelihood(Likelihood::StudentT),
            Self::Context(2 * context),
            Self::Scaling(Scaling::Mean),
            Self::HiddenSize(2 * hidden),
        ];
        if panel.series().iter().flat_map(|series| series.values()).all(|&value| is_count(value)) {
            moves.push(Self::Likelihood(Likelihood::NegativeBinomial));
        }
        moves.extend(droppable(panel).into_iter().take(MOST_DROPPED).map(Self::Without));
        moves.extend([
            Self::LearningRate(2.0 * rate),
            Self::Context(context.div_ceil(2)),
            Self::BatchesPerEpoch(4 * batches),
            Self::BatchesPerEpoch(batches.div_ceil(2)),
            Self::Dropout(0.2),
            Self::Outliers(Outliers::Keep),
            Self::HiddenSize(hidden.div_ceil(2)),
            Self::LearningRate(rate / 2.0),
            Self::Likelihood(Likelihood::Gaussian),
            Self::Scaling(Scaling::Standard),
            Self::Layers(1),
            Self::Context(4 * context),
            Self::Layers(3),
            Self::Dropout(0.0),
        ]);
        moves
    }

    pub(super) fn applied_to(&self, candidate: &Candidate) -> Candidate {
        let mut candidate = candidate.clone();
        let Candidate { model, trainer, without } = &mut candidate;
        match self.clone() {
            Self::Likelihood(likelihood) => model.likelihood = likelihood,
            Self::Scaling(scaling) => model.scaling = scaling,
            Self::Outliers(outliers) => model.outliers = outliers,
            Self::Context(steps) => model.context_length = Some(steps),
            Self::HiddenSize(units) => model.hidden_size = units,
            Self::Layers(layers) => model.num_layers = layers,
            Self::Dropout(rate) => model.dropout_rate = rate,
            Self::BatchesPerEpoch(batches) => trainer.num_batches_per_epoch = batches,
            Self::LearningRate(rate) => trainer.learning_rate = rate,
            Self::Members(members) => model.ensemble_size = Some(members),
            Self::Without(name) if without.contains(&name) => {}
            Self::Without(name) => without.push(name),
        }
        candidate
    }
}

/// The covariates that are inputs. One that is known ahead always stays, since without any, the
/// rows and the file that give the future would mean something else.
fn droppable(panel: &Panel) -> Vec<String> {
    let inputs =
        || panel.series()[0].covariates.iter().filter(|own| Role::INPUTS.contains(&own.role));
    let kept = inputs()
        .find(|own| own.role.is_known_ahead())
        .filter(|_| panel.series()[0].available().is_none());
    let others = inputs().filter(|own| kept.is_none_or(|kept| kept.name != own.name));
    let mut others: Vec<_> = others.collect();
    others.sort_by_key(|own| !own.role.is_dynamic());
    others.into_iter().map(|own| own.name.to_string()).collect()
}
