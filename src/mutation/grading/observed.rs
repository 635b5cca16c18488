//! Converts the exit and output of a build or test command to runner-independent results.

use std::fmt;

use crate::model::outcome::{ProcessExit, StopReason};
use crate::mutation::catalogue::spec::{CommandTests, MutantSpec, OutputComparison};
use crate::parsers::{self, libtest, nextest};
use crate::text::count_pattern::CountPattern;

/// The target name of every test that a custom `command` runs.
const COMMAND_TARGET: &str = "command";

/// One executed test. Its `target` and `name` identify it across runs.
#[derive(Debug, Clone, PartialEq)]
pub struct TestCase {
    pub target: String,
    pub name: String,
    pub status: TestStatus,
    /// The output of this test, if it failed.
    pub output: String,
}

#[derive(Debug, Clone, PartialEq)]
pub enum TestStatus {
    Passed,
    Failed,
    /// Killed by the named signal.
    Signalled(String),
}

impl TestCase {
    pub fn to_qualified_name(&self) -> String {
        format!("{}::{}", self.target, self.name)
    }

    pub fn is_passed(&self) -> bool {
        self.status == TestStatus::Passed
    }
}

/// The results of a test run that completed.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct TestRun {
    /// The executed tests. Ignored tests are omitted.
    pub tests: Vec<TestCase>,
    /// The normalized stdout of an `output_differs` spec; `None` for other specs.
    pub output: Option<String>,
}

impl TestRun {
    /// Describes the first test that a signal killed, if any.
    pub fn describe_crash(&self) -> Option<String> {
        self.tests.iter().find_map(|test| match &test.status {
            TestStatus::Signalled(signal) => {
                Some(format!("`{}` was killed by {signal}", test.name))
            }
            TestStatus::Passed | TestStatus::Failed => None,
        })
    }

    /// Names the first line at which `self.output` and `other.output` differ, if any.
    pub fn describe_output_difference(&self, other: &TestRun) -> Option<String> {
        let (left, right) = (self.output.as_deref()?, other.output.as_deref()?);
        let equal_line_count =
            left.split('\n').zip(right.split('\n')).take_while(|(a, b)| a == b).count();
        (left != right).then(|| format!("the output differs at line {}", equal_line_count + 1))
    }
}

/// Why building and testing a source tree produced no test results.
#[derive(Debug, Clone, PartialEq)]
pub enum AttemptError {
    DidNotCompile,
    TimedOut(Phase),
    /// Contains the name of the step.
    PrebuildTimedOut(String),
    /// Any other failure, with its description. It is always graded `ERROR`.
    Other(String),
}

impl AttemptError {
    /// Like `to_string`, but a timeout includes the limit that `spec` sets.
    pub fn describe_for(&self, spec: &MutantSpec) -> String {
        match self {
            Self::TimedOut(Phase::Build) => {
                format!("{self} (`build_timeout_s` is {} s)", spec.build_timeout.as_secs())
            }
            Self::TimedOut(Phase::Test) => {
                format!("{self} (`timeout_s` is {} s)", spec.timeout.as_secs())
            }
            _ => self.to_string(),
        }
    }

    /// Returns the value of `timed_out_phase` in the report.
    pub fn get_timed_out_phase(&self) -> Option<&'static str> {
        match self {
            Self::TimedOut(phase) => Some(phase.as_str()),
            Self::PrebuildTimedOut(_) => Some("prebuild"),
            Self::DidNotCompile | Self::Other(_) => None,
        }
    }
}

impl fmt::Display for AttemptError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::DidNotCompile => formatter.write_str("the build failed"),
            Self::TimedOut(Phase::Build) => formatter.write_str("the build timed out"),
            Self::TimedOut(Phase::Test) => formatter.write_str("the tests timed out"),
            Self::PrebuildTimedOut(name) => {
                write!(formatter, "the prebuild step `{name}` exceeded its `timeout_s`")
            }
            Self::Other(description) => formatter.write_str(description),
        }
    }
}

impl std::error::Error for AttemptError {}

