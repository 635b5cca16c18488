//! The servers that gates list in `services`. Each starts on first use and stops after the last.

mod handle;
mod port;
mod running;

pub use self::handle::{ServiceHandle, SharedServices};
pub use self::port::{CONNECT_SUBCOMMAND, is_port_open};
pub use self::running::RunningService;
