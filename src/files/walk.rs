//! Matches glob rules by walking directories on disk, regardless of git's ignore rules.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::listing::{is_build_directory, list_directory};
use super::paths::entry::FileKind;
use super::paths::file_stat::FileStat;
use super::paths::globs::GlobRule;
use super::paths::path;
use super::snapshot::Snapshot;
use super::stat::join_path;
use super::state_dir::RELATIVE_STATE_DIR;

/// Bounds the walk, so that a symlink to `/` fails instead of scanning the whole file system.
const MAX_VISITED_PATHS: usize = 2_000_000;

/// The accumulated matches of several rules. Paths are relative to the root, unless the pattern is
/// absolute.
#[derive(Default)]
pub struct Walk {
    /// A symlink is listed together with its target: a directory's files as `link/name`, and a file
    /// as `link/`.
    pub files: Vec<(Vec<u8>, FileStat)>,
    /// The directories that were read.
    pub directories: Vec<Vec<u8>>,
    /// The canonical paths of the directories that were reached through a symlink.
    symlink_targets: HashSet<PathBuf>,
    visited_count: usize,
}

impl Walk {
    /// Adds the files that `rule` covers through the symlinks in `snapshot`, which git does not
    /// follow. Returns whether it added any.
    pub fn add_symlink_matches(
        &mut self,
        root: &Path,
        rule: &GlobRule,
        snapshot: &Snapshot,
    ) -> Result<bool> {
        let index_range = snapshot.find_range_under(rule.glob.base());
        let mut has_match = false;
        for &file_index in
            snapshot.symlink_indices.iter().filter(|index| index_range.contains(index))
        {
            let symlink = snapshot.get_path(&snapshot.files[file_index]);
            if rule.covers_path(symlink) || rule.may_match_under(symlink) {
                has_match |= self.add_matches(root, rule, symlink)?;
            }
        }
        Ok(has_match)
    }

    /// Adds the files at and under `start` that `rule` covers. Returns whether it added any.
    pub fn add_matches(&mut self, root: &Path, rule: &GlobRule, start: &[u8]) -> Result<bool> {
        let initial_count = self.files.len();
        let mut pending = vec![(start.to_vec(), false)];
        while let Some((path, mut is_via_symlink)) = pending.pop() {
            self.visited_count += 1;
            ensure!(
                self.visited_count <= MAX_VISITED_PATHS,
                "matching {} visits more than {MAX_VISITED_PATHS} files",
                rule.glob.to_pattern()
            );
            let absolute_path = join_path(root, &path);
            let (is_covered, mut stat) =
                (rule.covers_path(&path), FileStat::from_path(&absolute_path));
            if stat.kind == FileKind::Symlink {
                self.files.extend(is_covered.then(|| (path.clone(), stat)));
                stat = FileStat::from_path_following_links(&absolute_path);
                if stat.kind != FileKind::Directory {
                    self.files.extend(is_covered.then(|| (path::join(&path, b""), stat)));
                    continue;
                }
                // Symlinks can form a cycle, so a nested symlink is not followed to a directory
                // that was visited.
                let is_new_target =
                    self.symlink_targets.insert(absolute_path.canonicalize().unwrap_or_default());
                if !is_new_target && is_via_symlink {
                    continue;
                }
                is_via_symlink = true;
            } else if stat.kind == FileKind::Directory {
                // Git's ignore rules do not apply outside the tree, so skip other projects' build
                // directories here.
                let is_external = (is_via_symlink || path::is_outside(&path)) && path != start;
                if absolute_path.ends_with(RELATIVE_STATE_DIR)
                    || (is_external && is_build_directory(&absolute_path))
                {
                    continue;
                }
                // A directory that is named literally counts as a match even if it is empty.
                if is_covered && rule.glob.is_literal() && path == start {
                    self.files.push((
                        path.clone(),
                        FileStat { kind: FileKind::Directory, ..FileStat::MISSING },
                    ));
                }
            } else {
                self.files
                    .extend((is_covered && stat.kind != FileKind::Missing).then_some((path, stat)));
                continue;
            }
            if rule.may_match_under(&path) {
                let mut children: Vec<_> = list_directory(&absolute_path)?
                    .iter()
                    .map(|(name, _)| path::join(&path, name))
                    .collect();
                children.retain(|child| rule.covers_path(child) || rule.may_match_under(child));
                children.sort();
                pending.extend(children.into_iter().map(|child| (child, is_via_symlink)));
                self.directories.push(path);
            }
        }
        Ok(self.files.len() > initial_count)
    }
}
