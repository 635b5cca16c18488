//! Decides whether a unit that cargo considers fresh is stale.
//!
//! The *arrival time* of a path is the latest time at which its current file can have come to be
//! at that path. Unlike an mtime, it advances when the file or one of its ancestors is renamed or
//! restored. All times are Unix nanoseconds.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use camino::Utf8Path;
use serde::{Deserialize, Serialize};

use super::shared_build_dir::Lease;
use super::units::Unit;
use crate::files::FileStat;
use crate::files::paths::entry::FileKind;

/// The result of scanning one profile directory, which is stored for the next scan.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(super) struct BuildDirState {
    /// The ancestor directories of the source files, by path.
    source_dirs: BTreeMap<String, DirectoryState>,
    /// In a shared build directory, the start time of each unit that this checkout built, by
    /// fingerprint directory.
    own_units: BTreeMap<String, i64>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct DirectoryState {
    inode: u64,
    ctime: i64,
    arrival_time: i64,
}

/// Checks the units of one profile directory, and builds the state for the next scan.
pub(super) struct StalenessScan<'a> {
    previous: &'a BuildDirState,
    current: BuildDirState,
    build_dir: &'a Utf8Path,
}

impl<'a> StalenessScan<'a> {
    pub fn new(previous: &'a BuildDirState, build_dir: &'a Utf8Path) -> Self {
        StalenessScan { previous, current: BuildDirState::default(), build_dir }
    }

    pub fn into_state(self) -> BuildDirState {
        self.current
    }

    /// Returns whether this checkout built `unit`, either under `lease` or in an earlier run.
    pub fn is_own_unit(&mut self, unit: &Unit, lease: &Lease) -> bool {
        let key = unit.fingerprint_dir.as_str();
        let is_own = unit.started_at >= lease.acquired_at
            || self.previous.own_units.get(key) == Some(&unit.started_at);
        if is_own {
            self.current.own_units.insert(key.to_owned(), unit.started_at);
        }
        is_own
    }

    /// Returns whether one of `sources` arrived after `unit` was built, while cargo would still
    /// consider the unit fresh.
    pub fn has_replaced_source(&mut self, unit: &Unit, sources: &[PathBuf]) -> bool {
        let (mut is_replaced, mut will_rebuild) = (false, false);
        for source in sources {
            let stat = FileStat::from_path_following_links(source);
            let arrival_time = self.compute_arrival_time(source);
            if stat.mtime > unit.started_at || stat.kind == FileKind::Missing {
                // If the unit's sources are unknown, cargo may not check this file.
                will_rebuild |= unit.sources.is_some();
            } else {
                // Cargo itself tracks the files that it generates in the build directory.
                is_replaced |=
                    arrival_time > unit.started_at && !source.starts_with(self.build_dir);
            }
        }
        is_replaced && !will_rebuild
    }

    /// Returns the latest arrival time of `source` and of every directory and symlink on its path.
    fn compute_arrival_time(&mut self, source: &Path) -> i64 {
        let canonical = source.canonicalize().unwrap_or_default();
        let build_dir = self.build_dir.as_std_path();
        source
            .ancestors()
            .chain(canonical.ancestors().filter(|_| canonical != source))
            // Moving an ancestor of the build directory moves the binaries with the sources.
            .filter(|path| path.file_name().is_some() && !build_dir.starts_with(path))
            .map(|path| self.compute_entry_arrival_time(path))
            .max()
            .unwrap_or(0)
    }

    /// Returns the arrival time of the last component of `path` in its parent directory.
    fn compute_entry_arrival_time(&mut self, path: &Path) -> i64 {
        let key = path.to_string_lossy();
        if let Some(directory) = self.current.source_dirs.get(&*key) {
            return directory.arrival_time;
        }
        let FileStat { kind, inode, ctime, mtime, .. } = FileStat::from_path(path);
        if kind != FileKind::Directory {
            return ctime;
        }
        // Adding an entry to a directory sets its ctime and mtime to the same value. Renaming the
        // directory changes only its ctime.
        let is_unmoved = |previous: &&DirectoryState| {
            previous.inode == inode && (previous.ctime == ctime || mtime == ctime)
        };
        let previous = self.previous.source_dirs.get(&*key).filter(is_unmoved);
        let arrival_time = previous.map_or(ctime, |previous| previous.arrival_time);
        let state = DirectoryState { inode, ctime, arrival_time };
        self.current.source_dirs.insert(key.into_owned(), state);
        arrival_time
    }
}
