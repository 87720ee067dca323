//! Gathers a slice's rows by their ids, so that each series is looked up and added to only once.

use std::ops::Range;

use crate::io::coded::Keys;

pub(super) struct Groups {
    keys: Keys,
    /// The sound rows, key by key, and ascending within each.
    pub(super) rows: Vec<u32>,
    /// Each key's part of `rows`.
    parts: Vec<Range<u32>>,
    /// The keys that have rows, in the order of their first.
    order: Vec<u32>,
}

impl Groups {
    pub(super) fn new(keys: Keys, is_sound: &[bool]) -> Self {
        // A file that runs series by series is grouped already.
        if keys.codes.is_sorted() && !is_sound.contains(&false) {
            let mut end = 0;
            let part = |rows: &[u32]| {
                end += rows.len() as u32;
                end - rows.len() as u32..end
            };
            let parts = keys.codes.chunk_by(u32::eq).map(part).collect();
            let order = (0..keys.len() as u32).collect();
            return Self { rows: (0..is_sound.len() as u32).collect(), keys, parts, order };
        }
        let sound_rows =
            || (0..).zip(&keys.codes).zip(is_sound).filter(|row| *row.1).map(|row| row.0);
        let (mut parts, mut order) = (vec![0..0; keys.len()], Vec::new());
        for (_, &code) in sound_rows() {
            if parts[code as usize].end == 0 {
                order.push(code);
            }
            parts[code as usize].end += 1;
        }
        let mut total = 0;
        for &code in &order {
            total += std::mem::replace(&mut parts[code as usize], total..total).end;
        }
        let mut rows = vec![0; total as usize];
        for (row, &code) in sound_rows() {
            let part = &mut parts[code as usize];
            rows[part.end as usize] = row;
            part.end += 1;
        }
        Self { keys, rows, parts, order }
    }

    /// Each key, with its part of `rows`. A key may come again, with later rows.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, Range<usize>)> {
        self.order.iter().map(|&code| {
            let part = &self.parts[code as usize];
            (self.keys.text(code), part.start as usize..part.end as usize)
        })
    }
}
