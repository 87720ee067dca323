//! Covariates as the network reads them: reals standardised, and categories numbered.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::scaling::Moments;
use super::sizes::Sizes;
use crate::error::{Result, ensure, error, list_some, quoted};
use crate::panel::{Covariate, Panel, Role, Series};
use crate::spec::Embedding;

/// The embedding's row for a category that is blank, or wasn't seen in training.
pub(crate) const UNKNOWN: u32 = 0;
/// In standard deviations.
const REAL_LIMIT: f64 = 10.0;
/// A value is far outside the training range if it is further from it than this share of its width.
const RANGE_MARGIN: f64 = 0.5;
/// A covariate is surely positive, like a price, if its least value is this share of its mean.
const LEAST_POSITIVE_SHARE: f64 = 0.2;

/// One covariate of a model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Input {
    pub(crate) name: String,
    pub(crate) role: Role,
    /// What a blank means.
    pub(crate) fill: Option<String>,
    /// Of a real, after it is divided by its series' size.
    pub(crate) mean: f64,
    pub(crate) deviation: f64,
    /// Its least and greatest value in training, in standard deviations, where those are known.
    pub(crate) range: Option<[f64; 2]>,
    pub(crate) sizes: Sizes,
    /// Of a past-only real: the steps by which it runs ahead of the target.
    pub(crate) lead: usize,
    /// Of a category: sorted, and numbered from 1.
    pub(crate) labels: Vec<String>,
    pub(crate) embedding_size: usize,
}

/// An input, with one series' values for it.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    input: &'a Input,
    own: Option<&'a Covariate>,
    /// Any value outside these positions counts as blank.
    visible: (i64, i64),
    /// Relative to the other series'.
    size: f64,
}

impl<'a> Source<'a> {
    fn raw(self, position: i64) -> f64 {
        let is_hidden =
            self.input.role.is_dynamic() && !(self.visible.0..self.visible.1).contains(&position);
        self.own.filter(|_| !is_hidden).map_or(f64::NAN, |own| own.at(position))
    }

    /// The mean magnitude of the values that aren't zero, so that how often it is on doesn't count.
    fn usual_size(self, positions: Range<i64>) -> f64 {
        let sizes = self.reals(positions).map(f64::abs).filter(|&size| size > 0.0);
        let (sum, count) = sizes.fold((0.0, 0.0), |(sum, count), size| (sum + size, count + 1.0));
        sum / count
    }

