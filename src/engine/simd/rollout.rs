//! Draws sample paths.
//!
//! Up to `LANES` series are encoded side by side, once. Their paths then fill tiles without gaps,
//! and multiply only their own draws: what the past and the reals add is shared.

use rayon::prelude::*;

use super::cell;
use super::draws::Paths;
use super::instruction_set::{InstructionSet, dispatch};
use super::lanes::{LANES, Lanes, Simd, Vector};
use super::network::{Network, TileInputs};
use crate::engine::batch::{Shape, Window};
use crate::engine::spec::GATES;

struct LayerState {
    /// `[depth]`: the state, a one, and the inputs.
    x: Vec<Lanes>,
    cell: Vec<Lanes>,
}

/// All layers of one tile, between two steps.
struct Stack {
    layers: Vec<LayerState>,
    gates: Vec<Lanes>,
}

impl Stack {
    fn new(network: &Network) -> Self {
        let spec = &network.spec;
        let layer = |layer| {
            let mut x = vec![Lanes::ZERO; spec.layer_depth(layer)];
            x[spec.hidden] = Lanes::ONE;
            LayerState { x, cell: vec![Lanes::ZERO; spec.hidden] }
        };
        Self {
            layers: (0..spec.layers).map(layer).collect(),
            gates: vec![Lanes::ZERO; GATES * spec.hidden],
        }
    }

    /// Completes a step, given the first layer's `gates`.
    fn advance(&mut self, network: &Network) {
        let hidden = network.spec.hidden;
        for index in 0..self.layers.len() {
            let (below, rest) = self.layers.split_at_mut(index);
            let layer = &mut rest[0];
            if let Some(below) = below.last() {
                layer.x[hidden + 1..].copy_from_slice(&below.x[..hidden]);
                network.layers[index].forward.multiply(&layer.x, &mut self.gates, &[]);
            }
            cell::advance(network.set, &mut self.gates, &mut layer.cell, &mut layer.x);
        }
    }
}

/// Values of several series, each series' together. A tile of paths needs only one or two of them.
struct BySeries {
    /// `[series, len]`.
    values: Vec<f32>,
    len: usize,
}

impl BySeries {
    fn new(lanes: &[Lanes], series: usize) -> Self {
        let (mut values, len) = (vec![0.0; series * lanes.len()], lanes.len());
        for (place, lanes) in lanes.iter().enumerate() {
            for (own, &value) in values.chunks_exact_mut(len).zip(&lanes.0) {
                own[place] = value;
            }
        }
        Self { values, len }
    }

    /// Adds to each lane of `paths` the values, from `first` on, of its series. `owners` ascends.
    fn add_to(
        &self,
        set: InstructionSet,
        owners: &[usize; LANES],
        first: usize,
        paths: &mut [Lanes],
    ) {
        dispatch!(set, simd => {
            for owner in owners[0]..=owners[LANES - 1] {
                // A mask, and not a product with zero, so that one series' NaN stays its own.
                let mask = owners.map(|other| f32::from_bits(if other == owner { u32::MAX } else { 0 }));
                let mask = Lanes(mask).load(simd);
                for (path, &shared) in paths.iter_mut().zip(&self.values[owner * self.len + first..]) {
                    path.store(path.load(simd) + simd.splat(shared).and(mask));
                }
            }
        });
    }
}

/// What all paths of a series have in common.
struct Encoded {
    /// `[layers, 2, hidden]`: the state and the cell after the warm-up.
    states: BySeries,
    /// `[horizon, GATES * hidden]`: what known inputs add to the first layer's gates.
    gates: BySeries,
    /// `[horizon]`: what known lags add to the mean.
    means: BySeries,
}