/// The step of an attempt that timed out or was stopped.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Phase {
    Build,
    Test,
}

impl Phase {
    pub fn as_str(self) -> &'static str {
        match self {
            Phase::Build => "build",
            Phase::Test => "test",
        }
    }
}

pub type RunResult = Result<TestRun, AttemptError>;

/// Parses the output of `cargo test` or `cargo nextest run`. Fails if the individual results
/// disagree with a summary line or with `exit`.
pub fn parse_cargo_run(is_nextest: bool, exit: ProcessExit, output: &str) -> RunResult {
    let fail_with = |description: String| Err(AttemptError::Other(description));
    let code = match exit {
        ProcessExit::Code(code) => code,
        ProcessExit::Stopped(stop) => return Err(convert_stop(stop, Phase::Test)),
        ProcessExit::Signal(signal) => return fail_with(format!("cargo was killed by {signal}")),
    };
    let suites =
        if is_nextest { nextest::parse_output(output) } else { libtest::parse_output(output) };
    let mut tests = Vec::new();
    for suite in suites {
        let has_consistent_counts = suite.has_consistent_counts();
        let mut has_crashed_test = false;
        for result in suite.tests {
            let status = match (result.status, &suite.signal) {
                (parsers::TestStatus::Ignored, _) => continue,
                (parsers::TestStatus::Passed, _) => TestStatus::Passed,
                (parsers::TestStatus::Failed, _) => TestStatus::Failed,
                (parsers::TestStatus::TimedOut, _) => {
                    return Err(AttemptError::TimedOut(Phase::Test));
                }
                (parsers::TestStatus::Signalled(signal), _) => TestStatus::Signalled(signal),
                (parsers::TestStatus::Unfinished, Some(signal)) => {
                    TestStatus::Signalled(signal.clone())
                }
                (parsers::TestStatus::Unfinished, None) => {
                    return fail_with(format!("the test binary exited during `{}`", result.name));
                }
            };
            has_crashed_test |= matches!(status, TestStatus::Signalled(_));
            let target = result.binary.as_ref().or(suite.binary.as_ref());
            let target =
                target.map_or(String::new(), |target| format_target_name(target, is_nextest));
            tests.push(TestCase { target, name: result.name, status, output: result.output });
        }
        match suite.signal {
            // A test binary that a signal kills prints no summary.
            Some(_) if has_crashed_test => {}
            Some(signal) => {
                return fail_with(format!(
                    "a test binary was killed by {signal}, outside any test"
                ));
            }
            None if has_consistent_counts => {}
            None => {
                return fail_with(
                    "a test binary's summary is missing, or disagrees with its results".into(),
                );
            }
        }
    }
    let is_empty_run = is_nextest && code == nextest::NO_TESTS_EXIT_CODE && tests.is_empty();
    if (code == 0) != tests.iter().all(TestCase::is_passed) && !is_empty_run {
        return fail_with(format!(
            "cargo exited with {code}, which its test results do not explain"
        ));
    }
    Ok(TestRun { tests, output: None })
}

/// Returns true if cargo's `output` shows that it compiled a crate before it ran the tests.
pub fn has_compile_step(output: &str) -> bool {
    let mut build_lines = output.lines().take_while(|line| !line.starts_with("    Finished "));
    build_lines.any(|line| line.starts_with("   Compiling "))
}

/// Formats `target` for the report: `doc:CRATE` for doctests, and `package::binary` under nextest.
pub fn format_target_name(target: &parsers::TestBinary, is_nextest: bool) -> String {
    let name = &target.name;
    match name.split_once("::") {
        _ if target.is_doctest => format!("doc:{name}"),
        _ if !is_nextest => name.clone(),
        Some((package, binary)) => {
            format!("{package}::{}", binary.rsplit('/').next().unwrap_or(binary))
        }
        None => format!("{name}::{}", name.replace('-', "_")),
    }
}

