//! Provides the files of a pushed commit: the working tree if it equals the commit, and otherwise
//! a scratch checkout.

use std::fs;

use anyhow::{Context, Result};

use super::project::Project;
use crate::checkout::ScratchCheckout;
use crate::config::Config;
use crate::files::paths::globs::{Globs, replace_variables_with_wildcards};
use crate::files::paths::path::TreePath;
use crate::files::{self, AllowedChanges, ChangeDetector, Files, Selection, SelectionSource};
use crate::workspace::Workspace;

/// Git compares modification times in whole seconds, and some file systems round them to two.
const MTIME_GRANULARITY_NANOS: i64 = 2_000_000_000;

/// A working tree that equalled a pushed commit, and is monitored for changes since then.
pub struct VerifiedWorkingTree {
    /// The files of the whole repository.
    pub files: Files,
    /// The files that git does not ignore, at the time of the verification.
    baseline: Selection,
    change_detector: ChangeDetector,
}

impl VerifiedWorkingTree {
    /// Returns `None` unless the working tree is `commit`, without edits or untracked files.
    pub fn verify(project: &Project, commit: &str) -> Result<Option<Self>> {
        let repository = &project.repository;
        if repository.resolve_head()?.as_deref() != Some(commit) || repository.is_dirty()? {
            return Ok(None);
        }
        let index_directory =
            Workspace::without_gates(&project.root).create_state_subdir("index")?;
        // Start detecting changes before comparing, so that no edit can fall between the two.
        let files = Files::new(&repository.top_level, None);
        let baseline = files.select(&Globs::new(&["**"]), SelectionSource::Tree)?;
        let change_detector = files.start_change_detector(&baseline)?;
        let newest_ctime = baseline.wait_for_clock_tick();

        // The repository's own git index can hide edits, so the comparison uses a private one.
        let saved_index = index_directory.join("git");
        let temp_index = index_directory.join(format!("git-{}", std::process::id()));
        let _ = fs::copy(&saved_index, &temp_index);
        let can_save_index = newest_ctime + MTIME_GRANULARITY_NANOS < files::get_unix_nanos();
        let is_equal = repository.worktree_matches_commit(commit, temp_index.as_std_path());
        // A saved index lets the next push skip reading unchanged files. It is not saved while a
        // second write to some file could still get the same modification time.
        let _ = match is_equal {
            Ok(true) if can_save_index => fs::rename(&temp_index, &saved_index),
            Ok(_) => fs::remove_file(&temp_index),
            Err(_) => fs::remove_file(&temp_index).and(fs::remove_file(&saved_index)),
        };
        let tree = VerifiedWorkingTree { files, baseline, change_detector };
        Ok(is_equal.unwrap_or(false).then_some(tree))
    }

    /// Returns a file that was modified, added or removed since the verification, if there is one.
    pub fn find_changed_file(&self) -> Result<Option<TreePath>> {
        self.files.invalidate();
        let allowed = AllowedChanges::default();
        Ok(self.files.check_unchanged(&self.baseline, &self.change_detector, &allowed)?.err())
    }
}

/// Checks out `commit`, whose `gates.ron` is `config`, in the hook's scratch checkout. The
/// returned workspace shares the project's state directory, and so its cache. It is valid until
/// the [`ScratchCheckout`], which holds the lock, is dropped.
pub fn open_scratch_checkout(
    project: &Project,
    commit: &str,
    config: &Config,
) -> Result<(ScratchCheckout, Workspace)> {
    let Workspace { env, state_dir, .. } = Workspace::without_gates(&project.root);
    let carry: Vec<_> = config.carry.iter().map(ToString::to_string).collect();
    let outputs = config.gates.iter().flat_map(|(_, gate)| &gate.outputs);
    let keep_patterns: Vec<_> =
        outputs.map(|pattern| replace_variables_with_wildcards(pattern)).collect();
    let mut checkout = ScratchCheckout::open(&project.root, "hook", &env, &carry)?;
    checkout.set_keep_patterns(&keep_patterns);
    checkout.check_out_commit(commit).context("cannot populate the scratch checkout")?;
    let mut workspace = Workspace { state_dir, ..Workspace::load(checkout.root())? };
    checkout.isolate_env(&mut workspace.env);
    Ok((checkout, workspace))
}
