//! Executes one run: plans a request, runs its gates locally or on hosts, and builds the report.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;

use crate::config::graph::GateIndex;
use crate::gate;
use crate::gate::context::RunContext;
use crate::git;
use crate::model::event::Event;
use crate::model::job::GateInstance;
use crate::model::outcome::Outcome;
use crate::model::plan::{self, Plan, Request};
use crate::model::report::{FORMAT_VERSION, Report};
use crate::remote;

/// Runs the gates of `request`, and passes each event to `on_event`. `Err` means that the request
/// is invalid, and that nothing ran.
pub fn execute_run(
    run: &Arc<RunContext>,
    request: &Request,
    on_event: &mut dyn FnMut(Event),
) -> Result<Report> {
    let started_at = Instant::now();
    let plan = plan_run(run, request)?;
    let hosts = remote::HostConnections::default();
    let nodes = match has_remote_gates(run, &plan) {
        true => hosts.build_nodes(run, &plan)?,
        false => gate::create_nodes(run, &plan),
    };
    let ((commit, dirty), tree) = match run.options.identify_tree {
        true => (git::get_revision(&run.workspace.root), run.files.compute_tree_digest().ok()),
        false => ((None, false), None),
    };
    let gates = run.run_tasks(nodes, None, on_event);
    drop(hosts);
    run.cache.flush_to_disk();
    Ok(Report {
        format: FORMAT_VERSION,
        commit,
        dirty,
        tree,
        host: run.platform.clone(),
        shard: plan.shard,
        selected: plan.selected,
        interrupted: run.options.cancel.is_cancelled(),
        duration_ms: started_at.elapsed().as_millis() as u64,
        gates,
    })
}

/// Builds the plan for `request`. In a local run, a gate whose `when` is statically false is
/// skipped in the plan, so that its prerequisites are not pulled in.
pub fn plan_run(run: &RunContext, request: &Request) -> Result<Plan> {
    let graph = &run.workspace.graph;
    remote::resolve_targets(run)?;
    let full_plan = plan::build_plan(graph, request, &|_| None)?;
    let has_conditions =
        full_plan.gates.iter().any(|gate| graph.get_gate(gate.index).when.is_some());
    // Conditions are evaluated on the host that runs the gate.
    if has_remote_gates(run, &full_plan) || !has_conditions {
        return Ok(full_plan);
    }
    Ok(plan::build_plan(graph, request, &|index| find_static_skip(run, index))?)
}

fn has_remote_gates(run: &RunContext, plan: &Plan) -> bool {
    let graph = &run.workspace.graph;
    run.options.default_host.is_some()
        || !run.options.remotes.is_empty()
        || plan.gates.iter().any(|gate| graph.get_gate(gate.index).get_remote_host().is_some())
}

/// The outcome of the gate at `index`, if the platform and variables alone make its `when` false.
fn find_static_skip(run: &RunContext, index: GateIndex) -> Option<Outcome> {
    let instance = GateInstance::new(&run.workspace.graph, index);
    let when = instance
        .get_gate()
        .when
        .as_ref()
        .filter(|when| !gate::uses_matrix_variable(&instance, when))?;
    let variables = instance.build_early_env(&run.workspace.env);
    let platform_result = when.evaluate_statically(&run.platform, None);
    let result = platform_result
        .clone()
        .or_else(|| when.evaluate_statically(&run.platform, Some(&variables)))?;
    (!result.is_satisfied)
        .then(|| Outcome::skipped(result.format_explanation(), platform_result.is_some()))
}
