//! Validation, ensembles, checkpoints and warm starts.

use std::ops::ControlFlow;

use deepar::{Ctx, ErrorKind, Estimator, EstimatorBuilder, Event, Panel, Predictor, Trainer};

use crate::support::*;

/// Trains, and breaks at the first event after `stop_at` updates.
fn events(
    builder: EstimatorBuilder,
    panel: &Panel,
    stop_at: usize,
) -> (deepar::Result<Predictor>, Vec<Event>) {
    let mut events = Vec::new();
    let outcome = builder.build().unwrap().train_with(panel, |event| {
        events.push(event.clone());
        match event {
            Event::Progress(progress) if progress.updates >= stop_at => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        }
    });
    (outcome, events)
}

fn losses(events: &[Event]) -> Vec<(f64, Option<f64>)> {
    let loss = |event: &Event| match event {
        Event::EpochEnded { loss, validation_loss, .. } => Some((*loss, *validation_loss)),
        _ => None,
    };
    events.iter().filter_map(loss).collect()
}

/// Noise, which a network can only learn by heart.
fn stopping_early() -> (EstimatorBuilder, Panel) {
    let mut noise = noise(9);
    let trainer =
        Trainer::builder().epochs(60).num_batches_per_epoch(10).validation_windows(2).patience(3);
    (
        Estimator::builder(5).ensemble_size(2).trainer(trainer.build().unwrap()),
        panel_of(2, |_| (0..60).map(|_| noise()).collect()),
    )
}

#[test]
fn patience_stops_early_and_the_model_still_learns_from_the_newest_points() {
    let (builder, panel) = stopping_early();
    let (predictor, seen) = events(builder.clone(), &panel, usize::MAX);
    let all = losses(&seen);
    let validated: Vec<f64> = all.iter().filter_map(|(_, validation)| *validation).collect();
    assert!(all.len() < 30 && validated.len() < all.len(), "{all:?}");
    assert!(validated.iter().all(|&loss| loss >= validated[validated.len() - 4]), "{all:?}");

    // Swapping the last two values leaves every statistic as it was.
    let swapped = panel_of(2, |index| {
        let mut values = panel.series()[index].values().to_vec();
        values.swap(58, 59);
        values
    });
    let (other, seen) = events(builder, &swapped, usize::MAX);
    for (ours, theirs) in all.iter().zip(losses(&seen)).take(4) {
        assert!((ours.0 - theirs.0).abs() < 1e-6, "validation points were trained on");
    }
    assert_ne!(
        paths(&forecasts(&predictor.unwrap(), &panel)[0]),
        paths(&forecasts(&other.unwrap(), &panel)[0])
    );
}

#[test]
fn a_large_panel_is_forecast_by_how_it_has_behaved_lately() {
    // Only the last third can be predicted.
    let (mut noise, usual) = (noise(4), |day: u32| 100.0 + f64::from(10 * (day % 7)));
    let mut value = |day: u32| match day {
        ..200 => 130.0 + 20.0 * noise(),
        _ => usual(day) + noise(),
    };
    let panel = panel_of(400, |_| (0..300).map(&mut value).collect());
    let ten_epochs = Trainer::builder().epochs(10).build().unwrap();
    let builder = || Estimator::builder(5);
    // Without the combination, no other member can make up for the networks.
    for builder in [builder(), builder().combine(false), builder().trainer(ten_epochs)] {
        let estimator = builder.build().unwrap();
        for forecast in forecasts(&estimator.train(&panel).unwrap(), &panel) {
            for level in [0.1, 0.9] {
                for (day, quantile) in (300..).zip(forecast.quantile(level).unwrap()) {
                    assert!((quantile - usual(day)).abs() < 5.0, "{quantile} on day {day}");
                }
            }
        }
    }
}

