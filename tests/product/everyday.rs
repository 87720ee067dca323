//! Ordinary files and everyday steps that could give a wrong answer in silence.

use deepar::{DataConfig, EvaluateOptions, Panel, Series};
use serde_json::{Value, json};

use crate::support::*;

fn read(rows: impl Iterator<Item = String>, settings: Value) -> Panel {
    let desk = Desk::new();
    let path = desk.write("sales.csv", format!("item,date,sales\n{}", rows.collect::<String>()));
    Panel::read(path, &serde_json::from_value::<DataConfig>(settings).unwrap()).unwrap()
}

#[test]
fn small_counts_with_no_zero_have_left_their_zeros_out_and_other_gaps_are_unknown() {
    let mut noise = noise(3);
    let sold = Vec::from_iter((0..300).map(|_| (0.3 + noise()).round().max(0.0)));
    let rows = |more: f64| {
        let days = sold.iter().enumerate().filter(|(_, sold)| **sold > 0.0);
        days.map(move |(t, sold)| format!("tea,{},{}\n", day(t), sold + more))
    };
    let first = sold.iter().position(|&sold| sold > 0.0).unwrap();
    let panel = read(rows(0.0), json!({}));
    assert_eq!(panel.series()[0].values()[..200], sold[first..first + 200]);
    assert_mentions(&panel.reading().notes.join("\n"), &["counts as zero", "data.gaps"]);
    for panel in [read(rows(20.0), json!({})), read(rows(0.0), json!({"gaps": "missing"}))] {
        assert!(!panel.series()[0].values().contains(&0.0));
    }
}

#[test]
fn a_busy_series_with_no_last_rows_is_late_for_a_week_and_has_stopped_after_that() {
    let items = [("busy", 1, 60), ("late", 1, 56), ("slow", 5, 56), ("stopped", 1, 30)];
    let rows = items.into_iter().flat_map(|(id, every, end)| {
        (0..end).step_by(every).map(move |t| format!("{id},{},4\n", day(t)))
    });
    let panel = read(rows, json!({"gaps": "zero"}));
    let last = Vec::from_iter(panel.series().iter().map(|one| one.values()[59].to_string()));
    assert_eq!(last, ["4", "NaN", "0", "0"]);
    assert_mentions(&panel.reading().warnings.join("\n"), &["\"late\"", "data.end"]);
}

#[test]
fn an_unfinished_period_is_left_out_of_sums_and_one_that_ends_as_usual_is_kept() {
    let sums = |days: usize, freq: &str, is_open: fn(&usize) -> bool| {
        let rows = (0..days).filter(is_open).map(|t| format!("tea,{},1\n", day(t)));
        read(rows, json!({"freq": freq, "duplicates": "sum"})).series()[0].values().to_vec()
    };
    assert_eq!(sums(164, "MS", |_| true), [31.0, 29.0, 31.0, 30.0, 31.0]);
    assert_eq!(sums(182, "MS", |_| true), [31.0, 29.0, 31.0, 30.0, 31.0, 30.0]);
    assert_eq!(sums(40, "W-SUN", |t| t % 7 < 5), [5.0; 6]);
    assert_eq!(sums(39, "W-SUN", |t| t % 7 < 5), [5.0; 5]);
}

#[test]
fn blanks_at_the_end_of_every_series_are_said() {
    let row = |t| format!("tea,{},{}\n", day(t), if t < 20 { "5" } else { "" });
    let warnings = read((0..23).map(row), json!({})).reading().warnings.join("\n");
    assert_mentions(&warnings, &["ends in blanks", "data.end = \"observed\""]);
}

#[test]
fn closed_steps_are_not_scored() {
    let open = || (0..80).map(|t| t % 4 > 0);
    let values = open().map(|is_open| 50.0 * f64::from(is_open)).collect();
    let panel = Panel::new(vec![daily("shop", values).with_available("open", open())]).unwrap();
    let estimator = estimator(8, 1).build().unwrap();
    let backtest = estimator.backtest(&panel, &EvaluateOptions::default()).unwrap();
    assert_eq!(backtest.evaluate().unwrap().overall.points, 6);
}

