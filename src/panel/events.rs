//! Named dates, each for all series or for some.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{ItemId, Series};
use crate::time::holidays::Dates;

/// The events that hold where the same columns have given values.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Selection {
    /// Empty for the events of all series.
    columns: Vec<String>,
    /// By the columns' values, joined as an id's are.
    dates: BTreeMap<String, Dates>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Events {
    /// The names of the parts of a series' id.
    pub(crate) id_columns: Vec<String>,
    selections: Vec<Selection>,
}

impl Events {
    /// `only` has the columns and values of the series that the event holds for.
    pub(crate) fn add(&mut self, name: &str, day: i64, only: &[(&str, &str)]) {
        let (columns, values): (Vec<&str>, Vec<&str>) = only.iter().copied().unzip();
        let place = self.selections.iter().position(|known| known.columns == columns);
        let place = place.unwrap_or_else(|| {
            let columns = columns.into_iter().map(str::to_owned).collect();
            self.selections.push(Selection { columns, dates: BTreeMap::new() });
            self.selections.len() - 1
        });
        let dates = self.selections[place].dates.entry(values.join(ItemId::SEPARATOR));
        dates.or_default().entry(name.to_owned()).or_default().push(day);
    }

    /// With those of `earlier` that came before the day `end`.
    pub(crate) fn with_past(mut self, earlier: &Self, end: i64) -> Self {
        let mut past = earlier.selections.clone();
        let all = past.iter_mut().flat_map(|selection| selection.dates.values_mut());
        for (name, days) in all.flatten() {
            let listed: Vec<_> =
                self.all().filter(|own| own.0 == name).flat_map(|own| own.1).collect();
            days.retain(|day| *day < end && !listed.contains(&day));
        }
        self.selections.extend(
            past.into_iter()
                .filter(|own| own.dates.values().flatten().any(|(_, days)| !days.is_empty())),
        );
        self
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (&String, &Vec<i64>)> {
        self.selections.iter().flat_map(|selection| selection.dates.values()).flatten()
    }

    pub(crate) fn of<'a>(&'a self, series: &'a Series) -> impl Iterator<Item = &'a Dates> {
        self.selections
            .iter()
            .filter_map(|selection| selection.dates.get(&self.values(series, selection)?))
    }

    /// The columns and values that choose none of `all`.
    #[cfg(feature = "polars")]
    pub(crate) fn unmatched(&self, all: &[Series]) -> Vec<(String, String)> {
        let mut unmatched = Vec::new();
        for selection in &self.selections {
            let found: std::collections::HashSet<_> =
                all.iter().filter_map(|own| self.values(own, selection)).collect();
            for values in selection.dates.keys().filter(|values| !found.contains(*values)) {
                unmatched
                    .push((selection.columns.join("/"), values.replace(ItemId::SEPARATOR, "/")));
            }
        }
        unmatched
    }

    fn values(&self, series: &Series, selection: &Selection) -> Option<String> {
        let values: Option<Vec<String>> =
            selection.columns.iter().map(|column| self.value(series, column)).collect();
        Some(values?.join(ItemId::SEPARATOR))
    }

    fn value(&self, series: &Series, column: &str) -> Option<String> {
        let Some(part) = self.id_columns.iter().position(|name| name == column) else {
            let own = series.covariate(column)?;
            let value = own.at(0);
            return Some(own.label(value).map_or_else(|| value.to_string(), str::to_owned));
        };
        let id = series.id.as_ref()?;
        if id.parts().count() < self.id_columns.len() {
            // A caller who gives one text for several columns joins them with slashes.
            return id.text().split('/').nth(part).map(str::to_owned);
        }
        id.parts().nth(part).map(str::to_owned)
    }
}
