//! Matrix products over a tile: rows lie in the vector lanes, and weights are broadcast.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x4, f32x16};

use super::lanes::{InstructionSet, LANES, Lanes, zeroed};

/// Sums kept in registers at once: enough to hide the latency of a fused multiply-add.
const NARROW: usize = 5;
const WIDE: usize = 10;
/// Steps whose weight gradients are summed in one pass; a panel of them fits the first-level cache.
pub(super) const STEPS_PER_PASS: usize = 8;

/// A length that whole blocks of either size cover.
pub(super) fn padded(len: usize) -> usize {
    len.next_multiple_of(WIDE)
}

fn block(set: InstructionSet) -> usize {
    if set.wide { WIDE } else { NARROW }
}

/// A matrix in the order that the kernel reads it: `[outputs / block, depth, block]`.
pub(super) struct Packed {
    set: InstructionSet,
    depth: usize,
    outputs: usize,
    panels: Vec<f32>,
}

impl Packed {
    pub(super) fn new(set: InstructionSet, depth: usize, outputs: usize) -> Self {
        Self {
            set,
            depth,
            outputs,
            panels: vec![0.0; outputs.next_multiple_of(block(set)) * depth],
        }
    }

    /// Takes a `[depth, outputs]` matrix.
    pub(super) fn pack(&mut self, matrix: &[f32]) {
        if self.set.wide {
            self.pack_blocks::<WIDE>(matrix)
        } else {
            self.pack_blocks::<NARROW>(matrix)
        }
    }

    fn pack_blocks<const BLOCK: usize>(&mut self, matrix: &[f32]) {
        let panels = self.panels.as_chunks_mut::<BLOCK>().0;
        for (k, row) in matrix.chunks_exact(self.outputs).enumerate() {
            let (whole, rest) = row.as_chunks::<BLOCK>();
            for (panel, weights) in whole.iter().enumerate() {
                panels[panel * self.depth + k] = *weights;
            }
            if !rest.is_empty() {
                panels[whole.len() * self.depth + k][..rest.len()].copy_from_slice(rest);
            }
        }
    }

    /// Takes each output's `depth` weights in turn, and ignores any after the last output's.
    pub(super) fn pack_transposed<'a>(&mut self, rows: impl Iterator<Item = &'a [f32]>) {
        let block = block(self.set);
        for (output, row) in rows.take(self.outputs).enumerate() {
            let panel = &mut self.panels[output / block * block * self.depth..];
            for (weights, &weight) in panel.chunks_exact_mut(block).zip(row) {
                weights[output % block] = weight;
            }
        }
    }

    /// `out[m] = sum over k of weight[k, m] * x[k]`. A short `x` counts as ending in zeros.
    pub(super) fn multiply(&self, x: &[Lanes], out: &mut [Lanes]) {
        assert!(x.len() <= self.depth && out.len() >= padded(self.outputs));
        if self.set.wide {
            dispatch!(self.set.level, simd => self.multiply_blocks::<_, WIDE>(simd, x, out));
        } else {
            dispatch!(self.set.level, simd => self.multiply_blocks::<_, NARROW>(simd, x, out));
        }
    }

    #[inline(always)]
    fn multiply_blocks<S: Simd, const BLOCK: usize>(
        &self,
        simd: S,
        x: &[Lanes],
        out: &mut [Lanes],
    ) {
        let panels = self.panels.as_chunks::<BLOCK>().0.chunks_exact(self.depth);
        for (panel, out) in panels.zip(out.as_chunks_mut::<BLOCK>().0) {
            let mut sums = [f32x16::splat(simd, 0.0); BLOCK];
            for (weights, x) in panel.iter().zip(x) {
                let x = x.load(simd);
                for m in 0..BLOCK {
                    sums[m] = x.mul_add(weights[m], sums[m]);
                }
            }
            for m in 0..BLOCK {
                out[m].store(sums[m]);
            }
        }
    }
}

/// Sums `x[k] * delta[m]` over rows and steps: the gradient of a `[depth, outputs]` matrix.
///
/// Here the outputs lie in the lanes, so no sum ever runs across a vector.
#[derive(Default)]
pub(super) struct WeightGradient {
    depth: usize,
    outputs: usize,
    /// `[outputs / LANES, STEPS_PER_PASS, rows]`.
    staged: Vec<Lanes>,
    /// `[outputs / LANES, padded(depth)]`.
    sums: Vec<Lanes>,
}