#[test]
fn day_ahead_origins_keep_their_hour_over_both_clock_changes_and_see_no_later_value() {
    for start in ["2024-03-15T00:00", "2024-10-11T00:00"] {
        let values = (0..20 * 24).map(|hour| f64::from(hour % 24)).collect();
        let series = Series::new("h".parse().unwrap(), start.parse().unwrap(), values).unwrap();
        let panel = Panel::new(vec![series.with_timezone("Europe/Berlin").unwrap()]).unwrap();
        let options = EvaluateOptions::default().with_windows(7);
        let estimator = estimator(24, 1).build().unwrap();
        let evaluation = estimator.backtest(&panel, &options).unwrap().evaluate().unwrap();
        let times = Vec::from_iter(evaluation.windows.iter().map(|own| own.first.to_string()));
        assert!(times.iter().all(|time| time[11..16] == times[6][11..16]), "{times:?}");
        assert_ne!(times[0][16..], times[6][16..]);
        assert_eq!(evaluation.trained_points, 0);
    }
}

#[test]
fn events_that_are_given_later_add_to_the_past_and_a_list_that_has_run_out_is_said() {
    let desk = Desk::with_sales();
    let write = |name: &str, days: &[usize]| {
        let rows: String = days.iter().map(|&t| format!("Fair,{}\n", day(t))).collect();
        desk.write(name, format!("name,date\n{rows}"));
    };
    write("past.csv", &[50, 53, 56, 59]);
    write("coming.csv", &[62]);
    write("all.csv", &[50, 53, 56, 59, 62]);
    let train = "train --data sales.csv --prediction-length 5 --set data.events=past.csv";
    desk.ok(&format!("{train} {BRIEFLY}"));
    let predict = |flags: &str| desk.ok(&format!("predict --data sales.csv {flags}"));
    let [coming, all] =
        ["coming", "all"].map(|name| predict(&format!("--set data.events={name}.csv")));
    assert_eq!(coming.stdout, all.stdout);
    assert!(!all.stderr.contains("listed until"), "{}", all.stderr);
    assert_mentions(&predict("").stderr, &["the events are listed until 5 days before"]);
}

#[test]
fn a_forecast_whose_ids_are_under_model_is_scored() {
    let desk = Desk::new();
    let rows = |days| (0..days).map(|t| format!("van,{0},4\nestate,{0},9\n", day(t)));
    for (name, days) in [("past.csv", 40), ("all.csv", 43)] {
        desk.write(name, format!("model,date,sales\n{}", rows(days).collect::<String>()));
    }
    desk.ok(&format!("forecast --data past.csv --prediction-length 3 --output out.csv {BRIEFLY}"));
    let scores = desk.ok("score --forecast out.csv --data all.csv --json").json();
    assert!(scores["metrics"]["mae"].as_f64().unwrap() < 0.5, "{scores}");
}

#[test]
fn a_national_code_has_the_holidays_that_most_regions_keep() {
    // Easter Monday, which Scotland doesn't keep, and Midsummer Eve.
    for (code, start, name) in
        [("GB", "2024-01-02", "Easter Monday"), ("SE", "2024-03-23", "Midsummer Eve")]
    {
        let (desk, start) = (Desk::new(), start.parse::<jiff::civil::Date>().unwrap());
        let row = |t: i64| format!("{},{}\n", start + jiff::Span::new().days(t), 9 + t % 7);
        desk.write("sales.csv", format!("date,sales\n{}", (0..88).map(row).collect::<String>()));
        let flags = format!("--set data.holidays={code} --explain effects.csv {BRIEFLY}");
        desk.ok(&format!("forecast --data sales.csv --prediction-length 5 {flags}"));
        assert_mentions(&desk.read("effects.csv"), &[name]);
    }
}

#[test]
fn evaluate_scores_only_what_the_model_has_not_seen() {
    let desk = Desk::with_model();
    desk.refuses("evaluate --data sales.csv", &["was trained on all", "backtest"]);
    let later: String = (60..62).map(|t| format!("north,{0},58\n007,{0},38\n", day(t))).collect();
    desk.write("later.csv", sales_csv() + &later);
    let outcome = desk.ok("evaluate --data later.csv --output scored.csv");
    assert_mentions(&outcome.stderr, &["6 points aren't scored"]);
    assert_eq!(desk.read("scored.csv").lines().filter(|row| !row.contains(",,")).count(), 1 + 4);
}

#[test]
fn a_total_is_scored_only_on_the_days_that_all_its_series_have_reported() {
    let desk = Desk::new();
    for (name, ends) in [("past.csv", [40, 40, 9]), ("late.csv", [42, 45, 9])] {
        let rows =
            (0..3).flat_map(|id| (0..ends[id]).map(move |t| format!("s{id},{},100\n", day(t))));
        desk.write(name, format!("item,date,sales\n{}", rows.collect::<String>()));
    }
    desk.ok(&format!(
        "forecast --data past.csv --prediction-length 5 --group-by total -o out.csv {BRIEFLY}"
    ));
    let scores = desk.ok("score --forecast out.csv --data late.csv --group-by total --json").json();
    assert!(scores["metrics"]["bias"].as_f64().unwrap().abs() < 0.02, "{scores}");
}

