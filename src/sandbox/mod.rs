//! Runs a gate's processes in Linux namespaces of their own, or as root.
//!
//! One sandbox server per gate owns the namespaces and spawns every process inside them. Outside,
//! a client process is the proxy for each of those. As a result `sudo` is called at most once,
//! processes are killed from inside the sandbox, and everything ends when the server's stdin
//! closes.

mod client;
mod handle;
#[cfg(target_os = "linux")]
mod linux;
mod protocol;
mod server;

pub use self::client::{CLIENT_SUBCOMMAND, run_client};
pub use self::handle::Sandbox;
pub use self::server::{SERVER_SUBCOMMAND, run_server};
