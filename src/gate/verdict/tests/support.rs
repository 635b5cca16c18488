//! Helpers that evaluate a command line and its output, and assert on the outcome.

use crate::cargo::syntax::command::CargoCommand;
use crate::cargo::syntax::script::CommandForm;
use crate::gate::verdict::{VerdictContext, evaluate_step};
use crate::model::outcome::{Outcome, ProcessExit, Verdict};
use crate::parsers::OutputScanner;
use crate::parsers::test_support::{parse_expect, split_words};

/// Returns the outcome of a gate that exited with `code`. `line` is a single command, or the
/// commands of a script separated by `;`. A script containing `maybe` is treated as having
/// branches, and the test binary `own` as having a custom harness.
pub fn evaluate_gate(line: &str, expect_fields: &str, code: i32, output: &str) -> Outcome {
    evaluate_gate_with_exit(line, expect_fields, ProcessExit::Code(code), output)
}

pub fn evaluate_gate_with_exit(
    line: &str,
    expect_fields: &str,
    exit: ProcessExit,
    output: &str,
) -> Outcome {
    let invocations: Vec<&str> =
        line.split(';').filter(|invocation| !invocation.trim().is_empty()).collect();
    let commands: Vec<_> = invocations
        .iter()
        .filter_map(|invocation| CargoCommand::parse(&split_words(invocation), &|_| None))
        .collect();
    let form = match invocations.last() {
        Some(last) if last.contains("cargo") && line.contains(';') => CommandForm::EndsInCargo,
        Some(last) if last.contains("cargo") => CommandForm::Direct,
        _ => CommandForm::Other,
    };
    let expect = parse_expect(expect_fields);
    let mut scanner = OutputScanner::new(&expect);
    scanner.scan_chunk(output.as_bytes());
    let context = VerdictContext {
        gate_name: "gate",
        expect: &expect,
        has_extra_args: false,
        form,
        commands: &commands,
        runs_every_command: !line.contains("maybe"),
        expects_summary: &|binary| binary.name != "own",
        shell_prefix: Some(String::new()),
    };
    evaluate_step(exit, scanner.finish(), &context)
}

#[track_caller]
pub fn assert_passes(outcome: Outcome, executed: impl Into<Option<u64>>) {
    assert_eq!(
        (outcome.verdict, outcome.executed, &outcome.reason),
        (Verdict::Passed, executed.into(), &None)
    );
    assert_eq!(outcome.findings, []);
}

/// Asserts a failure whose reason starts with `reason`. Returns the findings, each as
/// `DESCRIPTION: COMMAND`.
#[track_caller]
pub fn assert_fails(
    outcome: Outcome,
    executed: impl Into<Option<u64>>,
    reason: &str,
) -> Vec<String> {
    assert_eq!(
        (outcome.verdict, outcome.executed),
        (Verdict::Failed, executed.into()),
        "{outcome:?}"
    );
    assert!(outcome.reason.as_ref().unwrap().starts_with(reason), "{outcome:?}");
    outcome
        .findings
        .iter()
        .map(|finding| format!("{}: {}", finding.description, finding.reproduce.as_ref().unwrap()))
        .collect()
}
