//! Locks the build directories that several checkouts share, so that one run uses each at a time.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};

use crate::env::HELD_LOCKS_VARIABLE;
use crate::process::CancellationToken;
use crate::sync::lock;
use crate::{files, git};

/// Created in a build directory by the first checkout that uses it from outside. Its presence
/// marks the directory as shared, also for a checkout that contains it.
const LOCK_FILE: &str = ".gatework-lock";
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// This run's exclusive use of a shared build directory. Dropping it releases the file lock.
pub(super) struct Lease {
    _lock_file: File,
    /// In Unix nanoseconds. Every unit that started after this time was built by this run.
    pub acquired_at: i64,
}

/// The leases that the gates of one run hold, by build directory. Concurrent gates share a lease.
#[derive(Default)]
pub(super) struct LeaseTable(Mutex<HashMap<Utf8PathBuf, Weak<Lease>>>);

impl LeaseTable {
    /// Blocks until no gate of another checkout uses `build_dir`. Returns `None` if `build_dir` is
    /// private to the checkout at `root`, or if `cancellation` is triggered while waiting.
    pub fn acquire_lease(
        &self,
        root: &Utf8Path,
        build_dir: &Utf8Path,
        cancellation: &CancellationToken,
    ) -> Result<Option<Arc<Lease>>> {
        let top_level = git::find_top_level(root.as_std_path()).unwrap_or(root.as_std_path());
        let existing_ancestor =
            build_dir.ancestors().find_map(|dir| dir.canonicalize().ok()).unwrap_or_default();
        let lock_path = build_dir.join(LOCK_FILE);
        if existing_ancestor.starts_with(top_level) && !lock_path.exists() {
            return Ok(None);
        }
        let lock_file = std::fs::create_dir_all(build_dir)
            .and_then(|()| File::options().create(true).append(true).open(&lock_path))
            .with_context(|| format!("cannot open {lock_path}"))?;
        // A nested run would deadlock on the lock of its enclosing gate.
        let is_nested = std::env::var_os(HELD_LOCKS_VARIABLE).is_some();
        loop {
            let mut leases = lock(&self.0);
            if let Some(lease) = leases.get(build_dir).and_then(Weak::upgrade) {
                return Ok(Some(lease));
            }
            if !matches!(lock_file.try_lock(), Err(TryLockError::WouldBlock)) || is_nested {
                let acquired_at = files::get_unix_nanos();
                let lease = Arc::new(Lease { _lock_file: lock_file, acquired_at });
                leases.insert(build_dir.to_owned(), Arc::downgrade(&lease));
                return Ok(Some(lease));
            }
            drop(leases);
            if cancellation.is_cancelled() {
                return Ok(None);
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}
