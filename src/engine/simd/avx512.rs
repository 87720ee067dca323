//! Vectors on AVX-512 F, BW, DQ and VL. `fearless_simd` asks for Ice Lake's later extensions too,
//! which would leave Skylake and Cascade Lake servers at half width.
//!
//! SAFETY, for every intrinsic here: only `detect` makes an `Avx512`, and only an `Avx512` makes a
//! `Register`, so whoever holds either runs on a processor that has the instructions.
#![allow(unsafe_code)]

use std::arch::x86_64::*;
use std::mem::transmute;

use super::lanes::{LANES, Lanes, Simd, Vector, operator};

#[derive(Clone, Copy, Debug)]
pub(super) struct Avx512(());

#[derive(Clone, Copy)]
pub(super) struct Register(__m512);

impl Avx512 {
    pub(super) fn detect() -> Option<Self> {
        let is_there = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl");
        is_there.then_some(Self(()))
    }

    /// Compiles `kernel`, which must be inlined, with these instructions.
    #[inline(always)]
    pub(super) fn run<T>(self, kernel: impl FnOnce(Self) -> T) -> T {
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
        fn enabled<T>(simd: Avx512, kernel: impl FnOnce(Avx512) -> T) -> T {
            kernel(simd)
        }
        unsafe { enabled(self, kernel) }
    }
}

impl Simd for Avx512 {
    type Vector = Register;

    #[inline(always)]
    fn splat(self, value: f32) -> Register {
        Register(unsafe { _mm512_set1_ps(value) })
    }

    #[inline(always)]
    fn load(self, lanes: &Lanes) -> Register {
        // SAFETY: `Lanes` has a register's size and alignment.
        Register(unsafe { _mm512_load_ps(lanes.0.as_ptr()) })
    }

    /// Four perfect shuffles of 256 values transpose them.
    #[inline(always)]
    fn transpose(self, from: &[Lanes; LANES], to: &mut [Lanes; LANES]) {
        // SAFETY: any 64 bytes are a register of integers.
        let [low, high]: [__m512i; 2] = [0, LANES / 2].map(|first| unsafe {
            let index = |lane: usize| (first + lane / 2 + lane % 2 * LANES) as u32;
            transmute::<[u32; LANES], _>(std::array::from_fn(index))
        });
        let mut rows = [self.splat(0.0); LANES];
        for (row, from) in rows.iter_mut().zip(from) {
            *row = self.load(from);
        }
        for _ in 0..LANES.ilog2() {
            let before = rows;
            for i in 0..LANES / 2 {
                let (upper, lower) = (before[i].0, before[i + LANES / 2].0);
                rows[2 * i] = Register(unsafe { _mm512_permutex2var_ps(upper, low, lower) });
                rows[2 * i + 1] = Register(unsafe { _mm512_permutex2var_ps(upper, high, lower) });
            }
        }
        for (to, row) in to.iter_mut().zip(rows) {
            row.store(to);
        }
    }

    /// Skylake falls behind with a load for every multiply-add, so one load brings two weights.
    /// Two sums then hold both of their outputs: the first for the even rows, the second for the odd.
    #[inline(always)]
    fn add_products<const N: usize>(self, x: &Lanes, weights: &[f32; N], sums: &mut [Register; N]) {
        // Loads that stay apart double their lanes for free. Shuffles would take a multiplier's port.
        let address = std::ptr::from_ref(x).cast::<__m512>();
        // SAFETY: `Lanes` has a register's size and alignment.
        let even = Register(unsafe { _mm512_moveldup_ps(address.read_volatile()) });
        let odd = Register(unsafe { _mm512_movehdup_ps(address.read_volatile()) });
        let (pairs, last) = weights.as_chunks::<2>();
        for (pair, sums) in pairs.iter().zip(sums.as_chunks_mut::<2>().0) {
            // SAFETY: any eight bytes are an `f64`.
            let bits = unsafe { transmute::<[f32; 2], f64>(*pair) };
            let pair = Register(unsafe { _mm512_castpd_ps(_mm512_set1_pd(bits)) });
            *sums = [even.mul_add(pair, sums[0]), odd.mul_add(pair, sums[1])];
        }
        if let [weight] = *last {
            sums[N - 1] = self.load(x).mul_add(self.splat(weight), sums[N - 1]);
        }
    }

    #[inline(always)]
    fn unmix<const N: usize>(self, sums: &mut [Register; N]) {
        const EVEN_LANES: u16 = 0x5555;
        for pair in sums.as_chunks_mut::<2>().0 {
            let [Register(even), Register(odd)] = *pair;
            pair[0] = Register(unsafe { _mm512_mask_moveldup_ps(even, !EVEN_LANES, odd) });
            pair[1] = Register(unsafe { _mm512_mask_movehdup_ps(odd, EVEN_LANES, even) });
        }
    }
}

impl Vector for Register {
    #[inline(always)]
    fn store(self, lanes: &mut Lanes) {
        // SAFETY: `Lanes` has a register's size and alignment.
        unsafe { _mm512_store_ps(lanes.0.as_mut_ptr(), self.0) }
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, term: Self) -> Self {
        Self(unsafe { _mm512_fmadd_ps(self.0, factor.0, term.0) })
    }

    #[inline(always)]
    fn clamp(self, low: Self, high: Self) -> Self {
        // A NaN is passed on only if it is the second operand.
        Self(unsafe { _mm512_min_ps(high.0, _mm512_max_ps(low.0, self.0)) })
    }

    #[inline(always)]
    fn and(self, mask: Self) -> Self {
        Self(unsafe { _mm512_and_ps(self.0, mask.0) })
    }

    #[inline(always)]
    fn low_bits_as_exponent(self) -> Self {
        Self(unsafe { _mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(self.0))) })
    }

    #[inline(always)]
    fn with_high_halves(self, high: Self) -> Self {
        let [low, high] = unsafe { transmute::<[Self; 2], [__m512i; 2]>([self, high]) };
        let (high, odd_halves) = (unsafe { _mm512_slli_epi32::<16>(high) }, 0xAAAA_AAAA);
        Self(unsafe { _mm512_castsi512_ps(_mm512_mask_mov_epi16(low, odd_halves, high)) })
    }

    #[inline(always)]
    fn zero_below(self, limit: Self) -> Self {
        let kept = unsafe { _mm512_cmp_ps_mask::<_CMP_NLT_UQ>(_mm512_abs_ps(self.0), limit.0) };
        Self(unsafe { _mm512_maskz_mov_ps(kept, self.0) })
    }
}

operator!([] Register, Add, add, |left, right| unsafe { _mm512_add_ps(left, right) });
operator!([] Register, Sub, sub, |left, right| unsafe { _mm512_sub_ps(left, right) });
operator!([] Register, Mul, mul, |left, right| unsafe { _mm512_mul_ps(left, right) });
operator!([] Register, Div, div, |left, right| unsafe { _mm512_div_ps(left, right) });
