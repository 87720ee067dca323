//! What is forecast: its name, and whether its values add up.

use crate::forecast::Reduce;
use crate::panel::{Duplicates, Panel};
use crate::predict::PredictOptions;

/// Words for what is counted as it happens, and for what is only ever a level.
const FLOWS: &str = "sales sale sold demand units quantity qty orders revenue turnover shipments bookings visits \
    visitors views clicks requests calls tickets rentals rides trips passengers arrivals admissions births \
    transactions count cnt volume consumption usage kwh mwh gwh";
const LEVELS: &str = "price prices cost rate ratio share percent pct index average avg mean median per peak max \
    min stock inventory cumulative";
const MOST_NAMES: usize = 3;

pub(super) struct Target {
    pub(super) name: String,
    /// Whether a total of all series means anything, and one over time.
    pub(super) adds_across_series: bool,
    pub(super) adds_over_time: bool,
}

fn has_any(name: &str, words: &str) -> bool {
    name.split(|letter: char| !letter.is_alphabetic())
        .any(|own| words.split(' ').any(|word| own.eq_ignore_ascii_case(word)))
}

impl Target {
    /// Prices and temperatures don't add up, so values are summed only on a sign that they do: a sum was asked
    /// for, the rows were summed, or they are counts by their name or their zeros.
    pub(super) fn of(panel: &Panel, options: &PredictOptions) -> Self {
        let config = &panel.reading.config;
        let names = config.target.as_deref().unwrap_or_default();
        let are_counts =
            || panel.has_zeros() && panel.count_values(|value| !crate::model::is_count(value)) == 0;
        let is_flow = matches!(config.duplicates, Duplicates::Sum | Duplicates::Count)
            || !names.iter().any(|name| has_any(name, LEVELS))
                && (!names.is_empty() && names.iter().all(|name| has_any(name, FLOWS))
                    || are_counts());
        let is_grouped = !options.group_by.is_empty() || !options.hierarchy.is_empty();
        let is_summed = options.cumulative
            || options.per.is_some() && options.reduction().reduce == Reduce::Sum;
        Self {
            name: match names.len() {
                1..=MOST_NAMES => names.join(", "),
                _ => format!("{} series", panel.series().len()),
            },
            // Several targets may each have a unit of their own.
            adds_across_series: options.group_by == [crate::panel::TOTAL]
                || names.len() <= 1 && (is_flow || is_grouped),
            adds_over_time: is_flow || is_summed,
        }
    }
}
