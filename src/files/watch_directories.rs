//! Finds the directories that must be watched to observe every change to a selection.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;

use super::listing::{is_build_directory, list_directory};
use super::paths::file_stat::FileStat;
use super::paths::path;
use super::selection::Selection;
use super::stat::join_path;
use super::working_tree::Files;
use crate::git;
use crate::sync::lock;

impl Files {
    /// Returns the directories in which a file that `selection` covers can be created, removed or
    /// written.
    pub fn list_watch_directories(&self, selection: &Selection) -> Result<Vec<PathBuf>> {
        let parents =
            selection.walk.files.iter().filter_map(|(file, _)| path::ancestors(file).next_back());
        let mut directories = self.list_candidate_directories(selection)?;
        directories.extend(parents.map(<[u8]>::to_vec));
        Ok(directories.iter().map(|directory| join_path(self.root(), directory)).collect())
    }

    /// Returns the directories in which a new, removed or renamed entry can change what `selection`
    /// covers.
    pub(super) fn list_candidate_directories(
        &self,
        selection: &Selection,
    ) -> Result<BTreeSet<Vec<u8>>> {
        let root = self.root();
        let mut directories: BTreeSet<Vec<u8>> =
            selection.walk.directories.iter().cloned().collect();
        directories.extend(self.list_unignored_directories(selection)?);
        for base in selection.globs.0.iter().map(|rule| rule.glob.base()) {
            // An ancestor of `base` can be replaced, and a missing `base` can be created.
            let ancestors = path::ancestors(base).filter(|_| !path::is_outside(base));
            directories.extend(ancestors.map(<[u8]>::to_vec));
            if !join_path(root, base).exists() {
                let nearest_existing =
                    path::ancestors(base).rfind(|directory| join_path(root, directory).exists());
                directories.insert(nearest_existing.unwrap_or_default().to_vec());
            }
        }
        Ok(directories)
    }

    /// Returns the directories under which `selection.listed_rules` may match, including the empty
    /// ones, which git's listing omits. The search is breadth-first, so that git is queried once
    /// per level.
    fn list_unignored_directories(&self, selection: &Selection) -> Result<BTreeSet<Vec<u8>>> {
        let Some(view) = &selection.view else { return Ok(BTreeSet::new()) };
        let (root, mut cache) = (self.root(), lock(&self.subdirectories));
        let mut level: Vec<_> =
            selection.listed_rules.0.iter().map(|rule| rule.glob.base().to_vec()).collect();
        let mut visited = BTreeSet::new();
        while !level.is_empty() {
            level.retain(|directory| {
                selection.listed_rules.may_match_under(directory)
                    && visited.insert(directory.clone())
            });
            // A subdirectory that contains a listed file is known not to be ignored.
            let (mut cache_updates, mut possibly_ignored) = (Vec::new(), Vec::new());
            for directory in &level {
                let absolute_path = join_path(root, directory);
                let stat = FileStat::from_path_following_links(&absolute_path);
                if cache.get(directory).is_some_and(|(cached_stat, _)| *cached_stat == stat) {
                    continue;
                }
                let subdirectories: Vec<_> = list_directory(&absolute_path)?
                    .into_iter()
                    .filter(|(_, is_directory)| *is_directory)
                    .map(|(name, _)| path::join(directory, &name))
                    .collect();
                let unlisted = subdirectories
                    .iter()
                    .filter(|child| view.snapshot.find_range_under(child).is_empty());
                possibly_ignored.extend(unlisted.map(|child| (child.clone(), true)));
                cache_updates.push((directory.clone(), stat, subdirectories));
            }
            let ignored = self.filter_ignored(selection, possibly_ignored);
            for (directory, stat, mut subdirectories) in cache_updates {
                subdirectories.retain(|child| !ignored.contains(child));
                cache.insert(directory, (stat, subdirectories));
            }
            level = level
                .iter()
                .filter_map(|directory| cache.get(directory))
                .flat_map(|(_, subdirectories)| subdirectories.clone())
                .collect();
        }
        Ok(visited)
    }

    /// Returns those of `entries`, given as `(path, is_directory)`, that a listing of the tree
    /// would omit.
    pub(super) fn filter_ignored(
        &self,
        selection: &Selection,
        entries: Vec<(Vec<u8>, bool)>,
    ) -> BTreeSet<Vec<u8>> {
        let root = self.root();
        if !selection.view.as_ref().is_some_and(|view| view.snapshot.origin.is_from_git) {
            return entries
                .into_iter()
                .filter(|(path, is_directory)| {
                    *is_directory && is_build_directory(&join_path(root, path))
                })
                .map(|(path, _)| path)
                .collect();
        }
        // Querying a file inside a directory also detects a directory whose own `.gitignore` is
        // `*`.
        let to_query_path = |(path, is_directory): &(Vec<u8>, bool)| match is_directory {
            true => path::join(path, b".gitignore"),
            false => path.clone(),
        };
        let query_paths: Vec<_> = entries.iter().map(to_query_path).collect();
        let ignored = git::find_ignored_paths(root, &query_paths).unwrap_or_default();
        let is_cargo_target = |path: &[u8]| path == b"target" && git::has_cargo_target(root);
        entries
            .into_iter()
            .filter(|entry| ignored.contains(&to_query_path(entry)) || is_cargo_target(&entry.0))
            .map(|(path, _)| path)
            .collect()
    }
}
