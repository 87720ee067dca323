//! Weekdays on which a daily series never has a value, and so is closed.

use serde::{Deserialize, Serialize};

use crate::time::{Freq, Unit};

const WEEKDAYS: usize = 7;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct ClosedWeekdays {
    /// A weekday is closed while its run of blanks is less likely than this, by how often the other
    /// days are blank.
    chance: f64,
    /// Holidays can blank one weekday for a few weeks running.
    fewest_weeks: i32,
}

impl ClosedWeekdays {
    pub(crate) const USUAL: Self = Self { chance: 1e-3, fewest_weeks: 4 };

    /// Which of so many `steps` are closed, each judged by the `values` up to it. A series that goes below
    /// zero is no demand, and has none.
    pub(crate) fn among(self, steps: usize, values: &[f64], freq: Freq) -> Vec<usize> {
        let mut closed = Vec::new();
        if freq != Freq::new(Unit::Day, 1) || !values.iter().any(|x| x.is_nan()) {
            return closed;
        }
        // For each weekday: its blanks in all, and since its last value.
        let (mut blanks, mut runs, mut is_signed) = ([0; WEEKDAYS], [0; WEEKDAYS], false);
        for step in 0..steps {
            let (day, value) = (step % WEEKDAYS, values.get(step));
            if let Some(&value) = value {
                blanks[day] += i32::from(value.is_nan());
                // In a week with few values, the series is just missing.
                let week = values[step.saturating_sub(WEEKDAYS)..step].iter();
                let stands_out = || 2 * week.filter(|value| !value.is_nan()).count() > WEEKDAYS;
                runs[day] = if value.is_nan() { runs[day] + i32::from(stands_out()) } else { 0 };
                is_signed |= value < 0.0;
            }
            let run = runs[day];
            let others = (step.min(values.len()) * (WEEKDAYS - 1) / WEEKDAYS) as f64;
            let rate = f64::from(blanks.iter().sum::<i32>() - blanks[day] + 1) / (others + 2.0);
            if !is_signed && run >= self.fewest_weeks && rate.powi(run) < self.chance {
                closed.push(step);
            }
        }
        closed
    }
}
