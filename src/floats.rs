//! Small loops over slices of floats.

/// Runs `loops` with the widest vectors that the processor has, which changes no result. Only what is
/// inlined into them gains.
#[inline]
pub(crate) fn vectorised<T>(loops: impl FnOnce() -> T) -> T {
    fearless_simd::dispatch!(fearless_simd::Level::new(), _ => loops())
}

/// Little-endian, as weights are stored.
pub(crate) fn bytes_of(floats: &[f32]) -> Vec<u8> {
    floats.iter().flat_map(|float| float.to_le_bytes()).collect()
}

pub(crate) fn floats_of(bytes: &[u8]) -> impl Iterator<Item = f32> {
    bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes))
}

pub(crate) fn add_scaled(sums: &mut [f64], factor: f64, terms: &[f64]) {
    if factor != 0.0 {
        sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
    }
}

pub(crate) fn running_totals(terms: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let add = |total: &mut f64, term| {
        *total += term;
        Some(*total)
    };
    terms.into_iter().scan(0.0, add).collect()
}

/// Sums `term` of each pair in sixteen strands, which vectorise. The slices have one length.
#[inline(always)]
pub(crate) fn sum_of_pairs<T>(left: &[T], right: &[T], term: impl Fn(T, T) -> T) -> T
where
    T: Copy + Default + std::ops::Add<Output = T>,
{
    let ((left, left_rest), (right, right_rest)) =
        (left.as_chunks::<16>(), right.as_chunks::<16>());
    let (mut sums, mut whole) = ([T::default(); 16], T::default());
    for (left, right) in left.iter().zip(right) {
        for strand in 0..16 {
            sums[strand] = sums[strand] + term(left[strand], right[strand]);
        }
    }
    if !left.is_empty() {
        whole = sums.into_iter().fold(whole, T::add);
    }
    left_rest.iter().zip(right_rest).fold(whole, |sum, (&left, &right)| sum + term(left, right))
}

pub(crate) fn sum(values: &[f32]) -> f32 {
    sum_of_pairs(values, values, |value, _| value)
}

/// Of slices of one length.
pub(crate) fn dot(left: &[f32], right: &[f32]) -> f32 {
    vectorised(
        #[inline(always)]
        || sum_of_pairs(left, right, |left, right| left * right),
    )
}
