//! [`Files`]: the shared handle through which a run selects and hashes the files under one root.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::Result;

use super::index::Index;
use super::inotify::EventLog;
use super::paths::entry::FileKind;
use super::paths::file_stat::FileStat;
use super::paths::globs::{Glob, Globs};
use super::paths::path;
use super::selection::{Selection, SelectionSource};
use super::snapshot;
use super::stat::join_path;
use crate::digest::Digest;

/// Maps a directory to its `stat` data when it was last read, and to its subdirectories that git
/// does not ignore.
type SubdirectoryCache = HashMap<Vec<u8>, (FileStat, Vec<Vec<u8>>)>;

/// The files under one root. A run has one instance, shared by all threads. All I/O is lazy.
pub struct Files {
    pub(super) index: Arc<Index>,
    /// Shared by all change detectors, so that a run needs only one inotify instance.
    pub(super) event_log: Mutex<EventLog>,
    pub(super) subdirectories: Mutex<SubdirectoryCache>,
}

impl Files {
    /// With an `index_directory`, digests are loaded from it and [`Files::save_index`] writes them
    /// back.
    pub fn new(root: &Path, index_directory: Option<PathBuf>) -> Self {
        Files {
            index: Arc::new(Index::new(root.to_owned(), index_directory)),
            event_log: Mutex::default(),
            subdirectories: Mutex::default(),
        }
    }

    /// Returns the files under git's `top_level`, for a root that is a subdirectory of it. They get
    /// their own index.
    pub fn for_top_level(&self, top_level: &Path) -> Files {
        Files::new(top_level, self.index.get_state_path("top"))
    }

    pub fn root(&self) -> &Path {
        &self.index.root
    }

    /// Declares that files may have changed, so that the next query scans the tree again.
    pub fn invalidate(&self) {
        self.index.invalidate();
    }

    /// Returns a number that each call of [`Files::invalidate`] changes.
    pub fn get_generation(&self) -> u64 {
        self.index.get_generation()
    }

    /// Calls `lstat` on `paths`, which are absolute or relative to the root.
    pub fn stat_paths<'a>(&self, paths: impl Iterator<Item = &'a [u8]>) -> Result<Vec<FileStat>> {
        snapshot::stat_paths(self.root(), paths)
    }

    /// Whether [`Files::save_index`] has anything to write.
    pub fn has_unsaved_changes(&self) -> bool {
        self.index.has_unsaved_changes()
    }

    /// Writes the index for the next run. Errors are ignored: they only make that run read the
    /// files again.
    pub fn save_index(&self) {
        self.index.save_to_disk();
    }

    /// Returns the files that `globs` cover, with their current `stat` data.
    pub fn select(&self, globs: &Globs, source: SelectionSource) -> Result<Selection> {
        Selection::new(&self.index, globs, source)
    }

    /// Returns the digest of the file at `path`, which may be outside the root. `stat` must have
    /// just been taken.
    pub fn hash_file(&self, path: &[u8], stat: FileStat) -> Result<Digest> {
        self.index.hash_unlisted(path, stat, Instant::now())
    }

    /// Expands `pattern` for a `Glob` matrix, by the rules of `inputs`, into sorted paths relative
    /// to the root.
    ///
    /// Directories match too, unless `pattern` ends with `**`. If it ends with `/`, only
    /// directories match.
    pub fn expand_glob(&self, pattern: &str) -> Result<Vec<PathBuf>> {
        let glob = Glob::new(pattern);
        let selection = self.select(&Globs(vec![glob.clone().into()]), SelectionSource::Tree)?;
        let mut matches = Vec::new();
        // A path with a trailing slash is the target of a symlink, and the symlink itself is listed
        // too.
        for (file, stat) in
            selection.list_stats().into_iter().filter(|(file, _)| !file.ends_with(b"/"))
        {
            let directories = path::ancestors(file).filter(|_| !pattern.ends_with("**"));
            let leaf =
                (stat.kind == FileKind::Directory || !pattern.ends_with('/')).then_some(file);
            matches.extend(directories.chain(leaf).filter(|path| glob.matches(path)));
        }
        matches.sort();
        matches.dedup();
        Ok(matches.into_iter().map(|path| join_path(Path::new(""), path)).collect())
    }

    /// Expands `pattern` for a `Files` predicate into the regular files on disk, whether or not git
    /// ignores them. A symlink matches if its target is a regular file.
    pub fn expand_glob_on_disk(&self, pattern: &str) -> Result<Vec<PathBuf>> {
        let glob = Glob::new(pattern);
        let selection = self.select(&Globs(vec![glob.clone().into()]), SelectionSource::Disk)?;
        let files = selection
            .list_stats()
            .into_iter()
            .filter(|(_, stat)| matches!(stat.kind, FileKind::File | FileKind::Executable));
        let paths = files.map(|(path, _)| path.strip_suffix(b"/").unwrap_or(path));
        let matches = paths.filter(|path| glob.is_literal() || glob.matches(path));
        Ok(matches.map(|path| join_path(Path::new(""), path)).collect())
    }

    /// Returns a test for whether a path is, or contains, an existing file that git does not ignore.
    pub fn load_source_filter(&self) -> Result<impl Fn(&[u8]) -> bool + use<>> {
        let view = self.index.get_view()?;
        Ok(move |path: &[u8]| view.snapshot.contains_path(path))
    }

    /// Returns the paths that git does not ignore. Symlinks are not followed.
    pub fn list_paths(&self) -> Result<Vec<Vec<u8>>> {
        let snapshot = &self.index.get_view()?.snapshot;
        Ok(snapshot.files.iter().map(|file| snapshot.get_path(file).to_vec()).collect())
    }
}
