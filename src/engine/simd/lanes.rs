//! Sixteen rows side by side, and what the kernels ask of an instruction set.

use std::ops::{Add, Div, Mul, Sub};

/// The rows of a tile. It is the same on every instruction set and thread count, which fixes the
/// order of every sum.
pub(super) const LANES: usize = 16;

/// One value for each row of a tile: a cache line.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, align(64))]
pub(super) struct Lanes(pub(super) [f32; LANES]);

impl Lanes {
    pub(super) const ZERO: Self = Self([0.0; LANES]);
    pub(super) const ONE: Self = Self([1.0; LANES]);

    #[inline(always)]
    pub(super) fn load<S: Simd>(&self, simd: S) -> S::Vector {
        simd.load(self)
    }

    #[inline(always)]
    pub(super) fn store(&mut self, value: impl Vector) {
        value.store(self);
    }
}

/// Makes `buffer` `len` zeros, keeping its allocation.
pub(super) fn zeroed(buffer: &mut Vec<Lanes>, len: usize) {
    buffer.clear();
    buffer.resize(len, Lanes::ZERO);
}

/// Starts to bring the cache line at `address`, which need not be valid, into the second-level cache.
#[inline(always)]
#[allow(unsafe_code, unused_variables)]
pub(super) fn prefetch(address: *const i8) {
    // SAFETY: every x86-64 has SSE, and a prefetch neither reads nor faults.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address)
    };
}

/// Proof that this processor has an instruction set, and the only way to make its vectors.
pub(super) trait Simd: Copy {
    type Vector: Vector;

    fn splat(self, value: f32) -> Self::Vector;

    fn load(self, lanes: &Lanes) -> Self::Vector;

    fn transpose(self, from: &[Lanes; LANES], to: &mut [Lanes; LANES]);

    /// Adds `x * weights[m]` to each sum. Their lanes may be mixed up until `unmix`.
    #[inline(always)]
    fn add_products<const N: usize>(
        self,
        x: &Lanes,
        weights: &[f32; N],
        sums: &mut [Self::Vector; N],
    ) {
        let x = self.load(x);
        for m in 0..N {
            sums[m] = x.mul_add(self.splat(weights[m]), sums[m]);
        }
    }

    #[inline(always)]
    fn unmix<const N: usize>(self, _sums: &mut [Self::Vector; N]) {}
}

/// `Lanes` in registers.
pub(super) trait Vector:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    fn store(self, lanes: &mut Lanes);

    /// `self * factor + term`.
    fn mul_add(self, factor: Self, term: Self) -> Self;

    /// NaN stays NaN.
    fn clamp(self, low: Self, high: Self) -> Self;

    /// Zero in the lanes where `mask` has no bit set, and unchanged where it has all.
    fn and(self, mask: Self) -> Self;

    /// Moves the lowest bits into the exponent's place.
    fn low_bits_as_exponent(self) -> Self;

    /// The low 16 bits of each lane, under those of `high`.
    fn with_high_halves(self, high: Self) -> Self;

    /// Zero where the magnitude is below `limit`. NaN stays NaN.
    fn zero_below(self, limit: Self) -> Self;
}

/// Gives a vector type one of the four operators.
macro_rules! operator {
    ([$($generics:tt)*] $vector:ty, $trait:ident, $method:ident, |$left:ident, $right:ident| $body:expr) => {
        impl<$($generics)*> std::ops::$trait for $vector {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                let ($left, $right) = (self.0, other.0);
                Self($body)
            }
        }
    };
}
pub(super) use operator;
