//! Resolves a path as the kernel does, and reports each file that the result depends on.

use std::collections::HashMap;

use crate::files::paths::entry::FileKind;
use crate::files::paths::file_stat::FileStat;
use crate::files::paths::path;

/// The kernel fails with `ELOOP` after following this many symlinks for one path.
const MAX_SYMLINKS: usize = 40;

/// The file system in which paths are resolved.
pub trait FileSystem {
    /// Calls `lstat`.
    fn stat_path(&mut self, path: &[u8]) -> FileStat;
    /// Returns the target of a symlink, or `None` if it leads to nothing that has a path.
    fn read_link(&mut self, path: &[u8]) -> Option<Vec<u8>>;
    /// Receives each symlink that is followed, and each directory that `..` is applied to.
    fn report_step(&mut self, path: &[u8], stat: FileStat);
}

/// A path without symlinks before its last component. It need not exist.
#[derive(Debug, PartialEq)]
pub struct ResolvedPath {
    pub path: Vec<u8>,
    pub stat: FileStat,
}

/// Memoizes the resolution of directories, so that most paths cost one `lstat`.
#[derive(Default)]
pub struct Resolver {
    /// The resolved path of each directory. Its steps were reported when it was first resolved.
    directories: HashMap<Vec<u8>, Vec<u8>>,
    /// The number of symlinks followed for the current path.
    symlink_count: usize,
    /// The current path has followed a symlink in `/proc`, whose target differs between processes.
    is_process_specific: bool,
}

impl Resolver {
    /// Resolves the absolute `path`. A symlink in its last component is followed if `follow` is
    /// true or `path` ends with a slash. Returns `None` for a symlink loop or an unreadable link.
    pub fn resolve_path(
        &mut self,
        file_system: &mut impl FileSystem,
        path: &[u8],
        follow: bool,
    ) -> Option<ResolvedPath> {
        (self.symlink_count, self.is_process_specific) = (0, false);
        self.resolve_recursively(file_system, path, follow)
    }

    /// Discards the memoized results. Call it after a symlink or a directory was moved, or a
    /// symlink was created or removed.
    pub fn invalidate(&mut self) {
        self.directories = HashMap::new();
    }

    fn resolve_recursively(
        &mut self,
        file_system: &mut impl FileSystem,
        path: &[u8],
        follow: bool,
    ) -> Option<ResolvedPath> {
        let mut trimmed = path;
        while let [rest @ .., b'/'] = trimmed {
            trimmed = rest;
        }
        let Some(slash_index) = memchr::memrchr(b'/', trimmed) else {
            return Some(ResolvedPath { path: b"/".to_vec(), stat: file_system.stat_path(b"/") });
        };
        let directory = self.resolve_directory(file_system, &trimmed[..slash_index])?;
        let resolved = match &trimmed[slash_index + 1..] {
            b"." => directory,
            b".." => {
                let stat = file_system.stat_path(&directory);
                file_system.report_step(&directory, stat);
                path::get_parent(&directory).to_vec()
            }
            name => path::join(&directory, name),
        };
        let stat = file_system.stat_path(&resolved);
        if stat.kind != FileKind::Symlink || (!follow && trimmed.len() == path.len()) {
            return Some(ResolvedPath { path: resolved, stat });
        }
        file_system.report_step(&resolved, stat);
        self.is_process_specific |= resolved.starts_with(b"/proc/");
        self.symlink_count += 1;
        if self.symlink_count > MAX_SYMLINKS {
            return None;
        }
        let mut target = file_system.read_link(&resolved)?;
        if !target.starts_with(b"/") {
            target = path::join(path::get_parent(&resolved), &target);
        }
        self.resolve_recursively(file_system, &target, true)
    }

    fn resolve_directory(
        &mut self,
        file_system: &mut impl FileSystem,
        directory: &[u8],
    ) -> Option<Vec<u8>> {
        if let Some(resolved) = self.directories.get(directory) {
            return Some(resolved.clone());
        }
        let resolved = self.resolve_recursively(file_system, directory, true)?.path;
        if !self.is_process_specific {
            self.directories.insert(directory.to_vec(), resolved.clone());
        }
        Some(resolved)
    }
}
