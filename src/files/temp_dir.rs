//! Private temporary directories, and a pool that reuses them between gates.

use std::fs;
use std::ops::Deref;
use std::os::unix::fs::PermissionsExt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};

use super::removal::remove_tree;
use crate::sync::lock;

/// A directory under `$TMPDIR` with mode 0700, which is removed recursively on drop.
pub struct TempDir(Utf8PathBuf);

impl TempDir {
    pub fn new() -> Result<Self> {
        let parent = Utf8PathBuf::try_from(std::path::absolute(std::env::temp_dir())?)
            .context("the path in TMPDIR must be UTF-8")?;
        let path = nix::unistd::mkdtemp(parent.join("gatework-XXXXXX").as_std_path())
            .with_context(|| format!("cannot create a directory in {parent}"))?;
        Ok(TempDir(path.try_into()?))
    }
}

impl Deref for TempDir {
    type Target = Utf8Path;
    fn deref(&self) -> &Utf8Path {
        &self.0
    }
}

impl Drop for TempDir {
    fn drop(&mut self) {
        remove_tree(self.0.as_std_path());
    }
}

/// The temporary directories of gates. Creating and removing one takes a fifth of a trivial gate's
/// time, so a directory that is still empty is renamed and given to the next gate.
#[derive(Default)]
pub struct TempDirPool {
    idle_directories: Mutex<Vec<TempDir>>,
    rename_count: AtomicU64,
}

impl TempDirPool {
    /// Returns an empty directory at a path that no earlier gate has used.
    pub fn acquire(&self) -> Result<TempDir> {
        let Some(mut directory) = lock(&self.idle_directories).pop() else { return TempDir::new() };
        let suffix = self.rename_count.fetch_add(1, Ordering::Relaxed);
        let new_path = directory.with_extension(suffix.to_string());
        // Other users can predict `new_path`, but `rename` neither enters a directory nor follows a
        // symlink there.
        if fs::rename(&directory.0, &new_path).is_err() {
            return TempDir::new();
        }
        directory.0 = new_path;
        Ok(directory)
    }

    /// Keeps `directory` for reuse if it is empty and still a directory with mode 0700. Otherwise
    /// removes it.
    pub fn release(&self, directory: TempDir) {
        let is_private = || {
            directory
                .symlink_metadata()
                .is_ok_and(|metadata| metadata.permissions().mode() == 0o40700)
        };
        if directory.read_dir().is_ok_and(|mut entries| entries.next().is_none()) && is_private() {
            lock(&self.idle_directories).push(directory);
        }
    }

    /// Removes the idle directories.
    pub fn clear(&self) {
        lock(&self.idle_directories).clear();
    }
}
