//! Runs that nobody watches: signals, full disks, tight limits, launchers and odd names.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::support::*;

/// The command, started by a shell that first runs `setup`.
fn after(desk: &Desk, setup: &str, arguments: &str) -> Command {
    let (own, mut shell) = (desk.command(arguments), Command::new("sh"));
    shell
        .args(["-c", &format!("{setup}; exec \"$0\" \"$@\"")])
        .arg(own.get_program())
        .args(own.get_args());
    shell.current_dir(desk.path("")).stdout(Stdio::piped()).stderr(Stdio::piped());
    shell
}

fn log(child: &mut Child) -> impl Iterator<Item = String> + use<> {
    BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap)
}

fn names_in(desk: &Desk, folder: &str) -> Vec<String> {
    let entries = std::fs::read_dir(desk.path(folder)).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
#[expect(unsafe_code, reason = "no shell can undo a `nohup` that the tests were started under")]
fn a_hang_up_ends_a_training_unless_it_was_started_under_nohup() {
    let desk = Desk::with_sales();
    for (handling, status) in [(libc::SIG_IGN, 0), (libc::SIG_DFL, 130)] {
        let train = "train --data sales.csv --prediction-length 2 --set trainer.epochs=60";
        let mut command = desk.command(train);
        // SAFETY: `signal` may be called between a fork and an exec.
        unsafe {
            command.pre_exec(move || {
                libc::signal(libc::SIGHUP, handling);
                Ok(())
            })
        };
        let mut child = command.spawn().unwrap();
        let mut lines = log(&mut child);
        assert!(lines.any(|line| line.starts_with("epoch 1/")));
        signal(&child, "HUP");
        lines.for_each(drop);
        assert_eq!(child.wait().unwrap().code(), Some(status));
    }
}

#[test]
fn a_second_interrupt_ends_work_that_cannot_notice_the_first() {
    let desk = Desk::with_model();
    // Nobody reads the pipe, so the command stays in a write.
    let mut child = desk
        .command("predict --data sales.csv --num-samples 20000 --samples /dev/stdout -o f.csv")
        .spawn()
        .unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    signal(&child, "INT");
    std::thread::sleep(Duration::from_millis(600));
    assert!(child.try_wait().unwrap().is_none());
    signal(&child, "INT");
    // A process that was still there would die of this, and so have no exit code.
    std::thread::sleep(Duration::from_secs(2));
    child.kill().unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(130));
    #[cfg(target_os = "linux")]
    assert_eq!(names_in(&desk, ""), ["model", "sales.csv"]);
}

#[test]
fn a_killed_run_leaves_no_copy_of_its_input() {
    let desk = Desk::new();
    desk.write("tmp/other", "");
    let mut command = desk.command("inspect --data -");
    let mut child = command.env("TMPDIR", desk.path("tmp")).stdin(Stdio::piped()).spawn().unwrap();
    // This is more than a pipe holds, so the copy has begun.
    child.stdin.as_mut().unwrap().write_all(sales_csv().repeat(500).as_bytes()).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(names_in(&desk, "tmp"), ["other"]);
}

#[test]
fn replaced_files_keep_their_permissions() {
    let desk = Desk::with_sales();
    let outputs = "--model m -o f.csv --plot p.svg --report r.html";
    let forecast = format!("forecast --data sales.csv --prediction-length 2 {outputs} {BRIEFLY}");
    let files = ["m/model.json", "m/weights.safetensors", "f.csv", "p.svg", "r.html"]
        .map(|name| desk.path(name));
    desk.ok(&forecast);
    files
        .iter()
        .for_each(|file| std::fs::set_permissions(file, PermissionsExt::from_mode(0o600)).unwrap());
    desk.ok(&format!("{forecast} --seed 1"));
    for file in files {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{file:?}");
    }
}

#[test]
fn init_on_a_full_disk_leaves_nothing() {
    let desk = Desk::with_sales();
    let output =
        after(&desk, "trap '' XFSZ; ulimit -f 1", "init --data sales.csv").output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_eq!(names_in(&desk, ""), ["sales.csv"]);
    desk.ok("init --data sales.csv");
}

