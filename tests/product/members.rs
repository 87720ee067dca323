//! The members that a model combines, and what it can do before any training.

use deepar::{EvaluateOptions, MemberName, Panel, Predictor, Series};

use crate::support::*;

fn weight(predictor: &Predictor, name: MemberName) -> f64 {
    predictor
        .members()
        .iter()
        .filter(|member| member.name == name)
        .map(|member| member.weight)
        .sum()
}

#[test]
fn with_no_epochs_a_model_has_effects_and_honest_intervals() {
    let mut noise = noise(5);
    let series = |id: usize| {
        let promotion = Vec::from_iter((0..250).map(|_| f64::from(noise() > 1.2)));
        let sales =
            |t: usize| (100 + 10 * (t % 7)) as f64 * (1.0 + promotion[t]) * (1.0 + 0.05 * noise());
        daily(&format!("s{id}"), (0..250).map(sales).collect())
            .with_dynamic_real("promotion", promotion)
            .unwrap()
    };
    let (panel, options) = (
        Panel::new((0..12).map(series).collect()).unwrap(),
        EvaluateOptions::default().with_windows(4),
    );
    let backtest = estimator(7, 0).build().unwrap().backtest(&panel, &options).unwrap();
    let (scores, model) = (backtest.evaluate().unwrap().overall.model, &backtest.models()[0]);
    // The noise alone gives 0.031.
    assert!(scores.wql.unwrap() < 0.038, "{scores:?}");
    assert!((0.7..0.9).contains(&scores.coverage80.unwrap()), "{scores:?}");
    assert_eq!(
        [MemberName::Network, MemberName::NoCovariates].map(|name| weight(model, name)),
        [0.0; 2]
    );
    assert!(model.trust()["promotion"] > 0.99);
}

#[test]
fn ten_dated_values_give_a_sensible_forecast() {
    let values = vec![102.0, 108.0, 111.0, 119.0, 123.0, 131.0, 134.0, 142.0, 146.0, 153.0];
    let series = Series::new("MS".parse().unwrap(), "2024-01-01".parse().unwrap(), values).unwrap();
    let panel = Panel::new(vec![series]).unwrap();
    let forecast =
        &forecasts(&deepar::Estimator::builder(3).build().unwrap().train(&panel).unwrap(), &panel)
            [0];
    let [low, median, high] = [0.1, 0.5, 0.9].map(|level| forecast.quantile(level).unwrap()[2]);
    assert!(
        (160.0..178.0).contains(&median) && low < 170.0 && high > 170.0 && high - low < 50.0,
        "{low} {median} {high}"
    );
}

#[test]
fn the_member_that_forecasts_later_data_best_gets_the_weight() {
    let (mut noise, periods) = (noise(6), [17, 23, 31, 38]);
    let runs = |index: usize, t: usize| t.is_multiple_of(periods[index]);
    let panel = panel_of(4, |index| {
        (0..600).map(|t| if runs(index, t) { 50.0 } else { 10.0 } + noise()).collect()
    });
    let predictor = estimator(40, 0).build().unwrap().train(&panel).unwrap();
    assert!(weight(&predictor, MemberName::Smoothing) > 0.8, "{:?}", predictor.members());
    for (index, forecast) in forecasts(&predictor, &panel).iter().enumerate() {
        let mut medians = (600..).zip(forecast.quantile(0.5).unwrap());
        assert!(medians.all(|(t, median)| (median > 40.0) == runs(index, t)), "{index}");
    }
}

/// A tank is filled at random, and then runs dry in six steps. Only the panel shows how.
fn tanks(steps: usize) -> Panel {
    let mut noise = noise(12);
    panel_of(40, |index| {
        let mut level: f64 = 0.0;
        let mut next = |t: usize| {
            let is_filled =
                if t + 8 < steps { level == 0.0 && noise() > 1.8 } else { t + 1 == steps };
            level = if is_filled { 60.0 } else { (level - 10.0).max(0.0) };
            level * (1.0 + index as f64)
        };
        (0..steps).map(&mut next).collect()
    })
}

