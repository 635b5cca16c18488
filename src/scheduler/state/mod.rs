//! The scheduler's state machine, which decides what each task may do next.
//!
//! A task waits for its dependencies, is prepared (which may finish it or expand it into matrix
//! cells), queues for its resources, runs, and finishes.

#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};

use crate::config::graph::DependencyKind;
use crate::model::outcome::Verdict;
use crate::model::resource::{Resource, ResourceRequest};
use crate::model::task::TaskId;

/// What the state machine needs to know about a task.
#[derive(Debug, Clone, Default)]
pub struct TaskSpec {
    /// Each dependency precedes this task in the list.
    pub dependencies: Vec<(TaskId, DependencyKind)>,
    /// The expected duration, in any unit.
    pub weight: u64,
}

/// The next action for a task whose dependencies or cells have all finished.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// Prepare the task, then call `enqueue_task`, `expand_matrix` or `finish_task`.
    Prepare(TaskId),
    /// The task gets `verdict` without running, because of `dependency`. Call `finish_task`.
    Blocked { id: TaskId, dependency: TaskId, verdict: Verdict },
    /// All cells of the matrix have finished, with the combined `verdict`. Call `finish_task`.
    CellsFinished { id: TaskId, verdict: Verdict },
}

#[derive(Debug)]
enum NodeState {
    Waiting { pending_dependencies: usize },
    Preparing,
    Queued(ResourceRequest),
    Running(ResourceRequest),
    Expanded { pending_cells: usize, verdict: Verdict },
    Finished(Verdict),
}

#[derive(Debug)]
struct Node {
    state: NodeState,
    dependencies: Vec<(TaskId, DependencyKind)>,
    dependents: Vec<TaskId>,
    parent: Option<TaskId>,
    /// The total weight of the longest chain of tasks that depend on this one.
    downstream_weight: u64,
    /// `downstream_weight` plus this task's own weight.
    priority: u64,
}

/// Tasks by descending priority, then by ascending ID.
type Queue = BTreeSet<(Reverse<u64>, TaskId)>;

/// The states and queues of all tasks of a run.
#[derive(Debug)]
pub struct Schedule {
    nodes: Vec<Node>,
    slot_count: usize,
    steps: VecDeque<Step>,
    /// Tasks that are being prepared or wait for a slot.
    queue: Queue,
    /// Prepared tasks that need no slot and wait only for their resources.
    slotless_queue: Queue,
    running: Vec<TaskId>,
    unfinished_count: usize,
}

impl Schedule {
    pub fn new(specs: Vec<TaskSpec>, slot_count: usize) -> Self {
        let mut downstream_weight = vec![0u64; specs.len()];
        for (id, spec) in specs.iter().enumerate().rev() {
            for (dependency, _) in &spec.dependencies {
                downstream_weight[*dependency] = downstream_weight[*dependency]
                    .max(downstream_weight[id].saturating_add(spec.weight));
            }
        }
        let mut schedule = Schedule {
            nodes: Vec::with_capacity(specs.len()),
            slot_count,
            steps: VecDeque::new(),
            queue: Queue::new(),
            slotless_queue: Queue::new(),
            running: Vec::new(),
            unfinished_count: 0,
        };
        for (spec, downstream_weight) in specs.into_iter().zip(downstream_weight) {
            schedule.add_node(spec, downstream_weight, None);
        }
        schedule
    }

    pub fn next_step(&mut self) -> Option<Step> {
        self.steps.pop_front()
    }

    pub fn is_finished(&self) -> bool {
        self.unfinished_count == 0
    }

    pub fn count_used_slots(&self) -> usize {
        self.iter_granted_requests().filter(|request| request.needs_slot).count()
    }

    /// Adds a task without dependencies to a run in progress.
    pub fn add_task(&mut self, weight: u64) {
        self.add_node(TaskSpec { dependencies: Vec::new(), weight }, 0, None);
    }

    /// Stops reserving a slot for task `id` while it is being prepared.
    pub fn release_reserved_slot(&mut self, id: TaskId) {
        self.queue.remove(&self.get_queue_key(id));
    }

