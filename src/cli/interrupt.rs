//! Ctrl-C and SIGTERM.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::failure::{Failure, INTERRUPTED, Result};

/// For the work to notice, write its checkpoint and tidy up.
const GRACE: Duration = Duration::from_secs(20);
/// Signals this close are one, which reached both the process and its group.
const ECHO: Duration = Duration::from_millis(250);

static IS_DEFERRED: AtomicBool = AtomicBool::new(false);
static REQUESTED: AtomicBool = AtomicBool::new(false);

/// The first signal asks the work to end, and a second ends it.
pub(super) fn install() -> Result<()> {
    let mut first = None;
    let on_signal = move || {
        let is_second = first.get_or_insert_with(Instant::now).elapsed() > ECHO;
        if is_second || !IS_DEFERRED.load(Ordering::Relaxed) {
            std::process::exit(INTERRUPTED.into());
        }
        REQUESTED.store(true, Ordering::Relaxed);
        std::thread::spawn(|| {
            std::thread::sleep(GRACE);
            std::process::exit(INTERRUPTED.into());
        });
    };
    keeping_nohup(|| ctrlc::set_handler(on_signal))
        .map_err(|cause| Failure::other(format!("cannot listen for Ctrl-C: {cause}")))
}

/// The handler takes SIGHUP too, which `nohup` has set to be ignored.
#[cfg(unix)]
#[expect(unsafe_code, reason = "the standard library can't ask how a signal is handled")]
fn keeping_nohup<T>(install: impl FnOnce() -> T) -> T {
    // SAFETY: ignoring a signal runs no code of ours, and `install` sets its own handler.
    let ignore = || unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) };
    let (earlier, installed) = (ignore(), install());
    if earlier == libc::SIG_IGN {
        ignore();
    }
    installed
}

#[cfg(not(unix))]
fn keeping_nohup<T>(install: impl FnOnce() -> T) -> T {
    install()
}

/// From now on there is something to lose, so the work must `check` and end by itself.
pub(super) fn defer() {
    IS_DEFERRED.store(true, Ordering::Relaxed);
}

pub(super) fn check() -> Result<()> {
    if REQUESTED.load(Ordering::Relaxed) { Err(Failure::interrupted()) } else { Ok(()) }
}

/// The same, for the library's observers.
pub(super) fn flow() -> ControlFlow<()> {
    check().map_or(ControlFlow::Break(()), ControlFlow::Continue)
}
