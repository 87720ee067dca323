//! Draws sample paths.
//!
//! Up to `LANES` series are encoded side by side, once, up to their first draw. Their paths then fill tiles without gaps,
//! and multiply only their own draws: what the past and the reals add is shared.

use rayon::prelude::*;

use super::draws::Paths;
use super::instruction_set::{InstructionSet, dispatch};
use super::lanes::{LANES, Lanes, Simd, Vector, zeroed};
use super::matmul::Offsets;
use super::network::{Network, TileInputs};
use super::stack::Stack;
use crate::engine::batch::{Batch, Shape, UNBOUNDED, Window};
use crate::engine::likelihood::MAX_OUTPUTS;
use crate::engine::spec::GATES;

/// Integers move a draw by a few 1e-4 of its window's scale. That would show in a forecast whose sigma is
/// less than this share of it, so such a one is drawn in floats.
const LEAST_ROUNDED_SIGMA: f32 = 0.015;

/// A thread takes no more tiles at once, so that none is left alone with many at a batch's end.
const MOST_TILES_PER_TASK: usize = 4;
/// What known lags add to a step's mean, and the lowest and highest value as which its draw is fed back.
const STEP_PARTS: usize = 3;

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

    fn of(&self, series: usize) -> &[f32] {
        &self.values[series * self.len..][..self.len]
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
                for (path, &shared) in paths.iter_mut().zip(&self.of(owner)[first..]) {
                    path.store(path.load(simd) + simd.splat(shared).and(mask));
                }
            }
        });
    }
}

/// What all paths of a series have in common.
struct Encoded {
    /// The stack's memory after the horizon's first step.
    memory: [BySeries; 2],
    /// `[MAX_OUTPUTS]`: that step's distribution.
    first_outputs: BySeries,
    /// `[horizon - 1, GATES * hidden]`: what the bias and the known inputs add to the first layer's gates.
    gates: BySeries,
    /// `[horizon, STEP_PARTS]`. The first step's mean is whole without its part.
    steps: BySeries,
}

impl Encoded {
    fn is_narrow(&self, series: usize) -> bool {
        // The softplus of so low an output is its exponential.
        self.first_outputs.of(series)[1].exp() < LEAST_ROUNDED_SIGMA
    }
}

/// In floats, since all paths would share a rounding error.
fn encode(network: &Network, shape: Shape, windows: &[Window]) -> Encoded {
    let (spec, bias) = (&network.spec, &network.frozen(0).bias);
    let mut inputs = TileInputs::default();
    inputs.load(network, shape, windows);
    let mut stack = Stack::new(network);
    for t in 0..=shape.warmup {
        inputs.gather(spec, shape, t, stack.inputs());
        stack.advance((spec.layer_inputs(0), Offsets::Shared(bias)), true);
    }
    let first_outputs = stack.outputs(spec.lags.len());

    // The lags that reach into the horizon are zero here.
    let mut gates = vec![Lanes::ZERO; (shape.horizon - 1) * bias.len()];
    let mut steps = vec![[Lanes::ZERO; STEP_PARTS]; shape.horizon];
    let later = gates.chunks_exact_mut(bias.len()).zip(&mut steps[1..]);
    for (t, (gates, [mean, ..])) in (shape.warmup + 1..).zip(later) {
        inputs.gather(spec, shape, t, stack.inputs());
        network.frozen(0).floats.multiply_from(spec.hidden, stack.inputs(), gates, &[]);
        Offsets::Shared(bias).add_to(network.set, gates);
        *mean = network.head().linear_term(stack.inputs());
    }
    for (lane, window) in windows.iter().enumerate() {
        for (ahead, [_, low, high]) in steps.iter_mut().enumerate() {
            [low.0[lane], high.0[lane]] =
                UNBOUNDED.map(|end| window.as_input(ahead, end, spec.guards.input_limit));
        }
    }
    let apart = |lanes: &[Lanes]| BySeries::new(lanes, windows.len());
    Encoded {
        memory: stack.memory().map(|own| apart(own)),
        first_outputs: apart(&first_outputs),
        gates: apart(&gates),
        steps: apart(steps.as_flattened()),
    }
}

