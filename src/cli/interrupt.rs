//! Ctrl-C and SIGTERM.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::failure::{Failure, INTERRUPTED, Result};

/// For the work to notice and tidy up. Reading a file or waiting on a pipe never notices.
const GRACE: Duration = Duration::from_secs(3);

static REQUESTED: AtomicBool = AtomicBool::new(false);

pub(super) fn install() -> Result<()> {
    let on_signal = || {
        REQUESTED.store(true, Ordering::Relaxed);
        std::thread::sleep(GRACE);
        std::process::exit(INTERRUPTED.into());
    };
    ctrlc::set_handler(on_signal)
        .map_err(|cause| Failure::other(format!("cannot listen for Ctrl-C: {cause}")))
}

pub(super) fn check() -> Result<()> {
    if REQUESTED.load(Ordering::Relaxed) { Err(Failure::interrupted()) } else { Ok(()) }
}
