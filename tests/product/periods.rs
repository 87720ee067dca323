//! Periods, peaks, chances, hierarchies and lead times.

use std::collections::BTreeMap;

use deepar::{Forecast, Panel, PredictOptions, Reduce, Series};
use serde_json::json;

use crate::support::*;

/// Six stores in two regions, up to 2024-04-19, with a model for 45 days.
fn stores() -> Desk {
    let (desk, mut noise) = (Desk::new(), noise(5));
    let row = |index: usize| {
        let (store, step) = (index / 110, index % 110);
        let sales = 50.0 + 10.0 * store as f64 + (step % 7) as f64 + 3.0 * noise();
        format!("{},s{store},{},{sales:.0}\n", ["east", "west"][store % 2], day(step))
    };
    desk.write(
        "x.csv",
        format!("region,store,date,sales\n{}", (0..660).map(row).collect::<String>()),
    );
    let trainer = "[trainer]\nepochs = 2\nnum_batches_per_epoch = 3";
    desk.write(
        "x.toml",
        format!(
            "[data]\npath = 'x.csv'\nitem_id = 'store'\n[model]\nprediction_length = 45\n{trainer}"
        ),
    );
    desk.ok("train -c x.toml");
    desk
}

fn rows(csv: &str) -> Vec<Vec<&str>> {
    csv.lines().skip(1).map(|row| row.split(',').collect()).collect()
}

fn sum_where(csv: &str, column: usize, is_wanted: impl Fn(&[&str]) -> bool) -> f64 {
    rows(csv)
        .iter()
        .filter(|row| is_wanted(row))
        .map(|row| row[column].parse::<f64>().unwrap())
        .sum()
}

#[test]
fn a_month_holds_the_days_that_have_passed_and_an_unfinished_one_is_left_out() {
    let desk = stores();
    let (days, months) =
        (desk.ok("predict -c x.toml").stdout, desk.ok("predict -c x.toml --per MS"));
    assert_mentions(&months.stderr, &["note:", "2024-06-01", "left out"]);
    assert_eq!(rows(&months.stdout).len(), 12);
    for row in rows(&months.stdout) {
        let (store, month) = (row[0], &row[1][..7]);
        let expected = sum_where(&days, 2, |own| own[0] == store && own[1].starts_with(month))
            + sum_where(&desk.read("x.csv"), 3, |own| own[1] == store && own[2].starts_with(month));
        assert!((row[2].parse::<f64>().unwrap() - expected).abs() < 1e-6, "{row:?}");
    }
    let whole = desk.ok("predict -c x.toml --per horizon --group-by total").stdout;
    assert!(
        rows(&whole).len() == 1
            && (column(&whole, 2)[0] - sum_where(&days, 2, |_| true)).abs() < 1e-6
    );

    desk.write("holed.csv", desk.read("x.csv").replace("s0,2024-04-03,", "s0,2023-12-31,"));
    let holed = desk.ok("predict -c x.toml --per MS --data holed.csv");
    assert_mentions(&holed.stderr, &["warning: 1 series lack values", "s0"]);
    assert!((column(&holed.stdout, 2)[0] / column(&months.stdout, 2)[0] - 1.0).abs() < 0.015);
}

#[test]
fn a_periods_total_keeps_what_a_series_sold_before_it_ended_or_was_late() {
    let desk = stores();
    let april = |end: usize| {
        let is_kept =
            |row: &&str| !(end..110).any(|index| row.contains(&format!("s0,{}", day(index))));
        desk.write(
            "cut.csv",
            Vec::from_iter(desk.read("x.csv").lines().filter(is_kept)).join("\n"),
        );
        let found = desk.ok(
            "predict -c x.toml --data cut.csv --prediction-length 11 --per MS --hierarchy region",
        );
        let levels =
            ["series", "total"].map(|level| sum_where(&found.stdout, 4, |row| row[0] == level));
        assert!((levels[0] - levels[1]).abs() < 1e-6);
        (sum_where(&found.stdout, 4, |row| row[2] == "s0"), found.stderr)
    };
    let sold = sum_where(&desk.read("x.csv"), 3, |row| {
        row[1] == "s0" && ("2024-04-01".."2024-04-06").contains(&row[2])
    });
    assert_eq!(april(96).0, sold);
    let (late, said) = april(106);
    assert!(
        (late / april(110).0 - 1.0).abs() < 0.03 && said.contains("a season before"),
        "{late} {said}"
    );
}

