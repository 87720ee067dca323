//! Known effects: what covariates, holidays, events and the calendar do to a series.
//!
//! They are taken out of a history before the network sees it, and put back on its paths. A network
//! learns a rare or a large effect slowly and only in part, and a regression learns it at once.

mod regression;
mod terms;

use std::collections::BTreeMap;

use rayon::prelude::*;
pub(crate) use regression::Link;
use regression::{Design, FEWEST_OCCURRENCES, Sample};
use serde::{Deserialize, Serialize};
pub(super) use terms::Steps;
use terms::Term;

use super::covariates::Input;
use super::occasions::Occasion;
use super::scaling::Moments;
use super::sizes::Sizes;
use crate::panel::{Role, Series};
use crate::time::{DAY, Freq, WEEK};

/// One fit reads no more steps than this, and no more numbers in its columns.
const MOST_ROWS: usize = 200_000;
const MOST_NUMBERS: usize = 5_000_000;
/// Beyond these, categories or series get no effects of their own, which bounds a model's size.
const MOST_GROUPS: usize = 3000;
const MOST_VALUES: usize = 3_000_000;
/// The shape of the year is fitted only to series that are this long.
const FEWEST_YEARS: f64 = 2.5;
/// The moving mean is at least this long, so that it takes up little of a two weeks' effect.
const LEAST_WIDTH: usize = 24;
const LEAST_DAILY_WIDTH: usize = 56;
/// Keeps the factor of several effects together from 1/400 to 55.
const LOG_EFFECTS: (f64, f64) = (-6.0, 4.0);

/// Whether a series could sell at a position.
type Availability<'a> = &'a (dyn Fn(&Series, usize) -> bool + Sync);

/// Sorted by term.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Coefficients(Vec<(Term, f64)>);

impl Coefficients {
    fn add(&mut self, more: &[(Term, f64)]) {
        self.0.extend(more);
        self.0.sort_by_key(|&(term, _)| term);
        self.0.dedup_by(|later, kept| {
            kept.1 += if later.0 == kept.0 { later.1 } else { 0.0 };
            later.0 == kept.0
        });
    }

    /// Their sum at each step, on the link's scale.
    fn along(&self, steps: &Steps, link: Link) -> Vec<f64> {
        let mut sums = vec![0.0; steps.positions.clone().count()];
        let (columns, indicators) =
            self.0.split_at(self.0.partition_point(|own| !own.0.is_indicator()));
        for &(term, coefficient) in columns {
            let column = steps.column(term, link == Link::Log);
            sums.iter_mut().zip(column).for_each(|(sum, value)| *sum += coefficient * value);
        }
        if let Some((last, _)) = indicators.last() {
            steps.indicators(last.is_unasked(), |row, term| {
                if let Ok(place) = indicators.binary_search_by_key(&term, |own| own.0) {
                    sums[row] += indicators[place].1;
                }
            });
        }
        sums
    }
}

/// A series has the effects of all, plus what its categories and it itself add.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Hierarchy {
    of_all: Coefficients,
    /// By a static covariate's name, and then by its label.
    of_categories: BTreeMap<String, BTreeMap<String, Coefficients>>,
    /// By the hash of the id.
    of_series: BTreeMap<u64, Coefficients>,
}

