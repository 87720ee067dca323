//! All layers of one tile, stepped forward where no gradient follows.

use super::cell;
use super::integers::{self, Pairs, Rounded};
use super::lanes::Lanes;
use super::network::Network;
use crate::engine::likelihood::MAX_OUTPUTS;
use crate::engine::spec::GATES;

struct LayerState {
    /// `[depth]`: the state, a one, and the inputs.
    x: Vec<Lanes>,
    cell: Vec<Lanes>,
}

pub(super) struct Stack<'a> {
    network: &'a Network,
    /// Without them, states are multiplied as floats.
    rounded: Option<&'a [Rounded]>,
    layers: Vec<LayerState>,
    /// `[layers, hidden / 2]`: the states as integers.
    pairs: Vec<Pairs>,
    gates: Vec<Lanes>,
}

impl<'a> Stack<'a> {
    pub(super) fn new(network: &'a Network, rounded: Option<&'a [Rounded]>) -> Self {
        let spec = &network.spec;
        let layer = |layer| {
            let mut x = vec![Lanes::ZERO; spec.layer_depth(layer)];
            x[spec.hidden] = Lanes::ONE;
            LayerState { x, cell: vec![Lanes::ZERO; spec.hidden] }
        };
        Self {
            network,
            rounded,
            layers: (0..spec.layers).map(layer).collect(),
            pairs: vec![Pairs::default(); spec.layers * spec.hidden.div_ceil(2)],
            gates: vec![Lanes::ZERO; GATES * spec.hidden],
        }
    }

    /// The first layer's, for the next step.
    pub(super) fn inputs(&mut self) -> &mut [Lanes] {
        &mut self.layers[0].x[self.network.spec.hidden + 1..]
    }

    /// `[layers, 2, hidden]`: each state and cell.
    pub(super) fn states(&self) -> Vec<Lanes> {
        let parts =
            self.layers.iter().flat_map(|layer| [&layer.x[..layer.cell.len()], &layer.cell]);
        parts.flatten().copied().collect()
    }

    /// Clears each part of the `states`, and shows it to `add` with its place among them.
    pub(super) fn set_states(&mut self, add: impl Fn(usize, &mut [Lanes])) {
        let hidden = self.network.spec.hidden;
        let layers = self.layers.iter_mut().zip(self.pairs.chunks_mut(hidden.div_ceil(2)));
        for (index, (layer, pairs)) in layers.enumerate() {
            for (place, part) in (2 * index..).zip([&mut layer.x[..hidden], &mut layer.cell]) {
                part.fill(Lanes::ZERO);
                add(place * hidden, part);
            }
            layer.x[hidden] = Lanes::ONE;
            integers::pair(self.network.set, &layer.x[..hidden], pairs);
        }
    }

    /// Takes a step with the first so many `inputs`. The caller may `add` to the first layer's gates.
    pub(super) fn advance(&mut self, inputs: usize, add: impl Fn(&mut [Lanes])) {
        let Self { network, rounded, layers, pairs, gates } = self;
        let (hidden, half) = (network.spec.hidden, network.spec.hidden.div_ceil(2));
        for index in 0..layers.len() {
            let (below, rest) = layers.split_at_mut(index);
            let (below, LayerState { x, cell }) = (below.last(), &mut rest[0]);
            let (floats, mut end) = (&network.layers[index].forward, hidden + 1);
            match (below, *rounded) {
                (None, _) => end += inputs,
                // An integer can't be NaN, so the one passes that on.
                (Some(below), Some(_)) => x[hidden].0 = below.x[0].0.map(|state| 1.0 + 0.0 * state),
                (Some(below), None) => {
                    x[end..].copy_from_slice(&below.x[..hidden]);
                    end += hidden;
                }
            }
            if let Some(rounded) = rounded {
                floats.multiply_from(hidden, &x[hidden..end], gates, &[]);
                rounded[index]
                    .add_product(&pairs[index.saturating_sub(1) * half..(index + 1) * half], gates);
            } else {
                floats.multiply(&x[..end], gates, &[]);
            }
            if index == 0 {
                add(gates);
            }
            cell::advance(network.set, gates, cell, x);
            integers::pair(network.set, &x[..hidden], &mut pairs[index * half..]);
        }
    }

    /// The distribution after the last step, in which so many `lags` were given.
    pub(super) fn outputs(&self, lags: usize) -> [Lanes; MAX_OUTPUTS] {
        let lagged = &self.layers[0].x[self.network.spec.hidden + 1..][..lags];
        self.network.head().forward(&self.layers[self.layers.len() - 1].x, lagged)
    }
}
