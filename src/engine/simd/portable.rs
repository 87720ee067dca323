//! Vectors on every instruction set that `fearless_simd` has.

use fearless_simd::prelude::{Simd as Token, *};
use fearless_simd::{f32x4, f32x16, u32x16};

use super::lanes::{LANES, Lanes, Simd, Vector, operator};

#[derive(Clone, Copy)]
pub(super) struct Portable<T>(pub(super) T);

#[derive(Clone, Copy)]
pub(super) struct PortableVector<T: Token>(f32x16<T>);

impl<T: Token> Simd for Portable<T> {
    type Vector = PortableVector<T>;

    #[inline(always)]
    fn splat(self, value: f32) -> Self::Vector {
        PortableVector(f32x16::splat(self.0, value))
    }

    #[inline(always)]
    fn load(self, lanes: &Lanes) -> Self::Vector {
        PortableVector(f32x16::load_array_ref(self.0, &lanes.0))
    }

    /// Works in 4 x 4 squares, whose shuffles are cheap on every instruction set.
    #[inline(always)]
    fn transpose(self, from: &[Lanes; LANES], to: &mut [Lanes; LANES]) {
        for (i, from) in from.as_chunks::<4>().0.iter().enumerate() {
            for (j, to) in to.as_chunks_mut::<4>().0.iter_mut().enumerate() {
                let mut rows = [f32x4::splat(self.0, 0.0); 4];
                for (row, from) in rows.iter_mut().zip(from) {
                    *row = f32x4::from_slice(self.0, &from.0[4 * j..][..4]);
                }
                let (even, odd) = (rows[0].interleave(rows[2]), rows[1].interleave(rows[3]));
                let (first, second) = (even.0.interleave(odd.0), even.1.interleave(odd.1));
                for (to, column) in to.iter_mut().zip([first.0, first.1, second.0, second.1]) {
                    column.store_slice(&mut to.0[4 * i..][..4]);
                }
            }
        }
    }
}

impl<T: Token> Vector for PortableVector<T> {
    #[inline(always)]
    fn store(self, lanes: &mut Lanes) {
        self.0.store_array(&mut lanes.0);
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, term: Self) -> Self {
        Self(self.0.mul_add(factor.0, term.0))
    }

    #[inline(always)]
    fn clamp(self, low: Self, high: Self) -> Self {
        // x86 passes on a NaN only if it is the second operand.
        Self(high.0.min(low.0.max(self.0)))
    }

    #[inline(always)]
    fn and(self, mask: Self) -> Self {
        Self((self.0.bitcast::<u32x16<T>>() & mask.0.bitcast::<u32x16<T>>()).bitcast())
    }

    #[inline(always)]
    fn low_bits_as_exponent(self) -> Self {
        Self((self.0.bitcast::<u32x16<T>>() << 23).bitcast())
    }

    #[inline(always)]
    fn with_high_halves(self, high: Self) -> Self {
        let low = self.0.bitcast::<u32x16<T>>() & u32x16::splat(self.0.simd, 0xFFFF);
        Self((low | (high.0.bitcast::<u32x16<T>>() << 16)).bitcast())
    }

    #[inline(always)]
    fn zero_below(self, limit: Self) -> Self {
        Self(self.0.abs().simd_lt(limit.0).select(f32x16::splat(self.0.simd, 0.0), self.0))
    }
}

operator!([T: Token] PortableVector<T>, Add, add, |left, right| left + right);
operator!([T: Token] PortableVector<T>, Sub, sub, |left, right| left - right);
operator!([T: Token] PortableVector<T>, Mul, mul, |left, right| left * right);
operator!([T: Token] PortableVector<T>, Div, div, |left, right| left / right);
