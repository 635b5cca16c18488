//! Checks the test names in a spec against the tests that exist, for `mutate check`.

use std::fmt;

use anyhow::{Result, bail};

use super::names::{AmbiguousTestName, TestIndex};
use super::observed::{self, TestCase, TestStatus};
use crate::mutation::catalogue::spec::{CargoTests, IgnoredTests, MutantSpec, TestSelection};
use crate::parsers::libtest;
use crate::text::diagnostic::format_suggestion;

/// Each suggestion scans every test, so their number is bounded for a catalogue of stale names.
const MAX_SUGGESTIONS: usize = 20;

/// Parses the output of the command from `make_list_argv`. The statuses are placeholders.
pub fn parse_test_list(output: &str) -> Vec<TestCase> {
    let to_test_case = |(target, name): (Option<_>, String)| TestCase {
        target: target.map_or(String::new(), |target| observed::format_target_name(&target, false)),
        name,
        status: TestStatus::Passed,
        output: String::new(),
    };
    libtest::parse_test_list(output).into_iter().map(to_test_case).collect()
}

/// Why a test that a spec names would not run.
#[derive(Debug)]
pub enum TestNameError {
    Ambiguous(AmbiguousTestName),
    /// `hint` is empty, or suggests a similar name.
    NotFound {
        name: String,
        hint: String,
    },
    /// The test is `#[ignore]`d, and the spec skips ignored tests.
    Ignored(String),
    /// The test is not `#[ignore]`d, and the spec runs only ignored tests.
    NotIgnored(String),
    NotSelected(String),
}

impl fmt::Display for TestNameError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Ambiguous(error) => error.fmt(formatter),
            Self::NotFound { name, hint } => {
                write!(formatter, "the row's targets have no test `{name}`{hint}")
            }
            Self::Ignored(name) => {
                write!(
                    formatter,
                    "`{name}` is `#[ignore]`d, so the row needs `ignored = \"include\"`"
                )
            }
            Self::NotIgnored(name) => {
                write!(
                    formatter,
                    "`{name}` is not `#[ignore]`d, so `ignored = \"only\"` excludes it"
                )
            }
            Self::NotSelected(name) => write!(formatter, "`select` excludes `{name}`"),
        }
    }
}

impl std::error::Error for TestNameError {}

/// The tests of one cargo build.
pub struct TestListing<'t> {
    tests: &'t [TestCase],
    index: TestIndex<'t>,
    ignored_index: TestIndex<'t>,
    remaining_suggestions: usize,
}

impl<'t> TestListing<'t> {
    pub fn new(tests: &'t [TestCase], ignored_tests: &'t [TestCase]) -> Self {
        TestListing {
            tests,
            index: TestIndex::new(tests),
            ignored_index: TestIndex::new(ignored_tests),
            remaining_suggestions: MAX_SUGGESTIONS,
        }
    }

    /// Returns an error for each name in `expect_red` or `select.tests` that would not run.
    pub fn check_test_names(
        &mut self,
        spec: &MutantSpec,
        tests: &CargoTests,
    ) -> Vec<TestNameError> {
        let selected_names: &[String] =
            if let TestSelection::Tests(names) = &tests.select { names } else { &[] };
        let names = spec
            .expect_red
            .iter()
            .chain(selected_names.iter().filter(|name| !spec.expect_red.contains(name)));
        names.filter_map(|name| self.check_test_name(spec, tests, name).err()).collect()
    }

    fn check_test_name(
        &mut self,
        spec: &MutantSpec,
        tests: &CargoTests,
        name: &str,
    ) -> Result<(), TestNameError> {
        let Some(test) = self.index.find_test(spec, name).map_err(TestNameError::Ambiguous)? else {
            return Err(TestNameError::NotFound {
                name: name.to_owned(),
                hint: self.suggest_name(name),
            });
        };
        let is_selected = match &tests.select {
            TestSelection::Targets | TestSelection::Expected => true,
            TestSelection::Filter(filter) => test.name.contains(filter),
            TestSelection::Tests(names) => names.contains(&test.name),
        };
        match (self.ignored_index.find_same_test(test).is_some(), tests.ignored) {
            (true, IgnoredTests::Skip) => Err(TestNameError::Ignored(name.to_owned())),
            (false, IgnoredTests::Only) => Err(TestNameError::NotIgnored(name.to_owned())),
            _ if !is_selected => Err(TestNameError::NotSelected(name.to_owned())),
            _ => Ok(()),
        }
    }

    /// Suggests a test with the same function name in another module, or else a similar name.
    fn suggest_name(&mut self, name: &str) -> String {
        let Some(remaining) = self.remaining_suggestions.checked_sub(1) else {
            return String::new();
        };
        self.remaining_suggestions = remaining;
        let function_name = name.rsplit("::").next();
        match self.tests.iter().find(|test| test.name.rsplit("::").next() == function_name) {
            Some(moved) => format!("; did you mean `{}`?", moved.name),
            None => format_suggestion(name, self.tests.iter().map(|test| test.name.as_str())),
        }
    }
}

/// Checks that `stdout`, the output of `list_command` for the test `name`, is a non-empty JSON
/// list.
pub fn check_command_listing(name: &str, stdout: &str) -> Result<()> {
    match serde_json::from_str::<Vec<String>>(stdout) {
        Ok(tests) if tests.is_empty() => bail!("`list_command` finds no test for `{name}`"),
        Ok(_) => Ok(()),
        Err(error) => {
            bail!("`list_command` did not print a JSON list of names for `{name}`: {error}")
        }
    }
}
