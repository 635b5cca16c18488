//! The stat index: caches file digests by `stat` data, in memory and between runs.
//!
//! A *listed* file is one in the [`Snapshot`] of git's listing. An *unlisted* file is any other
//! file that was hashed, such as an ignored input or a program outside the root.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use anyhow::{Result, anyhow};

use super::index_file::{self, QueryResults};
use super::listing::{self, ListingOrigin};
use super::parallel;
use super::paths::file_stat::FileStat;
use super::paths::path::TreePath;
use super::snapshot::{LazyDigest, Snapshot};
use super::stat::join_path;
use crate::digest::Digest;
use crate::sync::lock;

/// If more unlisted files than this were not used by a run, they are evicted when the index is
/// saved.
const MAX_UNUSED_UNLISTED_FILES: usize = 20_000;
/// A view with this many memoized results is replaced at the next refresh, which evicts the unused
/// ones.
const MAX_QUERY_RESULTS: usize = 20_000;

const LISTED_FILE_NAME: &str = "listed";
const UNLISTED_FILE_NAME: &str = "unlisted";

/// A snapshot with the memoized results of queries on it, such as the digest of all files that some
/// globs cover.
pub struct View {
    pub snapshot: Snapshot,
    results: Mutex<QueryResults>,
    /// The results for the previous snapshot. Each is still valid unless it depends on one of
    /// `changed_paths`.
    previous_results: QueryResults,
    /// The paths in which the previous snapshot differs from `snapshot`.
    changed_paths: Vec<Vec<u8>>,
}

impl View {
    /// Returns the memoized result of `query`, unless a path for which `depends_on` is true has
    /// changed since.
    pub fn get_result(&self, query: Digest, depends_on: impl Fn(&[u8]) -> bool) -> Option<Digest> {
        let current_result = lock(&self.results).get(&query).copied();
        current_result.or_else(|| {
            let result = *self.previous_results.get(&query)?;
            self.changed_paths.iter().all(|path| !depends_on(path)).then(|| {
                lock(&self.results).insert(query, result);
                result
            })
        })
    }
}

struct UnlistedFile {
    stat: FileStat,
    digest: Arc<LazyDigest>,
    /// Whether this run has requested the digest.
    is_used: bool,
}

/// The cached `stat` data and digests of the files under `root`.
pub struct Index {
    pub root: PathBuf,
    /// Where the index is stored between runs.
    state_directory: Option<PathBuf>,
    view: Mutex<Option<Arc<View>>>,
    /// Whether `view` must be refreshed before its next use.
    is_stale: AtomicBool,
    /// The number of calls of `invalidate`.
    generation: AtomicU64,
    /// Loaded on first use.
    unlisted_files: OnceLock<Mutex<HashMap<Vec<u8>, UnlistedFile>>>,
    is_listed_dirty: AtomicBool,
    is_unlisted_dirty: AtomicBool,
}

impl Index {
    pub fn new(root: PathBuf, state_directory: Option<PathBuf>) -> Index {
        Index {
            root,
            state_directory,
            view: Mutex::default(),
            is_stale: AtomicBool::new(true),
            generation: AtomicU64::new(0),
            unlisted_files: OnceLock::new(),
            is_listed_dirty: AtomicBool::new(false),
            is_unlisted_dirty: AtomicBool::new(false),
        }
    }

    /// Makes the next `get_view` scan the tree again.
    pub fn invalidate(&self) {
        self.is_stale.store(true, Ordering::SeqCst);
        self.generation.fetch_add(1, Ordering::SeqCst);
    }

    pub fn get_generation(&self) -> u64 {
        self.generation.load(Ordering::SeqCst)
    }

