//! Columns as a list of their values and a code for each row. Ids, dates and categories repeat, so
//! all further work on them is done once for each value rather than for each row.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::cells::Cell;
use super::formats::Column;
use crate::panel::ItemId;

/// A slice with more distinct values repeats too few of them for the search to pay.
const MOST_SEARCHED: usize = 8192;

/// Past [`MOST_SEARCHED`], a value may be listed again, but then its earlier code is used no more.
pub(super) struct Coded<T> {
    /// In order of first appearance.
    pub(super) values: Vec<T>,
    /// Each row's place in `values`.
    pub(super) codes: Vec<u32>,
}

impl<T: Copy + Eq + Hash> Coded<T> {
    fn of(rows: impl ExactSizeIterator<Item = T>) -> Self {
        let (mut values, mut codes) = (Vec::new(), vec![0; rows.len()]);
        let (mut searched, hasher) = (HashTable::<u32>::new(), RandomState::default());
        let (mut last, mut stride) = (0, 0);
        for (code, value) in codes.iter_mut().zip(rows) {
            // Sorted rows repeat a value, or go through the values in the same order as before.
            if stride < 2 && values.get(last + stride) == Some(&value) {
                last += stride;
            } else if values.len() < MOST_SEARCHED {
                let hash = hasher.hash_one(value);
                let found = match searched.find(hash, |&code| values[code as usize] == value) {
                    Some(&code) => code as usize,
                    None => {
                        let rehash = |&code: &u32| hasher.hash_one(values[code as usize]);
                        searched.insert_unique(hash, values.len() as u32, rehash);
                        values.push(value);
                        values.len() - 1
                    }
                };
                (last, stride) = (found, found.wrapping_sub(last));
            } else {
                (last, stride) = (values.len(), 0);
                values.push(value);
            }
            *code = last as u32;
        }
        Self { values, codes }
    }
}

/// The row in which each code first stands.
fn first_rows(codes: &[u32]) -> impl Iterator<Item = usize> {
    let mut next = 0;
    (0..codes.len()).filter(move |&row| {
        let is_first = codes[row] == next;
        next += u32::from(is_first);
        is_first
    })
}

/// Text that is hashed and compared as two numbers if it is short, as most ids and dates are.
#[derive(Clone, Copy, Eq)]
struct Spelling<'a> {
    /// The first and the last bytes, which may overlap.
    ends: [u64; 2],
    bytes: &'a [u8],
}

impl<'a> Spelling<'a> {
    const SHORT: usize = 16;

    #[inline(always)]
    fn new(bytes: &'a [u8]) -> Self {
        let ends = if let (Some(&first), Some(&last)) = (bytes.first_chunk(), bytes.last_chunk()) {
            [first, last].map(u64::from_ne_bytes)
        } else if let (Some(&first), Some(&last)) = (bytes.first_chunk(), bytes.last_chunk()) {
            [first, last].map(|end| u32::from_ne_bytes(end).into())
        } else {
            [bytes.iter().fold(0, |all, &byte| all << 8 | u64::from(byte)), 0]
        };
        Self { ends, bytes }
    }
}

impl PartialEq for Spelling<'_> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        (self.ends[0], self.ends[1], self.bytes.len())
            == (other.ends[0], other.ends[1], other.bytes.len())
            && (self.bytes.len() <= Self::SHORT || self.bytes == other.bytes)
    }
}

impl Hash for Spelling<'_> {
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.ends.iter().for_each(|&end| state.write_u64(end));
        if self.bytes.len() > Self::SHORT {
            state.write(self.bytes);
        }
    }
}

impl<'a> Coded<Cell<&'a str>> {
    /// A text file's cells are told apart as they are written, so `a` and `"a"` have two codes.
    pub(super) fn of_column(column: &'a Column) -> Self {
        let Column::Text(rows, place) = column else { return Self::of(column.cells().into_iter()) };
        let codes =
            Coded::of((0..rows.len()).map(|row| Spelling::new(rows.written(row, *place)))).codes;
        Self { values: first_rows(&codes).map(|row| rows.at(row, *place)).collect(), codes }
    }
}

impl<T: Copy> Coded<T> {
    /// Each row's outcome, with one call of `work` for each value.
    pub(super) fn map<U: Copy>(self, work: impl FnMut(T) -> U) -> impl Iterator<Item = U> {
        let outcomes: Vec<U> = self.values.into_iter().map(work).collect();
        self.codes.into_iter().map(move |code| outcomes[code as usize])
    }
}

