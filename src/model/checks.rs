//! Whether a model is sound, whether it can forecast a series, and what a person should know first.

use rayon::prelude::*;

use super::{ModelMetadata, Tails};
use crate::error::{Result, ensure, error, list_some};
use crate::panel::{Panel, Series};
use crate::view::Input;
use crate::warning::{Warning, WarningKind};

/// Squares of larger values, and their sums, would overflow.
const LARGEST_VALUE: f64 = 1e150;
/// 400 MB of weights.
const MAX_WEIGHTS: usize = 100_000_000;

/// NaN counts as valid, since it marks a missing value.
pub(crate) fn is_count(value: f64) -> bool {
    value.is_nan() || value >= 0.0 && value.fract() == 0.0
}

impl ModelMetadata {
    pub(crate) fn check(&self) -> Result<()> {
        let model = &self.config;
        model.check()?;
        let is_resolved = model.lags.as_ref().is_some_and(|lags| lags.is_sorted_by(|a, b| a < b))
            && model.context_length.is_some()
            && model.seasonality.is_some()
            && model.non_negative.is_some()
            && self.schema.history_length > 0;
        ensure!(
            is_resolved,
            Model,
            "the lags, context_length, seasonality or non_negative are absent or out of order"
        );
        ensure!(
            self.tails.as_ref().is_none_or(Tails::is_sound),
            Model,
            "the tails are out of order"
        );
        self.schema.covariates.iter().try_for_each(Input::check)?;
        let mut inputs = self.inputs.reals.iter().filter_map(|real| real.input());
        ensure!(
            inputs.all(|input| input < self.schema.covariates.len()),
            Model,
            "an input has no covariate"
        );
        let (analogs, reals) = (self.combination.analogs.as_ref(), self.inputs.reals.len());
        ensure!(analogs.is_none_or(|own| own.fits(reals)), Model, "the analogs lack an input");
        let weights = self.spec().num_weights().saturating_mul(model.members());
        ensure!(
            weights <= MAX_WEIGHTS,
            Config,
            "the network would have {weights} weights, and the limit is {MAX_WEIGHTS}; lower \
             model.hidden_size or model.num_layers"
        );
        Ok(())
    }

    /// Whether the likelihood can describe the series' values from position `first` on.
    pub(crate) fn check_values(&self, series: &Series, index: usize, first: usize) -> Result<()> {
        let is_huge = |&position: &usize| series.values[position].abs() > LARGEST_VALUE;
        if let Some(position) = (first..series.values.len()).find(is_huge) {
            let (label, value, time) =
                (series.label(index), series.values[position], series.time_at(position));
            return Err(error!(
                Data,
                "series {label} has the value {value:e} at {time}, which is too large to compute with; if it marks a missing \
                 value, list it in data.missing_values, and otherwise rescale the series"
            ));
        }
        let misfits = |&position: &usize| !is_count(series.values[position]);
        if !self.config.likelihood.facts().is_discrete {
            return Ok(());
        }
        let Some(position) = (first..series.values.len()).find(misfits) else { return Ok(()) };
        Err(error!(
            Data,
            "series {} has the value {} at {}, but negative_binomial is for whole numbers from 0 up; correct it, or train with model.likelihood = \"gaussian\"",
            series.label(index),
            series.values[position],
            series.timeline.at(position as i64)
        ))
    }

    /// Whether a series has the covariates and holidays for a forecast of `horizon` steps from `origin`.
    pub(crate) fn check_series(
        &self,
        series: &Series,
        index: usize,
        origin: usize,
        horizon: usize,
    ) -> Result<()> {
        // Before a series' end, blank covariates are imputed as in any history.
        let ahead = if origin >= series.values.len() { horizon } else { 0 };
        let ahead = ahead + origin.saturating_sub(series.values.len());
        self.schema
            .covariates
            .iter()
            .try_for_each(|input| input.check_future(series, index, ahead))?;
        self.schema.calendar.check(series, index, origin as i64..(origin + horizon) as i64)
    }

    /// Checks that each series has what a forecast of `horizon` steps needs.
    pub(crate) fn check_future(&self, panel: &Panel, horizon: usize) -> Result<()> {
        let all = panel.series().iter().enumerate().filter(|(_, series)| self.can_forecast(series));
        all.into_iter().try_for_each(|(index, series)| {
            self.check_series(series, index, series.values.len(), horizon)
        })
    }

    /// What a person should know before trusting forecasts of `panel`.
    pub(crate) fn warnings(&self, panel: &Panel, horizon: usize) -> Vec<Warning> {
        let findings = |(index, series): (usize, &Series)| {
            let view = self.view(panel, series, series.values.len(), horizon).recent();
            let findings = self.stages.findings(&self.stages.apply(view).0);
            findings.any().then(|| (series.label(index), findings))
        };
        let findings: Vec<_> = panel.series().par_iter().enumerate().filter_map(findings).collect();
        let mut warnings = self.stages.warnings(&findings, "the forecasts");
        let of_covariates =
            self.schema.covariates.iter().flat_map(|input| input.warnings(panel, horizon));
        let of_events =
            panel.reading.events.as_ref().and_then(|events| self.schema.calendar.warning(events));
        warnings.extend(WarningKind::Covariate.all(
            of_covariates.chain(of_events).chain(self.schema.calendar.run_out(panel, horizon)),
        ));
        let blank = panel.series().iter().enumerate().filter(|(_, series)| !series.is_observed());
        let blank: Vec<String> = blank.map(|(index, series)| series.label(index)).collect();
        if !blank.is_empty() {
            let fate = if self.inputs.cold_starts.is_some() {
                "are forecast from their categories"
            } else {
                "get no forecast; with data.static_cat, a cold start is forecast from its categories"
            };
            let (count, names) = (blank.len(), list_some(&blank));
            warnings.push(
                WarningKind::History
                    .of(format!("{count} series have no history ({names}), and {fate}")),
            );
        }
        warnings
    }

    pub(crate) fn can_forecast(&self, series: &Series) -> bool {
        self.inputs.cold_starts.is_some() || series.is_observed()
    }
}
