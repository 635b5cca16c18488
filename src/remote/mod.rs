//! Runs gates on other machines.
//!
//! The client owns the dependency graph and decides when each gate starts. It reaches a host
//! through a transport command such as `ssh`, and starts the same program there as a server. The
//! server receives one request per gate, and runs the gate as a local run would.

mod client;
mod framing;
mod protocol;
mod server;
mod transport;

pub use self::client::{HostConnections, resolve_targets};
pub use self::protocol::bootstrap::SERVER_SUBCOMMAND;
pub use self::server::run_server;
