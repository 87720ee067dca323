//! Times written as plain numbers.

use crate::panel::DataConfig;
use crate::time::civil::{self, Date};
use crate::time::{DAY, HOUR, MINUTE, Notation, Time, Unit};

/// 1970-01-01 as a spreadsheet counts days.
const SPREADSHEET_EPOCH: f64 = 25_569.0;
/// The seconds from 1970 to the year 10000.
const LAST_SECOND: f64 = 253_402_300_800.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum NumericTime {
    Step,
    Year,
    YearWeek,
    YearMonth,
    /// `20240131`, with this many pairs of digits after it for the hour, minute and second.
    Compact(u32),
    /// Since 1970, with this many to the second.
    Epoch(f64),
    Spreadsheet,
}

impl NumericTime {
    /// The reading that fits a column's `values`. Its `name` settles what size alone can't.
    pub(crate) fn detect(name: &str, values: &[f64]) -> Self {
        let counts_steps =
            ["step", "t", "index", "idx", "timeidx", "timestep", "n", "row"].contains(&name);
        let mut sorted = values.to_vec();
        sorted.sort_by(f64::total_cmp);
        let median = sorted.get(sorted.len() / 2).copied().unwrap_or(0.0);
        let fits = |style: &Self| {
            10 * values.iter().filter(|&&value| style.read(value).is_some()).count()
                >= 9 * values.len()
        };
        let calendar = if super::hints::names_weeks(name) {
            [Self::YearWeek, Self::YearMonth]
        } else {
            [Self::YearMonth, Self::YearWeek]
        };
        // Weeks 1 to 12 pass for months, so one week beyond them decides.
        let fits_all = |style: &Self| values.iter().all(|&value| style.read(value).is_some());
        // Statistical offices give a year's total as its month 13. Weeks that come round again go further.
        let spans_years =
            sorted.first().zip(sorted.last()).is_some_and(|(first, last)| last - first > 50.0);
        let has_totals = values
            .iter()
            .all(|&value| Self::YearMonth.read(value).is_some() || Self::YearMonth.is_total(value))
            && (spans_years || name.contains("month") || name.contains("yyyymm"))
            && !super::hints::names_weeks(name);
        let compact = || (0..=3).map(Self::Compact).find(fits);
        match median {
            1e8.. => compact()
                .unwrap_or(Self::Epoch(1000f64.powf(((median.log10() - 8.0) / 3.0).floor()))),
            _ if counts_steps => Self::Step,
            1e7.. => compact().unwrap_or(Self::Step),
            1e5.. if !(180_000.0..220_000.0).contains(&median) => Self::Step,
            1e5.. if has_totals => Self::YearMonth,
            1e5.. => calendar
                .into_iter()
                .find(fits_all)
                .or(calendar.into_iter().find(fits))
                .unwrap_or(Self::Step),
            15_000.0..80_000.0
                if sorted[0] >= 10_000.0
                    || !fits(&Self::Step)
                    || sorted[sorted.len() / 10] >= 15_000.0 =>
            {
                Self::Spreadsheet
            }
            1500.0..2200.0 if fits(&Self::Year) => Self::Year,
            _ => Self::Step,
        }
    }

    /// The reading of the files before, where the numbers would fit both.
    pub(crate) fn as_before(self, config: &DataConfig) -> Self {
        let has_steps = config.freq.is_some_and(|freq| freq.unit == Unit::Step);
        match self {
            Self::Year | Self::YearWeek | Self::YearMonth | Self::Spreadsheet if has_steps => {
                Self::Step
            }
            Self::YearMonth if config.conventions.counts_weeks => Self::YearWeek,
            Self::YearWeek if config.freq.is_some_and(|freq| freq.unit == Unit::Month) => {
                Self::YearMonth
            }
            other => other,
        }
    }

    /// Whether `value` stands for a whole year among its months.
    pub(crate) fn is_total(self, value: f64) -> bool {
        self == Self::YearMonth && value % 100.0 == 13.0
    }

    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::Step => "step numbers",
            Self::Year => "years",
            Self::YearWeek => "years and ISO weeks, as in 202405",
            Self::YearMonth => "years and months, as in 202401",
            Self::Compact(_) => "dates without separators, as in 20240131",
            Self::Epoch(1.0) => "seconds since 1970",
            Self::Epoch(1000.0) => "milliseconds since 1970",
            Self::Epoch(_) => "micro- or nanoseconds since 1970",
            Self::Spreadsheet => "spreadsheet day numbers",
        }
    }

    pub(crate) fn read(self, value: f64) -> Option<Time> {
        let clock = |seconds: f64| {
            (seconds.abs() < LAST_SECOND)
                .then_some(Time { local: seconds as i64, notation: Notation::Clock })
        };
        let whole = || (value.fract() == 0.0 && value.abs() < 1e15).then_some(value as i64);
        let midnight = |date: Date| {
            (1000..3000)
                .contains(&date.year)
                .then_some(Time { local: date.days() * DAY, notation: Notation::Date })
        };
        match self {
            Self::Step => Some(Time { local: whole()?, notation: Notation::Step }),
            Self::Year => midnight(Date::checked(whole()?, 1, 1)?),
            Self::YearWeek => midnight(civil::iso_week_date(whole()? / 100, whole()? % 100, 1)?),
            Self::YearMonth => midnight(Date::checked(whole()? / 100, whole()? % 100, 1)?),
            Self::Compact(pairs) => {
                let (date, time) = (
                    whole()? / 100i64.pow(pairs),
                    whole()? % 100i64.pow(pairs) * 100i64.pow(3 - pairs),
                );
                let (hour, minute, second) = (time / 10_000, time / 100 % 100, time % 100);
                let day = midnight(Date::checked(date / 10_000, date / 100 % 100, date % 100)?)?;
                let is_valid = hour <= 24 && minute < 60 && second < 60 && date >= 18_000_000;
                clock((day.local + hour * HOUR + minute * MINUTE + second) as f64)
                    .filter(|_| is_valid)
            }
            Self::Epoch(per_second) => clock((value / per_second + 1e-3).floor()),
            Self::Spreadsheet => {
                // Five decimals of a day are nearly a second, so what is that near a minute is on it.
                let seconds = (value - SPREADSHEET_EPOCH) * DAY as f64;
                let minute = (seconds / 60.0).round() * 60.0;
                clock(if (seconds - minute).abs() < 0.9 { minute } else { seconds.round() })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_size_and_the_name_decide_the_reading() {
        let cases = [
            ("date", [20_240_131.0, 20_240_201.0], "2024-01-31T00:00:00"),
            ("time", [2_024_013_113.0, 2_024_013_114.0], "2024-01-31T13:00:00"),
            ("time", [1_706_659_200.0, 1_706_662_800.0], "2024-01-31T00:00:00"),
            ("time", [1_706_659_200e3, 1_706_662_800e3], "2024-01-31T00:00:00"),
            ("date", [45_322.5, 45_323.0], "2024-01-31T12:00:00"),
            ("period", [202_401.0, 202_402.0], "2024-01-01"),
            ("period", [202_405.0, 202_413.0], "2024-01-29"),
            ("period", [202_305.0, 202_413.0], "2023-05-01"),
            ("year", [1999.0, 2000.0], "1999-01-01"),
            ("step", [1999.0, 2000.0], "1999"),
            ("time", [1.0, 2.0], "1"),
        ];
        for (name, values, expected) in cases {
            assert_eq!(
                NumericTime::detect(name, &values).read(values[0]).unwrap().to_string(),
                expected,
                "{values:?}"
            );
        }
    }
}
