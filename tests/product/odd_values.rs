//! Neither one odd value, nor a new id, nor other units change what a series' history shows.

use deepar::{Panel, Series};

use crate::support::*;

const DAYS: usize = 200;

/// It is on promotion now and then, and on the fourth day to come.
fn item(id: &str, seed: u64, mut sales: impl FnMut(usize, f64, f64) -> f64) -> Series {
    let mut noise = noise(seed);
    let promotion = Vec::from_iter(
        (0..DAYS + 7).map(|t| f64::from(if t < DAYS { noise() > 1.0 } else { t == DAYS + 3 })),
    );
    let values = (0..DAYS).map(|t| sales(t, promotion[t], noise())).collect();
    daily(id, values).with_dynamic_real("promotion", promotion).unwrap()
}

/// The mean on the promotion to come, by a model of `all`.
fn promoted(all: Vec<Series>, one: Series) -> f64 {
    let predictor = estimator(7, 0).build().unwrap().train(&Panel::new(all).unwrap()).unwrap();
    forecasts(&predictor, &Panel::new(vec![one]).unwrap())[0].mean()[3]
}

fn lifted(id: &str, seed: u64, lift: f64) -> Series {
    item(id, seed, |_, promotion, noise| {
        50.0 * (1.0 + (lift - 1.0) * promotion) * (1.0 + 0.08 * noise)
    })
}

#[test]
fn a_series_under_a_new_id_has_its_own_lift_whether_it_is_more_or_less_than_the_others() {
    for (theirs, own) in [(1.5, 8.0), (10.0, 1.0)] {
        let all = (0..12).map(|seed| lifted(&format!("s{seed}"), seed, theirs)).collect();
        let ratio = promoted(all, lifted("new", 99, own)) / (50.0 * own);
        assert!((0.9..1.1).contains(&ratio), "{ratio}");
    }
}

#[test]
fn one_return_leaves_an_item_the_lift_that_all_others_show() {
    let mut flags = vec![0.0; DAYS + 7];
    flags[DAYS + 3] = 1.0;
    let mut noise = noise(1);
    let returned = daily(
        "returned",
        (0..DAYS).map(|t| if t == 60 { -1.0 } else { 50.0 + 4.0 * noise() }).collect(),
    );
    let returned = returned.with_dynamic_real("promotion", flags).unwrap();
    let all = (0..12).map(|seed| lifted(&format!("s{seed}"), seed, 4.0)).chain([returned.clone()]);
    let mean = promoted(all.collect(), returned);
    assert!((180.0..220.0).contains(&mean), "{mean}");
}

#[test]
fn a_signed_series_in_other_units_gets_its_effect_in_those() {
    let flow = |id: &str, seed, unit: f64| {
        item(id, seed, |_, delivery, noise| unit * (3.0 * delivery + 0.5 * noise))
    };
    let mean = promoted(
        (0..12).map(|seed| flow(&format!("s{seed}"), seed, 1000.0)).collect(),
        flow("new", 99, 1.0),
    );
    assert!((2.6..3.4).contains(&mean), "{mean}");
}

#[test]
fn a_peak_that_all_series_share_is_no_outlier_and_one_series_own_is() {
    let mut noise = noise(2);
    let peak = |index: usize, t: usize| t == 70 || (index, t) == (3, 45);
    let panel = panel_of(12, |index| {
        (0..90).map(|t| if peak(index, t) { 500.0 } else { 100.0 + 3.0 * noise() }).collect()
    });
    let predictor = estimator(7, 0).build().unwrap().train(&panel).unwrap();
    let warnings = predictor.check(&panel, &Default::default()).unwrap().join("\n");
    assert_mentions(&warnings, &["1 outlier(s)", "\"s3\" at 2024-02-15"]);
}

#[test]
fn a_months_working_days_count() {
    let working_days = |month: usize| {
        let first = jiff::civil::date(2015 + (month / 12) as i16, 1 + (month % 12) as i8, 1);
        let days = first.series(jiff::Span::new().days(1)).take(first.days_in_month() as usize);
        days.filter(|day| day.weekday().to_monday_one_offset() <= 5).count() as f64
    };
    let mut noise = noise(3);
    let values =
        (0..108).map(|month| 50.0 * working_days(month) * (1.0 + 0.005 * noise())).collect();
    let series = Series::new("MS".parse().unwrap(), "2015-01-01".parse().unwrap(), values).unwrap();
    let panel = Panel::new(vec![series]).unwrap();
    let forecast = &forecasts(&estimator(12, 0).build().unwrap().train(&panel).unwrap(), &panel)[0];
    for (month, mean) in (108..).zip(forecast.mean()) {
        assert!((mean / 50.0 - working_days(month)).abs() < 0.3, "{mean} in month {month}");
    }
}

#[test]
fn rare_sales_are_not_taken_for_an_effect_of_working_days() {
    let mut noise = noise(7);
    let part = |id: usize| {
        let values = (0..48).map(|_| f64::from(noise() > 1.3)).collect();
        Series::new("MS".parse().unwrap(), "2020-01-01".parse().unwrap(), values)
            .unwrap()
            .with_item_id(&format!("p{id}"))
    };
    let panel = Panel::new((0..60).map(part).collect()).unwrap();
    let all = forecasts(&estimator(6, 0).build().unwrap().train(&panel).unwrap(), &panel);
    let largest = all.iter().flat_map(|forecast| forecast.mean()).fold(0.0, f64::max);
    assert!(largest < 1.5, "{largest}");
}