impl WeightGradient {
    pub(super) fn reset(&mut self, depth: usize, outputs: usize) {
        (self.depth, self.outputs) = (depth, outputs);
        self.staged.resize(outputs.div_ceil(LANES) * STEPS_PER_PASS * LANES, Lanes::ZERO);
        zeroed(&mut self.sums, outputs.div_ceil(LANES) * padded(depth));
    }

    /// Keeps one step's `delta`, whose length is a multiple of `LANES`, for the next pass.
    pub(super) fn stage(&mut self, set: InstructionSet, slot: usize, delta: &[Lanes]) {
        let panels = self.staged.as_chunks_mut::<LANES>().0.chunks_exact_mut(STEPS_PER_PASS);
        dispatch!(set.level, simd => {
            for (panel, square) in panels.zip(delta.as_chunks::<LANES>().0) {
                transpose(simd, square, &mut panel[slot]);
            }
        });
    }

    /// Adds the staged steps, whose inputs are `x`: `[steps, padded(depth)]`.
    pub(super) fn add_pass(&mut self, set: InstructionSet, x: &[Lanes]) {
        if set.wide {
            dispatch!(set.level, simd => self.add_blocks::<_, WIDE>(simd, x));
        } else {
            dispatch!(set.level, simd => self.add_blocks::<_, NARROW>(simd, x));
        }
    }

    #[inline(always)]
    fn add_blocks<S: Simd, const BLOCK: usize>(&mut self, simd: S, x: &[Lanes]) {
        let blocks_per_step = padded(self.depth) / BLOCK;
        let x = x.as_chunks::<BLOCK>().0;
        let steps = x.len() / blocks_per_step;
        let panels = self.staged.as_chunks::<LANES>().0.chunks_exact(STEPS_PER_PASS);
        for (panel, totals) in
            panels.zip(self.sums.as_chunks_mut::<BLOCK>().0.chunks_exact_mut(blocks_per_step))
        {
            for (block, totals) in totals[..self.depth.div_ceil(BLOCK)].iter_mut().enumerate() {
                let mut sums = [f32x16::splat(simd, 0.0); BLOCK];
                for (step, deltas) in panel[..steps].iter().enumerate() {
                    let x = &x[step * blocks_per_step + block];
                    for (row, delta) in deltas.iter().enumerate() {
                        let delta = delta.load(simd);
                        for k in 0..BLOCK {
                            sums[k] = delta.mul_add(x[k].0[row], sums[k]);
                        }
                    }
                }
                for k in 0..BLOCK {
                    totals[k].store(totals[k].load(simd) + sums[k]);
                }
            }
        }
    }

    /// Writes the `[depth, outputs]` result.
    pub(super) fn write(&self, gradient: &mut [f32]) {
        let stride = padded(self.depth);
        for (k, row) in gradient.chunks_exact_mut(self.outputs).enumerate() {
            let (whole, rest) = row.as_chunks_mut::<LANES>();
            if !rest.is_empty() {
                rest.copy_from_slice(&self.sums[whole.len() * stride + k].0[..rest.len()]);
            }
            for (panel, part) in whole.iter_mut().enumerate() {
                *part = self.sums[panel * stride + k].0;
            }
        }
    }
}

/// Works in 4 x 4 squares, whose shuffles are cheap on every instruction set.
#[inline(always)]
fn transpose<S: Simd>(simd: S, from: &[Lanes; LANES], to: &mut [Lanes; LANES]) {
    for (i, from) in from.as_chunks::<4>().0.iter().enumerate() {
        for (j, to) in to.as_chunks_mut::<4>().0.iter_mut().enumerate() {
            let mut rows = [f32x4::splat(simd, 0.0); 4];
            for (row, from) in rows.iter_mut().zip(from) {
                *row = f32x4::from_slice(simd, &from.0[4 * j..][..4]);
            }
            let (even, odd) = (rows[0].interleave(rows[2]), rows[1].interleave(rows[3]));
            let (first, second) = (even.0.interleave(odd.0), even.1.interleave(odd.1));
            for (to, column) in to.iter_mut().zip([first.0, first.1, second.0, second.1]) {
                column.store_slice(&mut to.0[4 * i..][..4]);
            }
        }
    }
}
