//! The commands, through the real binary.

use serde_json::json;

use crate::support::*;

const PREDICT: &str = "predict --model model --data sales.csv";

#[test]
fn train_names_the_device_first_and_logs_plain_lines() {
    let desk = Desk::with_sales();
    let outcome = desk
        .ok(&format!("train --data sales.csv --prediction-length 5 --ctx cpu --json {BRIEFLY}"));
    assert!(outcome.stderr.starts_with("device: cpu ("), "{}", outcome.stderr);
    assert_mentions(
        &outcome.stderr,
        &["2 series at frequency D", "epoch 2/2  loss ", "windows/s", " left"],
    );
    assert!(!outcome.stderr.contains(['\r', '\x1b']));
    let summary = outcome.json();
    assert_eq!((&summary["device"], &summary["updates"]), (&json!("cpu"), &json!(6)));
    assert_eq!(summary["loss"].as_array().unwrap().len(), 2);
    assert!(summary["seconds"]["load"].is_f64() && summary["seconds"]["train"].is_f64());
    assert!(summary["device_reason"].is_string() && summary.get("resumed_from").is_some());
    assert_eq!(desk.ok(&format!("{PREDICT} --quiet")).stderr, "");
}

#[test]
fn one_seed_gives_the_same_bytes_on_any_number_of_threads() {
    let desk = Desk::with_sales();
    let run = |name: &str, flags: &str| {
        let forecast = desk.ok(&format!(
            "forecast --data sales.csv --prediction-length 5 --model {name} --set trainer.batch_size=150 \
             --set model.dropout_rate=0.1 --ctx cpu {BRIEFLY} {flags}"
        ));
        (
            desk.bytes(&format!("{name}/weights.safetensors")),
            desk.read(&format!("{name}/model.json")),
            forecast.stdout,
        )
    };
    let one = run("one", "--threads 1");
    assert!(one == run("two", "--threads 2") && one == run("seven", "--threads 7"));
    assert_eq!(desk.ok("predict --model one --data sales.csv --ctx cpu").stdout, one.2);
    let other = run("other", "--seed 1");
    assert!(one.0 != other.0 && one.2 != other.2);
}

#[test]
fn a_forecast_has_the_inputs_own_columns_and_ordered_quantiles() {
    let desk = Desk::with_model();
    let forecast = desk.ok(&format!("{PREDICT} --quantiles 0.05,0.5,0.975")).stdout;
    let rows: Vec<&str> = forecast.lines().collect();
    assert_eq!((rows.len(), rows[0]), (11, "store,date,mean,0.05,0.5,0.975"));
    assert!(rows[1].starts_with("north,2024-03-01,") && rows[10].starts_with("007,2024-03-05,"));
    assert!((0..10).all(|row| [3, 4, 5].map(|index| column(&forecast, index)[row]).is_sorted()));

    let shorter =
        desk.ok(&format!("{PREDICT} --quantiles 0.05,0.5,0.975 --prediction-length 2")).stdout;
    assert_eq!(shorter.lines().collect::<Vec<_>>(), [0, 1, 2, 6, 7].map(|row| rows[row]));
}

#[test]
fn paths_and_running_totals_agree_with_the_summary() {
    let desk = Desk::with_model();
    let means =
        column(&desk.ok(&format!("{PREDICT} --num-samples 4 --samples paths.csv")).stdout, 2);
    let paths = desk.read("paths.csv");
    assert!(paths.starts_with("store,date,sample,value\nnorth,2024-03-01,0,"));
    let values = column(&paths, 3);
    assert_eq!(values.len(), 2 * 4 * 5);
    assert!((values[..20].iter().step_by(5).sum::<f64>() / 4.0 - means[0]).abs() < 1e-9);

    let totals = desk.ok(&format!("{PREDICT} --num-samples 4 --cumulative --quantiles 1")).stdout;
    let largest = values[..20].chunks(5).map(|path| path.iter().sum()).fold(0.0, f64::max);
    assert!((column(&totals, 3)[4] - largest).abs() < 1e-9);
}

#[test]
fn every_output_format_reads_back_the_same() {
    let desk = Desk::with_model();
    let read_back = |name: &str| {
        desk.ok(&format!("{PREDICT} --output deep/{name}"));
        desk.ok(&format!("inspect --data deep/{name} --set data.target=0.9 --json")).json()["series"].take()
    };
    let expected = read_back("f.csv");
    assert_eq!(expected[1]["item_id"], "007");
    assert_eq!((read_back("f.parquet"), read_back("f.jsonl")), (expected.clone(), expected));
}

#[test]
fn flags_beat_the_file_and_its_paths_are_relative_to_it() {
    let desk = Desk::with_sales();
    let config = "\u{feff}[data]\r\npath = \"../sales.csv\"\r\n[model]\r\nprediction_length = 3\r\n[trainer]\r\nepochs = 9\r\n";
    desk.write("etc/x.toml", config);
    let trained =
        desk.ok(&format!("train --config etc/x.toml --prediction-length 4 --json {BRIEFLY}"));
    assert_eq!(trained.json()["updates"], 6);
    assert_eq!(desk.ok("inspect --model etc/model --json").json()["prediction_length"], 4);
    assert_eq!(desk.ok("predict --config etc/x.toml").stdout.lines().count(), 1 + 2 * 3);
}

