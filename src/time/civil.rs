//! Gregorian dates as counts of days since 1970-01-01.
//!
//! Unlike jiff's, these conversions have no range to fall out of, so a window may reach any
//! distance before or after a series.

use serde::{Deserialize, Serialize};

/// Days from 0000-03-01 to 1970-01-01. Years that begin in March end with the leap day.
const EPOCH_SHIFT: i64 = 719_468;
const DAYS_IN_400_YEARS: i64 = 146_097;

/// The order in which a date's day, month and year are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Date {
    pub(crate) year: i64,
    pub(crate) month: i64,
    pub(crate) day: i64,
}

impl Date {
    pub(crate) fn from_days(days: i64) -> Self {
        let quarter_days = 4 * (days + EPOCH_SHIFT) + 3;
        let century = quarter_days.div_euclid(DAYS_IN_400_YEARS);
        let in_century = quarter_days.rem_euclid(DAYS_IN_400_YEARS) | 3;
        let since_march = in_century % 1461 / 4;
        let months = (5 * since_march + 2) / 153;
        Self {
            year: 100 * century + in_century / 1461 + i64::from(months >= 10),
            month: (months + 2) % 12 + 1,
            day: since_march - (153 * months + 2) / 5 + 1,
        }
    }

    /// The date in a month counted from January of year 0; a day past its end is its last.
    pub(crate) fn in_month(months: i64, day: i64) -> Self {
        let first = Self { year: months.div_euclid(12), month: months.rem_euclid(12) + 1, day: 1 };
        Self { day: day.min(first.days_in_month()), ..first }
    }

    #[inline]
    pub(crate) fn days(self) -> i64 {
        let year = self.year - i64::from(self.month <= 2);
        let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
        let since_march = (153 * ((self.month + 9) % 12) + 2) / 5 + self.day - 1;
        365 * year + leap_days + since_march - EPOCH_SHIFT
    }

    pub(crate) fn months(self) -> i64 {
        12 * self.year + self.month - 1
    }

    pub(crate) fn days_in_month(self) -> i64 {
        match self.month {
            2 => {
                28 + i64::from(self.year % 4 == 0 && (self.year % 100 != 0 || self.year % 400 == 0))
            }
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        }
    }

    pub(crate) fn is_month_end(self) -> bool {
        self.day == self.days_in_month()
    }
}

#[cfg(feature = "polars")]
impl Date {
    #[inline]
    pub(crate) fn checked(year: i64, month: i64, day: i64) -> Option<Self> {
        let date = Self { year, month, day };
        ((0..=9999).contains(&year)
            && (1..=12).contains(&month)
            && (1..=date.days_in_month()).contains(&day))
        .then_some(date)
    }
}

/// Here Monday is 1. A week belongs to the year that holds its Thursday.
#[cfg(feature = "polars")]
pub(crate) fn iso_week_date(year: i64, week: i64, day: i64) -> Option<Date> {
    let fourth = Date::checked(year, 1, 4)?.days();
    let monday = fourth - weekday(fourth) + 7 * (week.clamp(0, 54) - 1);
    (Date::from_days(monday + 3).year == year && (1..=7).contains(&day))
        .then(|| Date::from_days(monday + day - 1))
}

/// Monday is 0.
pub(crate) fn weekday(days: i64) -> i64 {
    (days + 3).rem_euclid(7)
}

/// Counts weekdays from Monday 1969-12-29. A weekend counts as the Friday before it.
pub(crate) fn to_business_days(days: i64) -> i64 {
    5 * (days + 3).div_euclid(7) + weekday(days).min(4)
}

pub(crate) fn from_business_days(count: i64) -> i64 {
    7 * count.div_euclid(5) + count.rem_euclid(5) - 3
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_agree_with_jiff() {
        let epoch = jiff::civil::date(1970, 1, 1);
        for days in (-800_000..2_900_000).step_by(97).chain(10_000..12_000) {
            let expected = epoch.checked_add(jiff::Span::new().days(days)).unwrap();
            let date = Date::from_days(days);
            assert_eq!(
                (date.year, date.month, date.day),
                (expected.year().into(), expected.month().into(), expected.day().into())
            );
            assert_eq!(date.days(), days);
            assert_eq!(date.days_in_month(), i64::from(expected.days_in_month()));
            assert_eq!(weekday(days), i64::from(expected.weekday().to_monday_zero_offset()));
        }
    }
}
