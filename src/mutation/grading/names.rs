//! Matches the test and target names in a spec with those that a test runner reports.

use std::collections::BTreeMap;
use std::fmt;

use super::observed::TestCase;
use crate::mutation::catalogue::spec::MutantSpec;

/// A test name in a spec that matches tests in several targets.
#[derive(Debug)]
pub struct AmbiguousTestName {
    name: String,
    /// The target-qualified names of the matching tests.
    candidates: Vec<String>,
}

impl fmt::Display for AmbiguousTestName {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "`{}` could mean `{}`", self.name, self.candidates.join("` or `"))
    }
}

impl std::error::Error for AmbiguousTestName {}

/// The tests of one run or listing, by unqualified name.
pub struct TestIndex<'t>(BTreeMap<&'t str, Vec<&'t TestCase>>);

impl<'t> TestIndex<'t> {
    pub fn new(tests: &'t [TestCase]) -> Self {
        let mut tests_by_name = BTreeMap::<_, Vec<_>>::new();
        for test in tests {
            tests_by_name.entry(test.name.as_str()).or_default().push(test);
        }
        TestIndex(tests_by_name)
    }

    /// Returns the test that `name` refers to. If `spec` uses cargo and no test has that exact
    /// name, `name` is read as `target::test` or `package::target::test`.
    pub fn find_test(
        &self,
        spec: &MutantSpec,
        name: &str,
    ) -> Result<Option<&'t TestCase>, AmbiguousTestName> {
        let mut matches = self.0.get(name).cloned().unwrap_or_default();
        if let (true, Some(tests)) = (matches.is_empty(), spec.get_cargo_tests()) {
            for (target, test_name) in split_qualified_name(name, &tests.package) {
                let candidates = self.0.get(test_name).into_iter().flatten();
                matches.extend(
                    candidates
                        .filter(|test| normalize_target(&test.target) == normalize_target(target)),
                );
            }
        }
        if matches.len() > 1 {
            let candidates = matches.iter().map(|test| test.to_qualified_name()).collect();
            return Err(AmbiguousTestName { name: name.to_owned(), candidates });
        }
        Ok(matches.pop())
    }

    /// Returns one element per name in `spec.expect_red`: `None` if no test matches it.
    pub fn find_expected_tests(
        &self,
        spec: &MutantSpec,
    ) -> Result<Vec<Option<&'t TestCase>>, AmbiguousTestName> {
        spec.expect_red.iter().map(|name| self.find_test(spec, name)).collect()
    }

    /// Returns the test with the same target and name as `test`, which comes from another run.
    pub fn find_same_test(&self, test: &TestCase) -> Option<&'t TestCase> {
        self.0.get(test.name.as_str())?.iter().copied().find(|other| other.target == test.target)
    }

    /// Returns the name of `test` for reports, qualified by its target only if it is not unique.
    pub fn get_display_name(&self, test: &TestCase) -> String {
        let is_ambiguous = self.0.get(test.name.as_str()).is_some_and(|tests| tests.len() > 1);
        if is_ambiguous { test.to_qualified_name() } else { test.name.clone() }
    }
}

/// Returns true if `declared`, an element of `hub_targets`, is the runner's target `reported`.
pub fn is_same_target(spec: &MutantSpec, declared: &str, reported: &str) -> bool {
    if spec.get_cargo_tests().is_some() {
        normalize_target(declared) == normalize_target(reported)
    } else {
        declared == reported
    }
}

/// Returns the names that the test harness may use for `name`: `name` itself, and `name` without a
/// prefix that is one of `targets`.
pub fn list_harness_names<'n>(name: &'n str, package: &str, targets: &[String]) -> Vec<&'n str> {
    let is_target = |prefix: &str| {
        targets.iter().any(|target| normalize_target(target) == normalize_target(prefix))
    };
    let unqualified_names = split_qualified_name(name, package)
        .filter(|(prefix, _)| is_target(prefix))
        .map(|(_, test_name)| test_name);
    std::iter::once(name).chain(unqualified_names).collect()
}

/// Yields `(target, test)` for `name` read as `target::test`, and as `package::target::test`.
fn split_qualified_name<'n>(
    name: &'n str,
    package: &str,
) -> impl Iterator<Item = (&'n str, &'n str)> + use<'n> {
    let without_package = name.split_once("::");
    let with_package = without_package
        .filter(|(prefix, _)| *prefix == package)
        .and_then(|(_, rest)| rest.split_once("::"));
    without_package.into_iter().chain(with_package)
}

/// Maps cargo's `my_tool` and nextest's `package::bin/my-tool` to the same name.
fn normalize_target(target: &str) -> String {
    let binary = target.rsplit("::").next().unwrap_or(target);
    binary.rsplit('/').next().unwrap_or(binary).replace('-', "_")
}
