//! Detects whether the files of a selection were modified during an interval, even if the change
//! was reverted.
//!
//! A file that exists throughout reveals any write by its ctime. A file that was created and
//! removed again changes only the timestamps of its directory. inotify supplies the name of such a
//! file; without inotify, any change to those timestamps counts as a modification.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;

use super::inotify::{FsEvent, WatchId};
use super::paths::file_stat::FileStat;
use super::paths::globs::Globs;
use super::paths::path::{self, TreePath};
use super::selection::Selection;
use super::stat::join_path;
use super::working_tree::Files;
use crate::sync::lock;

/// The state at the start of an interval, from [`Files::start_change_detector`], for
/// [`Files::check_unchanged`].
pub struct ChangeDetector {
    directories: Vec<WatchedDirectory>,
    /// The length of the event log at the start of the interval.
    first_event_index: usize,
}

struct WatchedDirectory {
    path: Vec<u8>,
    initial_stat: FileStat,
    /// `None` if inotify is unavailable or refused the watch.
    watch: Option<WatchId>,
}

/// The changes that a gate may make to its own inputs.
#[derive(Default)]
pub struct AllowedChanges {
    /// These files may be rewritten, provided that their final content is unchanged.
    pub outputs: Globs,
    /// Allows a new `Cargo.lock`: cargo creates one if it is missing, and then builds from it.
    pub new_lock_file: bool,
}

impl AllowedChanges {
    fn allows_creation(&self, path: &[u8]) -> bool {
        self.new_lock_file && path::file_name(path) == b"Cargo.lock"
    }
}

impl Files {
    /// Starts watching every directory that contains, or could come to contain, a file that
    /// `selection` covers.
    pub fn start_change_detector(&self, selection: &Selection) -> Result<ChangeDetector> {
        let paths = self.list_candidate_directories(selection)?;
        let mut event_log = lock(&self.event_log);
        let directories = paths.into_iter().map(|path| {
            let absolute_path = join_path(self.root(), &path);
            WatchedDirectory {
                path,
                initial_stat: FileStat::from_path_following_links(&absolute_path),
                watch: event_log.add_watch(&absolute_path),
            }
        });
        Ok(ChangeDetector {
            directories: directories.collect(),
            first_event_index: event_log.read_events().len(),
        })
    }

    /// Checks that no file of `before` was modified since `detector` started. Call
    /// [`Files::invalidate`] first.
    ///
    /// The inner result is the current state of the selection if nothing was modified, and
    /// otherwise one modified path. The outer error is an I/O error.
    pub fn check_unchanged(
        &self,
        before: &Selection,
        detector: &ChangeDetector,
        allowed: &AllowedChanges,
    ) -> Result<Result<Selection, TreePath>> {
        let after = before.reselect()?;
        let (old_stats, mut new_stats) = (before.list_stats(), after.list_stats());
        let is_old = |path: &[u8]| old_stats.binary_search_by_key(&path, |(path, _)| path).is_ok();
        let allowed_new_paths: Vec<_> = new_stats
            .extract_if(.., |(path, _)| allowed.allows_creation(path) && !is_old(path))
            .map(|(path, _)| path)
            .collect();
        if let Some(path) = find_stat_difference(&old_stats, &new_stats, &allowed.outputs) {
            return Ok(Err(path.into()));
        }
        // Any remaining difference is a rewritten output, so compare the contents.
        if old_stats != new_stats {
            let (old_entries, mut new_entries) = (before.read_entries()?, after.read_entries()?);
            new_entries.retain(|entry| !allowed_new_paths.contains(&&entry.path.0[..]));
            if let Some((old, _)) =
                old_entries.into_iter().zip(new_entries).find(|(old, new)| old != new)
            {
                return Ok(Err(old.path));
            }
        }
        Ok(
            match self.find_transient_change(before, detector, &allowed.outputs, &allowed_new_paths)
            {
                Some(path) => Err(if path.is_empty() { ".".into() } else { TreePath(path) }),
                None => Ok(after),
            },
        )
    }

