//! Parses the output of `cargo nextest run`.

use super::lines::{find_labelled_count, parse_leading_number};
use super::results::{SuiteResult, TestBinary, TestCounts, TestResult, TestStatus};
use crate::text::ansi::strip_ansi;

/// Substrings that mark a line as relevant to this parser when the output is scanned.
pub const PREFILTER_PATTERNS: &[&str] = &[
    "    Starting ",
    " Summary [",
    "Stress test [",
    "FAIL",
    " SIG",
    "TIMEOUT",
    "TRY ",
    "── std",
    "── output",
    "── STD",
    "--- STD",
];

/// Nextest's exit code when its filters match no test.
pub const NO_TESTS_EXIT_CODE: i32 = 4;

const MAX_FAILURES: usize = 200;
const MAX_RUNS: usize = 16;

/// Returns one [`SuiteResult`] per run in `output`. Nextest lists every test only with
/// `--status-level all`, and prints a failed test's output with `--failure-output immediate`.
pub fn parse_output(output: &str) -> Vec<SuiteResult> {
    let mut parser = NextestParser { keeps_all_tests: true, ..NextestParser::default() };
    strip_ansi(output).lines().for_each(|line| parser.parse_line(line));
    parser.suites
}

/// An incremental parser that collects a [`SuiteResult`] for each run.
#[derive(Debug, Default)]
pub struct NextestParser {
    pub suites: Vec<SuiteResult>,
    /// If false, only the names of failed tests are kept, up to [`MAX_FAILURES`] per run.
    keeps_all_tests: bool,
    /// 0 outside a run, 1 inside one, and more inside a nested run that a test started.
    depth: usize,
    /// The index of the test to which the following output lines belong.
    output_owner: Option<usize>,
    /// Nextest indents test output, which is its default.
    is_output_indented: bool,
    /// Nextest is printing test output after its summary. This lasts until cargo finishes another
    /// build.
    is_replaying_output: bool,
    /// The summed counts of the iterations of the current stress run.
    stress_counts: TestCounts,
}

impl NextestParser {
    pub fn parse_line(&mut self, line: &str) {
        if let Some(is_output_indented) = parse_output_heading(line) {
            self.is_output_indented = is_output_indented;
            self.is_replaying_output |=
                !is_output_indented && self.depth == 0 && !self.suites.is_empty();
        } else if line.starts_with("    Finished ") {
            self.is_replaying_output = false;
        } else if line
            .strip_prefix("    Starting ")
            .and_then(parse_leading_number)
            .is_some_and(|(_, rest)| rest.contains(" across "))
        {
            self.start_run();
        } else if let Some((label, rest)) = parse_status_line(line) {
            self.record_status(label, rest);
        } else if line.starts_with("────────────") {
            self.output_owner = None;
        } else if let (Some(index), Some(suite)) = (self.output_owner, self.suites.last_mut()) {
            let line =
                line.strip_prefix("    ").filter(|_| self.is_output_indented).unwrap_or(line);
            suite.tests[index].output.extend([line, "\n"]);
        }
    }

    /// Returns true while libtest output can only come from a test that nextest already counts.
    pub fn owns_output(&self) -> bool {
        self.depth > 0 || self.is_replaying_output
    }

    fn start_run(&mut self) {
        self.depth += 1;
        if self.depth > 1 {
            return;
        }
        (self.output_owner, self.is_replaying_output, self.stress_counts) = Default::default();
        if !self.keeps_all_tests && self.suites.len() == MAX_RUNS {
            let oldest = self.suites.remove(0);
            self.suites[0].summary =
                oldest.summary.zip(self.suites[0].summary).map(|(a, b)| a.saturating_add(b));
        }
        self.suites.push(SuiteResult::default());
    }

