//! Parses the arguments, runs one command, and turns its outcome into an exit status. It lives in
//! the library so that the Python wheel can hold it too, and uses nothing but the public API.

mod anomalies;
mod args;
mod cluster;
mod console;
mod destinations;
mod devices;
mod evaluate;
mod failure;
mod init;
mod input;
mod inspect;
mod interrupt;
mod predict;
mod progress;
mod report;
mod scores;
#[cfg(feature = "serve")]
mod serve;
mod settings;
mod train;
mod tune;
mod usage;

use std::ffi::OsString;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, PoisonError};

use args::{Args, Command};
use clap::{CommandFactory, Parser};
use failure::{Failure, Result};

fn run(command: Command) -> Result<()> {
    match command {
        #[cfg(feature = "serve")]
        Command::Serve(_) => {}
        _ => interrupt::install()?,
    }
    match command {
        Command::Train(args) => together(|| train::train(&args)),
        Command::Predict(args) => together(|| predict::predict(&args)),
        Command::Forecast(args) => together(|| predict::forecast(&args)),
        Command::Evaluate(args) => together(|| evaluate::evaluate(&args)),
        Command::Backtest(args) => together(|| evaluate::backtest(&args)),
        Command::Anomalies(args) => together(|| anomalies::anomalies(&args)),
        Command::Tune(args) => together(|| tune::tune(&args)),
        Command::Score(args) => evaluate::score(&args),
        Command::Inspect(args) => inspect::inspect(&args),
        Command::Init(args) => init::init(&args),
        Command::Devices(args) => devices::devices(&args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Args::command(), "deepar", &mut script);
            console::to_stdout(&String::from_utf8_lossy(&script))
        }
        #[cfg(feature = "serve")]
        Command::Serve(args) => serve::serve(&args),
    }
}

/// The library turns other crates' panics on damaged files into errors, so a panic is shown only if
/// it gets this far.
static LAST_PANIC: Mutex<String> = Mutex::new(String::new());

fn guarded(job: impl FnOnce() -> Result<()>) -> Result<()> {
    panic::catch_unwind(AssertUnwindSafe(job)).unwrap_or_else(|_| {
        let message = LAST_PANIC.lock().unwrap_or_else(PoisonError::into_inner);
        Err(Failure::other(format!("a bug in deepar: {message}")))
    })
}

/// Each rank says its own error before it ends the others.
fn together(job: impl FnOnce() -> Result<()>) -> Result<()> {
    match cluster::run_together(|| console::exit_status(guarded(job)))? {
        0 => Ok(()),
        status => Err(Failure { status, message: String::new() }),
    }
}

/// Runs the `deepar` command, whose name is the first of `arguments`, and gives its exit status.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let command = Args::parse_from(arguments).command;
    panic::set_hook(Box::new(|info| {
        *LAST_PANIC.lock().unwrap_or_else(PoisonError::into_inner) = info.to_string()
    }));
    console::exit_status(guarded(|| run(command)))
}
