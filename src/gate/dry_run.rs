//! Predicts the result of a run for `plan` and `why`, without running a gate or storing anything.

use std::sync::Arc;

use super::context::RunContext;
use super::factory::create_tasks;
use super::runnable::RunnableGate;
use super::task::{GateTask, Resolution};
use crate::cargo::JobInvocations;
use crate::config::graph::DependencyKind;
use crate::model::job::{GateInstance, Job};
use crate::model::outcome::{Outcome, Verdict};
use crate::model::plan::{Plan, PlannedGate};
use crate::model::task::Upstream;
use crate::scheduler::task::TaskContext;

/// The prediction for one gate or cell.
pub struct DryRun {
    pub instance: GateInstance,
    pub prediction: Prediction,
}

/// What a run would do with a gate.
pub enum Prediction {
    /// The gate would be cached, skipped, blocked or an error.
    Finished(Outcome),
    Runnable(Box<RunnableGate>),
    /// The result depends on a prerequisite or on another host. The text says which.
    Undecided(String),
}

impl DryRun {
    /// Whether the gate would be looked up in this machine's cache.
    pub fn uses_cache(&self) -> bool {
        match &self.prediction {
            Prediction::Finished(outcome) => outcome.verdict == Verdict::Cached,
            Prediction::Runnable(_) => self.instance.get_gate().is_cached(),
            Prediction::Undecided(_) => false,
        }
    }

    /// The cargo commands that were detected in the gate's command, such as "cargo test".
    pub fn describe_invocations(&self, run: &RunContext) -> Option<String> {
        match &self.prediction {
            Prediction::Runnable(runnable) => runnable.invocations.format_label(),
            _ => {
                let job = Job::new(&self.instance, &run.workspace.root, &run.workspace.env);
                JobInvocations::detect(&run.cargo, &job.ok()?).format_label()
            }
        }
    }
}

/// Returns a prediction for each gate of `plan`, or for each cell of a matrix.
pub fn simulate_run(run: &Arc<RunContext>, plan: &Plan) -> Vec<DryRun> {
    let context = run.create_detached_context();
    let mut earlier_gates: Vec<Vec<DryRun>> = Vec::new();
    for (task, planned) in create_tasks(run, plan).into_iter().zip(&plan.gates) {
        let mut dry_runs = simulate_gate(task, planned, &earlier_gates, &context);
        for dry_run in &mut dry_runs {
            if let Prediction::Finished(outcome) = &mut dry_run.prediction {
                if planned.is_required
                    || planned.cells.require.contains(&dry_run.instance.format_name())
                {
                    *outcome = outcome.clone().reject_skip();
                }
                run.secrets.mask_outcome(outcome);
            }
        }
        earlier_gates.push(dry_runs);
    }
    earlier_gates.into_iter().flatten().collect()
}

/// `earlier_gates` has the predictions for the gates before `planned`, by index in the plan.
fn simulate_gate(
    task: GateTask,
    planned: &PlannedGate,
    earlier_gates: &[Vec<DryRun>],
    context: &TaskContext,
) -> Vec<DryRun> {
    let instance = task.instance.clone();
    let wrap_prediction = |prediction| vec![DryRun { instance: instance.clone(), prediction }];
    let (mut needs, mut pending) = (Vec::new(), Vec::new());
    for (index, kind) in planned.dependencies.iter().filter(|_| task.skip_outcome.is_none()) {
        for DryRun { instance: dependency, prediction } in &earlier_gates[*index] {
            let name = dependency.format_name();
            match (prediction, kind) {
                (_, DependencyKind::AfterAny) => {}
                (Prediction::Finished(outcome), _) if outcome.verdict.is_failure() => {
                    let blocked =
                        Outcome::with_reason(Verdict::Blocked, format!("{name} would not pass"));
                    return wrap_prediction(Prediction::Finished(blocked));
                }
                (_, DependencyKind::After) => {}
                (Prediction::Finished(outcome), _) if outcome.verdict == Verdict::Skipped => {
                    let reason = format!("needs {name}, which is skipped");
                    return wrap_prediction(Prediction::Finished(Outcome::skipped(
                        reason,
                        outcome.platform_skip,
                    )));
                }
                (Prediction::Finished(outcome), _) => {
                    needs.push(Upstream { name, fingerprint: outcome.fingerprint.clone() })
                }
                _ => pending.push(name),
            }
        }
    }
    let (gate, options) = (instance.get_gate(), &task.run.options);
    let remote_host = gate
        .get_remote_host()
        .or(options.default_host.as_deref())
        .or(options.remotes.first().map(String::as_str));
    if let Some(host) = remote_host.filter(|_| task.skip_outcome.is_none()) {
        return wrap_prediction(Prediction::Undecided(format!("it is evaluated on {host}")));
    }
    if task.needs_io_to_prepare() && !pending.is_empty() {
        return wrap_prediction(Prediction::Undecided(format!(
            "{} must run first",
            pending.join(", ")
        )));
    }
    simulate_task(task, &needs, context)
}

/// Prepares `task`, and each of its cells, as if all of `needs` had passed.
fn simulate_task(task: GateTask, needs: &[Upstream], context: &TaskContext) -> Vec<DryRun> {
    let (mut instance, secrets) = (task.instance.clone(), task.collect_secrets());
    // A dry run is only printed, so its cell and its command can be masked in place.
    instance.cell_values.iter_mut().for_each(|(_, value)| *value = secrets.mask_text(value));
    let prediction = match task.resolve(needs, context) {
        Ok(Resolution::Cells(cells)) => {
            return cells
                .into_iter()
                .flat_map(|cell| simulate_task(cell, needs, context))
                .collect();
        }
        Ok(Resolution::Finished(outcome)) => Prediction::Finished(outcome),
        Ok(Resolution::Runnable(mut runnable)) => {
            runnable
                .job
                .argv
                .iter_mut()
                .for_each(|argument| *argument = secrets.mask_text(argument));
            Prediction::Runnable(runnable)
        }
        Err(error) => Prediction::Finished(Outcome::error(error)),
    };
    vec![DryRun { instance, prediction }]
}
