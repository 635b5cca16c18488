//! Manifests: lists of all files of a working tree, from which a scratch checkout or a remote host
//! reproduces it.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::paths::entry::{self, FileEntry, FileKind};
use super::paths::file_stat::FileStat;
use super::paths::globs::Globs;
use super::paths::path::{self, TreePath};
use super::selection::SelectionSource;
use super::stat::join_path;
use super::working_tree::Files;
use crate::digest::{Digest, Hasher};
use crate::git::{self, Repository};

/// The files of a tree from its top level down, and the location of the workspace root in it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// The path of the root relative to the top level. Empty if they are the same directory.
    pub prefix: TreePath,
    /// Regular files and symlinks, with paths relative to the top level, sorted by path.
    pub entries: Vec<FileEntry>,
}

impl Manifest {
    pub fn compute_digest(&self) -> Digest {
        Hasher::default()
            .add_field(&self.prefix.0)
            .add_field(entry::hash_entries(&self.entries).as_bytes())
            .finish()
    }
}

impl Files {
    /// Lists all files that git does not ignore, plus those on disk that `extra_patterns` cover
    /// (`carry`, `outputs`).
    pub fn build_manifest(&self, extra_patterns: &[String]) -> Result<Manifest> {
        // Fail if git refuses to open the repository. The fallback listing would include ignored
        // files, such as secrets.
        Repository::discover(self.root())?;
        let Manifest { prefix, mut entries } = self.build_listed_manifest()?;
        let extra_entries = self.list_entries_to_copy(&prefix, extra_patterns)?;
        // An extra entry replaces a listed one that has its path, or that is a symlink where it
        // needs a directory.
        let extra_directories: HashSet<_> =
            extra_entries.iter().flat_map(|entry| path::ancestors(&entry.path.0)).collect();
        entries.retain(|entry| !extra_directories.contains(&entry.path.0[..]));
        entries.splice(0..0, extra_entries.iter().cloned());
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        entries.dedup_by(|a, b| a.path == b.path);
        Ok(Manifest { prefix, entries })
    }

    /// Returns a hexadecimal digest of the whole working tree, for reports. Identical clones have
    /// the same digest.
    pub fn compute_tree_digest(&self) -> Result<String> {
        Ok(self.build_listed_manifest()?.compute_digest().to_string())
    }

    /// Lists all files under the top level that git does not ignore.
    fn build_listed_manifest(&self) -> Result<Manifest> {
        let top_level = self.find_top_level()?;
        let prefix = TreePath(path::make_relative(
            self.root().as_os_str().as_bytes(),
            top_level.as_os_str().as_bytes(),
        ));
        let top_level_files = (!prefix.0.is_empty()).then(|| self.for_top_level(&top_level));
        let index = &top_level_files.as_ref().unwrap_or(self).index;
        let snapshot = &index.get_view()?.snapshot;
        let mut file_indices: Vec<_> = (0..snapshot.files.len()).collect();
        file_indices.retain(|&file_index| snapshot.files[file_index].stat.kind.has_content());
        index.prefetch_digests(snapshot, &file_indices);
        let mut entries = Vec::with_capacity(file_indices.len());
        for file_index in file_indices {
            let (file, digest) =
                (&snapshot.files[file_index], index.hash_listed(snapshot, file_index)?);
            entries.push(FileEntry {
                path: snapshot.get_path(file).into(),
                kind: file.stat.kind,
                digest,
            });
        }
        // Creating the state directory here would add files that git does not ignore yet.
        if self.index.get_state_path("").is_some_and(|directory| directory.is_dir()) {
            top_level_files.iter().for_each(Files::save_index);
        }
        // Git still lists the tracked files of a directory that was replaced by a symlink.
        remove_entries_under_symlinks(&mut entries);
        Ok(Manifest { prefix, entries })
    }

