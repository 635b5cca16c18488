//! The verdicts, and the order in which they are decided.

use crate::mutation::catalogue::test_support::{
    CARGO_RUNNER, OUTPUT_RUNNER, SIMPLE_EDIT, parse_spec,
};
use crate::mutation::grading::baseline::{find_regression, validate_baseline};
use crate::mutation::grading::entry::{ReportEntry, truncate_middle};
use crate::mutation::grading::grade::{grade_mutant, grade_without_running};
use crate::mutation::grading::observed::{AttemptError, Phase, TestCase, TestRun, TestStatus};
use crate::mutation::grading::verdict::Verdict;

/// Parses a description such as `+guard -it/other !crash`. The prefix marks a test as passed,
/// failed or signalled. The target precedes the slash and defaults to `lib`.
fn parse_run(description: &str) -> TestRun {
    let parse_test = |token: &str| {
        let (target, name) = token[1..].split_once('/').unwrap_or(("lib", &token[1..]));
        let status = match &token[..1] {
            "+" => TestStatus::Passed,
            "-" => TestStatus::Failed,
            _ => TestStatus::Signalled("SIGABRT".into()),
        };
        TestCase {
            target: target.into(),
            name: name.into(),
            status,
            output: format!("{name} failed"),
        }
    };
    TestRun { tests: description.split_whitespace().map(parse_test).collect(), output: None }
}

fn grade_runs(fields: &str, baseline: &str, mutant: &str, is_broad: bool) -> ReportEntry {
    let runner = if fields.contains("runner") { "" } else { CARGO_RUNNER };
    let spec = parse_spec(&[runner, SIMPLE_EDIT, fields]);
    match validate_baseline(&spec, &Ok(parse_run(baseline))) {
        Ok(baseline) => grade_mutant(&spec, baseline, &Ok(parse_run(mutant)), is_broad),
        Err(entry) => *entry,
    }
}

fn compute_verdict(fields: &str, mutant: &str) -> Verdict {
    grade_runs(fields, "+guard +other +it/remote -preexisting", mutant, false).outcome
}

#[test]
fn only_a_failing_expected_test_is_a_catch() {
    assert_eq!(compute_verdict("", "-guard +other"), Verdict::Caught);
    assert_eq!(compute_verdict("", "+guard +other"), Verdict::Survived);
    assert_eq!(compute_verdict("", "+guard -other"), Verdict::WrongTest);
    assert_eq!(compute_verdict("", "-other"), Verdict::NoTestsRan);
    assert_eq!(compute_verdict("", ""), Verdict::NoTestsRan);
    let two_expected = "runner = 'cargo'\npackage = 'p'\nexpect_red = ['guard', 'other']";
    assert_eq!(compute_verdict(two_expected, "-guard +other"), Verdict::Survived);
}

#[test]
fn only_forbids_new_failures_but_not_old_ones() {
    assert_eq!(compute_verdict("only = true", "-guard -other"), Verdict::WrongTest);
    assert_eq!(compute_verdict("only = true", "-guard -preexisting"), Verdict::Caught);
    let entry =
        grade_runs("", "+guard +other -it/preexisting", "-guard -other -it/preexisting", false);
    assert_eq!(entry.red, ["guard", "other"]);
    assert_eq!((entry.collateral.count, entry.failures.len()), (1, 3));
    assert_eq!(entry.baseline_red["it"], ["preexisting"]);
}

#[test]
fn a_test_that_did_not_pass_in_the_baseline_is_not_a_catch() {
    let entry = grade_runs("", "-guard", "-guard", false);
    assert_eq!(
        (entry.outcome, entry.reason.as_deref()),
        (Verdict::Error, Some("baseline red: guard"))
    );
    assert_eq!(grade_runs("", "+other", "-guard +other", false).outcome, Verdict::NoTestsRan);
    assert!(
        validate_baseline(
            &parse_spec(&[CARGO_RUNNER, SIMPLE_EDIT]),
            &Err(AttemptError::DidNotCompile)
        )
        .is_err_and(|entry| entry.outcome == Verdict::Error)
    );
}

