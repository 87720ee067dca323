//! Whether forecasts are right, through the library.

use std::ops::ControlFlow;

use deepar::{
    ErrorKind, Estimator, EvaluateOptions, Event, Panel, PredictOptions, Series, Trainer,
};

use crate::support::*;

#[test]
fn the_80_percent_interval_covers_known_noise() {
    let panel = weekly_panel(120, 200);
    let mut options = EvaluateOptions::default();
    options.windows = 3;
    let past = panel.without_last(42).unwrap();
    let predictor = estimator(14, 20).build().unwrap().train(&past).unwrap();
    let evaluation = predictor.evaluate(&panel, &options).unwrap();
    let (model, naive) = (evaluation.overall.model, evaluation.overall.seasonal_naive);
    assert!((0.75..=0.85).contains(&model.coverage80.unwrap()), "{model:?}");
    assert!(model.mase.unwrap() < 0.85 * naive.mase.unwrap(), "{model:?} {naive:?}");
    assert_eq!((evaluation.trained_points, evaluation.overall.points), (0, 120 * 42));
}

#[test]
fn a_random_walk_widens_with_the_root_of_the_horizon() {
    let mut noise = noise(2);
    let panel = panel_of(200, |_| {
        std::iter::successors(Some(500.0), |level| Some(level + noise())).take(300).collect()
    });
    let predictor = estimator(16, 20).build().unwrap().train(&panel).unwrap();
    let all = forecasts(&predictor, &panel);
    for step in [1, 4, 9, 16] {
        let width = |forecast: &deepar::Forecast| {
            forecast.quantile(0.9).unwrap()[step - 1] - forecast.quantile(0.1).unwrap()[step - 1]
        };
        let exact = 2.0 * 1.2816 * (step as f64).sqrt();
        let ratio = all.iter().map(width).sum::<f64>() / all.len() as f64 / exact;
        assert!((0.88..=1.12).contains(&ratio), "step {step}: {ratio}");
    }
}

#[test]
fn nothing_after_the_origin_reaches_a_forecast() {
    let panel = weekly_panel(5, 80);
    let changed = panel_of(5, |index| {
        let mut values = panel.series()[index].values().to_vec();
        values[73..].fill(-1e6);
        values
    });
    let backtest = |panel: &Panel| {
        let predictor =
            estimator(7, 2).build().unwrap().train(&panel.without_last(7).unwrap()).unwrap();
        let mut drawn = Vec::new();
        let keep = |forecast: &deepar::Forecast, _: &[f64]| {
            drawn.push(paths(forecast));
            deepar::Result::<()>::Ok(())
        };
        predictor.evaluate_with(panel, &EvaluateOptions::default(), keep).unwrap();
        let cut_off = forecasts(&predictor, &panel.without_last(7).unwrap());
        assert_eq!(drawn, cut_off.iter().map(paths).collect::<Vec<_>>());
        drawn
    };
    assert_eq!(backtest(&panel), backtest(&changed));
}

#[test]
fn a_forecast_is_the_same_alone_among_others_and_in_any_order() {
    let panel = weekly_panel(37, 60);
    let predictor = estimator(5, 1).build().unwrap().train(&panel).unwrap();
    let together: Vec<_> = forecasts(&predictor, &panel).iter().map(paths).collect();
    let reversed = Panel::new(panel.series().iter().rev().cloned().collect()).unwrap();
    assert_eq!(
        forecasts(&predictor, &reversed).iter().rev().map(paths).collect::<Vec<_>>(),
        together
    );
    for index in [0, 17, 36] {
        let alone = Panel::new(vec![panel.series()[index].clone()]).unwrap();
        assert_eq!(paths(&forecasts(&predictor, &alone)[0]), together[index]);
    }
}

#[test]
fn recent_history_gives_the_same_forecast() {
    let panel = weekly_panel(1, 300);
    let predictor = estimator(5, 1).lags(vec![1, 7]).build().unwrap().train(&panel).unwrap();
    let (whole, omitted) = (&panel.series()[0], 300 - predictor.history_length());
    let start = day(omitted).to_string().parse().unwrap();
    let recent = Series::new(panel.freq(), start, whole.values()[omitted..].to_vec()).unwrap();
    let recent = recent.with_item_id("s0").with_original_start(whole.first_time()).unwrap();
    assert_eq!(
        paths(&forecasts(&predictor, &Panel::new(vec![recent]).unwrap())[0]),
        paths(&forecasts(&predictor, &panel)[0])
    );
}

#[test]
fn one_bad_series_is_one_error() {
    let predictor = estimator(5, 1).build().unwrap().train(&weekly_panel(3, 60)).unwrap();
    let panel =
        Panel::new(vec![daily("blank", vec![f64::NAN; 9]), daily("new", vec![4.0])]).unwrap();
    let results: Vec<_> = predictor.predict(&panel, &PredictOptions::default()).unwrap().collect();
    let error = results[0].as_ref().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Data);
    assert_mentions(&error.to_string(), &["\"blank\""]);
    assert_eq!(results[1].as_ref().unwrap().times()[0].to_string(), "2024-01-02");
}

#[test]
fn training_reports_each_epoch_and_can_be_cancelled() {
    let (estimator, panel) = (estimator(5, 4).build().unwrap(), weekly_panel(3, 60));
    let mut epochs = Vec::new();
    let outcome = estimator.train_with(&panel, |event| {
        if let Event::EpochEnded { progress, loss, .. } = event {
            assert!(loss.is_finite() && progress.windows_per_second > 0.0);
            epochs.push((progress.epoch, progress.epochs, progress.updates));
        }
        if epochs.len() == 2 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(epochs, [(1, 4, 50), (2, 4, 100)]);
}

#[test]
fn bad_settings_are_errors_of_their_kind() {
    let kind = |error: deepar::Error| error.kind();
    assert_eq!(kind(Estimator::builder(0).build().unwrap_err()), ErrorKind::Config);
    assert_eq!(kind(Estimator::builder(3).lags(vec![0]).build().unwrap_err()), ErrorKind::Config);
    assert_eq!(
        kind(Trainer::builder().learning_rate(f64::NAN).build().unwrap_err()),
        ErrorKind::Config
    );
    assert_eq!(kind(Panel::new(Vec::new()).unwrap_err()), ErrorKind::Data);
    let huge = Estimator::builder(3).hidden_size(2048).num_layers(16).build().unwrap();
    assert_eq!(kind(huge.train(&weekly_panel(1, 30)).unwrap_err()), ErrorKind::Config);
}