    /// Without a detector: returns a file of `selection`, or a directory that could contain one, that
    /// has changed since `time`, a result of `start_interval`.
    pub fn find_change_since(&self, selection: &Selection, time: i64) -> Result<Option<TreePath>> {
        let directories = self.list_candidate_directories(selection)?;
        let directory_stats = directories.iter().map(|directory| {
            (
                &directory[..],
                FileStat::from_path_following_links(&join_path(self.root(), directory)),
            )
        });
        let mut stats = selection.list_stats().into_iter().chain(directory_stats);
        let changed = stats.find(|(_, stat)| stat.has_changed_since(time));
        Ok(changed.map(|(path, _)| if path.is_empty() { ".".into() } else { path.into() }))
    }

    /// Returns a path that was created, removed or renamed since `detector` started and that
    /// affects `selection`, apart from `outputs` and `allowed_new_paths`. Without inotify events,
    /// returns the modified directory.
    fn find_transient_change(
        &self,
        selection: &Selection,
        detector: &ChangeDetector,
        outputs: &Globs,
        allowed_new_paths: &[&[u8]],
    ) -> Option<Vec<u8>> {
        let events = lock(&self.event_log).read_events()[detector.first_event_index..].to_vec();
        let has_overflow = events.iter().any(|event| matches!(event, FsEvent::Overflow));
        // Symlinks can give one directory, and so one watch, several paths.
        let mut paths_by_watch: HashMap<WatchId, Vec<&[u8]>> = HashMap::new();
        for WatchedDirectory { path, initial_stat, watch } in &detector.directories {
            match watch.filter(|_| !has_overflow) {
                Some(watch) => paths_by_watch.entry(watch).or_default().push(path),
                None if FileStat::from_path_following_links(&join_path(self.root(), path))
                    == *initial_stat => {}
                None if outputs.covers_path(&path::join(path, b"*")) => {}
                None => return Some(path.clone()),
            }
        }
        // Paths that count as a change unless git ignores them.
        let mut candidates = BTreeSet::new();
        for event in events {
            let (watch, name, is_directory) = match event {
                FsEvent::Entry { watch, name, is_directory } => (watch, Some(name), is_directory),
                FsEvent::Directory(watch) => (watch, None, true),
                FsEvent::Overflow => continue,
            };
            for directory in paths_by_watch.get(&watch).into_iter().flatten() {
                let path = name
                    .as_ref()
                    .map_or_else(|| directory.to_vec(), |name| path::join(directory, name));
                let is_relevant_to = |globs: &Globs| {
                    if is_directory {
                        globs.may_match_under(&path)
                    } else {
                        globs.covers_path(&path)
                    }
                };
                let is_output = outputs.covers_path(&path)
                    || (is_directory && outputs.covers_path(&path::join(&path, b"*")));
                let is_cargo_temp_directory = is_directory
                    && path::is_temporary_target_directory(&path)
                    && !join_path(self.root(), &path).exists()
                    && !selection
                        .view
                        .as_ref()
                        .is_some_and(|view| view.snapshot.contains_path(&path));
                if is_output
                    || is_cargo_temp_directory
                    || allowed_new_paths.contains(&&path[..])
                    || path::file_name(&path) == b".git"
                {
                    continue;
                }
                if is_relevant_to(&selection.disk_rules) {
                    return Some(path);
                }
                if is_relevant_to(&selection.listed_rules) {
                    candidates.insert((path, is_directory));
                }
            }
        }
        // An ignored path can still be tracked or contain tracked files, and replacing it would
        // hide an edit to them.
        let snapshot = &selection.view.as_ref()?.snapshot;
        let ignored = self.filter_ignored(selection, candidates.iter().cloned().collect());
        candidates
            .into_iter()
            .map(|(path, _)| path)
            .find(|path| !ignored.contains(path) || snapshot.contains_path(path))
    }
}

/// Returns the first path that is in only one of two sorted lists, or whose `stat` data differs and
/// that `outputs` does not cover.
fn find_stat_difference<'a>(
    old_stats: &[(&'a [u8], FileStat)],
    new_stats: &[(&'a [u8], FileStat)],
    outputs: &Globs,
) -> Option<&'a [u8]> {
    for index in 0..old_stats.len().max(new_stats.len()) {
        match (old_stats.get(index), new_stats.get(index)) {
            (Some(old), Some(new))
                if old == new || (old.0 == new.0 && outputs.covers_path(old.0)) => {}
            (old, new) => return old.into_iter().chain(new).map(|(path, _)| *path).min(),
        }
    }
    None
}
