//! The binary's CUDA path. These tests are ignored unless asked for, as `.ci/cuda` does: those here
//! run on any GPU or on the stand-in driver, and those in `faults` need the stand-in.

mod faults;
#[allow(dead_code, reason = "shared with the product's tests")]
#[path = "../product/support.rs"]
mod support;

use std::ops::ControlFlow;

use deepar::{Estimator, Event, Trainer};
use support::*;

const SMALL: &str = "--data sales.csv --prediction-length 3 --set model.hidden_size=8 \
    --set model.context_length=6 --set model.dropout_rate=0.1";
const SHORT: &str =
    "--set trainer.epochs=2 --set trainer.num_batches_per_epoch=10 --set trainer.batch_size=12";
/// Of each quantile and mean, after twenty updates.
const TOLERANCE: f64 = 1e-3;

#[track_caller]
fn assert_forecasts_agree(ours: &str, expected: &str) {
    assert!(ours.lines().count() == expected.lines().count() && ours.lines().count() > 1);
    for (ours, expected) in
        (2..6).flat_map(|index| column(ours, index).into_iter().zip(column(expected, index)))
    {
        assert!((ours - expected).abs() <= TOLERANCE * expected.abs(), "{ours} against {expected}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn training_and_predicting_agree_with_the_cpu_and_models_move_between_them() {
    let desk = Desk::with_sales();
    for model in [
        "--set data.static_cat=store --set trainer.validation_windows=1",
        "--set model.likelihood=student_t --set model.ensemble_size=2",
        "--set model.likelihood=negative_binomial --set model.dropout_rate=0",
        "--set model.hidden_size=65 --set model.ensemble_size=2 --set model.context_length=2",
    ] {
        let forecast = |ctx: &str| {
            desk.ok(&format!("forecast {SMALL} {SHORT} {model} --ctx {ctx} --model {ctx}"))
        };
        let (cpu, gpu) = (forecast("cpu"), forecast("gpu"));
        assert!(
            gpu.stderr.starts_with("device: gpu:") && !gpu.stderr.contains("warning"),
            "{}",
            gpu.stderr
        );
        assert_forecasts_agree(&gpu.stdout, &cpu.stdout);
        assert_forecasts_agree(
            &desk.ok("predict --data sales.csv --model gpu --ctx cpu").stdout,
            &gpu.stdout,
        );
        assert_forecasts_agree(
            &desk.ok("predict --data sales.csv --model cpu --ctx gpu").stdout,
            &cpu.stdout,
        );
    }
}

#[test]
#[ignore = "needs a GPU"]
fn the_pretrained_member_forecasts_as_on_the_cpu_beside_networks_of_another_size() {
    let desk = Desk::with_sales();
    // One epoch holds nothing out, so the members keep their prior weights.
    let flags = "--set model.combine=true --set trainer.epochs=1 --ctx cpu --json";
    let trained = desk.ok(&format!("train {SMALL} {SHORT} {flags}")).json();
    assert!(trained["members"][1]["weight"].as_f64().unwrap() > 0.3, "{trained}");
    let [cpu, gpu] = ["cpu", "gpu"]
        .map(|ctx| desk.ok(&format!("predict --data sales.csv --num-samples 30 --ctx {ctx}")));
    assert!(gpu.stderr.starts_with("device: gpu:") && !gpu.stderr.contains("warning"));
    assert_forecasts_agree(&gpu.stdout, &cpu.stdout);
}

#[test]
#[ignore = "needs a GPU"]
fn one_seed_gives_the_same_bytes_on_any_number_of_threads() {
    let desk = Desk::with_sales();
    let flags = "--set model.ensemble_size=3 --set data.static_cat=store --ctx gpu";
    let [first, second] = [1, 3].map(|threads| {
        let place = format!("--threads {threads} --model {threads}");
        let forecast = desk.ok(&format!("forecast {SMALL} {SHORT} {flags} {place}")).stdout;
        (forecast, desk.bytes(&format!("{threads}/weights.safetensors")))
    });
    assert!(first == second);
}

#[test]
#[ignore = "needs a GPU"]
fn a_checkpoint_moves_between_the_cpu_and_the_gpu() {
    let (desk, panel) = (Desk::new(), weekly_panel(2, 60));
    let estimator = |ctx: &str, folder: &str| {
        let trainer = Trainer::builder().epochs(2).num_batches_per_epoch(10).batch_size(12);
        let model = Estimator::builder(3).hidden_size(8).context_length(6).ensemble_size(2);
        model.trainer(trainer.ctx(ctx.parse().unwrap()).build().unwrap()).save_to(desk.path(folder))
    };
    let unbroken = estimator("cpu", "unbroken").build().unwrap().train(&panel).unwrap();
    let expected = paths(&forecasts(&unbroken, &panel)[0]);
    for (first, second) in [("cpu", "gpu"), ("gpu", "cpu")] {
        let stop = |event: &Event| match event {
            Event::EpochEnded { .. } => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        };
        assert!(estimator(first, first).build().unwrap().train_with(&panel, stop).is_err());
        let mut resumed_from = 0;
        let resumed = estimator(second, first).resume(true).build().unwrap();
        let predictor = resumed.train_with(&panel, |event| {
            if let Event::Resumed { updates, .. } = event {
                resumed_from = *updates;
            }
            ControlFlow::Continue(())
        });
        assert_eq!(resumed_from, 10);
        for (ours, expected) in
            paths(&forecasts(&predictor.unwrap(), &panel)[0]).iter().zip(&expected)
        {
            assert!((ours - expected).abs() <= TOLERANCE * expected, "{ours} against {expected}");
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn auto_takes_the_gpu_and_the_summary_shows_it_at_work() {
    let desk = Desk::with_sales();
    let devices = desk.ok("devices --json").json();
    assert!(
        devices["cuda_build"] == true && devices["selected"].as_str().unwrap().starts_with("gpu:")
    );
    assert!(devices["gpus"][0]["memory_free"].is_u64() && devices["gpus"][0]["driver"].is_string());

    let trained = desk.ok(&format!("train {SMALL} {SHORT} --json"));
    assert_mentions(&trained.stderr, &["left  GPU "]);
    assert_eq!(trained.json()["device"], devices["selected"]);
    for key in ["gpu_utilisation", "peak_device_memory", "peak_host_memory", "data_wait_share"] {
        assert!(trained.json()[key].is_number(), "{key}");
    }
    let timed = desk.ok("devices --benchmark 2x1 --json").json();
    assert_eq!(
        (&timed["benchmark"][0]["device"], &timed["benchmark"][1]["device"]),
        (&"cpu".into(), &"gpu:0".into())
    );
    assert!(timed["benchmark"][1]["rollout_seconds"].as_f64().unwrap() > 0.0);
}
