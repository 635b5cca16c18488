//! Operations on the repository and index of a scratch checkout. They are never applied to the
//! user's repository.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Context, Result};
use xshell::cmd;

use super::command::{
    RunOptions, join_nul_terminated, run_git, run_git_with, split_nul_terminated,
};

/// One entry of git's index.
pub struct IndexEntry {
    pub path: Vec<u8>,
    /// The pinned commit, if the entry is a submodule.
    pub submodule_commit: Option<String>,
}

/// Returns the entries of the index of the repository at `top_level`.
pub fn list_index_entries(top_level: &Path) -> Result<Vec<IndexEntry>> {
    let stdout = run_git(top_level, |shell| cmd!(shell, "git ls-files -z --stage"))?;
    split_nul_terminated(&stdout).map(parse_index_entry).collect()
}

/// Parses `MODE ID STAGE\tPATH`. A submodule has the mode 160000.
fn parse_index_entry(record: &[u8]) -> Result<IndexEntry> {
    let tab_index = memchr::memchr(b'\t', record)
        .context("`git ls-files --stage` printed an entry without a path")?;
    let submodule_fields = std::str::from_utf8(&record[..tab_index])?.strip_prefix("160000 ");
    Ok(IndexEntry {
        path: record[tab_index + 1..].to_vec(),
        submodule_commit: submodule_fields
            .and_then(|fields| fields.split(' ').next())
            .map(str::to_owned),
    })
}

/// Resets the index of the repository at `top_level` to `commit`, leaving the working tree
/// unchanged.
pub fn reset_index(top_level: &Path, commit: &str) -> Result<()> {
    run_git(top_level, |shell| cmd!(shell, "git read-tree --reset {commit}")).map(drop)
}

/// Writes the files that differ from the index into the working tree at `top_level`. Only they get
/// a new mtime.
pub fn check_out_index(top_level: &Path) -> Result<()> {
    run_git_with(top_level, RunOptions::ALLOW_EXIT_CODE_1, |shell| {
        cmd!(shell, "git update-index -q --ignore-submodules --refresh")
    })?;
    run_git(top_level, |shell| cmd!(shell, "git checkout-index --all --force --index")).map(drop)
}

/// Creates an empty repository, without template files, in `directory`.
pub fn init_repository(directory: &Path) -> Result<()> {
    run_git(directory, |shell| cmd!(shell, "git init --quiet --template=")).map(drop)
}

/// Makes the index of `bare_repository` hold exactly `sorted_paths`, with their content in
/// `work_tree`.
///
/// Creates the repository if necessary. Git reads only the files that are new or modified since the
/// previous call.
pub fn sync_bare_index(
    bare_repository: &Path,
    work_tree: &Path,
    sorted_paths: &[Vec<u8>],
) -> Result<()> {
    run_git(work_tree, |shell| {
        cmd!(shell, "git init --quiet --template= --bare {bare_repository}")
    })?;
    let location =
        [OsStr::new("--git-dir"), bare_repository.as_os_str(), OsStr::new("--work-tree=.")];
    let indexed_paths = run_git(work_tree, |shell| cmd!(shell, "git {location...} ls-files -z"))?;
    let removed_paths = split_nul_terminated(&indexed_paths)
        .filter(|indexed| sorted_paths.binary_search_by(|path| path[..].cmp(indexed)).is_err());
    let updates = [
        ("--force-remove", join_nul_terminated(removed_paths)),
        ("--add", join_nul_terminated(sorted_paths)),
    ];
    for (action, input) in updates {
        run_git(work_tree, |shell| {
            cmd!(shell, "git {location...} update-index {action} -z --stdin").stdin(input)
        })?;
    }
    Ok(())
}
