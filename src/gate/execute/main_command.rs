//! Runs a gate's `run` or `script`.

use std::time::Duration;

use super::{Execution, StepResult};
use crate::cargo::only_package;
use crate::gate::check::{CheckCommand, create_scanner};
use crate::model::outcome::{Outcome, ProcessExit, StopReason, Verdict};
use crate::process::get_current_exe;
use crate::text::tail::TailBuffer;
use crate::trace::TraceSession;

impl Execution<'_> {
    /// Runs the gate's `run` or `script`, and evaluates its exit status and output.
    pub(super) fn run_check(&mut self) -> StepResult<Outcome> {
        let gate = self.planned_job.get_gate();
        let build_timeout = gate.build_timeout.filter(|_| self.get_invocations().is_build_only());
        let timeout = gate.timeout.iter().chain(&build_timeout).map(|timeout| timeout.0).min();
        let remaining_timeout = timeout.map(|timeout| timeout.saturating_sub(self.setup_elapsed));
        let command = CheckCommand::new(self.get_job(), self.get_invocations());
        let mut process = self.create_process(&command.argv, remaining_timeout);
        let shim_dir = (self.get_job().only_package.as_ref())
            .map(|name| only_package::install_shims(self.get_invocations(), name, &mut process.env))
            .transpose()?;
        let runner = match &self.sandbox {
            Some(sandbox) => {
                self.get_invocations().find_target_runner()?.map(|runner| (sandbox, runner))
            }
            None => None,
        };
        let uses_target_runner = runner.is_some();
        // Tracing would slow a compilation down by a quarter, so a build is traced when it is repeated.
        let is_traced_later =
            self.trace_session.is_some() && self.get_invocations().is_repeatable_build();
        let session = self.trace_session.filter(|_| !is_traced_later);
        match runner {
            Some((sandbox, runner)) => {
                let prefix = session.map(TraceSession::build_command_prefix).transpose()?;
                sandbox.wrap_test_binaries(&mut process, runner, prefix.unwrap_or_default())?;
                session.map(|session| session.wrap_command(&mut process)).transpose()?;
            }
            None => self.wrap_command(&mut process, session)?,
        }
        if uses_target_runner || shim_dir.is_some() {
            self.runner_paths.push(get_current_exe()?.to_owned());
            self.runner_paths.extend(shim_dir.iter().map(|directory| directory.to_path_buf()));
        }
        let (result, scanner) = self.output.run_and_scan_process(
            process,
            create_scanner(self.get_job(), self.get_invocations()),
            (!is_traced_later).then_some(self.planned_invocations),
        )?;
        // The message must name the configured timeout, not the remainder after `setup`.
        let exit = match (result.exit, timeout) {
            (ProcessExit::Stopped(StopReason::TimedOut(_)), Some(gate_timeout)) => {
                ProcessExit::Stopped(StopReason::TimedOut(gate_timeout))
            }
            (exit, _) => exit,
        };
        let mut outcome = command.evaluate(self.get_job(), self.get_invocations(), exit, scanner);
        let ran_outside_sandbox = uses_target_runner
            && self.sandbox.as_ref().is_some_and(|sandbox| !sandbox.has_run_test_binary());
        if ran_outside_sandbox && outcome.verdict.is_pass() {
            let reason =
                "no test entered the namespaces: the command sets a cargo runner of its own";
            outcome.record_failure(Verdict::Error, reason.to_owned());
        }
        if is_traced_later
            && !(outcome.verdict.is_pass()
                && self.repeat_build(&command.argv, remaining_timeout)?)
        {
            self.trace_session = self.trace_session.filter(|session| session.has_interference());
        }
        Ok(outcome)
    }

    /// Runs the build command `argv` again, traced and without output. To find it up to date, cargo
    /// examines every source. Returns true if that succeeds.
    fn repeat_build(&self, argv: &[String], timeout: Option<Duration>) -> anyhow::Result<bool> {
        let mut process = self.create_process(argv, timeout);
        self.wrap_command(&mut process, self.trace_session)?;
        Ok(process.supervise(&self.context.cancel, &mut TailBuffer::new(0))?.exit.is_success())
    }
}
