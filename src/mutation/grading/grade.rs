//! Computes the verdict of a spec by comparing the test results of its mutant with the baseline.

use std::collections::BTreeSet;

use super::entry::{self, Collateral, ReportEntry};
use super::names::{self, TestIndex};
use super::observed::{AttemptError, RunResult, TestCase, TestRun};
use super::verdict::Verdict;
use crate::mutation::catalogue::spec::{ExpectedOutcome, MutantSpec, Runner, TestSelection};

/// A verdict and its reason.
type Decision = (Verdict, Option<String>);

/// Returns the entry of a spec that is not run: it is desk-only or unreachable, or its `platforms`
/// exclude `os`. Returns `None` if the spec must be run.
pub fn grade_without_running(spec: &MutantSpec, os: &str) -> Option<ReportEntry> {
    let is_supported =
        spec.platforms.is_empty() || spec.platforms.iter().any(|platform| platform == os);
    let (verdict, reason) = match &spec.expected_outcome {
        ExpectedOutcome::DeskOnly(reason) => (Verdict::DeskOnly, reason.clone()),
        _ if !is_supported => (
            Verdict::SkippedPlatform,
            format!("runs on {}, and the current OS is {os}", spec.platforms.join(", ")),
        ),
        ExpectedOutcome::Unreachable(reason) => (Verdict::Unreachable, reason.clone()),
        _ => return None,
    };
    Some(ReportEntry::new(&spec.id, verdict, Some(reason)))
}

/// Grades `mutant_result` against `baseline`. `is_broad` is the `--broad` flag.
pub fn grade_mutant(
    spec: &MutantSpec,
    baseline: &TestRun,
    mutant_result: &RunResult,
    is_broad: bool,
) -> ReportEntry {
    let mut entry = ReportEntry::new(&spec.id, Verdict::Error, None);
    record_baseline(&mut entry, baseline);
    (entry.outcome, entry.reason) = match mutant_result {
        Ok(mutant_run) => evaluate_run(spec, baseline, mutant_run, is_broad, &mut entry),
        Err(error) => {
            entry.timed_out_phase = error.get_timed_out_phase().map(str::to_owned);
            let verdict = match error {
                AttemptError::DidNotCompile => Verdict::DidNotCompile,
                AttemptError::TimedOut(_) => Verdict::TimedOut,
                AttemptError::PrebuildTimedOut(_) | AttemptError::Other(_) => Verdict::Error,
            };
            (verdict, Some(error.describe_for(spec)))
        }
    };
    entry
}

/// Decides the verdict of a completed `mutant_run`, and records its test results in `entry`.
fn evaluate_run(
    spec: &MutantSpec,
    baseline: &TestRun,
    mutant_run: &TestRun,
    is_broad: bool,
    entry: &mut ReportEntry,
) -> Decision {
    let (baseline_index, mutant_index) =
        (TestIndex::new(&baseline.tests), TestIndex::new(&mutant_run.tests));
    let expected = match mutant_index.find_expected_tests(spec) {
        Ok(expected) => expected,
        Err(error) => return (Verdict::Error, Some(error.to_string())),
    };
    let is_expected =
        |test: &TestCase| expected.iter().flatten().any(|other| std::ptr::eq(*other, test));
    // The filter for a target-qualified name also runs tests of that name in other targets, which
    // `select = "expected"` excludes.
    let is_expected_only =
        spec.get_cargo_tests().is_some_and(|tests| tests.select == TestSelection::Expected);
    let mut unexpected_failures = Vec::new();
    for test in mutant_run.tests.iter().filter(|test| !is_expected_only || is_expected(test)) {
        let name = mutant_index.get_display_name(test);
        if test.is_passed() {
            entry.green.push(name);
            continue;
        }
        entry.failures.insert(name.clone(), entry::truncate_middle(&test.output));
        if baseline_index.find_same_test(test).is_none_or(TestCase::is_passed) {
            entry.red.push(name);
            unexpected_failures.extend((!is_expected(test)).then_some(test));
        }
    }
    entry.red.sort();
    entry.green.sort();
    if let (Some(crash), None) = (mutant_run.describe_crash(), &spec.signal_is_catch) {
        let reason = format!("{crash}; if the guard is meant to raise it, set `signal_is_catch`");
        return (Verdict::Error, Some(reason));
    }
    if matches!(spec.runner, Runner::Output(_)) {
        (entry.red, entry.green, entry.failures) = Default::default();
        let failure = (!unexpected_failures.is_empty()).then(|| "the command failed".to_owned());
        return evaluate_output(
            spec,
            failure.or_else(|| baseline.describe_output_difference(mutant_run)),
        );
    }
    let failing_targets: BTreeSet<&str> =
        unexpected_failures.iter().map(|test| test.target.as_str()).collect();
    entry.collateral = Collateral {
        count: unexpected_failures.len(),
        targets: failing_targets.iter().map(|&target| target.into()).collect(),
    };
    entry.breadth_observed = is_broad && spec.can_widen();

    let decision =
        evaluate_expected_tests(spec, &expected, &unexpected_failures, &baseline_index, mutant_run);
    if let ExpectedOutcome::Equivalent { reason, guard } = &spec.expected_outcome {
        return match decision {
            _ if !entry.red.is_empty() => {
                (Verdict::EquivalentCaught, Some(format!("red: {}", summarize_names(&entry.red))))
            }
            (Verdict::NoTestsRan, _) => decision,
            _ => accept_equivalent(reason, guard),
        };
    }
    match decision {
        (Verdict::Caught, _) if entry.breadth_observed => {
            let has_expected_test =
                |target: &str| expected.iter().flatten().any(|test| test.target == target);
            evaluate_breadth(
                spec,
                failing_targets.into_iter().filter(|target| !has_expected_test(target)).collect(),
            )
        }
        (Verdict::Caught, _) if is_broad => {
            let reason = "only the row's own tests ran, so its breadth is unknown";
            (Verdict::Caught, Some(reason.into()))
        }
        _ => decision,
    }
}

