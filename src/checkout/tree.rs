//! Synchronizes a directory with a list of expected files. It rewrites only the files that differ,
//! and never follows a symlink.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::digest::Digest;
use crate::files::paths::entry::{FileEntry, FileKind};
use crate::files::paths::globs::Globs;
use crate::files::paths::path;
use crate::files::{
    FileStat, Files, checksummed, is_build_directory, join_path, list_directory, remove_path,
};
use crate::git::{join_nul_terminated, split_nul_terminated};

/// Bounds the memory that a symlink entry from another host can consume.
const MAX_SYMLINK_TARGET_BYTES: u64 = 1 << 16;

/// The files of a scratch checkout.
pub struct CheckoutTree {
    files: Files,
    /// Holds the stat index, the list of expected paths and the file being written. It is outside
    /// the tree, but on the same file system so that `rename` works.
    state_directory: PathBuf,
}

/// The generated files that pruning keeps.
pub struct KeepPatterns<'a> {
    /// The directory to which `globs` are relative.
    pub prefix: &'a [u8],
    pub globs: Globs,
}

impl KeepPatterns<'_> {
    fn covers_path(&self, path: &[u8]) -> bool {
        path::strip_directory(path, self.prefix).is_some_and(|rest| self.globs.covers_path(rest))
    }

    fn may_match_under(&self, directory: &[u8]) -> bool {
        path::strip_directory(directory, self.prefix)
            .is_some_and(|rest| self.globs.may_match_under(rest))
    }
}

impl CheckoutTree {
    pub fn new(top_level: PathBuf, state_directory: PathBuf) -> CheckoutTree {
        CheckoutTree {
            files: Files::new(&top_level, Some(state_directory.join("index"))),
            state_directory,
        }
    }

    pub fn top_level(&self) -> &Path {
        self.files.root()
    }

    /// Removes everything except `expected_paths`, the `.git` of each of `repositories`, build
    /// directories, and the files that `keep` covers.
    ///
    /// A file that only the previous call expected is always removed, because it belongs to another
    /// commit.
    pub fn prune_files(
        &self,
        expected_paths: &[&[u8]],
        repositories: &[Vec<u8>],
        keep: &KeepPatterns,
    ) -> Result<()> {
        // The `expected_paths` of the previous call.
        let list_path = self.state_directory.join("placed");
        let previous_list = checksummed::read(&list_path).unwrap_or_default();
        let previous_files: HashSet<_> = split_nul_terminated(&previous_list).collect();
        let expected_files: HashSet<_> = expected_paths.iter().copied().collect();
        let git_directories: Vec<_> =
            repositories.iter().map(|directory| path::join(directory, b".git")).collect();
        let leaves =
            expected_paths.iter().copied().chain(git_directories.iter().map(Vec::as_slice));
        let expected_directories: HashSet<_> = leaves.flat_map(path::ancestors).collect();
        let directories_with_stale_files: HashSet<_> = previous_files
            .difference(&expected_files)
            .flat_map(|file| path::ancestors(file))
            .collect();

        let mut pending = vec![(Vec::new(), false)];
        let mut remove_if_empty = Vec::new();
        while let Some((directory, is_in_build_directory)) = pending.pop() {
            // `list_directory` omits `.git`.
            if !repositories.contains(&directory)
                && !is_in_build_directory
                && !keep.covers_path(&directory)
            {
                remove_path(&join_path(self.top_level(), &path::join(&directory, b".git")))?;
            }
            for (name, is_directory) in list_directory(&join_path(self.top_level(), &directory))? {
                let child = path::join(&directory, &name);
                let (path, absolute_path) = (&child[..], join_path(self.top_level(), &child));
                let is_kept = match (
                    is_directory,
                    expected_files.contains(path),
                    expected_directories.contains(path),
                ) {
                    (false, true, _) => true,
                    // A file where a directory is expected, or the reverse.
                    (false, _, true) | (true, true, _) => false,
                    (false, ..) => {
                        !previous_files.contains(path)
                            && (is_in_build_directory || keep.covers_path(path))
                    }
                    (true, _, is_expected) => {
                        let is_build_output =
                            is_in_build_directory || is_build_directory(&absolute_path);
                        let needs_visit = is_expected
                            || directories_with_stale_files.contains(path)
                            || (!is_build_output && keep.may_match_under(path));
                        if needs_visit {
                            pending.push((child.clone(), is_build_output));
                            if !is_expected && !keep.covers_path(path) {
                                remove_if_empty.push(absolute_path.clone());
                            }
                        }
                        needs_visit || is_build_output
                    }
                };
                if !is_kept {
                    remove_path(&absolute_path)?;
                }
            }
        }
        // In reverse order, children precede their parents.
        remove_if_empty.iter().rev().for_each(|directory| drop(std::fs::remove_dir(directory)));
        if expected_files != previous_files {
            checksummed::write(&list_path, join_nul_terminated(expected_paths))?;
        }
        Ok(())
    }