    /// Returns a view whose scan started after the last call of `invalidate`. Concurrent callers
    /// share one scan.
    pub fn get_view(&self) -> Result<Arc<View>> {
        let mut current_view = lock(&self.view);
        let is_stale = self.is_stale.swap(false, Ordering::SeqCst);
        if let Some(view) = current_view.as_ref().filter(|_| !is_stale) {
            return Ok(view.clone());
        }
        let view = self.refresh_view(current_view.clone()).inspect_err(|_| self.invalidate())?;
        Ok(current_view.insert(view).clone())
    }

    /// Scans the tree, reusing what is still valid in `previous`, or in the saved index if
    /// `previous` is `None`.
    fn refresh_view(&self, previous: Option<Arc<View>>) -> Result<Arc<View>> {
        // The new listing will consist almost entirely of the previous paths, so `stat` those while
        // git runs.
        let (listing, previous, current_stats) = std::thread::scope(|scope| {
            let listing_thread = scope.spawn(|| listing::list_tree(&self.root));
            let previous = previous.unwrap_or_else(|| Arc::new(self.load_view()));
            let current_stats = previous.snapshot.stat_files(&self.root);
            let listing =
                listing_thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            (listing, previous, current_stats)
        });
        let (listing, current_stats) = (listing?, current_stats?);
        let is_below_limit = lock(&previous.results).len() < MAX_QUERY_RESULTS;
        if is_below_limit && previous.snapshot.is_current(&current_stats, &listing) {
            return Ok(previous);
        }
        let (snapshot, changed_paths) =
            previous.snapshot.build_next(&current_stats, &self.root, listing)?;
        if !changed_paths.is_empty() || snapshot.origin != previous.snapshot.origin {
            self.is_listed_dirty.store(true, Ordering::Relaxed);
        }
        let results = lock(&previous.results).clone();
        Ok(Arc::new(if changed_paths.is_empty() && is_below_limit {
            View {
                snapshot,
                results: results.into(),
                previous_results: previous.previous_results.clone(),
                changed_paths: previous.changed_paths.clone(),
            }
        } else {
            View { snapshot, results: Mutex::default(), previous_results: results, changed_paths }
        }))
    }

    fn load_view(&self) -> View {
        let (snapshot, results) =
            index_file::load_index(self.get_state_path(LISTED_FILE_NAME).as_deref());
        View {
            snapshot,
            results: results.into(),
            previous_results: QueryResults::new(),
            changed_paths: Vec::new(),
        }
    }

    /// Memoizes `result` for [`View::get_result`].
    pub fn store_result(&self, view: &View, query: Digest, result: Digest) {
        lock(&view.results).insert(query, result);
        self.is_listed_dirty.store(true, Ordering::Relaxed);
    }

    /// Hashes, in parallel, the files at `file_indices` of `snapshot` whose digests are not cached
    /// yet.
    pub fn prefetch_digests(&self, snapshot: &Snapshot, file_indices: &[usize]) {
        let mut unhashed: Vec<_> = file_indices
            .iter()
            .filter(|&&index| snapshot.files[index].digest.get().is_none())
            .collect();
        // An error is cached like a digest, and reported when the caller requests that file.
        parallel::for_each_batch(&mut unhashed, 16, |batch| {
            batch.iter().for_each(|&&index| drop(self.hash_listed(snapshot, index)))
        });
    }

    /// Returns the digest of `snapshot.files[file_index]`.
    pub fn hash_listed(&self, snapshot: &Snapshot, file_index: usize) -> Result<Digest> {
        let file = &snapshot.files[file_index];
        self.hash_once(
            &file.digest,
            snapshot.get_path(file),
            file.stat,
            snapshot.scanned_at,
            &self.is_listed_dirty,
        )
    }

