//! Small loops over slices of floats.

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