    /// Queues the prepared task `id` until `request` can be granted.
    pub fn enqueue_task(&mut self, id: TaskId, request: ResourceRequest) {
        if request.needs_slot {
            self.queue.insert(self.get_queue_key(id));
        } else {
            self.queue.remove(&self.get_queue_key(id));
            self.slotless_queue.insert(self.get_queue_key(id));
        }
        self.nodes[id].state = NodeState::Queued(request);
    }

    /// Expands the prepared task `id` into one cell per element of `weights`, which must not be
    /// empty.
    pub fn expand_matrix(&mut self, id: TaskId, weights: &[u64]) {
        self.queue.remove(&self.get_queue_key(id));
        self.nodes[id].state =
            NodeState::Expanded { pending_cells: weights.len(), verdict: Verdict::Cached };
        for &weight in weights {
            self.add_node(
                TaskSpec { dependencies: Vec::new(), weight },
                self.nodes[id].downstream_weight,
                Some(id),
            );
        }
    }

    /// Marks the highest-priority task that can start as running, and returns it. `try_acquire` is
    /// called last, to take the locks that other processes may hold.
    pub fn admit_task(
        &mut self,
        try_acquire: &mut dyn FnMut(TaskId, &ResourceRequest) -> bool,
    ) -> Option<TaskId> {
        let mut can_start = |id: TaskId| match &self.nodes[id].state {
            NodeState::Queued(request) => self.is_available(request) && try_acquire(id, request),
            _ => false,
        };
        let mut free_slots = self.slot_count - self.count_used_slots();
        let mut chosen = self.slotless_queue.iter().map(|(_, id)| *id).find(|id| can_start(*id));
        for &(_, id) in &self.queue {
            if free_slots == 0 || chosen.is_some() {
                break;
            }
            // Reserve a slot for a higher-priority task that is still being prepared. Otherwise
            // tasks that prepare faster would overtake it.
            if matches!(self.nodes[id].state, NodeState::Preparing) {
                free_slots -= 1;
            } else if can_start(id) {
                chosen = Some(id);
            }
        }
        let id = chosen?;
        if let NodeState::Queued(request) = self.dequeue_task(id, NodeState::Preparing) {
            self.nodes[id].state = NodeState::Running(request);
        }
        self.running.push(id);
        Some(id)
    }

    /// Releases the build directories of the running task `id`, whose build has finished.
    pub fn release_build_dirs(&mut self, id: TaskId) {
        if let NodeState::Running(request) = &mut self.nodes[id].state {
            request.resources.retain(|resource| !matches!(resource, Resource::BuildDir(_)));
        }
    }

    /// Returns the tasks that are prepared but have not started.
    pub fn list_queued_tasks(&self) -> Vec<TaskId> {
        let waiting = self.queue.iter().chain(&self.slotless_queue).map(|(_, id)| *id);
        waiting.filter(|id| matches!(self.nodes[*id].state, NodeState::Queued(_))).collect()
    }

    /// Records the verdict of task `id`, and advances its dependents and its matrix. Panics if the
    /// task has already finished.
    pub fn finish_task(&mut self, id: TaskId, verdict: Verdict) {
        let previous_state = self.dequeue_task(id, NodeState::Finished(verdict));
        assert!(!matches!(previous_state, NodeState::Finished(_)), "task {id} finished twice");
        self.running.retain(|running| *running != id);
        self.unfinished_count -= 1;
        for dependent in std::mem::take(&mut self.nodes[id].dependents) {
            if let NodeState::Waiting { pending_dependencies } = &mut self.nodes[dependent].state {
                *pending_dependencies -= 1;
                if *pending_dependencies == 0 {
                    self.make_ready(dependent);
                }
            }
        }
        if let Some(parent) = self.nodes[id].parent
            && let NodeState::Expanded { pending_cells, verdict: combined_verdict } =
                &mut self.nodes[parent].state
        {
            *pending_cells -= 1;
            *combined_verdict = combine_verdicts(*combined_verdict, verdict);
            if *pending_cells == 0 {
                self.steps
                    .push_back(Step::CellsFinished { id: parent, verdict: *combined_verdict });
            }
        }
    }