#[test]
fn a_peak_and_its_chance_are_those_of_the_paths_of_the_total() {
    let desk = stores();
    desk.ok("predict -c x.toml --group-by total --prediction-length 9 --samples paths.csv");
    let asked = "--group-by total --prediction-length 9 --per W --reduce max --above 490,-1";
    let (peaks, paths) =
        (desk.ok(&format!("predict -c x.toml {asked}")).stdout, desk.read("paths.csv"));
    assert!(peaks.starts_with("group,date,mean,0.1,0.5,0.9,above_490,above_-1\ntotal,2024-04-15,"));
    let values = column(&paths, 3);
    let highest =
        Vec::from_iter(values.chunks(9).map(|path| path[2..].iter().copied().fold(0.0, f64::max)));
    let chance = highest.iter().filter(|&&peak| peak > 490.0).count() as f64 / 200.0;
    assert!((column(&peaks, 2)[1] - highest.iter().sum::<f64>() / 200.0).abs() < 1e-6);
    assert!(
        chance > 0.0
            && chance < 1.0
            && column(&peaks, 6)[1] == chance
            && column(&peaks, 7) == [1.0; 2],
        "{peaks}"
    );
}

#[test]
fn every_level_of_a_hierarchy_is_the_sum_of_the_same_paths() {
    let desk = stores();
    let all = desk.ok("predict -c x.toml --hierarchy region --per ME --samples paths.csv").stdout;
    assert!(
        all.starts_with("level,region,store,date,mean,0.1,0.5,0.9\nseries,east,s0,2024-04-30,")
    );
    assert_mentions(&all, &["\nregion,west,,2024-05-31,", "\ntotal,,,2024-05-31,"]);
    let (paths, mut sums) = (desk.read("paths.csv"), BTreeMap::<_, BTreeMap<_, f64>>::new());
    for row in rows(&paths) {
        *sums.entry((row[3], row[4])).or_default().entry(row[0]).or_default() +=
            row[5].parse::<f64>().unwrap();
    }
    for own in sums.values() {
        assert!(
            (own["total"] - own["region"]).abs() < 1e-6
                && (own["total"] - own["series"]).abs() < 1e-6
        );
    }
    let alone = desk.ok("predict -c x.toml --per ME").stdout;
    assert!(alone.lines().skip(1).all(|row| all.contains(row)), "a series' rows don't change");
}

#[test]
fn a_backtest_of_periods_and_levels_scores_as_its_file_does() {
    let desk = stores();
    let deciles = "--quantiles 0.1,0.2,0.3,0.4,0.5,0.6,0.7,0.8,0.9 --above 60";
    for asked in
        ["--per W --hierarchy region", "--per MS --reduce max", "--per horizon --reduce mean"]
    {
        let (common, windows) =
            (format!("-c x.toml --prediction-length 21 {asked} --json"), "--windows 2");
        let expected = desk.ok(&format!("backtest {common} {windows} {deciles} -o out.csv")).json();
        let found = desk.ok(&format!("score {common} --forecast out.csv")).json();
        for score in ["/points", "/metrics/wql", "/metrics/coverage80", "/by_level/1/metrics/mae"] {
            let [ours, theirs] = [&found, &expected]
                .map(|own| own.pointer(score).map_or(0.0, |own| own.as_f64().unwrap()));
            assert!((ours - theirs).abs() < 1e-9, "{asked}: {score} is {ours}, not {theirs}");
        }
        assert_eq!(expected["by_level"][1]["level"] == "region", asked.contains("region"));
    }
    desk.ok("backtest -c x.toml --per W -o weeks.csv");
    let saved = desk.read("weeks.csv").replace(',', ";").replace('.', ",").replace('\n', ";\r\n");
    desk.write("saved.csv", saved);
    let [clean, saved] = ["weeks", "saved"]
        .map(|name| desk.ok(&format!("score -c x.toml --per W --forecast {name}.csv")).stdout);
    assert_eq!(clean, saved);
    desk.refuses("score -c x.toml --forecast weeks.csv", &["holds periods"]);
}

