//! Holidays, events and availability, through the real binary.

use jiff::ToSpan;
use jiff::civil::{Date, date};

use crate::support::*;

/// Two shops from 2020 up to the day before `end`, with 3% of noise. `cells` ends each row.
fn shops(
    end: Date,
    truth: impl Fn(&str, Date) -> f64,
    cells: impl Fn(&str) -> &'static str,
) -> Desk {
    let (desk, mut noise, mut rows) =
        (Desk::new(), noise(1), "shop,date,sales,country\n".to_owned());
    for shop in ["north", "south"] {
        for day in date(2020, 1, 1).series(1.day()).take_while(|&day| day < end) {
            let sales = truth(shop, day) * (1.0 + 0.03 * noise());
            rows += &format!("{shop},{day},{sales:.1},{}\n", cells(shop));
        }
    }
    desk.write("sales.csv", rows);
    desk
}

#[track_caller]
fn assert_medians(forecast: &str, truth: impl Fn(&str, Date) -> f64) {
    assert!(forecast.lines().count() > 2);
    for (row, median) in forecast.lines().skip(1).zip(column(forecast, 4)) {
        let cells: Vec<&str> = row.split(',').collect();
        let expected = truth(cells[0], cells[1].parse().unwrap());
        assert!((median - expected).abs() < 0.1 * expected + 3.0, "{row} for {expected}");
    }
}

const TRAIN: &str = "train --data sales.csv --set data.item_id=shop --prediction-length";

#[test]
fn easter_moves_and_each_series_has_its_own_countrys_holidays() {
    let easters =
        [(2020, 4, 12), (2021, 4, 4), (2022, 4, 17), (2023, 4, 9), (2024, 3, 31), (2025, 4, 20)];
    let truth = |shop: &str, day: Date| {
        let is_before_easter =
            |days: i64| easters.iter().any(|&(y, m, d)| day + days.days() == date(y, m, d));
        match shop {
            "north" if is_before_easter(3) || is_before_easter(4) => 200.0,
            "north" if is_before_easter(2) => 0.0,
            _ => 100.0,
        }
    };
    let desk = shops(date(2025, 3, 25), truth, |shop| if shop == "north" { "DE-BY" } else { "jp" });
    desk.ok(&format!("{TRAIN} 28 --set data.holidays=country"));
    assert_medians(&desk.ok("predict --data sales.csv").stdout, truth);
}

#[test]
fn christmas_is_learned_at_weekly_and_hourly_steps() {
    for (hours, first, steps, horizon) in
        [(168, date(2019, 1, 7), 309, 4), (1, date(2023, 11, 1), 10_032, 48)]
    {
        let time = |step: i64| first.at(0, 0, 0, 0) + (step * hours).hours();
        let truth = |step: i64| {
            let holds_christmas = (0..hours).any(|hour| {
                let time = time(step) + hour.hours();
                (time.month(), time.day()) == (12, 25)
            });
            if holds_christmas { 40.0 } else { 100.0 }
        };
        let (desk, mut noise, steps) = (Desk::new(), noise(2), steps + i64::from(hours == 1) * 24);
        let row = |step| format!("{},{:.1}\n", time(step), truth(step) * (1.0 + 0.03 * noise()));
        desk.write("load.csv", "ds,y\n".to_owned() + &(0..steps).map(row).collect::<String>());
        let flags =
            format!("--prediction-length {horizon} --set data.holidays=US --set trainer.epochs=4");
        let medians = column(&desk.ok(&format!("forecast --data load.csv {flags}")).stdout, 4);
        assert!((steps..steps + horizon).any(|step| truth(step) == 40.0));
        for (median, step) in medians.into_iter().zip(steps..) {
            assert!((median / truth(step) - 1.0).abs() < 0.15, "{}: {median}", time(step));
        }
    }
}

#[test]
fn a_model_keeps_its_events_and_a_later_file_replaces_them() {
    let fairs = |last: Date| [date(2020, 3, 5), date(2020, 5, 22), date(2020, 9, 1), last];
    let truth = |last: Date| {
        move |shop: &str, day: Date| {
            let is_after = |days: i64| fairs(last).contains(&(day - days.days()));
            100.0
                + if shop == "north" {
                    150.0 * f64::from(is_after(0)) - 40.0 * f64::from(is_after(1))
                } else {
                    0.0
                }
        }
    };
    let events = |last| {
        let rows =
            fairs(last).map(|day| format!("{};north;Town fair\r\n", day.strftime("%d.%m.%Y")));
        format!("Date;Shop;Name\r\n{}", rows.concat())
    };
    let (planned, moved) = (date(2020, 11, 3), date(2020, 11, 6));
    let desk = shops(date(2020, 11, 1), truth(planned), |_| "");
    let file = desk.write("events.csv", events(planned));
    desk.ok(&format!("{TRAIN} 8 --set data.events=events.csv"));
    std::fs::remove_file(file).unwrap();
    assert_medians(&desk.ok("predict --data sales.csv").stdout, truth(planned));

    let predict = "predict --data sales.csv --set data.events=events.csv";
    desk.write("events.csv", events(moved) + "30.11.2020;;Parade\r\n");
    let outcome = desk.ok(predict);
    assert_medians(&outcome.stdout, truth(moved));
    assert_mentions(&outcome.stderr, &["didn't see the events \"Parade\""]);
    assert!(!outcome.stderr.contains("events.csv:"), "{}", outcome.stderr);
    desk.write("events.csv", events(moved) + "30.11.2020;NORTH;town fair\r\n");
    assert_mentions(
        &desk.ok(predict).stderr,
        &["no series has shop \"NORTH\"", "\"town fair\" and \"Town fair\" are learned apart"],
    );
    desk.write("events.csv", events(moved) + "soon;;Parade\r\n");
    desk.refuses(predict, &["events.csv: row 6", "\"soon\""]);
    desk.write("events.csv", "what,date\nfair,2020-11-03\n");
    desk.refuses(predict, &["events.csv", "\"name\"", "\"what\""]);
}

