//! [`Selection`]: the files that a list of globs covers at one point in time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;

use super::index::{Index, View};
use super::parallel;
use super::paths::entry::{self, FileEntry, FileKind};
use super::paths::file_stat::FileStat;
use super::paths::globs::{GlobRule, Globs};
use super::paths::path::{self, TreePath};
use super::stat::join_path;
use super::walk::Walk;
use crate::digest::{Digest, Hasher};
use crate::git;

/// Which files a wildcard can match.
#[derive(Clone, Copy, PartialEq)]
pub enum SelectionSource {
    /// As for `inputs`: the files that git does not ignore, unless the pattern starts in an ignored
    /// directory.
    Tree,
    /// All files on disk, whether or not git ignores them.
    Disk,
}

/// Maps each changed path to its current `stat` data, which is [`FileStat::MISSING`] for a removed
/// file.
pub type Changes = BTreeMap<TreePath, FileStat>;

/// The files that some globs cover, with their `stat` data at the time of selection. Contents are
/// read on demand.
pub struct Selection {
    index: Arc<Index>,
    pub(super) globs: Globs,
    source: SelectionSource,
    /// The rules of `globs` that are matched against the snapshot in `view`.
    pub(super) listed_rules: Globs,
    /// The other rules of `globs`, which are matched by walking the disk.
    pub(super) disk_rules: Globs,
    /// `None` if no rule needs git's listing.
    pub(super) view: Option<Arc<View>>,
    /// The matches of `disk_rules`, and those of `listed_rules` that are reached through a symlink.
    /// Sorted by path.
    pub(super) walk: Walk,
    /// All `stat` data was taken no later than this.
    scanned_at: Instant,
    /// The rules that added nothing to `walk`. Those with the source `Tree` may still match in the
    /// snapshot.
    rules_without_walk_match: Vec<(GlobRule, SelectionSource)>,
}

impl Selection {
    pub(super) fn new(
        index: &Arc<Index>,
        globs: &Globs,
        source: SelectionSource,
    ) -> Result<Selection> {
        let (mut listed_rules, mut disk_rules) = (Globs::default(), Globs::default());
        let (mut view, mut walk, mut rules_without_walk_match) =
            (None, Walk::default(), Vec::new());
        for rule in &globs.0 {
            let base = rule.glob.base();
            let may_use_listing = source == SelectionSource::Tree
                && !rule.glob.is_literal()
                && !path::is_outside(base);
            if may_use_listing && view.is_none() {
                view = Some(index.get_view()?);
            }
            let (has_walk_match, rule_source) = match view
                .as_ref()
                .filter(|view| may_use_listing && is_covered_by_listing(index, view, base))
            {
                Some(view) => {
                    listed_rules.0.push(rule.clone());
                    (
                        walk.add_symlink_matches(&index.root, rule, &view.snapshot)?,
                        SelectionSource::Tree,
                    )
                }
                None => {
                    disk_rules.0.push(rule.clone());
                    (walk.add_matches(&index.root, rule, base)?, SelectionSource::Disk)
                }
            };
            if !has_walk_match {
                rules_without_walk_match.push((rule.clone(), rule_source));
            }
        }
        walk.files.sort_by(|a, b| a.0.cmp(&b.0));
        walk.files.dedup_by(|a, b| a.0 == b.0);
        Ok(Selection {
            index: index.clone(),
            globs: globs.clone(),
            source,
            listed_rules,
            disk_rules,
            view,
            walk,
            scanned_at: Instant::now(),
            rules_without_walk_match,
        })
    }

    /// Selects the same globs again. Call `Files::invalidate` first to observe changes to listed
    /// files.
    pub fn reselect(&self) -> Result<Selection> {
        Selection::new(&self.index, &self.globs, self.source)
    }

    /// Returns `(pattern, is_literal)` for each including pattern that covers no file.
    pub fn find_unmatched_patterns(&self) -> Vec<(TreePath, bool)> {
        let is_unmatched =
            |(rule, source): &&(GlobRule, SelectionSource)| match (&self.view, source) {
                (Some(view), SelectionSource::Tree) => !self.has_listed_match(view, rule),
                _ => true,
            };
        self.rules_without_walk_match
            .iter()
            .filter(is_unmatched)
            .map(|(rule, _)| (rule.glob.to_pattern(), rule.glob.is_literal()))
            .collect()
    }

