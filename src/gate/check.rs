//! The main command of a gate: its final argv, the scanner for its output, and its outcome.

use super::result_files::ResultFiles;
use super::verdict::{self, VerdictContext};
use crate::cargo::JobInvocations;
use crate::cargo::syntax::command::CargoTool;
use crate::cargo::syntax::script::CommandForm;
use crate::model::job::{Job, TMP_VARIABLE};
use crate::model::outcome::{Outcome, ProcessExit};
use crate::parsers::{self, OutputScanner, TestBinary};
use crate::text::template::quote_words;

/// One execution of the `run` or `script` of a job.
pub struct CheckCommand {
    /// The job's argv, rewritten where the tool would otherwise print no test count.
    pub argv: Vec<String>,
    /// The tool's result files from before the command started.
    previous_results: Option<ResultFiles>,
}

impl CheckCommand {
    /// Call this just before the command starts: it records which result files already exist.
    pub fn new(job: &Job, invocations: &JobInvocations) -> Self {
        let invocation = invocations.get_direct_invocation();
        let rewritten = match invocation {
            Some(invocation) => {
                invocation.command.derive_counting_argv(invocation.has_any_runner())
            }
            None => parsers::add_node_summary_reporter(&job.argv),
        };
        CheckCommand {
            argv: rewritten.unwrap_or_else(|| job.argv.clone()),
            previous_results: invocation.map(ResultFiles::take_snapshot),
        }
    }

    /// The outcome, with the gate's `expect` applied. The caller adds the log, tail and duration.
    pub fn evaluate(
        &self,
        job: &Job,
        invocations: &JobInvocations,
        exit: ProcessExit,
        scanner: OutputScanner,
    ) -> Outcome {
        let mut parsed = scanner.finish();
        if let (Some(invocation), Some(previous)) =
            (invocations.get_direct_invocation(), &self.previous_results)
        {
            previous.read_new_results(invocation, &mut parsed);
        }
        let commands: Vec<_> = (invocations.as_slice().iter())
            .filter(|_| !invocations.is_from_file())
            .map(|invocation| invocation.command.clone())
            .collect();
        // A script may hide a binary's output or only list its tests, so in a script a missing
        // summary is suspicious only if a binary runner is configured.
        let expects_summary = |binary: &TestBinary| {
            let mut test_invocations = (invocations.as_slice().iter()).filter(|invocation| {
                invocation.command.get_counted_tool() == Some(CargoTool::Test)
            });
            job.only_package.is_none()
                && (invocations.form() == CommandForm::Direct
                    || test_invocations.clone().any(|invocation| invocation.has_any_runner()))
                && test_invocations.any(|invocation| invocation.uses_libtest(&binary.name))
        };
        let verdict_context = VerdictContext {
            gate_name: &job.name,
            expect: &job.get_gate().expect,
            has_extra_args: !job.instance.args.is_empty(),
            form: invocations.form(),
            commands: &commands,
            runs_every_command: !invocations.has_branches(),
            expects_summary: &expects_summary,
            shell_prefix: format_shell_prefix(job, invocations),
        };
        verdict::evaluate_step(exit, parsed, &verdict_context)
    }
}

/// Creates the scanner for the output of `job`'s main command.
pub fn create_scanner(job: &Job, invocations: &JobInvocations) -> OutputScanner {
    let build_count =
        invocations.as_slice().iter().map(|invocation| invocation.command.count_builds()).sum();
    OutputScanner::with_build_count(&job.get_gate().expect, build_count)
}

/// Returns a prefix such as `cd DIR && NAME=value `, with which a command that is typed in the root
/// runs with the gate's directory and variables. Returns `None` if the gate depends on state that a
/// prefix cannot reproduce.
fn format_shell_prefix(job: &Job, invocations: &JobInvocations) -> Option<String> {
    let gate = job.get_gate();
    let uses_temp_dir = gate.env.iter().any(|(_, value)| value.contains(TMP_VARIABLE));
    if gate.is_sandboxed()
        || !gate.services.is_empty()
        || gate.setup.is_some()
        || invocations.has_script_state(job)
        || uses_temp_dir
    {
        return None;
    }
    let dir = (gate.dir.as_ref())
        .map(|declared| if declared.contains('$') { job.dir.as_str() } else { declared.as_str() });
    let mut prefix = dir.map(|dir| format!("cd {} && ", quote_words(&[dir]))).unwrap_or_default();
    for (name, _) in gate.env.iter() {
        prefix += &format!("{name}={} ", quote_words(&[job.env.get_str(name)?]));
    }
    Some(prefix)
}