    /// Returns the digest of the file at `path`, whose `stat` was taken no later than `scanned_at`.
    /// A `path` with a trailing slash denotes the target of the symlink at that path.
    pub fn hash_unlisted(
        &self,
        path: &[u8],
        stat: FileStat,
        scanned_at: Instant,
    ) -> Result<Digest> {
        let view = lock(&self.view).clone();
        let listed_file = view.as_ref().and_then(|view| view.snapshot.find_file(path));
        if let Some(file) = listed_file.filter(|file| file.stat == stat) {
            return self.hash_once(&file.digest, path, stat, scanned_at, &self.is_listed_dirty);
        }
        let digest = {
            let mut files =
                lock(self.unlisted_files.get_or_init(|| self.load_unlisted_files().into()));
            let create_entry = || UnlistedFile { stat, digest: Arc::default(), is_used: true };
            let file = files.entry(path.to_vec()).or_insert_with(create_entry);
            if file.stat != stat || matches!(file.digest.get(), Some(Err(_))) {
                *file = create_entry();
            }
            file.is_used = true;
            file.digest.clone()
        };
        let path = path.strip_suffix(b"/").unwrap_or(path);
        self.hash_once(&digest, path, stat, scanned_at, &self.is_unlisted_dirty)
    }

    /// Returns the value of `digest`. If it is unset, first hashes the file at `path` and sets
    /// `dirty_flag`.
    fn hash_once(
        &self,
        digest: &LazyDigest,
        path: &[u8],
        stat: FileStat,
        scanned_at: Instant,
        dirty_flag: &AtomicBool,
    ) -> Result<Digest> {
        let result = digest.get_or_init(|| {
            dirty_flag.store(true, Ordering::Relaxed);
            stat.hash_content(&join_path(&self.root, path), scanned_at).map_err(Arc::new)
        });
        result.clone().map_err(|error| anyhow!("cannot read {}: {error}", TreePath::from(path)))
    }

    fn load_unlisted_files(&self) -> HashMap<Vec<u8>, UnlistedFile> {
        let (snapshot, _) =
            index_file::load_index(self.get_state_path(UNLISTED_FILE_NAME).as_deref());
        let entries = snapshot.files.iter().map(|file| {
            let unlisted = UnlistedFile {
                stat: file.stat,
                digest: file.digest.clone().into(),
                is_used: false,
            };
            (snapshot.get_path(file).to_vec(), unlisted)
        });
        entries.collect()
    }

    /// Returns the path of `name` in the state directory, or `None` if this index is not
    /// persistent.
    pub fn get_state_path(&self, name: &str) -> Option<PathBuf> {
        self.state_directory.as_ref().map(|directory| directory.join(name))
    }

    pub fn has_unsaved_changes(&self) -> bool {
        self.is_listed_dirty.load(Ordering::Relaxed)
            || self.is_unlisted_dirty.load(Ordering::Relaxed)
    }

    /// Writes the index files that are out of date, ignoring errors.
    pub fn save_to_disk(&self) {
        let get_path_if_dirty = |dirty_flag: &AtomicBool, name| {
            self.get_state_path(name).filter(|_| dirty_flag.swap(false, Ordering::Relaxed))
        };
        if let (Some(index_path), Some(view)) =
            (get_path_if_dirty(&self.is_listed_dirty, LISTED_FILE_NAME), lock(&self.view).as_ref())
        {
            let snapshot = &view.snapshot;
            let records = snapshot
                .files
                .iter()
                .map(|file| (snapshot.get_path(file), file.stat, &file.digest));
            let _ =
                index_file::save_index(&index_path, snapshot.origin, &lock(&view.results), records);
        }
        if let (Some(index_path), Some(files)) = (
            get_path_if_dirty(&self.is_unlisted_dirty, UNLISTED_FILE_NAME),
            self.unlisted_files.get(),
        ) {
            let mut files = lock(files);
            if files.values().filter(|file| !file.is_used).count() > MAX_UNUSED_UNLISTED_FILES {
                files.retain(|_, file| file.is_used);
            }
            let records = files.iter().map(|(path, file)| (&path[..], file.stat, &*file.digest));
            let _ = index_file::save_index(
                &index_path,
                ListingOrigin::default(),
                &QueryResults::new(),
                records,
            );
        }
    }
}
