//! A roll-out's products on AVX2, by Winograd's inner product.
//!
//! `a * c + b * d` is `(a + d) * (b + c)`, less `a * b` and `c * d`, each of which comes from one vector alone. So half
//! of the products become additions, for which there are more ports. Sums wrap around on the way, and are exact in the end.
//! Values must fit in 15 bits, so training keeps the plain product.
//!
//! SAFETY, for every cast here: `Lanes` has the size and alignment of two registers, and any bits are valid in both.
#![allow(unsafe_code)]

use std::arch::x86_64::*;
use std::mem::transmute;

use fearless_simd::Level;

use super::super::instruction_set::Vectors;
use super::super::matmul::Offsets;
use super::x86::NARROW_BLOCK as BLOCK;
use super::{InstructionSet, LANES, LEAST_SQUARES, LENGTH, Lanes, Pairs, ROUNDER, Rounded};

/// The sum of two rounded values fits in 16 bits.
const MOST_VALUE: f32 = 16383.0;

/// Two values of each of a block's outputs.
type Words = [i32; BLOCK];

/// A `[depth, outputs]` matrix whose columns are rounded. `outputs` is a multiple of `BLOCK`.
pub(in super::super) struct CrossedMatrix {
    /// `[blocks, depth / 2]`, with the depth filled up to a multiple of four.
    pairs: Vec<Words>,
    /// `[depth / 4 + 1, blocks]`: the sum of `-c * d` over so many fours.
    surplus: Vec<Words>,
    /// `[blocks]`: what 1 stands for.
    units: Vec<[f32; BLOCK]>,
}

impl CrossedMatrix {
    /// `None` for any `set` but AVX2.
    pub(in super::super) fn new(
        set: InstructionSet,
        matrix: &[f32],
        outputs: usize,
    ) -> Option<Self> {
        if !matches!(set.vectors, Vectors::Portable(Level::Avx2(_))) {
            return None;
        }
        let (fours, blocks) = ((matrix.len() / outputs).div_ceil(4), outputs / BLOCK);
        let (mut pairs, mut surplus) =
            (vec![[0; BLOCK]; blocks * 2 * fours], vec![[0; BLOCK]; (fours + 1) * blocks]);
        let (mut units, mut columns) = (vec![[0.0; BLOCK]; blocks], Rounded::default());
        let mut panel = vec![Lanes::ZERO; 4 * fours];
        for first in (0..outputs).step_by(LANES) {
            let width = LANES.min(outputs - first);
            for (lanes, row) in panel.iter_mut().zip(matrix.chunks_exact(outputs)) {
                lanes.0[..width].copy_from_slice(&row[first..][..width]);
            }
            // SAFETY: that level proves AVX2 and FMA.
            unsafe { round(&panel, &mut columns) };
            for lane in 0..width {
                let (block, m) = ((first + lane) / BLOCK, lane % BLOCK);
                units[block][m] = columns.units.0[lane];
                for (four, [c, d]) in columns.pairs.as_chunks::<2>().0.iter().enumerate() {
                    let [c, d] = [c, d].map(|pairs| pairs.0[lane].cast_signed());
                    let product = (c >> 16) * (d >> 16) + i32::from(c as i16) * i32::from(d as i16);
                    surplus[(four + 1) * blocks + block][m] =
                        surplus[four * blocks + block][m] - product;
                    let place = 2 * (block * fours + four);
                    (pairs[place][m], pairs[place + 1][m]) = (c, d);
                }
            }
        }
        Some(Self { pairs, surplus, units })
    }

    /// As `Packed::multiply`, plus `offsets`. `x` is rounded into `spare`.
    pub(in super::super) fn multiply(
        &self,
        (x, spare): (&[Lanes], &mut Rounded),
        offsets: Offsets,
        out: &mut [Lanes],
    ) {
        // SAFETY: only a processor with AVX2 makes such a matrix.
        unsafe {
            match offsets {
                Offsets::Shared(all) => {
                    self.run((x, spare), all, |&one| [_mm256_set1_ps(one); 2], out)
                }
                Offsets::ByLane(all) => self.run((x, spare), all, floats, out),
            }
        }
    }

