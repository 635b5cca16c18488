//! Collects the trace of an execution, and decides whether its outcome stands.

use std::time::Duration;

use super::Execution;
use crate::cache::GateTrace;
use crate::gate::tracing::DiscardReason;
use crate::model::outcome::Outcome;
use crate::trace::analysis::event::Notice;

/// The result of one [`Execution`].
pub struct Attempt {
    pub outcome: Outcome,
    /// `None` if it was not traced, or if its build could not be confirmed under the tracer.
    pub trace: Option<GateTrace>,
    /// Why the gate must run again without tracing.
    pub discard_reason: Option<DiscardReason>,
    /// Tracing interfered with one of its services, so the gate must run again with a new instance.
    pub has_stopped_service: bool,
}

impl Execution<'_> {
    /// `discard_reason` is that of `cleanup`, and `elapsed` is the duration of all steps.
    pub(super) fn conclude_attempt(
        &mut self,
        outcome: Outcome,
        mut discard_reason: Option<DiscardReason>,
        elapsed: Duration,
    ) -> Attempt {
        let mut trace = self.collect_trace();
        let service_interference = self.find_service_interference();
        let has_stopped_service = service_interference.is_some();
        if has_stopped_service {
            // A shared service restarts untraced. One in a sandbox is traced whenever its gate is.
            let reason = service_interference.filter(|_| self.sandbox.is_some());
            discard_reason = reason.map(DiscardReason::Interference);
        } else if let Some(GateTrace { trace, .. }) = &mut trace {
            discard_reason =
                discard_reason.or_else(|| DiscardReason::find(trace, &outcome, elapsed));
            let services = self.running_services.iter().zip(&self.services);
            for (_, handle) in services.filter(|(service, _)| !service.is_traced()) {
                trace.add_notice(Notice::Incomplete(handle.describe_missing_trace()));
            }
        }
        Attempt { outcome, trace, discard_reason, has_stopped_service }
    }

    fn find_service_interference(&self) -> Option<String> {
        let mut services = self.running_services.iter().zip(&self.services);
        services.find_map(|(service, handle)| {
            Some(handle.describe_interference(&service.find_interference()?))
        })
    }

    fn collect_trace(&mut self) -> Option<GateTrace> {
        let session = self.trace_session?;
        let mut runner_paths = std::mem::take(&mut self.runner_paths);
        runner_paths.push(session.directory().to_owned());
        runner_paths.extend(self.sandbox.iter().map(|sandbox| sandbox.directory().to_owned()));
        let mut gate_trace = GateTrace {
            trace: session.read_final_trace(),
            runner_paths,
            service_ports: Vec::new(),
        };
        self.running_services.iter().for_each(|service| service.extend_trace(&mut gate_trace));
        Some(gate_trace)
    }
}
