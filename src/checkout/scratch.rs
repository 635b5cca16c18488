//! [`ScratchCheckout`]: populates a checkout from a commit, from the user's working tree, or from
//! transferred files.

use std::collections::HashSet;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use camino::{Utf8Path, Utf8PathBuf};

use super::git_dir::{self, StagedCommit};
use super::isolation;
use super::storage::CheckoutSlot;
use super::tree::{CheckoutTree, KeepPatterns};
use crate::env::Env;
use crate::files::paths::entry::{FileEntry, FileKind};
use crate::files::paths::globs::Globs;
use crate::files::paths::path::{self, TreePath};
use crate::files::{Files, Manifest, join_path, list_directory, open_content, remove_path};
use crate::git::Repository;

/// A scratch checkout, exclusively locked until this value is dropped or the process exits.
pub struct ScratchCheckout {
    slot: CheckoutSlot,
    tree: CheckoutTree,
    root: Utf8PathBuf,
    private_directory: Utf8PathBuf,
    /// The path of `root` relative to the top level.
    prefix: TreePath,
    /// `None` on a remote host.
    source: Option<SourceTree>,
    keep_patterns: Vec<String>,
    /// What `reset_files` restores. `None` until the checkout is populated.
    content: Option<CheckoutContent>,
}

/// The user's working tree, from which a local checkout is populated.
struct SourceTree {
    top_level: PathBuf,
    files: Files,
    repository: Option<Repository>,
    /// The `carry` patterns: files that are copied even though git ignores them.
    carry_patterns: Vec<String>,
}

#[derive(Clone)]
enum CheckoutContent {
    Commit(String),
    Manifest(Manifest),
}

impl ScratchCheckout {
    /// Locks the first unlocked checkout among `name`, `name-2`, … for the workspace at `root`.
    /// Populate it with `check_out_commit` or `mirror_manifest`.
    pub fn open(
        root: &Utf8Path,
        name: &str,
        env: &Env,
        carry_patterns: &[String],
    ) -> Result<ScratchCheckout> {
        let slot = CheckoutSlot::acquire(root.as_str(), name, env)?;
        let files =
            Files::new(root.as_std_path(), Some(slot.directory.join("origin-index").into()));
        let top_level = files.find_top_level()?;
        let repository = Repository::discover(&top_level)?
            .filter(|repository| repository.top_level == top_level);
        // The checkout replicates the whole absolute path, so that `../sibling` can resolve through
        // a symlink.
        let checkout_top =
            slot.directory.join("tree").into_std_path_buf().join(top_level.strip_prefix("/")?);
        isolation::link_ancestor_entries(&top_level, &checkout_top)?;
        let mut checkout = ScratchCheckout::new(slot, checkout_top)?;
        let prefix =
            path::make_relative(root.as_str().as_bytes(), top_level.as_os_str().as_bytes());
        checkout.set_prefix(TreePath(prefix))?;
        checkout.source = Some(SourceTree {
            top_level,
            files,
            repository,
            carry_patterns: carry_patterns.to_vec(),
        });
        Ok(checkout)
    }

    /// Like `open`, on a host that does not have the repository. `project_id` is any string that
    /// identifies it. Populate the checkout with `prune_and_find_missing`, `receive_file` and
    /// `finish_transfer`.
    pub fn open_remote(project_id: &str, name: &str, env: &Env) -> Result<ScratchCheckout> {
        let slot = CheckoutSlot::acquire(&format!("remote:{project_id}"), name, env)?;
        let top_level = slot.directory.join("tree").into();
        ScratchCheckout::new(slot, top_level)
    }

    fn new(slot: CheckoutSlot, top_level: PathBuf) -> Result<ScratchCheckout> {
        let private_directory = slot.directory.join("private");
        for directory in [private_directory.as_std_path(), &top_level] {
            std::fs::create_dir_all(directory)
                .with_context(|| format!("cannot create {}", directory.display()))?;
        }
        Ok(ScratchCheckout {
            root: top_level.clone().try_into()?,
            tree: CheckoutTree::new(top_level, slot.directory.clone().into()),
            slot,
            private_directory,
            prefix: TreePath::default(),
            source: None,
            keep_patterns: Vec::new(),
            content: None,
        })
    }

    fn set_prefix(&mut self, prefix: TreePath) -> Result<()> {
        ensure!(
            prefix.0.is_empty() || prefix.is_confined(),
            "the workspace root {prefix} is outside the checkout"
        );
        self.root =
            join_path(self.top_level(), &prefix.0).components().collect::<PathBuf>().try_into()?;
        self.prefix = prefix;
        Ok(())
    }

