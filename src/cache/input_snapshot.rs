//! A snapshot of a gate's input files, for `--watch`, the hook and `why --inputs`.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::lookup::{CacheInputs, Observation};
use super::traced::ObservedPaths;
use crate::files::paths::entry::FileKind;
use crate::files::paths::path::{self, TreePath};
use crate::files::{Changes, FileStat, Selection, join_path};
use crate::trace::analysis::history::Dependency;

/// How a path is in a gate's key.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum InputKind {
    /// A pattern or dep-info selects it.
    Declared,
    Content,
    Listing,
    Symlink,
    /// Only its type counts.
    Present,
    Absent,
}

/// The files in a gate's cache key, with their metadata at one time.
pub struct InputSnapshot {
    root: PathBuf,
    inputs: Arc<CacheInputs>,
    observation: Option<Observation>,
    /// Whether `observation` is from this run's pass, or from the one that it reuses. Otherwise it is
    /// from a failure or an earlier pass, and the gate may read other files.
    is_confirmed: bool,
}

impl InputSnapshot {
    pub(super) fn new(
        root: &Path,
        inputs: &Arc<CacheInputs>,
        observation: Option<Observation>,
        is_confirmed: bool,
    ) -> Self {
        InputSnapshot { root: root.to_owned(), inputs: inputs.clone(), observation, is_confirmed }
    }

    pub(super) fn get_inputs(&self) -> &Arc<CacheInputs> {
        &self.inputs
    }

    /// Returns every input, those in and near the root first, and sorted by kind and path.
    pub(super) fn list_inputs(&self) -> Vec<(InputKind, TreePath)> {
        let declared = self.iter_selections().flat_map(Selection::list_stats);
        let mut inputs: Vec<_> =
            declared.map(|(path, _)| (InputKind::Declared, TreePath::from(path))).collect();
        for state in self.get_traced_paths().into_iter().flat_map(ObservedPaths::iter_paths) {
            let kind = match (state.stat.kind, state.dependency) {
                (FileKind::Missing, dependency) if dependency.is_output() => continue,
                (FileKind::Missing, _) => InputKind::Absent,
                (FileKind::Symlink, _) => InputKind::Symlink,
                _ if state.is_listing() => InputKind::Listing,
                (kind, Dependency::Content) if kind.is_regular() => InputKind::Content,
                _ => InputKind::Present,
            };
            inputs.push((kind, state.path[..].into()));
        }
        inputs.sort_by(|a, b| (a.1.0.starts_with(b"/"), a).cmp(&(b.1.0.starts_with(b"/"), b)));
        inputs.dedup();
        inputs
    }

    /// Returns what the gate was seen to read, in this run or in its cached pass.
    pub fn get_confirmed_trace(&self) -> Option<&ObservedPaths> {
        self.get_traced_paths().filter(|_| self.is_confirmed)
    }

    /// Returns what the gate was seen to read, possibly in a pass that no longer applies.
    fn get_traced_paths(&self) -> Option<&ObservedPaths> {
        match &self.observation {
            Some(Observation::Traced(paths)) => Some(paths),
            _ => None,
        }
    }

    /// Iterates over the declared inputs, and those from dep-info.
    fn iter_selections(&self) -> impl Iterator<Item = &Selection> {
        let discovered = match &self.observation {
            Some(Observation::Discovered(discovered)) => Some(&*discovered.selection),
            _ => None,
        };
        std::iter::once(&*self.inputs.selection).chain(discovered)
    }

    /// Iterates over the selections that can contain files which git does not list.
    pub fn iter_unlisted_selections(&self) -> impl Iterator<Item = &Selection> {
        self.iter_selections().filter(|selection| selection.has_disk_rules())
    }

    /// Returns the directories of the traced paths in and near the root.
    pub fn list_traced_directories(&self) -> Vec<PathBuf> {
        let paths = self.get_traced_paths().into_iter().flat_map(ObservedPaths::iter_paths);
        let directories: BTreeSet<_> = paths
            .filter(|state| !state.path.starts_with(b"/"))
            .map(|state| match state.is_listing() {
                true => &state.path[..],
                false => path::ancestors(&state.path).next_back().unwrap_or_default(),
            })
            .collect();
        directories.into_iter().map(|directory| join_path(&self.root, directory)).collect()
    }

    /// Returns false if nothing is known yet about what the gate reads.
    pub fn has_known_inputs(&self) -> bool {
        self.observation.is_some() || self.inputs.selection.has_patterns()
    }

    /// Returns the input files whose metadata has changed since the snapshot.
    pub fn find_changes(&self) -> Changes {
        self.iter_selections()
            .flat_map(|selection| selection.find_changes().unwrap_or_default())
            .chain(self.find_traced_changes())
            .collect()
    }

    /// Returns the changes that a scan of git's file list can miss: those to ignored files, files
    /// outside the root, programs and configuration files.
    pub fn find_unlisted_changes(&self) -> Changes {
        let tool_changes = self
            .inputs
            .iter_changed_tool_files()
            .map(|path| (self.make_tree_path(path), FileStat::from_path_following_links(path)));
        self.iter_unlisted_selections()
            .flat_map(|selection| selection.find_changes_on_disk().unwrap_or_default())
            .chain(tool_changes)
            .chain(self.find_traced_changes())
            .collect()
    }

    fn find_traced_changes(&self) -> Changes {
        self.get_traced_paths().map(ObservedPaths::find_changes).unwrap_or_default()
    }

    /// Returns whether a change to `file` can change the gate's key.
    pub fn may_depend_on(&self, file: &TreePath) -> bool {
        let name = path::file_name(&file.0);
        // A new configuration file affects cargo, but is not in the key yet.
        let may_be_config =
            name.ends_with(b".toml") || name == b"config" || name == b"rust-toolchain";
        let is_traced = |paths: &ObservedPaths| {
            paths.iter_paths().any(|state| state.path == file.0 && !state.dependency.is_output())
        };
        (self.inputs.is_traced && self.get_confirmed_trace().is_none_or(is_traced))
            || self.iter_selections().any(|selection| selection.covers_path(&file.0))
            || self.inputs.iter_changed_tool_files().any(|path| self.make_tree_path(path) == *file)
            || (self.inputs.uses_cargo && may_be_config)
    }

    /// Returns `file` relative to the root if it is below the root, and absolute otherwise.
    fn make_tree_path(&self, file: &Path) -> TreePath {
        let stripped = file.strip_prefix(&self.root).unwrap_or(file);
        TreePath(path::normalize(stripped.as_os_str().as_bytes()))
    }
}