/// Parses one run of `tests.command` for the test `name`. `output` must match `tests.count_pattern`
/// exactly once, with a count above zero.
pub fn parse_command_run(
    tests: &CommandTests,
    name: &str,
    exit: ProcessExit,
    output: &str,
) -> Result<TestCase, AttemptError> {
    let status = classify_exit(exit)?;
    let pattern = CountPattern::new(&tests.count_pattern)
        .map_err(|error| AttemptError::Other(error.to_string()))?;
    let count_error = match pattern.find_counts(output).as_slice() {
        [0] => Some("counts no executed test"),
        [_] => None,
        [] => Some("has no count"),
        _ => Some("has more than one count"),
    };
    if let Some(count_error) = count_error {
        let signal_note = match &status {
            TestStatus::Signalled(signal) => format!("; it was killed by {signal}"),
            TestStatus::Passed | TestStatus::Failed => String::new(),
        };
        return Err(AttemptError::Other(format!(
            "the output for `{name}` {count_error} in the form `{}`{signal_note}",
            tests.count_pattern
        )));
    }
    let output = if status == TestStatus::Passed { "" } else { output };
    Ok(TestCase { target: COMMAND_TARGET.into(), name: name.into(), status, output: output.into() })
}

/// Parses the run of an `output_differs` spec. The whole command is represented as one test.
pub fn parse_comparison_run(
    comparison: &OutputComparison,
    exit: ProcessExit,
    stdout: &str,
) -> RunResult {
    let status = classify_exit(exit)?;
    if let TestStatus::Signalled(signal) = status {
        return Err(AttemptError::Other(format!("the command was killed by {signal}")));
    }
    let mut output = stdout.to_owned();
    for pattern in &comparison.ignored_patterns {
        output = pattern.0.replace_all(&output, "").into_owned();
    }
    let test = TestCase {
        target: COMMAND_TARGET.into(),
        name: "output".into(),
        status,
        output: String::new(),
    };
    Ok(TestRun { tests: vec![test], output: Some(output) })
}

/// Converts the exit of a custom test command to a test status.
pub fn classify_exit(exit: ProcessExit) -> Result<TestStatus, AttemptError> {
    match exit {
        ProcessExit::Code(0) => Ok(TestStatus::Passed),
        // A shell exits with 126 if a command is not executable, and with 127 if it is not found.
        ProcessExit::Code(code @ (126 | 127)) => {
            Err(AttemptError::Other(format!("the command could not be run (exit {code})")))
        }
        ProcessExit::Code(_) => Ok(TestStatus::Failed),
        ProcessExit::Signal(signal) => Ok(TestStatus::Signalled(signal.to_owned())),
        ProcessExit::Stopped(stop) => Err(convert_stop(stop, Phase::Test)),
    }
}

pub fn check_build_exit(exit: ProcessExit) -> Result<(), AttemptError> {
    match exit {
        ProcessExit::Code(0) => Ok(()),
        ProcessExit::Code(_) => Err(AttemptError::DidNotCompile),
        ProcessExit::Signal(signal) => {
            Err(AttemptError::Other(format!("the build was killed by {signal}")))
        }
        ProcessExit::Stopped(stop) => Err(convert_stop(stop, Phase::Build)),
    }
}

pub fn check_prebuild_exit(step_name: &str, exit: ProcessExit) -> Result<(), AttemptError> {
    match exit {
        ProcessExit::Code(0) => Ok(()),
        ProcessExit::Stopped(StopReason::TimedOut(_)) => {
            Err(AttemptError::PrebuildTimedOut(step_name.to_owned()))
        }
        _ => Err(AttemptError::Other(format!("the prebuild step `{step_name}` failed: {exit}"))),
    }
}

/// A process that gatework killed never counts as a failed test, even with `signal_is_catch`.
fn convert_stop(stop: StopReason, phase: Phase) -> AttemptError {
    match stop {
        StopReason::TimedOut(_) => AttemptError::TimedOut(phase),
        StopReason::OutOfMemory(_) | StopReason::Cancelled => AttemptError::Other(format!(
            "the {} was {}",
            phase.as_str(),
            ProcessExit::Stopped(stop)
        )),
    }
}
