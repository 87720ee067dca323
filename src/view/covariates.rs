//! What a model knows of each covariate: a real's statistics, or a category's labels.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

use rayon::prelude::*;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Column, Sizes};
use crate::error::{Result, ensure, quoted};
use crate::moments::Moments;
use crate::panel::{Covariate, Panel, Role, Series};

/// The embedding's row for a category that is blank, or wasn't seen in training.
pub(crate) const UNKNOWN: u32 = 0;

/// One covariate of a model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Input {
    pub(crate) name: String,
    pub(crate) role: Role,
    /// Among the model's covariates, which is where nearly every series has it too.
    #[serde(skip)]
    place: usize,
    /// What a blank means.
    pub(crate) fill: Option<String>,
    /// Of a real, after it is divided by its series' size.
    pub(crate) mean: f64,
    pub(crate) deviation: f64,
    /// Its least and greatest value in training, in standard deviations, where those are known.
    pub(crate) range: Option<[f64; 2]>,
    /// Outside that range, a value is cut off at this many standard deviations.
    pub(super) limit: f64,
    pub(super) sizes: Sizes,
    /// The probability that it bears on the target. One that doesn't change with time isn't judged.
    pub(crate) trust: f64,
    /// Of a past-only real: the steps by which it runs ahead of the target.
    pub(crate) lead: usize,
    /// Of a category: sorted, and numbered from 1.
    pub(crate) labels: Vec<String>,
    pub(crate) embedding_size: usize,
}

impl Input {
    /// Every covariate that some series of `panel` has, with its statistics over their histories.
    pub(crate) fn all_of(panel: &Panel) -> Result<Vec<Self>> {
        let (mut inputs, mut places) = (Vec::<Self>::new(), HashMap::new());
        for (index, series) in panel.series().iter().enumerate() {
            for covariate in series.covariates.iter().filter(|one| Role::INPUTS.contains(&one.role))
            {
                let place = *places.entry(&*covariate.name).or_insert(inputs.len());
                match inputs.get(place) {
                    Some(input) => input.check_role(series, index)?,
                    None => inputs.push(Self::new(covariate, place, panel)),
                }
            }
        }
        Ok(inputs)
    }

    fn new(first: &Covariate, place: usize, panel: &Panel) -> Self {
        let mut input = Self {
            name: first.name.to_string(),
            role: first.role,
            place,
            fill: panel.reading.config.fill.get(&*first.name).cloned(),
            mean: 0.0,
            deviation: 0.0,
            range: None,
            limit: 10.0,
            sizes: Sizes::default(),
            trust: 1.0,
            lead: 0,
            labels: Vec::new(),
            embedding_size: 0,
        };
        if input.role.is_categorical() {
            input.labels = input.labels_in(panel, 0).into_iter().map(str::to_owned).collect();
            // A large vocabulary gets short rows, since every update touches all of them.
            let count = input.labels.len().max(1);
            input.embedding_size = count.isqrt().clamp(2, 8).min(2.max(100_000 / count));
        } else {
            if input.role.is_dynamic() {
                let size = |series: &Series| (series.id_hash(), input.of(series, 0).usual_size());
                input.sizes = Sizes::new(panel.series().par_iter().map(size).collect());
            }
            input.measure(panel);
        }
        input
    }

    pub(super) fn deserialize_all<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Vec<Self>, D::Error> {
        Ok((0..)
            .zip(Vec::deserialize(from)?)
            .map(|(place, input)| Self { place, ..input })
            .collect())
    }

