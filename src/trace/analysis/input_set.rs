//! Turns the events of a trace, and the state of the files after the gate, into the gate's inputs.

use std::collections::HashMap;
use std::fmt;

use super::cargo_state::{CargoDirectories, CargoRole};
use super::connections::find_external_address;
use super::event::{DirectoryEntries, Event, Notice, SocketAddress};
use super::history::{CargoAccess, Dependency, Histories, PathHistory};
use super::scope::{TraceScope, is_random_name};
use crate::digest::Digest;
use crate::files::paths::entry::FileKind;
use crate::files::paths::file_stat::FileStat;
use crate::files::paths::path::{self, TreePath};

/// The state of the files after the gate has finished. All paths are absolute.
pub trait FinalState {
    /// Calls `lstat`.
    fn stat_path(&self, path: &[u8]) -> FileStat;
    fn hash_file(&self, path: &[u8], stat: FileStat) -> Option<Digest>;
    /// An unreadable file counts as empty.
    fn read_file(&self, path: &[u8]) -> Vec<u8>;
    fn list_entries(&self, directory: &[u8]) -> DirectoryEntries;
    /// Returns true if `path` is under the root and git does not ignore it.
    fn is_source(&self, path: &[u8]) -> bool;
    /// Returns true if the gate's `outputs` cover `path`.
    fn is_declared_output(&self, path: &[u8]) -> bool;
}

#[derive(Debug, PartialEq)]
pub struct TracedInput {
    pub path: Vec<u8>,
    pub dependency: Dependency,
    /// The state after the gate, which the key must be computed from.
    pub stat: FileStat,
}

/// Why the final state of the inputs is not the one that the gate passed on.
#[derive(Debug, PartialEq)]
pub enum Instability {
    Changed(TreePath),
    /// The gate renamed this directory, so the origin of what it read afterwards is unknown.
    MovedDirectory(TreePath),
}

/// Why a trace cannot tell what its gate depends on.
#[derive(Debug, PartialEq)]
pub struct IncompleteTrace(pub String);

impl fmt::Display for IncompleteTrace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// What a gate depends on and what it produced. Paths are absolute and sorted.
#[derive(Debug, Default, PartialEq)]
pub struct InputSet {
    pub inputs: Vec<TracedInput>,
    /// The files that the gate wrote and left under the root, and cargo's final artifacts.
    pub outputs: Vec<Vec<u8>>,
    /// If set, the pass must not be stored.
    pub instability: Option<Instability>,
    /// A listener outside the gate that it connected to.
    pub external_address: Option<SocketAddress>,
}

/// Computes the inputs from `events`, which are in chronological order. The gate started at
/// `started_at`, in Unix nanoseconds.
pub fn compute_input_set(
    events: Vec<Event>,
    scope: &TraceScope,
    started_at: i64,
    final_state: &impl FinalState,
) -> Result<InputSet, IncompleteTrace> {
    let (mut histories, mut notices) = (Histories::default(), Vec::new());
    for event in events {
        match event {
            Event::Access(access) if scope.is_excluded(&access.path) => {}
            Event::Access(access) => histories.record_access(access),
            Event::Listing { path, entries } => histories.record_listing(&path, entries),
            Event::OriginalContent { path, digest } => {
                histories.record_original_content(&path, digest);
            }
            Event::Notice(Notice::Incomplete(reason)) => return Err(IncompleteTrace(reason)),
            Event::Notice(Notice::Mounted(target)) if !scope.is_excluded(&target.0) => {
                return Err(IncompleteTrace(format!("it changes the mount at {target}")));
            }
            Event::Notice(notice) => notices.push(notice),
        }
    }
    let histories = histories.by_path;
    let cargo_directories =
        CargoDirectories::find(&histories, &scope.root, |path| final_state.read_file(path));
    let analysis = Analysis { histories: &histories, scope, started_at, final_state };
    let mut sorted: Vec<_> = histories.iter().collect();
    sorted.sort_unstable_by_key(|(path, _)| *path);

    let external_address = find_external_address(&notices, scope).cloned();
    let mut set = InputSet { external_address, ..InputSet::default() };
    for (path, history) in sorted {
        match cargo_directories.classify_path(path, history) {
            CargoRole::Unmanaged => analysis.add_path(path, history, &mut set),
            CargoRole::Artifact if final_state.stat_path(path).kind.has_content() => {
                set.outputs.push(path.clone());
            }
            CargoRole::Artifact | CargoRole::State => {}
        }
    }
    set.outputs.sort_unstable();
    set.outputs.dedup();
    Ok(set)
}

struct Analysis<'a, S> {
    histories: &'a HashMap<Vec<u8>, PathHistory>,
    scope: &'a TraceScope,
    started_at: i64,
    final_state: &'a S,
}

