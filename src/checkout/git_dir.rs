//! Creates the `.git` directories of a scratch checkout.
//!
//! A local checkout reads the user's objects through `objects/info/alternates`, so git commands in
//! it see the whole history but never write to the user's repository. A remote checkout has an
//! index and no commits.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use camino::Utf8Path;

use super::tree::CheckoutTree;
use crate::files::paths::entry::{FileEntry, FileKind};
use crate::files::paths::path::{self, TreePath};
use crate::files::{FileStat, join_path, list_directory, remove_path};
use crate::git::{self, IndexEntry, Repository};

/// Overrides the user's repository configuration, which is included for its filters, line endings
/// and remotes.
const CONFIG_OVERRIDES: &str = "[core]
	bare = false
	checkStat = default
	fileMode = true
	fsmonitor = false
	hooksPath = /dev/null
	ignoreStat = false
	sparseCheckout = false
	splitIndex = false
	trustctime = true
	untrackedCache = false
[gc]
	auto = 0
[index]
	sparse = false
[maintenance]
	auto = false
[submodule]
	recurse = false
";

/// A commit that was read into the indexes of a checkout and its submodules, but not yet written to
/// their files.
#[derive(Default)]
pub struct StagedCommit {
    /// The tracked files, including those of submodules, relative to the top level.
    pub files: Vec<Vec<u8>>,
    /// The top level, as the empty path, and the directories of the submodules.
    pub repositories: Vec<Vec<u8>>,
}

impl StagedCommit {
    /// Recreates the `.git` directories of `tree` with `commit` of `source` as `HEAD` and in the
    /// index.
    pub fn read_into_index(
        source: &Repository,
        commit: &str,
        tree: &CheckoutTree,
    ) -> Result<StagedCommit> {
        let mut staged = StagedCommit::default();
        staged.stage_repository(source, commit, tree, b"")?;
        Ok(staged)
    }

    /// Stages `commit` of `source` in `directory` of `tree`, and recurses into its submodules.
    fn stage_repository(
        &mut self,
        source: &Repository,
        commit: &str,
        tree: &CheckoutTree,
        directory: &[u8],
    ) -> Result<()> {
        for ancestor in path::ancestors(directory).chain([directory]) {
            remove_unless_directory(&join_path(tree.top_level(), ancestor))?;
        }
        tree.create_directory(directory)?;
        let work_tree = join_path(tree.top_level(), directory);
        recreate_git_directory(source, Some(commit), &work_tree)?;
        self.repositories.push(directory.to_vec());
        for IndexEntry { path: relative_path, submodule_commit } in
            git::list_index_entries(&work_tree)?
        {
            let full_path = path::join(directory, &relative_path);
            let Some(pinned_commit) = submodule_commit else {
                self.files.push(full_path);
                continue;
            };
            // A submodule that the user has not initialized is an empty directory here too.
            let source_path = join_path(&source.top_level, &relative_path);
            if let Some(submodule) = Repository::discover(&source_path)?
                .filter(|repository| repository.top_level == source_path)
            {
                ensure!(
                    submodule.resolve_revision(&format!("{pinned_commit}^{{commit}}"))?.is_some(),
                    "the submodule {} does not have the commit {pinned_commit}; run `git fetch` in it",
                    TreePath(full_path)
                );
                self.stage_repository(&submodule, &pinned_commit, tree, &full_path)?;
            }
        }
        Ok(())
    }

    /// Writes the files of `tree` that differ from the staged commit. Only they get a new mtime.
    pub fn write_files(&self, tree: &CheckoutTree) -> Result<()> {
        self.repositories
            .iter()
            .try_for_each(|directory| git::check_out_index(&join_path(tree.top_level(), directory)))
    }
}

/// Returns those ancestor directories of `entries` that contain a `.git`, relative to `top_level`.
/// The empty path stands for `top_level` itself.
pub fn find_repositories(top_level: &Path, entries: &[FileEntry]) -> Vec<Vec<u8>> {
    let directories: BTreeSet<_> =
        entries.iter().flat_map(|entry| path::ancestors(&entry.path.0)).chain([&b""[..]]).collect();
    directories
        .into_iter()
        .filter(|directory| join_path(top_level, directory).join(".git").exists())
        .map(<[u8]>::to_vec)
        .collect()
}

