//! Runs a gate's `setup` and `cleanup` scripts.

use std::time::{Duration, Instant};

use anyhow::anyhow;

use super::{EarlyOutcome, Execution, StepResult};
use crate::config::SpannedString;
use crate::gate::setup::ExportsFile;
use crate::gate::tracing::DiscardReason;
use crate::model::job;
use crate::model::outcome::{Outcome, ProcessExit};
use crate::process::{CancellationToken, OutputListener, Process};
use crate::text::tail::TailBuffer;
use crate::trace::TraceSession;

const DEFAULT_CLEANUP_TIMEOUT: Duration = Duration::from_secs(60);
/// The size limit of the buffer for the output of `setup`, until its exported secrets are known.
const MAX_SETUP_OUTPUT_BYTES: usize = 4 << 20;

impl Execution<'_> {
    pub(super) fn run_setup(&mut self, script: &SpannedString) -> StepResult {
        let timeout = self.planned_job.get_gate().timeout.map(|timeout| timeout.0);
        let mut process = self.create_script_process(script, "setup", timeout);
        let exports_file = ExportsFile::create(&mut process.env)?;
        self.runner_paths.push(exports_file.temp_dir.to_path_buf());
        process.keep_children = true;
        self.wrap_command(&mut process, self.trace_session)?;
        // An exported secret is known only after the script has exited, so its output is buffered.
        let may_export = |name: &SpannedString| {
            self.get_job().variables.get(name.as_str()).is_none() || script.contains(name.as_str())
        };
        let (mut buffered, started_at) = (TailBuffer::new(MAX_SETUP_OUTPUT_BYTES), Instant::now());
        let result = match self.run.workspace.config().secrets.iter().any(may_export) {
            true => process.supervise(&self.context.cancel, &mut buffered)?,
            false => self.output.run_process(process, &self.context.cancel)?,
        };
        (self.setup_elapsed, self.setup_children) =
            (started_at.elapsed(), result.background_children);

        // The exports apply after a failure too, so that `cleanup` can remove what was created.
        let exports = exports_file.read_exports();
        for (name, value) in exports.iter().flat_map(|exports| &exports.variables) {
            self.runtime_env.set(name, value);
        }
        self.output.log.add_secrets_from_env(&self.runtime_env);
        self.output.on_output(&buffered.get_last_bytes(MAX_SETUP_OUTPUT_BYTES));
        match (result.exit, exports?.syntax_error) {
            _ if self.trace_session.is_some_and(TraceSession::has_interference) => {
                Err(anyhow!("setup: tracing interfered with it").into())
            }
            (ProcessExit::Code(0), None) => Ok(()),
            (ProcessExit::Code(0), Some(error)) => Err(error.into()),
            (exit @ ProcessExit::Stopped(_), _) => Err(EarlyOutcome(Box::new(
                Outcome::with_reason(exit.to_outcome().verdict, format!("setup: {exit}")),
            ))),
            (exit, _) => Err(anyhow!("setup: {exit}").into()),
        }
    }

    /// Cleanup must work for a discarded attempt too, so it runs untraced after an interference. If
    /// tracing may have affected the script itself, it runs again, and `discard_reason` is set.
    pub(super) fn run_cleanup(
        &mut self,
        script: &SpannedString,
        discard_reason: &mut Option<DiscardReason>,
    ) -> anyhow::Result<ProcessExit> {
        let timeout = self
            .planned_job
            .get_gate()
            .cleanup_timeout
            .map_or(DEFAULT_CLEANUP_TIMEOUT, |timeout| timeout.0);
        let session = self.trace_session.filter(|session| !session.has_interference());
        let mut run_script = |session| {
            let mut process = self.create_script_process(script, "cleanup", Some(timeout));
            self.wrap_command(&mut process, session)?;
            anyhow::Ok(self.output.run_process(process, &CancellationToken::new_shielded())?.exit)
        };
        let result = run_script(session);
        let is_success = result.as_ref().is_ok_and(|exit| exit.is_success());
        let Some(session) = session.filter(|session| !is_success || session.has_interference())
        else {
            return result;
        };
        let outcome = result.as_ref().map_or_else(Outcome::error, |exit| exit.to_outcome());
        *discard_reason = DiscardReason::find(&session.read_final_trace(), &outcome, timeout);
        if discard_reason.is_some() { run_script(None) } else { result }
    }

    /// `role` names the script in bash's error messages.
    fn create_script_process(
        &self,
        script: &SpannedString,
        role: &str,
        timeout: Option<Duration>,
    ) -> Process {
        self.create_process(
            &job::build_bash_argv(script, &format!("{} ({role})", self.get_job().name)),
            timeout,
        )
    }
}
