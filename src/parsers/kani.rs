//! Parses the output of `cargo kani`.

use super::lines::{find_labelled_count, parse_leading_number, push_bounded};
use super::results::TestCounts;

/// Substrings that mark a line as relevant to this parser when the output is scanned.
pub const PREFILTER_PATTERNS: &[&str] = &[
    "\nThread ",
    "Checking harness ",
    "No proof harnesses",
    "Complete - ",
    "cover properties",
    "Verification failed for",
];

/// An incremental parser for Kani's output, and its results.
#[derive(Debug, Default)]
pub struct KaniParser {
    /// The numbers of verified and failed harnesses; `None` if Kani printed no summary.
    pub counts: Option<TestCounts>,
    pub failed_harnesses: Vec<String>,
    /// Harnesses with an unsatisfied `cover!`, which Kani reports as verified.
    pub uncovered_harnesses: Vec<String>,
    /// Each thread's id and the harness that it is checking.
    active_harnesses: Vec<(u64, String)>,
    /// The id in the latest `Thread N:` prefix. Some Kani versions print the prefix only on the
    /// first line of a result.
    current_thread: u64,
}

impl KaniParser {
    pub fn parse_line(&mut self, mut line: &str) {
        if let Some((thread, rest)) = line.strip_prefix("Thread ").and_then(parse_leading_number)
            && let Some(rest) = rest.strip_prefix(':')
        {
            (self.current_thread, line) = (thread, rest);
        }
        let line = line.trim_start();
        if let Some(name) =
            line.strip_prefix("Checking harness ").and_then(|rest| rest.strip_suffix("..."))
        {
            self.active_harnesses.retain(|(thread, _)| *thread != self.current_thread);
            push_bounded(&mut self.active_harnesses, (self.current_thread, name.to_owned()));
        } else if has_unsatisfied_cover(line) {
            let harness =
                self.active_harnesses.iter().find(|(thread, _)| *thread == self.current_thread);
            push_bounded(
                &mut self.uncovered_harnesses,
                harness.map(|(_, name)| name.clone()).unwrap_or_default(),
            );
        } else if let Some(name) = line.strip_prefix("Verification failed for - ") {
            push_bounded(&mut self.failed_harnesses, name.to_owned());
        } else if let Some(counts) = parse_summary(line) {
            self.counts = Some(self.counts.unwrap_or_default().saturating_add(counts));
        }
    }
}

/// Returns true if `line` is like `** 1 of 2 cover properties satisfied`, with fewer than all.
fn has_unsatisfied_cover(line: &str) -> bool {
    let compare_counts = || {
        let (satisfied, rest) = parse_leading_number(line.strip_prefix("** ")?)?;
        let (total, rest) = parse_leading_number(rest.strip_prefix(" of ")?)?;
        rest.starts_with(" cover properties satisfied").then_some(satisfied < total)
    };
    compare_counts() == Some(true)
}

fn parse_summary(line: &str) -> Option<TestCounts> {
    if line.starts_with("No proof harnesses ") {
        return Some(TestCounts::default());
    }
    let counts = line.strip_prefix("Complete - ")?;
    Some(TestCounts {
        passed: find_labelled_count(counts, "successfully verified harness")?,
        failed: find_labelled_count(counts, "failure")?,
        ignored: 0,
    })
}
