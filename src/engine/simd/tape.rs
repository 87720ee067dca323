//! The forward and backward pass over one tile. Each runs a layer through all its steps before
//! the next, so that one layer's weights stay in the cache.

use std::ops::Range;

use super::cell::{self, Recorded};
use super::integers::Rounded;
use super::lanes::{LANES, Lanes, zeroed};
use super::losses::losses;
use super::matmul::{STEPS_PER_PASS, WeightGradient};
use super::network::{Network, TileInputs, visit_embedded};
use crate::engine::LossSum;
use crate::engine::batch::{Shape, Window};
use crate::engine::likelihood::MAX_OUTPUTS;
use crate::engine::spec::GATES;

/// What a layer's forward pass keeps for its backward pass.
#[derive(Default)]
struct LayerTape {
    /// `[steps + 1, stride]`. A step's parts lie together, so that it can be fetched as a whole.
    /// It begins with the state before it, a one, and its inputs.
    steps: Vec<Lanes>,
    stride: usize,
    /// The cell before the step, and the tanh of the cell after it.
    cell: Range<usize>,
    squashed: Range<usize>,
    gates: Range<usize>,
    /// Empty without dropout.
    mask: Range<usize>,
}

impl LayerTape {
    fn reset(&mut self, steps: usize, depth: usize, hidden: usize, has_dropout: bool) {
        self.stride = 0;
        let lengths = [depth, hidden, hidden, GATES * hidden, if has_dropout { hidden } else { 0 }];
        [_, self.cell, self.squashed, self.gates, self.mask] = lengths.map(|len| {
            self.stride += len;
            self.stride - len..self.stride
        });
        // A weight gradient reads the inputs in whole squares.
        self.stride = self.stride.max(depth.next_multiple_of(LANES));
        // Nothing ever writes the first state and cell, so they stay zero.
        self.steps.resize((steps + 1) * self.stride, Lanes::ZERO);
        self.steps[hidden] = Lanes::ONE;
    }

    fn step(&self, t: usize) -> &[Lanes] {
        &self.steps[t * self.stride..][..self.stride]
    }
}

/// One thread's buffers, reused from update to update.
#[derive(Default)]
pub(super) struct Tape {
    inputs: TileInputs,
    layers: Vec<LayerTape>,
    /// `[horizon]`.
    d_outputs: Vec<[Lanes; MAX_OUTPUTS]>,
    /// `[steps, hidden]`: the gradient that the current layer's states get from above.
    d_states: Vec<Lanes>,
    /// `[steps, embedded]`.
    d_embedded: Vec<Lanes>,
    weight_gradient: WeightGradient,
    rounded: Rounded,
}

impl Tape {
    pub(super) fn forward(
        &mut self,
        network: &Network,
        shape: Shape,
        windows: &[Window],
        dropout: bool,
    ) -> LossSum {
        self.inputs.load(network, shape, windows);
        self.layers.resize_with(network.spec.layers, LayerTape::default);
        let keys = [0, 1].map(|word| {
            std::array::from_fn(|row| windows.get(row).map_or(0, |window| window.key.0[word]))
        });
        let keys = (dropout && network.spec.dropout > 0.0).then_some(&keys);
        for layer in 0..network.spec.layers {
            self.forward_layer(network, shape, layer, keys.filter(|_| layer > 0));
        }
        self.score(network, shape, windows)
    }

    fn forward_layer(
        &mut self,
        network: &Network,
        shape: Shape,
        layer: usize,
        dropout_keys: Option<&[[u32; LANES]; 2]>,
    ) {
        let (spec, set, steps) = (&network.spec, network.set, shape.steps());
        let (hidden, depth) = (spec.hidden, spec.layer_depth(layer));
        let (below, rest) = self.layers.split_at_mut(layer);
        let tape = &mut rest[0];
        tape.reset(steps, depth, hidden, dropout_keys.is_some());

        for t in 0..steps {
            let (step, later) = tape.steps[t * tape.stride..].split_at_mut(tape.stride);
            let next = &mut later[..tape.stride];
            let (x, rest) = step.split_at_mut(depth);
            let (previous_cell, rest) = rest.split_at_mut(hidden);
            let (squashed, rest) = rest.split_at_mut(hidden);
            let (gates, mask) = rest.split_at_mut(GATES * hidden);
            let inputs = &mut x[hidden + 1..];
            match (below.last(), dropout_keys) {
                (None, _) => self.inputs.gather(spec, shape, t, inputs),
                (Some(below), None) => inputs.copy_from_slice(&below.step(t + 1)[..hidden]),
                (Some(below), Some(keys)) => {
                    cell::dropout_mask(set, spec, keys, (layer, t), mask);
                    cell::masked(set, below.step(t + 1), mask, inputs);
                }
            }
            network.layers[layer].forward.multiply((x, &mut self.rounded), gates, next);
            let (state, cell) = next.split_at_mut(depth);
            cell::forward(set, gates, (previous_cell, cell), squashed, state);
            state[hidden] = Lanes::ONE;
        }
    }