/// Draws the paths from number `first` on, counted across `windows`, into `out`: `[lanes, horizon]`.
/// It draws either those that need `floats` or the rest, so no series depends on another.
fn roll_out(
    (network, stack): (&Network, &mut Stack),
    (encoded, floats): (&Encoded, bool),
    windows: &[Window],
    (first, paths): (usize, usize),
    out: &mut [f32],
) {
    let (spec, set, horizon) = (&network.spec, network.set, encoded.steps.len / STEP_PARTS);
    let owners: [usize; LANES] =
        std::array::from_fn(|lane| ((first + lane) / paths).min(windows.len() - 1));
    let is_wanted =
        owners.map(|owner| floats == (set.integers.is_none() || encoded.is_narrow(owner)));
    if !is_wanted.contains(&true) {
        return;
    }
    for (own, shared) in stack.memory().into_iter().zip(&encoded.memory) {
        own.fill(Lanes::ZERO);
        shared.add_to(set, &owners, 0, own);
    }
    let owned = owners.map(|owner| &windows[owner]);
    let paths = Paths {
        keys: [0, 1].map(|word| owned.map(|window| window.key.0[word])),
        numbers: std::array::from_fn(|lane| ((first + lane) % paths) as u32),
        scales: Lanes(owned.map(|window| window.scale)),
    };

    let (mut steps, mut outputs) =
        (vec![[Lanes::ZERO; STEP_PARTS]; horizon], [Lanes::ZERO; MAX_OUTPUTS]);
    encoded.steps.add_to(set, &owners, 0, steps.as_flattened_mut());
    encoded.first_outputs.add_to(set, &owners, 0, &mut outputs);
    let (mut drawn, mut by_lane, width) =
        (vec![Lanes::ZERO; horizon], Vec::new(), GATES * spec.hidden);
    for ahead in 0..horizon {
        if let Some(later) = ahead.checked_sub(1) {
            let own_lags = &spec.lags[..spec.lags.partition_point(|&lag| lag <= ahead)];
            dispatch!(set, simd => {
                for (input, lag) in stack.inputs().iter_mut().zip(own_lags) {
                    let [_, low, high] = &steps[ahead - lag];
                    input.store(drawn[ahead - lag].load(simd).clamp(low.load(simd), high.load(simd)));
                }
            });
            let offsets = if owners[0] == owners[LANES - 1] {
                Offsets::Shared(&encoded.gates.of(owners[0])[later * width..])
            } else {
                zeroed(&mut by_lane, width);
                encoded.gates.add_to(set, &owners, later * width, &mut by_lane);
                Offsets::ByLane(&by_lane)
            };
            stack.advance((own_lags.len(), offsets), floats);
            outputs = stack.outputs(own_lags.len());
            let [known, ..] = &steps[ahead];
            dispatch!(set, simd => outputs[0].store(outputs[0].load(simd) + known.load(simd)));
        }
        drawn[ahead] = paths.draw(set, spec.likelihood, spec.guards, &outputs, ahead);
    }
    for (lane, path) in
        (0..LANES).zip(out.chunks_exact_mut(horizon)).filter(|(lane, _)| is_wanted[*lane])
    {
        path.iter_mut().zip(&drawn).for_each(|(value, drawn)| *value = drawn.0[lane]);
    }
}

/// `out` is `[windows, paths, horizon]`.
pub(super) fn sample(network: &Network, batch: &Batch, paths: usize, out: &mut [f32]) {
    let tile = LANES * batch.shape.horizon;
    let groups = batch.windows.par_chunks(LANES).zip(out.par_chunks_mut(tile * paths));
    groups.for_each(|(windows, out)| {
        let encoded = encode(network, batch.shape, windows);
        out.par_chunks_mut(tile).enumerate().with_max_len(MOST_TILES_PER_TASK).for_each_init(
            || Stack::new(network),
            |stack, (index, out)| {
                for floats in [false, true] {
                    let place = (index * LANES, paths);
                    roll_out((network, stack), (&encoded, floats), windows, place, out);
                }
            },
        );
    });
}