impl Hierarchy {
    fn of(&self, series: &Series, inputs: &[Input]) -> Coefficients {
        let of_category =
            |input: &Input| self.of_categories.get(&input.name)?.get(input.of(series).label(0)?);
        let own = series.id_hash().and_then(|id| self.of_series.get(&id));
        let mut sum = self.of_all.clone();
        inputs.iter().filter_map(of_category).chain(own).for_each(|more| sum.add(&more.0));
        sum
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Effects {
    by_link: BTreeMap<Link, Hierarchy>,
    /// Added effects are in units of a series' standard deviation.
    units: Option<Sizes>,
}

/// The effects along some steps of one series.
#[derive(Clone, Debug)]
pub(super) struct Adjustment {
    pub(super) link: Link,
    /// For each step, the factor or the term.
    pub(super) amounts: Vec<f64>,
}

impl Adjustment {
    pub(super) fn take_out(&self, step: usize, value: f64) -> f64 {
        match self.link {
            Link::Log => value / self.amounts[step],
            Link::Identity => value - self.amounts[step],
        }
    }

    pub(super) fn put_back(&self, step: usize, value: f64) -> f64 {
        match self.link {
            Link::Log => value * self.amounts[step],
            Link::Identity => value + self.amounts[step],
        }
    }
}

/// A training series, as the regression sees it.
pub(super) struct Observed<'a> {
    pub(super) series: &'a Series,
    pub(super) link: Link,
    pub(super) occasions: Vec<Occasion>,
}

fn deviation(values: &[f64]) -> f64 {
    Moments::of(values).unwrap_or_default().deviation
}

impl Effects {
    /// `None` if the series has none. `link` is the one that suits its `history`.
    pub(super) fn along(&self, steps: &Steps, link: Link, history: &[f64]) -> Option<Adjustment> {
        // A series whose sign is unlike any in training still gets the effects that there are.
        let (&link, hierarchy) =
            self.by_link.get_key_value(&link).or(self.by_link.first_key_value())?;
        let coefficients = hierarchy.of(steps.series, steps.inputs);
        if coefficients.0.is_empty() {
            return None;
        }
        let (mut amounts, unit) =
            (coefficients.along(steps, link), self.unit(steps.series, link, history));
        for amount in &mut amounts {
            *amount = match link {
                Link::Log => amount.clamp(LOG_EFFECTS.0, LOG_EFFECTS.1).exp(),
                Link::Identity => *amount * unit,
            };
        }
        Some(Adjustment { link, amounts })
    }

    fn unit(&self, series: &Series, link: Link, history: &[f64]) -> f64 {
        match (&self.units, link) {
            (Some(units), Link::Identity) => {
                units.typical() * units.relative(series, || deviation(history))
            }
            _ => 1.0,
        }
    }

    /// Adds what `all` show beyond the effects that are here already.
    pub(super) fn fit(
        &mut self,
        all: &[Observed],
        (inputs, is_available): (&[Input], Availability),
        horizon: usize,
        freq: Freq,
    ) {
        let longest = all.iter().map(|own| own.series.values.len()).max().unwrap_or(0);
        let has_indicators = all.iter().any(|own| !own.occasions.is_empty())
            || inputs.iter().any(|input| input.role == Role::DynamicCat);
        let mut designs = designs(inputs, freq, horizon, longest);
        designs.retain(|own| {
            !own.columns.is_empty() || own.has_unasked || own.has_indicators && has_indicators
        });
        for link in [Link::Log, Link::Identity] {
            let members: Vec<&Observed> = all.iter().filter(|own| own.link == link).collect();
            if members.is_empty() || designs.is_empty() {
                continue;
            }
            if link == Link::Identity {
                let sizes = members.iter().map(|own| (own.series, deviation(&own.series.values)));
                self.units.get_or_insert_with(|| Sizes::new(sizes));
            }
            let mut hierarchy = self.by_link.remove(&link).unwrap_or_default();
            for design in &designs {
                Fitter { effects: self, design, link, inputs, is_available }
                    .fit_all(&members, &mut hierarchy);
            }
            self.by_link.insert(link, hierarchy);
        }
    }
}

/// First the effects that are brief, and then the shape of the year in what they leave.
fn designs(inputs: &[Input], freq: Freq, horizon: usize, longest: usize) -> Vec<Design> {
    let step = freq.seconds().unwrap_or(f64::INFINITY);
    let (week, year) = (freq.steps_in(WEEK), (365.2425 * DAY as f64 / step).round() as usize);
    let short = week.filter(|&week| longest >= 3 * week).or(freq.steps_in(DAY));
    let season = short.or(Some(freq.seasonality()).filter(|&season| season <= 12)).unwrap_or(1);
    let least_width =
        if (2..=7).contains(&week.unwrap_or(0)) { LEAST_DAILY_WIDTH } else { LEAST_WIDTH };
    let width = least_width.max(2 * horizon).next_multiple_of(season);
    let mut designs = vec![Design {
        columns: Term::of_covariates(inputs, horizon),
        has_indicators: true,
        has_unasked: year > 24 && longest >= FEWEST_OCCURRENCES * year / 12,
        width,
        season,
        block: width / 2,
    }];
    if (2..=366).contains(&year) && longest as f64 >= FEWEST_YEARS * year as f64 {
        designs.push(Design {
            columns: Term::of_year(year),
            has_indicators: false,
            has_unasked: false,
            width: year,
            season: week.unwrap_or(1),
            block: year,
        });
    }
    designs
}

struct Fitter<'a> {
    effects: &'a Effects,
    design: &'a Design,
    link: Link,
    inputs: &'a [Input],
    is_available: Availability<'a>,
}

