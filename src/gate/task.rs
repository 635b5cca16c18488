//! Prepares a gate: evaluates its conditions, expands its matrix and looks it up in the cache.

use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};

use super::context::RunContext;
use super::matrix::{CellCounter, expand_matrix};
use super::probe::Prober;
use super::runnable::RunnableGate;
use super::services::ServiceHandle;
use crate::cache::CacheLookup;
use crate::cargo::JobInvocations;
use crate::cargo::syntax::script;
use crate::config::predicate::{EvaluationMode, Predicate};
use crate::env::LookupError;
use crate::model::host_label::HostLabel;
use crate::model::job::{self, GateInstance, Job};
use crate::model::outcome::Outcome;
use crate::model::plan::{CellFilter, SKIP_FLAG_REASON};
use crate::model::secrets::Secrets;
use crate::model::task::Upstream;
use crate::scheduler::task::{Preparation, Task, TaskContext, TaskNode};

/// A gate, or one cell of its matrix, that has not been prepared yet.
#[derive(Clone)]
pub struct GateTask {
    pub(super) run: Arc<RunContext>,
    pub(super) cell_counter: Arc<CellCounter>,
    pub instance: GateInstance,
    /// The cells that the command line selects, skips or requires.
    pub cell_filter: CellFilter,
    /// Set if the plan has already determined that the gate is skipped.
    pub skip_outcome: Option<Outcome>,
    /// Handles that keep the run's shared instances of the gate's services alive.
    pub services: Vec<Arc<ServiceHandle>>,
}

/// The result of preparing a gate.
pub enum Resolution {
    /// The gate is skipped or cached.
    Finished(Outcome),
    /// The gate is a matrix, and these tasks replace it.
    Cells(Vec<GateTask>),
    Runnable(Box<RunnableGate>),
}

impl GateTask {
    /// Prepares the gate without running it or storing anything. `needs` are its passed
    /// prerequisites. Secrets are masked in the outcome and in the error.
    pub fn resolve(self, needs: &[Upstream], context: &TaskContext) -> Result<Resolution> {
        let secrets = self.collect_secrets();
        let mut resolution = self
            .resolve_unmasked(needs, context)
            .map_err(|error| anyhow!(secrets.mask_text(&format!("{error:#}"))))?;
        if let Resolution::Finished(outcome) = &mut resolution {
            secrets.mask_outcome(outcome);
        }
        Ok(resolution)
    }

    fn resolve_unmasked(self, needs: &[Upstream], context: &TaskContext) -> Result<Resolution> {
        if let Some(outcome) = self.skip_outcome {
            return Ok(Resolution::Finished(outcome));
        }
        let (run, gate) = (&self.run, self.instance.get_gate());
        let workspace = &run.workspace;
        let variables = self.instance.build_early_env(&workspace.env);
        let prober = Prober { run, cancel: &context.cancel, variables: &variables };
        if let Some(when) = gate.when.as_ref().filter(|when| self.should_evaluate(when)) {
            let result = prober.evaluate_predicate(when, EvaluationMode::ShortCircuit)?;
            if !result.is_satisfied {
                let is_platform_skip = when.evaluate_statically(&run.platform, None).is_some();
                let outcome = Outcome::skipped(result.format_explanation(), is_platform_skip);
                return Ok(Resolution::Finished(outcome));
            }
        }
        let requirements = gate.requires.iter().filter(|predicate| self.should_evaluate(predicate));
        let mut unmet = prober.find_unmet_requirements(requirements)?;
        if self.instance.is_matrix() {
            ensure_none_unmet(&unmet)?;
            let cells =
                expand_matrix(&self.instance, &self.cell_filter, &self.cell_counter, &prober)?;
            return Ok(Resolution::Cells(
                cells.into_iter().map(|cell| self.create_cell_task(cell)).collect(),
            ));
        }

        // An unmet requirement is the likely cause of any later error, so it is reported instead.
        let job = match Job::new(&self.instance, &workspace.root, &workspace.env) {
            Ok(job) => job,
            Err(error) => return ensure_none_unmet(&unmet).and(Err(error.into())),
        };
        let invocations = JobInvocations::detect(&run.cargo, &job);
        let lookup = ensure_none_unmet(&unmet)
            .and_then(|()| run.cache.look_up_job(&job, invocations.as_slice(), needs));
        let cache_miss = match lookup {
            Ok(CacheLookup::Hit(outcome)) => return Ok(Resolution::Finished(outcome)),
            Ok(CacheLookup::Miss(cache_miss)) => Ok(cache_miss),
            Err(error) => Err(error),
        };
        // The cache key covers the tools, so only a gate that will run needs to search for them.
        unmet.extend(prober.find_unmet_requirements(invocations.infer_requirements().iter())?);
        ensure_none_unmet(&unmet)?;
        Ok(Resolution::Runnable(Box::new(RunnableGate {
            run: self.run,
            job,
            invocations,
            cache_miss: cache_miss?,
            services: self.services,
        })))
    }