    /// Searching by name alone would take time with the square of the covariates.
    pub(super) fn find<'a>(&self, series: &'a Series) -> Option<&'a Covariate> {
        let at_place = series.covariates.get(self.place).filter(|own| *own.name == *self.name);
        at_place.or_else(|| series.covariate(&self.name))
    }

    /// Sets a real's mean, deviation and range.
    fn measure(&mut self, panel: &Panel) {
        let widest =
            |[low, high]: [f64; 2], [least, most]: [f64; 2]| [low.min(least), high.max(most)];
        let none = [f64::INFINITY, f64::NEG_INFINITY];
        let measure = |series: &Series| {
            let values: Vec<f64> = self.of(series, 0).reals(self.steps(series, 0)).collect();
            Some((Moments::of(&values)?, values.iter().map(|&value| [value; 2]).fold(none, widest)))
        };
        let (parts, ranges): (Vec<_>, Vec<_>) =
            panel.series().par_iter().filter_map(measure).unzip();
        Moments { mean: self.mean, deviation: self.deviation, .. } = Moments::pooled(&parts);
        let range =
            ranges.into_iter().fold(none, widest).map(|end| (end - self.mean) / self.deviation);
        self.range = Some(if self.deviation > 0.0 { range } else { [0.0; 2] });
    }

    /// The share of a trusted real's variance within series that lies between stretches of time, each as
    /// long as the `horizon` or longer.
    pub(crate) fn drift(&self, panel: &Panel, horizon: usize) -> f64 {
        const LEAST_STRETCH: usize = 24;
        const MOST_SERIES: usize = 64;
        if self.role != Role::DynamicReal || !self.is_trusted() {
            return 0.0;
        }
        let (mut within, mut all) = (0.0, 0.0);
        let squares = |values: &[f64]| {
            Moments::of(values).map_or(0.0, |own| own.count * own.deviation.powi(2))
        };
        for series in panel.series().iter().step_by(panel.series().len().div_ceil(MOST_SERIES)) {
            let values = Vec::from_iter(self.of(series, 0).reals(self.steps(series, 0)));
            within += values.chunks(horizon.max(LEAST_STRETCH)).map(squares).sum::<f64>();
            all += squares(&values);
        }
        f64::max(1.0 - within / all, 0.0)
    }

    /// The same input, with one size for all series.
    pub(crate) fn pooled(&self, panel: &Panel) -> Self {
        let mut input = Self { sizes: Sizes::default(), ..self.clone() };
        input.measure(panel);
        input
    }

    /// The nearest value that is within the training range, widened by `share` of its width.
    pub(crate) fn near_range(&self, standardised: f64, share: f64) -> f64 {
        self.range.map_or(standardised, |[low, high]| {
            let margin = share * (high - low);
            standardised.max(low - margin).min(high + margin)
        })
    }

    /// The same input for a model that goes on with `panel`, where it would be `fresh` by itself.
    /// New categories are added, and a real that had never changed takes its new statistics.
    pub(crate) fn extended(&self, fresh: &Self) -> Self {
        if !self.role.is_categorical() && self.deviation == 0.0 {
            return fresh.clone();
        }
        let labels: BTreeSet<&String> = self.labels.iter().chain(&fresh.labels).collect();
        let trust = self.trust.max(fresh.trust);
        Self { labels: labels.into_iter().cloned().collect(), trust, ..self.clone() }
    }

    /// Whether forecasts go by it.
    pub(crate) fn is_trusted(&self) -> bool {
        self.trust > 0.5
    }

    pub(crate) fn why_unused(&self) -> String {
        format!(
            "the history doesn't show that the covariate {} bears on the target, so forecasts won't go by it",
            quoted(&self.name)
        )
    }

    /// What a blank real means; NaN if nothing.
    pub(super) fn fill_value(&self) -> f64 {
        self.fill.as_ref().and_then(|fill| fill.parse().ok()).unwrap_or(f64::NAN)
    }

    /// Up to `ahead` steps after the series' end, if it is known so far.
    pub(super) fn of<'a>(&'a self, series: &'a Series, ahead: usize) -> Column<'a> {
        Column::new(self, series, self.steps(series, ahead), None)
    }

    /// The positions that have a value of their own, up to `ahead` steps after the series' end.
    pub(super) fn steps(&self, series: &Series, ahead: usize) -> Range<i64> {
        let ahead = if self.role.is_past() { 0 } else { ahead };
        0..if self.role.is_dynamic() { (series.values.len() + ahead) as i64 } else { 1 }
    }

    pub(super) fn labels_in<'a>(&'a self, panel: &'a Panel, ahead: usize) -> BTreeSet<&'a str> {
        // A cold start has nothing to teach.
        let wanted =
            |series: &&Series| self.role.is_categorical() && (ahead > 0 || series.is_observed());
        let add = |mut labels: HashSet<&'a str>, series: &'a Series| {
            let (column, mut last) = (self.of(series, ahead), None);
            let all = self.steps(series, ahead).filter_map(|position| column.label(position));
            labels.extend(all.filter(|&label| last.replace(label) != Some(label)));
            labels
        };
        panel.series().par_iter().filter(wanted).fold(HashSet::new, add).flatten_iter().collect()
    }

    pub(crate) fn category(&self, label: Option<&str>) -> u32 {
        let place =
            label.and_then(|label| self.labels.binary_search_by(|known| (**known).cmp(label)).ok());
        place.map_or(UNKNOWN, |place| place as u32 + 1)
    }

    pub(crate) fn check(&self) -> Result<()> {
        let is_sound = self.labels.is_sorted_by(|a, b| a < b)
            && (!self.role.is_categorical() || (1..=64).contains(&self.embedding_size));
        ensure!(is_sound, Model, "the categories of {} are out of order", quoted(&self.name));
        ensure!(
            self.mean.is_finite() && self.deviation.is_finite(),
            Data,
            "the covariate {} has values too large to square; rescale it",
            quoted(&self.name)
        );
        Ok(())
    }
}
