//! The cache's records on disk.
//!
//! Each record is written atomically and has a checksum, and a damaged one counts as absent. Runs
//! therefore need no lock, and any record may be deleted at any time.
//!
//! | Directory | Content |
//! |---|---|
//! | `passes`, in the user's cache directory | A [`CacheEntry`] for each resolved key, the observed paths of each base key, and the gates that cannot be traced |
//! | `latest`, in the checkout's state directory | The [`LatestPass`] of each gate and why its last pass was not stored, for `why`, and the key of its last run |
//! | `lists`, beside it | The file lists of those passes, in content-addressed chunks that gates and runs share |

mod local_records;

use std::collections::HashSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(super) use self::local_records::{LatestPass, StoredObservation};
use super::eviction::{DAY, evict_records, list_records, touch_record};
use super::key::CheckoutRoots;
use crate::digest::{Digest, Hasher};
use crate::files::atomic_write::write_atomically;
use crate::files::paths::path::TreePath;
use crate::files::state_dir::StateDir;
use crate::files::{checksummed, get_unix_nanos};
use crate::git;
use crate::workspace::Workspace;

/// A pass is reused for this long after the run that earned it, since no key covers the clock.
const LIFETIME: Duration = DAY.saturating_mul(7);
/// The age at which a shared record is evicted. An entry's paths may be marked as used a day before it
/// is written.
const MAX_SHARED_AGE: Duration = LIFETIME.saturating_add(DAY);
const MAX_SHARED_BYTES: u64 = 256 << 20;
/// A record of the checkout that has not been used for this long is evicted.
const MAX_LOCAL_AGE: Duration = DAY.saturating_mul(30);
/// The limit on the total size of the checkout's records in one directory.
const MAX_LOCAL_BYTES: u64 = 64 << 20;
/// This many sets of traced paths are kept for one base key, so that returning to a branch hits.
const MAX_PATH_SETS: usize = 16;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct StoredDigest(#[serde(with = "crate::digest::hex")] pub Digest);

/// A record that is valid for [`LIFETIME`].
#[derive(Serialize, Deserialize)]
struct Expiring<T> {
    /// In Unix nanoseconds. A file's mtime would not survive every way of copying a store.
    created_at: i64,
    value: T,
}

/// The stored result of a passing gate.
#[derive(Serialize, Deserialize)]
pub(super) struct CacheEntry {
    /// The number of tests that ran, if the gate has a count.
    pub executed: Option<u64>,
    /// The number of tests that the gate's tool skipped.
    pub inner_skipped: Option<u64>,
    #[serde(with = "crate::digest::hex")]
    pub outputs_digest: Digest,
    /// The id of the set of paths that the gate wrote, if its outputs are traced.
    pub traced_outputs: Option<StoredDigest>,
    /// The gate was not traced, and its tree had files that a fresh clone would lack.
    pub may_have_read_ignored_files: bool,
}

/// Reads and writes the records of one checkout.
pub(super) struct Store {
    root: Utf8PathBuf,
    /// The state directory inside `root`. In a scratch checkout, it is not the user's.
    local_state: StateDir,
    /// The `passes` directory, which checkouts share.
    entries_dir: Utf8PathBuf,
    user_root: Option<Utf8PathBuf>,
    /// Identifies the repository, and is equal for its worktrees.
    project_id: OnceLock<Digest>,
    /// Whether a record was written since the last eviction.
    has_grown: AtomicBool,
}

impl Store {
    pub fn new(workspace: &Workspace) -> Self {
        let local_state = StateDir::in_root(&workspace.root);
        // A scratch checkout uses the user's state directory, which is `ROOT/target/gatework`.
        let user_root = workspace
            .state_dir
            .ancestors()
            .nth(2)
            .filter(|_| local_state.path() != workspace.state_dir)
            .map(Utf8Path::to_owned);
        let cache_dir = match workspace.env.get_str("GATEWORK_CACHE_DIR") {
            None | Some("") => workspace.cache_dir.clone(),
            Some(dir) => user_root.as_ref().unwrap_or(&workspace.root).join(dir),
        };
        Store {
            root: workspace.root.clone(),
            local_state,
            entries_dir: cache_dir.join("passes"),
            user_root,
            project_id: OnceLock::new(),
            has_grown: AtomicBool::new(false),
        }
    }

    /// Returns the root of the user's checkout if this store belongs to a scratch checkout.
    pub fn user_root(&self) -> Option<&Utf8Path> {
        self.user_root.as_deref()
    }

    pub fn get_checkout_roots(&self) -> CheckoutRoots {
        let roots = std::iter::once(&self.root).chain(&self.user_root);
        CheckoutRoots(roots.map(ToString::to_string).collect())
    }

    /// Creates the store's directories, with `.gitignore` files that hide them from git.
    pub fn create_directories(&self) -> Result<()> {
        let gitignore = self.entries_dir.join(".gitignore");
        let result = if gitignore.exists() { Ok(()) } else { write_atomically(gitignore, "*\n") };
        self.create_local_directories().and(result)
    }

    pub fn create_local_directories(&self) -> Result<()> {
        self.local_state.create_subdir("index").map(drop)
    }

    /// Returns the entry of `key`, unless it has expired.
    pub fn read_entry(&self, key: Digest) -> Option<CacheEntry> {
        self.read_expiring(key)
    }

    pub fn write_entry(&self, key: Digest, entry: &CacheEntry) -> Result<()> {
        self.write_expiring(key, entry)
    }

    /// Removes the record of `key`, if there is one.
    pub fn remove_record(&self, key: Digest) {
        let _ = fs::remove_file(self.get_record_path(key));
    }

    /// Returns the discovered inputs of the last untraced pass with `base_key`.
    pub fn read_discovered_inputs(&self, base_key: Digest) -> Vec<TreePath> {
        self.read_json(base_key).unwrap_or_default()
    }

    pub fn write_discovered_inputs(&self, base_key: Digest, paths: &[TreePath]) -> Result<()> {
        if paths.is_empty() {
            self.remove_record(base_key);
            return Ok(());
        }
        self.write_keyed_record(&self.get_record_path(base_key), base_key, &paths)
    }

    /// Iterates over the ids of the path sets of `base_key`, the most recently used first.
    ///
    /// Equal gates of unrelated repositories have the same base key, and would evict each other's
    /// sets. So each repository has a list of its own, and the shared list serves other clones.
    pub fn iter_path_sets(&self, base_key: Digest) -> impl Iterator<Item = Digest> {
        let mut seen = HashSet::new();
        let lists = [self.scope_to_project(base_key), base_key].into_iter();
        lists.flat_map(|key| self.read_path_sets(key)).filter(move |id| seen.insert(*id))
    }

    /// Makes `set_id` the most recently used path set of `base_key`.
    pub fn promote_path_set(&self, base_key: Digest, set_id: Digest) -> Result<()> {
        [self.scope_to_project(base_key), base_key].into_iter().try_for_each(|key| {
            let others = self.read_path_sets(key).filter(|id| *id != set_id);
            let ids: Vec<_> = std::iter::once(set_id)
                .chain(others)
                .take(MAX_PATH_SETS)
                .map(StoredDigest)
                .collect();
            self.write_keyed_record(&self.get_record_path(key), key, &ids)
        })
    }

    fn read_path_sets(&self, key: Digest) -> impl Iterator<Item = Digest> + use<> {
        let ids: Vec<StoredDigest> = self.read_json(key).unwrap_or_default();
        ids.into_iter().map(|id| id.0)
    }

    /// Returns the record whose content has the digest `id`.
    pub fn read_blob(&self, id: Digest) -> Option<Vec<u8>> {
        fs::read(self.get_record_path(id)).ok().filter(|bytes| blake3::hash(bytes) == id)
    }

    /// Stores `bytes`, whose digest is `id`, or marks them as used if they are stored intact.
    pub fn write_blob(&self, id: Digest, bytes: &[u8]) -> Result<()> {
        let path = self.get_record_path(id);
        if self.read_blob(id).is_some() && touch_record(&path) {
            return Ok(());
        }
        write_atomically(path, bytes)
    }

    /// Returns why this repository's gate with the digest `definition` cannot be traced, if that was
    /// found recently.
    pub fn read_untraceable_reason(&self, definition: Digest) -> Option<String> {
        self.read_expiring(self.scope_to_project(definition))
    }

    pub fn write_untraceable_reason(&self, definition: Digest, reason: &str) -> Result<()> {
        self.write_expiring(self.scope_to_project(definition), &reason)
    }

    /// Applies the age and size limits to every directory of records, if this run wrote a record.
    pub fn evict_old_records(&self) {
        if self.has_grown.swap(false, Ordering::Relaxed) {
            for name in ["latest", "lists", "builds", "pushes"] {
                evict_records(&self.local_state.path().join(name), MAX_LOCAL_AGE, MAX_LOCAL_BYTES);
            }
            evict_records(&self.entries_dir, MAX_SHARED_AGE, MAX_SHARED_BYTES);
        }
    }

    /// Removes all cache records, the file index and the records of checked pushes.
    pub fn clear(&self) -> Result<()> {
        // `GATEWORK_CACHE_DIR` may contain unrelated files, so only records are removed from it.
        for record in list_records(&self.entries_dir) {
            let path = record.path;
            fs::remove_file(&path).with_context(|| format!("cannot remove {path}"))?;
        }
        for name in ["passes", "latest", "lists", "index", "pushes"] {
            let dir = self.local_state.path().join(name);
            if dir.exists() {
                fs::remove_dir_all(&dir).with_context(|| format!("cannot remove {dir}"))?;
            }
        }
        Ok(())
    }

    fn get_record_path(&self, key: Digest) -> PathBuf {
        self.entries_dir.join(key.to_hex().as_str()).into()
    }

    /// Derives from `key` one that only this repository and its worktrees use.
    fn scope_to_project(&self, key: Digest) -> Digest {
        let project_id = self.project_id.get_or_init(|| {
            let root = self.user_root.as_ref().unwrap_or(&self.root).as_std_path();
            let top_level = git::find_top_level(root);
            let git_directory =
                top_level.and_then(|top| git::find_common_directory(top).canonicalize().ok());
            let prefix = top_level.and_then(|top_level| root.strip_prefix(top_level).ok());
            Hasher::default()
                .add_field(git_directory.unwrap_or_default().as_os_str().as_bytes())
                .add_field(prefix.unwrap_or(root).as_os_str().as_bytes())
                .finish()
        });
        Hasher::default().add_field(project_id.as_bytes()).add_field(key.as_bytes()).finish()
    }

    fn read_expiring<T: DeserializeOwned>(&self, key: Digest) -> Option<T> {
        let Expiring { created_at, value } = self.read_json(key)?;
        // A time in the future means that the clock was wrong, then or now.
        (Duration::from_nanos(get_unix_nanos().abs_diff(created_at)) < LIFETIME).then_some(value)
    }

    fn write_expiring(&self, key: Digest, value: &impl Serialize) -> Result<()> {
        let record = Expiring { created_at: get_unix_nanos(), value };
        self.write_keyed_record(&self.get_record_path(key), key, &record)
    }

    fn read_json<T: DeserializeOwned>(&self, key: Digest) -> Option<T> {
        serde_json::from_slice(&read_keyed_record(&self.get_record_path(key), key)?).ok()
    }

    /// Writes `key`, followed by `value` as JSON.
    fn write_keyed_record(&self, path: &Path, key: Digest, value: &impl Serialize) -> Result<()> {
        self.has_grown.store(true, Ordering::Relaxed);
        checksummed::write(path, [key.to_hex().as_bytes(), &serde_json::to_vec(value)?].concat())
    }
}

/// Returns the JSON of the record at `path` if the record starts with `key`. The check prevents a
/// record that was copied to another file name from being a hit.
fn read_keyed_record(path: &Path, key: Digest) -> Option<Vec<u8>> {
    Some(checksummed::read(path)?.strip_prefix(key.to_hex().as_bytes())?.to_vec())
}
