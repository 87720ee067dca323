//! The README's commands and the docs' configs.

use std::path::Path;

use crate::support::*;

/// The texts of the README and the docs that are fenced as `language`.
fn blocks(language: &str) -> Vec<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = std::fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let texts = [root.join("README.md")]
        .into_iter()
        .chain(pages)
        .map(|path| std::fs::read_to_string(path).unwrap());
    let fenced = |text: String| {
        text.split("```")
            .filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned()))
            .collect::<Vec<_>>()
    };
    texts.flat_map(fenced).collect()
}

/// A checkout's configs and data, and a shop's sales with the next four weeks' prices.
fn desk() -> Desk {
    let (desk, root) = (Desk::new(), Path::new(env!("CARGO_MANIFEST_DIR")));
    for folder in ["configs", "datasets"] {
        desk.copy(&root.join(folder), folder);
    }
    let row = |index: usize| {
        format!(
            "north,tea,{},{},2,\n",
            day(index),
            if index < 200 { (9 + index % 7).to_string() } else { String::new() }
        )
    };
    desk.write(
        "sales.csv",
        format!(
            "store,category,date,sales,price,discount\n{}",
            (0..228).map(row).collect::<String>()
        ),
    );
    desk
}

#[test]
fn the_readmes_commands_run() {
    let (desk, readme) = (desk(), blocks("sh").swap_remove(0) + &blocks("sh")[1]);
    let commands: Vec<&str> = readme
        .lines()
        .filter_map(|line| {
            line.strip_prefix("cargo run --release -- ").or(line.strip_prefix("deepar "))
        })
        .collect();
    assert!(commands.len() >= 4);
    for command in commands.iter().map(|command| command.split('#').next().unwrap()) {
        let trains = ["forecast", "train", "backtest"].iter().any(|name| command.starts_with(name));
        desk.ok(&format!("{command} {}", if trains { BRIEFLY } else { "" }));
    }
    let forecast = desk.read("out/us_employment/forecast.csv");
    assert!(forecast.starts_with("series,month,mean,0.1,0.5,0.9\nCEU0500000001,2019-10-01,"));
    assert_eq!(forecast.lines().count(), 1 + 148 * 12);
}

#[test]
fn the_planners_whole_job_runs() {
    let (desk, page) = (desk(), include_str!("../../docs/decisions.md"));
    let commands: Vec<&str> =
        page.lines().filter_map(|line| line.strip_prefix("deepar ")).collect();
    assert!(commands.len() >= 8);
    for command in commands {
        let trains =
            ["forecast", "train", "backtest", "tune"].iter().any(|name| command.starts_with(name));
        let command = command.replace("--trials 20", "--trials 2");
        desk.ok(&format!("{command} {}", if trains { BRIEFLY } else { "" }));
    }
}

#[test]
fn the_bundled_and_the_documented_configs_give_forecasts() {
    let (desk, configs) = (desk(), blocks("toml"));
    assert!(configs.len() >= 2);
    for config in configs {
        desk.write("x.toml", config);
        assert_eq!(
            desk.ok(&format!("forecast --config x.toml {BRIEFLY}")).stdout.lines().count(),
            1 + 28
        );
    }
    desk.ok(&format!("backtest --config configs/bike_sharing.toml --model bikes {BRIEFLY}"));
    desk.ok("evaluate --config configs/bike_sharing.toml --model bikes");
}

#[test]
fn the_example_runs_in_an_empty_folder() {
    let desk = Desk::new();
    let printed = desk.ok("init --example").stdout;
    desk.ok(&format!(
        "{} {BRIEFLY}",
        printed.lines().last().unwrap().strip_prefix("deepar").unwrap()
    ));
    assert!(desk.path("forecast.csv").exists() && desk.path("report.html").exists());
    assert_mentions(&desk.ok("--version").stdout, &["cuda", "mpi"]);
    for command in [
        "train",
        "predict",
        "forecast",
        "evaluate",
        "backtest",
        "score",
        "anomalies",
        "tune",
        "inspect",
        "init",
        "devices",
        "completions",
    ] {
        assert_mentions(
            &desk.ok(&format!("{command} --help")).stdout,
            &["Example: ", &format!("deepar {command}")],
        );
    }
}
