//! Fits the effects of all series, then what each category adds, and then what each series adds.

use std::collections::BTreeMap;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Effects;
use super::part::Part;
use super::regression::{self, Design, Link};
use super::terms::{Steps, Term};
use crate::floats::add_scaled;
use crate::panel::Role;
use crate::view::{History, View};

/// One fit reads no more steps than this, and no more numbers in its columns.
const MOST_ROWS: usize = 200_000;
const MOST_NUMBERS: usize = 5_000_000;
/// Beyond these, no effects of single categories or series are stored, which bounds a model's size.
const MOST_GROUPS: usize = 3000;
const MOST_VALUES: usize = 3_000_000;
const FEWEST_SALES: usize = 24;
/// A longer series is cut into parts, each with its own baseline, so that threads can share it.
const ROWS_PER_PART: usize = 16_384;

/// Sorted by term.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Coefficients(pub(super) Vec<(Term, f64)>);

impl Coefficients {
    pub(super) fn add(&mut self, more: &[(Term, f64)]) {
        self.0.extend(more);
        self.0.sort_by_key(|&(term, _)| term);
        self.0.dedup_by(|later, kept| {
            kept.1 += if later.0 == kept.0 { later.1 } else { 0.0 };
            later.0 == kept.0
        });
    }

    /// Their sum at each step, on the link's scale.
    pub(super) fn along(&self, steps: &Steps, link: Link) -> Vec<f64> {
        let mut sums = vec![0.0; steps.positions.clone().count()];
        let (columns, indicators) =
            self.0.split_at(self.0.partition_point(|(term, _)| !term.is_indicator()));
        let values = steps.columns(columns.iter().map(|&(term, _)| term), link == Link::Log);
        values
            .zip(columns)
            .for_each(|(x, &(_, coefficient))| add_scaled(&mut sums, coefficient, &x));
        if let Some((last, _)) = indicators.last() {
            let coefficient = |term: &Term| {
                Some(indicators[indicators.binary_search_by_key(term, |one| one.0).ok()?].1)
            };
            let mut row = 0;
            steps.indicators(last.is_of_date(), |_, terms| {
                sums[row] += terms.iter().filter_map(coefficient).sum::<f64>();
                row += 1;
            });
        }
        sums
    }
}

/// A series has the effects of all, plus what its categories and it itself add.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Hierarchy {
    pub(super) of_all: Coefficients,
    /// By a static covariate's name, and then by its label.
    of_categories: BTreeMap<String, BTreeMap<String, Coefficients>>,
    /// By the hash of the id, or 0 for a lone series that has none.
    of_series: BTreeMap<u64, Coefficients>,
}

/// Each static category's name, and the series' label for it.
fn categories<'a>(view: View<'a>) -> impl Iterator<Item = (&'a String, &'a str)> {
    let inputs = view
        .schema()
        .covariates
        .iter()
        .enumerate()
        .filter(|(_, input)| input.role == Role::StaticCat);
    inputs.filter_map(move |(index, input)| Some((&input.name, view.column(index).label(0)?)))
}

/// Whether a series is mostly zero, with so few other values that some effect would fit them exactly.
fn is_sparse(history: &History) -> bool {
    let values = history.recorded(history.past());
    let sales = values.iter().filter(|value| value.abs() > 0.0).count();
    sales < FEWEST_SALES && values.iter().filter(|&&value| value == 0.0).count() > sales
}

impl Hierarchy {
    /// Whether the series' own effects are stored, even if it has none.
    pub(super) fn knows(&self, view: View) -> bool {
        self.of_series.contains_key(&view.id_hash().unwrap_or(0))
    }

    pub(super) fn of(&self, view: View) -> Coefficients {
        let of_category = |(name, label): (&String, &str)| self.of_categories.get(name)?.get(label);
        let of_series = view.id_hash().and_then(|id| self.of_series.get(&id));
        let mut sum = self.of_all.clone();
        categories(view).filter_map(of_category).chain(of_series).for_each(|more| sum.add(&more.0));
        sum
    }
}

