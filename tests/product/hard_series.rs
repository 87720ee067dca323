//! Series that trouble other forecasters, and the likelihoods that are made for some of them.

use deepar::{EvaluateOptions, Forecast, Likelihood, Panel};

use crate::support::*;

fn bounds(forecast: &Forecast, step: usize) -> [f64; 3] {
    [0.1, 0.5, 0.9].map(|level| forecast.quantile(level).unwrap()[step])
}

#[test]
fn odd_series_in_one_panel_all_get_sensible_forecasts() {
    let mut noise = noise(4);
    let mut around = |level: f64, spread: f64, length| {
        (0..length).map(|_| level + spread * noise()).collect::<Vec<_>>()
    };
    let mut cases = vec![
        ("tiny", around(1e-6, 1e-7, 100), 1e-6, 1e-6),
        ("huge", around(1e12, 1e11, 100), 1e12, 1e12),
        ("negative", around(-50.0, 2.0, 100), -50.0, 20.0),
        ("barely moving", around(1e9, 1.0, 100), 1e9, 10.0),
        ("constant", vec![7.0; 100], 7.0, 0.5),
        ("zero", vec![0.0; 100], 0.0, 1e-300),
        ("short", around(30.0, 1.0, 3), 30.0, 15.0),
        ("single", vec![30.0], 30.0, 15.0),
    ];
    let panel = |cases: &[(&str, Vec<f64>, f64, f64)]| {
        Panel::new(cases.iter().map(|case| daily(case.0, case.1.clone())).collect()).unwrap()
    };
    for likelihood in [Likelihood::Gaussian, Likelihood::StudentT] {
        let predictor = estimator(7, 6)
            .likelihood(likelihood)
            .build()
            .unwrap()
            .train(&panel(&cases[..8]))
            .unwrap();
        cases.truncate(8);
        cases.push(("new since training", around(4000.0, 100.0, 40), 4000.0, 1000.0));
        for (forecast, (name, _, level, widest)) in
            forecasts(&predictor, &panel(&cases)).iter().zip(&cases)
        {
            let [low, median, high] = bounds(forecast, 6);
            assert!(
                high - low < *widest && (median - level).abs() < widest / 2.0,
                "{likelihood:?} {name}: {low} {median} {high}"
            );
        }
    }
}

#[test]
fn steep_growth_is_not_capped() {
    let mut noise = noise(5);
    let panel = panel_of(30, |index| {
        (0..60).map(|day| (1 + index) as f64 * 1.15f64.powi(day) * (1.0 + 0.02 * noise())).collect()
    });
    let predictor = estimator(10, 10).build().unwrap().train(&panel).unwrap();
    let ratio = bounds(&forecasts(&predictor, &panel)[0], 9)[1] / 1.15f64.powi(69);
    assert!((0.85..1.15).contains(&ratio), "{ratio}");
}

#[test]
fn a_run_of_zeros_neither_shrinks_the_scale_nor_caps_a_restart() {
    let mut noise = noise(6);
    // Open for 40 days and closed for 30, in turn.
    let mut season = |length: usize, phase: usize| {
        (0..length)
            .map(|day| if (day + phase) % 70 < 40 { 1000.0 + 50.0 * noise() } else { 0.0 })
            .collect()
    };
    let panel = panel_of(35, |index| season(210, 2 * index));
    let predictor = estimator(7, 12).lags(vec![1, 2, 3]).build().unwrap().train(&panel).unwrap();
    let asked =
        Panel::new(vec![daily("closed", season(68, 0)), daily("reopened", season(73, 0))]).unwrap();
    let all = forecasts(&predictor, &asked);
    assert!(bounds(&all[0], 6)[2] > 50.0, "{:?}", bounds(&all[0], 6));
    assert!((800.0..1200.0).contains(&bounds(&all[1], 3)[1]), "{:?}", bounds(&all[1], 3));
}

/// Roughly negative binomial: a rate that varies by 30%, rounded at random.
fn counts(rates: &[f64], length: usize) -> Panel {
    let mut noise = noise(7);
    panel_of(rates.len(), |index| {
        let mut count =
            |rate: f64| (rate * (1.0 + 0.3 * noise()) + rate.sqrt() * noise()).round().max(0.0);
        (0..length).map(|_| count(rates[index])).collect()
    })
}