#[test]
fn analogs_carry_a_shape_across_the_panel_and_keep_its_zeros_through_a_save_and_a_shorter_horizon()
{
    let (desk, panel) = (Desk::new(), tanks(400));
    let predictor = estimator(8, 0).build().unwrap().train(&panel).unwrap();
    assert!(weight(&predictor, MemberName::Analogs) > 0.6, "{:?}", predictor.members());
    let medians = |predictor: &Predictor, steps: usize| {
        let options = deepar::PredictOptions::default().with_prediction_length(steps);
        let first = predictor.predict(&panel, &options).unwrap().next().unwrap().unwrap();
        first.quantile(0.5).unwrap()
    };
    predictor.save(desk.path("model")).unwrap();
    let loaded = Predictor::load(desk.path("model"), deepar::Ctx::Cpu).unwrap();
    assert_eq!(medians(&loaded, 8), medians(&predictor, 8));
    for steps in [3, 8] {
        let truths = [50.0, 40.0, 30.0, 20.0, 10.0, 0.0, 0.0, 0.0];
        for (median, truth) in medians(&loaded, steps).into_iter().zip(truths) {
            assert!((median - truth).abs() <= 0.3 * truth, "{median} for {truth} of {steps} steps");
        }
    }
}

#[test]
fn a_few_horizons_of_one_series_give_no_analogs() {
    let has_analogs = |steps| {
        let predictor = estimator(7, 0).build().unwrap().train(&weekly_panel(1, steps)).unwrap();
        predictor.members().iter().any(|member| member.name == MemberName::Analogs)
    };
    assert_eq!([60, 200].map(has_analogs), [false, true]);
}

#[test]
fn the_settings_choose_the_members_and_the_start_and_the_summary_says_them() {
    let desk = Desk::with_sales();
    let train =
        |flags: &str| format!("train --data sales.csv --prediction-length 5 --json {flags}");
    let chosen = |flags: &str| {
        let summary = desk.ok(&train(flags)).json();
        assert_eq!(summary["members"], desk.ok("inspect --model model --json").json()["members"]);
        let members = summary["members"].as_array().unwrap();
        assert!(
            (members.iter().map(|one| one["weight"].as_f64().unwrap()).sum::<f64>() - 1.0).abs()
                < 1e-9
        );
        let names = members.iter().map(|one| &one["name"]).chain([&summary["start"]]);
        Vec::from_iter(names.map(|name| name.as_str().unwrap())).join(" ")
    };
    assert_eq!(chosen(""), "network pretrained smoothing analogs pretrained");
    assert_eq!(chosen("--set trainer.epochs=0"), "pretrained smoothing analogs pretrained");
    assert_eq!(
        chosen(&format!("--from model {BRIEFLY}")),
        "network pretrained smoothing analogs pretrained"
    );
    assert_eq!(chosen(BRIEFLY), "network pretrained");
    assert_eq!(chosen(&format!("{BRIEFLY} --set model.start=random")), "network random");
    let wide = format!("{BRIEFLY} --set model.hidden_size=16");
    assert_eq!(
        chosen(&format!("{wide} --set model.combine=true")),
        "network pretrained smoothing analogs random"
    );
    desk.refuses(
        &train(&format!("{wide} --set model.start=pretrained")),
        &["model.start", "40 units"],
    );
    desk.refuses(
        &train("--set trainer.epochs=0 --set model.combine=false"),
        &["nothing to forecast with"],
    );
}

#[test]
fn a_pretrained_start_forecasts_a_season_after_a_few_updates_and_a_random_one_does_not() {
    let (desk, mut noise) = (Desk::new(), noise(8));
    let row = |t: usize| {
        format!("{},{:.1}\n", day(t), [9.0, 7.0, 8.0, 9.0, 14.0, 20.0, 3.0][t % 7] + 0.3 * noise())
    };
    desk.write("sales.csv", format!("date,sales\n{}", (0..200).map(row).collect::<String>()));
    let [pretrained, random] = ["pretrained", "random"].map(|start| {
        let flags =
            format!("--prediction-length 7 --windows 3 {BRIEFLY} --set model.start={start} --json");
        desk.ok(&format!("backtest --data sales.csv {flags}")).json()["metrics"]["wql"]
            .as_f64()
            .unwrap()
    });
    assert!(pretrained < 0.1 && random > 2.0 * pretrained, "{pretrained} {random}");
}

