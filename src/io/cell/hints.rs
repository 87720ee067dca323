//! What columns' names suggest. The lists hold names as `plain` gives them, the surest first.

pub(crate) use crate::io::cell::names::plain;

const TIMES: [&str; 28] = [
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
pub(crate) const IDS: [&str; 6] =
    ["itemid", "uniqueid", "seriesid", "timeseriesid", "seriesname", "series"];
pub(crate) const TARGETS: [&str; 4] = ["target", "targetvalue", "y", "value"];
/// Chosen only where a file has ids and several numeric columns.
pub(crate) const LIKELY_TARGETS: [&str; 10] = [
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

pub(crate) fn is_known(name: &str) -> bool {
    let name = plain(name);
    TIMES.iter().chain(&IDS).chain(&TARGETS).any(|&known| known == name)
}

/// The place of a name among [`TIMES`].
pub(crate) fn time_rank(name: &str) -> Option<usize> {
    let name = plain(name);
    TIMES.iter().position(|&known| known == name)
}

pub(crate) fn names_an_entity(name: &str) -> bool {
    let last_word =
        name.rsplit(|c: char| !c.is_alphanumeric()).find(|word| !word.is_empty()).unwrap_or("");
    ENTITIES.contains(&&*plain(last_word))
        || ["Id", "ID", "Name", "Code"]
            .iter()
            .any(|suffix| name.ends_with(suffix) && name.contains(char::is_lowercase))
}

/// Whether it is like `WeekEndingDate` or `Hour (YYYYMMDDHH)`.
pub(crate) fn mentions_time(name: &str) -> bool {
    let words = ["date", "datum", "fecha", "time", "yyyy", "hour", "day", "month", "period"];
    words.iter().any(|word| plain(name).contains(word)) || names_weeks(name)
}

pub(crate) fn names_weeks(name: &str) -> bool {
    let name = plain(name);
    ["week", "woche", "semaine", "semana"].iter().any(|word| name.contains(word))
        || ["kw", "wk"].contains(&&*name)
}

/// Whether it is like `day_name` or `Shift Code`, whose cells take turns within one series.
pub(crate) fn names_a_turn(name: &str) -> bool {
    [
        "day", "hour", "time", "week", "month", "quarter", "season", "period", "shift", "slot",
        "tariff",
    ]
    .iter()
    .any(|word| plain(name).contains(word))
}

/// Whether it is what pandas, R or a missing header leaves over row numbers.
pub(crate) fn may_number_rows(name: &str) -> bool {
    ["column1", "unnamed0", "index", "indexlevel0", "row", "rownames", "x", "id", "no", "nr", ""]
        .contains(&&*plain(name))
}

/// Whether it is like `Transaction` or `invoice_no`, whose numbers name a purchase.
pub(crate) fn names_a_receipt(name: &str) -> bool {
    const RECEIPTS: [&str; 8] =
        ["transaction", "receipt", "invoice", "order", "ticket", "bill", "basket", "bon"];
    let plain = plain(name);
    let stem = ["number", "num", "nr", "no", "id"].iter().find_map(|end| plain.strip_suffix(end));
    RECEIPTS.contains(&stem.unwrap_or(&plain)) || names_an_entity(name)
}