impl Fitter<'_> {
    fn fit_all(&self, members: &[&Observed], hierarchy: &mut Hierarchy) {
        // A fit with more columns than a year's costs more for each value.
        let most_values = MOST_VALUES / self.design.columns.len().div_ceil(24).max(1).pow(2);
        hierarchy.of_all.add(&self.fit(members, hierarchy, MOST_ROWS));
        for input in self.inputs.iter().filter(|input| input.role == Role::StaticCat) {
            let mut groups: BTreeMap<&str, Vec<&Observed>> = BTreeMap::new();
            for &member in members {
                if let Some(label) = input.of(member.series).label(0) {
                    groups.entry(label).or_default().push(member);
                }
            }
            groups.retain(|_, group| (2..members.len()).contains(&group.len()));
            let rows = (most_values / groups.len().max(1)).clamp(1, MOST_ROWS);
            for (label, found) in self.fit_each(groups, hierarchy, rows) {
                let labels = hierarchy.of_categories.entry(input.name.clone()).or_default();
                labels.entry(label.to_owned()).or_default().add(&found);
            }
        }
        let values: usize = members.iter().map(|own| own.series.values.len()).sum();
        if members.len() > 1 && values <= most_values {
            let alone = members.iter().filter_map(|&own| Some((own.series.id_hash()?, vec![own])));
            for (id, found) in self.fit_each(alone.collect(), hierarchy, MOST_ROWS) {
                hierarchy.of_series.entry(id).or_default().add(&found);
            }
        }
    }

    fn fit_each<K: Ord + Send>(
        &self,
        groups: BTreeMap<K, Vec<&Observed>>,
        known: &Hierarchy,
        most_rows: usize,
    ) -> Vec<(K, Vec<(Term, f64)>)> {
        if groups.len() > MOST_GROUPS {
            return Vec::new();
        }
        let fit = |(key, group): (K, Vec<&Observed>)| (key, self.fit(&group, known, most_rows));
        groups.into_par_iter().map(fit).filter(|(_, found)| !found.is_empty()).collect()
    }

    /// Of a large group, it takes evenly spaced series, and of a long series the end.
    fn fit(&self, group: &[&Observed], known: &Hierarchy, most_rows: usize) -> Vec<(Term, f64)> {
        let most_rows = most_rows.min(MOST_NUMBERS / self.design.columns.len().max(1));
        let rows: usize = group.iter().map(|own| own.series.values.len().min(most_rows)).sum();
        let chosen = group.iter().step_by(rows.div_ceil(most_rows).max(1));
        let samples: Vec<Sample> = chosen.map(|own| self.sample(own, known, most_rows)).collect();
        regression::fit(self.design, self.link, &samples)
    }

    fn sample<'a>(&'a self, own: &'a Observed, known: &Hierarchy, most_rows: usize) -> Sample<'a> {
        let (series, len) = (own.series, own.series.values.len());
        let first = len.saturating_sub(most_rows);
        let positions = first as i64..len as i64;
        let steps = Steps { series, positions, inputs: self.inputs, occasions: &own.occasions };
        let unit = self.effects.unit(series, self.link, &series.values);
        let value = |t| {
            if (self.is_available)(series, t) { series.values[t] / unit } else { f64::NAN }
        };
        let effects = known.of(series, self.inputs).along(&steps, self.link);
        Sample { steps, values: (first..len).map(value).collect(), effects }
    }
}
