//! Turns the client's requests into tasks for the server's executor, and its events into replies.

use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};

use anyhow::{Context as _, Result, bail};

use super::reply_writer::ReplyWriter;
use crate::config::FILE_NAME;
use crate::gate::context::RunContext;
use crate::gate::{GateTask, Resolution, TaskFactory};
use crate::model::event::Event;
use crate::model::job::GateInstance;
use crate::model::outcome::Outcome;
use crate::model::task::Upstream;
use crate::remote::protocol::message::{GateEvent, Reply, RequestId, RunRequest, SessionConfig};
use crate::scheduler::task::{Preparation, Task, TaskContext, TaskNode};
use crate::sync::lock;

/// Sends the executor's events to the client, each with the ID of its request.
pub struct EventForwarder {
    writer: ReplyWriter,
    /// Indexed by task ID. The server never adds tasks for matrix cells itself, so task IDs follow
    /// the order of submission.
    request_ids: Mutex<Vec<RequestId>>,
}

impl EventForwarder {
    pub fn new(writer: ReplyWriter) -> Self {
        EventForwarder { writer, request_ids: Mutex::default() }
    }

    pub fn forward_event(&self, event: Event) {
        let send_event = |task_id: usize, gate_event, payload: &[u8]| {
            let request_id = lock(&self.request_ids)[task_id];
            self.writer.send_with_payload(&Reply::GateEvent(request_id, gate_event), payload);
        };
        match event {
            Event::Started(task_id) => send_event(task_id, GateEvent::Started, &[]),
            Event::Output(task_id, bytes) => send_event(task_id, GateEvent::Output, &bytes),
            Event::Finished(task_id, record) => {
                send_event(task_id, GateEvent::Finished(Box::new(record.outcome)), &[]);
            }
            Event::Notice(text) => self.writer.send_reply(&Reply::Notice(text)),
            _ => {}
        }
    }
}

/// Submits requested gates to the running executor.
pub struct GateSubmitter<'a> {
    run: &'a RunContext,
    config: &'a SessionConfig,
    forwarder: &'a EventForwarder,
    node_sender: Sender<TaskNode>,
    task_factory: TaskFactory,
}

impl<'a> GateSubmitter<'a> {
    pub fn new(
        run: &'a Arc<RunContext>,
        config: &'a SessionConfig,
        forwarder: &'a EventForwarder,
        node_sender: Sender<TaskNode>,
    ) -> Self {
        let task_factory = TaskFactory::new(run);
        GateSubmitter { run, config, forwarder, node_sender, task_factory }
    }

    /// Creates the task for `request` and sends it to the executor.
    pub fn submit_gate(&mut self, request_id: RequestId, request: RunRequest) -> Result<()> {
        let RunRequest { gate, cell_values, cell_filter, args, shard, variable_names, needs } =
            request;
        let graph = &self.run.workspace.graph;
        let index = graph.find_gate_index(&gate).with_context(|| {
            format!("the gate {gate} was removed from {FILE_NAME} during the run")
        })?;
        let variables =
            self.config.variables.iter().filter(|(name, _)| variable_names.contains(name));
        let instance = GateInstance {
            cell_values,
            args,
            shard,
            extra_env: variables.cloned().collect(),
            ..GateInstance::new(graph, index)
        };
        let gate = self.task_factory.create_task(instance, cell_filter);
        let name = gate.format_masked_name();
        let needs =
            needs.into_iter().map(|(name, fingerprint)| Upstream { name, fingerprint }).collect();
        let task = RequestedTask { request_id, gate, needs, writer: self.forwarder.writer.clone() };
        lock(&self.forwarder.request_ids).push(request_id);
        self.node_sender
            .send(TaskNode::new(name, task))
            .ok()
            .context("the server's executor has stopped")
    }

    /// Lets the service stop when the gates that were already submitted no longer use it.
    pub fn release_service(&mut self, service_name: &str) {
        self.task_factory.release_service(service_name);
    }
}

/// A gate that the client requested.
struct RequestedTask {
    request_id: RequestId,
    gate: GateTask,
    /// The prerequisites from the request. The server's executor has no dependency edges.
    needs: Vec<Upstream>,
    writer: ReplyWriter,
}

impl Task for RequestedTask {
    fn prepare(self: Box<Self>, _: &[Upstream], context: &TaskContext) -> Result<Preparation> {
        let RequestedTask { request_id, gate, needs, writer } = *self;
        if !gate.instance.is_matrix() {
            return Box::new(gate).prepare(&needs, context);
        }
        // The client requests each cell separately, on a cluster possibly from another node.
        match gate.resolve(&needs, context)? {
            Resolution::Finished(outcome) => Ok(Preparation::Finished(outcome)),
            Resolution::Cells(cells) => {
                let cells =
                    cells.into_iter().map(|cell| (cell.instance.cell_values, cell.skip_outcome));
                writer.send_reply(&Reply::GateEvent(request_id, GateEvent::Cells(cells.collect())));
                // The client ignores this outcome, because `Cells` ends the request.
                Ok(Preparation::Finished(Outcome::error(
                    "only the cells of a matrix have verdicts",
                )))
            }
            Resolution::Runnable(_) => bail!("a matrix gate was not expanded into cells"),
        }
    }

    fn can_prepare_inline(&self) -> bool {
        self.gate.can_prepare_inline() && !self.gate.instance.is_matrix()
    }
}
