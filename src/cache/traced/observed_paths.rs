//! A set of traced paths, with their state at one time.

use std::sync::Arc;

use anyhow::Result;

use super::chunk::{ChunkState, PathState};
use super::evaluator::PathEvaluator;
use crate::cache::key::Anchors;
use crate::digest::Digest;
use crate::files::Changes;
use crate::files::paths::entry::FileEntry;

/// What a gate was seen to read, or to write.
#[derive(Clone)]
pub struct ObservedPaths {
    evaluator: Arc<PathEvaluator>,
    anchors: Arc<Anchors>,
    pub(in crate::cache) set_id: Digest,
    chunks: Vec<Arc<ChunkState>>,
}

impl ObservedPaths {
    /// Returns `None` if the set `set_id` is no longer stored.
    pub(in crate::cache) fn scan(
        evaluator: &Arc<PathEvaluator>,
        anchors: &Arc<Anchors>,
        set_id: Digest,
    ) -> Option<Self> {
        let chunks = evaluator.scan_set(set_id, anchors)?;
        Some(ObservedPaths {
            evaluator: evaluator.clone(),
            anchors: anchors.clone(),
            set_id,
            chunks,
        })
    }

    /// Scans the same paths again. Call `Files::invalidate` first.
    pub(in crate::cache) fn rescan(&self) -> Option<Self> {
        ObservedPaths::scan(&self.evaluator, &self.anchors, self.set_id)
    }

    /// Hashes the paths with their kinds and contents.
    pub(in crate::cache) fn compute_digest(&self) -> Digest {
        self.evaluator.hash_chunks(&self.chunks)
    }

    pub(in crate::cache) fn write_to_store(&self) -> Result<()> {
        self.evaluator.write_blobs(self.chunks.iter().map(|chunk| chunk.id).chain([self.set_id]))
    }

    pub fn iter_paths(&self) -> impl Iterator<Item = &PathState> {
        self.chunks.iter().flat_map(|chunk| &chunk.paths)
    }

    /// Iterates over the paths in groups, each with an id that it shares with equal groups of other
    /// gates.
    pub fn iter_chunks(&self) -> impl Iterator<Item = (Digest, &[PathState])> {
        self.chunks.iter().map(|chunk| (chunk.id, &chunk.paths[..]))
    }

    /// Returns an entry for each path, followed by one for each name in a listing. They are not
    /// sorted.
    pub(in crate::cache) fn read_entries(&self) -> Vec<FileEntry> {
        let (reader, mut entries, mut names) =
            (self.evaluator.get_reader(), Vec::new(), Vec::new());
        self.chunks.iter().for_each(|chunk| chunk.read_entries(&reader, &mut entries, &mut names));
        entries.append(&mut names);
        entries
    }

    /// Returns the paths whose `stat` data has changed since. Call `Files::invalidate` first.
    pub(in crate::cache) fn find_changes(&self) -> Changes {
        let current = self.rescan();
        let pairs = self.iter_paths().zip(current.iter().flat_map(ObservedPaths::iter_paths));
        pairs
            .filter(|(old, new)| old != new)
            .map(|(_, new)| (new.path[..].into(), new.stat))
            .collect()
    }
}
