//! The commands and their flags.

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use deepar::Ctx;

use super::console::Console;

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
    Backtest(BacktestArgs),
    /// Score a forecast that was issued earlier against what then happened
    #[command(after_help = "Example: deepar score --forecast last_month.csv --data sales.csv")]
    Score(ScoreArgs),
    /// Find the values that a saved model didn't expect
    #[command(after_help = "Example: deepar anomalies --model model --data load.csv --last 48")]
    Anomalies(AnomalyArgs),
    /// Search the settings by backtests, and write the best as a config
    #[command(after_help = "Example: deepar tune --config sales.toml --trials 20 -o tuned.toml")]
    Tune(TuneArgs),
    /// Show how a file is understood, or describe a model
    #[command(after_help = "Example: deepar inspect --data sales.csv")]
    Inspect(Sources),
    /// Write a commented config for a file
    #[command(after_help = "Example: deepar init --data sales.csv --prediction-length 28")]
    Init(InitArgs),
    /// List the CPU and the GPUs, and say which would be taken and why
    #[command(after_help = "Example: deepar devices --benchmark")]
    Devices(DevicesArgs),
    /// Print shell completions
    #[command(after_help = "Example: source <(deepar completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// Serve forecasts over HTTP, as a SageMaker DeepAR endpoint does
    #[cfg(feature = "serve")]
    #[command(after_help = "Example: deepar serve --model model --port 8080")]
    Serve(ServeArgs),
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

