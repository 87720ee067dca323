//! Helpers that the unit tests share.

use std::sync::LazyLock;

use proptest::test_runner::{Config, RngSeed};

use crate::panel::Series;
use crate::time::Time;
use crate::view::{Calendar, Schema, View};

pub(crate) fn series(values: &[f64]) -> Series {
    Series::new("step".parse().unwrap(), Time::step(0), values.to_vec()).unwrap()
}

/// As of the series' end, for a model with no covariates.
pub(crate) fn view(series: &Series, horizon: usize) -> View<'_> {
    static SCHEMA: LazyLock<Schema> = LazyLock::new(|| Schema {
        history_length: 200,
        covariates: Vec::new(),
        calendar: Calendar::default(),
        is_blank_available: true,
    });
    View::new(&SCHEMA, series, series.values.len(), horizon)
}

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Every value is within `tolerance` times the largest expected magnitude. NaN fails.
#[track_caller]
pub(crate) fn assert_close(what: &str, actual: &[f32], expected: &[f32], tolerance: f32) {
    assert_eq!(actual.len(), expected.len(), "{what}: lengths");
    let allowed = tolerance * expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
    for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        let distance = (actual - expected).abs();
        assert!(
            distance <= allowed,
            "{what}[{index}]: {actual} is not within {allowed} of {expected}"
        );
    }
}

#[test]
#[should_panic(expected = "is not within")]
fn nan_fails_a_comparison() {
    assert_close("nan", &[1.0, f32::NAN], &[1.0, f32::NAN], 1.0);
}
