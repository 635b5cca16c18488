//! Lexical operations on the UTF-8 paths that cargo uses. None of them accesses the file system.

use camino::{Utf8Component, Utf8Path, Utf8PathBuf};

use crate::files::paths::path;

/// Joins `path` to `base` and removes `.` and `..`, so that equal directories compare equal.
pub(super) fn resolve_path(base: &Utf8Path, path: impl AsRef<Utf8Path>) -> Utf8PathBuf {
    let mut resolved = Utf8PathBuf::new();
    for component in base.join(path).components() {
        match component {
            Utf8Component::ParentDir => drop(resolved.pop()),
            Utf8Component::CurDir => {}
            component => resolved.push(component),
        }
    }
    resolved
}

/// Applies [`path::normalize`] to a UTF-8 path.
pub fn normalize_path(original: &Utf8Path) -> Utf8PathBuf {
    String::from_utf8_lossy(&path::normalize(original.as_str().as_bytes())).into_owned().into()
}

/// Returns `target` relative to the directory `base`, in the byte form that globs use.
pub(super) fn make_relative(target: &Utf8Path, base: &Utf8Path) -> Vec<u8> {
    path::make_relative(target.as_str().as_bytes(), base.as_str().as_bytes())
}
