//! The local task that represents a gate on a host: it sends the request and forwards the events.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};

use super::artifacts::ArtifactSlot;
use super::checkout::{RemoteCheckout, RemoteServiceLease, RemoteSession};
use super::connection::Connection;
use super::connection_state::TaskMessage;
use super::error::RemoteError;
use super::machine::Machine;
use crate::gate::{GateTask, OutputSink};
use crate::model::host_label::HostLabel;
use crate::model::outcome::{Outcome, Verdict};
use crate::model::resource::{Resource, ResourceRequest};
use crate::model::task::Upstream;
use crate::process::{CancelLevel, OutputListener};
use crate::remote::protocol::message::{GateEvent, MatrixCell, Request, RunRequest};
use crate::remote::protocol::variables::select_gate_variables;
use crate::scheduler::task::{Preparation, Progress, Task, TaskContext, TaskNode};
use crate::text::template;

/// How often the gate's last line of output is sent to the progress view.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

/// A gate, or one cell of its matrix, that runs on `machine`.
#[derive(Clone)]
pub struct RemoteTask {
    gate: GateTask,
    machine: Arc<Machine>,
    /// Declared before `checkout`, so that the services are released before the connection closes.
    _service_leases: Vec<Arc<RemoteServiceLease>>,
    /// `None` for a gate that is a cluster job of its own. Each of its cells is then a job too.
    checkout: Option<Arc<RemoteCheckout>>,
    /// The outputs of its local prerequisites.
    artifact_slots: Vec<ArtifactSlot>,
}

/// The server's final response to a `RunRequest`.
enum RunResult {
    Finished(Outcome),
    /// Each cell of the gate's matrix, with its outcome if it is skipped.
    Cells(Vec<(MatrixCell, Option<Outcome>)>),
}

impl RemoteTask {
    pub fn new(
        mut gate: GateTask,
        machine: &Arc<Machine>,
        checkout: Option<Arc<RemoteCheckout>>,
        artifact_slots: Vec<ArtifactSlot>,
    ) -> Self {
        // Its services run on the host, so it must not keep their local instances running.
        gate.services.clear();
        let mut service_leases = Vec::new();
        if let Some(checkout) = &checkout {
            let definition = gate.instance.get_gate();
            if definition.exclusive {
                checkout.mark_exclusive();
            }
            service_leases
                .extend(definition.services.iter().map(|name| checkout.lease_service(name)));
        }
        RemoteTask {
            gate,
            machine: machine.clone(),
            _service_leases: service_leases,
            checkout,
            artifact_slots,
        }
    }

    /// Requests a permit of the host's semaphore and the gate's `locks`. The client takes those
    /// locks as well as the server, so that they also exclude other cluster jobs, and other runs
    /// from this working tree.
    fn build_resource_request(&self) -> ResourceRequest {
        let env = self.gate.instance.build_early_env(&self.machine.run.workspace.env);
        let locks = self.gate.instance.get_gate().locks.iter().map(|name| {
            let name = template::expand_variables(name, &|variable| env.lookup_utf8(variable))
                .unwrap_or_else(|_| name.to_string());
            Resource::Lock(format!("{name} on {}", self.machine.name))
        });
        ResourceRequest {
            needs_slot: false,
            resources: locks.chain([self.machine.get_semaphore()]).collect(),
        }
    }

    fn build_run_request(&self, needs: &[Upstream]) -> RunRequest {
        let instance = &self.gate.instance;
        let env = &self.machine.run.workspace.env;
        RunRequest {
            gate: instance.graph.get_name(instance.index).to_owned(),
            cell_values: instance.cell_values.clone(),
            cell_filter: self.gate.cell_filter.clone(),
            args: instance.args.clone(),
            shard: instance.shard,
            variable_names: select_gate_variables(instance.get_gate(), env),
            needs: needs.iter().map(|need| (need.name.clone(), need.fingerprint.clone())).collect(),
        }
    }

    /// Runs the gate on the host, or expands its matrix there. A connection error becomes the
    /// gate's outcome.
    fn run_on_host(&self, needs: &[Upstream], context: &TaskContext) -> RunResult {
        let checkout = self.checkout.clone().unwrap_or_else(|| RemoteCheckout::new(&self.machine));
        let session = match self.prepare_checkout(&checkout, context) {
            Ok(session) => session,
            Err(error) => return RunResult::Finished(error.into_outcome()),
        };
        let request = self.build_run_request(needs);
        let mut output_sink = None;
        let mut outcome =
            match self.execute_request(&session.connection, request, &mut output_sink, context) {
                Ok(cells @ RunResult::Cells(_)) => return cells,
                Ok(RunResult::Finished(outcome)) => outcome,
                Err(error) => error.into_outcome(),
            };
        if outcome.verdict == Verdict::Passed
            && let Err(error) = session.connection.ensure_job_running()
        {
            outcome.record_failure(Verdict::Error, format!("{error:#}"));
        }
        if let Some(output_sink) = output_sink {
            // After a connection error, the gate's log replaces the transport's in the outcome.
            outcome
                .notes
                .extend(outcome.log.take().map(|log| format!("the transport's log is {log}")));
            output_sink.close(&mut outcome);
        }
        if outcome.verdict.is_failure() && self.machine.is_cluster() {
            outcome.notes.push(format!("the job ran on node {}", session.identity.hostname));
        }
        RunResult::Finished(outcome)
    }

