//! File locks for the resources that other processes compete for: other runs, and cargo.

use std::fs::{File, TryLockError};
use std::sync::{Arc, Weak};

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};

use crate::digest::Hasher;
use crate::env::HELD_LOCKS_VARIABLE;
use crate::model::resource::{Resource, ResourceRequest};
use crate::workspace::Workspace;

/// Acquires lock files in the workspace's state directory, without blocking.
pub struct LockManager {
    workspace: Workspace,
    /// The lock files that the enclosing gate holds, if this run is nested. They count as acquired.
    inherited_paths: Vec<Utf8PathBuf>,
    /// The machine lock that all running gates of this run share. It excludes the `exclusive` gates
    /// of other runs.
    machine_lock: Weak<FileLock>,
}

/// The locks of one gate. Dropping this releases them.
pub struct HeldLocks {
    _files: Vec<Arc<FileLock>>,
    /// The value for `HELD_LOCKS_VARIABLE`.
    pub env_value: String,
}

/// The result of [`LockManager::try_acquire`].
pub enum LockAttempt {
    Granted(HeldLocks),
    /// Another process holds the resource that this text describes.
    Busy(String),
}

impl LockManager {
    pub fn new(workspace: &Workspace) -> Self {
        let inherited_paths = std::env::var(HELD_LOCKS_VARIABLE).unwrap_or_default();
        LockManager {
            workspace: workspace.clone(),
            inherited_paths: inherited_paths.lines().map(Into::into).collect(),
            machine_lock: Weak::new(),
        }
    }

    /// Acquires all locks for `request`, or none. A build directory is only tested, since cargo
    /// locks it itself.
    pub fn try_acquire(&mut self, request: &ResourceRequest) -> Result<LockAttempt> {
        let mut held_paths: Vec<Utf8PathBuf> = self.inherited_paths.clone();
        let mut files = Vec::new();
        let machine_path = self.get_lock_path("machine");
        if request.needs_slot && !held_paths.contains(&machine_path) {
            let lock_result = match self.machine_lock.upgrade() {
                Some(file) => Ok(Some(file)),
                None => self.try_lock(&machine_path, request.is_exclusive()),
            };
            match lock_result {
                Ok(None) => {
                    return Ok(LockAttempt::Busy("the machine, which another run uses".into()));
                }
                Ok(Some(file)) => {
                    self.machine_lock = Arc::downgrade(&file);
                    files.push(file);
                }
                Err(error) if request.is_exclusive() => return Err(error),
                // If the lock file cannot be created, no other run can hold it exclusively.
                Err(_) => {}
            }
            held_paths.push(machine_path);
        }
        for resource in &request.resources {
            match resource {
                Resource::Lock(name) => {
                    let path = self
                        .get_lock_path(&Hasher::default().add_field(name).finish().to_hex()[..16]);
                    if !held_paths.contains(&path) {
                        let Some(file) = self.try_lock(&path, true)? else {
                            return Ok(LockAttempt::Busy(format!(
                                "the lock `{name}`, which another run holds"
                            )));
                        };
                        files.push(file);
                        held_paths.push(path);
                    }
                }
                Resource::BuildDir(dir) if is_cargo_building(dir) => {
                    return Ok(LockAttempt::Busy(format!(
                        "{dir}, where another cargo is building"
                    )));
                }
                _ => {}
            }
        }
        let held_paths: Vec<&str> = held_paths.iter().map(|path| path.as_str()).collect();
        Ok(LockAttempt::Granted(HeldLocks { _files: files, env_value: held_paths.join("\n") }))
    }

    fn get_lock_path(&self, name: &str) -> Utf8PathBuf {
        self.workspace.state_dir.join("locks").join(name)
    }

    /// Locks `path`, creating it if needed. Returns `None` if another process holds a conflicting
    /// lock.
    fn try_lock(&self, path: &Utf8Path, is_exclusive: bool) -> Result<Option<Arc<FileLock>>> {
        // `flock` needs only read access, so an existing file works in a full or read-only state
        // directory.
        let file = File::open(path).or_else(|_| {
            self.workspace.create_state_subdir("locks")?;
            File::create(path).with_context(|| format!("cannot create the lock {path}"))
        })?;
        match if is_exclusive { file.try_lock() } else { file.try_lock_shared() } {
            Ok(()) => Ok(Some(Arc::new(FileLock(file)))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).context(format!("cannot lock {path}")),
        }
    }
}

/// A file that is unlocked when dropped.
struct FileLock(File);

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing does not release the lock while a forked child still has a copy of the
        // descriptor.
        let _ = self.0.unlock();
    }
}

/// Returns true if a cargo process holds the lock of the build directory `dir`.
fn is_cargo_building(dir: &Utf8Path) -> bool {
    [".cargo-lock", ".cargo-build-lock"]
        .iter()
        .flat_map(|name| File::open(dir.join(name)))
        .any(|file| matches!(FileLock(file).0.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
