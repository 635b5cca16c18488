//! The tracer's decisions, without I/O: from a path to the files that it reaches, and from the
//! events of a trace to the inputs of a gate.

#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]
// Only Linux has a tracer that produces events.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

mod cargo_state;
mod connections;
pub mod event;
pub mod history;
pub mod input_set;
pub mod resolver;
pub mod scope;
#[cfg(test)]
mod tests;
