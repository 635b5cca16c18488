//! Traces one attempt of a gate, and decides whether its result stands. Tracing must never change a
//! verdict, so on any evidence that it may have, the attempt is repeated without it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::model::outcome::{Outcome, Verdict};
use crate::process::{CancelLevel, CancellationToken};
use crate::trace::{Trace, TraceSession};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long an attempt that will be discarded may continue. Most fail at once, and then release what
/// they hold. One that waits for the effect of a failed call is terminated.
const DISCARD_DELAY: Duration = Duration::from_secs(2);

/// Why a traced attempt is repeated without tracing.
pub enum DiscardReason {
    /// The gate did something that behaves differently when traced.
    Interference(String),
    /// The gate may have timed out because tracing slowed it down.
    Overhead,
    /// The gate did not pass, and for this reason the tracer may have missed an interference.
    IncompleteTrace(String),
    /// A program could not be executed. The untraced attempt reports why.
    StartFailure,
}

impl DiscardReason {
    /// Returns why the attempt that gave `outcome` and `trace` after `elapsed` must be discarded.
    pub fn find(trace: &Trace, outcome: &Outcome, elapsed: Duration) -> Option<Self> {
        let is_timed_out = outcome.verdict == Verdict::TimedOut;
        if let Some(reason) = trace.find_interference() {
            Some(Self::Interference(reason.to_owned()))
        } else if trace.has_start_failure() {
            Some(Self::StartFailure)
        } else if is_timed_out && trace.may_explain_timeout(elapsed) {
            Some(Self::Overhead)
        } else if !is_timed_out && trace.has_killed_tracer() {
            // After a timeout, the supervisor kills the tracer with a command that ignores SIGTERM.
            Some(Self::Interference("its tracer was killed".to_owned()))
        } else {
            let reason = trace.find_incompleteness().filter(|_| !outcome.verdict.is_pass())?;
            Some(Self::IncompleteTrace(reason.to_owned()))
        }
    }

    /// Returns why later runs should not be traced either, given the `outcome` of the untraced attempt.
    pub fn get_lasting_reason(&self, outcome: &Outcome) -> Option<&str> {
        match self {
            Self::Interference(reason) | Self::IncompleteTrace(reason) => Some(reason),
            Self::Overhead if outcome.verdict != Verdict::TimedOut => {
                Some("it times out when it is traced")
            }
            Self::Overhead | Self::StartFailure => None,
        }
    }
}

/// Calls `run_attempt`, and cancels `cancel` if `session` shows an interference meanwhile.
pub(super) fn supervise_attempt<T>(
    session: &TraceSession,
    cancel: &CancellationToken,
    run_attempt: impl FnOnce() -> T,
) -> T {
    let is_finished = AtomicBool::new(false);
    let poll_interference = || {
        let mut detected_at = None;
        while !is_finished.load(Ordering::SeqCst) {
            std::thread::park_timeout(POLL_INTERVAL);
            detected_at = detected_at.or_else(|| session.has_interference().then(Instant::now));
            if detected_at.is_some_and(|time| time.elapsed() > DISCARD_DELAY) {
                return cancel.cancel(CancelLevel::Terminate);
            }
        }
    };
    std::thread::scope(|scope| {
        let poll_thread = scope.spawn(poll_interference);
        // The scope joins `poll_thread`, so it must be stopped after a panic too.
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(run_attempt));
        is_finished.store(true, Ordering::SeqCst);
        poll_thread.thread().unpark();
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