    /// Returns the sorted entries that `patterns` cover on disk, with `prefix` prepended to each
    /// path.
    ///
    /// A symlink is dereferenced if its target is absolute or outside the tree, because a copy of
    /// it would point to the user's own files, and also if it is the base of a pattern. Other
    /// symlinks, and dangling ones, are kept.
    pub fn list_entries_to_copy(
        &self,
        prefix: &TreePath,
        patterns: &[String],
    ) -> Result<Vec<FileEntry>> {
        let globs = Globs::new(patterns);
        let selection = self.select(&globs, SelectionSource::Disk)?;
        let (mut entries, mut kept_symlinks, scanned_at) =
            (Vec::new(), HashSet::new(), Instant::now());
        for (selected_path, stat) in selection.list_stats() {
            let relative_path = selected_path.strip_suffix(b"/").unwrap_or(selected_path);
            if kept_symlinks.contains(relative_path)
                || path::ancestors(relative_path).any(|directory| kept_symlinks.contains(directory))
            {
                continue;
            }
            let path = TreePath(path::normalize(&path::join(&prefix.0, relative_path)));
            ensure!(
                path.is_confined() && !relative_path.starts_with(b"/"),
                "{} is outside the repository, so it cannot be copied",
                TreePath::from(relative_path)
            );
            if stat.kind == FileKind::Symlink {
                let absolute_path = join_path(self.root(), relative_path);
                let target = std::fs::read_link(&absolute_path)?.into_os_string().into_vec();
                let resolved_target = path::normalize(&[&path.0, &b"/../"[..], &target].concat());
                let is_pattern_base = globs.0.iter().any(|rule| rule.glob.base() == relative_path);
                if absolute_path.exists()
                    && (target.starts_with(b"/")
                        || path::is_outside(&resolved_target)
                        || is_pattern_base)
                {
                    // The selection lists the target's content next, under the symlink's path.
                    continue;
                }
                kept_symlinks.insert(relative_path);
            }
            if stat.kind.has_content() {
                let digest = self.index.hash_unlisted(selected_path, stat, scanned_at)?;
                entries.push(FileEntry { path, kind: stat.kind, digest });
            }
        }
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(entries)
    }

    /// Calls [`open_content`] for an `entry` of `manifest`, which must have been built from this
    /// tree.
    pub fn open_entry(
        &self,
        manifest: &Manifest,
        entry: &FileEntry,
    ) -> Result<(u64, Box<dyn Read + Send>)> {
        let depth = join_path(Path::new(""), &manifest.prefix.0).components().count();
        let top_level = self.root().ancestors().nth(depth).with_context(|| {
            format!(
                "the manifest prefix {} does not match the root {}",
                manifest.prefix,
                self.root().display()
            )
        })?;
        open_content(&join_path(top_level, &entry.path.0), entry.kind)
            .with_context(|| format!("cannot read {}", entry.path))
    }

    /// Returns git's top level, or the root if it is outside any repository or git lists no file in
    /// it.
    pub fn find_top_level(&self) -> Result<PathBuf> {
        match git::find_top_level(self.root()) {
            Some(top_level)
                if top_level == self.root()
                    || self.index.get_view()?.snapshot.origin.is_from_git =>
            {
                Ok(top_level.to_owned())
            }
            _ => Ok(self.root().to_owned()),
        }
    }
}

/// Returns the length of the content at `path` and a reader limited to that length.
/// If `kind` is `Symlink`, the content is the target path.
pub fn open_content(path: &Path, kind: FileKind) -> io::Result<(u64, Box<dyn Read + Send>)> {
    if kind == FileKind::Symlink {
        let target = std::fs::read_link(path)?.into_os_string().into_vec();
        return Ok((target.len() as u64, Box::new(Cursor::new(target))));
    }
    let size = FileStat::from_path_following_links(path).size;
    Ok((size, Box::new(File::open(path)?.take(size))))
}

fn remove_entries_under_symlinks(entries: &mut Vec<FileEntry>) {
    let symlinks = entries.iter().filter(|entry| entry.kind == FileKind::Symlink);
    let symlinks: HashSet<_> = symlinks.map(|entry| entry.path.0.clone()).collect();
    if !symlinks.is_empty() {
        entries.retain(|entry| {
            !path::ancestors(&entry.path.0).any(|directory| symlinks.contains(directory))
        });
    }
}
