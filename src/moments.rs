//! The mean and the spread of some values.

/// Of the values that aren't NaN. `magnitude` is their mean absolute value.
#[derive(Clone, Copy, Default)]
pub(crate) struct Moments {
    pub(crate) count: f64,
    pub(crate) mean: f64,
    pub(crate) magnitude: f64,
    pub(crate) deviation: f64,
}

impl Moments {
    pub(crate) fn of(values: &[f64]) -> Option<Self> {
        // Distances from one of the values keep their digits when all are near 1e9, and are
        // exactly zero when all are equal.
        let shift = *values.iter().rfind(|value| !value.is_nan())?;
        // Four strands of count, distance, squared distance and magnitude, which vectorise.
        let mut sums = [[0.0; 4]; 4];
        let mut add = |four: &[f64; 4]| {
            for (strand, &value) in four.iter().enumerate() {
                let if_observed = |term: f64| if value.is_nan() { 0.0 } else { term };
                let distance = if_observed(value - shift);
                sums[0][strand] += if_observed(1.0);
                sums[1][strand] += distance;
                sums[2][strand] += distance * distance;
                sums[3][strand] += if_observed(value.abs());
            }
        };
        // Counted from the end, so that missing values before the first change no rounding.
        let (rest, whole) = values.as_rchunks::<4>();
        whole.iter().rev().for_each(&mut add);
        let mut first = [f64::NAN; 4];
        first[4 - rest.len()..].copy_from_slice(rest);
        add(&first);

        let [count, distance, square, magnitude] = sums.map(|strands| strands.iter().sum::<f64>());
        let offset = distance / count;
        let deviation = (square / count - offset * offset).max(0.0).sqrt();
        Some(Self { count, mean: shift + offset, magnitude: magnitude / count, deviation })
    }

    pub(crate) fn pooled(parts: &[Self]) -> Self {
        let Some(first) = parts.first() else { return Self::default() };
        let count: f64 = parts.iter().map(|part| part.count).sum();
        let average = |term: &dyn Fn(&Self) -> f64| {
            parts.iter().map(|part| part.count * term(part)).sum::<f64>() / count
        };
        let mean = first.mean + average(&|part| part.mean - first.mean);
        let variance = average(&|part| part.deviation.powi(2) + (part.mean - mean).powi(2));
        Self { count, mean, magnitude: average(&|part| part.magnitude), deviation: variance.sqrt() }
    }
}
