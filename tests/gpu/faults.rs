//! What only the stand-in driver can show: traces, several GPUs, and every way to fail.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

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

/// The driver's calls after the self-tests, whose last read is of a loss after an update.
fn trace(desk: &Desk, arguments: &str) -> Vec<String> {
    let outcome = run(desk, &[("STAND_IN_TRACE", "trace")], arguments);
    assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
    let lines: Vec<_> = desk.read("trace").lines().map(str::to_owned).collect();
    let is_loss = |pair: &[String]| pair[0].contains("score_head") && pair[1].starts_with("read");
    lines[lines.windows(2).rposition(is_loss).unwrap() + 2..].to_vec()
}

/// All that a command makes, with those of the self-tests.
fn launches(desk: &Desk, arguments: &str) -> usize {
    trace(desk, arguments);
    desk.read("trace").lines().filter(|line| line.starts_with("launch")).count()
}

/// Puts the stand-in at `path`, as one of NVIDIA's libraries without the others.
fn install(desk: &Desk, path: &str) {
    let folders = std::env::var("LD_LIBRARY_PATH").unwrap();
    let mut drivers = std::env::split_paths(&folders).map(|folder| folder.join("libcuda.so.1"));
    std::fs::create_dir_all(desk.path(path).parent().unwrap()).unwrap();
    std::os::unix::fs::symlink(drivers.find(|path| path.exists()).unwrap(), desk.path(path))
        .unwrap();
}

#[test]
#[ignore = "needs the stand-in driver"]
fn launches_are_few_parallel_and_independent_of_the_window() {
    let desk = Desk::with_sales();
    let run = |command: &str, horizon: usize, updates: usize, more: &str| {
        let sizes = format!(
            "--prediction-length {horizon} --set model.context_length={horizon} --set trainer.num_batches_per_epoch={updates}"
        );
        trace(&desk, &format!("{command} --data sales.csv --set trainer.epochs=1 {sizes} {more}"))
    };
    let train = |horizon, updates, more: &str| run("train", horizon, updates, more);
    // With no folder there are no checkpoints, which the clock decides and which read weights back.
    let [short, long] = [2, 12].map(|horizon| run("forecast", horizon, 3, "--num-samples 8"));
    assert_eq!(long.len(), short.len());
    let [short_rollout, long_rollout] = [2, 12].map(|horizon| {
        train(horizon, 1, "");
        trace(&desk, "predict --data sales.csv --num-samples 8").len()
    });
    assert_eq!(long_rollout, short_rollout);

    let work: Vec<_> = short.iter().take_while(|line| !line.starts_with("read")).collect();
    assert_eq!(
        work.iter().filter(|line| line.contains("apply_update")).count(),
        3,
        "read back within an epoch"
    );
    let launches = work.iter().filter(|line| !line.starts_with("copy")).count();
    assert!(launches <= 3 * 12, "{launches}");

    let threads = |more: &str| -> usize {
        let lines = train(2, 1, more);
        lines
            .iter()
            .find_map(|line| {
                let (kernel, rest) = line.split_once(" threads=")?;
                kernel.contains("_forward_").then(|| rest.split(' ').next()?.parse().ok())?
            })
            .unwrap()
    };
    let cases = [
        ("", 5120),
        ("--set trainer.batch_size=64", 10_240),
        ("--set model.ensemble_size=3", 15_360),
        ("--set model.hidden_size=80", 10_240),
        // With four rows each, the blocks still cover the stand-in's 40 multiprocessors.
        ("--set model.hidden_size=80 --set trainer.batch_size=160", 12_800),
    ];
    assert_eq!(cases.map(|(more, _)| threads(more)), cases.map(|(_, expected)| expected));
}

#[test]
#[ignore = "needs the stand-in driver"]
fn uploads_overlap_the_round_before_and_each_context_is_opened_once() {
    let desk = Desk::with_sales();
    let sizes = "--set trainer.epochs=1 --set trainer.num_batches_per_epoch=8 --num-samples 8";
    let lines = trace(&desk, &format!("forecast {SMALL} {sizes}"));
    let training = lines.split(|line| line.starts_with("read")).next().unwrap();
    let uploads = training.windows(2).filter(|pair| pair[1].contains("gather_inputs"));
    let overlaps: Vec<bool> = uploads.map(|pair| pair[0].contains("overlaps=1")).collect();
    assert_eq!(overlaps, [false, true, true, true, true, true, true, true]);

    // Without NVML, contexts must be opened to see which GPU has the most memory.
    install(&desk, "driver/libcuda.so.1");
    let two = [("STAND_IN_GPUS", "75:1000,75:2000"), ("STAND_IN_TRACE", "trace")];
    for (more, opened) in [(None, 1), (Some(("LD_LIBRARY_PATH", "driver")), 2)] {
        forecast(&desk, &Vec::from_iter(two.into_iter().chain(more)), "");
        let trace = desk.read("trace");
        assert_eq!(trace.lines().filter(|line| line.starts_with("open")).count(), opened);
    }
}

