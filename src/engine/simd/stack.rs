//! All layers of one tile, stepped forward where no gradient follows.

use super::cell;
use super::integers::Rounded;
use super::lanes::Lanes;
use super::matmul::Offsets;
use super::network::Network;
use crate::engine::likelihood::MAX_OUTPUTS;
use crate::engine::spec::GATES;

pub(super) struct Stack<'a> {
    network: &'a Network,
    /// `[layers, hidden]` states from the top down, and then the inputs. So each layer's state is followed by
    /// what it reads, and nothing is copied.
    values: Vec<Lanes>,
    /// `[layers, hidden]`, from the top down.
    cells: Vec<Lanes>,
    gates: Vec<Lanes>,
    rounded: Rounded,
}

impl<'a> Stack<'a> {
    pub(super) fn new(network: &'a Network) -> Self {
        let (spec, zeros) = (&network.spec, |len| vec![Lanes::ZERO; len]);
        Self {
            network,
            values: zeros(spec.layers * spec.hidden + spec.layer_inputs(0)),
            cells: zeros(spec.layers * spec.hidden),
            gates: zeros(GATES * spec.hidden),
            rounded: Rounded::default(),
        }
    }

    /// The first layer's, for the next step.
    pub(super) fn inputs(&mut self) -> &mut [Lanes] {
        &mut self.values[self.cells.len()..]
    }

    /// All states, and all cells.
    pub(super) fn memory(&mut self) -> [&mut [Lanes]; 2] {
        [&mut self.values[..self.cells.len()], &mut self.cells]
    }

    /// Takes a step with the first so many `inputs`, in `floats` or as fast as it can. `offsets` stand for the first
    /// layer's bias and its other inputs.
    pub(super) fn advance(&mut self, (inputs, offsets): (usize, Offsets), floats: bool) {
        let Self { network, values, cells, gates, rounded } = self;
        let hidden = network.spec.hidden;
        for (layer, (place, cell)) in cells.chunks_exact_mut(hidden).enumerate().rev().enumerate() {
            let weights = network.frozen(layer);
            let (inputs, offsets) = if layer == 0 {
                (inputs, offsets)
            } else {
                (hidden, Offsets::Shared(&weights.bias))
            };
            let x = &mut values[place * hidden..][..hidden + inputs];
            weights.multiply((x, (!floats).then_some(rounded)), offsets, gates);
            cell::advance(network.set, gates, cell, x);
        }
    }

    /// The distribution after the last step, in which so many `lags` were given.
    pub(super) fn outputs(&self, lags: usize) -> [Lanes; MAX_OUTPUTS] {
        self.network.head().forward(&self.values, &self.values[self.cells.len()..][..lags])
    }
}
