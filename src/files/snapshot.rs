//! [`Snapshot`]: the files that git does not ignore, with their `stat` data at one point in time
//! and lazy digests.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;

use super::listing::{self, Listing, ListingOrigin};
use super::parallel;
use super::paths::entry::FileKind;
use super::paths::file_stat::FileStat;
use super::paths::path;
use crate::digest::Digest;

/// The digest of a file, or the error from reading it. It is set once, so that each file is read at
/// most once.
pub type LazyDigest = OnceLock<Result<Digest, Arc<io::Error>>>;

/// One file of a snapshot.
pub struct ListedFile {
    /// The location of the file's path in the snapshot's path buffer.
    pub path_range: Range<u32>,
    pub stat: FileStat,
    pub digest: LazyDigest,
}

/// The files of one listing, with submodules and nested repositories expanded.
pub struct Snapshot {
    /// Holds all paths, to avoid an allocation per file.
    path_buffer: Vec<u8>,
    /// Sorted by path. A tracked file that was deleted has the kind `Missing`.
    pub files: Vec<ListedFile>,
    /// The indices of the symlinks in `files`.
    pub symlink_indices: Vec<usize>,
    pub origin: ListingOrigin,
    /// All `stat` data was taken no later than this.
    pub scanned_at: Instant,
}

impl Snapshot {
    pub fn new(path_buffer: Vec<u8>, files: Vec<ListedFile>, origin: ListingOrigin) -> Snapshot {
        let symlink_indices =
            (0..files.len()).filter(|&index| files[index].stat.kind == FileKind::Symlink).collect();
        Snapshot { path_buffer, files, symlink_indices, origin, scanned_at: Instant::now() }
    }

    /// Returns the current `stat` data for each of `self.files`.
    pub fn stat_files(&self, root: &Path) -> Result<Vec<FileStat>> {
        stat_paths(root, self.files.iter().map(|file| self.get_path(file)))
    }

    /// Whether [`Snapshot::build_next`] would return an equal snapshot.
    pub fn is_current(&self, current_stats: &[FileStat], listing: &Listing) -> bool {
        self.origin == listing.origin
            && self.files.iter().zip(current_stats).all(|(file, stat)| file.stat == *stat)
    }

    /// Builds the snapshot of `listing`, and returns it with the paths that were added, removed or
    /// modified.
    ///
    /// `current_stats` is the result of [`Snapshot::stat_files`], so only new paths need a `stat`
    /// call. Unmodified files keep their digests.
    pub fn build_next(
        &self,
        current_stats: &[FileStat],
        root: &Path,
        listing: Listing,
    ) -> Result<(Snapshot, Vec<Vec<u8>>)> {
        let Listing { mut path_buffer, mut origin } = listing;
        let mut files = self.index_paths(current_stats, root, &path_buffer, 0)?;
        // Git lists a submodule or a nested repository as one directory entry. Expand those, level
        // by level.
        let mut expanded_count = 0;
        while expanded_count < files.len() {
            let start_offset = path_buffer.len();
            for file in
                files[expanded_count..].iter().filter(|file| file.stat.kind == FileKind::Directory)
            {
                let nested_paths =
                    listing::list_nested(root, slice_path(&path_buffer, &file.path_range))?;
                path_buffer.extend(nested_paths);
            }
            expanded_count = files.len();
            files.extend(self.index_paths(current_stats, root, &path_buffer, start_offset)?);
        }
        if files.iter().any(|file| file.stat.kind == FileKind::Directory) {
            origin.digest = None;
            files.retain(|file| file.stat.kind != FileKind::Directory);
            let get_path = |file: &ListedFile| slice_path(&path_buffer, &file.path_range);
            files.sort_by(|a, b| get_path(a).cmp(get_path(b)));
            files.dedup_by(|a, b| get_path(a) == get_path(b));
        }
        let changed_paths = self.transfer_digests(&path_buffer, &mut files);
        Ok((Snapshot::new(path_buffer, files, origin), changed_paths))
    }

    /// Copies the digests of unmodified files to the sorted `new_files`, whose paths are in
    /// `path_buffer`. Returns the paths that were added, removed or modified.
    fn transfer_digests(&self, path_buffer: &[u8], new_files: &mut [ListedFile]) -> Vec<Vec<u8>> {
        let mut changed_paths = Vec::new();
        let mut old_files = self.files.iter().peekable();
        for file in new_files {
            let path = slice_path(path_buffer, &file.path_range);
            while let Some(removed) = old_files.next_if(|old| self.get_path(old) < path) {
                changed_paths.push(self.get_path(removed).to_vec());
            }
            match old_files
                .next_if(|old| self.get_path(old) == path)
                .filter(|old| old.stat == file.stat)
            {
                Some(old) if matches!(old.digest.get(), Some(Ok(_))) => {
                    file.digest = old.digest.clone()
                }
                Some(_) => {}
                None => changed_paths.push(path.to_vec()),
            }
        }
        changed_paths.extend(old_files.map(|removed| self.get_path(removed).to_vec()));
        changed_paths
    }