/// Gives `work_tree` the history and the `HEAD` of the repository at `source_path`, if there is
/// one.
pub fn mirror_repository(source_path: &Path, work_tree: &Path) -> Result<()> {
    match Repository::discover(source_path)? {
        Some(source) => {
            recreate_git_directory(&source, source.resolve_head()?.as_deref(), work_tree)
        }
        None => Ok(()),
    }
}

/// Gives `work_tree` a repository without commits whose index holds the unignored `entries`, so
/// that a gate that uses `git ls-files` or `git grep` does not pass vacuously.
///
/// The index and objects persist in `cache_repository`, outside the tree that gates modify, so git
/// reads only new and modified files.
pub fn init_without_history(
    work_tree: &Path,
    cache_repository: &Utf8Path,
    entries: &[FileEntry],
) -> Result<()> {
    let git_directory = work_tree.join(".git");
    remove_path(&git_directory)?;
    if git::init_repository(work_tree).is_err() {
        // Git is not installed on this host, so no gate can use the repository.
        return Ok(());
    }
    let mut paths: Vec<_> = entries.iter().map(|entry| entry.path.0.clone()).collect();
    let ignored = git::find_ignored_paths(work_tree, &paths)?;
    paths.retain(|path| !ignored.contains(path));
    paths.sort();
    let sync_index = || git::sync_bare_index(cache_repository.as_std_path(), work_tree, &paths);
    // A killed run may have left `index.lock` behind, so retry with a new repository.
    sync_index()
        .or_else(|_| remove_path(cache_repository.as_std_path()).and_then(|()| sync_index()))?;
    fs::write(
        git_directory.join("objects/info/alternates"),
        cache_repository.join("objects").as_str(),
    )?;
    if !paths.is_empty() {
        fs::copy(cache_repository.join("index"), git_directory.join("index"))?;
    }
    Ok(())
}

/// Rewrites `work_tree/.git` with the objects and refs of `source`, and `commit` as a detached
/// `HEAD` and in the index. Without `commit`, `HEAD` is an unborn branch.
///
/// Nothing that a gate or a killed run left there is kept except the index, whose `stat` data lets
/// git skip unmodified files.
fn recreate_git_directory(
    source: &Repository,
    commit: Option<&str>,
    work_tree: &Path,
) -> Result<()> {
    let git_directory = work_tree.join(".git");
    remove_unless_directory(&git_directory)?;
    for (name, _) in list_directory(&git_directory)? {
        if name != b"index" || commit.is_none() {
            remove_path(&join_path(&git_directory, &name))?;
        }
    }
    for subdirectory in ["objects/info", "refs", "info"] {
        fs::create_dir_all(git_directory.join(subdirectory))
            .with_context(|| format!("cannot write in {}", git_directory.display()))?;
    }
    fs::write(git_directory.join("config"), format_config(source))?;
    fs::write(
        git_directory.join("HEAD"),
        format!("{}\n", commit.unwrap_or("ref: refs/heads/unborn")),
    )?;
    let source_objects = source.common_directory.join("objects");
    fs::write(
        git_directory.join("objects/info/alternates"),
        source_objects.as_os_str().as_bytes(),
    )?;
    fs::write(git_directory.join("packed-refs"), source.list_refs()?)?;
    for name in ["shallow", "info/exclude", "info/attributes"] {
        if let Ok(content) = fs::read(source.common_directory.join(name)) {
            fs::write(git_directory.join(name), content)?;
        }
    }
    let Some(commit) = commit else { return Ok(()) };
    // The kept index may be corrupt, so retry without it.
    let reset_index = || git::reset_index(work_tree, commit);
    reset_index()
        .or_else(|_| remove_path(&git_directory.join("index")).and_then(|()| reset_index()))
}

/// Returns a `.git/config` that includes the configuration of `source` and shares its LFS objects.
fn format_config(source: &Repository) -> String {
    let quote_path = |name: &str| {
        let path = source.common_directory.join(name).to_string_lossy().into_owned();
        format!("\"{}\"", path.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
    };
    format!(
        "[lfs]\n\tstorage = {}\n[include]\n\tpath = {}\n[core]\n\trepositoryFormatVersion = 1\n\
         [extensions]\n\tobjectFormat = {}\n{CONFIG_OVERRIDES}",
        quote_path("lfs"),
        quote_path("config"),
        source.object_format
    )
}

/// Removes a file or symlink at `path`, so that a directory can be created there.
fn remove_unless_directory(path: &Path) -> Result<()> {
    if FileStat::from_path(path).kind == FileKind::Directory { Ok(()) } else { remove_path(path) }
}
