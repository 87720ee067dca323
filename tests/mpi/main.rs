//! The binary under a real `mpirun`, which must be Open MPI's.

#[allow(dead_code, reason = "shared with the product's tests")]
#[path = "../product/support.rs"]
mod support;

use std::process::{Command, Stdio};

use support::*;

const JOB: &str = "--data sales.csv --prediction-length 4 --threads 1 --ctx cpu \
    --set model.hidden_size=8 --set model.dropout_rate=0.1";
/// Sums are made in another order, which 30 updates amplify to no more than this.
const TOLERANCE: f64 = 1e-4;

/// A rank for each of `commands`.
fn mpirun(desk: &Desk, commands: &[&str]) -> Command {
    let mut mpirun = Command::new("mpirun");
    mpirun.args([
        "--allow-run-as-root",
        "--oversubscribe",
        "--timeout",
        "120",
        "--mca",
        "btl",
        "self,vader",
    ]);
    for (rank, command) in commands.iter().enumerate() {
        mpirun
            .args((rank > 0).then_some(":"))
            .args(["-n", "1", env!("CARGO_BIN_EXE_deepar")])
            .args(command.split_whitespace());
    }
    mpirun
        .current_dir(desk.path(""))
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    mpirun
}

fn on_ranks(desk: &Desk, ranks: usize, command: &str) -> Outcome {
    let outcome = Outcome::from(mpirun(desk, &vec![command; ranks]).output().unwrap());
    assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
    outcome
}

#[track_caller]
fn assert_same_losses(ours: &Outcome, expected: &Outcome, tolerance: f64) {
    let losses = |outcome: &Outcome| {
        serde_json::from_value::<Vec<f64>>(outcome.json()["loss"].take()).unwrap()
    };
    assert_eq!(losses(ours).len(), losses(expected).len());
    for (ours, expected) in losses(ours).into_iter().zip(losses(expected)) {
        assert!((ours - expected).abs() < tolerance, "{ours} against {expected}");
    }
}

#[test]
fn ranks_train_one_model_with_the_losses_of_one_process() {
    let desk = Desk::with_sales();
    let train = format!(
        "train {JOB} --json --set trainer.epochs=3 --set trainer.num_batches_per_epoch=10 --set model.ensemble_size=2 --set trainer.validation_windows=1"
    );
    let alone = desk.ok(&train);
    for ranks in [2, 3] {
        let together = on_ranks(&desk, ranks, &train);
        assert_same_losses(&together, &alone, TOLERANCE);
        assert_eq!(
            (
                together.stderr.matches(": device: cpu").count(),
                together.stderr.matches("epoch 3/3").count()
            ),
            (ranks, 1)
        );
        assert_mentions(&together.stderr, &["rank 0 on ", "rank 1 on "]);
    }
}

#[test]
fn ranks_predict_and_score_the_rows_of_one_process() {
    let desk = Desk::with_sales();
    let flags = "--prediction-length 5 --windows 4 --model model --set model.combine=true";
    desk.ok(&format!("backtest --data sales.csv {flags} {BRIEFLY}"));
    for command in
        ["predict --data sales.csv --ctx cpu", "evaluate --data sales.csv --ctx cpu --windows 4"]
    {
        assert_eq!(on_ranks(&desk, 3, command).stdout, desk.ok(command).stdout);
    }
}

#[test]
fn a_rank_with_other_data_or_settings_ends_the_job() {
    let desk = Desk::with_model();
    desk.write("other.csv", sales_csv().replace(",50\n", ",51\n"));
    let train = format!("train {JOB}");
    let cases = [
        (
            &*train,
            train.replace("sales.csv", "other.csv"),
            "from rank 0 to rank 1, the data changed",
        ),
        (&train, format!("{train} --seed 5"), "trainer.seed was 0 and is 5"),
        (&train, train.replace("sales.csv", "absent.csv"), "error: absent.csv"),
        ("predict --data sales.csv", "predict --data other.csv".to_owned(), "the data changed"),
    ];
    for (first, second, message) in cases {
        let outcome = Outcome::from(mpirun(&desk, &[first, &second]).output().unwrap());
        assert_eq!(outcome.status, Some(2), "{}", outcome.stderr);
        assert_mentions(&outcome.stderr, &[message]);
    }
}

#[test]
fn a_rank_that_dies_ends_the_job_and_other_ranks_resume_it() {
    let desk = Desk::with_sales();
    // Long enough for a checkpoint, and slow enough to keep rounding from growing.
    let train =
        format!("train {JOB} --json --set trainer.epochs=600 --set trainer.learning_rate=1e-5");
    let mut job =
        mpirun(&desk, &[&train, &format!("{train} --model second-rank"), &train]).spawn().unwrap();
    while !desk.path("model/checkpoint.safetensors").exists() {
        assert!(job.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    assert!(
        Command::new("pkill")
            .args(["-KILL", "-P", &job.id().to_string(), "-f", "second-rank"])
            .status()
            .unwrap()
            .success()
    );
    let ended = Outcome::from(job.wait_with_output().unwrap());
    assert_eq!(ended.status, Some(128 + 9));
    assert_mentions(&ended.stderr, &["rank 1", "signal 9"]);

    let resumed = on_ranks(&desk, 2, &format!("{train} --resume"));
    assert!(resumed.json()["resumed_from"].as_u64().unwrap() > 0);
    assert_same_losses(&resumed, &desk.ok(&format!("{train} --model whole")), 10.0 * TOLERANCE);
}

#[test]
fn a_rank_of_another_mpis_launcher_does_not_work_alone() {
    let desk = Desk::with_sales();
    let mut train = desk.command(&format!("train {JOB} {BRIEFLY}"));
    let outcome =
        Outcome::from(train.envs([("PMI_SIZE", "4"), ("PMI_RANK", "1")]).output().unwrap());
    assert_eq!(outcome.status, Some(2), "{}", outcome.stderr);
    assert_mentions(&outcome.stderr, &["4 ranks", "joined 1"]);
    assert!(!desk.path("model").exists());
}
