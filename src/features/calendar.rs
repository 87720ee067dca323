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

/// One step's place in every cycle.
#[derive(Clone, Copy)]
pub(super) struct Calendar {
    /// The seconds since midnight.
    clock: i32,
    /// The day's position in its week, month and year.
    positions: [f32; 3],
}

impl Calendar {
    /// `locals` are local times in seconds. Most share their day with the one before.
    pub(super) fn along(locals: &[i64]) -> Vec<Self> {
        let (mut known_day, mut positions) = (None, [0.0; 3]);
        let step = |local: &i64| {
            let days = local.div_euclid(DAY);
            if known_day.replace(days) != Some(days) {
                let date = Date::from_days(days);
                let day_of_year = days - Date { month: 1, day: 1, ..date }.days();
                positions = [
                    share(civil::weekday(days), 6),
                    share(date.day - 1, 30),
                    share(day_of_year, 365),
                ];
            }
            Self { clock: local.rem_euclid(DAY) as i32, positions }
        };
        locals.iter().map(step).collect()
    }

    /// From -0.5 to 0.5.
    pub(super) fn position(self, cycle: Cycle) -> f32 {
        let clock = i64::from(self.clock);
        match cycle {
            Cycle::Minute => share(clock % MINUTE, MINUTE),
            Cycle::Hour => share(clock % HOUR, HOUR),
            Cycle::Day => share(clock, DAY),
            Cycle::Week => self.positions[0],
            Cycle::Month => self.positions[1],
            Cycle::Year => self.positions[2],
        }
    }

    /// A triangle from 1, at the share `peak` of the cycle, to -1 half a cycle later.
    pub(super) fn wave(self, cycle: Cycle, peak: f32) -> f32 {
        let distance = (self.position(cycle) + 0.5 - peak).abs();
        1.0 - 4.0 * distance.min(1.0 - distance)
    }

    pub(super) fn is_weekend(self) -> bool {
        self.positions[0] >= share(5, 6)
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
        let step = Calendar::along(&[sunday.local])[0];
        let positions = [Cycle::Day, Cycle::Week, Cycle::Month].map(|cycle| step.position(cycle));
        assert_eq!(positions, [0.25, 0.5, 0.5]);
        assert_eq!([0.0, 0.25].map(|peak| step.wave(Cycle::Day, peak)), [0.0, -1.0]);
        assert!(step.is_weekend());
    }
}
