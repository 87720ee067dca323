//! The traits and builders that a service expects of the library's types.

use std::collections::HashSet;

use deepar::jiff::civil::{Date, DateTime, date};
use deepar::jiff::{Timestamp, ZonedDateTime};
use deepar::{
    Config, Estimator, EvaluateOptions, Evaluation, Forecast, Panel, PredictOptions, Series,
    Settings, Time, Trainer, WarningKind,
};
use serde_json::json;

use crate::support::*;

fn time(text: &str) -> Time {
    text.parse().unwrap()
}

#[test]
fn times_are_ordered_hashed_serialised_and_converted() {
    let (berlin, london) = (time("2024-03-01T09:30+01:00"), time("2024-03-01T09:00+00:00"));
    assert!(berlin < london && time("2024-03-01") < berlin && Time::step(2) < Time::step(10));
    assert_eq!(HashSet::from([berlin, london, berlin]).len(), 2);
    let (all, written) = (
        vec![berlin, time("2024-03-01"), Time::step(7)],
        json!(["2024-03-01T09:30:00+01:00", "2024-03-01", 7]),
    );
    assert_eq!(
        (json!(all), serde_json::from_value::<Vec<Time>>(written.clone()).unwrap()),
        (written, all)
    );

    let zoned: ZonedDateTime = "2024-03-01T09:30[Europe/Berlin]".parse().unwrap();
    assert_eq!((Time::from(&zoned), Time::from(date(2024, 3, 1))), (berlin, time("2024-03-01")));
    assert_eq!(Time::from(zoned.timestamp()), time("2024-03-01T08:30Z"));
    assert_eq!(Timestamp::try_from(berlin).unwrap(), zoned.timestamp());
    assert_eq!(DateTime::try_from(berlin).unwrap(), zoned.datetime());
    assert!(
        Date::try_from(berlin).unwrap() == zoned.date() && Date::try_from(Time::step(7)).is_err()
    );
}

#[test]
fn forecasts_and_scores_come_back_from_json_as_they_were() {
    // The first horizon holds a change of the clocks, and the second the end of a February.
    for (freq, start) in [("h", "2024-03-29T08:00"), ("ME", "2020-10-31")] {
        let series =
            Series::new(freq.parse().unwrap(), time(start), (0..40).map(f64::from).collect());
        let series = series.and_then(|series| series.with_timezone("Europe/Berlin")).unwrap();
        let panel = Panel::new(vec![series.with_item_id("a")]).unwrap();
        let predictor =
            estimator(4, 1).build().unwrap().train(&panel.without_last(6).unwrap()).unwrap();
        let options = PredictOptions::default().with_num_samples(9).with_seed(3);
        let forecast = predictor.predict(&panel, &options).unwrap().next().unwrap().unwrap();
        let mut written = json!(forecast);
        let read: Forecast = serde_json::from_value(written.clone()).unwrap();
        assert_eq!(
            (read.times(), read.origin(), read.item_id()),
            (forecast.times(), 40, forecast.item_id())
        );
        assert!(
            read.samples().len() == 9
                && read.quantile(0.3).unwrap() == forecast.quantile(0.3).unwrap()
        );
        written["times"][1] = written["times"][3].clone();
        assert!(serde_json::from_value::<Forecast>(written).is_err());

        let scores =
            predictor.evaluate(&panel, &EvaluateOptions::default().with_windows(2)).unwrap();
        let read: Evaluation = serde_json::from_value(json!(scores)).unwrap();
        assert_eq!((read.overall, read.windows[1].last), (scores.overall, panel.last_time()));
        assert_eq!(read.warnings[0].kind, WarningKind::Scores);
    }
}

#[test]
fn the_library_names_settings_and_the_command_line_its_flags() {
    let config = Config::new(Settings::default()).unwrap();
    let errors = [config.data_path().unwrap_err(), config.model().unwrap_err()];
    for (error, setting) in errors.iter().zip(["data.path", "model.prediction_length"]) {
        assert!(
            error.to_string().contains(setting) && !error.to_string().contains("--"),
            "{error}"
        );
    }
    Desk::new().refuses("train --data sales.csv", &["--prediction-length N"]);
}

#[test]
fn forecasts_are_handed_over_in_order_across_chunks_until_the_caller_stops() {
    let series = |index: u32| {
        let values = (0..30).map(|t| f64::from(10 * index + t % 7)).collect();
        let series = Series::new("D".parse().unwrap(), time("2024-01-01"), values).unwrap();
        series.with_item_id(&index.to_string())
    };
    let panel = Panel::new((0..11).map(series).collect()).unwrap();
    let trainer = Trainer::builder().epochs(0).threads(1).build().unwrap();
    let predictor = Estimator::builder(4).trainer(trainer).build().unwrap().train(&panel).unwrap();
    // So many paths leave room for three series in a chunk.
    let options = PredictOptions::default().with_num_samples(30_000);
    let expected = predictor.predict(&panel, &options).unwrap().map(|one| one.unwrap().mean());
    let expected = Vec::from_iter(expected);
    for most in [4, 11, 12] {
        let mut means = Vec::new();
        let outcome = predictor.predict_with(&panel, &options, |forecast| {
            means.push(forecast.mean());
            if means.len() == most {
                Err(Box::<dyn std::error::Error>::from("enough"))
            } else {
                Ok(())
            }
        });
        assert_eq!(means, expected[..most.min(11)]);
        assert_eq!(outcome.is_ok(), most > 11);
    }
}
