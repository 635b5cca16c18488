//! Decides whether a cached gate is traced.

use std::fmt;
use std::sync::OnceLock;

use super::key::KeyComponents;
use super::store::Store;
use crate::model::job::GateInstance;
use crate::trace;

/// Why a cached gate is keyed without a trace.
#[derive(Clone, PartialEq)]
pub enum TracingObstacle {
    /// The gate has `trace: false`.
    Disabled,
    /// This machine has no tracer, for this reason.
    Unavailable(String),
    /// An earlier run showed that the gate cannot be traced, for this reason.
    Remembered(String),
}

impl fmt::Display for TracingObstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Disabled => f.write_str("it has `trace: false`"),
            Self::Unavailable(reason) | Self::Remembered(reason) => f.write_str(reason),
        }
    }
}

/// Returns true if `instance` may have passes that were traced. Finding them needs no tracer.
pub(super) fn may_be_traced(instance: &GateInstance) -> bool {
    trace::IS_SUPPORTED && instance.get_gate().trace != Some(false)
}

/// Returns why a run of the cached gate `instance` would not be traced.
pub(super) fn find_obstacle(store: &Store, instance: &GateInstance) -> Option<TracingObstacle> {
    static TRACER_ERROR: OnceLock<Option<String>> = OnceLock::new();
    if instance.get_gate().trace == Some(false) {
        return Some(TracingObstacle::Disabled);
    }
    let remembered = store.read_untraceable_reason(KeyComponents::hash_definition(instance));
    remembered.map(TracingObstacle::Remembered).or_else(|| {
        TRACER_ERROR.get_or_init(trace::find_tracer_error).clone().map(TracingObstacle::Unavailable)
    })
}

/// Makes later runs of `instance` untraced, until its definition changes or the record expires. An
/// error is ignored: the next run then finds `reason` again.
pub(super) fn remember_obstacle(store: &Store, instance: &GateInstance, reason: &str) {
    let _ = store.write_untraceable_reason(KeyComponents::hash_definition(instance), reason);
}