    #[target_feature(enable = "avx2,fma")]
    fn run<T>(
        &self,
        (values, x): (&[Lanes], &mut Rounded),
        offsets: &[T],
        load: impl Fn(&T) -> [__m256; 2],
        out: &mut [Lanes],
    ) {
        round(values, x);
        let (fours, odd) = x.pairs.as_chunks::<2>();
        let mut own_surplus = [_mm256_setzero_si256(); 2];
        for [a, b] in fours {
            for (half, sum) in own_surplus.iter_mut().enumerate() {
                *sum = _mm256_sub_epi32(*sum, _mm256_madd_epi16(words(a)[half], words(b)[half]));
            }
        }
        let (blocks, depth) = (self.units.len(), self.pairs.len() / self.units.len());
        assert!(x.pairs.len() <= depth && offsets.len().min(out.len()) >= blocks * BLOCK);
        let corrections = self.surplus[fours.len() * blocks..].iter().zip(&self.units);
        let outputs = offsets.as_chunks::<BLOCK>().0.iter().zip(out.as_chunks_mut::<BLOCK>().0);
        let columns = self.pairs.chunks_exact(depth).zip(corrections);
        for ((weights, (surplus, units)), (offsets, out)) in columns.zip(outputs) {
            let mut sums = [own_surplus; BLOCK];
            each(&mut sums, |m, _| _mm256_set1_epi32(surplus[m]));
            if let [a] = odd {
                let c = weights[2 * fours.len()];
                each(&mut sums, |m, half| {
                    _mm256_madd_epi16(words(a)[half], _mm256_set1_epi32(c[m]))
                });
            }
            for ([a, b], [c, d]) in fours.iter().zip(weights.as_chunks::<2>().0) {
                each(&mut sums, |m, half| {
                    let left = _mm256_add_epi16(words(a)[half], _mm256_set1_epi32(d[m]));
                    _mm256_madd_epi16(
                        left,
                        _mm256_add_epi16(words(b)[half], _mm256_set1_epi32(c[m])),
                    )
                });
            }
            for m in 0..BLOCK {
                let mut both = load(&offsets[m]);
                for half in 0..2 {
                    let sum =
                        _mm256_mul_ps(_mm256_cvtepi32_ps(sums[m][half]), _mm256_set1_ps(units[m]));
                    both[half] = _mm256_fmadd_ps(sum, floats(&x.units)[half], both[half]);
                }
                out[m] = unsafe { transmute::<[__m256; 2], Lanes>(both) };
            }
        }
    }
}

fn floats(lanes: &Lanes) -> [__m256; 2] {
    unsafe { transmute(*lanes) }
}

fn words(pairs: &Pairs) -> [__m256i; 2] {
    unsafe { transmute(*pairs) }
}

/// Adds to each of a block's sums the `term` for its output and its half of the lanes.
#[inline]
#[target_feature(enable = "avx2")]
fn each(sums: &mut [[__m256i; 2]; BLOCK], term: impl Fn(usize, usize) -> __m256i) {
    for (m, sums) in sums.iter_mut().enumerate() {
        for (half, sum) in sums.iter_mut().enumerate() {
            *sum = _mm256_add_epi32(*sum, term(m, half));
        }
    }
}

/// Scales each lane as far as neither its length passes `LENGTH` nor any pair's `MOST_VALUE`, and rounds it.
#[inline]
#[target_feature(enable = "avx2,fma")]
fn round(values: &[Lanes], x: &mut Rounded) {
    let ((twos, odd), splat) = (values.as_chunks::<2>(), |value| _mm256_set1_ps(value));
    let last = odd.first().map(|&last| [last, Lanes::ZERO]);
    let (mut sums, mut most) = ([splat(LEAST_SQUARES); 2], [splat(0.0); 2]);
    let mut measure = |[low, high]: &[Lanes; 2]| {
        for (half, (low, high)) in floats(low).into_iter().zip(floats(high)).enumerate() {
            let squares = _mm256_fmadd_ps(low, low, _mm256_mul_ps(high, high));
            (sums[half], most[half]) =
                (_mm256_add_ps(sums[half], squares), _mm256_max_ps(most[half], squares));
        }
    };
    twos.iter().for_each(&mut measure);
    last.iter().for_each(&mut measure);
    let (mut units, mut factors) = (sums, sums);
    for half in 0..2 {
        // A NaN is passed on if it is the second operand.
        let of_pair = _mm256_mul_ps(most[half], splat((LENGTH / MOST_VALUE).powi(2)));
        units[half] = _mm256_mul_ps(
            _mm256_sqrt_ps(_mm256_max_ps(of_pair, sums[half])),
            splat(LENGTH.recip()),
        );
        factors[half] = _mm256_div_ps(splat(1.0), units[half]);
    }
    x.units = unsafe { transmute::<[__m256; 2], Lanes>(units) };
    let rounded = |two: &[Lanes; 2]| {
        let mut both = [_mm256_setzero_si256(); 2];
        for (half, words) in both.iter_mut().enumerate() {
            let whole = |one| {
                _mm256_castps_si256(_mm256_fmadd_ps(
                    floats(one)[half],
                    factors[half],
                    splat(ROUNDER),
                ))
            };
            *words =
                _mm256_blend_epi16::<0xAA>(whole(&two[0]), _mm256_slli_epi32::<16>(whole(&two[1])));
        }
        unsafe { transmute::<[__m256i; 2], Pairs>(both) }
    };
    x.pairs.resize(values.len().div_ceil(2), Pairs::default());
    for (pair, two) in x.pairs.iter_mut().zip(twos) {
        *pair = rounded(two);
    }
    if let Some(last) = &last {
        x.pairs[twos.len()] = rounded(last);
    }
}
