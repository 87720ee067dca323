//! What only the stand-in driver can show: traces, several GPUs, and every way to fail.

use std::io::{BufRead, BufReader};

use crate::support::*;
use crate::{SHORT, SMALL, assert_forecasts_agree};

type Settings<'a> = &'a [(&'a str, &'a str)];

fn run(desk: &Desk, settings: Settings, arguments: &str) -> Outcome {
    desk.command(arguments).envs(settings.iter().copied()).output().unwrap().into()
}

fn forecast(desk: &Desk, settings: Settings, flags: &str) -> Outcome {
    let outcome = run(desk, settings, &format!("forecast {SMALL} {SHORT} {flags}"));
    assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
    outcome
}

/// The driver's calls after the GPU's self-test, which is all that `devices` does with it.
fn trace(desk: &Desk, arguments: &str) -> Vec<String> {
    let traced = |arguments: &str| {
        assert_eq!(run(desk, &[("STAND_IN_TRACE", "trace")], arguments).status, Some(0));
        desk.read("trace").lines().map(str::to_owned).collect::<Vec<_>>()
    };
    let opening = traced("devices").len();
    traced(arguments).split_off(opening)
}

#[test]
#[ignore = "needs the stand-in driver"]
fn launches_are_few_parallel_and_independent_of_the_window() {
    let desk = Desk::with_sales();
    let train = |horizon: usize, updates: usize, more: &str| {
        let sizes = format!(
            "--prediction-length {horizon} --set model.context_length={horizon} --set trainer.num_batches_per_epoch={updates}"
        );
        trace(&desk, &format!("train --data sales.csv --set trainer.epochs=1 {sizes} {more}"))
    };
    let predict = || trace(&desk, "predict --data sales.csv --num-samples 8").len();
    let (short, short_rollout) = (train(2, 3, ""), predict());
    assert_eq!((train(12, 3, "").len(), predict()), (short.len(), short_rollout));

    let work: Vec<_> = short.iter().take_while(|line| !line.starts_with("read")).collect();
    assert_eq!(
        work.iter().filter(|line| line.contains("apply_update")).count(),
        3,
        "read back within an epoch"
    );
    assert!(work.len() <= 3 * 80, "{}", work.len());

    let threads = |more: &str| -> usize {
        let lines = train(2, 1, more);
        lines
            .iter()
            .find_map(|line| {
                line.strip_prefix("launch lstm_forward_1 threads=")?.split(' ').next()?.parse().ok()
            })
            .unwrap()
    };
    assert_eq!(
        ["", "--set trainer.batch_size=64", "--set model.hidden_size=80"].map(threads),
        [5120, 10_240, 10_240]
    );
}

#[test]
#[ignore = "needs the stand-in driver"]
fn each_obstacle_has_its_own_message_and_only_auto_falls_back() {
    let desk = Desk::with_sales();
    let driver = std::env::split_paths(&std::env::var("LD_LIBRARY_PATH").unwrap())
        .map(|folder| folder.join("libcuda.so.1"))
        .find(|path| path.exists());
    desk.write("driver-only/libcuda.so.1", std::fs::read(driver.unwrap()).unwrap());
    let cases: [(Settings, &[&str]); 8] = [
        (&[("LD_LIBRARY_PATH", "")], &["no NVIDIA driver", "install"]),
        (&[("STAND_IN_VERSION", "11040")], &["driver is too old", "11.4", "update"]),
        (&[("LD_LIBRARY_PATH", "driver-only")], &["cuBLAS", "LD_LIBRARY_PATH"]),
        (&[("STAND_IN_GPUS", "")], &["finds no GPU", "--gpus all"]),
        (&[("CUDA_VISIBLE_DEVICES", "")], &["CUDA_VISIBLE_DEVICES", "unset"]),
        (&[("STAND_IN_GPUS", "52:4000")], &["too old", "5.2", "newer GPU"]),
        (&[("STAND_IN_GPUS", "75:0")], &["out of memory", "free the GPU"]),
        (&[("STAND_IN_FAULT", "refuse-all")], &["both engines", "nvidia-smi"]),
    ];
    for (settings, parts) in cases {
        for ctx in ["gpu", "gpu:0"] {
            let refused = run(&desk, settings, &format!("train {SMALL} --ctx {ctx}"));
            assert_eq!(refused.status, Some(2), "{settings:?}: {}", refused.stderr);
            assert_mentions(&refused.stderr, parts);
        }
        let fallen_back = forecast(&desk, settings, "").stderr;
        assert_mentions(fallen_back.lines().next().unwrap(), &["device: cpu", parts[0]]);
    }
    desk.refuses(&format!("train {SMALL} --ctx gpu:1"), &["no GPU 1", "count from 0"]);
}