    /// Returns those of `entries` that are absent from the tree or differ in kind or content.
    pub fn find_missing(&self, entries: &[FileEntry]) -> Vec<FileEntry> {
        let is_present = |entry: &FileEntry| {
            let stat = FileStat::from_path(&join_path(self.top_level(), &entry.path.0));
            stat.kind == entry.kind
                && self
                    .files
                    .hash_file(&entry.path.0, stat)
                    .is_ok_and(|digest| digest == entry.digest)
        };
        let missing = entries.iter().filter(|entry| !is_present(entry)).cloned().collect();
        self.files.save_index();
        missing
    }

    /// Creates `directory` and its ancestors. Fails if one of them is a file or a symlink.
    pub fn create_directory(&self, directory: &[u8]) -> Result<()> {
        for ancestor in path::ancestors(directory).chain([directory]) {
            let absolute_path = join_path(self.top_level(), ancestor);
            if FileStat::from_path(&absolute_path).kind != FileKind::Directory {
                std::fs::create_dir(&absolute_path).with_context(|| {
                    format!("cannot create the directory {}", absolute_path.display())
                })?;
            }
        }
        Ok(())
    }

    /// Writes `content` to the path of `entry` in the tree. The file gets a new mtime, so cargo
    /// rebuilds from it.
    pub fn write_entry(&self, entry: &FileEntry, content: &mut dyn Read) -> Result<()> {
        ensure!(entry.path.is_confined(), "{} cannot be part of a checkout", entry.path);
        self.create_directory(path::ancestors(&entry.path.0).next_back().unwrap_or_default())?;
        self.write_verified(&join_path(self.top_level(), &entry.path.0), entry, content)
    }

    /// Writes `content` to a temporary file of the kind of `entry`, and renames it to `destination`
    /// if it matches the entry's digest.
    pub fn write_verified(
        &self,
        destination: &Path,
        entry: &FileEntry,
        content: &mut dyn Read,
    ) -> Result<()> {
        let temp_path = self.state_directory.join("incoming");
        remove_path(&temp_path)?;
        let digest = create_file(&temp_path, entry.kind, content)
            .with_context(|| format!("cannot copy {}", entry.path))?;
        ensure!(
            digest == entry.digest,
            "{} changed while it was being copied; try again",
            entry.path
        );
        std::fs::rename(&temp_path, destination)
            .with_context(|| format!("cannot write {}", destination.display()))
    }
}

/// Creates a file or symlink at `path` from `content`, and returns the digest of that content.
fn create_file(path: &Path, kind: FileKind, content: &mut dyn Read) -> io::Result<Digest> {
    if kind == FileKind::Symlink {
        let mut target = Vec::new();
        content.take(MAX_SYMLINK_TARGET_BYTES).read_to_end(&mut target)?;
        std::os::unix::fs::symlink(OsStr::from_bytes(&target), path)?;
        return Ok(blake3::hash(&target));
    }
    let mode = if kind == FileKind::Executable { 0o777 } else { 0o666 };
    let file = File::options().write(true).create_new(true).mode(mode).open(path)?;
    let mut writer = HashingWriter { file, hasher: blake3::Hasher::new() };
    io::copy(content, &mut writer)?;
    Ok(writer.hasher.finalize())
}

struct HashingWriter {
    file: File,
    hasher: blake3::Hasher,
}

impl Write for HashingWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written_count = self.file.write(bytes)?;
        self.hasher.update(&bytes[..written_count]);
        Ok(written_count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
