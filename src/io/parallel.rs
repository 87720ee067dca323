//! Works on several threads, and keeps the order, so that no result depends on their number.

use std::num::NonZero;
use std::ops::ControlFlow;
use std::sync::{Mutex, mpsc};
use std::thread;

use crate::error::Result;

/// With more, they would wait for the two threads that go through everything in order.
const MOST_THREADS: usize = 8;

/// The threads to work with, where 0 asks for all.
pub(super) fn threads(wanted: usize) -> usize {
    let all = || thread::available_parallelism().map_or(1, NonZero::get);
    NonZero::new(wanted).map_or_else(all, NonZero::get).min(MOST_THREADS)
}

/// Gives `take` the `work` of each item in turn, until it breaks or fails. Another thread draws the
/// items, only a few ahead, and does the work too if `threads` is 1.
pub(super) fn in_order<T: Send, U: Send>(
    threads: usize,
    items: impl Iterator<Item = T> + Send,
    work: impl Fn(T) -> U + Sync,
    mut take: impl FnMut(U) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let (jobs, queue) = mpsc::channel::<(T, mpsc::SyncSender<U>)>();
    let (queue, work) = (Mutex::new(queue), &work);
    let next_job = || queue.lock().ok()?.recv().ok();
    let worker = || {
        while let Some((item, outcome)) = next_job() {
            // Nobody waits for it after a break.
            outcome.send(work(item)).ok();
        }
    };
    thread::scope(|scope| {
        let (order, turns) = mpsc::sync_channel(2 * threads - 1);
        scope.spawn(move || {
            for (index, item) in items.enumerate() {
                let (outcome, turn) = mpsc::sync_channel(1);
                if order.send(turn).is_err() {
                    break;
                } else if threads == 1 {
                    outcome.send(work(item)).ok();
                } else {
                    jobs.send((item, outcome)).ok();
                    if index < threads {
                        scope.spawn(worker);
                    }
                }
            }
        });
        // An outcome is lost only to a panic, which the scope passes on.
        for outcome in turns.into_iter().map_while(|turn| turn.recv().ok()) {
            if take(outcome)?.is_break() {
                break;
            }
        }
        Ok(())
    })
}

/// As [`in_order`] to the end, for items that are too small to be handed over one by one.
pub(super) fn in_batches<T: Send, U: Send>(
    threads: usize,
    mut items: impl ExactSizeIterator<Item = T> + Send,
    work: impl Fn(Vec<T>) -> U + Sync,
    mut take: impl FnMut(U) -> Result<()>,
) -> Result<()> {
    let size = (items.len() / (16 * threads)).clamp(1, 1024);
    let batch =
        || Some(items.by_ref().take(size).collect::<Vec<_>>()).filter(|batch| !batch.is_empty());
    in_order(threads, std::iter::from_fn(batch), work, |outcome| {
        take(outcome).map(ControlFlow::Continue)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_item_keeps_its_turn_and_a_break_ends_endless_items() {
        for threads in [1, 2, 5] {
            let work = |item: u64| {
                thread::sleep(std::time::Duration::from_millis(u64::from(item.is_multiple_of(7))));
                2 * item
            };
            let mut taken = Vec::new();
            let take = |outcome| {
                taken.push(outcome);
                Ok(if taken.len() < 50 {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                })
            };
            in_order(threads, 0.., work, take).unwrap();
            assert!(taken.into_iter().eq((0..100).step_by(2)));
        }
    }

    #[test]
    #[should_panic(expected = "scoped thread panicked")]
    fn a_panic_is_not_taken_for_the_end() {
        let work = |item: u32| assert!(item < 3);
        in_order(2, 0.., work, |()| Ok(ControlFlow::Continue(()))).ok();
    }
}
