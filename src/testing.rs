//! Helpers that the unit tests share.

use proptest::test_runner::{Config, RngSeed};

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
