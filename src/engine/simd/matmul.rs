//! Matrix products over a tile: rows lie in the vector lanes, and weights are broadcast.

use std::ops::Range;

use super::instruction_set::{InstructionSet, dispatch};
use super::integers::{Rounded, RoundedMatrix};
use super::lanes::{LANES, Lanes, Simd, Vector, prefetch, zeroed};

/// Steps whose weight gradients are summed in one pass; a panel of them fits the first-level cache.
pub(super) const STEPS_PER_PASS: usize = 8;
/// A weight gradient's sums for one panel. Where the registers hold twice as many, two panels share
/// each broadcast.
const MOST_PANEL_SUMS: usize = 12;

/// Consecutive blocks of one size.
struct Run {
    block: usize,
    range: Range<usize>,
}

/// Cuts `0..len` into blocks of up to `most_sums`. Their sizes differ by one at most, since a small
/// block would wait on the latency of its few sums.
fn runs(most_sums: usize, len: usize) -> Vec<Run> {
    let count = len.div_ceil(most_sums);
    let (block, middle) = (len / count, len % count * (len / count + 1));
    let both = [Run { block: block + 1, range: 0..middle }, Run { block, range: middle..len }];
    both.into_iter().filter(|run| !run.range.is_empty()).collect()
}

/// Calls the `$kernel` that was compiled for a block of `$size`.
macro_rules! sized {
    ($size:expr, $kernel:ident $arguments:tt) => {
        sized!($size, $kernel $arguments, 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24)
    };
    ($size:expr, $kernel:ident $arguments:tt, $($block:literal)*) => {
        match $size {
            $($block => $kernel::<$block> $arguments,)*
            size => unreachable!("no instruction set has blocks of {size}"),
        }
    };
}

/// A matrix in the order that the kernel reads it: a `[depth, block]` panel for each block of outputs.
pub(super) struct Packed {
    set: InstructionSet,
    depth: usize,
    outputs: usize,
    runs: Vec<Run>,
    panels: Vec<f32>,
}

impl Packed {
    pub(super) fn new(set: InstructionSet, depth: usize, outputs: usize) -> Self {
        let runs = runs(set.most_sums, outputs);
        Self { set, depth, outputs, runs, panels: vec![0.0; depth * outputs] }
    }

    /// Takes a `[depth, outputs]` matrix.
    pub(super) fn pack(&mut self, matrix: &[f32]) {
        for Run { block, range } in &self.runs {
            let panels = &mut self.panels[range.start * self.depth..range.end * self.depth];
            sized!(*block, pack_blocks(&matrix[range.start..], (self.depth, self.outputs), panels));
        }
    }

    /// Takes each output's `depth` weights in turn, and ignores any after the last output's.
    pub(super) fn pack_transposed<'a>(&mut self, mut rows: impl Iterator<Item = &'a [f32]>) {
        for &Run { block, ref range } in &self.runs {
            for (output, row) in rows.by_ref().take(range.len()).enumerate() {
                let panel = &mut self.panels[(range.start + output / block * block) * self.depth..];
                for (weights, &weight) in panel.chunks_exact_mut(block).zip(row) {
                    weights[output % block] = weight;
                }
            }
        }
    }

    /// `out[m] = sum over k of weight[k, m] * x[k]`. A short `x` counts as ending in zeros.
    ///
    /// Meanwhile it fetches `upcoming`, which the caller needs next. A product leaves the memory
    /// bus idle, and the elementwise work around it would wait for every line.
    pub(super) fn multiply(&self, x: &[Lanes], out: &mut [Lanes], upcoming: &[Lanes]) {
        self.multiply_from(0, x, out, upcoming);
    }

    /// The same for an `x` that begins with so many zeros, which are left out.
    pub(super) fn multiply_from(
        &self,
        first: usize,
        x: &[Lanes],
        out: &mut [Lanes],
        upcoming: &[Lanes],
    ) {
        assert!(first + x.len() <= self.depth);
        let blocks = self.outputs.div_ceil(self.set.most_sums);
        let mut upcoming = Upcoming::new(upcoming, x, blocks * x.len());
        for Run { block, range } in &self.runs {
            let (panels, out) = (&self.panels[range.start * self.depth..], &mut out[range.clone()]);
            sized!(
                *block,
                multiply_blocks(self.set, (panels, first..self.depth), x, out, &mut upcoming)
            );
        }
    }
}