#[test]
fn a_gap_leaves_the_first_steps_unscored() {
    let desk = stores();
    let backtest = |flags: &str| {
        desk.ok(&format!(
            "backtest -c x.toml --prediction-length 7 --windows 2 --json -o out.csv {flags}"
        ))
        .json()
    };
    let gapped = backtest("--gap 2");
    assert_eq!((&gapped["points"], &gapped["left_out"]["missing_points"]), (&json!(60), &json!(0)));
    let scored = desk.read("out.csv");
    assert!(
        rows(&scored).iter().enumerate().all(|(place, row)| row[3].is_empty() == (place % 7 < 2))
    );
    let mae = backtest("--gap 2 --per horizon")["metrics"]["mae"].as_f64().unwrap();
    let issued = desk
        .ok("score -c x.toml --prediction-length 7 --forecast out.csv --per horizon --json")
        .json();
    assert!((issued["metrics"]["mae"].as_f64().unwrap() - mae).abs() < 1e-9);
    let expected = sum_where(&scored, 3, |row| !row[3].is_empty());
    assert_eq!(column(&desk.read("out.csv"), 3).iter().sum::<f64>(), expected);
}

#[test]
fn what_has_no_meaning_is_refused_before_any_training() {
    let desk = stores();
    for (flags, reason) in [
        ("forecast --reduce max", "give per"),
        ("forecast --per D --reduce max --cumulative", "only their sums"),
        ("forecast --per h", "whole steps"),
        ("forecast --per YS", "finishes no period"),
        ("forecast --per fortnight", "horizon"),
        ("forecast --per D --reduce median", "\"sum\""),
        ("forecast --hierarchy region --group-by region", "leave out"),
        ("forecast --hierarchy region,region", "twice"),
        ("forecast --above 5,5", "each once"),
        ("backtest --gap 45", "none of the horizon"),
    ] {
        desk.refuses(&format!("{flags} -c x.toml"), &[reason]);
    }
}

#[test]
fn a_day_on_which_the_clocks_change_has_its_own_hours() {
    let series = Series::new(
        "h".parse().unwrap(),
        "2024-03-20T00:00".parse().unwrap(),
        vec![1.0; 10 * 24 + 6],
    );
    let panel = Panel::new(vec![series.unwrap().with_timezone("Europe/Berlin").unwrap()]).unwrap();
    let predictor = estimator(70, 1)
        .lower_bound(1.0)
        .upper_bound(1.0 + 1e-9)
        .build()
        .unwrap()
        .train(&panel)
        .unwrap();
    let options = PredictOptions::default().with_per("D".parse().unwrap()).with_reduce(Reduce::Sum);
    let forecast = predictor.predict(&panel, &options).unwrap().next().unwrap().unwrap();
    let restored: Forecast = serde_json::from_value(json!(forecast)).unwrap();
    for own in [forecast, restored] {
        assert_eq!(json!(own.times()), json!(["2024-03-30", "2024-03-31", "2024-04-01"]));
        assert_eq!(
            Vec::from_iter(own.mean().iter().map(|hours| hours.round())),
            [24.0, 23.0, 24.0]
        );
    }
}