    /// Whether `rule` covers an existing file of the snapshot. Only a positive result is memoized.
    fn has_listed_match(&self, view: &View, rule: &GlobRule) -> bool {
        let rule_digest = Globs(vec![rule.clone()]).compute_digest();
        let query =
            Hasher::default().add_field("matches").add_field(rule_digest.as_bytes()).finish();
        if view.get_result(query, |path| rule.covers_path(path)).is_some() {
            return true;
        }
        let snapshot = &view.snapshot;
        let has_match =
            snapshot.files[snapshot.find_range_under(rule.glob.base())].iter().any(|file| {
                file.stat.kind != FileKind::Missing && rule.covers_path(snapshot.get_path(file))
            });
        if has_match {
            self.index.store_result(view, query, query);
        }
        has_match
    }

    /// Whether the globs cover `path`, which need not exist.
    pub fn covers_path(&self, path: &[u8]) -> bool {
        self.globs.covers_path(path)
    }

    pub fn has_patterns(&self) -> bool {
        !self.globs.0.is_empty()
    }

    /// Whether any pattern is matched by walking the disk, and so can cover files that git does not
    /// list.
    pub fn has_disk_rules(&self) -> bool {
        !self.disk_rules.0.is_empty()
    }

    /// Returns the paths that were created, removed or modified since selection. Call
    /// `Files::invalidate` first.
    pub fn find_changes(&self) -> Result<Changes> {
        Ok(diff_stats(&self.list_stats(), &self.reselect()?.list_stats()))
    }

    /// Like [`Selection::find_changes`], but only for the patterns that are matched by walking the
    /// disk.
    pub fn find_changes_on_disk(&self) -> Result<Changes> {
        let walked = self.walk.files.iter().map(|(path, stat)| (&path[..], *stat));
        let old_stats: Vec<_> = walked
            .filter(|(path, _)| {
                self.disk_rules.covers_path(path.strip_suffix(b"/").unwrap_or(path))
            })
            .collect();
        let current = Selection::new(&self.index, &self.disk_rules, SelectionSource::Disk)?;
        Ok(diff_stats(&old_stats, &current.list_stats()))
    }

    /// Sleeps until any further write to a selected file is certain to change its ctime.
    /// Returns the latest ctime among the files, or 0 if there are none.
    pub fn wait_for_clock_tick(&self) -> i64 {
        let newest =
            self.list_stats().into_iter().map(|(_, stat)| stat).max_by_key(|stat| stat.ctime);
        newest
            .inspect(|stat| stat.wait_for_clock_tick(self.scanned_at))
            .map_or(0, |stat| stat.ctime)
    }

    /// Returns the sorted indices of the existing files in the snapshot that `listed_rules` cover.
    fn find_listed_indices(&self, view: &View) -> Vec<usize> {
        let (snapshot, mut file_indices) = (&view.snapshot, Vec::new());
        for rule in &self.listed_rules.0 {
            file_indices.extend(snapshot.find_range_under(rule.glob.base()).filter(
                |&file_index| {
                    let file = &snapshot.files[file_index];
                    file.stat.kind != FileKind::Missing && rule.covers_path(snapshot.get_path(file))
                },
            ));
        }
        file_indices.sort();
        file_indices.dedup();
        file_indices
    }

    /// Returns every selected path with its `stat` data, sorted by path, without any I/O.
    /// A path with a trailing slash denotes the target of the symlink at that path.
    pub fn list_stats(&self) -> Vec<(&[u8], FileStat)> {
        let mut stats: Vec<_> =
            self.walk.files.iter().map(|(path, stat)| (&path[..], *stat)).collect();
        if let Some(view) = &self.view {
            let files = self
                .find_listed_indices(view)
                .into_iter()
                .map(|file_index| &view.snapshot.files[file_index]);
            stats.extend(files.map(|file| (view.snapshot.get_path(file), file.stat)));
        }
        stats.sort_by_key(|(path, _)| *path);
        stats.dedup_by_key(|(path, _)| *path);
        stats
    }

    /// Returns a digest of the path, kind and content of every selected file.
    ///
    /// The part for listed files is memoized, so the patterns are matched only against the paths
    /// that have changed.
    pub fn compute_digest(&self) -> Result<Digest> {
        let mut hasher = Hasher::default();
        if let Some(view) = self.view.as_ref().filter(|_| !self.listed_rules.0.is_empty()) {
            let query = self.listed_rules.compute_digest();
            let listed_digest =
                match view.get_result(query, |path| self.listed_rules.covers_path(path)) {
                    Some(digest) => digest,
                    None => {
                        let mut buffer = Vec::new();
                        self.visit_listed_files(view, &mut |path, kind, digest| {
                            entry::encode_entry(&mut buffer, path, kind, digest)
                        })?;
                        let digest = blake3::hash(&buffer);
                        self.index.store_result(view, query, digest);
                        digest
                    }
                };
            hasher.add_field(listed_digest.as_bytes());
        }
        Ok(hasher.add_field(entry::hash_entries(&self.read_walked_entries()?).as_bytes()).finish())
    }