pub(super) struct Fitter<'a> {
    pub(super) effects: &'a Effects,
    pub(super) design: &'a Design,
    pub(super) link: Link,
}

impl Fitter<'_> {
    /// Adds what `all` show beyond the effects in `hierarchy`.
    pub(super) fn fit_all(&self, all: &[&History], hierarchy: &mut Hierarchy) {
        // A fit with more columns than a year's costs more for each value.
        let most_values = MOST_VALUES / self.design.columns.len().div_ceil(24).max(1).pow(2);
        hierarchy.of_all.add(&self.fit(all, hierarchy, MOST_ROWS));
        let mut by_category = BTreeMap::<&String, BTreeMap<&str, Vec<&History>>>::new();
        for &history in all {
            for (name, label) in categories(history.view) {
                by_category.entry(name).or_default().entry(label).or_default().push(history);
            }
        }
        for (name, mut groups) in by_category {
            groups.retain(|_, group| (2..all.len()).contains(&group.len()));
            let rows = (most_values / groups.len().max(1)).clamp(1, MOST_ROWS);
            for (label, found) in self
                .fit_each(groups, hierarchy, rows)
                .into_iter()
                .filter(|(_, found)| !found.is_empty())
            {
                let labels = hierarchy.of_categories.entry(name.clone()).or_default();
                labels.entry(label.to_owned()).or_default().add(&found);
            }
        }
        if let [only] = all {
            hierarchy.of_series.entry(only.view.id_hash().unwrap_or(0)).or_default();
        } else if all.iter().map(|history| history.past().len()).sum::<usize>() <= most_values {
            let alone =
                all.iter().filter_map(|&history| Some((history.view.id_hash()?, vec![history])));
            let (sparse, alone): (BTreeMap<_, _>, _) =
                alone.partition(|(_, own)| is_sparse(own[0]));
            let none = sparse.into_keys().map(|id| (id, Vec::new()));
            for (id, found) in self.fit_each(alone, hierarchy, MOST_ROWS).into_iter().chain(none) {
                hierarchy.of_series.entry(id).or_default().add(&found);
            }
        }
    }

    fn fit_each<K: Ord + Send>(
        &self,
        groups: BTreeMap<K, Vec<&History>>,
        known: &Hierarchy,
        most_rows: usize,
    ) -> Vec<(K, Vec<(Term, f64)>)> {
        if groups.len() > MOST_GROUPS {
            return Vec::new();
        }
        let fit = |(key, group): (K, Vec<&History>)| (key, self.fit(&group, known, most_rows));
        groups.into_par_iter().map(fit).collect()
    }

    /// Of a large group, it takes evenly spaced series, and of a long series the end.
    pub(super) fn fit(
        &self,
        group: &[&History],
        known: &Hierarchy,
        most_rows: usize,
    ) -> Vec<(Term, f64)> {
        let most_rows = most_rows.min(MOST_NUMBERS / self.design.columns.len().max(1));
        let rows: usize = group.iter().map(|history| history.past().len().min(most_rows)).sum();
        let mut stretches = Vec::new();
        for &history in group.iter().step_by(rows.div_ceil(most_rows).max(1)) {
            let (len, end) = (history.past().len().min(most_rows), history.past().end);
            let count = len.div_ceil(ROWS_PER_PART.max(8 * self.design.width));
            let edge = |index: usize| end - len + len * index / count;
            stretches.extend((0..count).map(|index| (history, edge(index)..edge(index + 1))));
        }
        let part = |(history, rows): (&History, std::ops::Range<usize>)| {
            let (view, unit) = (history.view, self.effects.unit(history, self.link));
            let positions = rows.start as i64..rows.end as i64;
            let steps = Steps { view, positions, basis: self.effects.basis };
            let values = history.recorded(rows).iter().map(|value| value / unit).collect();
            Part::new(
                self.design,
                self.link,
                &steps,
                values,
                known.of(view).along(&steps, self.link),
            )
        };
        regression::fit(self.design, self.link, stretches.into_par_iter().map(part).collect())
    }
}
