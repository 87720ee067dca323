//! All layers of one tile, stepped forward where no gradient follows.

use super::cell;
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
    layers: Vec<LayerState>,
    gates: Vec<Lanes>,
}

impl<'a> Stack<'a> {
    pub(super) fn new(network: &'a Network) -> Self {
        let spec = &network.spec;
        let layer = |layer| {
            let mut x = vec![Lanes::ZERO; spec.layer_depth(layer)];
            x[spec.hidden] = Lanes::ONE;
            LayerState { x, cell: vec![Lanes::ZERO; spec.hidden] }
        };
        Self {
            network,
            layers: (0..spec.layers).map(layer).collect(),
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
        for (index, layer) in self.layers.iter_mut().enumerate() {
            for (place, part) in (2 * index..).zip([&mut layer.x[..hidden], &mut layer.cell]) {
                part.fill(Lanes::ZERO);
                add(place * hidden, part);
            }
        }
    }

    /// Takes a step with the first so many `inputs`. `multiply` is shown each layer's number and all that it
    /// reads, and writes its gates.
    pub(super) fn advance(
        &mut self,
        inputs: usize,
        mut multiply: impl FnMut(usize, &[Lanes], &mut [Lanes]),
    ) {
        let Self { network, layers, gates } = self;
        let hidden = network.spec.hidden;
        for index in 0..layers.len() {
            let (below, rest) = layers.split_at_mut(index);
            let LayerState { x, cell } = &mut rest[0];
            if let Some(below) = below.last() {
                x[hidden + 1..].copy_from_slice(&below.x[..hidden]);
            }
            let given = &x[..if index == 0 { hidden + 1 + inputs } else { x.len() }];
            multiply(index, given, gates);
            cell::advance(network.set, gates, cell, x);
        }
    }

    /// The distribution after the last step, in which so many `lags` were given.
    pub(super) fn outputs(&self, lags: usize) -> [Lanes; MAX_OUTPUTS] {
        let lagged = &self.layers[0].x[self.network.spec.hidden + 1..][..lags];
        self.network.head().forward(&self.layers[self.layers.len() - 1].x, lagged)
    }
}
