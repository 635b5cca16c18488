//! The I/O-free part of remote execution: the assignment of gates to hosts, and the wire protocol.

#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]

pub mod bootstrap;
pub mod delta;
pub mod frame;
pub mod message;
pub mod placement;
pub mod variables;