#[test]
fn an_unknown_code_or_year_says_what_there_is() {
    let desk = shops(date(2020, 3, 1), |_, _| 9.0, |_| "Bavaria");
    desk.refuses(&format!("{TRAIN} 3 --set data.holidays=DE-XY"), &["\"DE-XY\"", "DE-BY, DE-HB"]);
    desk.refuses(&format!("{TRAIN} 3 --set data.holidays=country"), &["\"north\"", "FR, GA"]);
    desk.write("sales.csv", desk.read("sales.csv").replace("2020-", "1988-"));
    desk.refuses(&format!("{TRAIN} 3 --set data.holidays=DE"), &["1988", "1990 to 2050"]);
}

#[test]
fn availability_and_past_covariates_are_read_from_files() {
    let desk = Desk::new();
    let history: String =
        (0..60).map(|t| format!("{},{},{},yes\n", day(t), 20 + t % 7, t % 5)).collect();
    let forecast = |later: &str, flags: &str| {
        desk.write("sales.csv", format!("ds,y,visits,open\n{history}{later}"));
        format!(
            "forecast --data sales.csv --prediction-length 3 --set data.target=y --set data.past_real=visits {BRIEFLY} {flags}"
        )
    };
    let (later, available) = (format!("{},,,no\n", day(60)), "--set data.available=open");
    // Only a known covariate makes a row without a target the future.
    assert_mentions(&desk.ok(&forecast(&later, "")).stdout, &[&format!("0.9\ny,{},", day(61))]);
    let in_rows = desk.ok(&forecast(&later, available)).stdout;
    let means = column(&in_rows, 2);
    assert!(means[0] == 0.0 && means[1] > 10.0, "{in_rows}");
    desk.write("future.csv", format!("ds,open\n{},0\n", day(60)));
    assert_eq!(desk.ok(&forecast("", &format!("{available} --future future.csv"))).stdout, in_rows);
    desk.refuses(
        &forecast(&format!("{},5,1,2\n", day(60)), available),
        &["\"open\"", "2024-03-01", "0 and 1"],
    );
}

#[test]
fn chinas_working_weekends_are_working_days() {
    let worked = [
        (2020, [(1, 19), (4, 26), (5, 9), (6, 28), (9, 27), (10, 10)].as_slice()),
        (2021, &[(2, 7), (2, 20), (4, 25), (5, 8), (9, 18), (9, 26), (10, 9)]),
        (2022, &[(1, 29), (1, 30), (4, 2), (4, 24), (5, 7), (10, 8), (10, 9)]),
        (2023, &[(1, 28), (1, 29), (4, 23), (5, 6), (6, 25), (10, 7), (10, 8)]),
        (2024, &[(2, 4), (2, 18), (4, 7), (4, 28), (5, 11)]),
    ];
    let truth = |_: &str, day: Date| {
        let is_worked = worked
            .iter()
            .any(|(year, days)| *year == day.year() && days.contains(&(day.month(), day.day())));
        if day.weekday().to_monday_zero_offset() < 5 || is_worked { 100.0 } else { 50.0 }
    };
    let desk = shops(date(2024, 5, 8), truth, |_| "CN");
    desk.ok(&format!("{TRAIN} 7 --set data.holidays=CN"));
    assert_medians(&desk.ok("predict --data sales.csv").stdout, truth);
}

#[test]
fn inspect_says_which_weekdays_count_as_closed() {
    let desk = Desk::new();
    let rows = sales_csv();
    let is_kept = |row: &&str| {
        !(0..60).any(|index| index % 7 == 6 && row.starts_with(&format!("north,{}", day(index))))
    };
    desk.write("x.csv", Vec::from_iter(rows.lines().filter(is_kept)).join("\n"));
    assert_mentions(
        &desk.ok("inspect --data x.csv").stdout,
        &["1 series have no values on Sundays, which count as closed"],
    );
}
