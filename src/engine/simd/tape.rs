//! The forward and backward pass over one tile. Each runs a layer through all its steps before
//! the next, so that one layer's weights stay in the cache.

use super::cell::{self, Recorded};
use super::lanes::{LANES, Lanes, zeroed};
use super::matmul::{STEPS_PER_PASS, WeightGradient, padded};
use super::network::{Network, TileInputs, visit_embedded};
use crate::batch::{Shape, Window};
use crate::engine::LossSum;
use crate::likelihood::MAX_OUTPUTS;
use crate::spec::GATES;

/// What a layer's forward pass keeps for its backward pass.
#[derive(Default)]
struct LayerTape {
    /// `[steps + 1, stride]`: the state before the step, a one, and the step's inputs.
    x: Vec<Lanes>,
    stride: usize,
    /// `[steps, padded(GATES * hidden)]`.
    gates: Vec<Lanes>,
    /// `[steps + 1, hidden]`: the cell before the step.
    cells: Vec<Lanes>,
    /// `[steps, hidden]`: the tanh of the cell after it.
    squashed: Vec<Lanes>,
    /// `[steps, hidden]`, or empty without dropout.
    mask: Vec<Lanes>,
}

impl LayerTape {
    fn x(&self, t: usize) -> &[Lanes] {
        &self.x[t * self.stride..][..self.stride]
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
        let (hidden, depth, gates_stride) =
            (spec.hidden, spec.layer_depth(layer), padded(GATES * spec.hidden));
        let (below, rest) = self.layers.split_at_mut(layer);
        let tape = &mut rest[0];
        // Nothing ever writes the first state and cell, so they stay zero.
        tape.stride = padded(depth);
        tape.x.resize((steps + 1) * tape.stride, Lanes::ZERO);
        tape.gates.resize(steps * gates_stride, Lanes::ZERO);
        tape.cells.resize((steps + 1) * hidden, Lanes::ZERO);
        tape.squashed.resize(steps * hidden, Lanes::ZERO);
        tape.mask.resize(dropout_keys.map_or(0, |_| steps * hidden), Lanes::ZERO);
        tape.x[hidden] = Lanes::ONE;

        for t in 0..steps {
            let (x, next_x) = tape.x[t * tape.stride..].split_at_mut(tape.stride);
            let inputs = &mut x[hidden + 1..depth];
            match (below.last(), dropout_keys) {
                (None, _) => self.inputs.gather(spec, shape, t, inputs),
                (Some(below), None) => inputs.copy_from_slice(&below.x(t + 1)[..hidden]),
                (Some(below), Some(keys)) => {
                    let mask = &mut tape.mask[t * hidden..][..hidden];
                    cell::dropout_mask(set, spec, keys, (layer, t), mask);
                    cell::masked(set, below.x(t + 1), mask, inputs);
                }
            }
            let gates = &mut tape.gates[t * gates_stride..][..gates_stride];
            network.layers[layer].forward.multiply(&x[..depth], gates);
            tape.cells.copy_within(t * hidden..(t + 1) * hidden, (t + 1) * hidden);
            let cell = &mut tape.cells[(t + 1) * hidden..][..hidden];
            cell::forward(set, gates, cell, &mut tape.squashed[t * hidden..], next_x);
            next_x[hidden] = Lanes::ONE;
        }
    }

    fn score(&mut self, network: &Network, shape: Shape, windows: &[Window]) -> LossSum {
        let head = network.head();
        let mut sum = LossSum::default();
        self.d_outputs.clear();
        for (ahead, t) in (shape.warmup..shape.steps()).enumerate() {
            let (state, lagged) = head_inputs(&self.layers, network, t);
            let outputs = head.forward(state, lagged);
            let mut d_outputs = [Lanes::ZERO; MAX_OUTPUTS];
            for (row, window) in
                windows.iter().enumerate().filter(|(_, window)| window.observed[ahead])
            {
                let row_outputs = std::array::from_fn(|output| outputs[output].0[row]);
                let (loss, gradient) = network.spec.likelihood.loss(
                    row_outputs,
                    window.values[shape.reach + t],
                    window.scale,
                );
                sum += LossSum { total: loss.into(), count: 1 };
                for (d_output, value) in d_outputs.iter_mut().zip(gradient) {
                    d_output.0[row] = value;
                }
            }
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
        zeroed(&mut self.d_states, shape.steps() * spec.hidden);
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
            self.backward_layer(network, shape.steps(), layer);
            self.weight_gradient.write(&mut gradient[spec.layer_range(layer)]);
        }
        gradient[spec.linear_range().end..].fill(0.0);
        visit_embedded(spec, windows, |input, row, weight| {
            gradient[weight] += self.d_embedded[input].0[row]
        });
    }

    /// Sums the layer's weight gradient, and leaves in `d_states` what the layer below gets.
    fn backward_layer(&mut self, network: &Network, steps: usize, layer: usize) {
        let (set, hidden, tape) = (network.set, network.spec.hidden, &self.layers[layer]);
        let gates = GATES * hidden;
        self.weight_gradient.reset(network.spec.layer_depth(layer), gates);
        let mut d_gates = vec![Lanes::ZERO; gates.next_multiple_of(LANES)];
        let mut d_cell = vec![Lanes::ZERO; hidden];
        // The gradient of the previous state, then of the inputs.
        let embedded = network.spec.embedded();
        let mut d_x = vec![Lanes::ZERO; padded(hidden + hidden.max(embedded))];
        self.d_embedded.resize(steps * embedded, Lanes::ZERO);

        for first in (0..steps).step_by(STEPS_PER_PASS).rev() {
            let end = steps.min(first + STEPS_PER_PASS);
            for t in (first..end).rev() {
                let recorded = Recorded {
                    gates: &tape.gates[t * padded(gates)..],
                    previous_cell: &tape.cells[t * hidden..],
                    squashed: &tape.squashed[t * hidden..],
                };
                let d_state = &mut self.d_states[t * hidden..][..hidden];
                cell::backward(set, &recorded, [d_state, &d_x], &mut d_cell, &mut d_gates);
                self.weight_gradient.stage(set, t - first, &d_gates);
                network.layers[layer].backward.multiply(&d_gates[..gates], &mut d_x);
                if !tape.mask.is_empty() {
                    cell::masked(set, &d_x[hidden..], &tape.mask[t * hidden..], d_state);
                } else if layer > 0 {
                    d_state.copy_from_slice(&d_x[hidden..2 * hidden]);
                } else {
                    self.d_embedded[t * embedded..][..embedded]
                        .copy_from_slice(&d_x[hidden..][..embedded]);
                }
            }
            self.weight_gradient.add_pass(set, &tape.x[first * tape.stride..end * tape.stride]);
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
        &layers[layers.len() - 1].x(t + 1)[..inputs],
        &layers[0].x(t)[inputs..][..network.spec.lags.len()],
    )
}