    pub(super) fn label(self, position: i64) -> Option<&'a str> {
        self.own.and_then(|own| own.label(self.raw(position))).or(self.input.fill.as_deref())
    }

    /// NaN where blank.
    fn reals(self, positions: Range<i64>) -> impl Iterator<Item = f64> {
        let fill = self.input.fill.as_ref().and_then(|fill| fill.parse().ok());
        positions.map(move |position| {
            Some(self.raw(position)).filter(|value| !value.is_nan()).or(fill).unwrap_or(f64::NAN)
                / self.size
        })
    }

    /// A blank repeats the value before it or, where `positions` has none, takes the mean.
    pub(super) fn standardised(self, positions: Range<i64>) -> impl Iterator<Item = f32> {
        let (Input { mean, deviation, range, .. }, mut last) = (self.input, 0.0);
        // What training saw is never cut off, however rare it is.
        let [low, high] = range.unwrap_or_default();
        let (low, high) = (low.min(-REAL_LIMIT), high.max(REAL_LIMIT));
        self.reals(positions).map(move |value| {
            if !value.is_nan() && *deviation > 0.0 {
                last = ((value - mean) / deviation).clamp(low, high) as f32;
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
            for own in series.covariates.iter().filter(|own| Role::INPUTS.contains(&own.role)) {
                match inputs.iter().find(|input| *input.name == *own.name) {
                    Some(input) => input.check_role(series, index)?,
                    None => inputs.push(Self::new(own, panel)),
                }
            }
        }
        Ok(inputs)
    }

    /// With no statistics.
    pub(crate) fn named(name: String, role: Role, fill: Option<String>) -> Self {
        let (labels, sizes) = (Vec::new(), Sizes::default());
        Self {
            name,
            role,
            fill,
            mean: 0.0,
            deviation: 0.0,
            range: None,
            sizes,
            lead: 0,
            labels,
            embedding_size: 0,
        }
    }

    fn new(first: &Covariate, panel: &Panel) -> Self {
        let fill = panel.reading.config.fill.get(&*first.name).cloned();
        let mut input = Self::named(first.name.to_string(), first.role, fill);
        if input.role.is_categorical() {
            input.labels = input.labels_in(panel, 0).into_iter().map(str::to_owned).collect();
            // A large vocabulary gets short rows, since every update touches all of them.
            let count = input.labels.len().max(1);
            input.embedding_size = count.isqrt().clamp(2, 8).min(2.max(100_000 / count));
        } else {
            if input.role.is_dynamic() {
                let size = |series| (series, input.of(series).usual_size(input.steps(series, 0)));
                input.sizes = Sizes::new(panel.series().iter().map(size));
            }
            input.measure(panel);
        }
        input
    }

    /// Sets a real's mean, deviation and range.
    fn measure(&mut self, panel: &Panel) {
        let (mut parts, mut least, mut most) = (Vec::new(), f64::INFINITY, f64::NEG_INFINITY);
        for series in panel.series() {
            let steps = self.steps(series, 0);
            let values: Vec<f64> = self.within(series, steps.clone()).reals(steps).collect();
            parts.extend(Moments::of(&values));
            (least, most) = values.iter().fold((least, most), |(a, b), &x| (a.min(x), b.max(x)));
        }
        Moments { mean: self.mean, deviation: self.deviation, .. } = Moments::pooled(&parts);
        let standardised = [least, most].map(|value| (value - self.mean) / self.deviation);
        self.range = Some(if self.deviation > 0.0 { standardised } else { [0.0; 2] });
    }

    /// The same input, with one size for all series and no range.
    pub(crate) fn pooled(&self, panel: &Panel) -> Self {
        let mut input = Self { sizes: Sizes::default(), ..self.clone() };
        input.measure(panel);
        Self { range: None, ..input }
    }

    /// The nearest value that is within the training range, widened by `share` of its width.
    pub(super) fn near_range(&self, standardised: f64, share: f64) -> f64 {
        self.range.map_or(standardised, |[low, high]| {
            let margin = share * (high - low);
            standardised.max(low - margin).min(high + margin)
        })
    }

    /// The log of a surely positive covariate, in units that agree with the standardised near the mean.
    pub(super) fn on_log_scale(&self, standardised: f64) -> f64 {
        let (spread, [low, _]) = (self.deviation / self.mean, self.range.unwrap_or_default());
        if spread > 0.0 && 1.0 + low * spread > LEAST_POSITIVE_SHARE {
            (1.0 + standardised * spread).max(LEAST_POSITIVE_SHARE / 2.0).ln() / spread
        } else {
            standardised
        }
    }

    /// The same input, with the categories that are new in `panel` added.
    pub(crate) fn extended(&self, panel: &Panel) -> Self {
        let mut labels = self.labels_in(panel, 0);
        labels.extend(self.labels.iter().map(String::as_str));
        Self { labels: labels.into_iter().map(str::to_owned).collect(), ..self.clone() }
    }

    pub(super) fn of<'a>(&'a self, series: &'a Series) -> Source<'a> {
        Source { input: self, own: series.covariate(&self.name), visible: (0, i64::MAX), size: 1.0 }
    }

    /// The values at the `visible` positions, over the series' size.
    pub(super) fn within<'a>(&'a self, series: &'a Series, visible: Range<i64>) -> Source<'a> {
        let source = Source { visible: (visible.start, visible.end), ..self.of(series) };
        Source { size: self.sizes.relative(series, || source.usual_size(visible)), ..source }
    }

    /// The positions that have a value of their own, up to `ahead` steps after the series' end.
    fn steps(&self, series: &Series, ahead: usize) -> Range<i64> {
        let ahead = if self.role.is_past() { 0 } else { ahead };
        0..if self.role.is_dynamic() { (series.values.len() + ahead) as i64 } else { 1 }
    }

    fn labels_in<'a>(&'a self, panel: &'a Panel, ahead: usize) -> BTreeSet<&'a str> {
        let mut labels = HashSet::new();
        // A cold start has nothing to teach.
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
            .filter(|&position| self.role.is_known_ahead() && source.raw(position).is_nan())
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

    /// The position and the value of a real that is far from all that training saw, in the horizon
    /// or as many steps before it.
    fn far_outside(&self, series: &Series, horizon: usize) -> Option<(i64, f64)> {
        self.range?;
        let end = self.steps(series, horizon).end;
        let positions = (end - 2 * horizon as i64).max(0)..end;
        let source = self.within(series, positions.clone());
        let is_far = |&(_, value): &(i64, f64)| {
            let standardised = (value - self.mean) / self.deviation;
            !standardised.is_nan() && self.near_range(standardised, RANGE_MARGIN) != standardised
        };
        let (position, _) = positions.clone().zip(source.reals(positions)).filter(is_far).last()?;
        Some((position, source.raw(position)))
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
        let far = panel.series().iter().enumerate().filter_map(|(index, series)| {
            let (position, value) = self.far_outside(series, horizon)?;
            Some(format!("{} at {} ({value})", series.label(index), series.timeline.at(position)))
        });
        let far: Vec<String> = far.collect();
        if !far.is_empty() {
            warnings.push(format!(
                "{name} is far outside its range in training, so its effect is a guess, in {} series: {}; check its unit",
                far.len(),
                list_some(far)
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
