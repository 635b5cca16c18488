//! Evaluates test runs of the unmutated source: the baseline before a mutant is applied, and the
//! confirmation run after it is reverted.

use super::entry::ReportEntry;
use super::grade::record_baseline;
use super::names::TestIndex;
use super::observed::{AttemptError, RunResult, TestCase, TestRun};
use super::verdict::Verdict;
use crate::mutation::catalogue::spec::MutantSpec;

/// Returns the run in `baseline` if the mutant of `spec` can be graded against it, and otherwise
/// the spec's `ERROR` entry.
pub fn validate_baseline<'r>(
    spec: &MutantSpec,
    baseline: &'r RunResult,
) -> Result<&'r TestRun, Box<ReportEntry>> {
    let mut entry = ReportEntry::new(&spec.id, Verdict::Error, None);
    let reason = match baseline {
        Ok(run) => {
            let Some(reason) = describe_baseline_failure(spec, run) else { return Ok(run) };
            record_baseline(&mut entry, run);
            reason
        }
        Err(error) => {
            entry.timed_out_phase = error.get_timed_out_phase().map(str::to_owned);
            format!("on the unmutated source, {}", error.describe_for(spec))
        }
    };
    entry.reason = Some(reason);
    Err(Box::new(entry))
}

/// Describes a crashed test, an ambiguous `expect_red` name or a failing expected test, if any.
fn describe_baseline_failure(spec: &MutantSpec, baseline: &TestRun) -> Option<String> {
    if let Some(crash) = baseline.describe_crash() {
        return Some(format!("on the unmutated source, {crash}"));
    }
    let required_tests = match TestIndex::new(&baseline.tests).find_expected_tests(spec) {
        Err(error) => return Some(error.to_string()),
        Ok(_) if baseline.output.is_some() => Vec::from_iter(&baseline.tests),
        Ok(expected) => expected.into_iter().flatten().collect(),
    };
    let failed_names: Vec<_> =
        required_tests.iter().filter(|test| !test.is_passed()).map(|test| &*test.name).collect();
    (!failed_names.is_empty()).then(|| format!("baseline red: {}", failed_names.join(", ")))
}

/// Describes how `rerun`, a later run without the mutant, fails to reproduce `baseline`.
///
/// A regression means that the test failures under the mutant cannot be attributed to it.
pub fn find_regression(spec: &MutantSpec, baseline: &TestRun, rerun: &RunResult) -> Option<String> {
    let rerun = match rerun {
        Ok(run) => run,
        Err(error) => return Some(error.describe_for(spec)),
    };
    if let Some(difference) = baseline.describe_output_difference(rerun) {
        return Some(difference);
    }
    let (baseline_index, rerun_index) =
        (TestIndex::new(&baseline.tests), TestIndex::new(&rerun.tests));
    let has_regressed = |test: &&TestCase| {
        test.is_passed() && !rerun_index.find_same_test(test).is_some_and(TestCase::is_passed)
    };
    let is_new_failure =
        |test: &&TestCase| !test.is_passed() && baseline_index.find_same_test(test).is_none();
    let test =
        baseline.tests.iter().find(has_regressed).or(rerun.tests.iter().find(is_new_failure))?;
    Some(format!("`{}` does not pass", test.name))
}

/// Like `find_regression`, but only for the tests in `spec.expect_red`, so that an unrelated flaky
/// test cannot invalidate a catch.
pub fn find_expected_test_regression(
    spec: &MutantSpec,
    baseline: &TestRun,
    rerun: &RunResult,
) -> Option<String> {
    let keep_expected_tests = |run: &TestRun| {
        let tests = if run.output.is_some() {
            run.tests.clone()
        } else {
            let expected = TestIndex::new(&run.tests).find_expected_tests(spec).unwrap_or_default();
            expected.into_iter().flatten().cloned().collect()
        };
        TestRun { tests, output: run.output.clone() }
    };
    let rerun = rerun.as_ref().map(keep_expected_tests).map_err(AttemptError::clone);
    find_regression(spec, &keep_expected_tests(baseline), &rerun)
}