/// Any number of columns as one text for each row, joined as the parts of an id are. It is coded
/// as [`Coded`] is, and outlives its slice.
pub(super) struct Keys {
    text: String,
    /// Where each code's key lies in `text`.
    spans: Vec<(usize, usize)>,
    pub(super) codes: Vec<u32>,
}

impl Keys {
    pub(super) fn of(columns: &[Column], rows: usize) -> Self {
        let columns: Vec<_> = columns.iter().map(Coded::of_column).collect();
        let combine =
            |so_far: Vec<u32>, next: Vec<u32>| Coded::of(so_far.into_iter().zip(next)).codes;
        let codes = columns.iter().map(|column| column.codes.clone()).reduce(combine);
        let mut codes = codes.unwrap_or_else(|| vec![0; rows]);

        let (mut text, mut spans) = (String::new(), Vec::new());
        for row in first_rows(&codes) {
            let start = text.len();
            for (place, column) in columns.iter().enumerate() {
                if place > 0 {
                    text.push_str(ItemId::SEPARATOR);
                }
                column.values[column.codes[row] as usize].append_to(&mut text);
            }
            spans.push((start, text.len()));
        }
        // Different cells can have one text, as the number 7 and the text "7" do in a workbook.
        let merged = Coded::of(
            spans.iter().map(|&(start, end)| Spelling::new(&text.as_bytes()[start..end])),
        );
        if merged.values.len() < spans.len() {
            codes.iter_mut().for_each(|code| *code = merged.codes[*code as usize]);
            spans = first_rows(&merged.codes).map(|code| spans[code]).collect();
        }
        Self { text, spans, codes }
    }

    /// The number of codes.
    pub(super) fn len(&self) -> usize {
        self.spans.len()
    }

    pub(super) fn text(&self, code: u32) -> &str {
        let (start, end) = self.spans[code as usize];
        &self.text[start..end]
    }

    /// The key of each code.
    pub(super) fn texts(&self) -> impl Iterator<Item = &str> {
        (0..self.len() as u32).map(|code| self.text(code))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_give_the_values_back_and_a_value_never_returns_to_an_earlier_code() {
        let scattered = |row: usize| xxhash_rust::xxh3::xxh3_64(&row.to_le_bytes()) as usize;
        for distinct in [1, 7, MOST_SEARCHED - 1, MOST_SEARCHED, 2 * MOST_SEARCHED] {
            let orders: [&dyn Fn(usize) -> usize; 3] = [&|row| row, &|row| row / 2, &scattered];
            for order in orders {
                let values = || (0..5 * MOST_SEARCHED).map(|row| order(row) % distinct);
                let coded = Coded::of(values());
                assert!(distinct >= MOST_SEARCHED || coded.values.len() <= distinct);
                let mut latest = vec![0; distinct];
                for (value, &code) in values().zip(&coded.codes) {
                    assert!(code >= std::mem::replace(&mut latest[value], code));
                }
                assert!(coded.map(|value| value).eq(values()));
            }
        }
    }

    #[test]
    fn spellings_of_every_length_differ_by_any_one_byte() {
        for len in 0..40 {
            let (text, longer) = (vec![b'0'; len], vec![b'0'; len + 1]);
            assert!(Spelling::new(&text) == Spelling::new(&longer[1..]));
            assert!(Spelling::new(&text) != Spelling::new(&longer));
            for place in 0..len {
                let mut other = text.clone();
                other[place] = b'1';
                assert!(Spelling::new(&text) != Spelling::new(&other), "{place} of {len}");
            }
        }
    }

    #[test]
    fn cells_with_one_text_have_one_key() {
        let text = |text: &str| Cell::Text(text.into());
        let stores = Column::Cells(vec![text("a"), text("a"), text("b"), text("a")]);
        let items = Column::Cells(vec![Cell::Number(7.0), text("7"), text("7"), Cell::Integer(7)]);
        let keys = Keys::of(&[stores, items], 4);
        assert_eq!(keys.texts().collect::<Vec<_>>(), ["a\u{1f}7", "b\u{1f}7"]);
        assert_eq!(keys.codes, [0, 0, 1, 0]);
    }
}
