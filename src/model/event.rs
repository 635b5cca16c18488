//! The events that a run sends to its reporters. Secrets in them are already masked.

use super::host_label::HostLabel;
use super::report::GateRecord;
use super::task::TaskId;

#[derive(Debug, Clone)]
pub enum Event {
    /// Gates were added to the run; they take the next consecutive IDs. If `parent` is set, they
    /// are the cells of that matrix gate, which gets no `Started` or `Finished` event itself.
    Planned {
        gates: Vec<ScheduledGate>,
        parent: Option<TaskId>,
    },
    Started(TaskId),
    /// A chunk of a gate's output; sent only if the run streams output.
    Output(TaskId, Vec<u8>),
    /// The latest output line of a running gate; sent at most a few times per second.
    LastLine(TaskId, String),
    /// Sent once for each gate, even one that never started.
    Finished(TaskId, Box<GateRecord>),
    /// A message for the user that does not affect any verdict.
    Notice(String),
    /// Ends each batch of events. It is sent many times per second, even if the batch is empty.
    Tick,
}

/// What reporters know about a gate before it starts.
#[derive(Debug, Clone)]
pub struct ScheduledGate {
    pub name: String,
    pub host: Option<HostLabel>,
    /// The gate's duration in its previous run.
    pub expected_ms: Option<u64>,
    /// The gates that must finish before it starts.
    pub dependencies: Vec<TaskId>,
}