    fn create_cell_task(&self, cell: GateInstance) -> GateTask {
        let skipped_names = &self.cell_filter.skip;
        let is_skipped = !skipped_names.is_empty() && skipped_names.contains(&cell.format_name());
        let skip_outcome = is_skipped.then(|| Outcome::skipped(SKIP_FLAG_REASON, false));
        GateTask { instance: cell, skip_outcome, ..self.clone() }
    }

    /// Whether this task evaluates `predicate`. Each cell evaluates the predicates that use a
    /// matrix variable, and the gate evaluates the others once, before it is expanded.
    pub(super) fn should_evaluate(&self, predicate: &Predicate) -> bool {
        let is_cell = !self.instance.cell_values.is_empty();
        uses_matrix_variable(&self.instance, predicate) == is_cell
    }

    /// Whether preparing the gate reads files or runs commands.
    pub(super) fn needs_io_to_prepare(&self) -> bool {
        let gate = self.instance.get_gate();
        gate.when.is_some()
            || !gate.requires.is_empty()
            || self.instance.is_matrix()
            || gate.is_cached()
    }

    /// Whether the command may call cargo. Only the cell's variables are expanded here, so a
    /// command that uses any other variable may.
    fn may_call_cargo(&self) -> bool {
        let (GateInstance { cell_values, args, .. }, gate) =
            (&self.instance, self.instance.get_gate());
        let lookup = |name: &str| match cell_values.iter().find(|(variable, _)| variable == name) {
            Some((_, value)) if gate.env.get(name).is_none() => Ok(Some(value.clone())),
            _ => Err(LookupError::Unresolved(name.to_owned())),
        };
        let name = self.instance.format_name();
        let argv = job::build_argv(gate.run.as_ref(), gate.script.as_ref(), &name, args, &lookup);
        argv.ok().is_none_or(|argv| script::may_call_cargo(&argv))
    }

    /// The run's secrets, plus those whose value depends on this cell, shard or host.
    pub(super) fn collect_secrets(&self) -> Secrets {
        let (workspace, mut secrets) = (&self.run.workspace, self.run.secrets.clone());
        let names = &workspace.config().secrets;
        if !names.is_empty() {
            secrets.add_from_env(names, &self.instance.build_early_env(&workspace.env));
        }
        secrets
    }

    /// The name of the gate or cell, with secrets masked.
    pub fn format_masked_name(&self) -> String {
        self.collect_secrets().mask_text(&self.instance.format_name())
    }

    /// Creates the executor's node for a cell. `wrap_task` turns the cell into the node's task.
    pub fn into_node<T: Task + 'static>(
        self,
        host: Option<HostLabel>,
        wrap_task: impl FnOnce(Self) -> T,
    ) -> TaskNode {
        let name = self.format_masked_name();
        let is_required = self.cell_filter.require.contains(&self.instance.format_name());
        TaskNode { host, is_required, ..TaskNode::new(name, wrap_task(self)) }
    }
}

impl Task for GateTask {
    fn prepare(self: Box<Self>, needs: &[Upstream], context: &TaskContext) -> Result<Preparation> {
        let create_node = |cell: GateTask| cell.into_node(None, |cell| cell);
        Ok(match self.resolve(needs, context)? {
            Resolution::Finished(outcome) => Preparation::Finished(outcome),
            Resolution::Cells(cells) => {
                Preparation::Cells(cells.into_iter().map(create_node).collect())
            }
            Resolution::Runnable(runnable) => Preparation::Ready(
                runnable.build_resource_request(),
                Box::new(|context| Ok(runnable.execute_steps(context))),
            ),
        })
    }

    fn can_prepare_inline(&self) -> bool {
        let has_outputs = !self.instance.get_gate().outputs.is_empty();
        self.skip_outcome.is_some()
            || !(self.needs_io_to_prepare() || has_outputs || self.may_call_cargo())
    }
}

/// Whether `predicate` refers to a variable of the matrix of `instance`'s gate.
pub fn uses_matrix_variable(instance: &GateInstance, predicate: &Predicate) -> bool {
    let mut variables = instance.get_gate().matrix.iter().flat_map(|axes| axes.iter_names());
    variables.any(|variable| predicate.references_variable(variable))
}

/// Fails with the explanations of the `unmet` requirements, if there are any.
fn ensure_none_unmet(unmet: &[String]) -> Result<()> {
    ensure!(unmet.is_empty(), "missing: {}", unmet.join("; "));
    Ok(())
}
