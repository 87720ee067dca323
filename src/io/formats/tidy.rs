//! Finds the cells of text whose quotes are as RFC 4180 has them, 64 bytes at a time and without
//! copying them. `split` is the definition, and takes any other text.

use std::sync::Arc;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

use super::{Column, Slice};
use crate::io::cells::Cell;

const BLOCK: usize = 64;

/// Where the cells of some whole lines are. Those are far shorter than 4 GB.
pub(super) struct Bounds {
    /// Where each cell begins, and then the text's length. A cell's last byte is what ends it.
    cells: Vec<u32>,
    /// Each row's first cell, and then the number of cells.
    rows: Vec<u32>,
    /// The cells that hold a doubled quote, ascending.
    escaped: Vec<u32>,
}

/// Sets each bit from an opening quote up to its closing one, given a bit for each quote.
#[inline(always)]
fn between(quotes: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].into_iter().fold(quotes, |bits, shift| bits ^ bits << shift)
}

impl Bounds {
    /// `None` unless every quote is closed, and stands at a cell's edge or is doubled.
    pub(super) fn find(text: &str, separator: u8) -> Option<Self> {
        dispatch!(Level::new(), simd => Self::find_with(simd, text.as_bytes(), separator))
    }

    #[inline(always)]
    fn find_with<S: Simd>(simd: S, bytes: &[u8], separator: u8) -> Option<Self> {
        let mut found = Self { cells: vec![0], rows: vec![0], escaped: Vec::new() };
        found.cells.reserve(bytes.len() / 8);
        let (blocks, rest) = bytes.as_chunks::<BLOCK>();
        let mut last_block = [0; BLOCK];
        last_block[..rest.len()].copy_from_slice(rest);
        // Each mask has a bit for each byte of a block. These are the previous block's.
        let [mut was_inside, mut were_closing, mut were_separators, mut were_backslashes] = [0; 4];
        let mut were_ends = 1 << 63;
        let after = |bits: u64, earlier: u64| bits << 1 | earlier >> 63;
        let (mut misplaced, mut quoted_line_ends, mut closing_after_separator) = (0, 0, 0);
        for (index, block) in blocks.iter().chain([&last_block]).enumerate() {
            let block = u8x64::from_slice(simd, block);
            let separators = block.simd_eq(separator).to_bitmask();
            let line_ends = block.simd_eq(b'\n').to_bitmask();
            let quotes = block.simd_eq(b'"').to_bitmask();
            let returns = block.simd_eq(b'\r').to_bitmask();
            let backslashes = block.simd_eq(b'\\').to_bitmask();

            let inside = between(quotes) ^ 0u64.wrapping_sub(was_inside >> 63);
            let (opening, closing) = (quotes & inside, quotes & !inside);
            let mut ends = (separators | line_ends) & !inside;
            let after_closing = after(closing, were_closing);
            misplaced |= opening & !(after(ends, were_ends) | after_closing)
                | after_closing & !(ends | quotes | returns)
                | closing & after(backslashes, were_backslashes);
            quoted_line_ends |= line_ends & inside;
            closing_after_separator |= closing & after(separators, were_separators);
            (was_inside, were_closing, were_ends) = (inside, closing, ends);
            (were_separators, were_backslashes) = (separators, backslashes);

            let first_cell = found.cells.len() as u32 - 1;
            let add_cells_of = |mut marks: u64, added: u32, cells: &mut Vec<u32>| {
                while marks != 0 {
                    cells.push(first_cell + (ends & !marks & (marks - 1)).count_ones() + added);
                    marks &= marks - 1;
                }
            };
            add_cells_of(opening & after_closing, 0, &mut found.escaped);
            add_cells_of(line_ends & ends, 1, &mut found.rows);
            found.cells.extend((0..ends.count_ones()).map(|_| {
                let end = ends.trailing_zeros();
                ends &= ends - 1;
                (index * BLOCK) as u32 + end + 1
            }));
        }
        found.escaped.dedup();
        let may_have_ditto_marks = quoted_line_ends != 0 && closing_after_separator != 0;
        (misplaced == 0 && was_inside >> 63 == 0 && !may_have_ditto_marks).then_some(found)
    }

    pub(super) fn rows(&self) -> usize {
        self.rows.len() - 1
    }

    /// A cell's text, without its line end and its outer quotes.
    #[inline(always)]
    fn inner<'a>(&self, text: &'a str, cell: usize) -> &'a str {
        let text = &text[self.cells[cell] as usize..self.cells[cell + 1] as usize - 1];
        let text =
            if text.as_bytes().last() == Some(&b'\r') { &text[..text.len() - 1] } else { text };
        match text.as_bytes() {
            [b'"', .., b'"'] => &text[1..text.len() - 1],
            _ => text,
        }
    }
}

pub(in crate::io) struct TidyRows {
    text: String,
    bounds: Bounds,
    /// The text of each of `bounds.escaped`.
    unescaped: Vec<String>,
}

