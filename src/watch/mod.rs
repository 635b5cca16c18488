//! `--watch`: cancels the gates whose inputs are edited during a run, and decides when to start the
//! next run.
//!
//! The caller owns the loop and all output. For each run it calls [`Watcher::start_round`],
//! `supervise_run`, `classify_changes` and, unless the result is already stale, `wait_for_edit`.

mod running_gates;
mod scanner;
mod watcher;

pub use self::watcher::{PostRunChanges, Watcher};