    fn score(&mut self, network: &Network, shape: Shape, windows: &[Window]) -> LossSum {
        let head = network.head();
        let mut sum = LossSum::default();
        self.d_outputs.clear();
        for (ahead, t) in (shape.warmup..shape.steps()).enumerate() {
            let (state, lagged) = head_inputs(&self.layers, network, t);
            let outputs = head.forward(state, lagged);
            let targets = std::array::from_fn(|row| {
                let window = windows.get(row).filter(|window| window.observed[ahead])?;
                Some(window.target(shape, ahead))
            });
            let (losses, d_outputs) = losses(network.set, &network.spec, &outputs, &targets);
            let (total, count) = (losses.0.into_iter().map(f64::from), targets.iter().flatten());
            sum += LossSum { total: total.sum(), count: count.count() as u64 };
            self.d_outputs.push(d_outputs);
        }
        sum
    }

    /// Overwrites `gradient` with that of the last forward pass's summed loss.
    pub(super) fn backward(
        &mut self,
        network: &Network,
        shape: Shape,
        windows: &[Window],
        gradient: &mut [f32],
    ) {
        let (spec, head) = (&network.spec, network.head());
        let d_head = &mut gradient[spec.head_range().start..spec.linear_range().end];
        let mut d_head_rows = vec![Lanes::ZERO; d_head.len()];
        zeroed(&mut self.d_embedded, shape.steps() * spec.embedded());
        // The head overwrites the horizon's steps, and the burn-in's are never read.
        self.d_states.resize(shape.steps() * spec.hidden, Lanes::ZERO);
        self.d_states[shape.burn_in * spec.hidden..shape.warmup * spec.hidden].fill(Lanes::ZERO);
        for (t, d_outputs) in (shape.warmup..).zip(&self.d_outputs) {
            let d_state = &mut self.d_states[t * spec.hidden..][..spec.hidden];
            head.backward(
                head_inputs(&self.layers, network, t),
                d_outputs,
                d_state,
                &mut d_head_rows,
            );
        }
        for (total, rows) in d_head.iter_mut().zip(&d_head_rows) {
            *total = rows.0.iter().sum();
        }
        for layer in (0..spec.layers).rev() {
            self.backward_layer(network, shape, layer);
            self.weight_gradient.write(&mut gradient[spec.layer_range(layer)]);
        }
        gradient[spec.linear_range().end..].fill(0.0);
        visit_embedded(spec, windows, |input, row, weight| {
            gradient[weight] += self.d_embedded[input].0[row]
        });
    }

    /// Sums the layer's weight gradient, and leaves in `d_states` what the layer below gets.
    fn backward_layer(&mut self, network: &Network, shape: Shape, layer: usize) {
        let steps = shape.steps();
        let (set, hidden, tape) = (network.set, network.spec.hidden, &self.layers[layer]);
        let gates = GATES * hidden;
        self.weight_gradient.reset(set, network.spec.layer_depth(layer), gates);
        let mut d_gates = vec![Lanes::ZERO; gates.next_multiple_of(LANES)];
        let mut d_cell = vec![Lanes::ZERO; hidden];
        // The gradient of the previous state, then of the inputs.
        let embedded = network.spec.embedded();
        let mut d_x = vec![Lanes::ZERO; hidden + hidden.max(embedded)];

        for first in (shape.burn_in..steps).step_by(STEPS_PER_PASS).rev() {
            let end = steps.min(first + STEPS_PER_PASS);
            for t in (first..end).rev() {
                let step = tape.step(t);
                let recorded = Recorded {
                    gates: &step[tape.gates.clone()],
                    previous_cell: &step[tape.cell.clone()],
                    squashed: &step[tape.squashed.clone()],
                };
                let d_state = &mut self.d_states[t * hidden..][..hidden];
                cell::backward(set, &recorded, [d_state, &d_x], &mut d_cell, &mut d_gates);
                self.weight_gradient.stage(set, t - first, &d_gates);
                let earlier = tape.step(t.saturating_sub(1));
                network.layers[layer].backward.multiply(
                    (&d_gates[..gates], &mut self.rounded),
                    &mut d_x,
                    earlier,
                );
                if !tape.mask.is_empty() {
                    cell::masked(set, &d_x[hidden..], &step[tape.mask.clone()], d_state);
                } else if layer > 0 {
                    d_state.copy_from_slice(&d_x[hidden..2 * hidden]);
                } else {
                    self.d_embedded[t * embedded..][..embedded]
                        .copy_from_slice(&d_x[hidden..][..embedded]);
                }
            }
            let pass = &tape.steps[first * tape.stride..end * tape.stride];
            self.weight_gradient.add_pass(set, pass, tape.stride);
        }
    }
}

/// The top state after step `t` with its one, and the step's lags.
fn head_inputs<'a>(
    layers: &'a [LayerTape],
    network: &Network,
    t: usize,
) -> (&'a [Lanes], &'a [Lanes]) {
    let inputs = network.spec.hidden + 1;
    (
        &layers[layers.len() - 1].step(t + 1)[..inputs],
        &layers[0].step(t)[inputs..][..network.spec.lags.len()],
    )
}
