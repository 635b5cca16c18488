//! Runs the steps of a gate: build, sandbox, services, `setup`, the main command and `cleanup`.

mod attempt;
mod main_command;
mod scripts;

use std::sync::Arc;
use std::time::{Duration, Instant};

use camino::Utf8PathBuf;

pub use self::attempt::Attempt;
use super::context::RunContext;
use super::output::OutputSink;
use super::services::{RunningService, ServiceHandle};
use super::verdict::evaluate_failed_build;
use crate::cache::CacheMiss;
use crate::cargo::{BuildDirLocks, CargoInvocation, JobInvocations};
use crate::config::Expect;
use crate::env::Env;
use crate::files::temp_dir::TempDir;
use crate::model::job::{Job, SetupPhase, TMP_VARIABLE};
use crate::model::outcome::{Outcome, ProcessExit, Verdict};
use crate::parsers::OutputScanner;
use crate::process::{BackgroundChildren, Process};
use crate::sandbox::Sandbox;
use crate::scheduler::task::TaskContext;
use crate::trace::TraceSession;

/// The outcome of a gate that ends early because one of its steps failed.
struct EarlyOutcome(Box<Outcome>);

impl From<anyhow::Error> for EarlyOutcome {
    fn from(error: anyhow::Error) -> Self {
        EarlyOutcome(Box::new(Outcome::error(error)))
    }
}

type StepResult<T = ()> = Result<T, EarlyOutcome>;

/// Whether `job` may start cargo in a way that was not detected, such as through make or `setup`.
fn may_run_undetected_cargo(
    job: &Job,
    invocations: &JobInvocations,
    cache_miss: &CacheMiss,
) -> bool {
    job.get_gate().setup.is_some()
        || !job.get_gate().services.is_empty()
        || (invocations.as_slice().is_empty() && cache_miss.may_have_rust_inputs())
}

/// The state of a running gate. Fields drop in declaration order, so `setup_children` and
/// `services` stop before the `sandbox` that they run in.
pub struct Execution<'a> {
    run: &'a RunContext,
    context: &'a TaskContext,
    /// The job as it was expanded before the gate started.
    planned_job: &'a Job,
    planned_invocations: &'a JobInvocations,
    /// The job expanded again with `runtime_env`, if it may use those variables.
    reexpanded: Option<(Job, JobInvocations)>,
    /// `GATEWORK_TMP`, and the variables that services and `setup` export.
    runtime_env: Env,
    output: OutputSink<'a>,
    /// The duration of `setup`, which counts against the gate's `timeout`.
    setup_elapsed: Duration,
    needs_cleanup: bool,
    /// The background processes of `setup`, which live until `cleanup` has finished.
    setup_children: Option<BackgroundChildren>,
    running_services: Vec<Arc<RunningService>>,
    services: Vec<Arc<ServiceHandle>>,
    sandbox: Option<Sandbox>,
    temp_dir: &'a TempDir,
    /// `None` if the commands are not traced.
    trace_session: Option<&'a TraceSession>,
    /// The files and directories that gatework provides to the commands.
    runner_paths: Vec<Utf8PathBuf>,
}

impl<'a> Execution<'a> {
    pub fn new(
        run: &'a RunContext,
        context: &'a TaskContext,
        job: &'a Job,
        invocations: &'a JobInvocations,
        services: Vec<Arc<ServiceHandle>>,
        temp_dir: &'a TempDir,
        trace_session: Option<&'a TraceSession>,
    ) -> Self {
        let mut runtime_env = Env::default();
        runtime_env.set(TMP_VARIABLE, temp_dir.as_str());
        Execution {
            run,
            context,
            planned_job: job,
            planned_invocations: invocations,
            reexpanded: None,
            runtime_env,
            output: OutputSink::new(run, context, &job.name),
            setup_elapsed: Duration::ZERO,
            needs_cleanup: false,
            setup_children: None,
            running_services: Vec::new(),
            services,
            sandbox: None,
            temp_dir,
            trace_session,
            runner_paths: vec![temp_dir.to_path_buf()],
        }
    }

    /// Runs the steps, then `cleanup` whatever their result, and closes the log. The exit of a service
    /// overrides the outcome of the steps. The locks on the build directories are returned in
    /// `build_locks`.
    pub fn run_to_completion(
        mut self,
        cache_miss: &mut CacheMiss,
        build_locks: &mut BuildDirLocks,
    ) -> Attempt {
        let started_at = Instant::now();
        let mut outcome = self
            .run_steps(cache_miss, build_locks)
            .unwrap_or_else(|EarlyOutcome(outcome)| *outcome);
        if let Some(mut service_error) =
            self.running_services.iter().find_map(|service| service.get_exit_error())
        {
            service_error
                .notes
                .extend(service_error.log.take().map(|log| format!("the service's log is {log}")));
            outcome = service_error;
        }
        let mut discard_reason = None;
        if let Some(script) =
            self.planned_job.get_gate().cleanup.as_ref().filter(|_| self.needs_cleanup)
        {
            match self.run_cleanup(script, &mut discard_reason) {
                Ok(ProcessExit::Code(0)) => {}
                Ok(exit) => outcome.record_failure(Verdict::Error, format!("cleanup: {exit}")),
                Err(error) => outcome.record_failure(Verdict::Error, format!("cleanup: {error:#}")),
            }
        }
        // Stopping the background processes and the sandbox kills their tracers, so this comes first.
        let mut attempt = self.conclude_attempt(outcome, discard_reason, started_at.elapsed());
        let outcome = &mut attempt.outcome;
        outcome.notes.extend(self.sandbox.as_mut().and_then(|sandbox| sandbox.sudo_note.take()));
        // If a service never became ready, `outcome.log` is its log, which shows the cause.
        let service_log = outcome.log.take();
        self.output.close(outcome);
        outcome.log = service_log.or(outcome.log.take());
        attempt
    }

