//! Finds the start and end of each libtest run in output that tests can also write to.
//!
//! `running N tests` opens a run, and a summary whose counts total N closes it. Runs opened in
//! between were printed by a test, and are discarded. A summary printed by a test may close a run
//! early; the real summary comes later and replaces it.

use super::syntax::{
    parse_result_line, parse_run_header, parse_signal, parse_summary, parse_test_binary,
};
use crate::parsers::lines::find_labelled_count;
use crate::parsers::results::{TestBinary, TestCounts, TestStatus};

/// Substrings that mark a line as relevant to this parser when the output is scanned.
pub const PREFILTER_PATTERNS: &[&str] = &[
    "\nrunning ",
    "test result: ",
    "failures:",
    " FAILED",
    "  Running ",
    "Doc-tests ",
    ", to rerun pass",
    "didn't exit successfully",
    r#"{ "type": "suite""#,
];

const MAX_NESTING_DEPTH: usize = 64;
const MAX_RUNS: usize = 4096;
const MAX_FAILURES: usize = 200;
const MAX_SILENT_TARGETS: usize = 200;
/// The memory limit for the names of failed tests, over the whole stream.
const MAX_NAME_BYTES: usize = 1 << 20;

/// One execution of a libtest binary.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct LibtestRun {
    pub binary: Option<TestBinary>,
    /// The N of `running N tests`. `None` if that line is missing, as after `| tail`.
    pub announced_count: Option<u64>,
    pub summary: Option<TestCounts>,
    /// The number of tests that were filtered out.
    pub filtered_count: u64,
    /// Identifies the cargo invocation that started the run. Invocations with `--quiet` cannot be
    /// told apart, and share one index.
    pub invocation_index: usize,
    /// The summed counts of later runs that were dropped because of [`MAX_RUNS`].
    pub overflow: TestCounts,
    /// The names of the failed tests.
    pub failures: Vec<String>,
    /// The signal that killed the binary, such as `SIGABRT`.
    pub signal: Option<String>,
    /// The arguments in cargo's "to rerun pass" hint. Present only if cargo reported a failure.
    pub rerun_args: Option<String>,
    /// The indexes of the run's first and last lines, among the lines passed to the parser.
    pub first_line: usize,
    pub last_line: usize,
}

impl LibtestRun {
    /// Returns the summary plus `overflow`, or `None` if the run printed no summary.
    pub fn get_counts(&self) -> Option<TestCounts> {
        Some(self.summary?.saturating_add(self.overflow))
    }

    pub fn is_doctest(&self) -> bool {
        self.binary.as_ref().is_some_and(|binary| binary.is_doctest)
    }
}

/// An incremental parser that collects a [`LibtestRun`] for each run.
#[derive(Debug, Default)]
pub struct LibtestParser {
    /// The binaries that cargo announced but that started no run. Each run removes the latest
    /// entry, so the length is correct even if a pipe delays stdout relative to stderr.
    pub silent_targets: Vec<TestBinary>,
    /// The value that new runs get as their [`LibtestRun::invocation_index`].
    pub invocation_index: usize,
    runs: Vec<LibtestRun>,
    /// Indexes into `runs` of those that have no summary yet, outermost first.
    open_runs: Vec<usize>,
    /// The binary that cargo announced last, until it starts a run.
    pending_binary: Option<TestBinary>,
    /// The test names under the latest `failures:` heading.
    failure_list: Vec<String>,
    is_in_failure_list: bool,
    /// The index of the run that cargo last reported as failed.
    last_failed_run: Option<usize>,
    name_bytes: usize,
    line_count: usize,
}

