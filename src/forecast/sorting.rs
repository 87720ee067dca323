//! Sorts each step's draws.

/// The steps that one comparison takes in its vector lanes.
const STEPS: usize = 8;
/// With more paths, those steps outgrow the nearest cache, and a sorting network makes too many comparisons.
const MOST_SIDE_BY_SIDE: usize = 512;

/// From `[paths, horizon]` to `[horizon, paths]`, ascending within a step. A step's draws are all finite, or all NaN.
pub(super) fn sorted_by_step(samples: &[f64], horizon: usize) -> Vec<f64> {
    if samples.len() <= MOST_SIDE_BY_SIDE * horizon {
        return side_by_side(samples, horizon);
    }
    // Finite floats order as these integers do, and integers sort several times as fast.
    let flip = |bits: i64| bits ^ ((bits >> 63) & i64::MAX);
    let mut keys = Vec::with_capacity(samples.len());
    for step in 0..horizon {
        let (start, draws) = (keys.len(), samples[step..].iter().step_by(horizon));
        keys.extend(draws.map(|draw| flip(draw.to_bits().cast_signed())));
        keys[start..].sort_unstable();
    }
    keys.into_iter().map(|key| f64::from_bits(flip(key).cast_unsigned())).collect()
}

fn side_by_side(samples: &[f64], horizon: usize) -> Vec<f64> {
    let mut sorted = Vec::with_capacity(samples.len());
    let mut rows = vec![[0.0; STEPS]; samples.len() / horizon.max(1)];
    for first in (0..horizon).step_by(STEPS) {
        let width = STEPS.min(horizon - first);
        for (row, path) in rows.iter_mut().zip(samples.chunks_exact(horizon)) {
            row[..width].copy_from_slice(&path[first..][..width]);
        }
        sort_columns(&mut rows);
        (0..width).for_each(|step| sorted.extend(rows.iter().map(|row| row[step])));
    }
    sorted
}

/// Batcher's merge exchange. Which rows it compares doesn't depend on their values, so all columns go at once.
fn sort_columns(rows: &mut [[f64; STEPS]]) {
    let bits = rows.len().next_power_of_two().ilog2();
    for run in (0..bits).rev().map(|bit| 1 << bit) {
        exchange(rows, run, run);
        for reach in (run.ilog2() + 1..bits).rev().map(|bit| 1 << bit) {
            exchange(&mut rows[run..], run, reach - run);
        }
    }
}

/// Orders each row of every other `run` with the one that is `distance` after it.
fn exchange(rows: &mut [[f64; STEPS]], run: usize, distance: usize) {
    let mut place = 0;
    while place + distance < rows.len() {
        let (low, high) = (rows[place], rows[place + distance]);
        rows[place] = std::array::from_fn(|n| if high[n] < low[n] { high[n] } else { low[n] });
        rows[place + distance] =
            std::array::from_fn(|n| if high[n] < low[n] { low[n] } else { high[n] });
        place += 1 + ((place + 1) & run);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Key;

    #[test]
    fn any_number_of_paths_and_steps_is_sorted() {
        for (paths, horizon) in (0..=270).chain(509..=518).zip([1, 8, 0, 3, 19].into_iter().cycle())
        {
            // Rounding makes ties.
            let draw = |index| {
                (Key::default().child(paths as u64).uniform(index as u64) * 600.0 - 300.0).round()
            };
            let samples = Vec::from_iter((0..paths * horizon).map(draw));
            let expected = (0..horizon).flat_map(|step| {
                let mut draws = Vec::from_iter(samples.iter().skip(step).step_by(horizon).copied());
                draws.sort_by(f64::total_cmp);
                draws
            });
            assert_eq!(
                sorted_by_step(&samples, horizon),
                Vec::from_iter(expected),
                "{paths} paths"
            );
        }
    }
}