#[test]
fn a_run_does_not_resume_without_the_dropout_that_it_was_given() {
    let ((builder, panel), desk) = (stopping_early(), Desk::new());
    let builder = builder.save_to(desk.path("model"));
    let (cancelled, _) = events(builder.clone().dropout_rate(0.1), &panel, 1);
    assert_eq!(cancelled.unwrap_err().kind(), ErrorKind::Cancelled);
    let (refused, _) = events(builder.resume(true), &panel, usize::MAX);
    assert_mentions(&format!("{:#}", refused.unwrap_err()), &["dropout_rate was 0.1 and is 0"]);
}

#[test]
fn a_default_run_that_pools_its_batches_resumes_on_other_threads_to_the_same_weights() {
    let (mut noise, desk) = (noise(3), Desk::new());
    let panel =
        panel_of(200, |_| (0..400).map(|day| 50.0 + f64::from(day % 7) + noise()).collect());
    let builder = |threads| {
        let trainer = Trainer::builder().ctx(Ctx::Cpu).threads(threads).build().unwrap();
        Estimator::builder(2).trainer(trainer).save_to(desk.path("model"))
    };
    let (whole, seen) = events(builder(1), &panel, usize::MAX);
    let first_epoch = seen.iter().find_map(|event| match event {
        Event::EpochEnded { progress, .. } => Some(progress.updates),
        _ => None,
    });
    assert_eq!(first_epoch, Some(13));
    assert_eq!(events(builder(16), &panel, 20).0.unwrap_err().kind(), ErrorKind::Cancelled);
    let (resumed, seen) = events(builder(3).resume(true), &panel, usize::MAX);
    assert!(seen.iter().any(|event| matches!(event, Event::Resumed { updates: 20.., .. })));
    assert_eq!(resumed.unwrap().id(), whole.unwrap().id());
}

#[test]
fn an_ensemble_pools_the_paths_of_different_members() {
    let desk = Desk::with_sales();
    let draws = |members: usize, paths: usize| {
        let flags = format!(
            "--set model.ensemble_size={members} --num-samples {paths} --samples paths.csv --set model.likelihood=negative_binomial"
        );
        desk.ok(&format!("forecast --data sales.csv --prediction-length 1 {flags} {BRIEFLY}"));
        column(&desk.read("paths.csv"), 3)[..paths].to_vec()
    };
    let (alone, pooled) = (draws(1, 7), draws(3, 7));
    assert_eq!(pooled[..3], alone[..3]);
    assert!(pooled[3..] != alone[3..] && pooled[3..5] != pooled[5..]);
    assert_eq!(draws(3, 2), [pooled[0], pooled[3]]);
}

#[test]
fn short_series_of_each_kind_get_honest_intervals() {
    let mut options = deepar::EvaluateOptions::default();
    options.windows = 3;
    let coverage = |memory: f64, seed| {
        let mut noise = noise(seed);
        let levels = std::iter::successors(Some(200.0), |level| {
            Some(200.0 + memory * (level - 200.0) + 4.0 * noise())
        });
        let values =
            (0..120).zip(levels).map(|(day, level)| level + f64::from(10 * (day % 7))).collect();
        let panel = Panel::new(vec![daily("only", values)]).unwrap();
        let predictor =
            Estimator::builder(7).build().unwrap().train(&panel.without_last(21).unwrap()).unwrap();
        assert_eq!(predictor.config().ensemble_size, Some(2));
        predictor.evaluate(&panel, &options).unwrap().overall.model.coverage80.unwrap()
    };
    for memory in [0.0, 0.7, 1.0] {
        let mean = (0..12).map(|seed| coverage(memory, seed)).sum::<f64>() / 12.0;
        assert!((0.7..0.95).contains(&mean), "{memory}: {mean}");
    }
}

