//! The data model of a run: plan, job, outcome, event and report.

#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]

pub mod event;
pub mod host_label;
mod instance;
pub mod job;
pub mod outcome;
pub mod plan;
pub mod report;
pub mod resource;
pub mod secrets;
pub mod shard;
pub mod task;
pub mod variables;
