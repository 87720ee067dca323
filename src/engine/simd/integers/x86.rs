//! The integer products' kernels.
//!
//! SAFETY, for every cast here: `Pairs` and `Lanes` have the size and alignment of one wide register or
//! two narrow ones, and any bits are valid in all of them.
#![allow(unsafe_code)]

use std::arch::asm;
use std::arch::x86_64::*;
use std::mem::transmute;

use super::{Kernel, LANES, Lanes, Pairs, Rounded, Upcoming};

pub(super) const NARROW_BLOCK: usize = 4;

/// Defines a kernel for AVX-512. As with floats, one load brings two outputs' weights, and two sums hold
/// both outputs: the first for the even rows, the second for the odd.
macro_rules! wide {
    ($name:ident, $features:literal, $add:expr) => {
        // Inlined into a kernel with fused products, a plain one would be fused too.
        #[inline(never)]
        #[target_feature(enable = $features)]
        fn $name<const TWOS: usize>(
            [weights, next]: [&Rounded; 2],
            x: &Rounded,
            out: &mut [Lanes],
            adds: bool,
            upcoming: &mut Upcoming,
        ) {
            const EVEN_LANES: u16 = 0x5555;
            // Two sums would wait on a fused product's latency, and need not on a plain addition's.
            if TWOS > 1 && out.len() <= 2 {
                return avx512::<1>([weights, next], x, out, adds, upcoming);
            }
            if TWOS == LANES / 2 && out.len() <= TWOS {
                return $name::<{ LANES / 4 }>([weights, next], x, out, adds, upcoming);
            }
            let (mut sums, mut fetched) = ([[_mm512_setzero_si512(); 2]; TWOS], *upcoming);
            for ((words, later), pair) in weights.pairs.iter().zip(&next.pairs).zip(&x.pairs) {
                fetched.fetch();
                _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(later).cast());
                let address = std::ptr::from_ref(pair).cast::<__m512>();
                let even =
                    _mm512_castps_si512(_mm512_moveldup_ps(unsafe { address.read_volatile() }));
                let odd =
                    _mm512_castps_si512(_mm512_movehdup_ps(unsafe { address.read_volatile() }));
                for (sums, &two) in sums.iter_mut().zip(words.0.as_chunks::<2>().0) {
                    let two = _mm512_set1_epi64(unsafe { transmute::<[u32; 2], i64>(two) });
                    *sums = [$add(sums[0], even, two), $add(sums[1], odd, two)];
                }
            }
            *upcoming = fetched;
            let units = unsafe { transmute::<Lanes, __m512>(x.units) };
            for (two, [even, odd]) in sums.into_iter().enumerate() {
                let (even, odd) = (_mm512_cvtepi32_ps(even), _mm512_cvtepi32_ps(odd));
                let first = _mm512_mask_moveldup_ps(even, !EVEN_LANES, odd);
                let second = _mm512_mask_movehdup_ps(odd, EVEN_LANES, even);
                for (m, sum) in [(2 * two, first), (2 * two + 1, second)] {
                    let Some(out) = out.get_mut(m) else { return };
                    let out = unsafe { transmute::<&mut Lanes, &mut __m512>(out) };
                    let sum = _mm512_mul_ps(sum, _mm512_set1_ps(weights.units.0[m]));
                    *out =
                        _mm512_fmadd_ps(sum, units, if adds { *out } else { _mm512_setzero_ps() });
                }
            }
        }
    };
}

wide!(vnni, "avx512bw,avx512vnni", _mm512_dpwssd_epi32);
wide!(avx512, "avx512bw", |sum, x, weights| _mm512_add_epi32(sum, _mm512_madd_epi16(x, weights)));

