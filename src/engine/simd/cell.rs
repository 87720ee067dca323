//! The elementwise parts of an LSTM step. Gates are `[GATES, hidden]`; all else is `[hidden]`.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16};

use super::lanes::{InstructionSet, LANES, Lanes, flush_tiny, map_exp, sigmoid, tanh};
use crate::random::Key;
use crate::spec::{GATES, Spec};

/// Activates `gates` in place, advances `cell`, and writes its tanh and the new state.
pub(super) fn forward(
    set: InstructionSet,
    gates: &mut [Lanes],
    cell: &mut [Lanes],
    squashed: &mut [Lanes],
    state: &mut [Lanes],
) {
    let hidden = cell.len();
    let (input_and_forget, rest) = gates.split_at_mut(2 * hidden);
    let (candidate, rest) = rest.split_at_mut(hidden);
    let (output, squashed, state) =
        (&mut rest[..hidden], &mut squashed[..hidden], &mut state[..hidden]);
    dispatch!(set.level, simd => {
        sigmoid(simd, input_and_forget);
        sigmoid(simd, output);
        tanh(simd, candidate);
        let (input, forget) = input_and_forget.split_at(hidden);
        for unit in 0..hidden {
            let added = input[unit].load(simd) * candidate[unit].load(simd);
            let next = forget[unit].load(simd).mul_add(cell[unit].load(simd), added);
            cell[unit].store(next);
            squashed[unit].store(next);
        }
        tanh(simd, squashed);
        for unit in 0..hidden {
            state[unit].store(squashed[unit].load(simd) * output[unit].load(simd));
        }
    });
}

/// `forward` for where no gradient follows. The gates stay fractions, so that two divisions do the
/// work of five. It spoils `gates`.
pub(super) fn advance(
    set: InstructionSet,
    gates: &mut [Lanes],
    cell: &mut [Lanes],
    state: &mut [Lanes],
) {
    let hidden = cell.len();
    let (input_and_forget, rest) = gates.split_at_mut(2 * hidden);
    let (candidate, rest) = rest.split_at_mut(hidden);
    let (output, state) = (&mut rest[..hidden], &mut state[..hidden]);
    dispatch!(set.level, simd => {
        // From here a gate is 1 / its value, and a tanh is (2 - its value) / its value.
        map_exp(simd, input_and_forget, -1.0, std::convert::identity);
        map_exp(simd, output, -1.0, std::convert::identity);
        map_exp(simd, candidate, -2.0, std::convert::identity);
        let (two, (input, forget)) = (f32x16::splat(simd, 2.0), input_and_forget.split_at(hidden));
        for unit in 0..hidden {
            let (forget, candidate) = (forget[unit].load(simd), candidate[unit].load(simd));
            let below = candidate * input[unit].load(simd);
            let next = cell[unit].load(simd).mul_add(below, (two - candidate) * forget) / (below * forget);
            cell[unit].store(next);
            state[unit].store(next);
        }
        map_exp(simd, state, -2.0, std::convert::identity);
        for unit in 0..hidden {
            let squashed = state[unit].load(simd);
            state[unit].store((two - squashed) / (squashed * output[unit].load(simd)));
        }
    });
}

/// What `forward` left behind at one step.
pub(super) struct Recorded<'a> {
    pub(super) gates: &'a [Lanes],
    pub(super) previous_cell: &'a [Lanes],
    pub(super) squashed: &'a [Lanes],
}

/// Takes the state's gradient, from above and from the next step, to the gates' inputs, and moves
/// `d_cell` one step back.
pub(super) fn backward(
    set: InstructionSet,
    recorded: &Recorded,
    d_state: [&[Lanes]; 2],
    d_cell: &mut [Lanes],
    d_gates: &mut [Lanes],
) {
    let hidden = d_cell.len();
    let gates: [_; GATES] = std::array::from_fn(|gate| &recorded.gates[gate * hidden..][..hidden]);
    dispatch!(set.level, simd => {
        let one = f32x16::splat(simd, 1.0);
        for unit in 0..hidden {
            let (output, squashed) = (gates[3][unit].load(simd), recorded.squashed[unit].load(simd));
            let d_state = flush_tiny(simd, d_state[0][unit].load(simd) + d_state[1][unit].load(simd)) * output;
            d_gates[3 * hidden + unit].store(d_state * squashed * (one - output));
            let d_next = flush_tiny(simd, d_state.mul_add(one - squashed * squashed, d_cell[unit].load(simd)));

            let (input, candidate) = (gates[0][unit].load(simd), gates[2][unit].load(simd));
            let d_candidate = d_next * input;
            d_gates[unit].store(d_candidate * candidate * (one - input));
            d_gates[2 * hidden + unit].store(d_candidate * (one - candidate * candidate));

            let forget = gates[1][unit].load(simd);
            let d_previous = d_next * forget;
            d_gates[hidden + unit].store(d_previous * recorded.previous_cell[unit].load(simd) * (one - forget));
            d_cell[unit].store(d_previous);
        }
    });
}

/// Writes each unit's dropout factor. `keys` is `[2, rows]`, so that the rows' draws vectorise.
pub(super) fn dropout_mask(
    set: InstructionSet,
    spec: &Spec,
    keys: &[[u32; LANES]; 2],
    (layer, step): (usize, usize),
    mask: &mut [Lanes],
) {
    let (threshold, gain) = spec.dropout_rule();
    dispatch!(set.level, _ => {
        for (group, mask) in mask.chunks_mut(8).enumerate() {
            let mut draws = [[0; LANES]; 8];
            for row in 0..LANES {
                let drawn = Key([keys[0][row], keys[1][row]]).dropout_draws(layer, step, group);
                for unit in 0..8 {
                    draws[unit][row] = drawn[unit];
                }
            }
            for (mask, draws) in mask.iter_mut().zip(&draws) {
                for (factor, &draw) in mask.0.iter_mut().zip(draws) {
                    *factor = if draw < threshold { 0.0 } else { gain };
                }
            }
        }
    });
}

/// `out = values * mask`.
pub(super) fn masked(set: InstructionSet, values: &[Lanes], mask: &[Lanes], out: &mut [Lanes]) {
    dispatch!(set.level, simd => {
        for ((out, value), factor) in out.iter_mut().zip(values).zip(mask) {
            out.store(value.load(simd) * factor.load(simd));
        }
    });
}
