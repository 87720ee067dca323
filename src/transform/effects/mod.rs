//! Known effects: what covariates, holidays, events and the calendar do to a series.
//!
//! They are taken out of a history before the network sees it, and put back on its paths. A network
//! learns a rare or a large effect slowly and only in part, and a regression learns it at once.

mod baseline;
mod hierarchy;
mod part;
mod regression;
mod terms;

use std::collections::BTreeMap;

use hierarchy::{Fitter, Hierarchy};
use rayon::prelude::*;
use regression::{Design, Link, Rules};
use serde::{Deserialize, Serialize};
use terms::{Basis, Steps, Term};

use super::{Memo, Settings, Transform, for_each_draw};
use crate::moments::Moments;
use crate::panel::Role;
use crate::time::{DAY, Unit, WEEK};
use crate::view::{History, Input, Sizes, View};

/// The shape of the year is fitted only to series that are this long.
const FEWEST_YEARS: f64 = 2.5;
/// The moving mean is at least this long, so that it takes up little of a two weeks' effect.
const LEAST_WIDTH: usize = 24;
const LEAST_DAILY_WIDTH: usize = 56;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Effects {
    by_link: BTreeMap<Link, Hierarchy>,
    /// Added effects are in units of a series' standard deviation.
    units: Option<Sizes>,
    basis: Basis,
    /// The least and the greatest log of all effects' factors together.
    log_range: [f64; 2],
    /// Where effects leave less than this share of the usual, a value says nothing of the level.
    least_factor: f64,
    /// Whether the usual is the factor that most was sold at, if that is above 1. For what sells only in
    /// its season or on promotion, that is far above an average step's.
    is_usual_by_sales: bool,
    /// For a series whose own effects aren't stored, these are fitted to the history that it comes with.
    own: Option<Design>,
}

fn deviation(history: &History) -> f64 {
    Moments::of(history.recorded(history.past())).unwrap_or_default().deviation
}

/// The geometric mean of the `factors`, weighted by the values, and at least 1.
fn usual_factor(history: &History, factors: &[f64]) -> f64 {
    let sold =
        history.recorded(history.past()).iter().zip(factors).filter(|(value, _)| **value > 0.0);
    let (logs, total) = sold.fold((0.0, 0.0), |(logs, total), (value, factor)| {
        (logs + value * factor.ln(), total + value)
    });
    f64::max(logs / total, 0.0).exp()
}

fn suitable_link(history: &History) -> Link {
    if history.is_signed { Link::Identity } else { Link::Log }
}

impl Effects {
    pub(super) fn new(_: Settings) -> Option<Self> {
        let (by_link, basis) = (BTreeMap::new(), Basis::USUAL);
        Some(Self {
            by_link,
            units: None,
            basis,
            log_range: [-6.0, 4.0],
            least_factor: 0.1,
            is_usual_by_sales: true,
            own: None,
        })
    }

    /// A series whose sign is unlike any in training still gets the effects that there are.
    fn hierarchy(&self, history: &History) -> Option<(&Link, &Hierarchy)> {
        self.by_link.get_key_value(&suitable_link(history)).or(self.by_link.first_key_value())
    }

    /// Each step's factor or term, through the horizon, unless the series has no effects.
    fn amounts(&self, history: &History) -> Option<(Link, Vec<f64>)> {
        let (view, (&link, hierarchy)) = (history.view, self.hierarchy(history)?);
        let mut coefficients = hierarchy.of(view);
        if let Some(design) = self.own.as_ref().filter(|_| !hierarchy.knows(view)) {
            coefficients.add(&Fitter { effects: self, design, link }.fit(
                &[history],
                hierarchy,
                usize::MAX,
            ));
        }
        let coefficients = Some(coefficients).filter(|all| !all.0.is_empty())?;
        let positions = view.first() as i64..view.horizon().end as i64;
        let mut amounts = coefficients.along(&Steps { view, positions, basis: self.basis }, link);
        let ([low, high], unit) = (self.log_range, self.unit(history, link));
        for amount in &mut amounts {
            *amount =
                if link == Link::Log { amount.max(low).min(high).exp() } else { *amount * unit };
        }
        Some((link, amounts))
    }

    fn unit(&self, history: &History, link: Link) -> f64 {
        match (&self.units, link) {
            (Some(units), Link::Identity) => {
                units.typical() * units.relative(history.view.id_hash(), || deviation(history))
            }
            _ => 1.0,
        }
    }
}

fn has_named_indicators(view: View) -> bool {
    let is_category = |input: &Input| input.role == Role::DynamicCat && input.is_trusted();
    view.schema().calendar.kinds().next().is_some()
        || view.schema().covariates.iter().any(is_category)
}

/// First the effects that are brief, and then the shape of the year in what they leave. `view` is
/// the longest.
fn designs(view: View) -> Vec<Design> {
    let (schema, freq, horizon) = (view.schema(), view.timeline().freq, view.horizon().len());
    let (longest, step) = (view.values().len(), freq.seconds().unwrap_or(f64::INFINITY));
    let (week, year) = (freq.steps_in(WEEK), (365.2425 * DAY as f64 / step).round() as usize);
    let short = week.filter(|&week| longest >= 3 * week).or(freq.steps_in(DAY));
    let season = short.or(Some(freq.seasonality()).filter(|&season| season <= 12)).unwrap_or(1);
    let least_width =
        if (2..=7).contains(&week.unwrap_or(0)) { LEAST_DAILY_WIDTH } else { LEAST_WIDTH };
    let width = least_width.max(2 * horizon).next_multiple_of(season);
    let has_dates = year > 24 && longest >= year / 4;
    let mut columns = Term::of_covariates(&schema.covariates, horizon);
    if freq.unit == Unit::Month && freq.count < 12 {
        columns.extend([true, false].map(|working| Term::Days { working }));
    }
    let mut designs = vec![Design {
        rules: Rules::USUAL,
        columns,
        has_indicators: has_dates || has_named_indicators(view),
        has_dates,
        width,
        season,
        block: width / 2,
    }];
    if (2..=366).contains(&year) && longest as f64 >= FEWEST_YEARS * year as f64 {
        designs.push(Design {
            rules: Rules::USUAL,
            columns: Term::of_year(year),
            has_indicators: false,
            has_dates: false,
            width: year,
            season: week.unwrap_or(1),
            block: year,
        });
    }
    designs.retain(|design| design.has_indicators || !design.columns.is_empty());
    designs
}