#[test]
fn wrong_settings_name_the_place_and_the_cure() {
    let desk = Desk::with_model();
    let train = "train --data sales.csv --prediction-length 5";
    desk.write("typo.toml", "[trainer]\nepoch = 3\n");
    desk.write("broken.toml", "[trainer]\nepochs = = 3\n");
    let cases: [(String, &[&str]); 16] = [
        ("train --config typo.toml".into(), &["typo.toml", "trainer.epoch\"", "trainer.epochs?"]),
        ("train --config broken.toml".into(), &["broken.toml", "line 2"]),
        ("train --config absent.toml".into(), &["absent.toml"]),
        ("train --data sales.csv".into(), &["--prediction-length"]),
        ("train --prediction-length 5".into(), &["--data"]),
        (format!("{train} --set model.epochs=3"), &["trainer.epochs?"]),
        (format!("{train} --set model.num_cells=3"), &["model.hidden_size?"]),
        (format!("{train} --set trainer.epochs=-1"), &["trainer.epochs is -1", "whole number"]),
        (format!("{train} --set model.scaling=max"), &["\"max\"", "\"standard\""]),
        (format!("{train} --set data.target=revenue"), &["sales.csv", "\"revenue\"", "\"sales\""]),
        (format!("{train} --ctx gpu:99"), &["gpu:99"]),
        (format!("{PREDICT} --quantiles 90"), &["90", "0.9"]),
        (format!("{PREDICT} --prediction-length 6"), &["6", "1 to 5"]),
        (format!("{PREDICT} --set model.hidden_size=9"), &["model.hidden_size is 9", "40"]),
        (format!("{PREDICT} --num-samples 999999999"), &["num_samples"]),
        ("predict --model nowhere --data sales.csv".into(), &["nowhere", "model.json"]),
    ];
    for (arguments, parts) in cases {
        desk.refuses(&arguments, parts);
    }
}

#[test]
fn prediction_reads_by_the_models_schema() {
    let desk = Desk::with_model();
    desk.write("renamed.csv", sales_csv().replace("sales", "units"));
    desk.refuses("predict --model model --data renamed.csv", &["\"sales\"", "\"units\""]);
    let renamed = desk.ok("predict --model model --data renamed.csv --set data.target=units");
    assert_eq!(renamed.stdout, desk.ok(PREDICT).stdout);

    let weeks: String = (0..9).map(|week| format!("a,{},1\n", day(7 * week))).collect();
    desk.write("weekly.csv", format!("store,date,sales\n{weeks}"));
    desk.refuses("predict --model model --data weekly.csv", &["frequency is W", "is D"]);
    desk.refuses(&format!("{PREDICT} --set data.freq=W"), &["\"W\"", "\"D\""]);
}

#[test]
fn a_series_with_no_value_is_named_and_the_rest_go_on() {
    let desk = Desk::with_model();
    desk.write("sales.csv", format!("{}ghost,2024-02-29,\n", sales_csv()));
    let outcome = desk.ok(&format!("{PREDICT} --quiet"));
    assert_mentions(&outcome.stderr, &["warning", "\"ghost\""]);
    assert_eq!(outcome.stdout.lines().count(), 11);
}

#[test]
fn outputs_are_checked_first_and_replace_nothing_else() {
    let desk = Desk::with_sales();
    desk.write("notes/mine.txt", "mine");
    let forecast = "forecast --data sales.csv --prediction-length 5";
    desk.refuses(&format!("{forecast} --model notes"), &["notes", "mine.txt"]);
    desk.refuses(&format!("{forecast} --output notes/../sales.csv"), &["the data"]);
    desk.refuses(&format!("{forecast} --output a.csv --samples a.csv"), &["the forecast"]);
    desk.refuses(&format!("{forecast} --output sales.csv/x.csv"), &["cannot write"]);
    desk.refuses(&format!("{forecast} --output x.xls"), &[".parquet"]);
    desk.refuses(&format!("{forecast} --json"), &["--output"]);
    assert_eq!((desk.read("notes/mine.txt"), desk.read("sales.csv")), ("mine".into(), sales_csv()));
}

#[test]
fn a_damaged_or_newer_model_is_refused() {
    let desk = Desk::with_model();
    let (json, weights) = (desk.read("model/model.json"), desk.bytes("model/weights.safetensors"));
    for (from, to, part) in [
        ("\"format_version\": 3", "\"format_version\": 99", "upgrade"),
        ("\"hidden_size\": 40", "\"hidden_size\": 2000", "damaged"),
        ("}", "", "damaged"),
        ("\"seed\": 0", "\"seed\": 1", "checksum"),
    ] {
        desk.write("model/model.json", json.replace(from, to));
        desk.refuses(PREDICT, &[part]);
    }
    desk.write("model/model.json", json.replace('\n', "\r\n"));
    desk.ok(PREDICT);
    desk.write("model/weights.safetensors", &weights[..weights.len() - 1]);
    desk.refuses(PREDICT, &["checksum"]);
}

