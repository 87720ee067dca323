//! Numbers as people write them.

use super::Cell;
use crate::panel::DataConfig;

const MISSING: [&str; 22] = [
    "-", "--", "---", "–", "—", ".", "..", "...", ":", "?", "na", "n/a", "n.a.", "#n/a", "#na",
    "<na>", "nan", "nat", "null", "none", "missing", "\\n",
];
const CURRENCIES: [&str; 34] = [
    "US$", "R$", "A$", "C$", "$", "€", "£", "¥", "₹", "₩", "₽", "₺", "₪", "฿", "zł", "Kč", "kr.",
    "kr", "Fr.", "USD", "EUR", "GBP", "JPY", "CHF", "CAD", "AUD", "CNY", "INR", "SEK", "NOK",
    "DKK", "PLN", "BRL", "MXN",
];

/// The letters that statistical offices put after a number: provisional, estimated and so on.
const FLAG_LETTERS: &str = "bcdefnprsuz";
/// These change the number: billions, and an account's credit and debit.
const NOT_FLAGS: [&str; 3] = ["bn", "cr", "dr"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Decimal {
    Point,
    Comma,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Number {
    Value(f64),
    Missing,
    Infinite,
    Bad,
}

/// The user's own spellings of "missing".
pub(crate) struct MissingValues {
    texts: Vec<String>,
    /// So that `-200` also covers `-200.0`, and cells that aren't text.
    numbers: Vec<f64>,
}

impl MissingValues {
    pub(crate) fn of(config: &DataConfig) -> Self {
        let texts: Vec<String> =
            config.missing_values.iter().map(|text| text.trim().to_owned()).collect();
        Self { numbers: texts.iter().filter_map(|text| text.parse().ok()).collect(), texts }
    }
}

#[inline(always)]
pub(crate) fn read(cell: Cell<&str>, decimal: Decimal, missing: &MissingValues) -> Number {
    let value = match cell {
        Cell::Blank => return Number::Missing,
        Cell::Time(_) => return Number::Bad,
        Cell::Integer(value) => value as f64,
        Cell::Number(value) => value,
        Cell::Text(text) if missing.texts.iter().any(|spelling| spelling == text) => {
            return Number::Missing;
        }
        Cell::Text(text) => match parse_bare(text, decimal) {
            Some(value) => value,
            None if is_missing(without_flag(text)) => return Number::Missing,
            None => match parse_decorated(text, decimal) {
                Some(value) => value,
                None => return Number::Bad,
            },
        },
    };
    if value.is_nan() || missing.numbers.contains(&value) {
        Number::Missing
    } else if value.is_infinite() {
        Number::Infinite
    } else {
        Number::Value(value)
    }
}

/// As [`read`], with yes and no as 1 and 0.
pub(crate) fn read_real(cell: Cell<&str>, decimal: Decimal, missing: &MissingValues) -> Number {
    match (read(cell, decimal, missing), cell) {
        (Number::Bad, Cell::Text(text)) => match &*text.to_lowercase() {
            "true" | "yes" => Number::Value(1.0),
            "false" | "no" => Number::Value(0.0),
            _ => Number::Bad,
        },
        (number, _) => number,
    }
}

fn is_missing(text: &str) -> bool {
    MISSING.iter().any(|spelling| spelling.eq_ignore_ascii_case(text))
}

/// Takes a remark's mark off a value, as in `153 p`, `4.2(P)` and `44.6*`.
pub(crate) fn without_flag(text: &str) -> &str {
    let is_flag = |flag: &str| {
        (1..=3).contains(&flag.len())
            && flag.chars().all(|letter| FLAG_LETTERS.contains(letter))
            && !NOT_FLAGS.contains(&flag)
    };
    let in_brackets = text.strip_suffix([')', ']']).and_then(|rest| rest.rsplit_once(['(', '[']));
    let value = match (in_brackets, text.rsplit_once(' ')) {
        (Some((value, flag)), _) if is_flag(&flag.to_lowercase()) => value,
        (_, Some((value, flag))) if is_flag(flag) => value,
        _ => text.trim_end_matches(['*', '#', '†']),
    };
    value.trim_end()
}

pub(crate) fn parse(text: &str, decimal: Decimal) -> Option<f64> {
    parse_bare(text, decimal).or_else(|| parse_decorated(text, decimal))
}

/// Reads a number with no grouping and no unit.
#[inline]
fn parse_bare(text: &str, decimal: Decimal) -> Option<f64> {
    match decimal {
        Decimal::Point => text.parse().ok(),
        Decimal::Comma if text.contains('.') => None,
        Decimal::Comma => text.replacen(',', ".", 1).parse().ok(),
    }
}

/// Takes off a sign, a currency and a percent sign, in any order. `12%` is 12.
fn parse_decorated(text: &str, decimal: Decimal) -> Option<f64> {
    let mut rest = without_flag(text.strip_prefix('\'').unwrap_or(text));
    let (mut sign, mut has_unit) = (None, false);
    loop {
        let in_brackets = rest.strip_prefix('(').and_then(|inner| inner.strip_suffix(')'));
        let negative = in_brackets
            .or_else(|| rest.strip_prefix(['-', '−', '–']))
            .or_else(|| rest.strip_suffix('-'));
        let signed =
            negative.map(|inner| (inner, -1.0)).or_else(|| Some((rest.strip_prefix('+')?, 1.0)));
        let without_unit = || {
            let without_currency =
                |unit| rest.strip_prefix(unit).or_else(|| rest.strip_suffix(unit));
            rest.strip_suffix('%').or_else(|| CURRENCIES.into_iter().find_map(without_currency))
        };
        if let Some((inner, factor)) = signed.filter(|_| sign.is_none()) {
            (rest, sign) = (inner.trim(), Some(factor));
        } else if let Some(inner) = (!has_unit).then(without_unit).flatten() {
            (rest, has_unit) = (inner.trim(), true);
        } else {
            return Some(sign.unwrap_or(1.0) * parse_grouped(rest, decimal)?);
        }
    }
}

fn parse_grouped(text: &str, decimal: Decimal) -> Option<f64> {
    if text == "∞" {
        return Some(f64::INFINITY);
    }
    let (mark, grouping) = if decimal == Decimal::Point { ('.', ',') } else { (',', '.') };
    let (whole, fraction) = text.split_once(mark).unwrap_or((text, ""));
    let groups: Vec<&str> =
        whole.split([grouping, ' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’']).collect();
    let is_grouped_well = match groups[..] {
        [only] => !only.starts_with(['-', '+']),
        // Indian numbers have pairs before the last three digits.
        [first, ref middle @ .., last] => {
            (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && last.len() == 3
                && [2, 3].iter().any(|&size| {
                    first.len() <= size && middle.iter().all(|group| group.len() == size)
                })
                && groups.iter().all(|group| group.bytes().all(|byte| byte.is_ascii_digit()))
        }
        [] => false,
    };
    let point = if text.contains(mark) { "." } else { "" };
    is_grouped_well.then(|| format!("{}{point}{fraction}", groups.concat()).parse().ok()).flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_reads_under_the_marks_that_allow_it() {
        let cases = [
            ("1,234", Some(1234.0), Some(1.234)),
            ("1.022,27", None, Some(1022.27)),
            ("0.125", Some(0.125), None),
            ("1,5E-3", None, Some(0.0015)),
            ("-$1,200.50", Some(-1200.5), None),
            ("(1 200 €)", Some(-1200.0), Some(-1200.0)),
            ("12,34,567", Some(1_234_567.0), None),
            ("CHF 1'000.5", Some(1000.5), None),
            ("−7,5 %", None, Some(-7.5)),
            ("5-", Some(-5.0), Some(-5.0)),
            ("1,23,4", None, None),
            ("--5", None, None),
            ("2024-01", None, None),
            ("1 2", None, None),
            ("12 kWh", None, None),
            ("$", None, None),
            ("1,530 ep", Some(1530.0), Some(1.53)),
            ("44.6#", Some(44.6), None),
            ("4(P)", Some(4.0), Some(4.0)),
            ("5 bn", None, None),
            ("5 k", None, None),
        ];
        for (text, point, comma) in cases {
            assert_eq!(
                (parse(text, Decimal::Point), parse(text, Decimal::Comma)),
                (point, comma),
                "{text}"
            );
        }
    }

    #[test]
    fn missing_and_infinite_cells_are_told_apart() {
        let missing_values = vec!["-200".to_owned(), "closed".to_owned()];
        let missing = MissingValues::of(&DataConfig { missing_values, ..DataConfig::default() });
        let read = |text| read(Cell::from_text(text), Decimal::Point, &missing);
        assert!(
            [" ", "NaN", "N/A", "-", ": c", "-200.0", "closed"]
                .iter()
                .all(|text| read(text) == Number::Missing)
        );
        assert!(
            ["inf", "-Infinity", "1e999", "-∞"].iter().all(|text| read(text) == Number::Infinite)
        );
    }
}
