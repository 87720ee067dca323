//! What is known about a series beside its values.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A covariate's kind, named as the `[data]` key that lists it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    StaticCat,
    StaticReal,
    DynamicCat,
    DynamicReal,
    PastCat,
    PastReal,
    Available,
    /// Each series' country or region.
    Holidays,
    /// Read only to group series by.
    Group,
}

impl Role {
    /// Those that are inputs of the network.
    pub(crate) const INPUTS: [Self; 6] = [
        Self::StaticCat,
        Self::StaticReal,
        Self::DynamicCat,
        Self::DynamicReal,
        Self::PastCat,
        Self::PastReal,
    ];

    /// Whether it has a value for each step.
    pub(crate) fn is_dynamic(self) -> bool {
        !matches!(self, Self::StaticCat | Self::StaticReal | Self::Holidays | Self::Group)
    }

    /// Whether it changes, and is known over the horizon.
    pub(crate) fn is_known_ahead(self) -> bool {
        matches!(self, Self::DynamicCat | Self::DynamicReal | Self::Available)
    }

    /// Whether a forecast can't be made without its values over the horizon.
    #[cfg(feature = "polars")]
    pub(crate) fn is_needed_ahead(self) -> bool {
        matches!(self, Self::DynamicCat | Self::DynamicReal)
    }

    pub(crate) fn is_past(self) -> bool {
        matches!(self, Self::PastCat | Self::PastReal)
    }

    pub(crate) fn is_categorical(self) -> bool {
        matches!(
            self,
            Self::StaticCat | Self::DynamicCat | Self::PastCat | Self::Holidays | Self::Group
        )
    }

    pub(crate) fn key(self) -> &'static str {
        match self {
            Self::StaticCat => "static_cat",
            Self::StaticReal => "static_real",
            Self::DynamicCat => "dynamic_cat",
            Self::DynamicReal => "dynamic_real",
            Self::PastCat => "past_cat",
            Self::PastReal => "past_real",
            Self::Available => "available",
            Self::Holidays => "holidays",
            Self::Group => "group_by",
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Covariate {
    pub(crate) name: Arc<str>,
    pub(crate) role: Role,
    /// One value, or one for each step from the series' first, which may run past its last.
    /// NaN is blank, and a category is its place in `labels`.
    pub(crate) values: Vec<f64>,
    pub(crate) labels: Arc<[Box<str>]>,
}

impl Covariate {
    pub(crate) fn of_reals(name: &str, role: Role, values: Vec<f64>) -> Self {
        Self { name: name.into(), role, values, labels: Arc::default() }
    }

    pub(crate) fn of_labels(
        name: &str,
        role: Role,
        texts: impl Iterator<Item = impl AsRef<str>>,
    ) -> Self {
        let mut labels = Labels::default();
        let values = texts.map(|text| labels.code(text.as_ref())).collect();
        Self { name: name.into(), role, values, labels: labels.finish() }
    }

    #[inline]
    pub(crate) fn at(&self, position: i64) -> f64 {
        let index = if self.role.is_dynamic() { usize::try_from(position).ok() } else { Some(0) };
        index.and_then(|index| self.values.get(index)).copied().unwrap_or(f64::NAN)
    }

    pub(crate) fn label(&self, code: f64) -> Option<&str> {
        self.labels.get(code as usize).filter(|_| !code.is_nan()).map(|label| &**label)
    }
}

/// Numbers categories as they come.
#[derive(Default)]
pub(crate) struct Labels(std::collections::HashMap<Box<str>, usize>);

impl Labels {
    /// Empty text is blank.
    pub(crate) fn code(&mut self, label: &str) -> f64 {
        let next = self.0.len();
        match self.0.get(label) {
            _ if label.is_empty() => f64::NAN,
            Some(&code) => code as f64,
            None => *self.0.entry(label.into()).or_insert(next) as f64,
        }
    }

    pub(crate) fn finish(self) -> Arc<[Box<str>]> {
        let mut labels: Vec<_> = self.0.into_iter().collect();
        labels.sort_unstable_by_key(|&(_, code)| code);
        labels.into_iter().map(|(label, _)| label).collect()
    }
}