/// The products of `x` with one `block` of a panel's weights, as `[outputs, halves]`.
///
/// The loop is written out. The compiler follows each product with its addition, and on Zen 3 the speed of
/// that order changes by about 5% with where the linker happens to put it.
#[inline]
#[target_feature(enable = "avx2")]
fn narrow_sums(
    (weights, block): (&[Pairs], usize),
    x: &[Pairs],
    upcoming: &mut Upcoming,
) -> [[__m256i; 2]; NARROW_BLOCK] {
    const BLOCKS: usize = LANES / NARROW_BLOCK;
    assert!(!x.is_empty() && block < BLOCKS);
    let ends = [x, &weights[..x.len()]].map(|pairs| pairs.as_ptr_range().end.cast::<u32>());
    let mut sums = [[_mm256_setzero_si256(); 2]; NARROW_BLOCK];
    macro_rules! add_products {
        ($output:literal, $low:literal, $high:literal) => {
            concat!(
                concat!("vpbroadcastd {two}, [{weights} + {at} + 4 * ", $output, "]\n"),
                "vpmaddwd {product}, {low}, {two}\n",
                "vpmaddwd {two}, {high}, {two}\n",
                concat!("vpaddd {", $low, "}, {", $low, "}, {product}\n"),
                concat!("vpaddd {", $high, "}, {", $high, "}, {two}"),
            )
        };
    }
    // SAFETY: `at` counts up to zero from the length of `x` before both ends, so it reads all of `x` and as
    // many rows of the weights. A prefetch neither reads nor faults.
    unsafe {
        asm!(
            ".p2align 6",
            "2:",
            "vmovdqa {low}, [{x} + {at}]",
            "vmovdqa {high}, [{x} + {at} + 32]",
            add_products!(0, 0, 1),
            add_products!(1, 2, 3),
            add_products!(2, 4, 5),
            add_products!(3, 6, 7),
            "prefetcht1 [{next}]",
            "add {next}, {stride}",
            "add {at}, 64",
            "jnz 2b",
            inout(ymm_reg) sums[0][0], inout(ymm_reg) sums[0][1],
            inout(ymm_reg) sums[1][0], inout(ymm_reg) sums[1][1],
            inout(ymm_reg) sums[2][0], inout(ymm_reg) sums[2][1],
            inout(ymm_reg) sums[3][0], inout(ymm_reg) sums[3][1],
            x = in(reg) ends[0],
            weights = in(reg) ends[1].wrapping_add(block * NARROW_BLOCK),
            at = inout(reg) size_of_val(x).wrapping_neg() => _,
            next = inout(reg) upcoming.next,
            stride = in(reg) upcoming.stride.div_ceil(BLOCKS),
            low = out(ymm_reg) _, high = out(ymm_reg) _,
            two = out(ymm_reg) _, product = out(ymm_reg) _,
            options(nostack, readonly),
        );
    }
    sums
}

#[target_feature(enable = "avx2,fma")]
fn avx2(
    [weights, _]: [&Rounded; 2],
    x: &Rounded,
    out: &mut [Lanes],
    adds: bool,
    upcoming: &mut Upcoming,
) {
    let units = unsafe { transmute::<Lanes, [__m256; 2]>(x.units) };
    let blocks = out.chunks_mut(NARROW_BLOCK).zip(weights.units.0.as_chunks::<NARROW_BLOCK>().0);
    for (block, (out, own_units)) in (0..LANES / NARROW_BLOCK).zip(blocks) {
        let sums = narrow_sums((&weights.pairs, block), &x.pairs, upcoming);
        for ((out, &unit), sums) in out.iter_mut().zip(own_units).zip(sums) {
            let halves = unsafe { transmute::<&mut Lanes, &mut [__m256; 2]>(out) };
            for ((half, sum), units) in halves.iter_mut().zip(sums).zip(units) {
                let sum = _mm256_mul_ps(_mm256_cvtepi32_ps(sum), _mm256_set1_ps(unit));
                *half = _mm256_fmadd_ps(sum, units, if adds { *half } else { _mm256_setzero_ps() });
            }
        }
    }
}

impl Kernel {
    /// The fastest first.
    pub(in super::super) fn available() -> Vec<Self> {
        let has_avx2 = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
        let has_wide = is_x86_feature_detected!("avx512bw");
        let all = [
            (has_wide && is_x86_feature_detected!("avx512vnni"))
                .then_some(Self(vnni::<{ LANES / 2 }>)),
            has_wide.then_some(Self(avx512::<{ LANES / 2 }>)),
            has_avx2.then_some(Self(avx2)),
        ];
        all.into_iter().flatten().collect()
    }
}