/// The part of a `design` that is of covariates, holidays and events, if any is.
fn named(view: View, design: &Design) -> Option<Design> {
    let mut columns = design.columns.clone();
    columns.retain(|term| matches!(term, Term::Real { .. }));
    let has_indicators = has_named_indicators(view);
    (has_indicators || !columns.is_empty()).then_some(Design {
        columns,
        has_indicators,
        has_dates: false,
        ..*design
    })
}

impl Transform for Effects {
    /// Adds what the histories show beyond the effects that are here already.
    fn fit(&mut self, histories: &[History]) {
        let observed = || {
            histories.par_iter().filter(|history| history.past().any(|t| history.is_observed(t)))
        };
        let longest = observed().max_by_key(|history| history.past().len());
        let designs = longest.map(|history| designs(history.view)).unwrap_or_default();
        // Only what the user named: dates and the year would take long, and the lags show those.
        self.own = longest.and_then(|history| named(history.view, designs.first()?));
        for link in [Link::Log, Link::Identity] {
            let all: Vec<&History> =
                observed().filter(|history| suitable_link(history) == link).collect();
            if all.is_empty() || designs.is_empty() {
                continue;
            }
            if link == Link::Identity && self.units.is_none() {
                let sizes =
                    all.par_iter().map(|history| (history.view.id_hash(), deviation(history)));
                self.units = Some(Sizes::of_each(sizes.collect()));
            }
            let mut hierarchy = self.by_link.remove(&link).unwrap_or_default();
            for design in &designs {
                Fitter { effects: self, design, link }.fit_all(&all, &mut hierarchy);
            }
            self.by_link.insert(link, hierarchy);
        }
    }

    fn inherit(&mut self, earlier: &Self) {
        self.clone_from(earlier);
    }

    /// The memo has each step of the horizon's factor or term, unless the series has no effects.
    fn apply(&self, history: &mut History) -> Memo {
        let Some((link, amounts)) = self.amounts(history) else { return Memo::new() };
        if link == Link::Log {
            let usual = if self.is_usual_by_sales { usual_factor(history, &amounts) } else { 1.0 };
            history.map(|step, value| value / amounts[step]);
            let steps = (history.view.first()..).zip(&amounts);
            let shut = steps.filter(|&(_, &factor)| factor < self.least_factor * usual);
            shut.for_each(|(position, _)| history.mark_unavailable(position));
        } else {
            history.map(|step, value| value - amounts[step]);
        }
        amounts[history.past().len()..].to_vec()
    }

    fn restate(&self, history: &History, [from, to]: [&[f64]; 2], paths: &mut [f64]) {
        self.invert(history, from, paths);
        self.apply_ahead(history, to, paths);
    }

    fn apply_ahead(&self, history: &History, memo: &[f64], paths: &mut [f64]) {
        let is_log = matches!(self.hierarchy(history), Some((Link::Log, _)));
        let opposite =
            Vec::from_iter(memo.iter().map(|amount| if is_log { amount.recip() } else { -amount }));
        self.invert(history, &opposite, paths);
    }

    fn invert(&self, history: &History, memo: &[f64], paths: &mut [f64]) {
        match self.hierarchy(history) {
            _ if memo.is_empty() => {}
            Some((Link::Log, _)) => {
                for_each_draw(history, paths, |ahead, value| *value *= memo[ahead])
            }
            _ => for_each_draw(history, paths, |ahead, value| *value += memo[ahead]),
        }
    }

    fn describe(&self) -> String {
        let terms: usize = self.by_link.values().map(|hierarchy| hierarchy.of_all.0.len()).sum();
        format!("effects: {terms} term(s) of covariates and the calendar are common to the series")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::panel::Series;
    use crate::testing::view;
    use crate::time::civil::Date;

    #[test]
    fn a_months_end_is_taken_out_of_the_history_and_put_back_on_the_paths() {
        for (level, is_signed) in [(100.0, false), (-40.0, true)] {
            let lift = |day: i64| 50.0 * f64::from(Date::from_days(day).is_month_end());
            let values = (0..364).map(|day| level + lift(day) + (day * day % 11) as f64 / 10.0);
            let series =
                Series::new("D".parse().unwrap(), "1970-01-01".parse().unwrap(), values.collect())
                    .unwrap();
            let (mut history, mut effects) =
                (History::new(view(&series, 2)), Effects::new(Settings::default()).unwrap());
            history.is_signed = is_signed;
            effects.fit(std::slice::from_ref(&history));
            let (memo, mut paths) = (effects.apply(&mut history), [level; 2]);
            assert!(history.recorded(0..364).iter().all(|value| (value - level).abs() < 3.0));
            effects.invert(&history, &memo, &mut paths);
            assert!(
                (paths[0] - level - 50.0).abs() < 2.0 && (paths[1] - level).abs() < 2.0,
                "{paths:?}"
            );
        }
    }
}
