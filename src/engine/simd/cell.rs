//! The elementwise parts of an LSTM step. Gates are `[GATES, hidden]`; all else is `[hidden]`.

use std::f32::consts::LOG2_E;

use super::activation::{SIGMOID, TANH, one_plus_exp, one_plus_exp2};
use super::instruction_set::{InstructionSet, dispatch};
use super::lanes::{LANES, Lanes, Simd, Vector};
use crate::engine::spec::{GATES, Spec};
use crate::random::Key;

const GATE_RATES: [f32; GATES] = [SIGMOID, SIGMOID, TANH, SIGMOID];
/// The cells whose tanh is taken at once.
const INTERLEAVED: usize = 4;
/// Smaller gradients would soon decay into denormals, which some processors take 100 times as long over.
const LEAST_GRADIENT: f32 = 1e-18;

/// The input, forget, candidate and output gates.
#[inline(always)]
fn split_gates(gates: &mut [Lanes], hidden: usize) -> [&mut [Lanes]; GATES] {
    let (input, rest) = gates.split_at_mut(hidden);
    let (forget, rest) = rest.split_at_mut(hidden);
    let (candidate, rest) = rest.split_at_mut(hidden);
    [input, forget, candidate, &mut rest[..hidden]]
}

/// Shows `visit` each unit, and `1 + exp(TANH * cell)` for it.
#[inline(always)]
fn visit_exp<S: Simd>(simd: S, cell: &[Lanes], mut visit: impl FnMut(usize, S::Vector)) {
    let (whole, rest) = cell.as_chunks::<INTERLEAVED>();
    for (group, cells) in whole.iter().enumerate() {
        let mut sums = [simd.splat(0.0); INTERLEAVED];
        for n in 0..INTERLEAVED {
            sums[n] = cells[n].load(simd);
        }
        sums = one_plus_exp(simd, sums, [TANH; INTERLEAVED]);
        for (n, sum) in sums.into_iter().enumerate() {
            visit(group * INTERLEAVED + n, sum);
        }
    }
    for (unit, cell) in (whole.len() * INTERLEAVED..).zip(rest) {
        visit(unit, one_plus_exp(simd, [cell.load(simd)], [TANH])[0]);
    }
}

/// Activates `gates` in place, and writes the next cell, its tanh and the new state.
pub(super) fn forward(
    set: InstructionSet,
    gates: &mut [Lanes],
    (previous_cell, cell): (&[Lanes], &mut [Lanes]),
    squashed: &mut [Lanes],
    state: &mut [Lanes],
) {
    dispatch!(set, simd => {
        let (hidden, one, two) = (previous_cell.len(), simd.splat(1.0), simd.splat(2.0));
        let (gates, cell) = (split_gates(gates, hidden), &mut cell[..hidden]);
        let (squashed, state) = (&mut squashed[..hidden], &mut state[..hidden]);
        for unit in 0..hidden {
            let mut values = [one; GATES];
            for gate in 0..GATES {
                values[gate] = gates[gate][unit].load(simd);
            }
            let [input, forget, candidate, output] = one_plus_exp(simd, values, GATE_RATES);
            // One division inverts two gates.
            let (first, second) = (one / (input * forget), one / (candidate * output));
            let values =
                [first * forget, first * input, (second * output).mul_add(two, simd.splat(-1.0)), second * candidate];
            for gate in 0..GATES {
                gates[gate][unit].store(values[gate]);
            }
            cell[unit].store(values[1].mul_add(previous_cell[unit].load(simd), values[0] * values[2]));
        }
        visit_exp(simd, cell, #[inline(always)] |unit, sum| {
            let tanh = two / sum - one;
            squashed[unit].store(tanh);
            state[unit].store(tanh * gates[3][unit].load(simd));
        });
    });
}

/// What `advance` expects one of the `GATES` to have been multiplied by.
pub(super) fn exponent_rate(gate: usize) -> f32 {
    GATE_RATES[gate] * LOG2_E
}