fn encode(network: &Network, shape: Shape, windows: &[Window]) -> Encoded {
    let (spec, first_layer) = (&network.spec, &network.layers[0].forward);
    let mut inputs = TileInputs::default();
    inputs.load(network, shape, windows);
    let mut stack = Stack::new(network);
    for t in 0..shape.warmup {
        inputs.gather(spec, shape, t, &mut stack.layers[0].x[spec.hidden + 1..]);
        first_layer.multiply(&stack.layers[0].x, &mut stack.gates, &[]);
        stack.advance(network);
    }

    // The state and the bias stay zero here, and so do the lags that reach into the horizon.
    let mut known = vec![Lanes::ZERO; spec.layer_depth(0)];
    let mut gates = vec![Lanes::ZERO; shape.horizon * stack.gates.len()];
    let mut means = Vec::with_capacity(shape.horizon);
    for (t, gates) in (shape.warmup..).zip(gates.chunks_exact_mut(stack.gates.len())) {
        inputs.gather(spec, shape, t, &mut known[spec.hidden + 1..]);
        first_layer.multiply(&known, gates, &[]);
        means.push(network.head().linear_term(&known[spec.hidden + 1..]));
    }
    let states = stack.layers.iter().flat_map(|layer| [&layer.x[..spec.hidden], &layer.cell]);
    let states = states.collect::<Vec<_>>().concat();
    let [states, gates, means] =
        [states, gates, means].map(|own| BySeries::new(&own, windows.len()));
    Encoded { states, gates, means }
}

/// Draws the paths from number `first` on, counted across `windows`, into `out`: `[lanes, horizon]`.
fn roll_out(
    network: &Network,
    encoded: &Encoded,
    windows: &[Window],
    (first, paths): (usize, usize),
    out: &mut [f32],
) {
    let (spec, set, head, horizon) =
        (&network.spec, network.set, network.head(), encoded.means.len);
    let hidden = spec.hidden;
    let owners: [usize; LANES] =
        std::array::from_fn(|lane| ((first + lane) / paths).min(windows.len() - 1));
    let mut stack = Stack::new(network);
    for (index, layer) in stack.layers.iter_mut().enumerate() {
        encoded.states.add_to(set, &owners, 2 * index * hidden, &mut layer.x[..hidden]);
        encoded.states.add_to(set, &owners, (2 * index + 1) * hidden, &mut layer.cell);
    }
    let owned = owners.map(|owner| &windows[owner]);
    let paths = Paths {
        keys: [0, 1].map(|word| owned.map(|window| window.key.0[word])),
        numbers: std::array::from_fn(|lane| ((first + lane) % paths) as u32),
        scales: Lanes(owned.map(|window| window.scale)),
    };

    let mut drawn = vec![Lanes::ZERO; horizon];
    for ahead in 0..horizon {
        let own_lags = &spec.lags[..spec.lags.partition_point(|&lag| lag <= ahead)];
        let own_inputs = hidden + 1..hidden + 1 + own_lags.len();
        for (input, lag) in stack.layers[0].x[own_inputs.clone()].iter_mut().zip(own_lags) {
            *input = drawn[ahead - lag];
        }
        network.layers[0].forward.multiply(
            &stack.layers[0].x[..own_inputs.end],
            &mut stack.gates,
            &[],
        );
        encoded.gates.add_to(set, &owners, ahead * GATES * hidden, &mut stack.gates);
        stack.advance(network);

        let mut outputs =
            head.forward(&stack.layers[spec.layers - 1].x, &stack.layers[0].x[own_inputs]);
        encoded.means.add_to(set, &owners, ahead, &mut outputs[..1]);
        let values = paths.draw(set, spec.likelihood, spec.guards, &outputs, ahead).0;
        for (path, value) in out.chunks_exact_mut(horizon).zip(values) {
            path[ahead] = value;
        }
        for ((input, value), window) in drawn[ahead].0.iter_mut().zip(values).zip(owned) {
            *input = window.as_input(ahead, value, spec.guards.input_limit);
        }
    }
}

/// `out` is `[windows, paths, horizon]`, for at most `LANES` windows.
pub(super) fn sample(
    network: &Network,
    shape: Shape,
    windows: &[Window],
    paths: usize,
    out: &mut [f32],
) {
    let encoded = encode(network, shape, windows);
    out.par_chunks_mut(LANES * shape.horizon).with_max_len(1).enumerate().for_each(
        |(tile, out)| {
            roll_out(network, &encoded, windows, (tile * LANES, paths), out);
        },
    );
}