#[test]
fn exports_with_times_as_plain_numbers_or_under_no_name_are_read() {
    let months = ["Jan", "Feb", "Mar", "Apr"].map(|month| format!("2023,{month},7\n")).concat();
    let files = [
        ("YYYYMM,Value\n202113,90\n202211,5\n202212,6\n202213,99\n202301,7\n", "2022-11-01 MS 3"),
        ("year,month,value\n2022,11,5\n2022,12,6\n2022,13,99\n2023,1,7\n", "2022-11-01 MS 3"),
        ("WeekEndingDate,value\n20230305,7\n20230219,5\n20230226,6\n", "2023-02-19 W-SUN 3"),
        (
            "Hour (YYYYMMDDHH),value\n2025053123,5\n2025060101,7\n2025060100,6\n",
            "2025-05-31T23:00:00 h 3",
        ),
        (&format!(",,value\n,,2020=100\n{months}"), "2023-01-01 MS 4"),
    ];
    for (text, expected) in files {
        let panel =
            Panel::read(Desk::new().write("export.csv", text), &DataConfig::default()).unwrap();
        let (series, freq) = (&panel.series()[0], panel.freq());
        assert_eq!(format!("{} {freq} {}", series.first_time(), series.values().len()), expected);
        assert_eq!(series.values().last(), Some(&7.0));
    }
}

/// The refusal comes before the model is opened, and with none to open no socket is either.
#[cfg(feature = "serve")]
#[test]
fn an_address_that_others_can_reach_needs_a_token_or_another_guard() {
    let desk = Desk::new();
    let complaint = |flags: &str, variables: &[(&str, &str)]| {
        let mut command = desk.command(&format!("serve --model absent {flags}"));
        Outcome::from(command.envs(variables.iter().copied()).output().unwrap()).stderr
    };
    assert_mentions(&complaint("--host 0.0.0.0", &[]), &["DEEPAR_TOKEN", "--no-token"]);
    assert_mentions(&complaint("", &[("DEEPAR_HOST", "::")]), &["DEEPAR_TOKEN", "--no-token"]);
    let guarded = [
        complaint("--host 127.0.0.1", &[]),
        complaint("--host 0.0.0.0 --no-token", &[]),
        complaint("--host 0.0.0.0", &[("DEEPAR_TOKEN", "secret")]),
        complaint("--host 0.0.0.0", &[("SAGEMAKER_BIND_TO_PORT", "8080")]),
    ];
    guarded.iter().for_each(|said| assert_mentions(said, &["holds no model.json"]));
}

#[test]
fn running_totals_are_scored_as_such_and_never_as_single_steps() {
    let desk = Desk::new();
    for (name, days) in [("past.csv", 40), ("all.csv", 45)] {
        let rows: String = (0..days).map(|t| format!("{},{}\n", day(t), 99 + t % 3)).collect();
        desk.write(name, format!("date,sales\n{rows}"));
    }
    desk.ok(&format!(
        "forecast --data past.csv --prediction-length 5 --cumulative -o out.csv {BRIEFLY}"
    ));
    desk.refuses("score --forecast out.csv --data all.csv", &["running totals", "--cumulative"]);
    let scores = desk.ok("score --forecast out.csv --data all.csv --cumulative --json").json();
    assert!(scores["metrics"]["bias"].as_f64().unwrap().abs() < 0.02, "{scores}");
}

#[test]
fn order_lines_that_are_summed_are_not_split_into_a_series_for_every_few() {
    let desk = Desk::new();
    let line =
        |n: usize| format!("{},shop {},item {},{}\n", day(n / 12 * 9), n % 6, n / 6 % 5, 1 + n % 4);
    desk.write(
        "lines.csv",
        format!("date,store,product,sales\n{}", (0..120).map(line).collect::<String>()),
    );
    let inspect = "inspect --data lines.csv --set data.freq=MS --set data.duplicates=sum --json";
    desk.refuses(inspect, &["30 series of 120 rows", "data.item_id"]);
    assert_eq!(desk.ok(&format!("{inspect} --set data.item_id=[]")).json()["num_series"], 1);
}
