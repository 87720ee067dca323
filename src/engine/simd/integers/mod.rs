//! Matrix products in 16-bit integers, which x86 multiplies two at a time.
//!
//! Both vectors of a dot product are scaled to a known length before they are rounded, so no value and no
//! result can overflow. Sums are exact, and so the same in every `Kernel`. `crossed` rounds in its own way.

#[cfg(target_arch = "x86_64")]
mod crossed;
#[cfg(target_arch = "x86_64")]
mod x86;

#[cfg(target_arch = "x86_64")]
pub(super) use crossed::CrossedMatrix;

use super::instruction_set::{InstructionSet, dispatch};
use super::lanes::{LANES, Lanes, Simd, Vector};
use super::matmul::Upcoming;

/// The greatest Euclidean length of a rounded vector, whose square fits in 31 bits.
const LENGTH: f32 = 46000.0;
/// Adding 1.5 * 2^23 rounds to an integer in the low bits.
const ROUNDER: f32 = 12_582_912.0;
/// Added to a sum of squares, so that zeros have a scale too, and two scales' product is no denormal.
const LEAST_SQUARES: f32 = 1e-24;

/// Two values of each lane, in the halves of a word.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
struct Pairs([u32; LANES]);

impl Pairs {
    #[inline(always)]
    fn rounded<S: Simd>(simd: S, [low, high]: &[Lanes; 2], factors: S::Vector) -> Self {
        let (mut both, rounder) = (Lanes::ZERO, simd.splat(ROUNDER));
        let low = low.load(simd).mul_add(factors, rounder);
        both.store(low.with_high_halves(high.load(simd).mul_add(factors, rounder)));
        Self(both.0.map(f32::to_bits))
    }
}

/// A vector in each lane, rounded.
#[derive(Default)]
pub(super) struct Rounded {
    /// `[depth / 2]`. An odd last value is paired with zero.
    pairs: Vec<Pairs>,
    /// What 1 stands for. It is NaN where a value was, which passes that on.
    units: Lanes,
}

impl Rounded {
    pub(super) fn round(&mut self, set: InstructionSet, values: &[Lanes]) -> &Self {
        self.pairs.resize(values.len().div_ceil(2), Pairs::default());
        dispatch!(set, simd => {
            // Four sums don't wait for each other.
            let (mut sums, (fours, rest)) = ([simd.splat(LEAST_SQUARES); 4], values.as_chunks::<4>());
            for four in fours {
                for n in 0..4 {
                    sums[n] = four[n].load(simd).mul_add(four[n].load(simd), sums[n]);
                }
            }
            for value in rest {
                sums[0] = value.load(simd).mul_add(value.load(simd), sums[0]);
            }
            // No value is longer than its quarter of the vector. Where each of those holds at most half
            // of the squares, all values fit in 16 bits.
            let mut squares = (sums[0] + sums[1]) + (sums[2] + sums[3]);
            for sum in sums {
                squares = squares.clamp(sum + sum, simd.splat(f32::INFINITY));
            }
            self.units.store(squares);
            for unit in &mut self.units.0 {
                *unit = unit.sqrt() * LENGTH.recip();
            }
            let factors = simd.splat(1.0) / self.units.load(simd);
            // The odd value comes last, so that the loop has no branch.
            let ((twos, odd), pairs) = (values.as_chunks::<2>(), &mut self.pairs[..]);
            for (pair, two) in pairs.iter_mut().zip(twos) {
                *pair = Pairs::rounded(simd, two, factors);
            }
            if let &[last] = odd {
                pairs[twos.len()] = Pairs::rounded(simd, &[last, Lanes::ZERO], factors);
            }
        });
        self
    }
}

/// A `[depth, outputs]` matrix whose columns are rounded.
#[derive(Default)]
pub(super) struct RoundedMatrix {
    /// `[outputs / LANES]`, each with its outputs in the lanes.
    panels: Vec<Rounded>,
    /// `[depth]`: a panel before it is rounded.
    floats: Vec<Lanes>,
    outputs: usize,
}

impl RoundedMatrix {
    /// `fill` writes the columns from the given output on into the lanes of a `[depth]` panel. It may leave
    /// anything in those past the last.
    pub(super) fn round(
        &mut self,
        set: InstructionSet,
        (depth, outputs): (usize, usize),
        mut fill: impl FnMut(usize, &mut [Lanes]),
    ) {
        self.outputs = outputs;
        self.panels.resize_with(outputs.div_ceil(LANES), Rounded::default);
        self.floats.resize(depth, Lanes::ZERO);
        for (index, panel) in self.panels.iter_mut().enumerate() {
            fill(index * LANES, &mut self.floats);
            panel.round(set, &self.floats);
        }
    }

