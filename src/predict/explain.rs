//! How much each covariate, holiday and event moves each forecast.

use std::collections::BTreeSet;

use super::items::Items;
use super::job::Window;
use super::{PredictOptions, Predictor};
use crate::error::Result;
use crate::forecast::{Effect, Item};
use crate::panel::Panel;

impl Predictor {
    /// The covariates, and the holidays and events that can reach any of `windows`.
    pub(crate) fn inputs(&self, items: &Items, windows: &[Window], horizon: usize) -> Vec<String> {
        let (model, panel) = (&self.model.metadata, items.panel);
        let mut events = BTreeSet::new();
        for (index, origin) in
            windows.iter().flat_map(|&window| items.parts(window, model, horizon))
        {
            let view = model.view(panel, &panel.series()[index], origin, horizon).since(origin);
            view.visit_events(|name, _| {
                if !events.contains(name) {
                    events.insert(name.to_owned());
                }
            });
        }
        let covariates =
            model.schema.covariates.iter().map(|input| &input.name).chain(&model.data.available);
        let mut inputs: Vec<String> = covariates.cloned().collect();
        events.retain(|name| !inputs.contains(name));
        inputs.extend(events);
        inputs
    }

    /// Whether holding `input` at its usual value could change the forecast of any of `windows`.
    pub(crate) fn is_moved_by(
        &self,
        input: &str,
        items: &Items,
        windows: &[Window],
        horizon: usize,
    ) -> bool {
        let (model, panel) = (&self.model.metadata, items.panel);
        let mut parts = windows.iter().flat_map(|&window| items.parts(window, model, horizon));
        parts.any(|(index, origin)| {
            model.view(panel, &panel.series()[index], origin, horizon).is_moved_by(input)
        })
    }

    /// The effect of each covariate, holiday and event on each forecast that
    /// [`predict`](Self::predict) gives, input by input. Each input that is used, and isn't at its usual
    /// value, costs one more prediction. Both use the same random draws, so that little of an effect is
    /// chance. What never changes within a series has no effect.
    pub fn explain<'a>(
        &'a self,
        panel: &'a Panel,
        options: &PredictOptions,
    ) -> Result<impl Iterator<Item = Result<Effect>> + use<'a>> {
        let (items, horizon) = (Items::new(panel, options)?, options.check(self.config())?);
        let (windows, options) = (items.at_ends(), options.clone());
        let inputs = self.inputs(&items, &windows, horizon);
        // A series with no forecast has nothing to explain.
        let mut means = Vec::new();
        if !inputs.is_empty() {
            let forecasts = self.predict(panel, &options)?.flatten();
            means.extend(forecasts.map(|forecast| (forecast.mean(), forecast.item)));
        }
        let effects_of = move |input: String| -> Result<Vec<Effect>> {
            let unmoved = |(mean, item): &(Vec<f64>, Item)| Effect {
                item: item.clone(),
                input: input.clone(),
                values: vec![0.0; mean.len()],
            };
            let mut effects = Vec::from_iter(means.iter().map(unmoved));
            if self.is_moved_by(&input, &items, &windows, horizon) {
                let held = PredictOptions { held: Some(input.clone()), ..options.clone() };
                let known = means.iter().map(|(_, item)| windows[item.index]).collect();
                let usual = self.outcomes(&items, known, &held)?;
                for ((effect, (mean, _)), usual) in effects.iter_mut().zip(&means).zip(usual) {
                    effect.values = mean
                        .iter()
                        .zip(usual?.forecast.mean())
                        .map(|(mean, usual)| mean - usual)
                        .collect();
                }
            }
            Ok(effects)
        };
        Ok(inputs.into_iter().map(effects_of).flat_map(|effects| match effects {
            Ok(effects) => effects.into_iter().map(Ok).collect(),
            Err(failure) => vec![Err(failure)],
        }))
    }
}