    /// Runs every step up to and including the main command. Stores the locks on the build
    /// directories in `build_locks`, so that they outlive this execution.
    fn run_steps(
        &mut self,
        cache_miss: &mut CacheMiss,
        build_locks: &mut BuildDirLocks,
    ) -> StepResult<Outcome> {
        let gate = self.planned_job.get_gate();
        self.output.log.add_secrets_from_env(&self.planned_job.variables);
        let env = self.run.workspace.config().env.iter().chain(gate.env.iter());
        let mut templates = gate.run.iter().chain(&gate.dir).chain(env.map(|(_, value)| value));
        if templates.any(|text| text.contains(TMP_VARIABLE)) {
            self.reexpand_job(SetupPhase::BeforeSetup)?;
        }
        let (run, context) = (self.run, self.context);
        let (job, invocations) = (self.planned_job, self.planned_invocations);
        // This must precede `start_change_detection`, which discards the inputs if it fails.
        let undetected = may_run_undetected_cargo(job, invocations, cache_miss)
            .then(|| CargoInvocation::new_default_build(&run.cargo, &job.dir, &job.env));
        run.cache.start_change_detection(self.planned_job, cache_miss);
        *build_locks = run.stale_build_guard.lock_build_dirs(
            invocations.as_slice(),
            undetected,
            &context.cancel,
        )?;
        run.stale_build_guard.remove_stale_fingerprints(build_locks)?;
        if gate.is_sandboxed() {
            self.run_build()?;
            self.sandbox = Some(Sandbox::open(gate, self.temp_dir, &self.get_job().variables)?);
            self.services = gate.services.iter().map(|name| ServiceHandle::new(name)).collect();
            self.run_services_and_setup()?;
        } else {
            // Without a sandbox, `setup` runs before the build and can provide its inputs.
            self.run_services_and_setup()?;
            if gate.setup.is_some() {
                // `setup` may have added or replaced sources.
                run.files.invalidate();
                run.stale_build_guard.remove_stale_fingerprints(build_locks)?;
            }
            self.run_build()?;
        }
        self.run_check()
    }

    fn run_build(&mut self) -> StepResult {
        let job = self.planned_job;
        if let Some(argv) = self.get_invocations().get_build_argv() {
            let process =
                self.create_process(&argv, job.get_gate().build_timeout.map(|timeout| timeout.0));
            let (result, _) = self.output.run_and_scan_process(
                process,
                OutputScanner::new(&Expect::default()),
                None,
            )?;
            if !result.exit.is_success() {
                // The trace lacks what the build has read.
                self.trace_session =
                    self.trace_session.filter(|session| session.has_interference());
                return Err(EarlyOutcome(Box::new(evaluate_failed_build(result.exit))));
            }
        }
        Ok(())
    }

    fn run_services_and_setup(&mut self) -> StepResult {
        let gate = self.planned_job.get_gate();
        for service in &self.services {
            let (sandbox, is_traced) = (self.sandbox.as_ref(), self.trace_session.is_some());
            let running = service
                .ensure_started(self.run, self.context, sandbox, is_traced)
                .map_err(EarlyOutcome)?;
            running.exports.iter().for_each(|(name, value)| self.runtime_env.set(name, value));
            let exit_error = running.get_exit_error();
            self.running_services.push(running);
            exit_error.map_or(Ok(()), |outcome| Err(EarlyOutcome(Box::new(outcome))))?;
        }
        if !self.services.is_empty() {
            self.reexpand_job(SetupPhase::BeforeSetup)?;
        }
        self.needs_cleanup = true;
        if let Some(script) = &gate.setup {
            self.run_setup(script)?;
            self.reexpand_job(SetupPhase::AfterSetup)?;
        }
        Ok(())
    }

    /// Expands the job again, with the variables that `runtime_env` has in `phase`.
    fn reexpand_job(&mut self, phase: SetupPhase) -> anyhow::Result<()> {
        let run = self.run;
        let workspace = &run.workspace;
        let job = Job::with_runtime_env(
            &self.planned_job.instance,
            &workspace.root,
            &workspace.env,
            &self.runtime_env,
            phase,
        )?;
        self.output.log.add_secrets_from_env(&job.variables);
        let invocations = JobInvocations::detect(&run.cargo, &job);
        self.reexpanded = Some((job, invocations));
        Ok(())
    }

    /// Returns the latest expansion of the job.
    fn get_job(&self) -> &Job {
        self.reexpanded.as_ref().map_or(self.planned_job, |(job, _)| job)
    }

    fn get_invocations(&self) -> &JobInvocations {
        self.reexpanded.as_ref().map_or(self.planned_invocations, |(_, invocations)| invocations)
    }

    fn create_process(&self, argv: &[String], timeout: Option<Duration>) -> Process {
        let mut process =
            Process { timeout, ..Process::new(argv, &self.get_job().dir, &self.get_job().env) };
        self.runtime_env.iter().for_each(|(name, value)| process.env.set(name, value));
        self.context.apply_task_env(&mut process.env);
        process
    }

    /// Makes `process` run in the gate's sandbox, if it has one, and there under a tracer of `session`.
    fn wrap_command(
        &self,
        process: &mut Process,
        session: Option<&TraceSession>,
    ) -> anyhow::Result<()> {
        session.map(|session| session.wrap_command(process)).transpose()?;
        self.sandbox.as_ref().map_or(Ok(()), |sandbox| sandbox.wrap_command(process))
    }
}
