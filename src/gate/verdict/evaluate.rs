//! Computes a step's outcome from its exit status, its parsed output and the gate's `expect`.

use super::context::VerdictContext;
use super::counts::{check_count, collect_counts, sum_test_counts};
use super::empty_run::find_empty_run;
use super::findings::collect_findings;
use crate::cargo::syntax::command::{CargoCommand, CargoTool};
use crate::cargo::syntax::script::CommandForm;
use crate::config::Expect;
use crate::model::outcome::{Outcome, ProcessExit, Verdict};
use crate::parsers::{ParsedOutput, TestCounts, nextest};
use crate::text::plural::format_count;

/// cargo-mutants exits with this code if a mutant timed out, even if others were missed.
const MUTANTS_TIMEOUT_EXIT_CODE: i32 = 3;

/// Returns the outcome of a gate whose build step ended with the unsuccessful `exit`.
pub fn evaluate_failed_build(exit: ProcessExit) -> Outcome {
    let mut outcome = exit.to_outcome();
    if outcome.verdict != Verdict::Cancelled {
        let cause = if matches!(exit, ProcessExit::Code(_)) {
            "the build failed"
        } else {
            "the build did not finish"
        };
        outcome.reason = Some(format!("{cause}, so nothing ran ({exit})"));
    }
    outcome
}

/// Returns the outcome of a step that ended with `exit` and printed `output`.
///
/// A failure that a tool reported fails the step even if the exit code is 0. Otherwise the exit
/// code must be accepted, and the count and the output must satisfy `expect`.
pub fn evaluate_step(
    exit: ProcessExit,
    mut output: ParsedOutput,
    context: &VerdictContext,
) -> Outcome {
    discard_other_tools(&mut output, context);
    let counts = collect_counts(&output);
    let total = counts.iter().map(|(_, counts)| *counts).reduce(TestCounts::saturating_add);
    let counted_tool = context.commands.iter().find_map(CargoCommand::get_counted_tool);

    let mut outcome = exit.to_outcome();
    outcome.executed = match context.expect.count {
        Some(_) => output.pattern_count,
        None => total.map(TestCounts::count_executed),
    };
    outcome.inner_skipped = total.map(|total| total.ignored).filter(|skipped| *skipped > 0);
    if matches!(exit, ProcessExit::Code(_)) {
        let is_exit_accepted = exit.is_success() || is_exit_code_overridden(exit, &output, context);
        let reason = match find_failure(&output, context) {
            Some(failure) if exit.is_success() => {
                Some(format!("{failure}, although the exit code was 0"))
            }
            Some(failure) => Some(failure),
            None if !is_exit_accepted && output.has_build_error => {
                Some(format!("the build failed ({exit})"))
            }
            None if !is_exit_accepted => Some(exit.to_string()),
            None => {
                outcome.executed = outcome.executed.or(counted_tool.map(|_| 0));
                check_count(outcome.executed, &counts, counted_tool, context)
                    .or_else(|| find_empty_run(&output, context))
                    .or_else(|| check_expected_output(&output, context.expect))
            }
        };
        outcome.verdict = if reason.is_some() { Verdict::Failed } else { Verdict::Passed };
        outcome.reason = reason;
    }
    if outcome.verdict != Verdict::Passed && outcome.verdict != Verdict::Cancelled {
        outcome.findings = collect_findings(&output, context);
    }
    if let Some(mutants) =
        output.mutants.filter(|mutants| mutants.timeouts > 0 && context.expect.allow_timeouts)
    {
        outcome.notes.push(format!(
            "{} timed out, which `allow_timeouts` accepts",
            format_count(mutants.timeouts, "mutant")
        ));
    }
    outcome
}

/// If the gate is a single known tool, removes the results of all other tools from `output`: the
/// code under test printed them.
fn discard_other_tools(output: &mut ParsedOutput, context: &VerdictContext) {
    let ([command], CommandForm::Direct) = (context.commands, context.form) else { return };
    // Benchmarks and `xtask mutate` print libtest summaries that are not the gate's results.
    let is_catalogue = command.is_xtask()
        && command.iter_operands().chain(command.trailing_args().iter().map(String::as_str)).next()
            == Some("mutate");
    if command.get_tool().is_none() && command.subcommand() != "bench" && !is_catalogue {
        return;
    }
    let unfiltered = std::mem::take(output);
    *output = ParsedOutput {
        pattern_count: unfiltered.pattern_count,
        is_expected_output_missing: unfiltered.is_expected_output_missing,
        has_build_error: unfiltered.has_build_error,
        ..ParsedOutput::default()
    };
    match command.get_counted_tool() {
        Some(CargoTool::Test) => {
            (output.libtest, output.silent_targets) =
                (unfiltered.libtest, unfiltered.silent_targets)
        }
        Some(CargoTool::Nextest) => output.nextest = unfiltered.nextest,
        Some(CargoTool::Fuzz) => output.fuzz = unfiltered.fuzz,
        Some(CargoTool::Kani) => output.kani = unfiltered.kani,
        Some(CargoTool::Mutants) => output.mutants = unfiltered.mutants,
        None => {}
    }
}

