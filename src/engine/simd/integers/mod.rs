//! Products of states and weights in 16-bit integers, which x86 multiplies two at a time.
//!
//! A state lies within one of zero, so a fixed scale keeps 15 of its bits. Sums are exact, and so the
//! same on every instruction set.

#[cfg(target_arch = "x86_64")]
mod x86;

use super::activation::ROUNDER;
use super::instruction_set::{InstructionSet, dispatch};
use super::lanes::{LANES, Lanes};

/// A state of 1 as an integer. The rest of a sum's 31 bits are for the weights.
const STATE_SCALE: f32 = 16384.0;

/// Two states of each row, in the halves of a word.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub(super) struct Pairs([i32; LANES]);

fn word(low: i32, high: i32) -> i32 {
    low & 0xFFFF | high << 16
}

/// Rounds `states` into `pairs`, of which there are half as many. An odd last one is paired with itself.
pub(super) fn pair(set: InstructionSet, states: &[Lanes], pairs: &mut [Pairs]) {
    let round = |state: f32| {
        (state * STATE_SCALE + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()).cast_signed()
    };
    dispatch!(set, _ => {
        for (pair, two) in pairs.iter_mut().zip(states.chunks(2)) {
            let (low, high) = (two[0].0, two[two.len() - 1].0);
            for lane in 0..LANES {
                pair.0[lane] = word(round(low[lane]), round(high[lane]));
            }
        }
    });
}

/// A matrix whose weights are rounded, with a scale for each output.
pub(super) struct Rounded {
    kernel: Kernel,
    /// `[outputs / block, pairs, block]`.
    words: Vec<i32>,
    /// `[outputs]`: what 1 in a sum stands for.
    units: Vec<f32>,
}

impl Rounded {
    /// Each of `parts` is the `[states, outputs]` weights of states that are paired on their own.
    pub(super) fn new(kernel: Kernel, parts: &[&[f32]], outputs: usize) -> Self {
        let rows = Vec::from_iter(parts.iter().flat_map(|part| part.chunks(2 * outputs)));
        let mut words = vec![0; outputs.next_multiple_of(kernel.block) * rows.len()];
        let mut units = vec![0.0; outputs.next_multiple_of(kernel.block)];
        for (output, unit) in units[..outputs].iter_mut().enumerate() {
            let weights =
                |two: &[f32]| [output, outputs + output].map(|at| *two.get(at).unwrap_or(&0.0));
            let sizes = || rows.iter().flat_map(|two| weights(two)).map(f32::abs);
            // No weight may overflow its half of a word, and no sum its word, rounding included.
            let most_sum = i32::MAX as f32 / STATE_SCALE - 2.0 * rows.len() as f32 - 64.0;
            let step = (sizes().sum::<f32>() / most_sum).max(sizes().fold(0.0, f32::max) / 32767.0);
            *unit = step / STATE_SCALE;
            let panel = &mut words[output / kernel.block * kernel.block * rows.len()..];
            for (words, two) in panel.chunks_exact_mut(kernel.block).zip(&rows) {
                let [low, high] = weights(two).map(|weight| (weight / step).round() as i32);
                words[output % kernel.block] = word(low, high);
            }
        }
        Self { kernel, words, units }
    }

    /// `out[m] += sum over k of weight[k, m] * state[k]`.
    #[allow(unsafe_code)]
    pub(super) fn add_product(&self, pairs: &[Pairs], out: &mut [Lanes]) {
        assert_eq!(self.words.len(), pairs.len() * self.units.len());
        // SAFETY: only `Kernel::available` makes a kernel, and only for this processor's instructions.
        unsafe { (self.kernel.run)(self, pairs, out) }
    }
}

/// A product that this processor can run, for blocks of so many outputs.
#[derive(Clone, Copy, Debug)]
pub(super) struct Kernel {
    run: unsafe fn(&Rounded, &[Pairs], &mut [Lanes]),
    block: usize,
}

#[cfg(not(target_arch = "x86_64"))]
impl Kernel {
    pub(super) fn available() -> Vec<Self> {
        Vec::new()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Key;
    use crate::testing::assert_close;

    #[test]
    fn every_kernel_gives_the_same_product_and_no_sum_overflows() {
        let uniform = |index: usize| 2.0 * Key::default().uniform(index as u64) as f32 - 1.0;
        for (depth, outputs) in [(1, 4), (41, 164), (2048, 20)] {
            // The first output's weights and the first two rows' states all pull one way.
            let weight =
                |at: usize| if at.is_multiple_of(outputs) { 3.0 } else { uniform(at).powi(3) };
            let weights = Vec::from_iter((0..depth * outputs).map(weight));
            let state = |k: usize, lane: usize| {
                *[1.0, -1.0].get(lane).unwrap_or(&uniform(!(k * LANES + lane)))
            };
            let states = Vec::from_iter(
                (0..depth).map(|k| Lanes(std::array::from_fn(|lane| state(k, lane)))),
            );
            let mut pairs = vec![Pairs::default(); depth.div_ceil(2)];
            pair(InstructionSet::best(), &states, &mut pairs);
            let product = |kernel| {
                let mut out = vec![Lanes::ONE; outputs];
                Rounded::new(kernel, &[&weights], outputs).add_product(&pairs, &mut out);
                Vec::from_iter(out.iter().map(|lanes| lanes.0))
            };
            let products = Vec::from_iter(Kernel::available().into_iter().map(product));
            assert!(products.windows(2).all(|two| two[0] == two[1]));
            for (output, actual) in products.iter().take(1).flatten().enumerate() {
                let terms =
                    |lane| (0..depth).map(move |k| weight(k * outputs + output) * state(k, lane));
                let expected: [f32; LANES] =
                    std::array::from_fn(|lane| 1.0 + terms(lane).sum::<f32>());
                assert_close("sums", actual, &expected, if depth > 100 { 1e-2 } else { 2e-4 });
            }
        }
    }
}
