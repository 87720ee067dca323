//! Covariates as the network reads them: reals standardised, and categories numbered.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::scaling::Moments;
use crate::error::{Result, ensure, error, list_some, quoted};
use crate::panel::{Covariate, Panel, Role, Series};
use crate::spec::Embedding;

/// The embedding's row for a category that is blank, or wasn't seen in training.
pub(crate) const UNKNOWN: u32 = 0;
/// In standard deviations.
const REAL_LIMIT: f64 = 10.0;

/// One covariate of a model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Input {
    pub(crate) name: String,
    pub(crate) role: Role,
    /// What a blank means.
    fill: Option<String>,
    /// Of a real.
    mean: f64,
    deviation: f64,
    /// Of a category: sorted, and numbered from 1.
    pub(crate) labels: Vec<String>,
    pub(crate) embedding_size: usize,
}

/// An input, with one series' values for it.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    input: &'a Input,
    own: Option<&'a Covariate>,
}

impl<'a> Source<'a> {
    fn raw(self, position: i64) -> f64 {
        self.own.map_or(f64::NAN, |own| own.at(position))
    }

    pub(super) fn label(self, position: i64) -> Option<&'a str> {
        self.own.and_then(|own| own.label(own.at(position))).or(self.input.fill.as_deref())
    }

    /// NaN where blank.
    fn reals(self, positions: Range<i64>) -> impl Iterator<Item = f64> {
        let fill = self.input.fill.as_ref().and_then(|fill| fill.parse().ok());
        positions.map(move |position| {
            Some(self.raw(position)).filter(|value| !value.is_nan()).or(fill).unwrap_or(f64::NAN)
        })
    }

    /// A blank repeats the value before it or, where `positions` has none, takes the mean.
    pub(super) fn standardised(self, positions: Range<i64>) -> impl Iterator<Item = f32> {
        let (Input { mean, deviation, .. }, mut last) = (self.input, 0.0);
        self.reals(positions).map(move |value| {
            if !value.is_nan() && *deviation > 0.0 {
                last = ((value - mean) / deviation).clamp(-REAL_LIMIT, REAL_LIMIT) as f32;
            }
            last
        })
    }

    pub(super) fn categories(self, positions: Range<i64>) -> impl Iterator<Item = u32> {
        let mut last = None;
        positions.map(move |position| {
            let code = self.raw(position).to_bits();
            let known = last.filter(|&(known, _)| known == code);
            last.insert(known.unwrap_or_else(|| (code, self.input.category(self.label(position)))))
                .1
        })
    }
}

impl Input {
    /// Every covariate that some series of `panel` has, with its statistics over their histories.
    pub(crate) fn all_of(panel: &Panel) -> Result<Vec<Self>> {
        let mut inputs: Vec<Self> = Vec::new();
        for (index, series) in panel.series().iter().enumerate() {
            for own in &series.covariates {
                match inputs.iter().find(|input| *input.name == *own.name) {
                    Some(input) => input.check_role(series, index)?,
                    None => inputs.push(Self::new(own, panel)),
                }
            }
        }
        Ok(inputs)
    }

    fn new(first: &Covariate, panel: &Panel) -> Self {
        let mut input = Self {
            name: first.name.to_string(),
            role: first.role,
            fill: panel.reading.config.fill.get(&*first.name).cloned(),
            mean: 0.0,
            deviation: 0.0,
            labels: Vec::new(),
            embedding_size: 0,
        };
        if input.role.is_categorical() {
            input.labels = input.labels_in(panel, 0).into_iter().map(str::to_owned).collect();
            // A large vocabulary gets short rows, since every update touches all of them.
            let count = input.labels.len().max(1);
            input.embedding_size = count.isqrt().clamp(2, 8).min(2.max(100_000 / count));
        } else {
            let moments = |series| {
                let values: Vec<f64> = input.of(series).reals(input.steps(series, 0)).collect();
                Moments::of(&values)
            };
            let pooled =
                Moments::pooled(&panel.series().iter().filter_map(moments).collect::<Vec<_>>());
            (input.mean, input.deviation) = (pooled.mean, pooled.deviation);
        }
        input
    }

    /// The same input, with the categories that are new in `panel` added.
    pub(crate) fn extended(&self, panel: &Panel) -> Self {
        let mut labels = self.labels_in(panel, 0);
        labels.extend(self.labels.iter().map(String::as_str));
        Self { labels: labels.into_iter().map(str::to_owned).collect(), ..self.clone() }
    }

    pub(super) fn of<'a>(&'a self, series: &'a Series) -> Source<'a> {
        Source { input: self, own: series.covariates.iter().find(|own| *own.name == *self.name) }
    }

