//! Lists the individual failures of a gate, each with a command that reproduces it.

use super::context::VerdictContext;
use crate::cargo::syntax::command::{CargoCommand, CargoTool};
use crate::cargo::syntax::script::CommandForm;
use crate::model::outcome::Finding;
use crate::parsers::{ParsedOutput, TestBinary, TestStatus};
use crate::text::template::quote_words;

/// More failures than this usually share one cause, and the log lists them all.
const MAX_FINDINGS: usize = 200;

/// Returns a finding for each failed test, test binary, mutant, harness and fuzz input in `output`.
pub fn collect_findings(output: &ParsedOutput, context: &VerdictContext) -> Vec<Finding> {
    let mut list = FindingList { context, findings: Vec::new() };
    for run in &output.libtest {
        let rerun_args = run.rerun_args.as_deref();
        for name in &run.failures {
            list.add_cargo_finding(format!("test {name} failed"), CargoTool::Test, &|command| {
                command.derive_test_rerun(rerun_args, Some(name))
            });
        }
        let binary = run
            .binary
            .as_ref()
            .map(TestBinary::get_display_name)
            .or(rerun_args)
            .map_or("a test binary".to_owned(), |name| format!("the test binary `{name}`"));
        let description = match &run.signal {
            Some(signal) => format!("{binary} was killed by {signal}"),
            None if run.summary.is_none() && run.announced_count.is_some() => {
                format!("{binary} ended before its summary")
            }
            None if run.rerun_args.is_some() && run.failures.is_empty() => {
                format!("{binary} failed")
            }
            None => continue,
        };
        list.add_cargo_finding(description, CargoTool::Test, &|command| {
            command.derive_test_rerun(rerun_args, None)
        });
    }
    for test in output.nextest.iter().flat_map(|suite| &suite.tests) {
        let result = match &test.status {
            TestStatus::Failed => "failed".to_owned(),
            TestStatus::Signalled(signal) => format!("was killed by {signal}"),
            TestStatus::TimedOut => "timed out".to_owned(),
            TestStatus::Passed | TestStatus::Ignored | TestStatus::Unfinished => continue,
        };
        let binary = test.binary.as_ref().map_or("", |binary| &binary.name);
        list.add_cargo_finding(
            format!("test {} in {binary} {result}", test.name),
            CargoTool::Nextest,
            &|command| command.derive_nextest_rerun(binary, &test.name),
        );
    }
    if let Some(mutants) = &output.mutants {
        let timeouts = if context.expect.allow_timeouts { &[][..] } else { &mutants.timeout_names };
        for (names, result) in [(&mutants.missed_names[..], "survived"), (timeouts, "timed out")] {
            for name in names {
                list.add_cargo_finding(
                    format!("mutant {result}: {name}"),
                    CargoTool::Mutants,
                    &|command| command.derive_mutant_rerun(name),
                );
            }
        }
    }
    for (names, result) in [
        (&output.kani.failed_harnesses, "was refuted"),
        (&output.kani.uncovered_harnesses, "has a cover that is never met"),
    ] {
        for name in names {
            list.add_cargo_finding(
                format!("harness {name} {result}"),
                CargoTool::Kani,
                &|command| command.derive_harness_rerun(name),
            );
        }
    }
    for path in &output.fuzz.artifacts {
        list.add_cargo_finding(format!("failing input: {path}"), CargoTool::Fuzz, &|command| {
            command.derive_fuzz_rerun(path)
        });
    }
    for (names, prefix) in [
        (&output.node.failures, ["node", "--test", "--test-name-pattern"]),
        (&output.bun.failures, ["bun", "test", "--test-name-pattern"]),
    ] {
        for name in names {
            // Bun prints group names separated by ` > `, but matches them separated by a space.
            let pattern = regex_lite::escape(&name.replace(" > ", " "));
            let argv = Vec::from_iter(prefix.into_iter().map(str::to_owned).chain([pattern]));
            list.add_finding(format!("test {name} failed"), Some(&argv));
        }
    }
    list.findings
}

/// Accumulates findings, up to [`MAX_FINDINGS`].
struct FindingList<'a> {
    context: &'a VerdictContext<'a>,
    findings: Vec<Finding>,
}

impl FindingList<'_> {
    /// Adds a failure that `tool` reported. `derive_rerun` turns the gate's command for that tool
    /// into the argv that reproduces the failure.
    fn add_cargo_finding(
        &mut self,
        description: String,
        tool: CargoTool,
        derive_rerun: &dyn Fn(&CargoCommand) -> Vec<String>,
    ) {
        let mut tool_commands =
            self.context.commands.iter().filter(|command| command.get_tool() == Some(tool));
        // With several invocations of `tool`, the failing one is unknown, so the tool's command
        // without options is used.
        let build_default_command = || {
            CargoCommand::parse(
                &tool.get_command_name().split(' ').map(str::to_owned).collect::<Vec<_>>(),
                &|_| None,
            )
        };
        let command = match (tool_commands.next(), tool_commands.next()) {
            (Some(only), None) => Some(only.clone()),
            _ => build_default_command().filter(|_| tool != CargoTool::Fuzz),
        };
        let argv = command.map(|command| derive_rerun(&command)).filter(|argv| {
            self.context.form == CommandForm::Direct || !argv.iter().any(|word| word.contains('$'))
        });
        self.add_finding(description, argv.as_deref());
    }

    /// Adds a finding that `argv` reproduces. Without `argv` or a shell prefix, the command reruns
    /// the whole gate.
    fn add_finding(&mut self, description: String, argv: Option<&[String]>) {
        let reproduce = match (argv, &self.context.shell_prefix) {
            (Some(argv), Some(prefix)) => format!("{prefix}{}", quote_words(argv)),
            _ => quote_words(&["cargo", "xtask", "gate", self.context.gate_name]),
        };
        if self.findings.len() < MAX_FINDINGS {
            self.findings.push(Finding { description, reproduce: Some(reproduce) });
        }
    }
}
