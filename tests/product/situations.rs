//! Planners' situations with a known right forecast, under the default settings.

use std::f64::consts::TAU;

use deepar::{
    Estimator, EstimatorBuilder, EvaluateOptions, Forecast, Outliers, Panel, PredictOptions,
    Predictor, Series,
};

use crate::support::*;

const WEEKDAYS: [f64; 7] = [0.8, 0.9, 0.9, 1.0, 1.2, 1.4, 0.8];

fn week(day: usize) -> f64 {
    WEEKDAYS[day % 7]
}

/// The truth over `0..len`, with 4% of noise.
fn noisy(seed: usize, len: usize, truth: impl Fn(usize) -> f64) -> Vec<f64> {
    let mut noise = noise(seed as u64);
    (0..len).map(|t| truth(t) * (1.0 + 0.04 * noise())).collect()
}

fn stepping(freq: &str, id: usize, values: Vec<f64>) -> Series {
    let series = Series::new(freq.parse().unwrap(), "2024-01-01".parse().unwrap(), values);
    series.unwrap().with_item_id(&format!("s{id}"))
}

fn panel(count: usize, series: impl FnMut(usize) -> Series) -> Panel {
    Panel::new((0..count).map(series).collect()).unwrap()
}

fn trained(builder: EstimatorBuilder, panel: &Panel) -> (Predictor, Vec<Forecast>) {
    let predictor = builder.build().unwrap().train(panel).unwrap();
    let all = forecasts(&predictor, panel);
    (predictor, all)
}

fn forecast(horizon: usize, panel: &Panel) -> Vec<Forecast> {
    trained(Estimator::builder(horizon), panel).1
}

fn warnings(predictor: &Predictor, panel: &Panel) -> String {
    predictor.check(panel, &PredictOptions::default()).unwrap().join("\n")
}

/// Every step's median is within `share` of the truth at its position.
#[track_caller]
fn assert_follows(forecast: &Forecast, share: f64, truth: impl Fn(usize) -> f64) {
    for (median, t) in forecast.quantile(0.5).unwrap().into_iter().zip(forecast.origin()..) {
        assert!((median - truth(t)).abs() <= share * truth(t), "{t}: {median} for {}", truth(t));
    }
}

fn mean_of(all: &[Forecast]) -> f64 {
    let means: Vec<f64> = all.iter().flat_map(Forecast::mean).collect();
    means.iter().sum::<f64>() / means.len() as f64
}

#[test]
fn blanks_at_the_end_do_not_bend_a_trend() {
    let truth = |id: usize, t: usize| 500.0 * (1.008 + 0.002 * id as f64).powi(t as i32);
    let mut noise = noise(1);
    let panel = panel(6, |id| {
        let value =
            |t| if t < 89 - id % 2 { truth(id, t) * (1.0 + 0.003 * noise()) } else { f64::NAN };
        stepping("MS", id, (0..90).map(value).collect())
    });
    for (id, forecast) in forecast(4, &panel).iter().enumerate() {
        assert_follows(forecast, 0.025, |t| truth(id, t));
    }
}

#[test]
fn a_price_cut_has_its_full_effect_whatever_the_price() {
    let share = |id: usize, t: usize| {
        if t >= 120 { 0.75 } else { [1.0, 0.9, 1.0, 1.1, 0.8][(t / 3 * (id + 2) + t / 11) % 5] }
    };
    let truth = |id: usize, t: usize| 200.0 * f64::powf(share(id, t), -1.5);
    let panel = panel(8, |id| {
        let prices = (0..124).map(|t| 3f64.powi(id as i32) * share(id, t)).collect();
        stepping("W", id, noisy(id, 120, |t| truth(id, t)))
            .with_dynamic_real("price", prices)
            .unwrap()
    });
    for (id, forecast) in forecast(4, &panel).iter().enumerate() {
        assert_follows(forecast, 0.08, |t| truth(id, t));
    }
}

#[test]
fn a_rare_promotion_has_its_full_effect_and_a_useless_covariate_none() {
    let is_on = |id: usize, t: usize| (t + 5 * id) % 41 == 38 && t < 200 || t == 202;
    let truth = |id: usize, t: usize| {
        40.0 * (1 + id) as f64 * week(t) * if is_on(id, t) { 3.0 } else { 1.0 }
    };
    let mut noise = noise(99);
    let panel = panel(4, |id| {
        let walk =
            std::iter::successors(Some(0.0), |level| Some(level + noise())).take(207).collect();
        let series = stepping("D", id, noisy(id, 200, |t| truth(id, t)));
        let promo = (0..207).map(|t| f64::from(is_on(id, t))).collect();
        series.with_dynamic_real("walk", walk).unwrap().with_dynamic_real("promo", promo).unwrap()
    });
    for (id, forecast) in forecast(7, &panel).iter().enumerate() {
        assert_follows(forecast, 0.08, |t| truth(id, t));
    }
}