    /// Returns every selected file with its digest, sorted by path.
    pub fn read_entries(&self) -> Result<Vec<FileEntry>> {
        let mut entries = self.read_walked_entries()?;
        if let Some(view) = &self.view {
            self.visit_listed_files(view, &mut |path, kind, digest| {
                entries.push(FileEntry { path: path.into(), kind, digest })
            })?;
        }
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        entries.dedup_by(|a, b| a.path == b.path);
        Ok(entries)
    }

    /// Calls `visit_file` with the path, kind and digest of each file that `listed_rules` cover, in
    /// path order.
    fn visit_listed_files(
        &self,
        view: &View,
        visit_file: &mut dyn FnMut(&[u8], FileKind, Digest),
    ) -> Result<()> {
        let (snapshot, file_indices) = (&view.snapshot, self.find_listed_indices(view));
        self.index.prefetch_digests(snapshot, &file_indices);
        for file_index in file_indices {
            let file = &snapshot.files[file_index];
            visit_file(
                snapshot.get_path(file),
                file.stat.kind,
                self.index.hash_listed(snapshot, file_index)?,
            );
        }
        Ok(())
    }

    fn read_walked_entries(&self) -> Result<Vec<FileEntry>> {
        let mut slots: Vec<_> = self.walk.files.iter().map(|file| (file, None)).collect();
        parallel::for_each_batch(&mut slots, 32, |batch| {
            for ((path, stat), entry) in batch {
                let digest = self.index.hash_unlisted(path, *stat, self.scanned_at);
                *entry = Some(digest.map(|digest| FileEntry {
                    path: path[..].into(),
                    kind: stat.kind,
                    digest,
                }));
            }
        });
        slots.into_iter().filter_map(|(_, entry)| entry).collect()
    }
}

/// Compares two lists that are sorted by path. A change to a symlink's target is reported under the
/// symlink's path.
fn diff_stats(old_stats: &[(&[u8], FileStat)], new_stats: &[(&[u8], FileStat)]) -> Changes {
    if old_stats == new_stats {
        return Changes::new();
    }
    let find_stat = |stats: &[(&[u8], FileStat)], path: &[u8]| {
        stats
            .binary_search_by_key(&path, |(path, _)| path)
            .map_or(FileStat::MISSING, |index| stats[index].1)
    };
    let paths = old_stats.iter().chain(new_stats).map(|(path, _)| *path);
    paths
        .filter(|path| find_stat(old_stats, path) != find_stat(new_stats, path))
        .map(|path| (path.strip_suffix(b"/").unwrap_or(path).into(), find_stat(new_stats, path)))
        .collect()
}

/// Whether wildcards under `directory` can be matched against the snapshot. They cannot if it has
/// no file there, or if git would ignore a new file there.
fn is_covered_by_listing(index: &Index, view: &View, directory: &[u8]) -> bool {
    const NOT_IGNORED: Digest = Digest::from_bytes([1; 32]);
    const IGNORED: Digest = Digest::from_bytes([0; 32]);
    if directory.is_empty() {
        return true;
    }
    if view.snapshot.find_range_under(directory).is_empty() {
        return false;
    }
    if !view.snapshot.origin.is_from_git {
        return true;
    }
    // An ignored directory can contain a tracked `.gitkeep`, so query git. The result is memoized
    // until one of the files with ignore rules changes.
    let mut hasher = Hasher::default();
    hasher.add_field("ignored").add_field(directory);
    for ignore_file in git::list_ignore_files(&join_path(&index.root, directory)) {
        let stat = FileStat::from_path_following_links(&ignore_file);
        hasher.add_field(stat.ctime.to_le_bytes()).add_field(stat.size.to_le_bytes());
    }
    let query = hasher.finish();
    let result = view.get_result(query, |_| false).unwrap_or_else(|| {
        let ignored =
            git::find_ignored_paths(&index.root, &[path::join(directory, b"gatework-probe")]);
        let result =
            if ignored.is_ok_and(|paths| paths.is_empty()) { NOT_IGNORED } else { IGNORED };
        index.store_result(view, query, result);
        result
    });
    result == NOT_IGNORED
}