#[test]
#[ignore = "needs the stand-in driver"]
fn a_forecast_in_chunks_agrees_with_the_cpu_and_copies_only_the_rows_in_use() {
    let desk = Desk::new();
    let row = |index: usize| format!("s{},{},{}\n", index / 20, day(index % 20), 50 + index % 7);
    desk.write("sales.csv", format!("store,date,sales\n{}", (0..100).map(row).collect::<String>()));
    desk.ok(&format!("train {SMALL} {BRIEFLY} --set model.hidden_size=2 --set model.num_layers=1"));
    // Two series fill a chunk.
    let predict = "predict --data sales.csv --num-samples 300000";
    let lines = trace(&desk, &format!("{predict} --output gpu.csv"));
    assert_forecasts_agree(&desk.read("gpu.csv"), &desk.ok(&format!("{predict} --ctx cpu")).stdout);
    let uploads = lines.windows(2).filter(|pair| pair[1].contains("gather_inputs"));
    let bytes = |pair: &[String]| pair[0].split([' ', '=']).nth(2).unwrap().parse().unwrap();
    let bytes: Vec<usize> = uploads.map(bytes).collect();
    assert!(bytes.len() == 3 && bytes[0] == bytes[1] && bytes[2] < bytes[0] * 6 / 10, "{bytes:?}");
}

#[test]
#[ignore = "needs the stand-in driver"]
fn the_driver_is_enough_from_cuda_12_on_and_wide_networks_find_cublas_in_an_environment() {
    let desk = Desk::with_sales();
    install(&desk, "driver/libcuda.so.1");
    let (driver, old) = (("LD_LIBRARY_PATH", "driver"), ("STAND_IN_VERSION", "12000"));
    let brief = "--set trainer.num_batches_per_epoch=1 --num-samples 8";
    for gpus in ["75:4000", "87:4000", "90:4000", "120:4000"] {
        forecast(&desk, &[driver, old, ("STAND_IN_GPUS", gpus)], &format!("{brief} --ctx gpu"));
    }
    // A GPU with no machine code of its own takes the PTX.
    forecast(&desk, &[driver, ("STAND_IN_GPUS", "130:4000")], &format!("{brief} --ctx gpu"));

    let wide = format!("{brief} --set model.hidden_size=65");
    let fallen_back = forecast(&desk, &[driver], &wide).stderr;
    assert_mentions(fallen_back.lines().next().unwrap(), &["device: cpu", "cuBLAS"]);
    assert_mentions(&fallen_back, &["warning: this machine's Stand-in 0 goes unused"]);
    install(&desk, "venv/lib/python3.12/site-packages/nvidia/cublas/lib/libcublas.so.12");
    install(&desk, "conda/lib/libcublas.so.13");
    let (venv, conda) = (("VIRTUAL_ENV", "venv"), ("CONDA_PREFIX", "conda"));
    for settings in [&[driver, venv, old][..], &[driver, venv], &[driver, conda]] {
        let stderr = forecast(&desk, settings, &wide).stderr;
        assert_mentions(&stderr, &["device: gpu:0 (Stand-in 0, general kernels)"]);
        assert!(!stderr.contains("warning"), "{stderr}");
    }
    let too_new = run(&desk, &[driver, conda, old], &format!("forecast {SMALL} {wide} --ctx gpu"));
    assert_eq!(too_new.status, Some(2));
    assert_mentions(&too_new.stderr, &["cuBLAS (libcublas.so.12) is missing", "LD_LIBRARY_PATH"]);
}

