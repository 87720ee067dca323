//! Works on several threads, and keeps the order, so that no result depends on their number.

use std::num::NonZero;
use std::ops::ControlFlow;

use rayon::prelude::*;

use crate::error::{Result, error};

/// More would only wait for the one that takes their results in order.
const MOST_THREADS: usize = 8;

/// Runs `job` in a pool of its own, which rayon then uses. 0 `threads` asks for all.
pub(super) fn on_threads<T: Send>(
    threads: usize,
    job: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    let all = || std::thread::available_parallelism().map_or(1, NonZero::get);
    let threads = NonZero::new(threads).map_or_else(all, NonZero::get).min(MOST_THREADS);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
    pool.map_err(|cause| error!(Io, "cannot start {threads} threads: {cause}"))?.install(job)
}

/// Gives `take` the `work` of each item in turn, until it breaks or fails. The next few items are
/// worked on meanwhile.
pub(super) fn in_order<T: Send, U: Send>(
    mut items: impl Iterator<Item = T> + Send,
    work: impl Fn(T) -> U + Sync,
    mut take: impl FnMut(U) -> Result<ControlFlow<()>> + Send,
) -> Result<()> {
    let mut next_batch = || {
        let batch: Vec<T> = items.by_ref().take(2 * rayon::current_num_threads()).collect();
        batch.into_par_iter().map(&work).collect::<Vec<U>>()
    };
    let mut batch = next_batch();
    while !batch.is_empty() {
        let goes_on = |outcome: &Result<_>| matches!(outcome, Ok(ControlFlow::Continue(())));
        let take_all = || batch.into_iter().map(&mut take).find(|outcome| !goes_on(outcome));
        match rayon::join(take_all, &mut next_batch) {
            (Some(ending), _) => return ending.map(drop),
            (None, next) => batch = next,
        }
    }
    Ok(())
}
