//! A prepared gate: the resources that it requests, and what surrounds the execution of its steps.

use std::sync::Arc;

use super::context::RunContext;
use super::execute::{Attempt, Execution};
use super::services::ServiceHandle;
use super::tracing::supervise_attempt;
use crate::cache::CacheMiss;
use crate::cargo::{BuildDirLocks, JobInvocations};
use crate::model::job::Job;
use crate::model::outcome::{Outcome, ProcessExit, StopReason};
use crate::model::resource::{Resource, ResourceRequest};
use crate::scheduler::task::TaskContext;
use crate::trace::TraceSession;

/// A prepared gate that must run: its conditions hold, and the cache has no pass for it.
pub struct RunnableGate {
    pub(super) run: Arc<RunContext>,
    pub job: Job,
    pub invocations: JobInvocations,
    pub cache_miss: CacheMiss,
    pub(super) services: Vec<Arc<ServiceHandle>>,
}

impl RunnableGate {
    /// The job slot and the resources that the gate must hold while it runs.
    pub(super) fn build_resource_request(&self) -> ResourceRequest {
        let mut resources = self.invocations.collect_resources();
        resources.extend(self.job.locks.iter().cloned().map(Resource::Lock));
        resources.extend(self.job.get_gate().exclusive.then_some(Resource::Machine));
        ResourceRequest::with_slot(resources)
    }

    /// Runs all steps of the gate, and records the outcome in the cache. If tracing may have changed
    /// the outcome, the gate runs again without it.
    pub(super) fn execute_steps(mut self, context: &TaskContext) -> Outcome {
        let run = self.run.clone();
        let observer = run.observer.get();
        observer.inspect(|observer| observer.notify_started(&self.job.name, &context.cancel));
        // Held until the pass is stored, since storing it reads the build directories.
        let mut build_locks = BuildDirLocks::default();
        let mut discard_reason = None;
        let (mut outcome, trace) = loop {
            let Attempt { outcome, trace, discard_reason: reason, has_stopped_service } =
                self.run_attempt(context, &mut build_locks);
            run.files.invalidate();
            if reason.is_none() && !has_stopped_service {
                break (outcome, trace);
            } else if context.cancel.is_cancelled() {
                break (ProcessExit::Stopped(StopReason::Cancelled).to_outcome(), None);
            }
            run.stale_build_guard.record_built_units(&build_locks);
            if reason.is_some() {
                run.cache.disable_tracing(
                    &self.job,
                    self.invocations.as_slice(),
                    &mut self.cache_miss,
                );
                discard_reason = reason;
            }
        };
        let RunnableGate { job, invocations, cache_miss, services, .. } = self;
        drop(services);
        if let Some(reason) =
            discard_reason.as_ref().and_then(|reason| reason.get_lasting_reason(&outcome))
        {
            run.cache.remember_untraceable(&job, reason);
            outcome.notes.push(format!("it ran again without tracing, because {reason}"));
        }
        observer.inspect(|observer| observer.notify_finished(&job.name));
        run.stale_build_guard.record_built_units(&build_locks);
        run.cache.record_outcome(&job, invocations.as_slice(), cache_miss, trace, &mut outcome);
        outcome
    }

    fn run_attempt(&mut self, context: &TaskContext, build_locks: &mut BuildDirLocks) -> Attempt {
        let RunnableGate { run, job, invocations, cache_miss, services } = self;
        let prepare_directories = || -> anyhow::Result<_> {
            Ok((
                run.temp_dirs.acquire()?,
                cache_miss.needs_trace().then(TraceSession::new).transpose()?,
            ))
        };
        let (temp_dir, session) = match prepare_directories() {
            Ok(directories) => directories,
            Err(error) => {
                return Attempt {
                    outcome: Outcome::error(error),
                    trace: None,
                    discard_reason: None,
                    has_stopped_service: false,
                };
            }
        };
        // A discarded attempt is cancelled, and the next one must not be.
        let context = TaskContext { cancel: context.cancel.child_token(), ..context.clone() };
        let execution = Execution::new(
            run,
            &context,
            job,
            invocations,
            services.clone(),
            &temp_dir,
            session.as_ref(),
        );
        let run_steps = || execution.run_to_completion(cache_miss, build_locks);
        let attempt = match &session {
            Some(session) => supervise_attempt(session, &context.cancel, run_steps),
            None => run_steps(),
        };
        run.temp_dirs.release(temp_dir);
        attempt
    }
}
