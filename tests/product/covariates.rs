//! Covariates, future values and cold starts, through the real binary.

use std::fmt::Write;

use serde_json::json;

use crate::reading::{read, shown};
use crate::support::*;

const SKUS: usize = 12;
const HEADER: &str = "sku,date,sales,size,promo,sky\n";
const CONFIG: &str = "[data]\npath = \"history.csv\"\nstatic_cat = [\"size\", \"sku\"]\ndynamic_real = \"promo\"\n\
                      dynamic_cat = [\"sky\"]\n[model]\nprediction_length = 4\n";

/// The horizon has a promotion on its second day, and rain on its fourth.
fn future(skus: impl Iterator<Item = (String, &'static str)>) -> String {
    let rows = |(sku, size): (String, &str)| {
        (0..4)
            .map(move |step| {
                format!(
                    "{sku},{},,{size},{},{}\n",
                    day(120 + step),
                    u8::from(step == 1),
                    ["sun", "rain"][step / 3]
                )
            })
            .collect::<String>()
    };
    skus.map(rows).collect()
}

fn skus() -> impl Iterator<Item = (String, &'static str)> {
    (0..SKUS).map(|sku| (format!("p{sku}"), ["small", "large"][sku % 2]))
}

/// Small products sell 100 and large ones 5,000. A promotion adds half, and rain takes a third.
pub(crate) fn shop() -> Desk {
    let (desk, mut noise, mut rows) = (Desk::new(), noise(3), HEADER.to_owned());
    for (sku, size) in skus() {
        for index in 0..120 {
            let (promo, rain) = (noise() > 1.0, noise() > 0.7);
            let level = if size == "small" { 100.0 } else { 5000.0 } * (1.0 + 0.02 * noise());
            let sales = level * if promo { 1.5 } else { 1.0 } * if rain { 0.67 } else { 1.0 };
            writeln!(
                rows,
                "{sku},{},{sales:.1},{size},{promo},{}",
                day(index),
                ["sun", "rain"][usize::from(rain)]
            )
            .unwrap();
        }
    }
    desk.write("history.csv", rows);
    desk.write("future.csv", HEADER.to_owned() + &future(skus()));
    desk.write("x.toml", CONFIG);
    desk
}

#[test]
fn covariates_move_the_forecast_and_a_cold_start_gets_its_categorys_level() {
    let desk = shop();
    let launches = [("new small".to_owned(), "small"), ("new large".to_owned(), "large")];
    desk.write("future.csv", HEADER.to_owned() + &future(skus().chain(launches)));
    let outcome = desk.ok("forecast --config x.toml --future future.csv --set trainer.epochs=25");
    let medians = column(&outcome.stdout, 4);
    assert_eq!(medians.len(), (SKUS + 2) * 4);
    for (index, median) in medians.iter().enumerate() {
        let expected = [100.0, 5000.0][index / 4 % 2] * [1.0, 1.5, 1.0, 0.67][index % 4];
        let tolerance = if index < SKUS * 4 { 0.1 } else { 0.25 };
        assert!(
            (median / expected - 1.0).abs() < tolerance,
            "row {index}: {median} for {expected}"
        );
    }
    assert_mentions(&outcome.stdout, &[&format!("\nnew large,{},", day(120))]);
    assert_mentions(&outcome.stderr, &["\"new small\", \"new large\"", "from their categories"]);
}

#[test]
fn a_few_products_are_enough_to_learn_the_covariates_with_default_settings() {
    let desk = shop();
    for file in ["history.csv", "future.csv"] {
        let is_kept =
            |row: &&str| ["sku,", "p0,", "p1,", "p2,"].iter().any(|id| row.starts_with(id));
        desk.write(file, desk.read(file).lines().filter(is_kept).collect::<Vec<_>>().join("\n"));
    }
    let medians = column(&desk.ok("forecast --config x.toml --future future.csv").stdout, 4);
    assert_eq!(medians.len(), 12);
    for (index, median) in medians.iter().enumerate() {
        let expected = [100.0, 5000.0][index / 4 % 2] * [1.0, 1.5, 1.0, 0.67][index % 4];
        assert!((median / expected - 1.0).abs() < 0.05, "row {index}: {median} for {expected}");
    }
    desk.write("future.csv", desk.read("future.csv").replace("small,1,", "small,100,"));
    let outcome = desk.ok(&format!("forecast --config x.toml --future future.csv {BRIEFLY}"));
    assert_mentions(&outcome.stderr, &["\"promo\" is far outside", "\"p2\" at 2024-05-01 (100)"]);
}

#[test]
fn future_rows_in_the_data_equal_a_future_file() {
    let desk = shop();
    desk.write("both.csv", desk.read("history.csv") + &future(skus()));
    let apart = desk
        .ok(&format!("forecast --config x.toml --future future.csv --model model {BRIEFLY}"))
        .stdout;
    assert_eq!(
        desk.ok(&format!("forecast --config x.toml --data both.csv {BRIEFLY}")).stdout,
        apart
    );

    let cut =
        |row: &str| [0, 1, 4, 5].map(|cell| row.split(',').nth(cell).unwrap()).join(";") + "\n";
    desk.write("bare.csv", desk.read("future.csv").lines().map(cut).collect::<String>());
    assert_eq!(desk.ok("predict --config x.toml --future bare.csv").stdout, apart);
}

#[test]
fn missing_future_values_are_named_before_training() {
    let desk = shop();
    desk.refuses(
        "forecast --config x.toml",
        &["\"p0\"", "\"sky\"", "2024-04-30 to 2024-05-03", "--future"],
    );
    desk.write(
        "holed.csv",
        desk.read("future.csv").replace("p3,2024-05-01,,large,1,", "p3,2024-05-01,,large,,"),
    );
    let forecast = format!("forecast --config x.toml {BRIEFLY} --future");
    desk.refuses(
        &format!("{forecast} holed.csv"),
        &["\"p3\"", "\"promo\"", "2024-05-01", "data.fill"],
    );
    let filled = "--set data.fill.promo=1";
    assert_eq!(
        desk.ok(&format!("{forecast} holed.csv {filled}")).stdout,
        desk.ok(&format!("{forecast} future.csv {filled}")).stdout
    );
    desk.ok(&format!("{forecast} future.csv --model model"));

    desk.write("renamed.csv", desk.read("future.csv").replace("promo", "offer"));
    desk.refuses(
        "predict --config x.toml --future renamed.csv",
        &["renamed.csv", "\"promo\"", "\"offer\""],
    );
    desk.refuses(
        "predict --config x.toml --set data.dynamic_real=[]",
        &["data.dynamic_real", "promo"],
    );
}

#[test]
fn unseen_categories_and_known_futures_are_pointed_out() {
    let desk = shop();
    let backtest = desk.ok(&format!("backtest --config x.toml --model model {BRIEFLY}"));
    assert_mentions(&backtest.stderr, &["\"sky\", \"promo\" were treated as known"]);
    desk.write("future.csv", desk.read("future.csv").replace("rain", "hail"));
    assert_mentions(
        &desk.ok("predict --config x.toml --future future.csv").stderr,
        &["\"hail\"", "unknown"],
    );
    assert_mentions(
        &desk.ok("inspect --model model").stdout,
        &["model.lags = [1,2,", "\"age\"", "\"promo\""],
    );
}

#[test]
fn covariates_are_checked_and_counted_as_they_are_read() {
    let rows =
        "ds,y,price,region\n2024-01-01,1,5,a\n2024-01-02,2,,a\n2024-01-04,4,6,b\n2024-01-05,,7,a\n";
    let refusal = |settings| read(rows, settings).unwrap_err().to_string();
    assert_mentions(
        &refusal(json!({"static_cat": "region", "item_id": []})),
        &["row 4", "row 2", "data.dynamic_cat"],
    );
    assert_mentions(&refusal(json!({"dynamic_real": "region"})), &["row 2", "\"a\"", "\"region\""]);
    assert_mentions(
        &refusal(json!({"dynamic_real": "y", "target": "y"})),
        &["\"y\"", "known ahead"],
    );
    assert_mentions(&refusal(json!({"item_id": [], "fill": {"prize": 0}})), &["\"prize\""]);

    let panel = read(rows, json!({"dynamic_real": "price", "item_id": []})).unwrap();
    assert_eq!(shown(&panel), "D | y 2024-01-01: 1 2 NaN 4");
    assert_mentions(&panel.reading().warnings.join("\n"), &["\"price\" has 2 blank"]);
    assert_eq!(
        shown(&read(rows, json!({"item_id": []})).unwrap()),
        "D | y 2024-01-01: 1 2 NaN 4 NaN"
    );
}

#[test]
fn only_the_target_is_summed_and_zeros_stop_where_the_future_begins() {
    let desk = Desk::new();
    let history = |copies: usize| -> String {
        let row = |index: usize| {
            format!("{},{},{}\n", day(index), (2 + 2 * (index % 5)) / copies, index % 3)
                .repeat(copies)
        };
        format!(
            "ds,y,price\n{}{},,1\n{},,2\n",
            (0..40).map(row).collect::<String>(),
            day(40),
            day(41)
        )
    };
    let forecast = |copies| {
        desk.write("data.csv", history(copies));
        let settings = "--set data.dynamic_real=price --set data.duplicates=sum --set data.freq=D";
        desk.ok(&format!("forecast --data data.csv --prediction-length 2 {settings} {BRIEFLY}"))
            .stdout
    };
    assert_eq!(forecast(1), forecast(2));
    assert_mentions(&forecast(2), &[&format!("0.9\ny,{},", day(40))]);
}

#[test]
fn records_bring_their_covariates_under_either_name() {
    let desk = Desk::new();
    let record = |cat: usize| {
        let (target, feature): (Vec<_>, Vec<_>) =
            ((0..30).map(|day| day % 7 + cat).collect(), (0..33).map(|day| day % 2).collect());
        format!(
            "{}\n",
            json!({"start": "2024-01-01", "target": target, "cat": [cat], "dynamic_feat": [feature]})
        )
    };
    let records = record(0) + &record(1);
    desk.write("sagemaker.jsonl", &records);
    desk.write(
        "gluonts.jsonl",
        records.replace("dynamic_feat", "feat_dynamic_real").replace("cat", "feat_static_cat"),
    );
    let forecast =
        format!("forecast --data sagemaker.jsonl --set data.freq=D {BRIEFLY} --prediction-length");
    let expected = desk.ok(&format!("{forecast} 3 --model model")).stdout;
    assert_eq!(desk.ok("predict --data gluonts.jsonl").stdout, expected);
    let shown = desk.ok("inspect --model model").stdout;
    assert_mentions(&shown, &["trust in \"cat_0\"", "trust in \"dynamic_feat_0\""]);

    desk.refuses(
        &format!("{forecast} 4"),
        &["\"dynamic_feat_0\"", "2024-02-03", "data.dynamic_real"],
    );
    assert_mentions(
        &desk.ok(&format!("{forecast} 4 --set data.dynamic_real=[]")).stderr,
        &["unused columns: \"dynamic_feat\""],
    );
    desk.write("two.jsonl", records.replace("\"cat\":[1]", "\"cat\":[1,2]"));
    desk.refuses("predict --data two.jsonl", &["row 2", "cat is an array of 2"]);
}
