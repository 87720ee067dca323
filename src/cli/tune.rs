//! `deepar tune`.

use std::ops::ControlFlow;
use std::time::Instant;

use deepar::{Config, ErrorKind, Trial, Tuning, files};
use serde_json::json;

use super::args::TuneArgs;
use super::console::{Summary, for_shell};
use super::failure::{Failure, Result};
use super::train::Training;
use super::{cluster, destinations, input, interrupt, progress};

pub(super) fn tune(args: &TuneArgs) -> Result<()> {
    let (config, console, started) = (args.to_config()?, args.run.sources.console, Instant::now());
    destinations::check(
        &args.run.sources,
        &config,
        None,
        &[("the tuned config", Some(&args.output))],
    )?;
    files::check_writable(&args.output)?;
    let (training, mut summary) = Training::prepare(&config, None, console, |builder| builder)?;
    let panel = input::read(&config, &config.data, None, console, &mut summary)?;
    let mut options = config.tune_options().with_trials(args.trials);
    options.windows = args.windows;

    let bar = progress::bar(console, "trial {pos}/{len} {wide_bar} {eta} left", args.trials);
    let (mut done, mut saved) = (0, Ok(()));
    let outcome = training.estimator.tune(&panel, &options, |tuning| {
        if let Some(tuning) = tuning {
            done = tuning.trials.len();
            let line = describe(&config, &tuning.trials[done - 1]);
            bar.suspend(|| console.status(format!("trial {done}/{}  {line}", args.trials)));
            bar.inc(1);
            saved = save(args, &config, tuning);
        }
        if saved.is_ok() { interrupt::flow() } else { ControlFlow::Break(()) }
    });
    drop(bar);
    saved?;
    let tuning = outcome.map_err(|error| match error.kind() {
        ErrorKind::Cancelled if done > 0 => Failure::interrupted().and(&format!(
            "after {done} trial(s); the best settings so far are in {}",
            args.output.display()
        )),
        _ => error.into(),
    })?;
    save(args, &config, &tuning)?;
    console.device_warnings(training.estimator.device());
    summary.add_seconds("tune", started.elapsed());
    summarise(&config, &tuning, &mut summary);
    summary.add(json!({"config": args.output.to_string_lossy()}));
    summary.lines.push(format!("next: deepar train --config {}", for_shell(&args.output)));
    console.result(&summary)
}

/// Writes what was given, with the best trial's changes. `--ctx` and `--threads` are about this run alone.
fn save(args: &TuneArgs, config: &Config, tuning: &Tuning) -> Result<()> {
    let mut settings = args.run.sources.settings()?;
    settings.set("--data", "data.path", config.data_path()?.to_string_lossy())?;
    args.run.seed.into_iter().try_for_each(|seed| settings.set("--seed", "trainer.seed", seed))?;
    for (key, value) in config.changes_for(&tuning.trials[tuning.best].candidate) {
        settings.set("the search", &key, value)?;
    }
    let text = settings.to_toml(&args.output)?;
    Ok(if cluster::is_first() { files::write(&args.output, text.as_bytes()) } else { Ok(()) }?)
}

fn describe(config: &Config, trial: &Trial) -> String {
    let changes = config.changes_for(&trial.candidate);
    let changes: Vec<String> =
        changes.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let what = if changes.is_empty() { "the defaults".to_owned() } else { changes.join(" ") };
    format!(
        "wql {:.5}  {what}{}",
        trial.wql,
        if trial.was_dropped { "  (dropped early)" } else { "" }
    )
}

fn summarise(config: &Config, tuning: &Tuning, summary: &mut Summary) {
    let (default, best) = (&tuning.trials[0], &tuning.trials[tuning.best]);
    summary.add(config.tuning_as_json(tuning));
    let mut ranked: Vec<&Trial> = tuning.trials.iter().collect();
    ranked.sort_by(|a, b| a.wql.total_cmp(&b.wql));
    summary.lines.extend(
        (1..).zip(ranked).map(|(rank, trial)| format!("{rank:>3}  {}", describe(config, trial))),
    );
    summary.lines.push(format!(
        "over {} window(s), a seed alone moves wql by about {:.5}",
        tuning.windows, tuning.noise
    ));
    summary.lines.push(match tuning.best {
        0 => "no trial beat the defaults by more than that, so they are kept".to_owned(),
        _ => format!(
            "chosen, at {:.1}% below the defaults: {}",
            100.0 * (1.0 - best.wql / default.wql),
            describe(config, best)
        ),
    });
}
