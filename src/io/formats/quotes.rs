//! Rewrites the quotes that people and programs write as RFC 4180 has them, which is all that a
//! CSV parser can be trusted with: given one stray quote, it would merge rows in silence.

use memchr::{memchr, memchr2, memrchr2};

/// Whole rows, whose quotes are as RFC 4180 has them.
#[derive(Default)]
pub(super) struct Rows {
    pub(super) text: Vec<u8>,
    /// Where each row ends in `text`, after its line feed.
    pub(super) ends: Vec<usize>,
}

impl Rows {
    pub(super) fn row(&self, index: usize) -> &[u8] {
        &self.text[index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index]]
    }
}

pub(super) struct Requoter {
    separator: u8,
    /// Once a lone quote has been a ditto mark, every other one is too.
    saw_ditto: bool,
}

impl Requoter {
    pub(super) fn new(separator: u8) -> Self {
        Self { separator, saw_ditto: false }
    }

    /// Takes up to `most` rows off the start of `text`. It stops before a row that isn't whole.
    pub(super) fn take_rows(&mut self, text: &mut &[u8], most: usize) -> Rows {
        let mut rows = Rows { text: Vec::with_capacity(text.len()), ends: Vec::new() };
        let mut rest = *text;
        while let Some(found) = memchr2(b'"', b'\n', rest).filter(|_| rows.ends.len() < most) {
            if rest[found] == b'\n' {
                rows.text.extend(&rest[..=found]);
                rows.ends.push(rows.text.len());
                rest = &rest[found + 1..];
                *text = rest;
                continue;
            }
            let start = memrchr2(self.separator, b'\n', &rest[..found]).map_or(0, |at| at + 1);
            rows.text.extend(&rest[..start]);
            let Some(after) = self.copy_cell(&rest[start..], &mut rows.text) else { break };
            rest = after;
        }
        rows.text.truncate(rows.ends.last().copied().unwrap_or(0));
        rows
    }

    /// Adds the first cell of `text` to `out` in quotes, and gives the rest from its separator or
    /// line end on. A quote opens a cell only at its start, after any spaces.
    fn copy_cell<'a>(&mut self, text: &'a [u8], out: &mut Vec<u8>) -> Option<&'a [u8]> {
        out.push(b'"');
        let start = out.len();
        let rest = match text.trim_ascii_start().strip_prefix(b"\"") {
            Some(inside) if !self.is_ditto(inside) => self.copy_quoted(inside, out)?,
            _ => text,
        };
        let (unquoted, rest) = rest.split_at(memchr2(self.separator, b'\n', rest)?);
        let unquoted = unquoted.trim_ascii_end();
        // A quote that was never closed has swallowed rows up to some other cell's quote.
        if !unquoted.is_empty() && out[start..].contains(&b'\n') {
            return None;
        }
        for &byte in unquoted {
            out.extend(std::iter::repeat_n(byte, if byte == b'"' { 2 } else { 1 }));
        }
        out.push(b'"');
        Some(rest)
    }

    /// Adds what stands before the closing quote to `out`, and gives what follows that.
    fn copy_quoted<'a>(&self, mut inside: &'a [u8], out: &mut Vec<u8>) -> Option<&'a [u8]> {
        loop {
            let quote = memchr(b'"', inside)?;
            let (part, after) = (&inside[..quote], &inside[quote + 1..]);
            let doubled = after.strip_prefix(b"\"");
            // Spark escapes a quote with a backslash, but a path may just end in one.
            let may_be_escaped =
                !self.ends_cell(after) && doubled.is_none_or(|rest| self.ends_cell(rest));
            let (part, rest) = match part.strip_suffix(b"\\") {
                Some(part) if may_be_escaped => (part, Some(after)),
                _ => (part, doubled),
            };
            out.extend(part);
            let Some(rest) = rest else { return Some(after) };
            out.extend(b"\"\"");
            inside = rest;
        }
    }

    fn ends_cell(&self, text: &[u8]) -> bool {
        text.first().is_some_and(|first| [self.separator, b'\r', b'\n'].contains(first))
    }

    /// Whether the quote before `rest` is a cell by itself, and so is the next one, in a later row.
    fn is_ditto(&mut self, rest: &[u8]) -> bool {
        if !self.ends_cell(rest) {
            return false;
        }
        let between = &rest[..memchr(b'"', rest).unwrap_or(0)];
        self.saw_ditto |= between.last() == Some(&self.separator) && between.contains(&b'\n');
        self.saw_ditto
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loose_quotes_are_rewritten_and_an_open_one_is_left() {
        let mut text = &b"5\" disk, \"a,\"\"b\"\"\" ,\"TV 55\\\"\"\r\n\n\"open,1\n"[..];
        let rows = Requoter::new(b',').take_rows(&mut text, 9);
        assert_eq!(rows.row(0), b"\"5\"\" disk\",\"a,\"\"b\"\"\",\"TV 55\"\"\"\n");
        assert_eq!((rows.ends.len(), rows.row(1), text), (2, &b"\n"[..], &b"\"open,1\n"[..]));
    }
}