impl LibtestParser {
    pub fn parse_line(&mut self, line: &str) {
        self.line_count += 1;
        if self.is_in_failure_list {
            if let Some(name) = line.strip_prefix("    ") {
                self.is_in_failure_list = self.try_reserve_name(self.failure_list.len(), name);
                return self.failure_list.extend(self.is_in_failure_list.then(|| name.to_owned()));
            }
            self.is_in_failure_list = line.is_empty();
        }
        if line == "failures:" {
            self.failure_list.clear();
            self.is_in_failure_list = true;
        } else if let Some(count) = parse_run_header(line) {
            self.open_run(count);
        } else if let Some(summary) = parse_summary(line) {
            self.close_run(summary, find_labelled_count(line, "filtered out").unwrap_or(0));
        } else if let Some(binary) = parse_test_binary(line) {
            if !self.has_open_run() && self.silent_targets.len() < MAX_SILENT_TARGETS {
                self.silent_targets.push(binary.clone());
            }
            self.pending_binary = Some(binary);
        } else if line.ends_with(" FAILED") {
            self.record_failed_test(line);
        } else if let Some((_, arguments)) =
            line.strip_suffix('`').and_then(|text| text.split_once(", to rerun pass `"))
        {
            self.record_failed_binary(arguments);
        } else if line.starts_with("  process didn't exit successfully: ")
            && let Some(run) =
                self.last_failed_run.take().and_then(|index| self.runs.get_mut(index))
        {
            run.signal = parse_signal(line);
        }
    }

    pub fn needs_next_line(&self) -> bool {
        self.is_in_failure_list
    }

    /// Returns true inside a run, where any line may have been printed by a test.
    pub fn has_open_run(&self) -> bool {
        !self.open_runs.is_empty()
    }

    pub fn finish(mut self) -> Vec<LibtestRun> {
        // A test that spawns its own binary, whose child exits without a summary, leaves an extra
        // open run. If both announced the same count, the summary was assigned to the child, so it
        // is moved to the parent. If cargo names no binary, as under `--quiet`, the later run could
        // be the next binary instead, so the run stays unfinished.
        self.open_runs.retain(|index| self.runs[*index].binary.is_some());
        while let Some(index) = self.open_runs.pop() {
            let later_runs = self.runs[index + 1..].iter().take_while(|run| run.binary.is_none());
            let is_same_size = |run: &LibtestRun| {
                run.summary.is_some() && run.announced_count == self.runs[index].announced_count
            };
            if let Some(offset) = later_runs.take(MAX_NESTING_DEPTH).position(is_same_size) {
                let child =
                    self.runs.drain(index + 1..=index + 1 + offset).next_back().unwrap_or_default();
                let outer = &mut self.runs[index];
                *outer = LibtestRun {
                    binary: outer.binary.take(),
                    first_line: outer.first_line,
                    ..child
                };
            }
        }
        self.runs
    }

    fn open_run(&mut self, count: u64) {
        if !self.has_open_run() {
            self.silent_targets.pop();
        }
        if self.open_runs.len() < MAX_NESTING_DEPTH {
            let index = self.push_run(Some(count));
            self.open_runs.push(index);
        }
    }

    /// Appends a run and returns its index. At [`MAX_RUNS`], first merges the last run into the
    /// `overflow` of the preceding one.
    fn push_run(&mut self, announced_count: Option<u64>) -> usize {
        if self.runs.len() >= MAX_RUNS
            && self.open_runs.last() != Some(&(self.runs.len() - 1))
            && let (Some(last), Some(previous)) = (self.runs.pop(), self.runs.last_mut())
        {
            previous.overflow = previous
                .overflow
                .saturating_add(last.summary.unwrap_or_default())
                .saturating_add(last.overflow);
        }
        // Rustdoc prints two runs under one heading: the merged doctests, then the others.
        let get_doctest_binary = || {
            self.runs
                .last()
                .filter(|run| run.summary.is_some() && run.rerun_args.is_none())?
                .binary
                .clone()
                .filter(|binary| binary.is_doctest)
        };
        let (binary, line) =
            (self.pending_binary.take().or_else(get_doctest_binary), self.line_count - 1);
        self.runs.push(LibtestRun {
            binary,
            announced_count,
            invocation_index: self.invocation_index,
            first_line: line,
            last_line: line,
            ..LibtestRun::default()
        });
        self.runs.len() - 1
    }

