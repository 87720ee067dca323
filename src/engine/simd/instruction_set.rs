//! Finds the processor's vector instructions, and runs a kernel on them.

use std::hint::black_box;
use std::time::Instant;

use fearless_simd::Level;

#[cfg(target_arch = "x86_64")]
use super::avx512::Avx512;
use super::integers::Kernel;
use super::lanes::{LANES, Lanes, Simd, Vector};

/// The sums that a product keeps in AVX-512's 32 registers, beside its operands.
const MOST_SUMS_WIDE: usize = 24;
/// Elsewhere a sum takes two of 16 registers (AVX2), or four of 32 (NEON).
const MOST_SUMS_NARROW: usize = 6;

#[derive(Clone, Copy, Debug)]
pub(super) enum Vectors {
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512),
    Portable(Level),
}

/// A set of vector instructions that this machine can run.
#[derive(Clone, Copy, Debug)]
pub struct InstructionSet {
    pub(super) vectors: Vectors,
    /// The sums that a product keeps in registers at once.
    pub(super) most_sums: usize,
    /// How the layers' matrices are multiplied, if not in floats.
    pub(super) integers: Option<Kernel>,
    pub name: &'static str,
}

impl InstructionSet {
    pub fn best() -> Self {
        Self::available()[0]
    }

    /// The fastest first.
    pub fn available() -> Vec<Self> {
        let (found, kernels) = (Level::new(), Kernel::available());
        let portable = |level, name| Self {
            vectors: Vectors::Portable(level),
            most_sums: MOST_SUMS_NARROW,
            integers: kernels.last().copied().filter(|_| name == "AVX2"),
            name,
        };
        let sets = [
            #[cfg(target_arch = "x86_64")]
            Avx512::detect().map(|token| Self {
                vectors: Vectors::Avx512(token),
                most_sums: MOST_SUMS_WIDE,
                integers: kernels.first().copied(),
                name: "AVX-512",
            }),
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            found.as_avx2().map(|token| portable(Level::Avx2(token), "AVX2")),
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            found.as_sse4_2().map(|token| portable(Level::Sse4_2(token), "SSE4.2")),
            Some(if cfg!(target_arch = "aarch64") {
                portable(found, "NEON")
            } else {
                portable(Level::baseline(), "baseline")
            }),
        ];
        sets.into_iter().flatten().collect()
    }

    /// The same instructions, with nothing rounded to integers.
    #[must_use]
    pub fn in_floats(self) -> Self {
        Self { integers: None, ..self }
    }

    /// The same instructions with the other block size, so that any machine tests both.
    #[cfg(test)]
    pub(crate) fn with_other_blocks(self) -> Self {
        Self { most_sums: MOST_SUMS_WIDE + MOST_SUMS_NARROW - self.most_sums, ..self }
    }
}

/// Compiles `$body` once for each instruction set, and runs that of `$set`. Whatever it calls with
/// `$simd` must be `#[inline(always)]`, or it is compiled without the instructions.
macro_rules! dispatch {
    ($set:expr, $simd:pat => $body:expr) => {
        match $set.vectors {
            #[cfg(target_arch = "x86_64")]
            $crate::engine::simd::instruction_set::Vectors::Avx512(token) => token.run(
                #[inline(always)]
                |$simd| $body,
            ),
            $crate::engine::simd::instruction_set::Vectors::Portable(level) => {
                fearless_simd::dispatch!(level, token => {
                    let $simd = $crate::engine::simd::portable::Portable(token);
                    $body
                })
            }
        }
    };
}
pub(super) use dispatch;

impl InstructionSet {
    /// How fast this thread does nothing but multiply and add, which no kernel can beat.
    pub fn peak_gflops(self) -> f64 {
        if self.most_sums == MOST_SUMS_WIDE {
            self.gflops_of::<MOST_SUMS_WIDE>()
        } else {
            self.gflops_of::<MOST_SUMS_NARROW>()
        }
    }

    fn gflops_of<const SUMS: usize>(self) -> f64 {
        let (rounds, started) = (1_000_000_000 / SUMS, Instant::now());
        dispatch!(self, simd => {
            let (half, mut kept) = (simd.splat(black_box(0.5)), black_box([Lanes::ONE; SUMS]));
            let mut sums = [half; SUMS];
            for (sum, kept) in sums.iter_mut().zip(&kept) {
                *sum = kept.load(simd);
            }
            for _ in 0..rounds {
                for sum in &mut sums {
                    *sum = sum.mul_add(half, half);
                }
            }
            for (sum, kept) in sums.into_iter().zip(&mut kept) {
                kept.store(sum);
            }
            black_box(kept);
        });
        (2 * LANES * SUMS) as f64 * rounds as f64 / started.elapsed().as_secs_f64() / 1e9
    }
}
