//! The client: turns a plan into tasks that run on hosts, and manages the connections to them.

mod artifacts;
mod checkout;
mod connection;
mod connection_state;
mod connection_thread;
mod error;
mod executable;
mod machine;
mod nodes;
mod session_config;
mod task;

pub use self::nodes::{HostConnections, resolve_targets};
