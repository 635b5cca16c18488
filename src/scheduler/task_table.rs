//! The executor's data for each task, and the outcomes and records derived from it.

use std::ops::{Index, IndexMut};
use std::time::Instant;

use super::durations::DurationHistory;
use super::locks::HeldLocks;
use super::task::{Task, TaskBody, TaskNode};
use crate::config::graph::DependencyKind;
use crate::model::host_label::HostLabel;
use crate::model::outcome::{Outcome, Verdict};
use crate::model::report::GateRecord;
use crate::model::task::{TaskId, Upstream};

/// The executor's data for one task.
#[derive(Default)]
pub struct TaskState {
    pub name: String,
    pub is_required: bool,
    /// Present until the task is prepared.
    pub task: Option<Box<dyn Task>>,
    /// Present from the end of preparation until the task starts.
    pub body: Option<TaskBody>,
    pub held_locks: Option<HeldLocks>,
    /// When the task first found one of its locks held by another process.
    pub lock_wait_started_at: Option<Instant>,
    pub has_reported_lock_wait: bool,
    pub started_at: Option<Instant>,
    pub outcome: Option<Outcome>,
    pub host: Option<HostLabel>,
    dependencies: Vec<(TaskId, DependencyKind)>,
    /// For a cell, its matrix.
    parent: Option<TaskId>,
    cells: Vec<TaskId>,
}

impl TaskState {
    /// Sets the duration in `outcome` and records it in `history`. Does nothing if the task never
    /// started.
    pub fn record_duration(&self, outcome: &mut Outcome, history: &mut DurationHistory) {
        let Some(started_at) = self.started_at else { return };
        // Keep a remote host's own measurement, which excludes the time to disconnect.
        if self.host.is_none() || outcome.duration_ms == 0 {
            outcome.duration_ms = started_at.elapsed().as_millis() as u64;
        }
        let is_slower = || Some(outcome.duration_ms) > history.get_expected_ms(&self.name);
        // A gate that did not pass may have ended early, so its duration is only a lower bound.
        if outcome.verdict == Verdict::Passed || is_slower() {
            history.record_duration(&self.name, outcome.duration_ms);
        }
    }
}

/// The tasks of a run, indexed by [`TaskId`].
#[derive(Default)]
pub struct TaskTable(Vec<TaskState>);

impl TaskTable {
    /// Appends a task. A cell of the matrix `parent` is required if the matrix is.
    pub fn push(
        &mut self,
        TaskNode { name, host, dependencies, is_required, task }: TaskNode,
        parent: Option<TaskId>,
    ) {
        let id = self.0.len();
        let is_required = is_required || parent.is_some_and(|parent| self[parent].is_required);
        parent.into_iter().for_each(|parent| self[parent].cells.push(id));
        self.0.push(TaskState {
            name,
            host,
            dependencies,
            is_required,
            parent,
            task: Some(task),
            ..TaskState::default()
        });
    }

    /// Returns the outcome of a task that gets `verdict` without running, because of `dependency`.
    pub fn build_blocked_outcome(&self, dependency: TaskId, verdict: Verdict) -> Outcome {
        let TaskState { name, outcome, .. } = &self[dependency];
        match (verdict, outcome) {
            (Verdict::Skipped, Some(skip)) => {
                Outcome::skipped(format!("needs {name}, which was skipped"), skip.platform_skip)
            }
            _ => Outcome::with_reason(verdict, format!("{name} did not pass")),
        }
    }

    /// Returns the outcome of the matrix `id`, whose cells have all finished.
    pub fn build_matrix_outcome(&self, id: TaskId, verdict: Verdict) -> Outcome {
        let iter_cells = || self[id].cells.iter().flat_map(|cell| &self[*cell].outcome);
        Outcome {
            platform_skip: iter_cells().all(|cell| cell.platform_skip),
            duration_ms: iter_cells().map(|cell| cell.duration_ms).sum(),
            ..Outcome::new(verdict)
        }
    }

    /// Returns the tasks that task `id` needs, with each matrix replaced by its cells.
    pub fn collect_upstream(&self, id: TaskId) -> Vec<Upstream> {
        let needed =
            self.get_dependencies(id).iter().filter(|(_, kind)| *kind == DependencyKind::Needs);
        needed
            .flat_map(|(id, _)| match self[*id].cells.as_slice() {
                [] => std::slice::from_ref(id),
                cells => cells,
            })
            .map(|id| Upstream {
                name: self[*id].name.clone(),
                fingerprint: self[*id]
                    .outcome
                    .as_ref()
                    .and_then(|outcome| outcome.fingerprint.clone()),
            })
            .collect()
    }

    pub fn build_record(
        &self,
        id: TaskId,
        outcome: Outcome,
        run_started_at: Instant,
    ) -> GateRecord {
        let state = &self[id];
        GateRecord {
            name: state.name.clone(),
            cell_of: state.parent.map(|parent| self[parent].name.clone()),
            host: state.host.clone(),
            outcome,
            started_ms: state
                .started_at
                .map(|instant| (instant - run_started_at).as_millis() as u64),
            after: self
                .get_dependencies(id)
                .iter()
                .map(|(dependency, _)| self[*dependency].name.clone())
                .collect(),
            ran_nowhere: false,
        }
    }

    /// A cell has the dependencies of its matrix.
    fn get_dependencies(&self, id: TaskId) -> &[(TaskId, DependencyKind)] {
        &self[self[id].parent.unwrap_or(id)].dependencies
    }
}

impl Index<TaskId> for TaskTable {
    type Output = TaskState;
    fn index(&self, id: TaskId) -> &TaskState {
        &self.0[id]
    }
}

impl IndexMut<TaskId> for TaskTable {
    fn index_mut(&mut self, id: TaskId) -> &mut TaskState {
        &mut self.0[id]
    }
}
