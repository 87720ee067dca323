//! Draws sample paths.
//!
//! Up to `LANES` series are encoded side by side, once, up to their first draw. Their paths then fill tiles without gaps,
//! and multiply only their own draws: what the past and the reals add is shared.

use rayon::prelude::*;

use super::draws::Paths;
use super::instruction_set::{InstructionSet, dispatch};
use super::integers::Rounded;
use super::lanes::{LANES, Lanes, Simd, Vector};
use super::network::{Network, TileInputs};
use super::stack::Stack;
use crate::engine::batch::{Batch, Shape, Window};
use crate::engine::likelihood::MAX_OUTPUTS;
use crate::engine::spec::GATES;

/// Integers move a draw by up to 1e-4 of its window's scale. That would show in a forecast whose sigma is
/// less than this share of it, so such a one is drawn in floats.
const LEAST_ROUNDED_SIGMA: f32 = 0.015;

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
    /// `[layers, 2, hidden]`: the state and the cell after the horizon's first step.
    states: BySeries,
    /// `[MAX_OUTPUTS]`: that step's distribution.
    first_outputs: BySeries,
    /// `[horizon - 1, GATES * hidden]`: what known inputs add to the first layer's gates.
    gates: BySeries,
    /// `[horizon - 1]`: what known lags add to the mean.
    means: BySeries,
}

impl Encoded {
    fn is_narrow(&self, series: usize) -> bool {
        // The softplus of so low an output is its exponential.
        self.first_outputs.values[series * MAX_OUTPUTS + 1].exp() < LEAST_ROUNDED_SIGMA
    }
}

/// In floats, since all paths would share a rounding error.
fn encode(network: &Network, shape: Shape, windows: &[Window]) -> Encoded {
    let spec = &network.spec;
    let mut inputs = TileInputs::default();
    inputs.load(network, shape, windows);
    let mut stack = Stack::new(network);
    for t in 0..=shape.warmup {
        inputs.gather(spec, shape, t, stack.inputs());
        stack.advance(spec.layer_depth(0) - spec.hidden - 1, |layer, x, gates| {
            network.in_floats(layer).multiply(x, gates, &[])
        });
    }
    let first_outputs = stack.outputs(spec.lags.len());

    // The lags that reach into the horizon are zero here.
    let (mut known, width) = (stack.inputs().to_vec(), GATES * spec.hidden);
    let mut gates = vec![Lanes::ZERO; (shape.horizon - 1) * width];
    let mut means = Vec::with_capacity(shape.horizon);
    for (t, gates) in (shape.warmup + 1..).zip(gates.chunks_exact_mut(width)) {
        inputs.gather(spec, shape, t, &mut known);
        network.in_floats(0).multiply_from(spec.hidden + 1, &known, gates, &[]);
        means.push(network.head().linear_term(&known));
    }
    let [states, first_outputs, gates, means] =
        [&stack.states()[..], &first_outputs, &gates, &means]
            .map(|own| BySeries::new(own, windows.len()));
    Encoded { states, first_outputs, gates, means }
}

/// Draws the paths from number `first` on, counted across `windows`, into `out`: `[lanes, horizon]`.
/// It draws either those that need `floats` or the rest, so no series depends on another.
fn roll_out(
    (network, stack, spare): (&Network, &mut Stack, &mut Rounded),
    (encoded, floats): (&Encoded, bool),
    windows: &[Window],
    (first, paths): (usize, usize),
    out: &mut [f32],
) {
    let (spec, set, horizon) = (&network.spec, network.set, encoded.means.len + 1);
    let owners: [usize; LANES] =
        std::array::from_fn(|lane| ((first + lane) / paths).min(windows.len() - 1));
    let is_wanted =
        owners.map(|owner| floats == (set.integers.is_none() || encoded.is_narrow(owner)));
    if !is_wanted.contains(&true) {
        return;
    }
    if horizon > 1 {
        stack.set_states(|first, states| encoded.states.add_to(set, &owners, first, states));
    }
    let owned = owners.map(|owner| &windows[owner]);
    let paths = Paths {
        keys: [0, 1].map(|word| owned.map(|window| window.key.0[word])),
        numbers: std::array::from_fn(|lane| ((first + lane) % paths) as u32),
        scales: Lanes(owned.map(|window| window.scale)),
    };

    let mut drawn = vec![Lanes::ZERO; horizon];
    let mut outputs = [Lanes::ZERO; MAX_OUTPUTS];
    encoded.first_outputs.add_to(set, &owners, 0, &mut outputs);
    for ahead in 0..horizon {
        if let Some(later) = ahead.checked_sub(1) {
            let own_lags = &spec.lags[..spec.lags.partition_point(|&lag| lag <= ahead)];
            for (input, lag) in stack.inputs().iter_mut().zip(own_lags) {
                *input = drawn[ahead - lag];
            }
            stack.advance(own_lags.len(), |layer, x, gates| {
                if floats {
                    network.in_floats(layer).multiply(x, gates, &[]);
                } else {
                    network.layers[layer].forward.multiply((x, spare), gates, &[]);
                }
                if layer == 0 {
                    encoded.gates.add_to(set, &owners, later * gates.len(), gates);
                }
            });
            outputs = stack.outputs(own_lags.len());
            encoded.means.add_to(set, &owners, later, &mut outputs[..1]);
        }
        let values = paths.draw(set, spec.likelihood, spec.guards, &outputs, ahead).0;
        for (lane, path) in out.chunks_exact_mut(horizon).enumerate() {
            if is_wanted[lane] {
                path[ahead] = values[lane];
            }
        }
        for ((input, value), window) in drawn[ahead].0.iter_mut().zip(values).zip(owned) {
            *input = window.as_input(ahead, value, spec.guards.input_limit);
        }
    }
}

/// `out` is `[windows, paths, horizon]`.
pub(super) fn sample(network: &Network, batch: &Batch, paths: usize, out: &mut [f32]) {
    let tile = LANES * batch.shape.horizon;
    let groups = batch.windows.par_chunks(LANES).zip(out.par_chunks_mut(tile * paths));
    groups.for_each(|(windows, out)| {
        let encoded = encode(network, batch.shape, windows);
        out.par_chunks_mut(tile).enumerate().for_each_init(
            || (Stack::new(network), Rounded::default()),
            |(stack, spare), (index, out)| {
                for floats in [false, true] {
                    let place = (index * LANES, paths);
                    roll_out((network, stack, spare), (&encoded, floats), windows, place, out);
                }
            },
        );
    });
}
