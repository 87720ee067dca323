//! Groups of series, and their totals.

use std::borrow::Cow;
use std::collections::HashMap;

use super::{ItemId, Panel, Reading, Series};
use crate::error::{Result, ensure, error, list_some, quoted};
use crate::time::Timeline;

/// In place of a column, this puts all series in one group.
pub(crate) const TOTAL: &str = "total";
/// A hierarchy's first id column, and what it holds for single series.
const LEVEL: &str = "level";
const SERIES: &str = "series";

pub(crate) struct Groups {
    /// A series for each group. All end where the panel does.
    pub(crate) totals: Panel,
    /// For each group, its series' places in the panel.
    pub(crate) members: Vec<Vec<usize>>,
    /// For each series, the steps by which it ends before the panel. A cold start may lie after it.
    pub(crate) lags: Vec<i64>,
    /// A hierarchy's levels, from the total down to the series. Otherwise empty.
    pub(crate) levels: Vec<String>,
    /// For each group, its place among those, and the group above it, which comes later.
    pub(crate) depths: Vec<usize>,
    pub(crate) parents: Vec<Option<usize>>,
}

/// A group's id, its depth in a hierarchy, and its series.
type Group = (String, usize, Vec<usize>);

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
        Ok(Groups::of(self, columns, &[])?
            .map_or(Cow::Borrowed(self), |own| Cow::Owned(own.totals)))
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

/// The series of each label, in the order in which the labels first come.
fn gathered(
    members: &[usize],
    label: impl Fn(usize) -> Result<String>,
) -> Result<Vec<(String, Vec<usize>)>> {
    let (mut places, mut groups) = (HashMap::new(), Vec::<(String, Vec<usize>)>::new());
    for &index in members {
        let label = label(index)?;
        let place = *places.entry(label.clone()).or_insert(groups.len());
        groups.resize(groups.len().max(place + 1), (label, Vec::new()));
        groups[place].1.push(index);
    }
    Ok(groups)
}

/// Lists the groups of a hierarchy, each after those below it.
struct Tree<'a> {
    panel: &'a Panel,
    id_columns: &'a [String],
    /// The hierarchy's columns, and then the other id columns, which together tell its series apart.
    columns: Vec<String>,
    levels: Vec<String>,
    groups: Vec<Group>,
}

impl Tree<'_> {
    /// `path` has the labels that `members` share, of the columns down to their `depth`.
    fn add(&mut self, mut path: Vec<String>, depth: usize, members: Vec<usize>) -> Result<()> {
        let of = |index: usize, column: &String| {
            label(&self.panel.series()[index], index, column, self.id_columns)
        };
        let below = match self.levels.len() - depth {
            1 => Vec::new(),
            2 => {
                let alone = |&index: &usize| {
                    let labels = self.columns[depth..].iter().map(|column| of(index, column));
                    Ok((labels.collect::<Result<_>>()?, vec![index]))
                };
                members.iter().map(alone).collect::<Result<_>>()?
            }
            _ => {
                let groups = gathered(&members, |index| of(index, &self.columns[depth]))?;
                groups.into_iter().map(|(label, own)| (vec![label], own)).collect()
            }
        };
        for (labels, own) in below {
            self.add([path.clone(), labels].concat(), depth + 1, own)?;
        }
        path.resize(self.columns.len(), String::new());
        path.insert(0, self.levels[depth].clone());
        self.groups.push((path.join(ItemId::SEPARATOR), depth, members));
        Ok(())
    }
}

impl Groups {
    /// Whether every series of a `group` has a value, or is closed, at the total's `position`. Those that
    /// begin later don't count, nor those that had ended by `gone`.
    #[cfg(feature = "polars")]
    pub(crate) fn is_whole(&self, panel: &Panel, group: usize, position: usize, gone: i64) -> bool {
        let len = self.totals.series()[group].values.len() as i64;
        self.members[group].iter().all(|&index| {
            let (series, end) = (&panel.series()[index], len - self.lags[index]);
            let own = usize::try_from(position as i64 - end + series.values.len() as i64);
            end <= gone || !own.is_ok_and(|own| panel.lacks_value(series, own))
        })
    }

    /// The groups that agree in the columns of `group_by`, or all levels of a `hierarchy`. `None` if
    /// both are empty.
    pub(crate) fn of(
        panel: &Panel,
        group_by: &[String],
        hierarchy: &[String],
    ) -> Result<Option<Self>> {
        let (id_columns, all) = (&panel.id_columns(), Vec::from_iter(0..panel.series().len()));
        if !hierarchy.is_empty() {
            let is_other = |id: &&String| !hierarchy.iter().any(|own| is_same_name(own, id));
            let mut tree = Tree {
                panel,
                id_columns,
                columns: hierarchy
                    .iter()
                    .chain(id_columns.iter().filter(is_other))
                    .cloned()
                    .collect(),
                levels: [&[TOTAL.to_owned()], hierarchy, &[SERIES.to_owned()]].concat(),
                groups: Vec::new(),
            };
            tree.add(Vec::new(), 0, all)?;
            let columns = [vec![LEVEL.to_owned()], tree.columns].concat();
            return Ok(Some(Self::new(panel, columns, tree.groups, tree.levels)));
        }
        let (columns, groups) = match group_by {
            [] => return Ok(None),
            [only] if only == TOTAL => (vec!["group".to_owned()], vec![(TOTAL.to_owned(), all)]),
            _ => {
                let id = |index: usize| {
                    let part =
                        |column: &String| label(&panel.series()[index], index, column, id_columns);
                    Ok(group_by
                        .iter()
                        .map(part)
                        .collect::<Result<Vec<_>>>()?
                        .join(ItemId::SEPARATOR))
                };
                (group_by.to_vec(), gathered(&all, id)?)
            }
        };
        let groups = groups.into_iter().map(|(id, own)| (id, 0, own)).collect();
        Ok(Some(Self::new(panel, columns, groups, Vec::new())))
    }

    fn new(panel: &Panel, columns: Vec<String>, groups: Vec<Group>, levels: Vec<String>) -> Self {
        let all = panel.series();
        let end = |series: &Series| series.timeline.units_at(series.values.len() as i64);
        let latest =
            all.iter().max_by_key(|series| (series.is_observed(), end(series))).unwrap_or(&all[0]);
        let lag = |series: &Series| (end(latest) - end(series)).div_euclid(panel.freq().count);
        let lags: Vec<i64> = all.iter().map(lag).collect();
        let total = |(id, _, own): &Group| {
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
        (config.item_id, config.target) = (Some(columns), None);
        let totals = Panel {
            series: groups.iter().map(total).collect(),
            reading: Reading { config, ..Reading::default() },
        };
        let (depths, members): (Vec<_>, _) =
            groups.into_iter().map(|(_, depth, own)| (depth, own)).unzip();
        // From the end, a group's parent is the latest one of the level above.
        let (mut latest, mut parents) = (vec![0; levels.len() + 1], vec![None; depths.len()]);
        for (group, &depth) in depths.iter().enumerate().rev() {
            latest[depth] = group;
            parents[group] = depth.checked_sub(1).map(|above| latest[above]);
        }
        Self { totals, members, lags, levels, depths, parents }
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