/// Describes the first failure that a tool reported, regardless of the exit code.
fn find_failure(output: &ParsedOutput, context: &VerdictContext) -> Option<String> {
    let describe_count = |count: u64, noun: &str, description: &str| {
        (count > 0).then(|| format!("{} {description}", format_count(count, noun)))
    };
    let (kani, fuzz) = (&output.kani, &output.fuzz);
    let mutants = output.mutants.clone().unwrap_or_default();
    let timeouts = if context.expect.allow_timeouts { 0 } else { mutants.timeouts };
    let has_fuzz_failure = fuzz.ignored_failure_count > 0
        || !fuzz.artifacts.is_empty()
        || (fuzz.failure_summary.is_some() && fuzz.count_runs().is_some());
    let failures = [
        describe_count(sum_test_counts(output).map_or(0, |counts| counts.failed), "test", "failed"),
        output
            .libtest
            .iter()
            .find_map(|run| run.signal.as_ref())
            .map(|signal| format!("a test binary was killed by {signal}")),
        has_unfinished_run(output, context)
            .then(|| "a test run ended before its summary".to_owned()),
        mutants
            .has_failed_baseline
            .then(|| "the code does not build or pass its tests before any mutation".to_owned()),
        describe_count(mutants.missed, "mutant", "survived"),
        describe_count(
            timeouts,
            "mutant",
            "timed out (`expect: (allow_timeouts: true)` accepts that)",
        ),
        describe_count(kani.counts.map_or(0, |counts| counts.failed), "proof", "failed"),
        describe_count(kani.uncovered_harnesses.len() as u64, "proof", "left a cover unmet"),
        has_fuzz_failure.then(|| {
            format!(
                "the fuzzer found a fault: {}",
                fuzz.failure_summary
                    .as_deref()
                    .unwrap_or("a crash, timeout or out-of-memory error in one of its jobs")
            )
        }),
    ];
    failures.into_iter().flatten().next()
}

/// Returns true if a test run has no summary. For example, after a test calls `exit(0)`, the
/// remaining tests never run but cargo reports success.
fn has_unfinished_run(output: &ParsedOutput, context: &VerdictContext) -> bool {
    // Any program may print "running 3 tests", so that line alone does not identify libtest.
    let is_libtest =
        context.commands.iter().any(|command| command.get_counted_tool() == Some(CargoTool::Test))
            || output.libtest.iter().any(|run| run.binary.is_some() || run.summary.is_some());
    let is_unfinished =
        output.libtest.iter().any(|run| run.announced_count.is_some() && run.summary.is_none());
    let has_count_pattern = context.expect.count.is_some();
    (is_unfinished && is_libtest && !has_count_pattern)
        || output.nextest.iter().any(|suite| suite.summary.is_none())
}

/// Returns true if `exit` only reports a condition that `expect` decides: a timed-out mutant, or a
/// nextest run without tests.
fn is_exit_code_overridden(
    exit: ProcessExit,
    output: &ParsedOutput,
    context: &VerdictContext,
) -> bool {
    let Some((last, earlier)) =
        context.commands.split_last().filter(|_| context.form != CommandForm::Other)
    else {
        return false;
    };
    match (last.get_counted_tool(), exit) {
        // An earlier invocation of the same tool could have ended the script with this exit code
        // before the last one ran.
        (tool, _) if earlier.iter().any(|command| command.get_counted_tool() == tool) => false,
        (Some(CargoTool::Mutants), ProcessExit::Code(MUTANTS_TIMEOUT_EXIT_CODE)) => {
            output.mutants.as_ref().is_some_and(|mutants| mutants.timeouts > 0)
        }
        (Some(CargoTool::Nextest), ProcessExit::Code(nextest::NO_TESTS_EXIT_CODE)) => output
            .nextest
            .last()
            .and_then(|suite| suite.summary)
            .is_some_and(|counts| counts.count_executed() == 0),
        _ => false,
    }
}

/// Returns the failure reason if `expect.output` does not occur in the output.
fn check_expected_output(output: &ParsedOutput, expect: &Expect) -> Option<String> {
    expect
        .output
        .as_ref()
        .filter(|_| output.is_expected_output_missing)
        .map(|text| format!("the output does not contain `{text}`"))
}
