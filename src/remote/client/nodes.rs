//! Builds the task graph of a run that uses hosts: one node for each gate on each machine.
//!
//! A host index counts the hosts of `gates.ron` in order, followed by the `--remote` destinations.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::artifacts::{ArtifactProducer, ArtifactSlot, ArtifactTask};
use super::checkout::RemoteCheckout;
use super::machine::{Machine, ThreadHandles};
use super::task::RemoteTask;
use crate::config::{Host, LOCAL_HOST};
use crate::gate;
use crate::gate::context::RunContext;
use crate::model::host_label::HostLabel;
use crate::model::plan::Plan;
use crate::remote::protocol::placement::{self, Assignment, Location};
use crate::remote::transport::validate_machine_name;
use crate::scheduler::task::{Task, TaskNode};
use crate::sync::lock;
use crate::text::diagnostic::format_suggestion;

/// Returns the locations at which gates without `on` run: those of `--on` and `--remote`, or else
/// the local machine. Fails if a host is unknown, invalid or repeated.
pub fn resolve_targets(run: &RunContext) -> Result<Vec<Location>> {
    let (options, hosts) = (&run.options, &run.workspace.config().hosts);
    let mut targets = Vec::new();
    if let Some(host_name) = &options.default_host {
        let host_index = hosts.iter_names().position(|name| name == host_name);
        ensure!(
            host_index.is_some() || host_name == LOCAL_HOST,
            "no host is named `{host_name}`{}",
            format_suggestion(host_name, hosts.iter_names().chain([LOCAL_HOST]))
        );
        targets.push(host_index.map_or(Location::Local, Location::Host));
    }
    for (index, remote) in options.remotes.iter().enumerate() {
        validate_machine_name(remote)?;
        ensure!(!options.remotes[..index].contains(remote), "--remote {remote} is given twice");
        targets.push(Location::Host(hosts.len() + index));
    }
    Ok(if targets.is_empty() { vec![Location::Local] } else { targets })
}

/// The connections of one run. Dropping this waits until every transport has exited.
#[derive(Default)]
pub struct HostConnections {
    thread_handles: ThreadHandles,
}

impl Drop for HostConnections {
    fn drop(&mut self) {
        let thread_handles = std::mem::take(&mut *lock(&self.thread_handles));
        thread_handles.into_iter().for_each(|handle| drop(handle.join()));
    }
}

impl HostConnections {
    /// Builds the nodes for `plan`, whose `when` conditions must not have been evaluated, since
    /// that happens on each gate's host. A connection is opened only when a task needs it.
    pub fn build_nodes(&self, run: &Arc<RunContext>, plan: &Plan) -> Result<Vec<TaskNode>> {
        let workspace = &run.workspace;
        let find_host_index = |host_name: &str| {
            workspace.config().hosts.iter_names().take_while(|name| *name != host_name).count()
        };
        let targets = resolve_targets(run)?;
        let assignments =
            placement::assign_gates(&workspace.graph, plan, &targets, &find_host_index);
        let machines = self.create_machines(run, plan, &assignments)?;
        let job_ids = placement::group_cluster_jobs(&assignments);
        let mut job_sizes = HashMap::<usize, usize>::new();
        job_ids.iter().for_each(|job_id| *job_sizes.entry(*job_id).or_default() += 1);

        // A cluster has one checkout per job, and any other host has a single checkout.
        let mut checkouts = HashMap::new();
        let mut get_checkout = |host_index: usize, job_id: Option<usize>| {
            let create_checkout = || RemoteCheckout::new(&machines[&host_index]);
            checkouts.entry((host_index, job_id)).or_insert_with(create_checkout).clone()
        };
        let gate_tasks = gate::create_tasks(run, plan);
        let mut artifact_slots = HashMap::<usize, ArtifactSlot>::new();
        let mut nodes = Vec::new();
        for (index, assignment) in assignments.iter().enumerate() {
            let gate = gate_tasks[assignment.plan_index].clone();
            let name = gate.instance.format_name();
            let (host, task): (_, Box<dyn Task>) = match assignment.location {
                Location::Local => (None, Box::new(gate)),
                Location::LocalFor(host_index) => {
                    let machine = &machines[&host_index];
                    let checkout = (!machine.is_cluster()).then(|| get_checkout(host_index, None));
                    let producer = Arc::new(ArtifactProducer::new(machine, checkout));
                    artifact_slots.insert(index, producer.slot().clone());
                    let label = has_multiple_assignments(&assignments, index)
                        .then(|| HostLabel::LocalFor(machine.name.clone()));
                    (label.clone(), Box::new(ArtifactTask::new(gate, producer, label)))
                }
                Location::Host(host_index) => {
                    let (machine, job_id) = (&machines[&host_index], job_ids[index]);
                    let checkout = match machine.is_cluster() {
                        false => Some(get_checkout(host_index, None)),
                        true => {
                            (job_sizes[&job_id] > 1).then(|| get_checkout(host_index, Some(job_id)))
                        }
                    };
                    let slots = placement::find_artifact_producers(&assignments, index)
                        .into_iter()
                        .map(|producer_index| artifact_slots[&producer_index].clone());
                    let task = RemoteTask::new(gate, machine, checkout, slots.collect());
                    (Some(HostLabel::On(machine.name.clone())), Box::new(task))
                }
            };
            nodes.push(TaskNode {
                name,
                host,
                dependencies: assignment.dependencies.clone(),
                is_required: plan.gates[assignment.plan_index].is_required,
                task,
            });
        }
        Ok(nodes)
    }

    /// Creates a `Machine` for each host that has an assignment, keyed by host index.
    fn create_machines(
        &self,
        run: &Arc<RunContext>,
        plan: &Plan,
        assignments: &[Assignment],
    ) -> Result<HashMap<usize, Arc<Machine>>> {
        let (workspace, remotes) = (&run.workspace, &run.options.remotes);
        let configured_hosts =
            workspace.config().hosts.iter().map(|(name, host)| (name.as_str(), host.clone()));
        let remote_hosts =
            remotes.iter().map(|remote| (remote.as_str(), Host::Ssh(remote.as_str().into())));
        let mut machines = HashMap::new();
        for (host_index, (name, host)) in configured_hosts.chain(remote_hosts).enumerate() {
            let gates: Vec<_> = assignments
                .iter()
                .filter(|assignment| assignment.location == Location::Host(host_index))
                .map(|assignment| workspace.graph.get_gate(plan.gates[assignment.plan_index].index))
                .collect();
            if !gates.is_empty() {
                let machine = Machine::new(run, name, host, &gates, self.thread_handles.clone())?;
                machines.insert(host_index, Arc::new(machine));
            }
        }
        Ok(machines)
    }
}

/// Returns true if the gate of `assignments[index]` has another assignment, which would be
/// adjacent.
fn has_multiple_assignments(assignments: &[Assignment], index: usize) -> bool {
    let neighbors = [index.wrapping_sub(1), index + 1].map(|index| assignments.get(index));
    neighbors.into_iter().flatten().any(|other| other.plan_index == assignments[index].plan_index)
}
