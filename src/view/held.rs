//! A view as it would be if one input had its usual value. Explanations compare the two forecasts.

use std::collections::HashMap;

use super::{View, name_hash};
use crate::panel::Role;

/// What is usual is judged from at least this many steps, so that no season or campaign decides it.
const LEAST_STEPS: usize = 365;

#[derive(Clone, Copy)]
pub(super) enum Held<'a> {
    /// It has `value` from the position `first` on.
    Covariate { name: &'a str, role: Role, first: i64, value: f64 },
    /// The hashed name of a holiday or an event.
    Event(u32),
}

impl Held<'_> {
    /// The first position and the value, if the covariate `wanted` is what is held.
    pub(super) fn of_covariate(self, wanted: &str) -> Option<(i64, f64)> {
        match self {
            Self::Covariate { name, first, value, .. } if name == wanted => Some((first, value)),
            _ => None,
        }
    }
}

/// The commonest category, or the median of a real whose blanks count as `fill`.
fn usual(values: &[f64], role: Role, fill: f64) -> Option<f64> {
    if role.is_categorical() {
        let mut counts = HashMap::<u64, usize>::new();
        values.iter().for_each(|value| *counts.entry(value.to_bits()).or_default() += 1);
        let commonest = counts.into_iter().max_by_key(|&(code, count)| (count, code));
        return commonest.map(|(code, _)| f64::from_bits(code));
    }
    let filled = values.iter().map(|&value| if value.is_nan() { fill } else { value });
    let mut filled: Vec<f64> = filled.filter(|value| !value.is_nan()).collect();
    filled.sort_by(f64::total_cmp);
    filled.get(filled.len().saturating_sub(1) / 2).copied()
}

impl<'a> View<'a> {
    pub(crate) fn without_covariates(self) -> Self {
        Self { hides_covariates: true, ..self }
    }

    /// Whether `holding` the input `name` changes anything that a forecast reads.
    pub(crate) fn is_moved_by(self, name: &str) -> bool {
        if self
            .schema
            .input(name)
            .is_some_and(|input| !input.role.is_dynamic() || !input.is_trusted())
        {
            return false;
        }
        match (self.holding(name).held, self.series.covariate(name)) {
            (Some(Held::Covariate { role, first, value, .. }), Some(covariate)) => {
                let end = if role.is_past() { self.origin } else { self.horizon().end };
                (first.max(0)..end as i64).any(|t| covariate.at(t).to_bits() != value.to_bits())
            }
            (held, _) => held.is_some(),
        }
    }

    /// Holds the covariate `name` over the horizon, or throughout if it isn't known ahead. Any other
    /// name is a holiday's or an event's, whose days become ordinary ones.
    pub(crate) fn holding(self, name: &str) -> Self {
        let input = self.schema.input(name);
        let is_read = |role: Role| input.is_some() || role == Role::Available;
        let Some(covariate) = self.series.covariate(name).filter(|one| is_read(one.role)) else {
            return Self { held: Some(Held::Event(name_hash(name))), ..self };
        };
        let (role, fill) = (covariate.role, input.map_or(1.0, |input| input.fill_value()));
        // A cold start has only its future to go by.
        let end = if self.origin > 1 || role.is_past() { self.origin } else { self.horizon().end };
        let end = end.min(covariate.values.len());
        let start = end.saturating_sub(self.schema.history_length.max(LEAST_STEPS));
        let value = usual(&covariate.values[start..end], role, fill).unwrap_or(f64::NAN);
        if role.is_known_ahead() && value.is_nan() && input.is_some_and(|one| one.fill.is_none()) {
            return self;
        }
        let first = if role.is_known_ahead() { self.origin as i64 } else { i64::MIN };
        Self { held: Some(Held::Covariate { name: &covariate.name, role, first, value }), ..self }
    }
}