    /// Opens the session of `checkout`, and uploads the outputs of the gate's local prerequisites.
    fn prepare_checkout<'a>(
        &self,
        checkout: &'a RemoteCheckout,
        context: &TaskContext,
    ) -> Result<&'a RemoteSession, RemoteError> {
        if self.gate.instance.get_gate().exclusive && !self.gate.instance.is_matrix() {
            checkout.mark_exclusive();
        }
        let session = checkout.get_or_open_session(context)?;
        for slot in &self.artifact_slots {
            let artifacts = slot
                .get()
                .ok_or_else(|| anyhow!("the outputs of a local prerequisite are missing"))?;
            checkout.upload_artifacts(artifacts, context)?;
        }
        Ok(session)
    }

    /// Sends `request` and handles its events until the last one. Forwards cancellation to the
    /// server. Creates `output_sink` when the gate starts.
    fn execute_request<'a>(
        &self,
        connection: &Connection,
        request: RunRequest,
        output_sink: &mut Option<OutputSink<'a>>,
        context: &'a TaskContext,
    ) -> Result<RunResult, RemoteError> {
        if context.cancel.is_cancelled() {
            return Err(RemoteError::cancelled());
        }
        let host_name = &self.machine.name;
        let receiver = connection.start_gate(request);
        let (mut forwarded_level, mut last_tick_at) = (None, Instant::now());
        loop {
            let cancel_level = context.cancel.get_level();
            if cancel_level > std::mem::replace(&mut forwarded_level, cancel_level) {
                let kill = cancel_level > Some(CancelLevel::Terminate);
                connection.send_request(Request::Cancel { kill });
            }
            let message = connection.poll_channel(&receiver);
            // An abort also ends the transport, so it takes precedence over a connection error.
            if context.cancel.get_level() == Some(CancelLevel::Abort) {
                return Err(RemoteError::cancelled());
            }
            match message? {
                None => {}
                Some(TaskMessage::Notice(text)) => {
                    self.machine.send_notice(context, &format!("{host_name}: {text}"));
                }
                Some(TaskMessage::Event(GateEvent::Started, _)) => {
                    let log_name = format!("{}-on-{host_name}", self.gate.format_masked_name());
                    *output_sink = Some(OutputSink::new(&self.machine.run, context, &log_name));
                    context.send_progress(Progress::Started);
                }
                Some(TaskMessage::Event(GateEvent::Output, payload)) => {
                    output_sink.iter_mut().for_each(|sink| sink.on_output(&payload));
                }
                Some(TaskMessage::Event(GateEvent::Cells(cells), _)) => {
                    return Ok(RunResult::Cells(cells));
                }
                Some(TaskMessage::Event(GateEvent::Finished(mut outcome), _)) => {
                    // That path is on the host.
                    outcome.log = None;
                    if outcome.verdict == Verdict::Cancelled && cancel_level.is_none() {
                        outcome.verdict = Verdict::Error;
                        outcome.reason = Some(format!("the gate was stopped on {host_name}"));
                    }
                    return Ok(RunResult::Finished(*outcome));
                }
            }
            if last_tick_at.elapsed() > PROGRESS_INTERVAL {
                last_tick_at = Instant::now();
                output_sink.iter_mut().for_each(OutputListener::on_tick);
            }
        }
    }

    fn build_cell_node(&self, cell_values: MatrixCell, skip_outcome: Option<Outcome>) -> TaskNode {
        let mut gate = self.gate.clone();
        gate.instance.cell_values = cell_values;
        gate.skip_outcome = skip_outcome;
        let label = HostLabel::On(self.machine.name.clone());
        gate.into_node(Some(label), |gate| RemoteTask { gate, ..self.clone() })
    }
}

impl Task for RemoteTask {
    fn prepare(self: Box<Self>, needs: &[Upstream], context: &TaskContext) -> Result<Preparation> {
        if let Some(outcome) = &self.gate.skip_outcome {
            return Ok(Preparation::Finished(outcome.clone()));
        }
        if self.gate.instance.is_matrix() {
            let build_node = |(values, skip_outcome)| self.build_cell_node(values, skip_outcome);
            return Ok(match self.run_on_host(needs, context) {
                RunResult::Cells(cells) => {
                    Preparation::Cells(cells.into_iter().map(build_node).collect())
                }
                RunResult::Finished(outcome) => Preparation::Finished(outcome),
            });
        }
        let (resources, needs) = (self.build_resource_request(), needs.to_vec());
        let run_gate = move |context: &TaskContext| match self.run_on_host(&needs, context) {
            RunResult::Cells(_) => bail!("a matrix was added to the gate during the run"),
            RunResult::Finished(outcome) => Ok(outcome),
        };
        Ok(Preparation::Ready(resources, Box::new(run_gate)))
    }

    fn can_prepare_inline(&self) -> bool {
        self.gate.skip_outcome.is_some() || !self.gate.instance.is_matrix()
    }

    fn waits_for_host(&self) -> bool {
        true
    }
}