#[test]
fn a_timeout_is_never_a_catch() {
    let grade_error = |error| {
        grade_mutant(
            &parse_spec(&[CARGO_RUNNER, SIMPLE_EDIT, "signal_is_catch = 'x'"]),
            &parse_run("+guard"),
            &Err(error),
            false,
        )
    };
    for phase in [Phase::Build, Phase::Test] {
        let entry = grade_error(AttemptError::TimedOut(phase));
        assert_eq!(
            (entry.outcome, entry.timed_out_phase.as_deref()),
            (Verdict::TimedOut, Some(phase.as_str()))
        );
    }
    assert_eq!(grade_error(AttemptError::PrebuildTimedOut("step".into())).outcome, Verdict::Error);
    assert_eq!(grade_error(AttemptError::DidNotCompile).outcome, Verdict::DidNotCompile);
}

#[test]
fn a_signal_counts_as_a_failure_only_with_signal_is_catch() {
    assert_eq!(compute_verdict("", "!guard"), Verdict::Error);
    assert_eq!(compute_verdict("", "-guard !other"), Verdict::Error);
    assert_eq!(compute_verdict("signal_is_catch = 'aborts'", "!guard"), Verdict::Caught);
    assert_eq!(compute_verdict("signal_is_catch = 'aborts'", "!other"), Verdict::NoTestsRan);
}

#[test]
fn the_message_must_be_in_the_expected_tests_own_output() {
    assert_eq!(compute_verdict("expect_message = 'guard failed'", "-guard"), Verdict::Caught);
    assert_eq!(compute_verdict("expect_message = '/^g.*ed$/'", "-guard"), Verdict::Caught);
    assert_eq!(
        compute_verdict("expect_message = 'other failed'\nonly = true", "-guard -other"),
        Verdict::RedForAnotherReason
    );
    assert_eq!(compute_verdict("expect_message = 'other failed'", "+guard"), Verdict::Survived);
}

#[test]
fn breadth_is_evaluated_only_under_broad() {
    let hub = "hub = 'twenty characters or more'\nhub_targets = ['demo::it']";
    let grade_broadly =
        |fields, mutant| grade_runs(fields, "+guard +other +it/remote +e2e/wide", mutant, true);
    assert_eq!(compute_verdict("", "-guard -it/remote"), Verdict::Caught);
    assert_eq!(grade_broadly(hub, "-guard -other").outcome, Verdict::Caught);
    assert_eq!(grade_broadly("", "-guard -it/remote").outcome, Verdict::CaughtBroadly);
    assert_eq!(grade_broadly(hub, "-guard -other -it/remote").outcome, Verdict::Hub);
    let entry = grade_broadly(hub, "-guard -it/remote -e2e/wide");
    assert_eq!(
        (entry.outcome, entry.reason.as_deref()),
        (Verdict::CaughtBroadly, Some("also red in other targets: e2e"))
    );
    assert!(
        entry.breadth_observed && !grade_broadly("select = 'expected'", "-guard").breadth_observed
    );
}

#[test]
fn an_equivalent_spec_fails_if_anything_newly_fails() {
    let fields = "equivalent = 'same'\nequivalent_guard = 'fact'";
    assert_eq!(compute_verdict(fields, "+guard -preexisting"), Verdict::Equivalent);
    assert_eq!(compute_verdict(fields, "+guard -other"), Verdict::EquivalentCaught);
    assert_eq!(compute_verdict(fields, "-guard"), Verdict::EquivalentCaught);
    assert_eq!(
        compute_verdict(&format!("{fields}\nrunner = 'cargo'\npackage = 'p'\nexpect_red = []"), ""),
        Verdict::NoTestsRan
    );
}

