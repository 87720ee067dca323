//! Totals, backtests of them, scoring, tuning, explanations, and the nightly job.

use serde_json::{Value, json};

use crate::support::*;

const TRAINED: &str = "--set trainer.epochs=12";

/// Twelve stores in two regions. A day's weather moves all of them together.
fn chain() -> Desk {
    let (desk, mut noise) = (Desk::new(), noise(7));
    let weather: Vec<f64> = (0..400).map(|_| noise()).collect();
    let mut rows = "store,region,date,sales\n".to_owned();
    for store in 0..12 {
        for (index, common) in weather.iter().enumerate() {
            let sales = 100.0 + 5.0 * (index % 7) as f64 + 8.0 * common + 4.0 * noise();
            rows +=
                &format!("s{store},{},{},{sales:.2}\n", ["east", "west"][store % 2], day(index));
        }
    }
    desk.write("chain.csv", rows);
    desk.write(
        "x.toml",
        "[data]\npath = 'chain.csv'\nitem_id = 'store'\n[model]\nprediction_length = 7",
    );
    desk
}

/// Four shops whose promotions add 50, with a week of plans after the last sale.
fn promotions() -> Desk {
    let (desk, mut noise) = (Desk::new(), noise(3));
    let [mut history, mut plan] =
        ["shop,date,sales,promo,luck\n", "shop,date,promo,luck\n"].map(str::to_owned);
    for shop in 0..4 {
        for index in 0..307 {
            let (promo, luck) = (if index < 300 { noise() > 1.0 } else { index == 302 }, noise());
            let (sales, promo) = (100.0 + 50.0 * f64::from(promo) + 3.0 * noise(), u8::from(promo));
            match index {
                ..300 => {
                    history += &format!("p{shop},{},{sales:.2},{promo},{luck:.3}\n", day(index))
                }
                _ => plan += &format!("p{shop},{},{promo},{luck:.3}\n", day(index)),
            }
        }
    }
    desk.write("history.csv", history);
    desk.write("plan.csv", plan);
    let data = "path = 'history.csv'\ntarget = 'sales'\ndynamic_real = ['promo', 'luck']";
    desk.write("x.toml", format!("[data]\n{data}\n[model]\nprediction_length = 7"));
    desk
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn totals_add_up_and_their_intervals_hold() {
    let desk = chain();
    let backtest =
        format!("backtest -c x.toml --model model --windows 12 --group-by total --json {TRAINED}");
    let coverage = number(&desk.ok(&backtest).json()["metrics"]["coverage80"]);
    assert!((0.68..=0.92).contains(&coverage), "{coverage}");

    let single = desk.ok("predict -c x.toml").stdout;
    let regions = desk.ok("predict -c x.toml --group-by region --samples paths.csv").stdout;
    assert!(regions.starts_with("region,date,mean,0.1,0.5,0.9\neast,2025-02-04,"));
    let sum = |csv: &str, index| column(csv, index).iter().sum::<f64>();
    assert!((sum(&regions, 2) / sum(&single, 2) - 1.0).abs() < 1e-5);
    assert!((sum(&desk.read("paths.csv"), 3) / 200.0 / sum(&single, 2) - 1.0).abs() < 1e-5);
    // Twelve independent series would give a total 3.5 times as wide as one.
    let total = desk.ok("predict -c x.toml --group-by total").stdout;
    let width = |csv: &str| (sum(csv, 5) - sum(csv, 3)) / column(csv, 2).len() as f64;
    assert!(total.starts_with("group,date,") && width(&total) > 8.0 * width(&single));
    let running = desk.ok("predict -c x.toml --group-by total --cumulative").stdout;
    assert!((column(&running, 2)[6] / sum(&total, 2) - 1.0).abs() < 1e-5);

    desk.refuses("predict -c x.toml --group-by brand", &["\"brand\""]);
    desk.ok(&format!("train -c x.toml {BRIEFLY} --set trainer.epochs=1"));
    assert_mentions(
        &desk.ok("predict -c x.toml --group-by total -q").stderr,
        &["warning", "too narrow"],
    );
}

#[test]
fn a_backtest_scores_what_it_writes() {
    let desk = chain();
    let asked = "--windows 4 --refit 2 --cumulative --quantiles 0.5,0.95 -o scored.csv --json";
    let outcome = desk.ok(&format!("backtest -c x.toml {asked} {BRIEFLY}"));
    assert_eq!(outcome.stderr.matches("epoch 2/2").count(), 2);
    let (found, scored) = (outcome.json(), desk.read("scored.csv"));
    let [actual, mean, median, high] = [3, 4, 5, 6].map(|index| column(&scored, index));
    assert!(actual[6] > 600.0 && found["trained_points"] == 0);
    let average = |term: &dyn Fn(usize) -> f64| {
        (0..actual.len()).map(term).sum::<f64>() / actual.len() as f64
    };
    for (ours, expected) in [
        (&found["metrics"]["mae"], average(&|row| (median[row] - actual[row]).abs())),
        (&found["metrics"]["bias"], average(&|row| mean[row]) / average(&|row| actual[row]) - 1.0),
        (&found["metrics"]["below"]["0.95"], average(&|row| f64::from(actual[row] <= high[row]))),
    ] {
        assert!((number(ours) - expected).abs() < 1e-4, "{ours} {expected}");
    }
    let last = &found["by_window"][3];
    assert_eq!([&last["first"], &last["last"]], ["2025-01-28", "2025-02-03"]);
    assert!(number(&found["seasonal_quantiles"]["wql"]) < number(&found["seasonal_naive"]["wql"]));

    desk.write("sales.csv", sales_csv());
    let untrained = format!(
        "backtest --data sales.csv --prediction-length 5 {BRIEFLY} --set model.scaling=none"
    );
    assert_mentions(&desk.ok(&untrained).stdout, &["beats the model"]);
}

#[test]
fn an_issued_forecast_scores_as_its_backtest_did() {
    let desk = chain();
    let deciles = "--quantiles 0.1,0.2,0.3,0.4,0.5,0.6,0.7,0.8,0.9";
    let expected =
        desk.ok(&format!("backtest -c x.toml --model model {deciles} --json {BRIEFLY}")).json();
    let all = desk.read("chain.csv");
    let is_early = |row: &&str| {
        row.split(',').nth(2).is_some_and(|date| date == "date" || date < "2025-01-28")
    };
    desk.write("early.csv", all.lines().filter(is_early).collect::<Vec<_>>().join("\n"));
    for name in ["issued.csv", "issued.parquet"] {
        desk.ok(&format!(
            "predict --data early.csv {deciles} -o {name} --set output.provenance=true"
        ));
        let found = desk.ok(&format!("score --forecast {name} -c x.toml --json")).json();
        for score in ["wql", "mae", "bias", "coverage80"] {
            assert!(
                (number(&found["metrics"][score]) - number(&expected["metrics"][score])).abs()
                    < 1e-4
            );
        }
    }
    desk.ok("predict --data early.csv --quantiles 0.95 -o few.csv");
    let few = desk.ok("score --forecast few.csv -c x.toml --json").json()["metrics"].take();
    assert!(few.get("wql").is_none() && few["bias"].is_f64() && few["below"]["0.95"].is_f64());
    desk.refuses("score --forecast few.csv -c x.toml --data early.csv", &["few.csv"]);

    let model = desk.ok("inspect --model model --json").json();
    assert_eq!(model["provenance"]["last"], "2025-01-27");
    let issued = desk.read("issued.csv");
    assert!(issued.lines().next().unwrap().ends_with(",0.9,origin,model"));
    assert!(issued.ends_with(&format!(",2025-01-27,{}\n", model["id"].as_str().unwrap())));
}

#[test]
fn an_explanation_finds_the_lift_and_ignores_luck() {
    let desk = promotions();
    desk.ok("forecast -c x.toml --future plan.csv --explain why.csv --report page.html");
    let why = desk.read("why.csv");
    assert!(why.starts_with("shop,date,input,effect\n") && why.lines().count() == 1 + 2 * 4 * 7);
    for (row, effect) in why.lines().skip(1).zip(column(&why, 3)) {
        let expected = if row.contains(&format!("{},promo", day(302))) { 50.0 } else { 0.0 };
        assert!((effect - expected).abs() < if expected > 0.0 { 5.0 } else { 2.5 }, "{row}");
    }
    assert_mentions(&desk.read("page.html"), &["promo"]);

    let outcome = desk.ok("backtest -c x.toml --windows 6 --explain worth.csv --json");
    let (wql, worths) = (number(&outcome.json()["metrics"]["wql"]), desk.read("worth.csv"));
    let without = |input: &str| {
        worths.lines().find_map(|row| row.strip_prefix(input)).unwrap().parse::<f64>().unwrap()
    };
    assert!(
        without("promo,") > 2.0 * wql && (without("luck,") / wql - 1.0).abs() < 0.1,
        "{worths}"
    );
    assert_mentions(&outcome.stderr, &["note: the covariates"]);
    assert_eq!(outcome.json()["warnings"], json!([]));
}

#[test]
fn what_never_changes_within_a_series_explains_nothing() {
    let (desk, mut noise) = (Desk::new(), noise(4));
    let row = |index: usize| {
        let (area, step) = (100 * (1 + index / 90), index % 90);
        format!("s{area},{},{:.1},{area},k{}\n", day(step), area as f64 + noise(), area / 300)
    };
    desk.write(
        "x.csv",
        format!("store,date,sales,area,kind\n{}", (0..360).map(row).collect::<String>()),
    );
    let roles = "--set data.target=sales --set data.static_real=area --set data.static_cat=kind";
    desk.ok(&format!(
        "forecast --data x.csv --prediction-length 3 {roles} --explain why.csv {BRIEFLY}"
    ));
    assert_eq!(column(&desk.read("why.csv"), 3), [0.0; 24]);
}

#[test]
fn one_shops_missing_plan_stops_only_that_shop() {
    let desk = promotions();
    let trained = desk.ok(&format!("train -c x.toml -q {BRIEFLY}")).stdout;
    assert!(!trained.contains("memory") && !trained.contains("updates"), "{trained}");
    let whole = desk.ok("predict -c x.toml --future plan.csv").stdout;
    let without = |text: &str, start: &str| {
        text.split_inclusive('\n').filter(|row| !row.starts_with(start)).collect::<String>()
    };
    desk.write("holed.csv", without(&desk.read("plan.csv"), &format!("p1,{}", day(303))));
    desk.write("late.csv", without(&desk.read("history.csv"), &format!("p1,{}", day(299))));
    for inputs in ["--future holed.csv", "--future plan.csv --data late.csv"] {
        desk.refuses(&format!("predict -c x.toml {inputs}"), &["p1"]);
        let skipping = format!("predict -c x.toml {inputs} --on-error skip -o f.csv --json");
        desk.refuses(&format!("{skipping} --group-by total"), &["p1"]);
        let groups = desk.ok(&format!("{skipping} --group-by shop")).json();
        assert_eq!(
            (&groups["num_series"], &groups["failed"][0]["item_id"]),
            (&json!(3), &json!("p1"))
        );
        assert_mentions(&groups["warnings"].to_string(), &["skipped", "p1"]);
        let found = desk.ok(&skipping).json();
        assert_eq!(
            (found["failed"].as_array().unwrap().len(), &found["failed"][0]["item_id"]),
            (1, &json!("p1"))
        );
        assert_mentions(&found["warnings"].to_string(), &["skipped", "p1"]);
        assert_eq!(desk.read("f.csv"), without(&whole, "p1,"));
    }

    let rows: String =
        (300..307).map(|index| format!("{},{},0\n", day(index), index % 2)).collect();
    desk.write("calendar.csv", format!("date,promo,luck\n{rows}"));
    assert_eq!(
        desk.ok("predict -c x.toml --future calendar.csv").stdout.lines().count(),
        1 + 4 * 7
    );
}

#[test]
fn init_offers_a_column_as_known_ahead_only_if_it_is() {
    let desk = Desk::new();
    let row = |index: usize| {
        let (store, step) = (index / 60, index % 60);
        format!(
            "s{store},{},{},{},{},{}\n",
            day(step),
            20 + index % 9,
            100 + 50 * store,
            2 + index % 3,
            300 + index % 11
        )
    };
    desk.write(
        "x.csv",
        format!("store,date,sales,area,price,customers\n{}", (0..120).map(row).collect::<String>()),
    );
    let config = desk.ok("init --data x.csv --set data.target=sales -o -").stdout;
    let offers =
        ["static_real = [\"area\"]", "dynamic_real = [\"price\"]", "past_real = [\"customers\"]"];
    let taken = offers.iter().fold(config, |config, offer| {
        assert_mentions(&config, &[&format!("\n# {offer}")]);
        config.replace(&format!("# {offer}"), offer)
    });
    desk.write("x.toml", taken);
    desk.ok(&format!("backtest -c x.toml {BRIEFLY}"));
}

#[test]
fn tuning_repeats_itself_and_writes_a_config_that_scores_as_it_said() {
    let desk = promotions();
    let tune = format!("tune -c x.toml --trials 5 --windows 3 --json -o tuned/best.toml {BRIEFLY}");
    let (mut first, mut second) = (desk.ok(&tune).json(), desk.ok(&tune).json());
    assert_eq!(first["trials"].as_array().unwrap().len(), 5);
    assert_eq!(first["trials"].take(), second["trials"].take());
    let (best, default) = (number(&first["best"]["wql"]), number(&first["default"]["wql"]));
    assert!(first["best"]["settings"] == json!({}) || best < default - number(&first["noise"]));
    let score = |seed| {
        let backtest = format!("backtest -c tuned/best.toml --windows 3 --seed {seed} --json");
        number(&desk.ok(&backtest).json()["metrics"]["wql"])
    };
    assert!(((0..3).map(score).sum::<f64>() / 3.0 - best).abs() < 1e-9);
    desk.refuses("tune -c x.toml -o x.toml", &["the config"]);
}

#[cfg(unix)]
#[test]
fn an_interrupted_search_keeps_what_it_found() {
    use std::io::{BufRead, BufReader};

    let desk = promotions();
    let mut child =
        desk.command(&format!("tune -c x.toml --trials 1000 {BRIEFLY}")).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.starts_with("trial 2/")));
    signal(&child, "INT");
    assert_mentions(&lines.last().unwrap(), &["interrupted", "tuned.toml"]);
    assert_eq!(child.wait().unwrap().code(), Some(130));
    desk.ok("backtest -c tuned.toml");
}