#[test]
fn a_covariate_that_gives_the_answer_is_followed_below_zero_too() {
    let mut noise = noise(2);
    let walks: Vec<Vec<f64>> = (0..3)
        .map(|_| {
            std::iter::successors(Some(-1.0), |level| Some(level + noise())).take(207).collect()
        })
        .collect();
    let panel = panel(3, |id| {
        let values = walks[id][..200].iter().map(|x| 2.0 * x - 5.0).collect();
        stepping("D", id, values).with_dynamic_real("x", walks[id].clone()).unwrap()
    });
    for (forecast, walk) in forecast(7, &panel).iter().zip(&walks) {
        for (median, x) in forecast.quantile(0.5).unwrap().iter().zip(&walk[200..]) {
            assert!((median - (2.0 * x - 5.0)).abs() < 0.5, "{median} for x = {x}");
        }
    }
}

#[test]
fn a_past_only_covariate_leads_and_nothing_after_the_origin_is_read() {
    let visits = |id: usize| -> Vec<f64> {
        let mut noise = noise(10 + id as u64);
        (0..260).map(|_| 100.0 + 20.0 * noise()).collect()
    };
    let with_future = |later: f64| {
        panel(4, |id| {
            let mut known = visits(id)[5..255].to_vec();
            known[245..].iter_mut().for_each(|value| *value *= later);
            let moods: Vec<&str> =
                known.iter().map(|&value| if value > 100.0 { "busy" } else { "calm" }).collect();
            let series = stepping("D", id, visits(id)[..250].to_vec()).with_past_cat("mood", moods);
            series.with_past_real("visits", known).unwrap()
        })
    };
    let backtest = |panel: &Panel| {
        let predictor =
            Estimator::builder(5).build().unwrap().train(&panel.without_last(5).unwrap());
        let mut drawn = Vec::new();
        let keep = |forecast: &Forecast, _: &[f64]| {
            drawn.push(paths(forecast));
            deepar::Result::<()>::Ok(())
        };
        let scores =
            predictor.unwrap().evaluate_with(panel, &EvaluateOptions::default(), keep).unwrap();
        assert!(scores.overall.model.nd.unwrap() < 0.03 && scores.known_covariates.is_empty());
        drawn
    };
    assert_eq!(backtest(&with_future(1.0)), backtest(&with_future(-9.0)));
}

#[test]
fn month_ends_need_no_setting() {
    let truth = |t: usize| if day(t) == day(t).last_of_month() { 250.0 } else { 100.0 };
    let panel = panel(2, |id| stepping("D", id, noisy(id, 410, truth)));
    forecast(20, &panel).iter().for_each(|forecast| assert_follows(forecast, 0.08, truth));
}

#[test]
fn a_season_opens_on_time() {
    let truth = |t: usize| if (5..10).contains(&day(t).month()) { 100.0 } else { 0.0 };
    let panel = panel(3, |id| stepping("D", id, noisy(id, 1571, truth)));
    for forecast in forecast(25, &panel) {
        let medians = forecast.quantile(0.5).unwrap();
        assert_eq!(day(1571 + 11).to_string(), "2028-05-01");
        let first_week = medians[11..18].iter().sum::<f64>() / 700.0;
        assert!(medians[..8] == [0.0; 8] && (0.7..1.3).contains(&first_week), "{medians:?}");
    }
}

#[test]
fn a_typo_is_named_and_left_out_unless_it_is_to_be_kept() {
    let panel = panel(4, |id| {
        let mut values = noisy(id, 200, |t| 100.0 * week(t));
        values[[199, 195, 170, 20][id]] *= 30.0;
        stepping("D", id, values)
    });
    let (predictor, all) = trained(Estimator::builder(7), &panel);
    all.iter().for_each(|forecast| assert_follows(forecast, 0.08, |t| 100.0 * week(t)));
    assert_mentions(
        &warnings(&predictor, &panel),
        &["\"s0\" at 2024-07-18", "\"s1\" at 2024-07-14"],
    );
    let (predictor, all) = trained(estimator(7, 2).outliers(Outliers::Keep), &panel);
    assert!(warnings(&predictor, &panel).is_empty() && mean_of(&all[..2]) > 130.0);
}

#[test]
fn a_new_level_that_lasts_is_followed() {
    let truth = |id: usize, t: usize| 100.0 * week(t) * if id == 0 && t >= 279 { 1.8 } else { 1.0 };
    let panel = panel(5, |id| stepping("D", id, noisy(id, 300, |t| truth(id, t))));
    assert_follows(&forecast(14, &panel)[0], 0.13, |t| truth(0, t));
}

