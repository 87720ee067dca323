//! From the top layer's state and the lags to the likelihood's parameters, and back.

use super::instruction_set::{InstructionSet, dispatch};
use super::lanes::{Lanes, Simd, Vector};
use crate::engine::likelihood::MAX_OUTPUTS;

pub(super) struct Head<'a> {
    pub(super) set: InstructionSet,
    pub(super) outputs: usize,
    /// `[hidden + 1, outputs]`; the last row is the bias.
    pub(super) weights: &'a [f32],
    /// `[lags]`.
    pub(super) linear: &'a [f32],
}

impl Head<'_> {
    /// Of `state` it reads the first `hidden`. A short `lagged` counts as ending in zeros.
    pub(super) fn forward(&self, state: &[Lanes], lagged: &[Lanes]) -> [Lanes; MAX_OUTPUTS] {
        if self.outputs == MAX_OUTPUTS {
            self.forward_of::<MAX_OUTPUTS>(state, lagged)
        } else {
            self.forward_of::<2>(state, lagged)
        }
    }

    fn forward_of<const OUTPUTS: usize>(
        &self,
        state: &[Lanes],
        lagged: &[Lanes],
    ) -> [Lanes; MAX_OUTPUTS] {
        assert_eq!(self.outputs, OUTPUTS);
        let (rows, mut outputs) =
            (self.weights.as_chunks::<OUTPUTS>().0, [Lanes::ZERO; MAX_OUTPUTS]);
        let (weights, bias) = (&rows[..rows.len() - 1], rows[rows.len() - 1]);
        dispatch!(self.set, simd => {
            let mut sums = [simd.splat(0.0); OUTPUTS];
            for (weights, unit) in weights.iter().zip(state) {
                for (sum, &weight) in sums.iter_mut().zip(weights) {
                    *sum = unit.load(simd).mul_add(simd.splat(weight), *sum);
                }
            }
            for (sum, bias) in sums.iter_mut().zip(bias) {
                *sum = *sum + simd.splat(bias);
            }
            sums[0] = sums[0] + self.linear_sum(simd, lagged);
            for (output, sum) in outputs.iter_mut().zip(sums) {
                output.store(sum);
            }
        });
        outputs
    }

    /// What the lags add to the mean.
    pub(super) fn linear_term(&self, lagged: &[Lanes]) -> Lanes {
        let mut term = Lanes::ZERO;
        dispatch!(self.set, simd => term.store(self.linear_sum(simd, lagged)));
        term
    }

    #[inline(always)]
    fn linear_sum<S: Simd>(&self, simd: S, lagged: &[Lanes]) -> S::Vector {
        let mut sum = simd.splat(0.0);
        for (&weight, value) in self.linear.iter().zip(lagged) {
            sum = value.load(simd).mul_add(simd.splat(weight), sum);
        }
        sum
    }

    /// Writes `d_state`, and adds each row's gradient of `weights` and then `linear` to `d_weights`.
    pub(super) fn backward(
        &self,
        (state, lagged): (&[Lanes], &[Lanes]),
        d_outputs: &[Lanes; MAX_OUTPUTS],
        d_state: &mut [Lanes],
        d_weights: &mut [Lanes],
    ) {
        let (d_weights, d_linear) = d_weights.split_at_mut(self.weights.len());
        dispatch!(self.set, simd => {
            for (sums, unit) in d_weights.chunks_exact_mut(self.outputs).zip(state) {
                for (sum, d_output) in sums.iter_mut().zip(d_outputs) {
                    sum.store(unit.load(simd).mul_add(d_output.load(simd), sum.load(simd)));
                }
            }
            for (sum, value) in d_linear.iter_mut().zip(lagged) {
                sum.store(value.load(simd).mul_add(d_outputs[0].load(simd), sum.load(simd)));
            }
            for (d_unit, weights) in d_state.iter_mut().zip(self.weights.chunks_exact(self.outputs)) {
                let mut sum = simd.splat(0.0);
                for (d_output, &weight) in d_outputs.iter().zip(weights) {
                    sum = d_output.load(simd).mul_add(simd.splat(weight), sum);
                }
                d_unit.store(sum);
            }
        });
    }
}
