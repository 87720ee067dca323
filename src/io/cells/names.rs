//! What columns' names suggest. The lists hold names as `plain` gives them, the surest first.

use std::collections::HashSet;

pub(in crate::io) const TIMES: [&str; 28] = [
    "timestamp",
    "ds",
    "datetime",
    "date",
    "datum",
    "fecha",
    "datekey",
    "dateid",
    "yyyymmdd",
    "time",
    "period",
    "timeperiod",
    "day",
    "week",
    "month",
    "quarter",
    "year",
    "monat",
    "jahr",
    "année",
    "año",
    "yearmonth",
    "yearweek",
    "epoch",
    "timeidx",
    "timestep",
    "step",
    "t",
];
pub(in crate::io) const IDS: [&str; 6] =
    ["itemid", "uniqueid", "seriesid", "timeseriesid", "seriesname", "series"];
pub(in crate::io) const TARGETS: [&str; 4] = ["target", "targetvalue", "y", "value"];
/// Chosen only where a file has ids and several numeric columns.
pub(in crate::io) const LIKELY_TARGETS: [&str; 10] = [
    "sales",
    "demand",
    "load",
    "quantity",
    "qty",
    "units",
    "unitssold",
    "unitsales",
    "consumption",
    "count",
];
/// Words that a name of something with its own series ends in.
const ENTITIES: [&str; 27] = [
    "id",
    "sku",
    "item",
    "product",
    "article",
    "store",
    "shop",
    "dept",
    "department",
    "meter",
    "sensor",
    "station",
    "site",
    "location",
    "region",
    "country",
    "city",
    "warehouse",
    "symbol",
    "ticker",
    "name",
    "code",
    "nbr",
    "no",
    "ean",
    "upc",
    "variable",
];

/// Lower-case letters and digits only: `" Item ID"` is `itemid`.
pub(in crate::io) fn plain(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

pub(in crate::io) fn is_known(name: &str) -> bool {
    let name = plain(name);
    TIMES.iter().chain(&IDS).chain(&TARGETS).any(|&known| known == name)
}

pub(in crate::io) fn names_an_entity(name: &str) -> bool {
    let last_word =
        name.rsplit(|c: char| !c.is_alphanumeric()).find(|word| !word.is_empty()).unwrap_or("");
    ENTITIES.contains(&&*plain(last_word))
        || ["Id", "ID", "Name", "Code"]
            .iter()
            .any(|suffix| name.ends_with(suffix) && name.contains(char::is_lowercase))
}

pub(in crate::io) fn names_weeks(name: &str) -> bool {
    let name = plain(name);
    ["week", "woche", "semaine", "semana"].iter().any(|word| name.contains(word))
        || ["kw", "wk"].contains(&&*name)
}

/// Whether it is like `day_name` or `Shift Code`, whose cells take turns within one series.
pub(in crate::io) fn names_a_turn(name: &str) -> bool {
    [
        "day", "hour", "time", "week", "month", "quarter", "season", "period", "shift", "slot",
        "tariff",
    ]
    .iter()
    .any(|word| plain(name).contains(word))
}

/// Whether it is what pandas, R or a missing header leaves over row numbers.
pub(in crate::io) fn may_number_rows(name: &str) -> bool {
    ["column1", "unnamed0", "index", "indexlevel0", "row", "rownames", "x", "id", "no", "nr", ""]
        .contains(&&*plain(name))
}

/// The one name that `wanted` means: itself, or else itself but for case and spaces.
pub(in crate::io) fn position(names: &[String], wanted: &str) -> Option<usize> {
    let relaxed = |name: &str| name.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
    let only = |simplify: &dyn Fn(&str) -> String| {
        let wanted = simplify(wanted);
        let mut matches = names.iter().enumerate().filter(|(_, name)| simplify(name) == wanted);
        matches.next().filter(|_| matches.next().is_none()).map(|(index, _)| index)
    };
    names.iter().position(|name| name == wanted).or_else(|| only(&relaxed))
}

/// Names blank columns by their place, and numbers repeated names.
pub(in crate::io) fn distinct(names: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = HashSet::new();
    let make_distinct = |(index, name): (usize, String)| {
        let mut name = if name.trim().is_empty() {
            format!("column_{}", index + 1)
        } else {
            name.trim().to_owned()
        };
        while !seen.insert(name.clone()) {
            name = format!("{name}_{}", index + 1);
        }
        name
    };
    names.enumerate().map(make_distinct).collect()
}
