//! Shared test support: a temporary repository in which to run the real binary, assertions on the
//! result, and polling.

mod polling;
mod process;
mod repo;

pub use self::polling::wait_until;
pub use self::process::{RunResult, RunningProcess, is_alive};
pub use self::repo::{GATEWORK, Repo};
