//! Ridge regression.

use crate::floats::dot;

/// The coefficients of all `columns` but the last, which is the target. `penalty` must be positive.
pub(super) fn solve(columns: &[Vec<f32>], penalty: f64) -> Vec<f32> {
    // Cholesky's factor of the normal equations, by rows. The target's row solves its first half.
    let mut factor = Vec::<Vec<f64>>::new();
    for column in columns {
        let mut row = Vec::<f64>::new();
        for (other, above) in columns.iter().zip(&factor) {
            let known: f64 = row.iter().zip(above).map(|(own, above)| own * above).sum();
            row.push((f64::from(dot(column, other)) - known) / above[row.len()]);
        }
        let left = f64::from(dot(column, column)) - row.iter().map(|own| own * own).sum::<f64>();
        row.push((left.max(0.0) + penalty).sqrt());
        factor.push(row);
    }
    let mut solution = factor.pop().unwrap_or_default();
    solution.pop();
    for (index, row) in factor.iter().enumerate().rev() {
        solution[index] /= row[index];
        let found = solution[index];
        solution[..index].iter_mut().zip(row).for_each(|(left, entry)| *left -= found * entry);
    }
    solution.into_iter().map(|coefficient| coefficient as f32).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::assert_close;

    #[test]
    fn equal_columns_share_their_coefficient_and_an_empty_one_has_none() {
        let column = |of: fn(f32) -> f32| Vec::from_iter((0..999).map(|row| of(row as f32)));
        let target = column(|row| 3.0 * row.sin() - 0.5);
        let columns =
            [column(f32::sin), column(|_| 1.0), column(f32::sin), column(|_| 0.0), target];
        assert_close("coefficients", &solve(&columns, 0.1), &[1.5, -0.5, 1.5, 0.0], 1e-3);
    }
}