    fn add_node(
        &mut self,
        TaskSpec { dependencies, weight }: TaskSpec,
        downstream_weight: u64,
        parent: Option<TaskId>,
    ) {
        let id = self.nodes.len();
        dependencies.iter().for_each(|(dependency, _)| self.nodes[*dependency].dependents.push(id));
        let is_ready = dependencies.is_empty();
        let state = NodeState::Waiting { pending_dependencies: dependencies.len() };
        let priority = downstream_weight.saturating_add(weight);
        self.nodes.push(Node {
            state,
            dependencies,
            dependents: Vec::new(),
            parent,
            downstream_weight,
            priority,
        });
        self.unfinished_count += 1;
        if is_ready {
            self.make_ready(id);
        }
    }

    /// Emits the step for task `id`, whose dependencies have all finished.
    fn make_ready(&mut self, id: TaskId) {
        let propagated = self.nodes[id].dependencies.iter().filter_map(|&(dependency, kind)| {
            let NodeState::Finished(verdict) = self.nodes[dependency].state else { return None };
            Some((propagate_verdict(kind, verdict)?, Reverse(dependency)))
        });
        let step = match propagated.max() {
            Some((verdict, Reverse(dependency))) => Step::Blocked { id, dependency, verdict },
            None => Step::Prepare(id),
        };
        self.nodes[id].state = NodeState::Preparing;
        self.queue.insert(self.get_queue_key(id));
        self.steps.push_back(step);
    }

    /// Removes task `id` from both queues, sets its state to `next`, and returns its previous
    /// state.
    fn dequeue_task(&mut self, id: TaskId, next: NodeState) -> NodeState {
        let key = self.get_queue_key(id);
        self.queue.remove(&key);
        self.slotless_queue.remove(&key);
        std::mem::replace(&mut self.nodes[id].state, next)
    }

    fn get_queue_key(&self, id: TaskId) -> (Reverse<u64>, TaskId) {
        (Reverse(self.nodes[id].priority), id)
    }

    fn iter_granted_requests(&self) -> impl Iterator<Item = &ResourceRequest> {
        self.running.iter().filter_map(|id| match &self.nodes[*id].state {
            NodeState::Running(request) => Some(request),
            _ => None,
        })
    }

    /// Returns true if `request` conflicts with no running task.
    fn is_available(&self, request: &ResourceRequest) -> bool {
        let conflicts_on_machine = |other: &ResourceRequest| {
            request.needs_slot
                && other.needs_slot
                && (request.is_exclusive() || other.is_exclusive())
        };
        let iter_held_resources = || self.iter_granted_requests().flat_map(|held| &held.resources);
        !self.iter_granted_requests().any(conflicts_on_machine)
            && request.resources.iter().all(|resource| resource.is_available(iter_held_resources()))
    }
}

/// Returns the verdict that a dependency's `verdict` imposes on its dependent, or `None` if the
/// dependent may run.
fn propagate_verdict(kind: DependencyKind, verdict: Verdict) -> Option<Verdict> {
    match (kind, verdict) {
        (DependencyKind::AfterAny, _) => None,
        (DependencyKind::Needs, Verdict::Skipped) => Some(Verdict::Skipped),
        (_, Verdict::Cancelled) => Some(Verdict::Cancelled),
        _ => verdict.is_failure().then_some(Verdict::Blocked),
    }
}

/// Folds the verdict of one `cell` into that of its matrix. The worst wins, and a matrix is
/// `Cached` only if every cell is.
fn combine_verdicts(accumulated: Verdict, cell: Verdict) -> Verdict {
    match (accumulated, cell) {
        (Verdict::Cached, Verdict::Passed) | (Verdict::Passed, Verdict::Cached) => Verdict::Passed,
        _ => accumulated.max(cell),
    }
}

#[cfg(test)]
mod tests;