    /// `out[m] = sum over k of weight[k, m] * x[k]`, as in `Packed::multiply`.
    pub(super) fn multiply(
        &self,
        kernel: Kernel,
        x: &Rounded,
        out: &mut [Lanes],
        upcoming: &[Lanes],
    ) {
        self.run(kernel, x, (out, false), upcoming);
    }

    /// Adds that product to `out`.
    pub(super) fn add_product(&self, kernel: Kernel, x: &Rounded, out: &mut [Lanes]) {
        self.run(kernel, x, (out, true), &[]);
    }

    #[allow(unsafe_code)]
    fn run(
        &self,
        kernel: Kernel,
        x: &Rounded,
        (out, adds): (&mut [Lanes], bool),
        upcoming: &[Lanes],
    ) {
        assert!(x.pairs.len() <= self.panels[0].pairs.len());
        let mut upcoming = Upcoming::new(upcoming, out, self.panels.len() * x.pairs.len());
        for (index, out) in out[..self.outputs].chunks_mut(LANES).enumerate() {
            let weights =
                [index, (index + 1).min(self.panels.len() - 1)].map(|at| &self.panels[at]);
            // SAFETY: only `Kernel::available` makes a kernel, and only for this processor's instructions.
            unsafe { kernel.0(weights, x, out, adds, &mut upcoming) }
        }
    }
}

/// A product that this processor can run: of one panel's weights and `x`, written or added to as many outputs
/// as there are. It is shown the next panel too, since two layers' weights outgrow the nearest cache.
#[derive(Clone, Copy, Debug)]
pub(super) struct Kernel(unsafe fn([&Rounded; 2], &Rounded, &mut [Lanes], bool, &mut Upcoming));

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
        for (depth, outputs) in [(1, 3), (41, 164), (2048, 25)] {
            // The first output's weights and the first rows' values all pull one way.
            let weight =
                |k: usize, m: usize| if m == 0 { 3.0 } else { uniform(k * outputs + m).powi(3) };
            let value = |k: usize, lane: usize| {
                *[1e9, -1e-9, 0.0].get(lane).unwrap_or(&uniform(!(k * LANES + lane)))
            };
            let values = Vec::from_iter(
                (0..depth).map(|k| Lanes(std::array::from_fn(|lane| value(k, lane)))),
            );
            let (mut x, mut matrix) = (Rounded::default(), RoundedMatrix::default());
            x.round(InstructionSet::best(), &values);
            matrix.round(InstructionSet::best(), (depth, outputs), |first, panel| {
                let row = |k| Lanes(std::array::from_fn(|lane| weight(k, first + lane)));
                panel.copy_from_slice(&Vec::from_iter((0..depth).map(row)));
            });
            let twice = |kernel| {
                let mut out = vec![Lanes::ONE; outputs];
                matrix.multiply(kernel, &x, &mut out, &[]);
                matrix.add_product(kernel, &x, &mut out);
                Vec::from_iter(out.iter().map(|lanes| lanes.0))
            };
            let products = Vec::from_iter(Kernel::available().into_iter().map(twice));
            assert!(products.windows(2).all(|two| two[0] == two[1]));
            let tolerance = if depth > 100 { 1e-2 } else { 2e-4 };
            // Each output is held to its own size, and each lane in the units of its own values.
            let unit = |lane: usize| *[1e9, 1e-9].get(lane).unwrap_or(&1.0);
            for (m, sums) in products.iter().flat_map(|own| own.iter().enumerate()) {
                let sum =
                    |lane| (0..depth).map(|k| 2.0 * weight(k, m) * value(k, lane)).sum::<f32>();
                let actual = Vec::from_iter((0..LANES).map(|lane| sums[lane] / unit(lane)));
                let expected = Vec::from_iter((0..LANES).map(|lane| sum(lane) / unit(lane)));
                assert_close("sums", &actual, &expected, tolerance);
                assert_eq!(sums[2], 0.0, "the lane of zeros");
                // Rounding moves each vector by at most `moved` of its length, whatever the other lanes hold.
                let moved = (depth as f32 / 2.0).sqrt() / LENGTH;
                let length = |at: &dyn Fn(usize) -> f32| {
                    (0..depth).map(|k| at(k).powi(2)).sum::<f32>().sqrt()
                };
                for (lane, own) in sums.iter().enumerate() {
                    let most = 2.0 * length(&|k| weight(k, m)) * length(&|k| value(k, lane));
                    assert!((own - sum(lane)).abs() <= 2.0 * moved * most, "{m} in lane {lane}");
                }
            }
        }
    }
}
