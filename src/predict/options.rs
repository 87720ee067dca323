//! How to forecast.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::builders::builders;
use crate::error::{Error, Result, ensure, quoted};
use crate::forecast::{Reduce, Reduction};
use crate::model::ModelConfig;
use crate::panel::{Groups, Panel, Series, TOTAL};
use crate::time::Period;

/// For one series: 1 GB while its forecast is made.
const MAX_DRAWS: usize = 50_000_000;

/// How to forecast.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PredictOptions {
    /// The paths to draw for each series.
    pub num_samples: usize,
    /// A horizon no longer than the model's; by default, the model's.
    pub prediction_length: Option<usize>,
    /// Fixes the draws; by default, the seed that the model was trained with.
    pub seed: Option<u64>,
    /// Forecasts the total of each group of series that agree in these columns: id columns, static
    /// covariates, or those in [`DataConfig::group_by`](crate::DataConfig::group_by). `"total"` is
    /// all series. Their paths then move together, as their errors did on held-out windows.
    pub group_by: Vec<String>,
    /// Forecasts every level of these columns from the same paths: each series, the total of each
    /// prefix of the columns, and that of all. A total comes after what it is made of.
    pub hierarchy: Vec<String>,
    /// Forecasts each period instead of each step, along each path. A period that has begun includes
    /// its observed values, and one that the horizon doesn't finish is left out.
    pub per: Option<Period>,
    /// What `per` takes of a period; by default, its sum. A group's series are summed first.
    pub reduce: Option<Reduce>,
    /// Forecasts the running total, summed along each path.
    pub cumulative: bool,
    /// Whether one series that can't be forecast fails all. Its group's total fails either way.
    pub on_error: OnError,
    /// A covariate, holiday or event that is held at its usual value.
    pub(crate) held: Option<String>,
}

/// What to do about a series that can't be forecast.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OnError {
    /// Fail.
    #[default]
    Stop,
    /// Go on with the others, and list it.
    Skip,
}

/// A series that got no forecast, and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FailedSeries {
    /// Its id, or else its place in the panel.
    pub item_id: String,
    /// The error's message.
    pub message: String,
    /// Its place in the panel.
    #[serde(skip)]
    pub index: usize,
}

impl FailedSeries {
    pub(crate) fn new(series: &Series, index: usize, error: &Error) -> Self {
        Self { item_id: series.name(index), message: error.to_string(), index }
    }
}

impl Default for PredictOptions {
    fn default() -> Self {
        Self {
            num_samples: 200,
            prediction_length: None,
            seed: None,
            group_by: Vec::new(),
            hierarchy: Vec::new(),
            per: None,
            reduce: None,
            cumulative: false,
            on_error: OnError::Stop,
            held: None,
        }
    }
}

impl PredictOptions {
    builders!(with_num_samples => num_samples: usize, with_prediction_length => prediction_length: usize);
    builders!(with_seed => seed: u64, with_group_by => group_by: Vec<String>);
    builders!(with_cumulative => cumulative: bool, with_on_error => on_error: OnError);
    builders!(with_hierarchy => hierarchy: Vec<String>, with_per => per: Period, with_reduce => reduce: Reduce);

    /// What gets a forecast: the series of `panel`, or their groups' totals. Forecasts are written with
    /// this as their panel. It fails if `panel` lacks a column, or its steps don't fit the periods.
    pub fn items<'a>(&self, panel: &'a Panel) -> Result<Cow<'a, Panel>> {
        Ok(self.groups(panel)?.map_or(Cow::Borrowed(panel), |groups| Cow::Owned(groups.totals)))
    }

    /// What a person may like to know of forecasts of `panel`: the periods that are left out. It fails if
    /// the horizon finishes none.
    pub fn notes(&self, panel: &Panel, model: &ModelConfig) -> Result<Vec<String>> {
        if self.per.is_none() {
            return Ok(Vec::new());
        }
        Ok(Vec::from_iter(super::Items::new(panel, self)?.unfinished_periods(self.check(model)?)?))
    }

    pub(crate) fn groups(&self, panel: &Panel) -> Result<Option<Groups>> {
        self.check_meaning()?;
        if let Some(Period::Calendar(per)) = self.per {
            per.check_holds(panel.freq())?;
        }
        Groups::of(panel, &self.group_by, &self.hierarchy)
    }

    pub(crate) fn reduction(&self) -> Reduction {
        let reduce = self.reduce.unwrap_or_default();
        Reduction { per: self.per, reduce, is_cumulative: self.cumulative, gap: 0 }
    }

    /// The same forecasts, a step to a row.
    pub(crate) fn by_step(&self) -> Self {
        Self { per: None, reduce: None, cumulative: false, ..self.clone() }
    }

    fn check_meaning(&self) -> Result<()> {
        ensure!(
            self.reduce.is_none() || self.per.is_some(),
            Config,
            "reduce says what to take of each period, and there are none; give per too, such as D or horizon"
        );
        ensure!(
            !self.cumulative || self.reduce.is_none_or(|reduce| reduce == Reduce::Sum),
            Config,
            "cumulative adds the periods up, and only their sums add up; leave out cumulative or reduce"
        );
        ensure!(
            self.group_by.is_empty() || self.hierarchy.is_empty(),
            Config,
            "a hierarchy has the groups of every level already; leave out group_by or hierarchy"
        );
        for (place, column) in self.hierarchy.iter().enumerate() {
            ensure!(
                column != TOTAL && !self.hierarchy[..place].contains(column),
                Config,
                "the hierarchy would have the level {} twice, since it always has the total and each of its columns; list it no more",
                quoted(column)
            );
        }
        Ok(())
    }

    /// Checks the options against a model's settings, as predicting will, and gives the horizon.
    pub fn check(&self, model: &ModelConfig) -> Result<usize> {
        self.check_meaning()?;
        let (paths, trained) = (self.num_samples, model.prediction_length);
        let horizon = self.prediction_length.unwrap_or(trained);
        ensure!(
            (1..=trained).contains(&horizon),
            Config,
            "prediction_length is {horizon}, but the model forecasts 1 to {trained} steps; train a new model to see further"
        );
        let most = MAX_DRAWS / horizon;
        ensure!(
            (1..=most).contains(&paths),
            Config,
            "num_samples is {paths}; for {horizon} steps, set it from 1 to {most}"
        );
        Ok(horizon)
    }
}