    fn close_run(&mut self, summary: TestCounts, filtered_count: u64) {
        let failure_list = std::mem::take(&mut self.failure_list);
        let Some(index) = self.find_run_for_summary(summary) else { return };
        self.open_runs.retain(|open_index| *open_index < index);
        self.runs.truncate(index + 1);
        let run = &mut self.runs[index];
        (run.summary, run.filtered_count) = (Some(summary), filtered_count);
        run.last_line = self.line_count - 1;
        (run.overflow, run.signal, run.rerun_args) = Default::default();
        if summary.failed == 0 || !failure_list.is_empty() {
            run.failures = failure_list;
            run.failures.truncate(usize::try_from(summary.failed).unwrap_or(usize::MAX));
        }
    }

    /// Returns the index of the run that `summary` closes, adding a run if the header is missing.
    /// Returns `None` if `summary` matches no run, which means that a test printed it.
    fn find_run_for_summary(&mut self, summary: TestCounts) -> Option<usize> {
        let matches_total =
            |index: &usize| self.runs[*index].announced_count == Some(summary.count_total());
        if self.has_open_run() {
            return self.open_runs.iter().copied().rfind(matches_total);
        }
        if self.pending_binary.is_some()
            || self.runs.last().is_none_or(|run| run.announced_count.is_none())
        {
            return Some(self.push_run(None));
        }
        let binary_start = self.runs.iter().rposition(|run| run.binary.is_some()).unwrap_or(0);
        (binary_start..self.runs.len()).rev().take(MAX_NESTING_DEPTH).find(matches_total)
    }

    /// Records the test that `line` reports as failed. These names are the only ones available if
    /// the binary is killed before it prints its list of failures.
    fn record_failed_test(&mut self, line: &str) {
        let pretty_format_name = parse_result_line(line)
            .filter(|(_, status)| *status == TestStatus::Failed)
            .map(|(name, _)| name);
        if let (Some(name), Some(&index)) =
            (pretty_format_name.or(line.strip_suffix(" --- FAILED")), self.open_runs.last())
            && self.try_reserve_name(self.runs[index].failures.len(), name)
        {
            self.runs[index].failures.push(name.to_owned());
        }
    }

    /// Handles cargo's "to rerun pass `arguments`" line. It refers to the run whose summary just
    /// reported a failure, or else to one that ended without a summary.
    fn record_failed_binary(&mut self, arguments: &str) {
        let has_unattributed_failure = |run: &LibtestRun| {
            run.rerun_args.is_none() && run.summary.is_some_and(|summary| summary.failed > 0)
        };
        // Doctests form two runs, and the first may be the one that failed.
        if let [.., first, second] = self.runs.as_mut_slice()
            && arguments.ends_with("--doc")
            && has_unattributed_failure(first)
        {
            first.rerun_args = Some(arguments.to_owned());
            if second.summary.is_some_and(|summary| summary.failed == 0) {
                return;
            }
        }
        let index = if self.pending_binary.is_some() {
            self.push_run(None)
        } else if self.runs.last().is_some_and(has_unattributed_failure) {
            self.runs.len() - 1
        } else {
            match self.open_runs.pop() {
                Some(index) => index,
                None if self.runs.last().is_some_and(|run| run.rerun_args.is_none()) => {
                    self.runs.len() - 1
                }
                None => self.push_run(None),
            }
        };
        self.runs[index].rerun_args = Some(arguments.to_owned());
        self.last_failed_run = Some(index);
    }

    /// Returns true, and adds `name` to `name_bytes`, if it fits in a list of `list_len` names.
    fn try_reserve_name(&mut self, list_len: usize, name: &str) -> bool {
        let fits = list_len < MAX_FAILURES && self.name_bytes < MAX_NAME_BYTES;
        self.name_bytes += if fits { name.len() + size_of::<String>() } else { 0 };
        fits
    }
}
