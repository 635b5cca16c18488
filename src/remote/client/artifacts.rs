//! A prerequisite with `on: "local"` of a gate on a host, such as a cross-compilation. It runs with
//! the host's target triple in `REMOTE_TRIPLE`, and its `outputs` are uploaded to the host.

use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Result, bail};

use super::checkout::{Artifacts, RemoteCheckout};
use super::error::RemoteError;
use super::machine::Machine;
use crate::files::Manifest;
use crate::gate::{GateTask, Resolution};
use crate::model::host_label::HostLabel;
use crate::model::job::{GateInstance, Job};
use crate::model::outcome::Outcome;
use crate::model::task::Upstream;
use crate::remote::protocol::variables::REMOTE_TRIPLE;
use crate::scheduler::task::{Preparation, Progress, Task, TaskContext};
use crate::sync::lock;

/// The artifacts of a prerequisite, which are set when it has passed. Dependent tasks hold this and
/// not the producer, so that they do not keep the producer's checkout open.
pub type ArtifactSlot = Arc<OnceLock<Arc<Artifacts>>>;

/// Collects the outputs of one prerequisite, or of all cells of its matrix, for one host.
pub struct ArtifactProducer {
    machine: Arc<Machine>,
    /// `None` on a cluster, where the artifacts are uploaded to each job when it starts.
    checkout: Option<Arc<RemoteCheckout>>,
    triple: OnceLock<Result<String, RemoteError>>,
    pending: Mutex<PendingOutputs>,
    slot: ArtifactSlot,
}

struct PendingOutputs {
    /// The number of matrix cells that have not passed yet. A gate without a matrix counts as one.
    remaining_count: usize,
    /// The `outputs` of those that have passed.
    patterns: Vec<String>,
}

impl ArtifactProducer {
    pub fn new(machine: &Arc<Machine>, checkout: Option<Arc<RemoteCheckout>>) -> Self {
        ArtifactProducer {
            machine: machine.clone(),
            checkout,
            triple: OnceLock::new(),
            pending: Mutex::new(PendingOutputs { remaining_count: 1, patterns: Vec::new() }),
            slot: Arc::default(),
        }
    }

    pub fn slot(&self) -> &ArtifactSlot {
        &self.slot
    }

    /// Returns the host's target triple. The first call connects to the host.
    fn query_triple(&self, context: &TaskContext) -> Result<String, RemoteError> {
        let query_host = || match &self.checkout {
            Some(checkout) => Ok(checkout.get_or_open_session(context)?.identity.triple.clone()),
            // This job ends immediately, so that no node stays allocated during the local build.
            None => Ok(self.machine.connect(false, context)?.1.triple),
        };
        self.triple.get_or_init(query_host).clone()
    }

    /// Adds the outputs of `instance` if its `outcome` is a pass. Returns `outcome`, changed to a
    /// failure if they cannot be transferred.
    fn process_outcome(
        &self,
        instance: &GateInstance,
        mut outcome: Outcome,
        context: &TaskContext,
    ) -> Result<Outcome> {
        if !outcome.verdict.is_pass() {
            return Ok(outcome);
        }
        let workspace = &self.machine.run.workspace;
        let patterns = Job::new(instance, &workspace.root, &workspace.env)?.outputs;
        let gate_name = instance.graph.get_name(instance.index);
        if let Err(error) = self.add_outputs(gate_name, patterns, context) {
            let failure = error.into_outcome();
            let reason = format!("output transfer failed: {}", failure.reason.unwrap_or_default());
            outcome.record_failure(failure.verdict, reason);
        }
        Ok(outcome)
    }

    /// Records the output `patterns` of one cell. After the last cell the files are uploaded
    /// immediately, because the gate's run for another host may overwrite them.
    fn add_outputs(
        &self,
        gate_name: &str,
        patterns: Vec<String>,
        context: &TaskContext,
    ) -> Result<(), RemoteError> {
        let mut pending = lock(&self.pending);
        pending.remaining_count -= 1;
        pending.patterns.extend(patterns);
        if pending.remaining_count > 0 {
            return Ok(());
        }
        let files = &self.machine.run.files;
        let prefix = files.build_manifest(&[])?.prefix;
        let entries = files.list_entries_to_copy(&prefix, &pending.patterns)?;
        let artifacts = Artifacts {
            gate_name: gate_name.to_owned(),
            triple: self.query_triple(context)?,
            patterns: std::mem::take(&mut pending.patterns),
            manifest: Manifest { prefix, entries },
        };
        let artifacts = self.slot.get_or_init(|| Arc::new(artifacts));
        self.checkout
            .as_ref()
            .map_or(Ok(()), |checkout| checkout.upload_artifacts(artifacts, context))
    }
}

/// The task that runs the prerequisite, or one cell of it, and passes its outputs to the producer.
pub struct ArtifactTask {
    gate: GateTask,
    producer: Arc<ArtifactProducer>,
    /// Distinguishes the runs in the report, if the gate runs more than once.
    label: Option<HostLabel>,
}

impl ArtifactTask {
    pub fn new(gate: GateTask, producer: Arc<ArtifactProducer>, label: Option<HostLabel>) -> Self {
        ArtifactTask { gate, producer, label }
    }

    fn expand_matrix(self, needs: &[Upstream], context: &TaskContext) -> Result<Preparation> {
        let ArtifactTask { gate, producer, label } = self;
        let build_node = |cell: GateTask| {
            let wrap_cell = |cell| ArtifactTask::new(cell, producer.clone(), label.clone());
            cell.into_node(label.clone(), wrap_cell)
        };
        match gate.resolve(needs, context)? {
            Resolution::Finished(outcome) => Ok(Preparation::Finished(outcome)),
            Resolution::Cells(cells) => {
                lock(&producer.pending).remaining_count = cells.len();
                Ok(Preparation::Cells(cells.into_iter().map(build_node).collect()))
            }
            Resolution::Runnable(_) => bail!("a matrix gate was not expanded into cells"),
        }
    }
}

impl Task for ArtifactTask {
    fn prepare(
        mut self: Box<Self>,
        needs: &[Upstream],
        context: &TaskContext,
    ) -> Result<Preparation> {
        if let Some(outcome) = self.gate.skip_outcome.take() {
            return Ok(Preparation::Finished(outcome));
        }
        let triple = match self.producer.query_triple(context) {
            Ok(triple) => triple,
            Err(error) => return Ok(Preparation::Finished(error.into_outcome())),
        };
        self.gate.instance.extra_env = vec![(REMOTE_TRIPLE.into(), triple.into())];
        if self.gate.instance.is_matrix() {
            return self.expand_matrix(needs, context);
        }
        let ArtifactTask { gate, producer, label } = *self;
        let instance = gate.instance.clone();
        Ok(match Box::new(gate).prepare(needs, context)? {
            Preparation::Finished(outcome) => {
                Preparation::Finished(producer.process_outcome(&instance, outcome, context)?)
            }
            Preparation::Ready(resources, run_gate) => Preparation::Ready(
                resources,
                Box::new(move |context| {
                    // The executor does not report the start of a node that has a host label.
                    if label.is_some() {
                        context.send_progress(Progress::Started);
                    }
                    producer.process_outcome(&instance, run_gate(context)?, context)
                }),
            ),
            cells @ Preparation::Cells(_) => cells,
        })
    }

    fn waits_for_host(&self) -> bool {
        true
    }
}
