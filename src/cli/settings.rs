//! Composes the library's settings from the config file and the flags.

use std::path::{Path, PathBuf};

use deepar::{Config, Settings};
use serde_json::Value;

use super::args::{AnomalyArgs, ForecastFlags, RowFlags, RunFlags, ScoreArgs, Sources, TuneArgs};
use super::cluster;
use super::failure::Result;

fn add_flag(
    to: &mut Settings,
    flag: &str,
    key: &str,
    value: Option<impl Into<Value>>,
) -> Result<()> {
    Ok(value.map_or(Ok(()), |value| to.set(flag, key, value))?)
}

impl Sources {
    pub(super) fn settings(&self) -> Result<Settings> {
        let mut all = Settings::default();
        self.config.iter().try_for_each(|path| all.add_file(path))?;
        self.set.iter().try_for_each(|assignment| all.add_assignment(assignment))?;
        add_flag(
            &mut all,
            "--prediction-length",
            "model.prediction_length",
            self.prediction_length,
        )?;
        Ok(all)
    }

    /// Paths are set apart from the rest, since they need not be text.
    fn config_from(&self, settings: Settings) -> Result<Config> {
        let mut config = Config::new(settings)?;
        config.data_path = self.data.clone().or(config.data_path);
        config.trainer.ctx = cluster::own_ctx(&config.trainer.ctx);
        Ok(config)
    }

    pub(super) fn to_config(&self) -> Result<Config> {
        self.config_from(self.settings()?)
    }

    pub(super) fn model_folder(&self, config: &Config) -> PathBuf {
        let beside_config = self.config.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        let named = self.model.as_ref().or(config.model_folder.as_ref());
        named.cloned().unwrap_or_else(|| beside_config.join("model"))
    }
}

impl RunFlags {
    fn settings(&self) -> Result<Settings> {
        let mut all = self.sources.settings()?;
        add_flag(&mut all, "--ctx", "trainer.ctx", self.ctx.clone())?;
        add_flag(&mut all, "--seed", "trainer.seed", self.seed)?;
        add_flag(&mut all, "--threads", "trainer.threads", self.threads)?;
        Ok(all)
    }

    pub(super) fn to_config(&self) -> Result<Config> {
        self.sources.config_from(self.settings()?)
    }
}

impl RowFlags {
    fn add_to(&self, mut all: Settings) -> Result<Settings> {
        let listed = |columns: &Vec<String>| Some(columns.clone()).filter(|own| !own.is_empty());
        add_flag(&mut all, "--group-by", "predict.group_by", listed(&self.group_by))?;
        add_flag(&mut all, "--hierarchy", "predict.hierarchy", listed(&self.hierarchy))?;
        add_flag(&mut all, "--per", "predict.per", self.per.clone())?;
        add_flag(&mut all, "--reduce", "predict.reduce", self.reduce.clone())?;
        add_flag(&mut all, "--cumulative", "predict.cumulative", self.cumulative.then_some(true))?;
        Ok(all)
    }
}

impl ForecastFlags {
    /// Its `forecast_path` is `None` for standard output.
    pub(super) fn to_config(&self, gap: Option<u32>) -> Result<Config> {
        let mut all = self.rows.add_to(self.run.settings()?)?;
        add_flag(&mut all, "--quantiles", "predict.quantiles", self.quantiles.clone())?;
        add_flag(&mut all, "--above", "predict.above", self.above.clone())?;
        add_flag(&mut all, "--num-samples", "predict.num_samples", self.num_samples)?;
        add_flag(&mut all, "--on-error", "predict.on_error", self.on_error.clone())?;
        add_flag(&mut all, "--gap", "predict.gap", gap)?;
        let mut config = self.run.sources.config_from(all)?;
        let named = self.output.clone().or(config.forecast_path);
        config.forecast_path = named.filter(|path| path != Path::new("-"));
        config.report_path = self.report.clone().or(config.report_path);
        Ok(config)
    }
}

impl ScoreArgs {
    pub(super) fn to_config(&self) -> Result<Config> {
        self.sources.config_from(self.rows.add_to(self.sources.settings()?)?)
    }
}

impl TuneArgs {
    pub(super) fn to_config(&self) -> Result<Config> {
        let mut all = self.rows.add_to(self.run.settings()?)?;
        add_flag(&mut all, "--gap", "predict.gap", self.gap)?;
        self.run.sources.config_from(all)
    }
}

impl AnomalyArgs {
    /// Only flags name outputs here, since the config's are for forecasts.
    pub(super) fn to_config(&self) -> Result<Config> {
        let mut all = self.run.settings()?;
        add_flag(&mut all, "--on-error", "predict.on_error", self.on_error.clone())?;
        let mut config = self.run.sources.config_from(all)?;
        config.forecast_path = self.output.clone().filter(|path| path != Path::new("-"));
        config.report_path.clone_from(&self.report);
        Ok(config)
    }
}
