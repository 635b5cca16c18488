//! Reads directories and resolves paths in the same way for a tracer and for the cache.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use super::analysis::event::DirectoryEntries;
use super::analysis::resolver::{FileSystem, Resolver};
use crate::files::FileStat;
use crate::files::paths::entry::FileKind;
use crate::files::paths::path;

pub(super) fn to_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub(super) fn read_link(path: &[u8]) -> Option<Vec<u8>> {
    Some(fs::read_link(to_path(path)).ok()?.into_os_string().into_vec())
}

/// Returns the entries of `directory`. An unreadable directory counts as empty.
pub fn list_entries(directory: &Path) -> DirectoryEntries {
    let convert_entry = |entry: fs::DirEntry| {
        let kind = match entry.file_type() {
            Ok(file_type) if file_type.is_file() => FileKind::File,
            Ok(file_type) if file_type.is_dir() => FileKind::Directory,
            Ok(file_type) if file_type.is_symlink() => FileKind::Symlink,
            _ => FileKind::Special,
        };
        (entry.file_name().into_vec(), kind)
    };
    let mut entries: DirectoryEntries =
        fs::read_dir(directory).into_iter().flatten().flatten().map(convert_entry).collect();
    entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    entries
}

/// Resolves the absolute `path`, which need not exist. Returns the result, and every directory and
/// symlink on the way to it, including the result.
pub fn resolve_steps(path: &Path) -> (Vec<u8>, Vec<Vec<u8>>) {
    struct StepRecorder(Vec<Vec<u8>>);
    impl FileSystem for StepRecorder {
        fn stat_path(&mut self, path: &[u8]) -> FileStat {
            self.0.push(path.to_vec());
            FileStat::from_path(to_path(path))
        }

        fn read_link(&mut self, path: &[u8]) -> Option<Vec<u8>> {
            read_link(path)
        }

        fn report_step(&mut self, _: &[u8], _: FileStat) {}
    }
    let (path, mut recorder) = (path.as_os_str().as_bytes(), StepRecorder(Vec::new()));
    let resolved = Resolver::default().resolve_path(&mut recorder, path, true);
    (resolved.map_or_else(|| path::normalize(path), |resolved| resolved.path), recorder.0)
}
