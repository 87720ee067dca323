//! Turns the settings that were given, in a file or one by one, into the library's own types.

mod keys;
mod settings;
mod tables;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use settings::Entry;
pub use settings::Settings;
use tables::{OutputTable, PredictTable};

use crate::error::{Result, ensure, error};
use crate::evaluate::EvaluateOptions;
use crate::io::{OutputOptions, Rows};
use crate::model::ModelConfig;
use crate::panel::{DataConfig, Role};
use crate::predict::{PredictOptions, Predictor};
use crate::train::TrainerConfig;
use crate::tune::{Candidate, Trial, TuneOptions, Tuning};

/// Every setting, checked for its type.
///
/// ```
/// # use deepar::{Config, Settings};
/// let mut settings = Settings::default();
/// settings.add_file("configs/us_employment.toml".as_ref())?;
/// settings.set("the caller", "hidden_size", 64)?;
/// let config = Config::new(settings)?;
/// assert_eq!((config.model()?.prediction_length, config.model()?.hidden_size), (12, 64));
/// # Ok::<(), deepar::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Config {
    /// `data.path`.
    pub data_path: Option<PathBuf>,
    /// The rest of `[data]`.
    pub data: DataConfig,
    /// `[trainer]`.
    pub trainer: TrainerConfig,
    /// `output.model`.
    pub model_folder: Option<PathBuf>,
    /// `output.forecast`.
    pub forecast_path: Option<PathBuf>,
    /// `output.report`.
    pub report_path: Option<PathBuf>,
    model: ModelConfig,
    predict: PredictTable,
    output: OutputTable,
    given: Settings,
}

impl Config {
    /// Takes the default for whatever `given` leaves out.
    pub fn new(given: Settings) -> Result<Self> {
        let mut rest = given.clone();
        let data_path = rest.0.remove("data.path").map(|Entry { value, origin, .. }| {
            let path = value.as_str().map(PathBuf::from);
            path.ok_or_else(|| {
                error!(Config, "{origin}: data.path is {value}; name one file or folder")
            })
        });
        let (output, predict): (OutputTable, PredictTable) =
            (rest.table("output")?, rest.table("predict")?);
        Ok(Self {
            data_path: data_path.transpose()?,
            data: DataConfig {
                group_by: [&predict.group_by[..], &predict.hierarchy].concat(),
                ..rest.table("data")?
            },
            trainer: rest.table("trainer")?,
            model_folder: output.model.clone(),
            forecast_path: output.forecast.clone(),
            report_path: output.report.clone(),
            model: rest.table("model")?,
            predict,
            output,
            given,
        })
    }

    /// What it was made from.
    pub fn settings(&self) -> &Settings {
        &self.given
    }

    /// Whether `table.key` was given.
    pub fn has(&self, key: &str) -> bool {
        self.given.0.contains_key(key)
    }

    /// [`data_path`](field@Self::data_path), or an error that says how to give it.
    pub fn data_path(&self) -> Result<&Path> {
        let unnamed = || error!(Config, "no data was named; set data.path");
        self.data_path.as_deref().ok_or_else(unnamed)
    }

    /// `[model]`, which needs a horizon.
    pub fn model(&self) -> Result<&ModelConfig> {
        ensure!(
            self.has("model.prediction_length"),
            Config,
            "the horizon is unknown; set model.prediction_length"
        );
        Ok(&self.model)
    }

    /// From `[predict]`, with the horizon and the seed if those were given.
    pub fn predict_options(&self) -> PredictOptions {
        let PredictTable {
            num_samples,
            on_error,
            group_by,
            hierarchy,
            per,
            reduce,
            cumulative,
            ..
        } = self.predict.clone();
        PredictOptions {
            prediction_length: self.model().ok().map(|model| model.prediction_length),
            seed: self.has("trainer.seed").then_some(self.trainer.seed),
            held: None,
            num_samples,
            on_error,
            group_by,
            hierarchy,
            per,
            reduce,
            cumulative,
        }
    }

    /// The same for scoring one window.
    pub fn evaluate_options(&self) -> EvaluateOptions {
        let options = EvaluateOptions::default().with_predict(self.predict_options());
        options.with_quantiles(self.predict.quantiles.clone()).with_gap(self.predict.gap)
    }

    /// The same for a search.
    pub fn tune_options(&self) -> TuneOptions {
        TuneOptions::default().with_predict(self.predict_options()).with_gap(self.predict.gap)
    }

