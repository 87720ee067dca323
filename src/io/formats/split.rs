//! Splits text into rows and cells, however untidy its quotes.

use crate::io::cells::{Cell, OwnedCell};

/// Turns each carriage return that ends a line by itself into a line feed. The last byte is left
/// alone, since a line feed may follow it.
pub(super) fn unify_line_ends(bytes: &mut [u8]) {
    let Some(later) = bytes.get(1..) else { return };
    let is_alone = |byte: u8, next: u8| (byte == b'\r') & (next != b'\n');
    // With no early exit, this runs many bytes at a time.
    if bytes.iter().zip(later).fold(false, |any, (&byte, &next)| any | is_alone(byte, next)) {
        for at in 1..bytes.len() {
            if is_alone(bytes[at - 1], bytes[at]) {
                bytes[at - 1] = b'\n';
            }
        }
    }
}

/// Whether the text between two quotes runs from one row into a later one, up to where a cell
/// begins. Then each quote is a ditto mark, and the rows between them are rows.
fn is_ditto(inside: &[u8], separator: u8) -> bool {
    inside.last() == Some(&separator)
        && matches!(inside[0], b'\r' | b'\n' | b',' | b';' | b'\t')
        && inside.contains(&b'\n')
}

/// Splits text into rows. A quote opens a cell only at its start, after any spaces.
pub(super) struct Rows<'a> {
    /// What has not been split. It begins with the first row that is not whole.
    pub(super) rest: &'a str,
    separator: u8,
    saw_ditto: bool,
}

impl<'a> Rows<'a> {
    pub(super) fn new(text: &'a str, separator: u8) -> Self {
        Self { rest: text, separator, saw_ditto: false }
    }
}

impl Iterator for Rows<'_> {
    type Item = Vec<OwnedCell>;

    fn next(&mut self) -> Option<Self::Item> {
        let separator = char::from(self.separator);
        let (mut row, mut rest) = (Vec::new(), self.rest);
        loop {
            let mut cell = String::new();
            let unpadded = if separator == ' ' { rest } else { rest.trim_start_matches(' ') };
            let is_literal = |inside: &&str| {
                let between = inside.split_once('"').map(|(between, _)| between.as_bytes());
                between.is_some_and(|between| is_ditto(between, self.separator))
                    || self.saw_ditto && inside.starts_with([separator, '\r', '\n'])
            };
            let quoted = unpadded.strip_prefix('"');
            if quoted.as_ref().is_some_and(is_literal) {
                self.saw_ditto = true;
            } else if let Some(mut inside) = quoted {
                loop {
                    let (part, after) = inside.split_once('"')?;
                    // Spark escapes a quote with a backslash. A path may just end in one.
                    let ends_cell = |text: &str| text.starts_with([separator, '\r', '\n']);
                    let is_escape =
                        !ends_cell(after) && after.strip_prefix('"').is_none_or(ends_cell);
                    if let Some(part) = part.strip_suffix('\\').filter(|_| is_escape) {
                        cell.extend([part, "\""]);
                        inside = after;
                        continue;
                    }
                    cell.push_str(part);
                    rest = after;
                    let Some(more) = after.strip_prefix('"') else { break };
                    cell.push('"');
                    inside = more;
                }
            }
            let end = rest.find([separator, '\n'])?;
            // A quote that was never closed has swallowed rows up to some other cell's quote.
            if cell.contains('\n') && !rest[..end].trim().is_empty() {
                return None;
            }
            cell.push_str(&rest[..end]);
            row.push(Cell::from_text(&cell).owned());
            if rest.as_bytes()[end] == b'\n' {
                self.rest = &rest[end + 1..];
                return Some(row);
            }
            rest = &rest[end + 1..];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn untidy_quotes_are_split_leniently() {
        let text = "5\" disk, \"a,\"\"b\"\"\",\r\n\n\"open,1\n";
        let mut rows = Rows::new(text, b',');
        let cells: Vec<Vec<String>> =
            rows.by_ref().map(|row| row.iter().map(ToString::to_string).collect()).collect();
        assert_eq!(cells, [vec!["5\" disk", "a,\"b\"", ""], vec![""]]);
        assert_eq!(rows.rest, "\"open,1\n");
    }
}
