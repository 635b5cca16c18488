//! The host's copy of the client's working tree, which persists between runs.

use std::collections::HashMap;
use std::io::Read;
use std::path::PathBuf;

use anyhow::Result;

use crate::checkout::ScratchCheckout;
use crate::files::paths::entry::FileEntry;
use crate::files::paths::path::{self, TreePath};
use crate::files::{self, Files, Manifest, checksummed, join_path};
use crate::remote::protocol::delta::{TreeDelta, TreeSummary};
use crate::remote::protocol::message::SessionConfig;
use crate::workspace::Workspace;

/// A locked scratch checkout that is filled with the files that a client sends.
pub struct ServerCheckout {
    scratch: ScratchCheckout,
    /// The file list that was received last. It only reduces the size of the next delta: the files
    /// on disk are always compared with the new list.
    manifest: Manifest,
}

impl ServerCheckout {
    /// Opens the checkout for the project of `config`. Each target `triple` has its own, because
    /// cluster nodes of different platforms may share a home directory.
    pub fn open(config: &SessionConfig, triple: &str) -> Result<Self> {
        let env = std::env::vars_os().collect();
        let mut scratch = ScratchCheckout::open_remote(&config.project_id, triple, &env)?;
        scratch.set_keep_patterns(&config.keep_patterns);
        let manifest = checksummed::read_json(&get_manifest_path(&scratch)).unwrap_or_default();
        Ok(ServerCheckout { scratch, manifest })
    }

    pub fn summarize_tree(&self) -> TreeSummary {
        TreeSummary::from_entries(&self.manifest.entries)
    }

    /// Applies `delta` to the file list, and deletes the files that are neither in it nor kept.
    /// Returns the indices of the entries that the client must send.
    pub fn begin_tree_sync(&mut self, prefix: TreePath, delta: TreeDelta) -> Result<Vec<usize>> {
        let has_changes = !delta.is_empty();
        self.manifest.prefix = prefix;
        delta.apply(&mut self.manifest.entries)?;
        if has_changes {
            checksummed::write_json(&get_manifest_path(&self.scratch), &self.manifest)?;
        }
        let find_index = |missing: &FileEntry| {
            self.manifest.entries.binary_search_by(|entry| entry.path.cmp(&missing.path))
        };
        Ok(self
            .scratch
            .prune_and_find_missing(&self.manifest)?
            .iter()
            .flat_map(find_index)
            .collect())
    }

    /// Deletes the files that match `patterns` and are not equal to one of `entries`, the outputs
    /// of a prerequisite. Returns the indices of the entries that the client must send. `files`
    /// must be rooted at this checkout.
    pub fn begin_output_sync(
        &self,
        files: &Files,
        patterns: &[String],
        entries: &[FileEntry],
    ) -> Result<Vec<usize>> {
        files.invalidate();
        let top_level = self.scratch.top_level();
        let mut missing_indices: HashMap<_, _> =
            entries.iter().enumerate().map(|(index, entry)| (&entry.path, index)).collect();
        for existing in files.list_entries_to_copy(&self.manifest.prefix, patterns)? {
            let mut ancestors =
                path::ancestors(&existing.path.0).map(|ancestor| join_path(top_level, ancestor));
            if let Some(symlink) = ancestors.find(|ancestor| ancestor.is_symlink()) {
                // The file may be outside the checkout, so delete the symlink and start again.
                files::remove_path(&symlink)?;
                return self.begin_output_sync(files, patterns, entries);
            } else if missing_indices
                .get(&existing.path)
                .is_some_and(|index| entries[*index] == existing)
            {
                missing_indices.remove(&existing.path);
            } else {
                files::remove_path(&join_path(top_level, &existing.path.0))?;
            }
        }
        Ok(missing_indices.into_values().collect())
    }

    /// Writes the file `entry`, whose bytes are in `content`.
    pub fn receive_file(&self, entry: &FileEntry, content: &mut dyn Read) -> Result<()> {
        self.scratch.receive_file(entry, content)
    }

    /// Verifies that the checkout matches the file list, and loads its workspace.
    pub fn finish_tree_sync(&self) -> Result<Workspace> {
        self.scratch.finish_transfer(&self.manifest)?;
        let mut workspace = Workspace::load(self.scratch.root())?;
        self.scratch.isolate_env(&mut workspace.env);
        // A host may share its home directory with the client, whose passes say nothing about it.
        workspace.cache_dir.clone_from(&workspace.state_dir);
        Ok(workspace)
    }
}

fn get_manifest_path(scratch: &ScratchCheckout) -> PathBuf {
    scratch.private_directory().join("manifest").into()
}
