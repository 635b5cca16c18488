//! Decides whether a run in the working tree stands for one in a fresh clone, which has no ignored
//! files.

use anyhow::Result;

use crate::cache::IgnoredFiles;
use crate::config::Axis;
use crate::config::predicate::Predicate;
use crate::files::Files;
use crate::files::paths::path::TreePath;
use crate::gate::context::RunContext;
use crate::model::job::GateInstance;
use crate::model::plan::Plan;

/// An ignored file that a gate's verdict may depend on.
pub struct IgnoredInput {
    pub gate: String,
    /// Relative to the repository's top level.
    pub path: TreePath,
    /// A trace shows that the gate read it. Otherwise the gate has no trace that would rule that out.
    pub is_observed: bool,
}

/// The audit of one run in the working tree.
pub struct Audit<'a> {
    run: &'a RunContext,
    /// The files of the whole repository.
    top_level: &'a Files,
    /// An ignored file that existed before the run. A gate may read it and then remove it.
    initial_file: Option<TreePath>,
}

impl<'a> Audit<'a> {
    /// Call it before `run` starts.
    pub fn start(run: &'a RunContext, top_level: &'a Files) -> Result<Self> {
        let initial_file =
            IgnoredFiles::new(&run.workspace, top_level)?.find_any_file(&run.workspace)?;
        Ok(Audit { run, top_level, initial_file })
    }

    /// Before the run: returns an ignored file, if some gate of `plan` will have no trace.
    pub fn predict_ignored_input(&self, plan: &Plan) -> Option<IgnoredInput> {
        let path = self.initial_file.clone()?;
        let planned = plan.gates.iter().filter(|gate| gate.skip_outcome.is_none());
        let instance = planned
            .map(|gate| GateInstance::new(&self.run.workspace.graph, gate.index))
            .find(|instance| has_untraced_reads(self.run, instance))?;
        Some(IgnoredInput { gate: instance.format_name(), path, is_observed: false })
    }

    /// After the run: returns an ignored file that a passing gate has read, or may have read.
    pub fn find_ignored_input(&self) -> Result<Option<IgnoredInput>> {
        let RunContext { workspace, cache, .. } = self.run;
        let mut ignored_files = IgnoredFiles::new(workspace, self.top_level)?;
        let is_output = cache.create_output_filter();
        let mut untraced_gate = None;
        for (gate, snapshot) in cache.list_passes() {
            let Some(paths) = snapshot.as_ref().and_then(|snapshot| snapshot.get_confirmed_trace())
            else {
                untraced_gate.get_or_insert(gate);
                continue;
            };
            if let Some(path) = ignored_files.find_traced_file(paths, &is_output) {
                return Ok(Some(IgnoredInput { gate, path, is_observed: true }));
            }
        }
        let Some(gate) = untraced_gate else { return Ok(None) };
        let path = match &self.initial_file {
            Some(path) => Some(path.clone()),
            None => ignored_files.find_any_file(workspace)?,
        };
        Ok(path.map(|path| IgnoredInput { gate, path, is_observed: false }))
    }
}

fn has_untraced_reads(run: &RunContext, instance: &GateInstance) -> bool {
    let gate = instance.get_gate();
    let mut predicates = gate.when.iter().chain(&gate.requires).flat_map(Predicate::collect_leaves);
    let mut axes = gate.matrix.iter().flat_map(|axes| axes.iter());
    !gate.is_cached()
        || predicates.any(|leaf| {
            matches!(leaf, Predicate::File(_) | Predicate::Files(..) | Predicate::Probe(_))
        })
        || axes.any(|(_, axis)| matches!(axis, Axis::Lines(_) | Axis::Glob(_)))
        || run.cache.find_tracing_obstacle(instance).is_some()
}
