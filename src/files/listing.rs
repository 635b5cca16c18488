//! Lists the paths of a tree: those that git does not ignore or, without git, all except build
//! directories.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result};

use super::paths::path;
use super::stat::join_path;
use crate::digest::Digest;
use crate::git;

/// The paths of a tree. A submodule or nested repository is a single entry, which [`list_nested`]
/// expands.
pub struct Listing {
    /// NUL-terminated paths, relative to the root.
    pub path_buffer: Vec<u8>,
    pub origin: ListingOrigin,
}

/// Identifies a listing, so that a snapshot can tell whether a new listing equals the one it was
/// built from.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct ListingOrigin {
    /// Whether git produced the listing. If not, no ignore rules apply.
    pub is_from_git: bool,
    /// The digest of the path buffer. `None` in a snapshot with expanded submodules, which no
    /// listing equals.
    pub digest: Option<Digest>,
}

impl Listing {
    fn new(path_buffer: Vec<u8>, is_from_git: bool) -> Listing {
        let origin = ListingOrigin { is_from_git, digest: Some(blake3::hash(&path_buffer)) };
        Listing { path_buffer, origin }
    }
}

/// Lists the files under `root` with git, or by walking the directories if git lists none.
pub fn list_tree(root: &Path) -> Result<Listing> {
    // Git's output is empty if an enclosing repository ignores `root` itself.
    if let Some(path_buffer) = git::list_files(root).filter(|paths| !paths.is_empty()) {
        return Ok(Listing::new(path_buffer, true));
    }
    Ok(Listing::new(walk_directory(root, b"")?, false))
}

/// Lists the files of the submodule or nested repository `directory`, as NUL-terminated paths
/// relative to `root`.
pub fn list_nested(root: &Path, directory: &[u8]) -> Result<Vec<u8>> {
    let absolute_path = join_path(root, directory);
    let is_repository = absolute_path.join(".git").exists();
    let Some(nested_paths) = is_repository.then(|| git::list_files(&absolute_path)).flatten()
    else {
        return walk_directory(root, directory);
    };
    let mut path_buffer = Vec::new();
    for nested_path in
        nested_paths.split_inclusive(|&byte| byte == 0).filter(|path| !path.starts_with(b"./"))
    {
        path_buffer.extend(path::join(directory, nested_path));
    }
    Ok(path_buffer)
}

/// Whether `directory` holds only generated files: it has a `CACHEDIR.TAG`, or is cargo's or
/// gatework's `target`.
pub fn is_build_directory(directory: &Path) -> bool {
    let is_used_by_tool =
        || directory.with_file_name("Cargo.toml").exists() || directory.join("gatework").is_dir();
    directory.join("CACHEDIR.TAG").exists() || (directory.ends_with("target") && is_used_by_tool())
}

/// Returns `(name, is_directory)` for each entry of `directory` except `.git`, without following
/// symlinks. If `directory` is missing or is not a directory, the result is empty.
pub fn list_directory(directory: &Path) -> Result<Vec<(Vec<u8>, bool)>> {
    let read_entries = || -> io::Result<_> {
        let mut entries = Vec::new();
        for entry in std::fs::read_dir(directory)? {
            let entry = entry?;
            let is_directory = entry.file_type().is_ok_and(|file_type| file_type.is_dir());
            entries.push((entry.file_name().as_bytes().to_vec(), is_directory));
        }
        entries.retain(|(name, _)| name != b".git");
        Ok(entries)
    };
    match read_entries() {
        Err(error)
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            Ok(Vec::new())
        }
        result => {
            result.with_context(|| format!("cannot read the directory {}", directory.display()))
        }
    }
}

/// Lists the files under `start`, skipping build directories, as NUL-terminated paths relative to
/// `root`.
fn walk_directory(root: &Path, start: &[u8]) -> Result<Vec<u8>> {
    let mut path_buffer = Vec::new();
    let mut pending = vec![start.to_vec()];
    while let Some(directory) = pending.pop() {
        for (name, is_directory) in list_directory(&join_path(root, &directory))? {
            let child = path::join(&directory, &name);
            if !is_directory {
                path_buffer.extend(child);
                path_buffer.push(0);
            } else if !is_build_directory(&join_path(root, &child)) {
                pending.push(child);
            }
        }
    }
    Ok(path_buffer)
}
