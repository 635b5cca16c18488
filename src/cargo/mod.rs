//! Models what cargo does in a repository: its invocations, configuration, packages and build
//! directories.
//!
//! [`JobInvocations`] finds the cargo commands of a job. Each is a [`CargoInvocation`], which
//! resolves its own directories and settings, and queries cargo and rustc through the run's
//! [`Cargo`].

mod build_env;
pub mod cli;
mod config;
mod detect;
mod freshness;
mod harness;
mod injection;
mod invocation;
pub mod layout;
mod manifest;
mod memo;
mod metadata;
pub mod only_package;
mod packages;
mod paths;
mod query;
mod requirements;
mod resources;
pub mod rustc;
pub mod rustfmt;
pub mod rustup;
mod shared_build_dir;
mod staleness;
mod state;
pub mod syntax;
mod target_runner;
pub mod units;

pub use self::detect::JobInvocations;
pub use self::freshness::{BuildDirLocks, StaleBuildGuard};
pub use self::injection::remove_injected_variables;
pub use self::invocation::CargoInvocation;
pub use self::manifest::read_toml;
pub use self::metadata::{Metadata, Package};
pub use self::packages::Packages;
pub use self::paths::normalize_path;
pub use self::state::Cargo;
pub use self::target_runner::TargetRunner;
