//! Dates and times written as text. What one cell can't settle is left for its column to decide.

use jiff::civil::Weekday;
use jiff::fmt::strtime::BrokenDownTime;

use super::civil::{self, Date, DateOrder};
use super::{DAY, Freq, HOUR, MINUTE, Notation, Time};

/// Two-digit years end no later than this.
pub(crate) const LAST_SHORT_YEAR: i64 = 2059;
/// English, German, French, Spanish, Italian, Portuguese and Dutch. Any start of three letters or
/// more will do, if it fits only one month.
const MONTHS: [&str; 12] = [
    "january januar jänner janvier enero gennaio janeiro januari",
    "february februar février fevrier febrero febbraio fevereiro februari",
    "march märz maerz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre decembre diciembre dicembre dezembro",
];
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday montag dienstag mittwoch donnerstag freitag samstag sonntag";
const FILLERS: [&str; 14] =
    ["t", "m", "st", "nd", "rd", "th", "er", "of", "de", "at", "年", "月", "日", "uhr"];
/// Only abbreviations with one meaning, in hours from UTC.
const ZONES: [(&str, i32); 15] = [
    ("z", 0),
    ("utc", 0),
    ("gmt", 0),
    ("cet", 1),
    ("mez", 1),
    ("cest", 2),
    ("mesz", 2),
    ("eet", 2),
    ("eest", 3),
    ("jst", 9),
    ("est", -5),
    ("edt", -4),
    ("mdt", -6),
    ("pst", -8),
    ("pdt", -7),
];

pub(crate) const ORDERS: [DateOrder; 3] = [DateOrder::Dmy, DateOrder::Mdy, DateOrder::Ymd];

/// A date's three numbers, as written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct DateNumbers {
    numbers: [i64; 3],
    /// `None` where the cell doesn't say.
    pub(crate) order: Option<DateOrder>,
    pub(crate) has_short_year: bool,
}

impl DateNumbers {
    fn known(year: i64, month: i64, day: i64) -> Self {
        Self { numbers: [year, month, day], order: Some(DateOrder::Ymd), has_short_year: false }
    }

