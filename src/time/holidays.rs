//! Public holidays by ISO 3166 country and region, from the table of `tools/make_holidays.py`.

use std::collections::BTreeMap;
use std::io::read_to_string;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use flate2::read::GzDecoder;
use serde::{Deserialize, Serialize};

use super::civil;
use crate::error::quoted;

/// The years that the table holds.
pub(crate) const YEARS: RangeInclusive<i64> = 1990..=2050;

/// Each holiday's or event's days since 1970-01-01, by its name.
pub(crate) type Dates = BTreeMap<String, Vec<i64>>;

struct Table {
    /// A name, and the distances between its days.
    holidays: Vec<(&'static str, &'static str)>,
    /// Each code's places in `holidays`.
    regions: BTreeMap<&'static str, &'static str>,
    weekends: BTreeMap<&'static str, &'static str>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let text = read_to_string(GzDecoder::new(&include_bytes!("holidays.tsv.gz")[..]));
    let text: &'static str = text.expect("the built-in table is gzipped text").leak();
    let mut parts = text.split("\n\n");
    let mut rows =
        || parts.next().unwrap_or_default().lines().filter_map(|line| line.split_once('\t'));
    Table { holidays: rows().collect(), regions: rows().collect(), weekends: rows().collect() }
});

fn numbers(text: &str) -> impl Iterator<Item = i64> {
    text.split(' ').filter_map(|number| number.parse().ok())
}

pub(crate) fn is_known(code: &str) -> bool {
    TABLE.regions.contains_key(code)
}

pub(crate) fn of(code: &str) -> Option<Dates> {
    let holiday = |line: i64| {
        let (name, distances) = TABLE.holidays[line as usize];
        let days = numbers(distances).scan(0, |day, distance| {
            *day += distance;
            Some(*day)
        });
        (name.to_owned(), days.collect())
    };
    Some(numbers(TABLE.regions.get(code)?).map(holiday).collect())
}

/// The days of the week on which a place rests. By default, they are Saturday and Sunday.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Weekends {
    /// Each day from which they were others, with a bit for each from Monday on.
    changes: Vec<(i64, u8)>,
    /// The weekend days that are worked in place of others, as in China. Sorted.
    worked: Vec<i64>,
}

impl Weekends {
    pub(crate) fn of(code: &str) -> Self {
        let (changes, worked) =
            TABLE.weekends.get(code).and_then(|row| row.split_once('\t')).unwrap_or_default();
        let changes = Vec::from_iter(numbers(changes));
        Self {
            changes: changes.as_chunks().0.iter().map(|&[day, bits]| (day, bits as u8)).collect(),
            worked: numbers(worked).collect(),
        }
    }

    pub(crate) fn is_worked(&self, day: i64) -> bool {
        self.worked.binary_search(&day).is_ok()
    }

    pub(crate) fn is_off(&self, day: i64) -> bool {
        let latest = self.changes.iter().rfind(|&&(since, _)| since <= day);
        latest.map_or(0b110_0000, |&(_, bits)| bits) >> civil::weekday(day) & 1 == 1
            && !self.is_worked(day)
    }
}

/// Says that `code` is unknown, and lists its country's regions, or else the countries.
pub(crate) fn unknown(code: &str) -> String {
    let country = code.split(['-', '_']).next().unwrap_or_default().trim().to_uppercase();
    let is_near = |known: &&str| {
        if is_known(&country) { known.starts_with(&country) } else { !known.contains('-') }
    };
    let near: Vec<&str> = TABLE.regions.keys().copied().filter(is_near).collect();
    format!("there are no holidays for {}; use one of {}", quoted(code), near.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::civil::Date;

    #[test]
    fn weekends_follow_the_country_and_its_changes() {
        let off = |code, year, month, day| {
            let (weekends, monday) = (Weekends::of(code), Date { year, month, day }.days());
            Vec::from_iter((0..7).filter(|day| weekends.is_off(monday + day)))
        };
        assert_eq!([off("DE", 2024, 1, 1), off("IL", 2024, 1, 1)], [[5, 6], [4, 5]]);
        assert_eq!([off("SA", 2012, 1, 2), off("SA", 2024, 1, 1)], [[3, 4], [4, 5]]);
        assert_eq!(off("CN", 2024, 1, 29), [5]);
    }

    #[test]
    fn regions_add_their_own_days_to_the_countrys() {
        let has = |code, name: &str, year, month, day| {
            let day = Date { year, month, day }.days();
            of(code).unwrap().get(name).is_some_and(|days| days.contains(&day))
        };
        assert!(has("DE", "Good Friday", 2025, 4, 18) && has("DE-BY", "Good Friday", 2050, 4, 8));
        assert!(has("DE-BY", "Epiphany", 2024, 1, 6) && !has("DE", "Epiphany", 2024, 1, 6));
        assert!(has("US", "Thanksgiving Day", 1990, 11, 22));
        assert!(unknown("DE-XX").contains("DE, DE-") && unknown("XX").contains("DE, DJ"));
    }
}
