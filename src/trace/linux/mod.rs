//! The tracer process, and the launcher that puts a command under it. Both need Linux 5.3.

mod accessor;
mod filter;
mod io_uring;
mod launch;
mod observer;
mod programs;
mod recorder;
mod sockets;
mod system_calls;
mod tracee;
mod tracer;

pub use self::launch::launch_command;
pub use self::tracer::{TRACER_SUBCOMMAND, run_tracer};