/// What is added to each output of a product.
#[derive(Clone, Copy)]
pub(super) enum Offsets<'a> {
    Shared(&'a [f32]),
    ByLane(&'a [Lanes]),
}

impl Offsets<'_> {
    pub(super) fn add_to(self, set: InstructionSet, out: &mut [Lanes]) {
        dispatch!(set, simd => match self {
            Self::Shared(offsets) => {
                for (out, &offset) in out.iter_mut().zip(offsets) {
                    out.store(out.load(simd) + simd.splat(offset));
                }
            }
            Self::ByLane(offsets) => {
                for (out, offset) in out.iter_mut().zip(offsets) {
                    out.store(out.load(simd) + offset.load(simd));
                }
            }
        });
    }
}

/// Memory that is fetched `stride` bytes at a time.
#[derive(Clone, Copy)]
pub(super) struct Upcoming {
    pub(super) next: *const i8,
    pub(super) stride: usize,
}

impl Upcoming {
    /// For so many `fetches`. With no `memory`, they go to what is `at_hand`, and cost nothing.
    pub(super) fn new(memory: &[Lanes], at_hand: &[Lanes], fetches: usize) -> Self {
        let next = if memory.is_empty() { at_hand } else { memory }.as_ptr().cast();
        Self { next, stride: size_of_val(memory).div_ceil(fetches) }
    }

    #[inline(always)]
    pub(super) fn fetch(&mut self) {
        prefetch(self.next);
        self.next = self.next.wrapping_add(self.stride);
    }
}

fn pack_blocks<const BLOCK: usize>(
    matrix: &[f32],
    (depth, outputs): (usize, usize),
    panels: &mut [f32],
) {
    for (block, panel) in panels.as_chunks_mut::<BLOCK>().0.chunks_exact_mut(depth).enumerate() {
        for (k, weights) in panel.iter_mut().enumerate() {
            weights.copy_from_slice(&matrix[k * outputs + block * BLOCK..][..BLOCK]);
        }
    }
}

fn multiply_blocks<const BLOCK: usize>(
    set: InstructionSet,
    (panels, rows): (&[f32], Range<usize>),
    x: &[Lanes],
    out: &mut [Lanes],
    upcoming: &mut Upcoming,
) {
    *upcoming = dispatch!(set, simd => {
        let mut upcoming = *upcoming;
        let panels = panels.as_chunks::<BLOCK>().0.chunks_exact(rows.end);
        for (panel, out) in panels.zip(out.as_chunks_mut::<BLOCK>().0) {
            let mut sums = [simd.splat(0.0); BLOCK];
            for (weights, x) in panel[rows.start..].iter().zip(x) {
                upcoming.fetch();
                simd.add_products(x, weights, &mut sums);
            }
            simd.unmix(&mut sums);
            for m in 0..BLOCK {
                out[m].store(sums[m]);
            }
        }
        upcoming
    });
}

/// Sums `x[k] * delta[m]` over rows and steps: the gradient of a `[depth, outputs]` matrix.
///
/// Here the outputs lie in the lanes, so no sum ever runs across a vector.
#[derive(Default)]
pub(super) struct WeightGradient {
    depth: usize,
    outputs: usize,
    runs: Vec<Run>,
    /// `[outputs / LANES, STEPS_PER_PASS, rows]`.
    staged: Vec<Lanes>,
    /// `[outputs / LANES, depth]`.
    sums: Vec<Lanes>,
    /// A pass's `[steps * rows, depth]` inputs and one panel of its deltas, for a product in integers.
    rounded: (RoundedMatrix, Rounded),
}

impl WeightGradient {
    pub(super) fn reset(&mut self, set: InstructionSet, depth: usize, outputs: usize) {
        (self.depth, self.outputs) = (depth, outputs);
        self.runs = runs(set.most_sums.min(MOST_PANEL_SUMS), depth);
        self.staged.resize(outputs.div_ceil(LANES) * STEPS_PER_PASS * LANES, Lanes::ZERO);
        zeroed(&mut self.sums, outputs.div_ceil(LANES) * depth);
    }

    /// Keeps one step's `delta`, whose length is a multiple of `LANES`, for the next pass.
    pub(super) fn stage(&mut self, set: InstructionSet, slot: usize, delta: &[Lanes]) {
        let panels = self.staged.as_chunks_mut::<LANES>().0.chunks_exact_mut(STEPS_PER_PASS);
        dispatch!(set, simd => {
            for (panel, square) in panels.zip(delta.as_chunks::<LANES>().0) {
                simd.transpose(square, &mut panel[slot]);
            }
        });
    }