impl<S: FinalState> Analysis<'_, S> {
    /// Adds `path` to the inputs and outputs of `set`, as far as it belongs to them.
    fn add_path(&self, path: &[u8], history: &PathHistory, set: &mut InputSet) {
        let stat = self.final_state.stat_path(path);
        if history.is_written && path::is_within(path, &self.scope.root) {
            self.add_output(path, history.initial, stat, &mut set.outputs);
        }
        if self.is_in_own_temp_file(path) || self.is_implied_absence(path, history, stat) {
            return;
        }
        let dependency = self.find_dependency(path, history, stat);
        if let (Some(dependency), None) = (dependency, &set.instability) {
            set.instability = self.find_instability(path, history, dependency, stat);
        }
        if let Some(dependency) =
            dependency.or_else(|| self.find_write_dependency(path, history, stat))
        {
            set.inputs.push(TracedInput { path: path.to_vec(), dependency, stat });
        }
    }

    /// Adds `path` to `outputs` if the gate changed it from `initial` to `stat`. The files of a
    /// directory that was renamed to `path` have no history, so they are added here too.
    fn add_output(
        &self,
        path: &[u8],
        initial: FileStat,
        stat: FileStat,
        outputs: &mut Vec<Vec<u8>>,
    ) {
        if stat.kind.has_content() && !is_same_version(stat, initial) {
            outputs.push(path.to_vec());
        } else if stat.kind == FileKind::Directory && stat.inode != initial.inode {
            outputs.push(path.to_vec());
            for (name, _) in self.final_state.list_entries(path) {
                let child = path::join(path, &name);
                if !self.histories.contains_key(&child) && !self.scope.is_excluded(&child) {
                    let stat = self.final_state.stat_path(&child);
                    self.add_output(&child, FileStat::MISSING, stat, outputs);
                }
            }
        }
    }

    fn find_dependency(
        &self,
        path: &[u8],
        history: &PathHistory,
        stat: FileStat,
    ) -> Option<Dependency> {
        if is_absent(history, stat) {
            // A leftover file would make an exclusive creation fail.
            let is_dependency = history.dependency.is_some() || history.has_creation_attempt;
            return is_dependency.then_some(Dependency::Kind);
        }
        let is_keyed_step = history.dependency == Some(Dependency::Kind)
            && self.scope.keyed_steps.contains(path)
            && matches!(stat.kind, FileKind::Directory | FileKind::Symlink);
        let is_output = history.is_written && self.final_state.is_declared_output(path);
        match history.dependency.filter(|_| !is_keyed_step && !is_output)? {
            // A later run would find the file that this run created, and may read it.
            Dependency::Kind if history.is_written && stat.kind.is_regular() => {
                Some(Dependency::Content)
            }
            dependency => Some(dependency),
        }
    }

    /// For a path whose initial state the gate did not read. A write still fails, or goes elsewhere,
    /// if it finds a file of another type.
    fn find_write_dependency(
        &self,
        path: &[u8],
        history: &PathHistory,
        stat: FileStat,
    ) -> Option<Dependency> {
        if !history.is_written
            || self.scope.keyed_steps.contains(path)
            || self.final_state.is_declared_output(path)
        {
            return None;
        }
        // Another gate may read the earlier content of an output that this one only appends to.
        let is_extended_output = self.scope.traces_outputs
            && path::is_within(path, &self.scope.root)
            && history.initial.kind.is_regular()
            && !history.is_replaced;
        match stat.kind {
            FileKind::Missing | FileKind::Symlink => Some(Dependency::Kind),
            kind if kind.is_regular() && is_extended_output => Some(Dependency::Content),
            // Truncation keeps the execute bit.
            FileKind::Executable
                if (history.initial.kind, history.initial.inode) == (stat.kind, stat.inode) =>
            {
                Some(Dependency::Kind)
            }
            kind if kind.is_regular() => Some(Dependency::FileOutput),
            FileKind::Directory => Some(Dependency::DirectoryOutput),
            _ => None,
        }
    }

    /// An absent directory implies that its content is absent.
    fn is_implied_absence(&self, path: &[u8], history: &PathHistory, stat: FileStat) -> bool {
        is_absent(history, stat)
            && path::ancestors(path).any(|ancestor| self.is_transient_directory(ancestor))
    }

    /// Returns true if `path` is, or is in, something that the gate created exclusively in a temporary
    /// directory under a random name, which no later run accesses.
    fn is_in_own_temp_file(&self, path: &[u8]) -> bool {
        let is_own = |entry: &[u8]| {
            self.histories.get(entry).is_some_and(|history| {
                history.has_creation_attempt && history.initial.kind == FileKind::Missing
            })
        };
        self.scope.temp_directories.iter().any(|directory| {
            let Some(relative) = path::strip_directory(path, directory) else { return false };
            let name = path::ancestors(relative).next().unwrap_or(relative);
            is_random_name(name) && is_own(&path[..path.len() - relative.len() + name.len()])
        })
    }

    /// Returns true if the gate created a directory at `path`, and nothing is there any more.
    fn is_transient_directory(&self, path: &[u8]) -> bool {
        self.histories.get(path).is_some_and(|history| {
            history.has_creation_attempt
                && history.initial.kind == FileKind::Missing
                && self.final_state.stat_path(path).kind == FileKind::Missing
        })
    }

    fn find_instability(
        &self,
        path: &[u8],
        history: &PathHistory,
        dependency: Dependency,
        stat: FileStat,
    ) -> Option<Instability> {
        if history.is_moved_directory {
            return Some(Instability::MovedDirectory(path.into()));
        }
        let is_stable = match history.is_written {
            true => self.is_acceptable_write(path, history, stat),
            false => self.is_unchanged(path, history, dependency, stat),
        };
        if history.is_unstable || !is_stable {
            return Some(Instability::Changed(path.into()));
        }
        if history.listings.is_empty() {
            return None;
        }
        let final_entries = self.final_state.list_entries(path);
        let mut changed_paths = history.listings.iter().flat_map(|entries| {
            list_differing_names(entries, &final_entries).map(|name| path::join(path, name))
        });
        let changed_path = changed_paths.find(|child| !self.is_acceptable_entry(child, history))?;
        Some(Instability::Changed(TreePath(changed_path)))
    }

    /// For a path that the gate did not write.
    fn is_unchanged(
        &self,
        path: &[u8],
        history: &PathHistory,
        dependency: Dependency,
        stat: FileStat,
    ) -> bool {
        // The entries of a directory are compared separately.
        let dependency = dependency.min(Dependency::Content);
        // An untraced build may have read an earlier version. Cargo writes its lock file there, and
        // compares that file by content in the traced call.
        let is_too_new = dependency == Dependency::Content
            && stat.kind.is_regular()
            && stat.has_changed_since(self.started_at)
            && !is_cargo_lock_file(path, history);
        dependency.mask_stat(stat) == dependency.mask_stat(history.initial) && !is_too_new
    }

    /// For a path that the gate both read and wrote. A generated file, such as a tool's cache, is
    /// keyed on its final state. A source must end as it began, and no input may be consumed.
    fn is_acceptable_write(&self, path: &[u8], history: &PathHistory, stat: FileStat) -> bool {
        let has_original_content = || match history.original_digest {
            Some(digest) => self.final_state.hash_file(path, stat) == Some(digest),
            None => stat.kind == FileKind::Directory || is_same_version(stat, history.initial),
        };
        let is_new_output = history.initial.kind == FileKind::Missing
            && (self.scope.traces_outputs || is_cargo_lock_file(path, history));
        if stat.kind == FileKind::Missing {
            return is_absent(history, stat);
        }
        is_new_output
            || (stat.kind == history.initial.kind && has_original_content())
            || !self.final_state.is_source(path)
    }

    /// For an entry at `path` that appeared or disappeared after the gate listed `directory`.
    fn is_acceptable_entry(&self, path: &[u8], directory: &PathHistory) -> bool {
        let written = self.histories.get(path).filter(|history| history.is_written);
        let is_transient = |history| is_absent(history, self.final_state.stat_path(path));
        let is_missing = || self.final_state.stat_path(path).kind == FileKind::Missing;
        let is_generated = || {
            directory.initial.kind == FileKind::Missing
                || self.scope.traces_outputs
                || self.final_state.is_declared_output(path)
                || !self.final_state.is_source(path)
        };
        self.scope.is_excluded(path)
            || written.is_some_and(|history| is_transient(history) || is_generated())
            || (path::is_temporary_target_directory(path) && is_missing())
    }
}

