//! Loads sets of traced paths, and scans each chunk once for all the gates that share it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::Result;

use super::chunk::{ChunkState, ContentReader};
use super::memo::DigestMemo;
use crate::cache::key::path_set::{self, StoredPath};
use crate::cache::key::{Anchors, CheckoutRoots};
use crate::cache::store::Store;
use crate::digest::Digest;
use crate::files::{Files, parallel};
use crate::sync::lock;

/// Fewer chunks than this are not worth a thread.
const CHUNKS_PER_BATCH: usize = 16;

/// `None` if the chunk is not in the store, or names a variable that holds no path.
type LazyChunk = Arc<OnceLock<Option<Arc<ChunkState>>>>;

#[derive(Default)]
struct ScannedChunks {
    /// The generation of [`Files`] in which `by_id` is valid.
    generation: u64,
    /// By the chunk's id and the digest of the anchors.
    by_id: HashMap<(Digest, Digest), LazyChunk>,
}

pub struct PathEvaluator {
    files: Arc<Files>,
    store: Arc<Store>,
    roots: CheckoutRoots,
    /// The sets and chunks that this run has created, by id. They may not be in the store.
    blobs: Mutex<HashMap<Digest, Arc<[u8]>>>,
    scanned: Mutex<ScannedChunks>,
    memo: DigestMemo,
}

impl PathEvaluator {
    pub(in crate::cache) fn new(files: Arc<Files>, store: Arc<Store>, memo_path: PathBuf) -> Self {
        PathEvaluator {
            files,
            roots: store.get_checkout_roots(),
            store,
            blobs: Mutex::default(),
            scanned: Mutex::default(),
            memo: DigestMemo::new(memo_path),
        }
    }

    /// Creates a set of `paths` in memory, and returns its id.
    pub(super) fn create_set(&self, paths: Vec<StoredPath>) -> Digest {
        let insert_blob = |bytes: Vec<u8>| {
            let id = blake3::hash(&bytes);
            lock(&self.blobs).entry(id).or_insert_with(|| bytes.into());
            id
        };
        let chunk_ids = path_set::encode_chunks(paths).into_iter().map(insert_blob);
        insert_blob(path_set::encode_digests(chunk_ids))
    }

    /// Writes those of `ids` that this run has created to the store.
    pub(super) fn write_blobs(&self, ids: impl Iterator<Item = Digest>) -> Result<()> {
        let mut blobs = ids.filter_map(|id| Some((id, lock(&self.blobs).get(&id)?.clone())));
        blobs.try_for_each(|(id, bytes)| self.store.write_blob(id, &bytes))
    }

    fn read_blob(&self, id: Digest) -> Option<Arc<[u8]>> {
        let created = lock(&self.blobs).get(&id).cloned();
        created.or_else(|| self.store.read_blob(id).map(Arc::from))
    }

    /// Returns the current state of the chunks of the set `set_id`, or `None` if one is unavailable.
    pub(super) fn scan_set(
        &self,
        set_id: Digest,
        anchors: &Anchors,
    ) -> Option<Vec<Arc<ChunkState>>> {
        let (chunk_ids, anchors_digest) =
            (path_set::decode_digests(&self.read_blob(set_id)?), anchors.compute_digest());
        let slots: Vec<(Digest, LazyChunk)> = {
            let (mut scanned, generation) = (lock(&self.scanned), self.files.get_generation());
            if scanned.generation != generation {
                *scanned = ScannedChunks { generation, ..ScannedChunks::default() };
            }
            let get_slot =
                |id| (id, scanned.by_id.entry((id, anchors_digest)).or_default().clone());
            chunk_ids.into_iter().map(get_slot).collect()
        };
        let mut unscanned: Vec<_> = slots.iter().filter(|(_, slot)| slot.get().is_none()).collect();
        parallel::for_each_batch(&mut unscanned, CHUNKS_PER_BATCH, |batch| {
            for (id, slot) in batch {
                slot.get_or_init(|| self.scan_chunk(*id, anchors).map(Arc::new));
            }
        });
        slots.iter().map(|(_, slot)| slot.get()?.clone()).collect()
    }

    fn scan_chunk(&self, id: Digest, anchors: &Anchors) -> Option<ChunkState> {
        let locate_path = |stored: StoredPath| {
            let dependency = stored.dependency;
            Some((anchors.locate_path(stored)?, dependency))
        };
        let paths = path_set::decode_chunk(&self.read_blob(id)?)?.into_iter().map(locate_path);
        ChunkState::scan(&self.files, id, paths.collect::<Option<_>>()?)
    }

    /// Hashes the state of all `chunks`.
    pub(super) fn hash_chunks(&self, chunks: &[Arc<ChunkState>]) -> Digest {
        let reader = self.get_reader();
        let mut unhashed: Vec<_> = chunks.iter().filter(|chunk| !chunk.is_hashed()).collect();
        parallel::for_each_batch(&mut unhashed, CHUNKS_PER_BATCH, |batch| {
            batch.iter().for_each(|chunk| _ = chunk.compute_digest(&reader, &self.memo));
        });
        let digests = chunks.iter().map(|chunk| chunk.compute_digest(&reader, &self.memo));
        blake3::hash(&path_set::encode_digests(digests))
    }

    pub(super) fn get_reader(&self) -> ContentReader<'_> {
        ContentReader { files: &self.files, roots: &self.roots }
    }

    pub fn has_unsaved_changes(&self) -> bool {
        self.memo.has_unsaved_changes()
    }

    pub fn save_memo(&self) {
        self.memo.save_to_disk();
    }
}