#[test]
fn a_run_that_is_cancelled_again_and_again_ends_with_the_same_bytes() {
    let ((builder, panel), desk) = (stopping_early(), Desk::new());
    let builder = builder.dropout_rate(0.1);
    let (_, unbroken) = events(builder.clone().save_to(desk.path("whole")), &panel, usize::MAX);
    let (mut reached, mut breaks) = (0, 0);
    let last = loop {
        let (outcome, seen) = events(
            builder.clone().save_to(desk.path("broken")).resume(true),
            &panel,
            reached + 1 + 10 * (breaks % 2),
        );
        assert_eq!(
            seen.iter().any(
                |event| matches!(event, Event::Resumed { updates, .. } if *updates == reached)
            ),
            reached > 0
        );
        let Err(error) = outcome else { break seen };
        assert_eq!(error.kind(), ErrorKind::Cancelled);
        let Some(Event::Progress(progress)) = seen.last() else { panic!("{seen:?}") };
        (reached, breaks) = (progress.updates, breaks + 1);
    };
    assert!(breaks > 4);
    let Some(Event::Resumed { losses: earlier, .. }) =
        last.iter().find(|event| matches!(event, Event::Resumed { .. }))
    else {
        panic!()
    };
    assert!(earlier.iter().zip(losses(&unbroken)).all(|(ours, theirs)| *ours == theirs.0));
    for name in ["weights.safetensors", "model.json"] {
        assert!(desk.bytes(&format!("whole/{name}")) == desk.bytes(&format!("broken/{name}")));
    }
    assert_eq!(std::fs::read_dir(desk.path("broken")).unwrap().count(), 2);
}

#[cfg(unix)]
mod signals {
    use std::io::{BufRead, BufReader, Read};
    use std::process::Child;

    use super::*;

    const TRAIN: &str =
        "train --data sales.csv --prediction-length 5 --seed 1 --json --set trainer.epochs";

    /// A run that has finished an epoch, and is held there by a signal.
    fn paused(desk: &Desk, arguments: &str) -> Child {
        let mut child = desk.command(arguments).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
        lines.find(|line| line.as_ref().unwrap().starts_with("epoch")).unwrap().unwrap();
        signal(&child, "STOP");
        child
    }

    fn interrupt(mut child: Child, name: &str) {
        signal(&child, name);
        signal(&child, "CONT");
        let mut rest = String::new();
        child.stderr.take().unwrap().read_to_string(&mut rest).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(130));
        assert_mentions(&rest, &["interrupted", "--resume"]);
    }

    #[test]
    fn an_interrupt_keeps_the_old_model_and_resuming_runs_only_the_rest() {
        let (desk, train) = (Desk::with_model(), format!("{TRAIN}=30"));
        let before = desk.bytes("model/weights.safetensors");
        let child = paused(&desk, &train);
        desk.refuses(&train, &["another run"]);
        interrupt(child, "INT");
        assert!(desk.bytes("model/weights.safetensors") == before);

        desk.refuses(&format!("{TRAIN}=31 --resume"), &["trainer.epochs was 30 and is 31"]);
        desk.write("sales.csv", sales_csv().replace(",50\n", ",51\n"));
        desk.refuses(&format!("{train} --resume"), &["the data changed"]);
        desk.write("sales.csv", sales_csv());
        let checkpoint = desk.bytes("model/checkpoint.safetensors");
        desk.write(
            "model/checkpoint.safetensors",
            [&checkpoint[..checkpoint.len() - 1], b"x"].concat(),
        );
        desk.refuses(&format!("{train} --resume"), &["checkpoint is damaged"]);
        desk.write("model/checkpoint.safetensors", checkpoint);

        let (resumed, whole) = (
            desk.ok(&format!("{train} --resume --threads 1")).json(),
            desk.ok(&format!("{train} --model whole")).json(),
        );
        let [done, rest] = ["resumed_from", "updates"].map(|key| resumed[key].as_u64().unwrap());
        assert!(done >= 50 && done + rest == 1500 && resumed["loss"] == whole["loss"]);
        assert!(desk.bytes("model/weights.safetensors") == desk.bytes("whole/weights.safetensors"));
    }

    #[test]
    fn a_killed_run_leaves_a_checkpoint_that_is_never_replaced_in_silence() {
        let desk = Desk::with_sales();
        let mut child = desk.command(&format!("{TRAIN}=100000 --quiet")).spawn().unwrap();
        while !desk.path("model/checkpoint.safetensors").exists() {
            assert!(child.try_wait().unwrap().is_none());
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        child.kill().unwrap();
        child.wait().unwrap();
        interrupt(paused(&desk, &format!("{TRAIN}=100000 --resume")), "TERM");
        let unfinished = desk.bytes("model/checkpoint.safetensors");
        assert_mentions(
            &desk.ok(&format!("{TRAIN}=1")).stderr,
            &["warning", "checkpoint.previous.safetensors"],
        );
        assert!(desk.bytes("model/checkpoint.previous.safetensors") == unfinished);
    }

    /// A limit on file sizes fails a write just as a full disk does.
    #[test]
    fn a_write_that_fails_leaves_the_old_model_and_forecast_whole() {
        let desk = Desk::with_model();
        let predict = "predict --data sales.csv --output forecast.csv --samples paths.csv";
        desk.ok(predict);
        let kept = || {
            ["model/model.json", "model/weights.safetensors", "paths.csv"]
                .map(|name| desk.bytes(name))
        };
        let before = kept();
        for arguments in [format!("{TRAIN}=1"), format!("{predict} --seed 5")] {
            let script = format!("trap '' XFSZ; ulimit -f 16; exec \"$0\" {arguments}");
            let mut command = std::process::Command::new("sh");
            command.args(["-c", &script, env!("CARGO_BIN_EXE_deepar")]).current_dir(desk.path(""));
            let outcome = Outcome::from(command.output().unwrap());
            assert_eq!(outcome.status, Some(1), "{}", outcome.stderr);
            assert_mentions(&outcome.stderr, &["cannot write"]);
            assert!(kept() == before);
        }
        assert_eq!(std::fs::read_dir(desk.path("model")).unwrap().count(), 2);
    }
}