    /// The checkout's directory of `gates.ron`. On a remote host it is valid after
    /// `prune_and_find_missing`.
    pub fn root(&self) -> &Utf8Path {
        &self.root
    }

    /// The directory to which the paths of a manifest are relative.
    pub fn top_level(&self) -> &Path {
        self.tree.top_level()
    }

    /// A directory outside the tree for the caller's own state. It persists between uses and is
    /// never pruned.
    pub fn private_directory(&self) -> &Utf8Path {
        &self.private_directory
    }

    /// Exempts the files that `patterns` cover, such as gate outputs, from pruning. They are
    /// relative to the root.
    pub fn set_keep_patterns(&mut self, patterns: &[String]) {
        self.keep_patterns = patterns.to_vec();
    }

    /// Modifies `env` so that cargo builds inside this checkout, and paths in variables refer to
    /// its files instead of the user's. Call it after populating the checkout.
    pub fn isolate_env(&self, env: &mut Env) {
        isolation::confine_build_directories(self.top_level(), &self.root, env);
        if let Some(source) = &self.source {
            isolation::redirect_variables(&source.top_level, self.top_level(), env);
        }
    }

    fn get_source(&self) -> Result<&SourceTree> {
        self.source.as_ref().context("a remote checkout has no source working tree")
    }

    /// Calls [`CheckoutTree::prune_files`] with the keep patterns.
    fn prune_tree(&self, expected_paths: &[&[u8]], repositories: &[Vec<u8>]) -> Result<()> {
        let keep = KeepPatterns { prefix: &self.prefix.0, globs: Globs::new(&self.keep_patterns) };
        self.tree.prune_files(expected_paths, repositories, &keep)
    }

    /// Populates the checkout with the commit `revision`, its submodules, and copies of the `carry`
    /// files.
    pub fn check_out_commit(&mut self, revision: &str) -> Result<()> {
        let source = self.get_source()?;
        let repository =
            source.repository.as_ref().context("there is no git repository to check out from")?;
        let commit = repository
            .resolve_revision(&format!("{revision}^{{commit}}"))?
            .with_context(|| format!("the repository has no commit {revision}"))?;
        let staged = StagedCommit::read_into_index(repository, &commit, &self.tree)?;
        let tracked_paths: HashSet<_> = staged.files.iter().map(Vec::as_slice).collect();
        // The commit takes precedence over a carried file at or under one of its paths.
        let mut carried =
            source.files.list_entries_to_copy(&self.prefix, &source.carry_patterns)?;
        carried.retain(|entry| {
            !path::ancestors(&entry.path.0)
                .chain([&entry.path.0[..]])
                .any(|path| tracked_paths.contains(path))
        });

        let mut expected_paths: Vec<_> = staged.files.iter().map(Vec::as_slice).collect();
        expected_paths.extend(list_paths(&carried));
        self.prune_tree(&expected_paths, &staged.repositories)?;
        staged.write_files(&self.tree)?;
        self.copy_missing_files(&carried)?;
        source.files.save_index();
        self.content = Some(CheckoutContent::Commit(commit));
        Ok(())
    }

    /// Populates the checkout with `manifest`, which describes the user's working tree, and with
    /// the `carry` files.
    pub fn mirror_manifest(&mut self, manifest: &Manifest) -> Result<()> {
        let source = self.get_source()?;
        let carried = source.files.list_entries_to_copy(&self.prefix, &source.carry_patterns)?;
        let mut merged = manifest.clone();
        merged.entries.extend(carried.iter().cloned());
        merged.entries.sort_by(|a, b| a.path.cmp(&b.path));
        merged.entries.dedup_by(|a, b| a.path == b.path);
        // The directory of a carried file replaces a symlink at the same path.
        let carried_directories: HashSet<_> =
            carried.iter().flat_map(|entry| path::ancestors(&entry.path.0)).collect();
        merged.entries.retain(|entry| !carried_directories.contains(&entry.path.0[..]));

        let repositories = match &source.repository {
            Some(_) => git_dir::find_repositories(&source.top_level, &merged.entries),
            None => Vec::new(),
        };
        self.restore_manifest(&merged, &repositories)?;
        for directory in &repositories {
            git_dir::mirror_repository(
                &join_path(&source.top_level, directory),
                &join_path(self.top_level(), directory),
            )?;
        }
        self.back_up_files(&merged, &carried)?;
        source.files.save_index();
        self.content = Some(CheckoutContent::Manifest(merged));
        Ok(())
    }

