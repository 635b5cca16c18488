//! Detects the changes that a test run makes to its checkout, so that they cannot affect the
//! verdict of a later run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::files::{FileStat, is_build_directory, join_path, list_directory, remove_tree};

/// Every path under one directory, including those that git ignores. A directory maps to `None`.
pub struct TreeSnapshot(BTreeMap<PathBuf, Option<FileStat>>);

impl TreeSnapshot {
    /// Scans `root` without following symbolic links. Skips cargo's build directories and
    /// `excluded_directories`.
    pub fn scan_tree(root: &Path, excluded_directories: &[PathBuf]) -> Result<Self> {
        let (mut entries, mut pending_directories) = (BTreeMap::new(), vec![root.to_owned()]);
        while let Some(directory) = pending_directories.pop() {
            for (name, is_directory) in list_directory(&directory)? {
                let path = join_path(&directory, &name);
                if !is_directory {
                    entries.insert(path.clone(), Some(FileStat::from_path(&path)));
                } else if !is_build_directory(&path) && !excluded_directories.contains(&path) {
                    entries.insert(path.clone(), None);
                    pending_directories.push(path);
                }
            }
        }
        Ok(TreeSnapshot(entries))
    }

    pub fn iter_files(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().filter(|(_, stat)| stat.is_some()).map(|(path, _)| path.as_path())
    }

    /// Removes the files and directories that are not in `earlier`. Returns true if the tree then
    /// equals `earlier`: every removal succeeded, and no other path was modified or deleted.
    pub fn remove_new_files(&self, earlier: &TreeSnapshot) -> bool {
        let mut is_restored = earlier.0.iter().all(|(path, stat)| self.0.get(path) == Some(stat));
        for (path, stat) in self.0.iter().filter(|(path, _)| !earlier.0.contains_key(*path)) {
            match stat {
                Some(_) => drop(std::fs::remove_file(path)),
                None => remove_tree(path),
            }
            is_restored &= path.symlink_metadata().is_err();
        }
        is_restored
    }
}
