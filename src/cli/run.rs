//! `SUITE` and `gate NAME…`: runs gates, once or after every edit.

use std::sync::Arc;

use anyhow::Result;
use clap::{ArgMatches, Command};

use super::flags::{self, RunArgs};
use super::registry::{self, CommandSpec, Registry};
use super::rerun::format_rerun_command;
use super::watch;
use crate::gate::context::RunContext;
use crate::model::report::{GateRecord, Status};
use crate::process;
use crate::report::Reporter;
use crate::run::execute_run;
use crate::workspace::Workspace;

pub const COMMAND: CommandSpec = CommandSpec {
    name: "gate",
    about: "Run gates or suites, with what they need",
    declare_args: |command| declare_args(command.arg(flags::declare_names().required(true))),
    execute: |matches, _| run_gates(Workspace::find()?, matches, None),
    needs_reaper: true,
};

/// Builds the parser for the words that follow the suite or gate `name`.
pub fn build_suite_command(name: &str) -> Command {
    declare_args(registry::create_command(name).arg(flags::declare_names()))
}

fn declare_args(command: Command) -> Command {
    let watch = flags::declare_switch("watch", "Run again when files change");
    command.arg(flags::declare_gate_args()).args(flags::declare_run_flags()).arg(watch)
}

/// Runs the suite or gate `name`, which was given as the subcommand.
pub fn execute_suite(name: &str, matches: &ArgMatches, registry: &Registry) -> Result<Status> {
    let workspace = Workspace::find()?;
    if !workspace.graph.contains(name) {
        return Err(registry.create_unknown_name_error(name, &workspace.graph));
    }
    run_gates(workspace, matches, Some(name))
}

/// Runs `suite`, if given, and the names in `matches`.
fn run_gates(workspace: Workspace, matches: &ArgMatches, suite: Option<&str>) -> Result<Status> {
    let mut run_args = flags::read_run_flags(matches);
    flags::read_names_and_args(matches, &mut run_args.request);
    run_args.request.names.splice(..0, suite.map(str::to_owned));
    if matches.get_flag("watch") {
        let run_gates = |run: &Arc<RunContext>| run_and_report(run, &run_args);
        return watch::watch_and_run(&workspace.root, &run_args, run_gates);
    }
    run_and_report(&RunContext::new(workspace, run_args.options.clone())?, &run_args)
}

/// Runs the request, prints its progress and summary, and writes its report files.
pub fn run_and_report(run: &Arc<RunContext>, run_args: &RunArgs) -> Result<Status> {
    let RunArgs { request, presentation, .. } = run_args;
    let format_rerun = |gate: &GateRecord| Some(format_rerun_command(run, request, gate));
    let mut reporter = Reporter::new(presentation, &run.secrets, run.options.jobs, &format_rerun);
    let report = execute_run(run, request, &mut |event| reporter.handle_event(event))?;
    if process::get_interrupt_level() == Some(process::CancelLevel::Kill) {
        // The caller was killed. A late report could overwrite that of a newer run.
        return Ok(Status::Interrupted);
    }
    Ok(reporter.finish(&report))
}
