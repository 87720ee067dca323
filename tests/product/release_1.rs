//! What the first release stored, from made-up data, and the forecasts that it then gave.

use std::path::Path;

use crate::support::*;

fn copy_of(name: &str) -> Desk {
    let (desk, folder) =
        (Desk::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/release-1"));
    desk.copy(&folder.join(name), "");
    desk.copy(&folder.join(name).join("model"), "model");
    desk
}

/// Pairs of today's value and the release's, from these columns of the forecast.
fn beside_the_release(desk: &Desk, columns: std::ops::Range<usize>) -> Vec<(f64, f64)> {
    let (ours, theirs) =
        (desk.ok("predict --config config.toml").stdout, desk.read("forecast.csv"));
    let labels = |csv: &str| -> Vec<String> {
        csv.lines().map(|row| row.split(',').take(2).collect()).collect()
    };
    assert_eq!(labels(&ours), labels(&theirs));
    columns.flat_map(|index| column(&ours, index).into_iter().zip(column(&theirs, index))).collect()
}

#[test]
fn its_models_give_the_same_forecasts() {
    for name in ["counts", "covariates", "mean_scaling", "student_t"] {
        for (ours, theirs) in beside_the_release(&copy_of(name), 2..6) {
            let allowed = (1e-4 * theirs.abs()).max(1e-3);
            assert!((ours - theirs).abs() <= allowed, "{name}: {ours} against {theirs}");
        }
    }
}

#[test]
fn its_checkpoint_resumes_to_nearly_the_same_medians() {
    let desk = copy_of("interrupted");
    assert_mentions(&desk.ok("train --config config.toml --resume").stderr, &["resuming after"]);
    for (ours, theirs) in beside_the_release(&desk, 4..5) {
        assert!((ours - theirs).abs() <= 0.05 * theirs.abs(), "{ours} against {theirs}");
    }
}
