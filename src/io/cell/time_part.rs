//! The columns that complete a time: a month after a year, or an hour after a date.

use crate::io::cell::{Cell, hints};
use crate::time::civil::{self, Date};
use crate::time::written::{self, Clock};
use crate::time::{DAY, HOUR, MINUTE, Notation, Time};

/// What a column after the first adds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Part {
    Quarter,
    Month,
    Week,
    Day,
    /// A time of day, or an hour's number.
    Clock,
    /// Hours and minutes in one number, as in 930.
    Military,
    Minute,
}

const PART_NAMES: [(Part, &[&str]); 6] = [
    (Part::Quarter, &["quarter", "qtr"]),
    (Part::Month, &["month", "mnth", "mon", "monat", "mois", "mes"]),
    (Part::Week, &["week", "wk", "isoweek", "kw"]),
    (Part::Day, &["day", "tag", "jour", "dia"]),
    (
        Part::Clock,
        &["hour", "hr", "hh", "time", "hourofday", "hourending", "stunde", "heure", "hora"],
    ),
    (Part::Minute, &["minute"]),
];

pub(crate) fn part_named(name: &str) -> Option<Part> {
    PART_NAMES
        .iter()
        .find(|(_, names)| names.contains(&&*hints::plain(name)))
        .map(|&(part, _)| part)
}

/// What a part's cell says.
#[derive(Clone, Copy)]
pub(crate) enum PartValue {
    /// Of a quarter, a month, a week or a day.
    Number(i64),
    Clock(Clock),
}

impl Part {
    pub(crate) fn read(self, cell: Cell<&str>) -> Option<PartValue> {
        let text = cell.to_string().to_lowercase();
        let number = (text.trim_start_matches(['q', 'w', 'm', 'h']).trim().parse::<f64>().ok())
            .filter(|value| value.fract() == 0.0 && (0.0..100.0).contains(value))
            .map(|value| value as i64);
        let after = |seconds: i64| PartValue::Clock(Clock { seconds, offset: None });
        match self {
            Self::Quarter | Self::Week | Self::Day => number.map(PartValue::Number),
            Self::Month => number
                .or_else(|| written::month_named(text.trim_end_matches('.')))
                .map(PartValue::Number),
            Self::Minute => {
                number.filter(|&minute| minute < 60).map(|minute| after(minute * MINUTE))
            }
            Self::Military => (text.parse::<i64>().ok())
                .filter(|clock| (0..=2400).contains(clock) && clock % 100 < 60)
                .map(|clock| after(clock / 100 * HOUR + clock % 100 * MINUTE)),
            Self::Clock => written::parse_clock(&text)
                .map(PartValue::Clock)
                .or_else(|| number.filter(|&hour| hour <= 24).map(|hour| after(hour * HOUR))),
        }
    }

    #[inline]
    pub(crate) fn add(self, value: PartValue, time: Time) -> Option<Time> {
        let days = time.local.div_euclid(DAY);
        match value {
            PartValue::Clock(clock) if clock.offset.is_some() => {
                Some(Clock::on_day(Some(clock), days))
            }
            PartValue::Clock(clock) => Some(Time {
                local: time.local + clock.seconds,
                notation: match time.notation {
                    Notation::Date => Notation::Clock,
                    other => other,
                },
            }),
            PartValue::Number(number) => {
                let Date { year, month, .. } = Date::from_days(days);
                let date = match self {
                    Self::Quarter => Date::checked(year, 3 * number - 2, 1),
                    Self::Month => Date::checked(year, number, 1),
                    Self::Week => civil::iso_week_date(year, number, 1),
                    _ => Date::checked(year, month, number),
                };
                Some(Time { local: date?.days() * DAY, ..time })
            }
        }
    }
}