#[test]
fn an_office_opens_at_eight_before_and_after_the_clocks_change() {
    // One change lies in the horizon, and the other two days before it.
    for (start, days) in [("2024-02-26T00:00", 32), ("2024-09-23T00:00", 36)] {
        let hourly = |values| {
            let series = Series::new("h".parse().unwrap(), start.parse().unwrap(), values).unwrap();
            series.with_timezone("Europe/Berlin").unwrap()
        };
        let is_open = |time: deepar::Time| ("08".."17").contains(&&time.to_string()[11..13]);
        let (clock, mut noise) = (hourly(vec![0.0; 24 * days]), noise(9));
        let load = |t| if is_open(clock.time_at(t)) { 100.0 } else { 20.0 } + noise();
        let panel = Panel::new(vec![hourly((0..24 * days).map(load).collect())]).unwrap();
        let forecast =
            &forecasts(&estimator(96, 0).build().unwrap().train(&panel).unwrap(), &panel)[0];
        for (time, median) in forecast.times().into_iter().zip(forecast.quantile(0.5).unwrap()) {
            assert_eq!(median > 60.0, is_open(time), "{median} at {time}");
        }
    }
}

#[test]
fn with_no_network_a_cold_start_gets_its_categorys_level() {
    let mut noise = noise(4);
    let item = |id: usize, values| {
        daily(&format!("s{id}"), values).with_static_cat("kind", ["small", "large"][id % 2])
    };
    let all = (0..8).map(|id| {
        item(id, (0..60).map(|_| [10.0, 100.0][id % 2] * (1.0 + 0.03 * noise())).collect())
    });
    let predictor =
        estimator(3, 0).build().unwrap().train(&Panel::new(all.collect()).unwrap()).unwrap();
    let forecast = &forecasts(&predictor, &Panel::new(vec![item(9, vec![f64::NAN])]).unwrap())[0];
    let [low, high] = [0.1, 0.9].map(|level| forecast.quantile(level).unwrap()[1]);
    assert!((80.0..97.0).contains(&low) && (103.0..125.0).contains(&high), "{low} {high}");
}

#[test]
fn a_refresh_is_not_weighed_or_calibrated_on_what_its_networks_have_seen() {
    let (panel, calibration) = (weekly_panel(3, 120), |model: &Predictor| model.stages().pop());
    let old = estimator(7, 3).combine(true).build().unwrap().train(&panel).unwrap();
    let refreshed = |panel| estimator(7, 2).start_from(&old).build().unwrap().train(panel).unwrap();
    let (later, same) = (weekly_panel(3, 200), refreshed(&panel));
    assert_eq!((same.members(), calibration(&same)), (old.members(), calibration(&old)));
    assert_ne!(refreshed(&later).members(), old.members());
}

#[test]
fn a_regions_total_keeps_its_width_among_more_series_than_are_measured() {
    let mut noise = noise(11);
    let shocks = [(); 3].map(|()| Vec::from_iter((0..140).map(|_| 10.0 * noise())));
    let store = |id: usize| {
        let values = shocks[id % 3].iter().map(|shock| 100.0 + shock + 10.0 * noise()).collect();
        daily(&format!("s{id}"), values).with_static_real("region", (id % 3) as f64).unwrap()
    };
    let all = Vec::from_iter((0..900).map(store));
    let options = deepar::PredictOptions::default().with_group_by(vec!["region".to_owned()]);
    // The shock that a region's stores share is nearly all of their total's noise, so its width is in
    // step with their number.
    let [measured, many] = [240, 900].map(|count| {
        let panel = Panel::new(all[..count].to_vec()).unwrap();
        let predictor = estimator(2, 0).build().unwrap().train(&panel).unwrap();
        let width = |total: deepar::Forecast| {
            total.quantile(0.9).unwrap()[1] - total.quantile(0.1).unwrap()[1]
        };
        predictor.predict(&panel, &options).unwrap().map(Result::unwrap).map(width).sum::<f64>()
            / count as f64
    });
    assert!((0.85..1.15).contains(&(many / measured)), "{many} {measured}");
    // That shock has a deviation of 10, and 80% of it lies within 1.28 of those either way.
    assert!((0.8..1.4).contains(&(many / 25.6)), "{many}");
}
