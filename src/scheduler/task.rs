//! The interface between the executor and its tasks: gates, mutation tests and work on remote
//! hosts.

use std::sync::Arc;

use anyhow::Result;

use crate::config::graph::DependencyKind;
use crate::env::{Env, HELD_LOCKS_VARIABLE};
use crate::model::host_label::HostLabel;
use crate::model::outcome::Outcome;
use crate::model::resource::ResourceRequest;
use crate::model::task::{TaskId, Upstream};
use crate::process::CancellationToken;

/// A task with its position in the dependency graph.
pub struct TaskNode {
    pub name: String,
    pub host: Option<HostLabel>,
    /// The IDs of earlier nodes. A cell has none: it inherits those of its matrix.
    pub dependencies: Vec<(TaskId, DependencyKind)>,
    /// Skipping this task is an error (`--require`).
    pub is_required: bool,
    pub task: Box<dyn Task>,
}

impl TaskNode {
    /// Creates a local node that has no dependencies and may be skipped.
    pub fn new(name: impl Into<String>, task: impl Task + 'static) -> Self {
        let task = Box::new(task);
        TaskNode {
            name: name.into(),
            host: None,
            dependencies: Vec::new(),
            is_required: false,
            task,
        }
    }
}

/// A unit of work in two phases: `prepare`, then the [`TaskBody`] that it returns. An `Err` from
/// either makes the verdict `error`. A task that will not run is dropped without being called.
pub trait Task: Send {
    /// Decides how the task proceeds, once its dependencies have finished. It holds no slot or
    /// resource yet.
    fn prepare(self: Box<Self>, needs: &[Upstream], context: &TaskContext) -> Result<Preparation>;

    /// Returns true if `prepare` never blocks, so that the executor can call it while holding its
    /// mutex.
    fn can_prepare_inline(&self) -> bool {
        false
    }

    /// Returns true if `prepare` blocks on a remote host. It then runs on a dedicated thread, and
    /// no slot is reserved for the task meanwhile.
    fn waits_for_host(&self) -> bool {
        false
    }
}

/// The second phase of a task. It runs while the task holds its resources.
pub type TaskBody = Box<dyn FnOnce(&TaskContext) -> Result<Outcome> + Send>;

/// The result of [`Task::prepare`].
pub enum Preparation {
    /// There is nothing to run, as after a skip or a cache hit.
    Finished(Outcome),
    /// The task is a matrix, and these cells replace it. An empty list is an error.
    Cells(Vec<TaskNode>),
    /// The body runs once the request is granted.
    Ready(ResourceRequest, TaskBody),
}

/// A message from a running task to the executor. The task must mask secrets in it first.
#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub enum Progress {
    /// A remote task has left its host's queue. Until then, its node does not count as started.
    Started,
    /// The task's build has finished, so other builds may use the build directory.
    BuildFinished,
    Output(Vec<u8>),
    LastLine(String),
    Notice(String),
}

/// The services that the executor provides to a task. A task owns everything else that it needs.
#[derive(Clone)]
pub struct TaskContext {
    /// Cancels this task alone. It is a child of the run's token.
    pub cancel: CancellationToken,
    /// The variables for every process of the run: the jobserver's flags, and those that are
    /// excluded from cache keys.
    pub run_env: Env,
    /// The lock files that the task holds, one per line, for a nested run to inherit.
    pub held_locks: String,
    /// The receiver of [`TaskContext::send_progress`].
    pub progress: Arc<dyn Fn(Progress) + Send + Sync>,
}

impl TaskContext {
    pub fn send_progress(&self, progress: Progress) {
        (self.progress)(progress);
    }

    /// Sets in `env` the variables that every process of a running task needs.
    pub fn apply_task_env(&self, env: &mut Env) {
        self.run_env.iter().for_each(|(name, value)| env.set(name, value));
        env.set(HELD_LOCKS_VARIABLE, &self.held_locks);
    }
}