#[test]
fn a_flagged_shock_does_not_come_back_a_year_later() {
    let is_shut = |t: usize| (75..78).contains(&t);
    let usual = |id: usize, t: usize| 300.0 * (1.0 + 0.25 * (TAU * (t + id) as f64 / 12.0).cos());
    let panel = panel(8, |id| {
        let values = noisy(id, 84, |t| usual(id, t) * if is_shut(t) { 0.3 } else { 1.0 });
        let flags = (0..90).map(|t| f64::from(is_shut(t))).collect();
        stepping("MS", id, values).with_dynamic_real("lockdown", flags).unwrap()
    });
    for (id, forecast) in forecast(6, &panel).iter().enumerate() {
        assert_follows(forecast, 0.1, |t| usual(id, t));
    }
}

#[test]
fn closures_are_exactly_zero_and_do_not_lower_the_open_days() {
    let is_open = |id: usize, t: usize| match id {
        0 => !(190..200).contains(&t),
        1 => !(203..208).contains(&t),
        _ => t % 7 != 6,
    };
    let truth = |id: usize, t: usize| 150.0 * week(t) * f64::from(is_open(id, t));
    let panel = panel(4, |id| {
        let flags = (0..214).map(|t| is_open(id, t));
        stepping("D", id, noisy(id, 200, |t| truth(id, t))).with_available("open", flags)
    });
    let all = forecast(14, &panel);
    for (id, forecast) in all.iter().enumerate() {
        assert_follows(forecast, 0.1, |t| truth(id, t));
    }
    assert!(all[1].samples().all(|path| path[3..8] == [0.0; 5]));
}

#[test]
fn a_weekday_or_an_hour_that_never_has_a_value_is_named() {
    for (freq, season, named) in [("D", 7, "Sundays"), ("h", 24, "23:00")] {
        let values = noisy(0, 200, |t| if t % season == season - 1 { f64::NAN } else { 50.0 });
        let panel = Panel::new(vec![stepping(freq, 0, values)]).unwrap();
        let (predictor, _) = trained(estimator(season, 1), &panel);
        assert_mentions(&warnings(&predictor, &panel), &["\"s0\"", named, "data.gaps"]);
    }
}

#[test]
fn an_upper_bound_is_reached_and_never_passed() {
    let panel = panel(3, |id| {
        let values = noisy(id, 300, |t| 90.0 * week(t)).into_iter().map(|value| value.min(100.0));
        stepping("D", id, values.collect())
    });
    for forecast in trained(Estimator::builder(7).upper_bound(100.0), &panel).1 {
        assert_follows(&forecast, 0.06, |t| (90.0 * week(t)).min(100.0));
        assert_eq!(paths(&forecast).into_iter().fold(0.0, f64::max), 100.0);
    }
}

#[test]
fn series_that_are_mostly_zero_get_right_means_exact_zeros_and_whole_quantiles() {
    for is_whole in [true, false] {
        let mut noise = noise(3);
        let mut sale = || {
            let size = if noise() > 0.6 { (1.5 + 0.5 * noise()).exp() } else { 0.0 };
            if is_whole { size.round() } else { size }
        };
        let panel = panel(30, |id| stepping("D", id, (0..250).map(|_| sale()).collect()));
        let values = panel.series().iter().flat_map(Series::values);
        let all = forecast(10, &panel);
        let ratio = mean_of(&all) / (values.sum::<f64>() / 7500.0);
        assert!((0.85..1.15).contains(&ratio), "{ratio}");
        assert!(all.iter().all(|forecast| forecast.quantile(0.3).unwrap() == [0.0; 10]));
        let mut high = all.iter().flat_map(|forecast| forecast.quantile(0.93).unwrap());
        assert_eq!(high.all(|quantile| quantile.fract() == 0.0), is_whole);
    }
}

#[test]
fn bounds_go_by_series_and_a_negative_history_is_never_zero_in_silence() {
    let mut noise = noise(4);
    let mixed = panel(4, |id| {
        stepping(
            "D",
            id,
            (0..150).map(|_| if id == 0 { noise() - 3.0 } else { noise().abs() }).collect(),
        )
    });
    let lowest = |forecast: &Forecast| paths(forecast).into_iter().fold(f64::INFINITY, f64::min);
    let (_, all) = trained(estimator(5, 2), &mixed);
    assert!(mean_of(&all[..1]) < -2.0 && all[1..].iter().all(|forecast| lowest(forecast) == 0.0));

    let (predictor, _) = trained(estimator(5, 2), &weekly_panel(3, 100));
    assert!(mean_of(&forecasts(&predictor, &mixed)[..1]) < -2.0);
    let (predictor, all) = trained(estimator(5, 1).non_negative(true), &mixed);
    assert!(lowest(&all[0]) == 0.0);
    assert_mentions(&warnings(&predictor, &mixed), &["\"s0\" at 2024-05-29", "model.non_negative"]);
}