/// The flags of every command that uses a device.
#[derive(clap::Args)]
pub(super) struct RunFlags {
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
    pub(super) run: RunFlags,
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

/// What a row describes.
#[derive(clap::Args)]
pub(super) struct RowFlags {
    /// Describe each group's total, by these columns, as in region,brand; or total, for all series
    #[arg(long, value_delimiter = ',', value_name = "COLUMNS")]
    pub(super) group_by: Vec<String>,
    /// Describe every level of these columns, as in region,store, from the total down to each series
    #[arg(long, value_delimiter = ',', value_name = "COLUMNS")]
    pub(super) hierarchy: Vec<String>,
    /// Describe each calendar period, as in D, W or MS; or horizon, for all of it
    #[arg(long, value_name = "FREQ")]
    pub(super) per: Option<String>,
    /// What --per takes of a period: sum, mean, max or min [default: sum]
    #[arg(long, value_name = "HOW")]
    pub(super) reduce: Option<String>,
    /// Describe the running total instead of each step
    #[arg(long)]
    pub(super) cumulative: bool,
}

#[derive(Default, clap::Args)]
pub(super) struct PlotFlags {
    /// Draw fan charts of the largest series into this .svg file
    #[arg(long, value_name = "FILE")]
    pub(super) plot: Option<PathBuf>,
    /// Draw these series instead, as in north,south
    #[arg(long, value_name = "IDS")]
    pub(super) plot_items: Vec<String>,
}

/// The flags of every command that makes forecasts.
#[derive(clap::Args)]
pub(super) struct ForecastFlags {
    #[command(flatten)]
    pub(super) run: RunFlags,
    /// The forecast file: .csv, .parquet or .jsonl
    #[arg(long, short, value_name = "FILE")]
    pub(super) output: Option<PathBuf>,
    /// The levels to write, as in 0.1,0.5,0.9
    #[arg(long, value_delimiter = ',', value_name = "LEVELS")]
    pub(super) quantiles: Option<Vec<f64>>,
    /// Add the chance of passing each of these values, as in 500,800
    #[arg(long, value_delimiter = ',', value_name = "LIMITS", allow_hyphen_values = true)]
    pub(super) above: Option<Vec<f64>>,
    /// The paths to draw for each series
    #[arg(long, value_name = "N")]
    pub(super) num_samples: Option<u32>,
    #[command(flatten)]
    pub(super) rows: RowFlags,
    /// When a series can't be forecast: stop, or skip it and list it
    #[arg(long, value_name = "ACTION")]
    pub(super) on_error: Option<String>,
    /// Write what each covariate, holiday and event contributes to this file
    #[arg(long, value_name = "FILE")]
    pub(super) explain: Option<PathBuf>,
    #[command(flatten)]
    pub(super) plots: PlotFlags,
    /// Write a page with charts and all that was found to this .html file
    #[arg(long, value_name = "FILE")]
    pub(super) report: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(super) struct PredictArgs {
    #[command(flatten)]
    pub(super) forecast: ForecastFlags,
    /// A table of the covariates over the horizon
    #[arg(long, value_name = "FILE")]
    pub(super) future: Option<PathBuf>,
    /// Also write the paths themselves to this file
    #[arg(long, value_name = "FILE")]
    pub(super) samples: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(super) struct EvaluateArgs {
    #[command(flatten)]
    pub(super) forecast: ForecastFlags,
    /// The forecasts to score for each series
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub(super) windows: usize,
    /// The steps between their origins [default: the horizon]
    #[arg(long, value_name = "N")]
    pub(super) stride: Option<usize>,
    /// Leave each window's first N steps unscored, for a decision with a lead time
    #[arg(long, value_name = "N")]
    pub(super) gap: Option<u32>,
    /// The season of the baseline and of scaled errors [default: the model's]
    #[arg(long, value_name = "N")]
    pub(super) seasonality: Option<usize>,
    /// Write the scores of each series and each step to this file
    #[arg(long, value_name = "FILE")]
    pub(super) scores: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(super) struct BacktestArgs {
    #[command(flatten)]
    pub(super) evaluate: EvaluateArgs,
    /// Train again every N windows [default: train once]
    #[arg(long, value_name = "N")]
    pub(super) refit: Option<usize>,
}

#[derive(clap::Args)]
pub(super) struct ScoreArgs {
    /// The forecast, as predict wrote it
    #[arg(long, value_name = "FILE")]
    pub(super) forecast: PathBuf,
    #[command(flatten)]
    pub(super) sources: Sources,
    #[command(flatten, next_help_heading = "What the forecast holds")]
    pub(super) rows: RowFlags,
}

#[derive(clap::Args)]
pub(super) struct AnomalyArgs {
    #[command(flatten)]
    pub(super) run: RunFlags,
    /// The steps at each series' end to check [default: the model's horizon]
    #[arg(long, value_name = "N")]
    pub(super) last: Option<usize>,
    /// The share of ordinary steps to flag
    #[arg(long, value_name = "SHARE", default_value_t = deepar::AnomalyOptions::default().rate)]
    pub(super) rate: f64,
    /// The table to write: .csv, .parquet or .jsonl [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    pub(super) output: Option<PathBuf>,
    /// When a series can't be checked: stop, or skip it and list it
    #[arg(long, value_name = "ACTION")]
    pub(super) on_error: Option<String>,
    /// Write a page with charts and all that was found to this .html file
    #[arg(long, value_name = "FILE")]
    pub(super) report: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(super) struct TuneArgs {
    #[command(flatten)]
    pub(super) run: RunFlags,
    /// The settings to try, the defaults among them
    #[arg(long, value_name = "N", default_value_t = 20)]
    pub(super) trials: usize,
    /// The forecasts to score for each series [default: as many as the data can spare]
    #[arg(long, value_name = "N")]
    pub(super) windows: Option<usize>,
    /// Leave each window's first N steps unscored
    #[arg(long, value_name = "N")]
    pub(super) gap: Option<u32>,
    #[command(flatten)]
    pub(super) rows: RowFlags,
    /// The config to write
    #[arg(long, short, value_name = "FILE", default_value = "tuned.toml")]
    pub(super) output: PathBuf,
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

#[derive(clap::Args)]
pub(super) struct DevicesArgs {
    /// Show what this ctx would take
    #[arg(long, default_value = "auto")]
    pub(super) ctx: Ctx,
    /// CPU threads; 0 takes all
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(super) threads: usize,
    /// Refresh every second; with --json, log a line each time
    #[arg(long, conflicts_with = "benchmark")]
    pub(super) watch: bool,
    /// Time an update and a roll-out on every device, at these sizes
    #[arg(
        long,
        value_name = "UNITSxBATCH",
        value_delimiter = ',',
        num_args = 0..=1,
        value_parser = parse_size,
        default_missing_values = ["40x32", "40x256", "40x1024", "128x32", "128x256"],
    )]
    pub(super) benchmark: Vec<(usize, usize)>,
    #[command(flatten)]
    pub(super) console: Console,
}

fn parse_size(text: &str) -> Result<(usize, usize), &'static str> {
    let sizes =
        text.split_once('x').and_then(|(units, batch)| units.parse().ok().zip(batch.parse().ok()));
    sizes.ok_or("write the units and the batch size as in 40x32")
}

#[cfg(feature = "serve")]
#[derive(clap::Args)]
pub(super) struct ServeArgs {
    #[command(flatten)]
    pub(super) run: RunFlags,
    /// The address to listen on [default: DEEPAR_HOST, or 127.0.0.1]
    #[arg(long)]
    pub(super) host: Option<String>,
    /// The port; 0 takes a free one [default: SAGEMAKER_BIND_TO_PORT, DEEPAR_PORT, or 8080]
    #[arg(long)]
    pub(super) port: Option<u16>,
    /// Require the bearer token that this environment variable holds [default: DEEPAR_TOKEN, if set]
    #[arg(long, value_name = "NAME")]
    pub(super) token_env: Option<String>,
    /// Allow an address other than the loopback without a token, because something else guards it
    #[arg(long, conflicts_with = "token_env")]
    pub(super) no_token: bool,
    /// The largest request, in megabytes [default: 6, or SAGEMAKER_MAX_PAYLOAD_IN_MB if larger]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub(super) max_body_mb: Option<u16>,
    /// The most instances x paths x steps that a request may ask for [default: 5000000, and for
    /// JSON Lines the server's own paths on each line besides]
    #[arg(long, value_name = "N")]
    pub(super) max_draws: Option<usize>,
    /// The most requests that may wait or run
    #[arg(long, value_name = "N", default_value_t = 128, value_parser = clap::value_parser!(u16).range(1..))]
    pub(super) max_queue: u16,
    /// The seconds that a client gets for its first headers, for a body, and to go on reading
    #[arg(long, value_name = "SECONDS", default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..))]
    pub(super) timeout: u16,
    /// The seconds that a connection may stay idle between requests
    #[arg(long, value_name = "SECONDS", default_value_t = 120, value_parser = clap::value_parser!(u16).range(1..))]
    pub(super) keep_alive: u16,
}
