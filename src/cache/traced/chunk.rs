//! The state of one chunk of traced paths.

use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;

use super::memo::DigestMemo;
use crate::cache::key::CheckoutRoots;
use crate::cache::key::path_set::{hash_listing, hash_states, remove_implied_entries};
use crate::digest::Digest;
use crate::files::paths::entry::{FileEntry, FileKind};
use crate::files::paths::path::{self, TreePath};
use crate::files::{self, FileStat, Files, join_path};
use crate::trace;
use crate::trace::analysis::event::DirectoryEntries;
use crate::trace::analysis::history::Dependency;

const NO_CONTENT: Digest = Digest::from_bytes([0; 32]);

/// A traced path, with its state in this checkout.
#[derive(PartialEq)]
pub struct PathState {
    /// Absolute, or relative to the root, which is `.`.
    pub path: Vec<u8>,
    pub dependency: Dependency,
    /// Only the part that `dependency` covers.
    pub stat: FileStat,
}

/// The paths of one chunk, with their `stat` data at one time. Contents are read on demand.
pub struct ChunkState {
    pub id: Digest,
    pub paths: Vec<PathState>,
    /// In Unix nanoseconds, before the `stat` calls.
    scanned_at: i64,
    digest: OnceLock<Digest>,
}

/// What is needed to read the content of paths.
pub(super) struct ContentReader<'a> {
    pub files: &'a Files,
    pub roots: &'a CheckoutRoots,
}

impl ChunkState {
    pub(super) fn scan(
        files: &Files,
        id: Digest,
        paths: Vec<(Vec<u8>, Dependency)>,
    ) -> Option<Self> {
        let scanned_at = files::get_unix_nanos();
        let stats = files.stat_paths(paths.iter().map(|(path, _)| &path[..])).ok()?;
        let paths = paths.into_iter().zip(stats).map(|((path, dependency), stat)| PathState {
            path,
            dependency,
            stat: dependency.mask_stat(stat),
        });
        Some(ChunkState { id, paths: paths.collect(), scanned_at, digest: OnceLock::new() })
    }

    pub(super) fn is_hashed(&self) -> bool {
        self.digest.get().is_some()
    }

    /// Hashes the kind and content of every path.
    pub(super) fn compute_digest(&self, reader: &ContentReader, memo: &DigestMemo) -> Digest {
        *self.digest.get_or_init(|| {
            let mut stats = self.id.as_bytes().to_vec();
            self.paths.iter().for_each(|state| state.stat.encode(&mut stats));
            let memo_key = blake3::hash(&stats);
            memo.get(memo_key).unwrap_or_else(|| {
                // A second write within one tick of the clock would leave the `stat` data equal.
                let is_old = |stat: &FileStat| {
                    stat.ctime.saturating_add(stat.get_clock_granularity()) < self.scanned_at
                };
                let mut can_memoize = self.paths.iter().all(|state| is_old(&state.stat));
                let states = self.paths.iter().map(|state| {
                    let digest = reader.hash_content(state);
                    can_memoize &= digest.is_some();
                    (state.stat.kind, digest.unwrap_or_else(|| hash_stat(state.stat)))
                });
                let digest = hash_states(self.id, states);
                if can_memoize {
                    memo.insert(memo_key, digest);
                }
                digest
            })
        })
    }

    /// Appends an entry for each path to `entries`, and one for each name in a listing to `names`.
    pub(super) fn read_entries(
        &self,
        reader: &ContentReader,
        entries: &mut Vec<FileEntry>,
        names: &mut Vec<FileEntry>,
    ) {
        for state in &self.paths {
            let mut digest = NO_CONTENT;
            if state.is_listing() {
                names.extend(reader.list_entries(&state.path).into_iter().map(|(name, kind)| {
                    let path = TreePath(path::normalize(&path::join(&state.path, &name)));
                    FileEntry { path, kind, digest }
                }));
            } else {
                digest = reader.hash_content(state).unwrap_or_else(|| hash_stat(state.stat));
            }
            entries.push(FileEntry { path: state.path[..].into(), kind: state.stat.kind, digest });
        }
    }
}

impl PathState {
    pub fn is_listing(&self) -> bool {
        self.dependency == Dependency::Listing && self.stat.kind == FileKind::Directory
    }
}

impl ContentReader<'_> {
    /// Returns `None` if the path is unreadable, or has changed since `state` was taken.
    fn hash_content(&self, state: &PathState) -> Option<Digest> {
        let PathState { path, dependency, stat } = state;
        if *dependency == Dependency::Content && stat.kind.is_regular() {
            return self.files.hash_file(path, *stat).ok();
        }
        let absolute_path = join_path(self.files.root(), path);
        let digest = match stat.kind {
            // An absolute target in this checkout is not the same file for another checkout.
            FileKind::Symlink => {
                let target = absolute_path.read_link().ok()?;
                blake3::hash(&self.roots.replace_own_root(target.as_os_str().as_bytes()))
            }
            _ if state.is_listing() => hash_listing(&self.list_entries(path)),
            _ => return Some(NO_CONTENT),
        };
        (FileStat::from_path(&absolute_path) == *stat).then_some(digest)
    }

    fn list_entries(&self, directory: &[u8]) -> DirectoryEntries {
        let mut entries = trace::list_entries(&join_path(self.files.root(), directory));
        remove_implied_entries(directory, &mut entries);
        entries
    }
}

/// Stands in for the content of a file that cannot be read, such as a program that is only
/// executable.
fn hash_stat(stat: FileStat) -> Digest {
    let mut bytes = Vec::new();
    stat.encode(&mut bytes);
    blake3::hash(&bytes)
}