#[test]
#[ignore = "needs the stand-in driver"]
fn each_obstacle_has_its_own_message_and_only_auto_falls_back() {
    let desk = Desk::with_sales();
    let cases: [(Settings, &[&str]); 7] = [
        (&[("LD_LIBRARY_PATH", "")], &["no NVIDIA driver", "install"]),
        (&[("STAND_IN_VERSION", "11040")], &["driver is too old", "11.4", "update"]),
        (&[("STAND_IN_GPUS", "")], &["finds no GPU", "--gpus all"]),
        (&[("CUDA_VISIBLE_DEVICES", "")], &["CUDA_VISIBLE_DEVICES", "unset"]),
        (&[("STAND_IN_GPUS", "52:4000")], &["too old", "5.2", "newer GPU"]),
        (&[("STAND_IN_GPUS", "75:0")], &["out of memory", "free the GPU"]),
        (&[("STAND_IN_FAULT", "refuse-all")], &["every engine", "nvidia-smi"]),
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
fn kernels_that_fail_or_disagree_give_way_rung_by_rung() {
    let desk = Desk::with_sales();
    let brief = "--set trainer.num_batches_per_epoch=1 --num-samples 8";
    let (general, reference) = ("(Stand-in 0, general kernels)", "(Stand-in 0, reference engine)");
    // The fault, the likelihood, what then runs, and what each warning says.
    let cases: [(&str, &str, &str, &[&str]); 8] = [
        ("skip:fast_backward", "gaussian", general, &["fast kernels fail"]),
        (
            "skip:fast_roll,general_roll",
            "gaussian",
            reference,
            &["fast kernels", "general kernels"],
        ),
        (
            "skip:fast_weight,general_backward_4",
            "gaussian",
            reference,
            &["fast kernels", "general kernels"],
        ),
        ("skip:embedding", "gaussian", reference, &["disagrees with the CPU", "embedding.0"]),
        ("refuse-ours", "gaussian", reference, &["INVALID_PTX", "reference engine runs"]),
        // Only the kernels of the job count, whichever way the default network's test went.
        ("skip:fast_roll_out_student_t", "student_t", general, &["on the paths"]),
        ("skip:fast_roll_out_student_t", "gaussian", "(Stand-in 0)", &[]),
        ("skip:fast_forward_40", "gaussian", "(Stand-in 0)", &[]),
    ];
    for (fault, likelihood, engine, warnings) in cases {
        let (settings, flags) =
            ([("STAND_IN_FAULT", fault)], format!("{brief} --set model.likelihood={likelihood}"));
        let expected = forecast(&desk, &[], &format!("{flags} --ctx cpu --model model")).stdout;
        let predicted = run(&desk, &settings, "predict --data sales.csv --num-samples 8");
        for outcome in [forecast(&desk, &settings, &flags), predicted] {
            assert_mentions(outcome.stderr.lines().next().unwrap(), &["device: gpu:0", engine]);
            let given: Vec<_> =
                outcome.stderr.lines().filter(|line| line.starts_with("warning")).collect();
            assert_eq!(given.len(), warnings.len(), "{fault}: {}", outcome.stderr);
            given.iter().zip(warnings).for_each(|(line, part)| assert_mentions(line, &[part]));
            assert_forecasts_agree(&outcome.stdout, &expected);
        }
    }

    // The default network passes, and nothing that could train this one does.
    let none_left = [("STAND_IN_FAULT", "skip:fast_forward_16,general_,usigmoid")];
    let fallen_back = forecast(&desk, &none_left, brief).stderr;
    assert_mentions(fallen_back.lines().next().unwrap(), &["device: cpu", "every engine"]);
    assert_mentions(&fallen_back, &["warning: this machine's Stand-in 0 goes unused"]);
    let refused = run(&desk, &none_left, &format!("train {SMALL} --ctx gpu"));
    assert_eq!(refused.status, Some(2));
    assert_mentions(&refused.stderr, &["every engine"]);
}

#[test]
#[ignore = "needs the stand-in driver"]
fn short_memory_splits_the_work_with_the_same_result() {
    // The self-test of the default network takes most of this.
    let (desk, small) = (Desk::with_sales(), [("STAND_IN_GPUS", "75:3")]);
    let large =
        "--set trainer.batch_size=600 --set trainer.num_batches_per_epoch=2 --num-samples 12000";
    let split = forecast(&desk, &small, large);
    assert_mentions(&split.stderr, &["windows at a time", "1 series at a time"]);
    let expected = forecast(&desk, &[], &format!("{large} --ctx cpu")).stdout;
    assert_forecasts_agree(&split.stdout, &expected);
    // All 600 windows would fit in this, but would leave too little to spare.
    assert_mentions(&forecast(&desk, &[("STAND_IN_GPUS", "75:5")], large).stderr, &["300 windows"]);
    let refused = run(&desk, &small, &format!("train {SMALL} --set model.context_length=9000"));
    assert_eq!(refused.status, Some(2));
    assert_mentions(&refused.stderr, &["out of memory", "lower model.hidden_size"]);
}

#[test]
#[ignore = "needs the stand-in driver"]
fn a_failure_in_mid_epoch_is_an_error_that_keeps_the_old_model() {
    let desk = Desk::with_model();
    let before = desk.bytes("model/weights.safetensors");
    let train = format!("train {SMALL} {SHORT}");
    // An update is 12 launches, so this is five updates from the end.
    let failing = (launches(&desk, &format!("{train} --model other")) - 60).to_string();
    let failed = run(&desk, &[("STAND_IN_FAULT", &failing)], &train);
    assert_eq!(failed.status, Some(1));
    assert_mentions(
        &failed.stderr,
        &["epoch 1/2", "error: GPU 0 failed (CUDA_ERROR_LAUNCH_FAILED"],
    );
    assert!(desk.bytes("model/weights.safetensors") == before);
}

#[test]
#[ignore = "needs the stand-in driver"]
#[cfg(feature = "serve")]
fn ping_fails_once_the_gpu_has() {
    let desk = Desk::with_model();
    let last = launches(&desk, "predict --data sales.csv").to_string();
    let mut server = desk.command("serve --port 0").env("STAND_IN_FAULT", last).spawn().unwrap();
    let line = BufReader::new(server.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let status = |route: &str, body: &str| {
        let mut stream = TcpStream::connect(line.rsplit('/').next().unwrap()).unwrap();
        let head = format!("Host: x\r\nConnection: close\r\nContent-Length: {}", body.len());
        write!(stream, "{route} HTTP/1.1\r\n{head}\r\n\r\n{body}").unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        answer[9..12].to_owned()
    };
    let request = r#"{"instances": [{"start": "2024-01-01", "target": [1, 2, 3]}]}"#;
    let statuses =
        [status("GET /ping", ""), status("POST /invocations", request), status("GET /ping", "")];
    server.kill().unwrap();
    server.wait().unwrap();
    assert_eq!(statuses, ["200", "500", "503"]);
}

#[test]
#[ignore = "needs the stand-in driver"]
fn a_mig_instance_has_readings_of_memory_and_of_its_own_work() {
    let (desk, mig) = (Desk::with_sales(), [("STAND_IN_MIG", "1")]);
    let gpus = run(&desk, &mig, "devices --json").json()["gpus"].take();
    assert!(gpus[0]["uuid"].as_str().unwrap().starts_with("MIG-") && gpus[1].is_null(), "{gpus}");
    assert!(gpus[0]["memory_used"].is_u64() && gpus[0]["utilisation"].is_null(), "{gpus}");
    let trained = run(&desk, &mig, &format!("train {SMALL} {BRIEFLY} --json")).json();
    assert!(trained["peak_device_memory"].is_u64() && trained["gpu_utilisation"].is_f64());
}

#[test]
#[ignore = "needs the stand-in driver"]
fn utilisation_is_the_share_of_the_time_that_the_gpus_own_clock_counted() {
    let settings = "--set model.ensemble_size=1 --json";
    let trained = Desk::with_sales().ok(&format!("train {SMALL} {SHORT} {settings}")).json();
    let figure = |key: &str| trained[key].as_f64().unwrap();
    // A gradient of 12 windows is 11 launches, and by the stand-in's clock each takes a microsecond.
    let expected = 100.0 * 11e-6 * figure("windows_per_second") / 12.0;
    assert!((figure("gpu_utilisation") / expected - 1.0).abs() < 1e-4, "{trained}");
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
    let expected = forecast(&desk, &[], "--set model.ensemble_size=2 --ctx cpu").stdout;
    for ctx in ["gpu:0,1", "gpu:all"] {
        let shared = forecast(&desk, &two, &format!("--set model.ensemble_size=2 --ctx {ctx}"));
        assert_mentions(&shared.stderr, &["device: gpu:0,1 "]);
        assert_forecasts_agree(&shared.stdout, &expected);
        // Two members' six rows of 64 threads in training, and their 52 threads for one series.
        for work in ["fast_backward_16 threads=768", "fast_roll_out_gaussian threads=104"] {
            assert_mentions(
                &desk.read("trace"),
                &[&format!("{work} gpu=0"), &format!("{work} gpu=1")],
            );
        }
    }
}
