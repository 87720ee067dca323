//! Groups of series, and their totals.

use std::borrow::Cow;
use std::collections::HashMap;

use super::{ItemId, Panel, Reading, Series};
use crate::error::{Result, ensure, error, list_some, quoted};
use crate::time::Timeline;

/// In place of a column, this puts all series in one group.
pub(crate) const TOTAL: &str = "total";

pub(crate) struct Groups {
    /// A series for each group. All end where the panel does.
    pub(crate) totals: Panel,
    /// For each group, its series' places in the panel.
    pub(crate) members: Vec<Vec<usize>>,
    /// For each series, the steps by which it ends before the panel. A cold start may lie after it.
    pub(crate) lags: Vec<i64>,
}

impl Panel {
    /// The names of the parts of a series' id.
    pub(crate) fn id_columns(&self) -> Vec<String> {
        let config = &self.reading.config;
        match config.item_id.clone().filter(|names| !names.is_empty()) {
            Some(names) if config.target.as_ref().is_some_and(|targets| targets.len() > 1) => {
                [names, vec!["target".to_owned()]].concat()
            }
            Some(names) => names,
            None => vec!["item_id".to_owned()],
        }
    }

    /// A series for each group of those that agree in `columns`, as
    /// [`PredictOptions::group_by`](crate::PredictOptions::group_by) makes them. With no columns,
    /// it is this panel. Forecasts of groups are written with this as their panel.
    pub fn totals(&self, columns: &[String]) -> Result<Cow<'_, Self>> {
        Ok(match columns {
            [] => Cow::Borrowed(self),
            _ => Cow::Owned(Groups::new(self, columns)?.totals),
        })
    }
}

fn is_same_name(one: &str, other: &str) -> bool {
    one.trim().to_lowercase() == other.trim().to_lowercase()
}

/// What `column` holds for the series number `index`: a part of its id, or a covariate.
fn label(series: &Series, index: usize, column: &str, id_columns: &[String]) -> Result<String> {
    if let Some(part) = id_columns.iter().position(|name| is_same_name(name, column)) {
        let whole = series.name(index);
        let part =
            series.id.as_ref().filter(|_| id_columns.len() > 1).and_then(|id| id.parts().nth(part));
        return Ok(part.map_or(whole, str::to_owned));
    }
    let name = quoted(column);
    let own = series.covariates.iter().find(|own| is_same_name(&own.name, column)).ok_or_else(|| {
        let known = list_some(id_columns.iter().map(|name| quoted(name)));
        error!(Data, "series {} has no {name} to group by; give it one, or group by {known} or \"total\"", series.label(index))
    })?;
    let mut filled = own.values.iter().copied().filter(|value| !value.is_nan());
    let Some(first) = filled.next() else { return Ok(String::new()) };
    ensure!(
        filled.all(|value| value == first),
        Data,
        "{name} changes within series {}, so it can't name its group",
        series.label(index)
    );
    Ok(own.label(first).map_or_else(|| first.to_string(), str::to_owned))
}

impl Groups {
    /// Whether every series of a `group` has a value, or is closed, at the total's `position`. Those that
    /// begin later don't count, nor those that had ended by `gone`.
    #[cfg(feature = "polars")]
    pub(crate) fn is_whole(&self, panel: &Panel, group: usize, position: usize, gone: i64) -> bool {
        let len = self.totals.series()[group].values.len() as i64;
        self.members[group].iter().all(|&index| {
            let (series, end) = (&panel.series()[index], len - self.lags[index]);
            let Ok(own) = usize::try_from(position as i64 - end + series.values.len() as i64)
            else {
                return true;
            };
            let is_closed = series.available().is_some_and(|flags| flags.at(own as i64) == 0.0);
            end <= gone || is_closed || series.values.get(own).is_some_and(|value| !value.is_nan())
        })
    }

    pub(crate) fn new(panel: &Panel, columns: &[String]) -> Result<Self> {
        let (all, id_columns, is_one) = (panel.series(), panel.id_columns(), columns == [TOTAL]);
        let (mut places, mut members) = (HashMap::new(), Vec::<(String, Vec<usize>)>::new());
        for (index, series) in all.iter().enumerate() {
            let part = |column: &String| {
                if is_one {
                    Ok(TOTAL.to_owned())
                } else {
                    label(series, index, column, &id_columns)
                }
            };
            let id = columns.iter().map(part).collect::<Result<Vec<_>>>()?.join(ItemId::SEPARATOR);
            let place = *places.entry(id.clone()).or_insert(members.len());
            members.resize(members.len().max(place + 1), (id, Vec::new()));
            members[place].1.push(index);
        }
        let end = |series: &Series| series.timeline.units_at(series.values.len() as i64);
        let latest =
            all.iter().max_by_key(|series| (series.is_observed(), end(series))).unwrap_or(&all[0]);
        let lag = |series: &Series| (end(latest) - end(series)).div_euclid(panel.freq().count);
        let lags: Vec<i64> = all.iter().map(lag).collect();
        let total = |(id, own): &(String, Vec<usize>)| {
            let values = summed(own.iter().map(|&index| (&all[index], lags[index])));
            let first = latest.timeline.units_at(latest.values.len() as i64 - values.len() as i64);
            let timeline = Timeline { first, ..latest.timeline.clone() };
            Series {
                id: Some(ItemId::new(id)),
                timeline,
                values,
                omitted: 0,
                covariates: Vec::new(),
            }
        };
        let mut config = panel.reading.config.clone();
        (config.item_id, config.target) =
            (Some(if is_one { vec!["group".to_owned()] } else { columns.to_vec() }), None);
        let totals = Panel {
            series: members.iter().map(total).collect(),
            reading: Reading { config, ..Reading::default() },
        };
        Ok(Self { totals, members: members.into_iter().map(|(_, own)| own).collect(), lags })
    }
}

/// The sum of series that each end so many steps before it. A blank repeats the value before it,
/// since the total would dip otherwise, but a step that no series has is blank.
fn summed<'a>(members: impl Iterator<Item = (&'a Series, i64)> + Clone) -> Vec<f64> {
    let len = members
        .clone()
        .map(|(series, lag)| series.values.len() as i64 + lag)
        .max()
        .unwrap_or(1)
        .max(1);
    let (mut sums, mut is_observed) = (vec![0.0; len as usize], vec![false; len as usize]);
    for (series, lag) in members {
        let (first, mut last) = ((len - lag - series.values.len() as i64) as usize, 0.0);
        for (position, &value) in (first..len as usize).zip(&series.values) {
            if !value.is_nan() {
                (last, is_observed[position]) = (value, true);
            }
            sums[position] += last;
        }
    }
    sums.into_iter()
        .zip(is_observed)
        .map(|(sum, is_observed)| if is_observed { sum } else { f64::NAN })
        .collect()
}
