//! What each release stored, from made-up data, and the forecasts that it then gave. Draws,
//! rounding and mended faults may differ, but nothing that a model learned may be lost.

use std::path::Path;

use crate::support::*;

/// Of the summed width of the 80% interval: for a stored model, and for a resumed run's medians.
const MODEL_TOLERANCE: f64 = 0.05;
const RESUMED_TOLERANCE: f64 = 0.25;
/// The second release's forecasts were drawn with this many paths, and the first's with the default.
const MANY_PATHS: &str = "--num-samples 20000";

fn copy_of(folder: &str) -> Desk {
    let (desk, folder) = (Desk::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join(folder));
    desk.copy(&folder, "");
    desk.copy(&folder.join("model"), "model");
    desk
}

/// Predicts, and holds each of `columns` to the release's forecast in the file `expected`.
#[track_caller]
fn assert_close(desk: &Desk, flags: &str, expected: &str, columns: &[&str], tolerance: f64) {
    let ours = desk.ok(&format!("predict --config config.toml {flags}")).stdout;
    let theirs = desk.read(expected);
    let header: Vec<&str> = theirs.lines().next().unwrap().split(',').collect();
    let place = |name: &str| header.iter().position(|other| *other == name).unwrap();
    let labels = |csv: &str| -> Vec<String> {
        csv.lines().map(|row| row.split(',').take(place("mean")).collect()).collect()
    };
    assert_eq!((ours.lines().next(), labels(&ours)), (theirs.lines().next(), labels(&theirs)));
    let distance = |one: Vec<f64>, other: Vec<f64>| -> f64 {
        one.iter().zip(other).map(|(one, other)| (one - other).abs()).sum()
    };
    let width = distance(column(&theirs, place("0.9")), column(&theirs, place("0.1")));
    for name in columns {
        let share = distance(column(&ours, place(name)), column(&theirs, place(name))) / width;
        assert!(share <= tolerance, "{name} is off by {share} in {}", desk.read("config.toml"));
    }
}

const ALL: [&str; 4] = ["mean", "0.1", "0.5", "0.9"];

#[test]
fn the_first_releases_models_give_its_forecasts() {
    let names = ["counts", "covariates", "mean_scaling", "student_t", "../models/v1"];
    for name in names {
        let desk = copy_of(&format!("tests/release-1/{name}"));
        assert_close(&desk, "", "forecast.csv", &ALL, MODEL_TOLERANCE);
    }
}

#[test]
fn the_second_releases_models_give_its_forecasts_and_totals() {
    for name in ["retail", "load", "counts", "totals"] {
        let desk = copy_of(&format!("tests/release-2/{name}"));
        assert_close(&desk, MANY_PATHS, "forecast.csv", &ALL, MODEL_TOLERANCE);
    }
    let flags = format!("{MANY_PATHS} --group-by region");
    assert_close(&copy_of("tests/release-2/totals"), &flags, "regions.csv", &ALL, MODEL_TOLERANCE);
}

#[test]
fn their_checkpoints_resume_to_nearly_the_same_medians() {
    let all = [
        ("release-1/interrupted", ""),
        ("models/v1", ""),
        ("release-2/interrupted", MANY_PATHS),
        ("models/v3", ""),
    ];
    for (folder, flags) in all {
        let desk = copy_of(&format!("tests/{folder}"));
        let resumed = desk.ok("train --config config.toml --resume");
        assert_mentions(&resumed.stderr, &["resuming after"]);
        assert_close(&desk, flags, "forecast.csv", &["0.5"], RESUMED_TOLERANCE);
    }
}

/// The stored model has every stage at work, so a change to any of them, or to the format, shows.
#[test]
fn a_model_of_todays_format_gives_its_forecast_and_is_written_back_as_it_was() {
    let desk = copy_of("tests/models/v3");
    // Instruction sets and devices round differently.
    assert_close(&desk, "", "forecast.csv", &ALL, 1e-3);
    let predictor = deepar::Predictor::load(desk.path("model"), deepar::Ctx::Cpu).unwrap();
    let stored = ["model/model.json", "model/weights.safetensors"].map(|name| desk.bytes(name));
    assert!(predictor.to_bytes().unwrap() == stored.into());
    let stages = desk.ok("inspect --model model --json").json()["stages"].to_string();
    assert_mentions(
        &stages,
        &["closures", "bounds", "are rounded", "effects", "outliers", "blanks", "calibration"],
    );
}
