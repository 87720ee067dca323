//! How much each covariate, holiday and event moves each forecast.

use std::collections::BTreeSet;

use super::items::Items;
use super::job::Window;
use super::{PredictOptions, Predictor};
use crate::error::Result;
use crate::forecast::{Effect, Forecast};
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

    /// The effect of each covariate, holiday and event on each forecast that
    /// [`predict`](Self::predict) gives, input by input. Each input costs one more prediction. Both
    /// use the same random draws, so that little of an effect is chance.
    pub fn explain<'a>(
        &'a self,
        panel: &'a Panel,
        options: &PredictOptions,
    ) -> Result<impl Iterator<Item = Result<Effect>> + use<'a>> {
        let items = Items::new(panel, &options.group_by)?;
        let inputs = self.inputs(&items, &items.at_ends(), options.check(self.config())?);
        let mean = |forecast: Result<Forecast>| forecast.ok().map(|forecast| forecast.mean());
        let means: std::sync::Arc<[_]> = if inputs.is_empty() {
            Default::default()
        } else {
            self.predict(panel, options)?.map(mean).collect()
        };
        let options = options.clone();
        Ok(inputs.into_iter().flat_map(move |input| {
            let (held, means) =
                (PredictOptions { held: Some(input.clone()), ..options.clone() }, means.clone());
            let (forecasts, failure) = match self.predict(panel, &held) {
                Ok(forecasts) => (Some(forecasts), None),
                Err(failure) => (None, Some(Err(failure))),
            };
            // A series with no forecast has nothing to explain.
            let effects =
                forecasts.into_iter().flatten().enumerate().filter_map(move |(index, usual)| {
                    let mean = means[index].as_ref()?;
                    Some(usual.map(|usual| {
                        let values = mean
                            .iter()
                            .zip(usual.mean())
                            .map(|(mean, usual)| mean - usual)
                            .collect();
                        Effect { item: usual.item, input: input.clone(), values }
                    }))
                });
            failure.into_iter().chain(effects)
        }))
    }
}
