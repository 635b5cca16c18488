//! A workspace root together with the git repository that contains it.

use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, ensure};
use camino::{Utf8Path, Utf8PathBuf};

use crate::config::graph::Graph;
use crate::config::{self, FILE_NAME};
use crate::files::paths::path;
use crate::git::Repository;

/// The workspace whose hook is installed or run.
pub struct Project {
    /// The directory of `gates.ron`. The file need not exist in the working tree.
    pub(super) root: Utf8PathBuf,
    pub(super) repository: Repository,
    /// `root` relative to the repository's top level. Empty if they are the same.
    pub(super) relative_root: Utf8PathBuf,
}

impl Project {
    /// Fails if `root` is not inside a git repository.
    pub fn open(root: &Utf8Path) -> Result<Project> {
        let repository = Repository::discover(root.as_std_path())?
            .with_context(|| format!("{root} is not in a git repository"))?;
        let top_level = repository.top_level.as_os_str().as_bytes();
        let relative_root = path::make_relative(root.as_str().as_bytes(), top_level);
        let relative_root = String::from_utf8(relative_root)?.into();
        Ok(Project { root: root.to_owned(), repository, relative_root })
    }

    /// Parses the `gates.ron` of `commit`. Returns `None` if no ancestor had one, as on a
    /// `gh-pages` branch. Fails if the file was deleted, or exists only in the working tree.
    pub(super) fn load_graph(&self, commit: &str) -> Result<Option<Graph>> {
        let (repository, path) = (&self.repository, self.relative_root.join(FILE_NAME));
        if let Some(bytes) = repository.read_file_at(commit, path.as_str())? {
            return Ok(Some(config::parse_config(&bytes)?));
        }
        let was_removed = repository.has_path_in_history(commit, path.as_str())?;
        ensure!(!was_removed, "{path} was removed from it");
        let head = repository.resolve_head()?.unwrap_or_default();
        let is_committed = repository.read_file_at(&head, path.as_str())?.is_some();
        ensure!(is_committed || !self.root.join(FILE_NAME).exists(), "{path} is not committed");
        Ok(None)
    }
}