    /// Adds the staged steps, whose inputs begin the rows of `x`: `[steps, stride]`. The stride must reach
    /// to the end of the inputs' last square.
    pub(super) fn add_pass(&mut self, set: InstructionSet, x: &[Lanes], stride: usize) {
        if let Some(kernel) = set.integers {
            let ((inputs, deltas), rows) = (&mut self.rounded, x.len() / stride * LANES);
            inputs.round(set, (rows, self.depth), |first, panel| dispatch!(set, simd => {
                for (square, x) in panel.as_chunks_mut().0.iter_mut().zip(x.chunks_exact(stride)) {
                    simd.transpose(&x[first..].as_chunks().0[0], square);
                }
            }));
            let panels = self.staged.chunks_exact(STEPS_PER_PASS * LANES);
            for (panel, totals) in panels.zip(self.sums.chunks_exact_mut(self.depth)) {
                inputs.add_product(kernel, deltas.round(set, &panel[..rows]), totals);
            }
            return;
        }
        let (depth, together) = (self.depth, set.most_sums.div_ceil(MOST_PANEL_SUMS));
        let groups = self.staged.as_chunks().0.as_chunks().0.chunks(together);
        for (panels, totals) in groups.zip(self.sums.chunks_mut(together * depth)) {
            for Run { block, range } in &self.runs {
                let pass = Pass { set, x, stride, depth, range: range.clone() };
                sized!(*block, add_blocks(&pass, panels, totals), 1 2 3 4 5 6 7 8 9 10 11 12);
            }
        }
    }

    /// Writes the `[depth, outputs]` result.
    pub(super) fn write(&self, gradient: &mut [f32]) {
        for (k, row) in gradient.chunks_exact_mut(self.outputs).enumerate() {
            let (whole, rest) = row.as_chunks_mut::<LANES>();
            if !rest.is_empty() {
                rest.copy_from_slice(&self.sums[whole.len() * self.depth + k].0[..rest.len()]);
            }
            for (panel, part) in whole.iter_mut().enumerate() {
                *part = self.sums[panel * self.depth + k].0;
            }
        }
    }
}

/// Sixteen outputs' deltas: `[steps, rows]`.
type Panel = [[Lanes; LANES]; STEPS_PER_PASS];

/// The inputs of the staged steps, of which `range` is to be multiplied.
struct Pass<'a> {
    set: InstructionSet,
    /// `[steps, stride]`.
    x: &'a [Lanes],
    stride: usize,
    depth: usize,
    range: Range<usize>,
}

/// `totals` is `[panels, depth]`.
fn add_blocks<const BLOCK: usize>(pass: &Pass, panels: &[Panel], totals: &mut [Lanes]) {
    match panels {
        [first, second] => add_panels::<BLOCK, 2>(pass, [first, second], totals),
        _ => add_panels::<BLOCK, 1>(pass, [&panels[0]], totals),
    }
}

fn add_panels<const BLOCK: usize, const PANELS: usize>(
    pass: &Pass,
    panels: [&Panel; PANELS],
    totals: &mut [Lanes],
) {
    dispatch!(pass.set, simd => {
        for first in pass.range.clone().step_by(BLOCK) {
            let mut sums = [[simd.splat(0.0); BLOCK]; PANELS];
            for (step, x) in pass.x.chunks_exact(pass.stride).enumerate() {
                let x = &x[first..][..BLOCK];
                for row in 0..LANES {
                    let mut deltas = [simd.splat(0.0); PANELS];
                    for (delta, panel) in deltas.iter_mut().zip(panels) {
                        *delta = panel[step][row].load(simd);
                    }
                    for k in 0..BLOCK {
                        let x = simd.splat(x[k].0[row]);
                        for panel in 0..PANELS {
                            sums[panel][k] = deltas[panel].mul_add(x, sums[panel][k]);
                        }
                    }
                }
            }
            for panel in 0..PANELS {
                let totals = &mut totals[panel * pass.depth + first..][..BLOCK];
                for k in 0..BLOCK {
                    totals[k].store(totals[k].load(simd) + sums[panel][k]);
                }
            }
        }
    });
}