/// `forward` for where no gradient follows. The gates stay fractions, so that two divisions do the
/// work of five. It spoils `gates`, and keeps `cell` multiplied by the candidate's `exponent_rate`.
pub(super) fn advance(
    set: InstructionSet,
    gates: &mut [Lanes],
    cell: &mut [Lanes],
    state: &mut [Lanes],
) {
    dispatch!(set, simd => {
        // Short loops keep more turns in flight. The output gate waits, to fill the time of the first division.
        let (hidden, two) = (cell.len(), simd.splat(2.0));
        for gate in &mut gates[..(GATES - 1) * hidden] {
            gate.store(one_plus_exp2(simd, gate.load(simd)));
        }
        // From here a gate is 1 / its value, and a tanh is (2 - its value) / its value.
        let [inputs, forgets, candidates, outputs] = split_gates(gates, hidden);
        let rate = simd.splat(TANH * LOG2_E);
        let (twice_rate, minus_rate) = (rate + rate, simd.splat(0.0) - rate);
        for (unit, cell) in cell.iter_mut().enumerate() {
            outputs[unit].store(one_plus_exp2(simd, outputs[unit].load(simd)));
            let (forget, candidate) = (forgets[unit].load(simd), candidates[unit].load(simd));
            let (above, below) = (candidate.mul_add(minus_rate, twice_rate), candidate * inputs[unit].load(simd));
            cell.store(cell.load(simd).mul_add(below, above * forget) / (below * forget));
        }
        for ((state, cell), output) in state.iter_mut().zip(&*cell).zip(&*outputs) {
            let sum = one_plus_exp2(simd, cell.load(simd));
            state.store((two - sum) / (sum * output.load(simd)));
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
    dispatch!(set, simd => {
        // Slices of one known length need no checks in the loop.
        let (hidden, one, least) = (d_cell.len(), simd.splat(1.0), simd.splat(LEAST_GRADIENT));
        let gate = |gate: usize| &recorded.gates[gate * hidden..][..hidden];
        let (inputs, forgets, candidates, outputs) = (gate(0), gate(1), gate(2), gate(3));
        let (previous_cell, squashed) = (&recorded.previous_cell[..hidden], &recorded.squashed[..hidden]);
        let (from_above, from_next) = (&d_state[0][..hidden], &d_state[1][..hidden]);
        let (d_gates, d_cell) = (split_gates(d_gates, hidden), &mut d_cell[..hidden]);
        for unit in 0..hidden {
            let (output, squashed) = (outputs[unit].load(simd), squashed[unit].load(simd));
            let d_state = (from_above[unit].load(simd) + from_next[unit].load(simd)).zero_below(least) * output;
            d_gates[3][unit].store(d_state * squashed * (one - output));
            let d_next = d_state.mul_add(one - squashed * squashed, d_cell[unit].load(simd)).zero_below(least);

            let (input, candidate) = (inputs[unit].load(simd), candidates[unit].load(simd));
            let d_candidate = d_next * input;
            d_gates[0][unit].store(d_candidate * candidate * (one - input));
            d_gates[2][unit].store(d_candidate * (one - candidate * candidate));

            let forget = forgets[unit].load(simd);
            let d_previous = d_next * forget;
            d_gates[1][unit].store(d_previous * previous_cell[unit].load(simd) * (one - forget));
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
    let ((threshold, gain), [low, high]) = (spec.dropout_rule(), keys);
    dispatch!(set, _ => {
        for (group, mask) in mask.chunks_mut(8).enumerate() {
            let mut words = [[0; LANES]; 4];
            for row in 0..LANES {
                let own = Key([low[row], high[row]]).dropout_words(layer, step, group);
                (0..4).for_each(|word| words[word][row] = own[word]);
            }
            for (unit, factors) in mask.iter_mut().enumerate() {
                // Unhidden, the compiler would vectorise across the units, with gathers.
                let draws = std::hint::black_box(&words[unit / 2]).map(|word| word >> (16 * (unit % 2)) & 0xFFFF);
                factors.0 = draws.map(|draw| if draw < threshold { 0.0 } else { gain });
            }
        }
    });
}

/// `out = values * mask`.
pub(super) fn masked(set: InstructionSet, values: &[Lanes], mask: &[Lanes], out: &mut [Lanes]) {
    dispatch!(set, simd => {
        for ((out, value), factor) in out.iter_mut().zip(values).zip(mask) {
            out.store(value.load(simd) * factor.load(simd));
        }
    });
}
