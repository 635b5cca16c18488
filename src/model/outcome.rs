//! The outcome of a gate, and the exit of a process.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The result of a gate. The scheduler relies on the order of the variants: when it combines the
/// verdicts of matrix cells or dependencies, a later skip or failure takes precedence.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Passed,
    /// It passed in an earlier run with the same inputs.
    Cached,
    /// It did not run because of `when` or `--skip`, or because a gate that it needs was skipped.
    Skipped,
    Failed,
    TimedOut,
    /// It could not be run or evaluated, for example because a requirement is missing.
    Error,
    /// It did not run because a dependency failed.
    Blocked,
    /// An interrupt or `--fail-fast` stopped it, or prevented it from starting.
    Cancelled,
}

impl Verdict {
    /// Returns true if the checks passed on this code, in this run or a cached one.
    pub fn is_pass(self) -> bool {
        matches!(self, Verdict::Passed | Verdict::Cached)
    }

    /// Returns true if this verdict fails the run. `Skipped` is neither a pass nor a failure.
    pub fn is_failure(self) -> bool {
        !self.is_pass() && self != Verdict::Skipped
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Verdict::Passed => "passed",
            Verdict::Cached => "cached",
            Verdict::Skipped => "skipped",
            Verdict::Failed => "failed",
            Verdict::TimedOut => "timed-out",
            Verdict::Error => "error",
            Verdict::Blocked => "blocked",
            Verdict::Cancelled => "cancelled",
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A failing test, refuted harness, surviving mutant or crash file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// Identifies the item, for example by a test's name.
    #[serde(rename = "what")]
    pub description: String,
    /// A shell command that reproduces it.
    pub reproduce: Option<String>,
}

/// A gate's verdict and its details. The serialized field names are part of the report format.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    pub verdict: Verdict,
    pub reason: Option<String>,
    /// The number of tests, proofs, fuzz runs or mutants that passed or failed.
    pub executed: Option<u64>,
    /// The number of them that the tool itself skipped.
    pub inner_skipped: Option<u64>,
    #[serde(default)]
    pub duration_ms: u64,
    /// The path of the gate's log file.
    pub log: Option<String>,
    /// The last lines of output of a gate that did not pass.
    #[serde(default)]
    pub tail: String,
    #[serde(default)]
    pub findings: Vec<Finding>,
    /// Messages for the user that do not affect the verdict.
    #[serde(default)]
    pub notes: Vec<String>,
    /// The gate was skipped because of an `Os` or `Arch` predicate alone.
    #[serde(default)]
    pub platform_skip: bool,
    /// The gate was skipped, and `--require` turned that into an error. It is not serialized.
    #[serde(skip)]
    pub is_rejected_skip: bool,
    /// A digest of what this gate checked and produced. It is part of the cache key of each gate
    /// that needs this one.
    #[serde(rename = "stamp", default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
}

impl Outcome {
    pub fn new(verdict: Verdict) -> Self {
        Outcome {
            verdict,
            reason: None,
            executed: None,
            inner_skipped: None,
            duration_ms: 0,
            log: None,
            tail: String::new(),
            findings: Vec::new(),
            notes: Vec::new(),
            platform_skip: false,
            is_rejected_skip: false,
            fingerprint: None,
        }
    }

    pub fn with_reason(verdict: Verdict, reason: impl Into<String>) -> Self {
        Outcome { reason: Some(reason.into()), ..Outcome::new(verdict) }
    }

    /// Creates an `Error` outcome. The reason includes the causes of an `anyhow::Error`.
    pub fn error(reason: impl fmt::Display) -> Self {
        Outcome::with_reason(Verdict::Error, format!("{reason:#}"))
    }

    pub fn skipped(reason: impl Into<String>, platform_skip: bool) -> Self {
        Outcome { platform_skip, ..Outcome::with_reason(Verdict::Skipped, reason) }
    }

    /// Yields every string that may contain the gate's output or command, for masking secrets.
    pub fn iter_texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let findings = (self.findings.iter_mut())
            .flat_map(|finding| finding.reproduce.iter_mut().chain([&mut finding.description]));
        self.reason.iter_mut().chain(&mut self.notes).chain([&mut self.tail]).chain(findings)
    }

    /// Turns a skip into an error, for `--require`. Other outcomes are unchanged.
    pub fn reject_skip(self) -> Self {
        match self.verdict {
            Verdict::Skipped => Outcome {
                is_rejected_skip: true,
                ..Outcome::error(format!(
                    "required, but skipped: {}",
                    self.reason.unwrap_or_default()
                ))
            },
            _ => self,
        }
    }

    /// Records a failure outside the gate's main command, such as in `cleanup`. If the outcome is
    /// already a failure, it keeps its verdict, and `reason` becomes a note.
    pub fn record_failure(&mut self, verdict: Verdict, reason: String) {
        if self.verdict.is_failure() {
            self.notes.push(reason);
        } else {
            (self.verdict, self.reason) = (verdict, Some(reason));
        }
    }
}