    /// The positions that have a value of their own, up to `ahead` steps after the series' end.
    fn steps(&self, series: &Series, ahead: usize) -> Range<i64> {
        0..if self.role.is_dynamic() { (series.values.len() + ahead) as i64 } else { 1 }
    }

    fn labels_in<'a>(&'a self, panel: &'a Panel, ahead: usize) -> BTreeSet<&'a str> {
        let mut labels = HashSet::new();
        // A launch has nothing to teach.
        let wanted =
            |series: &&Series| self.role.is_categorical() && (ahead > 0 || series.is_observed());
        for series in panel.series().iter().filter(wanted) {
            let (source, mut last) = (self.of(series), None);
            let all = self.steps(series, ahead).filter_map(|position| source.label(position));
            labels.extend(all.filter(|&label| last.replace(label) != Some(label)));
        }
        labels.into_iter().collect()
    }

    pub(crate) fn category(&self, label: Option<&str>) -> u32 {
        let place =
            label.and_then(|label| self.labels.binary_search_by(|own| (**own).cmp(label)).ok());
        place.map_or(UNKNOWN, |place| place as u32 + 1)
    }

    pub(crate) fn embedding(&self) -> Option<Embedding> {
        let embedding = Embedding { categories: self.labels.len() + 1, size: self.embedding_size };
        self.role.is_categorical().then_some(embedding)
    }

    pub(crate) fn check(&self) -> Result<()> {
        let is_sound = self.labels.is_sorted_by(|a, b| a < b)
            && self.embedding().is_none_or(|embedding| (1..=64).contains(&embedding.size));
        ensure!(is_sound, Model, "the categories of {} are out of order", quoted(&self.name));
        ensure!(
            self.mean.is_finite() && self.deviation.is_finite(),
            Data,
            "the covariate {} has values too large to square; rescale it",
            quoted(&self.name)
        );
        Ok(())
    }

    fn check_role(&self, series: &Series, index: usize) -> Result<()> {
        let role = self.of(series).own.map_or(self.role, |own| own.role);
        ensure!(
            role == self.role,
            Data,
            "series {} has {} as a {}, but it is a {}; give it that role",
            series.label(index),
            quoted(&self.name),
            role.key(),
            self.role.key()
        );
        Ok(())
    }

    fn blanks(&self, series: &Series, horizon: Range<usize>) -> Vec<i64> {
        let source = self.of(series);
        let positions = horizon.start as i64..horizon.end as i64;
        positions
            .filter(|&position| self.role.is_dynamic() && source.raw(position).is_nan())
            .collect()
    }

    /// Whether `series` has what a forecast of the `horizon` steps after its end needs.
    pub(crate) fn check_future(&self, series: &Series, index: usize, horizon: usize) -> Result<()> {
        self.check_role(series, index)?;
        let (name, label) = (quoted(&self.name), || series.label(index));
        ensure!(
            self.of(series).own.is_some() || self.fill.is_some(),
            Data,
            "series {} has no {name}, which the model reads as a {}; add it",
            label(),
            self.role.key()
        );
        let blanks = self.blanks(series, series.values.len()..series.values.len() + horizon);
        let Some((&first, &last)) =
            blanks.first().zip(blanks.last()).filter(|_| self.fill.is_none())
        else {
            return Ok(());
        };
        Err(error!(
            Data,
            "series {} has no {name} for {} of the {horizon} steps to forecast, from {} to {}; give \
             them in rows after its last target or with --future, say in data.fill what a blank \
             means, or train without it in data.{}",
            label(),
            blanks.len(),
            series.timeline.at(first),
            series.timeline.at(last),
            self.role.key()
        ))
    }

    /// What a person should know before trusting forecasts of `panel`.
    pub(crate) fn warnings(&self, panel: &Panel, horizon: usize) -> Vec<String> {
        let (name, mut warnings) = (quoted(&self.name), Vec::new());
        let mut unseen = self.labels_in(panel, horizon);
        unseen.retain(|&label| self.category(Some(label)) == UNKNOWN);
        if !unseen.is_empty() {
            let listed = list_some(unseen.into_iter().map(quoted));
            warnings.push(format!(
                "{name} has categories that training didn't see, which count as unknown: {listed}"
            ));
        }
        let has_no_future = |series: &&Series| {
            self.blanks(series, series.values.len()..series.values.len() + horizon).len() == horizon
        };
        if let (Some(fill), count @ 1..) =
            (&self.fill, panel.series().iter().filter(has_no_future).count())
        {
            warnings.push(format!("{count} series have no future {name} at all, so it is {fill} throughout, as data.fill says"));
        }
        warnings
    }
}
