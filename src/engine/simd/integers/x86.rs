//! The integer products' kernels.
//!
//! SAFETY, for every cast here: `Pairs` and `Lanes` have the size and alignment of one wide register or
//! two narrow ones, and any bits are valid in all of them.
#![allow(unsafe_code)]

use std::arch::x86_64::*;
use std::mem::transmute;

use super::{Kernel, Lanes, Pairs, Rounded};

const WIDE_BLOCK: usize = 16;
const NARROW_BLOCK: usize = 4;

/// Defines a kernel for AVX-512. As with floats, one load brings two outputs' weights, and two sums hold
/// both outputs: the first for the even rows, the second for the odd.
macro_rules! wide {
    ($name:ident, $features:literal, $add:expr) => {
        #[target_feature(enable = $features)]
        fn $name(matrix: &Rounded, pairs: &[Pairs], out: &mut [Lanes]) {
            const EVEN_LANES: u16 = 0x5555;
            for ((panel, units), out) in
                matrix.blocks::<WIDE_BLOCK>().zip(out.chunks_mut(WIDE_BLOCK))
            {
                let mut sums = [[_mm512_setzero_si512(); 2]; WIDE_BLOCK / 2];
                for (words, pair) in panel.iter().zip(pairs) {
                    let address = std::ptr::from_ref(pair).cast::<__m512>();
                    let even =
                        _mm512_castps_si512(_mm512_moveldup_ps(unsafe { address.read_volatile() }));
                    let odd =
                        _mm512_castps_si512(_mm512_movehdup_ps(unsafe { address.read_volatile() }));
                    for (sums, &two) in sums.iter_mut().zip(words.as_chunks::<2>().0) {
                        let two = _mm512_set1_epi64(unsafe { transmute::<[i32; 2], i64>(two) });
                        *sums = [$add(sums[0], even, two), $add(sums[1], odd, two)];
                    }
                }
                let outs = out.as_chunks_mut::<2>().0.iter_mut().zip(units.as_chunks::<2>().0);
                for ((out, units), [even, odd]) in outs.zip(sums) {
                    let (even, odd) = (_mm512_cvtepi32_ps(even), _mm512_cvtepi32_ps(odd));
                    let out = unsafe { transmute::<&mut [Lanes; 2], &mut [__m512; 2]>(out) };
                    let first = _mm512_mask_moveldup_ps(even, !EVEN_LANES, odd);
                    let second = _mm512_mask_movehdup_ps(odd, EVEN_LANES, even);
                    out[0] = _mm512_fmadd_ps(first, _mm512_set1_ps(units[0]), out[0]);
                    out[1] = _mm512_fmadd_ps(second, _mm512_set1_ps(units[1]), out[1]);
                }
            }
        }
    };
}

wide!(vnni, "avx512vnni", _mm512_dpwssd_epi32);
wide!(avx512, "avx512bw", |sum, x, weights| _mm512_add_epi32(sum, _mm512_madd_epi16(x, weights)));

#[target_feature(enable = "avx2,fma")]
fn avx2(matrix: &Rounded, pairs: &[Pairs], out: &mut [Lanes]) {
    for ((panel, units), out) in
        matrix.blocks::<NARROW_BLOCK>().zip(out.as_chunks_mut::<NARROW_BLOCK>().0)
    {
        let mut sums = [[_mm256_setzero_si256(); 2]; NARROW_BLOCK];
        for (words, &pair) in panel.iter().zip(pairs) {
            let halves = unsafe { transmute::<Pairs, [__m256i; 2]>(pair) };
            for (sums, &word) in sums.iter_mut().zip(words) {
                for (sum, half) in sums.iter_mut().zip(halves) {
                    *sum = _mm256_add_epi32(*sum, _mm256_madd_epi16(half, _mm256_set1_epi32(word)));
                }
            }
        }
        for ((out, &unit), sums) in out.iter_mut().zip(units).zip(sums) {
            let halves = unsafe { transmute::<&mut Lanes, &mut [__m256; 2]>(out) };
            for (half, sum) in halves.iter_mut().zip(sums) {
                *half = _mm256_fmadd_ps(_mm256_cvtepi32_ps(sum), _mm256_set1_ps(unit), *half);
            }
        }
    }
}

impl Rounded {
    /// Each block's words and units.
    fn blocks<const N: usize>(&self) -> impl Iterator<Item = (&[[i32; N]], &[f32; N])> {
        let panels = self.words.as_chunks().0.chunks_exact(self.words.len() / self.units.len());
        panels.zip(self.units.as_chunks().0)
    }
}

impl Kernel {
    /// The fastest first.
    pub(in super::super) fn available() -> Vec<Self> {
        let has_avx2 = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
        let all = [
            is_x86_feature_detected!("avx512vnni").then_some(Self { run: vnni, block: WIDE_BLOCK }),
            is_x86_feature_detected!("avx512bw").then_some(Self { run: avx512, block: WIDE_BLOCK }),
            has_avx2.then_some(Self { run: avx2, block: NARROW_BLOCK }),
        ];
        all.into_iter().flatten().collect()
    }
}
