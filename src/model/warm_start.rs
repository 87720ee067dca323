//! A new model that begins where an old one ended.

use serde_json::json;

use super::{MemberName, Model, ModelConfig, ModelMetadata};
use crate::error::{Result, ensure};
use crate::panel::Panel;
use crate::transform::Stages;
use crate::view::{Input, Schema};

const ARCHITECTURE: [&str; 6] =
    ["num_layers", "hidden_size", "likelihood", "lags", "scaling", "ensemble_size"];

impl Model {
    /// `fresh` describes a model that would be trained on `panel` from nothing, as `given` asks.
    /// The result has this model's inputs and statistics, and its weights.
    pub(crate) fn carried_over(
        &self,
        fresh: ModelMetadata,
        given: &ModelConfig,
        panel: &Panel,
    ) -> Result<(ModelMetadata, Vec<Vec<f32>>)> {
        let old = &self.metadata;
        check_fit(old, &fresh, given)?;
        let extended =
            |input: &Input| input.extended(fresh.schema.input(&input.name).unwrap_or(input));
        let covariates: Vec<Input> = old.schema.covariates.iter().map(extended).collect();
        let mut data = fresh.data;
        data.set_covariates(covariates.iter().map(|input| (input.role, &*input.name)));
        data.fill.clone_from(&old.data.fill);
        let config = ModelConfig {
            lags: old.config.lags.clone(),
            ensemble_size: old.config.ensemble_size,
            context_length: given.context_length.or(old.config.context_length),
            seasonality: given.seasonality.or(old.config.seasonality),
            non_negative: given
                .non_negative
                .or(fresh.config.non_negative.min(old.config.non_negative)),
            start: old.config.start,
            combine: given.combine.or(old.config.combine).or(fresh.config.combine),
            ..fresh.config
        };
        let mut metadata = ModelMetadata {
            data,
            stages: Stages::new(config.of_stages(given.non_negative)).inheriting(&old.stages),
            config,
            schema: Schema {
                covariates,
                calendar: old.schema.calendar.extended(panel)?,
                ..old.schema
            },
            inputs: old.inputs.clone(),
            correlation: old.correlation.clone(),
            tails: old.tails.clone(),
            ..fresh
        };
        metadata.settle(panel)?;
        if self.networks.is_empty() {
            let networks = metadata.initial_weights();
            return Ok((metadata, networks));
        }
        // These stand unless there is enough new data to weigh them by.
        let [mut names, mut before] = [&metadata, old].map(|model| model.combination.names());
        // Analogs come with enough data.
        for names in [&mut names, &mut before] {
            names.retain(|&name| name != MemberName::Analogs);
        }
        if names == before {
            for member in &mut metadata.combination.members {
                let earlier = old.combination.members.iter().find(|own| own.name == member.name);
                (member.weight, member.wql) =
                    earlier.map_or((0.0, None), |own| (own.weight, own.wql));
            }
            metadata.combination.typical_error = old.combination.typical_error;
        }
        let grown = |weights: &Vec<f32>| with_new_categories(old, &metadata, weights);
        let networks = self.networks.iter().map(grown).collect();
        Ok((metadata, networks))
    }
}

/// Refuses settings or data that the `old` weights weren't made for.
fn check_fit(old: &ModelMetadata, fresh: &ModelMetadata, given: &ModelConfig) -> Result<()> {
    let names = |metadata: &ModelMetadata| {
        let mut names: Vec<_> = metadata
            .schema
            .covariates
            .iter()
            .map(|input| format!("{} {}", input.role.key(), input.name))
            .collect();
        names.sort();
        json!(names)
    };
    let (then, now, asked) = (json!(old.config), json!(fresh.config), json!(given));
    let settings = ARCHITECTURE.into_iter().filter(|&key| !asked[key].is_null());
    let mut compared: Vec<_> =
        settings.map(|key| (format!("model.{key}"), then[key].clone(), now[key].clone())).collect();
    compared.push(("the covariates".to_owned(), names(old), names(fresh)));
    compared.push((
        "data.holidays".to_owned(),
        json!(old.data.holidays),
        json!(fresh.data.holidays),
    ));
    compared.extend(
        (old.freq != fresh.freq)
            .then(|| ("the frequency".to_owned(), json!(old.freq), json!(fresh.freq))),
    );
    for (what, then, now) in compared {
        ensure!(
            then == now,
            Config,
            "{what} would be {now}, but the model to start from has {then}; keep that, or train from nothing"
        );
    }
    Ok(())
}

/// Each new category gets a copy of the "unknown" row.
fn with_new_categories(old: &ModelMetadata, new: &ModelMetadata, weights: &[f32]) -> Vec<f32> {
    let spec = old.spec();
    let mut grown = weights[..spec.linear_range().end].to_vec();
    let inputs = old
        .schema
        .covariates
        .iter()
        .zip(&new.schema.covariates)
        .filter(|(input, _)| input.role.is_categorical());
    for ((before, after), (embedding, first)) in inputs.zip(spec.placed_embeddings()) {
        for label in [None].into_iter().chain(after.labels.iter().map(|label| Some(&**label))) {
            grown.extend(
                &weights[first + before.category(label) as usize * embedding.size..]
                    [..embedding.size],
            );
        }
    }
    grown
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::panel::Series;
    use crate::time::Time;

    #[test]
    fn old_categories_keep_their_rows_and_new_ones_start_from_unknown() {
        let described = |labels: &[&str]| {
            let series = |label: &&str| {
                Series::new("step".parse().unwrap(), Time::step(0), vec![1.0; 30])
                    .unwrap()
                    .with_static_cat("kind", label)
            };
            let panel = Panel::new(labels.iter().map(series).collect()).unwrap();
            let config = ModelConfig { prediction_length: 2, ..ModelConfig::default() };
            (ModelMetadata::new(&config, &panel).unwrap(), config, panel)
        };
        let (old, _, panel) = described(&["b", "d"]);
        let mut weights = old.spec().initial_weights(0, 0);
        let first = weights.len() - 6;
        weights[first..].copy_from_slice(&[0.5, 0.5, 1.0, 1.0, 2.0, 2.0]);
        let model = Model::new(old, vec![weights.clone()], &panel, None);

        let (fresh, config, panel) = described(&["a", "c", "d"]);
        let (metadata, members) = model.carried_over(fresh, &config, &panel).unwrap();
        assert_eq!(metadata.schema.covariates[0].labels, ["a", "b", "c", "d"]);
        assert_eq!(members[0][..first], weights[..first]);
        assert_eq!(members[0][first..], [0.5, 0.5, 0.5, 0.5, 1.0, 1.0, 0.5, 0.5, 2.0, 2.0]);
    }
}
