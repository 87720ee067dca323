//! A step's position in the minute, hour, day, week, month and year, in local time.

use serde::{Deserialize, Serialize};

use crate::time::civil::{self, Date};
use crate::time::{DAY, Freq, HOUR, MINUTE};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Cycle {
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Year,
}

impl Cycle {
    /// The cycles that `freq` resolves and that `span` steps go round at least once. Of a longer
    /// cycle, the position would only let the network learn dates by heart.
    pub(crate) fn resolved_by(freq: Freq, span: usize) -> Vec<Self> {
        let Some(step) = freq.seconds() else { return Vec::new() };
        let lengths = [
            (Self::Minute, MINUTE),
            (Self::Hour, HOUR),
            (Self::Day, DAY),
            (Self::Week, 7 * DAY),
            (Self::Month, 28 * DAY),
            (Self::Year, 365 * DAY),
        ];
        let is_resolved = |&(_, length): &(Self, i64)| {
            step < length as f64 && length as f64 <= step * span as f64
        };
        lengths.into_iter().filter(is_resolved).map(|(cycle, _)| cycle).collect()
    }
}

/// Remembers the last day, which most steps of a window share.
pub(super) struct Calendar {
    days: i64,
    /// The day's position in its week, month and year.
    positions: [f32; 3],
}

impl Calendar {
    pub(super) fn new() -> Self {
        Self { days: i64::MIN, positions: [0.0; 3] }
    }

    /// Writes each cycle's position at `local` seconds, from -0.5 to 0.5.
    pub(super) fn write(&mut self, cycles: &[Cycle], local: i64, out: &mut [f32]) {
        let (days, clock) = (local.div_euclid(DAY), local.rem_euclid(DAY));
        if days != self.days {
            let date = Date::from_days(days);
            let day_of_year = days - Date { month: 1, day: 1, ..date }.days();
            self.positions =
                [share(civil::weekday(days), 6), share(date.day - 1, 30), share(day_of_year, 365)];
            self.days = days;
        }
        for (cycle, out) in cycles.iter().zip(out) {
            *out = match cycle {
                Cycle::Minute => share(clock % MINUTE, MINUTE),
                Cycle::Hour => share(clock % HOUR, HOUR),
                Cycle::Day => share(clock, DAY),
                Cycle::Week => self.positions[0],
                Cycle::Month => self.positions[1],
                Cycle::Year => self.positions[2],
            };
        }
    }
}

fn share(position: i64, last: i64) -> f32 {
    position as f32 / last as f32 - 0.5
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::Time;

    #[test]
    fn cycles_follow_the_frequency_and_the_span() {
        let cycles = |freq: &str, span| Cycle::resolved_by(freq.parse().unwrap(), span);
        assert_eq!(cycles("h", 9000), [Cycle::Day, Cycle::Week, Cycle::Month, Cycle::Year]);
        assert_eq!(cycles("15min", 100), [Cycle::Hour, Cycle::Day]);
        assert_eq!(cycles("M", 50), [Cycle::Year]);
        assert!(cycles("Y", 50).is_empty() && cycles("step", 50).is_empty());
    }

    #[test]
    fn positions_are_in_local_time() {
        let sunday: Time = "2023-12-31T18:00+09:00".parse().unwrap();
        let mut out = [0.0; 3];
        Calendar::new().write(&[Cycle::Day, Cycle::Week, Cycle::Month], sunday.local, &mut out);
        assert_eq!(out, [0.25, 0.5, 0.5]);
    }
}
