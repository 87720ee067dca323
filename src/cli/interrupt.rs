//! Ctrl-C and SIGTERM.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::failure::{Failure, INTERRUPTED, Result};

/// For the work to notice, write its checkpoint and tidy up.
const GRACE: Duration = Duration::from_secs(20);

static IS_DEFERRED: AtomicBool = AtomicBool::new(false);
static REQUESTED: AtomicBool = AtomicBool::new(false);

pub(super) fn install() -> Result<()> {
    let on_signal = || {
        REQUESTED.store(true, Ordering::Relaxed);
        if IS_DEFERRED.load(Ordering::Relaxed) {
            std::thread::sleep(GRACE);
        }
        std::process::exit(INTERRUPTED.into());
    };
    ctrlc::set_handler(on_signal)
        .map_err(|cause| Failure::other(format!("cannot listen for Ctrl-C: {cause}")))
}

/// From now on there is something to lose, so the work must `check` and end by itself.
pub(super) fn defer() {
    IS_DEFERRED.store(true, Ordering::Relaxed);
}

pub(super) fn check() -> Result<()> {
    if REQUESTED.load(Ordering::Relaxed) { Err(Failure::interrupted()) } else { Ok(()) }
}