/// Decides the verdict of an `output_differs` spec. `difference` describes how the command's result
/// differs from the baseline, if it does.
fn evaluate_output(spec: &MutantSpec, difference: Option<String>) -> Decision {
    match (difference, &spec.expected_outcome) {
        (Some(difference), ExpectedOutcome::Equivalent { .. }) => {
            (Verdict::EquivalentCaught, Some(difference))
        }
        (None, ExpectedOutcome::Equivalent { reason, guard }) => accept_equivalent(reason, guard),
        (Some(difference), _) => (Verdict::Caught, Some(difference)),
        (None, _) => (Verdict::Survived, Some("the output is the same".into())),
    }
}

/// `expected` has one element per name in `spec.expect_red`: `None` if that test did not run.
fn evaluate_expected_tests(
    spec: &MutantSpec,
    expected: &[Option<&TestCase>],
    unexpected_failures: &[&TestCase],
    baseline_index: &TestIndex,
    mutant_run: &TestRun,
) -> Decision {
    let summarize_matching = |predicate: &dyn Fn(Option<&TestCase>) -> bool| {
        let matching = spec.expect_red.iter().zip(expected).filter(|(_, test)| predicate(**test));
        let names = Vec::from_iter(matching.map(|(name, _)| name.clone()));
        (!names.is_empty()).then(|| summarize_names(&names))
    };
    let has_wrong_message = |test: &TestCase| {
        !test.is_passed()
            && spec.expect_message.as_ref().is_some_and(|message| !message.is_in(&test.output))
    };
    let has_passed_baseline =
        |test: &TestCase| baseline_index.find_same_test(test).is_some_and(TestCase::is_passed);
    let passing = summarize_matching(&|test| test.is_some_and(TestCase::is_passed));
    let unexpected =
        summarize_names(&Vec::from_iter(unexpected_failures.iter().map(|test| test.name.clone())));

    let (verdict, reason) = if let Some(names) =
        summarize_matching(&|test| test.is_some_and(has_wrong_message))
    {
        (Verdict::RedForAnotherReason, format!("`expect_message` is not in the output of {names}"))
    } else if let Some(names) = summarize_matching(&|test| test.is_none()) {
        (Verdict::NoTestsRan, format!("did not run: {names}"))
    } else if let Some(names) = summarize_matching(&|test| !test.is_some_and(has_passed_baseline)) {
        // A test that exists only under the mutant has never passed, so its failure proves nothing.
        (Verdict::NoTestsRan, format!("did not run on the unmutated source: {names}"))
    } else if mutant_run.tests.is_empty() {
        (Verdict::NoTestsRan, "the row's targets contain no test".to_owned())
    } else {
        match (passing, unexpected.is_empty()) {
            (Some(passing), false) => {
                (Verdict::WrongTest, format!("still green: {passing}; red instead: {unexpected}"))
            }
            (None, false) if spec.only => {
                (Verdict::WrongTest, format!("`only` is set, and also red: {unexpected}"))
            }
            (Some(passing), true) => (Verdict::Survived, format!("still green: {passing}")),
            (None, _) => return (Verdict::Caught, None),
        }
    };
    (verdict, Some(reason))
}

/// Refines a catch under `--broad`. `other_targets` have new failures and contain no expected test.
fn evaluate_breadth(spec: &MutantSpec, other_targets: Vec<&str>) -> Decision {
    let (reason, hub_targets) = match &spec.expected_outcome {
        _ if other_targets.is_empty() => return (Verdict::Caught, None),
        ExpectedOutcome::Hub { reason, targets } => (Some(reason.clone()), targets.as_slice()),
        _ => (None, [].as_slice()),
    };
    let is_declared = |target: &str| {
        hub_targets.iter().any(|declared| names::is_same_target(spec, declared, target))
    };
    let undeclared: Vec<_> =
        other_targets.into_iter().filter(|target| !is_declared(target)).collect();
    if undeclared.is_empty() {
        return (Verdict::Hub, reason);
    }
    (Verdict::CaughtBroadly, Some(format!("also red in other targets: {}", undeclared.join(", "))))
}

fn accept_equivalent(reason: &str, guard: &str) -> Decision {
    (Verdict::Equivalent, Some(format!("{reason} ({guard})")))
}

/// Records the tests that fail in `baseline` in `entry`.
pub fn record_baseline(entry: &mut ReportEntry, baseline: &TestRun) {
    let index = TestIndex::new(&baseline.tests);
    for test in baseline.tests.iter().filter(|test| !test.is_passed()) {
        entry.baseline_red.entry(test.target.clone()).or_default().push(test.name.clone());
        entry
            .baseline_failures
            .insert(index.get_display_name(test), entry::truncate_middle(&test.output));
    }
}

/// Joins the first `MAX_NAMES` of `names`. A reason is one line; the report lists every name.
fn summarize_names(names: &[String]) -> String {
    const MAX_NAMES: usize = 5;
    let joined = names[..names.len().min(MAX_NAMES)].join(", ");
    if names.len() > MAX_NAMES {
        format!("{joined} and {} more", names.len() - MAX_NAMES)
    } else {
        joined
    }
}