/// Returns true if the path was missing before the gate, and its final `stat` is missing too.
fn is_absent(history: &PathHistory, stat: FileStat) -> bool {
    stat.kind == FileKind::Missing && history.initial.kind == FileKind::Missing
}

fn is_cargo_lock_file(path: &[u8], history: &PathHistory) -> bool {
    history.cargo_access == CargoAccess::Opened && path::file_name(path) == b"Cargo.lock"
}

/// Returns true if `a` and `b` differ at most in the ctime, which a new hard link changes too.
fn is_same_version(a: FileStat, b: FileStat) -> bool {
    FileStat { ctime: 0, ..a } == FileStat { ctime: 0, ..b }
}

/// Yields the names of the entries that only one of the sorted lists `a` and `b` has.
fn list_differing_names<'a>(
    a: &'a DirectoryEntries,
    b: &'a DirectoryEntries,
) -> impl Iterator<Item = &'a [u8]> {
    let subtract = |left: &'a DirectoryEntries, right: &'a DirectoryEntries| {
        left.iter().filter(move |(name, kind)| {
            let index = right.binary_search_by(|(other, _)| other.cmp(name));
            !index.is_ok_and(|index| right[index].1 == *kind)
        })
    };
    subtract(a, b).chain(subtract(b, a)).map(|(name, _)| &name[..])
}