    /// The date, if there is one, where the column's order is `order`. A two-digit year falls in
    /// the hundred from `first_year`.
    #[inline]
    pub(crate) fn resolve(self, order: Option<DateOrder>, first_year: i64) -> Option<Date> {
        let [a, b, c] = self.numbers;
        let (year, month, day) = match self.order.or(order)? {
            DateOrder::Dmy => (c, b, a),
            DateOrder::Mdy => (c, a, b),
            DateOrder::Ymd => (a, b, c),
        };
        let year = if self.has_short_year {
            first_year + (year - first_year).rem_euclid(100)
        } else {
            year
        };
        Date::checked(year, month, day)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Written {
    pub(crate) date: DateNumbers,
    pub(crate) clock: Option<Clock>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Clock {
    pub(crate) seconds: i64,
    pub(crate) offset: Option<i32>,
}

impl Clock {
    #[inline]
    pub(crate) fn on_day(clock: Option<Self>, days: i64) -> Time {
        let notation = clock
            .map_or(Notation::Date, |clock| clock.offset.map_or(Notation::Clock, Notation::Offset));
        Time { local: days * DAY + clock.map_or(0, |clock| clock.seconds), notation }
    }
}

impl Written {
    /// The time, where the column's order and first year are these.
    #[inline]
    pub(crate) fn resolve(self, order: Option<DateOrder>, first_year: i64) -> Option<Time> {
        Some(Clock::on_day(self.clock, self.date.resolve(order, first_year)?.days()))
    }

    pub(crate) fn is_possible(self) -> bool {
        ORDERS.into_iter().any(|order| self.date.resolve(Some(order), 2000).is_some())
    }
}

/// Reads by a `strptime` format. A missing month, day or weekday is the first.
pub(crate) fn with_format(format: &str, text: &str) -> Option<Time> {
    let mut fields = BrokenDownTime::parse(format, text).ok()?;
    if fields.weekday().is_none() {
        let from_monday = fields.iso_week().or(fields.monday_based_week()).map(|_| Weekday::Monday);
        fields.set_weekday(from_monday.or(fields.sunday_based_week().map(|_| Weekday::Sunday)));
    }
    if let Some(instant) = fields.timestamp() {
        return Some(Time { local: instant.as_second(), notation: Notation::Offset(0) });
    }
    let date = match fields.to_date() {
        Ok(date) => Date::checked(date.year().into(), date.month().into(), date.day().into()),
        Err(_)
            if fields.day().is_some()
                || fields.sunday_based_week().or(fields.monday_based_week()).is_some() =>
        {
            None
        }
        Err(_) => Date::checked(fields.year()?.into(), fields.month().unwrap_or(1).into(), 1),
    }?;
    let clock = fields.hour().map(|hour| Clock {
        seconds: i64::from(hour) * HOUR
            + i64::from(fields.minute().unwrap_or(0)) * MINUTE
            + i64::from(fields.second().unwrap_or(0)),
        offset: fields.offset().map(|offset| offset.seconds()),
    });
    Some(Clock::on_day(clock, date.days()))
}

/// Reads words and numbers in any usual arrangement. It is far slower than jiff, which
/// therefore reads the spellings that large files have.
pub(crate) fn parse(text: &str) -> Option<Written> {
    parse_any(text).or_else(|| parse_interval(text))
}

/// Reads ISO 8601 with jiff. Fractions of a second are left to [`parse`], which rounds them.
#[inline]
pub(crate) fn iso(text: &str) -> Option<Time> {
    let pieces = jiff::fmt::temporal::Pieces::parse(text).ok()?;
    let is_whole = pieces.time().is_none_or(|clock| clock.subsec_nanosecond() == 0);
    is_whole.then(|| Time::of_pieces(&pieces))
}

/// Reads a period's start that has no column to compare it to. A plain number is a year.
pub(crate) fn alone(text: &str, freq: Freq, order: Option<DateOrder>) -> Option<Time> {
    if let Some(year) = digits(text.as_bytes()).filter(|_| text.len() == 4) {
        return Some(freq.fiscal_start(Clock::on_day(None, Date::checked(year, 1, 1)?.days()), 12));
    }
    let time = iso(text).or_else(|| parse(text)?.resolve(order, LAST_SHORT_YEAR - 99))?;
    Some(if names_a_quarter(text) { freq.fiscal_start(time, 3) } else { time })
}

pub(crate) fn names_a_quarter(text: &str) -> bool {
    let tokens = tokens(&text.to_lowercase()).unwrap_or_default();
    tokens.iter().any(|token| matches!(token, Token::Quarter))
}

/// A period that is written from its start to its end goes by its start.
fn parse_interval(text: &str) -> Option<Written> {
    let (start, end) = text.split_once(" - ").or_else(|| text.split_once('/'))?;
    parse_any(end).and(parse_any(start))
}

#[inline]
fn digits(bytes: &[u8]) -> Option<i64> {
    let is_number = (1..=9).contains(&bytes.len()) && bytes.iter().all(u8::is_ascii_digit);
    is_number.then(|| bytes.iter().fold(0, |value, digit| 10 * value + i64::from(digit - b'0')))
}

/// `24:00` is the end of the day.
#[inline]
fn seconds_of_day(hour: i64, minute: i64, second: i64) -> Option<i64> {
    Some(hour * HOUR + minute * MINUTE + second)
        .filter(|&seconds| minute < 60 && second < 60 && seconds <= DAY)
}

fn parse_offset(bytes: &[u8]) -> Option<i32> {
    let (sign, hours, minutes) = match *bytes {
        [sign, h] => (sign, digits(&[h])?, 0),
        [sign, h1, h2] => (sign, digits(&[h1, h2])?, 0),
        [sign, h1, h2, m1, m2] | [sign, h1, h2, b':', m1, m2] => {
            (sign, digits(&[h1, h2])?, digits(&[m1, m2])?)
        }
        _ => return None,
    };
    let seconds = (hours * HOUR + minutes * MINUTE) as i32;
    (matches!(sign, b'+' | b'-') && hours <= 18 && minutes < 60).then_some(if sign == b'-' {
        -seconds
    } else {
        seconds
    })
}

fn parse_any(text: &str) -> Option<Written> {
    if text.len() > 80 || !text.bytes().any(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let mut text = text.trim_start_matches('\'').to_lowercase();
    // 20240131T1300 and 2024-01-31T13 get their colons.
    if let Some((date, clock)) =
        text.split_once('t').filter(|(date, _)| date.len() >= 8 && !text.contains(':'))
    {
        let (clock, zone) =
            clock.split_at(clock.find(|c: char| !c.is_ascii_digit()).unwrap_or(clock.len()));
        if matches!(clock.len(), 2 | 4 | 6) && date.ends_with(|c: char| c.is_ascii_digit()) {
            let clock = format!("{clock:0<6}");
            text = format!("{date} {}:{}:{}{zone}", &clock[..2], &clock[2..4], &clock[4..]);
        }
    }
    let Some(colon) = text.find(':') else {
        return Some(Written { date: parse_date(&text)?, clock: None });
    };
    let date = text[..colon].trim_end_matches(|c: char| c.is_ascii_digit());
    let (clock, after) = split_clock(&text[date.len()..])?;
    // In "Mon Jan 1 09:00:00 2024", the year comes last.
    Some(Written { date: parse_date(&format!("{date} {after}"))?, clock: Some(clock) })
}

/// A cell with nothing but a time of day.
pub(crate) fn parse_clock(text: &str) -> Option<Clock> {
    let mut text = text.to_lowercase();
    // "1 pm" gets its minutes.
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    if ["am", "pm", "a.m.", "p.m."].contains(&text[digits..].trim_start()) {
        text.insert_str(digits, ":00");
    }
    split_clock(&text)
        .filter(|(_, after)| after.is_empty() || *after == "uhr")
        .map(|(clock, _)| clock)
}

/// Reads `9:30`, `9:30:15.25 pm` or `09:30+01:00` from the start of lower-case text.
fn split_clock(text: &str) -> Option<(Clock, &str)> {
    let split_where =
        |text: &'_ str, keep: fn(char) -> bool| text.find(|c| !keep(c)).unwrap_or(text.len());
    let (numbers, mut rest) = text.split_at(split_where(text, |c| c.is_ascii_digit() || c == ':'));
    let numbers: Vec<i64> =
        numbers.split(':').map(|part| digits(part.as_bytes())).collect::<Option<_>>()?;
    let (mut hour, minute, second) = match numbers[..] {
        [hour, minute] => (hour, minute, 0),
        [hour, minute, second] => (hour, minute, second),
        _ => return None,
    };
    // A spreadsheet's 00:59:59.999 means 01:00.
    let mut rounding = 0;
    if let Some(fraction) = rest.strip_prefix(['.', ',']).filter(|_| numbers.len() == 3) {
        rounding = i64::from(fraction.starts_with("99"));
        rest = fraction.trim_start_matches(|c: char| c.is_ascii_digit());
    }
    rest = rest.trim_start();
    for (suffix, added) in [("am", 0), ("a.m.", 0), ("pm", 12), ("p.m.", 12)] {
        if let Some(after) = rest.strip_prefix(suffix).filter(|_| hour <= 12) {
            (hour, rest) = (hour % 12 + added, after.trim_start());
        }
    }
    let (name, after) = rest.split_at(split_where(rest, |c| c.is_ascii_alphabetic()));
    let mut offset = ZONES.iter().find(|zone| zone.0 == name).map(|zone| zone.1 * HOUR as i32);
    rest = if offset.is_some() { after } else { rest };
    if rest.starts_with(['+', '-']) {
        let (signed, after) = rest
            .split_at(split_where(rest, |c| c.is_ascii_digit() || matches!(c, ':' | '+' | '-')));
        (offset, rest) = (Some(parse_offset(signed.as_bytes())?), after);
    }
    // A zone's name in brackets repeats what the offset said.
    rest = rest.trim_start();
    rest = if offset.is_some() && rest.starts_with(['[', '(']) { "" } else { rest };
    Some((Clock { seconds: seconds_of_day(hour, minute, second)? + rounding, offset }, rest))
}

/// The month that a lower-case word names.
pub(crate) fn month_named(word: &str) -> Option<i64> {
    let fits = |names: &str| {
        word.chars().count() >= 3 && names.split(' ').any(|name| name.starts_with(word))
    };
    let mut months = (1..).zip(MONTHS).filter(|(_, names)| fits(names));
    months.next().filter(|_| months.next().is_none()).map(|(month, _)| month)
}

#[derive(Clone, Copy)]
enum Token {
    Year(i64),
    /// One or two digits, and whether there were two.
    Small(i64, bool),
    Month(i64),
    Quarter,
    Week,
}

fn tokens(text: &str) -> Option<Vec<Token>> {
    let mut tokens = Vec::new();
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let is_alike = |c: char| {
            if first.is_ascii_digit() {
                c.is_ascii_digit()
            } else {
                c.is_alphabetic() && first.is_alphabetic()
            }
        };
        let (word, after) =
            rest.split_at(rest.find(|c| !is_alike(c)).unwrap_or(rest.len()).max(first.len_utf8()));
        rest = after;
        match (digits(word.as_bytes()), word.len(), word) {
            (Some(number), 1 | 2, _) => tokens.push(Token::Small(number, word.len() == 2)),
            (Some(year), 4, _) => tokens.push(Token::Year(year)),
            (Some(n), 8, _) => tokens.extend([
                Token::Year(n / 10_000),
                Token::Small(n / 100 % 100, true),
                Token::Small(n % 100, true),
            ]),
            (_, _, "q") => tokens.push(Token::Quarter),
            (_, _, "w" | "wk" | "week" | "kw" | "cw") => tokens.push(Token::Week),
            _ if first.is_whitespace() || "-/.,'’_–".contains(first) || FILLERS.contains(&word) =>
                {}
            _ if word.len() >= 2 && WEEKDAYS.split(' ').any(|day| day.starts_with(word)) => {}
            _ => tokens.push(Token::Month(month_named(word)?)),
        }
    }
    Some(tokens)
}

fn parse_date(text: &str) -> Option<DateNumbers> {
    use Token::{Month, Quarter, Small, Week, Year};
    let known = DateNumbers::known;
    let short = |year, month, day| DateNumbers { has_short_year: true, ..known(year, month, day) };
    let of_week = |year, week, weekday| {
        civil::iso_week_date(year, week, weekday).map(|date| known(date.year, date.month, date.day))
    };
    Some(match tokens(text)?[..] {
        [Year(year), Small(month, _) | Month(month), Small(day, _)]
        | [Small(day, _), Month(month), Year(year)]
        | [Month(month), Small(day, _), Year(year)] => known(year, month, day),
        [Small(a, _), Small(b, _), Year(year)] => {
            DateNumbers { numbers: [a, b, year], order: None, has_short_year: false }
        }
        [Small(a, _), Small(b, _), Small(c, true)] => {
            DateNumbers { numbers: [a, b, c], order: None, has_short_year: true }
        }
        [Small(day, _), Month(month), Small(year, true)]
        | [Month(month), Small(day, _), Small(year, true)] => short(year, month, day),
        [Year(year), Small(month, _) | Month(month)]
        | [Small(month, _) | Month(month), Year(year)] => known(year, month, 1),
        [Month(month), Small(year, true)] => short(year, month, 1),
        [Year(year), Quarter, Small(quarter, _)]
        | [Quarter, Small(quarter, _), Year(year)]
        | [Small(quarter, _), Quarter, Year(year)] => known(year, 3 * quarter - 2, 1),
        [Quarter, Small(quarter, false), Small(year, true)]
        | [Small(quarter, false), Quarter, Small(year, true)] => short(year, 3 * quarter - 2, 1),
        [Year(year), Week, Small(week, _)] | [Week, Small(week, _), Year(year)] => {
            of_week(year, week, 1)?
        }
        [Year(year), Week, Small(week, _), Small(weekday, false)] => of_week(year, week, weekday)?,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Option<String> {
        Some(parse(text)?.resolve(Some(DateOrder::Dmy), 1969)?.to_string())
    }

    #[test]
    fn many_spellings_give_the_same_time() {
        let cases: [(&str, &[&str]); 7] = [
            (
                "2024-01-31",
                &[
                    "2024/1/31",
                    "31.01.24",
                    "31-Jan-2024",
                    "Wed, January 31st, 2024",
                    "2024年1月31日",
                    "2024-W05-3",
                ],
            ),
            (
                "2024-03-01",
                &["2024-03", "03/2024", "Mar-24", "März 2024", "2024M03", "1er mars 2024"],
            ),
            ("1999-10-01", &["1999Q4", "Q4 1999", "1999-Q4", "4Q99", "oct. 99"]),
            ("2024-01-29", &["2024-W05", "KW 5 2024"]),
            (
                "2024-01-31T13:05:00",
                &[
                    "2024-01-31 13:05",
                    "31/1/2024 1:05 PM",
                    "20240131T1305",
                    "Wed Jan 31 13:05:00 2024",
                    "2024-01-31 13:04:59.997",
                ],
            ),
            ("2024-02-01T00:00:00", &["2024-01-31 24:00", "1/2/24 12:00 a.m."]),
            (
                "2024-01-31T13:00:00+01:00",
                &[
                    "2024-01-31T13:00:00.000+01:00",
                    "2024-01-31 13:00 +0100",
                    "31.01.2024 13:00 CET",
                    "2024-01-31T13:00+01:00[Europe/Berlin]",
                ],
            ),
        ];
        for (expected, spellings) in cases {
            for text in spellings {
                assert_eq!(read(text).as_deref(), Some(expected), "{text}");
            }
        }
    }

    #[test]
    fn what_is_no_time_is_refused() {
        for text in [
            "11:34",
            "2023-02-29",
            "2024-13",
            "2024Q5",
            "2023-W53",
            "Jan 5",
            "total 2024",
            "2024-01-31 25:00",
            "2024-01-31 13:00 IST",
        ] {
            assert_eq!(read(text), None, "{text}");
        }
    }

    #[test]
    fn jiff_and_the_words_agree_on_iso_times() {
        for text in
            ["2024-01-31", "2024-01-31 13:00", "2024-01-31T13:00:05.000Z", "2024-01-31T13:00-03:30"]
        {
            assert_eq!(iso(text).map(|time| time.to_string()), Some(read(text).unwrap()));
        }
    }

    #[test]
    fn a_format_may_leave_out_the_day() {
        assert_eq!(with_format("%m|%y", "03|24").unwrap().to_string(), "2024-03-01");
        assert_eq!(
            with_format("%d%m%Y %I%p", "31012024 1PM").unwrap().to_string(),
            "2024-01-31T13:00:00"
        );
        assert_eq!(with_format("%d/%m/%Y", "30/02/2024"), None);
    }
}
