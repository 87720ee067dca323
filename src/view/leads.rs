//! Finds by how many steps a past-only covariate leads the target.

use super::baseline::Baseline;
use super::{Column, Input};
use crate::panel::Panel;

const MOST_ROWS: usize = 50_000;
const LONGEST_LEAD: usize = 400;
/// The t statistic from which a correlation counts; high, since hundreds of leads are tried.
const THRESHOLD: f64 = 6.0;

/// The lead at which the changes of the two correlate most, or 1 if none stands out.
pub(crate) fn lead(input: &Input, panel: &Panel, horizon: usize, season: usize) -> usize {
    let longest = (2 * horizon).max(4 * season).min(LONGEST_LEAD);
    let rows: usize = panel.series().iter().map(|series| series.values.len().min(MOST_ROWS)).sum();
    // For each lead, the sum of the products and of their squares.
    let mut sums = vec![(0.0, 0.0); longest + 1];
    for series in panel.series().iter().step_by(rows.div_ceil(MOST_ROWS).max(1)) {
        let first = series.values.len().saturating_sub(MOST_ROWS);
        let positions = first as i64..series.values.len() as i64;
        let column = Column::new(input, series, positions.clone(), None);
        let covariate: Vec<f64> =
            column.standardised(positions).into_iter().map(f64::from).collect();
        let (target, covariate) =
            (changes(&series.values[first..], season), changes(&covariate, season));
        for (lead, (sum, squares)) in sums.iter_mut().enumerate() {
            for (y, x) in target.iter().skip(lead).zip(&covariate) {
                *sum += x * y;
                *squares += (x * y).powi(2);
            }
        }
    }
    let strength = |lead: usize| sums[lead].0.abs() / sums[lead].1.sqrt().max(f64::MIN_POSITIVE);
    let best = (0..=longest).max_by(|&a, &b| strength(a).total_cmp(&strength(b)));
    best.filter(|&lead| strength(lead) > THRESHOLD).unwrap_or(1).max(1)
}

/// First differences, less their season, and scaled to a mean magnitude of one. Levels and
/// seasons would correlate at any lead.
fn changes(values: &[f64], season: usize) -> Vec<f64> {
    let steps: Vec<f64> = values.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let usual = Baseline::additive(&steps, 4 * season.max(8), season);
    let change = |(t, step): (usize, &f64)| step - usual.seasonal(t);
    let changes =
        steps.iter().enumerate().map(change).map(|step| if step.is_nan() { 0.0 } else { step });
    let changes: Vec<f64> = changes.collect();
    let size = changes.iter().map(|step| step.abs()).sum::<f64>() / changes.len() as f64;
    changes.iter().map(|step| step / size.max(f64::MIN_POSITIVE)).collect()
}