#[cfg(target_os = "linux")]
#[test]
fn training_that_the_process_has_no_room_for_is_refused() {
    let large =
        "--set trainer.batch_size=60000 --set model.hidden_size=256 --set model.context_length=40";
    let (desk, train) = (
        Desk::with_sales(),
        format!("train --data sales.csv --prediction-length 2 --threads 1 {large}"),
    );
    let outcome = Outcome::from(after(&desk, "ulimit -v 1500000", &train).output().unwrap());
    assert_eq!(outcome.status, Some(2), "{}", outcome.stderr);
    assert_mentions(&outcome.stderr, &["batch_size"]);
}

#[cfg(not(feature = "mpi"))]
#[test]
fn slurms_ranks_are_refused_but_its_plain_tasks_are_not() {
    let desk = Desk::with_model();
    let status = |variables: &[(&str, &str)]| {
        desk.command("predict --data sales.csv")
            .envs(variables.iter().copied())
            .output()
            .unwrap()
            .status
            .code()
    };
    assert_eq!(status(&[("PMIX_RANK", "0"), ("SLURM_STEP_NUM_TASKS", "4")]), Some(2));
    assert_eq!(status(&[("PMIX_RANK", "1")]), Some(2));
    assert_eq!(status(&[("PMIX_RANK", "0"), ("SLURM_STEP_NUM_TASKS", "1")]), Some(0));
    assert_eq!(status(&[("SLURM_STEP_NUM_TASKS", "4")]), Some(0));
}

#[test]
fn the_suggested_command_runs_whatever_the_paths_are_called() {
    let desk = Desk::new();
    desk.write("it's; $x.csv", sales_csv());
    let mut train = desk.command(&format!("train --prediction-length 2 {BRIEFLY}"));
    let trained = Outcome::from(
        train.args(["--data", "it's; $x.csv", "--model=-my model"]).output().unwrap(),
    );
    let hint = trained.stdout.lines().find_map(|line| line.strip_prefix("next: deepar")).unwrap();
    let predicted = Outcome::from(after(&desk, &format!("set -- {hint}"), "").output().unwrap());
    assert_eq!(predicted.stdout.lines().count(), 1 + 2 * 2, "{}", predicted.stderr);
}

#[test]
fn control_characters_are_spelt_out() {
    let (desk, odd) = (Desk::new(), "\x1b[2J\u{9b}\x7f");
    desk.write(
        &format!("d/{odd}.csv"),
        sales_csv().replace("north", odd).replace("sales", &format!("sales{odd}")),
    );
    desk.write(&format!("d/{odd}.bin"), "x");
    let forecast = format!("forecast --data d --prediction-length 2 -o {odd}.csv {BRIEFLY}");
    for command in
        ["inspect --data d", "inspect --data d --json", &forecast, &format!("inspect --data {odd}")]
    {
        let Outcome { stdout, stderr, .. } = desk.run(command);
        assert!(
            !(stdout + &stderr).contains(|own: char| own.is_control() && own != '\n'),
            "{command}"
        );
    }
    assert_eq!(desk.ok("inspect --data d --json").json()["series"][0]["item_id"], odd);
    assert_mentions(&desk.read(&format!("{odd}.csv")), &[odd]);
}

#[test]
fn a_huge_value_and_a_record_with_no_id_are_named() {
    let desk = Desk::new();
    desk.write("huge.csv", sales_csv() + &format!("north,{},1e308\n", day(60)));
    desk.refuses(
        &format!("train --data huge.csv --prediction-length 2 {BRIEFLY}"),
        &["north", "1e308"],
    );
    let record = |id: &str| format!("{{{id}\"start\": \"2024-01-01\", \"target\": [1, 2, 3]}}\n");
    desk.write("some.jsonl", record("") + &record("\"item_id\": \"a\", "));
    assert_mentions(
        &desk.ok("inspect --data some.jsonl --set data.freq=D").stdout,
        &["warning", "item_id"],
    );
}

#[test]
fn the_last_history_length_steps_are_enough_after_a_long_run_of_zeros() {
    let desk = Desk::with_model();
    let steps =
        desk.ok("inspect --model model --json").json()["history_length"].as_u64().unwrap() as usize;
    for zeros in [steps / 2, steps + 50] {
        let length = 2 * steps + zeros;
        let row = |index: usize| {
            format!(
                "north,{},{}\n",
                day(index),
                if index < length - zeros { 50 + index % 7 } else { 0 }
            )
        };
        let forecast = |first: usize| {
            desk.write(
                "x.csv",
                format!("store,date,sales\n{}", (first..length).map(row).collect::<String>()),
            );
            desk.ok("predict --data x.csv").stdout
        };
        assert_eq!(forecast(0), forecast(length - steps));
    }
}
