//! References between the tasks of a run.

/// A task's index in its run. Matrix cells take the next indices when their matrix is expanded.
pub type TaskId = usize;

/// A gate in a task's `needs` that passed. A matrix contributes one per cell.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub struct Upstream {
    pub name: String,
    /// The fingerprint from its outcome, for the dependent's cache key.
    pub fingerprint: Option<String>,
}
