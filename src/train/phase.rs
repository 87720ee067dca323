//! A model whose stages are fitted to a panel as of some time, with the histories that they leave.

use rayon::prelude::*;

use crate::model::ModelMetadata;
use crate::network::{ColdStartLevels, Prepared};
use crate::panel::{Panel, Series};
use crate::view::{History, View};
use crate::warning::Warning;

pub(super) struct Phase<'a> {
    pub(super) model: ModelMetadata,
    /// One for each of the panel's series.
    pub(super) histories: Vec<History<'a>>,
}

impl<'a> Phase<'a> {
    /// Fits a copy of `unfitted` to each series as of its `origin`.
    pub(super) fn fit(
        unfitted: &'a ModelMetadata,
        panel: &'a Panel,
        origin: impl Fn(&Series) -> usize,
    ) -> Self {
        let (mut model, horizon) = (unfitted.clone(), unfitted.config.prediction_length);
        let view = |series: &'a Series| {
            unfitted.view(panel, series, origin(series).min(series.values.len()), horizon)
        };
        let histories = model.stages.fit(&Vec::<View>::from_iter(panel.series().iter().map(view)));
        if model.inputs.cold_starts.is_some() {
            model.inputs.cold_starts = ColdStartLevels::of(&histories).or(model.inputs.cold_starts);
        }
        Self { model, histories }
    }

    pub(super) fn prepared(&self) -> Vec<Prepared<'_>> {
        Prepared::all(&self.model.windows(), &self.histories, |history| history.view.first())
    }

    /// The model, with the member that is fitted in one go to the `prepared` series.
    pub(super) fn with_analogs(&self, prepared: &[Prepared]) -> ModelMetadata {
        let mut model = self.model.clone();
        model.combination.fit_analogs(self.model.windows(), prepared);
        model
    }

    pub(super) fn warnings(&self, panel: &Panel) -> Vec<Warning> {
        let findings = |(index, history): (usize, &History)| {
            let findings = self.model.stages.findings(history);
            findings.any().then(|| (panel.series()[index].label(index), findings))
        };
        let all: Vec<_> = self.histories.par_iter().enumerate().filter_map(findings).collect();
        self.model.stages.warnings(&all, "training")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::engine::batch::{Batch, UNBOUNDED, Window};
    use crate::model::ModelConfig;
    use crate::network::{Place, Sampler};
    use crate::random::Key;
    use crate::view::UNKNOWN;

    /// Daily values with blanks, jumps and a past-only covariate, which change from `changed` on.
    fn panel(seed: u64, changed: usize) -> Panel {
        let draw = |stream, t| {
            Key::default().child(seed).child(stream + u64::from(t >= changed)).uniform(t as u64)
        };
        let value = |t: usize| match draw(0, t) {
            ..0.15 => f64::NAN,
            0.97.. => 900.0,
            luck => 20.0 + (t % 7) as f64 + luck,
        };
        let series = Series::new(
            "D".parse().unwrap(),
            "2024-01-01".parse().unwrap(),
            (0..120).map(value).collect(),
        );
        let series = series
            .and_then(|one| one.with_past_real("visits", (0..120).map(|t| draw(2, t)).collect()));
        Panel::new(vec![series.unwrap()]).unwrap()
    }

    /// Of 1,000 windows from 4,000 sales that follow a price and its label: how many are simulated, and how
    /// many show each.
    fn simulated_priced_and_labelled(combine: bool) -> [usize; 3] {
        let prices = Vec::from_iter((0..4000).map(|t| 1.0 + Key::default().uniform(t)));
        let sales = Vec::from_iter(prices.iter().map(|price| 100.0 / price));
        let labels = prices.iter().map(|&price| if price < 1.5 { "low" } else { "high" });
        let series = crate::testing::series(&sales).with_dynamic_cat("tag", labels);
        let series = series.with_dynamic_real("price", prices).unwrap();
        let (panel, combine) = (Panel::new(vec![series]).unwrap(), Some(combine));
        let config = ModelConfig { prediction_length: 5, combine, ..ModelConfig::default() };
        let model = ModelMetadata::new(&config, &panel).unwrap();
        let phase = Phase::fit(&model, &panel, |series| series.values.len());
        let (spec, prepared) = (phase.model.windows(), phase.prepared());
        let sampler = Sampler::new(spec, &prepared, &panel).unwrap();
        let mut batch = Batch::new(spec.shape(), 1000);
        batch.fill(|row, window| {
            window.key = Key::default().child(row as u64);
            sampler.write(window)
        });
        let is_priced = |window: &&Window| {
            let mut columns = window.reals.chunks(spec.shape().steps()).zip(spec.reals);
            columns.any(|(own, real)| real.input().is_some() && own.iter().any(|&x| x != 0.0))
        };
        let simulated = batch.windows.iter().filter(|window| window.bounds[0] == UNBOUNDED);
        let is_labelled = |window: &&Window| window.categories.iter().any(|&own| own != UNKNOWN);
        assert!(!simulated.clone().any(|window| is_priced(&window) || is_labelled(&window)));
        let windows = || batch.windows.iter();
        [
            simulated.count(),
            windows().filter(is_priced).count(),
            windows().filter(is_labelled).count(),
        ]
    }

    #[test]
    fn simulated_windows_show_no_covariate_and_are_fewer_beside_other_members() {
        for (combine, expected) in [(false, 667), (true, 200)] {
            let [simulated, priced, labelled] = simulated_priced_and_labelled(combine);
            assert!(simulated.abs_diff(expected) < 50, "{simulated} for {expected}");
            assert_eq!(priced, 1000 - simulated);
            assert!(labelled > priced * 9 / 10, "{labelled} of {priced}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        #[test]
        fn a_training_windows_inputs_know_nothing_after_its_origin(seed: u64, origin in 5..110usize) {
            let (config, panels) = (ModelConfig { prediction_length: 5, ..ModelConfig::default() }, [120, origin].map(|changed| panel(seed, changed)));
            let model = ModelMetadata::new(&config, &panels[0]).unwrap();
            let (spec, mut batch) = (model.windows(), Batch::new(model.windows().shape(), 2));
            batch.fill(|row, window| {
                let history = [model.stages.apply(model.view(&panels[row], &panels[row].series()[0], 120, 5)).0];
                spec.write(Place { series: &Prepared::all(&spec, &history, |_| 0)[0], origin, training: None }, window)
            });
            let [same, changed] = [0, 1].map(|row| (&batch.windows[row].values[..spec.shape().past()], &batch.windows[row].reals));
            prop_assert_eq!(same, changed);
        }
    }
}
