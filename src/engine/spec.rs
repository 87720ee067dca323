//! The network's sizes, and where each parameter lies in one flat buffer.

use std::ops::Range;

use crate::engine::likelihood::{Guards, Likelihood, LossWeights};
use crate::random::{Key, Purpose};

/// An LSTM's gates, in the order of their columns: input, forget, candidate, output.
pub(crate) const GATES: usize = 4;

/// One named, row-major tensor of the flat buffer.
#[derive(Clone, Debug)]
pub(crate) struct Parameter {
    pub(crate) name: String,
    pub(crate) shape: Vec<usize>,
    pub(crate) range: Range<usize>,
}

/// A table with a row of `size` inputs for each category.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Embedding {
    pub(crate) categories: usize,
    pub(crate) size: usize,
}

/// The settings of a network that decide which kernels run.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Architecture {
    pub(crate) hidden: usize,
    pub(crate) layers: usize,
    pub(crate) likelihood: Likelihood,
}

impl Default for Architecture {
    fn default() -> Self {
        Self { hidden: 40, layers: 2, likelihood: Likelihood::default() }
    }
}

/// Everything an engine needs to know about the network.
#[derive(Clone, Debug)]
pub struct Spec {
    /// Ascending.
    pub(crate) lags: Vec<usize>,
    /// The inputs of a step that follow its lags.
    pub(crate) reals: usize,
    /// Their rows follow the reals.
    pub(crate) embeddings: Vec<Embedding>,
    pub(crate) layers: usize,
    pub(crate) hidden: usize,
    /// Applies to the inputs of every layer but the first.
    pub(crate) dropout: f32,
    pub(crate) likelihood: Likelihood,
    pub(crate) loss_weights: LossWeights,
    pub(crate) guards: Guards,
}

impl Spec {
    pub(crate) fn architecture(&self) -> Architecture {
        Architecture { hidden: self.hidden, layers: self.layers, likelihood: self.likelihood }
    }

    /// The inputs of a step that come from embeddings.
    pub(crate) fn embedded(&self) -> usize {
        self.embeddings.iter().map(|embedding| embedding.size).sum()
    }

    pub(crate) fn layer_inputs(&self, layer: usize) -> usize {
        if layer == 0 { self.lags.len() + self.reals + self.embedded() } else { self.hidden }
    }

    /// A layer's parameters form one `[depth, GATES * hidden]` matrix, which multiplies the
    /// previous state, a one and the inputs, in that order.
    pub(crate) fn layer_depth(&self, layer: usize) -> usize {
        self.hidden + 1 + self.layer_inputs(layer)
    }

    pub(crate) fn layer_range(&self, layer: usize) -> Range<usize> {
        let size = |layer| self.layer_depth(layer) * GATES * self.hidden;
        let start = (0..layer).map(size).sum();
        start..start + size(layer)
    }

    /// The `[hidden + 1, outputs]` matrix that multiplies the top state and a one.
    pub(crate) fn head_range(&self) -> Range<usize> {
        let start = self.layer_range(self.layers - 1).end;
        start..start + (self.hidden + 1) * self.likelihood.outputs()
    }

    /// The weights that lead from the lags straight to the mean. Counts have none.
    pub(crate) fn linear_range(&self) -> Range<usize> {
        let start = self.head_range().end;
        start..start + if self.likelihood.facts().has_linear_term { self.lags.len() } else { 0 }
    }

    /// Each embedding with the place of its first weight.
    pub(crate) fn placed_embeddings(&self) -> impl Iterator<Item = (Embedding, usize)> {
        self.embeddings.iter().scan(self.linear_range().end, |next, &embedding| {
            Some((
                embedding,
                std::mem::replace(next, *next + embedding.categories * embedding.size),
            ))
        })
    }

    pub(crate) fn num_weights(&self) -> usize {
        let sizes = self.embeddings.iter().map(|embedding| embedding.categories * embedding.size);
        self.linear_range().end + sizes.sum::<usize>()
    }

    pub(crate) fn parameters(&self) -> Vec<Parameter> {
        let (hidden, gates) = (self.hidden, GATES * self.hidden);
        let layers = (0..self.layers).flat_map(|layer| {
            [
                (format!("lstm.{layer}.recurrent"), vec![hidden, gates]),
                (format!("lstm.{layer}.bias"), vec![gates]),
                (format!("lstm.{layer}.input"), vec![self.layer_inputs(layer), gates]),
            ]
        });
        let outputs = self.likelihood.outputs();
        let head = [
            ("head.weight".to_owned(), vec![hidden, outputs]),
            ("head.bias".to_owned(), vec![outputs]),
            ("head.lags".to_owned(), vec![self.linear_range().len()]),
        ];
        let embeddings = self.embeddings.iter().enumerate().map(|(index, embedding)| {
            (format!("embedding.{index}"), vec![embedding.categories, embedding.size])
        });
        let mut end = 0;
        let place = |(name, shape): (String, Vec<usize>)| {
            let start = end;
            end += shape.iter().product::<usize>();
            Parameter { name, shape, range: start..end }
        };
        layers
            .chain(head)
            .chain(embeddings)
            .map(place)
            .filter(|parameter| !parameter.range.is_empty())
            .collect()
    }

    /// Uniform within `1 / sqrt(hidden)`, but for the linear term and the embeddings, which start at zero.
    pub(crate) fn initial_weights(&self, seed: u64, member: usize) -> Vec<f32> {
        let key = Key::new(seed, Purpose::Weights).child(member as u64);
        let bound = (self.hidden as f64).sqrt().recip();
        let draw = |index| ((2.0 * key.uniform(index as u64) - 1.0) * bound) as f32;
        let mut weights: Vec<f32> = (0..self.num_weights()).map(draw).collect();
        weights[self.linear_range().start..].fill(0.0);
        weights
    }

    /// A unit is dropped when its 16-bit draw is below the first; the rest are multiplied by the second.
    pub(crate) fn dropout_rule(&self) -> (u32, f32) {
        ((self.dropout * 65_536.0) as u32, 1.0 / (1.0 - self.dropout))
    }
}