#[test]
fn a_backtest_scores_what_evaluate_does_with_its_model() {
    let desk = Desk::with_sales();
    desk.write("x.toml", "[output]\nmodel = \"live\"\nforecast = \"live.csv\"\n");
    let backtest = desk.ok(&format!(
        "backtest --config x.toml --data sales.csv --prediction-length 5 --windows 2 --json \
         --model held --output rows.csv --scores scores.csv {BRIEFLY}"
    ));
    let evaluated = desk.ok("evaluate --model held --data sales.csv --windows 2 --json");
    assert_eq!(backtest.json()["metrics"], evaluated.json()["metrics"]);
    assert!(!backtest.stderr.contains("warning"), "{}", backtest.stderr);
    assert!(!desk.path("live").exists() && !desk.path("live.csv").exists());
    assert_eq!(backtest.json()["seasonal_naive"], evaluated.json()["seasonal_naive"]);
    for name in ["wql", "mase", "nd", "nrmse", "smape", "msis", "coverage80"] {
        assert!(backtest.json()["metrics"][name].is_f64(), "{name}");
    }
    let rows = desk.read("rows.csv");
    assert!(rows.starts_with(
        "store,date,origin,actual,mean,0.1,0.5,0.9\nnorth,2024-02-20,2024-02-19,56.0,"
    ));
    assert_eq!((rows.lines().count(), desk.read("scores.csv").lines().count()), (21, 1 + 2 + 5));
}

#[test]
fn init_writes_a_config_that_reads_the_file_the_same_way() {
    let desk = Desk::new();
    desk.write("in/sales.csv", sales_csv().replace(',', ";").replace("sales", "Umsatz \"netto\""));
    let printed = desk.ok("init --data in/sales.csv --set data.missing_values=-200").stdout;
    let inspect = |source: &str| desk.ok(&format!("inspect {source} --json")).json();
    assert_eq!(inspect("--config deepar.toml"), inspect("--data in/sales.csv"));
    desk.ok(&format!(
        "{} {BRIEFLY}",
        printed.lines().last().unwrap().strip_prefix("deepar").unwrap()
    ));
    assert!(desk.read("forecast.csv").starts_with("store,date,mean"));
    desk.refuses("init --data in/sales.csv", &["deepar.toml exists"]);
}

#[test]
fn an_id_never_becomes_a_formula() {
    let desk = Desk::with_model();
    desk.write("sales.csv", sales_csv().replace("north", "=1+1").replace("007", "-5"));
    let escaped = desk.ok(PREDICT);
    assert_mentions(&escaped.stdout, &["\n'=1+1,", "\n-5,"]);
    assert_mentions(&escaped.stderr, &["output.escape_formulas"]);
    assert_mentions(
        &desk.ok(&format!("{PREDICT} --set output.escape_formulas=false")).stdout,
        &["\n=1+1,"],
    );
}

#[test]
fn standard_input_is_read_and_a_closed_pipe_ends_quietly() {
    let desk = Desk::with_model();
    let file = std::fs::File::open(desk.path("sales.csv")).unwrap();
    let piped: Outcome =
        desk.command("predict --model model --data -").stdin(file).output().unwrap().into();
    assert_eq!(piped.stdout, desk.ok(PREDICT).stdout);

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let closed: Outcome =
        desk.command(&format!("{PREDICT} --quiet")).stdout(writer).output().unwrap().into();
    assert_eq!((closed.status, &*closed.stderr), (Some(0), ""));
}

#[test]
fn devices_says_what_would_be_taken_and_why() {
    let desk = Desk::new();
    let devices = desk.ok("devices --ctx cpu --threads 3 --json").json();
    assert_eq!((&devices["selected"], &devices["cpu"]["threads"]), (&json!("cpu"), &json!(3)));
    assert_eq!(devices["cuda_build"], cfg!(feature = "cuda"));
    assert!(devices["gpus"].is_array() && devices["reason"].is_string());
    if !cfg!(feature = "cuda") {
        desk.refuses("devices --ctx gpu", &["built without the cuda feature", "--features cuda"]);
    }
    assert_mentions(&desk.ok("completions bash").stdout, &["backtest", "--prediction-length"]);
}

#[cfg(not(feature = "mpi"))]
#[test]
fn a_build_without_mpi_refuses_to_be_one_of_several_ranks() {
    let desk = Desk::with_sales();
    let mut command = desk.command("train --data sales.csv --prediction-length 5");
    let refused = Outcome::from(command.env("OMPI_COMM_WORLD_SIZE", "2").output().unwrap());
    assert_eq!(refused.status, Some(2));
    assert_mentions(&refused.stderr, &["2 ranks", "--features mpi"]);
}
