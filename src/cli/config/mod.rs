//! Composes the library's settings from defaults, the config file and the flags.

mod entries;
mod keys;

use std::path::{Path, PathBuf};

use deepar::{DataConfig, ModelConfig, OutputOptions, PredictOptions, Predictor, TrainerConfig};
use entries::{Entries, Entry};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::args::{Drawing, Shared, Sources};
use super::cluster;
use super::failure::{Failure, Result};

#[derive(Serialize, Deserialize)]
#[serde(default)]
struct PredictTable {
    num_samples: usize,
    quantiles: Vec<f64>,
}

impl Default for PredictTable {
    fn default() -> Self {
        Self {
            num_samples: PredictOptions::default().num_samples,
            quantiles: OutputOptions::default().quantiles,
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct OutputTable {
    model: Option<PathBuf>,
    forecast: Option<PathBuf>,
    report: Option<PathBuf>,
    escape_formulas: Option<bool>,
}

/// Every setting, checked for its type.
pub(super) struct Config {
    pub(super) file: Option<PathBuf>,
    data_path: Option<PathBuf>,
    pub(super) data: DataConfig,
    model: ModelConfig,
    pub(super) trainer: TrainerConfig,
    predict: PredictTable,
    output: OutputTable,
    entries: Entries,
}

impl Config {
    pub(super) fn of_sources(sources: &Sources) -> Result<Self> {
        Self::new(sources, |_| Ok(()))
    }

    pub(super) fn of_shared(shared: &Shared) -> Result<Self> {
        Self::new(&shared.sources, |entries| add_shared(entries, shared))
    }

    pub(super) fn of_drawing(drawing: &Drawing) -> Result<Self> {
        let mut config = Self::new(&drawing.shared.sources, |entries| {
            add_shared(entries, &drawing.shared)?;
            entries.add_flag("--quantiles", "predict.quantiles", drawing.quantiles.clone())?;
            entries.add_flag("--num-samples", "predict.num_samples", drawing.num_samples)
        })?;
        config.output.forecast = drawing.output.clone().or(config.output.forecast);
        Ok(config.with_report(drawing.report.as_deref()))
    }

    pub(super) fn with_report(mut self, path: Option<&Path>) -> Self {
        self.output.report = path.map(Path::to_owned).or(self.output.report);
        self
    }

    pub(super) fn report_path(&self) -> Option<&Path> {
        self.output.report.as_deref()
    }

    fn new(sources: &Sources, add_flags: impl FnOnce(&mut Entries) -> Result<()>) -> Result<Self> {
        let mut entries = Entries::default();
        sources.config.iter().try_for_each(|path| entries.add_file(path))?;
        sources.set.iter().try_for_each(|assignment| entries.add_assignment(assignment))?;
        let horizon = sources.prediction_length;
        entries.add_flag("--prediction-length", "model.prediction_length", horizon)?;
        add_flags(&mut entries)?;

        let data_path = entries.0.remove("data.path").map(|Entry { value, origin, .. }| {
            value.as_str().map(PathBuf::from).ok_or_else(|| {
                Failure::input(format!("{origin}: data.path is {value}; name one file or folder"))
            })
        });
        let mut trainer: TrainerConfig = entries.table("trainer")?;
        trainer.ctx = cluster::own_ctx(&trainer.ctx);
        let mut output: OutputTable = entries.table("output")?;
        output.model = sources.model.clone().or(output.model);
        Ok(Self {
            file: sources.config.clone(),
            data_path: sources.data.clone().or(data_path.transpose()?),
            data: entries.table("data")?,
            model: entries.table("model")?,
            trainer,
            predict: entries.table("predict")?,
            output,
            entries,
        })
    }

    fn has(&self, key: &str) -> bool {
        self.entries.0.contains_key(key)
    }

    pub(super) fn data_path(&self) -> Result<&Path> {
        self.data_path.as_deref().ok_or_else(|| {
            Failure::input("no data was named; give --data FILE, or set data.path in a config")
        })
    }

    pub(super) fn model_folder(&self) -> PathBuf {
        let beside_config = self.file.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        self.output.model.clone().unwrap_or_else(|| beside_config.join("model"))
    }

    /// `None` is standard output.
    pub(super) fn forecast_path(&self) -> Option<&Path> {
        self.output.forecast.as_deref().filter(|&path| path != Path::new("-"))
    }

    pub(super) fn model(&self) -> Result<&ModelConfig> {
        if !self.has("model.prediction_length") {
            return Err(Failure::input(
                "the horizon is unknown; give --prediction-length N, or set model.prediction_length in a config",
            ));
        }
        Ok(&self.model)
    }

    pub(super) fn predict_options(&self) -> PredictOptions {
        let mut options = PredictOptions::default();
        options.num_samples = self.predict.num_samples;
        options.prediction_length = self.model().ok().map(|model| model.prediction_length);
        options.seed = self.has("trainer.seed").then_some(self.trainer.seed);
        options
    }

    #[cfg(feature = "serve")]
    pub(super) fn given_quantiles(&self) -> Option<&[f64]> {
        self.has("predict.quantiles").then_some(&self.predict.quantiles)
    }

    pub(super) fn output_options(&self, rows: deepar::Rows) -> OutputOptions {
        let mut options = OutputOptions::default();
        options.rows = rows;
        options.quantiles.clone_from(&self.predict.quantiles);
        options.escape_formulas = self.output.escape_formulas.unwrap_or(options.escape_formulas);
        options
    }

    /// Fills what wasn't given from the model that training starts from.
    pub(super) fn inherit(&mut self, parent: &Predictor) -> Result<()> {
        self.refuse_changes(parent, |name| name.starts_with("data."))?;
        self.data = self.overridden(parent.data_config());
        for (key, value) in json!(parent.config()).as_object().into_iter().flatten() {
            let name = format!("model.{key}");
            // New data may hold the first negative value.
            if !self.has(&name) && key != "non_negative" && !value.is_null() {
                self.entries.add_flag("--from", &name, Some(value.clone()))?;
            }
        }
        self.model = self.entries.table("model")?;
        Ok(())
    }

    /// The model's way of reading data, with the keys about parsing that were given. Any other
    /// change to the model is refused.
    pub(super) fn data_for(&self, predictor: &Predictor) -> Result<DataConfig> {
        self.refuse_changes(predictor, |_| true)?;
        Ok(self.overridden(predictor.data_config()))
    }

    /// The flags that name this run's data and `model` again.
    pub(super) fn flags_for(&self, model: &Path) -> Result<String> {
        let config = self.file.as_ref().map(|file| format!("--config {} ", file.display()));
        Ok(format!(
            "{}--model {} --data {}",
            config.unwrap_or_default(),
            model.display(),
            self.data_path()?.display()
        ))
    }

    fn refuse_changes(&self, predictor: &Predictor, applies: impl Fn(&str) -> bool) -> Result<()> {
        let (data, mut model) = (predictor.data_config(), self.model.clone());
        if let Some(lags) = &mut model.lags {
            lags.sort_unstable();
            lags.dedup();
        }
        let given = json!({"data": self.data, "model": model});
        let fixed = json!({"data": data, "model": predictor.config()});
        for (name, entry) in self.entries.0.iter().filter(|(name, _)| applies(name)) {
            let (table, key) = name.split_once('.').unwrap_or_default();
            let change = match (table, key) {
                ("data", "freq") => self.data.freq != data.freq,
                ("model", "prediction_length") | ("trainer", "ctx" | "seed" | "threads") => false,
                (
                    "data",
                    "static_cat" | "static_real" | "dynamic_cat" | "dynamic_real" | "past_cat"
                    | "past_real" | "available" | "holidays" | "fill",
                )
                | ("model", _) => {
                    // A model lists nothing for a role that came after it.
                    given[table][key] != fixed[table][key]
                        && !(given[table][key] == json!([]) && fixed[table][key].is_null())
                }
                ("trainer", _) if !entry.is_from_file => {
                    return Err(Failure::input(format!(
                        "{}: {name} has no effect on a trained model; leave it out, or train again",
                        entry.origin
                    )));
                }
                _ => false,
            };
            if change {
                return Err(Failure::input(format!(
                    "{}: {name} is {}, but the model was trained with {}; leave it out, or train again",
                    entry.origin, entry.value, fixed[table][key]
                )));
            }
        }
        Ok(())
    }

    fn overridden(&self, mut data: DataConfig) -> DataConfig {
        macro_rules! take {
            ($($key:ident),+) => {$(
                if self.has(concat!("data.", stringify!($key))) {
                    data.$key.clone_from(&self.data.$key);
                }
            )+};
        }
        take!(item_id, timestamp, target, timezone, date_format, missing_values, gaps, end);
        take!(duplicates, bad_rows, separator, decimal, encoding, sheet, header_row, events);
        data
    }
}

fn add_shared(entries: &mut Entries, shared: &Shared) -> Result<()> {
    entries.add_flag("--ctx", "trainer.ctx", shared.ctx.clone())?;
    entries.add_flag("--seed", "trainer.seed", shared.seed)?;
    entries.add_flag("--threads", "trainer.threads", shared.threads)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_reference_lists_exactly_the_keys_that_exist() {
        let rows = include_str!("../../../docs/config.md").lines();
        let mut listed: Vec<&str> =
            rows.filter_map(|row| Some(row.strip_prefix("| `")?.split_once('`')?.0)).collect();
        listed.retain(|key| key.contains('.'));
        listed.sort_unstable();
        let mut keys = super::keys::all();
        keys.sort();
        assert_eq!(listed, keys);
    }
}