/// How a supervised process ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ProcessExit {
    Code(i32),
    /// Killed by a signal that the runner did not send.
    Signal(&'static str),
    /// The runner terminated the process, so its exit code is meaningless.
    Stopped(StopReason),
}

/// Why the runner terminated a process.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StopReason {
    TimedOut(Duration),
    Cancelled,
    /// Its memory use exceeded this number of bytes.
    OutOfMemory(u64),
}

impl ProcessExit {
    pub fn is_success(self) -> bool {
        self == ProcessExit::Code(0)
    }

    /// Returns the outcome implied by the exit alone, without examining the output.
    pub fn to_outcome(self) -> Outcome {
        let verdict = match self {
            ProcessExit::Code(0) => return Outcome::new(Verdict::Passed),
            ProcessExit::Stopped(StopReason::TimedOut(_)) => Verdict::TimedOut,
            ProcessExit::Stopped(StopReason::Cancelled) => Verdict::Cancelled,
            ProcessExit::Code(_)
            | ProcessExit::Signal(_)
            | ProcessExit::Stopped(StopReason::OutOfMemory(_)) => Verdict::Failed,
        };
        Outcome::with_reason(verdict, self.to_string())
    }
}

impl fmt::Display for ProcessExit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            ProcessExit::Code(code) => write!(f, "exit code {code}"),
            ProcessExit::Signal(name) => write!(f, "killed by {name}"),
            ProcessExit::Stopped(StopReason::TimedOut(timeout)) => {
                write!(f, "timed out after {}", humantime::format_duration(timeout))
            }
            ProcessExit::Stopped(StopReason::Cancelled) => f.write_str("stopped by the runner"),
            ProcessExit::Stopped(StopReason::OutOfMemory(bytes)) => {
                write!(f, "stopped for using more than {} MiB of memory", bytes >> 20)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_exit_code_zero_passes() {
        let minute = Duration::from_secs(60);
        for (exit, verdict, reason) in [
            (ProcessExit::Code(0), "passed", None),
            (ProcessExit::Code(3), "failed", Some("exit code 3")),
            (ProcessExit::Signal("SIGSEGV"), "failed", Some("killed by SIGSEGV")),
            (
                ProcessExit::Stopped(StopReason::TimedOut(minute)),
                "timed-out",
                Some("timed out after 1m"),
            ),
            (
                ProcessExit::Stopped(StopReason::Cancelled),
                "cancelled",
                Some("stopped by the runner"),
            ),
            (
                ProcessExit::Stopped(StopReason::OutOfMemory(2 << 20)),
                "failed",
                Some("stopped for using more than 2 MiB of memory"),
            ),
        ] {
            let outcome = exit.to_outcome();
            assert_eq!(outcome.verdict.to_string(), verdict);
            assert_eq!(outcome.reason.as_deref(), reason);
            assert_eq!(exit.is_success(), verdict == "passed");
        }
    }

    #[test]
    fn a_skip_is_neither_a_pass_nor_a_failure_unless_required() {
        let skip = Outcome::skipped("no tool", true);
        assert!(skip.platform_skip && !skip.verdict.is_pass() && !skip.verdict.is_failure());
        let error = Outcome::error("required, but skipped: no tool");
        assert_eq!(skip.reject_skip(), Outcome { is_rejected_skip: true, ..error });
        assert_eq!(Outcome::new(Verdict::Cached).reject_skip().verdict, Verdict::Cached);
    }

    #[test]
    fn a_recorded_failure_replaces_a_pass_but_not_an_earlier_failure() {
        let mut outcome = Outcome::new(Verdict::Passed);
        outcome.record_failure(Verdict::Failed, "first".into());
        outcome.record_failure(Verdict::Error, "second".into());
        assert_eq!((outcome.verdict, outcome.reason.as_deref()), (Verdict::Failed, Some("first")));
        assert_eq!(outcome.notes, ["second"]);
    }
}
