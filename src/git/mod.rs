//! Every git invocation, as named operations, and the parts of git's on-disk layout that are read
//! without it.
//!
//! No operation writes to the user's repository, so a read-only `.git` is supported. Those in
//! `index` write only to the repositories of scratch checkouts.

mod command;
mod environment;
mod index;
mod repository;
mod worktree;

#[cfg(test)]
pub use self::command::run_fixture_command;
pub use self::command::{join_nul_terminated, split_nul_terminated};
pub use self::environment::remove_injected_variables;
pub use self::index::{
    IndexEntry, check_out_index, init_repository, list_index_entries, reset_index, sync_bare_index,
};
pub use self::repository::{PeeledObject, Repository};
pub use self::worktree::{
    find_common_directory, find_ignored_paths, find_top_level, get_revision, has_cargo_target,
    list_changed_paths, list_files, list_ignore_files, read_committed_file,
};
