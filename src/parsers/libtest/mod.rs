//! Parses the output of libtest, the harness of `cargo test`, into per-test results.

mod runs;
mod syntax;

pub use self::runs::LibtestRun;
pub(super) use self::runs::{LibtestParser, PREFILTER_PATTERNS};

use self::syntax::parse_result_line;
use super::results::{SuiteResult, TestBinary, TestResult, TestStatus};
use crate::text::ansi::strip_ansi;

/// Returns one [`SuiteResult`] per test binary. `output` must contain both stdout and stderr, from
/// a run without `--quiet`.
pub fn parse_output(output: &str) -> Vec<SuiteResult> {
    let output = strip_ansi(output);
    let lines: Vec<&str> = output.lines().collect();
    let runs = parse_runs(&lines);
    let mut suites = Vec::new();
    for (index, run) in runs.iter().enumerate() {
        let next_start = runs.get(index + 1).map_or(lines.len(), |next| next.first_line);
        let end = if run.summary.is_some() { run.last_line } else { next_start };
        let body = lines.get(run.first_line + 1..end).unwrap_or_default();
        suites.push(SuiteResult {
            tests: parse_test_results(body, run),
            binary: run.binary.clone(),
            summary: run.summary,
            signal: run.signal.clone(),
            rerun_args: run.rerun_args.clone(),
        });
    }
    suites
}

/// Parses the `output` of `cargo test -- --list` into test names, each with its binary.
pub fn parse_test_list(output: &str) -> Vec<(Option<TestBinary>, String)> {
    let (mut tests, mut binary) = (Vec::new(), None);
    for line in strip_ansi(output).lines() {
        binary = syntax::parse_test_binary(line).or(binary);
        let name = line.strip_suffix(": test").or(line.strip_suffix(": benchmark"));
        tests.extend(name.map(|name| (binary.clone(), name.to_owned())));
    }
    tests
}

fn parse_runs(lines: &[&str]) -> Vec<LibtestRun> {
    let mut parser = LibtestParser::default();
    lines.iter().for_each(|line| parser.parse_line(line));
    parser.finish()
}

/// Parses `body`, the lines between `running N tests` and the summary of `run`: first the result
/// lines, then the captured output. Nested runs that a test printed are skipped.
fn parse_test_results(body: &[&str], run: &LibtestRun) -> Vec<TestResult> {
    let mut is_outer_line = vec![true; body.len()];
    for inner in parse_runs(body).iter().filter(|inner| inner.summary.is_some()) {
        is_outer_line[inner.first_line..=inner.last_line].fill(false);
    }
    let is_heading =
        |index: &usize| is_outer_line[*index] && matches!(body[*index], "failures:" | "successes:");
    let capture_start = (0..body.len()).find(is_heading).unwrap_or(body.len());
    let failure_list_start = body
        .iter()
        .rposition(|line| *line == "failures:")
        .filter(|_| run.summary.is_some_and(|summary| summary.failed > 0));

    let mut tests: Vec<TestResult> = Vec::new();
    for line in (0..capture_start).filter(|index| is_outer_line[*index]).map(|index| body[index]) {
        if let Some((name, status)) = parse_result_line(line) {
            tests.push(TestResult {
                binary: run.binary.clone(),
                name: name.to_owned(),
                status,
                output: String::new(),
            });
        }
    }
    // Under `--nocapture`, a test's output separates its name from its result. The final list of
    // failures determines the status of those tests.
    let failed_names: Vec<&str> = failure_list_start
        .map_or(&[][..], |index| &body[index..])
        .iter()
        .filter_map(|line| line.strip_prefix("    "))
        .collect();
    let started_count = tests.len();
    for (index, test) in tests.iter_mut().enumerate() {
        if failed_names.contains(&test.name.as_str()) {
            test.status = TestStatus::Failed;
        } else if run.summary.is_some() && test.status != TestStatus::Ignored {
            test.status = TestStatus::Passed;
        } else if test.status == TestStatus::Unfinished && index + 1 < started_count {
            test.status = find_delayed_status(&body[..capture_start], &test.name);
        }
    }

    let mut current_test: Option<usize> = None;
    for index in capture_start..failure_list_start.unwrap_or(body.len()) {
        let title =
            body[index].strip_prefix("---- ").and_then(|rest| rest.strip_suffix(" stdout ----"));
        let owner = title
            .filter(|_| is_outer_line[index])
            .and_then(|name| tests.iter().position(|test| test.name == name));
        match (owner, current_test) {
            (Some(owner), _) => {
                current_test = Some(owner).filter(|owner| tests[*owner].status.is_failure())
            }
            (None, Some(test_index)) => tests[test_index].output.extend([body[index], "\n"]),
            (None, None) => {}
        }
    }
    tests
}

/// Returns the status of the test `name` when its output separates its name from its result. The
/// result is the last word before the next test's line.
fn find_delayed_status(lines: &[&str], name: &str) -> TestStatus {
    let mut remaining_lines = lines
        .iter()
        .skip_while(|line| parse_result_line(line).is_none_or(|(other, _)| other != name));
    let first = remaining_lines.next();
    match remaining_lines.take_while(|line| parse_result_line(line).is_none()).last().or(first) {
        Some(line) if line.ends_with("FAILED") => TestStatus::Failed,
        Some(line) if line.ends_with("ok") => TestStatus::Passed,
        _ => TestStatus::Unfinished,
    }
}
