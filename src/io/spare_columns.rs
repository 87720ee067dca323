//! Which kind of covariate each of a file's unused columns could be.

use std::path::Path;

use crate::error::Result;
use crate::io::cell::Cell;
use crate::io::cell::number::{self, Decimal, MissingValues, Number};
use crate::panel::{Covariate, DataConfig, Panel, Role, Series};

/// The columns that are looked at, since each is held in memory.
const MOST_COLUMNS: usize = 40;
/// The last word of a column that people plan, and so know ahead.
const PLANNED: [&str; 9] =
    ["price", "promo", "promotion", "discount", "campaign", "holiday", "event", "plan", "planned"];
/// Any of these words says that it was measured afterwards, as an average price is.
const MEASURED: [&str; 11] = [
    "avg", "average", "mean", "actual", "realised", "realized", "paid", "sales", "sold", "revenue",
    "total",
];

/// A column that a panel doesn't use, and how it could.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SpareColumn {
    /// As the file has it.
    pub name: String,
    /// The `[data]` key that would list it, such as `past_real`.
    pub key: &'static str,
}

impl Panel {
    /// Reads `path`, this panel's file, again with its unused columns, and tells each one's kind.
    /// One that changes counts as known ahead only if it has values after the last target, or is
    /// named as a plan. Otherwise it would flatter a backtest, and be missing when it is needed.
    pub fn spare_columns(&self, path: impl AsRef<Path>) -> Result<Vec<SpareColumn>> {
        let mut names = self.reading.unused_columns.clone();
        names.truncate(MOST_COLUMNS);
        if names.is_empty() {
            return Ok(Vec::new());
        }
        // As categories, cells are kept as they are, and none is refused.
        let mut config = self.reading.config.clone();
        if config.timestamp.is_some() {
            config.past_cat.get_or_insert_default().extend(names.clone());
        } else {
            config.static_cat.get_or_insert_default().extend(names.clone());
        }
        let panel = Self::read_with_threads(path, &config, self.reading.threads)?;
        let spare =
            |name: String| Some(SpareColumn { key: role(&panel, &name, &config)?.key(), name });
        Ok(names.into_iter().filter_map(spare).collect())
    }
}

/// `None` for a column that is blank or never differs, or that names or dates single rows.
fn role(panel: &Panel, name: &str, config: &DataConfig) -> Option<Role> {
    let all: Vec<(&Series, &Covariate)> = panel
        .series()
        .iter()
        .filter_map(|series| Some((series, series.covariate(name)?)))
        .collect();
    let (labels, missing) = (&all.first()?.1.labels, MissingValues::of(config));
    let is_number = |label: &str| {
        [Decimal::Point, Decimal::Comma]
            .iter()
            .any(|&mark| number::read_real(Cell::Text(label), mark, &missing) != Number::Bad)
    };
    let is_real = labels.iter().all(|label| is_number(label))
        && !crate::io::cell::hints::names_an_entity(name);
    let filled = |own: &Covariate| {
        Vec::from_iter(own.values.iter().copied().filter(|value| !value.is_nan()))
    };
    let is_static =
        all.iter().all(|(_, own)| filled(own).windows(2).all(|pair| pair[0] == pair[1]));
    let rows: usize = all.iter().map(|(_, own)| filled(own).len()).sum();
    if labels.len() < 2 || !is_static && !is_real && 2 * labels.len() > rows {
        return None;
    }
    let has_future = |(series, own): &(&Series, &Covariate)| {
        let last = own.values.iter().rposition(|value| !value.is_nan());
        series.is_observed() && last > series.values.iter().rposition(|value| !value.is_nan())
    };
    // Words are split at marks, and where a capital follows a small letter.
    let spaced = name.chars().scan(' ', |last, own| {
        Some(if std::mem::replace(last, own).is_lowercase() && own.is_uppercase() {
            format!(" {own}")
        } else {
            own.to_string()
        })
    });
    let spaced = spaced.collect::<String>().to_lowercase();
    let words: Vec<&str> =
        spaced.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).collect();
    let is_planned = words.last().is_some_and(|word| PLANNED.contains(word))
        && !words.iter().any(|word| MEASURED.contains(word));
    let is_known_ahead =
        is_planned || 2 * all.iter().filter(|own| has_future(own)).count() > all.len();
    Some(match (is_static, is_known_ahead, is_real) {
        (true, _, false) => Role::StaticCat,
        (true, _, true) => Role::StaticReal,
        (false, true, false) => Role::DynamicCat,
        (false, true, true) => Role::DynamicReal,
        (false, false, false) => Role::PastCat,
        (false, false, true) => Role::PastReal,
    })
}
