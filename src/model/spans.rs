//! Which stretch of which series a model learned from.

use crate::panel::{Panel, Series};

/// A series with no id is recognised by this many values from its start.
const IDENTIFYING_VALUES: usize = 8;

/// For each series, its fingerprint and its first and last time in the frequency's unit. Sorted.
#[derive(Clone, Debug)]
pub(crate) struct TrainingSpans(pub(crate) Vec<[i64; 3]>);

fn identity(series: &Series) -> i64 {
    series.fingerprint(&series.values[..series.values.len().min(IDENTIFYING_VALUES)]).cast_signed()
}

impl TrainingSpans {
    pub(super) fn of(panel: &Panel, earlier: Option<&Self>) -> Self {
        let span = |series: &Series| {
            [
                identity(series),
                series.timeline.first,
                series.timeline.units_at(series.values.len() as i64 - 1),
            ]
        };
        let mut spans: Vec<_> = panel.series().iter().map(span).collect();
        spans.extend(earlier.iter().flat_map(|earlier| &earlier.0));
        spans.sort_unstable();
        spans.dedup_by(|later, kept| {
            kept[2] = if later[0] == kept[0] { kept[2].max(later[2]) } else { kept[2] };
            later[0] == kept[0]
        });
        Self(spans)
    }

    /// How many of `positions` in `series` there are up to the last that was trained on.
    pub(crate) fn covered(&self, series: &Series, mut positions: std::ops::Range<usize>) -> usize {
        let Ok(index) = self.0.binary_search_by_key(&identity(series), |span| span[0]) else {
            return 0;
        };
        let [_, first, last] = self.0[index];
        let is_trained =
            |position| (first..=last).contains(&series.timeline.units_at(position as i64));
        positions.rposition(is_trained).map_or(0, |place| place + 1)
    }
}
