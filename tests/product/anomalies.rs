//! `deepar anomalies`.

use crate::support::*;

/// Hourly load with heavy tails, whose last 1,000 steps the model hasn't seen. `spikes` are added to them.
fn desk(spikes: &[usize]) -> Desk {
    let (desk, mut noise, mut swing) = (Desk::new(), noise(11), 0.0);
    let row = |step: usize| {
        swing = 0.6 * swing + noise() * (0.3 * noise()).exp();
        let spike = if spikes.contains(&step.wrapping_sub(4000)) { 11.0 } else { 0.0 };
        let load =
            100.0 + 20.0 * (std::f64::consts::TAU * step as f64 / 24.0).sin() + swing + spike;
        format!("{}T{:02}:00,{load:.2}\n", day(step / 24), step % 24)
    };
    let rows = Vec::from_iter((0..5000).map(row));
    desk.write("early.csv", format!("time,load\n{}", rows[..4000].concat()));
    desk.write("all.csv", format!("time,load\n{}", rows.concat()));
    desk.ok("train --data early.csv --prediction-length 24 --set trainer.epochs=0");
    desk
}

fn flagged(csv: &str) -> Vec<usize> {
    csv.lines()
        .skip(1)
        .enumerate()
        .filter(|(_, row)| row.ends_with("true"))
        .map(|(step, _)| step)
        .collect()
}

#[test]
fn ordinary_steps_are_flagged_at_the_rate_and_the_columns_agree() {
    let desk = desk(&[]);
    let found = desk.ok(
        "anomalies --data all.csv --last 1000 --rate 0.02 -o out.csv --report page.html --json",
    );
    let table = desk.read("out.csv");
    assert!(table.starts_with("item_id,time,actual,0.5,low,high,tail,anomaly\n"));
    let ([actual, low, high, tail], steps) =
        ([2, 4, 5, 6].map(|index| column(&table, index)), flagged(&table));
    assert!(
        (10..=40).contains(&steps.len()) && found.json()["anomalies"] == steps.len(),
        "{steps:?}"
    );
    for step in 0..1000 {
        let is_outside = actual[step] < low[step] || actual[step] > high[step];
        assert_eq!([is_outside, tail[step] < 0.02], [steps.contains(&step); 2]);
    }
    assert_mentions(
        &desk.read("page.html"),
        &["Anomalies in load", &format!("{} of the last 1,000", steps.len())],
    );
    desk.refuses("anomalies --data all.csv --rate 5", &["0.01"]);
}

#[test]
fn an_anomaly_neither_hides_the_next_nor_comes_round_as_one() {
    let spikes = [700, 701, 703, 724, 900];
    let desk = desk(&spikes);
    let found = |last: usize| {
        let steps = flagged(
            &desk.ok(&format!("anomalies --data all.csv --last {last} --rate 0.001")).stdout,
        );
        Vec::from_iter(steps.into_iter().map(|step| step + 1000 - last))
    };
    assert_eq!(found(320), spikes);
    // A run that begins right after an anomaly knows of it.
    assert_eq!(found(299), spikes[1..]);
    assert!(found(99).is_empty());
}

#[test]
fn a_flat_series_is_no_anomaly_and_its_lasting_change_is_learned() {
    let desk = Desk::with_model();
    let row =
        |index: usize| format!("north,{},{}\n", day(index), if index < 60 { 10.1 } else { 50.3 });
    desk.write("flat.csv", format!("store,date,sales\n{}", (0..100).map(row).collect::<String>()));
    let steps = flagged(&desk.ok("anomalies --data flat.csv --last 99").stdout);
    assert!(steps[0] == 59 && steps[steps.len() - 1] < 59 + 16, "{steps:?}");
}
