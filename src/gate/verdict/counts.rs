//! Sums the checks that the tools executed, and compares the total with the gate's `expect`.

use std::fmt;

use super::context::VerdictContext;
use crate::cargo::syntax::command::CargoTool;
use crate::config::Expect;
use crate::parsers::libtest::LibtestRun;
use crate::parsers::{ParsedOutput, TestCounts};

/// The kind of check that a tool counts. Displays as a singular noun.
#[derive(Clone, Copy, PartialEq)]
pub enum CountUnit {
    Test,
    Mutant,
    Proof,
    FuzzRun,
}

impl fmt::Display for CountUnit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Test => "test",
            Self::Mutant => "viable mutant",
            Self::Proof => "proof",
            Self::FuzzRun => "fuzz run",
        })
    }
}

/// Returns the counts for each kind of check that `output` reports.
pub fn collect_counts(output: &ParsedOutput) -> Vec<(CountUnit, TestCounts)> {
    let as_counts = |passed| TestCounts { passed, ..TestCounts::default() };
    let mutants = output.mutants.as_ref().map(|mutants| TestCounts {
        ignored: mutants.unviable,
        ..as_counts(mutants.count_viable())
    });
    let counts_by_unit = [
        (CountUnit::Test, sum_test_counts(output)),
        (CountUnit::Mutant, mutants),
        (CountUnit::Proof, output.kani.counts),
        (CountUnit::FuzzRun, output.fuzz.count_runs().map(as_counts)),
    ];
    counts_by_unit
        .into_iter()
        .filter_map(|(unit, tool_counts)| Some((unit, tool_counts?)))
        .collect()
}

/// Returns the sum over libtest, nextest, Node.js and Bun, or `None` if none printed a summary.
pub fn sum_test_counts(output: &ParsedOutput) -> Option<TestCounts> {
    let libtest = output.libtest.iter().filter_map(LibtestRun::get_counts);
    let nextest = output.nextest.iter().filter_map(|suite| suite.summary);
    libtest
        .chain(nextest)
        .chain(output.node.counts)
        .chain(output.bun.counts)
        .reduce(TestCounts::saturating_add)
}

/// Returns the inclusive bounds on the executed count. If `has_extra_args`, the user may have
/// filtered the checks, so any count above zero is accepted.
pub fn compute_count_bounds(
    at_least: Option<u64>,
    exactly: Option<u64>,
    has_extra_args: bool,
) -> (u64, u64) {
    let min_count = exactly.or(at_least).unwrap_or(1);
    if has_extra_args {
        (min_count.min(1), u64::MAX)
    } else {
        (min_count, exactly.unwrap_or(u64::MAX))
    }
}

/// Returns the reason why the count `executed` fails the gate, if it does. `counted_tool` is a tool
/// in the gate's command that must print a count.
pub fn check_count(
    executed: Option<u64>,
    counts: &[(CountUnit, TestCounts)],
    counted_tool: Option<CargoTool>,
    context: &VerdictContext,
) -> Option<String> {
    let Expect { at_least, exactly, count: pattern, .. } = context.expect;
    let (min_count, max_count) = compute_count_bounds(*at_least, *exactly, context.has_extra_args);
    let executed_count = executed.unwrap_or(0);
    if let (Some(pattern), None, 1..) = (pattern, executed.filter(|count| *count > 0), min_count) {
        return Some(format!(
            "checked nothing: `{pattern}` found no count above zero in the output"
        ));
    }
    if pattern.is_none() && min_count > 0 {
        if let Some((unit, tool_counts)) =
            counts.iter().find(|(_, tool_counts)| tool_counts.count_executed() == 0)
        {
            let label = if *unit == CountUnit::Test { "skipped" } else { "unviable" };
            let detail = if tool_counts.ignored > 0 {
                format!(" ({} {label})", tool_counts.ignored)
            } else {
                String::new()
            };
            return Some(format!(
                "checked nothing: 0 {unit}s{detail}; if that is intended, set `expect: (at_least: 0)`"
            ));
        }
        if counts.is_empty() {
            let source =
                counted_tool.map(|tool| format!("`{}` printed no count", tool.get_command_name()));
            let source = source
                .or(at_least.or(*exactly).map(|_| "the output contains no count".to_owned()))?;
            return Some(format!(
                "checked nothing: {source}; for other output, set `expect: (count: \"… {{count}} …\")`"
            ));
        }
    }
    let relation = if min_count == max_count { "exactly" } else { "at least" };
    (!(min_count..=max_count).contains(&executed_count))
        .then(|| format!("executed {executed_count}, but `expect` requires {relation} {min_count}"))
}
