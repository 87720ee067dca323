//! The names of a table's columns or a record's fields.

use foldhash::{HashMap, HashSet};

/// Names that can be looked up in constant time, since a table may have 100,000.
#[derive(Clone, Default)]
pub(crate) struct Names {
    all: Vec<String>,
    exact: HashMap<String, usize>,
    /// `None` where several names differ only in case or spaces.
    relaxed: HashMap<String, Option<usize>>,
}

fn relaxed(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

/// Lower-case letters and digits only: `" Item ID"` is `itemid`.
pub(crate) fn plain(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

impl Names {
    /// Names blank columns by their place, and numbers repeated names.
    pub(crate) fn distinct(names: impl IntoIterator<Item = String>) -> Self {
        let mut seen = HashSet::default();
        let make_distinct = |(number, name): (usize, String)| {
            let mut name = match name.trim() {
                "" => format!("column_{number}"),
                name => name.to_owned(),
            };
            while !seen.insert(name.clone()) {
                name = format!("{name}_{number}");
            }
            name
        };
        (1..).zip(names).map(make_distinct).collect()
    }

    /// Gives the name's place.
    pub(crate) fn push(&mut self, name: String) -> usize {
        let place = self.all.len();
        self.exact.entry(name.clone()).or_insert(place);
        self.relaxed.entry(relaxed(&name)).and_modify(|only| *only = None).or_insert(Some(place));
        self.all.push(name);
        place
    }

    /// The one name that `wanted` means: itself, or else itself but for case and spaces.
    pub(crate) fn position(&self, wanted: &str) -> Option<usize> {
        self.exact.get(wanted).copied().or_else(|| *self.relaxed.get(&relaxed(wanted))?)
    }
}

impl FromIterator<String> for Names {
    fn from_iter<I: IntoIterator<Item = String>>(all: I) -> Self {
        let mut names = Self::default();
        for name in all {
            names.push(name);
        }
        names
    }
}

impl std::ops::Deref for Names {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.all
    }
}