    /// For a table of `rows`, by `predictor` if there is one yet.
    pub fn output_options(&self, rows: Rows, predictor: Option<&Predictor>) -> OutputOptions {
        OutputOptions {
            rows,
            quantiles: self.predict.quantiles.clone(),
            above: self.predict.above.clone(),
            escape_formulas: self
                .output
                .escape_formulas
                .unwrap_or(OutputOptions::default().escape_formulas),
            provenance: if self.output.provenance { predictor.map(Predictor::id) } else { None },
        }
    }

    /// The settings by which a search's `candidate` differs from these, by `table.key`.
    pub fn changes_for(&self, candidate: &Candidate) -> BTreeMap<String, Value> {
        let mut data = self.data.clone();
        let is_kept = |name: &str| candidate.without.iter().all(|other| other != name);
        for role in Role::INPUTS {
            data.listed_mut(role).iter_mut().for_each(|names| names.retain(|name| is_kept(name)));
        }
        data.fill.retain(|name, _| is_kept(name));
        let ours = json!({"data": self.data, "model": self.model, "trainer": self.trainer});
        let theirs = json!({"data": data, "model": candidate.model, "trainer": candidate.trainer});
        let differing = keys::ALL.iter().filter_map(|name| {
            let (table, key) = name.split_once('.')?;
            (theirs[table][key] != ours[table][key])
                .then(|| (name.clone(), theirs[table][key].clone()))
        });
        differing.collect()
    }

    /// A search's `default`, `best` and `trials`, each with the settings that it changed, and its `noise`
    /// and `windows`.
    pub fn tuning_as_json(&self, tuning: &Tuning) -> Value {
        let to_json = |trial: &Trial| json!({"wql": trial.wql, "settings": self.changes_for(&trial.candidate), "dropped": trial.was_dropped});
        json!({
            "default": {"wql": tuning.trials[0].wql},
            "best": to_json(&tuning.trials[tuning.best]),
            "trials": tuning.trials.iter().map(to_json).collect::<Value>(),
            "noise": tuning.noise,
            "windows": tuning.windows,
        })
    }

    /// Fills what wasn't given from the model that training starts from.
    pub fn inherit(&mut self, parent: &Predictor) -> Result<()> {
        self.refuse_changes(parent, |name| name.starts_with("data."))?;
        self.data = self.overridden(parent.data_config());
        for (key, value) in json!(parent.config()).as_object().into_iter().flatten() {
            let name = format!("model.{key}");
            // New data may hold the first negative value.
            if !self.has(&name) && key != "non_negative" && !value.is_null() {
                self.given.set("the model to start from", &name, value.clone())?;
            }
        }
        self.model = self.given.table("model")?;
        Ok(())
    }

    /// The model's way of reading data, with the keys about parsing that were given. Any other
    /// change to the model is refused.
    pub fn data_for(&self, predictor: &Predictor) -> Result<DataConfig> {
        self.refuse_changes(predictor, |_| true)?;
        Ok(self.overridden(predictor.data_config()))
    }

    fn refuse_changes(&self, predictor: &Predictor, applies: impl Fn(&str) -> bool) -> Result<()> {
        let (data, mut model) = (predictor.data_config(), self.model.clone());
        if let Some(lags) = &mut model.lags {
            lags.sort_unstable();
            lags.dedup();
        }
        let given = json!({"data": self.data, "model": model});
        let fixed = json!({"data": data, "model": predictor.config()});
        for (name, entry) in self.given.0.iter().filter(|(name, _)| applies(name)) {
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
                    return Err(error!(
                        Config,
                        "{}: {name} has no effect on a trained model; leave it out, or train again",
                        entry.origin
                    ));
                }
                _ => false,
            };
            if change {
                return Err(error!(
                    Config,
                    "{}: {name} is {}, but the model was trained with {}; leave it out, or train again",
                    entry.origin,
                    entry.value,
                    fixed[table][key]
                ));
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
        data.group_by.clone_from(&self.data.group_by);
        data
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_reference_lists_exactly_the_keys_that_exist() {
        let rows = include_str!("../../docs/config.md").lines();
        let mut listed: Vec<&str> =
            rows.filter_map(|row| Some(row.strip_prefix("| `")?.split_once('`')?.0)).collect();
        listed.retain(|key| key.contains('.'));
        listed.sort_unstable();
        let mut keys = super::keys::ALL.clone();
        keys.sort();
        assert_eq!(listed, keys);
    }
}