impl TidyRows {
    pub(super) fn new(text: String, bounds: Bounds) -> Self {
        let unescape = |&cell: &u32| bounds.inner(&text, cell as usize).replace("\"\"", "\"");
        Self { unescaped: bounds.escaped.iter().map(unescape).collect(), text, bounds }
    }

    #[inline(always)]
    fn cell(&self, cell: usize) -> Cell<&str> {
        Cell::from_text(match self.bounds.escaped.binary_search(&(cell as u32)) {
            Ok(place) => &self.unescaped[place],
            Err(_) => self.bounds.inner(&self.text, cell),
        })
    }

    /// Short rows end in blanks.
    #[inline(always)]
    pub(in crate::io) fn at(&self, row: usize, column: usize) -> Cell<&str> {
        let cell = self.bounds.rows[row] as usize + column;
        if cell < self.bounds.rows[row + 1] as usize { self.cell(cell) } else { Cell::Blank }
    }

    /// The cell as the file has it, with any quotes and spaces.
    #[inline(always)]
    pub(in crate::io) fn written(&self, row: usize, column: usize) -> &[u8] {
        let (cells, cell) = (&self.bounds.cells, self.bounds.rows[row] as usize + column);
        if cell >= self.bounds.rows[row + 1] as usize {
            return &[];
        }
        &self.text.as_bytes()[cells[cell] as usize..cells[cell + 1] as usize - 1]
    }

    pub(in crate::io) fn len(&self) -> usize {
        self.bounds.rows()
    }

    /// `width` is the header's.
    pub(super) fn into_slice(self, first_row: u64, width: usize, columns: &[usize]) -> Slice {
        let (len, mut overlong) = (self.len(), Vec::new());
        for (row, bounds) in self.bounds.rows.windows(2).enumerate() {
            if (bounds[0] as usize + width..bounds[1] as usize)
                .any(|cell| !self.cell(cell).is_blank())
            {
                overlong.push(row);
            }
        }
        let rows = Arc::new(self);
        let columns = columns.iter().map(|&column| Column::Text(rows.clone(), column)).collect();
        Slice { first_row, len, columns, overlong }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::super::split;
    use super::*;

    const PLAIN: [&str; 8] = ["", "a", "12.5", " b ", "é", "\\", ";", "a longer cell, or two"];
    const QUOTED: [&str; 7] =
        ["\"\"", "\"a,b\"", "\"a\"\"b\"\"\"", "\"\"\"\"", "\"a\nb\"", "\"a\r\nb\"", "\" é\""];
    const UNTIDY: [&str; 8] =
        ["\"", "5\"", " \"a\"", "\"a\" ", "\"a\\\"", "\"a\\\"\"", "=\"007\"", "\",\n,\""];

    fn texts(cells: Vec<&'static str>) -> impl Strategy<Value = String> {
        let end = prop::sample::select(&[",", ",", ",", "\n", "\r\n"][..]);
        prop::collection::vec((prop::sample::select(cells), end), 0..60).prop_map(|cells| {
            cells.into_iter().flat_map(|(cell, end)| [cell, end]).chain(["\n"]).collect()
        })
    }

    fn assert_agrees_with_split(text: &str, bounds: Bounds) {
        let mut splitter = split::Rows::new(text, b',');
        let rows: Vec<_> = splitter.by_ref().collect();
        assert_eq!(splitter.rest, "");
        let (width, columns) = (4, [3, 0, 1]);
        let ours = TidyRows::new(text.to_owned(), bounds).into_slice(1, width, &columns);
        let reference = Slice::of_rows(1, &rows, width, &columns);
        assert_eq!((ours.len, &ours.overlong), (reference.len, &reference.overlong));
        for (ours, reference) in ours.columns.iter().zip(&reference.columns) {
            assert_eq!(ours.cells(), reference.cells());
        }
    }

    proptest! {
        #![proptest_config(Config {
            cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default()
        })]

        #[test]
        fn tidy_text_is_taken_and_has_the_cells_that_split_finds(
            text in texts([&PLAIN[..], &QUOTED].concat())
        ) {
            assert_agrees_with_split(&text, Bounds::find(&text, b',').unwrap());
            let portable = dispatch!(Level::baseline(), simd => Bounds::find_with(simd, text.as_bytes(), b','));
            assert_agrees_with_split(&text, portable.unwrap());
        }

        #[test]
        fn other_text_is_declined_or_read_alike(
            before in texts([&PLAIN[..], &QUOTED].concat()),
            odd in prop::sample::select(&UNTIDY[..]),
            after in texts([&PLAIN[..], &PLAIN, &PLAIN, &[UNTIDY[0]]].concat()),
        ) {
            let text = format!("{before}a,{odd},{after}");
            if let Some(bounds) = Bounds::find(&text, b',') {
                assert_agrees_with_split(&text, bounds);
            }
        }
    }

    #[test]
    fn each_untidy_quote_is_declined_wherever_a_block_ends() {
        for (odd, padding) in UNTIDY.into_iter().flat_map(|odd| (54..66).map(move |n| (odd, n))) {
            let text = format!("{},{odd},b\n", "a".repeat(padding));
            assert!(Bounds::find(&text, b',').is_none(), "{text}");
        }
    }
}