#[test]
fn training_from_a_model_keeps_what_it_knows() {
    let desk = Desk::with_sales();
    let first_loss = |flags: &str| {
        desk.ok(&format!("train --data sales.csv --json {flags}")).json()["loss"][0]
            .as_f64()
            .unwrap()
    };
    let cold = first_loss(
        "--prediction-length 5 --set model.hidden_size=24 --set data.static_cat=store --set trainer.epochs=6",
    );
    let described = || {
        let mut all = desk.ok("inspect --model model --json").json();
        let own = [all["id"].take(), all["provenance"].take()];
        (all, own)
    };
    let before = described();

    let longer: String = (0..400)
        .map(|index| format!("south,{},{}\n", day(index), 50 + index % 7 + index / 9))
        .collect();
    desk.write("sales.csv", sales_csv() + &longer);
    assert!(first_loss("--from model --set trainer.epochs=2") < cold - 0.3);
    let after = described();
    assert!(after.0 == before.0 && after.1[0] != before.1[0] && after.1[1] != before.1[1]);
    assert!(!desk.ok("predict --data sales.csv").stderr.contains("unknown"));
    desk.refuses(
        "train --data sales.csv --from model --set model.hidden_size=8",
        &["model.hidden_size", "8", "24"],
    );
    desk.refuses(
        "train --data sales.csv --from model --set data.static_cat=[]",
        &["data.static_cat"],
    );
}

#[test]
fn threads_that_share_a_predictor_get_what_each_would_alone() {
    let (panel, desk) = (weekly_panel(8, 60), Desk::new());
    let trained =
        estimator(5, 1).save_to(desk.path("model")).build().unwrap().train(&panel).unwrap();
    let [json, weights] =
        ["model.json", "weights.safetensors"].map(|name| desk.bytes(&format!("model/{name}")));
    assert_eq!(
        Predictor::from_bytes(&json, &weights[1..], Ctx::Cpu).unwrap_err().kind(),
        ErrorKind::Model
    );
    let shared =
        Predictor::from_bytes(&json, &weights, Ctx::Auto).unwrap().with_threads(3).unwrap();
    std::thread::scope(|scope| {
        for (series, expected) in panel.series().iter().zip(forecasts(&trained, &panel)) {
            let (shared, alone) = (&shared, Panel::new(vec![series.clone()]).unwrap());
            scope.spawn(move || {
                (0..20).for_each(|_| {
                    assert_eq!(paths(&forecasts(shared, &alone)[0]), paths(&expected))
                })
            });
        }
    });
}
