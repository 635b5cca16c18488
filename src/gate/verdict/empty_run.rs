//! Detects a part of a gate that checked nothing, which a total count above zero would hide.

use super::context::VerdictContext;
use crate::cargo::syntax::command::{CargoCommand, CargoTool};
use crate::cargo::syntax::script::CommandForm;
use crate::parsers::ParsedOutput;

/// Returns the failure reason for the first part that checked nothing. A gate whose `expect` sets
/// `at_least`, `exactly` or `count` is evaluated by its total alone.
pub fn find_empty_run(output: &ParsedOutput, context: &VerdictContext) -> Option<String> {
    let expect = context.expect;
    if expect.at_least.or(expect.exactly).is_some() || expect.count.is_some() {
        return None;
    }
    let reason = find_silent_binary(output, context)
        .or_else(|| find_empty_invocation(output, context))
        .or_else(|| find_silent_tool(output, context))?;
    Some(format!("{reason}; if that is intended, set `expect: (at_least: 1)`"))
}

/// Detects a test binary that printed no result, as under a target runner that skips it. Doctests
/// may still pass and give a count above zero.
fn find_silent_binary(output: &ParsedOutput, context: &VerdictContext) -> Option<String> {
    let mut binaries = output.silent_targets.iter();
    let silent = binaries.find(|binary| !binary.is_doctest && (context.expects_summary)(binary))?;
    let name = silent.get_display_name();
    Some(format!("the test binary `{name}` printed no result, as under a runner that skips it"))
}

/// Detects one cargo invocation of a script whose tests were all ignored or filtered out.
fn find_empty_invocation(output: &ParsedOutput, context: &VerdictContext) -> Option<String> {
    if context.form == CommandForm::Direct
        && context.commands.iter().any(|command| command.get_tool().is_some())
    {
        return None;
    }
    let has_empty_libtest_run =
        output.libtest.chunk_by(|a, b| a.invocation_index == b.invocation_index).any(|runs| {
            let has_executed_tests = runs
                .iter()
                .any(|run| run.get_counts().is_some_and(|counts| counts.count_executed() > 0));
            let mut binaries = runs.iter().filter(|run| !run.is_doctest());
            !has_executed_tests
                && binaries.any(|run| {
                    run.filtered_count > 0 || run.summary.is_some_and(|summary| summary.ignored > 0)
                })
        });
    let mut nextest = output.nextest.iter().filter_map(|suite| suite.summary);
    (has_empty_libtest_run
        || nextest.any(|counts| counts.count_executed() == 0 && counts.ignored > 0))
    .then(|| "one of its calls checked nothing: every test was ignored or filtered out".into())
}

/// Detects a counted tool that the gate certainly ran, but that printed no count.
fn find_silent_tool(output: &ParsedOutput, context: &VerdictContext) -> Option<String> {
    let mut tools = context.commands.iter().filter_map(CargoCommand::get_counted_tool);
    let silent = tools.find(|tool| match tool {
        CargoTool::Test => output.libtest.is_empty(),
        CargoTool::Nextest => output.nextest.is_empty(),
        CargoTool::Fuzz => output.fuzz.count_runs().is_none(),
        CargoTool::Kani => output.kani.counts.is_none(),
        CargoTool::Mutants => output.mutants.is_none(),
    })?;
    context.runs_every_command.then(|| format!("`{}` printed no count", silent.get_command_name()))
}