#[test]
fn a_name_in_two_targets_must_be_qualified() {
    let (baseline, mutant) = ("+guard +it/guard", "+guard -it/guard");
    assert!(
        grade_runs("", baseline, mutant, false)
            .reason
            .unwrap()
            .contains("`lib::guard` or `it::guard`")
    );
    for name in ["it::guard", "demo::it::guard"] {
        let entry = grade_runs(
            &format!("runner = 'cargo'\npackage = 'demo'\nexpect_red = ['{name}']"),
            baseline,
            mutant,
            false,
        );
        assert_eq!((entry.outcome, entry.red), (Verdict::Caught, vec!["it::guard".to_owned()]));
    }
}

#[test]
fn desk_only_takes_precedence_over_platforms_and_platforms_over_unreachable() {
    let grade_on_linux = |fields| {
        grade_without_running(&parse_spec(&[CARGO_RUNNER, SIMPLE_EDIT, fields]), "linux")
            .map(|entry| entry.outcome)
    };
    assert_eq!(grade_on_linux("desk_only = 'x'\nplatforms = ['macos']"), Some(Verdict::DeskOnly));
    assert_eq!(
        grade_on_linux("unreachable = 'x'\nplatforms = ['macos']"),
        Some(Verdict::SkippedPlatform)
    );
    assert_eq!(grade_on_linux("unreachable = 'x'"), Some(Verdict::Unreachable));
    assert_eq!(grade_on_linux("platforms = ['macos', 'linux']"), None);
}

#[test]
fn a_catch_is_confirmed_only_if_the_tests_pass_again_without_the_mutant() {
    let check_rerun = |description| {
        find_regression(
            &parse_spec(&[CARGO_RUNNER, SIMPLE_EDIT]),
            &parse_run("+guard +other -preexisting"),
            &Ok(parse_run(description)),
        )
    };
    assert_eq!(check_rerun("+guard +other -preexisting"), None);
    for description in ["-guard +other", "+guard -other", "+other", "+guard +other -new"] {
        assert!(check_rerun(description).is_some(), "{description}");
    }
    assert!(
        find_regression(
            &parse_spec(&[CARGO_RUNNER, SIMPLE_EDIT]),
            &parse_run("+guard"),
            &Err(AttemptError::TimedOut(Phase::Test))
        )
        .is_some()
    );
}

#[test]
fn compared_output_is_a_catch_when_it_differs_or_the_command_fails() {
    let make_output_run = |status: &str, output: &str| TestRun {
        output: Some(output.into()),
        ..parse_run(&format!("{status}output"))
    };
    let grade_output = |mutant| {
        grade_mutant(
            &parse_spec(&[OUTPUT_RUNNER, SIMPLE_EDIT]),
            &make_output_run("+", "a\nb"),
            &Ok(mutant),
            false,
        )
        .outcome
    };
    assert_eq!(grade_output(make_output_run("+", "a\nb")), Verdict::Survived);
    assert_eq!(grade_output(make_output_run("+", "a\nc")), Verdict::Caught);
    assert_eq!(grade_output(make_output_run("-", "a\nb")), Verdict::Caught);
    assert!(
        validate_baseline(
            &parse_spec(&[OUTPUT_RUNNER, SIMPLE_EDIT]),
            &Ok(make_output_run("-", ""))
        )
        .is_err()
    );
}

#[test]
fn seven_verdicts_pass() {
    let passing: Vec<_> = Verdict::ALL
        .into_iter()
        .filter(|verdict| verdict.is_passing())
        .map(Verdict::as_str)
        .collect();
    assert_eq!(
        passing,
        [
            "CAUGHT",
            "HUB",
            "CAUGHT_BROADLY",
            "EQUIVALENT",
            "UNREACHABLE",
            "DESK_ONLY",
            "SKIPPED_PLATFORM"
        ]
    );
}

#[test]
fn truncated_failure_output_keeps_its_start_and_end() {
    let truncated = truncate_middle(&format!("first{}last", "é".repeat(20_000)));
    assert!(
        truncated.len() <= 16 * 1024
            && truncated.starts_with("first")
            && truncated.ends_with("last")
    );
}
