//! Nothing that comes after an origin reaches the training, the calibration or the forecast from it.

use deepar::{Estimator, EvaluateOptions, Forecast, Panel, Predictor, Series, Trainer};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::support::*;

const DAYS: usize = 160;
const HORIZON: usize = 6;
const WINDOWS: usize = 3;

/// Seven shops, of which two end early and one starts late, with blanks, typos, closures and every
/// kind of covariate. Visits lead sales by four days. From the day `changed` on all is different,
/// and so is what is known ahead from a horizon later.
fn shops(seed: u64, changed: usize) -> Panel {
    let shop = |id: usize| {
        let draws = |stream: u64, from: usize| -> Vec<f64> {
            let [mut before, mut after] =
                [0, 1].map(|era| noise(seed ^ (100 * id as u64 + 2 * stream + era)));
            let pairs = (0..DAYS + 4).map(|t| (t, before(), after()));
            pairs.map(|(t, before, after)| if t < from { before } else { 3.0 * after }).collect()
        };
        let (visits, luck, odd) = (draws(0, changed), draws(1, changed), draws(2, changed));
        let (price, open) = (draws(3, changed + HORIZON), draws(4, changed + HORIZON));
        let days =
            [40, 0, 0, 0, 0, 0, 0][id]..[DAYS, DAYS - 9, DAYS - 50, DAYS, DAYS, DAYS, DAYS][id];
        let sales = |t: usize| match odd[t] {
            ..-1.6 => f64::NAN,
            2.3.. => 4000.0,
            _ => {
                80.0 + (t % 7 * 5) as f64 + 12.0 * visits[t.saturating_sub(4)] - 6.0 * price[t]
                    + luck[t]
            }
        };
        let label = |value: &f64| if *value > 0.0 { "high" } else { "low" };
        let start = day(days.start).into();
        Series::new("D".parse().unwrap(), start, days.clone().map(sales).collect())
            .and_then(|series| series.with_past_real("visits", visits[days.clone()].to_vec()))
            .and_then(|series| series.with_dynamic_real("price", price[days.clone()].to_vec()))
            .unwrap()
            .with_past_cat("mood", luck[days.clone()].iter().map(label))
            .with_dynamic_cat("shelf", price[days.clone()].iter().map(label))
            .with_available("open", open[days].iter().map(|&draw| draw < 1.8))
            .with_static_cat("kind", ["food", "home"][id % 2])
            .with_item_id(&format!("s{id}"))
    };
    Panel::new((0..7).map(shop).collect()).unwrap().with_holidays("DE")
}

fn briefly(horizon: usize, parent: Option<&Predictor>) -> Estimator {
    let trainer = Trainer::builder().epochs(3).num_batches_per_epoch(3).build().unwrap();
    let builder = Estimator::builder(horizon).hidden_size(8).trainer(trainer);
    parent.into_iter().fold(builder, |builder, parent| builder.start_from(parent)).build().unwrap()
}

/// The stored bytes of the model of window number `window`, and the paths of that window.
fn backtest(panel: &Panel, is_refreshed: bool, window: usize) -> (Vec<Vec<u8>>, Vec<Vec<f64>>) {
    // Over the parent's shorter horizon, the visits are known.
    let parent =
        is_refreshed.then(|| briefly(3, None).train(&panel.without_last(30).unwrap()).unwrap());
    let options = EvaluateOptions::default().with_windows(WINDOWS).with_refit(1);
    let backtest = briefly(HORIZON, parent.as_ref()).backtest(panel, &options).unwrap();
    let (start, mut drawn) = (day(DAYS - (WINDOWS - window) * HORIZON).into(), Vec::new());
    let keep = |forecast: &Forecast, _: &[f64]| {
        drawn.extend((forecast.times()[0] == start).then(|| paths(forecast)));
        deepar::Result::<()>::Ok(())
    };
    assert!(backtest.evaluate_with(keep).unwrap().warnings.is_empty());
    let (json, weights) = backtest.models()[window].to_bytes().unwrap();
    (vec![json, weights], drawn)
}

proptest! {
    #![proptest_config(Config { cases: 8, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn changing_all_that_follows_an_origin_changes_nothing(seed: u64, window in 0..WINDOWS, is_refreshed: bool) {
        let origin = DAYS - (WINDOWS - window) * HORIZON;
        let outcome = |changed| backtest(&shops(seed, changed), is_refreshed, window);
        let (same, later, sooner) = (outcome(DAYS), outcome(origin), outcome(origin - 1));
        prop_assert!(same.1.len() >= 5 && same == later);
        prop_assert!(same.0 != sooner.0 && same.1 != sooner.1, "the last day before it must count");
    }
}

#[test]
fn only_a_panel_with_no_common_end_is_cut_series_by_series_and_its_summary_says_so() {
    let desk = Desk::new();
    for (ends, starts, is_ragged) in
        [([60, 60, 58], [55, 55, 55], false), ([60, 59, 58], [55, 54, 53], true)]
    {
        let rows = (0..3)
            .flat_map(|id| (0..ends[id]).map(move |t| format!("s{id},{},{}\n", day(t), 9 + t % 7)));
        desk.write("sales.csv", format!("item_id,date,sales\n{}", rows.collect::<String>()));
        let flags = format!("--prediction-length 5 --output scored.csv --json {BRIEFLY}");
        let summary = desk.ok(&format!("backtest --data sales.csv {flags}")).json();
        assert_eq!(summary["warnings"].to_string().contains("no common end"), is_ragged);
        let scored = desk.read("scored.csv");
        for (id, start) in starts.into_iter().enumerate() {
            assert_mentions(
                scored.lines().nth(1 + 5 * id).unwrap(),
                &[&format!("s{id},{}", day(start))],
            );
        }
    }
}
