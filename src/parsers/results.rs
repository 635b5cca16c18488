//! Test results, in types that the libtest and nextest parsers share.

/// The number of tests with each result.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct TestCounts {
    pub passed: u64,
    pub failed: u64,
    pub ignored: u64,
}

impl TestCounts {
    /// Returns the number of tests that ran, which excludes ignored ones.
    pub fn count_executed(self) -> u64 {
        self.passed.saturating_add(self.failed)
    }

    pub fn count_total(self) -> u64 {
        self.count_executed().saturating_add(self.ignored)
    }

    /// Adds `other` field by field. The counts come from untrusted output, and one that wrapped
    /// around could hide a failure.
    #[must_use]
    pub fn saturating_add(self, other: Self) -> Self {
        Self {
            passed: self.passed.saturating_add(other.passed),
            failed: self.failed.saturating_add(other.failed),
            ignored: self.ignored.saturating_add(other.ignored),
        }
    }
}

/// A test executable, or the doctests of one crate.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TestBinary {
    /// For libtest, the executable's name without its hash, or the crate name for doctests. For
    /// nextest, the binary id.
    pub name: String,
    /// The root source file, such as `tests/cli.rs`, if cargo printed it.
    pub source_path: Option<String>,
    pub is_doctest: bool,
}

impl TestBinary {
    /// Returns the name used in messages: `source_path` if it is known, otherwise `name`.
    pub fn get_display_name(&self) -> &str {
        self.source_path.as_ref().unwrap_or(&self.name)
    }
}

/// The result of one test.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TestStatus {
    Passed,
    Failed,
    Ignored,
    /// The test's process was killed by this signal. Only nextest reports this per test; for
    /// libtest see [`SuiteResult::signal`].
    Signalled(String),
    TimedOut,
    /// The test started, but the output ends before its result.
    Unfinished,
}

impl TestStatus {
    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Failed | Self::Signalled(_) | Self::TimedOut)
    }
}

/// One test and its result.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TestResult {
    pub binary: Option<TestBinary>,
    pub name: String,
    pub status: TestStatus,
    /// The output that the harness captured; empty unless the test failed.
    pub output: String,
}

/// One run of a libtest binary, or one whole run of nextest.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct SuiteResult {
    pub binary: Option<TestBinary>,
    pub tests: Vec<TestResult>,
    /// `None` if the process exited or was killed before it printed a summary.
    pub summary: Option<TestCounts>,
    /// The signal that killed a libtest binary, such as `SIGABRT`.
    pub signal: Option<String>,
    /// The arguments in cargo's "to rerun pass" hint for a failed binary, such as `-p core --lib`.
    pub rerun_args: Option<String>,
}

impl SuiteResult {
    /// Returns true if `summary` exists and its passed and failed counts match those of `tests`.
    pub fn has_consistent_counts(&self) -> bool {
        let count_matching = |predicate: fn(&TestStatus) -> bool| {
            self.tests.iter().filter(|test| predicate(&test.status)).count() as u64
        };
        self.summary.is_some_and(|summary| {
            summary.passed == count_matching(|status| *status == TestStatus::Passed)
                && summary.failed == count_matching(TestStatus::is_failure)
        })
    }
}
