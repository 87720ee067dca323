//! The commands and their flags.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::console::Console;
use super::report::PlotArgs;

/// The version, with the features that are built in.
fn version() -> &'static str {
    let features = [
        ("cuda", cfg!(feature = "cuda")),
        ("mpi", cfg!(feature = "mpi")),
        ("serve", cfg!(feature = "serve")),
    ];
    let marked =
        features.map(|(name, is_built)| format!("{}{name}", if is_built { '+' } else { '-' }));
    format!("{} ({})", env!("CARGO_PKG_VERSION"), marked.join(" ")).leak()
}

/// Probabilistic forecasts for many time series, with DeepAR
#[derive(Parser)]
#[command(name = "deepar", version = version(), max_term_width = 100)]
pub(super) struct Args {
    #[command(subcommand)]
    pub(super) command: Command,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Train a model and save it
    #[command(after_help = "Example: deepar train --config sales.toml")]
    Train(TrainArgs),
    /// Forecast the steps after each series' end, with a saved model
    #[command(after_help = "Example: deepar predict --model model --data sales.csv")]
    Predict(PredictArgs),
    /// Train, then predict
    #[command(after_help = "Example: deepar forecast --data sales.csv --prediction-length 28")]
    Forecast(PredictArgs),
    /// Score a saved model on the last horizons of each series
    #[command(after_help = "Example: deepar evaluate --model model --data sales.csv --windows 3")]
    Evaluate(EvaluateArgs),
    /// Train without the last horizons, then score them
    #[command(after_help = "Example: deepar backtest --config sales.toml --windows 3")]
    Backtest(EvaluateArgs),
    /// Show how a file is understood, or describe a model
    #[command(after_help = "Example: deepar inspect --data sales.csv")]
    Inspect(Sources),
    /// Write a commented config for a file
    #[command(after_help = "Example: deepar init --data sales.csv --prediction-length 28")]
    Init(InitArgs),
    /// List the CPU and the GPUs, and say which would be taken and why
    #[command(after_help = "Example: deepar devices --benchmark")]
    Devices(super::devices::DevicesArgs),
    /// Print shell completions
    #[command(after_help = "Example: source <(deepar completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// Serve forecasts over HTTP, as a SageMaker DeepAR endpoint does
    #[cfg(feature = "serve")]
    #[command(after_help = "Example: deepar serve --model model --port 8080")]
    Serve(super::serve::ServeArgs),
}

/// Where the settings, the data and the model are.
#[derive(clap::Args)]
pub(super) struct Sources {
    /// A TOML file of settings; flags beat it
    #[arg(long, short, value_name = "FILE")]
    pub(super) config: Option<PathBuf>,
    /// A data file, a folder of them, or - for standard input
    #[arg(long, value_name = "FILE")]
    pub(super) data: Option<PathBuf>,
    /// The model's folder
    #[arg(long, value_name = "DIR")]
    pub(super) model: Option<PathBuf>,
    /// The steps to forecast
    #[arg(long, value_name = "N")]
    pub(super) prediction_length: Option<u32>,
    /// Any setting, as in trainer.epochs=20; may be repeated
    #[arg(long, value_name = "TABLE.KEY=VALUE")]
    pub(super) set: Vec<String>,
    #[command(flatten)]
    pub(super) console: Console,
}

#[derive(clap::Args)]
pub(super) struct Shared {
    #[command(flatten)]
    pub(super) sources: Sources,
    /// The device: auto, cpu, gpu, gpu:1, gpu:0,1 or gpu:all
    #[arg(long)]
    pub(super) ctx: Option<String>,
    /// Fixes everything random
    #[arg(long, value_name = "N")]
    pub(super) seed: Option<u64>,
    /// CPU threads; 0 takes all
    #[arg(long, value_name = "N")]
    pub(super) threads: Option<u32>,
}

#[derive(clap::Args)]
pub(super) struct TrainArgs {
    #[command(flatten)]
    pub(super) shared: Shared,
    /// Go on from the checkpoint that an interrupted run left in the model's folder
    #[arg(long)]
    pub(super) resume: bool,
    /// Write a page about the run to this .html file
    #[arg(long, value_name = "FILE")]
    pub(super) report: Option<PathBuf>,
    /// Start from this model's weights; it may be the folder that is written
    #[arg(long, value_name = "DIR")]
    pub(super) from: Option<PathBuf>,
}

/// The flags of every command that draws forecasts.
#[derive(clap::Args)]
pub(super) struct Drawing {
    #[command(flatten)]
    pub(super) shared: Shared,
    /// The forecast file: .csv, .parquet or .jsonl
    #[arg(long, short, value_name = "FILE")]
    pub(super) output: Option<PathBuf>,
    /// The levels to write, as in 0.1,0.5,0.9
    #[arg(long, value_delimiter = ',', value_name = "LEVELS")]
    pub(super) quantiles: Option<Vec<f64>>,
    /// The paths to draw for each series
    #[arg(long, value_name = "N")]
    pub(super) num_samples: Option<u32>,
    #[command(flatten)]
    pub(super) plots: PlotArgs,
    /// Write a page with charts and all that was found to this .html file
    #[arg(long, value_name = "FILE")]
    pub(super) report: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(super) struct PredictArgs {
    #[command(flatten)]
    pub(super) drawing: Drawing,
    /// A table of the covariates over the horizon
    #[arg(long, value_name = "FILE")]
    pub(super) future: Option<PathBuf>,
    /// Also write the paths themselves to this file
    #[arg(long, value_name = "FILE")]
    pub(super) samples: Option<PathBuf>,
    /// Describe the running total instead of each step
    #[arg(long)]
    pub(super) cumulative: bool,
}

#[derive(clap::Args)]
pub(super) struct EvaluateArgs {
    #[command(flatten)]
    pub(super) drawing: Drawing,
    /// The forecasts to score for each series
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub(super) windows: usize,
    /// The steps between their origins [default: the horizon]
    #[arg(long, value_name = "N")]
    pub(super) stride: Option<usize>,
    /// The season of the baseline and of scaled errors [default: the model's]
    #[arg(long, value_name = "N")]
    pub(super) seasonality: Option<usize>,
    /// Write the scores of each series and each step to this file
    #[arg(long, value_name = "FILE")]
    pub(super) scores: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(super) struct InitArgs {
    #[command(flatten)]
    pub(super) sources: Sources,
    /// Write the bundled data, and a config for it
    #[arg(long, conflicts_with_all = ["data", "config"])]
    pub(super) example: bool,
    /// The config to write, or - for standard output
    #[arg(long, short, value_name = "FILE", default_value = "deepar.toml")]
    pub(super) output: PathBuf,
}