    /// Restores the files of the last `check_out_commit` or `mirror_manifest`. Build directories
    /// are kept.
    pub fn reset_files(&mut self) -> Result<()> {
        match self.content.clone() {
            Some(CheckoutContent::Commit(commit)) => self.check_out_commit(&commit),
            Some(CheckoutContent::Manifest(manifest)) => self.restore_manifest(
                &manifest,
                &git_dir::find_repositories(self.top_level(), &manifest.entries),
            ),
            None => bail!("the scratch checkout has not been populated yet"),
        }
    }

    fn restore_manifest(&self, manifest: &Manifest, repositories: &[Vec<u8>]) -> Result<()> {
        self.prune_tree(&list_paths(&manifest.entries), repositories)?;
        self.copy_missing_files(&manifest.entries)
    }

    /// Returns the directory that holds a copy of each mirrored file, named by its digest.
    fn get_backup_directory(&self) -> PathBuf {
        self.slot.directory.join("originals").into()
    }

    /// Saves the contents of `manifest`, except the sorted `carried` entries, so that `reset_files`
    /// is unaffected by later edits in the user's tree. Removes the backups that `manifest` does
    /// not use.
    fn back_up_files(&self, manifest: &Manifest, carried: &[FileEntry]) -> Result<()> {
        let backup_directory = self.get_backup_directory();
        std::fs::create_dir_all(&backup_directory)?;
        let mut unused_names: HashSet<_> =
            list_directory(&backup_directory)?.into_iter().map(|(name, _)| name).collect();
        let mut seen_digests = HashSet::new();
        let is_carried = |entry: &FileEntry| {
            carried.binary_search_by(|other| other.path.cmp(&entry.path)).is_ok()
        };
        for entry in manifest
            .entries
            .iter()
            .filter(|entry| !is_carried(entry) && seen_digests.insert(entry.digest))
        {
            let name = entry.digest.to_hex();
            if !unused_names.remove(name.as_bytes()) {
                let (_, mut content) =
                    open_content(&join_path(self.top_level(), &entry.path.0), entry.kind)?;
                let backup_entry = FileEntry { kind: FileKind::File, ..entry.clone() };
                self.tree.write_verified(
                    &backup_directory.join(name.as_str()),
                    &backup_entry,
                    &mut content,
                )?;
            }
        }
        unused_names.iter().try_for_each(|name| remove_path(&join_path(&backup_directory, name)))
    }

    /// Writes those of `entries` that are missing or differ, from their backup or else from the
    /// user's tree.
    fn copy_missing_files(&self, entries: &[FileEntry]) -> Result<()> {
        let backup_directory = self.get_backup_directory();
        for entry in self.tree.find_missing(entries) {
            let backup_path = backup_directory.join(entry.digest.to_hex().as_str());
            let source_path = join_path(&self.get_source()?.top_level, &entry.path.0);
            let (_, mut content) = open_content(&backup_path, FileKind::File)
                .or_else(|_| open_content(&source_path, entry.kind))
                .with_context(|| format!("cannot read {}", source_path.display()))?;
            self.tree.write_entry(&entry, &mut content)?;
        }
        Ok(())
    }

    /// Removes the files that are not in `manifest`, and returns the entries that must be passed to
    /// `receive_file`. Rejects a manifest with a path outside the checkout or in `.git`, or with an
    /// entry that has no content.
    pub fn prune_and_find_missing(&mut self, manifest: &Manifest) -> Result<Vec<FileEntry>> {
        self.set_prefix(manifest.prefix.clone())?;
        if let Some(entry) = manifest
            .entries
            .iter()
            .find(|entry| !entry.path.is_confined() || !entry.kind.has_content())
        {
            bail!("{} cannot be part of a checkout", entry.path);
        }
        self.prune_tree(&list_paths(&manifest.entries), &[Vec::new()])?;
        Ok(self.tree.find_missing(&manifest.entries))
    }

    /// Writes all of `content` to the path of `entry`. Fails if it does not match the entry's
    /// digest.
    pub fn receive_file(&self, entry: &FileEntry, content: &mut dyn Read) -> Result<()> {
        self.tree.write_entry(entry, content)
    }

    /// Verifies that every file of `manifest` is present, and creates a repository without commits
    /// that tracks them.
    pub fn finish_transfer(&self, manifest: &Manifest) -> Result<()> {
        if let Some(entry) = self.tree.find_missing(&manifest.entries).first() {
            bail!("{} is missing after the transfer", entry.path);
        }
        std::fs::create_dir_all(&self.root)?;
        git_dir::init_without_history(
            self.top_level(),
            &self.slot.directory.join("files.git"),
            &manifest.entries,
        )
    }
}

fn list_paths(entries: &[FileEntry]) -> Vec<&[u8]> {
    entries.iter().map(|entry| &entry.path.0[..]).collect()
}
