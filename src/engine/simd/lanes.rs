//! Sixteen rows side by side, and the instruction sets that compute on them.

use fearless_simd::prelude::*;
use fearless_simd::{Level, f32x16, u32x16};

/// The rows of a tile. It is the same on every instruction set and thread count, which fixes the
/// order of every sum.
pub(super) const LANES: usize = 16;

/// One value for each row of a tile: a cache line.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(64))]
pub(super) struct Lanes(pub(super) [f32; LANES]);

impl Lanes {
    pub(super) const ZERO: Self = Self([0.0; LANES]);
    pub(super) const ONE: Self = Self([1.0; LANES]);

    #[inline(always)]
    pub(super) fn load<S: Simd>(&self, simd: S) -> f32x16<S> {
        f32x16::load_array_ref(simd, &self.0)
    }

    #[inline(always)]
    pub(super) fn store<S: Simd>(&mut self, value: f32x16<S>) {
        value.store_array(&mut self.0);
    }
}

/// Makes `buffer` `len` zeros, keeping its allocation.
pub(super) fn zeroed(buffer: &mut Vec<Lanes>, len: usize) {
    buffer.clear();
    buffer.resize(len, Lanes::ZERO);
}

/// A set of vector instructions that this machine can run.
#[derive(Clone, Copy, Debug)]
pub struct InstructionSet {
    pub(super) level: Level,
    /// Whether products keep ten sums in registers instead of five.
    pub(super) wide: bool,
    pub name: &'static str,
}

impl InstructionSet {
    pub fn best() -> Self {
        Self::available()[0]
    }

    /// The fastest first.
    pub fn available() -> Vec<Self> {
        let found = Level::new();
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        let levels = [
            (found.as_avx512().map(Level::Avx512), "AVX-512"),
            (found.as_avx2().map(Level::Avx2), "AVX2"),
            (found.as_sse4_2().map(Level::Sse4_2), "SSE4.2"),
            (Some(Level::baseline()), "baseline"),
        ];
        #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
        let levels =
            [(Some(found), if cfg!(target_arch = "aarch64") { "NEON" } else { "baseline" })];
        let set = |(level, name): (Option<Level>, _)| {
            Some(Self { level: level?, wide: name == "AVX-512", name })
        };
        levels.into_iter().filter_map(set).collect()
    }

    /// The same instructions with the other block size, so that any machine tests both.
    #[cfg(test)]
    pub(crate) fn with_other_blocks(self) -> Self {
        Self { wide: !self.wide, ..self }
    }
}

/// Vectors whose long chains of dependent steps are interleaved, so that none waits for its last.
const INTERLEAVED: usize = 3;

/// `1 + exp(rate * x)`, to a relative 1e-6 where the result matters. NaN stays NaN.
#[inline(always)]
fn one_plus_exp<S: Simd, const N: usize>(simd: S, x: &[Lanes; N], rate: f32) -> [f32x16<S>; N] {
    // Adding 1.5 * 2^23 rounds to an integer in the low bits; 127 is the exponent's bias.
    const ROUNDER: f32 = 12_582_912.0 + 127.0;
    // A least-squares fit of 2^f on [-0.5, 0.5], from the highest power down.
    const POWER_OF_TWO: [f32; 6] =
        [0.001_321_867_2, 0.009_671_698, 0.055_508_93, 0.240_222_38, 0.693_146_9, 1.0];

    // The clamp keeps products of gates clear of denormals. x86 passes on a NaN in second place.
    let (limit, rate) = (f32x16::splat(simd, 20.0 / rate.abs()), rate * std::f32::consts::LOG2_E);
    let [mut fractions, mut wholes, mut powers] = [[f32x16::splat(simd, POWER_OF_TWO[0]); N]; 3];
    for n in 0..N {
        let x = limit.min((-limit).max(x[n].load(simd)));
        wholes[n] = x.mul_add(rate, ROUNDER);
        fractions[n] = x.mul_sub(rate, wholes[n] - ROUNDER);
    }
    for &coefficient in &POWER_OF_TWO[1..] {
        for n in 0..N {
            powers[n] = powers[n].mul_add(fractions[n], coefficient);
        }
    }
    for n in 0..N {
        let whole_power: f32x16<S> = (wholes[n].bitcast::<u32x16<S>>() << 23).bitcast();
        powers[n] = powers[n].mul_add(whole_power, 1.0);
    }
    powers
}

/// Replaces each `x` with what `finish` makes of `1 + exp(rate * x)`.
#[inline(always)]
pub(super) fn map_exp<S: Simd>(
    simd: S,
    values: &mut [Lanes],
    rate: f32,
    finish: impl Fn(f32x16<S>) -> f32x16<S>,
) {
    let (whole, rest) = values.as_chunks_mut::<INTERLEAVED>();
    for group in whole {
        let sums = one_plus_exp(simd, group, rate);
        for n in 0..INTERLEAVED {
            group[n].store(finish(sums[n]));
        }
    }
    for value in rest {
        value.store(finish(one_plus_exp(simd, &[*value], rate)[0]));
    }
}

#[inline(always)]
pub(super) fn sigmoid<S: Simd>(simd: S, values: &mut [Lanes]) {
    map_exp(
        simd,
        values,
        -1.0,
        #[inline(always)]
        |sum| f32x16::splat(simd, 1.0) / sum,
    );
}

#[inline(always)]
pub(super) fn tanh<S: Simd>(simd: S, values: &mut [Lanes]) {
    map_exp(
        simd,
        values,
        -2.0,
        #[inline(always)]
        |sum| f32x16::splat(simd, 2.0) / sum - 1.0,
    );
}

/// Zeroes what would soon decay into denormals, which some processors take 100 times as long over.
#[inline(always)]
pub(super) fn flush_tiny<S: Simd>(simd: S, x: f32x16<S>) -> f32x16<S> {
    x.abs().simd_lt(1e-18).select(f32x16::splat(simd, 0.0), x)
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;

    use super::*;

    #[test]
    fn activations_are_accurate_everywhere_and_keep_nan() {
        for set in InstructionSet::available() {
            let both = |x: f32| {
                dispatch!(set.level, simd => {
                    let mut values = [Lanes([x; LANES]); 5];
                    sigmoid(simd, &mut values[..4]);
                    tanh(simd, &mut values[4..]);
                    (values[1].0[3], values[4].0[12])
                })
            };
            for x in (-3000..3000).map(|i| i as f32 / 100.0).chain([f32::MIN, f32::INFINITY]) {
                let (sigmoid, tanh) = both(x);
                assert!(
                    (sigmoid - 1.0 / (1.0 + (-x).exp())).abs() < 3e-7,
                    "{} sigmoid({x})",
                    set.name
                );
                assert!((tanh - x.tanh()).abs() < 5e-7, "{} tanh({x})", set.name);
            }
            assert!(both(f32::NAN).0.is_nan() && both(f32::NAN).1.is_nan());
        }
    }
}
