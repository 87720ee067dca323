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
