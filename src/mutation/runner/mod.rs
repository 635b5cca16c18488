//! Checks a mutation catalogue against the working tree, and replays its specs: applies each mutant
//! in a scratch checkout, runs the tests and grades the result.
//!
//! `replay` divides the specs among workers. Each `worker` owns one `checkout`, in which it runs
//! the `baseline`, then the `shared_build`, then a separate build for each remaining mutant.

mod attempt;
mod baseline;
mod capture;
mod catalogue_file;
mod check;
mod checkout;
mod instrumented_files;
mod packages;
mod pending_mutant;
mod plan;
mod progress;
mod replay;
mod shared_build;
mod sources;
mod tree_snapshot;
mod verdict_store;
mod worker;

pub use self::catalogue_file::{CatalogueFile, find_changes, find_workspace};
pub use self::check::check_catalogue;
pub use self::progress::ReplayUpdate;
pub use self::replay::{ReplaySettings, replay_mutants};
pub use self::sources::SourceFiles;