    /// Returns a sorted entry, with `stat` data, for each NUL-terminated path in
    /// `path_buffer[start_offset..]`.
    fn index_paths(
        &self,
        current_stats: &[FileStat],
        root: &Path,
        path_buffer: &[u8],
        start_offset: usize,
    ) -> Result<Vec<ListedFile>> {
        ensure!(
            u32::try_from(path_buffer.len()).is_ok(),
            "the total length of the file paths in {} exceeds 4 GiB",
            root.display()
        );
        let mut path_ranges =
            Vec::with_capacity(if start_offset == 0 { self.files.len() } else { 0 });
        let mut offset = start_offset as u32;
        for nul_index in memchr::memchr_iter(0, &path_buffer[start_offset..]) {
            let path = &path_buffer[offset as usize..start_offset + nul_index];
            path_ranges.push(offset..offset + path.strip_suffix(b"/").unwrap_or(path).len() as u32);
            offset += path.len() as u32 + 1;
        }
        // Git prints two sorted runs, untracked and tracked, which a stable sort merges in one
        // pass.
        path_ranges.sort_by(|a, b| slice_path(path_buffer, a).cmp(slice_path(path_buffer, b)));
        path_ranges.dedup_by(|a, b| slice_path(path_buffer, a) == slice_path(path_buffer, b));

        let mut old_files = self.files.iter().zip(current_stats).peekable();
        let mut files = Vec::with_capacity(path_ranges.len());
        let mut new_indices = Vec::new();
        for path_range in path_ranges {
            let path = slice_path(path_buffer, &path_range);
            while old_files.next_if(|(file, _)| self.get_path(file) < path).is_some() {}
            let stat =
                old_files.next_if(|(file, _)| self.get_path(file) == path).map(|(_, stat)| *stat);
            if stat.is_none() {
                new_indices.push(files.len());
            }
            files.push(ListedFile {
                path_range,
                stat: stat.unwrap_or(FileStat::MISSING),
                digest: LazyDigest::new(),
            });
        }
        let new_paths =
            new_indices.iter().map(|&index| slice_path(path_buffer, &files[index].path_range));
        let new_stats = stat_paths(root, new_paths)?;
        new_indices.into_iter().zip(new_stats).for_each(|(index, stat)| files[index].stat = stat);
        Ok(files)
    }

    /// Returns the path of `file`, which must belong to this snapshot.
    pub fn get_path(&self, file: &ListedFile) -> &[u8] {
        slice_path(&self.path_buffer, &file.path_range)
    }

    pub fn find_file(&self, path: &[u8]) -> Option<&ListedFile> {
        self.files
            .binary_search_by(|file| self.get_path(file).cmp(path))
            .ok()
            .map(|index| &self.files[index])
    }

    /// Whether `path` is an existing file of the snapshot, or a directory that has one.
    pub fn contains_path(&self, path: &[u8]) -> bool {
        self.find_file(path).is_some_and(|file| file.stat.kind != FileKind::Missing)
            || !self.find_range_under(path).is_empty()
    }

    /// Returns the indices of the files under `directory`, at any depth.
    pub fn find_range_under(&self, directory: &[u8]) -> Range<usize> {
        let prefix = path::join(directory, b"");
        let start = self.files.partition_point(|file| self.get_path(file) < &prefix[..]);
        let count =
            self.files[start..].partition_point(|file| self.get_path(file).starts_with(&prefix));
        start..start + count
    }
}

fn slice_path<'a>(path_buffer: &'a [u8], range: &Range<u32>) -> &'a [u8] {
    &path_buffer[range.start as usize..range.end as usize]
}

/// Calls `lstat` in parallel on `paths`, which are absolute or relative to `root`. It is fastest if they are
/// sorted.
pub(super) fn stat_paths<'a>(
    root: &Path,
    paths: impl Iterator<Item = &'a [u8]>,
) -> Result<Vec<FileStat>> {
    /// Path resolution is half the cost of a `stat` call, so this many paths with a common
    /// directory open it once.
    const MIN_GROUP_SIZE: usize = 4;
    let root = File::open(root).with_context(|| format!("cannot open {}", root.display()))?;
    let mut entries: Vec<_> = paths.map(|path| (path, FileStat::MISSING)).collect();
    parallel::for_each_batch(&mut entries, 512, |mut batch| {
        while let Some((first_path, _)) = batch.first() {
            let directory =
                &first_path[..memchr::memrchr(b'/', first_path).map_or(0, |index| index + 1)];
            let is_in_directory =
                |path: &[u8]| !directory.is_empty() && path.starts_with(directory);
            let group_size = batch.iter().take_while(|(path, _)| is_in_directory(path)).count();
            let flags = OFlag::O_RDONLY | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
            let directory_fd = (group_size >= MIN_GROUP_SIZE)
                .then(|| openat(&root, directory, flags, Mode::empty()).ok())
                .flatten();
            let (base_fd, prefix_length, group_size) = match &directory_fd {
                Some(fd) => (fd.as_fd(), directory.len(), group_size),
                None => (root.as_fd(), 0, 1),
            };
            let (group, rest) = batch.split_at_mut(group_size);
            for (path, stat) in group {
                *stat = FileStat::from_path_at(base_fd, &path[prefix_length..]);
            }
            batch = rest;
        }
    });
    Ok(entries.into_iter().map(|(_, stat)| stat).collect())
}