#[test]
fn a_cold_start_follows_its_categorys_season() {
    let truth =
        |id: usize, t: usize| 100.0 * (1.0 + [0.7, -0.7][id % 2] * (TAU * t as f64 / 52.18).cos());
    let panel = panel(14, |id| {
        let series = if id < 12 {
            stepping("W", id, noisy(id, 154, |t| truth(id, t)))
        } else {
            let start = day(7 * 154).to_string().parse().unwrap();
            Series::launch("W".parse().unwrap(), start).unwrap().with_item_id(&format!("s{id}"))
        };
        series.with_static_cat("kind", ["winter", "summer"][id % 2])
    });
    for (id, forecast) in forecast(6, &panel).iter().enumerate().skip(12) {
        assert_follows(forecast, 0.25, |t| truth(id, t + 153));
    }
}

#[test]
fn recent_history_gives_the_same_forecast_with_everything_on() {
    let part = |id: usize, first: usize| {
        let mut values = noisy(id, 900, |t| {
            if id == 1 && t > 300 { 0.0 } else { 80.0 * week(t) * (1.0 + f64::from(t % 11 == 0)) }
        });
        (values[895], values[880]) = (f64::NAN, 40.0 * values[880]);
        let start = day(first).to_string().parse().unwrap();
        let series = Series::new("D".parse().unwrap(), start, values[first..].to_vec()).unwrap();
        let promo = (first..907).map(|t| (10 * id + 1) as f64 * f64::from(t % 11 == 0)).collect();
        let series =
            series.with_item_id(&format!("s{id}")).with_dynamic_real("promo", promo).unwrap();
        let series = series.with_past_real("visits", noisy(9, 900, |_| 5.0)[first..].to_vec());
        series.unwrap().with_available("open", (first..907).map(|t| t % 30 != 2))
    };
    let whole = panel(3, |id| part(id, 0)).with_holidays("FR");
    let (predictor, all) = trained(estimator(7, 2).lags(vec![1, 2, 7, 14]), &whole);
    let recent = panel(3, |id| {
        let series = part(id, 900 - predictor.history_length());
        series.with_original_start(whole.first_time()).unwrap()
    });
    assert!(predictor.history_length() < 200);
    for (ours, theirs) in forecasts(&predictor, &recent).iter().zip(&all) {
        assert_eq!(paths(ours), paths(theirs));
    }
}

#[test]
fn young_titles_fade_as_the_older_ones_did() {
    let curve = |age: usize| 0.1 + f64::min((age + 1) as f64 / 4.0, 0.75f64.powi(age as i32 - 3));
    let title = |id: usize| {
        stepping("W", id, noisy(id, if id < 5 { 4 } else { 30 + id }, |age| 300.0 * curve(age)))
    };
    let all = forecast(6, &panel(40, title));
    let ratio = mean_of(&all[..5]) / (4..10).map(|age| 50.0 * curve(age)).sum::<f64>();
    assert!((0.8..1.25).contains(&ratio), "{ratio}");
}

#[test]
fn a_new_item_that_sells_only_on_promotion_gets_its_sales_then() {
    let is_on = |id: usize, t: usize| (t * t + id) % 11 == 5;
    let item = |id: usize, [off, on]: [f64; 2]| {
        let series = stepping("D", id, noisy(id, 300, |t| if is_on(id, t) { on } else { off }));
        series
            .with_dynamic_real("promo", (0..311).map(|t| f64::from(is_on(id, t))).collect())
            .unwrap()
    };
    let (predictor, _) = trained(Estimator::builder(11), &panel(6, |id| item(id, [50.0, 100.0])));
    let forecast = &forecasts(&predictor, &panel(1, |_| item(12, [0.0, 80.0])))[0];
    for (t, median) in (300..).zip(forecast.quantile(0.5).unwrap()) {
        assert!((median - 80.0 * f64::from(is_on(12, t))).abs() < 16.0, "{median} at {t}");
    }
}

#[test]
fn a_job_that_runs_every_night_at_some_time_has_a_fair_chance_of_running_again() {
    let runs = |t: usize| t % 96 == 6 + (t / 96 * 5 + t / 300) % 12;
    let panel = panel(1, |id| {
        stepping("15min", id, noisy(id, 96 * 30, |t| if runs(t) { 90.0 } else { 20.0 }))
    });
    let predictor = Estimator::builder(24).build().unwrap().train(&panel).unwrap();
    let peak = PredictOptions::default()
        .with_per(deepar::Period::Horizon)
        .with_reduce(deepar::Reduce::Max);
    let chance = predictor.predict(&panel, &peak).unwrap().next().unwrap().unwrap().above(50.0)[0];
    assert!(chance > 0.3, "{chance}");
}