#[test]
fn counts_are_whole_unbiased_and_covered_at_every_scale() {
    let rates: Vec<f64> = (0..90).map(|index| [20.0, 3000.0, 5e6][index / 30]).collect();
    let panel = counts(&rates, 150);
    let estimator = estimator(14, 10).likelihood(Likelihood::NegativeBinomial).build().unwrap();
    let predictor = estimator.train(&panel.without_last(14).unwrap()).unwrap();
    let (evaluation, all) = (
        predictor.evaluate(&panel, &EvaluateOptions::default()).unwrap(),
        forecasts(&predictor, &panel),
    );
    for group in [0..30, 30..60, 60..90] {
        let coverage = evaluation.series[group.clone()]
            .iter()
            .map(|one| one.model.coverage80.unwrap())
            .sum::<f64>()
            / 30.0;
        let bias = all[group.clone()].iter().flat_map(Forecast::mean).sum::<f64>()
            / (30.0 * 14.0 * rates[group.start]);
        assert!(
            (0.72..0.88).contains(&coverage) && (bias - 1.0).abs() < 0.05,
            "{group:?}: {coverage} {bias}"
        );
    }
    assert!(all.iter().flat_map(paths).all(|draw| draw >= 0.0 && draw.fract() == 0.0));
}

#[test]
fn sparse_counts_stay_bounded_over_a_long_horizon() {
    let panel = counts(&[0.0, 0.1, 0.3, 1.0, 2.0], 900);
    let estimator = estimator(300, 1).likelihood(Likelihood::NegativeBinomial).build().unwrap();
    for forecast in forecasts(&estimator.train(&panel).unwrap(), &panel) {
        assert!(forecast.mean()[299] < 4.0 && paths(&forecast).iter().all(|&draw| draw < 200.0));
    }
}

#[test]
fn the_likelihood_that_suits_counts_is_suggested_and_refuses_other_values() {
    let desk = Desk::new();
    let rows: String = (0..60)
        .map(|index| format!("part,{},{}\n", day(index), u8::from(index % 5 == 0)))
        .collect();
    desk.write("data.csv", format!("item_id,ds,y\n{rows}"));
    let forecast = format!("forecast --data data.csv --prediction-length 5 {BRIEFLY}");
    let outcome = desk.ok(&format!("{forecast} --quantiles 0 --set model.likelihood=student_t"));
    assert_mentions(&outcome.stderr, &["80% are zero", "negative_binomial"]);
    assert_eq!(column(&desk.ok(&format!("{forecast} --quantiles 0")).stdout, 3), [0.0; 5]);
    assert!(
        column(
            &desk.ok(&format!("{forecast} --quantiles 0 --set model.non_negative=false")).stdout,
            3
        )[0] < 0.0
    );
    for value in ["-1", "0.5"] {
        desk.write("data.csv", format!("item_id,ds,y\n{rows}part,{},{value}\n", day(60)));
        desk.refuses(
            &format!("{forecast} --set model.likelihood=negative_binomial"),
            &["\"part\"", value, "2024-03-01"],
        );
    }
}

#[test]
fn student_t_is_not_widened_by_outliers() {
    let mut noise = noise(8);
    let panel = panel_of(40, |_| {
        (0..150).map(|_| 100.0 + noise() * if noise() > 1.9 { 20.0 } else { 1.0 }).collect()
    });
    let predictor =
        estimator(5, 8).likelihood(Likelihood::StudentT).build().unwrap().train(&panel).unwrap();
    let all = forecasts(&predictor, &panel);
    let widths = all.iter().map(|forecast| bounds(forecast, 0)).map(|[low, _, high]| high - low);
    let heavy = widths.sum::<f64>() / 40.0;
    // The 80% interval of a normal distribution that is fitted to all the values.
    let values = panel.series().iter().flat_map(|series| series.values());
    let normal = 2.56 * (values.map(|value| (value - 100.0).powi(2)).sum::<f64>() / 6000.0).sqrt();
    assert!((2.2..3.3).contains(&heavy) && normal > 2.0 * heavy, "{heavy} {normal}");
}