#[test]
#[ignore = "needs the stand-in driver"]
fn kernels_that_fail_or_disagree_give_way_to_the_reference_engine() {
    let desk = Desk::with_sales();
    let brief = "--set trainer.num_batches_per_epoch=1 --num-samples 8";
    let expected = forecast(&desk, &[], &format!("{brief} --ctx cpu")).stdout;
    for (fault, cause) in
        [("refuse-ours", "INVALID_PTX"), ("wrong-results", "disagrees with the CPU")]
    {
        let outcome = forecast(&desk, &[("STAND_IN_FAULT", fault)], brief);
        assert_mentions(
            &outcome.stderr,
            &["device: gpu:0 (Stand-in 0, reference engine)", "warning", cause],
        );
        assert_forecasts_agree(&outcome.stdout, &expected);
    }
}

#[test]
#[ignore = "needs the stand-in driver"]
fn short_memory_splits_the_work_with_the_same_result() {
    let (desk, small) = (Desk::with_sales(), [("STAND_IN_GPUS", "75:0.05")]);
    let split = forecast(&desk, &small, "--num-samples 1000");
    assert_mentions(&split.stderr, &["windows at a time", "1 series at a time"]);
    assert_forecasts_agree(
        &split.stdout,
        &forecast(&desk, &[], "--num-samples 1000 --ctx cpu").stdout,
    );
    let refused = run(&desk, &small, &format!("train {SMALL} --set model.context_length=500"));
    assert_eq!(refused.status, Some(2));
    assert_mentions(&refused.stderr, &["out of memory", "lower model.hidden_size"]);
}

#[test]
#[ignore = "needs the stand-in driver"]
fn a_failure_in_mid_epoch_is_an_error_that_keeps_the_old_model() {
    let desk = Desk::with_model();
    let before = desk.bytes("model/weights.safetensors");
    let failed = run(&desk, &[("STAND_IN_FAULT", "220")], &format!("train {SMALL} {SHORT}"));
    assert_eq!(failed.status, Some(1));
    assert_mentions(
        &failed.stderr,
        &["epoch 1/2", "error: GPU 0 failed (CUDA_ERROR_LAUNCH_FAILED"],
    );
    assert!(desk.bytes("model/weights.safetensors") == before);
}

#[test]
#[ignore = "needs the stand-in driver"]
fn auto_takes_the_freest_gpu_and_readings_follow_uuids() {
    let (desk, three) = (Desk::with_sales(), ("STAND_IN_GPUS", "75:1000,90:3000,80:2000"));
    assert_eq!(run(&desk, &[three], "devices --json").json()["selected"], "gpu:1");
    let reordered = run(&desk, &[three, ("CUDA_VISIBLE_DEVICES", "2,0")], "devices").stdout;
    assert_mentions(
        &reordered,
        &[
            "gpu:0     Stand-in 2, 0.0 GB used, 2.0 GB free, 5% busy, 41 C, 70 W, driver 580.00",
            "unusable  Stand-in 1",
            "selected  gpu:0",
        ],
    );
    assert_mentions(&forecast(&desk, &[], "").stderr, &["the CPU would have been", "mostly idle"]);

    let mut watching = desk.command("devices --watch --json").spawn().unwrap();
    for line in BufReader::new(watching.stdout.take().unwrap()).lines().take(2) {
        assert_eq!(
            serde_json::from_str::<serde_json::Value>(&line.unwrap()).unwrap()["gpus"][0]["utilisation"],
            3
        );
    }
    assert_eq!(watching.wait().unwrap().code(), Some(0));
}

#[test]
#[ignore = "needs the stand-in driver"]
fn two_gpus_share_the_work_and_agree_with_one() {
    let (desk, two) =
        (Desk::with_sales(), [("STAND_IN_GPUS", "75:1000,80:1000"), ("STAND_IN_TRACE", "trace")]);
    let expected = forecast(&desk, &[], "--ctx cpu").stdout;
    for ctx in ["gpu:0,1", "gpu:all"] {
        let shared = forecast(&desk, &two, &format!("--ctx {ctx}"));
        assert_mentions(&shared.stderr, &["device: gpu:0,1 "]);
        assert_forecasts_agree(&shared.stdout, &expected);
        // Six rows of 32 threads in training, and one series' 25 blocks in sampling.
        for work in ["lstm_backward_1 threads=192", "roll_out threads=800"] {
            assert_mentions(
                &desk.read("trace"),
                &[&format!("{work} gpu=0"), &format!("{work} gpu=1")],
            );
        }
    }
}