    /// Handles a status line, as split by [`parse_status_line`]. Lines of nested runs are ignored.
    fn record_status(&mut self, label: &str, rest: &str) {
        if label == "Summary" && self.depth == 0 && parse_counts(rest).is_some() {
            self.start_run(); // The `Starting` line was removed, as by `| tail`.
        }
        if label == "Summary" {
            self.depth = self.depth.saturating_sub(1);
        }
        let Some(suite) =
            self.suites.last_mut().filter(|_| self.depth <= usize::from(label != "Summary"))
        else {
            return;
        };
        self.output_owner = None;
        match label {
            "Summary" if rest.contains("stress run") => suite.summary = Some(self.stress_counts),
            "Summary" => suite.summary = parse_counts(rest).or(suite.summary),
            "Stress test" => {
                let iteration = rest.split_once(": ").and_then(|(_, counts)| parse_counts(counts));
                self.stress_counts =
                    self.stress_counts.saturating_add(iteration.unwrap_or_default());
            }
            _ => {
                let Some(test) = parse_test_result(label, rest) else { return };
                // The list after the summary repeats results, and a retry replaces an earlier
                // result.
                let may_be_duplicate = self.depth == 0
                    || label.starts_with("TRY ")
                    || rest.starts_with('[')
                    || !self.keeps_all_tests;
                let is_same_test =
                    |known: &TestResult| known.name == test.name && known.binary == test.binary;
                let known_index = if may_be_duplicate {
                    suite.tests.iter().rposition(is_same_test)
                } else {
                    None
                };
                let is_failure = test.status.is_failure();
                let index = match known_index {
                    Some(index) if self.depth == 0 && !suite.tests[index].output.is_empty() => {
                        return;
                    }
                    Some(index) => {
                        suite.tests[index] = test;
                        index
                    }
                    None if self.keeps_all_tests
                        || (is_failure && suite.tests.len() < MAX_FAILURES) =>
                    {
                        suite.tests.push(test);
                        suite.tests.len() - 1
                    }
                    None => return,
                };
                self.output_owner = (is_failure && self.keeps_all_tests).then_some(index);
            }
        }
    }
}

/// If `line` is the heading above a test's output, returns whether that output is indented.
fn parse_output_heading(line: &str) -> Option<bool> {
    if matches!(line, "  stdout ───" | "  stderr ───" | "  output ───") {
        return Some(true);
    }
    let unindented_headings = [
        "--- STDOUT",
        "--- STDERR",
        "──── STDOUT",
        "──── STDERR",
        "── stdout",
        "── stderr",
        "── output",
    ];
    unindented_headings.iter().any(|heading| line.starts_with(heading)).then_some(false)
}

/// Splits `LABEL [ TIME] REST` into the label and the rest. The label is right-aligned in 12
/// columns, which indented test output cannot imitate.
fn parse_status_line(line: &str) -> Option<(&str, &str)> {
    let (label, rest) =
        line.split_once(" [").filter(|(label, _)| label.len() == 12 || !label.starts_with(' '))?;
    let (time, rest) = rest.split_once("] ")?;
    let is_time = time.trim().is_empty() || time.ends_with('s') && time.contains('.');
    is_time.then_some((label.trim_start(), rest))
}

/// Parses `6 tests run: 3 passed (1 slow), 2 failed, 1 timed out, 1 skipped`, or the form
/// `2/6 tests run: …` of a cancelled run.
fn parse_counts(text: &str) -> Option<TestCounts> {
    let (run_count, counts) = text.split_once(" run: ")?;
    let passed = find_labelled_count(counts, "passed")?;
    Some(TestCounts {
        passed,
        failed: parse_leading_number(run_count)?.0.saturating_sub(passed),
        ignored: find_labelled_count(counts, "skipped").unwrap_or(0),
    })
}

/// Parses the status line of one test. Returns `None` if `label` is not a final or per-attempt
/// result.
fn parse_test_result(label: &str, mut rest: &str) -> Option<TestResult> {
    let label = label
        .strip_prefix("TRY ")
        .and_then(parse_leading_number)
        .map_or(label, |(_, result)| result.trim_start());
    let status = match label.split(' ').next()? {
        "PASS" | "LEAK" | "FLAKY" | "TMPASS" | "TIMEOUT-PASS" | "SLOW+TMPASS" => TestStatus::Passed,
        "SKIP" => TestStatus::Ignored,
        "FAIL" | "XFAIL" | "LEAK-FAIL" | "LKFAIL" | "FL+LK" | "FLKY-FL" | "ABORT" => {
            TestStatus::Failed
        }
        "TIMEOUT" | "TMT" => TestStatus::TimedOut,
        "ABRT" | "SEGV" | "KILL" | "TERM" | "ILL" | "TRAP" | "FPE" | "BUS" | "PIPE" | "ALRM"
        | "HUP" | "INT" | "QUIT" => TestStatus::Signalled(format!("SIG{label}")),
        _ if label.starts_with("SIG") => TestStatus::Signalled(label.to_owned()),
        _ => return None,
    };
    for (open, close) in [('[', "] "), ('(', ") ")] {
        if rest.starts_with(open) {
            rest = rest.split_once(close)?.1;
        }
    }
    let (binary_id, name) = rest.trim_start().split_once(' ')?;
    let binary = TestBinary { name: binary_id.to_owned(), source_path: None, is_doctest: false };
    Some(TestResult {
        binary: Some(binary),
        name: name.trim_start().to_owned(),
        status,
        output: String::new(),
    })
}
