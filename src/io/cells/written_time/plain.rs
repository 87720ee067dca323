//! The spellings that nearly every large file has, read without allocating. `parse_any` is the
//! definition, and takes the rest.

use super::{Clock, DateNumbers, Written, digits, parse_offset, seconds_of_day};

/// Three numbers, and perhaps a time of day.
#[inline]
pub(super) fn parse_plain(text: &str) -> Option<Written> {
    let (date, rest) = iso_date(text.as_bytes()).or_else(|| other_date(text.as_bytes()))?;
    let clock = match rest {
        [] => None,
        [b'T' | b' ', rest @ ..] => Some(clock(rest)?),
        _ => return None,
    };
    Some(Written { date, clock })
}

#[inline]
fn iso_date(bytes: &[u8]) -> Option<(DateNumbers, &[u8])> {
    let &[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2, ref rest @ ..] = bytes else { return None };
    let (year, month, day) = (digits(&[y1, y2, y3, y4])?, digits(&[m1, m2])?, digits(&[d1, d2])?);
    Some((DateNumbers::known(year, month, day), rest))
}

/// Takes up to four digits off `bytes`, and gives their value and their count.
#[inline]
fn number(bytes: &mut &[u8]) -> Option<(i64, usize)> {
    let (mut value, mut count) = (0, 0);
    while let [digit @ b'0'..=b'9', rest @ ..] = *bytes
        && count < 4
    {
        (value, count, *bytes) = (10 * value + i64::from(digit - b'0'), count + 1, rest);
    }
    (count > 0).then_some((value, count))
}

#[inline]
fn other_date(mut bytes: &[u8]) -> Option<(DateNumbers, &[u8])> {
    let (a, a_digits) = number(&mut bytes)?;
    let mut next = || {
        bytes.split_off_first().filter(|mark| matches!(mark, b'-' | b'/' | b'.'))?;
        number(&mut bytes)
    };
    let ((b, b_digits), (c, c_digits)) = (next()?, next()?);
    let date = match (a_digits, b_digits, c_digits) {
        (4, 1 | 2, 1 | 2) => DateNumbers::known(a, b, c),
        (1 | 2, 1 | 2, 2 | 4) => {
            DateNumbers { numbers: [a, b, c], order: None, has_short_year: c_digits == 2 }
        }
        _ => return None,
    };
    Some((date, bytes))
}

#[inline]
fn clock(bytes: &[u8]) -> Option<Clock> {
    let (hour, minute, rest) = match *bytes {
        [h1, h2, b':', m1, m2, ref rest @ ..] => (digits(&[h1, h2])?, digits(&[m1, m2])?, rest),
        [h, b':', m1, m2, ref rest @ ..] => (digits(&[h])?, digits(&[m1, m2])?, rest),
        _ => return None,
    };
    let (second, rest) = match *rest {
        [b':', s1, s2, b'.', b'0', ref rest @ ..] => {
            (digits(&[s1, s2])?, &rest[rest.iter().take_while(|&&byte| byte == b'0').count()..])
        }
        [b':', s1, s2, ref rest @ ..] => (digits(&[s1, s2])?, rest),
        _ => (0, rest),
    };
    let (hour, offset) = match rest {
        [] => (hour, None),
        b"Z" | b" UTC" => (hour, Some(0)),
        b" AM" if hour <= 12 => (hour % 12, None),
        b" PM" if hour <= 12 => (hour % 12 + 12, None),
        signed => (hour, Some(parse_offset(signed)?)),
    };
    Some(Clock { seconds: seconds_of_day(hour, minute, second)?, offset })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::super::parse_any;
    use super::*;

    #[test]
    fn the_common_spellings_are_plain() {
        for text in [
            "2024-01-31",
            "2024-01-31 13:00",
            "2024-01-31T13:00:00.000000000Z",
            "2024-01-31 13:00:00+01:00",
            "2024-01-31 13:00:00 UTC",
            "2024/1/31",
            "31.01.24 9:30",
            "1/31/2024 12:00:00 AM",
        ] {
            assert_eq!(parse_plain(text), Some(parse_any(text).unwrap()), "{text}");
        }
    }

    proptest! {
        #![proptest_config(Config {
            cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default()
        })]

        #[test]
        fn what_is_read_as_plain_means_what_it_would_otherwise(
            numbers in prop::array::uniform3(prop::sample::select(&["1", "07", "12", "31", "123", "2024", "20240"][..])),
            mark in prop::sample::select(&["-", "-", "/", ".", " "][..]),
            clock in prop::sample::select(&["", " 9:30", "T12:00", " 13:05:09", "T24:00:00", " 00:60", "T1:02:03.000", " 01:02:03.0990", " 1:2"][..]),
            ending in prop::sample::select(&["", "", "Z", " UTC", " AM", " PM", "+01:00", "-0330", "+1", "1", "+19"][..]),
        ) {
            let text = format!("{}{clock}{ending}", numbers.join(mark));
            prop_assert!(parse_plain(&text).is_none_or(|plain| Some(plain) == parse_any(&text)), "{}", text);
        }
    }
}
