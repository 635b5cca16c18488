//! Observes which files and sockets a command and its descendants access.
//!
//! A seccomp filter stops a process at each system call that takes a path or a socket address, and
//! a tracer process logs it through ptrace. Neither needs a privilege. `LD_PRELOAD` would miss
//! static binaries, and seccomp's user notification makes `stat` fail with `EINTR`.

pub mod analysis;
mod disk;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod linux;
mod log;
mod session;

pub use self::disk::{list_entries, resolve_steps};
pub use self::session::{
    IS_SUPPORTED, Trace, TraceSession, find_tracer_error, run_internal_command,
};
