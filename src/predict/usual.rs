//! A series as it would be if one covariate had its usual value.

use std::collections::HashMap;
use std::ops::Range;

use crate::features::Input;
use crate::model::ModelMetadata;
use crate::panel::{Covariate, Role, Series};

/// What is usual is judged from at least this many steps, so that no season or campaign decides it.
const LEAST_STEPS: usize = 365;
/// No file's category holds this, so a model takes it for unknown.
const UNSEEN: &str = "\0";

/// The median of a real, or the commonest category. A blank counts as what `data.fill` makes it.
fn usual(values: &[f64], input: &Input) -> Option<f64> {
    if input.role.is_categorical() {
        let mut counts = HashMap::<u64, usize>::new();
        values.iter().for_each(|value| *counts.entry(value.to_bits()).or_default() += 1);
        return counts
            .into_iter()
            .max_by_key(|&(code, count)| (count, code))
            .map(|(code, _)| f64::from_bits(code));
    }
    let fill = input.fill.as_ref().and_then(|fill| fill.parse().ok());
    let mut filled: Vec<f64> = values
        .iter()
        .filter_map(|&value| if value.is_nan() { fill } else { Some(value) })
        .collect();
    filled.sort_by(f64::total_cmp);
    filled.get(filled.len().saturating_sub(1) / 2).copied()
}

/// Holds the covariate `name` over the `horizon`, or throughout if it isn't known ahead.
pub(super) fn hold(series: &mut Series, model: &ModelMetadata, name: &str, horizon: Range<usize>) {
    let Some(own) = series.covariates.iter_mut().find(|own| *own.name == *name) else { return };
    let available = Input::named(name.to_owned(), Role::Available, Some("1".to_owned()));
    let (input, origin) = (model.input(name).unwrap_or(&available), horizon.start);
    let history_length = model.layout().history_length();
    let end = origin.min(own.values.len());
    let before = &own.values[end.saturating_sub(history_length.max(LEAST_STEPS))..end];
    // A cold start has only its future to go by.
    let usual = usual(if origin > 1 { before } else { &own.values }, input).unwrap_or(f64::NAN);
    match input.role {
        Role::StaticCat => {
            *own = Covariate::of_labels(&input.name, input.role, [UNSEEN].into_iter())
        }
        Role::StaticReal => own.values.fill(input.mean),
        Role::PastCat | Role::PastReal => own.values.fill(usual),
        _ if usual.is_nan() && input.fill.is_none() => {}
        _ => {
            own.values.iter_mut().skip(origin).take(horizon.len()).for_each(|value| *value = usual)
        }
    }
}
