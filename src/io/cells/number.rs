//! Numbers as people write them.

use super::Cell;

const MISSING: [&str; 22] = [
    "-", "--", "---", "–", "—", ".", "..", "...", ":", "?", "na", "n/a", "n.a.", "#n/a", "#na",
    "<na>", "nan", "nat", "null", "none", "missing", "\\n",
];
const CURRENCIES: [&str; 34] = [
    "US$", "R$", "A$", "C$", "$", "€", "£", "¥", "₹", "₩", "₽", "₺", "₪", "฿", "zł", "Kč", "kr.",
    "kr", "Fr.", "USD", "EUR", "GBP", "JPY", "CHF", "CAD", "AUD", "CNY", "INR", "SEK", "NOK",
    "DKK", "PLN", "BRL", "MXN",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::io) enum Decimal {
    Point,
    Comma,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::io) enum Number {
    Value(f64),
    Missing,
    Infinite,
    Bad,
}

/// The user's own spellings of "missing".
pub(in crate::io) struct MissingValues {
    texts: Vec<String>,
    /// So that `-200` also covers `-200.0`, and cells that aren't text.
    numbers: Vec<f64>,
}

impl MissingValues {
    pub(in crate::io) fn new(spellings: &[String]) -> Self {
        let texts: Vec<String> = spellings.iter().map(|text| text.trim().to_owned()).collect();
        Self { numbers: texts.iter().filter_map(|text| text.parse().ok()).collect(), texts }
    }
}

#[inline(always)]
pub(in crate::io) fn read(cell: Cell<&str>, decimal: Decimal, missing: &MissingValues) -> Number {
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
            None if MISSING.iter().any(|spelling| spelling.eq_ignore_ascii_case(text)) => {
                return Number::Missing;
            }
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

#[inline]
pub(in crate::io) fn parse(text: &str, decimal: Decimal) -> Option<f64> {
    parse_bare(text, decimal).or_else(|| parse_decorated(text, decimal))
}

/// Reads a number with no grouping and no unit, without allocating.
#[inline(always)]
fn parse_bare(text: &str, decimal: Decimal) -> Option<f64> {
    parse_short(text.as_bytes(), decimal).or_else(|| parse_long(text, decimal))
}

/// Up to 15 digits and their power of ten are both exact floats, so one division rounds correctly.
#[inline(always)]
fn parse_short(bytes: &[u8], decimal: Decimal) -> Option<f64> {
    const POWERS: [f64; 15] =
        [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14];
    if bytes.len() > POWERS.len() || !bytes.last()?.is_ascii_digit() {
        return None;
    }
    let mark = if decimal == Decimal::Point { b'.' } else { b',' };
    let (mut digits, mut decimals) = (0i64, 0);
    for (place, &byte) in bytes.iter().enumerate() {
        match byte {
            b'0'..=b'9' => digits = 10 * digits + i64::from(byte - b'0'),
            _ if byte == mark && decimals == 0 => decimals = bytes.len() - 1 - place,
            b'-' if place == 0 => {}
            _ => return None,
        }
    }
    let size = digits as f64 / POWERS[decimals];
    Some(if bytes[0] == b'-' { -size } else { size })
}

fn parse_long(text: &str, decimal: Decimal) -> Option<f64> {
    if decimal == Decimal::Point {
        return text.parse().ok();
    }
    let mut buffer = [0; 32];
    let swapped = buffer.get_mut(..text.len())?;
    for (swapped, byte) in swapped.iter_mut().zip(text.bytes()) {
        *swapped = match byte {
            b'.' => return None,
            b',' => b'.',
            other => other,
        };
    }
    str::from_utf8(swapped).ok()?.parse().ok()
}

/// Takes off a sign, a currency and a percent sign, in any order. `12%` is 12.
fn parse_decorated(text: &str, decimal: Decimal) -> Option<f64> {
    let mut rest = text.strip_prefix('\'').unwrap_or(text);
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
    fn short_numbers_have_the_bits_that_the_standard_library_gives() {
        let mut short = 0;
        for seed in 0..100_000u64 {
            let random = |place: u64| {
                xxhash_rust::xxh3::xxh3_64_with_seed(&place.to_le_bytes(), seed) as usize
            };
            let letter = |place| char::from(b"01234567890123456789.,-"[random(place) % 23]);
            let text: String = (1..=random(0) as u64 % 18).map(letter).collect();
            for decimal in [Decimal::Point, Decimal::Comma] {
                if let Some(value) = parse_short(text.as_bytes(), decimal) {
                    assert_eq!(
                        Some(value.to_bits()),
                        parse_long(&text, decimal).map(f64::to_bits),
                        "{text}"
                    );
                    short += 1;
                }
            }
        }
        assert!(short > 50_000, "{short}");
    }

    #[test]
    fn missing_and_infinite_cells_are_told_apart() {
        let missing = MissingValues::new(&["-200".to_owned(), "closed".to_owned()]);
        let read = |text| read(Cell::from_text(text), Decimal::Point, &missing);
        assert!(
            [" ", "NaN", "N/A", "-", "-200.0", "closed"]
                .iter()
                .all(|text| read(text) == Number::Missing)
        );
        assert!(
            ["inf", "-Infinity", "1e999", "-∞"].iter().all(|text| read(text) == Number::Infinite)
        );
    }
}
