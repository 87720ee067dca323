//! Draws sample paths.
//!
//! Up to `LANES` series are encoded side by side, once. Their paths then fill tiles without gaps,
//! and multiply only their own draws: what the past and the reals add is shared.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16, u32x16};
use rayon::prelude::*;

use super::cell;
use super::lanes::{InstructionSet, LANES, Lanes};
use super::matmul::padded;
use super::network::{Network, TileInputs};
use crate::batch::{INPUT_LIMIT, Shape, Window};
use crate::spec::GATES;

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
            gates: vec![Lanes::ZERO; padded(GATES * spec.hidden)],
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
                network.layers[index].forward.multiply(&layer.x, &mut self.gates);
            }
            cell::advance(network.set, &mut self.gates, &mut layer.cell, &mut layer.x);
        }
    }
}

/// What all paths of a series have in common, with series in the lanes.
struct Encoded {
    /// After the warm-up.
    stack: Stack,
    /// `[horizon, padded(GATES * hidden)]`: what known inputs add to the first layer's gates.
    gates: Vec<Lanes>,
    /// `[horizon]`: what known lags add to the mean.
    means: Vec<Lanes>,
}

fn encode(network: &Network, shape: Shape, windows: &[Window]) -> Encoded {
    let (spec, first_layer) = (&network.spec, &network.layers[0].forward);
    let mut inputs = TileInputs::default();
    inputs.load(network, shape, windows);
    let mut stack = Stack::new(network);
    for t in 0..shape.warmup {
        inputs.gather(spec, shape, t, &mut stack.layers[0].x[spec.hidden + 1..]);
        first_layer.multiply(&stack.layers[0].x, &mut stack.gates);
        stack.advance(network);
    }

    // The state and the bias stay zero here, and so do the lags that reach into the horizon.
    let mut known = vec![Lanes::ZERO; spec.layer_depth(0)];
    let mut gates = vec![Lanes::ZERO; shape.horizon * stack.gates.len()];
    let mut means = Vec::with_capacity(shape.horizon);
    for (t, gates) in (shape.warmup..).zip(gates.chunks_exact_mut(stack.gates.len())) {
        inputs.gather(spec, shape, t, &mut known[spec.hidden + 1..]);
        first_layer.multiply(&known, gates);
        means.push(network.head().linear_term(&known[spec.hidden + 1..]));
    }
    Encoded { stack, gates, means }
}

/// Adds to each lane of `paths` the lane of `series` that it belongs to. `owners` ascends.
fn add_shared(set: InstructionSet, owners: &[u32; LANES], series: &[Lanes], paths: &mut [Lanes]) {
    dispatch!(set.level, simd => {
        let zero = f32x16::splat(simd, 0.0);
        for owner in owners[0]..=owners[LANES - 1] {
            let owned = u32x16::load_array_ref(simd, owners).simd_eq(owner);
            for (path, series) in paths.iter_mut().zip(series) {
                let shared = f32x16::splat(simd, series.0[owner as usize % LANES]);
                path.store(path.load(simd) + owned.select(shared, zero));
            }
        }
    });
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
        (&network.spec, network.set, network.head(), encoded.means.len());
    let hidden = spec.hidden;
    let owners: [u32; LANES] =
        std::array::from_fn(|lane| ((first + lane) / paths).min(windows.len() - 1) as u32);
    let mut stack = Stack::new(network);
    for (layer, shared) in stack.layers.iter_mut().zip(&encoded.stack.layers) {
        add_shared(set, &owners, &shared.x[..hidden], &mut layer.x);
        add_shared(set, &owners, &shared.cell, &mut layer.cell);
    }
    let numbers: [usize; LANES] = std::array::from_fn(|lane| (first + lane) % paths);

    let mut drawn = vec![Lanes::ZERO; horizon];
    for (ahead, shared_gates) in encoded.gates.chunks_exact(stack.gates.len()).enumerate() {
        let own_lags = &spec.lags[..spec.lags.partition_point(|&lag| lag <= ahead)];
        let own_inputs = hidden + 1..hidden + 1 + own_lags.len();
        for (input, lag) in stack.layers[0].x[own_inputs.clone()].iter_mut().zip(own_lags) {
            *input = drawn[ahead - lag];
        }
        network.layers[0].forward.multiply(&stack.layers[0].x[..own_inputs.end], &mut stack.gates);
        add_shared(set, &owners, shared_gates, &mut stack.gates);
        stack.advance(network);

        let mut outputs =
            head.forward(&stack.layers[spec.layers - 1].x, &stack.layers[0].x[own_inputs]);
        add_shared(set, &owners, &encoded.means[ahead..=ahead], &mut outputs);
        for (lane, path) in out.chunks_exact_mut(horizon).enumerate() {
            let window = &windows[owners[lane] as usize];
            let noise = window.key.noise(numbers[lane], ahead);
            path[ahead] = spec.likelihood.draw(
                std::array::from_fn(|output| outputs[output].0[lane]),
                window.scale,
                noise,
            );
            drawn[ahead].0[lane] = path[ahead].max(window.floor).clamp(-INPUT_LIMIT, INPUT_LIMIT);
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
