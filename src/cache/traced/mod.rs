//! The part of a key that comes from a trace: turns a trace into a stored set of paths, and reads the
//! current state of such a set.

mod chunk;
mod evaluator;
mod final_state;
mod memo;
mod observed_paths;
mod recording;

pub(super) use self::evaluator::PathEvaluator;
pub use self::observed_paths::ObservedPaths;
pub use self::recording::GateTrace;
pub(super) use self::recording::{TracedRun, analyze_trace};
